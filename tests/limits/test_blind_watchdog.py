"""A run that the watchdog can't see is ended, and is not blamed for it."""

import json

import pytest

from support import hosts

INIT_DEPTH = 3  # below the engine, the keeper and the builder


@pytest.mark.parametrize("turn", [1, 5], ids=["at its start", "later"])
def test_a_file_system_that_cannot_be_measured(level, turn):
    with hosts.staged(hosts.ORDINARY) as stage:
        log = stage.folder / "calls"
        tampering = ("-o", log, "-c", "fstatfs", "-f", f"fstatfs:{turn}@{INIT_DEPTH}", "-e", "5")
        options = ["--set", f"isolation={level}", "--work-dir", stage.make_folder()]
        done = stage.fumehood_run("time.sleep(20)", *options, tampering=tampering)
    result = json.loads(done.stdout)
    assert result["status"] == "internal_error", result
    assert "Input/output error" in result["message"]
