"""No grant reaches fumehood's own files, or another run's private folders."""

import sys
from pathlib import Path

import pytest

import fumehood
from support import hosts
from support.service import Service

LIST = "import os; print([name for name in os.listdir({!r}) if name.startswith('fumehood-')])"
CANARIES = "fumehood-*/*/workspace/canary"
FIND = "import glob; print(glob.glob({!r}))"


@pytest.fixture
def temp(tmp_path):
    (tmp_path / "temp").mkdir()
    return tmp_path / "temp"


def granting(key, folder):
    return {key: str(folder) if key == "work_dir" else [str(folder)]}


@pytest.mark.parametrize("key", ["filesystem.read", "filesystem.write", "work_dir"])
def test_a_granted_temporary_folder_holds_nothing_of_ours(cli, level, temp, key):
    options = [f"--set=isolation={level}", f"--set={key}={temp}", "--allow-host=a.example"]
    done = cli("run", *options, "-c", LIST.format(str(temp)), env={"TMPDIR": temp})
    assert done.stdout == "[]\n", done.stderr


def test_a_policy_that_writes_tmp_itself_runs(cli, level, tmp_path):
    code = "import os; open('made', 'w'); print(os.environ.get('TMPDIR', ''))"
    options = [f"--set=isolation={level}", "--set=filesystem.write=[/tmp]", "--audit=off"]
    env = {"TMPDIR": None, "XDG_CACHE_HOME": "/dev/null"}
    # Ours may be in /tmp, and the landlock level refuses a policy that could change them.
    binary, options = hosts.common_folder() / "fumehood", [*options, "--python", hosts.PYTHON]
    done = cli("run", *options, "--work-dir", tmp_path, "-c", code, env=env, executable=binary)
    assert (tmp_path / "made").exists(), done.stderr
    assert not done.stdout.startswith("/tmp/")


def test_with_no_other_place_nothing_runs(cli, temp):
    places = f"--set=filesystem.read=[{temp}, /tmp, /var/tmp, /dev/shm]"
    done = cli("run", "--set=isolation=landlock", places, "-c", "print(1)", env={"TMPDIR": temp})
    assert (done.returncode, done.stdout) == (125, "")
    assert "set TMPDIR" in done.stderr


def serve(binary, tmp_path, temp, tenants):
    config = {"tenants": {name: {"policy": policy} for name, policy in tenants.items()}}
    return Service(binary, tmp_path / "service", config, env={"TMPDIR": str(temp)})


@pytest.mark.parametrize("key", ["filesystem.read", "filesystem.write"])
@pytest.mark.parametrize("order", [1, -1])
def test_nor_another_tenants_workspace(binary, level, tmp_path, temp, key, order):
    tenants = [
        ("plain", {"isolation": "landlock", "python": sys.executable}),
        ("wide", {"isolation": level, "python": sys.executable, **granting(key, temp)}),
    ]
    with (
        serve(binary, tmp_path, temp, dict(tenants[::order])) as service,
        service.executor("plain").session() as session,
    ):
        session.write_file("canary", b"canary")
        workspace = session.run("import os; print(os.getcwd())").stdout.strip()
        assert Path(workspace, "canary").match(CANARIES)
        assert service.executor("wide").run(FIND.format(f"{temp}/{CANARIES}")).stdout == "[]\n"


def test_a_grant_waits_for_the_sessions_that_it_would_expose(binary, level, tmp_path, temp):
    plain = {"isolation": "landlock", "python": sys.executable}
    late = tmp_path / "late"  # holds a link, by which the grant comes to cover the folder
    late.mkdir()
    wide = {**plain, "isolation": level, "filesystem.read": [str(late / "link")]}
    (late / "link").symlink_to(".")
    with serve(binary, tmp_path, temp, {"plain": plain, "wide": wide}) as service:
        with service.executor("plain").session() as session:
            workspace = session.run("import os; print(os.getcwd())").stdout
            assert workspace.startswith(str(temp))
            (late / "link").unlink()
            (late / "link").symlink_to(temp)
            with pytest.raises(fumehood.FumehoodError, match="set TMPDIR"):
                service.executor("wide").run("pass")
            assert session.run("pass").ok
        assert service.executor("wide").run("pass").ok
