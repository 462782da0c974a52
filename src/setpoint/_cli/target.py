"""TARGET: finds the Operator that a command is about, and turns its function's parameters into flags."""

import argparse
import ast
import importlib
import importlib.util
import os
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from setpoint._cli.flags import add_flags, flags_for, from_go, values_from
from setpoint._manager.operator import Operator
from setpoint._model.errors import SetpointError, UsageError

BUNDLED = {
    "scheduler": "setpoint.operators.karmada.controller:operator",
    "addon-manager": "setpoint.operators.ocm.manager.controller:operator",
    "helloworld-addon": "setpoint.operators.ocm.helloworld:operator",
    "kata": "setpoint.operators.kata.controller:operator",
    "ingress": "setpoint.operators.ingress.controller:operator",
}
FORMS = f"file.py, module:attribute, or one of {', '.join(BUNDLED)}"


class Loaded(NamedTuple):
    operator: Operator
    options: argparse.Namespace
    flags: list[str]  # those of the operator's own function, as `run` takes them


def parse(parser: argparse.ArgumentParser, arguments: Sequence[str]) -> Loaded:
    """Adds TARGET and its flags to a command's own, and parses them all."""
    parser.allow_abbrev = False
    name = _target_in(parser, arguments)  # the flags are known only once TARGET is
    parser.add_argument("target", metavar="TARGET", help=FORMS)
    found = None if name is None else _find(name)
    if callable(found):
        add_flags(parser, found)
    options = parser.parse_args(from_go(parser, arguments))
    if not callable(found):
        assert isinstance(found, Operator)
        return Loaded(found, options, [])
    values = values_from(options)
    # The function may read variables that `manifests --env` gives the Deployment, and its rights must match.
    with _blaming(options.target), _variables(dict(getattr(options, "env", ()))):
        operator = found(**values)
    if not isinstance(operator, Operator):
        raise UsageError(f"{name} returned a {type(operator).__name__}; it must return an Operator")
    return Loaded(operator, options, flags_for(values))


def _target_in(parser: argparse.ArgumentParser, arguments: Sequence[str]) -> str | None:
    """The first argument that is neither a flag nor the value of one of the command's own."""
    remaining = iter(arguments)
    for argument in remaining:
        if not argument.startswith("-"):
            return argument
        if (action := parser._option_string_actions.get(argument)) and action.nargs != 0:
            next(remaining, None)
    return None


def split(target: str) -> tuple[str, str]:
    """The file or module, and the attribute if one is named."""
    source, _, attribute = BUNDLED.get(target, target).partition(":")
    if not (source.endswith(".py") or (attribute and all(part.isidentifier() for part in source.split(".")))):
        raise UsageError(f"{target!r} is not a TARGET; give {FORMS}")
    return source, attribute


def _find(target: str) -> object:
    source, attribute = split(target)
    module = _load_file(Path(source)) if source.endswith(".py") else _load_module(source)
    if not attribute:
        operators = {id(value): name for name, value in vars(module).items() if isinstance(value, Operator)}
        if not operators:
            raise UsageError(
                f'{source} has no Operator; add `operator = Operator("name")`, '
                f"or name a function that returns one, as {source}:function"
            )
        attribute, *others = operators.values()
        if others:
            raise UsageError(f"{source} has several Operators; choose one, as {source}:{attribute}")
    if not hasattr(module, attribute):
        raise UsageError(
            f"{source} has no attribute {attribute!r}; name an Operator, or a function that returns one"
        )
    found = getattr(module, attribute)
    if not isinstance(found, Operator) and not callable(found):
        raise UsageError(
            f"{target} is a {type(found).__name__}; name an Operator, or a function that returns one"
        )
    return found


def _load_file(path: Path) -> object:
    if not path.is_file():
        raise UsageError(f"there is no file {path}; check the path")
    with _blaming(str(path)):
        nodes = ast.walk(ast.parse(path.read_bytes(), path))
    if any(isinstance(node, ast.ImportFrom) and node.level for node in nodes):
        return _load_from_package(path)
    # A file named like a module that is in use, such as operator.py, must not take its place.
    taken = path.stem in sys.modules or path.stem in sys.stdlib_module_names
    spec = importlib.util.spec_from_file_location(f"_target_{path.stem}" if taken else path.stem, path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    sys.path.append(str(path.absolute().parent))
    with _blaming(str(path)):
        spec.loader.exec_module(module)
    return module


def _load_from_package(path: Path) -> object:
    """A file with relative imports works only as a module of the package that it lies in."""
    top = path.resolve().parent
    while (top.parent / "__init__.py").is_file():
        top = top.parent
    sys.path.append(str(top.parent))
    found = importlib.util.find_spec(top.name) if top.name.isidentifier() else None
    if found is None or top not in (Path(each).resolve() for each in found.submodule_search_locations or ()):
        raise UsageError(
            f"{path} has relative imports, but {top.name} cannot name its package; rename that folder"
        )
    with _blaming(str(path)):
        return importlib.import_module(".".join(path.resolve().relative_to(top.parent).with_suffix("").parts))


def _load_module(name: str) -> object:
    sys.path.append(str(Path.cwd()))
    with _blaming(name):
        try:
            return importlib.import_module(name)
        except ModuleNotFoundError as error:
            if not f"{name}.".startswith(f"{error.name}."):
                raise
    raise UsageError(f"there is no module {name}; install it, or run from the folder that holds it")


@contextmanager
def _variables(given: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in given if name in os.environ}
    os.environ.update(given)
    try:
        yield
    finally:
        for name in given:
            os.environ.pop(name, None)
        os.environ.update(before)


@contextmanager
def _blaming(target: str) -> Iterator[None]:
    """Reports an error in the user's code by its file and line."""
    try:
        yield
    except SyntaxError as error:
        raise UsageError(f"{error.filename or target}:{error.lineno}: {error.msg}") from None
    except Exception as error:
        ours = str(Path(__file__).parents[1])
        frames = traceback.extract_tb(error.__traceback__)
        theirs = [f for f in frames if not f.filename.startswith((ours, "<", sys.base_prefix, sys.prefix))]
        where = f"{theirs[-1].filename}:{theirs[-1].lineno}" if theirs else target
        plain = isinstance(error, SetpointError) or (type(error) is ValueError and not theirs)
        what = error if plain else f"{type(error).__name__}: {error}"
        raise UsageError(f"{where}: {what}") from None
