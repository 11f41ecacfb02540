"""The service in a crowd, beside a flood, and at rest."""

from __future__ import annotations

import asyncio
import hashlib
import json
import os
import re
import secrets
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO
from urllib.request import ProxyHandler, build_opener

import fumehood
from bench.report import Row
from bench.timing import checked, medians, warm_up
from fumehood._engine import find_binary

MIB = 2**20
CLIENTS = 256
TENANTS = {
    "crowd": {"max_queued": CLIENTS},
    "metered": {"max_concurrent": 4, "max_queued": 64, "runs_per_minute": 600},
    "unmetered": {"max_concurrent": 4, "max_queued": 8},
}
# Sixteen connections that send again as soon as they are answered. A real flood comes from another
# machine, so this one gives way to the server's own work.
FLOOD = """
import asyncio, os, sys, fumehood
async def flood(executor):
    while True:
        try:
            await executor.run("print(1)")
        except fumehood.BusyError:
            pass
async def main():
    executor = fumehood.AsyncExecutor(url=sys.argv[1], token=input(), max_retry_wait=0)
    await asyncio.gather(*(flood(executor) for _ in range(16)))
os.nice(19)
asyncio.run(main())
"""


@dataclass
class Server:
    pid: int
    url: str
    tokens: dict[str, str]
    config: Path

    def reload(self, policies: Mapping[str, object]) -> None:
        """Gives tenants new policies, and waits until they are in force."""
        document = json.loads(self.config.read_text())
        for name, policy in policies.items():
            document["tenants"][name]["policy"] = policy
        self.config.write_text(json.dumps(document))
        before = self.rotations()
        os.kill(self.pid, signal.SIGHUP)
        while self.rotations() == before:
            time.sleep(0.01)

    def rotations(self) -> list[bytes]:
        with build_opener(ProxyHandler({})).open(f"{self.url}/metrics") as reply:
            return re.findall(rb"\nfumehood_rotations_total (\d+)", reply.read())

    def executor(self, tenant: str, profile: str | None = None) -> fumehood.Executor:
        return fumehood.Executor(
            url=self.url, token=self.tokens[tenant], profile=profile, max_retry_wait=0
        )

    def family(self) -> list[int]:
        pids = [self.pid]
        for pid in pids:
            with suppress(OSError):
                pids += map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())
        return pids

    def memory_mib(self) -> float:
        return sum(map(proportional_kib, self.family())) / 1024

    def descriptors(self) -> int:
        return len(os.listdir(f"/proc/{self.pid}/fd"))


def proportional_kib(pid: int) -> int:
    """Shared pages are divided among their users, or count whole if we may not see that."""
    for name, field in ("smaps_rollup", "Pss"), ("status", "VmRSS"):
        with suppress(OSError):
            if found := re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/{name}").read_text()):
                return int(found[1])
    return 0


@contextmanager
def serving(
    *names: str,
    policies: Mapping[str, object] | None = None,
    stdout: IO[bytes] | None = None,
    **server_keys: int | str,
) -> Iterator[Server]:
    tokens = {name: secrets.token_urlsafe() for name in names}
    tenants = {
        name: {
            **TENANTS.get(name, {}),
            "policy": (policies or {}).get(name),
            "token_sha256": hashlib.sha256(token.encode()).hexdigest(),
        }
        for name, token in tokens.items()
    }
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "service.json")
        document = {"python": sys.executable, "audit": {"sink": "log/audit.jsonl"}}
        config.write_text(json.dumps({**document, "server": server_keys, "tenants": tenants}))
        command = [find_binary(), "serve", "--config", str(config), "--listen", "127.0.0.1:0"]
        with subprocess.Popen(command, stdout=stdout, stderr=subprocess.PIPE, text=True) as process:
            try:
                assert process.stderr
                line = next(line for line in process.stderr if "listening on" in line)
                url = f"http://{line.split()[-1]}"
                if "tls_cert" in server_keys:
                    url = url.replace("http://127.0.0.1", "https://localhost")
                server = Server(process.pid, url, tokens, config)
                for name in names:
                    warm_up(server.executor(name))
                yield server
            finally:
                process.terminate()


async def crowd(server: Server, each: int) -> Row:
    async def client(number: int) -> int:
        executor = fumehood.AsyncExecutor(
            url=server.url, token=server.tokens["crowd"], max_retry_wait=0
        )
        right = 0
        for _ in range(each):
            with suppress(fumehood.FumehoodError):
                right += (await executor.run(f"print({number})")).stdout == f"{number}\n"
        return right

    began = time.perf_counter()
    right = sum(await asyncio.gather(*map(client, range(CLIENTS))))
    detail = f"{CLIENTS * each} runs, {CLIENTS * each / (time.perf_counter() - began):.0f} a second"
    share = 100 * right / (CLIENTS * each)
    return Row(f"service: right answers to {CLIENTS} clients", share, "%", 100, detail=detail)


@contextmanager
def flooding(server: Server, tenant: str) -> Iterator[None]:
    """From when the tenant's quota first refuses a run."""
    package = str(Path(fumehood.__file__).parents[1])
    command = [sys.executable, "-c", FLOOD, server.url]
    with subprocess.Popen(command, stdin=subprocess.PIPE, cwd=package) as process:
        try:
            assert process.stdin
            process.stdin.write(server.tokens[tenant].encode() + b"\n")
            process.stdin.flush()
            with suppress(fumehood.BusyError):
                while process.poll() is None:
                    server.executor(tenant).run("pass")
            yield
            if process.poll() is not None:
                raise RuntimeError("the flood ended early")
        finally:
            process.kill()


def quiet_beside(server: Server, tenant: str, quota: str, rounds: int) -> Row:
    work = [checked(server.executor("quiet"), "print(1)")]
    (idle,) = medians(work, rounds)
    with flooding(server, tenant):
        (beside,) = medians(work, rounds)
    name = f"service: a quiet tenant's median beside a flood of {quota}"
    return Row(
        name, beside / idle, "times", at_most=3, detail=f"{beside:.2f} ms; idle {idle:.2f} ms"
    )


def at_rest() -> Row:
    with serving("quiet") as server:
        time.sleep(1)
        detail = f"proportional set size of {len(server.family())} processes, spares included"
        return Row("service: idle, with one template", server.memory_mib(), "MiB", None, 40, detail)


def run(quick: bool) -> list[Row]:
    rows = [at_rest()]
    with serving("crowd") as server:
        rows.append(asyncio.run(crowd(server, 2 if quick else 20)))
    rounds = 20 if quick else 200
    with serving("quiet", "metered", "unmetered") as server:
        rows.append(quiet_beside(server, "metered", "runs_per_minute: 600", rounds))
        rows.append(quiet_beside(server, "unmetered", "max_concurrent: 4", rounds))
    return rows
