"""The annotation in which an object carries what its version cannot hold. Clusters store this form."""

import zlib
from base64 import b64decode, b64encode
from dataclasses import dataclass, field
from typing import Any

import msgspec

from setpoint._model.unconverted import INCOMPLETE, UNFIT
from setpoint._webhooks.conversion.residue import Residue

MAX_BYTES = 256 << 10  # of all of an object's annotations
_PLAIN_BYTES = 8 << 10  # up to which it stays readable
_UNPACKED_BYTES = 16 << 20

_sorted_json = msgspec.json.Encoder(order="sorted").encode
_decode = msgspec.json.Decoder(dict[str, Any]).decode
_decode_kept = msgspec.json.Decoder(dict[str, Residue]).decode


@dataclass
class Carried:
    kept: dict[str, Residue] = field(default_factory=dict)  # by the version that each is put back in
    unfit: str = ""  # the version in which the object is whole, if this is only a stand-in for it
    incomplete: str = ""  # the same, for a stand-in that shows some fields
    overflowed: bool = False  # what had to be kept was too large, so this must not be converted back

    def text(self) -> str:
        marks = {INCOMPLETE: self.incomplete, UNFIT: self.unfit, "overflowed": self.overflowed}
        members: dict[str, Any] = {name: value for name, value in marks.items() if value}
        if len(kept := _sorted_json(self.kept)) > _PLAIN_BYTES:
            members["zlib"] = b64encode(zlib.compress(kept)).decode()
        elif self.kept:
            members["kept"] = msgspec.Raw(kept)
        return msgspec.json.encode(members).decode() if members else ""


def carried_in(text: str | None) -> Carried:
    """Anyone who may edit the object may edit this. What cannot be read counts as nothing."""
    if not text:
        return Carried()
    try:
        members = _decode(text)
        if "zlib" in members:
            kept = zlib.decompressobj().decompress(b64decode(members["zlib"]), _UNPACKED_BYTES)
        else:
            kept = _sorted_json(members.get("kept", {}))
        marks = (str(members.get(name, "")) for name in (UNFIT, INCOMPLETE))
        return Carried(_decode_kept(kept), next(marks), next(marks), bool(members.get("overflowed")))
    except (ValueError, TypeError, RecursionError, zlib.error):
        return Carried()
