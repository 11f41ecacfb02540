"""make_images.py FOLDER: builds the images that the node needs, as FOLDER/archives/*.tar.

FOLDER keeps the layers, so that the next build only compiles.
"""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from support.images import ROOT, Store


def wrap(store, name, program, *arguments):
    """An image of one of this machine's programs, and the libraries that it loads."""
    libraries = subprocess.run(["ldd", program], capture_output=True, text=True).stdout
    with tempfile.TemporaryDirectory(dir=store.folder) as files:
        for library in map(Path, re.findall(r"(/\S+) \(0x", libraries)):
            folder = Path(files, "lib64" if library.name.startswith("ld-") else "lib")
            folder.mkdir(exist_ok=True)
            shutil.copy(library, folder)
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
