"""A kind in two versions, neither of which can hold all of the other. Each call makes a new group."""

import secrets
from collections.abc import Mapping
from types import SimpleNamespace

from setpoint import Model, Operator, Resource, untyped


class OldSlot(Model):
    name: str
    width: int
    note: str | None = None  # only here


class OldSpec(Model):
    maker: str  # "firm/series"
    metres: int = 1
    room: str | None = None
    colour: str | None = None
    legacy: str | None = None  # only here
    slots: tuple[OldSlot, ...] = ()
    tags: Mapping[str, str] = {}


class Slot(Model):
    name: str
    size: int
    locked: bool | None = None  # only here


class Maker(Model):
    firm: str
    series: str


class Spec(Model):
    maker: Maker
    millimetres: int = 1000
    rooms: tuple[str, ...] = ()
    colour: str | None = None
    lit: bool | None = None  # only here
    slots: tuple[Slot, ...] = ()
    marks: Mapping[str, str] = {}


class OldStatus(Model):
    load: int | None = None


class Status(Model):
    kilograms: int | None = None
    dusty: bool | None = None  # only here


def shelves(group=None, *, strict=True, **old_keywords):
    """With `strict`, the way up raises for a maker with no slash, as it does for any made-up one."""
    group = group or f"g{secrets.token_hex(4)}.example.test"

    class Old(Resource, api_version=f"{group}/v1alpha1", kind="Shelf", plural="shelves", **old_keywords):
        spec: OldSpec
        status: OldStatus | None = None

    class New(Resource, api_version=f"{group}/v1", kind="Shelf", plural="shelves"):
        spec: Spec
        status: Status | None = None

    operator = Operator("shelves")

    @operator.conversion(Old, New)
    def up(old):
        was = old.spec
        firm, series = was.maker.split("/") if strict else was.maker.partition("/")[::2]
        spec = Spec(
            maker=Maker(firm=firm, series=series),
            millimetres=was.metres * 1000,
            rooms=[was.room] if was.room else [],
            colour=was.colour,
            slots=[Slot(name=each.name, size=each.width) for each in was.slots],
            marks=was.tags,
        )
        return New(metadata=old.metadata, spec=spec, status=old.status and Status(kilograms=old.status.load))

    @operator.conversion(New, Old)
    def down(new):
        now = new.spec
        spec = OldSpec(
            maker=f"{now.maker.firm}/{now.maker.series}",
            metres=now.millimetres // 1000,
            room=now.rooms[0] if now.rooms else None,
            colour=now.colour,
            slots=[OldSlot(name=each.name, width=each.size) for each in now.slots],
            tags=now.marks,
        )
        return Old(
            metadata=new.metadata, spec=spec, status=new.status and OldStatus(load=new.status.kilograms)
        )

    raw = {each: untyped(each.api_version, "Shelf", plural="shelves") for each in (Old, New)}
    return SimpleNamespace(group=group, operator=operator, Old=Old, New=New, RawOld=raw[Old], RawNew=raw[New])
