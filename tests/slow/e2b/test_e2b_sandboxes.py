import datetime

import e2b
import pytest
from e2b_code_interpreter import Sandbox

from support import web
from support.e2b_clients import make_service
from support.service import wait_for


def ids(paginator):
    return [each.sandbox_id for each in paginator.next_items()]


def test_a_sandbox_is_made_found_and_killed(sdk):
    box = sdk.create(timeout=100, metadata={"task": "17"}, envs={"A": "é 1"})
    info = box.get_info()
    assert (info.sandbox_id, info.template_id) == (box.sandbox_id, "code-interpreter-v1")
    assert (info.metadata, info.state, info.memory_mb) == ({"task": "17"}, "running", 1024)
    assert round((info.end_at - info.started_at).total_seconds(), -1) == 100
    assert box.is_running()
    assert sdk.connect(box.sandbox_id).commands.run("echo $A").stdout == "é 1\n"
    assert box.kill() is True
    assert (box.kill(), sdk.kill(box.sandbox_id), box.is_running()) == (False, False, False)


def test_leaving_with_kills_it(sdk):
    with sdk.create() as box:
        assert box.is_running()
    assert not box.is_running()


def test_each_call_says_that_a_sandbox_is_gone(box):
    box.kill()
    for call in (box.get_info, box.connect, box.get_metrics, lambda: box.set_timeout(5)):
        with pytest.raises(e2b.SandboxException, match="not found"):
            call()
    for call in (box.files.read, box.files.exists, box.commands.run, box.run_code):
        with pytest.raises(e2b.TimeoutException, match="was not found"):
            call("x")


def test_home_is_the_working_folder(sync_box, level):
    script = "pwd; echo $HOME; mkdir -p /home/user/a/b; cd /home/user/a; echo hi > ~/a/b/c; cat b/c"
    here, home, text = sync_box.commands.run(script).stdout.split()
    assert (here, text) == (home, "hi")
    assert (here == "/home/user") == (level == "namespaces")
    assert sync_box.run_code("open('/home/user/a/b/c').read()").text == "'hi\\n'"
    assert sync_box.files.read(f"{here}/a/b/c") == "hi\n"


def test_the_timeout_ends_it_and_can_be_moved(sdk):
    box, other = sdk.create(timeout=100), sdk.create(timeout=100)
    end = box.get_info().end_at
    box.connect(timeout=1)
    assert box.get_info().end_at == end
    box.connect(timeout=200)
    assert box.get_info().end_at > end
    box.set_timeout(0)
    wait_for(lambda: not box.is_running())
    assert other.is_running()
    with pytest.raises(e2b.SandboxException, match=r"sessions\.age"):
        other.set_timeout(10**6)


def test_a_listing_has_filters_and_pages(sdk, service):
    tricky = {"a b&c=%": "é+ &=%20"}
    made = [sdk.create(metadata={"n": str(n % 2), **tricky}).sandbox_id for n in range(3)]
    sdk.create(api_key=service.tokens["other"])
    pages = sdk.list(limit=2)
    assert (ids(pages), pages.has_next) == (made[:0:-1], True)
    assert (ids(pages), pages.has_next) == (made[:1], False)
    assert ids(sdk.list(e2b.SandboxQuery({"n": "1", **tricky}))) == [made[1]]
    assert ids(sdk.list(e2b.SandboxQuery({"n": "2"}))) == []
    assert ids(sdk.list(e2b.SandboxQuery(state=[e2b.SandboxState.PAUSED]))) == []
    with pytest.raises(e2b.SandboxException, match="nextToken"):
        ids(sdk.list(next_token="x"))


@pytest.mark.current
def test_a_listing_by_order_template_and_time(sdk):
    first, second = sdk.create("greeter"), sdk.create()
    assert ids(sdk.list(order="asc")) == [first.sandbox_id, second.sandbox_id]
    assert ids(sdk.list(e2b.SandboxQuery(template="greeter"))) == [first.sandbox_id]
    since = second.get_info().started_at.astimezone(datetime.timezone(datetime.timedelta(hours=2)))
    assert ids(sdk.list(e2b.SandboxQuery(started_after=since))) == [second.sandbox_id]


def test_metrics_follow_what_it_uses(box):
    [before] = box.get_metrics()
    box.run_code("held = b'x' * (100 << 20); open('f', 'wb').write(held[: 5 << 20])")
    _, after = box.get_metrics()
    assert after.mem_used - before.mem_used > 90 << 20
    assert after.disk_used - before.disk_used >= 5 << 20
    assert 0 < after.cpu_used_pct <= 100
    assert (after.mem_total, after.disk_total, after.cpu_count) == (1 << 30, 512 << 20, 2)
    assert box.get_metrics(end=datetime.datetime(2020, 1, 1, tzinfo=datetime.timezone.utc)) == []


def test_a_template_is_a_policy_of_the_tenants(sdk, service):
    box = sdk.create("greeter")
    assert box.commands.run("echo $GREETING").stdout == "hello\n"
    assert box.get_info().memory_mb == 300
    assert sdk.create("base").commands.run("echo $GREETING").stdout == "\n"
    with pytest.raises(e2b.SandboxException, match="no template"):
        sdk.create("greeter", api_key=service.tokens["other"])


def test_a_work_dir_stands_at_home(sync_sdk, project, level):
    box = sync_sdk.create("project")
    box.files.write("/home/user/note", level)
    assert box.commands.run("cat /home/user/note note").stdout == 2 * level
    assert (project / "note").read_text() == level


