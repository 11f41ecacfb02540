"""Libraries that expect a notebook, and steps that change the interpreter's own state."""

import base64
import sys
from pathlib import Path

import pytest

from support.steps import check_pools, printed

PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)
SHOWN = {
    "display(Image('a.png'))": ("image/png", base64.b64encode(PNG).decode()),
    "Image(data=open('a.png', 'rb').read(), width=3)": (
        "image/png",
        base64.b64encode(PNG).decode(),
    ),
    "clear_output(wait=True); display(HTML('<b>é</b>'))": ("text/html", "<b>é</b>"),
    "Markdown('# a')": ("text/markdown", "# a"),
    "Math('x')": ("text/latex", r"$\displaystyle x$"),
    "JSON({'a': 1})": ("application/json", '{"a": 1}'),
    "Pretty('a')": ("text/plain", "a"),
    "display({'text/csv': 'a'}, raw=True)": ("text/csv", "a"),
    "display_html('<i>', raw=True)": ("text/html", "<i>"),
    "display(display_id=True).update(5)": ("text/plain", "5"),
    "import IPython; IPython.display.display(6)": ("text/plain", "6"),
    "%%html\n<p>": ("text/html", "<p>\n"),
}
CHANGES = [
    "sys.stdout.close(); sys.stderr.close(); sys.stdin.close()",
    "del sys.stdout, sys.stderr, sys.stdin",
    "sys.stdout = sys.stderr = sys.stdin = None",
    "sys.stdout.detach()",
    "with open('log', 'w') as sys.stdout: pass",
    "io.TextIOWrapper(sys.stdout.buffer);",
    "os.closerange(0, 3)",
    "os.dup2(os.open('log', os.O_WRONLY | os.O_CREAT), 1);",
    "sys.stderr = io.StringIO(); sys.excepthook = lambda *_: None",
    "os.mkdir('gone'); os.chdir('gone'); os.rmdir('../gone')",
    "sys.path.clear()",
    "import builtins; builtins.open = builtins.compile = builtins.exec = builtins.eval = None",
    "os.getpid = os.getcwd = os.dup2 = os.chdir = os.waitid = os.fstat = os.getpgrp = None",
]


@pytest.mark.parametrize("installed", [True, False])
def test_ipythons_display(make_executor, installed):
    python = sys.executable if installed else Path(sys.base_prefix, "bin/python3")
    with make_executor(python=python).session() as session:
        asked = "from importlib.util import find_spec; print(bool(find_spec('IPython')))"
        if printed(session, asked) != str(installed):
            pytest.skip(f"{python} is not as this test needs it")
        printed(session, "from IPython.display import *", files={"a.png": PNG})
        for code, expected in SHOWN.items():
            result = session.run(code)
            assert (result.status, result.stdout) == ("ok", ""), result
            assert (result.outputs[0].mime_type, result.outputs[0].data) == expected
        assert printed(session, asked) == str(installed)


def test_pillows_show(notebook):
    pytest.importorskip("PIL")
    result = notebook.run("from PIL import Image; Image.new('RGB', (2, 2)).show()")
    assert result.outputs[0].content.startswith(b"\x89PNG")


def test_process_pools(notebook):
    check_pools(notebook)


@pytest.mark.parametrize("change", CHANGES)
def test_later_steps_outlive_a_change(notebook, change):
    printed(notebook, change)
    assert printed(notebook, "print(name, repr(sys.stdin.read()))") == "w ''"
    assert printed(notebook, "print(input())", stdin="in", cwd="/") == "in"
    assert "ZeroDivisionError" in notebook.run("1 / 0").stderr
    notebook.run("name = 2; 1 / 0", atomic=True)
    assert printed(notebook, "print(name)") == "w"


def test_a_stream_that_a_step_puts_in_place_stays(notebook):
    printed(notebook, "before, sys.stdout = sys.stdout, io.StringIO()")
    assert printed(notebook, "print(1)\n!echo 2") == ""
    assert (
        printed(notebook, "kept, sys.stdout = sys.stdout, before; print(kept.getvalue())") == "1\n2"
    )


def test_a_file_that_took_a_standard_descriptor_keeps_it(notebook):
    printed(notebook, "os.close(1); file = open('a', 'w')")
    assert printed(notebook, "print(file.fileno()); file.write('b'); file.close()") == "1"
    assert printed(notebook, "!cat a") == "b"


def test_imports_follow_the_folder_and_ours_need_no_path(notebook):
    code = "os.chdir('sub'); import inner"
    assert printed(notebook, code, files={"sub/inner.py": b"print(1)"}) == "1"
    printed(notebook, "sys.path.clear()\nasync def two(): return 2")
    assert printed(notebook, "!echo {name}\nprint(await two(), sys.path)") == "w\n2 []"
