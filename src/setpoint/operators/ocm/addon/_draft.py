"""A ManagedClusterAddOn in the course of a pass. The parts of the pass add to it, and it is written whole."""

from setpoint import Condition, Context, find_condition, replace, with_condition
from setpoint.operators.ocm.api import AddOnStatus, ManagedClusterAddOn

_FORMER_FINALIZERS = {
    f"cluster.open-cluster-management.io/{name}"
    for name in ("addon-pre-delete", "hosting-addon-pre-delete", "hosting-manifests-cleanup")
}


class Draft:
    """`addon` is the stored object with the changes of its status that are not written yet."""

    def __init__(self, ctx: Context, addon: ManagedClusterAddOn) -> None:
        self._ctx, self._stored, self.addon = ctx, addon, addon

    @property
    def is_deleting(self) -> bool:
        return self.addon.metadata.deletion_timestamp is not None

    @property
    def is_collected(self) -> bool:
        """Whether the garbage collector is at work on what the add-on owns, so that none may be made."""
        return self.is_deleting and (self.holds("orphan") or self.holds("foregroundDeletion"))

    def holds(self, finalizer: str) -> bool:
        return finalizer in self.addon.metadata.finalizers

    def condition(self, type_: str) -> Condition | None:
        return find_condition(self.addon.status.conditions, type_)

    def set_status(self, status: AddOnStatus) -> None:
        self.addon = replace(self.addon, status=status)

    def set(self, **fields: object) -> None:
        self.set_status(replace(self.addon.status, **fields))

    def say(self, condition: Condition) -> None:
        """The last word of a pass counts, and its time moves only if that differs from the stored status."""
        stored = with_condition(self._stored.status.conditions, condition, self._ctx.now())
        dated = next(each for each in stored if each.type == condition.type)
        by_type = {each.type: each for each in (*self.addon.status.conditions, dated)}
        places = {each.type: place for place, each in enumerate(stored)}
        self.set(conditions=sorted(by_type.values(), key=lambda each: places.get(each.type, len(places))))

    def unsay(self, type_: str) -> None:
        self.set(conditions=[each for each in self.addon.status.conditions if each.type != type_])

    async def save(self) -> None:
        is_gone = self.is_deleting and not self.addon.metadata.finalizers
        if self.addon.status != self._stored.status and not is_gone:
            self._stored = self.addon = await self._ctx.set_status(self._stored, self.addon.status)

    async def set_finalizer(self, name: str, present: bool, *, tidy: bool = False) -> None:
        """None is added once deletion has begun. Any change, or `tidy`, drops those of older releases."""
        held = self.addon.metadata.finalizers
        wanted = [each for each in held if present or each != name]
        if present and name not in held and not self.is_deleting:
            wanted.append(name)
        if tidy or len(wanted) != len(held):
            wanted = [each for each in wanted if each not in _FORMER_FINALIZERS]
        if tuple(wanted) != held:
            changed = replace(self._stored, metadata=replace(self._stored.metadata, finalizers=wanted))
            self._stored = await self._ctx.update(self._stored, changed)
            # The answer to the write that ends an object may still list the finalizer.
            self.addon = replace(self.addon, metadata=replace(self._stored.metadata, finalizers=wanted))
