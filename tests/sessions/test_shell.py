"""The lasting shell."""

import threading

import pytest

import fumehood

UNCHECKED = {"validator": {"mode": "off"}}


@pytest.fixture(scope="module")
def session(level):
    with fumehood.Executor(policy={"isolation": level, **UNCHECKED}) as ex, ex.session() as opened:
        yield opened


@pytest.fixture
def sh(session):
    with session.shell() as shell:
        yield shell


def told(result):
    return result.exit_code, result.stdout, result.stderr


def cancel_when_ready(sh, command):
    """The command prints `ready` once it is."""
    cancel = fumehood.Cancellation()
    result = sh.run(command, cancel=cancel, on_output=lambda _, t: "ready" in t and cancel.cancel())
    assert result.status == "cancelled", result
    return result


def test_folder_variables_functions_and_aliases_last(sh):
    sh.run("mkdir -p a/b && cd a; export A=1; B=2; declare -a C=(3); f() { echo f$1; }")
    sh.run("alias g='echo g'; false")
    result = sh.run('echo $? ${PWD##*/} $B $C; sh -c "echo \\$A"; f 4; g')
    assert told(result) == (0, "1 a 2 3\n1\nf4\ng\n", "")
    assert not result.state_lost


def test_an_activated_environment_lasts(session, sh):
    assert session.exec(["python3", "-m", "venv", "--without-pip", "env"]).ok
    assert sh.run("source env/bin/activate").ok
    assert sh.run("python -c 'import sys; print(sys.prefix)'").stdout.endswith("/env\n")
    assert told(sh.run("deactivate; echo ${VIRTUAL_ENV-none}")) == (0, "none\n", "")


def test_each_command_has_its_own_status_and_streams_whatever_it_prints(sh):
    assert told(sh.run("printf out; printf err >&2; (exit 7)")) == (7, "out", "err")
    forged = "".join(f"{n} 0\n{n} begun\n" for n in range(9))
    assert told(sh.run(f"printf '{forged}'; echo 2 0 2>&- >&0; false")) == (1, forged, "")
    raw = sh.run(r"printf '\0\377é!'", raw_output=True)
    assert raw.stdout_bytes == b"\0\xff" + "é!".encode()
    assert len(sh.run("head -c 500000 /dev/zero").stdout) == 500000
    assert told(sh.run("exec >/dev/null 2>&1; echo lost")) == (0, "", "")
    assert told(sh.run("cat; read line")) == (1, "", "")
    assert sh.run("\ufeffecho a\r\necho b\r\n").stdout == "a\nb\n"
    assert [file.path for file in sh.run("echo > made.txt").files] == ["made.txt"]


def test_its_pipes_may_be_removed_or_replaced(sh):
    ours = '"${FUMEHOOD_SHM-/dev/shm}"/.fumehood-*'
    assert told(sh.run(f"rm {ours}; echo a")) == (0, "a\n", "")
    assert sh.run(f'echo kept > file; for p in {ours}; do ln -sf "$PWD/file" "$p"; done').ok
    assert told(sh.run("echo b; cat file")) == (0, "b\nkept\n", "")


def test_an_earlier_job_prints_into_no_later_command_and_is_not_harmed(sh):
    sh.run("mkfifo go; { cat go; seq 100000 && echo survived > job.txt; } &")
    assert told(sh.run("echo late > go; wait; cat job.txt")) == (0, "survived\n", "")


@pytest.mark.parametrize(
    "mistake",
    ["echo 'a", 'echo "a', "echo $(", "if true; then", "}", "echo ${no?}", "echo $((1/0))", "nope"],
)
def test_a_mistake_is_an_error_and_keeps_the_shell(sh, mistake):
    sh.run("KEPT=yes")
    result = sh.run(mistake)
    assert result.status == "error"
    assert result.stderr
    assert told(sh.run("echo $KEPT")) == (0, "yes\n", "")


def test_settings_that_commands_make_do_not_break_it(sh):
    sh.run("set -euaC -o pipefail; IFS=01; PATH=/none; PS1=x; PROMPT_COMMAND='echo noise'")
    assert told(sh.run("false && true")) == (1, "", "")
    assert told(sh.run("echo() { :; }; printf %s " + "x" * 200000)) == (0, "x" * 200000, "")
    assert sh.run("set -x; /bin/true").stderr.lstrip("+") == " /bin/true\n"
    assert sh.run("printf ok").stderr.lstrip("+") == " printf ok\n"


