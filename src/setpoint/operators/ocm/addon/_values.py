"""The install namespace and the values: what a deployment config means for one cluster."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from setpoint import Json, Model, Resource
from setpoint.operators.ocm.addon._images import image_for
from setpoint.operators.ocm.api import DeploymentConfigSpec, ManagedCluster, ManagedClusterAddOn, ProxyConfig

R = TypeVar("R", bound=Resource)

DEFAULT_NAMESPACE = "open-cluster-management-agent-addon"
INSTALL_NAMESPACE = "addon.open-cluster-management.io/v1alpha1-install-namespace"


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


def install_namespace(config: DeploymentConfigSpec, addon: ManagedClusterAddOn) -> str:
    return (
        config.agent_install_namespace
        or addon.metadata.annotations.get(INSTALL_NAMESPACE)
        or DEFAULT_NAMESPACE
    )


def values_for(
    config: DeploymentConfigSpec,
    cluster: ManagedCluster,
    addon: ManagedClusterAddOn,
    defaults: Mapping[str, Json],
    images: Mapping[str, str],
) -> dict[str, Json]:
    """Later sources win."""
    values = {**defaults, **{each.name: each.value for each in config.customized_variables}}
    if (nodes := config.node_placement) is not None:
        values.update(
            NodeSelector=nodes.node_selector, Tolerations=nodes.tolerations, tolerations=nodes.tolerations
        )
        _put(values, "global.nodeSelector", nodes.node_selector)
    proxy = config.proxy_config or ProxyConfig()
    for name, helm_name, value in (
        ("HTTPProxy", "HTTP_PROXY", proxy.http_proxy),
        ("HTTPSProxy", "HTTPS_PROXY", proxy.https_proxy),
        ("NoProxy", "NO_PROXY", proxy.no_proxy),
        ("ProxyCABundle", "PROXY_CA_BUNDLE", (proxy.ca_bundle or b"").decode(errors="replace")),
    ):
        if value:
            values[name] = value
            if proxy.http_proxy or proxy.https_proxy:
                _put(values, f"global.proxyConfig.{helm_name}", value)
    for path, image in images.items():
        _put(values, path, image_for(image, config, cluster))
    values.update(ClusterName=cluster.metadata.name, AddonInstallNamespace=install_namespace(config, addon))
    return values


def _put(values: dict[str, Json], path: str, value: Json) -> None:
    """Sets a dotted path, and keeps what lies beside it."""
    *parents, last = path.split(".")
    for key in parents:
        held = values.get(key)
        values[key] = dict(held) if isinstance(held, Mapping) else {}
        values = values[key]
    values[last] = value
