"""The mixed work of the soak and the chaos drill. Each piece checks its answer, and tidies up.

Whatever a piece has a sandbox do also appends to a file in `marks`, to show how often it was done.
"""

from __future__ import annotations

import http.client
import json
import secrets
import ssl
import struct
import subprocess
import threading
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import fumehood

TENANTS = ("keeper", "reviewer", "online")
SESSION_NAME = "mixed-session"  # of a session's interpreter, among the host's processes
SLEEPERS = 2
KEY = f"sk-{secrets.token_hex(20)}"
MAKE_PAIR = (
    "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost "
    "-addext subjectAltName=DNS:localhost -keyout key.pem -out cert.pem"
)
FILL = """
import ctypes
ctypes.CDLL(None).prctl(15, b"{name}")
number, ballast = {number}, b"x" * 2_000_000
size = open("kept", "w").write("{number}")
"""
RECALL = "print(number == int(open('kept').read()) and ballast.count(b'x') == 2_000_000, number)"
WITH_SECRET = """
import http.client, os
link = http.client.HTTPSConnection(os.environ["https_proxy"][7:])
link.set_tunnel("localhost:{port}")
link.request("GET", "/{mark}", headers={{"Authorization": os.environ["KEY"]}})
print(link.getresponse().read().decode().replace(os.environ["KEY"], "placeholder"))
"""
DIRECT = """
import socket
with socket.create_connection(("127.0.0.1", {port})) as peer:
    peer.sendall(b"GET /{mark} HTTP/1.0\\r\\nHost: 127.0.0.1:{port}\\r\\n\\r\\n")
    reply = peer.makefile("rb").read()
assert reply.endswith(b"None"), "the reply was cut short"
print(reply[reply.index(b"/{mark} ") :].decode())
"""


class DisturbedError(Exception):
    """The service said that the work had failed. That is right only if something was killed."""


class WrongAnswerError(Exception):
    """The service said that all was well, and it was not. That is never right."""


def expect(found: object, wanted: object) -> None:
    if found != wanted:
        raise WrongAnswerError(f"{found!r}, and not {wanted!r}")


def output(result: fumehood.Result | None) -> str:
    if result is None:
        raise WrongAnswerError("a process never ended")
    if result.state_lost or not result.ok:
        why = f"state lost, {result.warnings}" if result.state_lost else result.message
        raise DisturbedError(f"{result.status}: {why}")
    return result.stdout


class Site(ThreadingHTTPServer):
    marks: Path

    def handle_error(self, *_: object) -> None:
        """A proxy that is killed hangs up."""


class Handler(BaseHTTPRequestHandler):
    server: Site

    def do_GET(self) -> None:
        with open(self.server.marks / Path(self.path).name, "a") as mark:
            mark.write("x")
        key = self.headers["Authorization"]
        body = f"{self.path} {key == KEY} {key}".encode()
        self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))


@dataclass
class Stage:
    """What the work needs on the host: folders, a key, and two sites on loopback."""

    folder: Path
    marks: Path
    project: Path
    ports: list[int] = field(default_factory=list)

    def policies(self) -> dict[str, dict[str, object]]:
        secure, plain = f"localhost:{self.ports[0]}", f"127.0.0.1:{self.ports[1]}"
        marking: dict[str, object] = {"filesystem": {"write": [str(self.marks)]}}
        network = {"allow": [secure, plain], "allow_private": ["127.0.0.1"]}
        return {
            "keeper": marking,
            "reviewer": {**marking, "work_dir": str(self.project), "work_dir_mode": "review"},
            "online": {
                "network": {**network, "ca_file": str(self.folder / "cert.pem")},
                "secrets": {"KEY": {"hosts": [secure], "from_file": str(self.folder / "secret")}},
            },
        }


@contextmanager
def staging(folder: Path) -> Iterator[Stage]:
    stage = Stage(folder, folder / "marks", folder / "project")
    stage.marks.mkdir(parents=True)
    stage.project.mkdir()
    (stage.project / "README").write_text("as it was\n")
    (folder / "secret").write_text(KEY)
    subprocess.run(MAKE_PAIR.split(), cwd=folder, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "cert.pem", folder / "key.pem")
    with ExitStack() as stack:
        for is_secure in True, False:
            site = stack.enter_context(Site(("127.0.0.1", 0), Handler))
            site.marks = stage.marks
            if is_secure:
                site.socket = context.wrap_socket(
                    site.socket, server_side=True, do_handshake_on_connect=False
                )
            threading.Thread(target=site.serve_forever, args=(0.05,), daemon=True).start()
            stack.callback(site.shutdown)
            stage.ports.append(site.server_port)
        yield stage


