"""FumehoodCodeExecutor against the real AutoGen, whose own executor says what is right."""

import asyncio
import copy
import json
import subprocess
import sys
import venv
import warnings
from pathlib import Path

import pytest
from autogen_core import CancellationToken
from autogen_core.code_executor import CodeBlock, CodeExecutor, FunctionWithRequirements
from autogen_ext.code_executors.local import LocalCommandLineCodeExecutor

import fumehood
from fumehood._adapters import folder, workspace
from fumehood.autogen import FumehoodCodeExecutor, FumehoodSessionExecutor
from support.service import serve_tenant, wait_for
from support.tls import behind_tls

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


def execute(executor, *blocks, token=None):
    """Each block is Python, or (language, code)."""
    pairs = [("python", block) if isinstance(block, str) else block for block in blocks]
    code_blocks = [CodeBlock(code, language) for language, code in pairs]
    return asyncio.run(executor.execute_code_blocks(code_blocks, token or CancellationToken()))


def upstream(**arguments):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return LocalCommandLineCodeExecutor(**arguments)


def add(a: int, b: int) -> int:
    """Adds."""
    return a + b


@pytest.fixture(scope="module")
def server():
    with serve_tenant() as running:
        yield running


@pytest.fixture(params=["local", "remote"])
def where(request):
    return request.getfixturevalue("server").options if request.param == "remote" else {}


@pytest.fixture
def executor(where, tmp_path):
    made = FumehoodCodeExecutor(work_dir=tmp_path / "work", **where)
    yield made
    asyncio.run(made.stop())


ALIKE = {
    "stderr first": ["import sys; print('out'); print('err', file=sys.stderr)", "print(2)"],
    "stops at a failure": ["print(1)", "raise SystemExit(3)", "print(2)"],
    "letter case": [("Python", "print(1)"), ("PY", "print(2)"), ("Bash", "echo 3")],
    "shells": [("sh", "echo 1"), ("shell", "echo 2; exit 4")],
    "unknown language": ["print(1)", ("Rust", "fn main() {}"), "print(2)"],
    "outside": ["# filename: ../out.py\nprint(1)"],
    "signal": ["import os; os.kill(os.getpid(), 15)"],
    "files stay, variables don't": [
        "x = open('f', 'w').write('a')",
        "print(open('f').read(), 'x' in dir())",
    ],
    "a value is not shown": ["6 * 7"],
    "a module is read anew": [
        ("sh", "echo 'x=1' > m.py"),
        "import m; print(m.x)",
        ("sh", "echo 'x=22' > m.py"),
        "import m; print(m.x)",
    ],
    "the script is in the folder": ["import os; print(os.path.dirname(__file__) == os.getcwd())"],
    "quiet pip": [("bash", "pip() { echo $@; }\npip install x\npip install -qqq y")],
    "nothing": [],
}


@pytest.mark.parametrize("case", ALIKE)
def test_it_answers_as_autogens_own_executor_does(executor, case):
    ours = execute(executor, *ALIKE[case])
    assert not list(executor.work_dir.glob("tmp_code_*"))
    assert ours == execute(upstream(work_dir=executor.work_dir), *ALIKE[case])


@pytest.mark.parametrize(
    ("block", "output"),
    [
        (("bash", "sleep 25 & echo done"), "done\n"),
        (("bash", r"printf '\377'"), "\ufffd"),
        (("bash", "cat; echo end"), "end\n"),
        (("python3", "print(1)"), "1\n"),
        (("", "python = 1\nprint(python)"), "1\n"),
        (("", "python -c 'print(2)'"), "2\n"),
    ],
)
def test_what_is_mended(executor, block, output):
    result = execute(executor, block)
    assert (result.exit_code, result.output) == (0, output)


def test_paths_are_the_same_inside_and_the_rest_is_out_of_reach(tmp_path, level):
    (secret := tmp_path / "secret").write_text("canary")
    code = (
        f"import os, sys; print(os.getcwd(), sys.executable); print(open({str(secret)!r}).read())"
    )
    work = tmp_path / "work"
    result = execute(FumehoodCodeExecutor(work_dir=work, policy={"isolation": level}), code)
    assert f"{work} {sys.executable}\n" in result.output and "canary" not in result.output
    assert result.exit_code == 1 and "filesystem.read" in result.output
    assert "canary" in execute(upstream(work_dir=work), code).output


