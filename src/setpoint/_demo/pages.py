"""A one-file operator (examples/pages.py), with no watch written anywhere."""

from setpoint import ObjectMeta
from setpoint._demo.pages_operator import Page, PageSpec, operator
from setpoint._demo.stage import Stage
from setpoint.kinds.core_v1 import ConfigMap, Namespace
from setpoint.testing import install_crds, running


def _named(name: str) -> ObjectMeta:
    return ObjectMeta(name=name, namespace="pages")


async def play(stage: Stage) -> None:
    client = stage.client
    await install_crds(client, Page)
    await client.apply(Namespace(metadata=ObjectMeta(name="pages")))

    async def shows(html: str) -> bool:
        return (await client.get(ConfigMap, "home", namespace="pages")).data["index.html"] == html

    async with running(operator, client) as run:
        stage.say("Create the Page 'home'. Its theme, 'plain', does not exist yet.")
        await run.settled()
        await client.create(Page(metadata=_named("home"), spec=PageSpec(theme="plain")))
        await run.settled()
        await stage.check(
            "it waits: one pass, no error, no write",
            lambda: (run.passes(), run.errors(), run.writes()) == (1, 0, 0),
        )

        stage.say("Create the theme. The pass found it missing, so it is being watched.")
        await client.create(ConfigMap(metadata=_named("plain"), data={"title": "Hello"}))
        await stage.check("the ConfigMap 'home' holds <h1>Hello</h1>", lambda: shows("<h1>Hello</h1>"))

        stage.say("Someone edits that ConfigMap by hand.")
        edited = await client.patch(ConfigMap(metadata=_named("home")), {"data": {"index.html": "defaced"}})
        await stage.check("it is repaired at once, with no resync timer", lambda: shows("<h1>Hello</h1>"))

        stage.say("Someone labels it, and makes a ConfigMap that no Page uses.")
        await run.settled()
        before = run.passes()
        await client.patch(edited, {"metadata": {"labels": {"team": "web"}}})
        await client.create(ConfigMap(metadata=_named("other")))
        await run.settled()
        await stage.check("the operator sees both, and sleeps through them", lambda: run.passes() == before)
