"""`setpoint plan` as a process, on a server whose audit log says what it was asked."""

import json
import os
import pty
import subprocess
import sys
from contextlib import suppress

import pytest

from setpoint import ObjectMeta, Operator
from setpoint._journal.secrets import without_secrets
from setpoint.kinds.coordination_v1 import Lease
from setpoint.kinds.core_v1 import ConfigMap, Event, Secret
from setpoint.testing import LocalCluster, running
from tests.production.process import ROOT, environment

TARGET = "tests.plan.test_command:shop"
POLICY = {"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"]}


def shop(namespace: str = "default", word: str = "old-password", outside: bool = False):
    defaults = {"watch_namespaces": [namespace], "leader_elect": True, "http": "127.0.0.1:1"}
    operator = Operator("shop", defaults=defaults)

    @operator.singleton(writes=[ConfigMap, Secret])
    async def keep(ctx):
        print("this is no part of the plan")
        if word == "wrong":
            raise ValueError("no\x1b[2J luck")
        meta = ObjectMeta(name="keys", namespace=namespace)
        made = await ctx.apply(Secret(metadata=meta, string_data={"word": word, "user": "steady-user"}))
        ctx.event("Made", "the keys", on=made)
        text = f"one\ntwo\nthree\n[red]{len(word)}\nfive\nsix\nseven\n"
        await ctx.apply(
            ConfigMap(metadata=ObjectMeta(name="notes", namespace=namespace), data={"text": text})
        )
        if word == "old-password":
            await ctx.apply(ConfigMap(metadata=ObjectMeta(name="spare", namespace=namespace)))
        else:
            await ctx.apply(ConfigMap(metadata=ObjectMeta(name="fresh", namespace=namespace)))
            await ctx.client.create(ConfigMap(metadata=ObjectMeta(name="direct", namespace=namespace)))
        await ctx.prune()

    if outside:

        @operator.lifespan
        async def pool():
            raise OSError("the database is down")
            yield

    return operator


def plan(kubeconfig, *arguments, **options):
    command = [sys.executable, "-m", "setpoint", "plan", *arguments]
    options = options or {"capture_output": True, "text": True}
    done = subprocess.run(command, cwd=ROOT, env={**environment(kubeconfig), "TERM": "xterm"}, **options)
    assert "Traceback" not in (done.stderr or ""), done.stderr
    return done


@pytest.mark.slow
async def test_the_audit_log_shows_only_dry_runs(tmp_path):
    rules = [{"level": "Request", "users": ["admin"]}, {"level": "None"}]
    (tmp_path / "policy").write_text(json.dumps({**POLICY, "rules": rules}))
    flags = [f"--audit-policy-file={tmp_path}/policy", f"--audit-log-path={tmp_path}/audit"]
    with LocalCluster(apiserver_flags=flags) as cluster:
        async with cluster.client() as client:
            async with running(shop(), client) as run:
                await run.settled()
            kinds = (ConfigMap, Secret, Event, Lease)
            before = [await client.list(kind, namespace="default") for kind in kinds]
            start = len((tmp_path / "audit").read_text().splitlines())
            assert plan(cluster.kubeconfig, TARGET, "--word=new").returncode == 2
            assert [await client.list(kind, namespace="default") for kind in kinds] == before
    asked = [json.loads(line) for line in (tmp_path / "audit").read_text().splitlines()[start:]]
    writes = [each for each in asked if each["verb"] not in ("get", "list", "watch")]
    assert {each["verb"] for each in writes} == {"create", "patch", "delete"}
    assert {each["objectRef"]["resource"] for each in writes} == {"configmaps", "secrets"}
    assert len(writes) == 5  # one for each object
    assert all("dryRun=All" in each["requestURI"] for each in writes)
    assert all(each["requestObject"]["dryRun"] == ["All"] for each in writes if each["verb"] == "delete")


async def test_what_it_prints(cluster, client, namespace):
    async with running(shop(namespace), client) as run:
        await run.settled()
    where = f"--namespace={namespace}"
    same = plan(cluster.kubeconfig, TARGET, where)
    assert (same.returncode, same.stdout) == (0, "shop: no changes (1 key). Nothing was stored.\n")

    text = plan(cluster.kubeconfig, TARGET, where, "--word=new-password!")
    assert text.returncode == 2
    assert text.stdout.replace(namespace, "ns").splitlines() == [
        *("+ create ConfigMap ns/direct", "  by keep", ""),
        *("+ create ConfigMap ns/fresh", "  by keep", "  + metadata:", "  +   annotations:"),
        *("  +     owner.setpoint.internal/shop.keep: keep", ""),
        *("~ update ConfigMap ns/notes", "  by keep"),
        *(
            "    data:",
            "      text: |",
            "        three",
            "  -     [red]12",
            "  +     [red]13",
            "        five",
            "",
        ),
        *("- delete ConfigMap ns/spare", "  by keep", ""),
        *("~ update Secret ns/keys", "  by keep"),
        *("    data:", "      user: <hidden>", "  -   word: <hidden>", "  +   word: <hidden, changed>"),
        *("    type: Opaque", ""),
        "shop: 2 to create, 2 to update, 1 to delete (1 key). Nothing was stored.",
    ]

    data = json.loads(plan(cluster.kubeconfig, "-o", "json", TARGET, where, "--word=new-password!").stdout)
    assert data["summary"] == {
        "keys": 1,
        "create": 2,
        "update": 2,
        "replace": 0,
        "delete": 1,
        "pending": 0,
        "failed": 0,
    }
    assert data["changes"][4]["fields"] == [
        {"field": "data.word", "old": "<hidden>", "new": "<hidden, changed>"}
    ]


async def test_a_terminal_gets_colours_and_a_bar_and_a_failed_pass_is_an_error(cluster, namespace):
    ours, theirs = pty.openpty()
    arguments = (TARGET, f"--namespace={namespace}", "--word=wrong")
    done = plan(cluster.kubeconfig, *arguments, stdout=theirs, stderr=theirs)
    os.close(theirs)
    shown = b""
    with open(ours, "rb", buffering=0) as terminal, suppress(OSError):
        while piece := terminal.read(65536):
            shown += piece
    assert done.returncode == 1 and b"will retry" not in shown
    assert b"planning" in shown and b"\x1b[31mfailed: keep: ValueError: no\\x1b[2J luck" in shown


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([TARGET, "--leader-elect"], "unrecognized arguments"),
        ([TARGET, "--outside"], "has the lifespan pool, and a plan cannot hold back"),
        ([TARGET, "--outside", "--allow-outside"], "the database is down"),
        ([TARGET, "--context", "other"], "other"),
    ],
)
def test_a_mistake_exits_with_1(cluster, arguments, words):
    done = plan(cluster.kubeconfig, *arguments)
    assert (done.returncode, done.stdout) == (1, "") and words in done.stderr


def test_a_secret_inside_another_object_is_hidden_too():
    def work(**data):
        meta = {"name": "a", "annotations": {"copy": str(data)}}
        return {"manifests": [{"apiVersion": "v1", "kind": "Secret", "metadata": meta, "stringData": data}]}

    old, new = without_secrets(work(a="one", b="two"), work(a="one", b="three", c="four"))
    assert new["manifests"][0]["stringData"] == {"a": "<hidden>", "b": "<hidden, changed>", "c": "<hidden>"}
    assert not any(word in str((old, new)) for word in ("one", "two", "three", "four"))
