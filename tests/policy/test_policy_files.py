"""Profiles, files and flags, through `fumehood policy`."""

import json
import re
from pathlib import Path

import pytest

DOCS = (Path(__file__).resolve().parents[2] / "docs/policy.md").read_text()
SAMPLE = "# café\nprofile: strict\nlimits:\n  memory: 2GiB\nvalidator:\n  mode: off\n"


def flatten(policy):
    flat = {}
    for name, value in policy.items():
        if isinstance(value, dict) and name != "env":
            flat |= {f"{name}.{inner}": member for inner, member in value.items()}
        else:
            flat[name] = value
    return flat


@pytest.fixture
def load(cli, tmp_path):
    """load(*flags, file=) -> the policy with dotted keys; load.error(...) -> why it is refused."""

    def call(*flags, file=None, **options):
        if file is not None:
            (tmp_path / "p.yaml").write_bytes(file.encode() if isinstance(file, str) else file)
            flags = ("--policy", "p.yaml", *flags)
        return cli("policy", "--json", *flags, cwd=tmp_path, **options)

    def good(*flags, **options):
        done = call(*flags, **options)
        assert (done.returncode, done.stderr) == (0, "")
        return flatten(json.loads(done.stdout))

    def error(*flags, **options):
        done = call(*flags, **options)
        assert (done.returncode, done.stdout) == (125, "")
        return done.stderr

    good.error = error
    return good


def test_profiles(load):
    walls = ["filesystem", "network", "syscalls", "process_tree"]
    promised = {
        "limits.timeout": ("30s", "30s"),
        "limits.cpu_time": ("unlimited", "10s"),
        "limits.cpus": (2, 0.5),
        "limits.memory": ("1GiB", "256MiB"),
        "limits.address_space": ("unlimited", "200MiB"),
        "limits.processes": (128, 10),
        "limits.open_files": (1024, 32),
        "limits.file_size": ("256MiB", "10MiB"),
        "limits.disk": ("512MiB", "100MiB"),
        "limits.output": ("1MiB", "1MiB"),
        "limits.packages": ("2GiB", "2GiB"),
        "filesystem.exec_workspace": (True, False),
        "allowed_commands": ("any", ["python3"]),
        "validator.mode": ("warn", "block"),
        "network.allow": ([], []),
        "env_pass": ([], []),
        "require": (walls, walls),
    }
    standard, strict = load(), load("--profile", "strict")
    assert {key: (standard[key], strict[key]) for key in promised} == promised


@pytest.mark.parametrize(
    ("key", "count"), [("validator.deny_imports", 31), ("validator.deny_calls", 22)]
)
def test_the_docs_have_the_validators_lists(load, key, count):
    standard, strict = load()[key], load("--profile", "strict")[key]
    assert f"| `{key}` | {', '.join(standard)} | {', '.join(strict)} |" in DOCS
    assert len(strict) == count
    assert set(standard) < set(strict)


def test_the_docs_example_loads(load, tmp_path):
    policy = load(file=re.search(r"```yaml\n(.*?)```", DOCS, re.S)[1], env={"HOME": "/home/me"})
    assert policy["work_dir"] == str(tmp_path / "work")
    assert policy["filesystem.read"] == ["/home/me/datasets"]
    assert policy["network.allow"] == ["api.example.com", "*.example.org"]


