"""filesystem.hide keeps names from the code, or is refused."""

import pytest

import fumehood
from support.trees import plant, stamps

HIDE = {"filesystem.hide": [".env", "*.pem"]}
SNOOP = "grep -r canary .; cat {0}/.env {0}/keys/server.pem; cat keys/notes"


@pytest.fixture(params=["direct", "review", "read_only"])
def hiding(request, make_executor, folder, level):
    def make(policy=HIDE):
        return make_executor({"work_dir_mode": request.param, **policy}, work_dir=folder)

    if level == "landlock" and request.param != "review":
        with pytest.raises(fumehood.InvalidRequestError, match="only with work_dir_mode: review"):
            make().run("pass")
        pytest.skip("this level refuses it, as it should")
    return make


def snooped(executor, folder):
    return executor.run(SNOOP.format(folder), language="sh").stdout


def test_the_code_can_not_read_them(hiding, folder):
    assert "canary" in snooped(hiding({}), folder)
    assert snooped(hiding(), folder) == "no secret\n"


def test_nor_one_that_the_host_has_made_since_the_last_run(hiding, folder):
    executor = hiding()
    assert executor.run("pass").ok
    plant(folder, {"new/deep/.env": "canary"})
    assert snooped(executor, folder) == "no secret\n"


@pytest.mark.parametrize("hiding", ["review", "read_only"], indirect=True)
def test_nor_what_a_hidden_link_leads_to(hiding, folder):
    plant(folder, {"docs/real [1]": "canary"})
    (folder / "docs/.env").symlink_to("real [1]")
    assert snooped(hiding(), folder) == "no secret\n"


def test_folders_and_exceptions(hiding, folder):
    plant(folder, {".env.example": "KEY=\n"})
    executor = hiding({"filesystem.hide": [".env*", "!.env.example", "/keys/"]})
    assert executor.run("cat .env* keys/*", language="sh").stdout == "KEY=\n"


def test_they_can_be_neither_moved_into_sight_nor_harmed(hiding, folder):
    secrets = [folder / ".env", folder / "keys/server.pem"]
    before = [stamps(folder)[path] for path in secrets]
    executor = hiding({"filesystem.hide": ["/.env", "/keys/*.pem"]})
    script = "ln .env a; mv .env b; chmod 644 .env; echo > .env; mv keys open; rm -f */*.pem"
    result = executor.run(script, language="sh")
    assert not {".env", "keys/server.pem"} & set(result.deleted)
    assert "canary" not in snooped(executor, folder)
    assert [stamps(folder)[path] for path in secrets] == before


def test_nor_reached_through_a_sessions_files(hiding, folder):
    with hiding().session() as session:
        with pytest.raises(fumehood.FumehoodError):
            session.read_file(".env")
        try:
            session.write_file(".env", "other")
        except fumehood.ForbiddenError:
            pass
    assert (folder / ".env").read_text() == "KEY=canary\n"


def test_nor_handed_back_with_a_runs_files(hiding, tmp_path):
    """The mounts are gone by the time that a run's files are read."""
    executor = hiding({"filesystem.hide": [".env", "/keys"]})
    result = executor.run("true", language="sh", return_files=True)
    assert (result.files, result.deleted, list(result.warnings)) == ([], [], [])
    with executor.session() as session:
        assert not {".env", "keys"} & {entry.path for entry in session.list_files()}
        session.download(".", tmp_path / "out")
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["README", "docs", "src"]


def test_in_granted_folders(make_executor, folder, level):
    for key in "filesystem.read", "filesystem.write":
        result = make_executor({key: [str(folder)], **HIDE}).run(
            f"cd {folder}; {SNOOP.format(folder)}", language="sh"
        )
        if level == "namespaces":
            assert result.stdout == "no secret\n"
        else:
            assert (result.stdout, result.status) == ("", "error")
            assert f"the landlock level can't hide {folder}/.env" in result.message


@pytest.mark.needs_level("landlock")
def test_landlock_refuses_a_reviewed_folder_that_is_readable_too(folder):
    policy = {"isolation": "landlock", "work_dir_mode": "review", **HIDE}
    policy["filesystem.read"] = [str(folder.parent)]
    with fumehood.Executor(work_dir=folder, policy=policy) as executor:
        with pytest.raises(fumehood.InvalidRequestError, match="can hide nothing"):
            executor.run("pass")


@pytest.mark.needs_level("namespaces")
def test_a_denial_names_the_key_and_a_replaced_file_is_hidden_again(folder):
    policy = {"isolation": "namespaces", **HIDE}
    with fumehood.Executor(work_dir=folder, policy=policy) as executor:
        with executor.session() as session:
            plant(folder, {"next": "canary"})
            (folder / "next").replace(folder / ".env")
            (denial,) = session.run("print(open('.env').read())").denials
    assert (denial.target, "filesystem.hide" in denial.hint) == (f"{folder}/.env", True)


def test_too_many_matches_are_refused(reviewing, folder):
    plant(folder, {f"{n}.pem": "canary" for n in range(1001)})
    try:
        message = reviewing(HIDE).run("cat *.pem", language="sh").message
    except fumehood.InvalidRequestError as error:
        message = str(error)
    assert "more than 1000 files match" in message


@pytest.mark.parametrize("pattern", ["./.env", "~/.ssh", "", "#x", "/", "a\nb", "{}/.env"])
def test_a_pattern_that_would_match_nothing_is_refused(reviewing, folder, pattern):
    with pytest.raises(fumehood.InvalidRequestError, match="filesystem.hide"):
        reviewing({"filesystem.hide": [pattern.format(folder)]}).run("pass")
