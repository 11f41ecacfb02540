"""Clients that know of no proxy. Names are those of private_dns.py; every server is on loopback."""

import json
import socket

import pytest

from support import web

PRELUDE = """
import errno, http.client, socket, struct
def attempt(action, *arguments):
    try:
        return action(*arguments)
    except socket.gaierror:
        return "unresolved"
    except OSError as error:
        return errno.errorcode[error.errno]
def get(host, **headers):
    connection = http.client.HTTPConnection(host)
    connection.request("GET", "/", headers=headers)
    return connection.getresponse().read().decode()
def greet(host, port=2525, timeout=None):
    with socket.create_connection((host, port), timeout) as peer:
        greeting = peer.recv(100)
        peer.sendall(b"\\x16\\x01\\0\\x01 is a length")
        return greeting.decode() + peer.recv(100)[4:].decode()
"""
WELCOME = "welcome is a length"


@pytest.fixture
def inside(binary, level, tmp_path, privately):
    """Returns the lines printed, the result, the audit record's rows, and what the servers saw."""

    def run(code, *allow):
        policy, log = tmp_path / "policy.json", tmp_path / "audit.jsonl"
        network = {"allow": allow, "allow_private": ["127.0.0.1"]}
        policy.write_text(
            json.dumps({"isolation": level, "network": network, "audit": {"sink": str(log)}})
        )
        output, seen = privately(binary, "run", "--json", "--policy", policy, "-c", PRELUDE + code)
        result = json.loads(output)
        rows = {
            (row["host"], row["port"], row["reason"]) for row in web.read_record(log)["network"]
        }
        return result["stdout"].splitlines(), result, rows, seen

    return run


def hints(result):
    return {denial["target"]: denial["hint"] for denial in result["denials"]}


def test_allowed_names_and_addresses_work_and_no_others(inside):
    expected = {
        "get, 'PLAIN.test.'": "127.0.0.1",
        "get, 'a.b.wild.test'": "127.0.0.1",
        "greet, 'listed.test'": WELCOME,
        "greet, 'listed.test', 2525, 60": WELCOME,
        "greet, '127.0.0.1'": WELCOME,
        "greet, 'listed.test', 2526": "ECONNREFUSED",
        "greet, 'plain.test'": "EACCES",
        "greet, 'plain.test', 2525, 60": "EACCES",
        "get, '192.0.2.7'": "EACCES",
        "get, 'inner.test'": "EACCES",
        "get, 'missing.wild.test'": "EHOSTUNREACH",
        "get, 'unlisted.test'": "unresolved",
        "socket.gethostbyname, 'wild.test'": "unresolved",
        "get, '248.1.2.3'": "EHOSTUNREACH",
    }
    lines, result, rows, seen = inside(
        "\n".join(f"print(attempt({call}))" for call in expected),
        *"plain.test *.wild.test inner.test listed.test:2525 listed.test:2526".split(),
        "127.0.0.1:2525",
    )
    assert dict(zip(expected, lines, strict=True)) == expected
    assert rows == {
        ("plain.test", 80, None),
        ("a.b.wild.test", 80, None),
        ("listed.test", 2525, None),
        ("127.0.0.1", 2525, None),
        ("listed.test", 2526, "unreachable"),
        ("plain.test", 2525, "not_allowed"),
        ("192.0.2.7", 80, "not_allowed"),
        ("inner.test", 80, "private_address"),
        ("missing.wild.test", 80, "unresolved"),
    }
    assert not [name for name in seen["lookups"] if name.startswith(("unlisted", "wild"))]
    told = hints(result)
    assert "--allow-host unlisted.test" in told["unlisted.test"]
    assert "--allow-host plain.test:2525" in told["plain.test:2525"]
    assert "resolve the name again" in told["248.1.2.3:80"]


def test_any_resolves_every_name_and_asks_nobody_until_the_run_connects(inside):
    lines, _, _, seen = inside(
        "socket.gethostbyname('secret.data.test')\n"
        "print(greet('plain.test'), greet('localhost'))\n"
        "print(attempt(get, 'inner.test'), attempt(get, '10.0.0.1'))",
        "any",
    )
    assert lines == [f"{WELCOME} {WELCOME}", "EACCES EACCES"]
    assert sorted(seen["lookups"]) == ["inner.test", "plain.test"]


def test_a_stand_in_leads_to_its_own_name_alone(inside):
    code = """
address = socket.gethostbyname("plain.test")
print(address, get(address, Host="plain.test"))
try: get(address, Host="unlisted.test")
except OSError: print("cut")
"""
    (first, second), _, rows, seen = inside(code, "plain.test")
    assert second == "cut" and len(seen["requests"]) == 1
    assert ("plain.test", 80, "wrong_name") in rows
    # As in a copy of a session, which has resolved nothing.
    lines, *_ = inside(f"print(get({first.split()[0]!r}, Host='plain.test'))", "plain.test")
    assert lines == ["127.0.0.1"]


