"""Source: a value from outside the cluster, declared once and read like an object."""

import inspect
from collections.abc import Awaitable, Callable, Hashable
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar, TypeVarTuple
from weakref import WeakKeyDictionary

from setpoint._model.errors import DefinitionError, UsageError
from setpoint._model.resource import Resource
from setpoint._spec.scope import Scope
from setpoint._spec.signatures import is_positive, name_of, require_async

Args = TypeVarTuple("Args")
V = TypeVar("V")


class Values(Protocol):
    """Where one running operator keeps a source's values."""

    def invalidate(self, args: tuple[Any, ...]) -> None: ...


class Source(Generic[*Args, V]):
    """What `@operator.source` makes of a function. Read it with `await ctx.read(source, *args)`."""

    def __init__(
        self,
        function: Callable[..., Awaitable[V]],
        every: float | None,
        reads: tuple[Scope[Resource], ...],
        workers: int,
        timeout: float | None,
        show: bool,
    ) -> None:
        require_async(function, ("ctx",), more=True)
        self._name = name = name_of(function)
        for option, seconds in (("every", every), ("timeout", timeout)):
            if seconds is not None and not is_positive(seconds):
                raise DefinitionError(f"the source {name} has {option}={seconds!r}; give seconds above 0")
        if not isinstance(workers, int) or workers < 1:
            raise DefinitionError(f"the source {name} has workers={workers!r}; it needs at least 1")
        if any(scope._remote for scope in reads):
            raise DefinitionError(
                f"the source {name} lists a remote kind; only a pass can read another cluster"
            )
        self._function, self._every, self._reads = function, every, reads
        self._workers, self._timeout, self._show = workers, timeout, show
        self._running: WeakKeyDictionary[Values, None] = WeakKeyDictionary()
        self._counts: set[int] = set()  # of arguments, which its function is known to take
        self.__doc__ = function.__doc__

    def __repr__(self) -> str:
        return f"<the source {self._name}>"

    if not TYPE_CHECKING:

        def __call__(self, *args, **keywords):
            raise UsageError(f"{self._name} is a source; write `await ctx.read({self._name}, ...)`")

    def invalidate(self, *args: Hashable) -> None:
        """Has the value for these arguments, or with none every value, worked out again.

        No read after this gets a value whose call began before it. Any task or thread may call it.
        """
        if args:
            self._check_arguments(args)
        for values in list(self._running):
            values.invalidate(args)

    def _check_arguments(self, args: tuple[Any, ...]) -> None:
        if len(args) not in self._counts:
            try:
                inspect.signature(self._function, follow_wrapped=False).bind(None, *args)
            except TypeError as error:
                raise UsageError(f"the source {self._name} got the wrong arguments: {error}") from None
            self._counts.add(len(args))
        for number, each in enumerate(args, 1):
            try:
                hash(each)
            except TypeError:
                raise UsageError(
                    f"argument {number} of the source {self._name} is a {type(each).__name__}, which is not "
                    "hashable; pass a string, a tuple or a model"
                ) from None
