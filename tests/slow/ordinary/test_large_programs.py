"""Real programs, with the settings and the sizing that they need."""

import glob
import time

import pytest

ROOMY = {"limits.timeout": "90s", "limits.processes": 256}
SMALL = {**ROOMY, "limits.memory": "300MiB"}
JAVA = """
echo 'class A { public static void main(String[] a) throws Exception { %s } }' > A.java
javac A.java && java A
"""


@pytest.fixture
def shell(make_executor):
    return lambda code, policy=ROOMY: make_executor(policy).run(code, "bash")


def test_java(shell):
    body = 'System.out.println(javax.crypto.Cipher.getMaxAllowedKeyLength("AES") > 128);'
    result = shell(JAVA % body)
    assert (result.stdout, result.stderr) == ("true\n", "")


def test_maven(shell):
    pom = "<modelVersion>4.0.0</modelVersion><groupId>a</groupId><artifactId>b</artifactId>"
    code = f"echo '<project>{pom}<version>1</version></project>' > pom.xml; mvn -V -o validate"
    result = shell(code)
    assert result.ok, result
    assert "Apache Maven" in result.stdout


def test_chromium(shell):
    result = shell("chromium --version")
    assert result.stdout.startswith("Chromium "), result


@pytest.mark.parametrize("path", ["/etc/maven/settings.xml", "/etc/java*/management/*"])
def test_settings_that_may_hold_passwords_stay_out(shell, path):
    assert glob.glob(path)
    result = shell(f"cat {path} /usr/share/maven/conf/settings.xml")
    assert result.stdout == "" and "cat: " in result.stderr


@pytest.mark.parametrize("sanitizer", ["address", "undefined", "thread", "leak"])
def test_sanitizers(shell, sanitizer):
    result = shell(f"echo 'int main(){{}}' > a.c; gcc -fsanitize={sanitizer} a.c && ./a.out")
    assert (result.exit_code, result.stderr) == (0, "")


def test_a_program_sets_the_sanitizers_options(shell):
    code = (
        "echo 'int main(){}' > a.c; gcc -fsanitize=address a.c && ASAN_OPTIONS=exitcode=3 ./a.out"
    )
    result = shell(code)
    assert (result.exit_code, result.stderr) == (0, "")


def test_the_address_sanitizer_still_finds_faults(shell):
    source = "int main(int n){char a[1]; return a[n];}"
    result = shell(f"echo '{source}' > a.c; gcc -fsanitize=address a.c && ./a.out")
    assert "stack-buffer-overflow" in result.stderr


def test_a_debugger_gets_a_denial(shell):
    result = shell("gdb -q -batch -ex run /bin/true")
    assert [denial.target for denial in result.denials] == ["ptrace"]


def test_duckdb_spills(run_either, tmp_path):
    query = "select count(distinct i) from range(20000000) t(i)"
    code = f"import duckdb\nprint(duckdb.sql('{query}').fetchall()[0][0])"
    result = run_either(code, policy={**SMALL, "limits.disk": "2GiB"}, work_dir=tmp_path)
    assert result.stdout == "20000000\n", result


def test_the_jvm_sees_the_limit(shell):
    result = shell(JAVA % "System.out.println(Runtime.getRuntime().maxMemory() >> 20);", SMALL)
    assert 100 < int(result.stdout) < 300


def test_node_sees_the_limit(make_executor):
    code = "console.log(require('v8').getHeapStatistics().heap_size_limit / 2 ** 20)"
    assert 100 < float(make_executor(SMALL).run(code, "node").stdout) < 300


ADD_FONT = """
import importlib.util, os, shutil
data = os.path.dirname(importlib.util.find_spec("matplotlib").origin) + "/mpl-data"
os.makedirs(os.path.expanduser("~/.fonts"))
shutil.copy(data + "/fonts/ttf/cmr10.ttf", os.path.expanduser("~/.fonts/mine.ttf"))
"""
PLOT = """
import matplotlib.pyplot, matplotlib.font_manager as manager
print(any("mine" in font.fname for font in manager.fontManager.ttflist))
"""


def wait_for_preload(executor):
    preloaded = "import sys; print('matplotlib' in sys.modules)" + PLOT
    deadline = time.monotonic() + 60
    while executor.run(preloaded).stdout != "True\nFalse\n":
        assert time.monotonic() < deadline


def test_a_font_that_a_run_adds_is_found(make_executor):
    executor = make_executor(ROOMY)
    wait_for_preload(executor)
    assert executor.run(ADD_FONT + PLOT).stdout == "True\n"
    with executor.session() as session:
        assert session.run(ADD_FONT).ok
        assert session.run(PLOT).stdout == "True\n"


RC = "import matplotlib.pyplot as plot; print(plot.rcParams['lines.linewidth'] == 7)"
MINE = "import matplotlib; print(hasattr(matplotlib, 'MINE'))"


def test_what_a_run_changes_before_an_import_counts(make_executor):
    executor = make_executor(ROOMY)
    wait_for_preload(executor)
    files = {"sub/matplotlibrc": "lines.linewidth: 7", "other/matplotlib.py": "MINE = 1"}
    for code in [
        f"open('matplotlibrc', 'w').write('lines.linewidth: 7')\n{RC}",
        f"import os; os.chdir('sub')\n{RC}",
        f"open('matplotlib.py', 'w').write('MINE = 1')\n{MINE}",
        f"import sys; sys.path.insert(0, 'other')\n{MINE}",
    ]:
        assert executor.run(code, files=files).stdout == "True\n", code
