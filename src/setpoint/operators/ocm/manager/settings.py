"""A rollout strategy's durations and sizes, read and checked."""

import math
import re
from typing import NamedTuple

from setpoint.operators.ocm.api import MandatoryGroup, RolloutSettings, RolloutStrategy
from setpoint.operators.ocm.common import Malformed

_SECONDS = {"ns": 1e-9, "us": 1e-6, "\u00b5s": 1e-6, "\u03bcs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_PART = rf"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(_SECONDS)})"
_LONGEST = 2**63 / 1e9  # what Go's nanoseconds can hold


class Size(NamedTuple):
    amount: int = 0
    percent: bool = False

    def of(self, total: int, *, default: int) -> int:
        size = -(-self.amount * total // 100) if self.percent else self.amount
        return size if 0 < size <= total else default


class Settings(NamedTuple):
    """Times are in seconds."""

    type: str = "All"
    deadline: float = math.inf
    min_success: float = 0.0
    max_failures: Size = Size()
    window: Size = Size()
    mandatory: tuple[MandatoryGroup, ...] = ()


def settings_of(strategy: RolloutStrategy, group_size: int | str | None) -> Settings:
    """Reads only what the strategy's type uses. `group_size` is the Placement's clustersPerDecisionGroup."""
    sections = {
        "All": ("all", strategy.all),
        "Progressive": ("progressive", strategy.progressive),
        "ProgressivePerGroup": ("progressivePerGroup", strategy.progressive_per_group),
    }
    if strategy.type not in sections:
        raise Malformed(f"rolloutStrategy.type is {strategy.type!r}; use one of {', '.join(sections)}")
    section, given = sections[strategy.type]
    given, path = given or RolloutSettings(), f"rolloutStrategy.{section}"
    deadline = math.inf
    if given.progress_deadline and given.progress_deadline != "None":
        deadline = duration(given.progress_deadline, f"{path}.progressDeadline")
    if strategy.type == "All":
        return Settings(deadline=deadline, min_success=-math.inf)
    window = Size()
    if strategy.type == "Progressive" and given.max_concurrency:
        window = size(given.max_concurrency, f"{path}.maxConcurrency")
    elif strategy.type == "Progressive":
        window = size(group_size, "the Placement's clustersPerDecisionGroup")
    return Settings(
        type=strategy.type,
        deadline=deadline,
        min_success=duration(given.min_success_time or "0", f"{path}.minSuccessTime"),
        max_failures=size(given.max_failures, f"{path}.maxFailures"),
        window=window,
        mandatory=given.mandatory_decision_groups,
    )


def duration(text: str, field: str) -> float:
    """The seconds in a duration as Go writes it."""
    if re.fullmatch(rf"[-+]?(0|({_PART})+)", text):
        seconds = sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_PART, text))
        if seconds < _LONGEST:
            return -seconds if text[0] == "-" else seconds
    raise Malformed(f"{field} is {text!r}, which is not a duration; write one like 90s or 1h30m")


def size(value: int | str | None, field: str) -> Size:
    if not value:
        return Size()
    if isinstance(value, int) and value > 0:
        return Size(value)
    if isinstance(value, str) and re.fullmatch(r"[0-9]{1,9}%", value):
        return Size(int(value[:-1]), percent=True)
    raise Malformed(
        f"{field} is {value!r}, which is not a size; write a count like 3, without quotes, "
        "or a percentage like 25%"
    )
