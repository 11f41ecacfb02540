"""Follows the manual as it stands: its files are saved, and its commands run in one shell."""

import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

TOP = Path(__file__).resolve().parents[2]
BLOCK = re.compile(r"(?:as `(\S+)`:\n\n)?^```(\w+)\n(.*?)^```$", re.S | re.M)


def as_script(page):
    """Python blocks with no file's name are the parts of one program."""
    script, program = [], ""
    for name, language, text in [*BLOCK.findall(page), ("", "sh", "")]:
        if language == "python" and not name:
            program += text
            continue
        if program:
            script.append(f"python - <<'THE_END'\n{program}THE_END\n")
            program = ""
        script.append(f"cat > {name} <<'THE_END'\n{text}THE_END\n" if name else text)
    return "".join(script)


def section(page, start, end):
    text = (TOP / page).read_text()
    first = text.index(start)
    return text[first : text.index(end, first)]


def follow_text(binary, folder, text, changes, **variables):
    """Gives what the commands printed."""
    for old, new in changes.items():
        assert old in text
        text = text.replace(old, new)
    path = f"{binary.parent}:{Path(sys.executable).parent}:{os.environ['PATH']}"
    env = os.environ | variables | {"PATH": path, "PYTHONPATH": str(TOP / "python")}
    log = folder / "printed"
    with log.open("w") as output:
        shell = subprocess.Popen(
            ["bash", "-eo", "pipefail", "-c", as_script(text)],
            cwd=folder,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            process_group=0,
        )
    try:
        assert shell.wait(timeout=240) == 0, log.read_text()
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
    return log.read_text()
