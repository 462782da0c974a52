"""`setpoint dev` as a process, in a project that `setpoint init` laid out."""

import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from setpoint import Client, ObjectMeta, Operator, Resource, Scope, untyped
from setpoint._cli.dev.kinds import install_kinds
from setpoint._cli.dev.project import Project
from setpoint._model.schema import crd_for
from setpoint._webhooks.configurations import Definition
from setpoint.kinds.core_v1 import ConfigMap
from setpoint.testing import eventually
from tests.production.process import ROOT, environment, fetch

Greeting = untyped("hello.example.com/v1alpha1", "Greeting")
MUTATOR = """

@operator.mutate(Greeting)
async def mark(ctx, new, old):
    from setpoint import replace

    return replace(new, metadata=replace(new.metadata, labels={"marked": "yes"}))
"""


class Dev:
    def __init__(self, folder, *arguments):
        self._log, self._seen = folder / "dev.log", 0  # in the watched folder, as people will put it
        with self._log.open("wb") as output:
            self.child = subprocess.Popen(
                [sys.executable, "-m", "setpoint", "dev", *map(str, arguments)],
                cwd=folder,
                env=environment(folder / "none"),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )

    @property
    def log(self):
        return self._log.read_text()

    async def says(self, pattern):
        """After all that it has been heard to say so far."""

        def search():
            return re.compile(pattern).search(self.log, self._seen)

        await eventually(lambda: self.child.poll() is not None or search(), timeout=120)
        found = search()
        assert found, self.log
        self._seen = found.end()
        return found

    def descendants(self):
        return [
            int(pid)
            for pid in Path(f"/proc/{self.child.pid}/task/{self.child.pid}/children").read_text().split()
        ]


@pytest.fixture
def dev():
    started = []

    def start(*arguments):
        started.append(Dev(*arguments))
        return started[-1]

    yield start
    for each in started:
        each.child.terminate()
        each.child.wait()
        print(each.log)


@pytest.fixture
def project(cli, tmp_path):
    cli("init", "hello")
    return tmp_path / "hello"


def edit(file, old, new):
    text = file.read_text()
    assert old in text
    file.write_text(text.replace(old, new))


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


@pytest.mark.slow
async def test_from_init_through_saves_to_ctrl_c(dev, cli, project):
    code = project / "hello/controller.py"
    code.write_text(code.read_text() + MUTATOR)
    run = dev(project, "hello.controller:operator", "--apply", "greeting.yaml")
    kubeconfig = Path((await run.says(r"export KUBECONFIG=(\S+)"))[1])
    port, folder = int((await run.says(r"http://127.0.0.1:(\d+)/ui"))[1]), kubeconfig.resolve().parent
    async with Client(kubeconfig=kubeconfig) as client:

        async def greets(words):
            async def is_so():
                greeting = await client.get(Greeting, "world", namespace="default")
                made = await client.get(ConfigMap, "world", namespace="default")
                assert greeting.metadata.labels == {"marked": "yes"} and words in str(made.data)
                return greeting

            return await eventually(is_so, timeout=90)

        await run.says("applied Greeting default/world")
        await greets("Hello")
        assert fetch(port, "/ui")[0] == 200
        await eventually(lambda: "now ok" in cli("why", "Greeting/world", KUBECONFIG=str(kubeconfig)).stdout)

        edit(code, "{spec.word}", "Howdy")
        await greets("Howdy")
        edit(code, "async def mark", "async deff mark")
        await run.says(r"controller.py:\d+: invalid syntax")
        await run.says("Save a file")
        edit(code, "async deff mark", "async def mark")
        edit(code, "Howdy", "Hullo")
        await greets("Hullo")

        restarts = run.log.count("restarting")
        (project / "greeting.yaml").write_text((sample := (project / "greeting.yaml").read_text()) + "]")
        await run.says(r"greeting.yaml")
        (project / "greeting.yaml").write_text(re.sub(r"who: .*", "who: Ada", sample))
        first = await greets("Ada")
        await client.delete(first)
        assert (await greets("Ada")).metadata.uid != first.metadata.uid

        other = await client.create(
            Greeting(metadata=ObjectMeta(name="b", namespace="default"), body={"spec": first.body["spec"]})
        )
        await eventually(lambda: client.get(ConfigMap, "b", namespace="default"))
        await client.delete(other)

        async def is_collected():
            return "b" not in [each.metadata.name for each in await client.list(ConfigMap)]

        await eventually(is_collected, timeout=60)
        assert run.log.count("restarting") == restarts

    second = subprocess.run(
        [sys.executable, "-m", "setpoint", "dev", "hello.controller:operator"],
        cwd=project,
        capture_output=True,
        text=True,
    )
    assert second.returncode == 1 and "another `setpoint dev`" in second.stderr
    processes = run.descendants()
    run.child.send_signal(signal.SIGINT)
    assert run.child.wait(60) == 0 and "Traceback" not in run.log
    assert len(processes) >= 5 and not any(map(is_alive, processes))
    assert not (folder.exists() or kubeconfig.parent.exists() or list(project.rglob("__pycache__")))


