import json
import random
from datetime import timedelta

import pytest

from setpoint import replace
from setpoint.operators.ocm.api import CONFIG_SPEC_HASH, HOSTING_CLUSTER, PRE_DELETE, MandatoryGroup
from setpoint.operators.ocm.manager import plan as planning
from setpoint.operators.ocm.manager.groups import Group
from setpoint.operators.ocm.manager.plan import Planner, Selection, member_of, taken
from setpoint.operators.ocm.manager.progressing import progressed, work_of
from setpoint.operators.ocm.manager.settings import Settings, Size
from tests.operators.ocm.kit import (
    ADC,
    ADC_KEY,
    MAPS,
    NOW,
    addon,
    condition,
    config,
    management,
    named,
    reference,
    words,
    work,
)

ONE_BY_ONE = Settings("Progressive", deadline=60, window=Size(1), max_failures=Size(2))
OLD, GIVEN, DONE = (
    reference("a", "h0", applied="h0"),
    reference("a", "h1"),
    reference("a", "h1", applied="h1"),
)


def plan(*arguments):
    return Planner().plan(*arguments)


def step(addons, *placements, settings=ONE_BY_ONE):
    """Each placement is its clusters and its references. Gives the plan, and the add-ons after it."""
    entries = [
        {"namespace": "hub", "name": f"p{n}", "configReferences": p[1]} for n, p in enumerate(placements)
    ]
    status = {"defaultConfigReferences": [reference("base", "hb")], "installProgressions": entries}
    selections = [Selection(settings, [Group(0, frozenset(), frozenset(p[0].split()))]) for p in placements]
    made = plan(management(status=status), selections, [member_of(each) for each in addons], NOW)
    after = {each.metadata.namespace: each for each in addons}
    for each in made.steps:
        held = after[each.member.cluster]
        after[each.member.cluster] = replace(held, status=taken(each, held.status, NOW))
    return made, after


def messages(made):
    return [words(each, "Progressing")[2] for each in made.status.install_progressions]


def test_what_each_addon_is_given():
    addons = [
        addon("c1", references=[DONE]),
        addon("c2", references=[GIVEN], conditions=[condition("Progressing", "False", "Failed", ago=99)]),
        addon("c3", references=[OLD]),
        addon("c4", references=[OLD]),
        addon("c5", references=[GIVEN]),
        addon("elsewhere"),
    ]
    made, after = step(addons, ("c1 c2 c3 c4 c5 c6", [GIVEN]))
    configured = [(words(each.status, "Configured") or [None])[0] for each in after.values()]
    assert configured == ["True", None, "True", "False", None, "True"]
    hashes = [named(each.status.config_references)[0][1] for each in after.values()]
    assert hashes == ["h1", "h1", "h1", "h0", "h1", "hb"]
    assert after["c3"].status.config_references[0].last_applied_config.spec_hash == "h0"
    assert messages(made) == [
        "selected clusters 6. configured addons 2/6 progressing..., 1 failed 1 timeout."
    ]
    assert step(list(after.values()), ("c1 c2 c3 c4 c5 c6", [GIVEN]))[0].steps == []


def test_an_addon_that_is_about_to_be_uninstalled_is_not_handed_the_defaults():
    cma, staying = management(placements=[]), addon("c1", references=[DONE])
    assert plan(cma, [], [member_of(staying)], NOW).steps == []
    leaving = replace(staying, metadata=replace(staying.metadata, deletion_timestamp=NOW))
    assert [each.desired for each in plan(cma, [], [member_of(leaving)], NOW).steps] == [()]
    running_hooks = replace(leaving, metadata=replace(leaving.metadata, finalizers=[PRE_DELETE]))
    assert plan(cma, [], [member_of(running_hooks)], NOW).steps == []


def test_an_addon_that_left_its_placement_is_still_given_the_hashes_that_its_hooks_need():
    left = addon("c1", references=[reference("a")])
    left = replace(left, metadata=replace(left.metadata, deletion_timestamp=NOW, finalizers=[PRE_DELETE]))
    status = {"installProgressions": [{"namespace": "hub", "name": "p", "configReferences": [GIVEN]}]}
    made = plan(management(placements=[], status=status), [Selection(ONE_BY_ONE, [])], [member_of(left)], NOW)
    assert [named(each.desired) for each in made.steps] == [[("a", "h1")]]


