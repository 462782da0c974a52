import random

import pytest

from setpoint import OwnerReference, from_dict, replace
from setpoint.operators.ocm.api import Config
from setpoint.operators.ocm.common import identity_of, kind_of, owned_by
from setpoint.operators.ocm.manager.layers import (
    LIFECYCLE,
    desired_references,
    handed_over,
    is_self_managed,
    layer,
    progression,
)
from tests.operators.ocm.kit import ADC, MAPS, addon, condition, config, management, named, reference


def placement(*configs, name="fleet"):
    return {"namespace": "hub", "name": name, "configs": configs}


def entry(*references, name="fleet"):
    return {
        "namespace": "hub",
        "name": name,
        "configReferences": references,
        "conditions": [condition("Progressing")],
    }


@pytest.mark.parametrize("seed", range(20))
def test_each_kind_comes_whole_from_the_highest_layer_that_has_it(seed):
    rng = random.Random(seed)
    kinds = [ADC, MAPS, {"resource": "secrets"}]
    lower, upper = (
        [from_dict(Config, config(rng.choice("abc"), rng.choice(kinds))) for _ in range(rng.randrange(6))]
        for _ in range(2)
    )
    expected = []
    for kind in sorted({kind_of(each) for each in lower + upper}):
        source = [each for each in upper if kind_of(each) == kind] or [e for e in lower if kind_of(e) == kind]
        expected += dict.fromkeys(source)
    assert list(layer(lower, upper)) == expected


def test_defaults_are_listed_in_spec_order_and_only_known_ones_keep_a_hash():
    known = {"defaultConfigReferences": [reference("old", "h0", MAPS), reference("base", "h1")]}
    defaults = [
        config("base"),
        config("new", MAPS),
        config("__reserved_no_default__", {"resource": "secrets"}),
    ]
    status = progression(management(defaults, [placement()], status=known))
    assert named(status.default_config_references) == [("base", "h1"), ("new", "")]
    assert named(status.install_progressions[0].config_references) == [("new", ""), ("base", "")]


def test_an_entry_keeps_its_history_while_it_had_every_identity():
    old = {"installProgressions": [entry(reference("m", "h0", MAPS), reference("a", "h1", applied="h0"))]}
    (kept,) = progression(management([], [placement(config("a"))], status=old)).install_progressions
    assert named(kept.config_references) == [("a", "h1")]
    assert kept.config_references[0].last_applied_config.spec_hash == "h0" and kept.conditions

    (bare,) = progression(
        management([], [placement(config("a"), config("b"))], status=old)
    ).install_progressions
    assert named(bare.config_references) == [("a", ""), ("b", "")]
    assert bare.config_references[0].last_applied_config is None and not bare.conditions


def test_entries_follow_the_spec_and_manual_has_none():
    old = {"installProgressions": [entry(name="b"), entry(name="gone")]}
    status = progression(management([], [placement(name="a"), placement(name="b")], status=old))
    assert [(each.name, bool(each.conditions)) for each in status.install_progressions] == [
        ("a", False),
        ("b", True),
    ]
    assert progression(management(status=old)).install_progressions == ()


@pytest.mark.parametrize(("value", "expected"), [("self", True), ("", True), ("addon-manager", False)])
def test_any_other_lifecycle_is_self_managed(value, expected):
    assert is_self_managed(management(annotations={LIFECYCLE: value})) is expected


def test_a_self_managed_addon_keeps_its_entries_unless_it_is_manual():
    given = {"status": {"installProgressions": [entry(name="theirs")]}, "annotations": {LIFECYCLE: "self"}}
    status = progression(management([config("base")], [placement()], **given))
    assert [each.name for each in status.install_progressions] == ["theirs"]
    assert named(status.default_config_references) == [("base", "")]
    assert progression(management(**given)).install_progressions == ()


def test_references_that_stay_keep_their_place_and_history():
    inherited = addon(
        references=[reference("base", "h1"), reference("m", "h2", MAPS)]
    ).status.config_references
    mine = addon(
        own=[config("new"), config("b"), config("new")],
        references=[reference("a", "ha"), reference("b", "hb", applied="h0", lastObservedGeneration=4)],
    )
    present = mine.status.config_references
    desired = desired_references(inherited, mine.spec.configs, present)
    assert named(desired) == [("m", "h2"), ("new", ""), ("b", "hb")]
    result = handed_over(present, desired)
    assert named(result) == [("m", "h2"), ("b", "hb"), ("new", "")]
    assert result[1] == present[1]
    assert list(map(identity_of, handed_over(result * 2, desired))) == list(map(identity_of, result))


def test_an_owner_replaces_only_its_namesake():
    new = OwnerReference(api_version="a.example/v1beta1", kind="K", name="n", uid="2", controller=True)
    old = replace(new, api_version="a.example/v1alpha1", uid="1", controller=None)
    other = replace(old, api_version="b.example/v1", uid="3")
    meta = owned_by(replace(addon().metadata, owner_references=[old, other]), new)
    assert meta.owner_references == (new, other)
    assert owned_by(meta, new) is meta
