"""A template's hub permissions, each of which is a RoleBinding for the agent.

One for the current cluster is that cluster's alone. All clusters share one for a single namespace: each
cluster's pass sees to it that its own agent is in it, and the binding's pass takes out those that have left.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from setpoint import Context, ObjectMeta, replace
from setpoint.kinds.rbac_v1 import RoleBinding, RoleRef, Subject
from setpoint.operators.ocm.addon._permissions import grant
from setpoint.operators.ocm.addon._registration import group_of_all, subjects_in
from setpoint.operators.ocm.api import ADDON_NAME, ManagedClusterAddOn, Reference
from setpoint.operators.ocm.common import Malformed, kube_clients, names_of
from setpoint.operators.ocm.keeping import RBAC_GROUP, Immutable, change, check_role, create_or_get, merged
from setpoint.operators.ocm.templates.api import HubPermission
from setpoint.operators.ocm.templates.reading import Template, find_template, template_reference

MARK = {"open-cluster-management.io/addon-template-name": ""}

Subjects = tuple[Subject, ...]


class _Agent(NamedTuple):
    template: Reference | None
    subjects: Subjects


async def permit(ctx: Context, template: Template, addon: ManagedClusterAddOn, subjects: Subjects) -> bool:
    """False if there is a permission, and the agent has no subjects yet."""
    name, taken = addon.metadata.name, set()
    for permission in _permissions(template):
        binding = _binding(permission, name, addon.metadata.namespace)
        if binding is None:
            field = permission.type[:1].lower() + permission.type[1:]
            raise Malformed(f"a hub permission of AddOnTemplate {template.name} lacks {field}; add it")
        path = f"{binding.metadata.namespace}/{binding.metadata.name}"
        if path in taken:
            raise Malformed(
                f"two hub permissions of AddOnTemplate {template.name} are both the RoleBinding {path}; "
                "join their roles into one"
            )
        taken.add(path)
        if permission.type == "CurrentCluster":
            await grant(ctx, addon, binding, subjects)
        elif subjects:
            await _join(ctx, addon, replace(binding, subjects=subjects))
    return bool(subjects) or not taken


async def share(ctx: Context, binding: RoleBinding) -> None:
    if not _is_one_clusters(binding):
        await change(ctx, binding, lambda held: replace(held, subjects=_subjects(ctx, held, track=True)))


def shared_subjects(addon: str, askers: Iterable[Subjects]) -> Subjects:
    """Where several ask, the group of all the add-on's agents stands for each that is in it."""
    askers, everyone = list(askers), _everyone(addon)
    if len(askers) > 1:
        askers = [(everyone,) if everyone in each else each for each in askers]
    return tuple(dict.fromkeys(subject for each in askers for subject in each))


async def _join(ctx: Context, addon: ManagedClusterAddOn, wanted: RoleBinding) -> None:
    meta = wanted.metadata
    # A cluster that joins must not wake all the others, so the subjects are read without subscribing.
    ctx.get(RoleBinding, meta.name, namespace=meta.namespace, view=_without_subjects)
    stored = ctx.get(RoleBinding, meta.name, namespace=meta.namespace, track=False)
    stored = stored or await create_or_get(ctx, wanted)
    check_role(stored, wanted)
    if _is_one_clusters(stored):
        raise Immutable(
            f"RoleBinding {meta.namespace}/{meta.name} is another cluster's; name another namespace"
        )
    subjects, everyone = stored.subjects, _everyone(addon.metadata.name)
    is_in = set(subjects).issuperset([everyone] if everyone in wanted.subjects else wanted.subjects)
    # The binding follows the stored registrations, or its own pass would undo this.
    if not is_in and wanted.subjects == subjects_in(addon.status.registrations):
        subjects = _subjects(ctx, merged(stored, replace(wanted, subjects=subjects)), track=False)
    await change(ctx, stored, lambda held: merged(held, replace(wanted, subjects=subjects)))


def _subjects(ctx: Context, binding: RoleBinding, *, track: bool) -> Subjects:
    """A binding that nobody asks for stays as it is, and none is taken out while a template is gone."""
    name = binding.metadata.labels.get(ADDON_NAME, "")
    agents = ctx.list(ManagedClusterAddOn, index=(names_of, name), view=_agent_of, track=track)
    templates = {each: find_template(ctx, each) for each in dict.fromkeys(a.template for a in agents) if each}
    asking = {each for each, template in templates.items() if template and _asks_for(template, binding)}
    wanted = shared_subjects(name, [agent.subjects for agent in agents if agent.template in asking])
    if not wanted or None in templates.values():
        return tuple(dict.fromkeys([*binding.subjects, *wanted]))
    return wanted


def _asks_for(template: Template, binding: RoleBinding) -> bool:
    def named(each: RoleBinding) -> object:
        return each.metadata.namespace, each.metadata.name, each.role_ref.kind, each.role_ref.name

    shared = (each for each in _permissions(template) if each.type == "SingleNamespace")
    wanted = filter(None, (_binding(each, binding.metadata.labels[ADDON_NAME], None) for each in shared))
    return named(binding) in map(named, wanted)


def _permissions(template: Template) -> Iterator[HubPermission]:
    for registration in template.registrations:
        if registration.type == "KubeClient":
            yield from registration.kube_client.hub_permissions


def _binding(permission: HubPermission, addon: str, cluster: str | None) -> RoleBinding | None:
    """With no subjects yet. None if the permission lacks the settings of its type."""
    own, shared = permission.current_cluster, permission.single_namespace
    if permission.type == "CurrentCluster" and own:
        namespace, role = (
            cluster,
            RoleRef(api_group=RBAC_GROUP, kind="ClusterRole", name=own.cluster_role_name),
        )
    elif permission.type == "SingleNamespace" and shared and shared.namespace:
        namespace, role = shared.namespace, shared.role_ref
    else:
        return None
    name = f"open-cluster-management:{addon}:{role.kind.lower()}:agent"
    meta = ObjectMeta(name=name, namespace=namespace, labels={ADDON_NAME: addon, **MARK})
    return RoleBinding(metadata=meta, role_ref=role)


def _everyone(addon: str) -> Subject:
    return Subject(api_group=RBAC_GROUP, kind="Group", name=group_of_all(addon))


def _is_one_clusters(binding: RoleBinding) -> bool:
    return any(each.kind == ManagedClusterAddOn.kind for each in binding.metadata.owner_references)


def _agent_of(addon: ManagedClusterAddOn) -> _Agent:
    """One that is not registered yet has no template here."""
    held = template_reference(addon) if kube_clients(addon) else None
    template = held and Reference(
        group=held.group, resource=held.resource, desired_config=replace(held.desired_config, spec_hash="")
    )
    return _Agent(template, subjects_in(addon.status.registrations))


def _without_subjects(binding: RoleBinding) -> object:
    return binding.role_ref, binding.metadata.labels, binding.metadata.owner_references
