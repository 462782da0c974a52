"""Seeded requests for the differential test, and the kinds that they are about."""

from collections.abc import Callable
from random import Random
from typing import NamedTuple

from setpoint._client.api import APPLY, JSON, JSON_PATCH, MERGE

GROUP = "differential.test"
STRING, INTEGER = {"type": "string"}, {"type": "integer"}
FREE = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}


def struct(**properties):
    return {"type": "object", "properties": properties}


def keyed(keys, **properties):
    items = {**struct(**properties), "required": keys[:1]}
    return {
        "type": "array",
        "items": items,
        "x-kubernetes-list-type": "map",
        "x-kubernetes-list-map-keys": keys,
    }


def definition(kind, schema, scope, **more):
    plural = kind.lower() + "s"
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}, **more}
    spec = {"group": GROUP, "names": {"kind": kind, "plural": plural}, "scope": scope, "versions": [version]}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{GROUP}"},
        "spec": spec,
    }


WIDGET = struct(
    spec=struct(
        size={**INTEGER, "minimum": 0},
        mode={**STRING, "enum": ["a", "b"], "default": "a"},
        note={**STRING, "nullable": True},
        inner=struct(x=INTEGER, y=INTEGER),
        whole={**struct(x=INTEGER, y=INTEGER), "x-kubernetes-map-type": "atomic"},
        table={"type": "object", "additionalProperties": struct(x=INTEGER, y=INTEGER)},
        args={"type": "array", "items": STRING},
        tags={"type": "array", "items": STRING, "x-kubernetes-list-type": "set"},
        ports=keyed(["port", "protocol"], port=INTEGER, protocol={**STRING, "default": "TCP"}, name=STRING),
        free=FREE,
    ),
    status=struct(seen=INTEGER, conditions=keyed(["type"], type=STRING, status=STRING)),
)
DEFINITIONS = [
    definition("Widget", WIDGET, "Namespaced", subresources={"status": {}}),
    definition("Blob", FREE, "Cluster"),
]


class Maker(Random):
    nulls = False  # in a merge patch

    def some(self, chance=0.4, **makers):
        chosen = {key: make for key, make in makers.items() if self.random() < chance}
        return {key: None if self.nulls and self.random() < 0.3 else make() for key, make in chosen.items()}

    def few(self, items):
        return self.sample(list(items), self.randint(0, len(items)))

    def word(self):
        return self.choice("ab")

    def number(self):
        return self.randint(1, 2)

    def rarely(self, value, usual):
        return value if self.random() < 0.04 else usual

    def texts(self):
        return self.some(0.5, x=self.word, y=self.word)

    def point(self):
        return self.some(0.5, x=self.number, y=self.number)

    def anything(self):
        return self.some(a=self.point, b=lambda: self.few([1, 2]), c=lambda: self.choice([1, True, "x"]))

    def metadata(self):
        def owners():
            reference = {"apiVersion": "v1", "kind": "ConfigMap", "name": "owner"}
            return [
                {**reference, "uid": uid, **self.rarely({"controller": True}, {})} for uid in self.few("12")
            ]

        return self.some(
            0.3,
            labels=lambda: self.rarely({"x": "not valid"}, self.texts()),
            annotations=self.texts,
            finalizers=lambda: self.few(["a.test/one", "a.test/two"]),
            ownerReferences=owners,
        )

    def config_map(self):
        return self.some(0.8, data=self.texts)

    def secret(self):
        return self.some(
            data=lambda: self.some(x=lambda: self.choice(["YQ==", "Yg=="])), stringData=self.texts
        )

    def widget(self):
        def ports():
            keys = self.few([{"port": 1}, {"port": 2}, {"port": 3}, {"port": 1, "protocol": "UDP"}])
            return [{**key, **self.some(name=self.word)} for key in keys]

        def spec():
            return self.rarely({"unknown": 1}, {}) | self.some(
                0.3,
                size=lambda: self.rarely(self.choice([-1, "big"]), self.number()),
                mode=lambda: self.rarely("c", self.word()),
                note=lambda: self.choice([None, "a"]),
                inner=self.point,
                whole=self.point,
                table=lambda: self.some(a=self.point, b=self.point),
                args=lambda: self.few("ab"),
                tags=lambda: self.rarely(["a", "a"], self.few("abcd")),
                ports=ports,
                free=self.anything,
            )

        def status():
            conditions = [{"type": each, "status": self.word()} for each in self.few("ab")]
            return self.some(0.6, seen=self.number, conditions=lambda: conditions)

        return self.some(0.9, spec=spec) | self.some(0.5, status=status)

    def blob(self):
        return self.some(0.6, spec=self.anything, status=self.point)

    def deployment(self):
        def container(name):
            env = [{"name": each.upper(), "value": self.word()} for each in self.few("abc")]
            ports = [{"containerPort": each} for each in self.few([80, 81])]
            parts = {"env": env, "ports": ports, "args": self.few("ab")}
            return {"name": name, "image": self.word(), **{k: v for k, v in parts.items() if v}}

        pod = {"containers": [container(name) for name in ["main", *self.few(["side"])]]}
        pod |= self.some(nodeSelector=self.texts)
        selector = {"matchLabels": {"app": "a"}}
        spec = {"selector": selector, "template": {"metadata": {"labels": {"app": "a"}}, "spec": pod}}
        status = self.some(status=lambda: {"observedGeneration": self.number()})
        return {"spec": spec | self.some(replicas=self.number), **status}


