"""A ReplicaSet controller, written plainly on the built-in models."""

from setpoint import Context, ObjectMeta, Operator
from setpoint.kinds.apps_v1 import ReplicaSet, ReplicaSetStatus
from setpoint.kinds.core_v1 import Pod

operator = Operator("replicasets")


def owners(pod: Pod) -> list[str]:
    return [owner.uid for owner in pod.metadata.owner_references if owner.controller]


def is_ready(pod: Pod) -> bool:
    conditions = pod.status.conditions if pod.status else ()
    return any(each.type == "Ready" and each.status == "True" for each in conditions)


@operator.controller(ReplicaSet, writes=[Pod], workers=5)
async def keep(ctx: Context, replica_set: ReplicaSet) -> None:
    meta, spec = replica_set.metadata, replica_set.spec
    if not (spec and spec.template and spec.template.metadata):
        return
    ready = ctx.list(Pod, namespace=meta.namespace, index=(owners, meta.uid), view=is_ready)
    missing = (spec.replicas or 0) - len(ready)
    for _ in range(missing):
        labels = spec.template.metadata.labels
        new = ObjectMeta(generate_name=f"{meta.name}-", namespace=meta.namespace, labels=labels)
        await ctx.create(Pod(metadata=new, spec=spec.template.spec))
    count = len(ready) + max(missing, 0)
    status = ReplicaSetStatus(
        replicas=count,
        fully_labeled_replicas=count,
        ready_replicas=sum(ready) or None,
        available_replicas=sum(ready) or None,
        observed_generation=meta.generation,
    )
    await ctx.set_status(replica_set, status)
