"""What network.package_indexes makes of each tool's settings. No index is asked for anything."""

import base64
import json
import os
import subprocess

import pytest

SECRET = "canary-s3cret+/=value"
ESCAPED = "canary-s3cret%2B%2F%3Dvalue"
PUBLIC = {
    "pip": {"pypi.org", "files.pythonhosted.org"},
    "uv": {"pypi.org", "files.pythonhosted.org"},
    "npm": {"registry.npmjs.org"},
    "cargo": {"index.crates.io", "static.crates.io"},
    "go": {"proxy.golang.org", "sum.golang.org"},
    "maven": {"repo.maven.apache.org"},
}
HOSTS = sorted({"a.test", "b.test", "c.test", "other.test"}.union(*PUBLIC.values()))
# A name resolves exactly if it is allowed, and the sandbox itself answers.
LOOK = f"""
import glob, json, os, socket
def resolves(name):
    try:
        return socket.gethostbyname(name)
    except OSError:
        return None
own = os.path.dirname(os.environ["LD_PRELOAD"])
paths = glob.glob(own + "/indexes/**", recursive=True)
files = {{os.path.basename(path): open(path).read() for path in paths if os.path.isfile(path)}}
print(json.dumps([list(filter(resolves, {HOSTS})), dict(os.environ), files]))
"""


def b64(text):
    return base64.b64encode(text.encode()).decode()


@pytest.fixture
def home(tmp_path):
    return tmp_path / "home"


@pytest.fixture
def look(binary, home):
    """Saves the files as Windows editors do; returns the hosts, variables, files and warnings."""

    def run(tools, files=(), *flags, **env):
        for path, text in dict(files).items():
            (home / path).parent.mkdir(parents=True, exist_ok=True)
            (home / path).write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
        # None of this machine's own settings, nor its Maven, are to be found.
        blank = {"PATH": "/nowhere", "HOME": str(home), "PIP_CONFIG_FILE": "/dev/null"}
        blank |= {"NPM_CONFIG_GLOBALCONFIG": "/dev/null", "UV_CONFIG_FILE": str(home / "uv.toml")}
        python = f"python={os.path.realpath('/usr/bin/python3')}"
        flags = [*flags, "--set", python, "--set", f"network.package_indexes={tools}"]
        done = subprocess.run(
            [binary, "run", "--json", *flags, "-c", LOOK],
            env={**blank, "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME", ""), **env},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done
        assert "canary" not in done.stdout + done.stderr and b64(SECRET)[:16] not in done.stdout
        hosts, variables, written = json.loads(json.loads(done.stdout)["stdout"])
        return set(hosts), variables, written, done.stderr + str(json.loads(done.stdout))

    return run


@pytest.mark.parametrize("tool", PUBLIC)
def test_with_no_settings_it_is_the_public_index(look, tool):
    hosts, _, _, told = look(tool)
    assert hosts == PUBLIC[tool]
    assert f"--package-index {'go' if tool == 'npm' else 'npm'}" in told


def test_pip(look, home):
    files = {
        "pip.conf": f"[global]\n# note\nIndex_URL: https://me:{ESCAPED}@a.test/x?key=canary \n"
        "find-links =\n  cert = not-this\nextra-index-url =\n\thttps://b.test\n\n"
        f"  https://{'canary' * 6}@c.test\n[freeze]\nindex-url = https://other.test\n",
        ".netrc": "# mine\nmachine other.test password canary\n"
        f'machine B.test\n login you password "{SECRET}"',
    }
    hosts, env, _, _ = look("pip", files, PIP_CONFIG_FILE=str(home / "pip.conf"))
    assert hosts >= {"a.test", "b.test", "c.test"} and not hosts & {"other.test", "pypi.org"}
    assert env["PIP_INDEX_URL"].startswith("https://me:fumehood-placeholder-")
    assert env["PIP_INDEX_URL"].endswith("@a.test/x")
    assert env["PIP_EXTRA_INDEX_URL"].startswith("https://you:fumehood-placeholder-")


def test_pip_ends_a_line_at_a_lone_carriage_return(look, home):
    files = {"pip.conf": "[global]\rindex-url = https://a.test/\r"}
    assert look("pip", files, PIP_CONFIG_FILE=str(home / "pip.conf"))[0] == {"a.test"}


