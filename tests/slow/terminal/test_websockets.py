"""A real WebSocket server inside, and a real client outside."""

import sys
from contextlib import ExitStack

import pytest
from websockets.sync.client import connect

from support.service import serve_tenant

SERVER = """
import threading
from websockets.sync.server import serve
def shout(socket):
    socket.send("hello")
    for message in socket:
        socket.send(message.upper())
threading.Thread(target=serve(shout, "localhost", 8000).serve_forever, daemon=True).start()
"""


@pytest.mark.parametrize("remote", [False, True])
def test_a_websocket_passes_a_forwarded_port(make_executor, level, remote):
    with ExitStack() as stack:
        executor = make_executor()
        if remote:
            policy = {"isolation": level, "python": sys.executable}
            executor = stack.enter_context(serve_tenant(policy)).executor()
        session = stack.enter_context(executor.session())
        assert session.run(SERVER).ok
        with connect(f"ws://127.0.0.1:{session.forward(8000).port}", proxy=None) as socket:
            assert socket.recv(60) == "hello"
            for message in "a", "b" * 500_000:
                socket.send(message)
                assert socket.recv(60) == message.upper()
        assert socket.close_code == 1000
