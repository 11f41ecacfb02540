import base64
import sys

import pytest

from support.audit_logs import read
from support.mcp_host import Host, cancellation, text
from support.service import wait_for

PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(256))


@pytest.fixture(scope="module")
def session(host):
    return host.session()


def test_a_run_gives_text_and_structured_content(host):
    result = host.run("print(6 * 7)", session=None, atomic=None, language="")
    assert (result["isError"], result["content"]) == (False, [{"type": "text", "text": "42\n"}])
    assert result["structuredContent"]["stdout"] == "42\n"
    assert result["structuredContent"]["isolation"]["layers"]["network"]["state"] == "enforced"
    assert text(host.run("echo $((6 * 7))", language="bash")) == "42\n"


def test_a_plain_failure_is_an_error_without_the_message(host):
    result = host.run("import sys; print('out'); sys.exit('bad')")
    assert (result["isError"], text(result)) == (True, "out\n[stderr]\nbad\n[exit code 1]")


def test_what_the_sandbox_did_is_explained(host, binary):
    results = {
        "timeout": host.run("import time; time.sleep(20)", timeout=0.2),
        "error": host.run("open('/usr/canary', 'w')"),
    }
    with Host(binary, "--profile", "strict") as strict:
        results["rejected"] = strict.run("import os")
        results["limit"] = strict.run("'x' * 300 * 2**20")
    for status, result in results.items():
        assert (result["isError"], result["structuredContent"]["status"]) == (True, status)
        assert text(result).endswith(result["structuredContent"]["message"])


@pytest.mark.parametrize(
    ("tool", "arguments", "words"),
    [
        ("run_code", {}, "needs the argument `code`"),
        ("run_code", {"code": 1}, "type string"),
        ("run_code", {"code": "", "timeout": 31}, "operator's limit of 30s"),
        ("run_code", {"code": "", "timeout": 0}, "from 0.001 seconds"),
        ("run_code", {"code": "", "timeout": 1e300}, "from 0.001 seconds"),
        ("run_code", {"code": "", "policy": {"network": {"allow": "any"}}}, "no argument `policy`"),
        ("run_code", {"code": "", "language": "cobol"}, "cobol"),
        ("run_code", {"code": "", "atomic": True}, "needs a `session`"),
        ("run_code", {"code": "", "session": "guess"}, "no such session"),
        ("undo", {"session": "new"}, "no such session"),
        ("reset", {"session": ""}, "no such session"),
        ("read_file", {"session": "new", "path": "a\0b"}, "must not hold a NUL"),
        ("read_file", {"session": "new", "path": "a", "offset": -1}, "negative"),
    ],
)
def test_the_model_is_told_of_a_wrong_call_and_loosens_nothing(host, tool, arguments, words):
    result = host.call(tool, **arguments)
    assert (result["isError"], "structuredContent" in result) == (True, False)
    assert words in text(result)


def test_output_is_capped_with_head_and_tail(host, binary):
    code = "import sys; print('a' + 'é' * 10**5 + 'z'); sys.stderr.write('short')"
    with Host(binary, "--max-output", "2KiB") as small:
        results = {32768: host.run(code), 2048: small.run(code)}
    for cap, result in results.items():
        assert cap - 500 < len(text(result).encode()) <= cap
        assert text(result).startswith("aé")
        assert text(result).endswith("éz\n[stderr]\nshort")
        assert "\ufffd" not in text(result)
        assert result["structuredContent"]["stdout"] in text(result)
        assert result["structuredContent"]["truncated"]


def test_a_figure_is_an_image(binary):
    pytest.importorskip("matplotlib")
    with Host(binary, "--python", sys.executable, "--timeout", "2m") as host:
        result = host.run("import matplotlib.pyplot as plt; plt.plot([1, 2]); plt.show()")
    image = result["content"][1]
    assert (image["type"], image["mimeType"]) == ("image", "image/png")
    assert base64.b64decode(image["data"]).startswith(PNG[:8])
    assert result["structuredContent"]["outputs"] == [{"mime_type": "image/png"}]


def test_a_session_keeps_state_under_its_handle(host):
    first = host.run("x = 6", session="new")
    handle = first["structuredContent"]["session"]
    assert handle in text(first)
    assert text(host.run("x * 7", session=handle)) == "42"
    assert "NameError" in text(host.run("x"))
    assert "NameError" in text(host.run("x", session="new"))


def test_atomic_and_undo(host):
    handle = host.session("x = 1")
    failed = host.run("x = 2; open('f', 'w').close(); 1 / 0", session=handle, atomic=True)
    assert (failed["isError"], failed["structuredContent"]["rolled_back"]) == (True, True)
    assert "files written: f" in text(host.run("x += 10; open('f', 'w').close()", session=handle))
    assert not host.call("read_file", session=handle, path="f")["isError"]
    assert not host.call("undo", session=handle)["isError"]
    assert "undone already" in text(host.call("undo", session=handle))
    assert host.call("read_file", session=handle, path="f")["isError"]
    host.call("write_file", session=handle, path="g", content="")
    host.call("undo", session=handle)
    assert text(host.run("import os; x, os.path.exists('g')", session=handle)) == "(1, False)"


