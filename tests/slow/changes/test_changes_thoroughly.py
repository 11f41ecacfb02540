"""Many random trees, and an apply that is killed, or fails, at every one of its steps."""

import errno

import pytest

from support.reviews import Interrupted, check_agreement, check_recovery, picture

# Finished sets are alike at both.
ONE_LEVEL = pytest.mark.parametrize("level", ["landlock"])


@pytest.mark.parametrize("seed", range(105, 120))
def test_applying_patching_and_changing_directly_agree(make_executor, tmp_path, seed):
    check_agreement(make_executor, tmp_path, seed)


@pytest.mark.parametrize("revert", [True, False])
def test_killed_at_each_step(cli, make_executor, level, tmp_path, revert):
    """Each way out is tried on an open set at one level, and on a finished one at the other."""
    trial = Interrupted(make_executor, tmp_path, in_session=revert == (level == "namespaces"))
    trial.renew()
    steps = trial.steps()
    reverted = [step for step in steps if check_recovery(cli, trial, step, revert=revert)]
    assert len(steps) > 50
    assert len(reverted) > 30 or not revert


@ONE_LEVEL
def test_taking_back_is_killed_at_each_step(cli, make_executor, tmp_path):
    trial = Interrupted(make_executor, tmp_path)
    trial.renew()
    last_move = [step for step in trial.steps() if step.startswith("renameat2")][-1]

    def interrupt():
        trial.renew()
        trial.tampered("apply", "-k", "-f", last_move)

    interrupt()
    for step in trial.steps("revert"):
        assert cli("changes", "discard", trial.id).returncode == 0
        interrupt()
        trial.tampered("revert", "-k", "-f", step)
        trial.assert_whole()
        cli("changes", "revert", trial.id)
        assert picture(trial.folder) == trial.before, step
        assert not any(change.conflict for change in trial.executor.changes(trial.id)), step


@ONE_LEVEL
def test_each_step_fails(cli, make_executor, tmp_path):
    trial = Interrupted(make_executor, tmp_path)
    trial.renew()
    refusals = 0
    # Some writes only wake the loop, and never fail; those to files fail as their fsync does.
    for step in [step for step in trial.steps() if not step.startswith("write")]:
        trial.renew()
        done = trial.tampered("apply", "-f", step, "-e", str(errno.ENOSPC))
        trial.assert_whole()
        if "nothing was applied" in done.stderr:
            refusals += 1
            assert "No space left" in done.stderr
            assert picture(trial.folder) == trial.before, step
        cli("changes", "apply", trial.id)
        found = picture(trial.folder)
        assert {n: found[n] for n in found if b"-originals-" not in n} == trial.after, step
    assert refusals > 20
