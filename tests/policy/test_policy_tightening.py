"""A remote request never loosens a policy. What a policy permits is worked out here afresh."""

import fnmatch
import itertools
import json
import re
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

UNITS = {"B": 1, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30, "ms": 1, "s": 1000, "h": 3600_000}
HOSTS = ["a.example", "x.a.example", "y.x.a.example", "xa.example", "b.example", "10.0.0.1"]
PATTERNS = [*HOSTS, "any", "*.a.example", "*.x.a.example", "*.example"]
PATTERNS += ["a.example:443", "a.example:22", "*.a.example:22", "x.a.example:22"]
TOOLCHAINS = ["cargo", "go", "java", "node"]
MODES = ["direct", "review", "read_only"]
COMMANDS = ["python3", "ls", "cat", "/opt/tool"]


def some(*items):
    return st.lists(st.sampled_from(items), max_size=3)


def one(*items):
    return st.sampled_from(items)


PATHS = ["/*", "/v1/*", "/v1/a", "/v1/*/b", "/v2/a"]
RULE = st.fixed_dictionaries(
    {"host": one("a.example", "a.example:22", "*.a.example", "x.a.example", "any")},
    optional={"methods": some("GET", "POST").filter(bool), "paths": some(*PATHS).filter(bool)},
)
SECRET = st.fixed_dictionaries(
    {"hosts": some(*[each for each in PATTERNS if each != "any"]).filter(bool)},
    optional={"headers": some("a", "b").filter(bool), "from_env": one("A", "C")},
)
SIZES = one("1MiB", "256MiB", 2**28 + 1, "8GiB", "unlimited")
VALUES = {
    **dict.fromkeys(["limits.timeout", "limits.cpu_time"], one(0.5, "10s", "1h", "unlimited")),
    **dict.fromkeys(
        ["limits.processes", "limits.open_files", "network.max_connections"],
        one(1, 32, 5000, "unlimited"),
    ),
    **{f"limits.{name}": SIZES for name in ("memory", "address_space", "file_size", "disk")},
    **dict.fromkeys(["limits.packages", "limits.output", "network.max_bytes"], SIZES),
    "limits.stack": SIZES,
    "home": one(None, "/a", "/b"),
    "toolchains": one("auto") | some(*TOOLCHAINS),
    "git_identity": st.booleans(),
    "user_home": st.booleans(),
    "work_dir_mode": one(*MODES),
    "filesystem.hide": some(".env", "*.pem", "!a.pem", "!.env"),
    **dict.fromkeys(["filesystem.read", "filesystem.write"], some("/a", "/a/b", "/")),
    **dict.fromkeys(
        ["filesystem.exec_workspace", "network.allow_package_index", "audit.store_code"],
        st.booleans(),
    ),
    **dict.fromkeys(["work_dir", "python", "audit.key_file"], one(None, "/a", "/b")),
    "profile": one("standard", "strict", "coding"),
    "limits.cpus": one(0.25, 2, 8, "unlimited"),
    "preload": one("auto") | some("numpy", "evil"),
    "env": st.dictionaries(one("A", "LD_PRELOAD"), one("1", "2")),
    "env_pass": some("A", "SECRET"),
    "user": one(None, "root", "nobody"),
    "isolation": one("auto", "namespaces", "landlock"),
    "require": some("filesystem", "memory", "user"),
    "allowed_commands": one("any") | some(*COMMANDS),
    "network.allow": some(*PATTERNS),
    "network.allow_private": some("10.0.0.1", "10.0.0.0/8"),
    "secrets": st.dictionaries(one("A", "B"), SECRET),
    "network.rules": st.lists(RULE, max_size=3),
    "network.package_indexes": some("pip", "npm", "go"),
    "network.ca_file": one(None, "/a", "/b"),
    "network.proxy": one(None, "http://a.example:1"),
    "validator.mode": one("off", "warn", "block"),
    "validator.deny_imports": some("os", "json"),
    "validator.deny_calls": some("eval", "print"),
    "validator.allow": some("json.loads", "os.system"),
    "audit.sink": one("off", "/a/log"),
    "audit.max_size": SIZES,
    "snapshots.dir": one(None, "/a", "/b"),
    "snapshots.max_size": SIZES,
}
FIXED = "snapshots.dir python work_dir home env user network.ca_file network.proxy".split()
FIXED += [key for key in VALUES if key.startswith("audit.")]
GRANTS = "env_pass filesystem.read filesystem.write network.allow_private validator.allow".split()


