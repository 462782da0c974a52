"""Quantities and selectors, held to the real server."""

import random
from decimal import Decimal

import pytest

from setpoint import LabelSelector, LabelSelectorRequirement, ObjectMeta, Quantity
from setpoint.kinds.core_v1 import ConfigMap, ResourceQuota, ResourceQuotaSpec

SUFFIXES = ["", "n", "u", "m", "k", "M", "G", "Ki", "Mi", "Gi", "e3", "E-2"]


def some_quantity(chance):
    return Quantity(f"{chance.randrange(2000)}{chance.choice(['', '.5', '.125'])}{chance.choice(SUFFIXES)}")


@pytest.mark.parametrize(
    ("text", "value"), [("1E", 10**18), ("1E3", 1000), ("1.5Gi", 3 << 29), (".5", "0.5"), ("0.1n", "1e-9")]
)
def test_a_quantity_is_exact(text, value):
    assert Quantity(text).value == Decimal(value)


@pytest.mark.parametrize("text", ["", "1 Gi", "1gi", "1K", "Mi", "1e", "--1"])
def test_what_is_no_quantity_is_refused(text):
    with pytest.raises(ValueError, match="not a quantity"):
        Quantity(text)


def test_quantities_add_and_compare_by_value():
    chance = random.Random(1)
    for _ in range(500):
        a, b = some_quantity(chance), some_quantity(chance)
        assert ((a + b).value, a + b - b, a < b) == (a.value + b.value, a, a.value < b.value)
        assert hash(a + b - b) == hash(a)


async def test_a_quantity_equals_what_the_server_makes_of_it(client, namespace):
    chance = random.Random(2)
    hard = {f"example.test/r{number}": some_quantity(chance) for number in range(200)}
    hard = {name: each for name, each in hard.items() if each.value == int(each.value)} | {
        "cpu": Quantity("1.5")
    }
    meta = ObjectMeta(name="q", namespace=namespace)
    stored = await client.create(ResourceQuota(metadata=meta, spec=ResourceQuotaSpec(hard=hard)))
    assert stored.spec.hard == hard
    assert str(stored.spec.hard["cpu"]) == "1500m"


async def test_a_selector_selects_what_the_server_does(client, namespace):
    chance, values = random.Random(3), ["", "x", "y"]

    def some_labels(most):
        return {key: chance.choice(values) for key in chance.sample("abc", chance.randint(0, most))}

    def some_term():
        operator = chance.choice(["In", "NotIn", "Exists", "DoesNotExist"])
        chosen = chance.sample(values, chance.randint(1, 2)) if "In" in operator else []
        return LabelSelectorRequirement(key=chance.choice("abc"), operator=operator, values=chosen)

    metas = [ObjectMeta(name=f"c{n:02}", namespace=namespace, labels=some_labels(3)) for n in range(20)]
    stored = [await client.create(ConfigMap(metadata=meta)) for meta in metas]
    for _ in range(80):
        terms = [some_term() for _ in range(chance.randrange(3))]
        selector = LabelSelector(match_labels=some_labels(1), match_expressions=terms)
        ours = tuple(each for each in stored if selector.matches(each.metadata.labels))
        assert await client.list(ConfigMap, namespace=namespace, labels=selector) == ours, str(selector)


@pytest.mark.parametrize(
    ("term", "message"),
    [
        (("a", "Gt", ["1"]), "no selector operator"),
        (("a", "In", []), "needs values"),
        (("a,b", "Exists", []), "key"),
    ],
)
def test_a_selector_that_kubernetes_would_refuse_raises(term, message):
    requirement = LabelSelectorRequirement(key=term[0], operator=term[1], values=term[2])
    with pytest.raises(ValueError, match=message):
        LabelSelector(match_expressions=[requirement]).matches({})
