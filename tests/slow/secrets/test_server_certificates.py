"""Which servers the proxy believes, with chains as real authorities issue them."""

import subprocess

import pytest

from support import api

AUTHORITY = "-addext basicConstraints=critical,CA:TRUE"
SERVER = "-addext basicConstraints=CA:FALSE"
LOCALHOST = f"{SERVER} -addext subjectAltName=DNS:localhost"
CURVE = "ec -pkeyopt ec_paramgen_curve:P-256"


def issue(folder, name, issuer=None, options=AUTHORITY, key=CURVE, subject=None):
    """Makes NAME/certificate.pem, with its issuer's after it unless that is the root."""
    (folder / name).mkdir()
    file = folder / name / "certificate.pem"
    command = f"openssl req -x509 -newkey {key} -nodes -subj /CN={subject or name} {options}"
    if issuer:
        command += f" -CA ../{issuer}/certificate.pem -CAkey ../{issuer}/key.pem"
    command += " -keyout key.pem -out certificate.pem"
    subprocess.run(command.split(), cwd=file.parent, check=True, capture_output=True)
    if issuer and issuer != "root":
        file.write_text(file.read_text() + (folder / issuer / "certificate.pem").read_text())
    return file


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("chains")
    issue(folder, "root", key="rsa:2048")
    issue(folder, "middle", "root")
    issue(folder, "impostor", subject="root")
    issue(folder, "plain", "root", SERVER)
    issue(folder, "good", "middle", LOCALHOST, key="rsa:2048")
    issue(folder, "misnamed", "middle", f"{SERVER} -addext subjectAltName=DNS:other.example")
    issue(folder, "nameless", "middle", SERVER, subject="localhost")
    issue(folder, "forged", "impostor", LOCALHOST)
    issue(folder, "unauthorised", "plain", LOCALHOST)
    issue(folder, "client", "middle", f"{LOCALHOST} -addext extendedKeyUsage=clientAuth")
    expired = issue(folder, "expired", "root", LOCALHOST)
    for command in (
        "openssl req -new -key key.pem -subj /CN=old -addext subjectAltName=DNS:localhost -out ask",
        "openssl x509 -req -in ask -copy_extensions copy -days 0 -out certificate.pem "
        "-CA ../root/certificate.pem -CAkey ../root/key.pem",
    ):
        subprocess.run(command.split(), cwd=expired.parent, check=True, capture_output=True)
    (folder / "key").write_text(api.VALUE)
    return folder


@pytest.mark.parametrize(
    ("server", "trusted", "fault"),
    [
        ("good", "root", None),
        ("good", "middle", None),
        ("good", "impostor", "issuer"),
        ("misnamed", "root", "hostname mismatch"),
        ("nameless", "root", "hostname mismatch"),
        ("forged", "root", "self-signed"),
        ("unauthorised", "root", "invalid CA"),
        ("client", "root", "purpose"),
        ("expired", "root", "has expired"),
    ],
)
def test_only_a_valid_chain_gets_the_value(make_executor, folder, tmp_path, server, trusted, fault):
    pem = (folder / trusted / "certificate.pem").read_bytes()
    (tmp_path / "ca.pem").write_bytes(b"\xef\xbb\xbf" + pem.replace(b"\n", b"\r\n"))
    with api.serve(folder / server / "certificate.pem") as site:
        executor = make_executor(api.with_secret(folder / "key", tmp_path / "ca.pem", [site]))
        result = executor.run(f"{api.CLIENT}\nprint(call({site.host!r}, '/').status)")
    assert result.stdout == ("502\n" if fault else "200\n"), result.stderr
    assert api.keys_seen(site) == ([] if fault else [f"Bearer {api.VALUE}"])
    assert not fault or fault in result.denials[0].hint.partition("The fault")[2]