@pytest.mark.parametrize(
    ("key", "spellings", "meant"),
    [
        ("limits.memory", "256MiB 256Mi 256m 256MB 256mb 268435456 0.25G 262144k", "256MiB"),
        ("limits.memory", "unlimited Unlimited", "unlimited"),
        ("limits.timeout", "120 120s 2m 2min 120000ms 1.2e2", "120s"),
        ("limits.timeout", "500ms 0.5 .5s", "500ms"),
        ("limits.timeout", "7d 168h", "168h"),
        ("limits.cpus", "0.5 500m", 0.5),
        ("limits.processes", "10 010 10.0", 10),
        ("audit.store_code", "true Yes ON 1", True),
        ("validator.mode", "off OFF false", "off"),
        ("audit.sink", "off Off false", "off"),
        ("allowed_commands", "ls,cat [ls,cat] ls,cat,ls", ["ls", "cat"]),
        ("allowed_commands", "[] none", []),
        ("require", "memory,Process-Tree", ["process_tree", "memory"]),
        ("network.allow", "Example.COM. example.com", ["example.com"]),
        ("network.allow", "*.Example.com:08443", ["*.example.com:8443"]),
        ("network.allow", "0:0::1 ['[::1]']", ["[::1]"]),
        ("network.allow_private", "FD00:0::/8,10.0.0.1", ["fd00::/8", "10.0.0.1"]),
        ("network.proxy", "proxy:3128 HTTP://Proxy:3128/", "http://proxy:3128"),
        ("python", "null", None),
    ],
)
def test_spellings(load, key, spellings, meant):
    for spelling in spellings.split():
        assert load("--set", f"{key}={spelling}")[key] == meant, spelling


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("limits.memory=0", "no limit is spelled unlimited"),
        ("limits.processes=-1", "no limit is spelled unlimited"),
        ("limits.memory=", "is not a size"),
        ("limits.memory=null", "a value is missing"),
        ("limits.memory=1,5GiB", "'1,5GiB' is not a size"),
        ("limits.memory=1.5", "is not a size"),
        ("limits.memory=0x10", "is not a size"),
        ("limits.memory=inf", "is not a size"),
        ("limits.memory=99999999999999999999", "is more than"),
        ("limits.memory=[1]", "not a list"),
        ("limits.timeout=1h30m", "is not a time"),
        ("limits.cpus=0.001", "less than 0.01"),
        ("limits.processes=1.5", "is not a whole number"),
        ("limits=3", "holds keys"),
        ("limits.memory+=1", "this is not one"),
        ("profile=lax", "standard, strict or coding"),
        ("validator.mode=on", "off, warn, block"),
        ("validator.deny_imports=os.path", "top-level package"),
        ("validator.deny_calls=os.system", "a bare name"),
        ("validator.deny_calls=“eval”", "a bare name"),
        ("validator.deny_calls=null", "expected a list"),
        ("require=firewall", "filesystem, network"),
        ("allowed_commands=[any, ls]", "any stands alone"),
        ("allowed_commands+=ls", "can't add to any"),
        ("allowed_commands=python3 ls", "one program"),
        ("network.allow=https://example.com/x", "not a URL"),
        ("network.allow=*", "spelled any"),
        ("network.allow=any:80", "every port"),
        ("network.allow=a.*.com", "is not host"),
        ("network.allow=example.com:65536", "is not host"),
        ("network.allow=127.1", "is not host"),
        ("network.allow=bücher.example", "xn--"),
        ("network.allow_private=10.0.0.0/33", "address or a range"),
        ("work_dir=", "is not a path"),
        ("work_dir=~other/x", "only ~/ is expanded"),
        ("audit.sink=stderr", "stdout, syslog or off"),
        ("env=A", "expected a map"),
        ("env.A B=1", "name of a variable"),
    ],
)
def test_a_wrong_value_names_its_key_and_the_cause(load, setting, cause):
    message = load.error("--set", setting)
    assert re.match(r"\w+(\.[a-z_]+)?", setting)[0] in message
    assert cause in message


@pytest.mark.parametrize(
    "content",
    [
        SAMPLE,
        SAMPLE.encode("utf-8-sig"),
        SAMPLE.encode("utf-16"),
        ("\ufeff" + SAMPLE).encode("utf-16-be"),
        SAMPLE.replace("\n", "\r\n"),
        SAMPLE.replace("\n", "\r"),
        SAMPLE.upper(),
        SAMPLE.rstrip(),
        f"---\n{SAMPLE}---\n",
        "limits.memory: 2 GiB  \nvalidator.mode: 'off'\nprofile: strict",
        '{\n\t"profile":"strict",\n\t"limits.memory":2147483648,\n\t"validator.mode": false\n}',
    ],
)
def test_files_as_people_save_them(load, content):
    assert load(file=content) == load("--profile=strict", "--memory=2g", "--set=validator.mode=off")


