"""Keeps one ConfigMap, and lists the Deployments, in the cluster of each kubeconfig Secret."""

from setpoint import Context, ObjectMeta, Operator, Scope
from setpoint.kinds.apps_v1 import Deployment
from setpoint.kinds.core_v1 import ConfigMap, Secret

operator = Operator("members")


@operator.controller(
    Scope(Secret, namespace="default"),
    reads=[Scope(Deployment, remote=True)],
    writes=[Scope(ConfigMap, namespace="default", name="count", remote=True)],
)
async def count(ctx: Context, secret: Secret) -> None:
    member = ctx.cluster(secret.data["value"], name=secret.metadata.name)
    data = {"deployments": str(len(member.list(Deployment)))}
    await member.apply(
        ConfigMap(metadata=ObjectMeta(name="count", namespace="default"), data=data), owner=None
    )
    await ctx.patch(secret, {"metadata": {"labels": {"counted": "yes"}}})
