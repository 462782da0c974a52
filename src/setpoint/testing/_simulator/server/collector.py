"""What the rest of a cluster does about deletions: collects garbage, empties namespaces, and stops Pods."""

from collections.abc import Callable
from functools import partial
from typing import Any

from setpoint.testing._simulator.server.storage import Change, Stored
from setpoint.testing._simulator.server.verbs import Server

Later = Callable[[str, float, Callable[[], None]], None]
"""Given what a job is about and the least delay in seconds, runs the job some time after that."""

_MANAGER = "kube-controller-manager"


def _is_waiting(owner: Stored) -> bool:
    """For its dependents to go, which count it as gone."""
    return "deletionTimestamp" in owner.meta and "foregroundDeletion" in owner.meta.get("finalizers", ())


class Collector:
    def __init__(self, server: Server, later: Later) -> None:
        self._server, self._storage, self._later = server, server.storage, later
        self._dependents: dict[str, dict[str, None]] = {}  # by UID; some may have ceased to be
        self._storage.listeners.append(self._changed)
        for stored in self._storage.by_uid.values():
            self._changed(Change(0, None, stored))

    def _changed(self, change: Change) -> None:
        old, new = change.old, change.new
        for reference in old.meta.get("ownerReferences", ()) if old else ():
            if (waiting := self._storage.by_uid.get(reference["uid"])) and _is_waiting(waiting):
                self._plan(self._release, waiting)
        if new is not None:
            if _is_waiting(new) and not (old and _is_waiting(old)):
                for each in self._dependents_of(new):
                    self._plan(self._collect, each)
                self._plan(self._release, new)
            for owner in new.meta.get("ownerReferences", ()):
                self._dependents.setdefault(owner["uid"], {})[new.meta["uid"]] = None
            if self._dangling(new):
                self._plan(self._collect, new)
            if "deletionTimestamp" in new.meta and "orphan" in new.meta.get("finalizers", ()):
                self._plan(self._orphan, new)
            if "deletionTimestamp" in new.meta and not (old and "deletionTimestamp" in old.meta):
                if new.kind.is_a("Namespace"):
                    self._plan(self._empty, new)
                elif grace := new.meta.get("deletionGracePeriodSeconds"):
                    self._plan(self._stop, new, grace)
        elif old is not None:
            for uid in self._dependents.pop(old.meta["uid"], ()):
                if dependent := self._storage.by_uid.get(uid):
                    self._plan(self._collect, dependent)
            home = self._storage.get(self._server.kinds.namespace, ("", old.key[0]))
            if home and "deletionTimestamp" in home.meta:
                self._plan(self._empty, home)

    def _plan(self, job: Callable[[Stored], None], stored: Stored, seconds: float = 0) -> None:
        self._later(str(stored), seconds, partial(self._do, job, stored.meta["uid"]))

    def _do(self, job: Callable[[Stored], None], uid: str) -> None:
        if stored := self._storage.by_uid.get(uid):
            job(stored)

    def _dangling(self, stored: Stored) -> list[dict[str, Any]]:
        found = []
        for reference in stored.meta.get("ownerReferences", ()):
            kind = self._server.kinds.named(reference["apiVersion"], reference["kind"])
            if not self._server.kinds.exists(reference["apiVersion"], reference["kind"]):
                return []  # an owner that cannot be looked up keeps its dependents
            if kind and kind.namespaced and not stored.key[0]:
                return []
            owner = self._storage.by_uid.get(reference["uid"])
            places = ("", reference["name"]), (stored.key[0], reference["name"])
            if not owner or owner.key not in places or _is_waiting(owner):
                found.append(reference)
        return found

    def _collect(self, stored: Stored) -> None:
        if "deletionTimestamp" in stored.meta or not (dangling := self._dangling(stored)):
            return
        if living := [each for each in stored.meta["ownerReferences"] if each not in dangling]:
            self._server.patch(stored, stored.with_meta(ownerReferences=living).data, _MANAGER)
        else:
            is_awaited = any(
                map(_is_waiting, filter(None, (self._storage.by_uid.get(each["uid"]) for each in dangling)))
            )
            policy = "Foreground" if is_awaited and self._dependents_of(stored) else None
            self._server.delete(stored, {}, policy=policy)

    def _dependents_of(self, owner: Stored, *, blocking: bool = False) -> list[Stored]:
        uid = owner.meta["uid"]
        return [
            dependent
            for dependent in filter(None, map(self._storage.by_uid.get, self._dependents.get(uid, ())))
            for each in dependent.meta.get("ownerReferences", ())
            if each["uid"] == uid and (each.get("blockOwnerDeletion") or not blocking)
        ]

    def _release(self, owner: Stored) -> None:
        """Ends a foreground deletion, once no dependent blocks it."""
        if _is_waiting(owner) and not self._dependents_of(owner, blocking=True):
            left = [each for each in owner.meta["finalizers"] if each != "foregroundDeletion"]
            for dependent in self._dependents_of(owner):  # it may be held by another finalizer
                self._collect(dependent)
            self._server.patch(owner, owner.with_meta(finalizers=left).data, _MANAGER)

    def _orphan(self, owner: Stored) -> None:
        uid, finalizers = owner.meta["uid"], owner.meta.get("finalizers", ())
        if "orphan" not in finalizers:
            return
        for dependent in filter(None, map(self._storage.by_uid.get, self._dependents.pop(uid, ()))):
            others = [each for each in dependent.meta.get("ownerReferences", ()) if each["uid"] != uid]
            self._server.patch(dependent, dependent.with_meta(ownerReferences=others).data, _MANAGER)
        owner = self._storage.by_uid[uid]
        left = [each for each in finalizers if each != "orphan"]
        self._server.patch(owner, owner.with_meta(finalizers=left).data, _MANAGER)

    def _stop(self, pod: Stored) -> None:
        self._server.delete(pod, {}, grace=0)

    def _empty(self, namespace: Stored) -> None:
        def contents() -> list[Stored]:
            return [each for each in self._storage.by_uid.values() if each.key[0] == namespace.key[1]]

        for stored in contents():
            self._server.delete(stored, {})
        if contents():
            return
        if not namespace.meta.get("finalizers"):
            self._storage.remove(namespace)
        elif namespace.data["spec"]:
            self._storage.put(Stored(namespace.kind, {**namespace.data, "spec": {}}, namespace.owners))
