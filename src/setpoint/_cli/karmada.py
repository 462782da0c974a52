"""`setpoint karmada schedule`. To start quickly, it imports no client, runtime or built-in kind."""

import argparse
import io
import json
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from setpoint._cli.karmada_input import read_objects
from setpoint._model.printable import printable
from setpoint._model.resource import describe
from setpoint.operators.karmada.api import DEFAULT_SCHEDULER, Binding
from setpoint.operators.karmada.capacity import UNLIMITED
from setpoint.operators.karmada.decide import decide
from setpoint.operators.karmada.examine import needs_pass, why_ignored
from setpoint.operators.karmada.explain import left_out
from setpoint.operators.karmada.members import Member, member_of
from setpoint.operators.karmada.outcome import Attempt, Decision
from setpoint.operators.karmada.request import request_of


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="setpoint karmada", description="Karmada's scheduler, with no cluster."
    )
    about = "say where each binding would go, and why"
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    schedule = commands.add_parser("schedule", help=about, description=about.capitalize() + ".")
    schedule.add_argument(
        "files", metavar="FILE", nargs="+", help="bindings and Clusters, as YAML or JSON; - is standard input"
    )
    schedule.add_argument("-o", "--output", choices=("table", "json"), default="table")
    schedule.add_argument(
        "--scheduler-name",
        metavar="NAME",
        default=DEFAULT_SCHEDULER,
        help="note the bindings that it would ignore",
    )
    # Only a parser without subcommands takes files on both sides of a flag.
    is_schedule = list(arguments[:1]) == ["schedule"]
    options = schedule.parse_intermixed_args(arguments[1:]) if is_schedule else parser.parse_args(arguments)

    bindings, clusters = read_objects(options.files)
    members = [member_of(cluster) for cluster in clusters]
    answers = ((binding, *_answer(binding, members, options.scheduler_name)) for binding in bindings)
    if options.output == "json":
        print(json.dumps([_as_json(*answer) for answer in answers], indent=2))
    else:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        print("\n\n".join("\n".join(map(printable, _as_text(*answer))) for answer in answers))
    return 0


def _answer(binding: Binding, members: Sequence[Member], scheduler_name: str) -> tuple[Decision, str | None]:
    """The decision of one pass, and a note if a running scheduler would not make that pass."""
    ignored = why_ignored(binding, scheduler_name)
    note = ignored and f"a running scheduler would ignore this binding: {ignored}"
    if binding.spec.placement is None:
        return Decision(
            attempts=(Attempt(reason="SchedulerError", message="spec.placement is missing"),)
        ), note
    request = request_of(binding)
    decision = decide(request, members)
    stays = decision.outcome.succeeded and decision.outcome.clusters == request.previous
    if not (note or stays or needs_pass(binding, request, members)):
        result = ", ".join(f"{name}:{replicas}" for name, replicas in request.previous.items())
        note = f"no pass is due, so a running scheduler would leave it as it is ({result})"
    return decision, note


def _as_json(binding: Binding, decision: Decision, note: str | None) -> dict[str, Any]:
    answer = {"kind": binding.kind, "name": binding.metadata.name, "namespace": binding.metadata.namespace}
    others = [_attempt_as_json(each) for each in decision.attempts if each is not decision.outcome]
    extras = {"otherAffinities": others, "note": note}
    return {
        **answer,
        **_attempt_as_json(decision.outcome),
        **{key: value for key, value in extras.items() if value},
    }


def _attempt_as_json(attempt: Attempt) -> dict[str, Any]:
    term = {"affinity": attempt.term} if attempt.term else {}
    if attempt.succeeded:
        return {**term, "clusters": attempt.clusters, "leftOut": left_out(attempt)}
    return {**term, "error": attempt.reason, "message": attempt.message, "leftOut": left_out(attempt)}


def _as_text(binding: Binding, decision: Decision, note: str | None) -> Iterator[str]:
    outcome = decision.outcome
    yield f"{describe(binding)}: {'scheduled' if outcome.succeeded else outcome.reason}"
    if note:
        yield f"  note: {note}"
    for attempt in decision.attempts:
        if not attempt.succeeded:
            yield f"  {attempt.message}" + (f" ({attempt.reason})" if attempt.term else "")
        elif attempt.term:
            yield f"  affinity {attempt.term}: used"
        yield from _table(attempt)


def _table(attempt: Attempt) -> Iterator[str]:
    rooms = {each.name: "any" if each.free == UNLIMITED else str(each.room) for each in attempt.feasible}
    reasons = left_out(attempt)
    rows = [
        (name, str(attempt.clusters[name] or "placed") if name in attempt.clusters else "-", rooms[name], "")
        for name in sorted(rooms.keys() - reasons.keys())
    ]
    rows += [(name, "-", rooms.get(name, "-"), why) for name, why in reasons.items()]
    if rows:
        rows.insert(0, ("CLUSTER", "REPLICAS", "ROOM", "LEFT OUT BECAUSE" if reasons else ""))
        first, second, third = (max(len(row[column]) for row in rows) for column in range(3))
        for name, replicas, room, why in rows:
            yield f"  {name:<{first}}  {replicas:>{second}}  {room:>{third}}  {why}".rstrip()
