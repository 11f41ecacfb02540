"""Audit logs for tests: one made by the real writer, or by following docs/audit.md."""

import hashlib
import hmac
import json
import os
import subprocess
import uuid
from datetime import datetime, timedelta, timezone
from pathlib import Path

START = datetime(2026, 3, 1, tzinfo=timezone.utc)
OK = {"status": "ok", "exit_code": 0, "usage": {"wall_ms": 1.5}}


def read(*paths):
    return [json.loads(line) for path in paths for line in Path(path).read_bytes().splitlines()]


def family(log):
    """The log's files by our own rotation, oldest first."""
    return [*sorted(log.parent.glob(log.name + "-*")), log]


def record(seconds=0.0, code=None, **fields):
    digest = hashlib.sha256((code or str(uuid.uuid4())).encode()).hexdigest()
    stamp = (START + timedelta(seconds=seconds)).isoformat(timespec="milliseconds")
    return {
        "v": 1,
        "request_id": str(uuid.uuid4()),
        "timestamp": stamp.replace("+00:00", "Z"),
        "tenant": None,
        "agent_id": None,
        "session_id": None,
        "language": "python",
        "code_hash": digest[:16],
        "code_sha256": digest,
        "status": "ok",
        "exit_code": 0,
        "duration_ms": 10,
        "stdout_bytes": 0,
        "stderr_bytes": 0,
        "error": None,
        "validator_violations": [],
        "denials": [],
    } | fields


def link(covered, key=None):
    digest = hashlib.blake2b(covered, digest_size=32).digest()
    return (hmac.digest(key, digest, "sha256") if key else digest).hex()


def rehash(line, key=None):
    """What a forger can do: mend a line's own hash."""
    covered = line[: line.rindex(b',"hash":"')]
    return covered + b',"hash":"%s"}}' % link(covered, key).encode()


def chained(records, key=None):
    previous = "0" * 64
    for seq, fields in enumerate(records, 1):
        chain = {"seq": seq} | ({"file_start": True} if seq == 1 else {})
        chain |= {"alg": "hmac-sha256" if key else "blake2b-256", "prev": previous, "hash": ""}
        line = rehash(json.dumps(fields | {"chain": chain}, separators=(",", ":")).encode(), key)
        previous = line[-67:-3].decode()
        yield line


def save(path, lines):
    path.write_bytes(b"".join(line + b"\n" for line in lines))
    return path


class Writer:
    """tests/helpers/audit_writer.c. Each call returns "ok", the error, or "" if it died."""

    def __init__(self, sink, *, prefix=(), stdout=None, env=None, **audit_keys):
        program = Path(os.environ["FUMEHOOD_BINARY"]).parent / "helpers" / "audit_writer"
        settings = [f"audit.{key}={value}" for key, value in {"sink": sink, **audit_keys}.items()]
        self.process = subprocess.Popen(
            [*prefix, program, *settings],
            stdin=subprocess.PIPE,
            stdout=stdout,
            stderr=subprocess.PIPE,
            env=os.environ | (env or {}),
            text=True,
        )
        self.opened = self.answer()

    def answer(self):
        return self.process.stderr.readline().strip()

    def tell(self, **command):
        print(json.dumps(command), file=self.process.stdin, flush=True)

    def ask(self, **command):
        self.tell(**command)
        return self.answer()

    def begin(self, request_id, **fields):
        return self.ask(begin=request_id, **fields)

    def finish(self, request_id, result=None, **fields):
        return self.ask(finish=request_id, result=OK | (result or {}), **fields)

    def write(self, count=1, **fields):
        assert self.ask(repeat=count, **({"result": OK} | fields)) == "ok"

    def awaited(self):
        """The answers to what was left pending, in the order in which they came."""
        return [tuple(each.split(": ", 1)) for each in self.ask(**{"await": True}).split("; ")]

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        complaints = self.process.communicate(timeout=30)[1]
        assert not complaints, complaints


def write(log, count=1, **audit_keys):
    with Writer(log, **audit_keys) as writer:
        assert writer.opened == "ok"
        writer.write(count)
    return log
