"""Resource: a Model that is a whole Kubernetes object, typed or not."""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, dataclass_transform

import msgspec
from msgspec.structs import force_setattr

from setpoint._model.annotations import Shape
from setpoint._model.base import Json, Model, ModelMeta, fields_of
from setpoint._model.errors import DecodeError, DefinitionError
from setpoint._model.frozen import EMPTY, freeze
from setpoint._model.meta import ObjectMeta

_API_VERSION = re.compile(r"([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[a-z][-a-z0-9]*")
_KEYWORDS = ("api_version", "kind", "namespaced", "plural")
_CRD_KEYWORDS = ("external", "short_names", "columns", "scale", "also_served", "storage")


def _plural(kind: str) -> str:
    word = kind.lower()
    if re.search(r"[^aeiou]y$", word):
        return word[:-1] + "ies"
    return word + ("es" if word.endswith(("s", "x", "z", "ch", "sh")) else "s")


def is_secret(kind: type) -> bool:
    return getattr(kind, "kind", None) == "Secret" and getattr(kind, "api_version", None) == "v1"


def is_metadata_only(kind: type["Resource"]) -> bool:
    return kind.__struct_fields__ == ("metadata",)


def _secret_repr(self: "Resource") -> str:
    # Annotations go too: kubectl copies the data into one.
    return f"{type(self).__name__}({path_of(self.metadata.namespace, self.metadata.name)}, data=<hidden>)"


def _check_versions(name: str, versions: Any) -> None:
    is_list = isinstance(versions, Sequence) and not isinstance(versions, str)
    if not (is_list and all(re.fullmatch(r"[a-z][-a-z0-9]*", str(each)) for each in versions)):
        raise DefinitionError(f'{name} has also_served={versions!r}; list versions, as in ["v1alpha1"]')


@dataclass_transform(kw_only_default=True, frozen_default=True, field_specifiers=(msgspec.field,))
class ResourceMeta(ModelMeta):
    def __new__(mcs, name: str, bases: tuple[type, ...], namespace: dict[str, Any], /, **options: Any) -> Any:
        given = {keyword: options.pop(keyword) for keyword in _KEYWORDS if keyword in options}
        namespace.update({f"__{word}__": options.pop(word) for word in _CRD_KEYWORDS if word in options})
        if "api_version" in given:
            if not _API_VERSION.fullmatch(str(given["api_version"])):
                raise DefinitionError(
                    f"{name} has api_version={given['api_version']!r}; write it as 'group/version', "
                    "such as 'example.com/v1'"
                )
            given.setdefault("kind", name)
            for word, default in (("__also_served__", ()), ("__storage__", False)):  # each version's own
                namespace.setdefault(word, default)
        _check_versions(name, namespace.get("__also_served__", ()))
        if "kind" in given:
            given.setdefault("plural", _plural(given["kind"]))
        cls = super().__new__(mcs, name, bases, namespace, **options)
        for keyword in _KEYWORDS:
            if keyword in cls.__struct_fields__:
                raise DefinitionError(
                    f"{name}.{keyword} cannot be a field: it is a class keyword, as in "
                    f"`class {name}(Resource, {keyword}=...)`. For a wire field, write `{keyword}_`"
                )
            if keyword in given:
                setattr(cls, keyword, given[keyword])
        if is_secret(cls):
            cls.__repr__ = _secret_repr
            cls.__rich_repr__ = None
        return cls


class Resource(Model, metaclass=ResourceMeta):
    """A whole object: `class Page(Resource, api_version="example.test/v1")`.

    Class keywords: `api_version`; `kind` (the class name); `namespaced` (True); `plural`. For generated
    CRDs: `external=True` marks someone else's kind, which gets none; `short_names`; `columns`, a mapping
    from heading to JSON path; and `scale`, the paths of the wanted replicas, the present ones and, if there
    is one, the selector. `also_served` lists further versions with the same schema. The highest version is
    stored, unless a model has `storage=True`.
    """

    api_version: ClassVar[str]
    kind: ClassVar[str]
    plural: ClassVar[str]
    namespaced: ClassVar[bool] = True
    __external__: ClassVar[bool] = False
    __short_names__: ClassVar[Sequence[str]] = ()
    __columns__: ClassVar[Mapping[str, str]] = EMPTY
    __scale__: ClassVar[Sequence[str]] = ()
    __also_served__: ClassVar[Sequence[str]] = ()
    __storage__: ClassVar[bool] = False

    metadata: ObjectMeta

    if TYPE_CHECKING:

        def __init_subclass__(
            cls,
            *,
            api_version: str = ...,
            kind: str = ...,
            namespaced: bool = ...,
            plural: str = ...,
            external: bool = ...,
            short_names: Sequence[str] = ...,
            columns: Mapping[str, str] = ...,
            scale: Sequence[str] = ...,
            also_served: Sequence[str] = ...,
            storage: bool = ...,
        ) -> None: ...