def test_the_last_placement_takes_a_cluster_only_once_it_has_an_addon():
    made, after = step([addon("c1"), addon("c2")], ("c1 c2 c3", [GIVEN]), ("c2 c3", [reference("b", "h2")]))
    assert [named(each.status.config_references) for each in after.values()] == [[("a", "h1")], [("b", "h2")]]
    assert messages(made) == [
        "selected clusters 3. configured addons 1/2 progressing..., 0 failed 0 timeout.",
        "selected clusters 2. configured addons 1/2 progressing..., 0 failed 0 timeout.",
    ]


def test_a_placement_completes_with_its_last_cluster_whatever_its_own_configs():
    own = addon("c2", own=[config("mine")], references=[reference("mine", "hm", applied="hm")])
    (entry,) = step([addon("c1", references=[DONE]), own], ("c1 c2", [GIVEN]))[0].status.install_progressions
    message = "selected clusters 2. configured addons 2/2 completed with no errors, 0 failed 0 timeout."
    assert words(entry, "Progressing") == ("False", "Completed", message)
    (good,) = entry.config_references
    assert good.last_known_good_config == good.last_applied_config == good.desired_config


def test_an_empty_placement_never_completes():
    (entry,) = step([], ("", [GIVEN]))[0].status.install_progressions
    assert (
        words(entry, "Progressing")[0] == "True" and entry.config_references[0].last_known_good_config is None
    )


@pytest.mark.parametrize(("reason", "after"), [("Progressing", 51), ("Failed", 51), ("Completed", None)])
def test_the_deadline_runs_only_from_a_condition_that_matches_the_state(reason, after):
    member = addon(references=[GIVEN], conditions=[condition("Progressing", "True", reason, ago=10)])
    assert step([member], ("c1", [GIVEN]))[0].after == after


def test_the_first_unsettled_reference_decides_and_an_active_addon_gets_the_rest():
    stale = [reference("m", "hm", MAPS), OLD]
    addons = [addon("c1", references=stale), addon("c2", references=stale)]
    _, after = step(addons, ("c1 c2", [reference("m", "hm", MAPS), GIVEN]))
    assert named(after["c1"].status.config_references) == [("m", "hm"), ("a", "h1")]
    assert after["c2"] == addons[1]  # Progressing, so not even marked as waiting


@pytest.mark.parametrize("seed", range(30))
def test_a_planner_that_remembers_plans_as_a_new_one_does(seed):
    rng, clusters = random.Random(seed), [f"c{n}" for n in range(8)]

    def some_selection():
        groups = [Group(n, frozenset(), frozenset(rng.sample(clusters, 3))) for n in range(2)]
        kind = rng.choice(["All", "Progressive", "ProgressivePerGroup"])
        mandatory = (MandatoryGroup(group_index=1),) * rng.randrange(2)
        return Selection(Settings(kind, 20, rng.choice([0, 9]), Size(1), Size(2), mandatory), groups)

    def some_member(cluster):
        reason = rng.choice(["Progressing", "Failed", "Completed"])
        conditions = [condition("Progressing", "True", reason, ago=(NOW - now).total_seconds())]
        return member_of(addon(cluster, references=[rng.choice([OLD, GIVEN, DONE])], conditions=conditions))

    entries = [{"namespace": "hub", "name": name, "configReferences": [GIVEN]} for name in "pq"]
    cma, selections = (
        management(status={"installProgressions": entries}),
        [some_selection(), some_selection()],
    )
    planner, members, now = Planner(), {}, NOW
    for _ in range(40):
        now += timedelta(seconds=rng.choice([0, 1, 7, 7, -9]))
        for cluster in rng.sample(clusters, 2):
            members[cluster] = some_member(cluster) if rng.random() < 0.8 else None
        if rng.random() < 0.05:
            selections = [some_selection(), selections[1]]
        given = (cma, selections, [members[each] for each in clusters if members.get(each)], now)
        assert planner.plan(*given) == plan(*given)


