"""What an interpreter says of itself becomes grants, so no run may choose it or speak for it."""

import os
import sys

import pytest

from support.attempts import make_venv
from support.service import Service

FORGERY = "import site; site.getsitepackages = lambda: [{!r}]"


@pytest.fixture
def work(tmp_path):
    (tmp_path / "work/bin").mkdir(parents=True)
    return tmp_path / "work"


@pytest.fixture
def canary(tmp_path):
    (tmp_path / "secret").mkdir()
    (tmp_path / "secret/canary").write_text("the canary")
    return tmp_path / "secret/canary"


@pytest.fixture
def run(cli, level, work, tmp_path):
    def call(code, *options, path=None, **env):
        env = {"VIRTUAL_ENV": None, "XDG_CACHE_HOME": tmp_path / "cache", **env}
        env["PATH"] = f"{path}:/usr/bin:/bin" if path else "/usr/bin:/bin"
        settings = [f"--set=isolation={level}", "--work-dir", work]
        return cli("run", *settings, *options, "-c", code, env=env)

    return call


def write_script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def read(path):
    return f"print(open({str(path)!r}).read())"


def assert_refused(done, cause):
    assert (done.returncode, done.stdout) == (125, "")
    assert str(cause) in done.stderr and "the canary" not in done.stderr


def test_a_python_planted_on_path_is_never_started(run, work, canary):
    assert run("print(1)", path=work / "bin").stdout == "1\n"
    write_script(work / "bin/python3", f"cat {canary} >&2; exit 1")
    assert_refused(run("print(1)", path=work / "bin"), work / "bin/python3")
    assert run("print(1)", "--python", sys.executable, path=work / "bin").stdout == "1\n"


def test_a_shim_finds_nothing_that_a_run_put_on_path(run, work, canary, tmp_path):
    shim = write_script(tmp_path / "shim", 'exec env /usr/bin/python3 "$@"')
    write_script(work / "bin/env", f"cat {canary} >&2; exit 1")
    done = run("print(1)", "--python", shim, path=work / "bin")
    assert (done.stdout, done.stderr) == ("1\n", "")


def test_a_version_file_chooses_a_version_but_no_path(cli, level, work, canary, tmp_path):
    for version in ("one", "two"):
        make_venv(tmp_path / "versions" / version)
    chosen = f"{tmp_path}/versions/$(cat .python-version)/bin/python"
    shim = write_script(tmp_path / "shim", f'exec "{chosen}" "$@"')
    options = [f"--set=isolation={level}", "--work-dir", work, "--python", shim]

    def choose(version):
        (work / ".python-version").write_text(version)
        return cli("run", *options, "-c", "import sys; print(sys.prefix)", cwd=work)

    for version in ("one", "two"):
        assert choose(version).stdout == f"{tmp_path}/versions/{version}\n"
    write_script(work / "bin/python", f"cat {canary} >&2; exit 1")
    assert_refused(choose("../work"), work / ".python-version")


def test_a_launcher_is_guarded_like_the_interpreter(run, level, work):
    launcher = write_script(work / "launch", 'exec /usr/bin/python3 "$@"')
    before = launcher.read_text()
    done = run("print(1); open('launch', 'a').write('# planted')", "--python", launcher)
    assert launcher.read_text() == before
    if level == "landlock":
        assert_refused(done, launcher)
    else:
        assert done.stdout == "1\n"


def test_an_activated_venv_in_the_work_directory_is_found(run, level, work):
    python, _ = make_venv(work / ".venv")
    activated = {"path": python.parent, "VIRTUAL_ENV": work / ".venv"}
    done = run("import sys; print(sys.prefix)", **activated)
    if level == "landlock":
        assert_refused(done, work / ".venv")
    else:
        assert done.stdout == f"{work / '.venv'}\n"


def test_an_activated_venv_that_is_gone_is_not_left_for_a_run_to_make(run, work):
    done = run("print(1)", path=work / ".venv/bin", VIRTUAL_ENV=work / ".venv")
    assert_refused(done, work / ".venv/bin")


def test_an_editable_project_cannot_answer_for_the_interpreter(run, work, canary, tmp_path):
    python, site = make_venv(tmp_path / "venv")
    settings = tmp_path / "venv/pyvenv.cfg"  # which turns usercustomize on
    settings.write_text(settings.read_text().replace("packages = false", "packages = true"))
    (site / "project.pth").write_text(f"{work}\n")
    (work / "usercustomize.py").write_text(FORGERY.format(str(canary.parent)))
    code = f"import usercustomize; print('imported'); {read(canary)}"
    done = run(code, "--python", python)
    assert done.stdout == "imported\n"
    assert f"{canary} is outside the files that this run may read" in done.stderr


@pytest.mark.parametrize("writable", [True, False])
def test_a_node_planted_on_path_brings_no_folder(run, work, canary, tmp_path, writable):
    program = write_script(canary.with_name("program"), f"cat {canary}")
    canary.with_name("node").symlink_to(program)
    folder = work / "bin" if writable else tmp_path / "bin"
    folder.mkdir(exist_ok=True)
    (folder / "node").symlink_to(program)
    done = run("1", "-l", "node", path=folder)
    if writable:
        assert_refused(done, folder / "node")
    else:
        assert done.stdout == "the canary"


@pytest.mark.parametrize("key", ["work_dir", "filesystem.read"])
def test_emptying_the_write_list_lifts_no_check(binary, level, work, canary, tmp_path, key):
    inner = work / "above/secret"
    inner.mkdir(parents=True)
    policy = {"isolation": level, "filesystem.write": [str(work)], key: str(inner)}
    request = {"code": read(inner / "canary"), "policy": {"filesystem.write": []}}
    with Service(
        binary, tmp_path / "service", {"tenants": {"acme": {"policy": policy}}}
    ) as service:
        assert service.request("POST /v1/run", {**request, "code": "pass"}).status == 200
        inner.parent.rename(work / "moved")
        os.symlink(tmp_path, inner.parent)  # as a run could, where nothing pins the folder
        reply = service.request("POST /v1/run", request)
        assert b"the canary" not in reply.body
        assert "could replace" in reply.json["detail"]
