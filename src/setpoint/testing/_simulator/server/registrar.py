"""Serves a kind once its CRD is stored. When that is deleted, the kind's objects go, and then the kind."""

from functools import partial

from setpoint.testing._simulator.server.collector import Later
from setpoint.testing._simulator.server.storage import Change, Stored
from setpoint.testing._simulator.server.verbs import Server


class Registrar:
    def __init__(self, server: Server, later: Later) -> None:
        self._server, self._storage, self._later = server, server.storage, later
        self._deleting: dict[tuple[str, str], Stored] = {}
        self._storage.listeners.append(self._changed)
        for stored in self._storage.by_uid.values():
            self._changed(Change(0, None, stored))

    def _changed(self, change: Change) -> None:
        new = change.new
        if new is not None and new.kind.is_a("CustomResourceDefinition"):
            spec = new.data["spec"]
            self._server.kinds.define(spec)
            if "deletionTimestamp" in new.meta:
                self._deleting[spec["group"], spec["names"]["kind"]] = new
        elif new is not None:
            return
        for name, definition in self._deleting.items():
            self._later(str(definition), 0, partial(self._empty, name))

    def _empty(self, name: tuple[str, str]) -> None:
        if name not in self._deleting:
            return
        kind = self._server.kinds.named(f"{name[0]}/", name[1])
        for stored in self._storage.all(kind) if kind else ():
            self._server.delete(stored, {})
        if not (kind and self._storage.all(kind)) and not self._deleting[name].meta.get("finalizers"):
            self._server.kinds.absent.add(name)
            self._storage.remove(self._deleting.pop(name))
