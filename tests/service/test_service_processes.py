"""Processes and lasting shells on a server."""

import asyncio
import signal

import fumehood
from support.service import wait_for


def test_the_asyncio_client(service):
    async def main():
        async with service.executor(kind=fumehood.AsyncExecutor) as ex, ex.session() as s:
            async with s.shell() as sh:
                await sh.run("A=1")
                assert (await (await s.shell()).run("echo $A")).stdout == "1\n"
            p = await s.start(["cat"], tty=True)
            reading = asyncio.ensure_future(p.read(timeout=None))
            await p.resize(90, 30)
            await p.write("a")
            assert ((await reading).stdout, p.running) == ("a", True)
            (again,) = await s.processes()
            await again.signal(signal.SIGTERM)
            assert ((await p.wait()).signal, p.running) == (signal.SIGTERM, False)

    asyncio.run(main())


def test_a_process_outlives_its_client_and_takes_no_place_among_the_runs(serve):
    service = serve({"tenants": {"acme": {"max_concurrent": 1}}})
    session = service.request("POST /v1/sessions", {}).json["session_id"]
    with service.executor() as first:
        first.session(id=session).start("echo early; cat")
    with service.executor() as second:
        assert second.run("print(1)").ok
        (p,) = second.session(id=session).processes()
        assert (p.read(timeout=60).stdout, p.running) == ("early\n", True)


def test_a_running_process_does_not_keep_a_session_from_being_idle(serve):
    service = serve({"sessions": {"idle": "1s"}, "tenants": {"acme": {}}})
    with service.executor() as executor, executor.session() as s:
        s.start(["cat"])
        wait_for(lambda: service.records()[-1]["language"] == "session", "the session's end")
        assert service.records()[-1]["reason"] == "idle"
