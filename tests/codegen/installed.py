"""An operator's manifests, applied, and a way to run it with exactly the rights that they give."""

import json
from contextlib import asynccontextmanager

import yaml

from setpoint import AnyKind, Client, from_dict
from setpoint.kinds.authorization_v1 import SubjectAccessReview
from setpoint.testing import eventually, running
from tests.codegen.kubectl import kubectl


class Installed:
    def __init__(self, cluster, text):
        kubectl(cluster, "apply", "--server-side", "--force-conflicts", "-f", "-", stdin=text)
        self.objects = list(yaml.safe_load_all(text))
        self.pod = self.objects[-1]["spec"]["template"]["spec"]
        self.name, self.namespace = self.pod["serviceAccountName"], self.objects[-1]["metadata"]["namespace"]
        self.user = f"system:serviceaccount:{self.namespace}:{self.name}"
        self.kubeconfig = cluster._kubeconfig_for(self.user)
        self.runs = 0

    async def authorized(self, client):
        """Waits until the authorizer's own cache has each role and binding."""
        path = (await client._api.endpoint(SubjectAccessReview)).collection(None)

        async def is_allowed(role):
            rule = role["rules"][-1]
            resource, _, subresource = rule["resources"][0].partition("/")
            asked = {"group": rule["apiGroups"][0], "resource": resource, "subresource": subresource}
            asked.update(verb=rule["verbs"][0], name=rule.get("resourceNames", [""])[0])
            asked.update(namespace=role["metadata"].get("namespace"))
            body = json.dumps({"spec": {"user": self.user, "resourceAttributes": asked}}).encode()
            return json.loads(await client._api.send("POST", path, body))["status"]["allowed"]

        own = f"setpoint:{self.namespace}:{self.name}"
        for role in (each for each in self.objects if each["metadata"]["name"] == own and "rules" in each):
            await eventually(lambda role=role: is_allowed(role))
        return self

    async def without_its_service(self, client):
        """Nothing is behind it here. This makes way for the webhooks that `running` registers."""
        for each in self.objects:
            if each["kind"] == "Service" or each["kind"].endswith("WebhookConfiguration"):
                await client.delete(from_dict(AnyKind, each))

    @asynccontextmanager
    async def running(self, operator, admin, **options):
        """`running`, but the installed operator has only its own account, and must never be refused."""
        async with Client(kubeconfig=self.kubeconfig) as limited:
            async with running(operator, limited if operator.name == self.name else admin, **options) as run:
                yield run
            self.runs += any(method in ("POST", "PATCH") for method, _ in limited._api.requests)
            assert [method for method, status in limited._api.requests if status == 403] == []
