"""query, alerts and report."""

import gzip
import json
import re
import resource
import shutil
import signal
import subprocess
from datetime import datetime, timezone
from pathlib import Path

import pytest

from support.audit_logs import OK, START, Writer, chained, record, save, write
from support.service import wait_for

HOUR = 3600
HOSTILE = "a\tb\nc\r\x1b[2J\x7f\x9b31m\u202e"
FAILED = {"status": "error", "exit_code": 3}
REJECTED = {"status": "rejected", "exit_code": None}
RECORDS = [
    record(0, "a", request_id="0", agent_id="ann", tenant="acme"),
    record(HOUR, "b", request_id="1", agent_id="anna", tenant="acme", session_id="s", **FAILED),
    record(2 * HOUR, "a", request_id="2", agent_id="zoë", validator_violations=["x"], **REJECTED),
    record(30 * HOUR, "c", request_id="3", status="interrupted", duration_ms=None),
]


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


@pytest.mark.parametrize(
    ("args", "expected"),
    [
        ("", "0123"),
        ("--since 2026-03-01T01:00:00Z", "123"),
        ("--since 2026-03-01T01:00:00.001Z", "23"),
        ("--until 2026-03-01T01:00:00Z", "0"),
        ("--since 2026-03-01T03:00+02:00 --until 2026-03-02", "12"),
        ("--agent ann", "0"),
        ("--agent zoë --agent anna", "12"),
        ("--tenant acme", "01"),
        ("--tenant acme --status ok", "0"),
        ("--status Rejected --status interrupted", "23"),
        (f"--hash {RECORDS[0]['code_hash'].upper()}", "02"),
        (f"--hash {RECORDS[1]['code_sha256']}", "1"),
        ("--has-violations", "2"),
        ("--session s", "1"),
        ("--request-id 3", "3"),
        ("--agent nobody", ""),
    ],
)
def test_query_chooses(log, cli, args, expected):
    done = cli("audit", "query", "--json", *args.split(), save(log, chained(RECORDS)))
    assert "".join(each["request_id"] for each in json_lines(done.stdout)) == expected
    assert (done.returncode, done.stderr) == (0, "")


def test_times_count_back_from_now_and_know_the_calendar(log, cli):
    now = (datetime.now(timezone.utc) - START).total_seconds()
    save(log, chained([record(now - 2 * HOUR), record(now - 60, request_id="recent")]))
    [found] = json_lines(cli("audit", "query", "--json", "--since", "1h", log).stdout)
    assert found["request_id"] == "recent"
    stamps = [f"{day}T23:59:59Z" for day in ("1972-02-29", "2000-12-31", "2100-03-01")]
    save(log, chained(record(timestamp=stamp, **FAILED) for stamp in stamps))
    fired = json_lines(cli("audit", "alerts", "--json", log).stdout)
    assert [alert["timestamp"] for alert in fired] == stamps


def test_query_prints_columns_or_the_very_lines(log, cli):
    save(log, chained(RECORDS))
    assert cli("audit", "query", "--json", log).stdout == log.read_text()
    columns = cli("audit", "query", "--agent", "anna", log).stdout.rstrip("\n").split("\t")
    stamp, code_hash = RECORDS[1]["timestamp"], RECORDS[1]["code_hash"]
    assert columns == [stamp, "1", "error", "3", "10", code_hash, "acme", "anna", "-"]


@pytest.mark.parametrize("command", ["query", "query --json", "alerts", "alerts --json"])
@pytest.mark.parametrize("escaped", [True, False], ids=["ours", "resaved"])
def test_users_text_moves_no_cursor_and_forges_no_line(log, cli, command, escaped):
    fields = record(agent_id=HOSTILE, tenant=HOSTILE, error=HOSTILE, request_id=HOSTILE, **FAILED)
    save(log, [json.dumps(fields, ensure_ascii=escaped).encode()])
    printed = cli("audit", *command.split(), log, text=False).stdout
    assert re.fullmatch(rb"[\t -~]+\n", printed)
    if "--json" in command:
        assert json.loads(printed)["agent_id"] == HOSTILE
    else:
        assert printed.count(b"\t") == {"query": 8, "alerts": 7}[command]


