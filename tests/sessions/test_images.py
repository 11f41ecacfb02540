"""What an interpreter's image brings into a fork."""

import pytest

from support.states import DEAF_THREAD, EVENT_LOOP, PROCESS_POOLS, THREADS
from support.steps import printed


@pytest.fixture
def session(make_executor):
    with make_executor().session() as opened:
        yield opened


def fork_of(parent, **options):
    """Its parent is gone, so nothing of that can be in use."""
    (fork,) = parent.fork(**options)
    parent.close()
    assert not fork.state_lost, fork.warnings
    return fork


@pytest.mark.parametrize(
    "state", [THREADS, EVENT_LOOP, PROCESS_POOLS], ids=["threads", "event loop", "process pools"]
)
def test_threads_and_pools_work_in_a_fork_of_a_fork_that_was_rolled_back(session, state):
    printed(session, state.make)
    fork = fork_of(session)
    assert fork.run(state.spoil + "; 1 / 0", atomic=True).rolled_back
    result = fork_of(fork).run(state.look)
    assert (result.stdout.strip(), result.stderr) == (state.seen, "")


FILES = """
import fcntl, mmap, os, socket, sqlite3, tempfile
os.mkdir("sub"); os.chdir("sub")
open("text", "w").write("0123456789")
reading = open("text", "rb", 0); reading.read(2); twin = os.dup(reading.fileno())
appending = open("log", "a"); appending.write("buffered")
unnamed = tempfile.TemporaryFile(buffering=0); unnamed.write(b"no name"); unnamed.seek(3)
window, mapped = mmap.mmap(unnamed.fileno(), 0), mmap.mmap(os.open("text", os.O_RDWR), 0)
shared = mmap.mmap(-1, 9); shared[:6] = b"shared"
reader, writer = os.pipe(); os.write(writer, b"piped")
near, far = socket.socketpair(); near.send(b"sent")
listener = socket.create_server(("127.0.0.1", 8123))
database = sqlite3.connect("database")
database.execute("create table t as select 1"); database.execute("insert into t values (2)")
locked = open("locked", "w"); fcntl.flock(locked, fcntl.LOCK_EX)
error = os.dup(2)
"""
USE_FILES = """
print(os.path.basename(os.getcwd()), reading.read(2), os.read(twin, 2))
appending.close(); window[3:4] = b"N"; mapped[:1] = b"!"
print(open("log").read(), unnamed.read(), open("text").read(), shared[:6])
far.send(b"back"); print(os.read(reader, 9), far.recv(9), near.recv(9))
socket.create_connection(("127.0.0.1", 8123)).send(b"new"); print(listener.accept()[0].recv(9))
database.commit(); database.execute("insert into t values (3)"); database.commit()
print(sqlite3.connect("database").execute("select * from t").fetchall())
print(os.system("flock -n locked true") != 0); os.write(error, b"to stderr");
"""


def test_open_files_come_along_with_their_positions(session):
    printed(session, FILES)
    first = fork_of(session)
    fork, beside = first.fork(2)  # both listen on the port
    first.close()
    assert not beside.warnings
    result = fork.run(USE_FILES)
    assert (fork.warnings, result.stderr) == ([], "to stderr")
    assert result.stdout.splitlines() == [
        "sub b'23' b'45'",
        "buffered b'Name' !123456789 b'shared'",
        "b'piped' b'sent' b'back'",
        "b'new'",
        "[(1,), (2,), (3,)]",
        "True",
    ]


def test_what_stays_behind_is_named_and_reads_as_ended(session):
    printed(
        session,
        """
import socket, subprocess
child = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
listener = socket.create_server(("127.0.0.1", 0))
client = socket.create_connection(listener.getsockname())
""",
    )
    fork = fork_of(session)
    assert "processes that the interpreter started" in " ".join(fork.warnings)
    assert "open connections (1)" in " ".join(fork.warnings)
    assert printed(fork, "print(child.stdout.read(), client.recv(9))") == "b'' b''"


def test_a_fork_has_no_descriptor_but_those_of_its_parent(session):
    look = "import os; print(sorted(os.listdir('/proc/self/fd')))"
    before = printed(session, look)
    assert printed(fork_of(session), look) == before