def test_a_timeout_keeps_the_output(where):
    executor = FumehoodCodeExecutor(timeout=1, **where)
    result = execute(executor, ("sh", "echo a"), ("sh", "echo b; sleep 25"), "print('c')")
    assert (result.exit_code, result.output) == (124, "a\nb\n\nTimeout")


def test_a_timeout_is_for_each_block():
    assert execute(FumehoodCodeExecutor(timeout=1.5), *[("sh", "sleep 0.2")] * 8).exit_code == 0


def test_cancelling_stops_a_block_and_keeps_the_output(tmp_path):
    executor, token = FumehoodCodeExecutor(work_dir=tmp_path), CancellationToken()

    async def main():
        blocks = [CodeBlock("echo so far; : > started; sleep 50", "sh"), CodeBlock("1", "python")]
        running = asyncio.create_task(executor.execute_code_blocks(blocks, token))
        await asyncio.to_thread(wait_for, (tmp_path / "started").exists, "the block")
        token.cancel()
        return await running

    result = asyncio.run(main())
    assert (result.exit_code, result.output) == (125, "so far\n\nCancelled")
    assert execute(executor, "print(1)", token=token).output == "\nCancelled"


def test_named_files_stay_and_their_folders_are_made(executor):
    code = "# filename: sub/a.py\r\nprint(1)"
    result = execute(executor, code, ("sh", "python sub/a.py"))
    assert result.output == "1\n1\n" and result.code_file == str(executor.work_dir / "sub/a.py")
    assert Path(result.code_file).read_bytes() == code.encode()
    assert execute(executor, "# filename: sub\nprint(1)").exit_code == 1


def test_generated_files_go_unless_they_are_to_be_kept(where):
    assert execute(FumehoodCodeExecutor(**where), "pass", ("sh", "ls | wc -l")).output == "1\n"
    executor = FumehoodCodeExecutor(cleanup_temp_files=False, **where)
    assert Path(execute(executor, "pass").code_file).read_text() == "pass"


def test_the_same_block_can_run_twice_at_once(tmp_path):
    executor = FumehoodCodeExecutor(work_dir=tmp_path)

    async def main():
        code = 'sleep 0.1; test -e "$0"'
        return await asyncio.gather(*(executor.execute_code(code, "sh") for _ in range(4)))

    results = asyncio.run(main())
    assert all(result.is_success for result in results) and not list(tmp_path.iterdir())


def test_links_that_the_code_plants_lead_nowhere(tmp_path):
    (canary := tmp_path / "canary").write_text("canary")
    plant = f"ln -s {canary} link.py; ln -s {canary} functions.py; ln -s {tmp_path} up"
    executor = FumehoodCodeExecutor(work_dir=tmp_path / "work", cleanup_temp_files=False)
    swapped = execute(executor, ("sh", f'{plant}; ln -sf {canary} "$0"'))
    assert (swapped.exit_code, swapped.code_file) == (0, None)
    for name in ("link.py", "up/canary"):
        result = execute(executor, f"# filename: {name}\npass")
        assert (result.exit_code, result.output) == (1, "Filename is not in the workspace")
    with pytest.raises(fumehood.InvalidRequestError, match="functions.py"):
        execute(FumehoodCodeExecutor(work_dir=executor.work_dir, functions=[add]), "pass")
    assert canary.read_text() == "canary"


def test_output_is_capped():
    code = "print('head', 'x' * 100_000, 'tail')"
    output = execute(FumehoodCodeExecutor(), code).output
    assert 32_000 < len(output) <= 32_768 and output[:4] + output[-5:] == "headtail\n"
    assert len(execute(FumehoodCodeExecutor(max_output=None), code).output) == 100_011


def test_a_model_is_told_of_a_rejection_and_a_limit():
    executor = FumehoodCodeExecutor(profile="strict")
    rejected = execute(executor, "import os")
    assert (rejected.exit_code, rejected.output) == (126, "\nrejected: import os")
    assert "limits.address_space" in execute(executor, "bytearray(300 << 20)").output
    assert execute(executor, "1 / 0").output.endswith("ZeroDivisionError: division by zero\n")


def test_a_wrong_policy_is_the_callers_error_and_not_the_models(where):
    with pytest.raises(fumehood.InvalidRequestError, match="limts"):
        execute(FumehoodCodeExecutor(policy={"limts": {}}, **where), "pass")


