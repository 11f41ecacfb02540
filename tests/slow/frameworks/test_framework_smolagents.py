import os
import pickle

import PIL.Image
import pytest
from smolagents import ChatMessage, CodeAgent, FinalAnswerTool, Model
from smolagents.local_python_executor import InterpreterError, LocalPythonExecutor

import fumehood
from fumehood.smolagents import FumehoodPythonExecutor


class Scripted(Model):
    def __init__(self, *programs):
        super().__init__()
        self.programs = iter(programs)

    def generate(self, *_, **__):
        return ChatMessage("assistant", f"Thought: on.\n<code>\n{next(self.programs)}\n</code>")


def equipped(tools=None, **arguments):
    executor = FumehoodPythonExecutor(**arguments)
    executor.send_tools({"final_answer": FinalAnswerTool(), **(tools or {})})
    return executor


def test_the_snippet(snippet):
    assert snippet("smolagents", Scripted("final_answer(count * price('tea'))")) == 42


def test_an_agent_keeps_variables_recovers_and_asks_a_managed_agent(where, secret):
    helper = CodeAgent(
        [],
        Scripted("final_answer('seven')"),
        name="helper",
        description="Helps.",
        executor=FumehoodPythonExecutor(**where),
    )
    model = Scripted(
        "x = count * 7\nprint('noted')\nx",
        f"print('before')\nopen({str(secret)!r}).read()",
        "try:\n    final_answer({'x': x, 'asked': 'seven' in helper('Ask.')})\n"
        "except Exception:\n    pass\nx = 0",
    )
    executor = FumehoodPythonExecutor(**where)
    with helper, CodeAgent([], model, managed_agents=[helper], executor=executor) as agent:
        assert agent.run("Go.", additional_args={"count": 6}) == {"x": 42, "asked": True}
        assert executor("x").output == "42"
    _, first, second, _ = agent.memory.steps
    assert first.observations == "Execution logs:\nnoted\nLast output from code snippet:\n42"
    assert "before" in second.observations and "secret" in str(second.error)


def test_tools_run_on_the_host_and_leave_nothing_behind(tmp_path):
    work = tmp_path / "work"
    executor = equipped(
        {"pid": os.getpid, "echo": lambda x: x, "json": lambda: 1 / 0}, work_dir=work
    )
    assert executor("pid()").output == str(os.getpid())
    code = """
from concurrent.futures import ThreadPoolExecutor
with ThreadPoolExecutor(4) as pool:
    print(sum(pool.map(echo, range(10))), len(echo(b'x' * 3_000_000)))
"""
    assert executor(code).logs == "45 3000000\n"
    with pytest.raises(InterpreterError, match="ZeroDivisionError"):
        executor("json()")
    assert not [path for path in work.rglob("*") if path.is_file()]


def test_magics_run_and_a_progress_bar_gives_its_last_state():
    executor = equipped()
    assert executor("%env COLOUR=red\n!echo $COLOUR").logs.endswith("red\n")
    bar = "import sys, tqdm\nfor _ in tqdm.trange(9, file=sys.stdout, mininterval=0): pass"
    (line,) = executor(bar).logs.splitlines()
    assert line.startswith("100%") and "9/9" in line


def test_an_image_crosses_both_ways():
    executor = equipped()
    executor.send_variables({"image": PIL.Image.new("RGB", (2, 3), "red")})
    answer = executor("final_answer(image.rotate(90, expand=True))").output
    assert answer == PIL.Image.new("RGB", (3, 2), "red")


def test_only_data_crosses(tmp_path):
    seen, canary = [], tmp_path / "unpickled"
    executor = equipped({"keep": seen.append})
    bomb = (
        f"import os\nclass Bomb:\n    def __reduce__(self): return os.mkdir, ({str(canary)!r},)\n"
    )
    with pytest.raises(InterpreterError, match="only data"):
        executor(bomb + "keep(Bomb())")
    assert "Bomb object" in executor("final_answer(Bomb())").output
    executor("import pickle\nkeep(pickle.dumps(Bomb()))")
    with pytest.raises(fumehood.InvalidRequestError, match="'module'"):
        executor.send_variables({"module": os})
    assert not canary.exists()
    pickle.loads(seen[0])  # the control: it would have worked
    assert canary.exists()


@pytest.mark.parametrize(
    "request_text",
    [
        '["eval", [["1"], {"dict": []}]]',
        '["keep", [[{"pickle": "x"}], {"dict": []}]]',
        '["keep", [[], {"dict": [["sanitize_inputs_outputs", true]]}]]',
        "[" * 100_000,
    ],
    ids=["no such tool", "no such kind", "not an input", "deep"],
)
def test_a_forged_call_gets_an_error(request_text):
    seen = []
    executor = equipped({"keep": lambda *args, **kwargs: seen.append(args)})
    logs = executor(f"""
import os, time
with open(".fumehood-call-{"0" * 16}", "w") as file:
    file.write({request_text!r})
os.write(2, b"\\0fumehood-call:{"1" * 16}\\0" + b"\\0fumehood-call:{"0" * 16}\\0")
while not os.path.exists(answer := ".fumehood-answer-{"0" * 16}"):
    time.sleep(0.01)
print(open(answer).read())
""").logs
    assert logs.startswith('{"error": ') and not seen


def test_tools_and_variables_come_back_after_the_interpreter_is_lost():
    executor = equipped()
    executor.send_variables({"given": 1})
    with pytest.raises(InterpreterError, match="variables"):
        executor("import os; os._exit(1)")
    assert executor("final_answer(given)").output == 1


def test_policy_and_agent_id_are_passed_on(server):
    executor = equipped(profile="strict", agent_id="smol", **server.options)
    with pytest.raises(InterpreterError, match="rejected: import os"):
        executor("import os")
    assert executor("final_answer(6 * 7)").output == 42
    assert len(executor("print('x' * 100_000)").logs) <= 32 * 1024
    assert server.records()[-1]["agent_id"] == "smol"


ALIKE = [
    "sqrt(4), ceil(1.5), floor(1.5), log(1), exp(0), degrees(atan2(0, 1)), pow(2, 3)",
    "print('before')\nfinal_answer = 4\nprint('after')",
    "é, (look, b) = 'é', (1, 2)",
    "for look in [1]:\r\n    pass",
    "look += 1",
    "del look",
    "if False:\n    look = 1\nlook()",
    "def look():\n    return 'made up'\nlook()",
    "def final_answer(x):\n    return 0\nfinal_answer(3)",
    "x = 6 * 7  # the last value",
    "x += 1",
    '"it\'s\\n"',
    "from cmath import sqrt\nsqrt(-1)",
    "sqrt(-1)",
    "final_answer(look())",
]


def test_it_answers_as_its_own_executor_does(where):
    def outcome(executor, code):
        executor.send_tools({"final_answer": FinalAnswerTool(), "look": lambda: "seen"})
        try:
            result = executor(code)
        except InterpreterError:
            return "failed", str(executor.state["_print_outputs"])
        return str(result.output), result.logs, result.is_final_answer

    ours, theirs = FumehoodPythonExecutor(**where), LocalPythonExecutor(["cmath"])
    for code in ALIKE:
        assert outcome(ours, code) == outcome(theirs, code), code
    with pytest.raises(InterpreterError, match="Cannot assign to name 'final_answer'"):
        ours("def f():\n    global final_answer\n    final_answer = 4\nf()")
    local = "def f(look):\n    look += 1\n    return [look for look in [look]]\nf(1)"
    assert ours(local).output == "[2]"
