"""The typed keyword parameters of a function that makes an Operator, as command-line flags."""

import argparse
import enum
import inspect
import types
import typing
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, get_args, get_origin

from setpoint._model.errors import UsageError

_PREFIX = "parameter:"


def _flag(name: str) -> str:
    return "--" + name.strip("_").replace("_", "-")


def add_flags(parser: argparse.ArgumentParser, function: Callable[..., object]) -> None:
    title = getattr(function, "__name__", "the operator")
    try:
        parameters = inspect.signature(function, eval_str=True).parameters.values()
    except (NameError, ValueError, TypeError) as error:
        raise UsageError(
            f"cannot read the parameters of {title} ({error}); give it plain annotations"
        ) from None
    group = parser.add_argument_group("flags of this operator", inspect.getdoc(function))
    for parameter in parameters:
        if parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL):
            continue
        required = parameter.default is parameter.empty
        annotation = parameter.annotation
        if annotation is parameter.empty:
            annotation = str if required or parameter.default is None else type(parameter.default)
        options = _options(annotation)
        if options is None or parameter.kind is parameter.POSITIONAL_ONLY:
            if not required:
                continue
            raise UsageError(
                f"{title}'s parameter {parameter.name} cannot be a flag; make it a keyword of type str, int, "
                "float, bool, Path, a Literal or a tuple of those, or give it a default"
            )
        if annotation is not bool and "choices" not in options:
            options["metavar"] = parameter.name.upper()
        if not required and parameter.default not in (None, (), ""):
            options["help"] = f"default: {parameter.default}".replace("%", "%%")
        try:
            name = _PREFIX + parameter.name
            group.add_argument(
                _flag(parameter.name), dest=name, required=required, default=argparse.SUPPRESS, **options
            )
        except argparse.ArgumentError:
            raise UsageError(
                f"{_flag(parameter.name)} is a flag of setpoint's own; rename {title}'s parameter"
            ) from None


def _options(annotation: Any) -> dict[str, Any] | None:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is typing.Annotated:
        return _options(arguments[0])
    if origin in (typing.Union, types.UnionType):
        members = [each for each in arguments if each is not type(None)]
        return _options(members[0]) if len(members) == 1 else None
    if origin is Literal:
        return {"choices": arguments, "type": type(arguments[0])}
    if isinstance(origin, type) and issubclass(origin, Iterable) and not issubclass(origin, Mapping):
        item = _options(arguments[0])
        return {**item, "action": _Repeated, "const": list if origin is list else tuple} if item else None
    if annotation is bool:
        return {"action": argparse.BooleanOptionalAction}
    if annotation in (str, int, float) or getattr(annotation, "__name__", "") == "Path":
        return {"type": annotation}
    return {"type": annotation} if isinstance(annotation, enum.EnumType) else None


class _Repeated(argparse.Action):
    def __call__(
        self, parser: object, namespace: argparse.Namespace, values: Any, flag: object = None
    ) -> None:
        setattr(namespace, self.dest, self.const([*getattr(namespace, self.dest, ()), values]))


def values_from(options: argparse.Namespace) -> dict[str, Any]:
    return {
        name.removeprefix(_PREFIX): value for name, value in vars(options).items() if name.startswith(_PREFIX)
    }


def flags_for(values: Mapping[str, Any]) -> list[str]:
    """The command line that gives these values."""
    flags = []
    for name, value in values.items():
        if isinstance(value, bool):
            flags.append(_flag(name if value else f"no_{name}"))
            continue
        for each in value if isinstance(value, (tuple, list)) else [value]:
            flags.append(f"{_flag(name)}={each.value if isinstance(each, enum.Enum) else each}")
    return flags