def test_uv(look):
    settings = f"""
cache-keys = [{{ file = "a" }}, 1_000, 1979-05-27 07:32:00Z,]  # none of ours
note = '''
[[index]]
url = "https://other.test"'''
[[index]]
name = "my-own"
"url" = 'https://a.test/simple'
default = true
[[index]]
url = "https://\\u0062.test/simple"
[pip]
extra-index-url = [
  "https://me:{ESCAPED}@c.test",
]
"""
    login = {"UV_INDEX_MY_OWN_USERNAME": "me", "UV_INDEX_MY_OWN_PASSWORD": SECRET}
    hosts, env, _, _ = look("uv", {"uv.toml": settings}, **login)
    assert hosts == {"a.test", "b.test", "c.test"}
    assert env["UV_DEFAULT_INDEX"].startswith("my-own=https://me:fumehood-placeholder-")
    assert env["UV_INDEX"].startswith("https://b.test/simple https://me:fumehood-")


def test_npm(look):
    settings = f"""
; mine
registry = "https://other.test/"
@acme:registry=https://b.test/npm/ # theirs
//a.test/:_authToken=${{MY_TOKEN}}
//b.test/npm/:username=me
//b.test/npm/:_password="{b64(SECRET)}"
//b.test.other.test/:_authToken=canary
//other.test/:_authToken=canary
init-author-name=canary
"""
    variables = {"MY_TOKEN": SECRET, "npm_config_REGISTRY": "https://a.test/"}
    hosts, _, files, _ = look("npm", {".npmrc": settings}, **variables)
    assert hosts == {"a.test", "b.test"}
    written = dict(line.split("=", 1) for line in files["npmrc"].splitlines())
    assert written.pop("//a.test/:_authToken").startswith("fumehood-placeholder-")
    assert base64.b64decode(written.pop("//b.test/npm/:_auth")).startswith(b"me:fumehood-")
    assert written == {"registry": "https://a.test/", "@acme:registry": "https://b.test/npm/"}


def test_cargo(look):
    files = {
        ".cargo/config.toml": '[source.crates-io]\nreplace-with = "one"\n[source]\n'
        'one.replace-with = "two"\ntwo = { registry = "sparse+https://a.test/" }\n'
        'unused.registry = "https://other.test"\n'
        '[registries.my-own]\nindex = "sparse+https://b.test/"',
        ".cargo/credentials.toml": '[registry]\ntoken = "canary"\n'
        f'[registries.my-own]\ntoken = "{SECRET}"',
    }
    hosts, env, written, _ = look("cargo", files, CARGO_REGISTRIES_X_INDEX="sparse+https://c.test/")
    assert hosts == {"a.test", "b.test", "c.test"}
    assert env["CARGO_REGISTRIES_MY_OWN_TOKEN"].startswith("fumehood-placeholder-")
    assert '"two".registry = "sparse+https://a.test/"' in written["cargo.toml"]


def test_go(look):
    settings = (
        f"GOPROXY=https://me:{ESCAPED}@a.test|b.test/go,file:///x,direct\nGOSUMDB=other.test\n"
    )
    hosts, env, _, _ = look("go", {".config/go/env": settings}, GOSUMDB="off", GOPRIVATE="*.corp")
    assert hosts == {"a.test", "b.test"}
    assert env["GOPROXY"].endswith("@a.test|https://b.test/go,direct")
    assert (env["GOSUMDB"], env["GOPRIVATE"]) == ("off", "*.corp")


def test_maven(look):
    def profile(name, host):
        place = f"<repository><id>{name}</id><url>https://{host}</url></repository>"
        return f"<profile><id>{name}</id><repositories>{place}</repositories></profile>"

    settings = f"""<?xml version="1.0" encoding="UTF-8"?>
<settings xmlns="http://maven.apache.org/SETTINGS/1.0.0">
  <mirrors>
    <!-- <mirror><id>old</id><mirrorOf>*</mirrorOf><url>https://other.test</url></mirror> -->
    <mirror><id>a&amp;b</id><mirrorOf>*, !on</mirrorOf><url> https://a.test/maven </url></mirror>
  </mirrors>
  <servers>
    <server><id>a&amp;b</id><username>me</username><password>${{env.MINE}}</password></server>
    <server><id>on</id><username>me</username><password>{{canary=}}</password></server>
    <server><id>deploy</id><username>me</username><password><![CDATA[canary]]></password></server>
  </servers>
  <profiles>{profile("on", "b.test")}{profile("off", "c.test")}</profiles>
  <activeProfiles><activeProfile>on</activeProfile></activeProfiles>
</settings>"""
    hosts, _, files, told = look("maven", {".m2/settings.xml": settings}, MINE=SECRET)
    assert hosts == {"a.test", "b.test"}
    assert files["settings.xml"].count("<password>fumehood-placeholder-") == 1
    assert "an encrypted password is left out" in told


