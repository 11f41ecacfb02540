"""Reviewed changes from the command line, a server's tenants and MCP; and how they are kept."""

import json
import os
import pty
import re
import select
import subprocess

import pytest

import fumehood
from support import hosts
from support.mcp_host import Host, text
from support.service import Service, wait_for

pytestmark = pytest.mark.lengthy


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state"


@pytest.fixture
def here(cli, folder, state):
    """The command line, in the folder, with a store of its own."""
    return lambda *args, cwd=folder: cli(*args, cwd=cwd, env={"XDG_STATE_HOME": state})


@pytest.fixture
def review(here, level):
    def run(script):
        done = here("exec", "--review", f"--set=isolation={level}", "--", "sh", "-ec", script)
        return done, "".join(re.findall(r"changes apply (\w+)", done.stderr))

    return run


def test_the_commands(here, review, folder, state):
    _, older = review("echo x >older")
    done, newer = review("echo x >src/new; echo x >README; touch \"$(printf 'a\\033[2J')\"; exit 3")
    assert (done.returncode, done.stdout) == (3, "")
    listing = "modified  README\nadded     a\\x1b[2J\nadded     src/new\n"
    assert done.stderr.startswith(listing)
    assert here("changes", "list").stdout == listing
    assert re.findall(r"^\w+", here("changes", "list", "--all").stdout, re.M) == [newer, older]
    assert "no changes are pending" in here("changes", "list", cwd="/").stderr
    for *wrong, cause in (
        ["--", "no path follows"],
        ["README", "there is no change set README"],
        ["../own", "there is no change set ../own"],
        [newer, "README", "give one ID"],
    ):
        refused = here("changes", "discard", *wrong)
        assert (refused.returncode, cause in refused.stderr) == (125, True), refused
    assert (
        "applied 1 change; 2 still"
        in here("changes", "apply", "--", "new", cwd=folder / "src").stderr
    )
    (folder / "README").write_text("host")
    refused = here("changes", "apply")
    assert (refused.returncode, "README" in refused.stderr) == (1, True)
    assert here("changes", "discard").returncode == 0
    assert here("changes", "diff").stdout.startswith("diff --git a/older b/older\n")
    records = map(json.loads, (state / "fumehood/audit.jsonl").read_text().splitlines())
    actions = [
        (r["language"], r["status"], r["touched"]) for r in records if newer in str(r.get("reason"))
    ]
    assert actions == [
        ("apply", "ok", [f"{folder}/src/new"]),
        ("apply", "error", []),
        ("discard", "ok", [f"{folder}/README", f"{folder}/a\033[2J"]),
    ]
    assert here("audit", "verify").returncode == 0
    unrecorded = here("changes", "apply", "--audit", folder / "README/log")
    assert (unrecorded.returncode, (folder / "older").exists()) == (125, False)
    assert "can't write the audit log" in unrecorded.stderr


class Terminal:
    def __init__(self, command, cwd, env):
        self.fd, theirs = pty.openpty()
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
        self.process = subprocess.Popen(
            ["setsid", "-wc", *command], cwd=cwd, env=os.environ | env, **streams
        )
        os.close(theirs)

    def until(self, ending):
        seen = b""
        while ending not in seen:
            assert select.select([self.fd], [], [], 60)[0], seen
            seen += os.read(self.fd, 65536)
        return seen


@pytest.mark.parametrize("answer", ["a", "Keep", "d"])
def test_in_a_terminal_it_asks(binary, here, folder, state, answer):
    script = r"printf 'a\033]0;title\007\tb\r\n' >README"
    env = {
        "XDG_STATE_HOME": str(state),
        "PAGER": "sed s/^/paged:/",
        "TERM": "xterm",
        "NO_COLOR": "",
    }
    terminal = Terminal(
        [binary, "exec", "--review", "--tty", "--", "sh", "-c", script], folder, env
    )
    with terminal.process:
        assert b"modified  README" in terminal.until(b"[d]iscard? ")
        os.write(terminal.fd, b"what\n")
        terminal.until(b"[d]iscard? ")
        os.write(terminal.fd, b"s\n")
        shown = terminal.until(b"[d]iscard? ")
        os.write(terminal.fd, f"{answer}\n".encode())
    os.close(terminal.fd)
    assert b"paged:\033[32m+a\\x1b]0;title\\x07\tb\\x0d\033[m" in shown
    assert terminal.process.returncode == 0
    assert ("title" in (folder / "README").read_text()) == (answer == "a")
    assert bool(here("changes", "list", "--all").stdout) == (answer == "Keep")


def test_they_outlive_a_killed_engine(binary, here, level, folder, state):
    script = "echo x >README; rm docs/guide; echo ready; sleep 50"
    command = [binary, "exec", "--review", f"--set=isolation={level}", "--", "sh", "-c", script]
    env = os.environ | {"XDG_STATE_HOME": str(state)}
    with subprocess.Popen(
        command, cwd=folder, env=env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE
    ) as engine:
        assert engine.stdout.readline() == b"ready\n"
        assert " open " in here("changes", "list", "--all").stdout
        engine.kill()
    wait_for(lambda: " KiB " in here("changes", "list", "--all").stdout)
    assert not list(state.rglob("main.py"))
    assert "applied 2 changes" in here("changes", "apply").stderr
    assert os.listdir(state / "fumehood/changes/own") == []


