"""Hosts on which the broker can't see a run's connections, and one on which it can."""

import json

import pytest

from support import hosts, web

CAUSES = {"listener": "seccomp listener", "masked-proc": "no /proc", "user": None}


@pytest.mark.needs_level("namespaces")
@pytest.mark.parametrize(("trait", "cause"), CAUSES.items())
def test_only_the_proxy_leads_out_and_the_result_says_why(trait, cause, tmp_path):
    (tmp_path / "index.html").write_text("hello")
    traits = tuple(dict.fromkeys([trait, "user"]))
    with hosts.staged(hosts.Host(traits)) as stage, web.serve(tmp_path) as site:
        address = f"127.0.0.1:{site.server_port}"
        code = f"""
            import urllib.request
            attempt("direct", socket.create_connection, {site.server_address})
            report(proxied=urllib.request.urlopen("http://{address}").status)
        """
        options = ["--allow-host", address, "--set=network.allow_private=127.0.0.1"]
        result = stage.run(code, *options, level="namespaces")
    direct = "ECONNREFUSED" if cause else "ok"
    assert json.loads(result["stdout"]) == {"direct": direct, "proxied": 200}, result
    told = [cause in each for each in result.get("warnings", []) if "only clients that" in each]
    assert told == [True] * bool(cause), result
