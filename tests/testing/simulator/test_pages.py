from benchmarks.simulator import PAGES, rendered, script
from examples.pages import Page, PageSpec, operator
from setpoint import ObjectMeta, replace
from setpoint.kinds.core_v1 import ConfigMap
from setpoint.testing import simulate
from tests.seeds import seed_count


def meta(name):
    return ObjectMeta(name=name, namespace="web")


def test_the_benchmarks_scenario():
    simulate(operator, objects=PAGES, script=script, at_rest=[rendered], seeds=seed_count(20))


def test_pages_follow_their_themes_through_edits_and_namesakes():
    themes = [ConfigMap(metadata=meta(name), data={"title": name}) for name in ("dark", "light")]

    async def meddle(world):
        client = world.client
        page = world.get(Page, "page-1", namespace="web")
        await client.update(page, replace(page, spec=PageSpec(theme="light")))
        await client.delete(PAGES[2])
        await client.create(replace(PAGES[2], spec=PageSpec(theme="light")))
        await client.delete(themes[0])
        await client.apply(ConfigMap(metadata=meta("page-3"), data={"index.html": "defaced"}))
        await client.create(replace(themes[0], data={"title": "<darker>"}))

    def each_shows_its_theme(world):
        for page in world.list(Page):
            html = world.get(ConfigMap, page.metadata.name, namespace="web")
            title = {"dark": "&lt;darker&gt;", "light": "light"}[page.spec.theme]
            assert html.data == {"index.html": f"<h1>{title}</h1>"}
            assert [owner.uid for owner in html.metadata.owner_references] == [page.metadata.uid]
            assert page.status.observed_generation == page.metadata.generation

    objects = [*PAGES, *themes]
    simulate(operator, objects=objects, script=meddle, at_rest=[each_shows_its_theme], seeds=seed_count(20))
