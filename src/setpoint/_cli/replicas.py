"""Finds the replicas of the operators in a cluster by their Leases, and asks those that may hold a key."""

import asyncio
import ipaddress
import re
import socket
import time
from dataclasses import dataclass, field
from datetime import datetime

from setpoint._cli import journal
from setpoint._cli.journal import Report
from setpoint._client.api import Api
from setpoint._client.client import Client
from setpoint._client.entry import Key
from setpoint._client.errors import ApiError, Forbidden, NotFound
from setpoint._client.listing import Selection, take_snapshot
from setpoint._client.portforward import PODS, forwarded
from setpoint._controller.shards import shard_of
from setpoint._manager.leader import Lease, holder_of
from setpoint._manager.mandate import shards_in
from setpoint._manager.whereabouts import Whereabouts, whereabouts_in
from setpoint._model.errors import SetpointError, UsageError
from setpoint._model.resource import untyped
from setpoint._model.wire import parse

_SKEW_SECONDS = 300  # by which a holder's clock may be behind ours
_IDENTITY = re.compile(r"([a-z0-9][-a-z0-9.]*)_[-0-9a-f]{36}")


@dataclass
class Installation:
    """The holders of one operator's Lease and of its shards."""

    namespace: str
    leader: Whereabouts
    shards: list[Whereabouts | None] = field(default_factory=list)

    def __str__(self) -> str:
        return f"the Lease {self.namespace}/{self.leader.lease}"


@dataclass
class Answer:
    """An installation's report, joined from its replicas', or their refusal."""

    installation: Installation
    report: Report | None = None
    refusals: list[str] = field(default_factory=list)
    silences: list[str] = field(default_factory=list)  # why a replica gave no answer


async def ask_all(
    client: Client, namespace: str | None, lease: str | None, kind: str, name: str
) -> list[Answer]:
    async with client:
        found = await _installations(client, namespace, lease)
        return await asyncio.gather(*(_ask(client._api, each, kind, name) for each in found))


async def _installations(client: Client, namespace: str | None, name: str | None) -> list[Installation]:
    api, selection = client._api, Selection(untyped("coordination.k8s.io/v1", "Lease"), namespace)
    try:
        snapshot = await take_snapshot(api, selection)
    except Forbidden:
        if namespace is not None:
            raise
        snapshot = await take_snapshot(api, selection._replace(namespace=(namespace := client._namespace)))
    leases = {entry.key: lease for entry in snapshot.entries if _is_held(lease := entry.parsed())}
    found = []
    for key, lease in leases.items():
        leader = name in (None, key[1]) and (whereabouts_in(lease) or await _by_its_pod(api, key, lease))
        if leader and leader.lease == key[1]:
            count, set_by = shards_in(lease)
            shards = (
                leases.get((key[0], f"{key[1]}-shard-{n}")) for n in range(count * (set_by == leader.holder))
            )
            found.append(
                Installation(key[0], leader, [whereabouts_in(each) if each else None for each in shards])
            )
    if not found:
        raise UsageError(
            f"no setpoint operator holds {f'the Lease {name}' if name else 'a Lease'} in "
            f"{f'the namespace {namespace}' if namespace else 'this cluster'}; "
            "if it runs without --leader-elect, pass its --http"
        )
    return found


def _is_held(lease: Lease) -> bool:
    spec = lease.get("spec") or {}
    if not (spec.get("holderIdentity") and spec.get("renewTime")):
        return False
    age = time.time() - datetime.fromisoformat(spec["renewTime"]).timestamp()
    return bool(age < (spec.get("leaseDurationSeconds") or 0) + _SKEW_SECONDS)


async def _by_its_pod(api: Api, key: Key, lease: Lease) -> Whereabouts | None:
    """For a release that does not annotate its Lease: the Pod's command line has the port."""
    if not (identity := _IDENTITY.fullmatch(holder_of(lease))):
        return None
    try:
        pod = parse(await api.send("GET", PODS.item((key[0], identity[1]))))
    except ApiError:
        return None
    for container in pod["spec"]["containers"]:
        line = " ".join([*container.get("command", ()), *container.get("args", ())])
        if "setpoint run" in line and (address := re.search(r"--http[= ](\S*):(\d{1,5})\b", line)):
            return Whereabouts(identity[0], "", key[1], identity[1], key[0], port=int(address[2]))
    return None


