"""fork(): new sessions with the same variables and files, which share nothing."""

import pytest

import fumehood
from support.steps import printed

FILES = """
import os
os.makedirs("deep/er"); open("deep/er/a", "w").write("one")
os.utime("deep/er/a", ns=(5, 1234567891))
os.link("deep/er/a", "twin"); os.symlink(os.path.abspath("twin"), "link"); os.mkfifo("pipe")
with open("sparse", "wb") as file: file.seek(100 << 20); file.write(b"x")
open(b"odd\\xff", "w").close(); os.chmod(b"odd\\xff", 0); os.chmod("deep", 0o500)
open(os.path.join(os.environ.get("TMPDIR", "/tmp"), "t"), "w").write("two")
open(os.path.expanduser("~/h"), "w").write("three")
"""
SURVEY = """
stat -c '%n %a %h %s %F %y' deep/er/a twin sparse odd*; stat -c '%a %F' deep pipe
cat link "${TMPDIR:-/tmp}/t" ~/h; test "$(stat -c %b sparse)" -lt 1000
"""


def test_forks_have_the_state_share_nothing_and_outlive_their_parent(make_executor):
    with make_executor().session(env={"MINE": "yes"}, metadata={"task": "7"}) as parent:
        printed(parent, FILES + "x = [1]")
        before = printed(parent, SURVEY, language="bash")
        one, other = parent.fork(2)
    assert (one.warnings, one.state_lost, one.metadata) == ([], False, {"task": "7"})
    assert len({parent.id, one.id, other.id}) == 3
    assert printed(one, SURVEY, language="bash") == before
    assert printed(one, "x.append(2); open('link', 'w').write('new'); print(x)") == "[1, 2]"
    assert printed(other, "print(x, open('link').read())") == "[1] one"
    assert printed(one, "cat deep/er/a; echo $MINE", language="bash") == "newyes"


def test_each_fork_is_of_the_state_at_its_time(make_executor):
    with make_executor().session() as parent:
        printed(parent, "x = 1")
        forks = parent.fork() + parent.fork()
        parent.write_file("late", "file")
        forks += parent.fork()
        printed(parent, "x = 2")
        forks += parent.fork()
    seen = [printed(fork, "import os; print(x, os.path.exists('late'))") for fork in forks]
    assert seen == ["1 False", "1 False", "1 True", "2 True"]


def test_a_shell_comes_back_and_processes_are_named(make_executor):
    with make_executor().session() as parent:
        shell = parent.shell()
        shell.run("mkdir sub; cd sub; export A='1 2' P=$PWD; b=(x y); f() { echo f; }; unset LANG")
        shell.run("set -u; sleep 30 & (exit 3)")
        parent.start(["sleep", "31"])
        (fork,) = parent.fork()
        assert shell.run("echo $?").stdout == "3\n"
    assert len(fork.warnings) == 2
    assert 'jobs of the shell "main"' in fork.warnings[0]
    assert '"sleep 31"' in fork.warnings[1]
    (heir,) = fork.fork()
    for session in (fork, heir):
        result = session.shell().run('printenv A; echo ${b[1]} ${LANG-no} $(f) $- "$P" "$PWD"')
        first, second = result.stdout.splitlines()
        *words, options, remembered, folder = second.split()
        assert (first, words, "u" in options) == ("1 2", ["y", "no", "f"], True)
        assert remembered == folder == session.workspace + "/sub"


def test_under_review_a_fork_has_its_own_changes_and_keeps_their_conflicts(make_executor, tmp_path):
    for name in ("kept", "edited", "removed", "raced"):
        (tmp_path / name).write_text("host")
    executor = make_executor({"work_dir_mode": "review"}, work_dir=tmp_path)
    with executor.session() as parent:
        script = "echo run | tee edited raced; rm removed; mkdir new; echo run > new/file"
        printed(parent, script, language="bash")
        (tmp_path / "raced").write_text("the user's")
        (fork,) = parent.fork()
        fork.write_file("only", "fork")
        kinds = {change.path: change.kind for change in parent.changes()}
    assert {change.path: change.kind for change in fork.changes()} == kinds | {"only": "added"}
    assert kinds.keys() == {"edited", "raced", "removed", "new/file"}
    with pytest.raises(fumehood.ConflictError) as conflict:
        fork.changes().apply()
    assert conflict.value.paths == ["raced"]
    fork.changes().apply(["edited", "removed"])
    assert (tmp_path / "edited").read_text() == "run\n"
    assert not (tmp_path / "removed").exists()


def test_a_host_folder_is_said_to_be_shared(make_executor, tmp_path):
    with make_executor(work_dir=tmp_path).session() as parent:
        (fork,) = parent.fork()
    assert "work directory is not copied" in fork.warnings[0]


def test_forks_of_one_state_map_one_image_and_draw_their_own_numbers(make_executor):
    look = (
        "print(random.random(), *{l.split()[5] for l in open('/proc/self/maps') if 'draft' in l})"
    )
    with make_executor().session() as parent:
        printed(parent, "import random")
        forks = parent.fork(2) + parent.fork(reseed=False)
        number = printed(parent, "print(random.random())")
        forks += parent.fork()
    numbers, images = zip(*(printed(fork, look).split() for fork in forks), strict=True)
    assert len(set(numbers)) == 4 and numbers[2] == number
    assert images[0] == images[1] == images[2] != images[3]


def test_a_further_fork_is_warned_of_what_has_come_since_the_last(make_executor):
    with make_executor().session() as parent:
        assert not parent.fork()[0].warnings
        parent.checkpoint()
        assert "checkpoints" in parent.fork()[0].warnings[0]
        parent.start("exec sleep 50")
        assert "sleep 50" in parent.fork()[0].warnings[1]


def test_a_fork_lets_go_quietly_of_what_its_parent_had_tracked(make_executor):
    make = "from multiprocessing import shared_memory as m; block = m.SharedMemory('a', True, 9)"
    # The tracker has read all that it was sent once it has ended.
    drop = "block.close(); block.unlink(); m.resource_tracker._resource_tracker._stop()"
    with make_executor().session() as session:
        printed(session, make)
        result = session.fork()[0].run(drop)
    assert (result.status, result.stderr) == ("ok", "")
