"""The validator for Python by itself, in every interpreter that this machine has."""

import ast
import importlib.util
import itertools
import json
import os
import shutil
import subprocess
import sys
import tracemalloc
import unicodedata
from glob import glob
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

GUEST = Path(__file__).parents[2] / "src/guest"


def load(name):
    """Not by sys.path, where the guest's other modules would shadow some of the tests'."""
    spec = importlib.util.spec_from_file_location(name, GUEST / f"{name}.py")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    exec(compile(Path(spec.origin).read_bytes(), spec.origin, "exec"), vars(module))
    return module


validate, validate_tree = load("validate"), load("validate_tree")

IMPORTS = frozenset({"os", "sys", "subprocess", "socket", "signal", "threading"})
CALLS = frozenset({"eval", "exec", "open", "system", "load", "loads", "read", "compile"})

CASES = {
    "print(2 ** 10)": [],
    "import os.path": ["import os.path"],
    "import json, os as o, sys": ["import os", "import sys"],
    "from os.path import join": ["from os.path import ..."],
    "from os import system\nsystem('id')": ["from os import ...", "call system()"],
    "import os; os.system('id')": ["import os", "call .system()"],
    "open('f').read()": ["call open()", "call .read()"],
    "def f():\n    return eval('1')\nimport os": ["call eval()", "import os"],
    # What simple list checks miss.
    "__import__('os')": ["call __import__()", "import os"],
    "import importlib; importlib.import_module('sub' + 'process')": ["import subprocess"],
    "f = open": ["reference to open"],
    "list(map(x.system, y))": ["reference to .system"],
    "@eval\ndef f():\n    pass": ["reference to eval"],
    "def f(g=exec):\n    pass": ["reference to exec"],
    "from io import open as fetch\n\nfetch('f')": ["call open()"],
    "from pickle import loads as l\nx = [l]": ["reference to loads"],
    "from builtins import getattr as g\ng(x, 'system')": ["reference to .system"],
    "getattr(x, 'system')('id')": ["call .system()"],
    "getattr(x, 'sys' 't' + '\\x65m')": ["reference to .system"],
    "getattr(x, f'{\"ev\"}al')": ["reference to .eval"],
    "operator.attrgetter('real.__globals__')": ["access to .__globals__"],
    "operator.attrgetter('real', 'system')": ["reference to .system"],
    "inspect.getattr_static(x, attr='system')": ["reference to .system"],
    "x.__getattr__('system')('id')": ["call .system()"],
    "import_module(package=None, name='os')": ["import os"],
    "# vim: fileencoding=utf-7:ts=4\n#+AAo-x = 1": [
        "coding line utf-7 changes how the source reads"
    ],
    "vars(x)['eval']('1')": ["call .eval()"],
    "x.__dict__.get('exec')": ["reference to .exec"],
    "globals()['__builtins__']": ["access to .__builtins__"],
    "import io; io.FileIO('f', 'w')": ["call .FileIO()"],
    "from _io import FileIO; FileIO('f')": ["call FileIO()"],
    "().__class__.__base__.__subclasses__()": ["access to .__subclasses__"],
    "(lambda: 0).__globals__": ["access to .__globals__"],
    "__builtins__": ["access to __builtins__"],
    "(x for x in y).gi_frame.f_builtins": ["access to .f_builtins"],
    "import posix, _socket, _thread": ["import posix", "import _socket", "import _thread"],
    "import random; random._os": ["access to ._os"],
    "from logging import os": ["from logging import os"],
    "\uff45\uff56\uff41\uff4c('1')": ["call eval()"],
    "import \U0001d428s": ["import os"],
    "# coding: utf-7\n#+AAo-import os": [
        "coding line utf-7 changes how the source reads",
        "import os",
    ],
    "# coding: unicode_escape\n\\x65val('1')": [
        "coding line unicode_escape changes how the source reads",
        "call eval()",
    ],
    "x = f'''\n# {eval(y)}\n'''": ["call eval()"],
    "x = '''\n# '''; eval(y)": ["call eval()"],
    "x = '#'; eval(y) # '": ["call eval()"],
    "# note\reval(y)": ["call eval()"],
    "\ufeffimport os\r\n": ["import os"],
    "x = 1if eval(y)else 2": ["call eval()"],
    # Harmless look-alikes.
    "# -*- coding: latin-1 -*-\nprint('\xe9')": [],
    "print('eval(1); import os')  # open it": [],
    "import scipy.signal\nfrom scipy import signal": [],
    "from . import x\nfrom .os import y": [],
    "load = 3\nprint(load)": [],
    "x.system = f(read=1)": [],
    "x.__dict__.update(mode='read'); vars(x)['system'] = 1": [],
    "class A:\n    def f(self):\n        return self.os": [],
    "getattr(x, name); getattr(x, 'size'); row['open']": [],
    "caf\xe9 = '\u2713'": [],
}

