"""Turns a template into one cluster's manifests: variables first, then the pods, then the namespace."""

import json
from collections.abc import Mapping, Sequence
from typing import NamedTuple, NoReturn

from setpoint import Json
from setpoint.operators.ocm.addon._images import overridden, registries_of
from setpoint.operators.ocm.addon._resources import requirements_of, resources_for
from setpoint.operators.ocm.addon._values import DEFAULT_NAMESPACE, ca_bundle, proxy_variables
from setpoint.operators.ocm.api import ManagedCluster, Registry
from setpoint.operators.ocm.common import Malformed
from setpoint.operators.ocm.templates.reading import Config, Template, workload_resource


class _Mount(NamedTuple):
    volume: Json
    path: str


def rendered(template: Template, config: Config, cluster: ManagedCluster, addon: str) -> list[Json]:
    spec, override = config.spec, config.spec.agent_install_namespace
    kubeconfig = {"HUB_KUBECONFIG": "/managed/hub-kubeconfig/kubeconfig"} if template.has_registration else {}
    built_in = {
        "CLUSTER_NAME": cluster.metadata.name,
        **({"INSTALL_NAMESPACE": override} if override else {}),
    }
    variables = {**kubeconfig, **{each.name: each.value for each in spec.customized_variables}, **built_in}
    env = {name: variables[name] for name in (*kubeconfig, *built_in)}
    of_cluster = registries_of(cluster)  # malformed, it fails the rendering even where it is not used
    pods = _Pods(template, config, addon, env, spec.registries if config.has_registries else of_cluster)
    manifests = []
    for place, text in enumerate(template.texts):
        where = f"manifest {place} of AddOnTemplate {template.name}"
        manifest = _parsed(substituted(text, variables, where), where)
        try:
            pods.decorate(manifest)
            manifests.append(_moved(manifest, override, where) if override else manifest)
        except (TypeError, AttributeError):
            raise Malformed(
                f"{where} is no valid {manifest.get('kind')}; check its lists and mappings"
            ) from None
    if bundle := ca_bundle(spec):
        meta = {"name": f"{addon}-proxy-ca", "namespace": override or DEFAULT_NAMESPACE}
        manifests.append(
            {"apiVersion": "v1", "kind": "ConfigMap", "metadata": meta, "data": {"ca-bundle.crt": bundle}}
        )
    return manifests


def substituted(text: str, variables: Mapping[str, str], where: str) -> str:
    """A value goes in unescaped, and is not searched again."""
    pieces, at = [], 0
    while (start := text.find("{{", at)) >= 0:
        end = text.find("}}", start + 2)
        if end < 0:
            raise Malformed(f"{where} has a {{{{ that is never closed; end it with }}}}")
        pieces += [text[at:start], variables.get(text[start + 2 : end], "")]
        at = end + 2
    return "".join([*pieces, text[at:]])


class _Pods:
    """What each Deployment and DaemonSet is given."""

    def __init__(
        self,
        template: Template,
        config: Config,
        addon: str,
        env: Mapping[str, str],
        registries: Sequence[Registry],
    ) -> None:
        self._template, self._config, self._addon, self._registries = template, config, addon, registries
        self._requirements = requirements_of(config.spec)
        proxy = proxy_variables(config.spec)
        self._has_bundle = bool(proxy and ca_bundle(config.spec))
        self._env = {**env, **{each: value for name, value in proxy.items() for each in (name, name.lower())}}
        if self._has_bundle:
            self._env["CA_BUNDLE_FILE_PATH"] = "/managed/proxy-ca/ca-bundle.crt"
        self._mounts = self._wanted_mounts()

    def decorate(self, manifest: Json) -> None:
        resource = workload_resource(manifest)
        if resource is None:
            return
        pod = manifest
        for key in ("spec", "template", "spec"):
            pod[key] = pod.get(key) or {}
            pod = pod[key]
        mounts = self._mounts
        _append(pod, "volumes", [each.volume for each in mounts])
        nodes = self._config.spec.node_placement
        if nodes and self._config.has_node_selector:  # tolerations alone do nothing, as in Go's manager
            for key, value in (("nodeSelector", nodes.node_selector), ("tolerations", nodes.tolerations)):
                pod.pop(key, None)
                pod.update({key: value} if value else {})
        workload = (manifest.get("metadata") or {}).get("name")
        for container in pod.get("containers") or ():
            _append(container, "env", [{"name": name, "value": value} for name, value in self._env.items()])
            _append(
                container, "volumeMounts", [{"name": m.volume["name"], "mountPath": m.path} for m in mounts]
            )
            if container.get("image"):
                container["image"] = overridden(container["image"], self._registries)
            resources = resources_for(
                self._requirements, f"{resource}:{workload}:{container.get('name', '')}"
            )
            if resources is not None:
                container["resources"] = resources

    def _wanted_mounts(self) -> list[_Mount]:
        mounts = []
        for each in self._template.registrations:
            if each.type == "KubeClient":
                volume, secret, folder = "hub-kubeconfig", "hub-kubeconfig", "hub-kubeconfig"
            elif each.custom_signer:
                folder = each.custom_signer.signer_name.replace("/", "-")
                volume, secret = f"cert-{folder.replace('.', '-')}", f"{folder}-client-cert"
            else:
                raise Malformed(
                    f"a registration of AddOnTemplate {self._template.name} has the type {each.type} but no "
                    "customSigner; add it"
                )
            source = {"secretName": f"{self._addon}-{secret}"}
            mounts.append(_Mount({"name": volume, "secret": source}, f"/managed/{folder}"))
        if self._has_bundle:
            source = {"name": f"{self._addon}-proxy-ca"}
            mounts.append(_Mount({"name": "proxy-ca-bundle", "configMap": source}, "/managed/proxy-ca"))
        return mounts


def _append(holder: Json, key: str, items: list[Json]) -> None:
    if items:
        holder[key] = (holder.get(key) or []) + items


def _parsed(text: str, where: str) -> dict[str, Json]:
    def refuse(constant: str) -> NoReturn:
        raise ValueError(constant)

    try:
        manifest = json.loads(text, parse_constant=refuse)
    except (ValueError, RecursionError):
        manifest = None
    if not isinstance(manifest, dict):
        raise Malformed(
            f"{where} is no longer JSON once its variables are filled in; close each {{{{, and escape the "
            "quotes and backslashes in their values"
        )
    return manifest


def _moved(manifest: Json, namespace: str, where: str) -> Json:
    meta = manifest.get("metadata") or {}
    if meta.get("namespace"):
        meta["namespace"] = namespace
    if manifest.get("kind") == "Namespace":
        meta["name"] = namespace
    if manifest.get("kind") in ("RoleBinding", "ClusterRoleBinding"):
        if manifest.get("subjects") is None:
            error = Malformed("failed to find field subjects")
            error.add_note(f"give {where} its subjects")
            raise error
        manifest["subjects"] = [{**each, "namespace": namespace} for each in manifest["subjects"]]
    return manifest
