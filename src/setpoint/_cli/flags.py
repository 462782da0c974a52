"""The typed keyword parameters of a function that makes an Operator, as command-line flags.

An operator may stand in for a Go program, whose installer will not change its command line. So Go's forms
are read here, for every operator: `--flag=false`, durations such as `1m30s`, and `-v 4` beside `--v=4`.
"""

import argparse
import enum
import inspect
import types
import typing
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import timedelta
from typing import Any, Literal, get_args, get_origin

import msgspec

from setpoint._model.durations import as_iso, duration_text
from setpoint._model.errors import UsageError

_PREFIX = "parameter:"
_BOOLEANS = {
    **dict.fromkeys(("1", "t", "T", "true", "True", "TRUE"), True),
    **dict.fromkeys(("0", "f", "F", "false", "False", "FALSE"), False),
}


def boolean(text: str) -> bool:
    if text not in _BOOLEANS:
        raise argparse.ArgumentTypeError(f"{text!r} is not a boolean; write true or false")
    return _BOOLEANS[text]


def duration(text: str) -> timedelta:
    if (iso := as_iso(text)) != text:
        return msgspec.convert(iso, timedelta)
    raise argparse.ArgumentTypeError(f"{text!r} is not a duration; write one like 500ms, 15s or 1m30s")


def switches(text: str) -> dict[str, bool]:
    """`A=true,B=false`, as feature gates are given."""
    pairs = [each.partition("=") for each in text.split(",") if each.strip()]
    for name, equals, _ in pairs:
        if not equals:
            raise argparse.ArgumentTypeError(f"{name!r} has no value; add =true or =false")
    return {name.strip(): boolean(value.strip()) for name, _, value in pairs}


def _text(value: object) -> str:
    if isinstance(value, Mapping):
        return ",".join(f"{name}={str(on).lower()}" for name, on in value.items())
    if isinstance(value, timedelta):
        return duration_text(value)
    return str(value.value if isinstance(value, enum.Enum) else value)


def _flag(name: str) -> str:
    return "--" + name.strip("_").replace("_", "-")


def add_flags(
    parser: argparse.ArgumentParser,
    function: Callable[..., object],
    *,
    heading: str = "flags of this operator",
) -> None:
    """A flag of the function's takes the place of the parser's own of that name."""
    title = getattr(function, "__name__", "the operator")
    try:
        parameters = inspect.signature(function, eval_str=True).parameters.values()
    except (NameError, ValueError, TypeError) as error:
        raise UsageError(
            f"cannot read the parameters of {title} ({error}); give it plain annotations"
        ) from None
    # A built-in flag that is replaced leaves the parser, but the command still reads its default.
    parser.set_defaults(
        **{each.dest: each.default for each in parser._actions if each.default is not argparse.SUPPRESS}
    )
    group = parser.add_argument_group(heading, inspect.getdoc(function), conflict_handler="resolve")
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
                "float, bool, timedelta, Path, a Literal or a tuple of those, or give it a default"
            )
        flag = _flag(parameter.name)
        if flag == "--help":
            raise UsageError(f"--help is a flag of setpoint's own; rename {title}'s parameter")
        if options.get("action") is not _Switch and "choices" not in options:
            options["metavar"] = "DURATION" if options["type"] is duration else parameter.name.upper()
        notes = [each for each in getattr(annotation, "__metadata__", ()) if isinstance(each, str)]
        if not required and parameter.default not in (None, (), "", {}):
            notes.append(f"default: {_text(parameter.default)}")
        group.add_argument(
            *([flag[1:]] if len(flag) == 3 and flag != "--h" else []),
            flag,
            *([f"--no-{flag[2:]}"] if options.get("action") is _Switch else []),
            dest=_PREFIX + parameter.name,
            required=required,
            default=argparse.SUPPRESS,
            help="; ".join(notes).replace("%", "%%") or None,
            **options,
        )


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
        item = {"type": boolean} if arguments[0] is bool else _options(arguments[0])
        return {**item, "action": _Repeated, "const": list if origin is list else tuple} if item else None
    if origin in (Mapping, dict) and arguments == (str, bool):
        return {"type": switches, "action": _Merged}
    if annotation is bool:
        return {"action": _Switch, "nargs": 0}
    if annotation is timedelta:
        return {"type": duration}
    if annotation in (str, int, float) or getattr(annotation, "__name__", "") == "Path":
        return {"type": annotation}
    return {"type": annotation} if isinstance(annotation, enum.EnumType) else None


