"""The systemd unit, the Compose file, the SBOM and the workflows, each read by its own tool."""

import json
import re
import subprocess
import sys
from pathlib import Path

from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator

ROOT = Path(__file__).resolve().parents[3]


def run(*command):
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


def test_systemd_accepts_the_unit_and_rates_it_well(binary, tmp_path):
    text = (ROOT / "deploy/systemd/fumehood.service").read_text()
    unit = tmp_path / "fumehood.service"
    unit.write_text(text.replace("/usr/local/bin/fumehood", str(binary)))
    verified = run("systemd-analyze", "verify", "--man=no", unit)
    assert verified.returncode == 0 and "fumehood" not in verified.stderr, verified.stderr

    rate = ["systemd-analyze", "security", "--offline=yes", "--threshold=40", unit]
    assert run(*rate).returncode == 0, run(*rate).stdout
    unit.write_text(text.split("NoNewPrivileges")[0])
    assert run(*rate).returncode != 0


def test_compose_has_every_restriction():
    done = run(
        "docker-compose", "--file", "deploy/container/compose.yaml", "config", "--format=json"
    )
    assert (done.returncode, done.stderr) == (0, "")
    service = json.loads(done.stdout)["services"]["fumehood"]
    assert Path(service["build"]["context"], service["build"]["dockerfile"]).is_file()
    expected = {
        "read_only": True,
        "tmpfs": ["/tmp:noexec,nosuid,nodev,size=100m"],
        "cpus": 0.5,
        "mem_limit": str(256 << 20),
        "pids_limit": 50,
        "network_mode": "none",
        "cap_drop": ["ALL"],
        "security_opt": ["no-new-privileges"],
    }
    assert {key: service.get(key) for key in expected} == expected


def test_the_sbom_names_every_library_that_is_linked(binary):
    done = run(sys.executable, "deploy/sbom.py", binary.parent)
    assert done.returncode == 0, done.stderr
    assert JsonStrictValidator(SchemaVersion.V1_5).validate_str(done.stdout) is None
    components = {each["name"]: each for each in json.loads(done.stdout)["components"]}

    links = binary.parent / "CMakeFiles/fumehood.dir/link.txt"
    commands = run("ninja", "-C", binary.parent, "-t", "commands", "-s", "fumehood").stdout
    linked = re.findall(r" /usr/\S*/lib(\w+)\.(a|so)\b", commands or links.read_text())
    assert len(linked) >= 4
    for name, kind in linked:
        component = next(
            components[key] for key in (name, f"lib{name}", f"{name}lib") if key in components
        )
        assert component["properties"][0]["value"] == {"a": "static", "so": "shared"}[kind]
    assert components["openssl"]["version"].startswith(run("openssl", "version").stdout.split()[1])
    assert "OpenSSL" in (ROOT / "NOTICE").read_text()
    assert components["glibc"]["version"].startswith(
        run("getconf", "GNU_LIBC_VERSION").stdout[6:-1]
    )


def test_the_sbom_of_no_build_is_an_error(tmp_path):
    done = run(sys.executable, "deploy/sbom.py", tmp_path)
    assert (done.returncode, done.stdout) == (1, "") and "CMakeCache.txt" in done.stderr


def test_workflows_and_scripts_pass_their_linters():
    workflows = sorted(ROOT.glob(".github/workflows/*.yml"))
    assert workflows
    for command in ["actionlint", *workflows], ["shellcheck", "deploy/pin"]:
        done = run(*command)
        assert done.returncode == 0, done.stdout + done.stderr
