"""A very small coding agent: it asks a model to rewrite one file until the tests pass.

API_KEY=... python3 fix_tests.py BASE_URL MODEL FILE

docs/guide-coding.md runs it in a sandbox.
"""

import json
import os
import re
import subprocess
import sys
import urllib.request
from pathlib import Path

TRIES = 3


def failures() -> str:
    """Empty if the tests pass."""
    command = [sys.executable, "-B", "-m", "unittest"]
    tests = subprocess.run(command, capture_output=True, text=True, check=False)
    return tests.stderr if tests.returncode else ""


def ask(base_url: str, model: str, question: str) -> str:
    body = {"model": model, "messages": [{"role": "user", "content": question}]}
    headers = {
        "Authorization": f"Bearer {os.environ['API_KEY']}",
        "Content-Type": "application/json",
    }
    url = f"{base_url}/chat/completions"
    with urllib.request.urlopen(
        urllib.request.Request(url, json.dumps(body).encode(), headers)
    ) as reply:
        return str(json.load(reply)["choices"][0]["message"]["content"])


def main(base_url: str, model: str, name: str) -> None:
    file = Path(name)
    for _ in range(TRIES):
        if not (report := failures()):
            break
        question = (
            f"Fix {name}, and give all of it in one code block.\n\n{file.read_text()}\n{report}"
        )
        if block := re.search(r"```\w*\n(.*?)```", ask(base_url, model, question), re.S):
            file.write_text(block[1])
    if report := failures():
        sys.exit(report)
    print("The tests pass.")


if __name__ == "__main__":
    main(*sys.argv[1:])
