"""Checkpoints, rollbacks and atomic steps."""

import shutil

import pytest

import fumehood
from support.steps import printed

STATE = """
import ctypes, os, random, sqlite3
numbers = (n for n in range(9))
next(numbers)
double = lambda n: 2 * n
database = sqlite3.connect(":memory:")
database.execute("create table t as select 7")
open("kept", "w").write("before");
"""
DAMAGE = """
next(numbers)
double = None
database.execute("drop table t")
open("kept", "w").write("after, and longer")
open("new", "w").close()
"""
LOOK = """
print(next(numbers), double(2), database.execute("select * from t").fetchall())
print(open("kept").read(), os.listdir())
"""
TREE = "find . -printf '%p %y %m %n %l %T@\\n' | sort; find . -type f -readable | sort | xargs cat"


@pytest.fixture
def session(make_executor):
    with make_executor({"limits": {"memory": "128MiB", "disk": "16MiB"}}).session() as opened:
        yield opened


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("1 / 0", "error"),
        ("raise SystemExit(2)", "error"),
        ("sum(range(10**11))", "timeout"),
        ("ctypes.string_at(0)", "error"),
        ("hog = [b'x' * 2**20 + bytes(n) for n in range(800)]", "limit"),
    ],
)
def test_a_failed_atomic_step_is_undone(session, ending, status):
    printed(session, STATE)
    result = session.run(DAMAGE + ending, atomic=True, timeout=0.5 if status == "timeout" else 30)
    assert (result.status, result.rolled_back, result.state_lost) == (status, True, False)
    assert not result.files and not result.warnings
    assert printed(session, LOOK) == "1 4 [(7,)]\nbefore ['kept']"


def test_without_atomic_the_damage_stays(session):
    printed(session, STATE)
    assert not session.run(DAMAGE + "1 / 0").rolled_back
    assert printed(session, "print(double, open('kept').read())") == "None after, and longer"


def test_atomic_steps_that_succeed_are_kept_and_leave_no_process(make_executor):
    with make_executor({"limits": {"processes": 8}}).session() as session:
        printed(session, "import os; n = 0")
        for _ in range(20):
            assert not session.run("n += 1", atomic=True).rolled_back
        assert printed(session, "print(n)") == "20"
        assert "ChildProcessError" in session.run("os.wait()", atomic=True).stderr


def test_a_mark_can_be_returned_to_again_and_again(session):
    printed(session, STATE)
    early = session.checkpoint()
    printed(session, DAMAGE)
    late = session.checkpoint()
    draws = set()
    for _ in range(3):
        assert session.rollback(early) == []
        assert printed(session, LOOK) == "1 4 [(7,)]\nbefore ['kept']"
        draws.add(printed(session, "print(random.random())"))
        assert session.run(DAMAGE + "os._exit(1)").state_lost
    assert len(draws) == 1
    session.rollback(late)
    assert printed(session, "print(double, sorted(os.listdir()))") == "None ['kept', 'new']"


@pytest.mark.parametrize(
    "damage",
    [
        "pass",
        "open('lines', 'w').write('short')",
        "os.remove('lines')",
        "os.rename('lines', 'other')",
        "open('new', 'w').close(); os.replace('new', 'lines')",
    ],
)
def test_a_half_read_file_goes_on(session, damage):
    session.write_file("lines", b"".join(b"%d\n" % n for n in range(50_000)))
    printed(session, "import os; lines = open('lines'); next(lines); log = open('log', 'w', 1)")
    mark = session.checkpoint()
    for _ in range(2):
        printed(session, f"lines.read(); log.write('undone\\n'); {damage}")
        session.rollback(mark)
        assert printed(session, "print(list(map(int, lines)) == [*range(1, 50_000)])") == "True"
        printed(session, "log.write('kept\\n')")
        assert session.read_file("log") == b"kept\n"
        session.rollback(mark)


def test_a_whole_tree_comes_back(make_executor, level):
    # On the host's disk, a folder that can't be read gets the run charged for what others write.
    disk = "16MiB" if level == "namespaces" else "unlimited"
    session = make_executor({"limits.disk": disk}).session()
    build = """
        mkdir -p a/b gone was_folder; echo 1 > a/b/f; echo 2 > gone/f; echo 3 > was_file
        ln a/b/f hard; ln -s a/b/f link; mkfifo pipe; echo 4 > ro; chmod 400 ro; chmod 500 gone
        echo 5 > ${TMPDIR:-/tmp}/t
    """
    wreck = """
        chmod 700 gone; rm -r gone hard link pipe was_*; mkdir -p was_file/x; echo x > was_folder
        ln -s / link; echo changed > a/b/f; chmod 600 ro; echo x > ro; chmod 0 ro a/b
        echo x > ${TMPDIR:-/tmp}/t; head -c 8M /dev/zero > full; exit 1
    """
    printed(session, build, "bash")
    look = TREE + "; cat ${TMPDIR:-/tmp}/t"
    before = printed(session, look, "bash")
    assert session.run(wreck, "bash", atomic=True).rolled_back
    assert printed(session, look, "bash") == before


