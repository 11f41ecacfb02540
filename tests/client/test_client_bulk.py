"""Large input and output: it arrives whole, and too much is refused before it is encoded."""

import hashlib
import mmap
import random
import tracemalloc

import pytest

import fumehood
from fumehood._engine import ENGINE
from support.service import serve_tenant

MIB = 2**20
BINARY = random.Random(1).randbytes(MIB + 1)
TEXT = 'é "\\\n\0😀 plain text' * 20_000
FILES = {"big.bin": BINARY, 'é/"t".txt': TEXT, "empty": b"", "view": memoryview(b"ab")}
HASHES = """
import hashlib, sys
for file in sys.stdin.buffer, *(open(path, "rb") for path in sys.argv[1:]):
    print(hashlib.sha256(file.read()).hexdigest())
"""


@pytest.fixture(scope="module")
def server():
    with serve_tenant() as started:
        yield started


@pytest.fixture(params=["local", "remote"])
def executor(request, connect):
    return connect(**request.getfixturevalue("server").options if request.param == "remote" else {})


def check_arrival(runner, stdin):
    result = runner.run(HASHES, stdin=stdin, files=FILES, args=list(FILES))
    sent = (data.encode() if isinstance(data, str) else data for data in (stdin, *FILES.values()))
    assert result.stdout.split() == [hashlib.sha256(data).hexdigest() for data in sent], result


def test_large_input_arrives_whole(executor):
    check_arrival(executor, BINARY[1:])
    with executor.session() as session:
        check_arrival(session, TEXT)


def test_an_older_engine_gets_json(monkeypatch):
    check_arrival(fumehood.Executor(), BINARY)
    assert ENGINE._process.takes_attachments
    monkeypatch.setattr(ENGINE._process, "takes_attachments", False)
    check_arrival(fumehood.Executor(), BINARY)


@pytest.mark.parametrize("on_output", [None, lambda *_: None], ids=["whole", "streamed"])
def test_a_large_result_arrives_whole(executor, on_output):
    result = executor.exec(
        ["cp", "a", "b"], files={"a": BINARY}, return_files=True, on_output=on_output
    )
    assert {file.path: file.content for file in result.files}["b"] == BINARY


def refusal_and_peak(call):
    tracemalloc.start()
    try:
        with pytest.raises(fumehood.InvalidRequestError) as refusal:
            call()
        assert refusal.value.status == 413
        return str(refusal.value), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("name", "mib"), [("code", 16), ("files", 128), ("stdin", 512)])
def test_input_past_a_limit_is_not_even_copied(name, mib):
    with mmap.mmap(-1, mib * MIB + 1) as untouched, memoryview(untouched) as data:
        arguments = {"code": "pass", name: {"a": data} if name == "files" else data}
        message, peak = refusal_and_peak(lambda: fumehood.run(**arguments))
    assert message == f"{name} is larger than {mib}MiB"
    assert peak < 4 * MIB


def test_a_body_that_a_server_refuses_is_never_encoded(connect, server, monkeypatch):
    monkeypatch.setattr("fumehood._body.b2a_base64", None)
    executor, files = connect(**server.options), {"a": bytes(60 * MIB)}
    message, peak = refusal_and_peak(lambda: executor.run("pass", files=files))
    assert "may have 64MiB" in message and peak < 4 * MIB
    assert executor.run("pass").ok
