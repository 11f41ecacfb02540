"""What one client's heavy request costs the others, and what it costs the engine."""

from __future__ import annotations

import asyncio
import binascii
import fcntl
import http.client
import os
import re
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing import get_context
from multiprocessing.connection import Connection
from pathlib import Path
from threading import Event, Thread

import fumehood
from bench.report import Row
from bench.service import MIB, Server, serving
from bench.timing import Work, checked, warm_up
from fumehood._engine import ENGINE

TARGET_MS = 50
TIMEOUT_S = 0.03
# Enough that each request is heavy in kind, if not in size.
QUICK_SHARE = 20


def watch(url: str, token: str, pipe: Connection) -> None:
    """In a process of its own, so that the heavy client's Python does not hold it up. Answers each
    pair of messages with the worst /healthz and the latest timeout between them."""
    executor = fumehood.Executor(url=url, token=token)
    connection = http.client.HTTPConnection(url.removeprefix("http://"))

    def probe_health() -> float:
        time.sleep(0.002)
        began = time.perf_counter()
        connection.request("GET", "/healthz")
        connection.getresponse().read()
        return (time.perf_counter() - began) * 1000

    def probe_timeout() -> float:
        result = executor.run("import time; time.sleep(9)", timeout=TIMEOUT_S)
        return result.usage.wall_ms - TIMEOUT_S * 1000

    def repeat(probe: Callable[[], float], samples: list[float], stop: Event) -> None:
        while not (samples and stop.is_set()):
            samples.append(probe())

    while pipe.recv():
        stop = Event()
        samples: list[list[float]] = [[], []]
        threads = [
            Thread(target=repeat, args=(probe, its, stop))
            for probe, its in zip((probe_health, probe_timeout), samples, strict=True)
        ]
        for thread in threads:
            thread.start()
        pipe.send(None)
        pipe.recv()
        stop.set()
        for thread in threads:
            thread.join()
        pipe.send(list(map(max, samples)))


@contextmanager
def watching(server: Server) -> Iterator[Callable[[str, Work], list[Row]]]:
    context = get_context("spawn")
    ours, theirs = context.Pipe()
    watcher = context.Process(target=watch, args=(server.url, server.tokens["quiet"], theirs))
    watcher.start()
    theirs.close()

    def beside(name: str, work: Work) -> list[Row]:
        ours.send(True)
        ours.recv()
        began = time.perf_counter()
        work()
        detail = f"while that took {time.perf_counter() - began:.2f} s"
        time.sleep(0.1)  # for what is freed afterwards
        ours.send(None)
        health, late = ours.recv()
        return [
            Row(f"stalls: worst /healthz beside {name}", health, "ms", None, TARGET_MS, detail),
            Row(f"stalls: latest timeout beside {name}", late, "ms", None, TARGET_MS),
        ]

    try:
        yield beside
    finally:
        watcher.kill()
        watcher.join()


def sure(executor: fumehood.Executor, code: str = "pass", **options: object) -> Work:
    def work() -> None:
        result = executor.run(code, **options)  # type: ignore[arg-type]
        if not result.ok:
            raise RuntimeError(f"the benchmark's code failed: {result.message}\n{result.stderr}")

    return work


def beside_bulk(share: int) -> list[Row]:
    big, count, returned = 45 // share, 90_000 // share, 100 // share
    small = {f"{number % 100}/{number}": b"x" * 100 for number in range(count)}
    write = f"for n in range({returned}): open(str(n), 'wb').write(bytes(1 << 20))"
    printed = 256 // share
    output = f"for n in range({printed}): print('x' * ((1 << 20) - 1))"
    policies = {"heavy": {"limits": {"output": "256MiB"}}}
    with serving("quiet", "heavy", policies=policies) as server, watching(server) as beside:
        heavy = server.executor("heavy")
        return [
            *beside(f"{big} MiB of files", sure(heavy, files={"a": os.urandom(big * MIB)})),
            *beside(f"{count:,} small files", sure(heavy, files=small)),
            *beside(f"return_files of {returned} MiB", sure(heavy, write, return_files=True)),
            *beside(f"{printed} MiB of output", sure(heavy, output)),
        ]


def beside_a_large_work_dir(folder: Path, count: int) -> list[Row]:
    for number in range(count):
        if number % 1000 == 0:
            (part := folder / str(number)).mkdir(parents=True)
        (part / str(number)).touch()
    folder.chmod(0o777)
    policies = {"heavy": {"work_dir": str(folder)}}
    with serving("quiet", "heavy", policies=policies) as server, watching(server) as beside:
        work = checked(server.executor("heavy"), "print(1)")
        return beside(f"runs in a work_dir of {count:,} files", lambda: [work() for _ in range(5)])


def beside_a_new_interpreter(folder: Path, delay_s: float) -> list[Row]:
    """A reload brings it in, since that is the only way on a server."""
    wrapper = folder / "python"
    wrapper.write_text(f'#!/bin/sh\nsleep {delay_s}\nexec "{sys.executable}" "$@"\n')
    wrapper.chmod(0o755)
    with serving("quiet", "heavy") as server, watching(server) as beside:

        def work() -> None:
            server.reload({"heavy": {"python": str(wrapper)}})
            checked(server.executor("heavy"), "print(1)")()

        return beside(f"a new interpreter whose wrapper takes {delay_s} s", work)


