"""Each guide is followed as it stands: its files are saved, and its commands run in one shell."""

import csv
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from support import api, web
from support.service import reserve_port

TOP = Path(__file__).resolve().parents[3]
BLOCK = re.compile(r"(?:as `(\S+)`:\n\n)?^```(\w+)\n(.*?)^```$", re.S | re.M)


def as_script(page):
    """Python blocks with no file's name are the parts of one program."""
    script, program = [], ""
    for name, language, text in BLOCK.findall(page):
        if language == "python" and not name:
            program += text
            continue
        if program:
            script.append(f"python - <<'THE_END'\n{program}THE_END\n")
            program = ""
        script.append(f"cat > {name} <<'THE_END'\n{text}THE_END\n" if name else text)
    assert not program
    return "".join(script)


@pytest.fixture
def follow(binary, tmp_path):
    shutil.copytree(TOP / "examples", tmp_path / "examples")

    def run(guide, changes, **variables):
        page = (TOP / "docs" / guide).read_text()
        for old, new in changes.items():
            assert old in page
            page = page.replace(old, new)
        path = f"{binary.parent}:{Path(sys.executable).parent}:{os.environ['PATH']}"
        env = os.environ | variables | {"PATH": path, "PYTHONPATH": str(TOP / "python")}
        log = tmp_path / "printed"
        with log.open("w") as output:
            shell = subprocess.Popen(
                ["bash", "-eo", "pipefail", "-c", as_script(page)],
                cwd=tmp_path,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                process_group=0,
            )
        try:
            assert shell.wait(timeout=240) == 0, log.read_text()
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
        return log.read_text()

    return run


def test_analysis(follow, level, tmp_path):
    at_level = f'policy={{"isolation": "{level}"'
    printed = follow(
        "guide-analysis.md",
        {"policy={": at_level + ", ", "Executor()": f"Executor({at_level}}})"},
    )
    with (TOP / "examples/sales.csv").open() as file:
        total = sum(int(row["units"]) * float(row["price"]) for row in csv.DictReader(file))
    assert printed.partition("total revenue")[0].count("the program exited") == 1
    assert "KeyError: 'units'" in printed
    assert f"prices times 0.9: {round(total * 0.9)}\n" in printed
    assert f"prices times 1.1: {round(total * 1.1)}\n" in printed
    assert f"total revenue: {total}\n" in printed
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


class Model(api.Handler):
    def on_v1_chat_completions(self):
        assert b"sum(prices[1:])" in self.body()
        message = {"content": "```python\ndef total(prices): return sum(prices)\n```"}
        self.answer(json.dumps({"choices": [{"message": message}]}).encode())


def test_coding(follow, level, tmp_path, tmp_path_factory):
    certificate = web.make_certificate(tmp_path_factory.mktemp("authority"))
    with api.serve(certificate, Model) as model:
        on_loopback = f"network:\n  allow_private: [127.0.0.1]\n  ca_file: {certificate}\n"
        changes = {
            "[api.example.com]": f'["{model.host}"]',
            "host: api.example.com": f'host: "{model.host}"',
            "api.example.com": model.host,
            "network:\n": f"isolation: {level}\n{on_loopback}",
            "fumehood changes list": "grep 1: cart.py; fumehood changes list",
        }
        printed = follow("guide-coding.md", changes, API_KEY=api.VALUE)
    assert api.keys_seen(model) == [f"Bearer {api.VALUE}"]
    assert api.VALUE not in printed
    assert "\n.git\n" in "\n" + printed
    assert ".env" not in printed
    assert "+def total(prices): return sum(prices)\n" in printed
    assert printed.endswith("OK\n")
    assert (tmp_path / "project/.env").exists()


def test_service(follow, level, tmp_path):
    with reserve_port() as holder:
        changes = {
            ":8080": f":{holder.getsockname()[1]}",
            "audit: {": f"isolation: {level}\naudit: {{",
        }
        printed = follow("guide-service.md", changes)
    assert '"stdout":"42\\n"' in printed
    assert "hello from research\n" in printed
    assert re.findall(r"^visit \d", printed, re.M) == ["visit 1", "visit 2"]
    assert "support" in (tmp_path / "report.html").read_text()
