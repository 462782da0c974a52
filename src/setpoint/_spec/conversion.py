"""What an author declares with `@operator.conversion`: one kind's models, and the functions between them."""

import inspect
from collections.abc import Callable
from typing import Any

from setpoint._model.errors import DefinitionError
from setpoint._model.names import is_reserved
from setpoint._model.resource import Resource, group_of, require_kind
from setpoint._model.versions import crd_name, storage_version, version_of, versions_of
from setpoint._spec.signatures import name_of


def kind_converted(source: type[Resource], target: type[Resource]) -> tuple[str, str]:
    """The group and kind that both are versions of."""
    for each in (source, target):
        require_kind(each, "@operator.conversion(Old, New)")
    one, other = ((group_of(each.api_version), each.kind) for each in (source, target))
    names = f"{source.__name__} and {target.__name__}"
    if one != other or source.api_version == target.api_version:
        raise DefinitionError(
            f"{names} are not two versions of one kind; give them one group and two versions in "
            f'api_version=, and both kind="{target.kind}"'
        )
    if (source.plural, source.namespaced) != (target.plural, target.namespaced):
        raise DefinitionError(f"{names} are versions of one kind; give them the same plural= and namespaced=")
    if "." not in one[0] or (is_reserved(one[0]) and not (source.__external__ and target.__external__)):
        raise DefinitionError(f"{names} are in a group of Kubernetes; only a CRD's versions can be converted")
    return one


class Conversions:
    """Once `check` has passed, there is a `route` between any two of `models`."""

    def __init__(self) -> None:
        self.models: dict[str, type[Resource]] = {}  # by version, those of also_served included
        self.functions: dict[tuple[type[Resource], type[Resource]], Callable[[Any], Any]] = {}

    def __str__(self) -> str:
        return f"the conversion of {self.stored.kind}"

    @property
    def storage_version(self) -> str:
        return storage_version(self.models.values())

    @property
    def stored(self) -> type[Resource]:
        return self.models[self.storage_version]

    @property
    def crd_name(self) -> str:
        return crd_name(self.stored)

    def add(self, source: type[Resource], target: type[Resource], function: Callable[[Any], Any]) -> None:
        name = name_of(function)
        cure = f"write a plain `def {name}(old: {source.__name__}) -> {target.__name__}`"
        if inspect.iscoroutinefunction(function):
            raise DefinitionError(f"the conversion {name} is async; {cure}")
        try:
            inspect.signature(function).bind("old")
        except TypeError:
            raise DefinitionError(f"the conversion {name} takes the wrong arguments; {cure}") from None
        if (source, target) in self.functions:
            raise DefinitionError(f"{name} is a second conversion of {_pair(source, target)}; keep one")
        for model in (source, target):
            for version in versions_of(model):
                if (other := self.models.setdefault(version, model)) is not model:
                    raise DefinitionError(
                        f"{other.__name__} and {model.__name__} both stand for {version}; "
                        "use one model for each version"
                    )
        self.functions[source, target] = function

    def check(self) -> None:
        for source, target in self.functions:
            if (target, source) not in self.functions:
                raise DefinitionError(
                    f"{source.kind} has a conversion of {_pair(source, target)}, but none back; add "
                    f"@operator.conversion({target.__name__}, {source.__name__})"
                )
        reached = self._ways_to_storage()
        for model in self.models.values():
            if model not in reached:
                raise DefinitionError(
                    f"{model.kind} has no chain of conversions of {_pair(model, self.stored)}; add one"
                )

    def route(self, source: type[Resource], target: type[Resource]) -> list[type[Resource]]:
        """The models on the way, both ends included. The way back is the same in reverse."""
        ways = self._ways_to_storage()
        up, down = ways[source], ways[target]
        meeting = next(each for each in up if each in down)
        return [*up[: up.index(meeting)], *reversed(down[: down.index(meeting) + 1])]

    def _ways_to_storage(self) -> dict[type[Resource], list[type[Resource]]]:
        ways, waiting = {self.stored: [self.stored]}, [self.stored]
        for nearer in waiting:
            for source, target in self.functions:
                if target is nearer and source not in ways:
                    ways[source] = [source, *ways[nearer]]
                    waiting.append(source)
        return ways


def _pair(source: type[Resource], target: type[Resource]) -> str:
    return f"{version_of(source.api_version)} to {version_of(target.api_version)}"
