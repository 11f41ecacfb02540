"""A real `fumehood serve` on loopback, and plain HTTP to talk to it."""

import hashlib
import http.client
import json
import os
import re
import secrets
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import fumehood

DEPLOY = Path(__file__).resolve().parents[2] / "deploy"
PATIENCE_S = 60
SLEEP = "import time; print('started'); time.sleep(50)"


def wait_for(condition, what="the condition"):
    deadline = time.monotonic() + PATIENCE_S
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.01)
    return value


def sha256(token):
    return hashlib.sha256(token.encode()).hexdigest()


def reserve_port():
    """A socket that keeps its port from other tests, while letting one of our servers listen."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    return holder


def free_port():
    with reserve_port() as holder:
        return holder.getsockname()[1]


def descendants(pid):
    """Of a process that the test started."""
    family = [pid]
    for member in family:
        with suppress(OSError):
            for thread in os.listdir(f"/proc/{member}/task"):
                with open(f"/proc/{member}/task/{thread}/children") as children:
                    family += map(int, children.read().split())
    return family[1:]


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    def problem(self, status):
        """The detail of the problem document that this must be."""
        assert self.status == status, self.body
        assert self.headers["Content-Type"] == "application/problem+json"
        assert self.json.keys() == {"type", "title", "status", "detail"}
        assert self.json["status"] == status
        return self.json["detail"]


def read_reply(sock, method="POST"):
    response = http.client.HTTPResponse(sock, method=method)
    response.begin()
    return Reply(response.status, response.headers, response.read())


class Service:
    """`config` is the --config document. Tenants without a token_sha256 get one, in `tokens`.

    Without tenants, or with `unix`, it listens on a Unix socket, and otherwise on a loopback port.
    """

    def __init__(
        self,
        binary,
        folder,
        config=None,
        *,
        args=(),
        tokens=None,
        replica=False,
        env=None,
        unix=False,
        prefix=(),
    ):
        self.prefix = prefix
        self.binary, self.folder = binary, Path(folder)
        self.folder.mkdir(exist_ok=True)
        self.tokens = {} if tokens is None else tokens
        self.config_path = self.folder / "service.json"
        self.audit_path = self.folder / "audit" / "log.jsonl"
        self.configure({"tenants": {"acme": {}}} if config is None else config)
        self._holder = reserve_port() if "tenants" in self.config and not unix else None
        if self._holder:
            self.port = self._holder.getsockname()[1]
            self.address = f"127.0.0.1:{self.port}"
            self.url = f"http://{self.address}"
            if "tls_cert" in self.config.get("server", {}):
                self.url = f"https://localhost:{self.port}"
        else:
            self.socket_path = self.folder / "s"
            self.address = self.url = f"unix:{self.socket_path}"
        self.args = [*args, *(["--replica-address", self.address] if replica else [])]
        self.env = {**os.environ, **(env or {})}
        self.process = None
        self.trust = None  # an SSLContext, for a server with TLS

    def configure(self, config):
        self.config = json.loads(json.dumps({"audit": {"sink": str(self.audit_path)}, **config}))
        for name, tenant in self.config.get("tenants", {}).items():
            token = self.tokens.setdefault(name, secrets.token_urlsafe())
            tenant.setdefault("token_sha256", sha256(token))
        self.config_path.write_text(json.dumps(self.config, indent=1))

    def start(self):
        command = [self.binary, "serve", "--config", self.config_path, "--listen", self.address]
        with open(self.folder / "stderr", "w") as errors:
            self.process = subprocess.Popen(
                [*self.prefix, *command, *self.args],
                stdin=subprocess.DEVNULL,
                stderr=errors,
                env=self.env,
            )
        wait_for(lambda: "listening on" in self.log or self.process.poll() is not None, "start")
        assert self.process.poll() is None, self.log
        return self

    def stop(self):
        self.process.terminate()
        assert self.process.wait(PATIENCE_S) == 0, self.log

    def __enter__(self):
        return self.start()

    def __exit__(self, kind, *_):
        try:
            if self.process.returncode is None and kind is None:
                self.stop()
        finally:
            self.process.kill()
            self.process.wait()
            if self._holder:
                self._holder.close()

    @property
    def log(self):
        return (self.folder / "stderr").read_text(errors="replace")

    def wait_for_log(self, text, times=1):
        """A thread of the server's writes its log, so a line may come after the answer."""
        wait_for(lambda: self.log.count(text) >= times, f"{text!r} in the log")

    def records(self):
        return [json.loads(line) for line in self.audit_path.read_text().splitlines()]

    @property
    def options(self):
        """The arguments that make an executor or an adapter the tenant acme's."""
        return {"url": self.url, "token": self.tokens["acme"]}

    def executor(self, tenant="acme", kind=fumehood.Executor, **options):
        return kind(url=self.url, token=self.tokens.get(tenant), **options)

    def templates(self):
        """The list of modules that each template was started with, be it ready or not."""
        lists = set()
        for pid in descendants(self.process.pid):
            with suppress(OSError):
                arguments = Path(f"/proc/{pid}/cmdline").read_text().split("\0")
                if "template" in arguments:
                    lists.add("".join(arguments[arguments.index("template") + 2 :]))
        return lists

    def connect(self):
        if self._holder:
            sock = socket.create_connection(("127.0.0.1", self.port), PATIENCE_S)
            return self.trust.wrap_socket(sock, server_hostname="localhost") if self.trust else sock
        sock = socket.socket(socket.AF_UNIX)
        sock.settimeout(PATIENCE_S)
        sock.connect(str(self.socket_path))
        return sock

    def head(self, line, tenant="acme", headers=None):
        fields = {"Host": "test"}
        if tenant in self.tokens:
            fields["Authorization"] = f"Bearer {self.tokens[tenant]}"
        lines = [f"{name}: {value}" for name, value in (fields | (headers or {})).items()]
        return "\r\n".join([f"{line} HTTP/1.1", *lines, "", ""]).encode()

    def send(self, line, body=b"", tenant="acme", headers=None):
        """Sends a request, such as "POST /v1/run", and returns its connection."""
        if not isinstance(body, bytes):
            body = json.dumps(body).encode()
        sock = self.connect()
        sock.sendall(
            self.head(line, tenant, {"Content-Length": len(body), **(headers or {})}) + body
        )
        return sock

    def request(self, line, body=b"", tenant="acme", headers=None):
        with self.send(line, body, tenant, headers) as sock:
            return read_reply(sock, line.split()[0])

    def run(self, code, tenant="acme", **fields):
        return self.request("POST /v1/run", {"code": code, **fields}, tenant)

    def occupy(self, tenant="acme", path="/v1/run", **fields):
        """Starts a long run. Closing the connection that this returns ends it."""
        sock = self.send(f"POST {path}", {"code": SLEEP, "stream": True, **fields}, tenant)
        assert sock.recv(12, socket.MSG_PEEK) == b"HTTP/1.1 200"
        return sock

    def metrics(self):
        text = self.request("GET /metrics", tenant=None).body.decode()
        return {name: float(value) for name, value in re.findall(r"^([^#\n]+) (\S+)$", text, re.M)}

    def metric(self, name, **labels):
        pairs = ",".join(f'{label}="{value}"' for label, value in labels.items())
        return self.metrics()[f"{name}{{{pairs}}}" if labels else name]

    def await_metric(self, name, value, **labels):
        wait_for(lambda: self.metric(name, **labels) == value, f"{name} to be {value}")

    def warm_up(self, tenant="acme"):
        wait_for(lambda: self.run("pass", tenant).json["isolation"]["warm"], "a warm run")

    def reload(self):
        before = self.metric("fumehood_rotations_total")
        self.process.send_signal(signal.SIGHUP)
        wait_for(lambda: self.metric("fumehood_rotations_total") > before, "the reload")


@contextmanager
def serve_tenant(policy=None, *, unix=False, **quotas):
    """A Service with one tenant, for the client's and the adapters' remote mode."""
    config = {"tenants": {"acme": {"policy": policy or {}, **quotas}}}
    with (
        tempfile.TemporaryDirectory() as folder,
        Service(os.environ["FUMEHOOD_BINARY"], folder, config, unix=unix) as service,
    ):
        yield service


@contextmanager
def running(*command, **options):
    """Another server, for as long as a test needs it."""
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def is_listening(port):
    with socket.socket() as sock:
        return sock.connect_ex(("127.0.0.1", port)) == 0


def adapt(example, replacements):
    """The text of a file in deploy/, with its placeholders replaced."""
    text = (DEPLOY / example).read_text()
    for old, new in replacements.items():
        assert old in text, old
        text = text.replace(old, str(new))
    return text
