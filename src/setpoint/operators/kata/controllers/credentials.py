"""Requests cloud credentials unless the user has brought some, and passes on what OpenShift grants."""

from contextlib import suppress

from setpoint import AlreadyExists, Context, Forbidden, ObjectMeta, Operator, Scope
from setpoint.kinds.core_v1 import Secret
from setpoint.operators.kata.api import NAMESPACE, CredentialsRequest
from setpoint.operators.kata.controllers.cloud import read_platform
from setpoint.operators.kata.controllers.common import (
    MAKE_ONLY,
    Scopes,
    Work,
    has_namespace,
    namespace_scope,
)
from setpoint.operators.kata.peer_pods.credentials import REQUEST_NAMESPACE, REQUESTS, are_users, filled
from setpoint.operators.kata.peer_pods.names import CREDENTIALS, GRANTED_CREDENTIALS

READS: Scopes = [namespace_scope(REQUEST_NAMESPACE)]
WRITES: Scopes = [Scope(CredentialsRequest, namespace=REQUEST_NAMESPACE, optional=True, verbs=MAKE_ONLY)]


def add_to(operator: Operator) -> None:
    @operator.singleton(
        reads=[Scope(Secret, namespace=NAMESPACE, name=GRANTED_CREDENTIALS, subresources=["finalizers"])],
        writes=[Scope(Secret, namespace=NAMESPACE, name=CREDENTIALS)],
    )
    async def credentials(ctx: Context) -> None:
        """No `apply`: only a guarded write is sure to spare credentials that the user has just put there."""
        granted = ctx.get(Secret, GRANTED_CREDENTIALS, namespace=NAMESPACE)
        if granted is None or granted.metadata.deletion_timestamp:
            return
        stored = ctx.get(Secret, CREDENTIALS, namespace=NAMESPACE)
        if stored is None:
            empty = Secret(metadata=ObjectMeta(name=CREDENTIALS, namespace=NAMESPACE))
            with suppress(AlreadyExists):  # its coming brings another pass
                await ctx.create(filled(empty, granted), owner=granted)
        elif not are_users(stored):
            await ctx.update(stored, filled(stored, granted))


async def request(work: Work) -> None:
    ctx = work.ctx
    wanted = REQUESTS.get(read_platform(ctx))
    if wanted is None or ctx.get(Secret, CREDENTIALS, namespace=NAMESPACE, view=are_users):
        work.memory.requests = None
    elif _may_read_requests(ctx):
        await work.make(wanted)
    elif not has_namespace(ctx, REQUEST_NAMESPACE):
        work.warn_of_skipping(wanted, [REQUEST_NAMESPACE])
    elif work.memory.requests != (done := (work.kata.metadata.uid, wanted.metadata.name)):
        with suppress(AlreadyExists):
            await ctx.client.create(wanted)
        work.memory.requests = done


async def withdraw(work: Work) -> None:
    if _may_read_requests(work.ctx):
        for each in REQUESTS.values():
            await work.remove(CredentialsRequest, each.metadata.name, REQUEST_NAMESPACE)
    elif work.memory.requests != (done := (work.kata.metadata.uid, None)):
        for each in REQUESTS.values():
            await work.ctx.client.delete(each)
        work.memory.requests = done


def _may_read_requests(ctx: Context) -> bool:
    """Upstream's rights allow only create and delete. Each is then sent once, when it becomes due."""
    try:
        ctx.served(CredentialsRequest)
    except Forbidden:
        return False
    return True
