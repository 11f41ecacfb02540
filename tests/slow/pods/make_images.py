"""make_images.py FOLDER: builds the images that the node needs, as FOLDER/archives/*.tar.

FOLDER keeps the layers, so that the next build only compiles.
"""

import re
import shutil
import sys
import tempfile
from pathlib import Path

from support.images import ROOT, Store


def wrap(store, name, program, *arguments):
    """An image of a program that needs no library. kubectl still names the dynamic loader."""
    with tempfile.TemporaryDirectory(dir=store.folder) as files:
        Path(files, "lib64").mkdir()
        shutil.copy("/lib64/ld-linux-x86-64.so.2", Path(files, "lib64"))
        shutil.copy(program, files)
        store.make_image(name, files, entry=[f"/{Path(program).name}", *arguments])


def main(folder):
    archives = Path(folder, "archives")
    shutil.rmtree(archives, ignore_errors=True)
    archives.mkdir(parents=True)
    store = Store(Path(folder))
    if "localhost/base" not in store("images"):
        store.make_base()
    store.build()
    store("tag", "localhost/fumehood", "localhost/fumehood:test")
    wrap(store, "localhost/pause:test", "/bin/busybox", "sleep", "inf")
    # Under the name that the CronJob asks for, so that the node has nothing to pull.
    job = (ROOT / "deploy/kubernetes/base/daily-restart.yaml").read_text()
    (kubectl,) = set(re.findall(r"image: (\S+)", job))
    wrap(store, kubectl, shutil.which("kubectl"))
    for number, name in enumerate(["localhost/pause:test", "localhost/fumehood:test", kubectl]):
        store("push", name, f"docker-archive:{archives}/{number}.tar:{name}")


if __name__ == "__main__":
    main(*sys.argv[1:])