def frames(stream: bytes) -> Iterator[Any]:
    while stream:
        end = 5 + struct.unpack(">I", stream[1:5])[0]
        yield json.loads(stream[5:end])
        stream = stream[end:]


class Mix:
    """A client of a server that has TENANTS, with the stage's policies, and E2B's protocol on."""

    def __init__(
        self, stage: Stage, url: str, tokens: Mapping[str, str], trust: ssl.SSLContext | None = None
    ) -> None:
        self.stage, self.url, self.tokens, self.trust = stage, url, tokens, trust
        self.keeper, self.reviewer, self.online = (
            fumehood.Executor(url=url, token=tokens[name], ssl_context=trust) for name in TENANTS
        )
        self.sleepers: deque[tuple[str, int]] = deque()
        self.pieces = [
            self.processes,
            self.secret,
            self.review,
            self.fork,
            self.e2b,
            self.direct,
            self.snapshot,
            self.pause,
        ]

    def do(self, number: int) -> None:
        self.pieces[number % len(self.pieces)](number)

    def marking(self, mark: str) -> str:
        return f"printf x >> {self.stage.marks / mark}"

    def step(self, session: fumehood.Session, mark: str, code: str) -> str:
        first = f"with open('{self.stage.marks / mark}', 'a') as mark: mark.write('x')"
        return output(session.run(f"{first}\n{code}", agent_id=mark))

    def fill(self, session: fumehood.Session, number: int) -> None:
        self.step(session, f"fill-{number}", FILL.format(name=SESSION_NAME, number=number))

    def recall(self, session: fumehood.Session, mark: str, number: int) -> None:
        expect(self.step(session, f"{mark}-{number}", RECALL), f"True {number}\n")

    def processes(self, number: int) -> None:
        with self.keeper.session(agent_id=f"process-{number}") as session:
            self.fill(session, number)
            session.start(["sleep", "600"])  # for the session's end to kill
            process = session.start(f"{self.marking(f'process-{number}')}; exec cat")
            shell, mark = session.shell(), f"shell-{number}"
            output(shell.run(f"{self.marking(mark)}; N={number}; sleep 600 &", agent_id=mark))
            try:
                process.write(f"{number}\n")
            except fumehood.InvalidRequestError:
                output(process.wait(60))  # says so if it was killed
                raise
            expect(output(shell.run("echo $N")), f"{number}\n")
            process.close_stdin()
            expect(output(process.wait(60)), f"{number}\n")

    def review(self, number: int) -> None:
        note, mark = self.stage.project / f"note-{number}", f"review-{number}"
        with self.reviewer.session() as session:
            self.step(session, mark, f"size = open('{note.name}', 'w').write('{mark}')")
        changes = session.changes()
        expect([(each.kind, each.path) for each in changes], [("added", note.name)])
        expect(f"\n+{mark}\n".encode() in changes.diff(), True)
        expect(note.exists(), False)
        if number // len(self.pieces) % 2:
            changes.apply()
            expect(note.read_text(), mark)
            note.unlink()
        else:
            changes.discard()
            expect(note.exists(), False)

    def fork(self, number: int) -> None:
        with self.keeper.session() as session:
            self.fill(session, number)
            one, other = session.fork(2)
            with one, other:
                self.step(one, f"spoil-{number}", "number = open('kept', 'w').write('0')")
                self.recall(other, "fork", number)
            self.recall(session, "parent", number)

    def snapshot(self, number: int) -> None:
        with self.keeper.session() as session:
            self.fill(session, number)
            snapshot = session.snapshot()
        with self.keeper.session(snapshot=snapshot) as later:
            self.keeper.delete_snapshot(snapshot)
            self.recall(later, "restored", number)

    def pause(self, number: int) -> None:
        """Wakes an earlier one, so that each lies on disk through whatever happens meanwhile."""
        session = self.keeper.session()
        self.fill(session, number)
        if lost := session.pause():
            session.close()
            raise DisturbedError(lost[0])
        self.sleepers.append((session.id, number))
        if len(self.sleepers) > SLEEPERS:
            self.wake()

    def wake(self) -> None:
        id, number = self.sleepers.popleft()
        try:
            session = self.keeper.session(id=id)
        except fumehood.NotFoundError as error:
            raise WrongAnswerError(f"the paused session {id} is lost") from error
        except fumehood.FumehoodError:  # attaching resumes nothing
            self.sleepers.append((id, number))
            raise
        with closing(session):
            self.recall(session, "woken", number)

    def fetch(self, code: str, port: int, mark: str, answer: str) -> None:
        result = self.online.run(code.format(port=port, mark=mark), agent_id=mark)
        expect(KEY in result.stdout + result.stderr, False)
        expect(output(result), f"/{mark} {answer}\n")

    def secret(self, number: int) -> None:
        self.fetch(WITH_SECRET, self.stage.ports[0], f"secret-{number}", "True placeholder")

    def direct(self, number: int) -> None:
        self.fetch(DIRECT, self.stage.ports[1], f"direct-{number}", "False None")

    def ask(self, line: str, body: bytes = b"", headers: Mapping[str, str] | None = None) -> bytes:
        """Plain HTTP to our own server. By default, it goes to E2B's control API."""
        host = urlsplit(self.url).netloc
        link = (
            http.client.HTTPSConnection(host, timeout=60, context=self.trust)
            if self.trust
            else http.client.HTTPConnection(host, timeout=60)
        )
        method, path = line.split()
        try:
            with closing(link):
                link.request(method, path, body, headers or {"X-API-Key": self.tokens["keeper"]})
                reply = link.getresponse()
                content = reply.read()
        except (ConnectionError, ssl.SSLError, http.client.HTTPException) as error:
            raise DisturbedError(f"no whole answer: {error!r}") from error
        if reply.status >= 300:
            raise DisturbedError(f"{reply.status}: {content.decode()}")
        return content

    def e2b(self, number: int) -> None:
        made = json.loads(self.ask("POST /v2/sandboxes", b'{"templateID": "base"}'))
        id, text = made["sandboxID"], str(number).encode()
        box = {"E2b-Sandbox-Id": id, "X-Access-Token": made["envdAccessToken"]}
        cells = {
            "Host": f"49999-{id}.sandboxes.invalid",
            "E2B-Traffic-Access-Token": made["trafficAccessToken"],
        }
        self.ask("POST /files?path=a", text, box)
        self.e2b_command(box, f"{self.marking(f'e2b-command-{number}')}; cp a b")
        expect(self.ask("GET /files?path=b", b"", box), text)
        mark = self.stage.marks / f"e2b-cell-{number}"
        code = f"with open('{mark}', 'a') as mark: mark.write('x')\nint(open('b').read()) + 1"
        reply = self.ask("POST /execute", json.dumps({"code": code}).encode(), box | cells)
        lines = [json.loads(line) for line in reply.splitlines()]
        if errors := [line for line in lines if line["type"] == "error"]:
            raise DisturbedError(f"{errors[0]['name']}: {errors[0]['value']}")
        expect([line["text"] for line in lines if line["type"] == "result"], [str(number + 1)])
        self.ask(f"DELETE /sandboxes/{id}")

    def e2b_command(self, box: Mapping[str, str], command: str) -> None:
        start = json.dumps({"process": {"cmd": "sh", "args": ["-c", command]}}).encode()
        body = struct.pack(">BI", 0, len(start)) + start
        *events, last = frames(self.ask("POST /process.Process/Start", body, box))
        if last or events[-1]["event"]["end"]["exitCode"]:
            raise DisturbedError(json.dumps(last or events[-1]))

    def tidy(self) -> None:
        """Wakes the sleepers, and removes what broken pieces have left, which must be whole."""
        while self.sleepers:
            self.wake()
        for snapshot in self.keeper.snapshots():
            with self.keeper.session(snapshot=snapshot) as session:
                expect(session.run("pass").ok, True)
            self.keeper.delete_snapshot(snapshot)
        for session in self.keeper.sessions() + self.reviewer.sessions():
            session.close()
        token = {"Authorization": f"Bearer {self.tokens['reviewer']}"}
        for each in json.loads(self.ask("GET /v1/changes", b"", token))["change_sets"]:
            with suppress(fumehood.NotFoundError):  # a set with no changes goes when it is read
                self.reviewer.changes(each["change_set"]).apply()
        for note in self.stage.project.glob("note-*"):
            expect(note.read_text() in ("", note.name.replace("note", "review")), True)
            note.unlink()
        expect([path.name for path in self.stage.project.iterdir()], ["README"])
