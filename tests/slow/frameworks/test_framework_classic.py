"""AG2 Classic and AutoGen 0.2: this file runs once with each."""

from pathlib import Path

import pytest
from autogen import ConversableAgent
from autogen.coding import CodeBlock, CodeExecutor, LocalCommandLineCodeExecutor

from fumehood.autogen_classic import FumehoodCodeExecutor


def execute(executor, *blocks):
    return executor.execute_code_blocks(
        [CodeBlock(language=tag, code=code) for tag, code in blocks]
    )


def add(a: int, b: int) -> int:
    """Adds."""
    return a + b


def test_the_snippet(snippet):
    assert snippet("AG2 Classic and AutoGen 0.2").endswith("Code output: 42\n")


def test_a_conversation(where, secret):
    replies = iter(
        [
            "```sh\necho 42 > n\n```\n```python\nprint(open('n').read())\n```",
            f"```python\nprint(open({str(secret)!r}).read())\n```",
            "Done.",
        ]
    )
    coder = ConversableAgent("coder", human_input_mode="NEVER")
    coder.register_reply([ConversableAgent], lambda *_, **__: (True, next(replies)))
    executor = FumehoodCodeExecutor(**where)
    assert isinstance(executor, CodeExecutor)
    runner = ConversableAgent(
        "runner", human_input_mode="NEVER", code_execution_config={"executor": executor}
    )
    history = runner.initiate_chat(coder, message="Go.", max_turns=3, silent=True).chat_history
    assert "Code output: 42" in history[2]["content"]
    assert "exitcode: 1" in history[4]["content"] and "canary" not in history[4]["content"]


@pytest.mark.parametrize(
    "blocks",
    [
        [
            ("Python", "import sys; print(1); print(2, file=sys.stderr)"),
            ("sh", "exit 3"),
            ("sh", "ls"),
        ],
        [("html", "<!-- filename: page.html -->\n<p>"), ("css", "/* filename: a.css */\np {}")],
        [("javascript", "// filename: a.js\nconsole.log(1)"), ("bash", "# filename: b\necho 1")],
        [("python", "# filename: ../out.py\npass")],
        [("rust", "")],
    ],
)
def test_it_answers_as_the_frameworks_own_executor_does(tmp_path, where, blocks):
    arguments = (10, None, tmp_path / "work", [], "functions", {"bash": False})
    ours = execute(FumehoodCodeExecutor(*arguments, **where), *blocks)
    assert ours.code_file is None or Path(ours.code_file).read_text() == blocks[0][1]
    theirs = execute(LocalCommandLineCodeExecutor(*arguments), *blocks)
    assert (ours.exit_code, ours.output) == (theirs.exit_code, theirs.output)
    assert (ours.code_file is None) == (theirs.code_file is None)


def test_javascript_runs_when_its_policy_says_so():
    executor = FumehoodCodeExecutor(execution_policies={"javascript": True})
    assert execute(executor, ("javascript", "console.log(6 * 7)")).output == "42\n"


def test_the_defaults_are_mended():
    Path(".env").write_text("canary")
    executor = FumehoodCodeExecutor()
    result = execute(executor, ("sh", "# Look around\nrm -rf build; cat .env"))
    assert "No such file" in result.output and Path(result.code_file).name.startswith("tmp_code_")
    assert "canary" in execute(LocalCommandLineCodeExecutor(), ("sh", "cat .env")).output
    executor.stop()
    assert not Path(result.code_file).exists()


def test_functions():
    ours, theirs = (
        FumehoodCodeExecutor(functions=[add]),
        LocalCommandLineCodeExecutor(functions=[add]),
    )
    assert ours.format_functions_for_prompt() == theirs.format_functions_for_prompt()
    assert execute(ours, ("python", "from functions import add; print(add(1, 2))")).output == "3\n"


def test_policy_and_agent_id_are_passed_on(server):
    executor = FumehoodCodeExecutor(profile="strict", agent_id="classic", **server.options)
    assert execute(executor, ("python", "import os")).exit_code == 126
    assert server.records()[-1]["agent_id"] == "classic"


def test_a_plotly_figure_is_saved_and_named(where):
    executor = FumehoodCodeExecutor(**where)
    code = "import plotly.graph_objects as go; go.Figure(go.Bar(y=[4711])).show()"
    output = execute(executor, ("python", code)).output
    (page,) = executor.work_dir.glob("*.html")
    assert output == f"Figure saved to {page.name}\n" and "4711" in page.read_text()
