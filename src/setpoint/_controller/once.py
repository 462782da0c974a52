"""The controller of a dry run, which gives each key one pass and then lets it be."""

from collections import Counter
from contextvars import ContextVar
from functools import cached_property

from msgspec.structs import replace

from setpoint._cache.causes import Cause
from setpoint._client.entry import Key
from setpoint._controller.controller import Controller
from setpoint._reconcile.failures import Ending
from setpoint._reconcile.keys import KeyState
from setpoint._reconcile.passes import Pass
from setpoint._spec.outcomes import CacheSyncing

MAX_CHAIN = 4
"""A planned object gets a pass too, which may plan another. So many of those follow a stored one."""

_MAX_CONFLICTS, _MAX_PASSES = 5, 100

running_key: ContextVar[KeyState | None] = ContextVar("running_key", default=None)
_link: ContextVar[int] = ContextVar("_link", default=-1)  # the running key's place in its chain


class OnePassController(Controller):
    """A pass that lost a race, or met a cache that was still filling, is not the one that counts."""

    @cached_property
    def endings(self) -> dict[Key, tuple[KeyState, Ending]]:
        return {}

    @cached_property
    def _links(self) -> dict[Key, int]:
        return {}

    @cached_property
    def _passes(self) -> Counter[Key]:
        return Counter()

    @property
    def remaining(self) -> int:
        return len(self.keys.keys() - self.endings.keys())

    def enqueue(self, state: KeyState, cause: Cause, *, backlog: bool = False) -> None:
        if state.key in self.endings:
            return
        # A write admits the key of its object before it returns, and so in the context of its pass.
        if self._links.setdefault(state.key, _link.get() + 1) > MAX_CHAIN:
            why = f"gets no pass, since it ends a chain of {MAX_CHAIN + 1} objects that are only planned"
            self.endings[state.key] = state, Ending("pending", why)
        else:
            super().enqueue(state, cause, backlog=backlog)

    async def run_pass(self, state: KeyState) -> bool:
        running_key.set(state)
        _link.set(self._links[state.key])
        return await super().run_pass(state)

    def _conclude(self, pass_: Pass, ending: Ending) -> None:
        state = pass_.state
        self._passes[state.key] += 1
        allowed = (
            _MAX_CONFLICTS
            if ending.outcome == "conflict"
            else _MAX_PASSES * isinstance(ending.error, CacheSyncing)
        )
        if self._passes[state.key] >= allowed:
            self.endings[state.key] = state, replace(ending, error=None)
        super()._conclude(pass_, ending)