def test_hardening_guides_code_works(tmp_path):
    (policy := tmp_path / "policy.yaml").write_text("env: {NAME: value}\n")
    executor = FumehoodCodeExecutor(allowed_commands=["python3"], policy=policy)
    good = asyncio.run(executor.execute_code("import os; print(os.environ['NAME'])"))
    assert (good.is_success, good.output, good.error) == (True, "value\n", None)
    code = "import subprocess; subprocess.run(['ls'])"
    bad = asyncio.run(executor.execute_code(code))
    assert not bad.is_success and "allowed_commands" in bad.error
    assert asyncio.run(FumehoodCodeExecutor().execute_code(code)).is_success


def test_properties_and_constructor_errors(tmp_path, monkeypatch):
    ours, theirs = (make(functions=[add]) for make in (FumehoodCodeExecutor, upstream))
    for name in ("timeout", "functions_module", "cleanup_temp_files", "SUPPORTED_LANGUAGES"):
        assert getattr(ours, name) == getattr(theirs, name)
    assert ours.format_functions_for_prompt() == theirs.format_functions_for_prompt()
    for wrong in ({"timeout": 0}, {"functions_module": "a b"}):
        with pytest.raises(ValueError) as expected:
            upstream(**wrong)
        with pytest.raises(ValueError, match=str(expected.value)):
            FumehoodCodeExecutor(**wrong)
    monkeypatch.chdir(tmp_path)
    with pytest.warns(DeprecationWarning, match="current directory"):
        FumehoodCodeExecutor(work_dir=".")


def test_the_default_timeout_does_not_lift_a_policys():
    executor = FumehoodCodeExecutor(policy={"limits": {"timeout": "100ms"}})
    assert execute(executor, ("sh", "sleep 25")).exit_code == 124


def test_a_temporary_work_dir_goes_with_stop_and_a_given_one_stays(tmp_path):
    async def use(executor):
        async with executor:
            await executor.execute_code("open('made', 'w')")
            await executor.restart()
            assert (made := executor.work_dir / "made").exists()
        assert (await executor.execute_code("pass")).is_success
        return made.exists()

    assert not asyncio.run(use(FumehoodCodeExecutor()))
    assert asyncio.run(use(FumehoodCodeExecutor(work_dir=tmp_path)))


def test_a_virtual_environment_may_lie_in_the_work_dir(tmp_path):
    builder = venv.EnvBuilder(symlinks=True)
    builder.create(tmp_path / ".venv")
    context = builder.ensure_directories(tmp_path / ".venv")
    executor = FumehoodCodeExecutor(work_dir=tmp_path, virtual_env_context=context)
    code = "import sys; print(sys.prefix)"
    for each in (executor, CodeExecutor.load_component(executor.dump_component())):
        result = execute(each, code, ("sh", f"python -c '{code}'"))
        assert result.output == f"{tmp_path}/.venv\n" * 2


def test_functions_load_inside_the_sandbox(where):
    executor = FumehoodCodeExecutor(functions=[add], functions_module="tools", **where)
    assert execute(executor, "from tools import add; print(add(1, 2))").output == "3\n"
    broken = FunctionWithRequirements.from_str("def f(): pass", global_imports=["no_such_module"])
    with pytest.raises(ValueError, match="Functions failed to load(?s:.*)no_such_module"):
        execute(FumehoodCodeExecutor(functions=[broken], **where), "pass")


def test_a_saved_configuration_reloads_as_ours_with_its_policy(tmp_path):
    policy = {"validator": {"mode": "block", "deny_imports": {"json"}}, "env": {"P": Path("x")}}
    executor = FumehoodCodeExecutor(
        7, tmp_path, policy=policy, allowed_commands=["python3"], agent_id="a", max_output=None
    )
    saved = json.loads(executor.dump_component().model_dump_json())
    loaded = CodeExecutor.load_component(saved)
    assert type(loaded) is FumehoodCodeExecutor
    assert loaded.dump_component() == executor.dump_component()
    assert execute(loaded, "import json").output == "\nrejected: import json"
    saved["config"]["polcy"] = saved["config"].pop("policy")
    with pytest.raises(ValueError, match="polcy"):
        CodeExecutor.load_component(saved)


def test_a_saved_configuration_hides_the_token(server):
    saved = FumehoodCodeExecutor(**server.options).dump_component()
    assert server.options["token"] not in saved.model_dump_json()
    assert execute(CodeExecutor.load_component(saved), "print(1)").output == "1\n"