@pytest.mark.parametrize(
    ("command", "printed"),
    [
        ("sh -c 'echo ready; exec sleep 60'; echo after", ""),
        ("f() { echo ready; while :; do :; done; }; f\necho after", ""),
        ("set -e; x=$(echo ready >&2; exec sleep 60); echo after", ""),
        ("trap 'echo trapped' INT; sh -c 'echo ready; exec sleep 60'; echo after", "trapped\n"),
        (
            """bash -c 'trap "echo tidied; exit 0" INT; echo ready; while :; do :; done'; pwd""",
            "tidied\n",
        ),
    ],
)
def test_a_cancel_interrupts_the_command_and_keeps_the_shell(sh, command, printed):
    sh.run("KEPT=yes; sleep 60 & earlier=$!")
    result = cancel_when_ready(sh, command)
    assert result.stdout.replace("ready\n", "") == printed
    assert not result.state_lost
    assert told(sh.run("kill -0 $earlier && echo $KEPT")) == (0, "yes\n", "")


def test_a_timeout_ends_the_jobs_of_its_command(sh):
    sh.run("KEPT=yes")
    result = sh.run("sleep 60 & job=$!; wait", timeout=0.1)
    assert (result.status, result.exit_code, result.state_lost) == ("timeout", None, False)
    assert sh.run("echo $KEPT; kill -0 $job").stdout == "yes\n"
    assert sh.run("echo $?").stdout == "1\n"


def test_a_timeout_that_comes_as_the_command_ends_harms_nothing(sh):
    sh.run("KEPT=yes")
    for n in range(24):
        result = sh.run("sleep 0.001", timeout=0.001 * (1 + n % 4))
        assert (result.state_lost, result.stderr) == (False, "")
    assert sh.run("echo $KEPT").stdout == "yes\n"


def test_what_ignores_the_interrupt_is_terminated(sh):
    sh.run("KEPT=yes")
    stubborn = """bash -c 'trap "" INT; trap "echo term; exit" TERM; echo ready; sleep 60 & wait'"""
    assert cancel_when_ready(sh, f"{stubborn} & wait").stdout == "ready\nterm\n"
    assert sh.run("echo $KEPT").stdout == "yes\n"


@pytest.mark.parametrize(
    ("ending", "expected"),
    [
        ("trap 'echo bye; echo err >&2' EXIT; echo a; exit 3", (3, "a\nbye\n", "err\n")),
        ("set -e; false; echo after", (1, "", "")),
        ("set -x; exit", (0, "", "+++ exit\n")),
        ("exec echo replaced", (0, "replaced\n", "")),
        ("kill -9 $$", (None, "", "")),
    ],
)
def test_after_its_end_the_next_command_gets_a_new_shell_and_is_told(sh, ending, expected):
    sh.run("OLD=1; PS1=prompt")
    result = sh.run(ending)
    assert told(result) == expected
    assert result.state_lost
    following = sh.run("echo ${OLD-gone}")
    assert (following.ok, following.stdout, following.state_lost) == (True, "gone\n", True)
    assert "this is a new shell" in following.warnings[-1]
    assert not sh.run("true").state_lost


def test_a_name_is_one_shell_and_others_run_beside_it(session, sh):
    sh.run("A=1; mkfifo gate")
    assert session.shell().run("echo $A").stdout == "1\n"
    begun = threading.Event()
    waiting = threading.Thread(
        target=lambda: sh.run("echo; cat gate", on_output=lambda *_: begun.set())
    )
    waiting.start()
    assert begun.wait(60)
    for call in (lambda: sh.run("true"), sh.close):
        with pytest.raises(fumehood.BusyError, match="busy with another command"):
            call()
    assert session.run("print(2)").stdout == "2\n"
    with session.shell("other-1") as other:
        assert other.run("echo ${A-none}; echo > gate").stdout == "none\n"
    waiting.join()


def test_wrong_calls_name_their_cause(session, sh):
    for call, cause in [
        (lambda: sh.run("echo \0"), "holds a NUL"),
        (lambda: sh.run("cat", stdin="x"), "unknown argument 'stdin'"),
        (lambda: session.shell(""), "can't be a shell's name"),
        (lambda: session.shell("n" * 65).run("true"), "1 to 64 letters"),
        (session.shell("a/b").close, "1 to 64 letters"),
    ]:
        with pytest.raises(fumehood.InvalidRequestError, match=cause):
            call()


def test_commands_are_validated_as_shell_steps_are(make_executor):
    policy = {"allowed_commands": ["bash", "python3"], "validator": {"mode": "block"}}
    with make_executor(policy).session() as s:
        command = "echo > ran; id"
        result, step = s.shell().run(command), s.run(command, language="bash")
        assert result.status == "rejected"
        assert result.violations == step.violations
        assert s.list_files() == []
        assert s.shell().run("echo fine").stdout == "fine\n"


def test_closing_the_session_ends_a_command(make_executor):
    s = make_executor().session()
    result = s.shell().run("echo; sleep 60", on_output=lambda *_: s.close())
    assert (result.status, result.state_lost) == ("cancelled", True)
