import subprocess
import sys
from pathlib import Path

import pytest
from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.log import read_eval_log
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.solver import generate, solver, use_tools
from inspect_ai.tool import bash, bash_session, python, text_editor
from inspect_ai.util import SandboxEnvironmentSpec, SandboxUserUnsupportedError, sandbox
from inspect_ai.util._sandbox.self_check import *  # noqa: F403

from fumehood.inspect_ai import FumehoodSandboxConfig, FumehoodSandboxEnvironment, lasting_bash
from support.service import serve_tenant

NEEDS_ANOTHER_USER = {"test_exec_as_user", "test_read_file_as_user", "test_write_file_as_user"}


@pytest.fixture
async def sandbox_env(request, level):
    if request.node.originalname in NEEDS_ANOTHER_USER:
        reason = "it adds a user, and a sandbox has one user and no root"
        mark = pytest.mark.xfail(reason=reason, raises=SandboxUserUnsupportedError, strict=True)
        request.node.add_marker(mark)
    config = FumehoodSandboxConfig(policy={"isolation": level})
    environments = await FumehoodSandboxEnvironment.sample_init("self_check", config, {})
    yield environments["default"]
    await FumehoodSandboxEnvironment.sample_cleanup("self_check", None, environments, False)


def scripted(tool, *earlier, **arguments):
    """Calls one tool, with each of the `earlier` arguments first, and then repeats its answer."""
    calls = [*earlier, arguments]

    def reply(messages, *_):
        last, made = messages[-1], sum(message.role == "tool" for message in messages)
        if made == len(calls):
            output = ModelOutput.from_content(
                "mockllm", last.error.message if last.error else last.text
            )
        else:
            output = ModelOutput.for_tool_call("mockllm", tool, calls[made])
        output.usage = ModelUsage()  # or it would download a tokenizer to count with
        return output

    return get_model("mockllm/model", custom_outputs=reply)


def evaluate(spec, model, samples=None, timeout=None):
    dataset = samples or [Sample("Go.")]
    tools = use_tools(bash(timeout), python(timeout), lasting_bash(timeout))
    task = Task(dataset, solver=[tools, generate()], sandbox=spec)
    (log,) = eval(task, model=model)
    assert log.status == "success", log.error
    return log


def test_the_snippet(snippet):
    model = scripted("bash", command="read a b < n.txt; echo $((a * b))")
    assert snippet("Inspect AI", model).strip() == "42"


def test_it_is_registered_by_entry_point():
    script = (
        "from inspect_ai.util._sandbox.registry import registry_find_sandboxenv as find\n"
        "print(find('fumehood').__name__)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "FumehoodSandboxEnvironment\n", done.stderr


def test_samples_see_their_own_files_and_no_others(where, secret):
    samples = [Sample("Go.", files={f"only-{name}": name}) for name in "ab"]
    code = f"import os; print(os.listdir()); open({str(secret)!r})"
    spec = SandboxEnvironmentSpec("fumehood", FumehoodSandboxConfig(**where))
    log = evaluate(spec, scripted("python", code=code), samples)
    for name, sample in zip("ab", log.samples, strict=True):
        assert (
            f"['only-{name}']" in sample.output.completion and "Error" in sample.output.completion
        )


@pytest.mark.parametrize("spec", ["fumehood", ("fumehood", "fumehood.yaml")])
def test_a_policy_file_applies(spec):
    Path("fumehood.yaml").write_text("env: {NAME: value}\n")
    log = evaluate(spec, scripted("bash", command="echo $NAME"))
    assert log.samples[0].output.completion.strip() == "value"


def test_the_agent_id_is_passed_on_and_the_token_is_not_logged(server):
    config = FumehoodSandboxConfig(agent_id="inspect", **server.options)
    log = evaluate(SandboxEnvironmentSpec("fumehood", config), scripted("bash", command="true"))
    assert server.records()[-1]["agent_id"] == "inspect"
    saved = read_eval_log(log.location)
    assert saved.eval.sandbox.config.url == config.url and saved.eval.sandbox.config.token is None
    assert server.options["token"] not in saved.model_dump_json()


@pytest.mark.parametrize("setup", ["echo 42 > n", "#!/usr/bin/env bash\necho 42 > n"])
def test_a_setup_script_and_a_long_timeout(where, setup):
    spec = SandboxEnvironmentSpec("fumehood", FumehoodSandboxConfig(**where))
    sample = Sample("Go.", setup=setup, sandbox=spec)
    log = evaluate(spec, scripted("bash", command="cat n"), [sample], timeout=180)
    assert log.samples[0].output.completion.split()[-1] == "42"


@pytest.mark.parametrize(("tenants", "tools"), [("3s", 180), ("50s", 1)])
def test_the_shorter_timeout_holds_on_a_server(level, tenants, tools):
    with serve_tenant({"isolation": level, "limits": {"timeout": tenants}}) as server:
        spec = SandboxEnvironmentSpec("fumehood", FumehoodSandboxConfig(**server.options))
        model = scripted("bash", command="sleep 25")
        log = evaluate(spec, model, [Sample("Go.", setup="true")], timeout=tools)
    assert "timed out" in log.samples[0].output.completion


def test_the_lasting_shell_is_each_samples_own_and_outlives_a_timeout(where):
    earlier = [{"command": "mkdir a && cd a; WORD=$WORD$(cat ../word)"}, {"command": "sleep 25"}]
    model = scripted("lasting_bash", *earlier, command="echo ${PWD##*/} $WORD; false")
    samples = [Sample("Go.", files={"word": word}) for word in ("plum", "pear")]
    spec = SandboxEnvironmentSpec("fumehood", FumehoodSandboxConfig(**where))
    log = evaluate(spec, model, samples, timeout=2)
    answers = [sample.output.completion for sample in log.samples]
    assert answers == ["a plum\n\nExit code 1", "a pear\n\nExit code 1"]


@pytest.mark.parametrize("where", ["landlock", "remote"], indirect=True)
def test_the_tools_that_inspect_installs_work(where, secret):
    seen = []

    @solver
    def use_them():
        async def solve(state, _):
            top = (await sandbox().exec(["pwd"])).stdout.strip()
            await text_editor()("create", f"{top}/note", file_text="plum\n")
            await bash_session()("type_submit", f"WORD=$(cat note {secret}); echo $WORD > copy")
            waiting = ["sh", "-c", "until [ -s copy ]; do sleep .05; done; cat copy"]
            seen.append((await sandbox().exec_remote(waiting, stream=False)).stdout)
            return state

        return solve

    spec = SandboxEnvironmentSpec("fumehood", FumehoodSandboxConfig(**where))
    (log,) = eval(Task([Sample("Go.")], solver=use_them(), sandbox=spec), model=scripted("none"))
    assert seen == ["plum\n"], log.error
