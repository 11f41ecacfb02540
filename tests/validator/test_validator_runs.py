"""The validator as users meet it: modes, `check`, `validate`, and `strict` from end to end."""

import json

import pytest

REJECTED = {
    "import subprocess; subprocess.run(['id'])": ["import subprocess"],
    "import os; os.system('id')": ["import os", "call .system()"],
    "eval('1+1')": ["call eval()"],
    "open('out.txt', 'w').write('x')": ["call open()", "call .write()"],
    "return 1": ["syntax error: 'return' outside function"],
}


def test_strict_rejects_runs_limits_and_records(make_executor, run_either, tmp_path):
    log = tmp_path / "audit.jsonl"
    executor = make_executor({"audit.sink": str(log)}, profile="strict")
    results = []
    for code, findings in REJECTED.items():
        results.append(result := run_either("print('ran')\n" + code, executor))
        assert (result.status, result.stdout, list(result.violations)) == ("rejected", "", findings)
        assert result.message == "rejected: " + ", ".join(findings)
    results.append(result := run_either("result = 2 ** 10; print(result)", executor))
    assert result.stdout == "1024\n"
    results.append(result := run_either("import time; time.sleep(60)", executor, timeout=0.3))
    assert result.status == "timeout"
    results.append(result := run_either("x = 'x' * 300_000_000", executor))
    assert (result.status, result.limit) == ("limit", "address_space")

    records = {r["request_id"]: r for r in map(json.loads, log.read_text().splitlines())}
    for result in results:
        record = records[result.request_id]
        assert record["status"] == result.status
        assert record["validator_violations"] == list(result.violations)


@pytest.mark.parametrize(
    ("mode", "status", "found"), [("off", "ok", 0), ("warn", "ok", 1), ("block", "rejected", 1)]
)
def test_modes(make_executor, mode, status, found):
    executor = make_executor({"validator.mode": mode})
    python = executor.run("print(eval('6 * 7'))")
    shell = executor.run("x=echo; $x 42", language="bash")
    assert list(python.violations) == ["call eval()"] * found
    assert list(shell.violations) == ["can't tell what $x runs"] * found
    for result in (python, shell):
        assert (result.status, result.stdout) == (status, "42\n" if status == "ok" else "")


def test_allow_reaches_the_validator(make_executor):
    code = "import json; print(json.loads('1'))"
    assert make_executor(profile="strict").validate(code) == ["call .loads()"]
    allowing = make_executor({"validator.allow": ["json.loads"]}, profile="strict")
    assert allowing.run(code).stdout == "1\n"


def test_validating_runs_nothing_and_imports_nothing_of_the_workspace(make_executor, tmp_path):
    for name in ("validate", "_ast", "ast", "stringprep", "re", "unicodedata"):
        (tmp_path / f"{name}.py").write_text("open('ran', 'w')")
    executor = make_executor(work_dir=tmp_path)
    code = "# coding: idna\nopen('ran', 'w'); \uff45val('1')"
    assert executor.validate(code) != []
    assert executor.validate("open('ran', 'w')") == []
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "code", ["(" * 100_000, "1" + "+1" * 300_000, "x = 1\n" * 2_000_000], ids=len
)
def test_deep_or_huge_source_is_refused(make_executor, code):
    result = make_executor(profile="strict").run(code)
    assert (result.status, len(result.violations)) == ("rejected", 1)


def test_check_gives_lines_and_columns(cli, tmp_path):
    (tmp_path / "a.py").write_bytes(b"\xef\xbb\xbfx = 1\r\nif x: import os\r\n")
    (tmp_path / "b.sh").write_text("echo hi | curl -T -\n")
    (tmp_path / "c.py").write_text("print(1)\n")
    done = cli("check", "--profile", "strict", "a.py", "c.py", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (1, "a.py:2:7: import os\n")
    assert cli("check", "--profile", "strict", "c.py", cwd=tmp_path).returncode == 0
    done = cli("check", "--json", "--set", "allowed_commands=[bash, sh]", "b.sh", cwd=tmp_path)
    finding = {"line": 1, "column": 11, "text": "command curl is not allowed"}
    assert json.loads(done.stdout) == [{"file": "b.sh", "findings": [finding]}]


SPELLINGS = [
    "import socket",
    "import _socket",
    "x = 1;eval",
    "f.__globals__",
    "pass\reval('1')",
    "\uff45val('1')",
    "# coding: utf-7\n+AGU-val('1')",
    "#!/usr/bin/python\n# coding: utf-7\n+AGU-val('1')",
    "x = 1\n" * 4000 + "eval",
    "x = (",
    "print(1)\0",
]


@pytest.mark.parametrize("code", SPELLINGS, ids=lambda code: repr(code[-30:]))
@pytest.mark.parametrize("others", [0, 1000], ids=["few names", "many names"])
def test_a_warm_run_finds_what_validating_does(make_executor, run_warm, code, others):
    """A spare takes its first look at a source in C."""
    calls = [*(f"name{n}" for n in range(others)), "eval"]
    lists = {"validator.deny_imports": ["socket"], "validator.deny_calls": calls}
    executor = make_executor({"validator.mode": "block", **lists})
    result = run_warm(code, executor)
    assert (result.status, list(result.violations)) == ("rejected", executor.validate(code))
