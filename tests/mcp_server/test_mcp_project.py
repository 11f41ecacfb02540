"""The tools with which a model finds its way in a project, and changes it."""

import subprocess

import pytest

from support.mcp_host import Host, text

PROJECT = {
    ".gitignore": "\ufeff*.log\r\n!keep.log\r\n/build/\r\n",
    "src/app.py": "import os\n\ndef Needle(): pass  # needle, needle\n",
    "src/.gitignore": "generated\n",
    "src/generated/code.py": "needle",
    "src/build/real.txt": "\ufeffneedle\r\n",
    "src/trace.log": "needle",
    "tools/generated": "",
    "keep.log": "",
    "build/out.txt": "needle",
    "mine.txt": "needle",
    "picture.bin": "\0needle",
    "long.js": "é" * 5000 + "needle" + "é" * 5000,
}
UNASKED = ["env/pyvenv.cfg", "env/lib/a.py", "node_modules/a/index.js", "src/__pycache__/a.pyc"]


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    top = tmp_path_factory.mktemp("project")
    subprocess.run(["git", "init", "-q", top], check=True)
    files = {**PROJECT, **dict.fromkeys(UNASKED, "needle"), ".git/info/exclude": "mine.txt"}
    for name, content in files.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_bytes(content.encode())
    return top


@pytest.fixture(scope="module")
def call(binary, work, level):
    with Host(binary, "--work-dir", work, "--set", f"isolation={level}") as host:
        session = host.session()
        yield lambda tool, **arguments: host.call(tool, session=session, **arguments)


def listed(call, path):
    files = call("read_file", path=path)["structuredContent"]["files"]
    return {file["path"] for file in files if file["type"] == "file"}


def test_a_listing_has_what_git_would_add_but_for_environments(call, work):
    command = ["git", "-C", work, "ls-files", "--others", "--exclude-standard"]
    own = set(subprocess.check_output(command, text=True).split()) - set(UNASKED)
    assert listed(call, ".") == own and "src/app.py" in own
    assert listed(call, "src") == {name for name in own if name.startswith("src/")}
    assert "left out, unless you name them: .git, build, env," in text(call("read_file", path="."))


def test_what_is_named_is_listed(call):
    assert listed(call, "build") == {"build/out.txt"}
    assert listed(call, "env/lib") == {"env/lib/a.py"}


def test_a_long_listing_keeps_its_outline(host):
    session = host.session(
        "import os; os.makedirs('a/deep'); os.makedirs('z/last')\n"
        "for number in range(1000): open(f'a/deep/{number}', 'w').close()"
    )
    *lines, note = text(host.call("read_file", session=session, path=".")).splitlines()
    assert [line.split()[0] for line in lines] == ["a", "a/deep", "z", "z/last"]
    assert "there is more" in note
    assert "a/deep/0 (" in text(host.call("read_file", session=session, path="a/deep"))
    host.call("reset", session=session, close=True)


def test_search(call):
    def found(**arguments):
        return text(call("search_files", **arguments)).splitlines()

    long, *lines = found(text="needle")
    assert lines == [
        "src/app.py:3:def Needle(): pass  # needle, needle",
        "src/build/real.txt:1:needle",
    ]
    assert long == f"long.js:1:...{'é' * 100}needle{'é' * 97}..."
    assert found(text="needle", glob="*.py") == lines[:1]
    assert found(text="DEF NEEDLE(", ignore_case=True) == lines[:1]
    assert found(text="DEF NEEDLE(") == found(text="n.*e") == ["[no line matches]"]
    assert found(text="needle", path="build") == ["build/out.txt:1:needle"]
    assert found(text="needle", path="mine.txt") == ["mine.txt:1:needle"]
    for wrong in {"text": ""}, {"text": "a\nb"}, {"text": "a", "path": ".."}:
        assert call("search_files", **wrong)["isError"]


def test_a_search_says_what_it_did_not_cover(host, tmp_path):
    (tmp_path / "canary").write_text("match")
    session = host.session(
        f"import os; os.symlink({str(tmp_path)!r}, 'a link'); os.mkfifo('a pipe')\n"
        "open('big', 'w').truncate(17 << 20); open('many', 'w').write('match\\n' * 10**5)"
    )
    said = text(host.call("search_files", session=session, text="match"))
    assert said.startswith("many:1:match\nmany:2:") and len(said) < 32768
    assert "could not be read: 1]" in said and "stopped early" in said
    assert "link" in text(host.call("search_files", session=session, text="match", path="a link"))
    host.call("reset", session=session, close=True)


@pytest.mark.parametrize(
    ("before", "arguments", "after"),
    [
        (b"a\nb\nc\n", {"old_text": "b\nc", "new_text": "é"}, "a\né\n".encode()),
        (b"\xff\0 a", {"old_text": " a", "new_text": ""}, b"\xff\0"),
        (
            b"\xef\xbb\xbfa\r\nb\r\n",
            {"old_text": "a\nb", "new_text": "c\nd"},
            b"\xef\xbb\xbfc\r\nd\r\n",
        ),
        (b"a a", {"old_text": "a", "new_text": "aa", "replace_all": True}, b"aa aa"),
        (b"a\nb\na", {"old_text": "a", "new_text": "c"}, "2 times, at lines 1, 3"),
        (b"aaa", {"old_text": "aa", "new_text": "c"}, "2 times"),
        (b"a", {"old_text": "A", "new_text": "c"}, "is not in script"),
        (b"", {"old_text": "a", "new_text": "c"}, "is not in script"),
        (b"a", {"old_text": "", "new_text": "c"}, "is empty"),
        (b"a", {"old_text": "a", "new_text": "a"}, "the same"),
        (b"a" * 1000, {"old_text": "a", "new_text": "c" * 40_000, "replace_all": True}, "grow"),
    ],
    ids=range(11),
)
def test_an_edit_is_exact_or_changes_nothing(call, work, before, arguments, after):
    (script := work / "script").write_bytes(before)
    script.chmod(0o750)
    result = call("edit_file", path="script", **arguments)
    assert result["isError"] == isinstance(after, str)
    assert script.read_bytes() == (before if result["isError"] else after)
    assert (after if result["isError"] else "edited script at line") in text(result)
    assert script.stat().st_mode & 0o777 == 0o750
    script.unlink()


def test_an_edit_can_be_undone(host):
    session = host.session("open('a', 'w').write('old')")
    host.call("edit_file", session=session, path="a", old_text="old", new_text="new")
    assert text(host.call("read_file", session=session, path="a")) == "new"
    host.call("undo", session=session)
    assert text(host.call("read_file", session=session, path="a")) == "old"
    host.call("reset", session=session, close=True)


def test_a_guarded_file_is_not_edited(call, level):
    if level == "landlock":
        pytest.skip("this level guards nothing in a writable folder, and warns of that")
    result = call("edit_file", path=".git/config", old_text="[core]", new_text="[alias]")
    assert "the policy protects it" in text(result)
