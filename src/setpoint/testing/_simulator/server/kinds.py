"""The kinds that the server serves: the built-in ones, those of given CRDs, and those known by a model."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache

from setpoint._model.joining import joined_crd
from setpoint._model.resource import Resource, Untyped, group_of, require_kind, untyped
from setpoint._model.schema import crd_for
from setpoint._model.versions import version_of
from setpoint._spec.conversion import Conversions
from setpoint._webhooks.conversion.converter import Converter
from setpoint.testing._simulator.server.errors import Unsupported
from setpoint.testing._simulator.server.shapes import (
    Schema,
    Shape,
    builtin_shape,
    builtin_table,
    custom_shape,
)


@dataclass(eq=False)
class Kind:
    api_version: str
    name: str
    plural: str
    namespaced: bool
    has_status: bool
    shape: Shape
    builtin: bool = False
    schema: Schema | None = None  # of a CRD that was given: objects are pruned, defaulted and checked by it
    models: list[type[Resource]] = field(default_factory=list)
    scale: dict[str, str] | None = None  # the paths of a custom kind's scale subresource
    selectable: tuple[str, ...] | None = None  # the fields that its CRD lets a selector name
    stored_as: "Kind | None" = None  # if this is a further version of that kind
    versions: dict[str, "Kind"] = field(default_factory=dict)  # its further ones, as far as they are in use
    converter: Converter | None = None

    @property
    def storage(self) -> "Kind":
        return self.stored_as or self

    def in_version(self, api_version: str) -> "Kind":
        """An empty one stands for the stored version."""
        return self.storage.versions.get(api_version, self.storage)

    def is_a(self, *names: str) -> bool:
        return self.builtin and self.name in names


@lru_cache(maxsize=256)
def _inferred(models: tuple[type[Resource], ...]) -> tuple[bool, Shape]:
    typed = [model for model in models if not issubclass(model, Untyped)]
    versions = [crd_for(model)["spec"]["versions"][0] for model in typed]
    # A partial model of someone else's kind may leave out a status that the kind has.
    has_status = any("subresources" in each for each in versions) or all(m.__external__ for m in models)
    return has_status, custom_shape([each["schema"]["openAPIV3Schema"] for each in versions])


class Kinds:
    def __init__(self, definitions: Iterable[Schema] = ()) -> None:
        self.absent: set[tuple[str, str]] = set()  # by group and name: known, but without a CRD for now
        self._definitions = {(d["spec"]["group"], d["spec"]["names"]["kind"]): d["spec"] for d in definitions}
        self._defined: dict[tuple[str, str], Kind] = {}
        self._by_name: dict[tuple[str, str], Kind] = {}
        self._by_path: dict[tuple[str, str], Kind] = {}
        self._by_model: dict[type[Resource], Kind] = {}
        self.serves_all = False  # discovery shows every built-in and defined kind, used so far or not
        self.namespace = self._add(_builtin("v1", "Namespace"))
        self.event = self._add(_builtin("v1", "Event"))

    def fresh(self) -> "Kinds":
        """For another run, which must not depend on what this one has learnt."""
        other = Kinds()
        other._definitions, other._defined = self._definitions, self._defined
        other.absent = set(self.absent)
        return other

    def learn(self, model: type[Resource]) -> Kind:
        """The model's kind, which is served from now on."""
        if isinstance(model, type) and model in self._by_model:
            return self._by_model[model]
        require_kind(model, "the simulator")
        if model.__also_served__:
            self._imply([model])
        kind = self.named(model.api_version, model.kind) or self._add(self._make(model))
        kind = self._version(kind, model.api_version)
        if not kind.builtin and kind.schema is None:
            kind.models.append(model)
            kind.has_status, kind.shape = _inferred(tuple(kind.models))
            if model.__scale__:
                kind.scale = crd_for(model)["spec"]["versions"][0]["subresources"]["scale"]
        self._by_model[model] = kind
        return kind

    def convert(self, conversions: Conversions) -> None:
        """An operator's conversions are called for that kind from now on."""
        converter, stored = Converter(conversions), conversions.stored
        self._imply(list(conversions.models.values()))
        spec = self._definitions[group_of(stored.api_version), stored.kind]
        version = next(each["name"] for each in spec["versions"] if each["storage"])
        kind = self.learn(untyped(f"{spec['group']}/{version}", stored.kind)).storage
        kind.converter = kind.converter or converter
        kind.converter.learn(spec)

    def _imply(self, models: list[type[Resource]]) -> None:
        """A kind with several versions needs a CRD. Unless one was given, it is that of its models."""
        if (name := (group_of(models[0].api_version), models[0].kind)) not in self._definitions:
            was_absent = name in self.absent
            self.define(joined_crd(models)["spec"])
            self.absent.update([name] * was_absent)

    def _version(self, kind: Kind, api_version: str) -> Kind:
        if api_version not in (kind.api_version, *kind.versions):
            spec = self._definitions.get((group_of(api_version), kind.name))
            if spec is None or (
                spec.get("conversion", {}).get("strategy") == "Webhook" and not kind.converter
            ):
                raise Unsupported(
                    f"conversion of {kind.name} between {kind.api_version} and {api_version} "
                    "(pass an operator that has it, or the CRD in crds=)"
                )
            # An operator may know a version that the CRD gains later.
            known = kind.converter.conversions.models if kind.converter else {}
            if not _serves(spec, api_version) and version_of(api_version) in known:
                spec = joined_crd(list(known.values()))["spec"]
            other = kind.versions[api_version] = replace(_from_definition(spec, api_version), stored_as=kind)
            self._by_path[api_version, other.plural] = other
        return kind.in_version(api_version)

    def define(self, spec: Schema) -> None:
        """A CRD has been written during the run."""
        name = spec["group"], spec["names"]["kind"]
        self._definitions, self._defined = {**self._definitions, name: spec}, {}  # other runs share the old
        self.absent.discard(name)
        if (kind := self._by_name.get(name)) is None:
            served = [each for each in spec["versions"] if each["served"]]
            version = max(served, key=lambda each: each["storage"])["name"]
            self._add(_from_definition(spec, f"{name[0]}/{version}"))
        else:  # in place, since its objects and watches hold it
            for each in (kind, *(v for v in kind.versions.values() if _serves(spec, v.api_version))):
                links = {"stored_as": each.stored_as, "versions": each.versions, "converter": each.converter}
                vars(each).update(vars(_from_definition(spec, each.api_version)), **links)
            if kind.converter is not None:
                kind.converter.learn(spec)
            self._add(kind)

    def is_served(self, kind: Kind | None) -> bool:
        if kind is None or kind.builtin:
            return kind is not None
        name = group_of(kind.api_version), kind.name
        return name not in self.absent and (
            not kind.stored_as or _serves(self._definitions[name], kind.api_version)
        )

    def named(self, api_version: str, name: str) -> Kind | None:
        return self._by_name.get((group_of(api_version), name))

    def exists(self, api_version: str, name: str) -> bool:
        """Whether a cluster would serve it, even if nothing has used it yet."""
        known = self.named(api_version, name) or (group_of(api_version), name) in self._definitions
        if (group_of(api_version), name) in self.absent:
            return False
        return bool(known) or f"{api_version} {name}" in builtin_table()["kinds"]

    def at(self, api_version: str, plural: str) -> Kind | None:
        return self._by_path.get((api_version, plural))

    def served_in(self, api_version: str) -> list[Kind]:
        if self.serves_all:
            builtin = [name.split() for name in builtin_table()["kinds"]]
            names = [name for version, name in builtin if version == api_version]
            for group, name in [*((group_of(api_version), each) for each in names), *self._definitions]:
                if group == group_of(api_version) and self.named(api_version, name) is None:
                    with suppress(Unsupported):
                        self.learn(untyped(api_version, name))
        for name, kind in self._by_name.items():
            if name in self._definitions and _serves(self._definitions[name], api_version):
                with suppress(Unsupported):
                    self._version(kind, api_version)
        found = (each.in_version(api_version) for each in self._by_name.values())
        return [each for each in found if each.api_version == api_version and self.is_served(each)]

    def _add(self, kind: Kind) -> Kind:
        self._by_name[group_of(kind.api_version), kind.name] = kind
        self._by_path[kind.api_version, kind.plural] = kind
        return kind

    def _make(self, model: type[Resource]) -> Kind:
        name, group = (model.api_version, model.kind), group_of(model.api_version)
        if (group, model.kind) in self._definitions:
            if name not in self._defined:
                self._defined[name] = _from_definition(
                    self._definitions[group, model.kind], model.api_version
                )
            return replace(self._defined[name], versions={})
        if " ".join(name) in builtin_table()["kinds"] and name != ("events.k8s.io/v1", "Event"):
            return _builtin(*name)
        if "." not in group or group in _UNSTORED_GROUPS:
            raise Unsupported(f"the kind {model.kind} of {model.api_version}")
        return Kind(*name, model.plural, model.namespaced, *_inferred((model,)))


