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


def test_a_shell_outlives_a_timeout_and_a_cancel_and_says_when_it_has_ended(service):
    with service.executor() as executor, executor.session() as s, s.shell() as sh:
        sh.run("KEPT=yes")
        late = sh.run("sleep 60", timeout=0.1)
        cancel = fumehood.Cancellation()
        # It takes three seconds to stop, which is longer than a client asks in vain.
        stubborn = """bash -c 'trap "" INT TERM; echo; sleep 60'"""
        stopped = sh.run(stubborn, cancel=cancel, on_output=lambda *_: cancel.cancel())
        assert (late.status, stopped.status) == ("timeout", "cancelled")
        assert sh.run("echo $KEPT").stdout == "yes\n"
        ended, following = sh.run("exit 3"), sh.run("echo ${KEPT-gone}")
        assert (ended.exit_code, ended.state_lost) == (3, True)
        assert (following.stdout, following.state_lost) == ("gone\n", True)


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
