"""E2B's real SDKs, pointed at a server of ours and at nothing else."""

import asyncio
import inspect
import json
import os
import secrets
import socket
import struct
import sys
import threading
from contextlib import contextmanager
from urllib.parse import urlsplit

from support.service import PATIENCE_S, Service

DOMAIN = "sandboxes.invalid"

# Loading the authorities for TLS would take longer than any of these tests.
web_options = {"verify": False, "timeout": PATIENCE_S}


def make_service(binary, folder, config, **options):
    tokens = {name: f"e2b_{secrets.token_hex(32)}" for name in config["tenants"]}
    return Service(binary, folder, config, tokens=tokens, **{"args": ["--e2b"], **options})


def variables(service, tenant="acme"):
    return {
        "E2B_API_URL": service.url,
        "E2B_SANDBOX_URL": service.url,
        "E2B_DOMAIN": DOMAIN,
        "E2B_API_KEY": service.tokens[tenant],
    }


def envelope(message):
    text = json.dumps(message).encode()
    return struct.pack(">BI", 0, len(text)) + text


def stays_here(environment):
    hosts = {
        urlsplit(environment.get(f"E2B_{name}_URL", "")).hostname for name in ("API", "SANDBOX")
    }
    return hosts == {"127.0.0.1"} and environment.get("E2B_DOMAIN", "").endswith(".invalid")


def is_elsewhere(event, arguments):
    if event == "socket.connect" and isinstance(arguments[1], tuple):
        return arguments[1][0] != "127.0.0.1"
    return event == "socket.getaddrinfo" and arguments[0] not in ("127.0.0.1", b"127.0.0.1")


@contextmanager
def fence():
    """Gives a function that fails if a client has tried any other host.

    Python's sockets are stopped by a hook. The newer SDK's are Rust's, which go by the proxy
    variables: those name a listener that answers nobody, and so do its own until a test sets them.
    """

    def refuse(event, arguments):
        if is_elsewhere(event, arguments):
            raise PermissionError(f"these tests stay on loopback: {arguments}")

    def check():
        try:
            trap.accept()[0].close()
        except BlockingIOError:
            return
        raise AssertionError("a client tried to reach another host")

    with socket.create_server(("127.0.0.1", 0)) as trap:
        trap.setblocking(False)
        url = f"http://127.0.0.1:{trap.getsockname()[1]}"
        for name in list(os.environ):
            if name.startswith("E2B_") or name.lower().endswith("_proxy"):
                del os.environ[name]
        os.environ.update(E2B_API_URL=url, E2B_SANDBOX_URL=url, E2B_DOMAIN=DOMAIN)
        os.environ.update(HTTP_PROXY=url, HTTPS_PROXY=url, NO_PROXY="127.0.0.1")
        sys.addaudithook(refuse)
        yield check


class Bridge:
    """Lets the same tests drive the asynchronous SDK, whose loop runs in a thread."""

    def __init__(self):
        self.loop = asyncio.new_event_loop()
        threading.Thread(target=self.loop.run_forever, daemon=True).start()

    def wrap(self, value):
        if isinstance(value, list):
            return list(map(self.wrap, value))
        kind = value if isinstance(value, type) else type(value)
        is_async = kind.__name__.startswith("Async") or "sandbox_async" in kind.__module__
        return Awaited(self, value) if is_async else value

    def call(self, function, *args, **options):
        async def in_loop():
            value = function(*args, **options)
            return await value if inspect.isawaitable(value) else value

        return self.wrap(asyncio.run_coroutine_threadsafe(in_loop(), self.loop).result(PATIENCE_S))


class Awaited:
    def __init__(self, bridge, inner):
        self.bridge, self.inner = bridge, inner

    def __getattr__(self, name):
        value = getattr(self.inner, name)
        if callable(value):
            return lambda *args, **options: self.bridge.call(value, *args, **options)
        return self.bridge.wrap(value)

    def __enter__(self):
        return self.__getattr__("__aenter__")()

    def __exit__(self, *details):
        self.__getattr__("__aexit__")(*details)

    def __iter__(self):
        async def gather():
            return [item async for item in self.inner]

        return iter(self.bridge.call(gather))
