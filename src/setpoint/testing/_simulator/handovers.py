"""Checks G1 across the replicas of an operator, and that a replica which takes a key over is not behind."""

from collections.abc import Callable
from typing import NamedTuple, cast

from setpoint._cache.availability import State
from setpoint._client.entry import Key
from setpoint._reconcile.keys import KeyState
from setpoint._reconcile.passes import Pass
from setpoint.testing._simulator.checks import Finding
from setpoint.testing._simulator.network import Network
from setpoint.testing._simulator.server.storage import Change
from setpoint.testing._simulator.transports import this_pass


class _Write(NamedTuple):
    who: str
    version: int


class Handovers:
    def __init__(self, network: Network) -> None:
        self._network = network
        self._running: dict[tuple[str, Key], tuple[str, Callable[[], bool], KeyState]] = {}
        self._writes: dict[tuple[str, Key], dict[tuple[str, str, Key], _Write]] = {}
        network.server.storage.listeners.append(self._changed)

    def pass_started(self, who: str, state: KeyState, is_alive: Callable[[], bool]) -> None:
        key = state.controller.spec.manager, state.key
        if (other := self._running.get(key)) and other[1]() and not cast(Pass, other[2].running).ended:
            self._network.abort(
                Finding("overlap", f"{who} begins a pass of {state} while {other[0]} is in one")
            )
        self._running[key] = who, is_alive, state
        cache = state.controller.access.cluster.cache
        # A pass may begin while a kind that is started on demand is still being listed, but cannot use it.
        unusable = {
            each.store
            for each in cache.informers.values()
            if not each.required and each.availability.state is not State.SYNCED
        }
        for (api_version, kind, name), write in self._writes.get(key, {}).items():
            for store in (each for each in cache.stores_of(api_version, kind) if each not in unusable):
                entry = store.entries.get(name)
                known = max(store.resource_version, entry.version if entry else -1)
                if write.who != who and store.covers(name) and known < write.version:
                    what = (
                        f"{who} begins a pass of {state} before it has seen what {write.who} wrote of {kind}"
                    )
                    self._network.abort(Finding("stale takeover", what))

    def pass_ended(self, state: KeyState) -> None:
        self._running.pop((state.controller.spec.manager, state.key), None)

    def _changed(self, change: Change) -> None:
        line, subject = this_pass.get(), change.subject
        if line is not None and line.key is not None:
            written = subject.kind.api_version, subject.kind.name, subject.key
            self._writes.setdefault(line.key, {})[written] = _Write(line.who, change.version)
