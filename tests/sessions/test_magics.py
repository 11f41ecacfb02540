"""IPython's magics and `!`. The expected values are those of Jupyter's kernel."""

import re

import pytest

from support.steps import printed

TIMES = r"CPU times: user .*s, sys: .*s, total: .*s\nWall time: .*s\n"
# A cell, a pattern for what it prints, and the text of its value.
CELLS = [
    ("!echo a; echo b >&2; exit 3\n_exit_code", "a\nb\n", "3"),
    (
        "!echo {name} $name '$name' {{a}} {name[0:1]!r}; A=1; echo $$A",
        r"w w \$name {a} w\n1\n",
        None,
    ),
    ("!A=1; echo $A {name}", "1 {name}\n", None),
    ("!echo a b | awk '{print $2}'", "b\n", None),
    ("!echo it\\'s \\\n  long\n1", "it's long\n", "1"),
    (
        "x = !echo a; echo b >&2\nx, x.s, x.n, x.grep('A')",
        "",
        r"(['a', 'b'], 'a b', 'a\nb', ['a'])",
    ),
    ("!!echo a", "", "['a']"),
    ("for n in range(2):\n    print('p')\n    !echo {n}", "p\n0\np\n1\n", None),
    ("def f(n):\n    a, = !echo {n}\n    return a\nf(7)", "", "'7'"),
    ("\ufeff!echo a\r\n!echo b\r\n", "a\nb\n", None),
    ("  !echo a\n  1", "a\n", "1"),
    ("x = !sleep 5 & echo a\nx", "", "['a']"),
    ("%matplotlib inline\n%config InlineBackend.figure_format = 'retina'", "", None),
    ("%time x = 2\ny = %time x + 1\ny", TIMES * 2, "3"),
    ("%time !echo a", "a\n" + TIMES, None),
    ("\n%%time\nimport asyncio\n!echo a\nawait asyncio.sleep(0, 4)", "a\n" + TIMES, "4"),
    ("%timeit -n 2 -r3 name", r".*s ± .*s per loop \(.* of 3 runs, 2 loops each\)\n", None),
    ("%%timeit -n1 -r 2 -q a = 5\nprint(a)", "5\n5\n", None),
    ("t = %timeit -qo -n1 pass\nlen(t.timings)", "", "7"),
    ("%prun -l 1 sorted([1])", "(?s).*function calls.*", None),
    (
        "%mkdir 'a b'\n%cd a b\nx = %pwd\n%cd -q -\nx[-4:], os.listdir()",
        ".*/a b\n",
        "('/a b', ['a b'])",
    ),
    ("%env A=b c\n%env B {name}\n!echo $A$B\n%env A", "env: A=b c\nenv: B=w\nb cw\n", "'b c'"),
    ("%%bash -s {name}\ncat <<E\n$1 {name}\nE", "w {name}\n", None),
    ('%%sh -s "-c" id\necho $2', "id\n", None),
    ("%%sh --no-raise-error\necho a; exit 1", "a\n", None),
    ("%%python\nprint('name' in dir())", "False\n", None),
    ("%%capture\n!echo a\nprint(1)\n2", "", None),
    ("%who str", "name\n", None),
    ("len?", "(?s).*number of items.*", None),
    ("mkdir -p a b", "", None),
    ("%reset -f\n'name' in dir()", "", "False"),
]
# Each has a line that starts as a magic does, and is plain Python.
NOT_MAGICS = [
    'x = """\n!echo a\n%time b\n"""',
    "x = '''\"\"\"\n!a \\'''\n!b'''",
    "x = 'a\\\n!b'",
    "b = 4\nx = (7\n%b)",
    "b = 4\nx = 7 \\\n%b",
    "x = [1  # ) ' \n!= 2]",
    "x = 'a = !b'  # = !c",
    "x = f'''{1:#x}{{{'#'}\n!a {2:'>{3}}''' + f'\\N{DIGIT ONE}'",
]


@pytest.mark.parametrize(("cell", "stdout", "value"), CELLS)
def test_a_cell(notebook, cell, stdout, value):
    result = notebook.run(cell)
    assert (result.status, result.stderr, list(result.violations)) == ("ok", "", [])
    assert re.fullmatch(stdout, result.stdout)
    assert [output.data for output in result.outputs] == ([value] if value else [])


def test_strings_and_continued_lines_are_not_magics(notebook):
    for code in NOT_MAGICS:
        exec(code, names := {})
        assert printed(notebook, f"!true\n{code}\n!true\nprint(repr(x))") == repr(names["x"])


def test_files_are_written_run_and_reloaded(notebook):
    module = "%%writefile m.py\nclass C:\n    def get(self): return {0}\ndef f(): return {0}"
    assert printed(notebook, module.format(1)) == "Writing m.py"
    printed(notebook, "%load_ext autoreload\n%autoreload 2\nfrom m import C, f\nc = C()")
    for number in (2, 3):
        assert printed(notebook, module.format(number)) == "Overwriting m.py"
        assert printed(notebook, "print(f(), c.get())") == f"{number} {number}"
    added = "%%writefile -a m.py\nimport sys; given = __name__, sys.argv[1:]"
    assert printed(notebook, added) == "Appending to m.py"
    assert printed(notebook, "%run m.py {name}\nprint(given)") == "('__main__', ['w'])"


