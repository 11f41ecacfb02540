"""The three guides, and the README's ways in."""

import csv
import json
import re
import shutil

import pytest

from support import api, web
from support.manual import TOP, follow_text, section
from support.service import reserve_port


@pytest.fixture
def follow(binary, tmp_path):
    shutil.copytree(TOP / "examples", tmp_path / "examples")

    def run(guide, changes, **variables):
        page = (TOP / "docs" / guide).read_text()
        return follow_text(binary, tmp_path, page, changes, **variables)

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


USE_EXECUTOR = """
import asyncio
from autogen_core import CancellationToken
from autogen_core.code_executor import CodeBlock

blocks = [CodeBlock("open('answer', 'w').write(str(6 * 7))", "python")]
asyncio.run(executor.execute_code_blocks(blocks, CancellationToken()))
"""


def test_readme_changed_import(binary, level, tmp_path):
    text = section("README.md", "**Change one import**", "**Wrap a command**")
    changes = {'"coding")': f'"coding", policy={{"isolation": "{level}"}}){USE_EXECUTOR}'}
    follow_text(binary, tmp_path, text, changes)
    assert (tmp_path / "coding/answer").read_text() == "42"


def test_readme_wrapped_command(binary, level, tmp_path):
    agent = tmp_path / "agent.sh"
    agent.write_text('#!/bin/sh\necho "key: $API_KEY" > note\n')
    agent.chmod(0o755)
    text = section("README.md", "**Wrap a command**", "**Set E2B")
    changes = {
        "--review": f"--review --set isolation={level}",
        "api.example.com": "api.invalid",
        "./agent.sh": "./agent.sh\ntest ! -e note\nfumehood changes apply",
    }
    follow_text(binary, tmp_path, text, changes, API_KEY=api.VALUE)
    note = (tmp_path / "note").read_text()
    assert re.fullmatch(r"key: \S+\n", note)
    assert api.VALUE not in note