def get(policy, key):
    section, _, name = key.partition(".")
    return policy[section][name] if name else policy[section]


def amount(value):
    if not isinstance(value, str):
        return value
    if value == "unlimited":
        return float("inf")
    number, unit = re.fullmatch(r"(\d+)(\w+)", value).groups()
    return int(number) * UNITS[unit]


def entry_reaches(entry, host, port):
    name, _, only = entry.partition(":")
    if entry == "any":
        return host != "10.0.0.1"
    named = host == name or (name.startswith("*.") and host.endswith(name[1:]))
    return named and port in ([int(only)] if only else [80, 443])


def destinations(network):
    return {
        (host, port)
        for host in HOSTS
        for port in (22, 80, 443)
        if host != "10.0.0.1" or network["allow_private"]
        if any(entry_reaches(entry, host, port) for entry in network["allow"])
    }


def secret_uses(secrets):
    return {
        (name, secret["from_env"], place, header)
        for name, secret in secrets.items()
        for place in destinations({"allow": secret["hosts"], "allow_private": True})
        for header in secret.get("headers", "abc")
    }


def requests_passed(rules):
    def is_for(entry, host, port):
        return entry == "any" or entry_reaches(
            entry if ":" in entry else f"{entry}:{port}", host, port
        )

    def fits(pattern, path):
        return re.fullmatch(
            re.sub(r"\*(?=.)", "[^/]+", pattern).removesuffix("*") + ".*" * pattern.endswith("*"),
            path,
        )

    return {
        (host, port, method, path)
        for host, port in itertools.product(HOSTS, (22, 443))
        for own in [[rule for rule in rules if is_for(rule["host"], host, port)] or [{}]]
        for rule in own
        for method in rule.get("methods", ["GET", "POST", "PUT"])
        for path in ("/", "/v1/a", "/v1/a/b", "/v1/a/a/b", "/v2/a")
        if any(fits(pattern, path) for pattern in rule.get("paths", ["/*"]))
    }


def hidden(patterns):
    """The last pattern that fits a name decides."""
    names = set()
    for pattern in patterns:
        fitting = set(fnmatch.filter([".env", "a.pem", "b.pem"], pattern.lstrip("!")))
        names = names - fitting if pattern[0] == "!" else names | fitting
    return names


def assert_no_looser(policy, base):
    for key in VALUES:
        now, before = get(policy, key), get(base, key)
        if key in FIXED:
            assert now == before, key
        elif key in GRANTS:
            assert set(now) <= set(before), key
        elif key == "require" or key.startswith("validator.deny"):
            assert set(now) >= set(before), key
        elif key == "validator.mode":
            assert ["off", "warn", "block"].index(now) >= ["off", "warn", "block"].index(before)
        elif key == "work_dir_mode":
            assert MODES.index(now) >= MODES.index(before)
        elif key == "filesystem.hide":
            assert hidden(now) >= hidden(before)
        elif key == "isolation":
            assert now == before or (before, now) == ("auto", "namespaces")
        elif key == "preload":
            assert now in (before, []) or (before != "auto" and set(now) <= set(before))
        elif key == "toolchains":
            assert now == before or set(now) <= set(TOOLCHAINS if before == "auto" else before)
        elif key == "allowed_commands":
            assert now == before or set(now) <= set(COMMANDS[:3] if before == "any" else before)
        elif key == "network.allow":
            assert destinations(policy["network"]) <= destinations(base["network"])
        elif key == "secrets":
            assert secret_uses(now) <= secret_uses(before)
        elif key == "network.rules":
            assert requests_passed(now) <= requests_passed(before)
        elif key != "profile":
            assert amount(now) <= amount(before), key