def test_the_process_is_as_it_was_and_can_grow(session):
    printed(
        session,
        """
import mmap, os, signal, sys, time
signal.signal(signal.SIGUSR1, lambda *_: print("handled"))
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2]); os.umask(0o71)
grows, old_pid = bytearray(b"x" * 5_000_000), os.getpid()
private = mmap.mmap(-1, 1 << 20, mmap.MAP_PRIVATE); private.write(b"x" * (1 << 20))
""",
    )
    code = """
signal.raise_signal(signal.SIGUSR1)
print(signal.SIGUSR2 in signal.pthread_sigmask(0, []), oct(os.umask(0)), os.getpid() != old_pid)
grows += b"y" * 50_000_000
heap = [bytes(1000) for _ in range(50_000)]
import decimal, ssl
try:
    private.madvise(mmap.MADV_DONTNEED)
    print(private[0] == 0)
except OSError:  # so an allocator clears it itself
    print(True)
print(grows.count(b"x"), abs(time.time() - os.stat(open("now", "w").name).st_mtime) < 9)
"""
    assert printed(fork_of(session), code) == "handled\nTrue 0o71 True\nTrue\n5000000 True"


def test_a_mapping_can_grow_where_restored_memory_was(session):
    code = """
import ctypes, mmap
old = mmap.mmap(-1, 1 << 20, mmap.MAP_PRIVATE); old.write(b"x" * (1 << 20))
address = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(old)))
"""
    printed(session, code)
    code = """
libc, fixed, may_move = ctypes.CDLL(None), 0x10, 1
libc.mremap.restype = ctypes.c_long
print(libc.mremap(address, 4096, 8192, may_move))
libc.mmap(address, 4096, mmap.PROT_READ, mmap.MAP_SHARED | mmap.MAP_ANON | fixed, -1, 0)
print(libc.mremap(address, 4096, 8192, may_move) > 0)
"""
    assert printed(fork_of(session), code) == "-1\nTrue"


def test_old_paths_lead_to_the_forks_own_files(session):
    printed(
        session,
        """
import inspect, os, subprocess, sys, tempfile
def twice(n): return 2 * n
paths = [os.path.abspath("a"), tempfile.gettempdir() + "/b", os.path.expanduser("~/c")]
for path in paths: open(path, "w").write("old ")
os.makedirs("lib/package"); open("lib/package/__init__.py", "w"); open("lib/package/late.py", "w")
sys.path.append(os.path.abspath("lib")); os.environ["MINE"] = paths[0]
import package
""",
    )
    fork = fork_of(fork_of(session))
    code = """
import package.late
for path in paths: open(path, "a").write("new ")
subprocess.run(["cat", *paths]); print(inspect.getsource(twice).strip())
temp = os.getenv("TMPDIR", "/tmp")
print(os.environ["MINE"] == os.path.abspath("a"), tempfile.gettempdir() == temp)
print(paths[0])
"""
    *lines, old_path = printed(fork, code).splitlines()
    assert lines == ["old new old new old new def twice(n): return 2 * n", "True True"]
    assert printed(fork, f"cat a {old_path}", "bash") == "old new old new"


def test_generators_are_reseeded_unless_asked_and_keys_always_are(session):
    printed(session, "import numpy.random, random, ssl; ssl.RAND_bytes(1)")
    draw = "print(random.random(), numpy.random.random(), ssl.RAND_bytes(16).hex())"
    forks = [*session.fork(2), *session.fork(2, reseed=False), session]
    columns = zip(*(printed(each, draw).split() for each in forks), strict=True)
    assert [len(set(column)) for column in columns] == [3, 3, 5]


def test_a_thread_that_cannot_be_stopped_costs_a_fork_its_variables_alone(session):
    printed(session, DEAF_THREAD + "open('kept', 'w').close()")
    (fork,) = session.fork()
    assert fork.state_lost and "blocks every signal" in " ".join(fork.warnings)
    assert fork.run("import os; print(os.listdir())").stdout == "['kept']\n"
    assert printed(session, "print(deaf.is_alive())") == "True"