def test_lines_that_are_not_records_are_counted(log, cli):
    first, second = chained(RECORDS[:2])
    junk = [b"[" * 10**5, b'{"a":' * 10**5, b"x" * 2**21, b"{}", b"\xff"]
    done = cli("audit", "query", save(log, [first, *junk, second]))
    assert len(done.stdout.splitlines()) == 2
    assert "not records: 5" in done.stderr


@pytest.fixture
def fired(log, cli):
    """fired(records, *args) -> the rules, in order."""

    def run(records, *args):
        done = cli("audit", "alerts", "--json", *args, save(log, chained(records)))
        assert (done.returncode, done.stderr) == (1 if done.stdout else 0, "")
        return [alert["rule"] for alert in json_lines(done.stdout)]

    return run


@pytest.mark.parametrize(
    ("fields", "args", "expected"),
    [
        ({}, "", []),
        (REJECTED, "", ["rejected"]),
        (FAILED, "", ["nonzero_exit"]),
        (FAILED, "--skip nonzero-exit", []),
        (FAILED, "--since 2026-03-02", []),
        (FAILED, "--agent other", []),
        (
            {"status": "timeout", "exit_code": None, "duration_ms": 3e4},
            "",
            ["nonzero_exit", "slow"],
        ),
        ({"status": "cancelled", "exit_code": None}, "", []),
        ({"duration_ms": 5000}, "", []),
        ({"duration_ms": 5000.5}, "", ["slow"]),
        ({"duration_ms": 5000.5}, "--max-duration 6s", []),
        ({"duration_ms": 1e300}, "", ["slow"]),
        ({"duration_ms": 9e-05}, "--max-duration 1ms", []),
        ({"stdout_bytes": 102400}, "", []),
        ({"stdout_bytes": 102400, "stderr_bytes": 1}, "", ["large_output"]),
        ({"stderr_bytes": 2000}, "--max-output 1KB", ["large_output"]),
    ],
)
def test_alerts_on_one_record(fired, fields, args, expected):
    assert fired([record(**fields)], *args.split()) == expected


def test_a_looping_agent_is_named_once(fired):
    assert fired([record(second, "x") for second in range(4)]) == []
    assert fired([record(second, "x") for second in range(12)]) == ["repeated_code"]
    assert fired([record(second, "x") for second in range(2)], "--repeats", 2) == ["repeated_code"]
    assert fired([record(0, "x", agent_id=str(agent)) for agent in range(9)]) == []
    hourly = [record(hour * HOUR, "x") for hour in range(5)]
    assert (fired(hourly), fired(hourly, "--repeat-window", "1d")) == ([], ["repeated_code"])


def period(start, count=100, bad=0, fields=None):
    """Records within ten minutes, the first `bad` of them with `fields`."""
    return [record(start + each, **(fields if each < bad else {})) for each in range(count)]


@pytest.mark.parametrize(
    ("rule", "before", "at_twice", "over"),
    [
        ("error_rate", (10, FAILED), (20, FAILED), (21, FAILED)),
        ("rejection_rate", (10, REJECTED), (20, REJECTED), (21, REJECTED)),
        ("p99_latency", (0, None), (2, {"duration_ms": 20}), (2, {"duration_ms": 22})),
        ("p99_latency", (0, None), (1, {"duration_ms": 999}), (2, {"duration_ms": 25})),
    ],
)
def test_alerts_at_over_twice_the_baseline(fired, rule, before, at_twice, over):
    def rules(recent, *args, gap=5 * HOUR):
        records = period(0, 100, *before) + period(gap, 100, *recent)
        return fired(records, "--skip", "rejected", "--skip", "nonzero_exit", *args)

    assert rules(at_twice) == []
    assert rules(over) == rules(over, "--since", "2026-03-01T04:00") == [rule]
    assert rules(over, "--factor", 3) == rules(over, "--min-runs", 101) == []
    assert rules(over, "--window", "6h") == []
    assert rules(over, gap=26 * HOUR) == []
    assert rules(over, "--baseline", "2d", gap=26 * HOUR) == [rule]


