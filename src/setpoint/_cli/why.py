"""`setpoint why`."""

import argparse
import http.client
import json
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any
from urllib.parse import urlencode

from setpoint._cli.address import address
from setpoint._model.errors import UsageError
from setpoint._model.printable import printable

Report = dict[str, Any]

_MAX_WAITS = 20


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="setpoint why",
        description="Show an object's last passes: their causes, writes and outcomes, and what it now waits "
        "on. For a child, show the object that it comes from. With no object, list the keys that are "
        "failing or pending.",
    )
    parser.add_argument(
        "kind", nargs="?", default="", metavar="KIND", help="a kind, its short name, or a controller"
    )
    parser.add_argument("name", nargs="?", default="", metavar="[NAMESPACE/]NAME")
    parser.add_argument(
        "--http", required=True, metavar="HOST:PORT", type=address, help="as given to `setpoint run`"
    )
    parser.add_argument("-o", "--output", choices=("text", "json"), default="text")
    options = parser.parse_intermixed_args(arguments)
    kind, name = options.kind, options.name
    if not name:
        kind, _, name = kind.partition("/")  # kubectl's KIND/NAME
    report = _ask(options.http[0], options.http[1], kind, name)
    if options.output == "json":
        print(json.dumps(report, indent=2))
    else:
        for line in _lines(report, bool(name)):
            print(printable(line))
    return 0


def _ask(host: str, port: int, kind: str, name: str) -> Report:
    host = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    where = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    try:
        with closing(http.client.HTTPConnection(host, port, timeout=30)) as server:
            query = urlencode({"kind": kind, "name": name}, errors="replace")
            server.request("GET", f"/journal?{query}", headers={"Host": "localhost"})
            body = server.getresponse().read()
    except (OSError, UnicodeError) as error:
        raise UsageError(
            f"cannot reach {where}: {getattr(error, 'strerror', None) or error}; run the operator with "
            f"--http, and if it is in a pod, use `kubectl port-forward POD {port}`"
        ) from None
    except http.client.HTTPException:
        body = b""
    try:
        report = json.loads(body)
    except ValueError:
        report = None
    if not isinstance(report, dict) or "operator" not in report:
        raise UsageError(f"what answers at {where} is not a setpoint operator; check the port")
    if "error" in report:
        raise UsageError(report["error"])
    return report


def _lines(report: Report, of_one_object: bool) -> Iterator[str]:
    keys = report["keys"]
    for watch in report["brokenWatches"]:
        yield f"{watch['kind']} is not being watched: {watch['error']}"
    if not report["leading"]:
        yield f"This replica of {report['operator']} is a standby, and runs no passes. Ask the leader."
    elif report["unstarted"]:
        yield f"Waiting for their caches: {', '.join(report['unstarted'])}"
    elif not keys and not of_one_object:
        yield "No key is failing or pending."
    for at, key in enumerate(keys):
        if "passes" not in key:
            yield f"{_title(key)}: {_state(key)}"
            continue
        yield from [""] * bool(at)
        yield (f"{key['child']} comes from " if key.get("child") else "") + _title(key)
        for each in key["passes"]:
            yield from _pass(each)
        if not key["passes"]:
            yield "  The journal holds none of its passes."
        yield from _present(key)


def _title(key: Report) -> str:
    if key["kind"] is None:
        return f"controller {key['controller']}"
    path = "/".join(filter(None, (key["namespace"], key["name"])))
    return f"{key['kind']} {path} (controller {key['controller']})"


def _state(key: Report) -> str:
    streak = f" ({key['failures']} in a row)" if key["failures"] > 1 else ""
    notes = [f"{key['state']}{streak}" + (f": {key['reason']}" if key["reason"] else "")]
    notes += [
        f"no controller will remove its finalizer {name}" for name in key.get("unclaimedFinalizers", ())
    ]
    notes += [f"it fights {f['with']} over {f['field']} of {f['object']}" for f in key.get("fights", ())]
    return "; ".join(notes)


def _duration(seconds: float) -> str:
    return f"{seconds * 1000:.1f} ms" if seconds < 1 else f"{seconds:.1f} s"


def _pass(record: Report) -> Iterator[str]:
    outcome = record["outcome"] + (f": {record['reason']}" if record["reason"] else "")
    if record.get("repeats", 1) > 1:
        outcome += f" (the last of {record['repeats']} like it)"
    yield ""
    yield f"  {record['started']}  {_duration(record['seconds'])}  {outcome}"
    for cause in record["causes"]:
        yield f"    because  {cause['text']}"
    for write in record["writes"]:
        yield f"    {write['result']:<7}  {write['verb']} {write['object']}"


def _present(key: Report) -> Iterator[str]:
    yield ""
    yield f"  now {_state(key)}"
    if key["runningSeconds"] is not None:
        yield f"    in a pass since {_duration(key['runningSeconds'])} ago"
    if key["queued"]:
        yield "    waits for a worker"
    if key["timerSeconds"] is not None:
        yield f"    runs again in {_duration(key['timerSeconds'])} at the latest"
    for each in [*(["the object itself"] if key["kind"] else []), *key["waitsOn"][:_MAX_WAITS]]:
        yield f"    waits on {each}"
    if len(key["waitsOn"]) > _MAX_WAITS:
        yield f"    and on {len(key['waitsOn']) - _MAX_WAITS} more, which -o json lists"
