"""An operator against objects that Python cannot hold, emptied fields, and CRDs that change under it."""

import secrets
from collections.abc import Mapping

import pytest

from setpoint import DecodeError, Model, ObjectMeta, Pending, Resource, Scope, untyped
from setpoint._cache.causes import Changed
from setpoint._client.api import MERGE
from setpoint._journal.wording import cause_text
from setpoint._model.schema import crd_for
from setpoint.kinds.authorization_v1 import ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec
from setpoint.kinds.core_v1 import ConfigMap
from setpoint.testing import eventually, install_crds
from tests.runtime.kit import RawWidget, Widget, WidgetStatus

Definition = untyped("apiextensions.k8s.io/v1", "CustomResourceDefinition", namespaced=False)


async def test_g9_a_deeply_nested_object_raises_only_in_the_passes_that_use_it(lab):
    outcomes, changes = {}, []
    wanted = Widget(metadata=lab.meta("w"))
    uses = {
        "get": lambda ctx: ctx.get(RawWidget, "w", namespace=lab.namespace),
        "view": lambda ctx: ctx.list(Widget, view=lambda each: each.spec),
        "index": lambda ctx: ctx.list(Widget, index=(lambda each: each.spec.size, 0)),
        "apply": lambda ctx: ctx.apply(wanted, owner=None),
        "patch": lambda ctx: ctx.patch(wanted, {"spec": {"note": "a"}}),
    }

    @lab.operator.controller(
        Scope(ConfigMap, namespace=lab.namespace), writes=[Scope(Widget, namespace=lab.namespace)]
    )
    async def use(ctx, config):
        name = config.metadata.name
        try:
            if hasattr(result := uses[name](ctx), "__await__"):
                await result
            outcomes[name] = "fine"
        except DecodeError as error:
            outcomes[name] = str(error)

    async def set_extra(value):
        path = (await lab.client._api.endpoint(Widget)).item((lab.namespace, "w"))
        await lab.client._api.send("PATCH", path, b'{"spec":{"extra":%b}}' % value, MERGE)

    await lab.add_widget()
    for name in uses:
        await lab.add_config(name)
    async with lab.run() as run:
        await run.settled()
        for informer in run._manager.cluster.cache.informers.values():
            informer.store.listeners.append(changes.append)
        await set_extra(b"[" * 3000 + b"]" * 3000)
        await run.settled()
        assert [name for name, text in outcomes.items() if "deeper than the limit" in text] == list(outcomes)
        await set_extra(b"null")
        await run.settled()
        assert outcomes == dict.fromkeys(uses, "fine")
    assert all("<unreadable>" in cause_text(Changed(each)) for each in changes[:2]) and changes


async def test_objects_text_cannot_forge_a_line_under_any_handler(lab, caplog):
    @lab.operator.singleton()
    async def quote(ctx):
        ctx.log.warning("said %s", "a\nb\x1b")
        raise Pending("c\nd")

    caplog.set_level("INFO", "setpoint")
    async with lab.run() as run:
        await run.settled()
    assert r"said a\nb\x1b" in caplog.text and r"pending: c\nd" in caplog.text


async def test_a_pass_can_ask_for_a_review(lab):
    answers = []

    @lab.operator.singleton(writes=[Scope(SubjectAccessReview, cache=False)])
    async def ask(ctx):
        asked = SubjectAccessReviewSpec(user="nobody", resource_attributes=ResourceAttributes(verb="get"))
        answers.append(await ctx.client.create(SubjectAccessReview(metadata=ObjectMeta(), spec=asked)))

    async with lab.run() as run:
        await run.settled()
    assert [each.status.allowed for each in answers] == [False]
    with pytest.raises(ValueError, match=r"not stored.*cache=False"):
        await lab.client.list(SubjectAccessReview)


class Shelf(Model):
    books: tuple[str, ...]
    tags: Mapping[str, str]
    keeper: str | None
    rules: Mapping[str, str] = {"all": "allowed"}


@pytest.fixture
def kind():
    class Case(Resource, api_version=f"g{secrets.token_hex(4)}.example.test/v1"):
        spec: Shelf | None = None
        status: WidgetStatus | None = None

    return Case


async def redefine(client, kind, change):
    definition = crd_for(kind)
    change(definition["spec"]["versions"][0])
    await client.apply(Definition(body=definition))


def fields_in(version):
    return version["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]


@pytest.mark.parametrize("nullable", [True, False])
async def test_an_apply_can_empty_a_map_and_then_rests(lab, kind, nullable):
    await redefine(lab.client, kind, lambda version: fields_in(version)["keeper"].update(nullable=nullable))
    await eventually(lambda: lab.client._api._served_at(f"/apis/{kind.api_version}"))
    shelves = [
        Shelf(books=("a",), tags={"a": "b"}, keeper="me"),
        Shelf(books=(), tags={}, keeper=None, rules={}),
    ]

    @lab.operator.singleton(writes=[Scope(kind, namespace=lab.namespace)])
    async def keep(ctx):
        await ctx.apply(kind(metadata=lab.meta("a"), spec=shelf))

    for shelf in shelves:
        async with lab.run() as run:
            await run.settled()
        assert (await lab.get(kind, "a")).spec == shelf
    async with lab.run() as run:
        await run.settled()
        assert run.writes() == 0


async def test_an_object_applied_without_its_blanks_is_not_written_again(lab, kind):
    """The digest is the same for an untyped body that leaves them out."""
    await install_crds(lab.client, kind)
    loose, shelf = untyped(kind.api_version, kind.kind), Shelf(books=(), tags={}, keeper=None)

    @lab.operator.singleton(writes=[Scope(kind, namespace=lab.namespace)])
    async def keep(ctx):
        await ctx.apply(obj)

    without = loose(metadata=lab.meta("a"), body={"spec": {"rules": {"all": "allowed"}}})
    for obj, writes in ((without, 1), (kind(metadata=lab.meta("a"), spec=shelf), 0)):  # noqa: B007
        async with lab.run() as run:
            await run.settled()
            assert run.writes() == writes


async def test_set_status_follows_a_crd_that_loses_and_gains_its_subresource(lab, kind):
    await install_crds(lab.client, kind)
    case = await lab.client.create(kind(metadata=lab.meta("a")))
    for size, change in enumerate([lambda version: version.pop("subresources"), lambda version: None]):
        await redefine(lab.client, kind, change)

        async def has_changed(expected=size):
            probe = kind(
                metadata=ObjectMeta(generate_name="p-", namespace=lab.namespace), status=WidgetStatus()
            )
            served = await lab.client._api._served_at(f"/apis/{kind.api_version}")
            return ((await lab.client.create(probe)).status is None) == len(served) - 1 == expected

        await eventually(has_changed)
        case = await lab.client.set_status(case, WidgetStatus(size=size))
        assert case.status.size == size


async def test_a_default_that_a_crd_gains_wakes_the_readers(lab, kind):
    await install_crds(lab.client, kind)
    loose, seen = untyped(kind.api_version, kind.kind), []
    await lab.client.create(loose(metadata=lab.meta("a"), body={"spec": {}}))

    @lab.operator.controller(Scope(kind, namespace=lab.namespace))
    async def note(ctx, case):
        seen.append(case.spec.books)

    async with lab.run() as run:
        await run.settled()
        await redefine(lab.client, kind, lambda version: fields_in(version)["books"].update(default=["a"]))
        await eventually(lambda: seen == [(), ("a",)])
