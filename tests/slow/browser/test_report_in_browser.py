import shutil

import pytest
from playwright.sync_api import sync_playwright

from support.audit_logs import chained, record, save

MARKUP = (
    """</bdi></td></title></style>'"><img src=x onerror="forged=1"><script>forged=1</script>&lt;"""
)
TEXT_FIELDS = "request_id tenant agent_id session_id language code_hash status error limit"
OFFLINE = [
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-gpu",
]


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=OFFLINE
        )
        yield chromium
        chromium.close()


@pytest.fixture
def show(browser):
    """show(path) -> the page, and the addresses that it asked for."""

    def open_page(path, width=1200):
        # Without its Content-Security-Policy, so that the escaping is tested alone.
        page = browser.new_page(bypass_csp=True, viewport={"width": width, "height": 800})
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        return page, requests

    return open_page


@pytest.fixture
def report(cli, tmp_path):
    def make(records, name="audit.jsonl"):
        log = save(tmp_path / name, chained(records))
        cli("audit", "report", "-o", tmp_path / "report.html", log, check=True)
        return tmp_path / "report.html"

    return make


def rows(page, section):
    found = page.locator(f"#{section} tbody tr").all()
    return [[cell for cell in row.locator("td").all_inner_texts() if cell] for row in found]


def test_the_markup_would_run_if_it_got_in(show, tmp_path):
    (tmp_path / "control.html").write_text(f"<table><tr><td><bdi>{MARKUP}</table>")
    page, requests = show(tmp_path / "control.html")
    assert (page.evaluate("window.forged"), len(requests)) == (1, 2)


def test_markup_in_every_text_field_stays_text(show, report):
    fields = dict.fromkeys(TEXT_FIELDS.split(), MARKUP)
    denial = dict.fromkeys(["kind", "target", "hint"], MARKUP)
    name = MARKUP.replace("/", "")
    path = report([record(**fields, validator_violations=[MARKUP], denials=[denial])], name)
    page, requests = show(path)
    assert page.evaluate("window.forged") is None
    assert (page.locator("script, img").count(), requests) == (0, [path.as_uri()])
    assert rows(page, "violations") == [[MARKUP, "1"]]
    assert rows(page, "denials") == [[MARKUP, MARKUP, "1"]]
    assert rows(page, "agents")[0][:3] == [MARKUP, MARKUP, "1"]
    assert rows(page, "outcomes") == [["other", "1", "100.0%"]]
    assert rows(page, "tenants")[0][:2] == [MARKUP, "1"]
    assert rows(page, "causes") == [["other", MARKUP, "1"]]
    assert page.locator("header p").inner_text().endswith(name)


@pytest.mark.parametrize("width", [1200, 400])
def test_long_and_reversing_text_keeps_the_layout(show, report, width):
    records = [record(agent_id="\u202eevil\n"), record(agent_id="W" * 256, tenant="é" * 200)]
    page, _ = show(report(records), width)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert [row[0] for row in rows(page, "agents")] == ["W" * 160 + "…", r"\u202eevil\n"]


def test_tenants_causes_and_limits_add_up(show, report):
    def used(cpu_ms, mib):
        return {"cpu_ms": cpu_ms, "peak_memory_bytes": mib * 2**20}

    def over(amount):
        error = f"the run went over its limit on memory ({amount}); use less"
        return record(tenant="acme", status="limit", limit="memory", error=error, usage=used(5, 64))

    crash = "the program exited with code 1 after an uncaught KeyError"
    records = [
        *(record(tenant="acme", usage=used(600_000, 10)) for _ in range(2)),
        *(over(amount) for amount in ("64MiB", "1GiB", "2GiB")),
        record(tenant="acme", language="session", touched=[], usage=used(1235, 300)),
        *(record(tenant="beta", status="error", error=f"{crash}; see stderr") for _ in range(2)),
        record(tenant=MARKUP, status="timeout", error="the run reached its timeout of 3s"),
    ]
    page, _ = show(report(records))
    assert rows(page, "tenants")[:2] == [
        ["acme", "5", "3", "0", "0.05 s", "1,201.25 s", "300 MiB"],
        ["beta", "2", "2", "0", "0.02 s", "\N{EN DASH}", "\N{EN DASH}"],
    ]
    assert rows(page, "causes") == [
        ["limit", "the run went over its limit on memory", "3"],
        ["error", crash, "2"],
        ["timeout", "the run reached its timeout", "1"],
    ]
    assert rows(page, "limits") == [["memory", "acme", "3"], ["timeout", MARKUP, "1"]]
    assert "being older or interrupted: 3." in page.locator("footer").inner_text()


def test_the_charts_and_tables_show_the_log(show, report):
    refused = {"kind": "network", "target": "example.com:443"}
    records = [
        *(record(0, agent_id="coder", duration_ms=10) for _ in range(20)),
        *(record(3600, agent_id="coder", duration_ms=1000) for _ in range(10)),
        *(record(7200, status="rejected", validator_violations=["import os"]) for _ in range(8)),
        *(record(9000, status="error", duration_ms=100, denials=[refused]) for _ in range(2)),
    ]
    page, _ = show(report(records))
    assert page.locator("#figures dd").all_inner_texts()[:5] == [
        *("40", "5.0%", "20.0%", "5.0%", "10 ms")
    ]
    bars = [bar.bounding_box() for bar in page.locator("#volume rect").all()]
    assert [round(20 * bar["height"] / bars[0]["height"]) for bar in bars] == [20, 10, 8, 2]
    assert [bar["x"] for bar in bars] == sorted({bar["x"] for bar in bars})
    fills = "bars => bars.map(bar => getComputedStyle(bar).fill)"
    assert len(set(page.locator("#volume rect").evaluate_all(fills))) == 3
    fast, slow, middling = (dot.bounding_box()["y"] for dot in page.locator(".p99 circle").all())
    assert fast - middling == pytest.approx(middling - slow, rel=0.1)
    assert fast > middling > slow
    assert rows(page, "outcomes") == [
        ["ok", "30", "75.0%"],
        ["error", "2", "5.0%"],
        ["rejected", "8", "20.0%"],
    ]
    assert rows(page, "violations") == [["import os", "8"]]
    assert rows(page, "denials") == [["network", "example.com:443", "2"]]
    assert rows(page, "agents") == [
        ["coder", "none", "30", "0", "0", "0", "340 ms", "1 s"],
        ["none", "none", "10", "2", "8", "2", "100 ms", "100 ms"],
    ]
