"""States of an interpreter that undo and forks must both keep."""

from typing import NamedTuple


class State(NamedTuple):
    make: str
    spoil: str  # after this, `look` would hang or print something else
    look: str  # it leaves the state as it finds it
    seen: str


THREADS = State(
    """
import queue, sqlite3, threading, time
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.pool import ThreadPool
executor, pool = ThreadPoolExecutor(2), ThreadPool(2)
list(executor.map(time.sleep, [0.01, 0.01]))
database = sqlite3.connect(":memory:", check_same_thread=False)
rounds, stop = {}, False
def repeat(name, work):
    while not stop:
        work()
        rounds[name] += 1
def start_another():
    thread = threading.Thread()
    thread.start()
    thread.join()
COUNT = "with recursive n(i) as (select 1 union all select i + 1 from n limit 9999) "
COUNT += "select count(*) from n"
WORK = {
    "allocates": lambda: [bytes(n) for n in range(600, 700)] and time.sleep(0.0001),
    "holds a recursive mutex": lambda: database.execute(COUNT).fetchall(),
    "starts threads": start_another,
}
for name, work in WORK.items():
    rounds[name] = 0
    threading.Thread(target=repeat, args=(name, work)).start()
""",
    "stop = True; executor.shutdown(); pool.terminate()",
    """
before = dict(rounds)
while any(rounds[name] < before[name] + 2 for name in rounds):
    time.sleep(0.001)
print(sum(executor.map(abs, range(9))), sum(pool.map(abs, range(9))))
knows_its_id = lambda: threading.current_thread().native_id == threading.get_native_id()
print(executor.submit(knows_its_id).result())
""",
    "36 36\nTrue",
)

EVENT_LOOP = State(
    """
import asyncio, threading
loop = asyncio.new_event_loop()
threading.Thread(target=loop.run_forever).start()
async def answer():
    await asyncio.sleep(0.001)
    return await asyncio.to_thread(int, "42")
print(asyncio.run_coroutine_threadsafe(answer(), loop).result(), await answer())
""",
    "loop._selector.unregister(loop._ssock); loop.call_soon_threadsafe(loop.stop)",
    "print(asyncio.run_coroutine_threadsafe(answer(), loop).result(), await answer())",
    "42 42",
)

PROCESS_POOLS = State(
    """
import multiprocessing, time
from concurrent.futures import ProcessPoolExecutor
pool, executor, unused = multiprocessing.Pool(2), ProcessPoolExecutor(2), ProcessPoolExecutor(1)
print(pool.map(abs, [-1]), executor.submit(abs, -1).result())
""",
    "pool.map_async(time.sleep, [99, 99]); executor.shutdown(); unused.submit(time.sleep, 99)",
    "print(pool.map(abs, [-1, -2]), [*executor.map(abs, [-3])], unused.submit(abs, -4).result())",
    "[1, 2] [3] 4",
)

# The C library would leave its own signals unblocked.
DEAF_THREAD = """
import ctypes, os, platform, threading
is_deaf, let_go = threading.Event(), threading.Event()
def block_all():
    number = {"x86_64": 14, "aarch64": 135}[platform.machine()]
    ctypes.CDLL(None).syscall(number, 2, b"\\xff" * 8, None, 8)
    is_deaf.set()
    let_go.wait()
deaf = threading.Thread(target=block_all)
deaf.start()
is_deaf.wait();
"""
