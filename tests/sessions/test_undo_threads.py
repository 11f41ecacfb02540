"""Threads, and what they wait on, come back with a rollback."""

import pytest

import fumehood
from support.states import DEAF_THREAD, EVENT_LOOP, PROCESS_POOLS, THREADS
from support.steps import printed


@pytest.fixture
def session(make_executor):
    with make_executor().session() as opened:
        yield opened


def undone(session, code):
    result = session.run(code + "\n1 / 0", atomic=True)
    assert result.rolled_back and not result.state_lost, result
    return result


@pytest.mark.parametrize("state", [THREADS, EVENT_LOOP], ids=["threads", "event loop"])
def test_threads_come_back_again_and_again(session, state):
    printed(session, state.make)
    mark = session.checkpoint()
    assert not mark.warnings
    for _ in range(3):
        assert not undone(session, state.spoil).warnings
        assert printed(session, state.look) == state.seen
        printed(session, state.spoil)
        session.rollback(mark)
        assert printed(session, state.look) == state.seen


def test_pools_of_processes_get_new_workers(session):
    printed(session, PROCESS_POOLS.make)
    for _ in range(2):
        undone(session, PROCESS_POOLS.spoil)
        assert printed(session, PROCESS_POOLS.look) == PROCESS_POOLS.seen


def test_a_task_that_a_pool_had_in_hand_fails_and_does_not_hang(session):
    printed(session, PROCESS_POOLS.make)
    printed(session, "tasks = executor.submit(time.sleep, 99), pool.apply_async(time.sleep, [99])")
    printed(session, "naps = pool.imap(time.sleep, [99]); pool.close()")
    assert "had in hand" in undone(session, "").message
    for wait in ("tasks[0].result()", "tasks[1].get()", "pool.join(); next(naps)"):
        assert "did not come back" in session.run(wait).stderr


def test_a_thread_and_its_file_come_back_from_one_moment(session):
    printed(
        session,
        """
import os, threading
log, count, stop = os.open("log", os.O_WRONLY | os.O_CREAT | os.O_APPEND), 0, False
def write():
    global count
    while not stop and count < 10**6:
        os.write(log, b"x")
        count += 1
writer = threading.Thread(target=write)
writer.start()
""",
    )
    undone(session, "")
    look = "stop = True; writer.join(); print(os.path.getsize('log') - count)"
    assert printed(session, look) == "0"


def test_what_waited_in_a_pipe_or_an_event_is_there_again(session):
    printed(
        session,
        """
import os, select
reader, writer = os.pipe()
os.write(writer, b"waiting")
event, watch = os.eventfd(7), select.epoll()
twin = os.dup(event)
watch.register(reader, select.EPOLLIN)
""",
    )
    undone(session, "os.read(reader, 99); os.eventfd_read(event); watch.unregister(reader)")
    printed(session, "os.eventfd_write(twin, 1)")
    look = "print(len(watch.poll(0)), os.read(reader, 99), os.eventfd_read(event))"
    assert printed(session, look) == "1 b'waiting' 8"


def test_a_mark_keeps_no_pipe_from_ending(session):
    printed(session, "import os; reader, writer = os.pipe()")
    mark = session.checkpoint()
    for _ in range(2):
        assert printed(session, "os.close(writer); print(os.read(reader, 1))") == "b''"
        session.rollback(mark)


def test_a_thread_that_starts_programs_goes_on_beside_marks(session):
    code = """
import subprocess, threading
started = threading.Semaphore(0)
def start_programs():
    for _ in range(999):
        subprocess.run(["true"], capture_output=True)
        started.release()
threading.Thread(target=start_programs).start()
"""
    printed(session, code)
    for _ in range(8):
        session.checkpoint()
        printed(session, "started = threading.Semaphore(0); started.acquire(); started.acquire()")


def test_a_lock_in_shared_memory_is_as_its_threads_left_it(session):
    printed(session, "import multiprocessing, threading; lock = multiprocessing.Lock()")
    printed(session, "threading.Timer(99, int).start()")
    undone(session, "lock.acquire()")
    assert printed(session, "print(lock.acquire(False))") == "True"


def test_a_thread_that_cannot_be_stopped_leaves_the_step_not_undone(session):
    printed(session, DEAF_THREAD)
    with pytest.raises(fumehood.FumehoodError, match="blocks every signal"):
        session.checkpoint()
    result = session.run("x = 2; open('new', 'w').close(); 1 / 0", atomic=True)
    assert not result.rolled_back and not result.state_lost
    assert "could not be undone: a thread" in result.message
    assert printed(session, "print(x, os.listdir()); let_go.set(); deaf.join()") == "2 ['new']"
    undone(session, "x = 3")
    assert printed(session, "print(x)") == "2"