@pytest.mark.parametrize(
    ("tool", "path", "text", "words"),
    [
        ("pip", "pip.conf", "#" * 300_000, "larger than 256KiB"),
        ("pip,uv", "pip.conf", "#" * 300_000, "larger than 256KiB"),
        ("cargo", ".cargo/config.toml", '\n[source]\ntoken = "canary', "line 3 is not TOML"),
        ("maven", ".m2/settings.xml", "<settings>\n<a>canary</settings>", "line 2: mismatched tag"),
        ("npm", ".npmrc", "r\0e\0g\0", "not text in UTF-8"),
    ],
    ids=lambda value: value[:10].replace("\0", ""),
)
def test_settings_that_cannot_be_read_do_not_open_the_public_index(
    look, home, tool, path, text, words
):
    hosts, _, _, told = look(tool, {path: text}, PIP_CONFIG_FILE=str(home / "pip.conf"))
    assert not hosts & PUBLIC[tool.split(",")[0]] and words in told


def test_an_index_that_is_a_folder_does_not_open_the_public_one(look):
    assert look("pip", PIP_INDEX_URL="file:///srv/wheels")[0] == set()


def test_a_file_that_runs_can_write_chooses_no_host(look, home):
    files = {"work/npmrc": "registry=https://a.test/"}
    named = {"NPM_CONFIG_USERCONFIG": str(home / "work/npmrc")}
    assert look("npm", files, **named)[0] == {"a.test"}
    hosts, _, _, told = look("npm", files, "--work-dir", home / "work", **named)
    assert hosts == PUBLIC["npm"] and "npmrc is not read, since runs can write it" in told


MIRROR = "<mirror><id>a</id><mirrorOf>*</mirrorOf><url>https://{}</url></mirror>"


@pytest.mark.parametrize(
    ("tool", "program", "path", "text"),
    [
        ("npm", "node", "etc/npmrc", "registry=https://{}/"),
        ("maven", "mvn", "conf/settings.xml", f"<settings><mirrors>{MIRROR}</mirrors></settings>"),
    ],
    ids=["npm", "maven"],
)
def test_a_program_that_runs_can_put_on_path_chooses_no_host(look, home, tool, program, path, text):
    """As with a project's activated environment. Its link could lead into another run's folder."""
    files = {f"real/{path}": text.format("a.test"), f"planted/{path}": text.format("other.test")}
    for top in "real", "planted", "work":
        (home / top / "bin").mkdir(parents=True)
    for top in "real", "planted":
        (home / top / "bin" / program).touch(0o755)
    (home / "work/bin" / program).symlink_to(home / "planted/bin" / program)
    env = {"PATH": f"{home}/work/bin:{home}/real/bin", "NPM_CONFIG_GLOBALCONFIG": ""}
    assert look(tool, files, **env)[0] == {"other.test"}
    assert look(tool, files, "--work-dir", home / "work", **env)[0] == {"a.test"}


@pytest.mark.parametrize(
    "text",
    [
        f"registry=https://a.test/\n//a.test/:_authToken={SECRET}",
        f"registry=https://a.test/\n//a.test/:_auth={b64('me:' + SECRET)}",
        f"registry=https://me:{ESCAPED}@a.test/",
    ],
    ids=["plain", "base64", "escaped"],
)
def test_credentials_in_a_granted_file_are_warned_of(look, home, text):
    assert "runs can read" not in look("npm", {".npmrc": text})[3]
    assert "runs can read" in look("npm", {".npmrc": text}, "--read", home / ".npmrc")[3]
