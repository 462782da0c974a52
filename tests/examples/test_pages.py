from examples.pages import Page, PageSpec, operator
from setpoint import ObjectMeta
from setpoint.kinds.core_v1 import ConfigMap
from setpoint.testing import install_crds, running


async def test_a_page_follows_its_theme(client, namespace):
    await install_crds(client, Page)
    await client.create(Page(metadata=ObjectMeta(name="home", namespace=namespace), spec=PageSpec(theme="t")))
    async with running(operator, client) as run:
        await run.settled()
        assert (run.passes(), run.writes(), run.errors()) == (1, 0, 0)
        for title, html in (("One", "<h1>One</h1>"), ("<b>", "<h1>&lt;b&gt;</h1>")):
            await client.apply(
                ConfigMap(metadata=ObjectMeta(name="t", namespace=namespace), data={"title": title})
            )
            await run.settled()
            assert (await client.get(ConfigMap, "home", namespace=namespace)).data == {"index.html": html}
        assert (await client.get(Page, "home", namespace=namespace)).status.observed_generation == 1
        assert (run.passes(), run.writes()) == (3, 3)
