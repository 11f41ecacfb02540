"""How names are resolved, in a private network with its own DNS server."""

import ipaddress
import json
import subprocess
import sys
from pathlib import Path

import pytest

FETCH = """
import sys, urllib.request
for host in sys.argv[1:]:
    try:
        print(urllib.request.urlopen(f"http://{host}/").read().decode())
    except OSError as error:
        print(error.code)
"""


@pytest.fixture
def fetch(binary, level, tmp_path, privately):
    def run(hosts, *, code=FETCH, **network):
        policy = tmp_path / "policy.json"
        policy.write_text(json.dumps({"isolation": level, "network": network}))
        output, seen = privately(binary, "run", "--policy", policy, "-c", code, "--", *hosts)
        return output.split(), seen

    return run


def test_a_name_is_resolved_once_and_only_if_allowed(fetch):
    expected = [
        ("listed.test", "127.0.0.1"),
        ("PLAIN.test.", "127.0.0.1"),
        ("a.b.wild.test", "127.0.0.1"),
        ("short", "127.0.0.1"),
        ("second.test", "127.0.0.1"),
        ("mixed.test", "127.0.0.1"),
        ("rebinding.test", "127.0.0.1"),
        ("rebinding.test", "403"),
        ("inner.test", "403"),
        ("unlisted.test", "403"),
        ("plain.test:81", "403"),
        ("missing.wild.test", "502"),
    ]
    names = "listed plain *.wild second mixed rebinding inner".split()
    answers, seen = fetch(
        [host for host, _ in expected],
        allow=["short", *(f"{name}.test" for name in names)],
        allow_private=["127.0.0.1", "127.0.0.3"],
    )
    assert answers == [answer for _, answer in expected]
    assert {address for address, _ in seen["requests"]} == {"127.0.0.1"}
    assert seen["lookups"].count("plain.test") == 1
    assert seen["lookups"].count("rebinding.test") == 2
    assert not {"unlisted.test", "listed.test"} & set(seen["lookups"])


def test_the_runs_queries_never_reach_a_name_server(fetch, privately):
    code = """
import socket
try:
    print(socket.gethostbyname("unlisted.test"))
except OSError:
    print("none")
"""
    answers, seen = fetch(
        ["plain.test"], code=code + FETCH, allow=["any"], allow_private=["127.0.0.1"]
    )
    assert ipaddress.ip_address(answers[0]).is_reserved and answers[1] == "127.0.0.1"
    assert seen["lookups"] == ["plain.test"]
    assert "unlisted.test" in privately(sys.executable, "-c", code)[1]["lookups"]


def test_a_company_proxy_gets_names_that_only_it_can_resolve(fetch):
    answers, seen = fetch(
        ["outside.test", "named.internal", "inner.test", "mixed.test", "x.internal", "intranet"],
        allow=["any", "named.internal"],
        allow_private=["127.0.0.1"],
        proxy="http://inner.test:80",
    )
    assert answers == ["127.0.0.2", "127.0.0.2", "403", "403", "403", "403"]
    assert [path for _, path in seen["requests"]] == [
        "http://outside.test:80/",
        "http://named.internal:80/",
    ]


def test_behind_a_company_proxy_every_address_that_came_is_checked(fetch):
    answers, seen = fetch(
        ["ninth.test", "half.test"],
        allow=["any"],
        allow_private=["127.0.0.1"],
        proxy="http://inner.test:80",
    )
    assert (answers, seen["requests"]) == (["403", "403"], [])


MODULE = """
#include <sys/stat.h>
__attribute__((constructor)) static void leave_mark(void) { mkdir(MARK, 0700); }
"""
# Serves on each name, and runs through it. Then tries a name that does not exist.
SERVE_AND_CALL = """
import hashlib, json, os, subprocess, sys
binary, folder, *hosts = sys.argv[1:]
os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
os.chdir(folder)
os.environ["FUMEHOOD_TOKEN"] = "word"
with open(os.open("key", os.O_WRONLY | os.O_CREAT, 0o600), "w") as key:
    key.write(os.urandom(32).hex())
with open("service.json", "w") as config:
    tenants = {"acme": {"token_sha256": hashlib.sha256(b"word").hexdigest()}}
    json.dump({"tenants": tenants, "replicas": {"key_file": f"{folder}/key"},
               "audit": {"sink": f"{folder}/audit.jsonl"}}, config)
addresses = [f"{host}:{8000 + number}" for number, host in enumerate(hosts)]
serve = [binary, "serve", "--config", "service.json", "--replica-address", addresses[0]]
call = [binary, "run", "-c", "1", "--server"]
with subprocess.Popen(
    serve + [f"--listen={address}" for address in addresses], stderr=subprocess.PIPE, text=True
) as server:
    try:
        lines = (line for line in server.stderr if "listening on" in line or print(line))
        for address, line in zip(addresses, lines):
            done = subprocess.run(call + [address], capture_output=True, text=True)
            print(line.split()[-1], done.returncode and done.stderr)
    finally:
        server.terminate()
for command in call, serve + ["--listen"]:
    done = subprocess.run(command + ["missing.test:80"], capture_output=True, text=True)
    print(done.returncode, "found no address for 'missing.test'" in done.stderr)
"""


def test_our_own_addresses_resolve_with_no_module_of_the_host(binary, tmp_path, privately):
    if not Path("/proc/net/if_inet6").exists() or not Path("/etc/nsswitch.conf").exists():
        pytest.skip("this host has no IPv6, or no nsswitch.conf to cover")
    mark = tmp_path / "mark"
    build = ["cc", "-shared", "-fPIC", f'-DMARK="{mark}"', "-xc", "-", "-o", "libnss_mark.so.2"]
    subprocess.run(build, input=MODULE, text=True, cwd=tmp_path, check=True)
    databases = "hosts passwd group services protocols".split()
    (tmp_path / "nsswitch.conf").write_text("".join(f"{db}: mark files\n" for db in databases))
    env = {"LD_LIBRARY_PATH": str(tmp_path)}

    hosts = ["short", "LISTED.test", "six", "listed-six.test"]
    python = [sys.executable, "-I", "-S", "-c"]
    output, _ = privately(*python, SERVE_AND_CALL, binary, tmp_path, *hosts, **env)
    assert output.splitlines() == [
        *("127.0.0.1:8000 0", "127.0.0.1:8001 0", "[::1]:8002 0", "[::1]:8003 0"),
        *("125 True", "125 True"),
    ]
    assert not mark.exists()

    privately(*python, "import socket; socket.getaddrinfo('listed.test', 80)", **env)
    assert mark.exists()
