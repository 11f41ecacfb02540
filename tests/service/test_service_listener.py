"""What every reply carries, and what the listener does with no descriptor to spare."""

import os
import resource
import time
from contextlib import ExitStack, contextmanager
from email.utils import format_datetime, parsedate_to_datetime
from pathlib import Path

import pytest

from support.service import read_reply, wait_for


@pytest.mark.parametrize("line", ["GET /healthz", "HEAD /healthz", "GET /nowhere", "no request"])
def test_every_reply_is_dated(service, line):
    text = service.request(line).headers["Date"]
    date = parsedate_to_datetime(text)
    assert text == format_datetime(date, usegmt=True)
    assert date.timestamp() == pytest.approx(time.time(), abs=600)


@contextmanager
def limited(service, count):
    pid = service.process.pid
    before = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (count, before[1]))
    try:
        yield
    finally:
        resource.prlimit(pid, resource.RLIMIT_NOFILE, before)


def descriptors(service):
    return {int(name) for name in os.listdir(f"/proc/{service.process.pid}/fd")}


def test_out_of_descriptors_it_stays_healthy_and_says_to_come_back(serve):
    service = serve()
    limit = max(descriptors(service)) + 5
    with limited(service, limit), ExitStack() as stack:
        # Requests whose bodies never come hold all that there is.
        while len(descriptors(service)) < limit:
            upload = stack.enter_context(service.connect())
            fields = {"Content-Length": 9, "Expect": "100-continue"}
            upload.sendall(service.head("POST /v1/run", headers=fields))
            assert upload.recv(12) == b"HTTP/1.1 100"

        for _ in range(20):
            stack.enter_context(service.connect())  # silent, and more than the reserve holds
        burst = [service.send("POST /v1/run", {"code": "pass"}) for _ in range(30)]
        for sock in burst:
            with sock:
                reply = read_reply(sock)
            # One that is let in, as a descriptor comes free, finds too few for its sandbox.
            cause = reply.problem(503)
            assert "descriptors" in cause or "Too many open files" in cause
            assert reply.headers["Retry-After"] == "1"
        assert service.request("GET /healthz", tenant=None).status == 200
    service.wait_for_log("Too many open files")
    assert service.log.count("Too many open files") <= 3
    wait_for(lambda: service.run("pass").status == 200, "recovery")


def test_silent_connections_do_not_keep_the_last_descriptors(serve):
    service = serve()
    with limited(service, max(descriptors(service)) + 10), ExitStack() as stack:
        for _ in range(40):
            stack.enter_context(service.connect())
        assert service.request("GET /healthz", tenant=None).status == 200


def test_with_not_even_a_reserve_it_waits_without_spinning(serve):
    service = serve()

    def sleeps():
        status = Path(f"/proc/{service.process.pid}/status").read_text()
        return int(status.split("\nvoluntary_ctxt_switches:")[1].split()[0])

    with limited(service, 3):
        sock = service.send("GET /healthz")
        wait_for(lambda: "Too many open files" in service.log, "the complaint")
        before = sleeps()
        wait_for(lambda: sleeps() > before + 20, "the server to sleep between tries")
    with sock:
        assert read_reply(sock).status == 200
