"""`fumehood token --config`, which adds a tenant to a file that someone wrote by hand."""

import json
import resource
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.service import Service, sha256

OLD = "a" * 64
# Each text has the addition between two bars.
LAYOUTS = {
    "block": "# é\U0001f600\ntenants:\n    acme:  # ours\n        token_sha256: OLD\n"
    "        # max_queued: 1\n"
    '|    beta:\n        token_sha256: ["NEW"]\n|\n# the rest\nlimits: {memory: 1GiB}\n',
    "list, no last line end": "Tenants:\n  acme:\n    token_sha256:\n    - OLD"
    '|\n  beta:\n    token_sha256: ["NEW"]\n|',
    "block scalar": "tenants:\n  acme:\n    token_sha256: >-\n      OLD\n"
    '|  beta:\n    token_sha256: ["NEW"]\n|profile: strict\n',
    "no tenants": '---\nprofile: strict # é\n|tenants:\n  beta:\n    token_sha256: ["NEW"]\n|...\n',
    "empty tenants": 'tenants: # none yet\n|  beta:\n    token_sha256: ["NEW"]\n|profile: strict\n',
    "only comments": '# to come\n|tenants:\n  beta:\n    token_sha256: ["NEW"]\n|',
    "flow": 'tenants: {acme: {token_sha256: [OLD]}|, "beta": {"token_sha256": ["NEW"]}|} # é\n',
    "empty JSON": '{|"tenants": {"beta": {"token_sha256": ["NEW"]}}|}\n',
    "JSON": '{\n\t"env": {"A": "\\ud83d\\ude00"},\n\t"tenants": {\n'
    '\t\t"acme": {"token_sha256": "OLD"}'
    '|,\n\t\t"beta": {"token_sha256": ["NEW"]}|\n\t}\n}\n',
}
SAVINGS = {
    "plain": lambda text: text.encode(),
    "Windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "PowerShell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
}
CASES = [(name, "plain") for name in LAYOUTS] + [("JSON", "Windows")]
CASES += [
    (name, saving) for name in ("block", "no tenants") for saving in ("Windows", "PowerShell")
]


@pytest.fixture
def config(tmp_path):
    path = tmp_path / "service.yaml"
    path.write_text(f"tenants:\n  acme:\n    token_sha256: {OLD}\n")
    return path


@pytest.mark.parametrize(("layout", "saving"), CASES)
def test_only_the_new_tenants_lines_are_added(cli, config, layout, saving):
    before, added, after = LAYOUTS[layout].replace("OLD", OLD).split("|")
    config.write_bytes(SAVINGS[saving](before + after))
    config.chmod(0o640)
    done = cli("token", "--config", config, "beta")
    assert done.returncode == 0, done.stderr
    added = added.replace("NEW", sha256(done.stdout.strip()))
    assert config.read_bytes() == SAVINGS[saving](before + added + after)
    assert (config.stat().st_mode & 0o777, list(config.parent.iterdir())) == (0o640, [config])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"tenants:\n  beta: {{token_sha256: {OLD}}}\n", "service.yaml:2: there is a tenant beta"),
        ("tenants: {acme: [}\n", "service.yaml:1:"),
        ("\nlimits: {memroy: 1GiB}\n", "service.yaml:2:"),
        ("tenants: ~\n", "add the lines by hand"),
        ("", "is empty"),
    ],
)
def test_a_refusal_changes_nothing_and_shows_no_token(cli, config, text, cause):
    config.write_text(text)
    done = cli("token", "--config", config, "beta")
    assert (done.returncode, done.stdout, config.read_text()) == (125, "", text)
    assert (cause in done.stderr, "fh_" in done.stderr) == (True, False), done.stderr


def test_a_write_that_fails_leaves_the_old_file(cli, config):
    before = config.read_bytes()

    def allow_no_more():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(before), len(before)))

    done = cli("token", "--config", config, "beta", preexec_fn=allow_no_more)
    assert (done.returncode, done.stdout, "which is as it was" in done.stderr) == (125, "", True)
    assert (config.read_bytes(), list(config.parent.iterdir())) == (before, [config])


def test_additions_at_once_through_a_link_are_all_kept(cli, config):
    link = config.with_name("link")
    link.symlink_to(config.name)
    with ThreadPoolExecutor(8) as pool:
        made = list(pool.map(lambda n: cli("token", "--json", "--config", link, f"t{n}"), range(8)))
    assert all(json.loads(done.stdout)["token_sha256"] in config.read_text() for done in made)
    assert link.is_symlink()


def test_a_running_server_takes_the_new_token(cli, binary, tmp_path):
    with Service(binary, tmp_path) as service:
        service.tokens["beta"] = cli(
            "token", "--config", service.config_path, "beta"
        ).stdout.strip()
        service.reload()
        assert [service.run("pass", name).status for name in ("acme", "beta")] == [200, 200]
