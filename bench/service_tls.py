"""What the service's own TLS costs a small run, and a large download."""

import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from unittest import mock

import fumehood
from bench.mix import MAKE_PAIR
from bench.report import Row
from bench.service import serving


def compare(
    name: str,
    sessions: list[fumehood.Session],
    action: Callable[[fumehood.Session], object],
    rounds: int,
) -> Row:
    times: list[list[float]] = [[], []]
    for _ in range(rounds):
        for session, taken in zip(sessions, times, strict=True):
            start = time.perf_counter()
            action(session)
            taken.append(1000 * (time.perf_counter() - start))
    secure, plain = map(statistics.median, times)
    detail = f"{secure:.2f} ms against {plain:.2f}"
    return Row(f"service: {name} over TLS", secure / plain, "times the time without", detail=detail)


def run(quick: bool) -> list[Row]:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(MAKE_PAIR.split(), cwd=folder, check=True, capture_output=True)
        cert, key, copy = (str(Path(folder, name)) for name in ("cert.pem", "key.pem", "copy"))
        with (
            mock.patch.dict(os.environ, SSL_CERT_FILE=cert),
            serving("quiet", tls_cert=cert, tls_key=key) as secure,
            serving("quiet") as plain,
            secure.executor("quiet").session() as one,
            plain.executor("quiet").session() as other,
        ):
            both = [one, other]
            for session in both:
                session.run("open('big', 'wb').write(bytes(100_000_000))")
            return [
                compare("a step", both, lambda each: each.run("1"), 50 if quick else 500),
                compare("100 MB", both, lambda each: each.download("big", copy), 3 if quick else 9),
            ]
