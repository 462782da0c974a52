import pytest

from setpoint._cli.demo import STORIES
from setpoint._demo.stage import Stage, WrongOutcome


@pytest.mark.slow
def test_every_story_plays_and_leaves_nothing(cli, tmp_path):
    done = cli("demo", TMPDIR=str(tmp_path))
    assert done.returncode == 0, done.stdout + done.stderr
    stories = done.stdout.split("\n\n")[1:-1]
    assert [story.partition(":")[0] for story in stories if " ok: " in story] == list(STORIES)
    assert not list(tmp_path.iterdir())


async def test_a_claim_that_does_not_come_true_is_an_error_and_is_not_printed(client, capsys):
    async def play(stage):
        await stage.check("pigs fly", lambda: False, timeout=0.01)

    with pytest.raises(WrongOutcome, match="pigs fly"):
        await Stage(client).perform(play)
    assert not capsys.readouterr().out
