"""Each client trusts the proxy's authority with no setting, and its key reaches the server."""

import base64
import json
import os
import ssl
import subprocess
import sys

import pytest

from support import api, web

WORDS = ["Hello", " your key is ", None]


def openai_events(words):
    for word in words:
        chunk = {"id": "1", "object": "chat.completion.chunk", "created": 1, "model": "m"}
        yield None, chunk | {"choices": [{"index": 0, "delta": {"content": word}}]}


def anthropic_events(words):
    message = {"id": "1", "type": "message", "role": "assistant", "content": [], "model": "m"}
    yield "message_start", {"message": message | {"usage": {"input_tokens": 1, "output_tokens": 1}}}
    yield "content_block_start", {"index": 0, "content_block": {"type": "text", "text": ""}}
    for word in words:
        yield "content_block_delta", {"index": 0, "delta": {"type": "text_delta", "text": word}}
    yield "content_block_stop", {"index": 0}
    yield "message_stop", {}


class Handler(api.Handler):
    def stream(self, events, key):
        """After each word it waits until the client has said that it has it."""
        self.body()
        self.begin(Content_Type="text/event-stream", Transfer_Encoding="chunked")
        for name, data in events([word or key for word in WORDS]):
            event = f"event: {name}\n" if name else ""
            self.chunk(f"{event}data: {json.dumps(data | {'type': name})}\n\n".encode())
            if name in (None, "content_block_delta"):
                assert self.server.resumed.acquire(timeout=60)
        self.chunk(b"")

    def on_v1_chat_completions(self):
        self.stream(openai_events, self.key.decode())

    def on_v1_messages(self):
        self.stream(anthropic_events, self.headers["X-Api-Key"] or self.key.decode())

    def on_repo_info_refs(self):
        if self.key:
            self.answer(b"%s\trefs/heads/main\n" % (b"1" * 40))
        else:
            self.answer(b"", 401, WWW_Authenticate='Basic realm="git"')

    def on_repo_HEAD(self):
        self.answer(b"ref: refs/heads/main\n")

    def describe(self):
        if self.path == "/index/config.json" and self.key:
            self.answer(json.dumps({"dl": "https://localhost/", "auth-required": True}).encode())
        elif self.path.endswith("/@v/list"):
            self.answer(b"v1.2.3\n")
        elif self.path.endswith(".info"):
            self.answer(b'{"Version": "v1.2.3"}')
        elif self.path.endswith(".mod"):
            self.answer(b"module example.com/leaf\n")
        elif self.path.startswith("/index/"):
            entry = {"name": "leaf", "vers": "1.2.3", "deps": [], "cksum": "0" * 64, "features": {}}
            self.answer(json.dumps(entry).encode(), 200 if self.key else 401)
        else:
            super().describe()


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    return web.make_certificate(tmp_path_factory.mktemp("authority"))


@pytest.fixture
def site(certificate):
    with api.serve(certificate, Handler) as site:
        yield site


@pytest.fixture
def executor(make_executor, site, certificate, tmp_path):
    (tmp_path / "key").write_text(api.VALUE)
    policy = api.with_secret(tmp_path / "key", certificate, [site])
    return make_executor(policy | {"profile": "coding", "env.URL": site.url})


