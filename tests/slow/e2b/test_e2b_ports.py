import json

import httpx
import pytest
from websockets.sync.client import connect

from support.e2b_clients import make_service, web_options
from support.service import wait_for

TOKEN = "E2B-Traffic-Access-Token"
SERVER = r"""
import base64, hashlib, http.server, json

RAW = {
    "/twice": b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\nX-Accel-Redirect: /x\r\n\r\na"
    b"HTTP/1.1 200 OK\r\nContent-Length: 8\r\n\r\nsmuggled",
    "/chunks": b"HTTP/1.1 103 Early\r\n\r\nHTTP/1.1 200 OK\r\n"
    b"Transfer-Encoding: chunked\r\n\r\n1\r\na\r\n1\r\nb\r\n0\r\n\r\n",
    "/until-close": b"HTTP/1.0 404 No\nX-A: 1\n\nall of it",
    "/short": b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nabc",
    "/cookies": b"HTTP/1.1 200 OK\r\nSet-Cookie: domain=1;  dOmain =sandboxes.invalid; Path=/\r\n"
    b"Alt-Svc: clear\r\nClear-Site-Data: *\r\nStrict-Transport-Security: max-age=0\r\n\r\n",
    "/garbage": b"hello\r\n\r\n",
    "/switch": b"HTTP/1.1 101 Switching\r\nUpgrade: x\r\n\r\n",
}

class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path in RAW:
            self.wfile.write(RAW[self.path])
        elif key := self.headers["Sec-WebSocket-Key"]:
            digest = hashlib.sha1((key + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11").encode()).digest()
            self.wfile.write(b"HTTP/1.1 101 X\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
                             b"Sec-WebSocket-Accept: " + base64.b64encode(digest) + b"\r\n\r\n")
            while head := self.rfile.read(6):
                masked = self.rfile.read(head[1] & 127)
                text = bytes(c ^ head[2 + i % 4] for i, c in enumerate(masked))
                self.wfile.write(bytes([head[0], len(text)]) + text)
                if head[0] == 0x88:
                    break
        else:
            self.answer(json.dumps({"path": self.path, **self.headers}).encode())

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        while self.headers["Transfer-Encoding"] and (size := int(self.rfile.readline(), 16)):
            body += self.rfile.read(size + 2)[:-2]
        self.answer(body)

    def answer(self, body):
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass

server = http.server.ThreadingHTTPServer(("", 8000), Handler)
__import__("threading").Thread(target=server.serve_forever).start()
"""


def serve(box, service):
    assert box.run_code(SERVER).error is None
    headers = {"Host": box.get_host(8000), TOKEN: box.traffic_access_token}
    return httpx.Client(base_url=service.url, headers=headers, **web_options)


def test_a_port_is_reached_by_its_host(box, service):
    with serve(box, service) as client:
        seen = client.get("/v1/sessions?a=%20", headers={"Authorization": "Bearer mine"}).json()
        assert (seen["path"], seen["Host"]) == ("/v1/sessions?a=%20", box.get_host(8000))
        assert seen["Authorization"] == "Bearer mine"
        assert box.traffic_access_token not in json.dumps(seen)
        body = bytes(range(256)) * 20_000
        assert client.post("/", content=body).content == body
        assert client.post("/", content=iter([body, b"end"])).content == body + b"end"
        closed = client.get("/", headers={"Host": box.get_host(8001)})
        assert (closed.status_code, "port is not open" in closed.text) == (502, True)


def test_a_websocket(sync_box, service):
    serve(sync_box, service).close()
    url, headers = f"ws://{sync_box.get_host(8000)}/", {TOKEN: sync_box.traffic_access_token}
    with connect(url, sock=service.connect(), additional_headers=headers) as socket:
        for text in ("one", "twö"):
            socket.send(text)
            assert socket.recv(60) == text


def test_a_hostile_server_gets_one_well_formed_reply(sync_box, service):
    with serve(sync_box, service) as client:
        twice = client.get("/twice")
        assert (twice.text, "X-Accel-Redirect" in twice.headers) == ("a", False)
        assert client.get("/chunks").text == "ab"
        old = client.get("/until-close")
        assert (old.status_code, old.headers["X-A"], old.text) == (404, "1", "all of it")
        assert client.get("/garbage").status_code == client.get("/switch").status_code == 502
        with pytest.raises(httpx.TransportError):
            client.get("/short")


def test_a_hostile_server_is_sent_no_token_of_ours(sync_box, service):
    key, access = service.tokens["acme"], sync_box._envd_access_token
    ours = {"X-API-Key": key, "Authorization": f"Bearer {key}", "X-Access-Token": access}
    its_own = dict.fromkeys(ours, "for the server inside")
    with serve(sync_box, service) as client:
        assert not ours.keys() & client.get("/", headers=ours).json().keys()
        assert its_own.items() <= client.get("/", headers=its_own).json().items()


def test_a_hostile_server_speaks_only_for_its_own_host(sync_box, service):
    by_headers = {
        "Host": "api.sandboxes.invalid",
        "E2b-Sandbox-Id": sync_box.sandbox_id,
        "E2b-Sandbox-Port": "8000",
    }
    with serve(sync_box, service) as client:
        own, shared = (client.get("/cookies", headers=each) for each in ({}, by_headers))
    assert own.headers["Set-Cookie"] == "domain=1; Path=/"
    assert (shared.status_code, "Set-Cookie" in shared.headers) == (200, False)
    for reply in (own, shared):
        assert not {"alt-svc", "clear-site-data", "strict-transport-security"} & set(reply.headers)
        assert {TOKEN, "E2b-Sandbox-Id"} <= set(reply.headers["Vary"].split(", "))


def test_a_port_needs_its_own_token(sync_sdk, service):
    box, other = sync_sdk.create(), sync_sdk.create()
    with serve(box, service) as client:
        assert client.get("/").status_code == 200
        for wrong in (
            "",
            other.traffic_access_token,
            box._envd_access_token,
            service.tokens["acme"],
        ):
            assert client.get("/", headers={TOKEN: wrong}).status_code == 403
        theirs = {"Host": other.get_host(8000), TOKEN: other.traffic_access_token}
        assert client.get("/", headers=theirs).status_code == 502
        ours = {"Host": box.get_host(service.port)}
        assert "port is not open" in client.get("/healthz", headers=ours).text
    asking = sync_sdk.create(network={"allow_public_traffic": True})
    assert asking.get_info().network["allow_public_traffic"] is False
    with serve(asking, service) as client:
        assert client.get("/", headers={TOKEN: ""}).status_code == 403


def test_the_operator_can_make_ports_public(binary, level, tmp_path, point_at, sync_sdk):
    settings = {"e2b": "yes", "e2b_public_ports": True}
    config = {
        "isolation": level,
        "server": settings,
        "sessions": {"idle": "1s"},
        "tenants": {"acme": {}},
    }
    with make_service(binary, tmp_path, config, args=[]) as service:
        point_at(service)
        public = sync_sdk.create(network={"mask_request_host": "localhost:${PORT}"})
        private = sync_sdk.create(network={"allow_public_traffic": False})
        with serve(public, service) as client:
            assert client.get("/", headers={TOKEN: ""}).json()["Host"] == "localhost:8000"
            assert (
                client.get("/health", headers={"Host": public.get_host(49983)}).status_code == 401
            )
        with serve(private, service) as client:
            assert client.get("/", headers={TOKEN: ""}).status_code == 403
        idle = service.request("POST /v1/sessions").json["session_id"]
        wait_for(lambda: any(each["session_id"] == idle for each in service.records()), "idleness")
        assert public.is_running()
