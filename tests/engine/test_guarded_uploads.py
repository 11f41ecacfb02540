"""The engine's own writes for a caller are held to the same guards as the code."""

import pytest

import fumehood


@pytest.fixture
def session(make_executor, level, tmp_path):
    if level == "landlock":
        pytest.skip("this level guards nothing in a writable folder, and warns of that")
    for name in (".git/config", ".git/hooks/pre-commit", "data/kept", "data/free"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("canary")
    policy = {"filesystem.read": [str(tmp_path / "data/kept")]}
    with make_executor(policy, work_dir=tmp_path).session() as opened:
        yield opened


@pytest.mark.parametrize("name", [".git/config", ".git/hooks/pre-commit", "data/kept"])
@pytest.mark.parametrize("replaced", [False, True])
def test_a_guarded_file_is_not_replaced(session, tmp_path, name, replaced):
    if replaced:  # which takes its mount away
        (tmp_path / "draft").write_text("canary")
        (tmp_path / "draft").replace(tmp_path / name)
    for path in (name, f"./{name}", str(tmp_path / name)):
        with pytest.raises(fumehood.FumehoodError, match="the policy protects it"):
            session.write_file(path, b"planted")
    for options in ({"files": {name: "planted"}}, {"filename": name, "save": True}):
        assert "the policy protects it" in session.run("pass", **options).message
    assert (tmp_path / name).read_text() == "canary"


@pytest.mark.parametrize("name", ["data/free", "data/kept.new", ".git/description"])
def test_the_files_beside_it_are(session, tmp_path, name):
    session.write_file(name, b"written")
    assert (tmp_path / name).read_text() == "written"