def test_capture(notebook):
    printed(notebook, "%%capture c\nprint(1)\n!echo 2\nprint(3, file=sys.stderr)\n4")
    result = notebook.run("c.show()")
    assert (result.stdout, result.stderr, result.outputs[0].data) == ("1\n2\n", "3\n", "4")
    printed(notebook, "%%bash --out o\necho a")
    assert printed(notebook, "print(repr(o))") == r"'a\n'"


def test_pip(notebook):
    assert printed(notebook, "%pip --version").startswith("pip ")


@pytest.mark.parametrize(
    ("cell", "lines", "last"),
    [
        ("!true \\\n  a\n1 / 0", [3], "ZeroDivisionError"),
        ("\n%time 1 / 0", [2, 2], "ZeroDivisionError"),
        ("%%time\n!true\n1 / 0", [1, 3], "ZeroDivisionError"),
        ("%%capture\n\n1 / 0", [1, 3], "ZeroDivisionError"),
        ("%%timeit\n\n1 / 0", [1, 3], "ZeroDivisionError"),
        ("!true\n\nx = = 1", [3], "SyntaxError"),
        ("1\n  !true", [2], "IndentationError"),
        ("%%bash\nexit 2", [1], "subprocess.CalledProcessError"),
        ("%nope 1", [], "UsageError: %nope is not a magic"),
        ("%%nope\n1", [], "UsageError: %%nope is not a magic"),
        ("1\n%%time\n1", [], "UsageError: %%time is a cell magic"),
        ("%load_ext sql", [], "UsageError: a session can't load the extension 'sql'"),
    ],
)
def test_an_error_has_its_lines(notebook, cell, lines, last):
    result = notebook.run(cell)
    assert result.status == "error" and result.stderr.splitlines()[-1].startswith(last)
    assert list(map(int, re.findall(r'File ".*", line (\d+)', result.stderr))) == lines
    assert "__magic__" not in result.stderr
    assert not lines or cell.split("\n")[lines[-1] - 1].strip() in result.stderr


def test_a_timeout_ends_the_command_and_keeps_the_state(notebook):
    result = notebook.run("!sleep 30\nname = 'late'", timeout=0.3)
    assert (result.status, printed(notebook, "print(name)")) == ("timeout", "w")


def test_the_validator_sees_what_a_magic_runs(make_executor):
    rules = {"mode": "block", "deny_imports": ["wave", "os"], "deny_calls": ["eval", "open"]}
    policy = {"validator": rules, "allowed_commands": ["python3", "sh"]}
    rejected = {
        "!true\nimport wave": "import wave",
        "%time import wave": "import wave",
        "x = %timeit -n1 eval('1')": "call eval()",
        "%%timeit import wave\n1": "import wave",
        "%%capture\n%%time\nif 1:\n    %time import wave": "import wave",
        "%%python\nimport wave": "import wave",
        "!echo {eval('1')}": "call eval()",
        "%%sh -s {eval('1')}\n:": "call eval()",
        "%%writefile a\nb": "call open() (in %%writefile)",
        "%env": "import os (in %env)",
        "x = !echo $(id)": "command id is not allowed",
        "%time !id": "command id is not allowed",
        "%ls": "command ls is not allowed",
        "%%sh\necho\nid": "command id is not allowed",
        "%%sh -c id\n:": "command id is not allowed",
        "%%sh -s -c id\n:": "command id is not allowed",
        "%%sh\n" + "echo padding\n" * 5000 + "id": "command id is not allowed",
        "!{name}": "can't tell what ${name} runs",
        "%%bash\n:": "command bash is not in allowed_commands",
        "%pip list": "command pip is not in allowed_commands",
        "!:\n" * 3000: "source too complex to validate",
    }
    with make_executor(policy).session() as session:
        for cell, finding in rejected.items():
            result = session.run(cell)
            assert (result.status, list(result.violations)) == ("rejected", [finding]), cell[:50]
        assert printed(session, "name = 'a b'\n!echo {name}") == "a b"
        smuggled = session.run("name = '; echo smuggled'\n!echo {name}")
        assert smuggled.stdout == "" and "shell syntax" in smuggled.stderr
        assert session.run("!true", filename="a.py").status == "rejected"


@pytest.mark.parametrize(("mode", "status"), [("warn", "rejected"), ("off", "error")])
def test_a_shell_must_be_allowed(make_executor, mode, status):
    policy = {"validator": {"mode": mode}, "allowed_commands": ["python3"]}
    with make_executor(policy).session() as session:
        result = session.run("!echo ran")
    assert (result.status, result.stdout) == (status, "") and "allowed" in result.message
