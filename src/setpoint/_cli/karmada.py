"""`setpoint karmada schedule`. To start quickly, it imports no client, runtime or built-in kind."""

import argparse
import io
import json
import re
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Annotated, Any

from setpoint._cli.flags import add_flags, from_go, values_from
from setpoint._cli.karmada_input import read_objects, warn
from setpoint._model.errors import UsageError
from setpoint._model.printable import printable
from setpoint._model.resource import describe
from setpoint.operators.karmada.api import DEFAULT_SCHEDULER, Binding, Cluster
from setpoint.operators.karmada.capacity import UNLIMITED
from setpoint.operators.karmada.claims import Claims, claims_of, healthy_on
from setpoint.operators.karmada.decide import Fleet, decide
from setpoint.operators.karmada.examine import needs_pass, why_ignored
from setpoint.operators.karmada.explain import left_out
from setpoint.operators.karmada.features import features_of
from setpoint.operators.karmada.members import member_of
from setpoint.operators.karmada.outcome import Attempt, Decision
from setpoint.operators.karmada.peers import Group, Peer, groups_of, peer_of, peers_of
from setpoint.operators.karmada.request import request_of


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="setpoint karmada", description="Karmada's scheduler, with no cluster."
    )
    about = "say where each binding would go, and why"
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    schedule = commands.add_parser("schedule", help=about, description=about.capitalize() + ".")
    schedule.add_argument(
        "files",
        metavar="FILE",
        nargs="+",
        help="Clusters, and bindings or policies with their workloads, as YAML or JSON; - is standard input",
    )
    schedule.add_argument("-o", "--output", choices=("table", "json"), default="table")
    add_flags(schedule, _Scheduler, heading="the scheduler to imitate")
    # Only a parser without subcommands takes files on both sides of a flag.
    if list(arguments[:1]) == ["schedule"]:
        options = schedule.parse_intermixed_args(from_go(schedule, arguments[1:]))
    else:
        options = parser.parse_args(arguments)

    scheduler = _Scheduler(**values_from(options))
    answers = scheduler.answers(*read_objects(options.files))
    if options.output == "json":
        print(json.dumps([_as_json(*answer) for answer in answers], indent=2))
    else:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        print("\n\n".join("\n".join(map(printable, _as_text(*answer))) for answer in answers))
    return 0


class _Scheduler:
    """Each binding gets one pass, beside the other bindings as they are stored."""

    def __init__(
        self,
        *,
        scheduler_name: Annotated[str, "note the bindings that it would ignore"] = DEFAULT_SCHEDULER,
        feature_gates: Annotated[Mapping[str, bool] | None, "as in WorkloadAffinity=true"] = None,
        plugins: Annotated[tuple[str, ...] | None, "as in *,-TaintToleration; default: *"] = None,
        enable_empty_workload_propagation: bool = False,
        estimate: Annotated[tuple[str, ...], "CLUSTER=NUMBER or CLUSTER=error: its estimator's answer"] = (),
    ) -> None:
        self._name, self._estimates = scheduler_name, dict(map(_estimate, estimate))
        try:
            self._features = features_of(
                feature_gates or {}, plugins, empty_workloads=enable_empty_workload_propagation
            )
        except ValueError as error:
            raise UsageError(str(error)) from None

    def answers(
        self, bindings: Sequence[Binding], clusters: Sequence[Cluster]
    ) -> Iterator[tuple[Binding, Decision, str | None]]:
        """Each with a note if a running scheduler would not make that pass."""
        members = [member_of(cluster) for cluster in clusters]
        for name in self._estimates.keys() - {each.profile.name for each in members}:
            warn(f"--estimate names {name!r}, but there is no such Cluster")
        estimates = {name: answer for name, answer in self._estimates.items() if answer is not None}
        groups: defaultdict[Group, list[Peer]] = defaultdict(list)
        claims = Claims()
        for binding in bindings:
            self._claim(claims, binding)
            for group in groups_of(binding):
                groups[group].append(peer_of(binding))
        for binding in bindings:
            ignored = why_ignored(binding, self._name)
            note = ignored and f"a running scheduler would ignore this binding: {ignored}"
            if binding.spec.placement is None:
                missing = Attempt(reason="SchedulerError", message="spec.placement is missing")
                yield binding, Decision(attempts=(missing,)), note
                continue
            request = request_of(binding, self._features)
            claims.drop(describe(binding))
            decision = decide(
                request, Fleet(members, peers_of(binding, request, groups.__getitem__), claims), estimates
            )
            self._claim(claims, binding)
            stays = decision.outcome.succeeded and decision.outcome.clusters == request.previous
            if not (note or stays or needs_pass(binding, request, members)):
                result = ", ".join(f"{name}:{replicas}" for name, replicas in request.previous.items())
                note = f"no pass is due, so a running scheduler would leave it as it is ({result})"
            yield binding, decision, note

    def _claim(self, claims: Claims, binding: Binding) -> None:
        """A file does not say when a result was written, so all that is not healthy yet counts."""
        if self._features.overcommit_protection:
            claims.replace(describe(binding), claims_of(binding) or {}, datetime.now(UTC))
            claims.end(describe(binding), healthy_on(binding))


def _estimate(text: str) -> tuple[str, int | None]:
    match = re.fullmatch(r"(.+)=(?:error|(-?[0-9]{1,10}))", text)
    if match is None:
        raise UsageError(f"--estimate is {text!r}; write CLUSTER=NUMBER or CLUSTER=error")
    return match[1], None if match[2] is None else int(match[2])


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
        components = {each.name: each.replicas for each in attempt.components}
        listed = {"components": components} if components else {}
        return {**term, "clusters": attempt.clusters, **listed, "leftOut": left_out(attempt)}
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
        if attempt.components:
            yield "  components: " + ", ".join(f"{each.name}:{each.replicas}" for each in attempt.components)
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