def test_remote_files_go_both_ways_and_outlast_the_session(server, tmp_path):
    work = tmp_path / "work"
    executor = FumehoodCodeExecutor(work_dir=work, agent_id="analyst", **server.options)
    (tmp_path / "secret").write_text("canary")
    (work / "link").symlink_to(tmp_path / "secret")
    (work / "in.txt").write_text("one")
    code = "test ! -e link; mkdir -p out .git/hooks; cp in.txt out/copy; : > .git/hooks/pre-commit"
    assert execute(executor, ("sh", f"set -e; {code}")).exit_code == 0
    assert (work / "out/copy").read_text() == "one" and not (work / ".git").exists()
    assert server.records()[-1]["agent_id"] == "analyst"
    (work / "in.txt").write_text("changed")
    assert execute(executor, ("sh", "cat in.txt")).output == "changed"
    executor._scripts._place.remote._session.close()  # as if it had expired
    assert execute(executor, ("sh", "cat out/copy")).output == "one"


def test_a_server_can_neither_change_a_venv_here_nor_fill_the_disk(server, tmp_path, monkeypatch):
    monkeypatch.setattr(workspace, "FETCH_MAX", 2500)
    (tmp_path / "env").mkdir()
    (tmp_path / "env/pyvenv.cfg").touch()
    code = "mkdir env; echo > env/evil.pth; truncate -s 1000 x y z"
    executor = FumehoodCodeExecutor(work_dir=tmp_path, **server.options)
    assert execute(executor, ("sh", f"set -e; {code}")).exit_code == 0
    assert not (tmp_path / "env/evil.pth").exists() and len(list(tmp_path.glob("[xyz]"))) == 2


def test_a_model_is_told_of_files_that_do_not_travel(tmp_path, level, monkeypatch):
    monkeypatch.setattr(workspace, "FETCH_MAX", 1 << 20)
    sizes = {"huge.csv": folder.FILE_MAX + 1, "large.csv": 3 << 20}
    for name, size in sizes.items():
        with open(tmp_path / name, "wb") as file:
            file.truncate(size)
    with serve_tenant({"isolation": level, "limits": {"file_size": "2MiB"}}) as server:
        executor = FumehoodCodeExecutor(work_dir=tmp_path, **server.options)
        output = execute(executor, "open('huge.csv')").output
        assert "'huge.csv' was not sent to the sandbox: it is larger than 100 MiB." in output
        assert "'large.csv' was not sent" in output and "limits.file_size" in output
        output = execute(executor, ("sh", "echo >> huge.csv; truncate -s 1500K made")).output
        assert "'huge.csv' was not copied back" in output and "'made' was not copied" in output
        execute(executor, ("sh", "rm huge.csv made"))
        assert {file.name: file.stat().st_size for file in tmp_path.iterdir()} == sizes
        for name in sizes:
            (tmp_path / name).write_text("a")
        assert execute(executor, ("sh", "cat *.csv")).output == "aa"


@pytest.mark.parametrize("kind", [FumehoodCodeExecutor, FumehoodSessionExecutor])
def test_a_private_certificate_authority(server, tmp_path, kind):
    with behind_tls(server, tmp_path) as options:
        executor = kind(**options)
        saved = executor.dump_component()
        assert "ssl_context" not in saved.model_dump_json()
        with pytest.raises(fumehood.UnavailableError, match="CERTIFICATE_VERIFY_FAILED"):
            execute(CodeExecutor.load_component(saved), "pass")
        saved.config["ssl_context"] = options["ssl_context"]
        for each in (copy.deepcopy(executor), CodeExecutor.load_component(saved)):
            assert execute(each, "print(1)").output == "1\n"
            asyncio.run(each.stop())
    assert kind.component_config_schema.model_json_schema()


PLOT = "import matplotlib.pyplot as plt; plt.plot([1, 2]); "


def test_a_shown_figure_is_saved_and_named(tmp_path, level):
    executor = FumehoodCodeExecutor(work_dir=tmp_path, policy={"isolation": level})
    assert execute(executor, PLOT + "plt.savefig('own.svg')").output == ""
    output = execute(executor, PLOT + "plt.show(); print('a', end='')").output
    (figure,) = tmp_path.glob("*.png")
    assert output == f"a\nFigure saved to {figure.name}\n"
    assert figure.read_bytes().startswith(b"\x89PNG")


def test_remote_blocks_are_validated(server):
    executor = FumehoodCodeExecutor(profile="strict", **server.options)
    assert execute(executor, "print(1)", "import os").output == "1\n\nrejected: import os"


def test_the_team_example():
    done = subprocess.run(
        [sys.executable, EXAMPLES / "autogen_team.py"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "76127" in done.stdout and "filesystem.read" in done.stdout
    assert "not for the model" not in done.stdout
