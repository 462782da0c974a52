"""A system outside Kubernetes is read like an object, so its drift is repaired too."""

from collections.abc import AsyncIterator
from pathlib import Path
from tempfile import TemporaryDirectory

from setpoint import Context, Model, ObjectMeta, Operator, ReadContext, Resource
from setpoint._demo.stage import Stage
from setpoint.testing import Running, eventually, install_crds, running


class NoticeSpec(Model):
    text: str


class Notice(Resource, api_version="demo.test/v1", namespaced=False):
    spec: NoticeSpec


def _operator(folder: Path, looks: list[str]) -> Operator:
    """Keeps a file for each Notice. `looks` gets a name each time that its file is read."""
    operator = Operator("notices")

    @operator.lifespan
    async def disk() -> AsyncIterator[Path]:
        yield folder

    @operator.source(every=0.1)
    async def text_of(ctx: ReadContext, name: str) -> str | None:
        looks.append(name)
        return _text(ctx.use(disk) / name)

    @operator.controller(Notice)
    async def post(ctx: Context, notice: Notice) -> None:
        name = notice.metadata.name
        if await ctx.read(text_of, name) != notice.spec.text:
            (ctx.use(disk) / name).write_text(notice.spec.text)
            text_of.invalidate(name)

    return operator


def _text(file: Path) -> str | None:
    return file.read_text() if file.exists() else None


async def play(stage: Stage) -> None:
    await install_crds(stage.client, Notice)
    looks: list[str] = []

    async def looked_again(run: Running) -> None:
        enough = len(looks) + 3
        await eventually(lambda: len(looks) >= enough)
        await run.settled()

    with TemporaryDirectory() as folder:
        file = Path(folder, "motd")
        async with running(_operator(file.parent, looks), stage.client) as run:
            stage.say("An operator keeps a file for each Notice, and reads it through a source. Create one.")
            await stage.client.create(
                Notice(metadata=ObjectMeta(name="motd"), spec=NoticeSpec(text="Welcome"))
            )
            await stage.check("the file says Welcome", lambda: _text(file) == "Welcome")

            stage.say("Leave it alone for a moment.")
            await looked_again(run)
            before = run.passes()
            await looked_again(run)
            await stage.check("the source looks, and the controller sleeps", lambda: run.passes() == before)

            stage.say("Someone overwrites the file. Nothing changes in the cluster.")
            file.write_text("defaced")
            await stage.check(
                "it says Welcome again, with no timer in the controller", lambda: _text(file) == "Welcome"
            )
