"""Where a secret's value goes, and where it does not."""

import base64
import hashlib

import pytest

from support import api, web

BEARER = f"Bearer {api.VALUE}"


def reasons(log):
    return {reason for _, reason in web.destinations(log)}


def test_every_request_of_a_connection_gets_the_value(ask, sites, log):
    assert ask("link = connect(API)\n[call(link, '/').status for _ in range(3)]") == [200] * 3
    assert api.keys_seen(sites.api) == [BEARER] * 3
    assert sites.api.connections == 1
    (row,) = web.read_record(log)["network"]
    assert (row["port"], row["secrets"]) == (sites.api.server_port, ["KEY"])
    assert api.VALUE not in log.read_text()


def test_a_request_without_the_placeholder_gets_none(ask, sites, log):
    assert ask("call(API, '/', headers={}).status") == 200
    assert api.VALUE not in str(sites.api.requests)
    assert "secrets" not in web.read_record(log)["network"][0]


def test_only_headers_get_it(ask, sites):
    ask("call(API, f'/{KEY}?k={KEY}', 'POST', KEY, {'X-A': f'{KEY},{KEY}', 'Referer': KEY}).status")
    ((_, path, headers),) = sites.api.requests
    assert headers["X-A"] == f"{api.VALUE},{api.VALUE}"
    assert path.count("placeholder") == 2
    assert "placeholder" in headers["Referer"] and b"placeholder" in sites.api.bodies[0]


def test_no_header_gets_it_that_is_a_path_or_is_stored_or_sent_back(ask, sites):
    names = "User-Agent Origin Access-Control-Request-Headers Content-Type X_Original_URL".split()
    ask(f"call(API, '/', headers=BEARER | dict.fromkeys({names}, KEY)).status")
    ((_, _, headers),) = sites.api.requests
    assert [name for name in headers if api.VALUE in headers[name]] == ["Authorization"]


def test_a_body_that_is_left_unread_does_not_take_in_the_next_head(ask, sites):
    ask(r"""
link = connect(API)
call(link, "/deaf", "POST", "POST /store HTTP/1.1\r\nContent-Length: 120\r\n\r\n")
call(link, "/", headers=BEARER | {"X-Filling": "." * 120}).status
""")
    assert [path for _, path, _ in sites.api.requests] == ["/deaf", "/"]
    assert sites.api.bodies == [b""]


def test_a_connection_is_kept_after_the_usual_bodies(ask, sites):
    bodies = [b'{"a": 1}', b"a=1&b=2", b"\n <a/>", b"\x1f\x8b\x08", b"--part\r\n", b"0032want "]
    ask(f"link = connect(API)\n[call(link, '/', 'POST', body).status for body in {bodies}]")
    assert (sites.api.bodies, sites.api.connections) == (bodies, 1)


@pytest.mark.parametrize("form", ["u:{}", "{}:", "user:{}"])
def test_basic_credentials_go_and_come_back(ask, sites, form):
    assert ask(f"""
sent = "Basic " + base64.b64encode({form!r}.format(KEY).encode()).decode()
call(API, "/", headers={{"Authorization": sent}}).getheader("X-Key") == sent
""")
    filled = base64.b64encode(form.format(api.VALUE).encode()).decode()
    assert api.keys_seen(sites.api) == [f"Basic {filled}"]


def test_of_long_credentials_only_the_value_is_searched_for(ask, sites):
    """To search for all of them would let a run spend the proxy's time without limit."""
    repeated = ask("""
sent = "Basic " + base64.b64encode(bytes(30_000) + KEY.encode()).decode()
call(API, "/", headers={"Authorization": sent}).getheader("X-Key")
""")
    assert repeated == "Basic " + "A" * 40_000 + "KEY"
    assert base64.b64encode(api.VALUE.encode()).decode() in api.keys_seen(sites.api)[0]


def test_another_host_is_not_decrypted_and_gets_the_placeholder(ask, sites):
    real = "ssl.create_default_context(cafile='real.pem')"
    assert ask(f"call(connect(OTHER, {real}), '/').getheader('X-Key')") == "KEY"
    assert "placeholder" in api.keys_seen(sites.other)[0]


def test_a_host_with_only_a_rule_gets_the_placeholder(ask, sites):
    assert ask("call(RULED, '/v1/a').status") == 200
    assert "placeholder" in api.keys_seen(sites.ruled)[0]


def test_a_redirect_carries_only_the_placeholder(ask, sites):
    ask("""
request = urllib.request.Request(f"https://{API}/redirect?to=https://{RULED}/v1/a", None, BEARER)
urllib.request.urlopen(request, context=TRUST).status
""")
    assert api.keys_seen(sites.api) == [BEARER]
    assert "placeholder" in api.keys_seen(sites.ruled)[0]


