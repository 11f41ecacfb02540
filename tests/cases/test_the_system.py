"""What programs ask of the system around them."""

import pytest


def test_a_login_shell(make_executor):
    result = make_executor().run("bash -lc 'echo in'", "sh")
    assert (result.stdout, result.stderr) == ("in\n", "")


def test_the_profile_stays_private(make_executor):
    result = make_executor().run("cat /etc/profile", "sh")
    assert (result.stdout, [denial.kind for denial in result.denials]) == ("", ["read"])


@pytest.mark.needs_level("namespaces")
def test_owners_that_the_sandbox_does_not_map_have_names(run_either):
    code = "from pathlib import Path\nprint(Path('/usr').owner(), Path('/usr').group())"
    result = run_either(code, policy={"isolation": "namespaces"})
    assert result.stdout in ("root root\n", "nobody nogroup\n"), result


def test_the_policy_has_the_last_word_on_sizing(run_either):
    code = "import os; print(os.environ['GOMEMLIMIT'], os.environ['NODE_OPTIONS'])"
    policy = {"limits.memory": "400MiB", "env": {"NODE_OPTIONS": "--no-warnings"}}
    assert run_either(code, policy=policy).stdout == "300MiB --no-warnings\n"
