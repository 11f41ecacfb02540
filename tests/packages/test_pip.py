"""pip inside the sandbox, against an index on loopback. tests/slow/network has the longer cases."""

import json

import pytest

from support import index, web


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("index")
    index.build(folder, folder / "canary")
    with web.serve(folder) as server:
        yield server


@pytest.mark.lengthy
def test_what_a_shell_block_installs_the_next_block_imports(
    make_executor, run_warm, run_cold, site, tmp_path
):
    policy = {**web.allowing(site), "env": {"PIP_INDEX_URL": f"{site.url}/simple"}}
    executor = make_executor(policy=policy, work_dir=tmp_path)
    assert "ModuleNotFoundError" in run_warm("import fh_native", executor).stderr

    installed = executor.run("pip install -qqq fh-native && fh-plain", language="sh")
    assert installed.stdout == "script 2.0\n", installed
    assert not installed.files and not installed.denials

    code = """
import subprocess, sys, fh_native
print(fh_native.answer())
subprocess.run([sys.executable, "-c", "import fh_plain; print(fh_plain.version)"])
"""
    assert run_warm(code, executor).stdout == "42\n2.0\n"
    assert run_cold(code, work_dir=tmp_path).stdout == "42\n2.0\n"  # with the network off
    assert "ModuleNotFoundError" in run_warm(code, policy=policy).stderr


def test_with_no_network_pip_fails_at_once_with_a_denial(make_executor, site):
    executor = make_executor(policy={"env": {"PIP_INDEX_URL": f"{site.url}/simple"}})
    before = site.connections
    result = executor.run("pip install fh-plain", language="sh")
    assert not result.ok and "Retrying" not in result.stderr
    assert "network" in [denial.kind for denial in result.denials], result
    assert site.connections == before


@pytest.fixture
def settings(cli, level, tmp_path):
    """What a run is told of pip's settings, given the host's."""
    code = "import json, os; print(json.dumps(dict(os.environ)))"
    names = "PIP_INDEX_URL PIP_EXTRA_INDEX_URL PIP_TRUSTED_HOST PIP_CERT PIP_CONFIG_FILE".split()

    def read(*options, switch="true", **env):
        done = cli(
            *("run", "--set", f"isolation={level}", *options, "-c", code),
            *("--set", f"network.allow_package_index={switch}"),
            env={**dict.fromkeys(names), "XDG_CONFIG_HOME": tmp_path / "config", **env},
        )
        assert done.returncode == 0 and "secret" not in done.stdout, done
        return json.loads(done.stdout)

    config = tmp_path / "config" / "pip" / "pip.conf"
    config.parent.mkdir(parents=True)
    config.write_text(
        "[install]\nindex-url = https://user:secret@install.test/simple?token=secret\n"
        "[global]\nindex-url = https://global.test/\n"
        "extra-index-url =\n  http://secret@b.test:81/x\n  https://user:1/secret@c.test/\n"
    )
    return read


def test_the_hosts_index_is_passed_on_without_credentials(settings):
    found = settings()
    assert found["PIP_INDEX_URL"] == "https://install.test/simple"
    assert found["PIP_EXTRA_INDEX_URL"] == "http://b.test:81/x"
    assert settings(PIP_INDEX_URL="http://a:secret@env.test")["PIP_INDEX_URL"] == "http://env.test"
    assert settings("--env", "PIP_INDEX_URL=http://own.test")["PIP_INDEX_URL"] == "http://own.test"
    assert "PIP_INDEX_URL" not in settings("--allow-host", "unused.test", switch="false")


def test_a_pip_file_that_a_run_can_write_is_not_read(settings, tmp_path):
    found = settings("--work-dir", tmp_path / "config")
    assert "install.test" not in found.get("PIP_INDEX_URL", "")
