"""The lint of includes and imports, on small checkouts that break each of its rules."""

import subprocess
import sys
from pathlib import Path

import pytest

LAYERS = Path(__file__).resolve().parents[2] / ".ci" / "layers"
SOUND = {
    "src/base/a.h": "int a_get(void);\n",
    "src/base/a.c": '#include "base/a.h"\n#include <stdio.h>\nint a_get(void)\n{\n}\n',
    "src/base/b.h": '#include "base/a.h"\nint b_get(int x,\n          int y);\n',
    "src/run/c.h": '#include "base/b.h"\n',
    "src/guest/a.py": "import os\n",
    "src/guest/b.py": "import a\n",
    "python/fumehood/__init__.py": "from ._b import B\n",
    "python/fumehood/_a.py": "",
    "python/fumehood/_b.py": "from . import _a\nfrom .parts.c import C\n",
    "python/fumehood/parts/__init__.py": "",
    "python/fumehood/parts/c.py": "",
}


@pytest.fixture
def lint(tmp_path):
    def run(changes):
        for name, text in (SOUND | changes).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        done = subprocess.run([sys.executable, LAYERS, tmp_path], capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (1 if done.stdout else 0, "")
        return done.stdout

    return run


def test_a_sound_checkout_passes(lint):
    assert lint({}) == ""


@pytest.mark.parametrize(
    ("path", "text", "used"),
    [
        ("src/base/a.c", '\n#include "base/b.h"\n', "src/base/b.h"),
        ("src/base/a.h", '\n#include "b.h"\n', "src/base/b.h"),
        ("src/guest/a.py", "def f():\n    import b\n", "src/guest/b.py"),
        ("src/guest/a.py", "if TYPE_CHECKING:\n    from b import B\n", "src/guest/b.py"),
        ("python/fumehood/_a.py", "\nfrom . import B\n", "python/fumehood/__init__.py"),
        ("python/fumehood/_a.py", "\nimport fumehood._b\n", "python/fumehood/_b.py"),
        ("python/fumehood/parts/c.py", "\nfrom .._b import B\n", "python/fumehood/_b.py"),
    ],
)
def test_a_circle_is_shown_with_its_lines(lint, path, text, used):
    shown = lint({path: text})
    assert shown.count("a circle: ") == 1
    assert f"    {path}:2: uses {used}\n" in shown


def test_each_circle_is_shown(lint):
    pairs = {"p": "q", "q": "p", "x": "y", "y": "x"}
    shown = lint({f"src/io/{name}.h": f'#include "io/{used}.h"\n' for name, used in pairs.items()})
    assert shown.count("a circle: ") == 2


def test_a_file_belongs_to_the_header_that_declares_its_function(lint):
    def with_function(head):
        part = f'#include "base/b.h"\n#include "base/d.h"\n{head}(int x, int y)\n{{\n}}\n'
        return lint({"src/base/part.c": part, "src/base/d.h": '#include "base/b.h"\n'})

    assert with_function("int other") == ""
    assert "src/base/part.c:2: uses src/base/d.h" in with_function("int b_get")


def test_a_folder_uses_only_those_before_it(lint):
    shown = lint({"src/io/d.c": '#include "run/c.h"\n'})
    assert shown == "src/io/d.c:1: uses src/run/c.h, but run comes after io\n"


def test_a_new_folder_needs_a_place_in_the_order(lint):
    assert "src/new has no place" in lint({"src/new/d.c": '#include "base/a.h"\n'})
