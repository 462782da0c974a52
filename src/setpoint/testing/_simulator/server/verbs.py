"""Create, patch, apply and delete."""

import time
from collections.abc import Callable
from hashlib import blake2b
from uuid import UUID

from setpoint._client.entry import Key
from setpoint._model.diff import same
from setpoint._model.errors import UsageError
from setpoint.testing._simulator.server import fields, ownership, rules, schemas
from setpoint.testing._simulator.server.admission import Admission
from setpoint.testing._simulator.server.errors import (
    Refusal,
    Unsupported,
    bad_request,
    conflict,
    invalid,
    not_found,
)
from setpoint.testing._simulator.server.kinds import Kind, Kinds
from setpoint.testing._simulator.server.ownership import Data, Manager
from setpoint.testing._simulator.server.storage import Storage, Stored

_SERVERS = ("uid", "creationTimestamp", "generation", "deletionTimestamp", "deletionGracePeriodSeconds")
_LASTING = ("default", "kube-system", "kube-public")
_MAX_BYTES = 1 << 20
_FINALIZERS = {"Orphan": "orphan", "Foreground": "foregroundDeletion"}


class Server:
    def __init__(self, kinds: Kinds, clock: Callable[[], float], salt: int = 0) -> None:
        self.kinds, self.storage = kinds, Storage()
        self.admission: Admission | None = None  # of the request that is being served
        self.dry_run = False
        self.logs: dict[tuple[str, str, bool], str] = {}  # by a Pod's UID, container, and `previous`
        self._clock, self._salt = clock, salt
        self._births: dict[tuple[str, Key], int] = {}

    def load(self, objects: list[tuple[Kind, Data]]) -> None:
        """Stores what a run starts with, status and UID included, and the namespaces that this needs."""
        namespace = self.kinds.namespace
        given = [data["metadata"].get("name") for kind, data in objects if kind is namespace]
        needed = dict.fromkeys([*_LASTING, *(data["metadata"].get("namespace") for _, data in objects)])
        made = [(namespace, {"metadata": {"name": name}}) for name in needed if name and name not in given]
        for kind, data in sorted([*made, *objects], key=lambda pair: pair[0] is not namespace):
            meta = {key: value for key, value in data["metadata"].items() if key != "managedFields"}
            data = rules.tidied(kind, {**data, "metadata": meta})
            if meta.get("uid") in self.storage.by_uid:
                raise UsageError(f"two starting objects have the UID {meta['uid']}; give each its own")
            self._insert(Stored(kind, data, _first_owner(kind, data, "setpoint")))

    def get(self, kind: Kind, key: Key) -> Stored:
        stored = self.storage.get(kind, key)
        if stored is None:
            raise not_found(kind.plural, key[1])
        return stored

    def create(self, kind: Kind, namespace: str, body: Data, manager: str) -> Stored:
        data = rules.tidied(kind, body)
        meta = data["metadata"]
        if "name" not in meta and "generateName" in meta:
            raise Unsupported("names that the server generates")
        _place(meta, (namespace, meta.get("name", "")))
        if "resourceVersion" in meta:
            raise Unsupported("a create that has a resourceVersion")
        data = _unborn(kind, data)
        return self._insert(Stored(kind, data, _first_owner(kind, data, manager)))

    def patch(self, old: Stored, patched: Data, manager: str, subresource: str = "") -> Stored:
        kind, meta = old.kind, dict(patched.get("metadata") or {})
        records = meta.pop("managedFields", None)
        before = ownership.owners_in(records, kind) if records and not subresource else old.owners
        data = rules.tidied(kind, {**patched, "metadata": meta})
        _place(data["metadata"], old.key)
        self._check_version(old, data)
        if subresource in ("", "scale"):
            data = rules.with_status(kind, data, old.data)
        elif kind.builtin and rules.with_status(kind, data, old.data) != old.data:
            raise Unsupported(f"a change outside the status through {kind.plural}/status")
        else:
            data = rules.with_status(kind, old.with_meta().data, data)
        _inherit(old, data)
        if kind.is_a("CertificateSigningRequest") and subresource == "status":
            _check_not_decided(old, data)
        owners = before and ownership.after_update(  # one that has no record gets none
            before, Manager("Update", manager, subresource), old.data, data, kind
        )
        return self._replace(old, Stored(kind, data, owners))

    def apply(self, kind: Kind, key: Key, body: Data, manager: str, force: bool) -> Stored:
        if (body.get("apiVersion"), body.get("kind")) != (kind.api_version, kind.name):
            raise bad_request(f"an apply needs apiVersion {kind.api_version} and kind {kind.name}")
        misfit = fields.repeated(body, kind.shape) or next(schemas.misfits(body, kind.schema or _OPEN), None)
        if misfit:
            raise Refusal(
                500,
                "",
                f"failed to create typed patch object: {misfit} is repeated or does not fit the schema",
            )
        old, body = self.storage.get(kind, key), rules.with_status(kind, body, {})
        live, owners = (old.data, old.owners) if old else ({}, {})
        if old and not owners:
            owners = _first_owner(kind, live, "before-first-apply")
        data, owners = ownership.apply(owners, Manager("Apply", manager), live, body, kind, force=force)
        empty = {key: value for key, value in data["metadata"].items() if value in (None, [], {})}
        data, residue = rules.tidied(kind, data, applied=True), {} if kind.builtin else empty
        _place(data["metadata"], key)
        if old is None:
            if "uid" in data["metadata"]:
                raise conflict(kind.plural, key[1], "uid mismatch: no existing object was found")
            return self._insert(Stored(kind, _unborn(kind, data), owners, residue))
        self._check_version(old, data)
        _inherit(old, data)
        return self._replace(old, Stored(kind, data, owners, residue))

    def delete(
        self, old: Stored, preconditions: Data, grace: int | None = None, policy: str | None = None
    ) -> Stored | None:
        """The object if it has to wait for something, or None if it is gone."""
        kind, meta = old.kind, old.meta
        if kind.is_a("Namespace") and old.key[1] in _LASTING:
            raise Refusal(403, "Forbidden", f'namespaces "{old.key[1]}" is forbidden: it may not be deleted')
        for field, wanted in preconditions.items():
            if wanted != meta[field]:
                raise conflict(kind.plural, old.key[1], f"the {field} in the precondition does not match")
        if self.admission is not None:
            self.admission.allow_deletion(kind, old.data)
        if self.dry_run:
            return old
        if grace is None:
            grace = meta.get("deletionGracePeriodSeconds", _grace_of(old))
        marked = _with_policy(old, policy)
        if not (grace or _is_held(marked)):
            self.storage.remove(old)
            return None
        if "deletionTimestamp" in meta and grace >= meta.get("deletionGracePeriodSeconds", 0):
            is_same = marked is old and not old.residue
            return old if is_same else self.storage.put(Stored(kind, marked.data, old.owners))
        new = Stored(kind, marked.with_meta(deletionTimestamp=self.timestamp(grace)).data, old.owners)
        if kind.is_a("Namespace"):
            new.data["status"] = {**old.data["status"], "phase": "Terminating"}
        else:
            new.meta["deletionGracePeriodSeconds"] = grace
        if "generation" in meta and "deletionTimestamp" not in meta:
            new.meta["generation"] += 1
        return self.storage.put(new)

    def _insert(self, new: Stored) -> Stored:
        new = self._mutated(new, None)
        kind, data, meta, key = new.kind, new.data, new.meta, new.key
        if kind.namespaced and "deletionTimestamp" in self.get(self.kinds.namespace, ("", key[0])).meta:
            why = f"unable to create new content in namespace {key[0]} because it is being terminated"
            raise Refusal(403, "Forbidden", why, "NamespaceTerminating")
        rules.start(kind, data)
        rules.validate(kind, data, None)
        # Not drawn in turn: an object keeps its UID when a fault before it is taken out.
        birth = self._births.get((kind.name, key), 0) + 1
        digest = blake2b(repr((self._salt, kind.api_version, kind.name, key, birth)).encode(), digest_size=16)
        meta.setdefault("uid", str(UUID(bytes=digest.digest(), version=4)))
        meta.setdefault("creationTimestamp", self.timestamp())
        if self.admission is not None:
            self.admission.validate(kind, data, None)
        if self.storage.get(kind, key):
            raise Refusal(409, "AlreadyExists", f'{kind.plural} "{key[1]}" already exists')
        if self.dry_run:
            return new
        self._births[kind.name, key] = birth
        return self._put(new)

    def _mutated(self, new: Stored, old: Stored | None) -> Stored:
        """What a mutator adds is pruned, and has no field manager."""
        kind = new.kind
        data = (
            self.admission.mutated(kind, new.data, old.data if old else None) if self.admission else new.data
        )
        if data is new.data:
            return new
        data = rules.with_status(kind, rules.tidied(kind, data), new.data)
        _place(data["metadata"], new.key)
        if old is not None:
            _inherit(old, data)
        return Stored(kind, data, new.owners, new.residue)

    def _replace(self, old: Stored, new: Stored) -> Stored:
        new = self._mutated(new, old)
        data = new.data
        if rules.begins_generation(old.kind, old.data, data):
            data["metadata"]["generation"] += 1
        rules.validate(old.kind, data, old.data)
        if self.admission is not None:
            self.admission.validate(old.kind, data, old.data)
        if self.dry_run:
            return new
        if "deletionTimestamp" in new.meta and not (
            new.meta.get("deletionGracePeriodSeconds") or _is_held(new)
        ):
            self.storage.remove(old)
            return new
        unchanged = (new.owners, new.residue) == (old.owners, old.residue) and same(data, old.data)
        return old if unchanged else self._put(new)

    def _put(self, new: Stored) -> Stored:
        stored = self.storage.put(new)
        if len(stored.raw) > _MAX_BYTES:
            raise Unsupported(f"the size limits that {new}, at over 1 MiB, may meet")
        return stored

    def _check_version(self, old: Stored, data: Data) -> None:
        version = old.meta["resourceVersion"]
        if data["metadata"].setdefault("resourceVersion", version) != version:
            why = (
                "the object has been modified; please apply your changes to the latest version and try again"
            )
            raise conflict(old.kind.plural, old.key[1], why)

    def timestamp(self, later: float = 0) -> str:
        now = self.admission.now if self.admission else self._clock()
        return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(now + later))


