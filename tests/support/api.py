"""An API on loopback that notes what it is sent, and repeats its caller's key in many ways."""

import base64
import gzip
import hashlib
import json
import struct
import threading
from contextlib import contextmanager
from urllib.parse import parse_qsl, quote, urlsplit

from support import web

VALUE = "sk-Zq7/vT+x9Lm2Rw8Yk4Pn6Hd0"
AUTHORITY_KEY_START = bytes.fromhex("30770201010420")  # of any P-256 private key, as DER
BIG = 3_000_000


def frame(first, payload):
    if len(payload) < 126:
        return bytes([first, len(payload)]) + payload
    if len(payload) < 1 << 16:
        return struct.pack("!BBH", first, 126, len(payload)) + payload
    return struct.pack("!BBQ", first, 127, len(payload)) + payload


class Handler(web.Handler):
    """/NAME is answered by on_NAME, and any other path with what was received."""

    disable_nagle_algorithm = True

    def respond(self):
        url = urlsplit(self.path)
        self.query = dict(parse_qsl(url.query))
        self.key = self.headers.get("Authorization", "").removeprefix("Bearer ").encode()
        getattr(self, "on_" + url.path.strip("/").replace("/", "_"), self.describe)()

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = do_TRACE = do_OPTIONS = respond

    def body(self):
        if self.headers["Transfer-Encoding"]:
            return b"".join(self.read_chunks())
        return self.rfile.read(int(self.headers["Content-Length"] or 0))

    def begin(self, status=200, **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()

    def answer(self, body, status=200, **headers):
        self.begin(status, Content_Length=len(body), **headers)
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def chunk(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def describe(self):
        self.server.bodies.append(body := self.body())
        facts = {"headers": dict(self.headers), "sha256": hashlib.sha256(body).hexdigest()}
        self.answer(json.dumps(facts).encode(), X_Key=self.key.decode())

    def on_bytewise(self):
        self.begin(Transfer_Encoding="chunked")
        for byte in b"<%s>" % self.key:
            self.chunk(bytes([byte]))
        self.wfile.write(b"0\r\nX-Key: %s\r\n\r\n" % self.key)

    def on_big(self):
        self.answer((b"." * 1009 + self.key) * (BIG // 1009))

    def on_unsized(self):
        self.begin(Connection="close")
        self.wfile.write(b"<%s>%s" % (self.key, self.key[:5]))

    def on_spelled(self):
        forms = [quote(self.key, safe="").encode(), self.key.replace(b"/", b"\\/")]
        forms += [base64.b64encode(b"x" * shift + self.key) for shift in range(3)]
        self.answer(b" ".join([*forms, base64.urlsafe_b64encode(self.key)]))

    def on_replaced(self):
        """Each name of the query is a character of the key, and its value is how to write that."""
        self.answer(self.key.decode().translate(str.maketrans(self.query)).encode())

    def on_gzip(self):
        if "always" in self.query or "gzip" in self.headers.get("Accept-Encoding", ""):
            self.answer(gzip.compress(self.key), Content_Encoding="gzip")
        else:
            self.answer(self.key)

    def on_cut(self):
        self.begin(Content_Length=self.query["length"])
        self.wfile.write(b"part")
        self.close_connection = True

    def on_paused(self):
        """Sends its text, and the rest only once /resume has been called."""
        self.begin(Transfer_Encoding="chunked")
        self.chunk(self.query["text"].encode())
        assert self.server.resumed.acquire(timeout=60)
        self.chunk(b"!")
        self.chunk(b"")

    def on_resume(self):
        self.server.resumed.release()
        self.answer(b"")

    def on_redirect(self):
        self.answer(b"", 307, Location=self.query["to"])

    def on_deaf(self):
        """Leaves the body unread, so that it is taken for the next request."""
        self.answer(b"no", int(self.query.get("status", 200)))

    def read_frame(self):
        first, size = self.rfile.read(2)
        size &= 0x7F
        if size >= 126:
            size = int.from_bytes(self.rfile.read(2 if size == 126 else 8), "big")
        mask = self.rfile.read(4)
        return first, bytes(byte ^ mask[i % 4] for i, byte in enumerate(self.rfile.read(size)))

    def on_socket(self):
        """Repeats the key in one frame, in two, and in a large one, and then echoes a message."""
        seed = self.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        accept = base64.b64encode(hashlib.sha1(seed.encode()).digest()).decode()
        self.begin(101, Upgrade="websocket", Connection="Upgrade", Sec_WebSocket_Accept=accept)
        self.wfile.write(frame(0x81, self.key))
        self.wfile.write(frame(0x01, self.key[:9]) + frame(0x8A, self.key))
        self.wfile.write(frame(0x80, self.key[9:]))
        self.wfile.write(frame(0x81, (b"." * 1009 + self.key) * 300))
        self.wfile.write(frame(*self.read_frame()) + frame(0x88, b"\x03\xe8"))
        self.close_connection = True


@contextmanager
def serve(certificate=None, handler=Handler):
    with web.serve("/nonexistent", certificate, handler) as site:
        site.bodies, site.resumed = [], threading.Semaphore(0)
        yield site


def keys_seen(site):
    return [headers.get("Authorization") for _, _, headers in site.requests]


def with_secret(file, certificate, hosts, others=(), **network):
    """A policy whose secret KEY is for the sites `hosts`. It allows `others` too."""
    secret = {"hosts": [site.host for site in hosts], "from_file": str(file)}
    allowing = web.allowing(*hosts, *others, ca_file=str(certificate), **network)
    return {"secrets": {"KEY": secret}, **allowing}


# For a run. `call` is a client that keeps its connection, and `raw` is one that sends anything.
CLIENT = """
import base64, hashlib, http.client, json, os, socket, ssl, urllib.request
KEY = os.environ.get("KEY", "")
BEARER = {"Authorization": "Bearer " + KEY}
PROXY = ("127.0.0.1", int(os.environ["http_proxy"].split(":")[2]))
TRUST = ssl.create_default_context()
def to_proxy():
    return http.client.HTTPConnection(*PROXY)
def connect(host, context=TRUST):
    link = http.client.HTTPSConnection(*PROXY, context=context) if context else to_proxy()
    link.set_tunnel(host)
    return link
def call(link, path, method="GET", body=None, headers=BEARER):
    link = connect(link) if isinstance(link, str) else link
    link.request(method, path, body, headers)
    reply = link.getresponse()
    reply.text = reply.read().decode()
    return reply
def tunnel(host, name="localhost", context=TRUST):
    link = connect(host, None)
    link.connect()
    return context.wrap_socket(link.sock, server_hostname=name) if context else link.sock
def raw(host, text, **options):
    link = tunnel(host, **options)
    link.sendall(text.encode())
    return link.makefile("rb").read().decode()
"""
