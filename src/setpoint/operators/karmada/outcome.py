"""How an attempt ends."""

from collections.abc import Mapping

from setpoint import Model
from setpoint.operators.karmada.api import TargetComponent
from setpoint.operators.karmada.ranking import Candidate

SUCCEEDED = "Binding has been scheduled successfully."


class Failure(Exception):
    """Its class names the reason. Its message goes into the status, so it holds no figure that drifts."""


class Unschedulable(Failure):
    """The selected clusters have too little capacity."""


class SchedulerError(Failure):
    """The spread constraints cannot be met, or the placement makes no sense."""


class Attempt(Model):
    """One try, with one term or none, and how far each cluster got in it."""

    reason: str  # "Success", "NoClusterFit", or the name of a `Failure`
    message: str
    term: str | None = None
    rejected: Mapping[str, str] = {}  # by the filter, and why
    feasible: tuple[Candidate, ...] = ()
    selected: tuple[Candidate, ...] = ()
    clusters: Mapping[str, int] = {}  # 0 stands for "no count", as for what is not a workload
    components: tuple[TargetComponent, ...] = ()  # what each of those clusters lists

    @property
    def succeeded(self) -> bool:
        return self.reason == "Success"


class Decision(Model):
    """The attempts of one pass, in order."""

    attempts: tuple[Attempt, ...]

    @property
    def outcome(self) -> Attempt:
        return self.attempts[-1] if self.attempts[-1].succeeded else self.attempts[0]
