"""The OpenAPI document, against the real server."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from support.service import Service

HERE = Path(__file__).parent
SOURCE = HERE.parents[2] / "src" / "server"
SETTINGS = """
# A well-formed path is a wrong call if an earlier request put a folder there, or a file above it.
[[operations]]
include-path-regex = "/(files|stat|make_dir|move|archive)"
checks.positive_data_acceptance.expected-statuses = ["2xx", "400", "401", "404", "429"]

# These tenants have no work_dir, and so no changes.
[[operations]]
include-path-regex = "/changes"
checks.positive_data_acceptance.expected-statuses = ["400", "401", "403", "429"]

# So is a write to a process that has ended, or a size for one that has no terminal.
[[operations]]
include-path-regex = "/processes/.*/(write|resize)"
checks.positive_data_acceptance.expected-statuses = ["2xx", "400", "401", "404", "409", "429"]

# It sends no Upgrade header.
[[operations]]
include-path-regex = "/ports/"
checks.positive_data_acceptance.expected-statuses = ["400", "401", "404", "429"]
"""


def test_the_document_has_every_route_and_field(binary, tmp_path):
    with Service(binary, tmp_path) as service:
        document = service.request("GET /openapi.json", tenant=None).json
    table = (SOURCE / "routes.c").read_text().replace('SESSION "', '"/v1/sessions/{}')
    table = table.replace(", SESSION,", ', "/v1/sessions/{}",').replace("{file}", "{}")
    for name, path in (("PROCESS", "processes"), ("SHELL", "shells")):
        whole = f'"/v1/sessions/{{}}/{path}/{{}}'
        table = table.replace(f'{name} "', whole).replace(f", {name},", f', {whole}",')
    table = table.replace("{set}", "{}").replace("{snapshot}", "{}")
    table = table.replace("{session}", "{}")
    assert set(re.findall(r'\{"([A-Z]+)", "([^"]+)"', table)) == {
        (method.upper(), re.sub(r"\{\w+\}", "{}", path))
        for path, operations in document["paths"].items()
        for method in operations.keys() - {"parameters"}
    }
    rows = re.findall(r'\{"(\w+)", read_\w+,([^}]*)\}', (SOURCE / "body.c").read_text())
    public = {name for name, rest in rows if "BODY_PRIVATE" not in rest}
    schemas = document["components"]["schemas"]
    assert public == {"mark"} | {name[6:] for name in schemas if name.startswith("field.")}


def test_typescript_types_compile_and_fit_a_real_stream(binary, tmp_path):
    with Service(binary, tmp_path) as service:
        (tmp_path / "api.json").write_bytes(service.request("GET /openapi.json").body)
        lines = service.run("print(1)", stream=True).body.splitlines()
    (tmp_path / "client.ts").write_text(f"""
import type {{ operations }} from "./api";
type Line = operations["run"]["responses"][200]["content"]["application/x-ndjson"];
const lines: Line[] = {json.dumps([json.loads(line) for line in lines])};
lines.map((line): string => (line.event == "output" ? line.data_base64 : line.result.status));
""")
    for command in ("openapi-typescript api.json -o api.ts", "tsc --strict --noEmit client.ts"):
        done = subprocess.run(command.split(), cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr


def fuzz(service, *options, session=None):
    parameters = f'[parameters]\n"path.session_id" = "{session}"\n' if session else ""
    (service.folder / "schemathesis.toml").write_text(SETTINGS + parameters)
    # No schema can say that `executable` names only what is in `files`.
    document = service.request("GET /openapi.json").json
    for schema in document["components"]["schemas"].values():
        schema.get("properties", {}).pop("executable", None)
    (service.folder / "api.json").write_text(json.dumps(document))
    command = ["schemathesis", "--no-color", "run", "api.json", "--url", service.url, *options]
    command += ["--checks", "all", "--max-examples", "10", "--generation-deterministic"]
    command += ["--header", f"Authorization: Bearer {service.tokens['acme']}"]
    result = subprocess.run(command, cwd=service.folder, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.timeout(900)
def test_schemathesis_finds_nothing(binary, tmp_path):
    config = {"limits": {"timeout": "5s"}, "sessions": {"max": 1000, "idle": "5s"}}
    with Service(binary, tmp_path, {**config, "tenants": {"acme": {}}}) as service:
        fuzz(service)
        assert service.records()


@pytest.mark.timeout(900)
def test_schemathesis_finds_nothing_in_an_open_session(binary, tmp_path):
    """With so few examples it may never follow the links as far as a step, so it is given one."""
    config = {"limits": {"timeout": "5s"}, "tenants": {"acme": {}}}
    with Service(binary, tmp_path, config) as service:
        session = service.request("POST /v1/sessions", {}).json["session_id"]
        options = ["--include-path-regex", "^/v1/sessions/", "--exclude-method", "DELETE"]
        fuzz(service, *options, "--phases", "coverage,fuzzing", session=session)
        steps = {each["language"] for each in service.records() if each["session_id"] == session}
        assert {"python", "exec"} <= steps
        assert service.request(f"GET /v1/sessions/{session}").json["marks"]
