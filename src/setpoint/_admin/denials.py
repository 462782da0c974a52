"""The writes that this replica's webhooks have lately denied, for `setpoint why`."""

from datetime import UTC, datetime
from typing import Any

from setpoint._admin.lookup import names_of
from setpoint._admin.view import OperatorView
from setpoint._webhooks.admission import Reviewer

MOST_SHOWN = 20


def reviewers_named(operator: OperatorView, word: str) -> list[Reviewer]:
    """By their kind or their own name; all of them for an empty word."""
    return [
        each
        for each in (operator.webhooks.reviewers if operator.webhooks else ())
        if word.lower() in ("", each.spec.short_name.lower(), *names_of(operator.cluster, each.spec.kind))
    ]


def denials_of(reviewers: list[Reviewer], path: str) -> list[dict[str, Any]]:
    """The oldest first."""
    namespace, _, name = path.rpartition("/")
    found = [
        (denial, each.spec)
        for each in reviewers
        for denial in list(each.denials)
        if name in ("", denial.name) and namespace in ("", denial.namespace)
    ]
    return [
        {
            "time": datetime.fromtimestamp(denial.time, UTC).isoformat(timespec="milliseconds")[:-6] + "Z",
            "webhook": spec.short_name,
            "operation": denial.operation,
            "kind": spec.kind.kind,
            "namespace": denial.namespace or None,
            "name": denial.name,
            "user": denial.user,
            "dryRun": denial.dry_run,
            "message": denial.message,
        }
        for denial, spec in sorted(found, key=lambda pair: pair[0].time)[-MOST_SHOWN:]
    ]
