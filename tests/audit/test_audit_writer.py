"""The writer: its format, and what becomes of a log under sharing, crashes and rotation."""

import hashlib
import itertools
import json
import os
import re
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from support.audit_logs import OK, Writer, family, link, read, write

HOSTILE = 'a\n{"v":1}\r\x1b[2J\x7f\x9b31m\u2028\u202e"\\é😀'


def outcomes(log):
    return [(record["request_id"], record["status"]) for record in read(*family(log))]


def test_a_record_has_every_field_of_the_format(log):
    denial = {"kind": "network", "target": "example.com:443", "hint": "ask"}
    result = {
        "status": "limit",
        "exit_code": None,
        "signal": 9,
        "limit": "memory",
        "message": "too much",
        "violations": ["import os"],
        "denials": [denial],
        "isolation": {"level": "namespaces"},
        "stdout": "never recorded",
    }
    with Writer(log) as writer:
        writer.begin("id", code="print('é')", agent_id="a", tenant="t", session_id="s")
        writer.finish("id", result, stdout_bytes=7, network={"allowed": ["x"]})
    [record] = read(log)
    digest = hashlib.sha256("print('é')".encode()).hexdigest()
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", record.pop("timestamp"))
    assert re.fullmatch("[0-9a-f]{64}", record.pop("policy_hash"))
    assert record == {
        "v": 1,
        "request_id": "id",
        "tenant": "t",
        "agent_id": "a",
        "session_id": "s",
        "language": "python",
        "code_hash": digest[:16],
        "code_sha256": digest,
        "code_length": 10,
        "status": "limit",
        "allowed": True,
        "exit_code": None,
        "signal": 9,
        "limit": "memory",
        "duration_ms": 1.5,
        "stdout_bytes": 7,
        "stderr_bytes": 0,
        "error": "too much",
        "validator_violations": ["import os"],
        "denials": [denial],
        "network": {"allowed": ["x"]},
        "isolation": {"level": "namespaces"},
        "usage": {"cpu_ms": 0, "peak_memory_bytes": 0},
        "metadata": {},
        "trace_id": None,
        "chain": {
            "seq": 1,
            "file_start": True,
            "alg": "blake2b-256",
            "prev": "0" * 64,
            "hash": link(log.read_bytes()[:-77]),
        },
    }
    assert log.stat().st_mode & 0o777 == 0o600


def test_the_hmac_is_as_specified(log, key_file):
    write(log, key_file=key_file)
    assert read(log)[0]["chain"]["hash"] == link(
        log.read_bytes()[:-77], key_file.read_bytes().strip()
    )


@pytest.mark.parametrize(("content", "error"), [(None, "No such file"), ("short", "16 to 4096")])
def test_a_bad_key_opens_nothing(log, tmp_path, content, error):
    if content:
        (tmp_path / "key").write_text(content)
    with Writer(log, key_file=tmp_path / "key") as writer:
        assert error in writer.opened


def test_users_text_stays_in_its_field(log, verify):
    with Writer(log) as writer:
        writer.begin("id", agent_id=HOSTILE, tenant=HOSTILE)
        writer.finish("id", {"message": HOSTILE + "\0", "violations": [',"chain":{"seq":9']})
    assert re.fullmatch(rb"[ -~]+\n", log.read_bytes())
    [record] = read(log)
    assert (record["agent_id"], record["error"]) == (HOSTILE, HOSTILE + "\0")
    assert verify(log)["ok"]


def test_a_flood_of_findings_is_cut_and_counted(log, verify):
    many = ["\x01" * 50] * 2000
    with Writer(log) as writer:
        writer.begin("id", agent_id="\x01" * 2000, tenant="\x01" * 300, session_id="\x01" * 300)
        result = {"message": "\x01" * 10**5, "violations": many, "denials": many}
        assert writer.finish("id", result, network={"allowed": many, "refused": many}) == "ok"
    [record] = read(log)
    lists = [record["validator_violations"], record["denials"], *record["network"].values()]
    assert record["omitted"] + sum(map(len, lists)) == 4 * len(many)
    assert log.stat().st_size < 128 * 1024
    assert verify(log)["ok"]


def test_many_processes_share_one_log_as_it_rotates(log, verify):
    writers = [Writer(log, max_size="64KiB") for _ in range(8)]
    for number, writer in enumerate(writers):
        writer.tell(repeat=200, result=OK, agent_id=str(number))
    for writer in writers:
        with writer:
            assert writer.answer() == "ok"
    records = read(*family(log))
    assert [record["chain"]["seq"] for record in records] == list(range(1, 1601))
    assert len({record["request_id"] for record in records}) == 1600
    assert len(family(log)) > 10
    assert max(path.stat().st_size for path in family(log)) <= 64 * 1024
    assert verify(log)["records"] == 1600