def test_a_change_through_a_mapping_is_seen(session):
    printed(session, "import mmap, time; f = open('m', 'w+b', 0); f.write(b'a')")
    printed(session, "m = mmap.mmap(f.fileno(), 1); m[0] = 97; time.sleep(0.05)")
    printed(session, "m[:] = b'b'", atomic=True)
    assert session.run("m[:] = b'c'; 1 / 0", atomic=True).rolled_back
    assert printed(session, "print(m[:], open('m').read())") == "b'b' b"


def test_the_current_folder_and_awaited_things_come_back(session):
    printed(session, "import asyncio, os; os.mkdir('d'); os.chdir('d'); queue = asyncio.Queue()")
    printed(session, "await queue.put(1)")
    assert session.run("await queue.get(); os.rmdir('../d'); 1 / 0", atomic=True).rolled_back
    assert printed(session, "print(os.getcwd()[-2:], await queue.get())") == "/d 1"


def test_marks_are_bounded(session):
    marks = [session.checkpoint() for _ in range(9)]
    assert [bool(mark.warnings) for mark in marks] == [False] * 8 + [True]
    session.rollback(marks[1])
    for wrong in (marks[0], "nonsense"):
        with pytest.raises(fumehood.NotFoundError, match="mark"):
            session.rollback(wrong)


def test_copies_take_none_of_the_disk_and_may_hold_twice_as_much(session):
    fill = "open('big', 'wb').write(b'%s' * (12 << 20)); time.sleep(0.05)"
    printed(session, "import os, time; x = 1; " + fill % "a")
    marks = [session.checkpoint() for _ in range(4)]  # they share one copy
    swap = "os.remove('big'); open('/tmp/other', 'wb').write(bytes(12 << 20)); 1 / 0"
    assert session.run(swap, atomic=True).rolled_back
    printed(session, fill % "b")
    session.checkpoint()
    printed(session, fill % "c")
    with pytest.raises(fumehood.FumehoodError, match=r"limits\.disk"):
        session.checkpoint()
    refused = session.run("x = 2", atomic=True)
    assert (refused.status, refused.limit) == ("limit", "disk")
    session.rollback(marks[0])
    assert printed(session, "print(x, open('big').read() == 'a' * (12 << 20))") == "1 True"


def test_holes_stay_holes(session):
    printed(
        session, "f = open('s', 'wb', 0); f.seek(99 << 20); f.write(b'x'); f.truncate(200 << 20)"
    )
    assert session.run("f.seek(1 << 20); f.write(b'y' * 9999); 1 / 0", atomic=True).rolled_back
    look = "import os; s = os.stat('s'); print(s.st_size >> 20, s.st_blocks < 99)"
    assert printed(session, look) == "200 True"
    look = "r = open('s', 'rb'); print([(r.seek(at << 20), r.read(1))[1] for at in (1, 99)])"
    assert printed(session, look) == r"[b'\x00', b'x']"


def test_paused_interpreters_count_toward_the_memory_limit(session):
    fill = "kept = None; kept = b'x' * (45 << 20); time.sleep(0.1)"
    printed(session, "import time")
    results = []
    for _ in range(4):
        printed(session, fill)  # with no marks, it fits every time
    for _ in range(4):
        results.append((session.checkpoint(), session.run(fill)))
    assert "memory" in [result.limit for _, result in results] or any(
        "memory" in warning for _, result in results for warning in result.warnings
    )


@pytest.mark.parametrize(
    ("code", "word"),
    [
        ("import subprocess; subprocess.Popen(['sleep', '100'])", "process"),
        ("import socket; pair = socket.socketpair()", "socket"),
    ],
)
def test_what_cannot_be_undone_is_reported(session, code, word):
    printed(session, code)
    mark = session.checkpoint()
    failed = session.run("1 / 0", atomic=True)
    for warnings in (mark.warnings, failed.warnings, session.rollback(mark)):
        assert any(word in warning for warning in warnings), warnings


def test_a_host_folder_is_left_alone_and_reported(make_executor, tmp_path):
    with make_executor(work_dir=tmp_path).session() as session:
        printed(session, "x = 1")
        result = session.run("x = 2; open('a', 'w').close(); 1 / 0", atomic=True)
        assert result.rolled_back and "work directory" in result.warnings[0]
        assert [file.path for file in result.files] == ["a"]
        assert printed(session, "print(x)") == "1"
    assert [path.name for path in tmp_path.iterdir()] == ["a"]


def test_thread_pools_of_native_libraries_start_again(make_executor):
    pytest.importorskip("numpy")
    if not shutil.which("gcc"):
        pytest.skip("gcc is not installed")
    source = b"""
int team(void) {
    int n = 0;
#pragma omp parallel num_threads(2) reduction(+ : n)
    n++;
    return n;
}"""
    work = "print(ctypes.CDLL('./t.so').team(), (square @ square)[0, 0])"
    with make_executor().session() as session:
        printed(session, "gcc -fopenmp -shared -fPIC t.c -o t.so", "bash", files={"t.c": source})
        printed(session, "import ctypes, numpy; square = numpy.ones((300, 300))")
        for _ in range(2):
            assert printed(session, work) == "2 300.0"
            assert session.run(work + "; 1 / 0", atomic=True).rolled_back
