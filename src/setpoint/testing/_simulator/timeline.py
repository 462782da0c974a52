"""What happened in a run. It is put into words only if the run fails."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from setpoint._cache import causes
from setpoint._journal.wording import cause_text
from setpoint._model.resource import group_of
from setpoint._spec.controller import DIGEST_PREFIX
from setpoint.testing._simulator.server.storage import Change

_MOST_LINES, _WIDEST = 40, 200
_DIGEST = re.compile(rf'; metadata\.annotations\.{re.escape(DIGEST_PREFIX)}\S+ \S+ -> "\w+"')  # only noise


@dataclass(slots=True)
class Line:
    time: float
    who: str
    what: str | Callable[[], str]
    is_fault: bool = False
    shown: bool = True  # even when there is no room for every line
    changed: bool = False  # it tells of a write
    controller: str = ""  # if it tells of the start of a pass
    key: tuple[str, tuple[str, str]] | None = None  # likewise: its field manager and key


class Timeline:
    def __init__(self, clock: Callable[[], float]) -> None:
        self.lines: list[Line] = []
        self._clock = clock

    def add(self, who: str, what: str | Callable[[], str], *, shown: bool = True) -> Line:
        self.lines.append(line := Line(self._clock(), who, what, shown=shown))
        return line

    def fault(self, who: str, what: str) -> None:
        self.add(who, f"FAULT: {what}").is_fault = True

    def text(self, *, most: int = _MOST_LINES) -> str:
        """The last lines, and before them the faults and the script's last actions."""
        lines = [line for line in self.lines if line.shown or len(self.lines) <= most]
        actions = [at for at, line in enumerate(lines[:-most]) if line.who == "script"][-5:]
        chosen = [
            at for at, line in enumerate(lines) if line.is_fault or at in actions or at >= len(lines) - most
        ]
        width = max((len(lines[at].who) for at in chosen), default=0)
        rows = []
        for before, at in zip([-1, *chosen], chosen, strict=False):
            if at > before + 1:
                rows.append(f"{'...':>10}  ({at - before - 1} more)")
            line = lines[at]
            what = " ".join((line.what if isinstance(line.what, str) else line.what()).split())
            what = _DIGEST.sub("", what)
            what = what if len(what) <= _WIDEST else what[: _WIDEST - 3] + "..."
            rows.append(f"{line.time:9.3f}s  {line.who:{width}}  {what}")
        return "\n".join(rows)


def change_text(change: Change, cluster: str = "") -> str:
    """In the words of `setpoint why`, which also keeps a Secret's data out."""
    kind = change.subject.kind
    group_kind = causes.GroupKind(cluster, group_of(kind.api_version), kind.name)
    old, new = (stored.entry if stored else None for stored in (change.old, change.new))
    return cause_text(causes.Changed(causes.Change(group_kind, old, new, change.version)))