def test_at_the_bound_a_review_is_refused_and_nothing_is_dropped(here, review, state):
    _, first = review("echo x >README")
    manifest = state / "fumehood/changes/own" / first / "manifest.json"
    assert manifest.parent.stat().st_mode & 0o777 == 0o700
    fields = json.loads(manifest.read_text())
    manifest.write_text(json.dumps(fields | {"kept_bytes": 20 << 30}))
    refused, _ = review("true")
    assert (refused.returncode, "apply or discard some" in refused.stderr) == (125, True)
    assert here("changes", "list").stdout == "modified  README\n"
    manifest.write_text(json.dumps(fields | {"version": 2}))
    assert "a later fumehood" in here("changes", "list", "--all").stderr
    assert "a later fumehood" in here("changes", "apply", first).stderr
    assert "discarded unread" in here("changes", "discard", first).stderr
    assert review("true")[0].returncode == 0


def test_an_ordinary_user_reads_what_the_run_has_locked(level):
    with hosts.staged(hosts.ORDINARY) as stage:
        folder = stage.make_folder()
        stage.make_file(folder)
        code = "os.makedirs('d/e'); open('d/e/f', 'w').write('x'); os.remove('canary')\n"
        code += "for path in ('d/e/f', 'd/e', 'd'): os.chmod(path, 0)"
        result = stage.run(code, "--review", "--work-dir", folder, level=level)
        assert "+x" in stage.call(stage.binary, "changes", "diff", result["change_set"]).stdout
        done = stage.call(stage.binary, "changes", "apply", result["change_set"])
        assert "applied 2 changes" in done.stderr
        assert ((folder / "d/e/f").stat()[0], os.listdir(folder)) == (0o100000, ["d"])


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")
def test_root_leaves_the_files_to_the_folders_owner(here, review, folder):
    subprocess.run(["chown", "-R", "54321:54321", folder], check=True)
    folder.chmod(0o777)
    review("mkdir new; echo x >new/file; ln -s file new/link; rm -f README; echo x >README")
    assert "applied 3" in here("changes", "apply").stderr
    assert {path.lstat()[4:6] for path in folder.rglob("*")} == {(54321, 54321)}


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can read another user's files")
def test_root_shows_no_file_that_the_folders_owner_could_not_read(here, review, folder):
    for name, mode in ((".env", 0o600), ("keys", 0o700)):
        os.chown(folder / name, 54321, 54321)
        (folder / name).chmod(mode)
    done, _ = review("cat .env keys/server.pem || true; rm -f .env README; mv keys k || true")
    assert "canary" not in done.stdout + here("changes", "diff").stdout
    assert here("changes", "list").stdout == "deleted   README\n"


def test_each_tenant_has_only_its_own(binary, cli, level, folder, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    policy = {"isolation": level, "work_dir": str(folder), "work_dir_mode": "review"}
    config = {"tenants": {"acme": {"policy": policy}, "other": {"policy": policy}, "none": {}}}
    with Service(
        binary, tmp_path / "server", config, env={"XDG_STATE_HOME": str(tmp_path / "state")}
    ) as service:
        executor = service.executor()
        changes = executor.changes(executor.exec(["touch", "a", "b", "c"]).change_set)
        with pytest.raises(fumehood.NotFoundError):
            service.executor("other").changes(changes.id)
        assert service.request("GET /v1/changes", tenant="other").json["change_sets"] == []
        service.request("GET /v1/changes", tenant="none").problem(403)
        service.request(f"POST /v1/changes/{changes.id}/apply", tenant=None).problem(401)
        service.request(f"POST /v1/changes/{changes.id}/apply", {"paths": [1]}).problem(400)
        service.request("POST /v1/changes/..%2Fown/list").problem(404)
        changes.apply(["a"])
        (folder / "b").write_text("host")

        def remote(verb, *args):
            env = {"FUMEHOOD_TOKEN": service.tokens["acme"]}
            return cli("changes", verb, "--server", service.address, *args, env=env)

        assert "a/c b/c" in remote("diff").stdout
        assert remote("apply").returncode == 1
        assert remote("apply", "--", "c").returncode == 0
        applied = [r for r in service.records() if (r["language"], r["status"]) == ("apply", "ok")]
        assert [(r["tenant"], r["touched"]) for r in applied] == [
            ("acme", [f"{folder}/{name}"]) for name in "ac"
        ]
        # Once the operator has taken the folder away, its changes can't be applied.
        moved = policy | {"work_dir": str(tmp_path / "elsewhere")}
        service.configure({"tenants": {"acme": {"policy": moved}}})
        service.reload()
        with pytest.raises(fumehood.NotFoundError):
            changes.discard()


def test_an_agent_sees_its_diff_and_can_not_apply_it(binary, level, folder):
    options = ["--work-dir", folder, "--set", f"isolation={level}", "--max-output", "1KiB"]
    with Host(binary, "--review", *options) as host:
        tools = {tool["name"] for tool in host.ask("tools/list")["result"]["tools"]}
        assert "diff" in tools
        assert not [name for name in tools if re.search("apply|discard|revert", name)]
        session = host.session("open('README', 'w').write('é\\n' * 400)")
        first = host.call("diff", session=session)["structuredContent"]
        assert "modified README\ndiff --git" in first["diff"]
        whole, page = first["diff"], first
        while "next_offset" in page:
            page = host.call("diff", session=session, offset=page["next_offset"])[
                "structuredContent"
            ]
            whole += page["diff"]
        assert whole.count("+é\n") == 400
        [single] = re.findall(r"change_set (\w+)", text(host.run("open('new', 'w').write('x')")))
        assert "+x" in text(host.call("diff", change_set=single, path="new"))
        assert host.call("diff")["isError"]
    assert (folder / "README").read_text() == "read me\n"
