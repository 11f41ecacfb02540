"""Builds images with buildah, in a folder of ours and a private mount namespace."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
# Spares the guest's kernel what QEMU emulates most slowly: copying and clearing byte by byte, and
# five levels of page tables.
QUICKER = "clearcpuid=erms,fsrm no5lvl init_on_alloc=0"


def privately(*command, **options):
    done = subprocess.run(
        ["unshare", "--mount", *command], capture_output=True, text=True, cwd=ROOT, **options
    )
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    return done.stdout.strip()


class Store:
    """buildah, with its images in a folder of ours."""

    def __init__(self, folder):
        self.folder = folder

    def __call__(self, *args):
        places = [f"--root={self.folder}/images", f"--runroot={self.folder}/run"]
        env = {**os.environ, "TMPDIR": str(self.folder), "BUILDAH_ISOLATION": "chroot"}
        return privately("buildah", *places, "--storage-driver=overlay", *args, env=env)

    def make_image(self, name, content, entry=()):
        container = self("from", "scratch")
        self("add", container, content, "/")
        if entry:
            self("config", f"--entrypoint={json.dumps(entry)}", container)
        self("commit", "--rm", container, name)

    def make_base(self):
        base = Path(tempfile.mkdtemp(dir=self.folder), "base")

        privately("debootstrap", "--variant=minbase", "bookworm", base)
        # As slim as the usual base, since an emulated machine is slow to unpack it.
        unused = [f"usr/share/{name}" for name in ("doc", "info", "locale")]
        for folder in "var/cache/apt", "var/lib/apt/lists", *unused:
            shutil.rmtree(base / folder)
            (base / folder).mkdir()
        (base / "etc/apt/apt.conf.d/test").write_text(
            'Dir::Cache::pkgcache ""; Dir::Cache::srcpkgcache "";\n'
            'DPkg::Post-Invoke { "rm -f /var/cache/apt/archives/*.deb"; };\n'
        )
        # The layers are only for tests, so dpkg need not wait for the disk.
        settings = ["force-unsafe-io", *(f"path-exclude /{folder}/*" for folder in unused)]
        (base / "etc/dpkg/dpkg.cfg.d/test").write_text("\n".join(settings) + "\n")
        self.make_image("localhost/base", base)
        shutil.rmtree(base.parent)

    def build(self):
        self(
            *("build", "--file=deploy/container/Containerfile", "--tag=localhost/fumehood"),
            *("--build-arg=BASE=localhost/base", "--pull-never", "--layers", ROOT),
        )
