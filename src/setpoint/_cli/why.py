"""`setpoint why`."""

import argparse
import json
import socket
import sys
from collections.abc import Iterator, Sequence

from setpoint._cli import journal
from setpoint._cli.address import address, namespace
from setpoint._cli.journal import Report
from setpoint._model.errors import UsageError
from setpoint._model.printable import printable
from setpoint._spec.options import HostPort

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
    add = parser.add_argument
    add("--kubeconfig", metavar="FILE", help="default: as kubectl finds it")
    add("--context", metavar="NAME", help="the kubeconfig's context")
    add("--lease-namespace", metavar="NS", type=namespace, help="look for the operator's Lease only there")
    add("--lease-name", metavar="NAME", help="ask only the operator with that Lease")
    add("--http", metavar="HOST:PORT", type=address, help="ask there, and look for no Lease")
    add("-o", "--output", choices=("text", "json"), default="text")
    options = parser.parse_intermixed_args(arguments)
    kind, name = options.kind, options.name
    if not name:
        kind, _, name = kind.partition("/")  # kubectl's KIND/NAME
    if options.http is None:
        reports, is_whole = _by_lease(options, kind, name)
    else:
        for flag in ("kubeconfig", "context", "lease_namespace", "lease_name"):
            if getattr(options, flag) is not None:
                parser.error(f"--{flag.replace('_', '-')} has no effect with --http; leave one out")
        reports, is_whole = {"": _at(options.http, kind, name)}, True
    for at, (title, report) in enumerate(reports.items()):
        if options.output == "json":
            print(json.dumps(report, indent=2))
            continue
        for line in [*[""] * bool(at), *[f"# {title}"] * (len(reports) > 1), *_lines(report, bool(name))]:
            print(printable(line))
    return 0 if is_whole else 1


def _at(where: HostPort, kind: str, name: str) -> Report:
    where = where._replace(
        host={"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}.get(where.host, where.host)
    )
    try:
        report = journal.ask(socket.create_connection(where, journal.SECONDS), str(where), kind, name)
    except (OSError, UnicodeError) as error:
        raise UsageError(
            f"cannot reach {where}: {getattr(error, 'strerror', None) or error}; run the operator with "
            f"--http, and if it is in a pod, use `kubectl port-forward POD {where.port}` or no --http here"
        ) from None
    if "error" in report:
        raise UsageError(report["error"])
    return report


def _by_lease(options: argparse.Namespace, kind: str, name: str) -> tuple[dict[str, Report], bool]:
    """The report of each operator that knows the object, and whether all the replicas of those answered."""
    import asyncio

    from setpoint._cli.replicas import ask_all
    from setpoint._client.client import Client

    client = Client(kubeconfig=options.kubeconfig, context=options.context)
    answers = asyncio.run(ask_all(client, options.lease_namespace, options.lease_name, kind, name))
    reports = {
        f"{each.report['operator']}, under {each.installation}": each.report
        for each in answers
        if each.report
    }
    silences = [line for each in answers for line in each.silences]
    if not reports:
        raise UsageError(
            "\n".join([*silences, *dict.fromkeys(line for each in answers for line in each.refusals)])
        )
    for line in silences:
        print(f"setpoint: {printable(line)}", file=sys.stderr)
    return reports, not any(each.report and each.silences for each in answers)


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
    yield from _denials(report.get("denials", ()))
    if of_one_object and report["leading"] and not (keys or report["unstarted"] or report.get("denials")):
        yield "This replica has denied no write of it lately."


def _denials(denials: Sequence[Report]) -> Iterator[str]:
    if denials:
        yield from ("", "Writes that this replica has denied lately")
    for each in denials:
        path, dry = "/".join(filter(None, (each["namespace"], each["name"]))), " (a dry run)" * each["dryRun"]
        yield f"  {each['time']}  {each['operation']} {each['kind']} {path} by {each['user']}{dry}"
        yield f"    {each['webhook']}: {each['message']}"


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
