"""The audit commands on a server whose tenants have logs of their own."""

import json

import pytest

from support.audit_logs import chained, record, save

KEY = b"a key for this test alone"


@pytest.fixture
def config(tmp_path):
    """acme and idle share the default log; beta has its own, with a key."""
    save(
        tmp_path / "all.jsonl",
        chained([record(tenant="acme"), record(tenant="gone", trace_id="ab" * 16)]),
    )
    save(tmp_path / "beta.jsonl", chained([record(tenant="beta", status="error")], KEY))
    (tmp_path / "beta.key").write_bytes(KEY)
    path = tmp_path / "service.yaml"
    path.write_text(f"""
audit: {{sink: all.jsonl}}
replicas: {{key_file: not-for-auditors}}
tenants:
  acme: {{token_sha256: {"a" * 64}}}
  idle: {{token_sha256: {"b" * 64}}}
  beta:
    token_sha256: {"c" * 64}
    policy: {{audit: {{sink: beta.jsonl, key_file: beta.key}}}}
""")
    return path


def tenants_in(done):
    assert (done.returncode, done.stderr) == (0, "")
    return [json.loads(line)["tenant"] for line in done.stdout.splitlines()]


@pytest.mark.parametrize(
    ("arguments", "tenants"),
    [
        ([], ["acme", "gone", "beta"]),
        (["--tenant=beta"], ["beta"]),
        (["--tenant=gone"], ["gone"]),
        (["--tenant=gone", "--status=error"], []),
        (["--tenant=idle"], []),
        (["--trace-id=ABAB"], ["gone"]),
    ],
)
def test_query_reads_each_log_once(cli, config, arguments, tenants):
    assert tenants_in(cli("audit", "query", "--json", "--config", config, *arguments)) == tenants


def test_report_and_alerts_cover_every_tenant(cli, config):
    page = cli("audit", "report", "--config", config, check=True).stdout
    assert all(f"<bdi>{name}<" in page for name in ("acme", "beta", "gone"))
    alert = cli("audit", "alerts", "--json", "--config", config)
    assert (alert.returncode, json.loads(alert.stdout)["tenant"]) == (1, "beta")


@pytest.mark.parametrize("command", ["query", "report", "alerts"])
def test_a_tenant_that_cannot_be_in_what_is_read_is_an_error(cli, config, command):
    default_log = ["--set", f"audit.sink={config.with_name('all.jsonl')}"]
    for name, source in ("beta", default_log), ("btea", ["--config", config]):
        done = cli("audit", command, "--tenant", name, *source)
        assert (done.returncode, done.stdout) == (125, "")
        assert f"tenant '{name}' has no record in" in done.stderr


@pytest.mark.parametrize("command", ["query", "report", "alerts"])
def test_a_tenant_that_was_idle_in_a_named_file_is_only_a_warning(cli, config, command):
    done = cli("audit", command, "--tenant", "idle", config.with_name("all.jsonl"))
    assert (done.returncode, done.stderr.count("tenant 'idle' has no record in")) == (0, 1)


@pytest.mark.parametrize(
    ("sink", "cause"), [("syslog", "can't be read back"), ("lost", "no audit log at")]
)
def test_a_log_that_cannot_be_read_is_never_passed_over_in_silence(cli, config, sink, cause):
    config.write_text(config.read_text().replace("beta.jsonl", sink))
    asked = cli("audit", "query", "--config", config, "--tenant=beta")
    assert (asked.returncode, cause in asked.stderr) == (125, True)
    whole = cli("audit", "report", "--config", config)
    assert (whole.returncode, cause in whole.stderr) == (0, True)
    assert "without the log of beta" in whole.stdout
    assert tenants_in(cli("audit", "query", "--json", "--config", config, "--tenant=acme")) == [
        "acme"
    ]
    assert cli("audit", "verify", "--config", config).returncode == (sink == "lost")


def test_verify_checks_each_log_with_its_own_key(cli, config):
    done = cli("audit", "verify", "--config", config)
    assert (done.returncode, done.stdout.count(": ok")) == (0, 2)
    forged = save(config.with_name("beta.jsonl"), chained([record(tenant="beta")]))
    for files in [], [forged]:
        done = cli("audit", "verify", "--config", config, *files)
        assert (done.returncode, "beta.jsonl:1:" in done.stdout) == (1, True)


def test_a_wrong_config_is_named_with_its_line(cli, config):
    config.write_text(config.read_text() + "    max_qeued: 1\n")
    done = cli("audit", "query", "--config", config)
    assert (done.returncode, "service.yaml:10:" in done.stderr) == (125, True)