class Subject(NamedTuple):
    api_version: str
    kind: str
    namespaced: bool
    has_status: bool
    make: Callable[[Maker], dict]

    def collection(self, namespace):
        root = f"/apis/{self.api_version}" if "/" in self.api_version else "/api/v1"
        return f"{root}{f'/namespaces/{namespace}' if self.namespaced else ''}/{self.kind.lower()}s"


SUBJECTS = [
    Subject("v1", "ConfigMap", True, False, Maker.config_map),
    Subject("v1", "Secret", True, False, Maker.secret),
    Subject("apps/v1", "Deployment", True, True, Maker.deployment),
    Subject(f"{GROUP}/v1", "Widget", True, True, Maker.widget),
    Subject(f"{GROUP}/v1", "Blob", False, False, Maker.blob),
]
LABEL_SELECTORS = ["", "x=a", "x!=a,y", "!x", "y in (a,b),x notin (b)"]
NAMES = ["one", "two"]


class Request(NamedTuple):
    method: str
    name: str
    suffix: str
    body: object = None
    content_type: str = JSON


def next_request(maker: Maker, subject: Subject, name: str, seen: list[dict]) -> Request:
    """`seen` holds the metadata of the name's versions so far, which differs between the two servers."""
    verb = maker.choice(
        ["create", "get", "list", "delete", "status", "replace", *["merge"] * 3, *["apply"] * 6]
    )
    manager = f"?fieldManager={maker.choice(['ann', 'bob', 'cy'])}"
    guards = {}
    for field, chance in (("resourceVersion", 0.25), ("uid", 0.15)):
        if maker.random() < chance and seen:
            guards[field] = maker.choice([seen[-1], seen[-1], seen[0]])[field]
    maker.nulls = verb in ("merge", "status")
    body = {**subject.make(maker), "metadata": maker.metadata()}
    whole = {**body, "apiVersion": subject.api_version, "kind": subject.kind}
    if verb == "create":
        return Request("POST", "", manager, {**whole, "metadata": {**body["metadata"], "name": name}})
    if verb == "get":
        return Request("GET", name, "")
    if verb == "list":
        return Request("GET", "", "?labelSelector=" + maker.choice(LABEL_SELECTORS).replace(" ", "+"))
    if verb == "delete":
        return Request("DELETE", name, "", {"propagationPolicy": "Background", "preconditions": guards})
    guards_only = {"metadata": {k: v for k, v in guards.items() if k != "uid"}}
    if verb == "status" and subject.has_status:
        rest = body if subject.kind == "Widget" else {"status": body.get("status")}
        return Request("PATCH", name, f"/status{manager}", {**rest, **guards_only}, MERGE)
    if verb == "replace":
        steps = [{"op": "add", "path": f"/{key}", "value": body[key]} for key in body if key != "metadata"]
        steps += [{"op": "replace", "path": f"/metadata/{key}", "value": guards[key]} for key in guards]
        return Request("PATCH", name, manager, steps, JSON_PATCH)
    body["metadata"] |= guards
    if verb == "apply":
        body["metadata"]["name"] = name
        return Request("PATCH", name, manager + maker.choice(["&force=true"] * 4 + [""]), whole, APPLY)
    return Request("PATCH", name, manager, body, MERGE)
