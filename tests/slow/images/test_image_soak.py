"""A chain of forks, restores and rollbacks gives what the same steps give run straight through."""

import os

from support.steps import printed

LINKS = int(os.environ.get("SOAK_LINKS", "4"))
START = """
import hashlib, queue, random, sqlite3, threading
import numpy, pandas, polars
random.seed(1); numbers = numpy.random.default_rng(1)
frame = pandas.DataFrame({"k": numpy.arange(50_000) % 11, "v": numbers.integers(0, 999, 50_000)})
table = polars.from_dict({name: frame[name].to_numpy() for name in frame})
memory = sqlite3.connect(":memory:", check_same_thread=False)
disk = sqlite3.connect("rows.sqlite")
for database in (memory, disk):
    database.execute("create table t (link, total)")
journal, squares = open("journal", "a+"), (n * n for n in range(10**6))

tasks, answers, wrong, rounds = queue.Queue(), queue.Queue(), [], {}
def serve():
    digest = hashlib.sha256()
    while True:
        digest.update(tasks.get())
        answers.put(digest.hexdigest()[:12])
def repeat(name, work):
    try:
        expected = work()
        while (found := work()) == expected:
            rounds[name] += 1
            threading.Event().wait(0.002)
    except Exception as error:
        found = error
    wrong.append((name, found))
COUNT = "with recursive n(i) as (select 1 union all select i + 1 from n limit 20000) "
fixed, still = table.clone(), frame.copy()
threading.Thread(target=serve).start()
for name, work in {
    "polars": lambda: fixed.sort("v", "k").group_by("k").sum().sort("k").rows(),
    "pandas": lambda: still.groupby("k").v.sum().tolist(),
    "sqlite": lambda: memory.execute(COUNT + "select sum(i) from n").fetchall(),
}.items():
    rounds[name] = 0
    threading.Thread(target=repeat, args=(name, work)).start()
"""
STEP = """
before = dict(rounds)
frame["v"] = (frame.v * 7 + numbers.integers(0, 99, len(frame)) + random.randrange(9)) % 1000
table = table.with_columns((polars.col("v") * 3 + frame.v.to_numpy()) % 1000)
total = int(frame.groupby("k").v.sum().max()) + table.group_by("k").sum()["v"].max()
for database in (memory, disk):
    database.execute("insert into t values (?, ?)", (next(squares), total))
disk.commit()
journal.write(f"{total}\\n"); tasks.put(b"%d" % total)
while any(rounds[name] < before[name] + 1 for name in rounds) and not wrong:
    threading.Event().wait(0.002)
sums = [db.execute("select sum(link), sum(total) from t").fetchone() for db in (memory, disk)]
print(total, sums, journal.tell(), answers.get(), wrong)
"""


def test_a_chain_matches_a_straight_run(make_executor, tmp_path):
    policy = {"snapshots.dir": str(tmp_path), "limits": {"memory": "2GiB", "timeout": "120s"}}
    executor = make_executor(policy)
    with executor.session() as straight:
        printed(straight, START)
        expected = [printed(straight, STEP) for _ in range(LINKS)]
    assert len(set(expected)) == LINKS and expected[-1].endswith("[]")

    session = executor.session()
    printed(session, START)
    for link in range(LINKS):
        parent = session
        if link % 2:
            snapshot = parent.snapshot().id
            session = executor.session(snapshot=snapshot, reseed=False)
            executor.delete_snapshot(snapshot)
        else:
            (session,) = parent.fork(reseed=False)
        parent.close()
        assert not session.warnings, link
        if link % 3 == 0:
            assert session.run(STEP + "1 / 0", atomic=True).rolled_back
        assert printed(session, STEP) == expected[link], link
