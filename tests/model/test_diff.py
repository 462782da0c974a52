"""G8 as properties: the change arrives, and nothing else is lost."""

import random
from collections.abc import Mapping

import pytest

from setpoint import Model, Quantity, from_dict, replace
from setpoint._model.diff import NullValue, merge_patch, patched, rebase


class Item(Model):
    name: str | None = None
    size: int | None = None
    amount: Quantity | None = None


class Spec(Model):
    size: int | None = None
    tags: Mapping[str, str] = {}
    one: Item | None = None
    items: tuple[Item, ...] = ()


def stored_spec(chance):
    names = chance.sample("abcdef", chance.randint(1, 5))
    return {
        "hidden": "top",
        "size": chance.randrange(3),
        "tags": dict.fromkeys(chance.sample("xyz", 2), "old"),
        "one": {"size": 1, "hidden": "one"},
        "items": [{"name": name, "size": chance.randrange(3), "hidden": name} for name in names],
    }


def edited(spec, chance):
    items = [
        replace(item, size=chance.choice([None, 7])) if chance.random() < 0.5 else item for item in spec.items
    ]
    items = [*chance.sample(items, chance.randint(0, len(items))), Item(name="new")]
    chance.shuffle(items)
    tags = dict.fromkeys(chance.sample("xyz", chance.randrange(3)), "new")
    return Spec(size=chance.choice([None, 1]), tags=tags, one=replace(spec.one, size=2), items=items)


@pytest.mark.parametrize("seed", range(10))
def test_a_change_arrives_and_undeclared_fields_stay_with_their_items(seed):
    chance = random.Random(seed)
    for _ in range(50):
        stored = stored_spec(chance)
        old = from_dict(Spec, stored)
        assert rebase(old, from_dict(Spec, stored), stored) is stored
        new = edited(old, chance)
        result = patched(stored, merge_patch(stored, rebase(old, new, stored)))
        assert from_dict(Spec, result) == new
        assert (result["hidden"], result["one"]["hidden"]) == ("top", "one")
        assert all(item.get("hidden", "new") == item["name"] for item in result["items"])


@pytest.mark.parametrize(
    ("sizes", "hidden"),
    [([2, 1], "ba"), ([1, 9], "ab"), ([9, 2, 8], "-b-"), ([9], "-")],
    ids=["equality", "position", "length changed", "unpaired"],
)
def test_nameless_items_pair_by_equality_and_then_by_position(sizes, hidden):
    stored = {"items": [{"size": 1, "hidden": "a"}, {"size": 2, "hidden": "b"}]}
    result = rebase(from_dict(Spec, stored), Spec(items=[Item(size=size) for size in sizes]), stored)
    assert "".join(item.get("hidden", "-") for item in result["items"]) == hidden


def test_items_that_look_alike_pair_by_identity():
    stored = {"items": [{"hidden": "a"}, {"hidden": "b"}]}
    old = from_dict(Spec, stored)
    assert rebase(old, Spec(items=old.items[1:]), stored) == {"items": [{"hidden": "b"}]}


def test_an_equal_quantity_is_no_change():
    stored = {"one": {"amount": "1"}}
    assert rebase(from_dict(Spec, stored), Spec(one=Item(amount=Quantity("1000m"))), stored) is stored


def test_a_merge_patch_tells_true_from_one_and_cannot_say_null():
    assert merge_patch({"a": [1]}, {"a": [True]}) == {"a": [True]}
    with pytest.raises(NullValue):
        merge_patch({"a": 1}, {"a": None})
