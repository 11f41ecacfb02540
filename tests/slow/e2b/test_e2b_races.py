"""Calls that are abandoned, or cut short by a pause or a kill. TEST_RACE_ROUNDS makes it a soak."""

import os
import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from support.e2b_clients import envelope, make_service
from support.service import wait_for

ROUNDS = int(os.environ.get("TEST_RACE_ROUNDS", "4"))
SERVE = """
import http.server as web, threading
server = web.ThreadingHTTPServer(("", 8000), web.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever).start()
"""


def start(*argv, **more):
    return envelope({"process": {"cmd": argv[0], "args": argv[1:]}, "tag": "t", **more})


TAGGED = {"process": {"tag": "t"}}
CALLS = [
    (49983, "POST /process.Process/Start", start("head", "-c", "20000000", "/dev/zero")),
    (
        49983,
        "POST /process.Process/Start",
        start("sleep", "50", pty={"size": {"cols": 9, "rows": 9}}),
    ),
    (49983, "POST /process.Process/Start", start("nonesuch")),
    (49983, "POST /process.Process/Connect", envelope(TAGGED)),
    (49983, "POST /process.Process/SendInput", {**TAGGED, "input": {"stdin": "QUFB" * 500_000}}),
    (49983, "POST /process.Process/StreamInput", envelope({"start": TAGGED}) + envelope({})),
    (49983, "POST /filesystem.Filesystem/WatchDir", envelope({"recursive": True})),
    (49983, "POST /filesystem.Filesystem/CreateWatcher", {}),
    (49983, "POST /filesystem.Filesystem/MakeDir", {"path": "d/e"}),
    (49983, "POST /filesystem.Filesystem/Remove", {"path": "d"}),
    (49983, "POST /files?path=d/f", bytes(500_000)),
    (49983, "GET /files?path=d/f", b""),
    (49999, "POST /execute", {"code": "for _ in range(9): display('x' * 900_000)"}),
    (49999, "POST /execute", {"code": "sleep 0.1", "language": "bash"}),
    (49999, "POST /execute", {"code": SERVE}),
    (49999, "POST /contexts/{context}/restart", b""),
    (49999, "POST /execute", '{"code": "1", "context_id": "{context}"}'),
    (8000, "GET /d/f", b""),
    (None, "POST /sandboxes/{id}/pause", b""),
    (None, "POST /sandboxes/{id}/connect", b""),
    (None, "POST /sandboxes/{id}/fork", {"timeout": 0}),
    (None, "GET /sandboxes/{id}/metrics", b""),
    (None, "GET /v2/sandboxes", b""),
]


def hammer(service, box, context, seed):
    chance = random.Random(seed)
    for port, line, body in chance.choices(CALLS, k=10):
        line = line.format(id=box.sandbox_id, context=context)
        body = body.replace("{context}", context).encode() if isinstance(body, str) else body
        headers = {
            "Host": box.get_host(port) if port else "test",
            "X-Access-Token": box._envd_access_token,
            "E2B-Traffic-Access-Token": box.traffic_access_token,
        }
        with suppress(ConnectionError), service.send(line, body, "acme", headers):
            time.sleep(chance.choice([0, 0.002, 0.02, 0.1]))


def test_nothing_is_left_of_calls_that_were_cut_short(binary, level, tmp_path, point_at, sync_sdk):
    with make_service(binary, tmp_path, {"isolation": level, "tenants": {"acme": {}}}) as service:
        point_at(service)
        for number in range(ROUNDS):
            box = sync_sdk.create(lifecycle={"on_timeout": "pause", "auto_resume": True})
            context = box.create_code_context().id
            with ThreadPoolExecutor() as pool:
                tasks = [
                    pool.submit(hammer, service, box, context, 4 * number + n) for n in range(4)
                ]
                tasks[0].result()
                assert box.kill()
            for task in tasks:
                task.result()
        wait_for(
            lambda: (
                not [
                    each for each in sync_sdk.list().next_items() if sync_sdk.kill(each.sandbox_id)
                ]
                and not service.metric("fumehood_sessions")
            )
        )
        assert sync_sdk.create().run_code("1").text == "1"
