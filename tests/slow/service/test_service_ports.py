"""Forwarded ports among tenants and replicas, and in a session's life."""

import json
import os
import socket
import time

import pytest

import fumehood
from support import ports
from support.service import Service

UPGRADE = {"Connection": "Upgrade", "Upgrade": "fumehood"}


def test_a_port_is_its_tenants_and_is_audited_between_replicas(binary, level, tmp_path):
    (tmp_path / "replicas.key").write_text(os.urandom(32).hex())
    tenant = {"policy": {"isolation": level}}
    config = {"replicas": {"key_file": "../replicas.key"}, "tenants": {"acme": tenant, "other": {}}}
    tokens = {}
    with (
        Service(binary, tmp_path / "a", config, tokens=tokens, replica=True) as holder,
        Service(binary, tmp_path / "b", config, tokens=tokens, replica=True) as passer,
        holder.executor().session() as session,
    ):
        assert session.run(ports.SERVER + "listen(8000)").ok
        route = f"GET /v1/sessions/{session.id}/ports"
        for replica in holder, passer:
            replica.request(f"{route}/8000", tenant=None, headers=UPGRADE).problem(401)
            replica.request(f"{route}/8000", tenant="other", headers=UPGRADE).problem(404)
            assert "Upgrade" in replica.request(f"{route}/8000").problem(400)
            replica.request(f"{route}/65536", headers=UPGRADE).problem(400)
            assert "listens" in replica.request(f"{route}/1?listen=0", headers=UPGRADE).problem(502)
        session._client = passer.executor()._client
        with session.forward(8000) as forward:
            ports.check_any_tcp(forward.port, 1_000_000)
        records = [each for each in holder.records() if each["language"] == "forward"]
        assert [(each["session_id"], each["tenant"], each["touched"]) for each in records] == [
            (session.id, "acme", [f"localhost:{port}"]) for port in (1, 8000)
        ]

        body = {"code": ports.UNTIL_ASKED}
        with holder.send("POST /v1/run", body, headers=UPGRADE) as run, run.makefile("rb") as lines:
            assert b" 101 " in lines.readline()
            started = json.loads(next(line for line in lines if line.startswith(b"{")))
            route = f"GET /v1/runs/{started['run_id']}/ports/1"
            passer.request(route, headers=UPGRADE).problem(502)
            for replica in holder, passer:
                replica.request(route, tenant="other", headers=UPGRADE).problem(404)
            run.sendall(b"5\r\nwhat\n\r\n")
            assert b"the run was cancelled" in lines.read()
        passer.request(route, headers=UPGRADE).problem(404)


def test_a_reader_may_stall_and_holds_up_no_shutdown(binary, level, tmp_path):
    tenants = {"acme": {"policy": {"isolation": level}}}
    config = {"server": {"client_timeout": "500ms"}, "tenants": tenants}
    with Service(binary, tmp_path, config) as service, service.executor().session() as session:
        session.run(ports.SERVER + "listen(8000)")
        port = session.forward(8000).port
        with ports.connect(port, b"q") as stalled, ports.connect(port, b"e") as silent:
            stalled.shutdown(socket.SHUT_WR)
            time.sleep(1.5)
            assert len(ports.read_all(stalled)) == 3_000_000
            silent.sendall(b".")
            assert silent.recv(1) == b"."
            service.stop()


def test_traffic_keeps_a_session_and_its_end_closes_the_connection(binary, level, tmp_path):
    config = {
        "sessions": {"idle": "2s"},
        "tenants": {"acme": {"policy": {"isolation": level}}},
    }
    with Service(binary, tmp_path, config) as service, service.executor().session() as session:
        session.run(ports.SERVER + "listen(8000)")
        with ports.connect(session.forward(8000).port, b"e") as sock:
            until = time.monotonic() + 3
            while time.monotonic() < until:
                sock.sendall(b".")
                assert sock.recv(1) == b"."
            assert sock.recv(1) == b""
        with pytest.raises(fumehood.NotFoundError, match="idle"):
            session.run("pass")
