"""The packages that templates preload, and the figures that come back."""

import base64
import io
import struct
import sys

import pytest

for package in ("pandas", "matplotlib", "sklearn", "sympy"):
    pytest.importorskip(package)

PRELOAD = {"preload": ["pandas", "matplotlib.pyplot", "sklearn.ensemble", "sympy"]}
PYPLOT = "import matplotlib.pyplot as plt\n"
ANALYSIS = """
import numpy as np, pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import cross_val_score
table = pd.DataFrame({"x": np.arange(40.0), "y": [0] * 20 + [1] * 20})
print(table.groupby("y").x.sum().tolist(), (np.ones((300, 300)) @ np.ones((300, 300)))[0, 0])
forest = RandomForestClassifier(4, n_jobs=2, random_state=0)
print(len(cross_val_score(forest, table[["x"]], table.y, cv=2, n_jobs=2)))
"""


@pytest.fixture
def run(run_warm):
    return lambda code, **options: run_warm(code, policy=PRELOAD, **options)


def sizes(result):
    """Of each PNG, in pixels."""
    assert result.ok, result
    assert {output.mime_type for output in result.outputs} <= {"image/png"}
    images = [base64.b64decode(output.data) for output in result.outputs]
    assert all(image.startswith(b"\x89PNG") for image in images)
    return [struct.unpack(">II", image[16:24]) for image in images]


def pixels(data):
    return pytest.importorskip("PIL.Image").open(io.BytesIO(base64.b64decode(data))).tobytes()


@pytest.mark.lengthy
def test_analysis_with_two_jobs(run):
    result = run(ANALYSIS, timeout=150)
    assert (result.stdout, result.stderr) == ("[190.0, 590.0] 300.0\n2\n", "")


def test_preloaded_generators_are_reseeded(run):
    code = """
import multiprocessing, numpy, scipy.stats, sympy.core.random
print(numpy.random.rand(), scipy.stats.norm.rvs(), sympy.core.random.random())
print(bytes(multiprocessing.current_process().authkey).hex())
"""
    first, second = run(code).stdout.split(), run(code).stdout.split()
    assert len(first) == 4
    assert not set(first) & set(second)


def test_warming_leaves_no_trace(run):
    code = """
import threading
print(plt.get_fignums(), open(__file__).fileno(), threading.active_count())
print(plt.figure().number)
"""
    result = run(PYPLOT + code)
    assert (result.stdout, result.stderr, sizes(result)) == ("[] 3 1\n1\n", "", [])


def test_settings_in_the_workspace_are_read(run):
    result = run(PYPLOT + "plt.plot([1])", files={"matplotlibrc": b"figure.figsize: 2, 1"})
    assert sizes(result) == [(200, 100)]


def test_figures_shown_and_left_open(run_either):
    code = """
plt.figure(figsize=(1, 1)).gca()
plt.show()
print(plt.get_fignums())
plt.savefig("after_show.png")
plt.figure(figsize=(2, 1)).gca()
plt.close()
shown = plt.figure(figsize=(3, 1))
shown.gca()
shown.show()
plt.figure(figsize=(4, 1)).gca()
"""
    policy = PRELOAD if run_either.warm else {}
    result = run_either(PYPLOT + code, policy=policy, return_files=True)
    assert sizes(result) == [(100, 100), (300, 100), (400, 100)]
    assert (result.stdout, result.stderr) == ("[]\n", "")
    assert struct.unpack(">II", result.files[0].content[16:24]) == (100, 100)


def test_choosing_a_backend_loses_no_figure(run):
    code = "import matplotlib\nmatplotlib.use('svg')\n" + PYPLOT + "plt.plot([1]); plt.show()"
    assert sizes(run(code)) == [(640, 480)]


def test_a_figure_changed_after_it_was_saved_is_drawn_again(run):
    saved = PYPLOT + "plt.figure(figsize=(2, 2)); plt.plot([1, 2]); plt.savefig('a.png')\n"
    same, changed = run(saved, return_files=True), run(saved + "plt.title('late')")
    assert sizes(same) == sizes(changed) == [(200, 200)]
    assert pixels(same.outputs[0].data) != pixels(changed.outputs[0].data)
    assert pixels(same.outputs[0].data) == pixels(base64.b64encode(same.files[0].content))
    undrawn = run(saved + "plt.title('late'); plt.gcf().draw_without_rendering()")
    assert pixels(undrawn.outputs[0].data) == pixels(changed.outputs[0].data)


def test_figures_are_bounded(run):
    many = "for _ in range(40):\n    plt.figure(figsize=(0.2, 0.2)).text(0, 0, '.'); plt.show()"
    assert len(sizes(run(PYPLOT + many))) == 32
    assert sizes(run(PYPLOT + "plt.figure(figsize=(300, 3)).text(0, 0, '.')")) == [(2400, 24)]


def test_a_figure_that_cannot_be_drawn_does_not_fail_the_run(run):
    result = run(PYPLOT + r"plt.title(r'$\nonsense$')")
    assert (result.status, result.stderr) == ("ok", "")
    assert "could not be drawn" in result.outputs[0].data


@pytest.mark.lengthy
def test_the_font_list_is_not_rebuilt_by_each_run(cli, level):
    code = "import logging; logging.basicConfig(level='INFO'); import matplotlib.font_manager"
    options = ["run", "--python", sys.executable, "--set", f"isolation={level}"]
    assert cli(*options, "-c", code).stderr == ""
    assert cli(*options, "-l", "bash", "-c", f'python -c "{code}"').stderr == ""
    control = cli(*options, "-c", "import os; os.environ['MPLCONFIGDIR'] = 'new'; " + code)
    assert "generated new fontManager" in control.stderr


AFTER_SAVING = """
import hashlib, io, matplotlib.artist
class Counter(matplotlib.artist.Artist):
    draws = 0
    def draw(self, renderer):
        self.draws += 1
def attempt(before, *args, **options):
    with plt.rc_context():
        figure = plt.figure(figsize=(1.5, 1))
        before(figure)
        plt.plot([1, 3, 2]), plt.xticks([]), plt.yticks([]), plt.title("a")
        counter = figure.add_artist(Counter())
        plt.savefig(*args, **options)
        left = hashlib.md5(figure.canvas.buffer_rgba()).digest(), figure.stale
        draws = counter.draws
        figure.canvas.draw()
        assert left == (hashlib.md5(figure.canvas.buffer_rgba()).digest(), False)
        plt.close()
        return draws
def nothing(figure): ...
print(attempt(nothing, "a.png"), attempt(nothing, io.BytesIO(), format="png"))
print(
    attempt(nothing, "a.svg"),
    attempt(nothing, "a.png", dpi=50),
    attempt(lambda _: plt.rc("savefig", transparent=True), "a.png"),
    attempt(lambda figure: figure.canvas.mpl_connect("draw_event", lambda _: None), "a.png"),
)
"""


def test_savefig_draws_again_only_where_that_could_show(run):
    result = run(PYPLOT + AFTER_SAVING)
    assert (result.stdout, result.stderr) == ("1 1\n2 2 2 2\n", "")
