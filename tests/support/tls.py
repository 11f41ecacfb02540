"""TLS in front of a Service, with a certificate that no system trusts."""

import asyncio
import ssl
import threading
from contextlib import contextmanager, suppress

from support.web import make_certificate


async def _copy(reader, writer):
    with suppress(OSError):
        while data := await reader.read(1 << 16):
            writer.write(data)
            await writer.drain()
    writer.close()


@contextmanager
def behind_tls(service, folder):
    """Gives the arguments that make an adapter reach the service through it."""
    certificate = make_certificate(folder)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, certificate.with_name("key.pem"))
    ready, shared = threading.Event(), {}

    async def relay(reader, writer):
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", service.port)
        with suppress(asyncio.CancelledError):
            await asyncio.gather(_copy(reader, far_writer), _copy(far_reader, writer))

    async def serve():
        server = await asyncio.start_server(relay, "127.0.0.1", 0, ssl=context)
        shared.update(port=server.sockets[0].getsockname()[1], loop=asyncio.get_running_loop())
        shared["stop"] = asyncio.Event()
        ready.set()
        await shared["stop"].wait()
        server.close()

    thread = threading.Thread(target=asyncio.run, args=(serve(),), daemon=True)
    thread.start()
    assert ready.wait(60)
    try:
        yield {
            **service.options,
            "url": f"https://localhost:{shared['port']}",
            "ssl_context": ssl.create_default_context(cafile=certificate),
        }
    finally:
        shared["loop"].call_soon_threadsafe(shared["stop"].set)
        thread.join()
