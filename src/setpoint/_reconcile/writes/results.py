"""A write returns the stored object, and a pass that looks at its status must be woken when that changes.

A model cannot tell that a field was read, so this looks at what the calling code does with the result. Only
two uses are known not to see the status: dropping the result, and reading its other fields by name. For any
other use the key is subscribed, which at worst costs a pass that writes nothing.
"""

import dis
from contextlib import suppress
from types import CodeType, FrameType

from setpoint._cache.attributes import chains_read
from setpoint._cache.causes import Change, Changed
from setpoint._cache.lenses import STATUS
from setpoint._client.bodies import status_of
from setpoint._client.entry import key_of
from setpoint._cluster.access import Access
from setpoint._model.errors import DecodeError
from setpoint._model.resource import Resource, Untyped
from setpoint._reconcile.passes import Pass

DROPPED: frozenset[str] = frozenset({"<dropped>"})  # so it need not even be decoded
_RETURNED = frozenset({"<returned>"})  # the next frame decides
_MOST_KNOWN = 2048
# By the code's id, since hashing it reads all of it. Holding the code keeps that id its own.
_known: dict[tuple[int, int], tuple[frozenset[str] | None, CodeType]] = {}


def use_of_result(caller: FrameType | None) -> frozenset[str] | None:
    """The attributes that are read of it; None if that is not certain. `caller` awaits the write."""
    while caller is not None:
        code = caller.f_code
        if (known := _known.get(place := (id(code), caller.f_lasti))) is None:
            if len(_known) >= _MOST_KNOWN:
                _known.clear()
            known = _known[place] = _attributes_read(code, caller.f_lasti), code
        if known[0] is not _RETURNED:
            return known[0]
        caller = caller.f_back
    return None


def may_use_status(obj: object, read: frozenset[str] | None) -> bool:
    fields = getattr(obj, "__struct_fields__", ())
    if read is DROPPED or ("status" not in fields and not isinstance(obj, Untyped)):
        return False
    return read is None or any(name not in fields or name in ("status", "body") for name in read)


def watch_status(pass_: Pass, access: Access, result: Resource) -> None:
    key = key_of(result)
    for store in access.grant(type(result), True).stores_with(key):
        if pass_.ended or (store is pass_.state.store and key == pass_.state.key):
            continue
        pass_.subscribe(topic := store.topics.watch(key, STATUS))
        held = store.entries.get(key)
        if held is not None and str(held.version) != result.metadata.resource_version:
            with suppress(DecodeError):  # the watch has overtaken the write's answer
                if status_of(held.model(type(result))) == status_of(result):
                    continue
            pass_.wake(Changed(Change(store.group_kind, held, held, held.version), topic))


def _attributes_read(code: CodeType, offset: int) -> frozenset[str] | None:
    """All that the code reads of the value of the `await` at `offset`; None if that is not certain."""
    steps = [each for each in dis.get_instructions(code) if each.opname not in ("EXTENDED_ARG", "NOP")]
    current = [each for each in steps if each.offset <= offset][-1]
    if current.opname != "SEND":
        return None
    use = next(each for each in steps if each.offset >= current.argval and each.opname != "END_SEND")
    if use.opname == "POP_TOP":
        return DROPPED
    if use.opname == "RETURN_VALUE":
        return _RETURNED
    if use.opname == "LOAD_ATTR":
        return frozenset({use.argval})
    chains = chains_read(code, use.argval) if use.opname == "STORE_FAST" else None
    return None if chains is None else frozenset(chain[0] for chain in chains)
