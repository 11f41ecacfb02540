"""Each real tool installs from a private index on loopback, which wants TLS and a password."""

import base64
import hashlib
import io
import json
import os
import random
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

from support import index, web

SECRET = "canary-0123456789-value"
BASIC = "Basic " + base64.b64encode(f"me:{SECRET}".encode()).decode()
# All that a run can find of its settings, and of what the tool has kept.
SEARCH = 'env; grep -rsa canary "$HOME" . "${LD_PRELOAD%/*}/indexes" || true'
# Even compressed, it is too large for the proxy to gather, so a reply with it has no length.
FILLING = random.Random(0).randbytes(300_000).hex()


class Private(web.Handler):
    def do_GET(self):
        if self.headers["Authorization"] in (BASIC, f"Bearer {SECRET}", SECRET):
            super().do_GET()
            return
        self.send_response(401)
        self.send_header("WWW-Authenticate", 'Basic realm="index"')
        self.send_header("Content-Length", "0")
        self.end_headers()

    def do_PUT(self):
        self.send_error(405)


def write(folder, files):
    for path, content in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content if isinstance(content, bytes) else content.encode())


def filled(files):
    return files | {f"{Path(next(iter(files))).parent}/filling": FILLING}


def tarball(files):
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w:gz") as tar:
        for path, text in filled(files).items():
            member = tarfile.TarInfo(path)
            member.size = len(text)
            tar.addfile(member, io.BytesIO(text.encode()))
    return data.getvalue()


def zipped(files):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for path, text in filled(files).items():
            archive.writestr(path, text)
    return data.getvalue()


def add_wheel(served):
    with zipfile.ZipFile(index.add_plain(served, "2.0"), "a") as wheel:
        wheel.writestr("filling", FILLING)


# Each fills the index, and returns the caller's files and variables, the project, and a script.


def for_pip(served, url, ca):
    add_wheel(served)
    login = url.replace("//", f"//me:{SECRET}@")
    files = {"pip.conf": f"[install]\nindex-url = {login}/simple\nextra-index-url =\ncert = {ca}"}
    return files, {"PIP_CONFIG_FILE": "pip.conf"}, {}, "pip -q install fh-plain && fh-plain"


def for_uv(served, url, ca):
    add_wheel(served)
    files = {
        ".config/uv/uv.toml": f'[[index]]\nname = "own"\nurl = "{url}/simple"\ndefault = true',
        ".netrc": f"machine localhost login me password {SECRET}",
    }
    return files, {"SSL_CERT_FILE": ca}, {}, "uv -q pip install fh-plain && fh-plain"


def for_npm(served, url, ca):
    manifest = {"name": "fh-plain", "version": "2.0.0"}
    package = {
        "package/package.json": json.dumps(manifest),
        "package/index.js": "exports.v = '2.0'",
    }
    versions = {"2.0.0": {**manifest, "dist": {"tarball": f"{url}/fh-plain.tgz"}}}
    write(served, {"fh-plain.tgz": tarball(package)})
    write(served, {"fh-plain": json.dumps({"name": "fh-plain", "versions": versions})})
    files = {".npmrc": f"registry={url}/\n{url[6:]}/:_authToken={SECRET}\ncafile={ca}"}
    script = "npm install --silent fh-plain && node -p \"'script ' + require('fh-plain').v\""
    return files, {}, {"package.json": "{}"}, script


def for_cargo(served, url, ca):
    head = '[package]\nname = "{}"\nversion = "2.0.0"\nedition = "2021"\n'
    source = {"Cargo.toml": head.format("fh_plain"), "src/lib.rs": 'pub const V: &str = "2.0";'}
    crate = tarball({f"fh_plain-2.0.0/{path}": text for path, text in source.items()})
    entry = {"name": "fh_plain", "vers": "2.0.0", "deps": [], "features": {}}
    entry["cksum"] = hashlib.sha256(crate).hexdigest()
    settings = {"dl": url + "/{crate}.crate", "auth-required": True}
    write(served, {"config.json": json.dumps(settings), "fh/_p/fh_plain": json.dumps(entry)})
    write(served, {"fh_plain.crate": crate})
    files = {
        ".cargo/config.toml": f'[registries.own]\nindex = "sparse+{url}/"\n'
        f'[source.crates-io]\nreplace-with = "own"\n[http]\ncainfo = "{ca}"',
        ".cargo/credentials.toml": f'[registries.own]\ntoken = "{SECRET}"',
    }
    project = {
        "Cargo.toml": head.format("user") + '[dependencies]\nfh_plain = "2"',
        "src/main.rs": 'fn main() { println!("script {}", fh_plain::V); }',
    }
    return files, {}, project, "cargo run -q"


