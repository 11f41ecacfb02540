"""Code that goes through the allowlist proxy, from inside a run."""


def logged(policy, log):
    return {**policy, "audit": {"sink": str(log)}}


PRELUDE = """
import os, socket, ssl, urllib.error, urllib.request
def get(url, data=None, **headers):
    context = ssl.create_default_context(cafile="ca.pem") if os.path.exists("ca.pem") else None
    try:
        request = urllib.request.Request(url, data, headers)
        return urllib.request.urlopen(request, context=context).read().decode()
    except OSError as error:
        return str(error)
def ask(text):
    proxy = socket.create_connection(("127.0.0.1", int(os.environ["http_proxy"].split(":")[2])))
    proxy.sendall(text.encode())
    return proxy
def tunnel(host):
    proxy = ask(f"CONNECT {host} HTTP/1.1\\r\\n\\r\\n")
    answer = b""
    while not answer.endswith(b"\\r\\n\\r\\n"):
        answer += proxy.recv(1) or exit(answer)
    assert b" 200 " in answer, answer
    return proxy
"""


def lines(runner, code, **options):
    result = getattr(runner, "run", runner)(PRELUDE + code, **options)
    assert result.ok, result
    return result.stdout.splitlines(), result