def test_a_link_to_the_log_shares_its_chain(log, tmp_path, verify):
    write(log)
    (tmp_path / "other").symlink_to(log)
    write(tmp_path / "other", 200, max_size="64KiB")
    assert verify(log)["records"] == verify(tmp_path / "other")["records"] == 201


def test_only_a_dead_writers_requests_are_interrupted(log, verify):
    with Writer(log) as alive, Writer(log) as doomed:
        alive.begin("alive")
        doomed.begin("first", agent_id="coder", code="x")
        doomed.begin("second")
        doomed.begin("done")
        doomed.finish("done")
        write(log, 0)
        assert outcomes(log) == [("done", "ok")]
        doomed.kill()
        alive.begin("later")  # takes no slot that still waits to be recorded
        alive.finish("later")
        write(log, 0)
        write(log, 0)
        alive.finish("alive")
    assert outcomes(log)[2:] == [
        ("first", "interrupted"),
        ("second", "interrupted"),
        ("alive", "ok"),
    ]
    first = read(log)[2]
    assert (first["agent_id"], first["code_length"], first["exit_code"]) == ("coder", 1, None)
    assert verify(log)["ok"]


@pytest.mark.parametrize("rotation", ["none", "ours", "outside"])
def test_a_kill_at_any_step_leaves_exactly_one_record(tmp_path, cli, verify, rotation):
    for step in itertools.count(1):
        log = write(tmp_path / f"{step}.jsonl", 200)
        size = {"max_size": log.stat().st_size + 1} if rotation == "ours" else {}
        with Writer(log, **size) as writer:
            writer.begin("victim")
            writer.ask(die_at=step)
            if writer.finish("victim") == "ok":
                break
        if rotation == "outside":
            log.rename(f"{log}.1")
        write(log)
        found = cli("audit", "query", "--json", "--request-id", "victim", log).stdout
        assert len(found.splitlines()) == 1, step
        assert (verify(log)["problem"], verify(log)["records"]) == (None, 202), step
    assert step > 4


def test_settling_a_dead_writers_record_spares_the_slots_next_user(log, verify):
    with Writer(log) as doomed, Writer(log) as other:
        doomed.begin("victim")
        doomed.ask(die_at=4)  # its slot is empty, but the record is not yet confirmed
        assert doomed.finish("victim") == ""
        other.begin("next")
        write(log)
        other.kill()
    write(log, 0)
    assert outcomes(log)[::2] == [("victim", "ok"), ("next", "interrupted")]
    assert verify(log)["records"] == 3


@pytest.mark.parametrize(
    ("tear", "records"),
    [
        (lambda text: text + b'{"v":1,"request_id":"ab', 5),
        (lambda text: text + b"\0" * 100, 5),
        (lambda text: text[:-300], 4),
    ],
    ids=["unfinished", "zeros", "cut short"],
)
def test_a_torn_last_line_costs_no_other_record(log, cli, verify, tear, records):
    write(log, 3).write_bytes(tear(log.read_bytes()))
    assert verify(log)["ok"]
    write(log, 2)
    report = verify(log)
    assert (report["ok"], report["records"], report["torn_lines"]) == (True, records, 1)
    assert len(cli("audit", "query", log).stdout.splitlines()) == records


def test_the_chain_outlives_its_journal(log, verify):
    with Writer(log) as writer:
        writer.write(2)
        writer.begin("across")
        shutil.rmtree(f"{log}.d")
        write(log)
        writer.write()
        assert writer.finish("across") == "ok"
    Path(f"{log}.d/journal").write_bytes(b"\xff" * 100)
    write(log)
    assert (verify(log)["ok"], verify(log)["records"]) == (True, 6)


def test_writing_on_does_not_hide_a_removed_end(log, verify):
    write(log, 5).write_bytes(b"".join(log.read_bytes().splitlines(keepends=True)[:3]))
    write(log)
    assert verify(log)["problem"]["message"].startswith("records 4 to 5 were removed")


@pytest.mark.parametrize(
    "how", ["create", "nocreate", "copytruncate", "create\ncompress\ndelaycompress"]
)
def test_the_chain_goes_on_across_logrotate(log, tmp_path, verify, how):
    logrotate = shutil.which("logrotate", path=os.environ["PATH"] + ":/usr/sbin")
    if not logrotate:
        pytest.skip("logrotate is not installed")
    config = tmp_path / "rotate.conf"
    config.write_text(f"{log} {{\nrotate 9\n{how}\n}}\n")
    config.chmod(0o600)
    with Writer(log) as server:
        for _ in range(3):
            server.write(4)
            subprocess.run([logrotate, "-f", "-s", tmp_path / "state", config], check=True)
            write(log)
        server.write()
    assert len(read(log)) == 2
    assert (verify(log)["ok"], verify(log)["records"]) == (True, 16)
    assert verify(*tmp_path.glob("audit.jsonl*"))["records"] == 16
    next(tmp_path.glob("audit.jsonl.2*")).unlink()
    assert verify(log)["problem"]["message"].startswith("records 5 to 9 were removed")
    next(tmp_path.glob("audit.jsonl.3*")).unlink()
    assert (verify(log)["ok"], verify(log)["first_seq"]) == (True, 10)
    assert not verify(log, "--from", 1)["ok"]


