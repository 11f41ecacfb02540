"""Helpers for tests of sessions."""

import time


def printed(session, code, language="python", **options):
    result = session.run(code, language, **options)
    assert result.ok and not result.state_lost, result
    return result.stdout.strip()


def eventually(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def check_pools(session):
    """A function from a step reaches a default pool, and any other pool says why it can't."""
    printed(session, "import concurrent.futures as cf, multiprocessing as mp\ndef f(n): return -n")
    for pool in ("mp.Pool(2)", "cf.ProcessPoolExecutor(2)"):
        assert printed(session, f"with {pool} as p: print(*p.map(f, [1, 2]))") == "-1 -2"
    printed(session, "mp.set_start_method('spawn', force=True)")
    for code in (
        "with mp.Pool(1) as p: print(p.map(abs, [-1])); p.map(f, [1])",
        "mp.Pool(1, f, [1])",
        "mp.Process(target=f, args=[1]).start()",
    ):
        result = session.run(code)
        assert result.status == "error" and "f was defined in a step" in result.stderr, result
        assert result.stdout == ("[1]\n" if "print" in code else "")
