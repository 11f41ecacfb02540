import base64
import threading

import e2b
import pytest

from support.service import wait_for

RICH = """
class Rich:
    def __repr__(self): return "plain"
    def _repr_html_(self): return "<b>x</b>"
    def _repr_png_(self): return b"PNG"
    def _repr_json_(self): return {"a": [1]}
    def _repr_mimebundle_(self, **_): return {"application/x+json": {"b": 2}}
display({"image/png": b"first"}, raw=True)
display("second")
Rich()
"""


def test_variables_last_and_output_is_kept_apart(box):
    first = box.run_code("import sys; x = 20; print('a', '\u2028é'); print('b', file=sys.stderr)")
    assert ("".join(first.logs.stdout), "".join(first.logs.stderr)) == ("a \u2028é\n", "b\n")
    assert (first.text, first.results, first.error, first.execution_count) == (None, [], None, 1)
    second = box.run_code("import os; x + int(os.environ['N'])", envs={"N": "22"})
    assert (second.text, second.execution_count) == ("42", 2)
    assert box.run_code("'N' in os.environ").text == "False"
    assert "".join(box.run_code("!echo magic").logs.stdout) == "magic\n"


def test_each_value_is_one_result_with_all_its_forms(box):
    seen = []
    first, second, main = box.run_code(RICH, on_result=seen.append).results
    assert (base64.b64decode(first.png), first.text, second.text) == (b"first", None, "'second'")
    assert (main.text, main.html, main.json) == ("plain", "<b>x</b>", {"a": [1]})
    assert (base64.b64decode(main.png), main.extra) == (b"PNG", {"application/x+json": {"b": 2}})
    assert [each.is_main_result for each in seen] == [False, False, True]


def test_much_output_arrives_whole_and_in_order(sync_box):
    done = sync_box.run_code(
        "print('é' * 2_000_001)\nfor n in range(50): display(str(n) * 100_000)"
    )
    assert "".join(done.logs.stdout) == "é" * 2_000_001 + "\n"
    assert [each.text for each in done.results] == [repr(str(n) * 100_000) for n in range(50)]


def test_output_comes_while_the_cell_runs(sync_box):
    code = "import os, time\nprint('ready')\nwhile not os.path.exists('go'): time.sleep(0.01)"
    assert sync_box.run_code(code, on_stdout=lambda _: sync_box.files.write("go", "")).error is None


def test_an_exception_is_an_error_and_not_output(box):
    seen = []
    done = box.run_code(
        "def f():\n    raise KeyError('k' * 5000)\nprint(1)\nf()", on_error=seen.append
    )
    assert (done.error.name, done.error.value, seen) == ("KeyError", repr("k" * 5000), [done.error])
    assert "in f" in done.error.traceback
    assert ("".join(done.logs.stdout), done.logs.stderr) == ("1\n", [])
    assert box.run_code("1 +").error.name == "SyntaxError"
    assert box.run_code("%nonesuch").error.name == "UsageError"
    assert box.run_code("raise SystemExit(3)").error.name == "SystemExit"
    assert "variables are lost" in box.run_code("import os; os._exit(1)").error.value
    assert box.run_code("f").error.name == "NameError"


def test_a_wall_is_named(sync_sdk):
    small, checked = sync_sdk.create("small"), sync_sdk.create("checked")
    error = small.run_code("import time; time.sleep(50)").error
    assert (error.name, "limits.timeout" in error.value) == ("TimeoutError", True)
    assert "fumehood: " in "".join(small.run_code("open('/usr/canary', 'w')").logs.stderr)
    for context in (None, checked.create_code_context()):
        assert checked.run_code("import subprocess", context=context).error.name == "PolicyError"


def test_the_clients_timeout_interrupts_and_keeps_variables(box):
    box.run_code("import time; x = 1")
    with pytest.raises(e2b.TimeoutException):
        box.run_code("time.sleep(25); x = 2", timeout=0.3)
    assert box.run_code("x").text == "1"


def test_cells_wait_for_each_other(sync_box):
    sync_box.run_code("import time; log = []")
    code = "log.append(1); time.sleep(0.05); log.append(2)"
    threads = [threading.Thread(target=sync_box.run_code, args=[code]) for _ in range(3)]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert sync_box.run_code("log").text == str([1, 2] * 3)


def test_contexts_share_files_and_not_variables(box):
    box.files.make_dir("sub")
    context = box.create_code_context(cwd="sub")
    assert (context.language, context.cwd) == ("python", "/home/user/sub")
    box.run_code("x = 'default'")
    assert box.run_code("x", context=context).error.name == "NameError"
    box.run_code("import os; x = 'own'; open('f', 'w').close(); os.chdir('..')", context=context)
    assert box.run_code("x, os.listdir()", context=context).text == "('own', ['sub'])"
    assert (box.run_code("x").text, box.files.exists("sub/f")) == ("'default'", True)
    default, listed = box.list_code_contexts()
    assert (listed.id, box.run_code("x", context=default).text) == (context.id, "'default'")
    for each in (context, default):
        box.restart_code_context(each)
        after = box.run_code("x", context=each)
        assert (after.error.name, after.execution_count, after.logs.stderr) == ("NameError", 1, [])
    box.remove_code_context(context)
    assert len(box.list_code_contexts()) == 1
    for call in (
        box.remove_code_context,
        box.restart_code_context,
        lambda it: box.run_code("1", context=it),
    ):
        with pytest.raises(e2b.NotFoundException, match="no context"):
            call(context)
    with pytest.raises(e2b.SandboxException, match="no folder"):
        box.create_code_context(cwd="missing")


def test_contexts_are_bounded(sync_box):
    contexts = [sync_box.create_code_context() for _ in range(15)]
    with pytest.raises(e2b.SandboxException, match="16 contexts"):
        sync_box.create_code_context()
    sync_box.remove_code_context(contexts[0])
    assert sync_box.run_code("1", context=sync_box.create_code_context()).text == "1"


def test_a_restart_ends_the_cell_that_runs(sync_box):
    context = sync_box.create_code_context()
    restart = threading.Thread(target=sync_box.restart_code_context, args=[context])
    done = sync_box.run_code(
        "print(end='x'); import time; time.sleep(25)",
        context=context,
        on_stdout=lambda _: restart.start(),
    )
    restart.join()
    assert done.error.name == "CancelledError"
    assert sync_box.run_code("time", context=context).error.name == "NameError"


def test_bash_keeps_its_state(box):
    box.files.make_dir("it's")
    context = box.create_code_context(language="bash", cwd="it's")
    box.run_code("A=1", context=context)
    done = box.run_code('echo $A$B "${PWD##*/}"', context=context, envs={"B": "'2"})
    assert "".join(done.logs.stdout) == "1'2 it's\n"
    assert box.run_code('test -n "$A"', language="bash").error.name == "ProcessError"
    box.restart_code_context(context)
    assert "".join(box.run_code("echo -$A", context=context).logs.stdout) == "-\n"
    with pytest.raises(e2b.SandboxException, match="does not offer the language"):
        box.run_code("1", language="r")


def test_javascript_runs_as_a_script(sync_box):
    assert sync_box.run_code("console.log(6 * 7)", language="js").logs.stdout == ["42\n"]
    assert sync_box.run_code("throw 1", language="javascript").error.name == "ProcessError"


def test_the_end_of_its_sandbox_ends_a_cell(sync_box):
    with pytest.raises(e2b.TimeoutException, match="killed"):
        sync_box.run_code(
            "print(1); import time; time.sleep(25)", on_stdout=lambda _: sync_box.kill()
        )
    wait_for(lambda: not sync_box.is_running())