FROM_BODY = ObjectMeta()


class Untyped(Resource):
    """The base of what `untyped` makes. `body` is the whole object, and `metadata` agrees with it."""

    metadata: ObjectMeta = FROM_BODY
    body: Json = None

    def __post_init__(self) -> None:
        body = self.body or EMPTY
        complete = {"apiVersion": self.api_version, "kind": self.kind}
        metadata = {key: value for key, value in (body.get("metadata") or EMPTY).items() if value is not None}
        if self.metadata is not FROM_BODY:
            metadata.update(msgspec.to_builtins(self.metadata))
            complete["metadata"] = freeze(metadata)
        try:
            force_setattr(self, "metadata", msgspec.convert(metadata, ObjectMeta))
        except msgspec.ValidationError as error:
            raise msgspec.ValidationError(str(error).replace("`$", "`$.metadata")) from None
        if any(body.get(key) != value for key, value in complete.items()):
            force_setattr(self, "body", freeze({**body, **complete}))


class AnyKind(Untyped):
    """Stands for the kinds that a controller does not list: `writes=[AnyKind]`.

    `from_dict(AnyKind, manifest)` gives an object of whatever kind the manifest names.
    """


def kind_of_manifest(manifest: Mapping[str, Any]) -> type[Untyped]:
    """It is namespaced if the manifest names a namespace."""
    api_version, kind, meta = (manifest.get(key) for key in ("apiVersion", "kind", "metadata"))
    if not (isinstance(api_version, str) and _API_VERSION.fullmatch(api_version)):
        raise DecodeError(f"this manifest's apiVersion is {api_version!r}; give one such as apps/v1")
    if not (isinstance(kind, str) and kind.isascii() and kind.isalnum()):
        raise DecodeError(f"this manifest's kind is {kind!r}; give one such as Deployment")
    return untyped(api_version, kind, namespaced=isinstance(meta, Mapping) and bool(meta.get("namespace")))


def untyped(
    api_version: str, kind: str, *, namespaced: bool = True, plural: str | None = None
) -> type[Untyped]:
    """A Resource type for a kind that has no model. Its `body` is the whole object, as `Json`."""
    return _untyped(api_version, kind, namespaced, plural or _plural(kind))


@cache
def _untyped(api_version: str, kind: str, namespaced: bool, plural: str) -> type[Untyped]:
    made: Any = ResourceMeta(
        kind,
        (AnyKind,),
        {"__module__": __name__},
        api_version=api_version,
        kind=kind,
        namespaced=namespaced,
        plural=plural,
        external=True,
    )
    return made  # type: ignore[no-any-return]


def group_of(api_version: str) -> str:
    return api_version.rpartition("/")[0]


def path_of(namespace: str | None, name: str) -> str:
    return f"{namespace}/{name}" if namespace else name


def describe(obj: Resource) -> str:
    return f"{obj.kind} {path_of(obj.metadata.namespace, obj.metadata.name)}"


def require_kind(kind: object, where: str) -> None:
    """Refuses anything but a Resource class that knows its API version."""
    if not (isinstance(kind, type) and issubclass(kind, Resource)):
        shown = kind.__name__ if isinstance(kind, type) else f"a {type(kind).__name__} value"
        raise DefinitionError(f"{where} needs a subclass of Resource, such as ConfigMap; it got {shown}")
    if not hasattr(kind, "api_version"):
        raise DefinitionError(
            f"{kind.__name__} has no API version: "
            f'write `class {kind.__name__}(Resource, api_version="group/v1")`'
        )


def declares(kind: type[Resource], *path: str) -> bool:
    """Whether the model has room for a field at that path of wire names. Lists are looked through."""
    shape = Shape("json" if issubclass(kind, Untyped) else "model", kind, False)
    for step in path:
        while shape.form == "tuple":
            shape = shape.parts[0]
        if shape.form != "model":
            return shape.form in ("json", "map")
        found = next((each.shape for each in fields_of(shape.type) if each.wire_name == step), None)
        if found is None:
            return False
        shape = found
    return True
