"""A step's peak_memory_bytes is its own, with cgroups and without."""

import pytest

from support import faults, hosts

CLIENT = """
import fumehood, json, sys
level, python = sys.argv[1:]
hold = "len(b'a' * ({} << 20))".format
with fumehood.Executor(policy={"isolation": level, "python": python}).session() as session:
    steps = [session.run(hold(size)) for size in (200, 0, 60)]
    steps += [session.exec([python, "-c", hold(size)]) for size in (0, 60)]
    steps += [session.run(hold(size), filename="a.py") for size in (0, 60)]
assert all(step.ok for step in steps), steps
print(*(step.usage.peak_memory_bytes >> 20 for step in steps))
"""


@pytest.mark.parametrize("traits", [(), ("no-cgroups", "user")], ids=["host", "no cgroups"])
def test_a_step_is_not_given_an_earlier_ones_peak(traits, level):
    with hosts.staged(hosts.Host(traits)) as stage:
        faults.install_client(stage)
        done = stage.call(hosts.PYTHON, "-c", CLIENT, level, hosts.PYTHON)
    assert done.returncode == 0, done.stderr
    first, *later = map(int, done.stdout.split())
    assert first >= 200
    assert all(0 < small < 50 for small in later[::2]), later
    assert all(60 <= middling < 120 for middling in later[1::2]), later
