"""The install namespace and the values: what an add-on's configs mean for one cluster."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import reduce
from typing import Any, Literal, NamedTuple, TypeVar

from setpoint import Json, Model, Resource
from setpoint.operators.ocm.addon._images import image_for
from setpoint.operators.ocm.addon._resources import requirements_of, resources_for
from setpoint.operators.ocm.api import (
    ADDON_GROUP,
    INSTALL_NAMESPACE,
    DeploymentConfigSpec,
    ManagedCluster,
    ManagedClusterAddOn,
    ProxyConfig,
)
from setpoint.operators.ocm.common import Malformed

R = TypeVar("R", bound=Resource)

DEFAULT_NAMESPACE = "open-cluster-management-agent-addon"
VALUES = f"{ADDON_GROUP}/values"

Layer = Mapping[str, Json]
Source = Literal["config", "images", "annotation"] | Callable[[ManagedCluster, ManagedClusterAddOn], Layer]


class _Frozen(Model):
    data: Mapping[str, Json]


class Values(Mapping[str, Json]):
    """What an add-on's function is given for one cluster: a read-only mapping, and the add-on's configs.

    To test such a function, make one: `Values({"ClusterName": "c1"}, configs=[ConfigMap(...)])`.
    """

    def __init__(self, values: Mapping[str, Json], *, configs: Sequence[Resource] = ()) -> None:
        self._values = _Frozen(data=values).data  # the defaults are shared by all clusters
        self._read: Callable[[type[Any]], tuple[Any, ...]] = lambda kind: tuple(
            each for each in configs if isinstance(each, kind)
        )

    def __getitem__(self, key: str) -> Json:
        return self._values[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return f"Values({', '.join(self)})"  # a proxy's address may hold a password

    def configs(self, kind: type[R]) -> tuple[R, ...]:
        """The configs of a supported kind that this cluster's add-on refers to, in order.

        While one is missing or has no hash, this raises `Pending` and the cluster keeps what it has.
        """
        return self._read(kind)

    def resources(self, container_id: str) -> Json:
        """The `resources` for a container such as `deployments:agent:main`, or None if none match."""
        return resources_for(self.get("ResourceRequirements") or (), container_id)


class Layers(NamedTuple):
    """Where an add-on's values come from."""

    defaults: Layer = {}
    images: Mapping[str, str] = {}
    sources: Sequence[Source] = ("config", "images")
    for_chart: bool = False
    has_registration: bool = True

    def values(
        self,
        config: DeploymentConfigSpec,
        cluster: ManagedCluster,
        addon: ManagedClusterAddOn,
        *,
        hosted: bool = False,
        host_version: str = "",
    ) -> Layer:
        name = addon.metadata.name
        library: dict[str, Json] = {"ManagedKubeConfigSecret": f"{name}-managed-kubeconfig"}
        if self.has_registration:
            library["HubKubeConfigSecret"] = f"{name}-hub-kubeconfig"
        if self.for_chart:
            library["HostingClusterCapabilities"] = {"KubeVersion": {"Version": host_version}}
        built_in = {
            "ClusterName": cluster.metadata.name,
            "AddonInstallNamespace": install_namespace(config, addon),
            "InstallMode": "Hosted" if hosted else "Default",
        }
        given = (self._layer(source, config, cluster, addon) for source in self.sources)
        return merged([self._named(library), self.defaults, *given, self._named(built_in)])

    def _named(self, layer: Layer) -> Layer:
        return {key[0].lower() + key[1:]: value for key, value in layer.items()} if self.for_chart else layer

    def _layer(
        self,
        source: Source,
        config: DeploymentConfigSpec,
        cluster: ManagedCluster,
        addon: ManagedClusterAddOn,
    ) -> Layer:
        if source == "config":
            variables = {each.name: each.value for each in config.customized_variables}
            if self.for_chart:
                return merged([variables, _for_charts(config, no_tolerations=None)])
            return merged([variables, _for_charts(config, no_tolerations=()), _plain(config)])
        if source == "images":
            return merged(_at(path, image_for(image, config, cluster)) for path, image in self.images.items())
        if source == "annotation":
            return _annotated(addon)
        layer = source(cluster, addon)
        if not isinstance(layer, Mapping):
            raise TypeError(f"a source of values gave a {type(layer).__name__}; return a dict")
        return layer


def install_namespace(config: DeploymentConfigSpec, addon: ManagedClusterAddOn) -> str:
    return (
        config.agent_install_namespace
        or addon.metadata.annotations.get(INSTALL_NAMESPACE)
        or DEFAULT_NAMESPACE
    )


def merged(layers: Iterable[Layer]) -> Layer:
    """Later layers win. Mappings are merged key by key, and all else is replaced."""
    return reduce(_over, layers, {})


def proxy_variables(config: DeploymentConfigSpec) -> dict[str, str]:
    proxy = config.proxy_config or ProxyConfig()
    named = {"HTTP_PROXY": proxy.http_proxy, "HTTPS_PROXY": proxy.https_proxy, "NO_PROXY": proxy.no_proxy}
    return {name: value for name, value in named.items() if value}


def ca_bundle(config: DeploymentConfigSpec) -> str:
    return ((config.proxy_config or ProxyConfig()).ca_bundle or b"").decode(errors="replace")


def _over(lower: Layer, upper: Layer) -> Layer:
    result = dict(lower)
    for key, value in upper.items():
        both = isinstance(value, Mapping) and isinstance(lower.get(key), Mapping)
        result[key] = _over(lower[key], value) if both else value
    return result


def _at(path: str, value: Json) -> Layer:
    key, _, rest = path.partition(".")
    return {key: _at(rest, value) if rest else value}


def _plain(config: DeploymentConfigSpec) -> Layer:
    proxy = config.proxy_config or ProxyConfig()
    optional = {
        "HTTPProxy": proxy.http_proxy,
        "HTTPSProxy": proxy.https_proxy,
        "NoProxy": proxy.no_proxy,
        "ProxyCABundle": ca_bundle(config),
        "ResourceRequirements": requirements_of(config),
    }
    values: dict[str, Json] = {key: value for key, value in optional.items() if value}
    if (nodes := config.node_placement) is not None:
        values.update(NodeSelector=nodes.node_selector, Tolerations=nodes.tolerations)
    return values


def _for_charts(config: DeploymentConfigSpec, *, no_tolerations: Json) -> Layer:
    layers = []
    if (nodes := config.node_placement) is not None:
        layers += [
            _at("tolerations", nodes.tolerations or no_tolerations),
            _at("global.nodeSelector", nodes.node_selector),
        ]
    proxy = proxy_variables(config)
    if proxy.keys() & {"HTTP_PROXY", "HTTPS_PROXY"}:
        bundle = {"PROXY_CA_BUNDLE": ca_bundle(config)} if ca_bundle(config) else {}
        layers.append(_at("global.proxyConfig", {**proxy, **bundle}))
    if requirements := requirements_of(config):
        layers.append(_at("global.resourceRequirements", requirements))
    return merged(layers)


def _annotated(addon: ManagedClusterAddOn) -> Layer:
    meta = addon.metadata
    try:
        values = json.loads(meta.annotations.get(VALUES) or "{}")
        json.dumps(values, allow_nan=False, ensure_ascii=False).encode()  # Python reads more than JSON has
    except (ValueError, RecursionError):
        values = None
    if not isinstance(values, dict):
        raise Malformed(
            f"the annotation {VALUES} of ManagedClusterAddOn {meta.namespace}/{meta.name} is malformed; "
            'write a JSON object, like {"LogLevel": "debug"}'
        )
    return values
