"""Real clients that ignore the proxy's variables, against servers on loopback."""

import json
import os
import pwd
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from support import names, web

NODE = """
const [url, other] = process.argv.slice(2);
const replies = await Promise.all(Array.from({length: 20}, () => fetch(url).then(r => r.text())));
console.log(...new Set(replies));
await fetch(other).catch(error => console.log(error.cause.code));
"""
NODE_ARES = """
import dns from "node:dns/promises";
const [url, other] = process.argv.slice(2).map(text => new URL(text));
const [address] = await dns.resolve4(url.hostname);
if (address == (await dns.lookup(url.hostname)).address)
    console.log(await (await fetch(url)).text());
await dns.resolve4(other.hostname).catch(error => console.log(error.code));
"""
AIOHTTP = """
import asyncio, sys, aiohttp
async def main(url, other):
    connector = aiohttp.TCPConnector(resolver=aiohttp.%s())
    async with aiohttp.ClientSession(connector=connector) as client:
        async def get(url):
            async with client.get(url) as reply:
                return await reply.text()
        print(*set(await asyncio.gather(*(get(url) for _ in range(50)))))
        try:
            await get(other)
        except aiohttp.ClientConnectorDNSError:
            print("ENOTFOUND")
asyncio.run(main(*sys.argv[1:]))
"""
JAVA = """
import java.net.URI;
import java.net.http.*;
public class Get {
    public static void main(String[] urls) throws Exception {
        HttpClient client = HttpClient.newHttpClient();
        for (String url : urls) try {
            HttpRequest request = HttpRequest.newBuilder(URI.create(url)).build();
            System.out.println(client.send(request, HttpResponse.BodyHandlers.ofString()).body());
        } catch (java.net.ConnectException error) {
            System.out.println("ENOTFOUND");
        }
    }
}
"""
GO = """
package main
import ("errors"; "fmt"; "io"; "net"; "os"; "strings")
func main() {
    for _, url := range os.Args[1:] {
        host := strings.Split(url, "/")[2]
        peer, err := net.Dial("tcp", host)
        var unresolved *net.DNSError
        if errors.As(err, &unresolved) && unresolved.IsNotFound {
            fmt.Println("ENOTFOUND")
            continue
        } else if err != nil {
            panic(err)
        }
        fmt.Fprintf(peer, "GET /hello HTTP/1.1\\r\\nHost: %s\\r\\n\\r\\n", host)
        reply, _ := io.ReadAll(peer)
        fmt.Println(strings.Split(string(reply), "\\r\\n\\r\\n")[1])
    }
}
"""
# Each client's source, the command that builds it, and the one that runs it.
CLIENTS = {
    "fetch": ("get.mjs", NODE, None, ["node", "get.mjs"]),
    "node-c-ares": ("get.mjs", NODE_ARES, None, ["node", "get.mjs"]),
    "aiohttp": ("get.py", AIOHTTP % "ThreadedResolver", None, ["python", "get.py"]),
    "aiohttp-c-ares": ("get.py", AIOHTTP % "AsyncResolver", None, ["python", "get.py"]),
    "java": ("Get.java", JAVA, ["javac", "Get.java"], ["java", "-cp", ".", "Get"]),
    "static-go": ("get.go", GO, ["go", "build", "get.go"], ["./get"]),
}


@pytest.fixture(scope="module", params=CLIENTS)
def client(request, tmp_path_factory):
    name, source, build, command = CLIENTS[request.param]
    folder = tmp_path_factory.mktemp("client")
    (folder / name).write_text(source)
    if build:
        subprocess.run(build, cwd=folder, check=True, env={**os.environ, "CGO_ENABLED": "0"})
    return folder, command


@pytest.fixture
def execute(binary, level, tmp_path):
    def run(command, allow, **policy):
        policy |= {
            "isolation": level,
            "python": sys.executable,
            "toolchains": ["node", "java"],
            "limits": {"timeout": "2m", "memory": "2GiB", "processes": 256},
            "network": {"allow": [allow], "allow_private": ["127.0.0.1"]},
            "audit": {"sink": str(tmp_path / "audit.jsonl")},
            # Node reads the proxy's variables from version 24 on.
            "env": {"NODE_USE_ENV_PROXY": "0", **policy.get("env", {})},
        }
        (tmp_path / "policy.json").write_text(json.dumps(policy))
        start = names.with_names(tmp_path, "api.allowed.test", "other.test")
        done = subprocess.run(
            [
                *start,
                binary,
                "exec",
                "--json",
                "--policy",
                tmp_path / "policy.json",
                "--",
                *command,
            ],
            capture_output=True,
        )
        assert done.returncode == 0, done
        return json.loads(done.stdout), web.destinations(tmp_path / "audit.jsonl")

    return run


def test_an_http_client(client, execute, tmp_path):
    folder, command = client
    (tmp_path / "hello").write_text("hello")
    with web.serve(tmp_path) as site:
        port = site.server_port
        urls = [f"http://{host}:{port}/hello" for host in ("api.allowed.test", "other.test")]
        result, rows = execute([*command, *urls], f"*.allowed.test:{port}", work_dir=str(folder))
    assert result["stdout"] == "hello\nENOTFOUND\n", result
    assert list(rows) == [("api.allowed.test", None)]
    assert result["denials"][0]["target"] == "other.test"


def test_fetch_over_tls(execute, tmp_path):
    work = tmp_path / "work"
    work.mkdir()
    (work / "hello").write_text("hello")
    (work / "get.mjs").write_text(NODE)
    certificate = web.make_certificate(tmp_path, "api.allowed.test")
    shutil.copy(certificate, work / "ca.pem")
    with web.serve(work, certificate) as site:
        host = f"api.allowed.test:{site.server_port}"
        result, _ = execute(
            ["node", "get.mjs", f"https://{host}/hello", "https://other.test"],
            host,
            work_dir=str(work),
            env={"NODE_EXTRA_CA_CERTS": "ca.pem"},
        )
    assert result["stdout"] == "hello\nENOTFOUND\n", result


@pytest.fixture(scope="module")
def postgres():
    """The port of a server of our own. It refuses to run as root."""
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
    nobody = pwd.getpwnam("nobody")
    user = {} if os.geteuid() else {"user": nobody.pw_uid, "group": nobody.pw_gid}
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        if user:
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]

        def run(name, *arguments):
            command = [programs / name, "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL, **user)

        run("initdb", "--no-sync", "--username=tester", "--auth=trust")
        run("pg_ctl", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k {folder}", "start")
        try:
            yield port
        finally:
            run("pg_ctl", "--mode=immediate", "stop")


@pytest.mark.parametrize("host", ["api.allowed.test", "localhost", "127.0.0.1"])
def test_psycopg(execute, postgres, host):
    code = f"""
import psycopg
with psycopg.connect("host={host} port={postgres} user=tester dbname=postgres") as database:
    print(len(database.execute("select generate_series(1, 100000)").fetchall()))
"""
    result, rows = execute(["python", "-c", code], f"{host}:{postgres}")
    assert (result["stdout"], result["denials"]) == ("100000\n", []), result
    assert rows[host, None]["bytes_received"] > 100000