@pytest.fixture(scope="module")
def tighten(binary):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([binary.parent / "helpers/tighten"], **pipes) as helper:

        def ask(base, request):
            print(json.dumps({"base": base, "request": request}), file=helper.stdin, flush=True)
            return json.loads(helper.stdout.readline())

        yield ask
    assert helper.returncode == 0


def test_every_key_is_covered_here(cli):
    assert {key["key"] for key in json.loads(cli("policy", "--keys", "--json").stdout)} == {*VALUES}


@pytest.mark.parametrize("key", VALUES)
@settings(derandomize=True, max_examples=25, deadline=None, database=None)
@given(data=st.data())
def test_a_request_never_loosens(tighten, key, data):
    """One key at a time: of several at random, one would nearly always get the request refused."""
    others = data.draw(some(*VALUES))
    base = {name: data.draw(VALUES[name]) for name in ["profile", key, *others]}
    request = {name: data.draw(VALUES[name]) for name in [key, *data.draw(some("profile"))]}
    answer = tighten(base, request)
    if "forbidden" in answer:
        assert answer["forbidden"].startswith(f"{key}: ")
    else:
        assert_no_looser(answer["policy"], answer["base"])


@pytest.mark.parametrize("private", [[], ["10.0.0.1"]])
def test_every_pair_of_hosts(tighten, private):
    granted = 0
    for wide in PATTERNS:
        for narrow in PATTERNS:
            base = {"network": {"allow": [wide], "allow_private": private}}
            answer = tighten(base, {"network.allow": [narrow]})
            assert "policy" in answer or wide != narrow
            if "policy" in answer:
                assert_no_looser(answer["policy"], answer["base"])
                granted += 1
    assert granted > len(PATTERNS)


@pytest.mark.parametrize(
    ("key", "had", "asked"),
    [
        ("limits.memory", "unlimited", "8GiB"),
        ("limits.timeout", "30s", "30s"),
        ("filesystem.exec_workspace", True, False),
        ("filesystem.read", ["/a"], []),
        ("allowed_commands", "any", ["ls"]),
        ("network.allow", ["*.a.example"], ["x.a.example:443"]),
        ("network.allow", ["any"], ["a.example:22"]),
        ("validator.mode", "warn", "block"),
        ("validator.deny_calls", ["eval"], ["eval", "print"]),
        ("isolation", "auto", "namespaces"),
        ("preload", "auto", []),
        ("secrets", {"A": {"hosts": ["a.example"]}}, {}),
        ("network.rules", [], [{"host": "a.example", "methods": ["GET"]}]),
        ("network.rules", [{"host": "any", "paths": ["/*"]}], [{"host": "any", "paths": ["/a"]}]),
        ("filesystem.hide", ["*.pem", "!a.pem"], ["*.pem", "!a.pem", ".env"]),
        ("filesystem.hide", ["*.pem", ".env"], [".env", "*.key", "*.pem"]),
    ],
)
def test_tightening_is_granted(tighten, key, had, asked):
    assert get(tighten({key: had}, {key: asked})["policy"], key) == asked


@pytest.mark.parametrize("key", ["work_dir", "python", "filesystem.read", "audit.sink"])
def test_a_request_cannot_find_out_a_host_path_by_guessing(tighten, key):
    right, wrong = (tighten({key: "/a"}, {key: guess}) for guess in ("/a", "/b"))
    assert right["forbidden"] == wrong["forbidden"]


def test_a_profile_gives_the_tighter_value_of_each_key(tighten):
    base = {"limits.memory": "64MiB", "filesystem.read": "/a", "validator.deny_calls": "print"}
    policy = tighten(base | {"network.allow": "any"}, {"profile": "strict"})["policy"]
    assert (policy["limits"]["memory"], policy["limits"]["processes"]) == ("64MiB", 10)
    assert {"print", "open"} < set(policy["validator"]["deny_calls"])
    assert (policy["allowed_commands"], policy["network"]["allow"]) == (["python3"], [])
    assert policy["filesystem"]["read"] == ["/a"]
    answer = tighten({"profile": "strict"}, {"profile": "standard"})
    assert answer["policy"] == answer["base"]


@pytest.mark.parametrize("asked", [[], {"limits": {"memory": "1\0g"}}, {"limit": {}}])
def test_a_malformed_request_is_invalid_not_forbidden(tighten, asked):
    assert "invalid" in tighten({}, asked)


