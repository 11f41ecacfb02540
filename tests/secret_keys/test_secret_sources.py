"""Where a secret's value comes from, and all the places where it must never be."""

import json
import os
import sys
from contextlib import suppress
from pathlib import Path

import pytest

import fumehood
from support import api, web
from support.service import Service, descendants


def fetch(site):
    return f"{api.CLIENT}\nprint(call({site.host!r}, '/').getheader('X-Key') == KEY)"


def from_env(site, certificate, **secret):
    policy = web.allowing(site, ca_file=str(certificate))
    return policy | {"secrets": {"KEY": {"hosts": [site.host], **secret}}}


def test_the_flag_takes_our_variable_and_allows_the_host(cli, level, sites, certificate):
    settings = [f"isolation={level}", f"network.ca_file={certificate}"]
    settings += ["network.allow_private=127.0.0.1"]
    done = cli(
        *["run", "--secret", f"KEY@{sites.api.host}", "--allow-host", "a.example", "--env", "KEY"],
        *[word for setting in settings for word in ("--set", setting)],
        *["-c", fetch(sites.api) + "; print(os.environ)"],
        env={"KEY": api.VALUE},
    )
    assert done.stdout.startswith("True\n"), done
    assert api.VALUE not in done.stdout
    assert api.keys_seen(sites.api) == [f"Bearer {api.VALUE}"]


def test_the_client_reads_its_environment_at_each_call_and_runs_stay_warm(
    run_warm, make_executor, monkeypatch, sites, certificate
):
    policy = from_env(sites.api, certificate, from_env="REAL") | {"env_pass": ["REAL"]}
    executor, hashes = make_executor(policy), set()
    for value in ("first-value", "second-value"):
        monkeypatch.setenv("REAL", value)
        result = run_warm(fetch(sites.api) + "; print('REAL' in os.environ)", executor)
        assert result.stdout == "True\nFalse\n", result
        hashes.add(
            web.read_record(Path(os.environ["XDG_STATE_HOME"], "fumehood/audit.jsonl"))[
                "policy_hash"
            ]
        )
    assert api.keys_seen(sites.api) == ["Bearer first-value", "Bearer second-value"]
    assert len(hashes) == 1
    monkeypatch.delenv("REAL")
    with pytest.raises(fumehood.InvalidRequestError, match="secrets: KEY: the variable"):
        executor.run("pass")


def test_a_secret_can_be_kept_to_some_headers(make_executor, monkeypatch, sites, certificate):
    monkeypatch.setenv("KEY", api.VALUE)
    executor = make_executor(from_env(sites.api, certificate, headers=["X-Api-Key"]))
    code = f"call({sites.api.host!r}, '/', headers=BEARER | {{'x-api-key': KEY}})"
    assert executor.run(api.CLIENT + code).ok
    headers = sites.api.requests[0][2]
    assert headers["x-api-key"] == api.VALUE and "placeholder" in headers["Authorization"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "No such file"),
        (b" \n", "is empty"),
        (b"hunter2\r\nX-Injected: 1", "one line"),
        ("hunter2".encode("utf-16"), "one line of UTF-8"),
        (b"hunter2" * 9000, "longer than 16KiB"),
    ],
    ids=["missing", "empty", "lines", "utf-16", "long"],
)
def test_a_value_that_cannot_be_used_is_refused_unquoted(cli, tmp_path, content, message):
    if content:
        (tmp_path / "key").write_bytes(content)
    secrets = json.dumps({"KEY": {"hosts": "a.example", "from_file": str(tmp_path / "key")}})
    done = cli("run", "--allow-host", "a.example", "--set", f"secrets={secrets}", "-c", "pass")
    assert done.returncode == 125 and message in done.stderr and "hunter2" not in done.stderr


@pytest.mark.parametrize(
    ("secret", "message"),
    [
        ("hunter2", "no keys but hosts"),
        ({"hosts": "a.example", "value": "hunter2"}, "no keys but hosts"),
        ({"hosts": "a.example", "from_env": "sk-hunter2"}, "not its value"),
        ({"hosts": "any"}, "name its hosts"),
        ({"from_env": "A"}, "it needs hosts"),
        ({"hosts": "a.example", "from_env": "A", "from_file": "/a"}, "not both"),
    ],
)
def test_a_wrong_entry_is_explained_unquoted(cli, secret, message):
    done = cli("policy", "--set", f"secrets={json.dumps({'KEY': secret})}")
    assert done.returncode == 125 and message in done.stderr and "hunter2" not in done.stderr


