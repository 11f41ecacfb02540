"""Every name that Linux allows is listed as itself, and can be used again."""

import os

import pytest

import fumehood

PLAIN = [
    "new\nline",
    "cr\r",
    "\x01\x7f",
    "back\\slash",
    "a\\xff",
    "a%FF",
    "a%2Fb",
    " lead",
    "trail ",
]
PLAIN += ["...", "-rf", "q?x#y", "+ &", "~", "*", "e\u0301", "\xe9", "A", "a", "x" * 255, "a\ufffd"]
PLAIN += ["\ufeffmark", "\U0001f600", "\ufffd%2F", "\ufffd%ff"]
ODD = [b"a\xff", b"a\xfe", b"\xed\xa0\x80", b"d\xff/f", b"\xff" * 255, "a\ufffd%FF".encode()]
NAMES = [name.encode() for name in PLAIN] + ODD
MAKE = f"import os\nos.mkdir(b'd\\xff')\nfor name in {NAMES}: open(name, 'wb').write(name)"
CHECK = f"print(all(open(name, 'rb').read() == name for name in {NAMES}))"


def test_what_a_result_lists_can_be_sent_again(run_either):
    files = {file.path: file.content for file in run_either(MAKE, return_files=True).files}
    assert sorted(files.values()) == sorted(NAMES)
    assert files.keys() > {*PLAIN, "a\ufffd%FF"}
    assert run_either(CHECK, files=files).stdout == "True\n"


def test_a_name_as_python_has_it(run_either):
    name = os.fsdecode(b"a\xff")
    code = "import os; os.symlink(b'a\\xff', 'link'); os.remove(b'a\\xff')"
    result = run_either(code, files={name: b""}, filename=name + ".py")
    assert result.deleted == [link.target for link in result.links] == ["a\ufffd%FF"]


def test_what_a_session_lists_can_be_read_and_written(make_executor):
    with make_executor().session() as session:
        assert session.run(MAKE).ok
        paths = [entry.path for entry in session.list_files() if entry.type == "file"]
        files = {path: session.read_file(path) for path in paths}
        assert sorted(files.values()) == sorted(NAMES)
        assert session.exec(["ls"], cwd="d\ufffd%FF").stdout == "f\n"
        assert session.run("rm -r ./*", "sh").ok
        for path, content in files.items():
            session.write_file(path, content)
        assert session.run(CHECK).stdout == "True\n"
        with pytest.raises(fumehood.NotFoundError):
            session.read_file("\ufffd%2E\ufffd%2E/canary")
