"""The SDK against a server that has a certificate."""

import os
import subprocess
import sys

from support import web
from support.e2b_clients import make_service, stays_here, variables

# In a process of its own, since the SDK reads its authorities once.
CLIENT = """
from e2b_code_interpreter import Sandbox
with Sandbox.create() as sandbox:
    sandbox.files.write("numbers.txt", "1 2 3 " * 200_000)
    print(sandbox.run_code("sum(map(int, open('numbers.txt').read().split()))").text)
    print(sandbox.commands.run("wc -w < numbers.txt").stdout)
    print(len(sandbox.files.read("numbers.txt")))
"""


def test_cells_commands_and_files(binary, level, tmp_path, check_fence):
    authority = web.make_certificate(tmp_path, "authority")
    certificate = web.issue(tmp_path / "leaf", authority, "IP:127.0.0.1")
    pair = {"tls_cert": str(certificate), "tls_key": str(certificate.with_name("key.pem"))}
    config = {"isolation": level, "server": pair, "tenants": {"acme": {}}}
    with make_service(binary, tmp_path / "service", config) as service:
        service.url = f"https://{service.address}"
        env = os.environ | variables(service)
        assert stays_here(env)

        def run(**more):
            command = [sys.executable, "-c", CLIENT]
            return subprocess.run(command, env=env | more, capture_output=True, text=True)

        trusting = run(SSL_CERT_FILE=str(authority))
        assert trusting.stdout.split() == ["1200000", "600000", "1200000"], trusting.stderr
        assert "certificate" in run().stderr.lower()
    check_fence()
