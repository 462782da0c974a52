"""Runs one kind's conversion functions, and carries in an annotation what they would lose (G10).

A failed conversion breaks every list and watch in that version, and can erase `managedFields`. So an object
that cannot be converted becomes a stand-in: its metadata, with all the rest in the annotation.
"""

from base64 import b64decode, b64encode
from collections import Counter
from contextlib import suppress
from functools import cache, cached_property, partial
from itertools import pairwise
from typing import Any

import msgspec
from msgspec import Raw

from setpoint._model.blanks import json_for
from setpoint._model.diff import same
from setpoint._model.errors import DecodeError, SetpointError, UsageError
from setpoint._model.printable import logger_named
from setpoint._model.resource import Resource, group_of, path_of
from setpoint._model.rough_json import Unmasker, masked
from setpoint._model.schema import Schema, fields_schema
from setpoint._model.selectors import are_valid
from setpoint._model.unconverted import ANNOTATION
from setpoint._model.versions import version_of
from setpoint._model.wire import decoder_for, encode, parse
from setpoint._spec.conversion import Conversions
from setpoint._webhooks.conversion.annotation import MAX_BYTES, Carried, carried_in
from setpoint._webhooks.conversion.fragments import Body, converted_fragment, has_gaps, may_be_fragment
from setpoint._webhooks.conversion.residue import residue_of, restored
from setpoint._webhooks.conversion.schemas import declared, with_defaults

log = logger_named("setpoint")

_EDITABLE = ("labels", "annotations")  # the server undoes a conversion's change of any other metadata
_OPAQUE = "$json"  # the only key of a stand-in for a top-level field that Python cannot hold
_decode_members = msgspec.json.Decoder(dict[str, Raw]).decode


class Unconvertible(SetpointError):
    """Any answer would lose something."""


class _Object:
    """An object on its way. `body` is all that a conversion may change, less the annotation."""

    def __init__(self, raw: bytes) -> None:
        members = _members(raw)
        self.api_version: str = parse(members.pop("apiVersion"))
        self._kind = members.pop("kind")
        self._metadata = _members(members.pop("metadata", b"{}"))
        self.metadata = {k: parse(each) for k, each in self._metadata.items() if k != "managedFields"}
        editable = {key: dict(self.metadata.pop(key, None) or {}) for key in _EDITABLE}
        self.carried = carried_in(editable["annotations"].pop(ANNOTATION, None))
        self.body: Body = {"metadata": editable, **{key: _value(each) for key, each in members.items()}}
        self._first_body = self.body

    @cached_property
    def may_be_fragment(self) -> bool:
        if not self._metadata.keys() & {"name", "generateName"}:  # the metadata may be taken apart too
            return True
        records = _value(self._metadata.get("managedFields", b"[]"))
        is_stored = "resourceVersion" in self._metadata and type(records) is list
        return is_stored and may_be_fragment(self._first_body, self.api_version, records)

    def __str__(self) -> str:
        return f"{parse(self._kind)} {path_of(self.metadata.get('namespace'), self.metadata.get('name', ''))}"

    def annotations(self) -> dict[str, str]:
        note = self.carried.text()
        return {**self.body["metadata"]["annotations"], **({ANNOTATION: note} if note else {})}

    def encode(self, api_version: str) -> bytes:
        editable = {"labels": self.body["metadata"]["labels"], "annotations": self.annotations()}
        metadata: dict[str, Any] = {k: Raw(each) for k, each in self._metadata.items() if k not in _EDITABLE}
        metadata.update({key: each for key, each in editable.items() if each})
        fields = {key: _raw(each) for key, each in self.body.items()}
        return encode({**fields, "apiVersion": api_version, "kind": Raw(self._kind), "metadata": metadata})


