"""`map` over many programs, and executors that travel."""

import copy
import pickle
import ssl
import subprocess
import sys
import threading

import pytest

import fumehood
from support.service import serve_tenant

ADD = "print(sum(map(int, input().split())))"


def test_each_program_gets_its_own_input(connect):
    inputs = ["1 2", b"3 4", None]
    results = connect().map([ADD, ADD, "print(len(open(0).read()))"], stdins=iter(inputs))
    assert [result.stdout for result in results] == ["3\n", "7\n", "0\n"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"stdins": ["1"]}, "it has 1 for 2"),
        ({"stdins": "12"}, "a list of inputs"),
        ({"stdins": ["1", "2"], "stdin": "3"}, "not both"),
        ({"stdins": range(2)}, "stdin must be str or bytes"),
    ],
)
def test_wrong_inputs_are_refused(connect, options, cause):
    with pytest.raises(fumehood.InvalidRequestError, match=cause):
        connect().map(["pass"] * 2, **options)


@pytest.mark.parametrize(
    ("count", "cause"), [(1, "stdins ended after 1"), (3, "codes ended after 2")]
)
def test_generators_of_different_lengths_are_an_error(connect, count, cause):
    with pytest.raises(fumehood.InvalidRequestError, match=cause):
        connect().map(["pass"] * 2, stdins=("" for _ in range(count)))


def test_map_reads_only_a_little_ahead_and_on_the_callers_thread(connect):
    printed, ahead, threads = [], [], set()

    def programs():
        for number in range(30):
            ahead.append(number - len(printed))
            threads.add(threading.current_thread())
            yield f"import os; os.write(1, b'{number}')"

    results = connect().map(
        programs(), concurrency=2, on_output=lambda _, text: printed.append(text)
    )
    assert [int(result.stdout) for result in results] == list(range(30))
    assert (max(ahead) < 4, threads) == (True, {threading.current_thread()})


def test_a_failing_generator_stops_the_runs_in_flight(connect):
    def programs():
        yield "import time; time.sleep(600)"
        raise KeyError("no more")

    with pytest.raises(KeyError):
        connect(policy={"limits": {"timeout": "10m"}}).map(programs())


@pytest.mark.parametrize("kind", [fumehood.Executor, fumehood.AsyncExecutor])
def test_a_pickle_has_the_settings_and_nothing_of_this_process(kind):
    executor = kind("strict", {"limits": {"open_files": 40}}, agent_id="grader")
    data = pickle.dumps(executor)
    assert sys.executable.encode() not in data
    twin = pickle.loads(data)
    assert (type(twin), twin._client.policy.members()) == (kind, executor._client.policy.members())


def test_an_executor_works_in_another_process_and_folder(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    (tmp_path / "work" / "a").write_text("here")
    (tmp_path / "policy.yaml").write_text("env: {WHO: me}")
    monkeypatch.chdir(tmp_path)
    executor = fumehood.Executor(policy="policy.yaml", work_dir="work")
    script = """
import pickle, sys
executor = pickle.load(sys.stdin.buffer)
print(executor.sessions(), executor.run("cat a; echo $WHO", "sh").stdout, end="")
"""
    with executor.session() as session:
        done = subprocess.run(
            [sys.executable, "-c", script],
            input=pickle.dumps(executor),
            cwd="/",
            capture_output=True,
        )
        assert (done.stdout, session.run("pass").ok) == (b"[] hereme\n", True), done.stderr


def test_a_token_travels_only_on_request(monkeypatch):
    monkeypatch.delenv("FUMEHOOD_TOKEN", raising=False)
    with serve_tenant() as service:
        token, executor = service.tokens["acme"], service.executor(agent_id="grader")
        data = pickle.dumps(executor)
        assert token.encode() not in data
        with pytest.raises(fumehood.AuthenticationError, match="pickle_token=True"):
            pickle.loads(data).run("pass")
        assert copy.copy(executor).run("pass").ok
        assert pickle.loads(pickle.dumps(service.executor(pickle_token=True))).run("pass").ok
        monkeypatch.setenv("FUMEHOOD_TOKEN", token)
        twin = pickle.loads(data)
        assert (twin.run("pass").ok, token.encode() in pickle.dumps(twin)) == (True, False)
        assert service.records()[-1]["agent_id"] == "grader"


def test_an_ssl_context_is_never_dropped_silently():
    executor = fumehood.Executor(
        url="https://localhost", ssl_context=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    )
    with pytest.raises(TypeError, match="ssl_context"):
        pickle.dumps(executor)


def test_what_holds_a_servers_token_cannot_be_pickled_with_it():
    executor = fumehood.Executor(url="http://127.0.0.1:1", token="fh_canary")
    with pytest.raises(TypeError, match="pickle the executor"):
        pickle.dumps(fumehood.Changes(executor._client, "1"))
