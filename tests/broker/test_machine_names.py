"""Questions about the machine get answers at both levels, and tell nothing of the host's."""

import json
import shutil

import pytest

from support import hosts

stage = hosts.stage


def test_localhost_users_groups_and_interfaces_have_names(run_either):
    code = """
import grp, os, pathlib, pwd, socket
assert socket.gethostbyname("localhost") == socket.gethostbyname("LocalHost") == "127.0.0.1"
assert socket.gethostbyname(socket.gethostname()) == "127.0.0.1"
assert socket.gethostbyname_ex("localhost")[0] == "localhost"
assert socket.gethostbyaddr("127.0.0.1")[0] == "localhost"
assert socket.getnameinfo(("::1", 80), socket.NI_NUMERICSERV) == ("localhost", "80")
assert socket.getaddrinfo("localhost", 80)[0][4] == ("127.0.0.1", 80)
assert socket.getaddrinfo("localhost", 80, socket.AF_INET6)[0][4][0] == "::1"
assert (1, "lo") in socket.if_nameindex() and socket.if_nametoindex("lo") == 1
file = pathlib.Path("f")
file.touch()
assert pwd.getpwnam(file.owner()).pw_uid == os.getuid()
assert grp.getgrnam(file.group()).gr_gid == os.getgid()
assert pwd.getpwnam("root").pw_uid == grp.getgrnam("root").gr_gid == 0
try:
    pwd.getpwnam("daemon")
except KeyError:
    print("unknown")
"""
    result = run_either(code)
    assert (result.stdout, list(result.denials)) == ("unknown\n", []), result


def test_an_ordinary_user_and_root_have_names(stage):
    code = """
        import pathlib, subprocess
        open("f", "w").close()
        listed = subprocess.check_output(["stat", "-c", "%U %G", "/usr", "f"], text=True).split()
        report(usr=pathlib.Path("/usr").owner(), listed=listed, user=os.environ["USER"])
    """
    inside = stage.probe(code)
    assert inside["usr"] == "root"
    assert inside["listed"] == ["root", "root", inside["user"], inside["user"]]


@pytest.mark.skipif(not shutil.which("node"), reason="node is not installed")
def test_node_sees_loopback_alone(make_executor):
    result = make_executor().run(
        "console.log(JSON.stringify(require('os').networkInterfaces()))", language="javascript"
    )
    interfaces = json.loads(result.stdout)
    assert list(interfaces) == ["lo"]
    assert interfaces["lo"][0]["cidr"] == "127.0.0.1/8"


def test_the_hosts_ipc_is_refused_with_a_denial(stage):
    code = """
        attempt("shmget", lambda: checked(libc.shmget(0x66756D65, 0, 0)))
        attempt("mq_open", lambda: checked(libc.mq_open(b"/fumehood-test", os.O_RDONLY)))
        report()
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))
    """
    result = stage.run(code)
    assert set(json.loads(result["stdout"]).values()) == {"ENOSYS"}
    assert [denial["target"] for denial in result["denials"]] == ["shmget", "mq_open"]
    assert "shm_open" in result["denials"][0]["hint"]
