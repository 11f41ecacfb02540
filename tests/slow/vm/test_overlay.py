"""Review on Debian's own kernel, whose in-memory file systems can't hold an overlay's changes. This
mounts a disk, so it runs only in the guest of tests/vm/run."""

import json
import subprocess
from pathlib import Path

import pytest

from support import hosts
from support.trees import plant

assert Path("/run/supervise").exists(), "run these with tests/suites/vm.sh"

pytestmark = pytest.mark.timeout(600)
SCRIPT = "stat -fc%T .; ls -A; mv src lib; rm -r docs; mkdir docs; echo new > docs/new"


@pytest.mark.parametrize("host", [hosts.ORDINARY, hosts.ROOT], ids=["user", "root"])
@pytest.mark.parametrize("disk", ["ext4", "tmpfs"])
def test_changes_are_kept_apart_and_applied(host, disk, tmp_path):
    with hosts.staged(host) as stage:
        top = stage.folder / "disk"
        top.mkdir()
        source = ["-t", "tmpfs", "none"]
        if disk == "ext4":
            source = ["-o", "loop", tmp_path / "image"]
            subprocess.run(["/sbin/mkfs.ext4", "-q", source[-1], "16M"], check=True)
        subprocess.run(["mount", *source, top], check=True)
        try:
            folder = plant(top / "project", {"src/a/b": "b", "docs/old": "old", ".env": "canary"})
            for path in top, folder, *folder.rglob("*"):
                stage.give(path)
            stage.env["XDG_STATE_HOME"] = top / "state"
            options = ["--json", "--audit=off", "--timeout=5m", "--set=isolation=namespaces"]
            options += ["--review", f"--work-dir={folder}", "--set=filesystem.hide=.env"]
            done = stage.call(stage.binary, "exec", *options, "--", "sh", "-c", SCRIPT, timeout=500)
            result = json.loads(done.stdout)
            kind = "overlayfs" if disk == "ext4" else "tmpfs"
            assert result["stdout"].split() == [kind, "docs", "src"], result
            assert (folder / "docs/old").exists()
            done = stage.call(stage.binary, "changes", "apply", result["change_set"], timeout=500)
            assert done.returncode == 0, done
            files = {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}
            assert files == {".env", "docs/new", "lib/a/b"}
        finally:
            subprocess.run(["umount", "--lazy", top], check=True)
