"""A reply that repeats a secret's value gives the run the placeholder."""

import base64
from urllib.parse import quote, urlencode

import pytest

from support import api, web


def test_in_headers_and_in_a_body_that_keeps_a_true_length(ask):
    assert ask("""
reply = call(API, "/")
seen = json.loads(reply.text)["headers"]["Authorization"]
seen, reply.getheader("X-Key"), int(reply.getheader("Content-Length")) - len(reply.text)
""") == ("Bearer KEY", "KEY", 0)


def test_across_chunks_and_not_in_a_trailer(ask):
    assert ask("call(API, '/bytewise').text") == "<KEY>"
    head = r"GET /bytewise HTTP/1.0\r\nAuthorization: {KEY}\r\n\r\n"
    assert ask(f"raw(API, f'{head}')").endswith("\r\n\r\n<KEY>")


def test_all_through_a_large_body_on_a_connection_that_goes_on(ask, sites):
    assert ask(f"""
link = connect(API)
call(link, "/big").text == ("." * 1009 + KEY) * {api.BIG // 1009}, call(link, "/").status
""") == (True, 200)
    assert sites.api.connections == 1


def test_a_body_that_ends_with_the_connection_loses_nothing(ask):
    assert ask("call(API, '/unsized').text") == f"<KEY>{api.VALUE[:5]}"


def test_a_head_request_keeps_its_length(ask):
    length, text = ask(
        "reply = call(API, '/big', 'HEAD')\nreply.headers['Content-Length'], reply.text"
    )
    assert int(length) > api.BIG and text == ""


def test_as_urls_json_and_base64_spell_it(ask):
    forms = ask("call(API, '/spelled').text").split()
    assert len(forms) == 6 and all("KEY" in form and len(form) < 10 for form in forms)
    assert base64.b64encode(api.VALUE.encode()[:9]).decode() not in "".join(forms)


def test_as_common_libraries_escape_it(make_executor, tmp_path, sites, certificate):
    (file := tmp_path / "key").write_text("Zq7/vT+x9Lm2&Rw8Yk4Pn6Hd0==")
    spellings = {
        "Go": {"&": r"\u0026"},
        "Gson": {"&": r"\u0026", "=": r"\u003d"},
        ".NET's JSON": {"&": r"\u0026", "+": r"\u002B"},
        ".NET's URLs": {"&": "%26", "+": "%2b", "=": "%3d", "/": "%2f"},
        "Python's URLs": {"&": "%26", "+": "%2B", "=": "%3D"},
    }
    paths = [f"/replaced?{urlencode(each)}" for each in spellings.values()]
    code = f"for path in {paths}: print(call({sites.api.host!r}, path).text == KEY)"
    result = make_executor(api.with_secret(file, certificate, [sites.api])).run(api.CLIENT + code)
    found = dict(zip(spellings, result.stdout.split(), strict=True))
    assert found == dict.fromkeys(spellings, "True")


def test_compression_is_not_asked_for_and_not_passed(ask, log):
    assert ask("call(API, '/gzip', headers=BEARER | {'Accept-Encoding': 'gzip'}).text") == "KEY"
    assert ask("call(API, '/gzip?always=1').status") == 502
    assert ("localhost", "bad_reply") in web.destinations(log)


@pytest.mark.parametrize("host", ["connect(API)", "connect(PLAIN, None)"])
@pytest.mark.parametrize("length", [100, api.BIG])
def test_a_part_does_not_pass_for_the_whole(ask, host, length):
    assert ask(f"""
try: outcome = call({host}, "/cut?length={length}").status
except (http.client.IncompleteRead, ConnectionError): outcome = "cut"
outcome
""") in (502, "cut")


def passed_before_the_pause(ask, text):
    first, whole = ask(f"""
link = connect(API)
link.request("GET", "/paused?text={quote(text)}")
reply = link.getresponse()
first = reply.read1()
call(API, "/resume")
first.decode(), (first + reply.read()).decode()
""")
    assert whole == text + "!"
    return first


@pytest.mark.parametrize("text", ["Hello", f"data: {api.VALUE[:9]}\n\n"])
def test_a_stream_is_not_held_up(ask, text):
    assert passed_before_the_pause(ask, text) == text


def test_what_is_held_back_does_not_tell_a_right_guess_from_a_wrong_one(ask):
    right, wrong = api.VALUE[:5], api.VALUE[:4] + "#"
    assert passed_before_the_pause(ask, f"try {right}") == "try "
    assert passed_before_the_pause(ask, f"try {wrong}") == "try "


def test_in_the_messages_of_a_websocket(ask, sites):
    messages = ask(r"""
link = tunnel(API)
fields = ["Host: localhost", "Upgrade: websocket", "Connection: Upgrade", "Sec-WebSocket-Key: a"]
fields += ["Sec-WebSocket-Extensions: permessage-deflate", "Authorization: " + KEY, "", ""]
link.sendall("\r\n".join(["GET /socket HTTP/1.1", *fields]).encode() + b"\x81\x82\0\0\0\0hi")
frames, messages, data = link.makefile("rb"), [], b""
while frames.readline().strip(): pass
while head := frames.read(2):
    width = {126: 2, 127: 8}.get(head[1])
    size = int.from_bytes(frames.read(width), "big") if width else head[1]
    if head[0] & 8:
        messages.append(frames.read(size))
    elif (data := data + frames.read(size), head[0] & 128)[1]:
        messages.append(data.replace(b"." * 1009, b""))
        data = b""
messages
""")
    assert messages == [b"KEY", b"KEY", b"KEY", b"KEY" * 300, b"hi", b"\x03\xe8"]
    assert "Sec-WebSocket-Extensions" not in sites.api.requests[0][2]