def test_the_name_server_answers_a_resolver_and_survives_nonsense(inside):
    code = """
def ask(name, kind=1, connected=True):
    labels = b"".join(bytes([len(label)]) + label for label in name.encode().split(b"."))
    query = struct.pack("!6H", 7, 0x100, 1, 0, 0, 0) + labels + struct.pack("!B2H", 0, kind, 1)
    client = socket.socket(type=socket.SOCK_DGRAM)
    if connected:
        client.connect(("127.0.0.1", 53))
    for nonsense in b"x", query[:-5], query[:12] + b"\\xc0\\x0c\\0\\1\\0\\1", query:
        client.sendto(nonsense, ("127.0.0.1", 53))
    answer, source = client.recvfrom(512)
    assert source == ("127.0.0.1", 53)
    return answer[3] & 15, answer[7] and socket.inet_ntoa(answer[-4:])
address = socket.gethostbyname("plain.test")
assert ask("Plain.test") == ask("plain.test", connected=False) == (0, address)
assert ask("plain.test", 28) == ask("plain.test", 16) == (0, 0)
assert ask("unlisted.test") == ask("other.test", 16) == (3, 0)
assert socket.getaddrinfo("plain.test", 80, socket.AF_INET, flags=socket.AI_ADDRCONFIG)
print(attempt(socket.socket(type=socket.SOCK_DGRAM).sendto, b"x", (address, 80)))
"""
    lines, result, _, seen = inside(code, "plain.test")
    assert lines in (["EACCES"], ["ENETUNREACH"]), result
    assert seen["lookups"] == [] and list(hints(result)) == ["unlisted.test"]


def test_a_listed_port_of_loopback_is_the_hosts_unless_the_run_listens(run_either, tmp_path):
    (tmp_path / "index.html").write_text("the host's")
    with web.serve(tmp_path) as site, web.serve(tmp_path) as other:
        code = f"""{PRELUDE}
print(get({site.host!r}), attempt(get, {other.host!r}))
own = socket.create_server(("127.0.0.1", {site.server_port}))
socket.create_connection(own.getsockname()).sendall(b"own")
print(own.accept()[0].recv(3).decode())
"""
        result = run_either(code, policy=web.allowing(site))
    assert result.stdout == "the host's ECONNREFUSED\nown\n", result
    assert (site.connections, other.connections) == (1, 0)


@pytest.mark.parametrize("case", ["both", "any", "number", "rule"])
def test_loopback_answers_to_localhost_where_that_is_allowed_too(make_executor, tmp_path, case):
    (tmp_path / "index.html").write_text("hello")
    with web.serve(tmp_path) as site:
        name, number = (f"{host}:{site.server_port}" for host in ("localhost", "127.0.0.1"))
        allow = {"any": ["any"], "number": [number]}.get(case, [name, number])
        rules = [{"host": name, "methods": ["HEAD"]}] * (case == "rule")
        network = {"allow": allow, "allow_private": ["127.0.0.1"], "rules": rules}
        code = f"""{PRELUDE}
for host in {number!r}, {name!r}, "other.test":
    try: print(get({number!r}, Host=host))
    except OSError: print("cut")
"""
        result = make_executor(policy={"network": network}).run(code)
    by_name = "hello" if case in ("both", "any") else "cut"
    assert result.stdout.split() == ["hello", by_name, "cut"], result


def test_a_server_that_does_not_answer_holds_no_event_loop(run_warm):
    """Its queue is full, so the proxy's attempts hang for far longer than the run may take."""
    with socket.create_server(("127.0.0.1", 0), backlog=0) as full:
        port = full.getsockname()[1]
        with socket.create_connection(("127.0.0.1", port)):
            code = f"""
import socket
for _ in range(40):
    client = socket.socket()
    client.setblocking(False)
    client.connect_ex(("127.0.0.1", {port}))
"""
            network = {"allow": [f"127.0.0.1:{port}"], "allow_private": ["127.0.0.1"]}
            result = run_warm(code, policy={"network": network}, timeout=30)
    assert result.ok, result


def test_a_copy_of_a_session_can_use_what_was_resolved_under_a_wildcard(make_executor, tmp_path):
    (tmp_path / "index.html").write_text("hello")
    with web.serve(tmp_path) as site:
        port = site.server_port
        network = {"allow": [f"*.wild.localhost:{port}"], "allow_private": ["127.0.0.1"]}
        policy = {"network": network, "snapshots": {"dir": str(tmp_path / "snapshots")}}
        with make_executor(policy=policy).session() as session:
            assert session.run(f"{PRELUDE}held = socket.gethostbyname('a.wild.localhost')").ok
            (copy,) = session.fork(1)
            with copy:
                result = copy.run(f"print(get(f'{{held}}:{port}', Host='a.wild.localhost'))")
    assert result.stdout == "hello\n", result
