"""Records of what is not a run."""

import json
import re
from pathlib import Path

import pytest

from support.audit_logs import Writer, chained, read, record, save, write

V1 = Path(__file__).parent / "v1"
HOSTILE = "<b>\t\n\x1b[2J"


def act(writer, name, language, status="ok", reason=None, **fields):
    assert writer.begin(name, language=language, session_id="s", code="", **fields) == "ok"
    assert writer.ask(finish=name, result={"status": status}, reason=reason) == "ok"


@pytest.fixture
def mixed(log):
    with Writer(log) as writer:
        writer.write()
        act(writer, "up", "upload", touched=["a.csv", HOSTILE])
        act(writer, "back", "rollback", touched=[])
        act(writer, "full", "upload", "internal_error", touched=["big"])
        act(writer, "end", "session", reason=f"idle {HOSTILE}")
    return log


def test_an_action_names_its_paths_and_reason_and_keeps_every_field(mixed, verify):
    run, *actions = read(mixed)
    assert [(each["touched"], each["reason"]) for each in actions] == [
        (["a.csv", HOSTILE], None),
        ([], None),
        (["big"], None),
        ([], f"idle {HOSTILE}"),
    ]
    assert not {"touched", "reason"} & run.keys()
    may_be_null = {"tenant", "agent_id", "session_id", "exit_code", "signal", "limit", "error"}
    may_be_null |= {"duration_ms", "network", "isolation"}
    for action in actions:
        for key, value in read(V1 / "plain.jsonl-000000000002")[0].items():
            assert key in action
            assert key in may_be_null or type(action[key]) is type(value), key
    assert (verify(mixed)["ok"], verify(mixed)["records"]) == (True, 5)


def test_query_shows_actions_in_its_nine_columns(mixed, cli):
    rows = [line.split("\t") for line in cli("audit", "query", mixed).stdout.splitlines()]
    assert {len(row) for row in rows} == {9}
    assert [row[8].partition("<")[0] for row in rows] == [
        "-",
        "upload a.csv, ",
        "rollback",
        "upload big",
        "session: idle ",
    ]


def test_only_a_failed_action_raises_an_alert(mixed, cli):
    done = cli("audit", "alerts", "--json", "--repeats", 2, mixed)
    alert = json.loads(done.stdout)
    assert (done.returncode, alert["rule"], alert["touched"]) == (1, "failed_action", ["big"])
    assert cli("audit", "alerts", mixed).stdout.endswith("\tupload big\n")
    assert cli("audit", "alerts", "--skip", "failed_action", mixed).returncode == 0


def test_the_report_lists_actions_apart_from_runs(mixed, cli):
    page = cli("audit", "report", mixed).stdout
    assert "<dt>Runs</dt><dd>1</dd></div><div><dt>Failed</dt><dd>0.0%</dd>" in page
    table = page[page.index("id='actions'") :]
    assert {"upload", "a.csv", "big", "rollback", "session"} <= set(
        re.findall("<bdi>(.*?)<", table)
    )
    assert "idle &#60;b&#62;" in table


def test_a_kind_of_a_later_release_is_not_a_run(log, cli):
    save(log, chained([record(), record(language="teleport", touched=[])]))
    assert "<dt>Runs</dt><dd>1</dd>" in cli("audit", "report", log).stdout


def test_a_flood_of_paths_is_cut_and_counted(log, verify):
    with Writer(log) as writer:
        act(writer, "id", "upload", reason="é" * 9000, touched=["\x01" * 50] * 20000)
    [found] = read(log)
    assert 0 < len(found["touched"]) == 20000 - found["omitted"]
    assert found["reason"] == "é" * 256 + "..."
    assert verify(log)["ok"]


def test_an_interrupted_action_names_its_first_paths(log):
    with Writer(log) as writer:
        writer.begin("id", language="upload", touched=["a", "b/c", "d" * 300])
        writer.kill()
    [found] = read(write(log, 0))
    assert (found["status"], found["touched"], found["omitted"]) == ("interrupted", ["a", "b/c"], 1)


def test_a_journal_from_before_actions_had_paths_is_recovered(log):
    with Writer(log) as writer:
        writer.begin("id", agent_id="coder")
        writer.kill()
    journal = Path(f"{log}.d/journal")
    journal.write_bytes(journal.read_bytes()[: 2048 + 1808])
    [found] = read(write(log, 0))
    assert (found["status"], found["agent_id"]) == ("interrupted", "coder")


def test_an_interrupted_record_keeps_its_trace_and_the_metadata_that_fits(log):
    metadata = {"task": "17", "long": "x" * 2000, "empty": "", "ü": "é"}
    with Writer(log) as writer:
        writer.begin("id", agent_id="coder", metadata=metadata, trace_id="a" * 32)
        writer.kill()
    [found] = read(write(log, 0))
    del metadata["long"]
    assert (found["agent_id"], found["trace_id"], found["usage"]) == ("coder", "a" * 32, None)
    assert (found["metadata"], found["omitted"]) == (metadata, 1)


def test_the_largest_metadata_stays_whole_beside_a_flood_of_findings(log, verify):
    metadata = {f"{number:02}": "\x7f" * 62 for number in range(64)}
    flood = ["\x01" * 50] * 2000
    with Writer(log) as writer:
        writer.begin("id", agent_id="\x01" * 256, metadata=metadata)
        result = {"violations": flood, "denials": flood, "message": "\x01" * 9000}
        assert writer.finish("id", result, network={"allowed": flood}) == "ok"
    assert read(log)[0]["metadata"] == metadata
    assert verify(log)["ok"]