def test_a_full_disk_stops_runs_and_loses_no_record(tmp_path, verify, in_mount_namespace):
    prefix = in_mount_namespace('mount -t tmpfs -o size=1m disk "$1"', tmp_path)
    with Writer(tmp_path / "audit.jsonl", prefix=prefix) as writer:
        disk = Path(f"/proc/{writer.process.pid}/root{tmp_path}")
        names = [str(number) for number in range(20)]
        assert {writer.begin(name) for name in names} == {"ok"}
        with pytest.raises(OSError, match="No space"):
            (disk / "filler").write_bytes(bytes(2**20))
        large = {"violations": ["x" * 1000] * 15}
        answers = [writer.finish(name, large) for name in names]
        assert answers[0] == "ok"
        assert "No space left" in answers[-1]
        assert "No space left" in writer.begin("refused")
        with Writer(disk / "audit.jsonl") as newcomer:
            assert "No space left" in newcomer.begin("refused too")
        assert verify(disk / "audit.jsonl")["torn_lines"] == 0

        (disk / "filler").unlink()
        assert writer.begin("after") == writer.finish("after") == "ok"
        assert outcomes(disk / "audit.jsonl") == [(name, "ok") for name in [*names, "after"]]
        assert verify(disk / "audit.jsonl")["ok"]


def test_a_sink_must_be_a_regular_file(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    with Writer(tmp_path / "fifo") as writer:
        assert "not a regular file" in writer.opened
    assert os.listdir(tmp_path) == ["fifo"]


@pytest.mark.parametrize("store", [True, False])
def test_code_is_stored_by_hash_only_on_request(log, store):
    with Writer(log, store_code=str(store).lower()) as writer:
        writer.write(2, code="print('é')\n")
    stored = {path.name: path.read_text() for path in Path(f"{log}.d").glob("code/*")}
    assert stored == ({read(log)[0]["code_sha256"]: "print('é')\n"} if store else {})


def test_standard_output_has_a_chain_for_each_process(tmp_path, verify):
    shipped, env = tmp_path / "shipped", {"XDG_STATE_HOME": str(tmp_path)}
    with shipped.open("w") as stdout:
        with Writer("stdout", stdout=stdout, env=env) as writer:
            writer.write(2)
            writer.begin("killed")
            writer.kill()
        with Writer("stdout", stdout=stdout, env=env) as writer:
            writer.write()
    assert [(record["chain"]["seq"], record["status"]) for record in read(shipped)] == [
        (1, "ok"),
        (2, "ok"),
        (1, "interrupted"),
        (2, "ok"),
    ]
    assert verify("-", input=shipped.read_text())["records"] == 4


def test_standard_output_needs_no_disk_but_does_need_a_reader(tmp_path):
    (tmp_path / "file").touch()
    env = {"XDG_STATE_HOME": str(tmp_path / "file")}
    reading, writing = os.pipe()
    with Writer("stdout", stdout=writing, env=env) as writer:
        os.close(writing)
        writer.write()
        assert json.loads(os.read(reading, 4096))["status"] == "ok"
        os.close(reading)
        assert "Broken pipe" in writer.begin("unheard")


def listen(path):
    path.unlink(missing_ok=True)
    daemon = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    daemon.bind(str(path))
    daemon.settimeout(30)
    return daemon


def test_syslog_gets_one_chain_and_must_be_listening(tmp_path, verify, in_mount_namespace):
    dev = tmp_path / "dev"
    dev.mkdir()
    options = {
        "prefix": in_mount_namespace('mount --bind "$1" /dev', dev),
        "env": {"XDG_STATE_HOME": str(tmp_path)},
    }
    with Writer("syslog", **options) as one, Writer("syslog", **options) as other:
        assert "can't write the audit log syslog" in one.begin("unheard")
        messages = []
        for writer in (one, other, one):
            with listen(dev / "log") as daemon:  # each time, a restarted daemon
                writer.write()
                messages.append(daemon.recv(65536).decode())
    assert all(re.match(r"<86>fumehood\[\d+\]: \{", message) for message in messages)
    lines = "".join(message.partition(": ")[2] for message in messages)
    assert verify("-", input=lines)["head"].startswith("3:")