def test_a_step_works_out_only_the_members_that_changed(monkeypatch):
    members = [member_of(addon(f"c{n:03}", references=[OLD])) for n in range(300)]
    selections = [Selection(ONE_BY_ONE, [Group(0, frozenset(), frozenset(m.cluster for m in members))])]
    entry = {"namespace": "hub", "name": "p", "configReferences": [GIVEN]}
    cma, planner, asked, need = (
        management(status={"installProgressions": [entry]}),
        Planner(),
        [],
        planning._need,
    )
    planner.plan(cma, selections, members, NOW)
    monkeypatch.setattr(planning, "_need", lambda *given: asked.append(given) or need(*given))
    made = planner.plan(cma, selections, [member_of(addon("c000", references=[DONE])), *members[1:]], NOW)
    assert len(asked) == 1 and [each.member.cluster for each in made.steps if each.desired] == ["c001"]


APPLIED = [condition("ManifestApplied", "False")]
READY = [condition(type_, observedGeneration=2) for type_ in ("Applied", "Available")]
HASHES = {f"{ADC_KEY}/hub/a": "h1", "configmaps/hub/m": "hm"}
REFERENCES = [GIVEN, reference("m", "hm", MAPS)]
MISMATCH, NOT_READY = "progressing... mca and work configs mismatch", "progressing... work is not ready"
COMPLETED = "completed with no errors."


def annotated(hashes, conditions=READY, name="addon-demo-deploy-0"):
    text = hashes if isinstance(hashes, str) else json.dumps(hashes)
    return work(name, annotations={CONFIG_SPEC_HASH: text}, conditions=conditions)


@pytest.mark.parametrize(
    ("references", "works", "message"),
    [
        (REFERENCES, [], "progressing... no addon works"),
        (REFERENCES, [annotated(HASHES)], COMPLETED),
        (REFERENCES, [annotated(HASHES), work("addon-demo-pre-delete-0")], COMPLETED),
        (REFERENCES, [annotated(HASHES, []), work("other", conditions=READY)], MISMATCH),
        (REFERENCES, [annotated({**HASHES, "more": "h"})], MISMATCH),
        (REFERENCES, [annotated("{not json")], MISMATCH),
        (REFERENCES, [annotated("[" * 9999)], MISMATCH),
        ([reference("a")], [annotated({f"{ADC_KEY}/hub/a": ""})], MISMATCH),
        ([], [work(conditions=READY)], COMPLETED),
        ([], [annotated("[]")], MISMATCH),
        (REFERENCES, [annotated(HASHES, READY[:1])], NOT_READY),
        (
            REFERENCES,
            [annotated(HASHES, [READY[0], condition("Available", observedGeneration=1)])],
            NOT_READY,
        ),
        (
            REFERENCES,
            [annotated(HASHES, [condition("Applied", "False", observedGeneration=2), READY[1]])],
            NOT_READY,
        ),
    ],
)
def test_an_addon_completes_when_its_works_have_caught_up(references, works, message):
    status = progressed(addon(references=references, conditions=APPLIED), list(map(work_of, works)), NOW)
    done = message == COMPLETED
    assert words(status, "Progressing") == (str(not done), "Completed" if done else "Progressing", message)
    assert all((each.last_applied_config == each.desired_config) is done for each in status.config_references)


def test_unsupported_configs_come_first_and_then_the_wait_for_manifests():
    own = [config("a"), config("m", MAPS)]
    status = progressed(addon(own=own, supportedConfigs=[ADC], references=[DONE]), [], NOW)
    message = "Configuration with gvr /configmaps is not supported for this addon"
    assert words(status, "Progressing") == ("False", "ConfigurationUnsupported", message)
    assert status.config_references[0].last_applied_config is not None
    status = progressed(addon(own=own, supportedConfigs=[ADC, MAPS]), [], NOW)
    assert words(status, "Progressing")[:2] == ("False", "WaitingForManifestApplied")


@pytest.mark.parametrize(
    ("host", "reason"), [("host", "WaitingForHostingManifestApplied"), ("", "Completed")]
)
def test_a_hosted_addon_waits_for_its_host_too(host, reason):
    hosted = addon(annotations={HOSTING_CLUSTER: host}, conditions=APPLIED)
    assert words(progressed(hosted, [work_of(work(conditions=READY))], NOW), "Progressing")[1] == reason
