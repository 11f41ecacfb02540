"""`exec --tty -- bash` as a person uses it, in a tmux server of the test's own."""

import os
import re
import shlex
import signal
import subprocess
import time
from contextlib import ExitStack

import pytest

from support.service import PATIENCE_S, descendants, serve_tenant

OUTSIDE = "outside>"
INSIDE = "inside>"


class Tmux:
    def __init__(self, socket):
        self.command = ["tmux", "-u", "-f", "/dev/null", "-S", socket]

    def __call__(self, *args):
        return subprocess.check_output([*self.command, *map(str, args)], text=True)

    def show(self, what):
        return self("display-message", "-p", f"#{{{what}}}").strip()

    def keys(self, *names):
        self("send-keys", *names)

    def enter(self, line):
        self("send-keys", "-l", line)
        self.keys("Enter")

    def expect(self, pattern, *flags):
        deadline = time.monotonic() + PATIENCE_S
        while not re.search(pattern, screen := self("capture-pane", "-p", *flags).rstrip(), re.M):
            assert time.monotonic() < deadline, f"no {pattern!r} in\n{screen}"
            time.sleep(0.02)
        return screen

    def prompt(self, which=INSIDE):
        return self.expect(rf"^{which}\Z")

    def run(self, line, which=INSIDE):
        """What a command shows."""
        self.enter(f"clear; {line}; echo =$?=")
        return self.expect(rf"=\d+=\n{which}\Z").removesuffix(f"\n{which}")

    def clear(self):
        self.keys("C-l")
        self.expect(rf"\A{INSIDE}\Z")


@pytest.fixture(params=["local", "server"])
def tmux(request, binary, level, tmp_path):
    """At the prompt of a sandbox's bash, which was started from another."""
    env = {**os.environ, "PS1": f"{OUTSIDE} ", "HISTFILE": "/dev/null"}
    with ExitStack() as stack:
        flags = ["--set", f"isolation={level}", "--profile", "coding", "--work-dir", "."]
        if request.param == "server":
            policy = {"isolation": level, "limits": {"timeout": "10m"}}
            service = stack.enter_context(serve_tenant(policy))
            env["FUMEHOOD_TOKEN"], flags = service.tokens["acme"], ["--server", service.address]
        (tmp_path / "work").mkdir()
        tmux = Tmux(tmp_path / "tmux")
        shell = ["env", f"PS1={OUTSIDE} ", "bash", "--norc"]
        start = ["new-session", "-d", "-x", "100", "-y", "30", "-c", tmp_path / "work", *shell]
        subprocess.run([*tmux.command, *start], env=env, check=True)
        stack.callback(tmux, "kill-server")
        tmux.prompt(OUTSIDE)
        tmux.modes = tmux.run("stty -g | cksum", OUTSIDE)
        command = shlex.join([str(binary), "exec", "--tty", *flags, "--", "bash"])
        tmux.enter(f"clear; {command}")
        tmux.expect(r"\Abash-[\d.]+[$#]\Z")
        tmux.enter(f"PS1='{INSIDE} '")
        tmux.prompt()
        yield tmux


def test_a_shell_has_colours_job_control_and_a_size(tmux):
    tmux.run("mkdir folder; ls --color=auto")
    tmux.expect(r"\x1b\[34mfolder", "-e")
    assert tmux.run("echo é >/dev/stdout; echo ü >$(tty)") == "é\nü\n=0="

    tmux.clear()
    tmux.enter("sh -c 'echo started; exec sleep 100' | cat")
    tmux.expect("^started")
    tmux.keys("C-z")
    tmux.expect("Stopped")
    assert "Running" in tmux.run("bg; jobs")
    tmux.clear()
    tmux.enter("fg")
    tmux.expect(r"^sh -c .*cat\Z")
    tmux.keys("C-c")
    tmux.prompt()
    assert tmux.run("jobs") == "=0="

    tmux("resize-window", "-x", 70, "-y", 20)
    assert tmux.run('until [ "$(stty size)" = "20 70" ]; do sleep 0.05; done') == "=0="
    tmux.enter("exit 7")
    tmux.prompt(OUTSIDE)
    tmux.enter("echo status $?")
    tmux.expect("^status 7")
    assert tmux.run("stty -g | cksum", OUTSIDE) == tmux.modes


def test_vim_less_and_an_interactive_rebase(tmux):
    tmux.enter("vim notes")
    tmux.expect(r'"notes" \[New')
    tmux.keys("ifirst", "Escape", ":wq", "Enter")
    tmux.prompt()
    assert tmux.run("cat notes") == "first\n=0="

    tmux.enter("seq 500 | less")
    tmux.expect(r"^29\n:")
    tmux.keys("G")
    tmux.expect(r"^500\n\(END\)")
    tmux.keys("q")
    tmux.prompt()

    git = "git -c user.name=test -c user.email=test@localhost"
    commits = f"for n in one two three; do echo $n >$n; git add $n; {git} commit -qm $n; done"
    assert tmux.run(f"git init -q -b main repo; cd repo; {commits}") == "=0="
    tmux.enter(f"EDITOR=vim {git} rebase -i HEAD~2")
    tmux.expect(r"^pick \w+ (# )?two")
    tmux.keys("dd", ":wq", "Enter")
    tmux.expect("Successfully rebased")
    assert tmux.run("git --no-pager log --format=%s") == "three\none\n=0="


def test_the_terminal_is_restored_when_the_command_is_ended_under_vim(tmux):
    tmux.enter("vim -c 'set mouse=a' notes")
    tmux.expect(r'"notes" \[New')
    modes = ["alternate_on", "mouse_any_flag", "keypad_cursor_flag"]
    assert [tmux.show(mode) for mode in modes] == ["1"] * 3
    os.kill(descendants(int(tmux.show("pane_pid")))[0], signal.SIGTERM)
    tmux.prompt(OUTSIDE)
    assert [tmux.show(mode) for mode in modes] == ["0"] * 3
    assert tmux.run("stty -g | cksum", OUTSIDE) == tmux.modes
