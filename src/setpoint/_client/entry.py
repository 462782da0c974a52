"""One version of one stored object: its JSON as it came, and what has been decoded from it so far."""

import sys
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, TypeVar

import msgspec

from setpoint._model.diff import same
from setpoint._model.errors import DecodeError
from setpoint._model.resource import Resource, path_of
from setpoint._model.rough_json import decode_around
from setpoint._model.wire import decoder_for, parse

R = TypeVar("R", bound=Resource)

Key = tuple[str, str]
"""Namespace (empty for a cluster-scoped object) and name."""


class _Opaque(str):
    """A resourceVersion that is no number, as aggregated APIs may give: any other one counts as newer."""

    __slots__ = ()

    def __gt__(self, other: object) -> bool:
        return self != other

    def __le__(self, other: object) -> bool:
        return self == other

    __lt__, __ge__ = __gt__, __le__


def version_of(text: str) -> int:
    return int(text) if text.isdecimal() else _Opaque(text)  # type: ignore[return-value]


class _Metadata(msgspec.Struct, rename="camel", gc=False):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    deletion_timestamp: str | None = None


class _Head(msgspec.Struct, gc=False):
    metadata: _Metadata


class _Details(msgspec.Struct, rename="camel", gc=False):
    labels: dict[str, str] | None = None
    finalizers: tuple[str, ...] | None = None
    deletion_grace_period_seconds: int | None = None


class _Detailed(msgspec.Struct, gc=False):
    metadata: _Details


_decode_head = msgspec.json.Decoder(_Head).decode
_decode_details = msgspec.json.Decoder(_Detailed).decode


class Entry(msgspec.Struct, gc=False, eq=False):
    key: Key
    uid: str
    version: int
    deleting: bool
    raw: bytes  # kept because a write must preserve what no model declares (G8)
    decoded: Any = None  # a model, or a dict of them by class if the kind has several

    def __repr__(self) -> str:  # the JSON may be a Secret's
        return f"Entry({self.key}, version={self.version})"

    def model(self, kind: type[R]) -> R:
        """Raises `DecodeError` if the object does not fit, which harms only this caller (G9)."""
        held = self.decoded
        if type(held) is kind:
            return held
        if held is None:
            self.decoded = model = decoder_for(kind)(self.raw)
            return model
        if type(held) is not dict:
            self.decoded = held = {type(held): held}
        if kind not in held:
            held[kind] = decoder_for(kind)(self.raw)
        return held[kind]  # type: ignore[no-any-return]

    def parsed(self) -> Any:
        """The JSON as dicts and lists, which are shared and must not be changed. Raises `DecodeError`."""
        return _parsed(self)

    def reads_unlike(self, other: "Entry") -> bool:
        """A CRD's defaults and conversions apply on reading, so one version can come to read differently."""
        if self.raw == other.raw:
            return False
        try:
            return not same(*({**each.parsed(), "apiVersion": 0, "kind": 0} for each in (self, other)))
        except DecodeError:
            return True

    def labels(self) -> Mapping[str, str]:
        if isinstance(self.decoded, Resource):
            return self.decoded.metadata.labels
        return decode_around(_decode_details, self.raw).metadata.labels or {}

    def finalizers(self) -> tuple[str, ...]:
        return decode_around(_decode_details, self.raw).metadata.finalizers or ()

    def ends_deletion(self) -> bool:
        """Whether nothing holds up its deletion any more. The server removes it as it stores this."""
        if not self.deleting:
            return False
        details = decode_around(_decode_details, self.raw).metadata
        return not details.finalizers and not details.deletion_grace_period_seconds


@lru_cache(maxsize=2)  # the two versions of a change, for all who look at it
def _parsed(entry: Entry) -> Any:
    try:
        return parse(entry.raw)
    except DecodeError as error:
        raise DecodeError(f"{path_of(*entry.key)}: {error}") from None


def entry_from(raw: bytes) -> Entry:
    meta = decode_around(_decode_head, raw).metadata
    key = (sys.intern(meta.namespace), meta.name)
    return Entry(key, meta.uid, version_of(meta.resource_version), meta.deletion_timestamp is not None, raw)


def key_of(obj: Resource) -> Key:
    return obj.metadata.namespace or "", obj.metadata.name