class Converter:
    """`schemas` are those of the CRD as the server has it, where known. They may differ from the models'."""

    def __init__(self, conversions: Conversions) -> None:
        conversions.check()
        self.conversions = conversions
        self.schemas: dict[str, Schema] = {}
        self.results: Counter[str] = Counter()  # converted, unfit or failed
        self._route = cache(conversions.route)
        self._of_model = {each: fields_schema(each) for each in conversions.models.values()}
        self._warned: set[str] = set()

    def learn(self, definition: Schema) -> None:
        """Takes `schemas` from the spec of the CRD."""
        self.schemas = {each["name"]: each["schema"]["openAPIV3Schema"] for each in definition["versions"]}

    def convert(self, raw: bytes, api_version: str) -> bytes:
        """Raises `Unconvertible` only for an unknown version, or if the annotation cannot hold enough."""
        obj, models = _Object(raw), self.conversions.models
        try:
            for each in (obj.api_version, api_version):
                if version_of(each) not in models:
                    raise Unconvertible(f"this replica has no model of {each}; add one with its conversions")
            if obj.carried.overflowed:
                raise Unconvertible(f"{obj} is too large to be written in {obj.api_version}; use another")
            route = self._route(models[version_of(obj.api_version)], models[version_of(api_version)])
            for source, target in pairwise(route):
                self._step(obj, source, target)
            if sum(len(k) + len(v.encode()) for k, v in obj.annotations().items()) > MAX_BYTES:
                self._overflow(obj, api_version)
        except Unconvertible:
            self.results["failed"] += 1
            raise
        self.results["unfit" if obj.carried.unfit else "converted"] += 1
        return obj.encode(api_version)

    def _overflow(self, obj: _Object, api_version: str) -> None:
        """It can still be read, so that lists work. Storing it, or writing it back, would lose the rest."""
        if version_of(api_version) == self.conversions.storage_version:
            raise Unconvertible(
                f"what {api_version} cannot hold of {obj} is too large for an annotation; make it smaller"
            )
        obj.carried = Carried(unfit=obj.carried.unfit, overflowed=True)

    def _step(self, obj: _Object, source: type[Resource], target: type[Resource]) -> None:
        carried, before, schema = obj.carried, obj.body, self._of_model[source]
        here, there = version_of(source.api_version), version_of(target.api_version)
        was_stand_in = bool(carried.unfit)
        is_fragment = not was_stand_in and self._is_fragment(obj, before, source)
        if is_fragment and has_gaps(before, schema, required_only=True):
            carried.incomplete = carried.incomplete or here
        after, fits = self._attempt(obj, before, source, target, was_stand_in, warn=True)
        if (fits or was_stand_in) and (residue := carried.kept.pop(there, None)) is not None:
            with suppress(
                LookupError, TypeError, AttributeError, ValueError, RecursionError
            ):  # edited by hand
                after = _checked(self._declared(restored(after, residue), target))
        carried.unfit = "" if fits or carried.unfit == there else carried.unfit or here
        carried.incomplete = "" if carried.incomplete == there else carried.incomplete
        back, fits_back = self._attempt(obj, after, target, source, bool(carried.unfit), warn=False)
        if was_stand_in and not fits:  # the server may have given it defaults, and that is no edit
            back, before = with_defaults(back, schema), with_defaults(before, schema)
        else:
            carried.kept.pop(here, None)
            if fits_back and not is_fragment:  # a default that was left out is not worth keeping
                before = with_defaults(before, schema)
        if (lost := residue_of(back, before, by_item=fits_back)) is not None:
            carried.kept[here] = lost
        obj.body = after

    def _attempt(
        self,
        obj: _Object,
        body: Body,
        source: type[Resource],
        target: type[Resource],
        is_stand_in: bool,
        *,
        warn: bool,
    ) -> tuple[Body, bool]:
        """What the function makes of `body`, and whether it could. Of a stand-in, only what was edited."""
        blank, schema = {"metadata": body["metadata"]}, self._of_model[source]
        call = partial(self._call, obj, source, target)
        if is_stand_in:
            edits = _beyond(call(body) or blank, call(blank) or blank)
            return {**edits, **blank}, bool(edits.keys() - blank.keys())
        if self._is_fragment(obj, body, source):
            return self._declared(
                converted_fragment(body, schema, self._of_model[target], call), target
            ), True
        result = call(body, warn=warn)
        return result or blank, result is not None

    def _is_fragment(self, obj: _Object, body: Body, model: type[Resource]) -> bool:
        """A whole object has what its model requires, and the defaults that the server gives."""
        own, served = self._of_model[model], self.schemas.get(version_of(model.api_version))
        if not (has_gaps(body, own) and obj.may_be_fragment):
            return False
        return served is None or has_gaps(body, own, required_only=True) or has_gaps(body, served)

    def _call(
        self, obj: _Object, source: type[Resource], target: type[Resource], body: Body, *, warn: bool = False
    ) -> Body | None:
        function = self.conversions.functions[source, target]
        try:
            if any(map(_is_opaque, body.values())):
                raise DecodeError("it holds JSON that cannot be read")
            head = {"apiVersion": source.api_version, "metadata": {**obj.metadata, **body["metadata"]}}
            result = function(decoder_for(source)(encode({**body, **head})))
            if type(result) is not target:
                raise UsageError(f"it returned a {type(result).__name__}, not a {target.__name__}")
            data = {k: v for k, v in json_for(target, result).items() if k not in ("apiVersion", "kind")}
            return _checked(self._declared(data, target))
        except BaseException as error:
            if isinstance(error, KeyboardInterrupt):
                raise
            if warn:
                self._warn(obj, target, error)
            return None

    def _declared(self, body: Body, model: type[Resource]) -> Body:
        schema = self.schemas.get(version_of(model.api_version))
        found: Body = body if schema is None else declared(body, schema)
        return found | {key: each for key, each in body.items() if _is_opaque(each)}

    def _warn(self, obj: _Object, target: type[Resource], error: BaseException) -> None:
        """Once, since the server converts an object again and again."""
        text = f"{obj} cannot be converted to {target.api_version}: {type(error).__name__}: {error}"
        if text not in self._warned:
            if len(self._warned) >= 1000:
                self._warned.clear()
            self._warned.add(text)
            log.warning("%s", text, exc_info=None if isinstance(error, SetpointError) else error)