PRELUDE = """
import os
KEY, URL = os.environ["KEY"], os.environ["URL"]
BEARER = {"Authorization": "Bearer " + KEY}
"""
AIOHTTP = """
import aiohttp, asyncio
async def main():
    async with aiohttp.ClientSession(headers=BEARER) as session:
        async with session.get(URL + "/bytewise") as reply:
            print(await reply.text())
asyncio.run(main())
"""
PYTHON = {
    "requests": "import requests; print(requests.get(URL + '/bytewise', headers=BEARER).text)",
    "httpx": "import httpx; print(httpx.get(URL + '/bytewise', headers=BEARER).text)",
    "aiohttp": AIOHTTP,
}
JAVA = """
import java.net.URI;
import java.net.http.*;
public class Main {
    public static void main(String[] words) throws Exception {
        var request = HttpRequest.newBuilder(URI.create(System.getenv("URL") + "/bytewise"))
            .header("Authorization", "Bearer " + System.getenv("KEY")).build();
        var text = HttpResponse.BodyHandlers.ofString();
        System.out.println(HttpClient.newHttpClient().send(request, text).body());
    }
}
"""
NODE = """
const headers = {authorization: "Bearer " + process.env.KEY};
fetch(process.env.URL + "/bytewise", {headers}).then(reply => reply.text()).then(console.log);
"""
PROGRAMS = {
    "curl": ('curl -sS -H "Authorization: Bearer $KEY" $URL/bytewise', {}),
    "node": ("node main.js", {"main.js": NODE}),
    "java": ("java -XX:TieredStopAtLevel=1 Main.java", {"Main.java": JAVA}),
}


def bearers(site):
    return [
        {k.lower(): v for k, v in each[2].items()}.get("authorization") for each in site.requests
    ]


def assert_used_but_not_seen(result, site):
    assert result.ok, result.stderr
    assert result.stdout.startswith("<fumehood-placeholder-KEY-")
    assert bearers(site) == [f"Bearer {api.VALUE}"]


@pytest.mark.parametrize("client", PYTHON)
def test_python_clients(run_either, executor, site, client):
    assert_used_but_not_seen(run_either(PRELUDE + PYTHON[client], executor), site)


def test_a_client_that_was_loaded_ahead_of_the_run(run_warm, site, certificate, tmp_path):
    (tmp_path / "key").write_text(api.VALUE)
    policy = api.with_secret(tmp_path / "key", certificate, [site]) | {"env.URL": site.url}
    result = run_warm(PRELUDE + AIOHTTP, policy=policy | {"preload": ["aiohttp"]})
    assert_used_but_not_seen(result, site)


@pytest.mark.parametrize("client", PROGRAMS)
def test_other_languages(executor, site, client):
    command, files = PROGRAMS[client]
    assert_used_but_not_seen(executor.exec(["bash", "-c", command], files=files), site)


@pytest.mark.parametrize(
    ("command", "answer"),
    [
        ("git ls-remote {}/repo", "refs/heads/main"),
        ("GOPROXY={} GOSUMDB=off go list -m -versions example.com/leaf", "v1.2.3"),
    ],
    ids=["git", "go"],
)
def test_the_placeholder_as_a_urls_password(executor, site, command, answer):
    result = executor.exec(["bash", "-c", command.format(f"https://me:$KEY@{site.host}")])
    assert result.ok and answer in result.stdout, result.stderr
    assert bearers(site)[-1] == "Basic " + base64.b64encode(f"me:{api.VALUE}".encode()).decode()


def test_cargo_with_a_private_registry(executor, site):
    manifest = '[package]\nname = "a"\nversion = "0.1.0"\n'
    manifest += '[dependencies]\nleaf = { version = "1", registry = "own" }\n'
    command = "CARGO_REGISTRIES_OWN_INDEX=sparse+$URL/index/ CARGO_REGISTRIES_OWN_TOKEN=$KEY "
    command += "CARGO_REGISTRY_GLOBAL_CREDENTIAL_PROVIDERS=cargo:token cargo generate-lockfile"
    files = {"Cargo.toml": manifest, "src/lib.rs": ""}
    result = executor.exec(["bash", "-c", f"{command} && cat Cargo.lock"], files=files)
    assert result.ok and '"1.2.3"' in result.stdout, result.stderr
    assert bearers(site)[-1] == api.VALUE