def test_the_model_is_told_what_was_not_undone(binary, tmp_path):
    partly = "undone only in part: changes to the host work directory are not undone"
    for name in ("docs", "notes"):
        (tmp_path / name).mkdir()
    with Host(binary, "--work-dir", str(tmp_path)) as host:
        handle = host.session("pass")
        said = text(host.run("rm -rf docs; false", language="bash", session=handle, atomic=True))
        assert partly in said and said.count("undone") == 2 and "[deleted: docs]" in said
        host.run("rm -rf notes", language="bash", session=handle)
        assert text(host.call("undo", session=handle)).startswith(partly)
    assert not list(tmp_path.iterdir())


def test_a_long_session_under_tight_limits_can_always_undo(binary):
    with Host(binary, "--profile", "strict") as host:
        handle = host.session("x = 0")
        for _ in range(12):
            assert not host.run("x += 1", session=handle)["isError"]
        host.call("undo", session=handle)
        assert text(host.run("x", session=handle)) == "11"


def test_reset_keeps_the_handle_and_close_ends_it(host):
    handle = host.session("x = 1; open('f', 'w').close()")
    assert host.call("reset", session=handle)["structuredContent"] == {"session": handle}
    assert "nothing to undo" in text(host.call("undo", session=handle))
    assert "NameError" in text(host.run("x", session=handle))
    assert host.call("read_file", session=handle, path="f")["isError"]
    assert not host.call("reset", session=handle, close=True)["isError"]
    assert "no such session" in text(host.run("1", session=handle))


def test_parallel_calls_on_a_session_take_turns_and_can_be_cancelled(host):
    handle = host.session("import time; seen = []")
    codes = ["time.sleep(25)", "seen.append('no')", "seen.append(1)", "seen.append(2); seen"]
    ids = [host.start("run_code", session=handle, code=code) for code in codes]
    host.send(cancellation(ids[1]))
    assert not host.run("import time; time.sleep(0.3)")["isError"]
    host.send(cancellation(ids[0]))
    replies = [host.receive(), host.receive()]
    assert [reply["id"] for reply in replies] == ids[2:]
    assert text(replies[1]["result"]) == "[1, 2]"


def test_calls_in_flight_are_bounded(host):
    handle = host.session("import time")
    ids = [host.start("run_code", session=handle, code="time.sleep(25)") for _ in range(65)]
    refused = host.receive()
    assert (refused["id"], "too many" in text(refused["result"])) == (ids[-1], True)
    for request_id in reversed(ids):
        host.send(cancellation(request_id))
    assert not host.call("reset", session=handle, close=True)["isError"]


def test_files_go_in_and_out(host, session):
    host.call("write_file", session=session, path="in/é.txt", content="one\r\n")
    assert text(host.run("open('in/é.txt', 'rb').read()", session=session)) == r"b'one\r\n'"
    assert text(host.call("read_file", session=session, path="in/é.txt")) == "one\r\n"
    assert "in/é.txt (5 bytes)" in text(host.call("read_file", session=session, path="."))

    encoded = base64.b64encode(PNG).decode()
    host.call("write_file", session=session, path="picture", content=encoded, base64=True)
    image = host.call("read_file", session=session, path="picture")["content"][1]
    assert image == {"type": "image", "mimeType": "image/png", "data": encoded}
    bad = host.call("write_file", session=session, path="picture", content="!", base64=True)
    assert "not base64" in text(bad)


@pytest.mark.parametrize("source", ["'a€'.encode() * 30000", "bytes(range(256)) * 300"])
def test_a_long_file_comes_in_parts(host, session, source):
    host.run(f"open('long', 'wb').write({source})", session=session)
    data, offset = b"", 0
    while offset is not None:
        result = host.call("read_file", session=session, path="long", offset=offset)
        assert len(text(result).encode()) <= 32768
        part = result["structuredContent"]
        data += base64.b64decode(part["content"]) if part["base64"] else part["content"].encode()
        offset = part.get("next_offset")
    assert data == eval(source)


def test_file_tools_stay_in_the_workspace(host, session, tmp_path):
    canary = tmp_path / "canary"
    canary.write_text("the host's")
    host.run(f"import os; os.symlink({str(tmp_path)!r}, 'link')", session=session)
    for path in (str(canary), "link/canary", f"../../../..{canary}"):
        assert host.call("read_file", session=session, path=path)["isError"]
        assert host.call("write_file", session=session, path=path, content="x")["isError"]
    assert canary.read_text() == "the host's"


def test_a_session_whose_first_call_is_cancelled_is_not_left_open(binary, tmp_path):
    work = tmp_path / "work"
    work.mkdir()
    with Host(binary, "--work-dir", work, "--audit", tmp_path / "log") as host:
        host.send(cancellation(host.start("run_code", code="pass", session="new")))
        code = "import time; open('started', 'w').close(); time.sleep(25)"
        slow = host.start("run_code", code=code, session="new")
        wait_for((work / "started").exists)
        host.send(cancellation(slow))
        wait_for(lambda: b'"cancelled"' in (tmp_path / "log").read_bytes())
        session_id = read(tmp_path / "log")[-1]["session_id"]
        assert "no such session" in text(host.run("1", session=session_id))
