"""Help, and wrong calls."""

import importlib.util
import re
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="module")
def generator():
    spec = importlib.util.spec_from_file_location("share_generate", ROOT / "share/generate.py")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def test_version(cli):
    version = re.search(r"fumehood VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[1]
    assert cli("--version").stdout == f"fumehood {version}\n"


def test_every_command_has_help_with_examples(cli, binary, generator):
    commands = generator.read_commands(binary)
    assert {"run", "exec", "check", "policy", "audit query"} < {each.name for each in commands}
    for command in commands:
        assert command.usage.startswith(f"fumehood {command.name}")
        assert any(command.about), command.name
        assert command.examples or command.children, command.name
    assert cli("help", "run").stdout == cli("run", "-h").stdout == cli("run", "--help").stdout
    assert cli("help", "audit", "query").stdout == cli("audit", "query", "-h").stdout
    assert cli("help", "help").stdout == cli("help", "-h").stdout == cli("--help").stdout


def test_the_examples_use_options_that_exist(binary, generator):
    for command in generator.read_commands(binary):
        known = {name for flag in command.flags + command.policy_flags for name in flag.spellings}
        for example in command.examples:
            call = re.split(r" -- | \| ", example.partition(f"fumehood {command.name}")[2])[0]
            assert command.children or set(re.findall(r" (--[\w-]+)", call)) <= known, example


def test_the_man_page_completions_and_key_table_are_current(binary, generator):
    for path, text in generator.generate(binary).items():
        assert path.read_text() == text, f"{path.name} is out of date: run `make reference`"


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ("", "Usage: fumehood COMMAND"),
        ("rnu", "did you mean 'run'?"),
        ("--json run", "the command comes before --json"),
        ("run", "nothing to run"),
        ("run --memroy 1g -c {code}", "unknown option --memroy; did you mean --memory?"),
        ("run -timeout 1 -c {code}", "did you mean --timeout?"),
        ("run --memor 1g -c {code}", "unknown option --memor; did you mean --memory?"),
        ("run -c {code} --time", "unknown option --time"),
        ("run --allow=x -c {code}", "unknown option --allow"),
        ("run --hel", "unknown option --hel"),
        ("audit alerts -fh", "-f takes no value"),
        ("audit alerts --repeats=x", "--repeats: 'x' is not a whole number"),
        ("run -c", "-c needs a value: CODE"),
        ("run -x -c {code}", "unknown option -x"),
        ("run -c {code} --timeout", "--timeout needs a value"),
        ("run --json=yes -c {code}", "--json takes no value"),
        ("run --memory lots -c {code}", "'lots' is not a size"),
        ("run --set limits.memory -c {code}", "is not KEY=VALUE"),
        ("run -c {code} extra", "arguments follow --"),
        ("run missing.py", "cannot read missing.py: No such file"),
        ("run .", "Is a directory"),
        ("run {code}", "code follows -c"),
        ("run /dev/zero", "larger than 16MiB"),
        ("run /bin/sh", "use 'fumehood exec'"),
        ("run -l cobol -c {code}", "cobol"),
        ("run --python /no/such/python -c {code}", "/no/such/python"),
        ("run --work-dir /dev/null/x -c {code}", "/dev/null/x"),
        ("run --read /no/such/data -c {code}", "/no/such/data"),
        ("run --output-dir /dev/null/x -c {code}", "--output-dir"),
        ("exec", "nothing to run"),
        ("check", "give the files"),
        ("policy extra", "unexpected argument 'extra'"),
    ],
)
def test_a_wrong_call_names_the_cause_and_runs_nothing(cli, tmp_path, call, cause):
    done = cli(*call.format(code="print('ran')").split(), cwd=tmp_path)
    assert (done.returncode, done.stdout) == (125, "")
    assert cause in done.stderr


def test_our_messages_cannot_move_the_cursor(cli):
    assert "\\x1b[2J" in cli("run", "\x1b[2J.py").stderr


@pytest.mark.parametrize(
    "call", ["--help", "policy", "policy --json", "run -c print(1)", "doctor --python /none"]
)
def test_output_that_cannot_be_written_is_our_failure(cli, call):
    with open("/dev/full", "w") as full:
        done = cli(*call.split(), stdout=full)
    assert done.returncode == 125
    assert re.search("cannot (write|print).*(No space|write error)", done.stderr)
