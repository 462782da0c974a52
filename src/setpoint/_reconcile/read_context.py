"""ReadContext: the half of Context that writes nothing. A source gets one, and Context extends it."""

from collections.abc import AsyncIterator, Callable, Hashable, Iterable
from datetime import UTC, datetime
from typing import Any, TypeVar, TypeVarTuple, overload

from setpoint._cache.functions import Impure
from setpoint._client.client import Client
from setpoint._cluster.access import Access
from setpoint._model.errors import UsageError
from setpoint._model.resource import Resource
from setpoint._model.selectors import Labels
from setpoint._reconcile import reads
from setpoint._reconcile.logs import Adapter
from setpoint._reconcile.readers import Reader
from setpoint._reconcile.uncertain import is_served
from setpoint._spec.signatures import name_of
from setpoint._spec.source import Source

R = TypeVar("R", bound=Resource)
V = TypeVar("V")
Args = TypeVarTuple("Args")
Index = tuple[Callable[[R], Iterable[Hashable] | None], Hashable]


class ReadContext(Impure):
    """Reads come from the cache, and subscribe whoever reads. It is good for one call only."""

    __slots__ = ("_access", "_reader")

    def __init__(self, reader: Reader, access: Access) -> None:
        self._reader, self._access = reader, access

    @overload
    def get(
        self, kind: type[R], name: str, *, namespace: str | None = None, view: None = None, track: bool = True
    ) -> R | None: ...

    @overload
    def get(
        self,
        kind: type[R],
        name: str,
        *,
        namespace: str | None = None,
        view: Callable[[R], V],
        track: bool = True,
    ) -> V | None: ...

    def get(
        self,
        kind: type[R],
        name: str,
        *,
        namespace: str | None = None,
        view: Callable[[R], Any] | None = None,
        track: bool = True,
    ) -> Any:
        """The object, or None. With `view`, what that makes of it; then only a change of that wakes the key.

        `track=False` reads without subscribing.
        """
        return reads.get(self._reader, self._access, kind, name, namespace, view, track)

    @overload
    def list(
        self,
        kind: type[R],
        *,
        namespace: str | None = None,
        labels: Labels | None = None,
        index: Index[R] | None = None,
        view: None = None,
        keep: Callable[[R], object] | None = None,
        track: bool = True,
    ) -> tuple[R, ...]: ...

    @overload
    def list(
        self,
        kind: type[R],
        *,
        namespace: str | None = None,
        labels: Labels | None = None,
        index: Index[R] | None = None,
        view: Callable[[R], V],
        keep: Callable[[V], object] | None = None,
        track: bool = True,
    ) -> tuple[V, ...]: ...

    def list(
        self,
        kind: type[R],
        *,
        namespace: str | None = None,
        labels: Labels | None = None,
        index: Index[R] | None = None,
        view: Callable[[R], Any] | None = None,
        keep: Callable[[Any], object] | None = None,
        track: bool = True,
    ) -> tuple[Any, ...]:
        """The objects or their views, sorted by namespace and name.

        `index=(f, value)` takes those for which `f(obj)` holds `value`; `f` must capture nothing. `keep`
        filters what `view` gives. Only a change of the result wakes the key.
        """
        return reads.list_(self._reader, self._access, kind, namespace, labels, index, view, keep, track)

    def exists(self, kind: type[Resource], name: str, *, namespace: str | None = None) -> bool:
        """Whether the object is there. Only its creation or deletion wakes the key."""
        return reads.exists(self._reader, self._access, kind, name, namespace)

    def served(self, kind: type[Resource]) -> bool:
        """Whether the server has the kind. If so, it can be read. A change of that wakes the key."""
        return is_served(self._reader, self._access, kind)

    async def read(self, source: Source[*Args, V], *args: *Args) -> V:
        """The source's value for these arguments. Only a change of that wakes the key."""
        reader = self._reader
        reader.check_open()
        if not isinstance(source, Source) or source not in reader.services.sources:
            name = source._name if isinstance(source, Source) else name_of(source)
            raise UsageError(f"{name} is no source of this operator; put its @operator.source() on it")
        source._check_arguments(args)
        value: V = await reader.services.sources[source].read(reader, args)
        return value

    def use(self, lifespan: Callable[[], AsyncIterator[V]]) -> V:
        """What that lifespan yielded."""
        value: V = self._reader.services.use(lifespan)
        return value

    def now(self) -> datetime:
        """The time, in UTC. It is virtual in a simulation."""
        return datetime.fromtimestamp(self._access.cluster.environment.wall(), UTC)

    @property
    def dry_run(self) -> bool:
        """Whether nothing is being stored. If so, change nothing outside the cluster either."""
        return self._reader.services.dry_run

    @property
    def log(self) -> Adapter:
        """A logger that names the key in each line."""
        return self._reader.log

    @property
    def client(self) -> Client:
        """The uncached, untracked client. Its writes count as another writer's."""
        return Client._over(self._access.cluster.api.fenced(self._reader.fence), self._access.permit)
