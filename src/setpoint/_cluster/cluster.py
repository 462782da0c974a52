"""Everything that an operator holds for one cluster, so that a second cluster is one more of these."""

from setpoint._cache.cache import Cache
from setpoint._client.api import Api
from setpoint._client.limiter import TokenBucket
from setpoint._client.tasks import TaskSet
from setpoint._client.transport import Fence
from setpoint._cluster.events import EventRecorder


class Cluster:
    """A cluster's client, cache and Events.

    Passes, informers and Events each have their own share of connections, so none can starve another.
    `fence` guards the Events; a pass brings the fence of its own key to each write.
    """

    def __init__(
        self,
        api: Api,
        operator: str,
        *,
        name: str = "",
        fence: Fence | None = None,
        limiter: TokenBucket | None = None,
        namespaces: tuple[str, ...] = (),
    ) -> None:
        self.name = name  # empty for the operator's own
        self.namespaces = namespaces  # for each Scope that names none; empty for all
        self.environment = api.environment
        self.api = api.branch(limiter=limiter)
        self.cache = Cache(api.branch(limiter=limiter), name)
        self.events = EventRecorder(api.branch(fence, limiter), operator)

    def start(self, tasks: TaskSet) -> None:
        """The fatal error of a required informer becomes the failure of `tasks`."""
        self.cache.start(tasks)
        tasks.start(self.events.run())
