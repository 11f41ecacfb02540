"""Every way to install gives a fumehood that works where neither checkout nor build is in reach."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]
VERSION = re.search(r"fumehood VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[1]
SHARED_FILES = [
    "share/man/man1/fumehood.1",
    "share/bash-completion/completions/fumehood",
    "share/zsh/site-functions/_fumehood",
    "share/fish/vendor_completions.d/fumehood.fish",
]

pytestmark = pytest.mark.timeout(900)


@pytest.fixture(scope="module")
def top(tmp_path_factory):
    return tmp_path_factory.mktemp("packaging")


@pytest.fixture(scope="module")
def sh(top):
    """Runs a command with nothing of the checkout in its environment; returns its output."""
    (top / "tmp").mkdir()
    ours = ("PYTHONPATH", "FUMEHOOD_BINARY", "CMAKE_ARGS")
    base = {name: value for name, value in os.environ.items() if name not in ours}
    # Only so that the second and third builds come from the compiler's cache.
    base |= {
        "TMPDIR": str(top / "tmp"),
        "CCACHE_DIR": str(top / "ccache"),
        "CCACHE_BASEDIR": str(top),
        "CMAKE_C_COMPILER_LAUNCHER": "ccache",
        "SKBUILD_BUILD_DIR": "build",
    }

    def run(*command, cwd=top, env=None, fails=False):
        done = subprocess.run(
            command,
            cwd=cwd,
            env=base | (env or {}),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert (done.returncode != 0) == fails, done.stdout
        return done.stdout

    return run


@pytest.fixture
def source(top, sh):
    """A repository of its own, with the files of the checkout as they are now."""
    copy = top / "source"
    listed = sh("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in listed.split("\0"):
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(ROOT / name, copy / name)
    sh("git", "init", "-q", cwd=copy)
    sh("git", "add", ".", cwd=copy)
    sh("git", "-c", "user.name=test", "-c", "user.email=test@invalid", "commit", "-qm.", cwd=copy)
    yield copy
    shutil.rmtree(copy, ignore_errors=True)


@pytest.fixture
def venv(tmp_path, sh):
    sh(sys.executable, "-m", "venv", "--without-pip", tmp_path / "a venv")
    return tmp_path / "a venv"


@pytest.fixture
def pip(venv, sh):
    def run(*arguments, **options):
        python = venv / "bin/python"
        return sh(sys.executable, "-m", "pip", "--python", python, *arguments, **options)

    return run


def assert_works(sh, venv, source):
    shutil.rmtree(source)
    assert sh(venv / "bin/fumehood", "--version") == f"fumehood {VERSION}\n"
    assert sh(venv / "bin/fumehood", "run", "-c", "print(6 * 7)") == "42\n"
    program = "import fumehood; print(fumehood.run('import sys; print(sys.prefix)').stdout, end='')"
    assert sh(venv / "bin/python", "-c", program) == f"{venv}\n"
    for name in SHARED_FILES:
        assert (venv / name).is_file()


def test_pip_install_of_the_folder(sh, pip, venv, source):
    pip("install", ".", cwd=source)
    assert_works(sh, venv, source)
    pip("uninstall", "-y", "fumehood")
    assert not (venv / "bin/fumehood").exists()


def test_a_wheel_serves_every_python_3_and_carries_the_binary(sh, pip, venv, source, tmp_path):
    pip("wheel", "--no-deps", "-w", tmp_path, ".", cwd=source)
    [wheel] = tmp_path.glob("*.whl")
    assert wheel.name.startswith(f"fumehood-{VERSION}-py3-none-linux_")
    with zipfile.ZipFile(wheel) as archive:
        binary = archive.read(f"fumehood-{VERSION}.data/scripts/fumehood")
        assert binary.startswith(b"\x7fELF")
        # The program for TLS lies inside it, and would name each library that it has to load.
        assert b"libcrypto routines" in binary and not re.search(rb"lib(ssl|crypto)\.so", binary)
        assert b"OpenSSL" in archive.read(f"fumehood-{VERSION}.dist-info/licenses/NOTICE")
        assert b"GNU C Library" in archive.read(f"fumehood-{VERSION}.dist-info/licenses/NOTICE")
        assert "fumehood/py.typed" in archive.namelist()
    pip("install", "--no-index", wheel)
    assert_works(sh, venv, source)


def test_pip_install_of_a_git_url(sh, pip, venv, source):
    pip("install", f"git+{source.as_uri()}")
    assert_works(sh, venv, source)


@pytest.mark.parametrize("platform", ["darwin", "win32"])
def test_other_systems_get_the_client_without_a_compiler(sh, pip, venv, source, platform, tmp_path):
    pip("install", "scikit-build-core")
    build = (
        "import sys; from scikit_build_core import build\n"
        "from scikit_build_core.settings import skbuild_overrides as rules\n"
        "class Other:\n"
        f"    platform = {platform!r}\n"
        "    def __getattr__(self, name): return getattr(sys, name)\n"
        "rules.sys = Other()\n"
        f"build.build_wheel({str(tmp_path)!r})"
    )
    sh(venv / "bin/python", "-c", build, cwd=source, env={"CC": "/bin/false"})
    pip("install", "--no-index", tmp_path / f"fumehood-{VERSION}-py3-none-any.whl")
    assert not (venv / "bin/fumehood").exists()
    program = "import fumehood; fumehood.run('1')"
    assert "url=" in sh(venv / "bin/python", "-c", program, env={"PATH": "/nowhere"}, fails=True)


def test_the_client_alone_on_request(sh, pip, venv, source):
    pip("install", ".", cwd=source, env={"FUMEHOOD_CLIENT_ONLY": "1", "CC": "/bin/false"})
    assert not (venv / "bin/fumehood").exists()
    sh(venv / "bin/python", "-c", "from fumehood import Executor")


def test_missing_libraries_print_the_line_that_installs_them(pip, source, tmp_path):
    nowhere = f"-DCMAKE_FIND_ROOT_PATH={tmp_path} -DCMAKE_FIND_ROOT_PATH_MODE_LIBRARY=ONLY"
    output = pip("install", ".", cwd=source, env={"CMAKE_ARGS": nowhere}, fails=True)
    line = (
        "sudo apt-get install libjansson-dev libevent-dev libyaml-dev libexpat1-dev"
        " libsodium-dev libseccomp-dev"
    )
    assert line in output


def test_cmake_install_serves_the_command_alone(sh, binary, tmp_path):
    sh("make", "install", f"BUILD={binary.parent}", f"PREFIX={tmp_path}", cwd=ROOT)
    assert sh(tmp_path / "bin/fumehood", "run", "-c", "print(6 * 7)") == "42\n"
    for name in [*SHARED_FILES, "share/doc/fumehood/NOTICE", "share/doc/fumehood/LICENSE"]:
        assert (tmp_path / name).is_file()
