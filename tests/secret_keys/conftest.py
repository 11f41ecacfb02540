"""One session for each level, whose policy has a secret for some sites and rules for another."""

import ast
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

import fumehood
from support import api, web


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    return web.make_certificate(tmp_path_factory.mktemp("authority"))


@pytest.fixture(scope="session")
def key_file(tmp_path_factory):
    file = tmp_path_factory.mktemp("key") / "key"
    file.write_bytes(b"\xef\xbb\xbf%s\r\n" % api.VALUE.encode())
    return file


@pytest.fixture(scope="package")
def all_sites(certificate, tmp_path_factory):
    unknown = web.make_certificate(tmp_path_factory.mktemp("unknown"))
    kinds = {"api": certificate, "other": certificate, "ruled": certificate, "forged": unknown}
    kinds |= {"plain": None, "plain_ruled": None}
    with ExitStack() as stack:
        yield SimpleNamespace(
            **{name: stack.enter_context(api.serve(each)) for name, each in kinds.items()}
        )


@pytest.fixture
def sites(all_sites):
    for site in vars(all_sites).values():
        site.requests.clear()
        site.bodies.clear()
        site.connections = 0
    return all_sites


@pytest.fixture(scope="package")
def log(tmp_path_factory):
    return tmp_path_factory.mktemp("log") / "audit.jsonl"


@pytest.fixture(scope="package")
def session(level, all_sites, key_file, certificate, log):
    sites = all_sites
    rules = [
        {"host": site.host, **rule}
        for site in (sites.ruled, sites.plain_ruled)
        for rule in (
            {"methods": ["get"], "paths": ["/v1/*", "/repos/*/issues", "/deaf", "/gzip", "/big"]},
            {"methods": "POST", "paths": ["/v1/chat", "/deaf"]},
        )
    ]
    hosts = [sites.api, sites.forged, sites.plain]
    others = [sites.other, sites.ruled, sites.plain_ruled]
    policy = api.with_secret(key_file, certificate, hosts, others, rules=rules)
    by_address = f"127.0.0.1:{sites.other.server_port}"
    policy["secrets"]["KEY"]["hosts"].append(by_address)
    policy["network"]["allow"].append(by_address)
    policy |= {"isolation": level, "audit": {"sink": str(log)}}
    with fumehood.Executor(policy=policy) as executor, executor.session() as session:
        names = {name.upper(): site.host for name, site in vars(sites).items()}
        files = {"real.pem": certificate.read_bytes()}
        result = session.run(f"{api.CLIENT}\nglobals().update({names})", files=files)
        assert result.ok, result.stderr
        yield session


@pytest.fixture
def ask(session, sites):
    """ask(code): the value of its last line, in which the placeholder reads KEY."""

    def run(code):
        *steps, last = code.strip().splitlines()
        show = f"print(repr(({last})).replace(KEY, 'KEY'))"
        run.result = result = session.run("\n".join([*steps, show]))
        assert result.ok, result.stderr
        assert api.VALUE not in repr(result)
        return ast.literal_eval(result.stdout)

    return run
