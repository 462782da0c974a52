"""Two functions change and refuse writes before they are stored, with no certificate to make."""

from setpoint import Denied, Invalid, Model, ObjectMeta, Operator, Resource, Review, replace
from setpoint._demo.stage import Stage
from setpoint.testing import install_crds, running


class SiteSpec(Model):
    host: str


class Site(Resource, api_version="demo.test/v1", namespaced=False):
    spec: SiteSpec


operator = Operator("sites")


@operator.mutate(Site)
async def lower_case(ctx: Review, new: Site, old: Site | None) -> Site:
    return replace(new, spec=replace(new.spec, host=new.spec.host.lower()))


@operator.validate(Site)
async def keep_host(ctx: Review, new: Site, old: Site | None) -> None:
    if old and new.spec.host != old.spec.host:
        raise Denied(f"a site cannot move from {old.spec.host}", field="spec.host")


async def play(stage: Stage) -> None:
    client = stage.client
    await install_crds(client, Site)

    async def is_at(host: str) -> bool:
        return (await client.get(Site, "shop")).spec.host == host

    async with running(operator, client):
        stage.say("Create the Site 'shop' with the host Shop.EXAMPLE. The API server calls the mutator.")
        site = await client.create(Site(metadata=ObjectMeta(name="shop"), spec=SiteSpec(host="Shop.EXAMPLE")))
        await stage.check("it is stored as shop.example", lambda: is_at("shop.example"))

        stage.say("Try to move it to another host. The API server calls the validator.")
        refusal = ""
        try:
            await client.patch(site, {"spec": {"host": "other.example"}})
        except Invalid as error:
            refusal = error.message
        await stage.check(f"it is refused: {refusal}", lambda: "cannot move" in refusal, timeout=0)
        await stage.check("the Site is where it was", lambda: is_at("shop.example"))
