"""limits.stack."""

import pytest

SIZES = """
import ctypes, resource
libc, attributes, size = ctypes.CDLL(None), ctypes.create_string_buffer(256), ctypes.c_size_t()
libc.pthread_getattr_default_np(attributes)
libc.pthread_attr_getstacksize(attributes, ctypes.byref(size))
print(*resource.getrlimit(resource.RLIMIT_STACK), size.value)
"""


def test_it_sizes_the_main_stack_and_each_threads(run_either):
    for mib in (64, 2):
        result = run_either(SIZES, policy={"limits": {"stack": f"{mib}MiB"}})
        assert result.stdout.split() == [str(mib << 20)] * 3


@pytest.mark.parametrize(("stack", "signal"), [("256KiB", 11), ("256MiB", None)])
def test_deep_recursion_needs_it(make_executor, stack, signal):
    script = "f() { (($1)) && f $(($1 - 1)); }; f 600; true"
    result = make_executor(policy={"limits": {"stack": stack}}).exec(["bash", "-c", script])
    assert (result.signal, result.ok) == (signal, signal is None)
    assert result.ok or f"limits.stack ({stack})" in result.message


def test_without_it_a_program_may_raise_its_own(make_executor):
    assert make_executor().exec(["sh", "-c", "ulimit -s 65536"]).ok
    limited = make_executor(policy={"limits": {"stack": "8MiB"}})
    assert not limited.exec(["sh", "-c", "ulimit -s 65536"]).ok
