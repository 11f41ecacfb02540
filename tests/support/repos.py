"""Real git repositories, made and changed as the host's user would."""

import os
import subprocess

IDENTITY = ["-c", "user.name=n", "-c", "user.email=n@example.com"]
COMMIT = f"echo $$ >>made && git add made && git {' '.join(IDENTITY)} commit -qm 'by a run'"


def git(folder, *args):
    command = ["git", *IDENTITY, "-c", "protocol.file.allow=always", "-C", folder, *args]
    env = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
    return subprocess.check_output(command, env=env, text=True, stderr=subprocess.PIPE)


def make_repo(path):
    path.mkdir()
    git(path, "init", "-q")
    git(path, "commit", "-q", "--allow-empty", "-m", "first")
    return path


def writable(runner, *paths):
    """Those that a run, or a session's step, can open for writing."""
    script = 'for path; do if (: >>"$path") 2>/dev/null; then echo "$path"; fi; done'
    result = runner.exec(["sh", "-c", script, "sh", *map(str, paths)])
    assert result.ok, result
    return result.stdout.splitlines()
