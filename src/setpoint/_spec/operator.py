"""All that an author declared on one Operator. The manager runs it, and `setpoint manifests` prints it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from setpoint._model.errors import DefinitionError
from setpoint._model.resource import Resource
from setpoint._spec.controller import ControllerSpec
from setpoint._spec.scope import Scope


@dataclass
class OperatorSpec:
    name: str
    defaults: Mapping[str, Any] = field(default_factory=dict)  # for the keywords of `run`
    controllers: list[ControllerSpec] = field(default_factory=list)

    def add_controller(self, new: ControllerSpec) -> None:
        if any(other.name == new.name for other in self.controllers):
            raise DefinitionError(f"{self.name} has two controllers named {new.name}; give one of them name=")
        self.controllers.append(new)

    def scopes(self) -> Iterator[Scope[Resource]]:
        for controller in self.controllers:
            yield from controller.scopes
