"""The right of another operator to read the certificate that a user has named for its Route."""

import re
from typing import NamedTuple

from setpoint import ObjectMeta
from setpoint.kinds.rbac_v1 import Role, RoleBinding, Subject
from setpoint.operators.ingress.config_api import IngressConfig
from setpoint.operators.ingress.names import CONFIG_NAMESPACE
from setpoint.operators.ingress.shared import account, role_ref, rule

HASH_LABEL = "ingress.operator.openshift.io/component-route-hash"
_ACCOUNT = re.compile(r"system:serviceaccount:([^:]+):([^:]+)")


class Grant(NamedTuple):
    name: str
    label: str
    secret: str
    subjects: tuple[Subject, ...]

    def role(self) -> Role:
        meta = ObjectMeta(
            generate_name=f"{self.name}-", namespace=CONFIG_NAMESPACE, labels={HASH_LABEL: self.label}
        )
        return Role(
            metadata=meta, rules=(rule("", "secrets", "get list watch", resource_names=(self.secret,)),)
        )

    def binding(self, role: Role) -> RoleBinding:
        meta = ObjectMeta(
            name=role.metadata.name, namespace=CONFIG_NAMESPACE, labels={HASH_LABEL: self.label}
        )
        return RoleBinding(metadata=meta, role_ref=role_ref(role), subjects=self.subjects)


def grants(config: IngressConfig) -> tuple[Grant, ...]:
    claims = config.status.component_routes if config.status else ()
    users = {(each.namespace, each.name): each.consuming_users for each in claims}
    found = []
    for route in config.spec.component_routes:
        matches = map(_ACCOUNT.fullmatch, users.get((route.namespace, route.name), ()))
        subjects = tuple(account(match[1], match[2]) for match in matches if match)
        secret = route.serving_cert_key_pair_secret
        if subjects and secret and secret.name:
            found.append(Grant(route.name, label_for(route.namespace, route.name), secret.name, subjects))
    return tuple(found)


def label_for(namespace: str, name: str) -> str:
    """The 32-bit FNV-1a, in the alphabet of Kubernetes' generated names."""
    digest = 0x811C9DC5
    for byte in f"{namespace}/{name}".encode():
        digest = (digest ^ byte) * 0x01000193 % 2**32
    return str(digest).translate(str.maketrans("0123456789", "456789bcdf"))
