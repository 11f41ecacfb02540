"""The allowlist proxy behind network.proxy. Every server is the test's own, on loopback."""

import base64
import socket
import threading

import pytest

from support import web
from support.proxied import lines, logged


class CompanyProxy(web.Handler):
    """Answers plain requests itself, and joins a tunnel to its server's `behind`, if any."""

    def do_GET(self):
        self.path = "/hello"
        super().do_GET()

    def do_CONNECT(self):
        self.close_connection = True
        if not self.server.behind:
            return self.send_error(407)
        self.send_response(200)
        self.end_headers()
        with socket.create_connection(self.server.behind) as far:
            threading.Thread(target=self.copy, args=(far, self.connection), daemon=True).start()
            self.copy(self.connection, far)

    @staticmethod
    def copy(source, sink):
        try:
            while data := source.recv(65536):
                sink.sendall(data)
        except OSError:
            pass


def test_through_the_company_proxy(make_executor, pages, site, tls_site, certificate, log):
    with web.serve(pages, handler=CompanyProxy) as company:
        company.behind = tls_site.server_address
        policy = web.allowing(site, tls_site, proxy=f"http://user:s%40fe@{company.host}")
        policy["network"]["allow_private"].append("::1")  # it may choose either address
        executor = make_executor(policy=logged(policy, log))
        code = f"""
for url in "{site.url}/", "{tls_site.url}/hello", "{company.url}/": print(get(url))
print(ask("TRACE {site.url}/ HTTP/1.1\\r\\n\\r\\n").recv(12).decode())
print(dict(os.environ))
"""
        files = {"ca.pem": certificate.read_bytes()}
        (plain, secure, itself, trace, environ), _ = lines(executor, code, files=files)
        assert plain == secure == "hello" and "403" in itself and "400" in trace
        assert "s%40fe" not in environ + log.read_text()
        assert site.connections == 0
        secret = "Basic " + base64.b64encode(b"user:s@fe").decode()
        assert [(*asked, fields["Proxy-Authorization"]) for *asked, fields in company.requests] == [
            ("GET", f"{site.url}/", secret),
            ("CONNECT", tls_site.host, secret),
        ]
        assert "Proxy-Authorization" not in tls_site.requests[0][2]

        company.behind = None
        assert "network.proxy" in lines(executor, code, files=files)[0][1]
        assert ("localhost", "upstream_failed") in web.destinations(log)


def test_a_direct_connection_goes_through_the_company_proxy_too(make_executor, pages, site):
    code = f"""
import http.client
try:
    (direct := http.client.HTTPConnection("{site.host}")).request("GET", "/hello")
    print(direct.getresponse().read().decode())
except ConnectionError:
    print("failed")
"""
    with web.serve(pages, handler=CompanyProxy) as company:
        policy = web.allowing(site, proxy=f"http://{company.host}")
        policy["network"]["allow_private"].append("::1")
        executor = make_executor(policy=policy)
        for company.behind, expected in (site.server_address, "hello"), (None, "failed"):
            assert lines(executor, code)[0] == [expected]
        assert {asked[:2] for asked in company.requests} == {("CONNECT", site.host)}


@pytest.mark.parametrize("password", ["a/b", "12/b", "a?b#c", "a@b"])
def test_the_company_proxy_is_used_whatever_its_password(make_executor, pages, site, password):
    with web.serve(pages, handler=CompanyProxy) as company:
        policy = web.allowing(site, proxy=f"http://user:{password}@{company.host}")
        policy["network"]["allow_private"].append("::1")
        lines(make_executor(policy=policy), f'print(get("{site.url}/"))')
        assert site.connections == 0
        (fields,) = [fields for *_, fields in company.requests]
    sent = base64.b64decode(fields["Proxy-Authorization"].removeprefix("Basic "))
    assert sent.decode() == f"user:{password}"
