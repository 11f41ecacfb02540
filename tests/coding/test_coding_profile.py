"""The coding profile's limits, and the hashes of policies that don't use it."""

import json

import pytest

# As the first release wrote them, with `--audit stdout`.
HASHES = {
    "standard": "5a7c8617606bef586aaa78f5067050c574e20a2780bc4a4fc51f40d0cbffd98d",
    "strict": "599b4db0c14e60b9d751a8b28fe770de05f6b1047c85ce7748af95e4a6c918e3",
}


@pytest.mark.parametrize("profile", HASHES)
def test_a_new_key_leaves_the_hash_of_an_old_policy_alone(cli, profile):
    done = cli("run", "--profile", profile, "--audit", "stdout", "-c", "pass")
    assert json.loads(done.stdout)["policy_hash"] == HASHES[profile]


def test_a_build_has_room_that_standard_lacks(make_executor):
    code = """
import threading
open("large", "wb").truncate(1 << 30)
threading.stack_size(1 << 16)
done = threading.Event()
for _ in range(600):
    threading.Thread(target=done.wait, daemon=True).start()
"""
    assert make_executor().run(code).limit == "file_size"
    result = make_executor(profile="coding").run(code)
    assert result.ok, result
