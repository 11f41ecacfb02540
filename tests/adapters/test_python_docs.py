"""The Python snippets of these pages run as they stand."""

import re
import warnings
from pathlib import Path

import pytest

DOCS = Path(__file__).resolve().parents[2] / "docs"
PAGES = "autogen batches concepts files notebooks programs python usage".split()


@pytest.mark.parametrize("page", [f"{name}.md" for name in PAGES])
def test_snippets(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    snippets = re.findall(r"^```python\n(.*?)^```$", (DOCS / page).read_text(), re.S | re.M)
    assert snippets
    for snippet in snippets:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "No approval function")
            exec(compile(snippet, page, "exec"), {})
