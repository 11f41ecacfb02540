"""The libraries that keep threads of their own work after a rollback, and in a fork."""

import pytest

from support.states import State
from support.steps import printed

POLICY = {"limits": {"memory": "2GiB", "timeout": "60s", "processes": 256}}
# Whatever the machine has, there are threads to lose.
ENV = dict.fromkeys(("POLARS_MAX_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "3")
TEAM = b"""
int team(void) {
    int n = 0;
#pragma omp parallel num_threads(3) reduction(+ : n)
    n++;
    return n;
}"""
LIBRARIES = State(
    """
import ctypes, duckdb, numpy, polars, pyarrow.dataset, pyarrow.parquet, threading
frame = polars.DataFrame({"k": numpy.arange(200_000) % 7, "v": numpy.arange(200_000)})
frame.write_parquet("frame.parquet", row_group_size=20_000)
duck = duckdb.connect(config={"threads": 3})
duck.execute("create table t as select range % 7 k, range v from range(200000)")
square = numpy.ones((300, 300))
total, by_key = polars.col("v").sum(), "select sum(v) s from t group by k"
read = lambda: pyarrow.parquet.read_table("frame.parquet")
WORK = {
    "polars": lambda: frame.group_by("k").agg(total)["v"].sum(),
    "tokio": lambda: polars.scan_parquet("frame.parquet").select(total).collect().item(),
    "duckdb": lambda: duck.cursor().execute(f"select sum(s) from ({by_key})").fetchone()[0],
    "pyarrow": lambda: sum(read().group_by("k").aggregate([("v", "sum")])["v_sum"].to_pylist()),
    "openblas": lambda: int((square @ square).sum()),
    "openmp": lambda: ctypes.CDLL("./team.so").team(),
}
expected = {name: work() for name, work in WORK.items()}
wrong, rounds = [], {}
""",
    "[work() for work in WORK.values()]; frame = None; duck.execute('drop table t')",
    """
before = dict(rounds)
while any(rounds[name] < before[name] + 1 for name in rounds) and not wrong:
    threading.Event().wait(0.005)
print(*(work() for work in WORK.values()), wrong)
""",
    "19999900000 19999900000 19999900000 19999900000 27000000 3 []",
)
KEEP_BUSY = """
def repeat(name):
    try:
        while (found := WORK[name]()) == expected[name]:
            rounds[name] += 1
    except Exception as error:
        found = error
    wrong.append((name, found))
for name in WORK:
    rounds[name] = 0
    threading.Thread(target=repeat, args=[name]).start()
"""
JOBLIB = (
    "print(joblib.Parallel(2)(joblib.delayed(numpy.sum)(big) for _ in range(2)) == [2**18] * 2)"
)


@pytest.fixture
def session(make_executor):
    with make_executor(POLICY).session(env=ENV) as opened:
        yield opened


@pytest.fixture(params=["idle", "busy"])
def with_libraries(request, session):
    build = "gcc -fopenmp -shared -fPIC team.c -o team.so"
    printed(session, build, "bash", files={"team.c": TEAM})
    printed(session, LIBRARIES.make + (KEEP_BUSY if request.param == "busy" else ""))
    return session


def test_libraries_work_after_each_rollback(with_libraries):
    session = with_libraries
    mark = session.checkpoint()
    for _ in range(2):
        assert session.run(LIBRARIES.spoil + "; 1 / 0", atomic=True).rolled_back
        assert printed(session, LIBRARIES.look) == LIBRARIES.seen
        session.rollback(mark)
        assert printed(session, LIBRARIES.look) == LIBRARIES.seen


def test_libraries_work_in_forks_of_forks(with_libraries):
    session = with_libraries
    for _ in range(2):
        (fork,) = session.fork(1)
        session.close()
        session = fork
        assert printed(session, LIBRARIES.look) == LIBRARIES.seen
    assert session.run(LIBRARIES.spoil + "; 1 / 0", atomic=True).rolled_back
    assert printed(session, LIBRARIES.look) == LIBRARIES.seen


def test_joblib_works_after_a_rollback_and_in_a_fork(session):
    printed(session, "import joblib, numpy, time; big = numpy.ones(2**18)")
    assert printed(session, JOBLIB) == "True"
    stuck = "joblib.Parallel(2)(joblib.delayed(time.sleep)(99) for _ in range(4))"
    assert session.run(stuck, atomic=True, timeout=0.5).rolled_back
    result = session.run(JOBLIB)
    assert (result.stdout, result.stderr) == ("True\n", "")
    result = session.fork(1)[0].run(JOBLIB)
    assert (result.stdout, result.stderr) == ("True\n", "")
