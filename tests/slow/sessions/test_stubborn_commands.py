"""Commands of a lasting shell that outlast every polite signal."""

import pytest

import fumehood


@pytest.mark.parametrize(
    ("command", "state_lost"),
    [
        ("""sh -c 'trap "" INT TERM; echo ready; exec sleep 60'; echo after""", False),
        ("trap '' INT 64; echo ready; while :; do :; done", True),
    ],
)
def test_the_command_is_killed_and_the_shell_only_if_it_must_be(make_executor, command, state_lost):
    with make_executor().session() as s:
        sh, cancel = s.shell(), fumehood.Cancellation()
        sh.run("KEPT=yes")
        result = sh.run(command, cancel=cancel, on_output=lambda *_: cancel.cancel())
        assert (result.status, result.stdout) == ("cancelled", "ready\n")
        assert result.state_lost == state_lost
        assert sh.run("echo $KEPT").stdout == ("\n" if state_lost else "yes\n")