def test_checking_code_takes_no_value(cli):
    options = ["--secret", "UNSET_KEY@a.example", "-c", "print(1)"]
    assert cli("check", *options).returncode == 0
    assert "the variable UNSET_KEY is not set" in cli("run", *options).stderr


def test_a_printed_policy_reads_back_and_has_no_value(cli, tmp_path):
    rules = "network.rules=[{host: A.example, methods: [get], paths: [/v1/*]}]"
    printed = cli("policy", "--secret", "KEY@a.example", "--set", rules, env={"KEY": api.VALUE})
    assert "from_env: KEY" in printed.stdout and api.VALUE not in printed.stdout
    (tmp_path / "policy.yaml").write_text(printed.stdout)
    assert cli("policy", "--policy", tmp_path / "policy.yaml").stdout == printed.stdout


@pytest.mark.parametrize("grant", ["read", "write", "work_dir", "review", "link"])
def test_a_file_that_a_run_could_reach_is_refused(make_executor, tmp_path, key_file, grant):
    file = tmp_path / "key"
    file.symlink_to(key_file) if grant == "link" else file.write_text(api.VALUE)
    folder = str(tmp_path)
    policy = {
        "read": {"filesystem.read": [folder]},
        "write": {"filesystem.write": [folder]},
        "review": {"work_dir": folder, "work_dir_mode": "review"},
    }.get(grant, {"work_dir": folder})
    policy["secrets"] = {"KEY": {"hosts": ["a.example"], "from_file": str(file)}}
    with pytest.raises(fumehood.InvalidRequestError, match="a run could read or replace"):
        make_executor(policy).run("pass")


def test_a_file_of_authorities_must_hold_one(make_executor, key_file, sites):
    with pytest.raises(fumehood.InvalidRequestError, match="ca_file: .* holds no certificate"):
        make_executor(api.with_secret(key_file, key_file, [sites.api])).run("pass")


@pytest.fixture
def service(binary, level, tmp_path, sites, certificate):
    (tmp_path / "private").mkdir()
    (file := tmp_path / "private/key").write_text(api.VALUE)
    policy = api.with_secret(file, certificate, [sites.api], [sites.ruled])
    policy["secrets"]["SECOND"] = {"hosts": [sites.api.host]}
    tenants = {"acme": {"policy": policy}, "curious": {"policy": {"env_pass": ["SECOND"]}}}
    config = {"isolation": level, "python": sys.executable, "tenants": tenants}
    with Service(binary, tmp_path / "service", config, env={"SECOND": api.VALUE[::-1]}) as service:
        service.key_file = file
        yield service


def test_no_caller_can_get_at_a_servers_secret(service, sites):
    for secrets in (
        {"NEW": {"hosts": [sites.api.host]}},
        {"KEY": {"hosts": [sites.ruled.host]}},
        {"KEY": {"hosts": [sites.api.host], "from_file": str(service.key_file)}},
        {"KEY": {"hosts": [sites.api.host], "from_env": "HOME"}},
    ):
        assert service.run("pass", policy={"secrets": secrets}).problem(403).startswith("secrets")
    assert service.run("pass", policy={"network.ca_file": "/a"}).problem(403)
    assert "SECOND" not in service.run("import os; print(os.environ)", "curious").json["stdout"]
    fewer = {"secrets": {"KEY": {"hosts": [sites.api.host]}}}
    code = fetch(sites.api) + "; print('SECOND' in os.environ)"
    assert service.run(code, policy=fewer).json["stdout"] == "True\nFalse\n"
    assert api.keys_seen(sites.api) == [f"Bearer {api.VALUE}"]


@pytest.mark.parametrize("grants_it", [True, False])
def test_a_server_does_not_start_with_a_file_that_is_missing_or_another_tenants_to_read(
    cli, tmp_path, key_file, grants_it
):
    file = key_file if grants_it else tmp_path / "missing"
    policies = [{"secrets": {"KEY": {"hosts": "a.example", "from_file": str(file)}}}]
    policies[0]["network.allow"] = "a.example"
    policies.append({"filesystem.read": [str(key_file.parent)]})
    tenants = {
        f"t{i}": {"policy": each, "token_sha256": f"{i:064}"} for i, each in enumerate(policies)
    }
    (tmp_path / "config").write_text(json.dumps({"tenants": tenants}))
    done = cli("serve", "--config", tmp_path / "config", "--listen", f"unix:{tmp_path}/s")
    assert ("t1: secrets: a run could read" if grants_it else "KEY: can't read") in done.stderr


