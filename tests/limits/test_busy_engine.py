"""How a run ended reaches an engine that was too busy to read what else the broker told it."""

import json
import signal
import subprocess

import pytest

from support.service import descendants, wait_for

# Each connection is one report. They are never served, since the run has ended by then.
FLOOD = """
import os, socket, sys, time
open("started", "w").close()
while not os.path.exists("go"):
    time.sleep(0.01)
port = int(os.environ["http_proxy"].rstrip("/").rpartition(":")[2])
for _ in range(int(sys.argv[1])):
    socket.create_connection(("127.0.0.1", port)).close()
"""
ENDINGS = {
    "exit": ("os._exit(7)", {"status": "error", "exit_code": 7}),
    "overrun": (
        # With no name, it is gone before the engine could count it.
        "os.write(os.open('.', os.O_TMPFILE | os.O_WRONLY), bytes(4 << 20)); time.sleep(20)",
        {"status": "limit", "limit": "disk"},
    ),
}


@pytest.mark.parametrize("connections", [0, 1000])
@pytest.mark.parametrize(("ending", "expected"), ENDINGS.values(), ids=ENDINGS)
def test_a_flood_of_reports_leaves_room_for_the_last(
    binary, tmp_path, connections, ending, expected
):
    keys = "isolation=landlock validator.mode=off network.allow=allowed.invalid limits.disk=2MiB"
    command = [binary, "run", "--json", "--work-dir", tmp_path, "-c", FLOOD + ending]
    command += [*(f"--set={key}" for key in keys.split()), "--", str(connections)]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as engine:
        try:
            wait_for((tmp_path / "started").exists, "the run")
            engine.send_signal(signal.SIGSTOP)
            before = len(descendants(engine.pid))
            (tmp_path / "go").touch()
            wait_for(lambda: len(descendants(engine.pid)) <= before - 2, "its init to end")
            engine.send_signal(signal.SIGCONT)
            result = json.loads(engine.communicate(timeout=60)[0])
        finally:
            engine.kill()
    assert {key: result[key] for key in expected} == expected, result