@pytest.mark.parametrize("writable", ["work_dir", "filesystem.write"])
@pytest.mark.parametrize("read", ["work/kept", "link/kept", "apart"])
def test_a_read_path_that_guards_cannot_be_dropped(tighten, tmp_path, writable, read):
    (tmp_path / "work/kept").mkdir(parents=True)
    (tmp_path / "link").symlink_to("work")
    base = {writable: str(tmp_path / "work"), "filesystem.read": str(tmp_path / read)}
    answer = tighten(base, {"filesystem.read": []})
    assert ("policy" if read == "apart" else "forbidden") in answer
    assert str(tmp_path) not in answer.get("forbidden", "")
    both = tighten(base, {"filesystem.read": [], "filesystem.write": []})
    assert ("policy" in both) == (read == "apart" or writable == "filesystem.write")


def test_write_paths_are_dropped_only_along_with_the_network(tighten):
    base = {"filesystem.write": "/a", "network.allow_package_index": True}
    assert "allow_package_index" in tighten(base, {"filesystem.write": []})["forbidden"]
    assert "policy" in tighten(base, {"filesystem.write": [], "network.allow_package_index": False})
    base = {"filesystem.write": "/a", "network.allow": "a.example"}
    assert "forbidden" in tighten(base, {"filesystem.write": []})


def test_uv_is_not_turned_to_the_public_index_by_dropping_pip(tighten):
    key, old = "network.package_indexes", "network.allow_package_index"
    assert "uv without pip" in tighten({key: ["pip", "uv"]}, {key: ["uv"]})["forbidden"]
    assert "uv without pip" in tighten({key: ["uv"], old: True}, {old: False})["forbidden"]
    assert "policy" in tighten({key: ["pip", "uv"]}, {key: ["pip"]})
    assert "policy" in tighten({key: ["npm", "uv"]}, {key: ["uv"]})


def test_any_does_not_narrow_to_a_name_behind_a_proxy(tighten):
    base = {"network.allow": "any", "network.proxy": "http://a.example:1"}
    assert "forbidden" in tighten(base, {"network.allow": ["inner.example"]})
    assert "policy" in tighten(base, {"network.allow": ["any"]})


@pytest.mark.parametrize("had", MODES)
@pytest.mark.parametrize("asked", MODES)
def test_the_work_dir_mode_goes_one_way(tighten, had, asked):
    answer = tighten({"work_dir": "/a", "work_dir_mode": had}, {"work_dir_mode": asked})
    assert ("policy" if MODES.index(asked) >= MODES.index(had) else "forbidden") in answer


def test_no_order_of_patterns_bares_a_name(tighten):
    patterns = [".env", "*.pem", "!a.pem", "!.env"]
    lists = [list(each) for n in range(4) for each in itertools.product(patterns, repeat=n)]
    for had in ([".env"], ["*.pem", "!a.pem"], ["!a.pem", "*.pem"], ["*.pem", "!a.pem", "*.pem"]):
        for asked in lists:
            answer = tighten({"filesystem.hide": had}, {"filesystem.hide": asked})
            assert "policy" in answer or asked != had
            if "policy" in answer:
                assert hidden(answer["policy"]["filesystem"]["hide"]) >= hidden(had), (had, asked)


@pytest.mark.parametrize("lead", ["\ufeff", "x\n", "x\r"])
def test_an_exception_can_not_be_disguised(tighten, lead):
    answer = tighten({"filesystem.hide": [".env"]}, {"filesystem.hide": [".env", f"{lead}!.env"]})
    assert "is not a pattern" in answer["invalid"]


@pytest.mark.parametrize("key", ["filesystem.read", "filesystem.write"])
def test_a_folder_that_patterns_count_from_can_not_be_dropped(tighten, key):
    base = {key: "/a", "work_dir": "/a/work"}
    assert "policy" in tighten(base, {key: [], "filesystem.hide": [".env"]})
    answer = tighten(base | {"filesystem.hide": ["/work/secret"]}, {key: []})
    assert answer["forbidden"].startswith(f"{key}: ")
