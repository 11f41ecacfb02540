"""What programs ask of the system around them."""

import os

import pytest


def test_a_login_shell(make_executor):
    result = make_executor().run("bash -lc 'echo in'", "sh")
    assert (result.stdout, result.stderr) == ("in\n", "")


def test_the_profile_stays_private(make_executor):
    result = make_executor().run("cat /etc/profile", "sh")
    assert (result.stdout, [denial.kind for denial in result.denials]) == ("", ["read"])


def test_owners_that_the_sandbox_does_not_map_have_names(run_either):
    code = "from pathlib import Path\nprint(Path('/usr').owner(), Path('/usr').group())"
    result = run_either(code)
    assert result.stdout in ("root root\n", "nobody nogroup\n"), result


def test_the_policy_has_the_last_word_on_sizing(run_either):
    code = "import os; print(os.environ['GOMEMLIMIT'], os.environ['NODE_OPTIONS'])"
    policy = {"limits.memory": "400MiB", "env": {"NODE_OPTIONS": "--no-warnings"}}
    assert run_either(code, policy=policy).stdout == "300MiB --no-warnings\n"


def test_accounts_can_be_listed(run_either):
    code = """
import grp, os, pwd
for _ in range(2):
    users, groups = [u.pw_uid for u in pwd.getpwall()], [g.gr_name for g in grp.getgrall()]
    print(os.getuid() in users, "root" in groups)
"""
    assert run_either(code).stdout == "True True\n" * 2


def test_a_missing_file_in_a_read_only_folder_is_missing(run_either, tmp_path):
    (tmp_path / "there").touch()
    code = f"""
import os
for remove, name in (os.unlink, "missing"), (os.rmdir, "missing"), (os.unlink, "there"):
    try:
        remove("{tmp_path}/" + name)
    except OSError as error:
        print(isinstance(error, FileNotFoundError))
"""
    result = run_either(code, policy={"filesystem.read": [str(tmp_path)]})
    assert result.stdout == "True\nTrue\nFalse\n"


def test_a_connection_that_does_not_wait_is_in_progress(run_either):
    code = """
import errno, select, socket
server, client = socket.create_server(("127.0.0.1", 0)), socket.socket()
client.setblocking(False)
print(errno.errorcode[client.connect_ex(server.getsockname())])
select.select([], [client], [])
client.send(b"a")
print(server.accept()[0].recv(1))
"""
    assert run_either(code).stdout == "EINPROGRESS\nb'a'\n"


def test_the_home_folder_does_not_depend_on_the_variable(run_either):
    code = """
import os, pwd
home, os.environ["HOME"] = os.environ["HOME"], "/"
print(pwd.getpwuid(os.getuid()).pw_dir == home)
"""
    assert run_either(code).stdout == "True\n"


def test_becoming_another_user_is_not_permitted(run_either):
    code = """
import os
open("f", "w")
for change in os.setuid, lambda id: os.setregid(id, id), lambda id: os.chown("f", id, -1):
    try:
        change(4321)
    except OSError as error:
        print(type(error).__name__)
"""
    assert run_either(code).stdout == "PermissionError\n" * 3


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_another_users_file_has_an_owner(run_either, tmp_path):
    (tmp_path / "f").touch()
    os.chown(tmp_path / "f", 1, 1)
    code = "from pathlib import Path\nprint(Path('f').owner(), Path('f').group())"
    assert run_either(code, work_dir=tmp_path).stdout == "nobody nogroup\n"


def test_the_shadow_file_refuses_as_it_does_any_ordinary_user(run_either):
    code = "try: open('/etc/shadow')\nexcept OSError as error: print(type(error).__name__)"
    assert run_either(code).stdout == "PermissionError\n"


@pytest.mark.parametrize("level", ["landlock"])
def test_the_top_of_the_root_can_be_listed_and_nothing_beneath(make_executor):
    code = """
import os, subprocess
os.chdir("/")
print(sorted(os.listdir()) == sorted(subprocess.getoutput("ls -A /").splitlines()))
print(sorted((e.name, e.is_dir(), e.is_symlink()) for e in os.scandir("/")))
try: os.listdir("/var")
except OSError as error: print(type(error).__name__)
"""
    result = make_executor().run(code)
    top = sorted((e.name, e.is_dir(), e.is_symlink()) for e in os.scandir("/"))
    assert result.stdout.splitlines() == ["True", str(top), "PermissionError"], result.stderr