_OPEN = {"x-kubernetes-preserve-unknown-fields": True}


def _place(meta: Data, key: Key) -> None:
    if not key[0]:
        meta.pop("namespace", None)
    elif meta.setdefault("namespace", key[0]) != key[0]:
        raise bad_request("the namespace of the object does not match the namespace of the request")
    if meta.get("name", "") != key[1]:
        raise bad_request(f"the name of the object does not match the name on the URL ({key[1]})")


def _first_owner(kind: Kind, data: Data, manager: str) -> ownership.Owners:
    return ownership.after_update({}, Manager("Update", manager), {}, rules.with_status(kind, data, {}), kind)


def _unborn(kind: Kind, data: Data) -> Data:
    for field in _SERVERS:
        data["metadata"].pop(field, None)
    return data if kind.is_a("Node") else rules.with_status(kind, data, {})  # a kubelet registers with both


def _inherit(old: Stored, data: Data) -> None:
    """A write cannot change these. It is refused for a new UID, and ignored for the others."""
    meta = data["metadata"]
    meta.pop("generation", None)
    for field in _SERVERS:
        if field in old.meta and (field not in meta or field not in ("uid", "deletionGracePeriodSeconds")):
            meta[field] = old.meta[field]
    if old.kind.builtin and old.kind.has_status:
        data.setdefault("status", {})
    if old.kind.is_a("Namespace"):
        data["spec"] = old.data["spec"]


