"""Makes a chart fail where it reads a missing value.

Helm's engine has that mode, but its command line does not. So a copy of the chart is rendered in which each
field that a template reads, such as `.Values.a.b`, first checks that its maps have those keys.
"""

import re
import shutil
import tarfile
from pathlib import Path

_TEXT = r"""\"(?:\\.|[^"\\])*\"|`[^`]*`|'(?:\\.|[^'\\])*'|/\*.*?\*/"""
_ACTION = re.compile(rf"\{{\{{(?:{_TEXT}|.)*?\}}\}}", re.DOTALL)
_FIELD = re.compile(rf"{_TEXT}|(?<![\w.)\]$])(\$\w*)?((?:\.[A-Za-z_]\w*)+)", re.DOTALL)
_METHODS = {"AsMap", "Encode", "PathValue", "Table", "YAML"}  # of .Values


def strict_copy(chart: Path, folder: Path) -> Path:
    if chart.is_dir():
        shutil.copytree(chart, folder, copy_function=shutil.copyfile)
    else:
        folder = _unpacked(chart, folder)
    _guard_chart(folder)
    return folder


def guarded(template: str) -> str:
    return _ACTION.sub(lambda action: _FIELD.sub(_guarded_field, action[0]), template)


def _guard_chart(chart: Path) -> None:
    for file in (chart / "templates").rglob("*"):
        if file.is_file():
            text = file.read_bytes().decode(errors="surrogateescape")
            file.write_bytes(guarded(text).encode(errors="surrogateescape"))
    for packed in list((chart / "charts").glob("*.tgz")):
        _unpacked(packed, chart / "unpacked").rename(packed.with_suffix(""))
        packed.unlink()
    for subchart in (chart / "charts").glob("*/Chart.yaml"):
        _guard_chart(subchart.parent)


def _unpacked(archive: Path, folder: Path) -> Path:
    with tarfile.open(archive) as packed:
        packed.extractall(folder, filter="data")
    return next(folder.glob("*/Chart.yaml")).parent


def _guarded_field(match: re.Match[str]) -> str:
    if match[2] is None:
        return match[0]  # a string or a comment
    root, keys = match[1] or "", match[2].split(".")[1:]
    # Only values are checked. Fields and methods of Helm's own objects begin with a capital.
    if keys[-1] in _METHODS or (keys[-1][0].isupper() and "Values" not in keys[:-1]):
        return match[0]
    checks = []
    for depth, key in enumerate(keys):
        holder = root + "".join(f".{each}" for each in keys[:depth]) or "."
        is_values = f'(regexMatch "^map.string.interface|[.]Values$" (typeOf {holder}))'
        checks.append(f'(or (not {is_values}) (hasKey {holder} "{key}") (fail "no value for {match[0]}"))')
    return f"(and {' '.join(checks)} {match[0]})"