def test_a_spike_in_the_past_fires_once(fired):
    records = [record(each * 30) for each in range(1200)]
    for spiked in records[600:700]:
        spiked["duration_ms"] = 500
    assert fired(records) == ["p99_latency"]


def test_a_sessions_closing_record_is_not_a_run(log, cli, fired):
    denial = {"kind": "network", "target": "late.invalid:80"}
    closing = {"language": "session", "exit_code": None, "duration_ms": None, "denials": [denial]}
    save(log, chained([record(0, **closing), record(1, **FAILED), record(2, **closing)]))
    page = cli("audit", "report", log).stdout
    figures = dict(re.findall(r"<dt>(.*?)</dt><dd>(.*?)</dd>", page))
    assert (figures["Runs"], figures["Failed"], figures["With denials"]) == ("1", "100.0%", "0.0%")
    assert re.search(r"late\.invalid:80<.*?>2<", page)
    save(log, chained([record(0, **closing)]))
    assert "late.invalid:80" in cli("audit", "report", log).stdout

    records = period(0, 100, 10, FAILED) + period(5 * HOUR, 100, 21, FAILED)
    records += period(5 * HOUR + 100, 100, 100, closing)
    assert fired(records, "--skip", "nonzero_exit") == ["error_rate"]


def copy_and_truncate(log):
    shutil.copy(log, f"{log}.1")
    log.write_bytes(b"")


@pytest.mark.timeout(60)
@pytest.mark.parametrize(
    "rotate", [lambda log: log.rename(f"{log}.1"), copy_and_truncate], ids=["move", "truncate"]
)
def test_following_misses_nothing_across_rotations(log, binary, rotate):
    command = [binary, "audit", "alerts", "--follow", "--json", log]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE) as follower,
        Writer(log, max_size="64KiB") as writer,
    ):

        def fail(*names):
            for name in names:
                writer.begin(name)
                writer.finish(name, FAILED)

        def heard(count):
            return [json.loads(follower.stdout.readline())["request_id"] for _ in range(count)]

        try:
            fail("a")
            assert heard(1) == ["a"]
            stat = Path(f"/proc/{follower.pid}/stat")
            wait_for(lambda: ") S " in stat.read_text(), "the end of its first pass")
            follower.send_signal(signal.SIGSTOP)
            fail("b")
            rotate(log)
            fail("c", "d", "e")
            follower.send_signal(signal.SIGCONT)
            assert heard(4) == ["b", "c", "d", "e"]
            follower.send_signal(signal.SIGSTOP)
            for name in "fgh":
                writer.write(120, result=OK)
                fail(name)
            follower.send_signal(signal.SIGCONT)
            assert heard(3) == ["f", "g", "h"]
            follower.terminate()
            assert (follower.stdout.read(), follower.wait()) == (b"", 1)
        finally:
            follower.kill()


def test_the_report_is_written_where_asked_but_never_over_a_log(log, tmp_path, cli):
    before = save(log, chained(RECORDS)).read_bytes()
    page = cli("audit", "report", "--tenant", "acme", log).stdout
    assert "<dt>Runs</dt><dd>2</dd>" in page
    cli("audit", "report", "--tenant", "acme", "-o", tmp_path / "page.html", log, check=True)
    assert (tmp_path / "page.html").read_text() == page
    refused = cli("audit", "report", "-o", log, log)
    assert (refused.returncode, "--output names an audit log" in refused.stderr) == (125, True)
    assert log.read_bytes() == before
    assert "No records match" in cli("audit", "report", "--agent", "nobody", log).stdout


def test_the_report_keeps_the_busiest_agent_among_too_many(log, cli):
    records = [record(each * 999, agent_id=f"agent {each}") for each in range(12000)]
    save(log, (json.dumps(each).encode() for each in records + [record(agent_id="busy")] * 50))
    page = cli("audit", "report", log).stdout
    assert re.search(r"id='agents'.*\n<tr><td class='text'><bdi>busy<.*?>50<", page)
    assert "a count may be too low" in page
    volume = re.findall(r": ([\d,]+) ok</title>", page)
    assert sum(int(count.replace(",", "")) for count in volume) == 12050


