"""Progress bars reach a model in their last state, from MCP and from the adapters alike."""

import random

import pytest

from fumehood._adapters.redraws import last_state
from support.mcp_host import text

SCREENS = {
    "a\n\r 10%|#  |\r 50%|## |\r100%|###|\nb": "a\n100%|###|\nb",
    "10%\r100%\r": "100%",
    "\rbar\r   \rdone\n": "done\n",
    "\r0/2\n\r0/9\x1b[A\n\r9/9\x1b[A\n\r   \x1b[A\r2/2\n": "2/2\n",
    "1/2 ..\b\b\b\b\b\b\r2/2\n": "2/2\n",
    "wait é\b/\bdone": "wait done",
    "a\nb\n\x1b[2F\x1b[2Kc\n\x1b[Kd\n": "c\nd\n",
    "one\x1b[2K\x1b[1Gtwo\r\n": "two\n",
    "a,b\r\n\x1b[1m1,2\r\n": "a,b\r\n\x1b[1m1,2\r\n",
    "line\n" * 100 + "\x1b[9999Atop": "line\n" * 37 + "top\n" + "line\n" * 61 + "line",
}
PIECES = [*"ab é\n\n\r\b\0", "\x1b", "\x1b[", "\x1b[A", "\x1b[3F", "\x1b[K", "\x1b[2K", "\x1b[G"]


def through_mcp(host, written):
    code = f"import sys; sys.stdout.write({written!r}); sys.stderr.write({written!r})"
    result = host.run(code)["structuredContent"]
    assert result["stdout"] == result["stderr"]
    return result["stdout"]


@pytest.mark.parametrize(("written", "seen"), SCREENS.items(), ids=range(len(SCREENS)))
def test_the_last_state(host, written, seen):
    assert through_mcp(host, written) == last_state(written) == seen


def test_both_agree_on_anything(host):
    chance = random.Random(1)
    for size in [*range(20), 2000, 2000]:
        written = "".join(chance.choices(PIECES, k=size))
        assert through_mcp(host, written) == last_state(written), written


def test_a_long_bar_is_not_cut_and_magics_run(host):
    code = "%time n = 20000\nfor i in range(n + 1): print(f'\\r{i}/{n}', end='')\n!echo; echo end"
    result = host.run(code, session="new")
    assert "\n20000/20000\nend\n" in text(result) and not result["structuredContent"]["truncated"]