@pytest.mark.parametrize("owner", ["policy", "template"])
@pytest.mark.parametrize("reader", ["policy", "template"])
def test_templates_count_among_a_servers_policies(cli, binary, tmp_path, key_file, owner, reader):
    def tenant(place, policy):
        return {"policy": policy} if place == "policy" else {"templates": {"named": policy}}

    secret = {"secrets": {"KEY": {"hosts": "a.example", "from_file": str(key_file)}}}
    tenants = {
        "owner": tenant(owner, secret | {"network.allow": "a.example"}),
        "reader": tenant(reader, {"filesystem.read": [str(key_file.parent)]}),
    }
    config = Service(binary, tmp_path, {"tenants": tenants}, unix=True).config_path
    done = cli("serve", "--config", config, "--listen", f"unix:{tmp_path}/s", timeout=60)
    assert "reader: secrets: a run could read" in done.stderr


def test_a_reload_does_not_add_a_secret_that_a_running_tenant_can_read(binary, tmp_path, key_file):
    tenants = {"acme": {"policy": {"filesystem.read": [str(key_file.parent)]}}}
    secrets = {"KEY": {"hosts": "a.example", "from_file": str(key_file)}}
    with Service(binary, tmp_path, {"python": sys.executable, "tenants": tenants}) as service:
        tenants["owner"] = {"policy": {"secrets": secrets, "network.allow": "a.example"}}
        service.configure(service.config | {"tenants": tenants})
        service.reload()
        service.wait_for_log("acme: secrets: a run could read")
        assert service.run("pass", "owner").problem(401)


def test_a_changed_file_reaches_new_runs_and_open_connections(service, sites):
    with service.executor() as executor, executor.session() as session:
        assert session.run(f"{api.CLIENT}\nlink = connect({sites.api.host!r}); call(link, '/')").ok
        service.key_file.write_text("the-next-value\n")
        service.reload()
        again = "print(call(link, '/').getheader('X-Key') == KEY)"
        assert session.run(again).stdout == executor.run(fetch(sites.api)).stdout == "True\n"
        service.key_file.write_text("")
        assert session.run(again).stdout == "True\n"
    assert api.keys_seen(sites.api) == [f"Bearer {api.VALUE}", *["Bearer the-next-value"] * 3]


def memory_of(pid):
    with open(f"/proc/{pid}/mem", "rb", 0) as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            start, end = (int(each, 16) for each in line.split()[0].split("-"))
            if line.split()[1].startswith("rw") and end - start < 1 << 28:
                with suppress(OSError):
                    yield os.pread(memory.fileno(), end - start, start)


@pytest.mark.skipif(os.geteuid(), reason="only root can read the memory of these processes")
def test_only_the_engine_and_the_proxy_hold_a_value_or_the_authoritys_key(service, sites):
    patterns = [api.VALUE.encode(), api.VALUE[::-1].encode(), api.AUTHORITY_KEY_START]
    service.warm_up()
    holders, seen = {pattern: set() for pattern in patterns}, set()
    with service.executor() as executor, executor.session() as session:
        assert session.run(fetch(sites.api)).stdout == "True\n"
        for pid in descendants(service.process.pid):
            with suppress(FileNotFoundError, ProcessLookupError):
                seen.add(name := Path(f"/proc/{pid}/comm").read_text().strip())
                for part in memory_of(pid):
                    for pattern in patterns:
                        holders[pattern] |= {name} if pattern in part else set()
        files = "import pathlib; folder = pathlib.Path(os.environ['SSL_CERT_FILE']).parent\n"
        files += "print([f.name for f in folder.glob('authorit*') if b'PRIVATE' in f.read_bytes()])"
        assert session.run(files).stdout == "[]\n"
    assert {"fumehood", "python"} <= {name.rstrip(".0123456789") for name in seen}
    assert list(holders.values()) == [{"fumehood-proxy"}] * 3
    assert api.VALUE not in service.log + service.audit_path.read_text()
