import os

import pytest
from deepagents import create_deep_agent
from deepagents.backends.sandbox import BaseSandbox
from deepagents.middleware.summarization import SummarizationMiddleware
from langchain.agents import create_agent
from langchain_core.language_models.fake_chat_models import FakeMessagesListChatModel
from langchain_core.messages import AIMessage, HumanMessage
from langchain_tests.integration_tests import SandboxIntegrationTests

from fumehood.deepagents import FumehoodSandbox


class Scripted(FakeMessagesListChatModel):
    """Makes its tool calls, and then repeats the last tool's answer."""

    def bind_tools(self, *_, **__):
        return self

    def _generate(self, messages, *args, **kwargs):
        self.responses[-1].content = messages[-1].content
        return super()._generate(messages, *args, **kwargs)


def scripted(*calls):
    turns = [
        AIMessage("", tool_calls=[{"name": name, "args": args, "id": str(number)}])
        for number, (name, args) in enumerate(calls)
    ]
    return Scripted(responses=[*turns, AIMessage("")])


# These expect what deepagents' own BaseSandbox no longer does. The test after the suite checks what
# its protocol says today.
RELATIVE = "it expects relative paths, which would slip past deepagents' permission rules"
OUTDATED = {
    "test_glob": RELATIVE,
    "test_glob_basic_pattern": RELATIVE,
    "test_glob_hidden_files_explicitly": RELATIVE,
    "test_glob_with_character_class": RELATIVE,
    "test_glob_with_question_mark": RELATIVE,
    "test_glob_with_directories": "it expects folders, and deepagents' glob gives only files",
    "test_write_existing_file_fails": "deepagents' write replaces a file that exists",
}


@pytest.fixture(autouse=True)
def mark_outdated(request):
    if reason := OUTDATED.get(request.node.originalname):
        assert FumehoodSandbox.write.__wrapped__ is BaseSandbox.write
        assert FumehoodSandbox.glob.__wrapped__ is BaseSandbox.glob
        request.applymarker(pytest.mark.xfail(reason=reason, raises=AssertionError, strict=True))


class TestConformance(SandboxIntegrationTests):
    @pytest.fixture(scope="class", params=["namespaces", "landlock"])
    @classmethod
    def sandbox(cls, request):
        level = request.param
        options = {"policy": {"isolation": level}, "lasting_shell": level == "landlock"}
        with FumehoodSandbox(max_output=None, **options) as sandbox:
            yield sandbox


def test_glob_and_write_as_the_protocol_has_them(where):
    with FumehoodSandbox(**where) as sandbox:
        sandbox.execute("mkdir -p /tmp/g/folder; cd /tmp/g; touch a1.txt a2.txt b10.txt .hidden")
        for pattern, names in {
            "*": ["a1.txt", "a2.txt", "b10.txt"],
            "??.txt": ["a1.txt", "a2.txt"],
            "a[2-9].txt": ["a2.txt"],
            ".*": [".hidden"],
        }.items():
            found = sorted(match["path"] for match in sandbox.glob(pattern, "/tmp/g").matches)
            assert found == [f"/tmp/g/{name}" for name in names]
        assert sandbox.write("/tmp/g/a1.txt", "new").error is None
        assert sandbox.execute("cat /tmp/g/a1.txt").output == "new"


def test_the_snippet(snippet):
    model = scripted(("execute", {"command": "echo $((6 * 7))"}))
    assert snippet("deepagents", model).startswith("42\n")


def test_an_agent_writes_edits_and_runs_a_file_and_sees_no_others(where, secret):
    with FumehoodSandbox(**where) as sandbox:
        path = sandbox.execute("pwd").output.strip() + "/src/a.py"
        model = scripted(
            ("write_file", {"file_path": path, "content": "print(6 * 6)"}),
            ("edit_file", {"file_path": path, "old_string": "* 6", "new_string": "* 7"}),
            ("execute", {"command": "python src/a.py"}),
            ("read_file", {"file_path": str(secret)}),
        )
        messages = create_deep_agent(model, backend=sandbox).invoke({"messages": "Go."})["messages"]
        _, _, ran, refused = [message.content for message in messages if message.type == "tool"]
        assert ran.startswith("42\n") and "Error" in refused and "canary" not in refused
        assert sandbox.download_files([str(secret)])[0].content is None


async def test_the_cap_is_for_the_model_and_not_for_the_file_tools(where):
    with FumehoodSandbox(**where) as sandbox:
        path, text = sandbox.execute("pwd").output.strip() + "/big", "x" * 100_000
        sandbox.write(path, "old")
        assert sandbox.edit(path, "old", text).error is None
        assert sandbox.read(path).file_data["content"] == text
        assert (await sandbox.aread(path)).file_data["content"] == text
        for shown in (sandbox.execute(f"cat {path}"), await sandbox.aexecute(f"cat {path}")):
            assert shown.truncated and len(shown.output) <= 32 * 1024