async def test_on_a_given_cluster_it_waits_out_a_broken_start_and_a_kill_leaves_no_worker(
    dev, cluster, tmp_path
):
    code = tmp_path / "solo.py"
    code.write_text("import nowhere\n")
    run = dev(
        tmp_path, "solo.py:make", "--context=local", "--kubeconfig", cluster.kubeconfig, "--word", "given"
    )
    await run.says("solo.py:1: ModuleNotFoundError")
    await run.says("Save a file")
    code.write_text(
        "from setpoint import Operator\n"
        "def make(word: str):\n"
        "    made = Operator('solo', defaults={'leader_elect': True, 'server': 'https://127.0.0.1:1'})\n"
        "    @made.singleton()\n"
        "    async def speak(ctx):\n"
        "        ctx.log.info('the word is %s', word)\n"
        "    return made\n"
    )
    await run.says("the word is given")
    workers = run.descendants()
    run.child.kill()
    await eventually(lambda: workers and not any(map(is_alive, workers)))


@pytest.mark.slow
async def test_mending_a_samples_crd_starts_the_operator(dev, cluster, client, namespace, tmp_path):
    class Thing(Resource, api_version=f"{namespace}.example.test/v1"):
        pass

    crd, file = crd_for(Thing), tmp_path / "crd.json"
    file.write_text(json.dumps(crd).replace("Namespaced", "Nowhere"))
    (tmp_path / "idle.py").write_text(
        "from setpoint import Operator\n"
        "operator = Operator('idle')\n"
        "@operator.singleton()\n"
        "async def rest(ctx): pass\n"
    )
    run = dev(tmp_path, "idle.py", "--kubeconfig", cluster.kubeconfig, "--apply", "crd.json")
    await run.says("Nowhere")
    await run.says("Save a file")
    file.write_text(json.dumps(crd))
    await run.says("crd.json changed; restarting")
    await run.says("idle started")
    assert await client.list(Thing) == ()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["absent.py"], "there is no file absent.py"),
        (["absent.controller:operator"], "there is no module absent"),
        (["kata", "--apply", "absent.yaml"], "there is no file absent.yaml"),
        (["kata", "--context", "absent"], "kubeconfig"),
    ],
)
def test_a_mistake_is_refused_before_anything_starts(cli, arguments, words):
    done = cli("dev", *arguments)
    assert (done.returncode, done.stdout) == (1, "") and words in done.stderr


def test_a_wrong_flag_ends_it(cli, cluster):
    done = cli("dev", "kata", "--kubeconfig", cluster.kubeconfig, "--wrong")
    assert done.returncode == 2 and "unrecognized arguments: --wrong" in done.stderr


def test_which_saves_count(project, monkeypatch):
    monkeypatch.chdir(project)
    found = Project("hello/controller.py")
    counted = ["hello/api.py", "hello/chart/values.yaml", "helpers.py"]
    others = ["state.json", "hello/run.log", "hello/4913", "env/lib/site-packages/a.py"]
    assert [name for name in (*counted, *others) if found.has(project / name)] == counted
    assert found.address(None) == Project("hello/controller.py").address(None)


async def test_a_kind_that_the_cluster_lacks_gets_a_stand_in(client):
    class Borrowed(Resource, api_version="lender.example.test/v1", external=True):
        pass

    operator = Operator("borrower")

    @operator.singleton(
        reads=[Borrowed, ConfigMap, Scope(untyped("maybe.example.test/v1", "Rare"), optional=True)]
    )
    async def look(ctx):
        pass

    assert not await install_kinds(client, operator, [], stand_ins=False)
    assert await install_kinds(client, operator, [], stand_ins=True)
    assert await client.list(Borrowed) == ()
    assert not await install_kinds(client, operator, [], stand_ins=True)


@pytest.mark.slow
async def test_conversions_are_served_after_each_restart(dev, cluster, client, namespace, tmp_path):
    group, code = f"{namespace}.example.test", tmp_path / "versions.py"
    code.write_text(
        f"import sys\nsys.path.append({str(ROOT)!r})\n"
        f"from tests.webhooks.shelves import shelves\noperator = shelves({group!r}).operator\n"
    )
    sample = {"apiVersion": f"{group}/v1alpha1", "kind": "Shelf", "spec": {"maker": "a/b", "metres": 2}}
    (tmp_path / "shelf.json").write_text(
        json.dumps({**sample, "metadata": {"name": "a", "namespace": namespace}})
    )
    run = dev(tmp_path, "versions.py", "--kubeconfig", cluster.kubeconfig, "--apply", "shelf.json")
    for _ in range(2):
        await run.says("applied Shelf")
        new = await client.get(untyped(f"{group}/v1", "Shelf"), "a", namespace=namespace)
        old = await client.get(untyped(f"{group}/v1alpha1", "Shelf"), "a", namespace=namespace)
        assert (new.body["spec"]["millimetres"], old.body["spec"]["metres"]) == (2000, 2)
        code.write_text(code.read_text() + "\n")
    await client.delete(await client.get(Definition, f"shelves.{group}"))