def converter_for(converters: dict[tuple[str, str], Converter], raw: bytes) -> Converter:
    members = _members(raw)
    api_version, kind = parse(members["apiVersion"]), parse(members["kind"])
    if (found := converters.get((group_of(api_version), kind))) is None:
        raise Unconvertible(f"this replica has no conversion of {kind} in {api_version}")
    return found


def _members(raw: bytes) -> dict[str, bytes]:
    try:
        return {key: bytes(each) for key, each in _decode_members(raw).items()}
    except (ValueError, RecursionError):
        unmasker = Unmasker(raw)
        return {key: unmasker.original(bytes(each)) for key, each in _decode_members(unmasker.text).items()}


def _value(raw: bytes) -> Any:
    try:
        return parse(raw)
    except DecodeError:
        return {_OPAQUE: b64encode(raw).decode()}


def _is_opaque(value: Any) -> bool:
    return type(value) is dict and value.keys() == {_OPAQUE}


def _raw(value: Any) -> Any:
    if _is_opaque(value):
        with suppress(ValueError, TypeError):
            msgspec.json.decode(masked(raw := b64decode(value[_OPAQUE])), type=Raw)
            return Raw(raw)
    return value


def _checked(data: Body) -> Body:
    """With only the metadata that may change. Raises if the server would refuse that."""
    metadata = {key: dict((data.get("metadata") or {}).get(key) or {}) for key in _EDITABLE}
    metadata["annotations"].pop(ANNOTATION, None)
    if not are_valid(metadata["labels"], metadata["annotations"]):
        raise UsageError("it gave a label or an annotation that Kubernetes does not allow")
    return {**data, "metadata": metadata}


def _beyond(value: Body, base: Body) -> Body:
    """The fields of `value` that are not as in `base`."""
    return {
        key: _beyond(each, base[key]) if type(each) is dict and type(base.get(key)) is dict else each
        for key, each in value.items()
        if key not in base or not same(each, base[key])
    }
