"""What ./quickstart shows of a build, in a checkout whose build is a few lines of make."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

QUICKSTART = Path(__file__).resolve().parents[2] / "quickstart"


@pytest.fixture
def quickstart(tmp_path):
    def run(last_step):
        checkout = tmp_path / "a checkout"
        files = {
            "tests/suites/lib.sh": "set -euo pipefail; BUILD=$PWD/build; need_build_tools() { :; }",
            "examples/demo.sh": 'echo "showing $1"',
            "Makefile": f"all:\n\t@seq -f '[%3g%%] compiling' 100\n\t@{last_step}\n",
        }
        for name, text in files.items():
            (checkout / name).parent.mkdir(parents=True, exist_ok=True)
            (checkout / name).write_text(text)
            (checkout / name).chmod(0o755)
        script = shutil.copy(QUICKSTART, checkout)
        env = {"PATH": os.environ["PATH"]}
        return subprocess.run([script], cwd=checkout, env=env, capture_output=True, text=True)

    return run


def test_a_build_takes_a_few_lines(quickstart):
    done = quickstart("true")
    assert (done.returncode, done.stderr) == (0, "")
    lines = done.stdout.splitlines()
    assert lines[1:5] == ["  25%", "  50%", "  75%", "  100%"]
    assert lines[5].endswith("a checkout/build/fumehood")


def test_a_failed_build_shows_its_log(quickstart):
    done = quickstart("echo 'no such header' >&2; false")
    assert done.returncode == 1
    assert "[100%] compiling\nno such header\n" in done.stderr
    assert "showing" not in done.stdout