def test_the_network_can_only_be_narrowed(sync_sdk, service):
    def policy_of(**options):
        box = sync_sdk.create("online", **options)
        proxy = box.commands.run("echo $https_proxy").stdout.strip()
        box.run_code("1")
        return bool(proxy), service.records()[-1]["policy_hash"]

    whole = policy_of()
    assert whole[0]
    assert policy_of(allow_internet_access=True) == whole
    assert not policy_of(allow_internet_access=False)[0]
    assert not policy_of(network={"deny_out": [e2b.ALL_TRAFFIC]})[0]
    narrow = policy_of(network={"allow_out": ["a.invalid"], "deny_out": [e2b.ALL_TRAFFIC]})
    assert narrow[0]
    assert narrow != whole
    with pytest.raises(e2b.SandboxException, match="would loosen"):
        sync_sdk.create("online", network={"allow_out": ["c.invalid"]})
    assert (
        sync_sdk.create(allow_internet_access=True).commands.run("echo $https_proxy").stdout == "\n"
    )


def test_a_host_that_allow_out_leaves_out_is_not_reached(binary, level, point_at, tmp_path):
    with web.serve(tmp_path) as kept, web.serve(tmp_path) as dropped:
        tenants = {"acme": {"policy": web.allowing(kept, dropped)}}
        config = {"isolation": level, "tenants": tenants}
        with make_service(binary, tmp_path / "service", config) as service:
            point_at(service)

            def reaches(site, **options):
                box, before = Sandbox.create(**options), site.connections
                fetch = f"import urllib.request as r; r.urlopen('{site.url}').status"
                is_answered = box.run_code(fetch).text == "200"
                assert is_answered == (site.connections > before)
                return is_answered

            narrow = {"allow_out": [kept.host], "deny_out": [e2b.ALL_TRAFFIC]}
            assert reaches(dropped) and reaches(kept, network=narrow)
            assert not reaches(dropped, network=narrow)
            assert not reaches(kept, allow_internet_access=False)


@pytest.mark.current
def test_its_size_can_only_be_lowered(sdk):
    box = sdk.create(cpu_count=1, memory_mb=128)
    assert (box.get_info().cpu_count, box.get_info().memory_mb) == (1, 128)
    assert box.run_code("b'x' * (300 << 20)").error.name == "LimitError"
    with pytest.raises(e2b.SandboxException, match="would loosen"):
        sdk.create(memory_mb=4096)


@pytest.mark.current
def test_a_request_that_is_sent_again_makes_no_second_sandbox(sdk):
    made = [sdk.create(idempotency_key=key).sandbox_id for key in ("a", "a", "b")]
    assert made[0] == made[1] != made[2]


@pytest.mark.parametrize(
    "options",
    [
        {"volume_mounts": {"/data": "v"}},
        {"mcp": {"exa": {}}},
        {"network": {"deny_out": ["192.0.2.1"]}},
        {"network": {"rules": {"a.invalid": [{"transform": {"headers": {"A": "b"}}}]}}},
        pytest.param(
            {"iam": {"tokens": {"a": {"audience": "b", "token_type": "JWT-SVID"}}}},
            marks=pytest.mark.current,
        ),
    ],
    ids=lambda options: next(iter(options)),
)
def test_what_a_sandbox_cant_have_is_refused(sync_sdk, options):
    with pytest.raises(e2b.SandboxException, match="does not offer"):
        sync_sdk.create("base", **options)
    assert ids(sync_sdk.list()) == []


def test_calls_that_we_dont_offer_say_so(box):
    for call in (
        lambda: box.update_network({"deny_out": [e2b.ALL_TRAFFIC]}),
        lambda: box.commands.run("id", user="root"),
        lambda: box.files.write("a", "b", user="root"),
        lambda: box.files.list("/tmp", user="root"),
        lambda: box.get_mcp_token(),
        lambda: e2b.Template.build(e2b.Template().from_base_image(), "mine"),
        lambda: e2b.Volume.create("data"),
    ):
        with pytest.raises(Exception, match="fumehood does not offer"):
            call()
    assert box.get_mcp_url().endswith(".invalid/mcp")
    assert box.commands.run("echo hi", user="user").stdout == "hi\n"


@pytest.mark.current
def test_secrets_and_entries_in_events_are_not_offered(sync_box):
    with pytest.raises(Exception, match="fumehood does not offer"):
        e2b.Secret.create("name", "value")
    with pytest.raises(e2b.TemplateException):  # the SDK's own, for the version that we give
        sync_box.files.watch_dir("/home/user", include_entry=True)


def test_quotas_and_the_audit_log_apply(sync_sdk, service):
    other = {"api_key": service.tokens["other"]}
    box = sync_sdk.create(metadata={"task": "audit"}, **other)
    refusal = service.request("POST /v2/sandboxes", {"templateID": "base"}, "other")
    assert (refusal.status, refusal.json["code"]) == (429, 429)
    box.run_code("1")
    box.commands.run("true")
    box.files.write("a", "b")
    box.kill()

    def records():
        return [each for each in service.records() if each["session_id"] == box.sandbox_id]

    wait_for(lambda: len(records()) == 5)
    assert {"python", "bash", "upload"} < {each["language"] for each in records()}
    assert all(
        (each["tenant"], each["metadata"]) == ("other", {"task": "audit"}) for each in records()
    )


def test_git_works_through_commands(sync_box):
    sync_box.git.init("/home/user/repo")
    sync_box.files.write("repo/a.txt", "a")
    assert [each.name for each in sync_box.git.status("/home/user/repo").file_status] == ["a.txt"]
