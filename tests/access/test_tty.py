"""--tty, on a terminal that the test holds. tests/slow/terminal drives real programs under tmux."""

import fcntl
import json
import os
import select
import signal
import struct
import subprocess
import termios
from contextlib import contextmanager

import pytest

from support.service import PATIENCE_S


class Terminal:
    def __init__(self):
        self.outer, self.inner = os.openpty()
        self.shown = b""
        self.resize(101, 37)

    def resize(self, columns, rows):
        fcntl.ioctl(self.outer, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def type(self, keys):
        os.write(self.outer, keys)

    def expect(self, text):
        while text not in self.shown:
            assert select.select([self.outer], [], [], PATIENCE_S)[0], self.shown
            self.shown += os.read(self.outer, 1 << 16)
        before, _, self.shown = self.shown.partition(text)
        return before


@contextmanager
def on_a_terminal(*command):
    terminal = Terminal()
    modes = termios.tcgetattr(terminal.inner)
    command = ["env", "--default-signal", "TERM=vt220", "setsid", "--ctty", *command]
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], terminal.inner)
    with subprocess.Popen(command, **streams) as process:
        try:
            yield terminal, process
            process.wait(PATIENCE_S)
            assert termios.tcgetattr(terminal.inner) == modes
        finally:
            process.kill()
            os.close(terminal.outer)
            os.close(terminal.inner)


REPORTS = """
import os, signal, time
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGWINCH])
with open("/dev/stderr", "w") as named:
    named.write(f"{os.environ['TERM']} {os.tcgetpgrp(0) == os.getpid()} {os.fstat(0)[1:3]}|")
print("size", *os.get_terminal_size())
signal.sigwait([signal.SIGWINCH])
print("size", *os.get_terminal_size())
print("got", repr(input()))
for _ in range(500):
    time.sleep(0.1)
"""


def test_a_run_has_a_terminal_of_its_own(binary, where):
    with on_a_terminal(binary, "run", "-t", *where, "-c", REPORTS) as (terminal, process):
        terminal.expect(b"vt220 True ")
        assert terminal.expect(b"|").decode() != str(os.fstat(terminal.inner)[1:3])
        terminal.expect(b"size 101 37\r\n")
        terminal.resize(60, 20)
        terminal.expect(b"size 60 20\r\n")
        terminal.type("aé\x7fb\r".encode())
        terminal.expect(b"got 'ab'\r\n")
        terminal.type(b"\x03")
        terminal.expect(b"KeyboardInterrupt")
    assert process.returncode == 130


WRECKS = r"stty raw -echo; printf '\033[?1049h\033[?25lwrecked'; sleep 50"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGPWR, signal.SIGRTMAX])
def test_a_signal_leaves_the_terminal_as_it_was(binary, where, number):
    with on_a_terminal(binary, "exec", "-t", *where, "sh", "-c", WRECKS) as (terminal, process):
        terminal.expect(b"wrecked")
        assert not termios.tcgetattr(terminal.inner)[3] & termios.ICANON
        process.send_signal(number)
        terminal.expect(b"\033[?1049l")
        terminal.expect(b"\033[?25h")
    assert process.returncode == -number


def test_all_output_comes_and_the_end_of_input_is_typed(cli, where):
    done = cli("exec", "-t", *where, "sh", "-c", "cat >/dev/null; seq 50000; exit 3", input=b"cut")
    assert done.stdout == b"cut" + b"".join(b"%d\r\n" % (n + 1) for n in range(50000))
    assert (done.returncode, done.stderr) == (3, b"")
    done = cli("exec", "-t", *where, "no-such-program")
    assert done.returncode == 127 and "no-such-program" in done.stderr


def test_there_is_no_timeout_unless_one_is_given(cli, tmp_path):
    def hash_of(*flags):
        cli("exec", "--audit", tmp_path / "log", *flags, "true", check=True)
        return json.loads((tmp_path / "log").read_text().splitlines()[-1])["policy_hash"]

    assert hash_of("-t") == hash_of("--timeout", "unlimited") != hash_of()
    assert cli("exec", "-t", "--timeout", "100ms", "sleep", "50").returncode == 124
    policy = "limits: {timeout: 100ms}"
    assert (
        cli("exec", "-t", "--policy", "/dev/stdin", "sleep", "50", input=policy).returncode == 124
    )
    assert "--json" in cli("exec", "-t", "--json", "true").stderr


def test_a_terminal_that_cannot_be_given_is_not_the_programs_fault(cli, level):
    flags = ["--set", f"isolation={level}", "--set", "limits.open_files=3"]
    done = cli("exec", "-t", *flags, "true")
    assert done.returncode == 125 and "can't give the run a terminal" in done.stderr, done


def test_a_plain_request_can_ask_for_a_terminal(server):
    body = {"argv": ["sh", "-c", "stty size; cat"], "tty": {"columns": 90, "rows": 30}}
    assert server.request("POST /v1/exec", body).json["stdout"] == "30 90\r\n"
    for wrong in True, {"columns": 0, "rows": 1}, {"columns": 65536, "rows": 1}:
        assert "'tty'" in server.request("POST /v1/exec", {**body, "tty": wrong}).problem(400)