@pytest.mark.parametrize("content", ["# nothing\n", "{}", "limits:\nnetwork:\n  allow:\n"])
def test_comments_and_empty_sections_change_nothing(load, content):
    assert load(file=content) == load()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\nlimits:\n  dsik: 1\n", "3: unknown key 'limits.dsik'; the nearest is 'limits.disk'"),
        ("timeout: 1\n", "1: unknown key 'timeout'; the nearest is 'limits.timeout'"),
        ("limit:\n  memory: 1\n", "1: unknown key 'limit'; the nearest is 'limits'"),
        ("user: a\r\nlimits:\r\n  disk: much\r\n", "3: limits.disk: 'much' is not a size"),
        ("env:\n  A: 1\n  B:\n", "3: env: B: a value is missing"),
        ("user: a\nuser: b\n", "2: the key 'user' is there twice"),
        ("limits.disk: 1\nLimits:\n  disk: 2\n", "3: limits.disk is stated twice"),
        ("user: &a x\npython: *a\n", "2: aliases (*name) are not allowed"),
        ("network:\n  allow: [*.example.com]\n", "2: a value that begins with * needs quotes"),
        ("user: !!python/object x\n", "1: tags (!name) are not allowed"),
        ("user: a\n---\nuser: b\n", "2: a second document"),
        ("limits:\n\tdisk: 1\n", "2: indent with spaces"),
        ("```yaml\nuser: a\n```\n", "1: remove the Markdown fence"),
        ("user:\xa0a\npython: b\n", "1: there is a no-break space"),
        ("profile:strict\n", "1: expected lines of `key: value`"),
        ('user: "a\\0b"\n', "1: text may not hold a NUL"),
        (b"user: a\n# caf\xe9\n\n\n", "2: invalid trailing UTF-8 octet; save the file as UTF-8"),
        pytest.param("env: " + "[" * 2000, "1: lists and maps are nested too deeply", id="deep"),
        ('"\\e[2J": 1\n', "1: unknown key '\\x1b[2J'"),
    ],
)
def test_a_wrong_file_gives_the_line_and_the_cause(load, content, message):
    assert load.error(file=content).startswith(f"fumehood: p.yaml:{message}")


def test_files_that_cannot_be_read(load):
    assert "cannot read missing.yaml: No such file" in load.error("--policy", "missing.yaml")
    assert "p.yaml is empty" in load.error(file="")
    assert "Is a directory" in load.error("--policy", ".")
    assert "larger than 1MiB" in load.error("--policy", "/dev/zero")


def test_later_wins_lists_replace_and_maps_merge(load):
    file = "limits: {memory: 2g, disk: 2g}\nfilesystem: {read: [/a]}\nenv: {A: 010, B: no}"
    policy = load("--memory", "3g", "--read", "/b", "--read", "/c,d", "--env", "B=[=", file=file)
    assert (policy["limits.memory"], policy["limits.disk"]) == ("3GiB", "2GiB")
    assert policy["filesystem.read"] == ["/b", "/c,d"]
    assert policy["env"] == {"A": "010", "B": "[="}
    assert load("--set", "filesystem.read+=/b", file=file)["filesystem.read"] == ["/a", "/b"]


def test_a_profile_comes_first_wherever_it_is_named(load):
    flags = ["--set", "allowed_commands+=ls", "--set", "profile=strict"]
    policy = load(*flags, file="limits.memory: 2g\nprofile: standard")
    assert (policy["limits.memory"], policy["limits.processes"]) == ("2GiB", 10)
    assert policy["allowed_commands"] == ["python3", "ls"]


def test_the_profile_flag_beats_the_files(load):
    assert load("--profile", "strict", file="profile: standard")["validator.mode"] == "block"


def test_each_short_form(load, tmp_path):
    flags = "--timeout 1m --work-dir w --python v/bin/python --env KEY --allow-host a.example"
    policy, plain = load(*flags.split(), "--allow-package-index", "--audit", "log"), load()
    assert {key: value for key, value in policy.items() if value != plain[key]} == {
        "limits.timeout": "60s",
        "work_dir": f"{tmp_path}/w",
        "python": f"{tmp_path}/v/bin/python",
        "env_pass": ["KEY"],
        "network.allow": ["a.example"],
        "network.allow_package_index": True,
        "audit.sink": f"{tmp_path}/log",
    }


