"""An operator that uses only what the first release had, so that both it and today's runtime can run it."""

import asyncio
import sys
from collections.abc import Mapping

from setpoint import Client, Json, Model, ObjectMeta, Operator, Resource, Scope, from_dict, untyped
from setpoint.kinds.apps_v1 import Deployment
from setpoint.kinds.batch_v1 import Job
from setpoint.kinds.core_v1 import ConfigMap, Secret, Service
from setpoint.kinds.networking_v1 import NetworkPolicy
from setpoint.kinds.rbac_v1 import ClusterRole
from setpoint.testing import running

Account = untyped("v1", "ServiceAccount")


class PartSpec(Model):
    size: int = 0
    hosts: tuple[str, ...] = ()
    weights: Mapping[str, int] = {}
    note: str | None = None
    extra: Json = None


class Part(Resource, api_version="released.example.test/v1"):
    spec: PartSpec


class Whole(Resource, api_version="released.example.test/v1"):
    pass


def children(namespace):
    def made(kind, place=namespace, **body):
        return from_dict(
            kind, {"metadata": {"name": namespace, "namespace": place, "labels": {"a": "b"}}, **body}
        )

    container = {"name": "a", "image": "a", "args": [], "ports": [{"containerPort": 80}]}
    container["resources"] = {"requests": {"cpu": "0.5", "memory": "1024Mi"}}
    template = {"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [container]}}
    once = {"spec": {"containers": [container], "restartPolicy": "Never"}}
    return [
        made(ConfigMap, data={"a": "<ü>"}),
        made(ConfigMap, "default", data={}),
        made(Secret, data={"a": "YQ=="}, stringData={"b": "b"}),
        made(Deployment, spec={"replicas": 0, "selector": {"matchLabels": {"a": "b"}}, "template": template}),
        made(Job, spec={"template": once}),
        made(Service, spec={"ports": [{"port": 80, "targetPort": "http"}]}),
        made(NetworkPolicy, spec={"podSelector": {}, "ingress": [], "policyTypes": ["Ingress"]}),
        made(ClusterRole, None, rules=[{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]),
        made(Part, spec={"extra": {"empty": [], "zero": 0.5}}),
        Account(metadata=ObjectMeta(name="a", namespace=namespace), body={"imagePullSecrets": []}),
    ]


def make_operator(namespace, wanted, last=None):
    operator = Operator("released")

    async def finalize(ctx, whole):
        pass

    kinds = list(dict.fromkeys(type(each) for each in children(namespace)))

    @operator.controller(Scope(Whole, namespace=namespace), writes=kinds, finalize=finalize)
    async def keep(ctx, whole):
        for each in wanted:
            await ctx.apply(each)
        if last:
            await last(ctx)

    return operator


async def main(kubeconfig, namespace):
    operator = make_operator(namespace, children(namespace))
    async with Client(kubeconfig=kubeconfig) as client, running(operator, client) as run:
        await run.settled()
        print(run.writes(), sys.modules["setpoint"].__file__)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