STREAMS = {
    "openai": """
import openai
client = openai.OpenAI(api_key=KEY, base_url=URL + "/v1")
chunks = client.chat.completions.create(model="m", messages=[], stream=True)
words = (chunk.choices[0].delta.content for chunk in chunks)
""",
    "anthropic": """
import anthropic
client = anthropic.Anthropic(api_key=KEY, base_url=URL)
words = client.messages.stream(model="m", max_tokens=9, messages=[]).__enter__().text_stream
""",
}


@pytest.mark.parametrize("client", STREAMS)
def test_a_model_streams_word_by_word(executor, site, client):
    show = """
import urllib.request
for word in words:
    print(word.replace(KEY, "KEY"), end="")
    urllib.request.urlopen(URL + "/resume")
"""
    result = executor.run(PRELUDE + STREAMS[client] + show)
    assert result.stdout == "Hello your key is KEY", result.stderr
    assert api.VALUE in str(site.requests[0])


def test_clients_in_a_paused_session_work_in_a_later_process(level, site, certificate, tmp_path):
    policy = web.allowing(site, ca_file=str(certificate)) | {
        "isolation": level,
        "env.URL": site.url,
    }
    policy |= {"secrets": {"KEY": {"hosts": [site.host]}}, "snapshots.dir": str(tmp_path / "kept")}
    clients = "import httpx, requests; clients = httpx.Client(), requests.Session()\n"
    use = "for each in clients: each.get(URL, headers=BEARER).raise_for_status()\n" + AIOHTTP

    def step(session, code, value):
        program = f"import fumehood; s = fumehood.Executor(policy={policy}).session({session})\n"
        program += (
            f"result = s.run({code!r}); assert result.ok, result.stderr; s.pause(); print(s.id)"
        )
        env = os.environ | {"KEY": value}
        return subprocess.check_output([sys.executable, "-c", program], env=env, text=True).strip()

    paused = step("", PRELUDE + clients + use, "first-value")
    step(f"id={paused!r}", use, "later-value")
    assert bearers(site) == ["Bearer first-value"] * 3 + ["Bearer later-value"] * 3


def test_a_websocket(executor):
    result = executor.run(f"""{PRELUDE}
from websockets.sync.client import connect
with connect(URL.replace("https", "wss") + "/socket", additional_headers=BEARER) as link:
    link.send("hi")
    print([message.replace("." * 1009, "").replace(KEY, "K") for message in link])
""")
    assert result.stdout == f"{['K', 'K', 'K' * 300, 'hi']}\n", result.stderr


def test_public_authorities_stay_trusted(executor):
    count = "grep -c 'BEGIN CERT' $SSL_CERT_FILE /etc/ssl/certs/ca-certificates.crt -h"
    store = "keytool -list -storepass changeit -keystore ${SSL_CERT_FILE%pem}jks | grep -c trustedC"
    ours, systems, javas = map(
        int, executor.exec(["bash", "-c", f"{count}; {store}"]).stdout.split()
    )
    assert ours == javas == systems + 1 > 1


def test_the_authority_can_vouch_for_no_other_host(executor):
    pem = executor.exec(["bash", "-c", "cat $NODE_EXTRA_CA_CERTS"]).stdout
    command = ["openssl", "x509", "-noout", "-ext", "nameConstraints"]
    text = " ".join(subprocess.check_output(command, input=pem, text=True).split())
    assert "critical Permitted: DNS:localhost Excluded: IP:0.0.0.0/0.0.0.0 IP:0:0:0:0" in text


def test_only_the_run_trusts_the_authority(executor):
    bundle = executor.exec(["bash", "-c", "cat $SSL_CERT_FILE"]).stdout
    pem = executor.exec(["bash", "-c", "cat $NODE_EXTRA_CA_CERTS"]).stdout
    authority = ssl.PEM_cert_to_DER_cert(pem)
    assert authority in ssl.create_default_context(cadata=bundle).get_ca_certs(binary_form=True)
    assert subprocess.run(["openssl", "verify"], input=pem, text=True).returncode != 0
    assert authority not in ssl.create_default_context().get_ca_certs(binary_form=True)