@pytest.mark.parametrize("form", ["compressed", "marked", "just rotated"])
def test_the_report_overwrites_no_form_of_log(log, tmp_path, cli, form):
    text = save(log, chained(RECORDS)).read_bytes()
    other = write(tmp_path / "other.jsonl") if form == "just rotated" else tmp_path / "other"
    content = {"compressed": gzip.compress(text), "marked": b"\xef\xbb\xbf" + text}.get(form, b"")
    other.write_bytes(content)
    assert "--output names an audit log" in cli("audit", "report", "-o", other, log).stderr
    assert other.read_bytes() == content


def test_the_report_does_not_round_a_failure_away(log, cli):
    save(log, (json.dumps(each).encode() for each in [record()] * 3000 + [record(**FAILED)]))
    page = cli("audit", "report", log).stdout
    assert "<dt>Failed</dt><dd>&lt;0.1%</dd></div><div><dt>Rejected</dt><dd>0.0%</dd>" in page
    assert ">&gt;99.9%<" in page


def test_the_report_says_what_it_leaves_out(log, cli):
    flags = ["--tenant", "acme", "--agent", "<ann>", "--until", "2026-03-02"]
    page = cli("audit", "report", *flags, save(log, chained(RECORDS))).stdout
    assert "; only tenant acme; only agent &#60;ann&#62;; until 2026-03-02T00:00:00Z" in page


def test_the_percentiles_of_long_runs_are_right(log, cli):
    page = cli("audit", "report", save(log, chained([record(duration_ms=2 * 10**8)]))).stdout
    seconds = int(re.search(r"Median duration</dt><dd>(\d+) s", page)[1])
    assert seconds == pytest.approx(2 * 10**5, rel=0.025)


def test_a_log_that_is_named_twice_counts_once(log, cli):
    save(log, chained(RECORDS))
    done = cli("audit", "query", log, log.name, cwd=log.parent)
    assert len(done.stdout.splitlines()) == len(RECORDS)


@pytest.mark.parametrize("command", ["query", "alerts", "report"])
def test_a_file_with_no_record_does_not_pass_for_a_quiet_log(log, cli, command):
    log.write_text(save(log, chained(RECORDS)).read_text(), encoding="utf-16")
    done = cli("audit", command, log)
    assert (done.returncode, done.stdout) == (125, "")
    assert f"{log} is not an audit log" in done.stderr
    for quiet in ("", '{"v":1,"request_id":"to'):
        log.write_text(quiet)
        assert cli("audit", command, log).returncode == 0


def test_json_keeps_a_record_that_not_every_parser_takes(log, cli):
    fields = record(agent_id="zoë", error="\ud800", stdout_bytes=10**30)
    text = json.dumps(fields, separators=(",\t", ":")).replace("\\u00eb", "ë")
    assert json.loads(cli("audit", "query", "--json", save(log, [text.encode()])).stdout) == fields


def test_a_clock_that_was_once_ahead_neither_silences_nor_invents_alerts(fired):
    ahead = [record(10**8, "same")]
    records = period(0, 100, 10, FAILED) + period(5 * HOUR, 100, 50, FAILED)
    assert fired(ahead + records, "--skip", "nonzero_exit") == ["error_rate"]
    assert fired(ahead + [record(each * HOUR, "same") for each in range(9)]) == []


def test_a_page_that_cannot_be_written_leaves_the_last_one(log, tmp_path, cli):
    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    page = tmp_path / "pages" / "page.html"
    page.parent.mkdir()
    page.write_text("yesterday's")
    done = cli("audit", "report", "-o", page, save(log, chained(RECORDS)), preexec_fn=limit_files)
    assert (done.returncode, "File too large" in done.stderr) == (125, True)
    assert [each.read_text() for each in page.parent.iterdir()] == ["yesterday's"]
    cli("audit", "report", "-o", page.name, log, cwd=page.parent, check=True)
    assert page.read_text() == cli("audit", "report", log).stdout