def test_paths_start_at_the_file_that_names_them(load, tmp_path):
    (tmp_path / "conf").mkdir()
    (tmp_path / "conf/p.yaml").write_text("work_dir: ./my work/\npython: python3.12")
    policy = load("--policy", "conf/p.yaml", "--read", "data")
    assert policy["work_dir"] == f"{tmp_path}/conf/my work"
    assert policy["python"] == "python3.12"
    assert policy["filesystem.read"] == [f"{tmp_path}/data"]
    assert load("--policy", "/dev/stdin", input="work_dir: w")["work_dir"] == f"{tmp_path}/w"


def test_the_audit_log_is_on_by_default(load):
    assert load(env={"XDG_STATE_HOME": "/s"})["audit.sink"] == "/s/fumehood/audit.jsonl"
    at_home = load(env={"XDG_STATE_HOME": None, "HOME": "/h"})
    assert at_home["audit.sink"] == "/h/.local/state/fumehood/audit.jsonl"


def test_what_is_printed_reads_back(load, cli):
    awkward = ["", "null", "~", "a: b #c", "two\nlines ", "é\u2028\x7f😀", "'\"", "\x85 \x9b"]
    flags = [f"--env=V{i}={value}" for i, value in enumerate(awkward)]
    flags += ["--profile=strict", "--allow-host=*.example.com", "--allow-host=[::1]:80"]
    flags += ["--memory=1000001", "--timeout=1.001", "--read=/a, b"]
    assert list(load(*flags)["env"].values()) == awkward
    assert load(file=cli("policy", *flags).stdout) == load(*flags)
    assert load(file=cli("policy", "--json", *flags).stdout) == load(*flags)


def test_json_with_escaped_surrogate_pairs(load):
    assert load(file=json.dumps({"env": {"FACE": "😀"}}))["env"] == {"FACE": "😀"}


def test_json_with_a_surrogate_pair_may_have_a_mark_and_is_blamed_for_its_real_mistake(load):
    text = json.dumps({"env": {"FACE": "😀"}, "limits": {"cpus": 1}}, indent=2)
    assert load(file="\ufeff" + text.replace("\n", "\r\n"))["env"] == {"FACE": "😀"}
    assert "p.yaml:7: this is not valid JSON" in load.error(file=text.replace(": 1", ": 1,"))


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_a_printed_policy_cannot_steer_the_terminal(cli, load, flags):
    hostile = "é\u202e\x9b\x7f"
    printed = cli("policy", "--env", f"A={hostile}", *flags).stdout
    assert all(line.isprintable() for line in printed.split("\n"))
    assert load(file=printed)["env"] == {"A": hostile}
    assert "A: é" in cli("policy", "--env", "A=é").stdout


@pytest.mark.parametrize("password", ["hunter2", "hun@ter2hunter2"])
def test_a_proxys_credentials_are_hidden(cli, password):
    done = cli("policy", "--set", f"network.proxy=http://me:{password}@proxy:3128")
    assert "hunter2" not in done.stdout + done.stderr
    assert (done.returncode, "http://***@proxy:3128" in done.stdout) == (0, True)


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("network.proxy=https://me:hunter2@proxy:3128", "network.proxy: write it as http://"),
        ("network.proxy=http://me:hunter2@proxy", "network.proxy: write it as http://"),
        ("network.proxy=http://me:hunter2", "network.proxy: write it as http://"),
        ("network.proxi=http://me:hunter2@proxy:3128", "unknown key 'network.proxi'"),
        ("network.proxy:http://me:hunter2@proxy:3128", "'network.proxy' is not KEY=VALUE"),
        ("network.allow=http://me:hunter2@proxy:3128", "not a URL"),
        ("env_pass=KEY=hunter2", "values belong in env"),
    ],
)
def test_a_refusal_never_prints_credentials(load, setting, cause):
    refusal = load.error("--set", setting)
    assert cause in refusal
    assert "hunter2" not in refusal


def test_hidden_credentials_do_not_read_back_as_real_ones(load):
    assert "put them back" in load.error(file="network.proxy: http://***@proxy:3128")
