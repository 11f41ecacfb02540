"""The README's commands, and then the first program of docs/e2b.md."""

from support.e2b_clients import DOMAIN
from support.manual import follow_text, section
from support.service import reserve_port

AWAIT_SERVER = "curl -fso /dev/null --retry 30 --retry-delay 1 --retry-connrefused"


def test_readme(binary, level, tmp_path, check_fence):
    text = section("README.md", "**Set E2B's variables**", "Then follow a guide")
    text += section("docs/e2b.md", "```python", "**Set all four")
    with reserve_port() as holder:
        changes = {
            "> e2b.yaml": "> e2b.yaml 2> shown",
            "e2b_...": "$(grep -oE 'e2b_[0-9a-f]+' shown)",
            " &\n": f" --set isolation={level} &\n{AWAIT_SERVER} 127.0.0.1:8080/healthz\n",
            "localhost:8080": DOMAIN,
            ":8080": f":{holder.getsockname()[1]}",
        }
        printed = follow_text(binary, tmp_path, text, changes)
    check_fence()
    assert "\n6\n3 numbers.txt\n" in printed