def beside_a_stalled_sink(stall_s: float) -> list[Row]:
    reader, writer = os.pipe()
    fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 4096)
    policies = {"heavy": {"audit": {"sink": "stdout"}}}
    flowing = Event()
    flowing.set()

    def read() -> None:
        while flowing.wait() and os.read(reader, 4096):
            pass
        os.close(reader)

    Thread(target=read, daemon=True).start()
    with (
        open(writer, "wb") as stdout,
        serving("quiet", "heavy", policies=policies, stdout=stdout) as server,
        watching(server) as beside,
    ):
        run = checked(server.executor("heavy"), "pass")

        def work() -> None:
            flowing.clear()
            runs = Thread(target=lambda: [run() for _ in range(20)])
            runs.start()
            time.sleep(stall_s)
            flowing.set()
            runs.join()

        return beside(f"--audit stdout with a reader that stalls for {stall_s} s", work)


def cpu_ms(pid: int) -> float:
    """Of all its threads, and none of its children."""
    cpu_clock = ~pid << 3 | 2  # as clock_getcpuclockid() makes it
    return time.clock_gettime(cpu_clock) * 1000


def memory_mib(pid: int, field: str) -> float:
    found = re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    assert found
    return int(found[1]) / 1024


def cost(pid: int, work: Work, rounds: int) -> tuple[float, float]:
    """The least processor time, and the most memory added."""
    times, peaks = [], []
    for _ in range(rounds):
        Path(f"/proc/{pid}/clear_refs").write_text("5")  # forgets the peak
        cpu, memory = cpu_ms(pid), memory_mib(pid, "VmRSS")
        work()
        time.sleep(0.05)
        times.append(cpu_ms(pid) - cpu)
        peaks.append(memory_mib(pid, "VmHWM") - memory)
    return min(times), max(peaks)


def per_mib(size_mib: int, rounds: int) -> list[Row]:
    data = os.urandom(size_mib * MIB)
    text = "3141 5926 5358 \n" * (size_mib * MIB // 16)
    plain_ms, _ = cost(os.getpid(), lambda: binascii.b2a_base64(bytearray(data)), rounds)
    plain_mib = size_mib * (1 + 4 / 3)
    read = "import sys\nwhile sys.stdin.buffer.read(1 << 20): pass"
    rows = []
    with serving("heavy") as server:
        warm_up(local := fumehood.Executor())
        assert ENGINE.pid
        places = ("local", local, ENGINE.pid), ("remote", server.executor("heavy"), server.pid)
        for place, executor, pid in places:
            for kind, work in (
                ("files", sure(executor, files={"a": data})),
                ("stdin", sure(executor, read, stdin=data)),
                ("text stdin", sure(executor, read, stdin=text)),
            ):
                ms, mib = cost(pid, work, rounds)
                name = f"for {place} {kind}, against a copy and base64"
                spent = f"{ms / size_mib:.2f} ms for each MiB, against {plain_ms / size_mib:.2f}"
                held = f"{mib / size_mib:.2f} MiB for each MiB"
                rows += [
                    Row(f"bulk: the engine's CPU {name}", ms / plain_ms, "times", None, 3, spent),
                    Row(f"bulk: its memory {name}", mib / plain_mib, "times", None, 3, held),
                ]
    return rows


async def burst(name: str, count: int, code: str, timeout: float) -> Row:
    executor = fumehood.AsyncExecutor()
    began = time.perf_counter()
    runs = (executor.run(code, timeout=timeout) for _ in range(count))
    results = await asyncio.gather(*runs, return_exceptions=True)
    share = 100 * sum(isinstance(r, fumehood.Result) and r.ok for r in results) / count
    detail = f"in {time.perf_counter() - began:.2f} s"
    return Row(f"burst: ok among {count:,} runs at once {name}", share, "%", 100, detail=detail)


def bursts(quick: bool) -> list[Row]:
    cpu_s, timeout_s, many = (0.02, 0.3, 200) if quick else (0.3, 2, 1500)
    spin = (
        f"import time\nend = time.process_time() + {cpu_s}\nwhile time.process_time() < end: pass"
    )
    return [
        asyncio.run(burst(f"of {cpu_s} s of CPU, with timeout={timeout_s}", 32, spin, timeout_s)),
        asyncio.run(burst("of print(1)", many, "print(1)", 2)),
    ]


def run(quick: bool) -> list[Row]:
    share, wait_s = (QUICK_SHARE, 0.1) if quick else (1, 1)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        return [
            *beside_bulk(share),
            *beside_a_large_work_dir(Path(folder, "work"), 60_000 // share),
            *beside_a_new_interpreter(Path(folder), wait_s),
            *beside_a_stalled_sink(wait_s),
            *(per_mib(4, 1) if quick else per_mib(45, 5)),
            *bursts(quick),
        ]
