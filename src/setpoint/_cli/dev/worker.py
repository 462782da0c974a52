"""One run of the operator under `setpoint dev`: `setpoint run`, after its CRDs and with its samples."""

import json
import os
import signal
import socket
import sys
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from importlib import import_module, invalidate_caches

from setpoint._cli import run, target
from setpoint._cli.dev.kinds import install_kinds
from setpoint._cli.dev.orders import NEW_KINDS, Orders, say
from setpoint._cli.dev.samples import Samples
from setpoint._client.client import Client
from setpoint._client.errors import ApiError
from setpoint._client.listing import Selection, take_snapshot
from setpoint._client.tasks import TaskSet
from setpoint._manager.leader import holder_of, lease_from
from setpoint._manager.manager import Hooks, Manager
from setpoint._manager.operator import Operator
from setpoint._manager.whereabouts import JOURNAL_ANNOTATION, whereabouts
from setpoint._model.errors import SetpointError
from setpoint._model.meta import ObjectMeta
from setpoint._model.printable import indented
from setpoint._model.resource import untyped
from setpoint._spec.operator import OperatorSpec
from setpoint._spec.options import Options, RunOptions, options_from

# Imported while the process waits for its orders, so that a restart need not.
_AHEAD = ("kinds.core_v1", "kinds.apps_v1", "_admin.server", "_webhooks.server", "_webhooks.by_url")
# The other defaults of an operator describe its installation: its cluster, Lease, ports and certificates.
_KEPT_DEFAULTS = ("qps", "burst", "watch_namespaces", "watch_label_selector", "log_format", "verbose")

_Lease = untyped("coordination.k8s.io/v1", "Lease")


def main(supervisor: socket.socket) -> int:
    for name in _AHEAD:
        with suppress(ImportError):
            import_module(f"setpoint.{name}")
    if not (line := supervisor.makefile().readline()):
        return 0
    orders, began = Orders(*json.loads(line)), time.monotonic()
    threading.Thread(target=_stop_with, args=(supervisor,), daemon=True).start()
    if orders.is_local:
        os.environ["KUBECONFIG"] = str(orders.kubeconfig)  # for a Client that the operator opens itself
    # Cached bytecode goes by size and whole seconds, and so can miss a quick second save.
    sys.dont_write_bytecode = True
    invalidate_caches()
    try:
        operator, options = _load(orders)
    except SetpointError as error:
        print(f"setpoint: {indented(str(error))}", file=sys.stderr)
        return 1
    return run.until_stopped(operator, options, partial(_run, operator, orders, supervisor, began))


def _stop_with(supervisor: socket.socket) -> None:
    with suppress(OSError):
        supervisor.recv(1)
    os.kill(os.getpid(), signal.SIGTERM)


def _load(orders: Orders) -> tuple[Operator, Options]:
    parser = run.flag_parser()
    parser.prog = "setpoint dev"
    operator, flags, _ = target.parse(parser, orders.arguments)
    defaults = {name: value for name, value in operator._spec.defaults.items() if name in _KEPT_DEFAULTS}
    if operator._spec.webhook_titles:
        defaults["webhooks"] = "127.0.0.1:0"
    given = {name: value for name, value in vars(flags).items() if name in RunOptions.__annotations__}
    given.update(http=orders.http, kubeconfig=orders.kubeconfig, context=orders.context)
    return operator, options_from(defaults, given, as_flags=True)


async def _run(
    operator: Operator,
    orders: Orders,
    supervisor: socket.socket,
    began: float,
    spec: OperatorSpec,
    options: Options,
    hooks: Hooks,
) -> None:
    async with Client._connect(options.kubeconfig, options.context, None) as client:
        manager, samples, tasks = (
            Manager(spec, client, options, hooks),
            Samples(client, orders.samples),
            TaskSet(),
        )
        if await install_kinds(client, operator, samples.definitions(), stand_ins=orders.is_local):
            supervisor.send(NEW_KINDS)

        async def beside() -> None:
            if manager.webhooks is not None:  # a sample must pass them
                await manager.webhooks.started.wait()
            say(f"{spec.name} started in {time.monotonic() - began:.1f} s")
            if not options.leader_elect:
                await (
                    _advertise(client, manager, options) if orders.is_local else _warn_of_rival(client, spec)
                )
            await samples.keep_applied()

        tasks.start(beside())
        try:
            await manager.run()
        finally:
            await tasks.cancel()


async def _advertise(client: Client, manager: Manager, options: Options) -> None:
    """A Lease for `setpoint why` to find. It needs no renewal, which a debugger's pause would miss."""
    found = whereabouts("setpoint-dev", manager.name, options, manager.ports, "")
    meta = ObjectMeta(name=found.lease, namespace="default", annotations={JOURNAL_ANNOTATION: str(found)})
    now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}"
    spec = {"holderIdentity": found.holder, "renewTime": now, "leaseDurationSeconds": 2**31 - 1}
    with suppress(ApiError):  # a webhook under development may refuse anything
        await client.apply(_Lease(metadata=meta, body={"spec": spec}))


async def _warn_of_rival(client: Client, spec: OperatorSpec) -> None:
    name = spec.defaults.get("lease_name") or spec.name
    with suppress(ApiError):
        for entry in (await take_snapshot(client._api, Selection(_Lease, None, name))).entries:
            if holder := holder_of(lease_from(entry.raw)):
                say(f"{holder} holds the Lease {entry.key[0]}/{name}. If it still runs, the two will fight.")


if __name__ == "__main__":
    connection = socket.socket(fileno=int(sys.argv[1]))
    connection.set_inheritable(False)
    sys.exit(main(connection))
