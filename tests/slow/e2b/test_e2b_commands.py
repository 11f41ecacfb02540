import hashlib
import threading

import e2b
import pytest

from support.service import wait_for


def test_output_exit_code_variables_and_folder(box):
    box.files.make_dir("sub")
    pieces = []
    result = box.commands.run(
        'basename "$PWD"; echo "$A" >&2',
        envs={"A": "é'"},
        cwd="/home/user/sub",
        on_stdout=pieces.append,
    )
    assert (result.stdout, result.stderr, result.exit_code) == ("sub\n", "é'\n", 0)
    assert not result.error
    assert "".join(pieces) == "sub\n"
    with pytest.raises(e2b.CommandExitException) as failure:
        box.commands.run("echo out; nonesuch")
    assert (failure.value.exit_code, failure.value.stdout) == (127, "out\n")
    assert "nonesuch" in failure.value.stderr
    with pytest.raises(e2b.InvalidArgumentException, match="no folder /home/user/missing"):
        box.commands.run("true", cwd="missing")
    assert box.commands.run("pwd", cwd="/usr").stdout == "/usr\n"
    assert box.commands.run("cat").stdout == ""


def test_no_output_is_lost_past_the_limit_of_a_result(box):
    expected = "".join(f"{n}\n" for n in range(600_000))
    assert box.commands.run("seq 0 599999").stdout == expected


def test_a_command_waits_for_a_slow_reader(sync_box):
    slow = sync_box.commands.run("head -c 30000000 /dev/zero; touch done", background=True)
    assert sync_box.run_code("import time; time.sleep(0.3)").error is None
    assert not sync_box.files.exists("done")
    assert len(slow.wait().stdout) == 30_000_000


def test_a_background_command_is_listed_fed_and_found_again(box):
    first = box.commands.run("echo $$ > pid; cat", background=True, stdin=True, envs={"A": "1"})
    [listed] = box.commands.list()
    assert (listed.pid, listed.cmd, listed.envs) == (first.pid, "/bin/bash", {"A": "1"})
    first.disconnect()
    again = box.commands.connect(first.pid)
    box.commands.send_stdin(first.pid, "one\n")
    box.commands.close_stdin(first.pid)
    assert again.wait().stdout == "one\n"
    assert int(box.files.read("pid")) == first.pid
    assert box.commands.list() == []


def test_a_large_input_arrives_whole(box):
    text = "0123456789" * 400_001
    command = box.commands.run("sha256sum", background=True, stdin=True)
    box.commands.send_stdin(command.pid, text)
    box.commands.close_stdin(command.pid)
    assert command.wait().stdout.split()[0] == hashlib.sha256(text.encode()).hexdigest()


def stream(calls, pid, pieces, is_async):
    if not is_async:
        calls.stream_input(pid, pieces)
        return
    with calls.stream_input(pid) as handle:
        for piece in pieces:
            handle.send(piece)


@pytest.mark.current
def test_input_as_a_stream(box, is_async):
    pieces = [b"%d\n" % n for n in range(300)] + [b"x" * 700_000]
    command = box.commands.run("cat", background=True, stdin=True)
    stream(box.commands, command.pid, pieces, is_async)
    box.commands.close_stdin(command.pid)
    assert command.wait().stdout == b"".join(pieces).decode()
    with pytest.raises(e2b.NotFoundException):
        stream(box.commands, command.pid, [b"late"], is_async)


def test_kill_and_the_errors_for_no_such_command(box):
    command = box.commands.run("sleep 50", background=True)
    with pytest.raises(e2b.InvalidArgumentException, match="takes no input"):
        box.commands.send_stdin(command.pid, "x")
    assert box.commands.kill(command.pid) is True
    with pytest.raises(e2b.CommandExitException) as failure:
        command.wait()
    assert failure.value.exit_code == -1
    assert box.commands.kill(command.pid) is False
    for call in (
        box.commands.connect,
        box.commands.close_stdin,
        lambda pid: box.commands.send_stdin(pid, "x"),
    ):
        with pytest.raises(e2b.NotFoundException, match="no such command"):
            call(command.pid)


