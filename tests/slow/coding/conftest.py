"""Small projects, each with one bug, and an index on loopback that has what they depend on.

The host's own tools fill each index once. It is kept in $FUMEHOOD_TEST_MIRRORS.
"""

import hashlib
import json
import os
import shutil
import subprocess
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from support import web
from support.repos import git

PROJECTS = Path(__file__).with_name("projects")
IGNORED = ".venv\n__pycache__\nnode_modules\ndist\ntarget\nCargo.lock\n"


def host(command, folder, **env):
    subprocess.run(command, shell=True, cwd=folder, env=os.environ | env, check=True)


def fill_python(project, mirror):
    host(f"python3 -m pip download -q -d {mirror} flit_core pytest", project)


def fill_node(project, mirror):
    host("npm install --ignore-scripts --omit-lockfile-registry-resolved --silent", project)
    shutil.copy(project / "package-lock.json", mirror)
    for path, entry in json.loads((mirror / "package-lock.json").read_text())["packages"].items():
        if path and (project / path).exists():
            name = path.rpartition("node_modules/")[2]
            version = entry["version"]
            folder = mirror / name
            folder.mkdir(parents=True)
            host(f"mv $(npm pack --silent {name}@{version}) package.tgz", folder)
            manifest = json.loads((project / path / "package.json").read_text())
            manifest["dist"] = {"tarball": f"@URL@/{name}/package.tgz"}
            (folder / "index.html").write_text(
                json.dumps({"name": name, "versions": {version: manifest}})
            )


def fill_rust(project, mirror):
    host("cargo fetch -q", project, CARGO_HOME=str(project / "home"))
    (crate,) = project.glob("home/registry/cache/*/itoa-*.crate")
    shutil.copy(crate, mirror / "itoa.crate")
    entry = {"name": "itoa", "vers": crate.stem.partition("-")[2], "deps": [], "features": {}}
    entry["cksum"] = hashlib.sha256(crate.read_bytes()).hexdigest()
    (mirror / "it/oa").mkdir(parents=True)
    (mirror / "it/oa/itoa").write_text(json.dumps(entry))
    (mirror / "config.json").write_text(json.dumps({"dl": "@URL@/{crate}.crate"}))


def fill_go(project, mirror):
    host(
        "go mod tidy && go mod download",
        project,
        GOMODCACHE=str(project / "modules"),
        GOFLAGS="-modcacherw",
    )
    shutil.copytree(project / "modules/cache/download", mirror, dirs_exist_ok=True)
    shutil.copy(project / "go.sum", mirror)


def fill_maven(project, mirror):
    host(f"mvn -q -B -Dmaven.repo.local={mirror} -Dmaven.test.failure.ignore test", project)


FILLERS = {
    "python": fill_python,
    "node": fill_node,
    "rust": fill_rust,
    "go": fill_go,
    "maven": fill_maven,
}
# How each project names its index, in files of its own.
SETTINGS = {
    "node": {".npmrc": "registry=@URL@\naudit=false\nupdate-notifier=false\n"},
    "rust": {
        ".cargo/config.toml": 'source.crates-io.replace-with = "own"\n'
        'source.own.registry = "sparse+@URL@/"\n'
    },
    "maven": {
        ".mvn/maven.config": "--settings=.mvn/settings.xml\n",
        ".mvn/settings.xml": "<settings><mirrors><mirror><id>own</id><mirrorOf>*</mirrorOf>"
        "<url>@URL@</url></mirror></mirrors></settings>",
    },
}
# The same as the caller's own settings: the tool's name, files in the home, and variables.
CALLERS = {
    "node": ("npm", SETTINGS["node"], {"npm_config_registry": "", "NPM_CONFIG_USERCONFIG": ""}),
    "rust": ("cargo", SETTINGS["rust"], {"CARGO_HOME": ""}),
    "go": ("go", {}, {"GOPROXY": "@URL@"}),
    "maven": ("maven", {".m2/settings.xml": SETTINGS["maven"][".mvn/settings.xml"]}, {}),
}
VARIABLES = {
    "python": {
        "PIP_NO_INDEX": "1",
        "PIP_FIND_LINKS": "@URL@/",
        "PIP_TRUSTED_HOST": "index.localhost",
    },
    "go": {"GOPROXY": "@URL@"},
}


def url_of(server):
    """Go and Java would pass the proxy by for plain `localhost`."""
    return f"http://index.localhost:{server.server_port}"


class Index(web.Handler):
    def do_GET(self):
        path = Path(self.translate_path(self.path))
        path = path / "index.html" if path.is_dir() else path
        if path.name not in ("index.html", "config.json") or not path.exists():
            super().do_GET()
            return
        body = path.read_text().replace("@URL@", url_of(self.server)).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@dataclass
class Project:
    folder: Path
    index: web.Site
    env: dict
    tool: str | None = None  # whose index the caller has set, in `callers_env`
    callers_env: dict = field(default_factory=dict)

    @property
    def host(self):
        return url_of(self.index).removeprefix("http://")

    @property
    def flags(self):
        """The profile, the work directory and the index."""
        flags = ["--profile", "coding", "--work-dir", self.folder]
        flags += ["--package-index", self.tool] if self.tool else ["--allow-host", self.host]
        flags += ["--set", "network.allow_private=127.0.0.1"]
        return flags + [f"--env={name}={value}" for name, value in self.env.items()]


def mirror_of(name, scratch):
    sources = sorted(path for path in (PROJECTS / name).rglob("*") if path.is_file())
    digest = hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()[:12]
    mirror = Path(os.environ.get("FUMEHOOD_TEST_MIRRORS", scratch.parent), f"{name}-{digest}")
    if not (mirror / "filled").exists():
        shutil.rmtree(mirror, ignore_errors=True)
        mirror.mkdir(parents=True)
        FILLERS[name](shutil.copytree(PROJECTS / name, scratch / "filling"), mirror)
        (mirror / "filled").touch()
    return mirror


def write(folder, files, index):
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text.replace("@URL@", url_of(index)))


@pytest.fixture
def make_project(tmp_path):
    with ExitStack() as stack:

        def make(name, callers=False):
            """With `callers`, the project does not name its index, unless it is Python's."""
            callers = callers and CALLERS.get(name)
            mirror = mirror_of(name, tmp_path)
            index = stack.enter_context(web.serve(mirror, handler=Index))
            folder = shutil.copytree(PROJECTS / name, tmp_path / name)
            for lock in ("package-lock.json", "go.sum"):
                if (mirror / lock).exists():
                    shutil.copy(mirror / lock, folder)
            own = {} if callers else SETTINGS.get(name, {})
            write(folder, own | {".gitignore": IGNORED}, index)
            for command in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "Begin"]):
                git(folder, *command)
            variables = callers[2] if callers else VARIABLES.get(name, {})
            env = {key: value.replace("@URL@", url_of(index)) for key, value in variables.items()}
            if not callers:
                return Project(folder, index, env)
            write(tmp_path / "caller", callers[1], index)
            rustup = os.environ.get("RUSTUP_HOME", Path.home() / ".rustup")
            env |= {"HOME": tmp_path / "caller", "RUSTUP_HOME": rustup}
            return Project(folder, index, {}, callers[0], env)

        yield make