def test_plain_http_gets_it_at_a_private_address(ask, sites):
    assert ask("""
direct = urllib.request.urlopen(urllib.request.Request(f"http://{PLAIN}/", None, BEARER))
direct.headers["X-Key"], call(connect(PLAIN, None), "/").getheader("X-Key")
""") == ("KEY", "KEY")
    assert api.keys_seen(sites.plain) == [BEARER] * 2


@pytest.mark.parametrize("host", ["FORGED", "OTHER.replace('localhost', '127.0.0.1')"])
def test_a_server_with_a_wrong_certificate_gets_nothing(ask, sites, log, host):
    assert ask(f"call({host}, '/').status") == 502
    assert sites.forged.requests == sites.other.requests == []
    assert reasons(log) == {"bad_certificate"}
    assert "network.ca_file" in ask.result.denials[0].hint


def test_a_server_without_tls_gets_nothing(ask, sites, log):
    assert ask("call(PLAIN, '/').status") == 502
    assert sites.plain.requests == []
    assert reasons(log) == {"tls_failed"}


@pytest.mark.parametrize(
    ("head", "reason"),
    [
        ("GET / HTTP/1.1\nHost: other.example", "wrong_name"),
        ("GET / HTTP/1.1\nHost: localhost:1", "wrong_name"),
        ("GET / HTTP/1.1\nHost: localhost\nHost: other.example", "unreadable"),
        ("GET https://other.example/ HTTP/1.1\nHost: localhost", "malformed"),
        ("TRACE / HTTP/1.1\nHost: localhost", "unreadable"),
        ("POST / HTTP/1.1\nContent-Length: 1\nTransfer-Encoding: chunked", "unreadable"),
        ("POST / HTTP/1.1\nContent-Length: 1\nContent-Length: 2", "unreadable"),
        ("POST / HTTP/1.1\nTransfer-Encoding : chunked", "unreadable"),
        ("GET / HTTP/1.1\nX: a\n b", "unreadable"),
        ("PRI * HTTP/2.0", "unreadable"),
    ],
)
def test_a_second_request_is_checked_like_the_first(ask, sites, log, head, reason):
    text = f"GET /first HTTP/1.1\nHost: localhost\n\n{head}\n\n".replace("\n", "\r\n")
    replies = ask(f"raw(API, {text!r})")
    assert replies.startswith("HTTP/1.1 200") and "fumehood: " in replies
    assert [path for _, path, _ in sites.api.requests] == ["/first"]
    assert reason in reasons(log)


def test_no_header_can_choose_another_site_or_another_length(ask, sites):
    ask("""
headers = {"X-Forwarded-Host": "a", "Content_Length": "9", "Connection": "Content-Length"}
call(API, "/", "POST", "a=b", headers | {"Upgrade": "h2c"}).status
""")
    assert set(sites.api.requests[0][2]) == {"Host", "Accept-Encoding", "Content-Length"}
    assert sites.api.bodies == [b"a=b"]


@pytest.mark.parametrize(
    ("setup", "name", "reason"),
    [
        ("context.check_hostname = False", "other.example", "wrong_name"),
        ("context.set_alpn_protocols(['h2'])", "localhost", "unreadable"),
        (
            "context = ssl.create_default_context(cafile='real.pem')",
            "localhost",
            "authority_refused",
        ),
    ],
)
def test_a_handshake_that_cannot_go_on_says_why(ask, session, log, setup, name, reason):
    failed = ask(f"""
context = ssl.create_default_context()
{setup}
plain = tunnel(API, context=None)
link = context.wrap_socket(plain.dup(), server_hostname={name!r}, do_handshake_on_connect=False)
try: failed = link.do_handshake()
except ssl.SSLError: failed = True
plain.makefile("rb").read()
failed
""")
    assert failed and reasons(log) == {reason}


def test_a_client_that_prefers_http_2_gets_http_1(ask):
    assert (
        ask("""
context = ssl.create_default_context()
context.set_alpn_protocols(["h2", "http/1.1"])
context.verify_flags |= ssl.VERIFY_X509_STRICT
tunnel(API, context=context).selected_alpn_protocol()
""")
        == "http/1.1"
    )


@pytest.mark.parametrize("body", ["data", "iter([data[:7], data[7:]])"])
def test_a_large_upload_arrives_whole(ask, body):
    digest = ask(f"""
data = bytes(range(256)) * 40_000
json.loads(call(API, "/", "PUT", {body}).text)["sha256"]
""")
    assert digest == hashlib.sha256(bytes(range(256)) * 40_000).hexdigest()


def test_a_client_may_wait_for_leave_to_send(ask, sites):
    assert ask(r"""
link = tunnel(API)
link.sendall(b"PUT / HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n")
replies = link.makefile("rb")
first = replies.readline() + replies.readline()
link.sendall(b"hi")
first, replies.readline()
""") == (b"HTTP/1.1 100 Continue\r\n\r\n", b"HTTP/1.1 200 OK\r\n")
    assert sites.api.bodies == [b"hi"]
