"""`limits=` on run, exec and map."""

import json

import pytest

import fumehood
from support.service import serve_tenant, wait_for

MIB = 2**20
HOG = "data = bytearray(96 * 2**20); import time; time.sleep(0.3)"
RLIMITS = """
import json, resource
names = "NOFILE", "FSIZE", "STACK", "CPU", "AS"
print(json.dumps({n: resource.getrlimit(getattr(resource, f"RLIMIT_{n}"))[0] for n in names}))
"""


def test_a_calls_limit_holds_for_that_call_alone(run_either, make_executor):
    executor = make_executor()
    result = run_either(HOG.replace("0.3", "20"), executor, limits={"memory": "48MiB"})
    assert (result.status, result.limit) == ("limit", "memory")
    assert "48MiB" in result.message
    assert run_either("bytearray(96 * 2**20)", executor).ok


def test_rlimits_are_exactly_the_calls(run_either):
    limits = {"open_files": 77, "file_size": "3MiB", "cpu_time": "9s", "address_space": "3GiB"}
    found = json.loads(run_either(RLIMITS, limits=limits).stdout)
    assert [found[name] for name in ("NOFILE", "FSIZE", "CPU", "AS")] == [
        77,
        3 * MIB,
        9,
        3072 * MIB,
    ]


@pytest.mark.parametrize(
    ("limits", "script", "ending"),
    [
        ({"timeout": "50ms"}, "sleep 20", ("timeout", None)),
        ({"cpu_time": "50ms"}, "while :; do :; done", ("limit", "cpu_time")),
        ({"disk": "1MiB"}, "head -c 8000000 /dev/zero >big && sleep 20", ("limit", "disk")),
        (
            {"processes": 3},
            "for n in 1 2 3 4 5 6; do sleep 20 & done; wait",
            ("limit", "processes"),
        ),
    ],
)
def test_each_kind_of_limit_ends_a_command(make_executor, limits, script, ending):
    result = make_executor().exec(["sh", "-c", script], limits=limits)
    assert (result.status, result.limit) == ending


def test_a_local_call_may_raise_or_lift_its_executors_limits(make_executor):
    executor = make_executor({"limits": {"memory": "48MiB", "output": 100}})
    code = "bytearray(96 * 2**20); print('x' * 500)"
    raised = executor.run(code, limits={"memory": "256MiB", "output": "1KiB"})
    assert (raised.ok, raised.truncated) == (True, False)
    lifted = executor.run(code, limits={"memory": "unlimited"})
    assert (lifted.ok, lifted.truncated) == (True, True)
    assert (
        lifted.isolation.layers["memory"].state == "none" != raised.isolation.layers["memory"].state
    )


def test_a_limit_holds_where_the_policy_has_none(make_executor):
    executor = make_executor({"limits": {"memory": "unlimited"}})
    result = executor.run(HOG.replace("0.3", "20"), limits={"memory": "48MiB"})
    assert (result.limit, result.isolation.layers["memory"].state != "none") == ("memory", True)


def test_runtimes_are_told_the_calls_memory(run_either):
    code = "import os; print(os.environ['GOMEMLIMIT'], 'JAVA_TOOL_OPTIONS' in os.environ)"
    result = run_either(code, policy={"limits": {"memory": "256MiB"}}, limits={"memory": "1GiB"})
    assert result.stdout == "768MiB False\n"


def test_a_calls_stack_has_room_and_becomes_warm(make_executor):
    executor = make_executor()
    # Some 150 MiB of the main stack, without the interpreter's own check on its depth.
    code = """
import ctypes, resource
size = resource.getrlimit(resource.RLIMIT_STACK)[0]
top = ctypes.c_void_p.in_dll(ctypes.CDLL(None), "__libc_stack_end").value
ctypes.memset(top - 150 * 2**20, 0, 1)
print(size)
"""
    limits = {"stack": "200MiB"}
    wait_for(lambda: executor.run("pass", limits=limits).isolation.warm, "a template")
    for mib in 200, 180:
        result = executor.run(code, limits={"stack": f"{mib}MiB"})
        assert (result.stdout, result.isolation.warm) == (f"{mib * MIB}\n", True), result
    overflow = executor.run(code, limits={"stack": "140MiB"})
    assert (overflow.signal, "limits.stack (140MiB)" in overflow.message) == (11, True)


@pytest.mark.parametrize(
    ("limits", "cause"),
    [
        ({"memroy": "1GiB"}, "limits.memory"),
        ({"memory": "plenty"}, "limits.memory"),
        ({"memory": 0}, "limits.memory"),
        ("64MiB", "'limits' must be an object"),
    ],
)
def test_wrong_limits_are_refused(limits, cause):
    with pytest.raises(fumehood.InvalidRequestError, match=cause):
        fumehood.run("pass", limits=limits)


def test_a_step_takes_no_limits():
    with fumehood.Executor().session() as session:
        with pytest.raises(fumehood.InvalidRequestError, match="for a single run"):
            session.run("pass", limits={"memory": "1GiB"})


def test_against_a_server_they_only_tighten_and_the_record_tells_them_apart():
    with serve_tenant({"limits": {"memory": "128MiB", "stack": "16MiB"}}) as service:
        executor = service.executor(policy={"limits": {"memory": "64MiB"}})
        for key, value in ("memory", "129MiB"), ("stack", "unlimited"), ("timeout", "1h"):
            with pytest.raises(fumehood.ForbiddenError, match=f"limits.{key}: this would loosen"):
                executor.run("pass", limits={key: value})
        assert executor.run("bytearray(80 * 2**20)", limits={"memory": "128MiB"}).ok
        assert service.executor().run("pass").ok
        assert executor.run("pass").ok
        same, tenants, tighter = (each["policy_hash"] for each in service.records())
        assert same == tenants != tighter
