"""The JavaScript SDK, and what needs more packages than the Python one."""

import base64
import os
import shutil
import subprocess
import sys
from pathlib import Path

import smolagents
from smolagents import tool

from support.e2b_clients import make_service
from support.service import wait_for


def test_the_javascript_sdk(sync_sdk, tmp_path):
    script = shutil.copy(Path(__file__).with_name("sdk.test.mjs"), tmp_path)
    (tmp_path / "node_modules").symlink_to(Path(os.environ["TEST_SDK_PACKAGES"], "node_modules"))
    done = subprocess.run(
        [os.environ["TEST_SDK_NODE"], "--test-force-exit", script],
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "every public method was called" in done.stdout


class Scripted(smolagents.Model):
    def __init__(self, *steps):
        super().__init__()
        self.steps, self.seen = list(steps), ""

    def generate(self, messages, **_):
        self.seen = str(messages[-1])
        return smolagents.ChatMessage("assistant", f"<code>{self.steps.pop(0)}</code>")


@tool
def double(number: int) -> int:
    """Doubles.

    Args:
        number: what to double
    """
    return 2 * number


def test_a_smolagents_agent(sync_sdk, service):
    model = Scripted(
        "n = double(start)", "print('n is', n); 1 / 0", "final_answer({'n': n, 'long': 'x' * 9000})"
    )
    options = {"executor_type": "e2b", "executor_kwargs": {"template": "science"}}
    with smolagents.CodeAgent([double], model, verbosity_level=-1, **options) as agent:
        answer = agent.run("Double it.", additional_args={"start": 21})
        assert len(sync_sdk.list().next_items()) == 1
    assert answer == {"n": 42, "long": "x" * 9000}
    assert "n is 42" in model.seen
    assert "ZeroDivisionError" in model.seen
    assert sync_sdk.list().next_items() == []


def test_a_plot_comes_back_and_leaves_no_cache_among_the_files(sync_sdk):
    box = sync_sdk.create("science")
    done = box.run_code("import matplotlib.pyplot as plt; plt.plot([1, 2]); plt.show(); 'after'")
    figure, value = done.results
    assert base64.b64decode(figure.png).startswith(b"\x89PNG")
    assert (figure.is_main_result, value.png, done.text) == (False, None, "'after'")
    assert not box.files.exists(".cache")


def test_later_sandboxes_get_the_list_of_fonts(binary, level, tmp_path, point_at, sync_sdk):
    config = {"isolation": level, "tenants": {"acme": {"policy": {"python": sys.executable}}}}
    cache = tmp_path / "cache"
    # A mention of the variable's whole name would be taken for a change to it.
    code = (
        "import glob, os; found = glob.glob(os.environ['XDG' '_CACHE_HOME'] + '/matplotlib/*.json')"
    )
    with make_service(binary, tmp_path, config, env={"XDG_CACHE_HOME": str(cache)}) as service:
        point_at(service)
        assert sync_sdk.create().run_code(code + "; len(found)").text == "0"
        wait_for(lambda: list(cache.glob("*/fonts-*")))
        assert sync_sdk.create().run_code(code + "; len(found)").text == "1"