class _Switch(argparse.Action):
    """True, unless it is given by its last spelling, `--no-NAME`."""

    def __call__(
        self, parser: object, namespace: argparse.Namespace, values: Any, flag: object = None
    ) -> None:
        setattr(namespace, self.dest, flag != self.option_strings[-1])


class _Repeated(argparse.Action):
    def __call__(
        self, parser: object, namespace: argparse.Namespace, values: Any, flag: object = None
    ) -> None:
        setattr(namespace, self.dest, self.const([*getattr(namespace, self.dest, ()), values]))


class _Merged(argparse.Action):
    def __call__(
        self, parser: object, namespace: argparse.Namespace, values: Any, flag: object = None
    ) -> None:
        setattr(namespace, self.dest, {**getattr(namespace, self.dest, {}), **values})


def from_go(parser: argparse.ArgumentParser, arguments: Sequence[str]) -> list[str]:
    """The arguments in forms that argparse reads; the parser gains the hidden spellings that this takes."""
    known, translated, rest = parser._option_string_actions, [], list(arguments)
    while rest and rest[0] != "--":
        argument = rest.pop(0)
        flag, equals, value = argument.partition("=")
        action = known.get(flag)
        if action and action.nargs == 0 and equals:
            argument = _switched(parser, action, flag, value)
        elif action and action.nargs is None and not equals:
            following = rest[0] if rest and rest[0].partition("=")[0] not in known else None
            if flag == "-v" and "--verbose" in known and not _accepts(action, following):
                argument = "--verbose"  # setpoint's own -v, beside an operator's that takes a number
            elif following is not None:
                argument = f"{flag}={rest.pop(0)}"  # so that the value may begin with a dash
        translated.append(argument)
    return translated + rest


def _switched(parser: argparse.ArgumentParser, action: argparse.Action, flag: str, value: str) -> str:
    negatable = isinstance(action, (_Switch, argparse.BooleanOptionalAction))
    if (flag == action.option_strings[-1]) if negatable else (action.const is not True):
        parser.error(f"argument {flag}: takes no value")
    try:
        if boolean(value):
            return flag
    except argparse.ArgumentTypeError as error:
        parser.error(f"argument {flag}: {error}")
    if negatable:
        return action.option_strings[-1]
    if (off := f"{flag}=false") not in parser._option_string_actions:
        hidden = argparse.SUPPRESS
        parser.add_argument(off, dest=action.dest, action="store_false", default=hidden, help=hidden)
    return off


def _accepts(action: argparse.Action, value: str | None) -> bool:
    if value is not None and callable(action.type):
        try:
            action.type(value)
        except (ValueError, argparse.ArgumentTypeError):
            return False
    return value is not None


def values_from(options: argparse.Namespace) -> dict[str, Any]:
    return {
        name.removeprefix(_PREFIX): value for name, value in vars(options).items() if name.startswith(_PREFIX)
    }


def flags_for(values: Mapping[str, Any]) -> list[str]:
    """The command line that gives these values."""
    flags = []
    for name, value in values.items():
        if isinstance(value, bool):
            flags.append(_flag(name) if value else f"--no-{_flag(name)[2:]}")
            continue
        for each in value if isinstance(value, (tuple, list)) else [value]:
            flags.append(f"{_flag(name)}={_text(each)}")
    return flags
