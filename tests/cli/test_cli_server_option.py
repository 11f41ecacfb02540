"""--server over TCP, and against answers that a proxy or a broken server might give."""

import json
import socket
import threading

import pytest

RESULT = json.dumps({"event": "result", "result": {"status": "error", "exit_code": 7}}).encode()
OUTPUT = b'{"event": "output", "stream": "stdout", "data_base64": "aGk="}\n'
CHUNKED = b"HTTP/1.1 200 OK\r\ntransfer-encoding: Chunked\r\n\r\n"
BUSY = b"HTTP/1.1 429 Busy\r\nRetry-After: %d\r\nContent-Length: 0\r\n\r\n"


def chunks(data, size):
    pieces = [data[at : at + size] for at in range(0, len(data), size)]
    return b"".join(b"%x\r\n%s\r\n" % (len(piece), piece) for piece in pieces)


@pytest.fixture
def answered(cli):
    """Runs against a server that gives these answers in turn; returns (process, request heads)."""

    def serve(listener, answers, heads):
        for answer in answers:
            try:
                connection, _ = listener.accept()
            except OSError:  # the command has ended, with answers to spare
                return
            with connection, connection.makefile("rb") as request:
                heads.append(b"".join(iter(request.readline, b"\r\n")).decode())
                request.read(int(heads[-1].split("Content-Length: ")[1].split()[0]))
                connection.sendall(answer)

    def run(*answers, address="127.0.0.1:{}", env=None):
        heads = []
        with socket.create_server(("127.0.0.1", 0)) as listener:
            thread = threading.Thread(target=serve, args=(listener, answers, heads), daemon=True)
            thread.start()
            address = address.format(listener.getsockname()[1])
            done = cli("run", "--server", address, "-c", "1", env=env)
            listener.shutdown(socket.SHUT_RDWR)
            thread.join()
            return done, heads

    return run


@pytest.mark.parametrize(
    "answer",
    [
        CHUNKED + chunks(OUTPUT + RESULT, 7) + b"0\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % len(OUTPUT + RESULT) + OUTPUT + RESULT,
        b"HTTP/1.0 200 OK\r\n\r\n" + OUTPUT + RESULT,
    ],
    ids=["chunked", "length", "close"],
)
def test_each_framing(answered, answer):
    done, _ = answered(answer)
    assert (done.returncode, done.stdout, done.stderr) == (7, "hi", "")


def test_the_token_the_prefix_and_waiting_when_told_to(answered):
    good = b"HTTP/1.0 200 OK\r\n\r\n" + RESULT
    address, env = "http://localhost:{}/sandbox/", {"FUMEHOOD_TOKEN": "word\r\n"}
    done, heads = answered(BUSY % 1, good, address=address, env=env)
    assert done.returncode == 7
    assert heads[1].startswith("POST /sandbox/v1/run HTTP/1.1\r\nHost: localhost:")
    assert "\r\nAuthorization: Bearer word\r\nContent-Type" in heads[1]


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (b"", "hung up"),
        (CHUNKED + chunks(OUTPUT, 9), "hung up"),
        (CHUNKED + b"0\r\n\r\n", "sent no result"),
        (b"SSH-2.0\r\n", "does not answer as fumehood does"),
        (b"HTTP/1.1 200 OK\r\n\r\n<html>", "does not answer as fumehood does"),
        (b"HTTP/1.1 502 Bad Gateway\r\n\r\n<html>", "answered 502"),
        (b'HTTP/1.1 401 No\r\n\r\n{"detail": "\\u001b[2J"}', "\\x1b[2J (the token comes from"),
        (BUSY % 3600, "answered 429"),
    ],
)
def test_a_bad_answer_is_our_failure_and_is_not_tried_again(answered, answer, cause):
    done, heads = answered(answer, answer)
    assert (done.returncode, len(heads)) == (125, 1)
    assert cause in done.stderr


@pytest.mark.parametrize(
    ("address", "env", "cause"),
    [
        ("ftp://127.0.0.1:{}", {}, "or https://HOST"),
        ("http://me:hunter2@127.0.0.1:{}", {}, "belongs in FUMEHOOD_TOKEN"),
        ("127.0.0.1", {}, "an address is unix:PATH"),
        ("unix:/dev/null/socket", {}, "cannot reach the server at unix:/dev/null/socket"),
        ("127.0.0.1:{}", {"FUMEHOOD_TOKEN": "hunter2\r\nX: y"}, "control character"),
    ],
)
def test_a_wrong_address_or_token(answered, address, env, cause):
    done, _ = answered(address=address, env=env)
    assert done.returncode == 125
    assert cause in done.stderr
    assert "hunter2" not in done.stderr