def for_go(served, url, ca):
    module, name = "module example.test/plain\n", "example.test/plain"
    source = {f"{name}@v1.0.0/go.mod": module, f"{name}@v1.0.0/script": "script 2.0\n"}
    versions = {"v1.0.0.info": '{"Version": "v1.0.0"}', "v1.0.0.mod": module}
    write(served / name / "@v", {**versions, "v1.0.0.zip": zipped(source)})
    files = {
        ".config/go/env": f"GOPROXY={url}\nGOSUMDB=off",
        ".netrc": f"machine localhost login me password {SECRET}",
    }
    script = f"go mod download {name}@v1.0.0 && cat $(go env GOMODCACHE)/{name}@v1.0.0/script"
    return files, {"SSL_CERT_FILE": ca}, {"go.mod": "module user\n"}, script


def for_maven(served, url, ca):
    """A parent is fetched before any plugin is needed."""
    parent = "<groupId>fh</groupId><artifactId>plain</artifactId><version>2.0</version>"
    pom = "<project><modelVersion>4.0.0</modelVersion>{}</project>" + f"<!--{FILLING}-->"
    write(served, {"fh/plain/2.0/plain-2.0.pom": pom.format(parent + "<packaging>pom</packaging>")})
    files = {
        ".m2/settings.xml": f"""<settings>
<servers><server><id>own</id><username>me</username><password>{SECRET}</password></server></servers>
<profiles><profile><id>work</id><activation><activeByDefault>true</activeByDefault></activation>
<repositories><repository><id>central</id><url>https://never.test</url></repository></repositories>
</profile></profiles>
<mirrors><mirror><id>own</id><mirrorOf>*</mirrorOf><url>{url}</url></mirror></mirrors></settings>"""
    }
    project = {"pom.xml": pom.format(f"<parent>{parent}</parent><artifactId>script</artifactId>")}
    return files, {}, project, "mvn -B validate | sed -n 's/^.INFO. Building //p'"


TOOLS = {
    each.__name__[4:]: each for each in (for_pip, for_uv, for_npm, for_cargo, for_go, for_maven)
}


@pytest.fixture
def scene(cli, level, tmp_path):
    """Gives the index, a function that runs a script for a tool, and that tool's own script."""
    served, home, work = (tmp_path / name for name in ("served", "home", "work"))
    for folder in served, home, work:
        folder.mkdir()
    certificate = web.make_certificate(tmp_path)

    def prepare(tool):
        files, variables, project, script = TOOLS[tool](served, site.url, str(certificate))
        write(home, files)
        write(work, project)
        env = {name: "" for name in os.environ if name.lower().startswith(("pip_", "npm_", "uv_"))}
        env |= dict.fromkeys(["GOPROXY", "GOSUMDB", "GOENV", "CARGO_HOME", "XDG_CONFIG_HOME"], "")
        env |= {name: str(home / value) for name, value in variables.items()}
        env["RUSTUP_HOME"] = os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup"))
        env["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        flags = ["--profile", "coding", "--set", f"isolation={level}", "--work-dir", work]
        flags += ["--package-index", tool, "--set", "network.allow_private=127.0.0.1"]
        flags += ["--audit", tmp_path / "audit.jsonl"]
        if tool == "maven":  # its authorities are Java's, which the proxy does not read
            flags += ["--set", f"network.ca_file={certificate}"]

        def run(text):
            return cli("exec", *flags, "--", "bash", "-ec", text, env={**env, "HOME": str(home)})

        return site, run, script

    with web.serve(served, certificate, Private) as site:
        yield prepare


@pytest.mark.parametrize("tool", TOOLS)
def test_the_tool_installs_and_never_holds_the_password(scene, tool, tmp_path):
    _, run, script = scene(tool)
    done = run(f"{script}\n{SEARCH}")
    assert done.returncode == 0 and done.stdout.startswith("script 2.0\n"), done
    record = (tmp_path / "audit.jsonl").read_text().replace(json.dumps(SEARCH)[1:-1], "")
    assert SECRET not in done.stdout + done.stderr + record
    assert f"{tool}-index-1" in record
    assert {host for host, _ in web.destinations(tmp_path / "audit.jsonl")} == {"localhost"}


def test_a_run_cannot_publish_with_the_credentials(scene):
    site, run, _ = scene("npm")
    done = run(f"""
token=$(sed -n 's/.*_authToken=//p' "$NPM_CONFIG_GLOBALCONFIG")
for way in -XGET -XPUT '-HX-HTTP-Method-Override: PUT' '-HX_HTTP_Method: PUT'; do
    curl -so /dev/null "$way" -H "Authorization: Bearer $token" {site.url}/fh-plain
done""")
    assert done.returncode == 0, done
    assert [SECRET in fields["Authorization"] for *_, fields in site.requests] == [
        True,
        False,
        False,
        False,
    ]