def _check_not_decided(old: Stored, data: Data) -> None:
    before, after = (
        {each["type"] for each in held.get("status", {}).get("conditions", ())} & {"Approved", "Denied"}
        for held in (old.data, data)
    )
    if before != after:
        raise invalid(old.kind.name, old.key[1], "a request is approved or denied through its approval only")


def _with_policy(stored: Stored, policy: str | None) -> Stored:
    """A deletion's policy adds its finalizer, and takes that of another policy off."""
    held = stored.meta.get("finalizers", [])
    wanted = [each for each in held if each not in _FINALIZERS.values()]
    wanted += [_FINALIZERS[policy]] if policy in _FINALIZERS else []
    if policy is None or set(wanted) == set(held):
        return stored
    marked = stored.with_meta(finalizers=wanted)
    if not marked.meta["finalizers"]:
        del marked.meta["finalizers"]
    return marked


def _is_held(stored: Stored) -> bool:
    if stored.kind.is_a("CustomResourceDefinition"):  # until the Registrar has deleted its objects
        return True
    return bool(stored.meta.get("finalizers") or (stored.kind.is_a("Namespace") and stored.data["spec"]))


def _grace_of(stored: Stored) -> int:
    """Only a Pod that may be running gets time to stop."""
    if not stored.kind.is_a("Pod") or stored.data["status"].get("phase") in ("Succeeded", "Failed"):
        return 0
    spec = stored.data.get("spec", {})
    return int(spec.get("terminationGracePeriodSeconds", 30)) if spec.get("nodeName") else 0
