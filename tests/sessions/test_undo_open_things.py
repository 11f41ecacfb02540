"""What the interpreter holds open is right after a rollback and in a fork, or a warning says so."""

import pytest

from support.steps import printed


@pytest.fixture
def session(make_executor):
    with make_executor().session() as opened:
        yield opened


def undone(session, code=""):
    result = session.run(code + "\n1 / 0", atomic=True)
    assert result.rolled_back and "ZeroDivisionError" in result.stderr, result
    return " ".join(result.warnings)


def fork_of(session):
    (fork,) = session.fork()
    assert not fork.state_lost, fork.warnings
    return fork


DATABASE = """
import os, sqlite3
db = sqlite3.connect("db", isolation_level=None)
db.executescript("pragma journal_mode={}; create table t(x); insert into t values (1)")
"""


@pytest.mark.parametrize(
    ("journal", "spoil"), [("wal", "db.close()"), ("delete", "os.remove('db')")]
)
def test_a_database_works_after_its_files_were_made_anew(session, journal, spoil):
    printed(session, DATABASE.format(journal))
    assert not undone(session, "db.execute('insert into t values (2)'); " + spoil)
    printed(session, "db.execute('insert into t values (3)')")
    look = "print(*sqlite3.connect('db').execute('select * from t'))"
    assert printed(session, look) == "(1,) (3,)"


def test_mappings_readers_and_folders_follow_what_was_made_anew(session):
    code = """
import mmap, os, shutil
os.mkdir("in"); open("in/mapped", "w").write("aaaa"); open("in/read", "w").write("aaaa")
mapped = mmap.mmap(os.open("in/mapped", os.O_RDWR), 0)
reader, folder = open("in/read", "rb", 0), os.open("in", os.O_RDONLY)
"""
    printed(session, code)
    mark = session.checkpoint()
    printed(session, "mapped[0] = 88; open('in/read', 'r+').write('X'); shutil.rmtree('in')")
    session.rollback(mark)
    look = "mapped[1] = 98; print(mapped[:], open('in/mapped').read(), reader.read())"
    for _ in range(2):
        assert not session.rollback(mark)
        assert printed(session, look) == "b'abaa' abaa b'aaaa'"
        assert printed(session, "print(*sorted(os.listdir(folder)))") == "mapped read"


def test_shared_memory_that_stays_is_named_and_timers_and_locks_come_back(session):
    printed(session, "import mmap, multiprocessing, signal; lock = multiprocessing.Lock()")
    printed(session, "signal.alarm(999)")
    for each in (fork_of(session), session):
        assert not undone(each, "lock.acquire(); signal.alarm(0)")
        assert printed(each, "print(lock.acquire(False), signal.alarm(0) > 0)") == "True True"
    printed(session, "shared = mmap.mmap(-1, 4)")
    assert "shared memory" in undone(session, "shared[0] = 1")


def test_a_listing_goes_on_where_it_stood(session):
    code = """
import os
os.mkdir("few"); os.mkdir("many")
for n in range(200): open(f"many/{n:0250}", "w"); open(f"few/{n % 5}", "w")
few = os.scandir("few"); next(few)
"""
    printed(session, code)
    fork = fork_of(session)
    assert (printed(fork, "print(len(list(few)))"), fork.warnings) == ("4", [])
    printed(session, "many = os.scandir('many'); next(many)")
    assert "being listed" in " ".join(fork_of(session).warnings)
    undone(session, "list(many)")
    assert printed(session, "print(len(list(many)))") == "199"


def test_ends_of_two_socket_pairs_are_not_taken_for_one_pair(session):
    code = """
import os, socket, subprocess
(a, b), (c, d), (near, far) = socket.socketpair(), socket.socketpair(), socket.socketpair()
subprocess.Popen(["sleep", "99"], pass_fds=[a.fileno(), d.fileno()]); a.close(); d.close()
far = far.dup(); reader, writer = os.pipe(); os.write(writer, b"waits")
"""
    printed(session, code)
    fork = fork_of(session)
    assert "open connections (2)" in " ".join(fork.warnings)
    assert "what waited in a pipe" in " ".join(fork.warnings)
    look = "near.send(b'x'); print(far.recv(1), b.recv(1), c.recv(1))"
    assert printed(fork_of(fork), look) == "b'x' b'' b''"


def test_a_program_is_not_taken_to_have_succeeded(session):
    code = """
import os, subprocess, sys, threading, time
ended, running = subprocess.Popen("exit 3", shell=True), subprocess.Popen(["sleep", "99"])
os.waitid(os.P_PID, ended.pid, os.WEXITED | os.WNOWAIT)
statuses = []
waiter = threading.Thread(target=lambda: statuses.append(subprocess.call(["sleep", "99"])))
waiter.start()
while sys._current_frames()[waiter.ident].f_code.co_name != "_try_wait": time.sleep(0.001)
"""
    printed(session, code)
    look = "waiter.join(); print(ended.poll(), running.poll(), statuses)"
    assert printed(fork_of(session), look) == "3 255 [255]"
    assert "exit status" in undone(session)
    assert printed(session, look) == "3 None [255]"
    assert printed(session, "running.kill(); print(running.wait())") == "255"