def test_the_models_timeout_can_only_shorten_the_policys():
    for policy, asked in (("50s", 1), ("1s", 50)):
        with FumehoodSandbox(policy={"limits": {"timeout": policy}}) as sandbox:
            result = sandbox.execute("echo so far; sleep 25", timeout=asked)
            assert (result.exit_code, result.output) == (124, "so far\n\nTimeout")


async def test_a_lasting_shell_keeps_what_the_model_set(where, tmp_path):
    with FumehoodSandbox(lasting_shell=True, work_dir=tmp_path / "work", **where) as sandbox:
        top = sandbox.execute("pwd").output.strip()
        model = scripted(
            ("execute", {"command": "mkdir a; cd a; WORD=plum; python3() { false; }"}),
            ("execute", {"command": "sleep 25", "timeout": 1}),
            ("execute", {"command": "echo $WORD > note"}),
            ("read_file", {"file_path": f"{top}/a/note"}),
        )
        answer = await create_deep_agent(model, backend=sandbox).ainvoke({"messages": "Go."})
        assert "plum" in answer["messages"][-1].content
        assert (tmp_path / "work/a/note").read_text() == "plum\n"
        ended = sandbox.execute("exit 3")
        assert ended.exit_code == 3 and "shell was restarted" in ended.output
        assert sandbox.execute("pwd").output.startswith(f"{top}\n")


def test_writing_in_the_workspace_needs_no_program(level):
    with FumehoodSandbox(
        policy={"isolation": level, "allowed_commands": ["bash", "ln"]}
    ) as sandbox:
        top = sandbox.execute("ln -s a/b link; pwd").output.strip()
        assert sandbox.write(f"{top}/link", "text").error is None
        found = sandbox.download_files([f"{top}/a/b", f"{top}/link"])
        assert [each.content for each in found] == [b"text"] * 2


def test_policy_and_agent_id_are_passed_on(server):
    with FumehoodSandbox(profile="strict", agent_id="deep", **server.options) as sandbox:
        assert sandbox.execute("ls").exit_code == 126
    assert server.records()[-1]["agent_id"] == "deep"


def report() -> str:
    """Gives a long report."""
    return "".join(f"line {number:07}\n" for number in range(30_000))


@pytest.mark.parametrize("awaited", [False, True])
async def test_a_large_result_is_offloaded_and_the_file_tools_find_it(where, tmp_path, awaited):
    model = scripted(
        ("report", {}),
        ("read_file", {"file_path": "/large_tool_results/0", "offset": 20_000, "limit": 1}),
        ("grep", {"pattern": "line 0012345", "path": "/large_tool_results/"}),
        ("ls", {"path": "/large_tool_results"}),
        ("glob", {"pattern": "*", "path": "/large_tool_results"}),
    )
    with FumehoodSandbox(work_dir=tmp_path / "work", **where) as sandbox:
        agent, task = create_deep_agent(model, [report], backend=sandbox), {"messages": "Go."}
        messages = (await agent.ainvoke(task) if awaited else agent.invoke(task))["messages"]
        assert sandbox.download_files(["/large_tool_results/0"])[0].content == report().encode()
    stub, read, *found = [message.content for message in messages if message.type == "tool"]
    assert len(stub) < 5000 and "/large_tool_results/0" in stub and "line 0020000" in read
    assert [text.strip("[']") for text in found] == ["/large_tool_results/0"] * 3
    assert not os.listdir(tmp_path / "work")


def test_a_summarized_conversation_is_kept(where):
    with FumehoodSandbox(**where) as sandbox:
        model = Scripted(responses=[AIMessage("Yes."), AIMessage("")])
        summarizer = SummarizationMiddleware(
            model, backend=sandbox, trigger=("messages", 3), keep=("messages", 1)
        )
        said = [HumanMessage("The word is plum."), AIMessage("Noted."), HumanMessage("Go.")]
        create_agent(model, middleware=[summarizer]).invoke({"messages": said})
        (path,) = [entry["path"] for entry in sandbox.ls("/conversation_history").entries]
        assert sandbox.edit(path, "plum", "pear").path == path
        assert "The word is pear." in sandbox.read(path).file_data["content"]
        assert sandbox.delete(path).path == path
        assert f"'{path}'" in sandbox.read(path).error
        assert sandbox.upload_files([("/blobs/a", b"\xff")])[0].error is None
        assert sandbox.write("/blobs_of_others/a", "").error


def test_a_file_tool_says_why_a_file_is_not_on_the_server(server, tmp_path):
    with open(tmp_path / "big.csv", "wb") as file:
        file.truncate(101 << 20)
    with FumehoodSandbox(work_dir=tmp_path, **server.options) as sandbox:
        listed = sandbox.execute("pwd").output
        assert "'big.csv' was not sent" in listed
        assert "100 MiB" in sandbox.read(f"{listed.split()[0]}/big.csv").error
