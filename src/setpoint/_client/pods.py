"""The subresources of a Pod that are no JSON objects: its log, its eviction, and commands run in it."""

import subprocess
from collections.abc import Sequence
from urllib.parse import urlencode

import msgspec

from setpoint._client.api import Api
from setpoint._client.errors import Unreachable, error_from
from setpoint._model.errors import UsageError
from setpoint._model.resource import Resource, describe
from setpoint._model.wire import encode

_STDOUT, _STDERR, _RESULT = 1, 2, 3


class _Cause(msgspec.Struct):
    reason: str = ""
    message: str = ""


class _Details(msgspec.Struct):
    causes: list[_Cause] = []


class _Result(msgspec.Struct):
    status: str = ""
    details: _Details | None = None


def require_pod(pod: Resource, call: str) -> None:
    if (pod.api_version, pod.kind) != ("v1", "Pod"):
        raise UsageError(f"{call} takes a Pod, but got {describe(pod)}; pass one of its Pods")


def log_query(container: str | None, tail: int | None, previous: bool) -> str:
    if tail is not None and (type(tail) is not int or tail < 0):
        raise UsageError(f"tail= takes a number of lines, but got {tail!r}; leave it out for all")
    given = {"container": container, "tailLines": tail, "previous": "true" if previous else None}
    query = urlencode({name: value for name, value in given.items() if value is not None})
    return query and f"?{query}"


def eviction_body(pod: Resource) -> bytes:
    meta = pod.metadata
    body = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": meta.name, "namespace": meta.namespace},
    }
    return encode({**body, "deleteOptions": {"preconditions": {"uid": meta.uid}}} if meta.uid else body)


async def run_command(
    api: Api, path: str, command: Sequence[str], container: str | None
) -> "subprocess.CompletedProcess[bytes]":
    if isinstance(command, str) or not command or not all(isinstance(word, str) for word in command):
        raise UsageError('exec takes a program and its arguments, as in ["ls", "/"]; no shell splits them')
    query = [("command", word) for word in command] + [("stdout", "true"), ("stderr", "true")]
    query += [("container", container)] if container else []
    received = {channel: bytearray() for channel in (_STDOUT, _STDERR, _RESULT)}
    async with api.channels(f"{path}/exec?{urlencode(query)}") as channels:
        while message := await channels.receive():
            received.get(message[0], bytearray()).extend(message[1])
    stdout, stderr, result = map(bytes, received.values())
    return subprocess.CompletedProcess(list(command), _exit_code(result), stdout, stderr)


def _exit_code(result: bytes) -> int:
    try:
        status = msgspec.json.decode(result, type=_Result)
    except ValueError:
        raise Unreachable("the connection ended before the command did; it may have run", sent=True) from None
    if status.status == "Success":
        return 0
    for cause in status.details.causes if status.details else ():
        if cause.reason == "ExitCode":
            return int(cause.message)
    # The kubelet's Status names no kind, and could not start the command.
    raise error_from(500, encode({**msgspec.json.decode(result), "kind": "Status"}))
