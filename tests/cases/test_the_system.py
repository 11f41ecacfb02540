"""What programs ask of the system around them."""

import pytest


def test_a_login_shell(make_executor):
    result = make_executor().run("bash -lc 'echo in'", "sh")
    assert (result.stdout, result.stderr) == ("in\n", "")


def test_the_profile_stays_private(make_executor):
    result = make_executor().run("cat /etc/profile", "sh")
    assert (result.stdout, [denial.kind for denial in result.denials]) == ("", ["read"])


def test_owners_have_names(run_either, level):
    result = run_either("from pathlib import Path\nprint(Path('/usr').owner())")
    assert result.stdout in ("root\n", "nobody\n"), result


@pytest.mark.needs_level("namespaces")
def test_so_have_groups(run_either):
    code = "from pathlib import Path\nprint(Path('/usr').group())"
    assert run_either(code, policy={"isolation": "namespaces"}).stdout in ("root\n", "nogroup\n")


def test_the_policy_has_the_last_word_on_sizing(run_either):
    code = "import os; print(os.environ['GOMEMLIMIT'], os.environ['NODE_OPTIONS'])"
    policy = {"limits.memory": "400MiB", "env": {"NODE_OPTIONS": "--no-warnings"}}
    assert run_either(code, policy=policy).stdout == "300MiB --no-warnings\n"