_UNSTORED_GROUPS = ("authentication.k8s.io", "authorization.k8s.io", "events.k8s.io", "metrics.k8s.io")


def _builtin(api_version: str, name: str) -> Kind:
    plural, namespaced, has_status, shape = builtin_table()["kinds"][f"{api_version} {name}"]
    return Kind(api_version, name, plural, namespaced, has_status, builtin_shape(shape), builtin=True)


def _serves(spec: Schema, api_version: str) -> bool:
    return any(
        each["served"] and f"{spec['group']}/{each['name']}" == api_version for each in spec["versions"]
    )


def _from_definition(spec: Schema, api_version: str) -> Kind:
    names = spec["names"]
    for version in spec["versions"]:
        if version["served"] and f"{spec['group']}/{version['name']}" == api_version:
            schema, has_status = (
                version["schema"]["openAPIV3Schema"],
                "status" in version.get("subresources", {}),
            )
            namespaced, shape = spec["scope"] == "Namespaced", custom_shape([schema])
            kind = Kind(api_version, names["kind"], names["plural"], namespaced, has_status, shape)
            kind.schema, kind.scale = schema, version.get("subresources", {}).get("scale")
            kind.selectable = tuple(each["jsonPath"][1:] for each in version.get("selectableFields", ()))
            return kind
    raise Unsupported(f"{names['kind']} in {api_version}, a version that its CRD does not serve")
