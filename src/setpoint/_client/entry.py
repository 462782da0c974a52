"""One version of one stored object: its JSON as it came, and what has been decoded from it so far."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache, lru_cache
from sys import intern
from typing import Any, Protocol, TypeVar

import msgspec

from setpoint._client import sections
from setpoint._model.diff import same
from setpoint._model.errors import DecodeError
from setpoint._model.resource import Resource, declares, path_of
from setpoint._model.rough_json import Unmasker, decode_around
from setpoint._model.wire import decoder_for, parse

R = TypeVar("R", bound=Resource)
T = TypeVar("T")

Key = tuple[str, str]
"""Namespace (empty for a cluster-scoped object) and name."""

SMALL_BYTES = 1536
"""Up to this size, an object is decoded whole sooner than it is cut into parts."""

_SMALL_SIZES = tuple(range(SMALL_BYTES + 1))  # shared, as an int of its own is 3% of a small entry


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


class _Leading(msgspec.Struct, rename="camel", forbid_unknown_fields=True, gc=False):
    metadata: _Metadata
    kind: str = ""
    api_version: str = ""


class _RawMetadata(msgspec.Struct, gc=False):
    metadata: msgspec.Raw


_decode_head = msgspec.json.Decoder(_Head).decode
_decode_leading = msgspec.json.Decoder(_Leading).decode
_decode_details = msgspec.json.Decoder(_Detailed).decode
_decode_raw_metadata = msgspec.json.Decoder(_RawMetadata).decode
decode_sections = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class Packing(Protocol):
    """How an entry's JSON was compressed."""

    def unpack(self, packed: bytes) -> bytes: ...

    @property
    def note_decoded(self) -> Callable[["Entry"], None]:
        """The entry now holds a model, which is taken from it again when enough others have followed."""


class Entry(msgspec.Struct, gc=False, eq=False):
    key: Key
    uid: str
    version: int
    deleting: bool
    size: int  # of its JSON
    has_leading_metadata: bool
    stored: bytes | tuple[Packing, bytes]  # one field, since other threads read it while it is packed
    decoded: Any = None  # a model, or a dict of them by class if the kind has several

    def __repr__(self) -> str:  # the JSON may be a Secret's
        return f"Entry({self.key}, version={self.version})"

    @property
    def raw(self) -> bytes:
        """Its JSON. That is kept because a write must preserve what no model declares (G8)."""
        stored = self.stored
        return stored if isinstance(stored, bytes) else stored[0].unpack(stored[1])

    def model(self, kind: type[R]) -> R:
        """Raises `DecodeError` if the object does not fit, which harms only this caller (G9)."""
        held = self.decoded
        if type(held) is kind:
            return held
        if held is None:
            self.decoded = model = self.decode(kind)
            if type(self.stored) is tuple:
                self.stored[0].note_decoded(self)
            return model
        if type(held) is not dict:
            self.decoded = held = {type(held): held}
        if kind not in held:
            held[kind] = self.decode(kind)
        return held[kind]  # type: ignore[no-any-return]

    def decode(self, kind: type[R]) -> R:
        """A model that is not kept."""
        decode, raw = decoder_for(kind), self.raw
        if self.has_leading_metadata and not _has_managed_fields(kind):
            try:
                return decode(sections.without_managed_fields(raw))
            except DecodeError:
                pass
        return decode(raw)

    def metadata_by(self, decode: Callable[[bytes], T]) -> T:
        """For a decoder that wants only metadata, and not `managedFields`."""
        raw = self.raw
        return decode_around(decode, sections.leading_metadata(raw) if self.has_leading_metadata else raw)

    def sections(self) -> Mapping[str, msgspec.Raw]:
        """The JSON of each top-level field. `managedFields` may be left out. Raises `DecodeError`."""
        raw = self.raw
        try:
            if self.has_leading_metadata:
                with suppress(ValueError):
                    return decode_sections(sections.without_managed_fields(raw))
            return decode_sections(raw)
        except (ValueError, RecursionError):
            raise DecodeError(f"{path_of(*self.key)}: the object cannot be read") from None

    def without_body(self) -> "Entry":
        """The same version with nothing but its metadata."""
        raw = self.raw
        try:
            metadata = bytes(_decode_raw_metadata(raw).metadata)
        except (ValueError, RecursionError):
            unmasker = Unmasker(raw)
            metadata = unmasker.original(bytes(_decode_raw_metadata(unmasker.text).metadata))
        return entry_from(b'{"metadata":%b}' % metadata)

    def parsed(self) -> Any:
        """The JSON as dicts and lists, which are shared and must not be changed. Raises `DecodeError`."""
        return _parsed(self)

    def reads_unlike(self, other: "Entry") -> bool:
        """A CRD's defaults and conversions apply on reading, so one version can come to read differently."""
        if sections.after_type(self.raw) == sections.after_type(other.raw):
            return False
        try:
            return not same(*({**each.parsed(), "apiVersion": 0, "kind": 0} for each in (self, other)))
        except DecodeError:
            return True

    def labels(self) -> Mapping[str, str]:
        if isinstance(self.decoded, Resource):
            return self.decoded.metadata.labels
        return self.metadata_by(_decode_details).metadata.labels or {}

    def finalizers(self) -> tuple[str, ...]:
        return self.metadata_by(_decode_details).metadata.finalizers or ()

    def ends_deletion(self) -> bool:
        """Whether nothing holds up its deletion any more. The server removes it as it stores this."""
        if not self.deleting:
            return False
        details = self.metadata_by(_decode_details).metadata
        return not details.finalizers and not details.deletion_grace_period_seconds


@lru_cache(maxsize=2)  # the two versions of a change, for all who look at it
def _parsed(entry: Entry) -> Any:
    try:
        return parse(entry.raw)
    except DecodeError as error:
        raise DecodeError(f"{path_of(*entry.key)}: {error}") from None


@cache
def _has_managed_fields(kind: type[Resource]) -> bool:
    return declares(kind, "metadata", "managedFields")


def entry_from(raw: bytes) -> Entry:
    size = len(raw)
    if size <= SMALL_BYTES:
        size, is_leading = _SMALL_SIZES[size], False
    else:
        is_leading = sections.has_leading_metadata(raw)
    try:
        meta = (_decode_leading(sections.leading_metadata(raw)) if is_leading else _decode_head(raw)).metadata
    except (ValueError, RecursionError):
        meta, is_leading = decode_around(_decode_head, raw).metadata, False
    key, version = (intern(meta.namespace), meta.name), version_of(meta.resource_version)
    return Entry(key, meta.uid, version, meta.deletion_timestamp is not None, size, is_leading, raw)


def key_of(obj: Resource) -> Key:
    return obj.metadata.namespace or "", obj.metadata.name