ALLOW = frozenset({"json.loads", "re.compile", "open"})
PROVEN = [
    "import json\njson.loads(x)",
    "import json as j\ndef f():\n    return j.loads(x)",
    "from json import loads as parse\nlist(map(parse, x))",
    "def f():\n    import re\n    re.compile(x)",
    "open(x)",
]
UNPROVEN = [
    "json.loads(x)",
    "import pickle as json\njson.loads(x)",
    "from pickle import loads\nloads(x)",
    "from .json import loads\nloads(x)",
    "import json\nimport pickle as json\njson.loads(x)",
    "import json\njson = p\njson.loads(x)",
    "import json\ndef f(json):\n    json.loads(x)",
    "import json\n[json.loads(x) for json in y]",
    "import json\nclass json(P): pass\njson.loads(x)",
    "import json\ntry: pass\nexcept E as json: json.loads(x)",
    "import json\nm = json\nm.loads = p\njson.loads(x)",
    "import json\nsetattr(json, n, p)\njson.loads(x)",
    "import json\nglobals().update(y)\njson.loads(x)",
    "import json\nfrom other import *\njson.loads(x)",
    "import json\nf().loads(x)",
    "if 0:\n    from json import loads as eval\neval(x)",
    "eval(x)\nfrom json import loads as eval",
    "class A:\n    from json import loads as eval\n    def f(self):\n        eval(x)",
    "import re\ncompile(x)",
    "from tarfile import open\nopen(x)",
]

HOSTILE = {
    "brackets": "eval(" + "(" * 50_000,
    "sum": "eval" + "+1" * 300_000,
    "attributes": "x" + ".os" * 19_000,
    "calls": "eval" + "()" * 19_000,
    "signs": "-" * 19_000 + "eval",
    "branches": "if eval: pass\n" + "elif x: pass\n" * 9_000,
    "lambdas": "lambda: " * 9_000 + "eval",
    "huge": "x = 1\n" * 200_000,
    "nul": "eval\0",
    "codec": "# coding: nonesuch\n",
}

DRIVER = """
import json, sys
before = set(sys.modules)
sys.path.append(sys.argv[1])
import validate, validate_tree
assert set(sys.modules) - before <= {"_ast", "validate", "validate_tree"}
sources, *lists = json.load(sys.stdin)
found = [validate.check(s.encode(), "main.py", *map(frozenset, lists))[1] for s in sources]
print(json.dumps([[text for _, _, text in findings] for findings in found]))
"""


def check(source, allow=frozenset()):
    return validate.check(source.encode(), "main.py", IMPORTS, CALLS, allow)


def texts(source, allow=frozenset()):
    return [text for _, _, text in check(source, allow)[1]]


def find_interpreter(version):
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    for path in [
        *glob(f"{pyenv}/versions/{version}.*/bin/python"),
        shutil.which(f"python{version}"),
    ]:
        if path and subprocess.run([path, "-Sc", ""], capture_output=True).returncode == 0:
            return path
    return pytest.skip(f"Python {version} is not installed")


@pytest.mark.filterwarnings("ignore:invalid decimal literal")
@pytest.mark.parametrize(("source", "expected"), CASES.items())
def test_findings(source, expected):
    assert texts(source) == expected


