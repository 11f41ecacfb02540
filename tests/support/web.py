"""Web servers on loopback, for the tests of the network and of packages."""

import json
import ssl
import subprocess
import threading
from contextlib import contextmanager
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


class Handler(SimpleHTTPRequestHandler):
    """Serves the server's folder, and answers a POST with its body."""

    protocol_version = "HTTP/1.1"

    def __init__(self, request, address, server):
        super().__init__(request, address, server, directory=server.folder)

    def parse_request(self):
        parsed = super().parse_request()
        if parsed:
            self.server.requests.append((self.command, self.path, dict(self.headers)))
        return parsed

    def read_chunks(self):
        while size := int(self.rfile.readline(), 16):
            yield self.rfile.read(size + 2)[:-2]
        self.rfile.readline()

    def do_POST(self):
        length = self.headers["Content-Length"]
        body = self.rfile.read(int(length)) if length else b"".join(self.read_chunks())
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Site(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, folder, certificate, handler):
        super().__init__(("127.0.0.1", 0), handler)
        self.folder = str(folder)
        self.requests = []
        self.connections = 0
        self.host = f"localhost:{self.server_port}"
        self.url = f"{'https' if certificate else 'http'}://{self.host}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate, certificate.with_name("key.pem"))
            self.socket = context.wrap_socket(
                self.socket, server_side=True, do_handshake_on_connect=False
            )

    def verify_request(self, *_):
        self.connections += 1
        return True

    def handle_error(self, *_):
        pass  # tests cut connections on purpose


@contextmanager
def serve(folder, certificate=None, handler=Handler):
    with Site(folder, certificate, handler) as site:
        threading.Thread(target=site.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield site
        finally:
            site.shutdown()


def openssl(folder, command):
    subprocess.run(["openssl", *command.split()], cwd=folder, check=True, capture_output=True)


def make_certificate(folder, name="localhost"):
    """A certificate for `name` that is its own authority. Its key is key.pem beside it."""
    openssl(
        folder,
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 "
        f"-subj /CN={name} -addext subjectAltName=DNS:{name} -keyout key.pem "
        "-addext keyUsage=digitalSignature,keyCertSign -out certificate.pem",
    )
    return Path(folder, "certificate.pem")


def issue(folder, authority, name="DNS:localhost", days=2):
    """A certificate in a new `folder`, signed by one that make_certificate() made."""
    folder.mkdir()
    openssl(
        folder,
        f"req -new -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=leaf "
        f"-addext subjectAltName={name} -keyout key.pem -out request.pem",
    )
    openssl(
        folder,
        f"x509 -req -in request.pem -copy_extensions copy -days {days} -CA {authority} "
        f"-CAkey {authority.with_name('key.pem')} -out certificate.pem",
    )
    return folder / "certificate.pem"


def allowing(*sites, **network):
    """The policy that lets a run reach these sites."""
    hosts = [site.host for site in sites]
    return {"network": {"allow": hosts, "allow_private": ["127.0.0.1"], **network}}


def read_record(audit_log):
    return json.loads(Path(audit_log).read_text().splitlines()[-1])


def destinations(audit_log):
    """What the last record of the log says of the network, by host and reason."""
    return {(row["host"], row["reason"]): row for row in read_record(audit_log)["network"] or []}


def proxies_of(pid):
    found = []
    for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
        try:
            if Path(f"/proc/{child}/comm").read_text() == "fumehood-proxy\n":
                found.append(int(child))
        except (FileNotFoundError, ProcessLookupError):
            pass
    return found