async def _ask(api: Api, installation: Installation, kind: str, name: str) -> Answer:
    """The holder of the key's shard goes first. The others are asked only if it lacks the key."""
    answer, shards, (namespace, _, bare) = Answer(installation), installation.shards, name.rpartition("/")
    replicas = dict.fromkeys(filter(None, [installation.leader, *shards]))
    if name and shards and (holder := shards[shard_of((namespace, bare), len(shards))]):
        await _add(api, answer, holder, kind, name)
        keys = answer.report["keys"] if answer.report else []
        own = ((each["namespace"] or "", each["name"]) for each in keys if not each.get("child"))
        if (namespace, bare) in own:
            return answer
        del replicas[holder]
    await asyncio.gather(*(_add(api, answer, each, kind, name) for each in replicas))
    if not name and (free := [str(shard) for shard, holder in enumerate(shards) if holder is None]):
        answer.silences.append(f"no replica of {installation.leader.operator} holds shard {', '.join(free)}")
    return answer


async def _add(api: Api, answer: Answer, replica: Whereabouts, kind: str, name: str) -> None:
    try:
        report = await _ask_replica(api, answer.installation.namespace, replica, kind, name)
    except (SetpointError, OSError) as error:
        why = getattr(error, "strerror", None) or error
        answer.silences.append(f"cannot ask {replica.pod}, a replica under {answer.installation}: {why}")
        return
    if "error" in report:
        answer.refusals.append(report["error"])
    else:
        answer.report = _joined(answer.report, report) if answer.report else report


async def _ask_replica(api: Api, namespace: str, replica: Whereabouts, kind: str, name: str) -> Report:
    if not replica.port:
        raise UsageError("it serves no journal; run it with --http")
    pod, where = (replica.namespace or namespace, replica.pod), f"its port {replica.port}"
    if await _is_pod(api, pod):
        async with forwarded(api, pod, replica.port) as connection:
            return await asyncio.to_thread(journal.ask, connection, where, kind, name, tls=replica.tls)
    try:
        connection = socket.create_connection((_loopback(replica.host), replica.port), journal.SECONDS)
    except ConnectionError:
        raise UsageError(
            f"it is no Pod, and nothing listens on port {replica.port} of this machine"
        ) from None
    report = await asyncio.to_thread(journal.ask, connection, where, kind, name, tls=replica.tls)
    if report["operator"] != replica.operator:
        raise UsageError(f"it is no Pod, and {report['operator']} has port {replica.port} of this machine")
    return report


async def _is_pod(api: Api, pod: Key) -> bool:
    try:
        await api.send("GET", PODS.item(pod))
    except NotFound:
        return False
    except Forbidden:  # forwarding is a right of its own
        return pod[1] != socket.gethostname()
    return True


def _loopback(host: str) -> str:
    """Whoever can write a Lease chooses the host, so no other is ever called."""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return "127.0.0.1"
    return host if address.is_loopback else "::1" if address.version == 6 else "127.0.0.1"


def _joined(one: Report, other: Report) -> Report:
    keys = sorted(
        [*one["keys"], *other["keys"]],
        key=lambda each: (each["controller"], each["namespace"] or "", each["name"] or ""),
    )
    served = sorted(shard for each in (one, other) for shard in (each["shards"] or {}).get("served", ()))
    return {
        **one,
        "leading": one["leading"] or other["leading"],
        "shards": one["shards"] and {**one["shards"], "served": served},
        "unstarted": sorted({*one["unstarted"], *other["unstarted"]}),
        "brokenWatches": [
            *one["brokenWatches"],
            *(w for w in other["brokenWatches"] if w not in one["brokenWatches"]),
        ],
        "denials": sorted(
            [*one.get("denials", ()), *other.get("denials", ())], key=lambda each: each["time"]
        ),
        "keys": keys,
    }
