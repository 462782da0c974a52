"""Keeps the CA and each router's certificate, renews them, and publishes the default router's."""

import asyncio
from datetime import datetime

from setpoint import Context, NotFound, Operator, Pending, Requeue, Scope
from setpoint.kinds.apps_v1 import Deployment
from setpoint.kinds.core_v1 import ConfigMap, Namespace, Secret
from setpoint.operators.ingress import admission, certificates, names, outside
from setpoint.operators.ingress.api import IngressController
from setpoint.operators.ingress.config_api import IngressConfig
from setpoint.operators.ingress.controllers.common import (
    INGRESS_CONFIG,
    Troubles,
    in_router_namespace,
    keep,
    put,
    read_deployment,
    remove,
    wait_for_namespace,
)
from setpoint.operators.ingress.deployment import mounts_secret
from setpoint.operators.ingress.names import MANAGED_NAMESPACE, ROUTER_NAMESPACE
from setpoint.operators.ingress.overlay import renewed
from setpoint.operators.ingress.router import effective_secret
from setpoint.operators.ingress.settings import Settings


def add_to(operator: Operator, settings: Settings) -> None:
    namespace = settings.namespace
    ics = Scope(IngressController, namespace=namespace)
    ca_secret = Scope(Secret, namespace=namespace, name=names.CA_SECRET)

    @operator.singleton(reads=[ics], writes=[ca_secret])
    async def authority(ctx: Context) -> Requeue | None:
        ca = ctx.get(Secret, names.CA_SECRET, namespace=namespace)
        if ca is None:
            if not ctx.list(IngressController, namespace=namespace, view=lambda _: True):
                return None
            key = await ctx.use(outside.keys).take()
            ca = await ctx.create(certificates.new_ca(namespace, key, ctx.now()))
        troubles = Troubles(ctx, ca)
        with troubles.reported():
            if _is_due(certificates.renewal_time(ca), ctx):
                ca = await ctx.update(ca, await asyncio.to_thread(certificates.renewed_ca, ca, ctx.now()))
                ctx.event("Renewed", "The certificate is renewed, with the same key", on=ca)
            troubles.again_in(_seconds_until(certificates.renewal_time(ca), ctx))
        return troubles.outcome()

    @operator.controller(
        ics,
        reads=[ca_secret, in_router_namespace(Deployment)],
        writes=[in_router_namespace(Secret)],
        wake_on=lambda ic: (ic.spec.default_certificate, ic.status and ic.status.domain),
    )
    async def certificate(ctx: Context, ic: IngressController) -> Requeue | None:
        name, domain = ic.metadata.name, ic.status.domain if ic.status else None
        deployment = read_deployment(ctx, name)
        if ic.metadata.deletion_timestamp or not domain or deployment is None:
            return None
        generated, effective = names.generated_certificate(name), effective_secret(name, ic.spec)
        stored = ctx.get(Secret, generated, namespace=ROUTER_NAMESPACE)
        if effective != generated:
            if stored is None:
                return None
            if ctx.exists(Secret, effective, namespace=ROUTER_NAMESPACE) and not mounts_secret(
                deployment, generated
            ):
                await ctx.delete(stored)
                return None
        troubles = Troubles(ctx, ic)
        with troubles.reported():
            ca = ctx.get(Secret, names.CA_SECRET, namespace=namespace)
            if stored is None:
                ca = await _signer(ctx, namespace)
                key = await ctx.use(outside.keys).take()
                wanted = await asyncio.to_thread(
                    certificates.new_certificate, name, domain, key, ca, ctx.now()
                )
            elif _is_due(certificates.renewal_time(stored, ca), ctx):
                ca = await _signer(ctx, namespace)
                wanted = await asyncio.to_thread(
                    certificates.renewed_certificate, stored, domain, ca, ctx.now()
                )
            else:
                wanted = stored
            # One with no owner may hold a user's key, which must not go when the Deployment does.
            await put(ctx, stored, renewed(wanted, deployment), owner=deployment)
            if stored and stored.data != wanted.data:
                ctx.event(
                    "Renewed", f"The certificate in the Secret {generated} is renewed, with the same key"
                )
            troubles.again_in(_seconds_until(certificates.renewal_time(wanted, ca), ctx))
        return troubles.outcome()

    @operator.singleton(
        reads=[ics, INGRESS_CONFIG, Namespace, in_router_namespace(Secret)],
        writes=[
            Scope(ConfigMap, namespace=MANAGED_NAMESPACE, name=names.PUBLISHED_BUNDLE),
            Scope(Secret, namespace=MANAGED_NAMESPACE, name=names.PUBLISHED_SECRET),
        ],
    )
    async def publish(ctx: Context) -> Requeue | None:
        wait_for_namespace(ctx, MANAGED_NAMESPACE)
        domain = ctx.get(IngressConfig, names.CONFIG, view=lambda config: config.spec.domain or "")
        if domain is None:
            raise Pending(f"ingresses.config.openshift.io/{names.CONFIG} does not exist")
        holders = ctx.list(
            IngressController, namespace=namespace, index=(admission.held_domains, domain), view=_secrets_of
        )
        source = next(filter(None, (_secret(ctx, name) for secrets in holders for name in secrets)), None)
        of_default = ctx.get(IngressController, names.DEFAULT, namespace=namespace, view=_secrets_of)
        troubles = Troubles(ctx, source)
        with troubles.reported():
            if source is None:
                await remove(ctx, Secret, names.PUBLISHED_SECRET, MANAGED_NAMESPACE)
            else:
                await keep(ctx, certificates.published_secret(domain, source))
            if of_default and (served := _secret(ctx, of_default[0])):
                await keep(ctx, certificates.published_bundle(served))
        return troubles.outcome()


def _secrets_of(ic: IngressController) -> tuple[str, str]:
    """The effective Secret, and the one that stands in while it is missing."""
    return effective_secret(ic.metadata.name, ic.spec), names.generated_certificate(ic.metadata.name)


def _secret(ctx: Context, name: str) -> Secret | None:
    return ctx.get(Secret, name, namespace=ROUTER_NAMESPACE)


async def _signer(ctx: Context, namespace: str) -> Secret:
    """From the server: a user who deletes the CA and then a certificate expects the new CA's signature."""
    try:
        ca = await ctx.client.get(Secret, names.CA_SECRET, namespace=namespace)
    except NotFound:
        raise Pending("the CA does not exist yet") from None
    if _is_due(certificates.renewal_time(ca), ctx):
        raise Pending("the CA is to be renewed first")
    return ca


def _is_due(time: datetime | None, ctx: Context) -> bool:
    return time is not None and time <= ctx.now()


def _seconds_until(time: datetime | None, ctx: Context) -> float | None:
    return None if time is None else max((time - ctx.now()).total_seconds(), 1)
