"""The tools for the lasting shell and for background processes."""

from support.mcp_host import cancellation, text


def test_the_shell_lasts_and_says_when_it_has_not(host):
    first = host.call("shell", session="new", command="mkdir a; cd a; A=1")
    session = first["structuredContent"]["session"]

    def shell(command, **more):
        return host.call("shell", session=session, command=command, **more)

    assert text(shell("echo $A ${PWD##*/}; echo e >&2; false")) == "1 a\n[stderr]\ne\n[exit code 1]"
    assert "timeout" in text(shell("sleep 60", timeout=0.05))
    assert "[files written: a/f]" in text(shell("echo > f"))
    host.call("undo", session=session)
    assert text(shell("echo $A; ls")) == "1\n"
    shell("exit")
    assert text(shell("echo ${A-gone}")).startswith("gone\n[the shell has ended")


def test_a_process_is_started_read_written_listed_and_stopped(host):
    command = "echo up; read a; echo got $a; exec sleep 60"
    started = host.call("start_process", session="new", command=command, wait=30)
    named = {key: started["structuredContent"][key] for key in ("session", "process")}
    running = f"[process {named['process']} is running]"
    assert text(started).startswith(f"up\n{running}")
    assert text(host.call("read_process", wait=0, **named)) == running
    assert text(host.call("write_process", input="x\n", wait=30, **named)) == f"got x\n{running}"
    listed = text(host.call("list_processes", session=named["session"]))
    assert listed == f"{named['process']} running {command}"

    host.send(cancellation(host.start("read_process", wait=30, **named)))
    stopped = host.call("stop_process", **named)
    assert not stopped["isError"]
    assert "has ended]\nthe program was killed by signal 15" in text(stopped)


def test_failures_are_errors_that_name_their_cause(host):
    session = host.session()
    for tool, arguments, words in [
        ("start_process", {"command": "exit 3", "wait": 30}, "exited with code 3"),
        ("start_process", {"command": "true", "wait": 31}, "from 0 to 30"),
        ("read_process", {"process": "guess"}, "no process"),
        ("stop_process", {"process": ""}, "no process"),
    ]:
        result = host.call(tool, session=session, **arguments)
        assert result["isError"]
        assert words in text(result)
