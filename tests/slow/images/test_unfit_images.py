"""An image that is forged, or no longer fits, costs the variables and nothing else."""

import json
import struct
import subprocess
import sys

import pytest
import xxhash

from support.steps import printed

# Places in the header, as docs/snapshot-format.md gives them.
VERSION, CHECKSUM, SIZE, COUNTS, ENTRY, VDSO, PROCESSOR, TABLES = 8, 16, 24, 36, 56, 72, 80, 144


def checksum(data):
    total = len(data)
    for (word,) in struct.iter_unpack("<Q", data + bytes(-len(data) % 8)):
        total = (total ^ word) * 0x9E3779B97F4A7C15 % 2**64
        total ^= total >> 32
    return total


def tables_end(image):
    regions, runs, files, paths, notes = struct.unpack_from("<5I", image, COUNTS)
    return TABLES + 40 * regions + 16 * runs + 48 * files + paths + notes


def seal(image):
    struct.pack_into("<Q", image, CHECKSUM, checksum(bytes(image[SIZE : tables_end(image)])))


def flip(at, sealed=True):
    def change(image):
        image[at] ^= 0x10
        if sealed:
            seal(image)

    return change


def cut_short(image):
    del image[-4096:]


def jump_nowhere(image):
    struct.pack_into("<Q", image, ENTRY, 8)
    seal(image)


def blank_pages(image):
    image[tables_end(image) :] = bytes(len(image) - tables_end(image))


def forge(store, change):
    """As only someone who can write to the store could: the manifest agrees."""
    (path,) = store.rglob("image")
    image = bytearray(path.read_bytes())
    change(image)
    head, body = path.with_name("manifest").read_text().split("\n", 1)
    manifest = json.loads(body)
    manifest["image"].update(size=len(image), xxh128=xxhash.xxh3_128_hexdigest(image))
    body = json.dumps(manifest) + "\n"
    head = f"{head.rpartition(' ')[0]} {xxhash.xxh3_128_hexdigest(body.encode())}\n"
    for name, data in (("image", image), ("manifest", (head + body).encode())):
        path.with_name(name).unlink()
        path.with_name(name).write_bytes(data)
        path.with_name(name).chmod(0o600)


def snapshot_of(executor, code=""):
    with executor.session() as session:
        printed(session, "x = 1; open('kept', 'w').write('whole')\n" + code)
        return session.snapshot().id


def check_lost(executor, snapshot, why):
    with executor.session(snapshot=snapshot) as session:
        assert session.state_lost and why in " ".join(session.warnings), session.warnings
        result = session.run("print(open('kept').read(), 'x' in dir())")
        assert (result.status, result.stdout, result.stderr) == ("ok", "whole False\n", "")


@pytest.mark.parametrize(
    ("change", "why"),
    [
        (flip(0), "does not begin as one"),
        (flip(VERSION), "this release can't load"),
        (flip(TABLES + 4, sealed=False), "checksum"),
        (flip(COUNTS + 3, sealed=False), "too long"),
        (flip(TABLES), "contradict"),
        (flip(TABLES + 30), "contradict"),
        (flip(PROCESSOR), "processor with other instructions"),
        (cut_short, "size"),
        (jump_nowhere, "damaged"),
        (blank_pages, "damaged"),
    ],
)
def test_a_forged_image_is_lost_with_its_reason(make_executor, tmp_path, change, why):
    executor = make_executor({"snapshots.dir": str(tmp_path)})
    snapshot = snapshot_of(executor)
    forge(tmp_path, change)
    check_lost(executor, snapshot, why)


def test_under_another_kernel_the_clocks_go_on(make_executor, tmp_path):
    executor = make_executor({"snapshots.dir": str(tmp_path)})
    snapshot = snapshot_of(executor, "import time; then = time.time(), time.monotonic()")
    forge(tmp_path, flip(VDSO))
    restored = executor.session(snapshot=snapshot)
    for session in (restored, *restored.fork()):
        look = "print(0 < time.time() - then[0] < 999, 0 < time.monotonic() - then[1] < 999)"
        assert printed(session, look) == "True True"


@pytest.fixture
def own_venv(tmp_path):
    """With a package of Python, and a copy of a compiled one."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    (site,) = (tmp_path / "venv").glob("lib/python*/site-packages")
    (site / "plain.py").write_text("version = 1\n")
    subprocess.run(["cp", "-r", xxhash.__path__[0], site], check=True)
    return tmp_path / "venv/bin/python", site


def rewrite(path, change):
    data = change(path.read_bytes())
    path.unlink()
    path.write_bytes(data)


@pytest.mark.parametrize("pattern", ["plain.py", "xxhash/_xxhash*.so"])
def test_a_package_must_be_as_it_was(make_executor, tmp_path, own_venv, pattern):
    python, site = own_venv
    policy = {"snapshots.dir": str(tmp_path / "store"), "python": str(python)}
    snapshot = snapshot_of(make_executor(policy), "import plain, xxhash")
    (path,) = site.glob(pattern)
    rewrite(path, bytes)  # installed again, with another beside it
    (site / "added.py").touch()
    assert (
        printed(make_executor(policy).session(snapshot=snapshot), "import added; print(x)") == "1"
    )
    rewrite(path, lambda data: data[:10] + b"2" + data[11:])
    check_lost(make_executor(policy), snapshot, f"{path.name} is not as it was")
    path.unlink()
    check_lost(make_executor(policy), snapshot, f"{path.name} is missing")


def test_the_interpreter_must_be_the_same(make_executor, tmp_path, own_venv):
    policy = {"snapshots.dir": str(tmp_path / "store")}
    snapshot = snapshot_of(make_executor(policy))
    other = make_executor({**policy, "python": str(own_venv[0])})
    check_lost(other, snapshot, "the interpreter has changed")


def test_threads_need_room_under_the_policy_in_force(make_executor, tmp_path):
    policy = {"snapshots.dir": str(tmp_path)}
    start = "for _ in range(30): threading.Thread(target=threading.Event().wait).start()"
    snapshot = snapshot_of(make_executor(policy), "import threading\n" + start)
    check_lost(make_executor({**policy, "limits.processes": 16}), snapshot, "limits.processes")
