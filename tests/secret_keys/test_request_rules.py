"""network.rules, over TLS and over plain HTTP."""

import json

import pytest

from support import web

# Each with the path that the server must get.
PASSED = {
    "/v1/models?a=/../b%2f": "/v1/models?a=/../b%2f",
    "/v1/a/b/": "/v1/a/b/",
    "/v1/a/../b": "/v1/b",
    "/admin/../v1/b": "/v1/b",
    "//v1//./a": "/v1/a",
    "/%761/%7euser": "/v1/~user",
    "/v1/a%2fb": "/v1/a%2Fb",
    "/v1/a;v=1": "/v1/a;v=1",
    "/v1/caf%c3%a9%20100%25": "/v1/caf%C3%A9%20100%25",
    "/repos/x/issues": "/repos/x/issues",
}
REFUSED = """
    / /admin /v1 /v10/a /V1/a /admin?/v1/a /v1/../admin /v1/%2e%2E/admin /v1/.%2e/admin
    /v1/..%2fadmin /v1/%252e%252e/admin /v1/%25252e%25252e%25252fadmin /v1/..;/admin /v1/..\\admin
    /v1/..%5cadmin /v1/..%20/admin /v1/%c0%ae%c0%ae/admin /v1/%u002e%u002e/admin /v1/a%00 /v1/%zz
    /v1/%ef%bc%8e%ef%bc%8e/admin /v1/a#/../../admin /v1//../admin /repos/x/y/issues
    /repos/x%2fy/issues /repos/x%3f/issues /repos/;/issues /repos/x/issues/1 /repos/x/issues;a
""".split()
EXPECT = "Expect: 100-continue\r\n"
WAYS = {
    "ruled": "call(RULED, path, method).status",
    "plain_ruled": "call(connect(PLAIN_RULED, None), path, method).status",
    "direct": "call(to_proxy(), f'http://{PLAIN_RULED}{path}', method).status",
}


@pytest.fixture(params=WAYS)
def statuses(request, ask, sites):
    def run(paths, method="GET"):
        return ask(f"method = {method!r}\n[{WAYS[request.param]} for path in {list(paths)}]")

    run.site = sites.ruled if request.param == "ruled" else sites.plain_ruled
    return run


def test_the_server_gets_the_path_that_was_judged(statuses):
    assert statuses(PASSED) == [200] * len(PASSED)
    assert [path for _, path, _ in statuses.site.requests] == list(PASSED.values())


def test_no_spelling_leads_to_another_path(statuses):
    assert dict(zip(REFUSED, statuses(REFUSED), strict=True)) == dict.fromkeys(REFUSED, 403)
    assert statuses.site.requests == []


def test_a_method_counts_only_with_the_paths_of_its_rule(statuses, ask, log):
    assert statuses(["/v1/chat", "/v1/models?key=1"], "POST") == [200, 403]
    assert statuses(["/v1/models?key=1"], "DELETE") == [403]
    (denial,) = ask.result.denials
    assert (denial.kind, denial.target) == ("network", statuses.site.host)
    assert "DELETE /v1/models at" in denial.hint and "POST on /v1/chat" in denial.hint
    assert web.destinations(log)["localhost", "rule"]["allowed"] is False


@pytest.mark.parametrize("name", ["X-HTTP-Method-Override", "x_original_url", "SCRIPT_NAME"])
def test_no_header_overrides_the_request(ask, sites, name):
    assert ask(f"call(RULED, '/v1/a', headers={{{name!r}: 'DELETE'}}).status") == 403
    assert sites.ruled.requests == []


def test_a_body_that_a_get_hides_is_never_a_request(ask, sites):
    hidden = r"'GET /admin HTTP/1.1\r\nHost: localhost\r\n\r\n'"
    assert ask(f"call(RULED, '/deaf', body={hidden}).getheader('Connection')") == "close"
    assert [(path, headers["Connection"]) for _, path, headers in sites.ruled.requests] == [
        ("/deaf", "close")
    ]


@pytest.mark.parametrize(
    ("fields", "first"), [("", "DELETE "), ("", "\x1fDELETE\x1c"), ("", "D"), (EXPECT, "")]
)
def test_a_body_that_a_post_hides_is_never_a_request(ask, sites, fields, first):
    """The server reads no body. `first` is the part of it that comes with the head."""
    line = first if len(first) > 1 else "DELETE "
    hidden = f"{line}/admin HTTP/1.1\r\nConnection: close\r\n\r\n"
    head = f"POST /deaf HTTP/1.1\r\n{fields}Content-Length: {len(hidden)}\r\n\r\n"
    assert ask(f"""
link = tunnel(RULED)
link.sendall({(head + first).encode()})
reply = link.recv(12)
try: link.sendall({hidden.removeprefix(first).encode()}), link.makefile("rb").read()
except OSError: pass
reply
""") in (b"HTTP/1.1 200", b"HTTP/1.1 100")
    assert [path for _, path, _ in sites.ruled.requests] == ["/deaf"]


def test_no_request_follows_a_body_that_was_turned_down(ask):
    assert ask("call(RULED, '/deaf?status=404', 'POST', '{}').getheader('Connection')") == "close"


def test_a_tunnel_carries_no_other_protocol(ask, sites, log):
    assert ask(r"raw(PLAIN_RULED, '\0\1binary', context=None)").startswith("HTTP/1.1 400")
    assert web.destinations(log).keys() == {("localhost", "unreadable")}


def test_a_rule_with_no_port_holds_on_every_port(make_executor, sites):
    rules = [{"host": "localhost", "methods": ["POST"]}]
    code = f"import urllib.request; urllib.request.urlopen({sites.plain.url!r})"
    result = make_executor(web.allowing(sites.plain, rules=rules)).run(code)
    assert "403" in result.stderr and sites.plain.requests == []


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ([{"methods": ["GET"]}], "rule 1 names no host"),
        ([{"host": "a.example", "method": "GET"}], "no keys but host, methods, paths"),
        ([{"host": "a.example", "methods": []}], "methods: the list takes 1 to"),
        ([{"host": "a.example", "methods": ["*"]}], "for all, leave methods out"),
        ([{"host": "a.example", "paths": ["v1/*"]}], "is not a path"),
        ([{"host": "a.example", "paths": ["/a?b"]}], "with no query"),
        ([{"host": "a.example", "paths": ["/a/**"]}], "one * at the end"),
        ({"host": "a.example"}, "expected a list"),
    ],
)
def test_a_wrong_rule_is_explained(cli, rules, message):
    done = cli("policy", "--set", f"network.rules={json.dumps(rules)}")
    assert done.returncode == 125 and message in done.stderr


def test_replies_of_a_host_with_no_secret_are_left_as_they_are(ask, sites):
    assert ask("""
link = connect(RULED)
link.request("GET", "/gzip", headers={"Accept-Encoding": "gzip"})
coding = (reply := link.getresponse()).getheader("Content-Encoding")
reply.read()
coding, len((reply := call(link, "/big")).text) == int(reply.getheader("Content-Length"))
""") == ("gzip", True)