def test_a_timeout_ends_the_command_but_not_what_it_started(box):
    box.commands.run("true")
    with pytest.raises(e2b.TimeoutException):
        box.commands.run("sleep 50 & echo $! > child; wait", timeout=1)
    wait_for(lambda: box.commands.list() == [])
    box.commands.run("test ! -e child || kill $(cat child)")


def test_the_end_of_its_sandbox_ends_a_command(box):
    command = box.commands.run("sleep 50", background=True)
    threading.Thread(target=box.kill).start()
    with pytest.raises(e2b.TimeoutException, match="was not found"):
        command.wait()


def test_the_policy_judges_commands(sync_sdk):
    box = sync_sdk.create("checked")
    assert box.commands.run("ls").exit_code == 0
    with pytest.raises(e2b.SandboxException, match="touch"):
        box.commands.run("touch canary")
    assert not box.files.exists("canary")


@pytest.mark.current
def test_another_shell(box):
    assert box.commands.run("echo $0", shell=["/bin/sh", "-c"]).stdout == "/bin/sh\n"
    with pytest.raises(e2b.InvalidArgumentException, match="nonesuch"):
        box.commands.run("true", shell=["/bin/nonesuch"])


class Screen:
    """The asynchronous SDK takes its callback at the start, and the other when it waits."""

    def __init__(self, is_async):
        self.pieces = []
        self.at_start = {"on_data": self.pieces.append} if is_async else {}
        self.at_wait = {} if is_async else {"on_pty": self.pieces.append}

    def after(self, terminal):
        terminal.wait(**self.at_wait)
        return b"".join(self.pieces)


def test_a_terminal(box, is_async):
    first, screen = Screen(is_async), Screen(is_async)
    terminal = box.pty.create(e2b.PtySize(rows=24, cols=80), envs={"A": "set"}, **first.at_start)
    terminal.disconnect()
    again = box.pty.connect(terminal.pid, **screen.at_start)
    box.pty.resize(terminal.pid, e2b.PtySize(rows=30, cols=100))
    box.pty.send_stdin(terminal.pid, b"stty size; printf '<%s\\377>' $A; exit\n")
    shown = screen.after(again)
    assert b"30 100\r\n" in shown
    assert b"<set\xff>" in shown


@pytest.mark.current
def test_a_terminals_input_as_a_stream(box, is_async):
    screen = Screen(is_async)
    terminal = box.pty.create(e2b.PtySize(rows=24, cols=80), **screen.at_start)
    stream(box.pty, terminal.pid, [b"echo $((6 ", b"* 7))x; exit\n"], is_async)
    assert b"42x" in screen.after(terminal)


def test_a_terminals_errors(box, is_async):
    size, screen = e2b.PtySize(rows=24, cols=80), Screen(is_async)
    terminal = box.pty.create(size, **screen.at_start)
    assert box.pty.kill(terminal.pid) is True
    with pytest.raises(e2b.CommandExitException):
        screen.after(terminal)
    assert box.pty.kill(terminal.pid) is False
    for call in (
        lambda: box.pty.connect(terminal.pid, **screen.at_start),
        lambda: box.pty.send_stdin(terminal.pid, b"x"),
    ):
        with pytest.raises(e2b.NotFoundException):
            call()
    with pytest.raises(e2b.InvalidArgumentException, match="cols and rows"):
        box.pty.create(e2b.PtySize(rows=0, cols=0), **screen.at_start)
    # The older SDK passes on these two as its transport's own exceptions.
    with pytest.raises(Exception, match="no such command"):
        box.pty.resize(terminal.pid, size)
    with pytest.raises(Exception, match="no terminal"):
        box.pty.resize(box.commands.run("sleep 50", background=True).pid, size)


def test_a_command_reads_the_profile_that_a_login_shell_would(sync_box):
    def seen():
        return sync_box.commands.run("echo $A $LINENO", cwd="/tmp").stdout

    assert seen() == "1\n"
    sync_box.commands.run("echo 'export A=profile' >> ~/.profile")
    assert seen() == "profile 1\n"
    sync_box.files.write(".bash_profile", "A=first; false")
    assert seen() == "first 1\n"