@pytest.mark.parametrize("version", ["3.8", "3.9", "3.10", "3.11", "3.12", "3.13"])
def test_every_interpreter_agrees_and_survives_hostile_source(version):
    request = [[*CASES, *HOSTILE.values()], sorted(IMPORTS), sorted(CALLS), []]
    command = [find_interpreter(version), "-BISc", DRIVER, GUEST]
    done = subprocess.run(command, input=json.dumps(request), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    assert dict(zip(CASES, found, strict=False)) == CASES
    assert [
        name for name, findings in zip(HOSTILE, found[len(CASES) :], strict=True) if not findings
    ] == []


@pytest.mark.skipif(sys.version_info < (3, 10), reason="patterns came with Python 3.10")
def test_patterns_reach_attributes_and_bind_names():
    assert texts("match f:\n    case object(__globals__=g): pass") == ["access to .__globals__"]
    rebound = "import json\nmatch p:\n    case json: json.loads(x)"
    assert texts(rebound, ALLOW) == ["call .loads()"]


@pytest.mark.parametrize("source", PROVEN)
def test_allow_exempts_what_provably_resolves(source):
    assert texts(source) != []
    assert texts(source, ALLOW) == []


@pytest.mark.parametrize("source", UNPROVEN)
def test_allow_exempts_nothing_in_doubt(source):
    assert texts(source, ALLOW) == texts(source) != []


def test_positions_count_characters_from_one():
    source = "\ufeffimport os\r\n\xe9 = '\xe9'; x.read()\r\n"
    assert check(source)[1] == [(1, 1, "import os"), (2, 12, "call .read()")]
    assert check("x.\uff52\uff45\uff41\uff44()")[1] == [(1, 3, "call .read()")]
    latin = b"# vim: fileencoding=latin-1:ts=4\n'\xe9\xe9', x.read"
    assert validate.check(latin, "", IMPORTS, CALLS, frozenset())[1] == [
        (2, 9, "reference to .read")
    ]


MANY = 300
REPEATING = {
    "one name for many imports": "".join(f"from m{n} import open as f\n" for n in range(MANY))
    + "f(1)\n" * MANY,
    "many names of a long module": f"from {'a' * 100_000} import open"
    + "".join(f", open as f{n}" for n in range(MANY))
    + "\nopen(1)",
}


@pytest.mark.parametrize("source", REPEATING.values(), ids=REPEATING)
def test_work_and_memory_grow_only_as_the_source_does(source):
    calls = itertools.count()
    tracemalloc.start()
    sys.setprofile(lambda *_: next(calls))
    try:
        assert texts(source, ALLOW)[0] == "call open()"
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        sys.setprofile(None)
        tracemalloc.stop()
    assert next(calls) < 1000 * MANY
    assert peak < 10_000_000


def test_the_names_of_every_table_are_watched():
    tree = validate_tree
    twins = [*tree.CALL_TWINS.values(), *tree.MODULE_TWINS.values()]
    names = set().union(tree.WALKS, tree.LOOKUPS, tree.NAMESPACES, tree.IMPORTERS, *twins)
    assert {word.decode() for word in validate.ALWAYS_WATCHED} == names


def test_a_syntax_error_is_told_once():
    tree, findings = check("x = 1\neval(")
    assert tree is None
    assert [(line, text[:14]) for line, _, text in findings] == [(2, "syntax error: ")]
    assert validate.with_refusal(findings, SyntaxError("again")) == findings


def test_findings_are_capped():
    assert texts("eval(1)\n" * 150) == ["call eval()"] * 100 + ["and 50 more"]


def test_empty_lists_find_nothing():
    nothing = frozenset()
    assert validate.check(b"__import__('os').__builtins__", "", *[nothing] * 3) == (None, [])


def test_innocent_source_needs_no_tree():
    assert check("\ufeffprint('caf\xe9 \u2713 \u65e5\u672c')  # read it\r\n") == (None, [])
    assert isinstance(check("print('read it')")[0], ast.Module)


def test_the_letters_taken_as_stable_are_so():
    for low, high in validate.STABLE_LETTERS:
        for letter in map(chr, range(ord(low), ord(high) + 1)):
            folded = unicodedata.normalize("NFKC", letter)
            assert not (("a" + letter).isidentifier() and folded.isascii()), letter


LINES = [
    *(source for source in CASES if "coding" not in source and "\ufeff" not in source),
    "x = '''\n#\n'''",
    "y = (1,\n    # ) open\n    x\n    .read(\n))",
    "@a\n@b(\n  eval\n)\nclass C:\n    z = 1",
    "try:\n    pass\nexcept eval:\n    pass\nelse:\n    x = 1\nfinally:\n    x = exec",
    "\x0c",
    "x = \\\n  open",
]


@pytest.mark.filterwarnings("ignore:invalid decimal literal")
@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.lists(st.sampled_from(LINES), max_size=6), st.sampled_from(["\n", "\r\n"]))
def test_the_shortcuts_lose_no_finding(lines, ending):
    source = "\n".join(lines).replace("\n", ending).encode()
    rules = validate_tree.Rules(IMPORTS, CALLS, validate.watched_words(IMPORTS, CALLS))
    review = validate_tree.Review(ast.parse(source), rules, frozenset())
    in_full = validate_tree.finish(source, review.run(None))
    assert validate.check(source, "", IMPORTS, CALLS, frozenset())[1] == in_full
