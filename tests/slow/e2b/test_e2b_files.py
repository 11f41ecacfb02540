import hashlib
import io
import random

import e2b
import httpx
import pytest

from support.e2b_clients import web_options
from support.service import wait_for

WEB = httpx.Client(**web_options)
NOISE = random.Random(1).randbytes(1_500_000) + b"\r\n--\r\n" + bytes(3_000_000)


def test_text_and_bytes_come_back(box):
    written = box.files.write("a/b/é 1.txt", "héllo\r\n")
    assert (written.name, written.path) == ("é 1.txt", "/home/user/a/b/é 1.txt")
    for path in (written.path, "~/a/b/é 1.txt", "/home/user/a/../a//b/./é 1.txt"):
        assert box.files.read(path) == "héllo\r\n"
    box.files.write("empty", "")
    assert box.files.read("empty", "bytes") == b""
    box.files.write("/tmp/x/y", "in tmp")
    assert box.commands.run("cat /tmp/x/y").stdout == "in tmp"
    assert [each.path for each in box.files.list("/tmp/x")] == ["/tmp/x/y"]


@pytest.mark.parametrize("how", [{}, {"use_octet_stream": True}, {"gzip": True}], ids=str)
def test_each_kind_of_upload(box, how):
    box.files.write("given", NOISE, **how)
    box.files.write("streamed", io.BytesIO(NOISE), **how)
    assert box.files.read("given", "bytes", gzip=True) == NOISE
    assert b"".join(box.files.read("streamed", "stream")) == NOISE


def test_several_files_at_once(box):
    files = {"a": b"1", '/home/user/d/q"; x=\\.txt': NOISE, "/tmp/c": b""}
    written = box.files.write_files([{"path": path, "data": data} for path, data in files.items()])
    assert [each.name for each in written] == ["a", 'q"; x=\\.txt', "c"]
    assert {path: box.files.read(path, "bytes") for path in files} == files
    with pytest.raises(e2b.InvalidArgumentException, match="only the first 1"):
        box.files.write_files([{"path": "fine", "data": "x"}, {"path": "d", "data": "x"}])


def test_a_file_is_bounded_by_the_policy_alone(sync_box):
    content = bytes(101 << 20)
    sync_box.files.write("large", content, gzip=True)
    assert sum(map(len, sync_box.files.read("large", format="stream"))) == len(content)


def test_a_full_disk_loses_nothing(sync_sdk):
    box = sync_sdk.create("small")
    with pytest.raises(e2b.NotEnoughSpaceException, match=r"limits\.file_size"):
        box.files.write("a", bytes(50 << 20), gzip=True)
    box.files.write("a", NOISE[: 5 << 19])
    with pytest.raises(e2b.NotEnoughSpaceException):
        box.files.write("a", bytes(8 << 20))
    with pytest.raises(e2b.NotEnoughSpaceException, match=r"limits\.disk"):
        box.files.write("b", bytes(5 << 19), gzip=True)
    with pytest.raises(e2b.NotEnoughSpaceException, match=r"limits\.disk"):
        box.files.write("/tmp/b", bytes(5 << 19), gzip=True)
    assert [each.name for each in box.files.list("")] == ["a"]
    assert (
        box.commands.run("sha256sum a").stdout[:64] == hashlib.sha256(NOISE[: 5 << 19]).hexdigest()
    )


def test_folders_and_entries(box):
    assert (box.files.make_dir("d/e"), box.files.make_dir("d/e")) == (True, False)
    box.commands.run(
        "printf abc > d/e/f; chmod 640 d/e/f; touch -d @1000000000.5 d/e/f; ln -s e/f d/link"
    )
    info = box.files.get_info("d/e/f")
    assert (info.name, info.path, info.type) == ("f", "/home/user/d/e/f", e2b.FileType.FILE)
    assert (info.size, info.mode, info.permissions, info.owner) == (3, 0o640, "-rw-r-----", "user")
    assert info.modified_time.isoformat().startswith("2001-09-09T01:46:40.5")
    assert box.files.get_info("d/link").symlink_target == "e/f"
    assert box.files.get_info("/home/user").type == e2b.FileType.DIR
    assert [each.name for each in box.files.list("d")] == ["e", "link"]
    assert [each.name for each in box.files.list("d", depth=2)] == ["e", "f", "link"]
    assert box.files.rename("d/e/f", "new/g").path == "/home/user/new/g"
    assert (box.files.exists("d/e/f"), box.files.exists("new/g")) == (False, True)
    box.files.remove("d")
    box.files.remove("d")
    assert [each.name for each in box.files.list("/home/user/")] == ["new"]


def test_errors_name_their_cause(box):
    box.files.write("d/file", "x")
    for call in (
        box.files.read,
        box.files.list,
        box.files.get_info,
        lambda path: box.files.rename(path, "b"),
    ):
        with pytest.raises(e2b.FileNotFoundException, match="missing"):
            call("missing")
    for call, words in (
        (lambda: box.files.read("d"), "not a regular file"),
        (lambda: box.files.write("d", "x"), "folder"),
        (lambda: box.files.list("d/file"), "not a folder"),
        (lambda: box.files.make_dir("d/file"), "not a folder"),
        (lambda: box.files.remove("/home/user"), "workspace itself"),
        (lambda: box.files.exists("/usr"), "reach /home/user and /tmp"),
        (lambda: box.files.write("a" * 5000, "x"), "too long"),
    ):
        with pytest.raises(e2b.InvalidArgumentException, match=words):
            call()
    with pytest.raises(e2b.TemplateException, match="metadata"):
        box.files.write("a", "b", metadata={"k": "v"})


def test_no_path_leads_to_the_host(sync_box, tmp_path):
    canary = tmp_path / "canary"
    canary.write_text("secret")
    sync_box.run_code(
        f"import os\nfor top in '.', os.environ.get('TMPDIR', '/tmp'):\n"
        f"    os.symlink('../' * 30 + {str(tmp_path)!r}, top + '/out')"
    )
    assert sync_box.files.exists("out")
    assert sync_box.files.exists("/tmp/out")
    for path in (str(canary), f"../../..{canary}", "out/canary", "/tmp/out/canary"):
        for call in (sync_box.files.read, sync_box.files.get_info, sync_box.files.watch_dir):
            with pytest.raises((e2b.InvalidArgumentException, e2b.FileNotFoundException)):
                call(path)
    for path in ("out/canary", "/tmp/out/canary"):
        with pytest.raises(e2b.InvalidArgumentException, match="link"):
            sync_box.files.write(path, "changed")
    if canary.is_relative_to("/tmp"):
        sync_box.files.write(str(canary), "the sandbox's own /tmp")
    assert canary.read_text() == "secret"


def test_hidden_files_stay_hidden(sync_sdk, project):
    for name in ("a.key", "a.txt"):
        (project / "keys").mkdir(exist_ok=True)
        (project / "keys" / name).write_text("canary")
    box = sync_sdk.create("hiding")
    assert [each.name for each in box.files.list("keys")] == ["a.txt"]
    assert box.files.read("keys/a.txt") == "canary"
    for call in (box.files.read, box.files.get_info):
        with pytest.raises(e2b.SandboxException, match=r"filesystem\.hide|No such file"):
            call("keys/a.key")


class Watch:
    def __init__(self, box, is_async, path, **options):
        self.events, self.is_async = [], is_async
        if is_async:
            options["on_event"] = self.events.append
        self.handle = box.files.watch_dir(path, **options)

    def until(self, kind, name):
        def look():
            self.events += [] if self.is_async else self.handle.get_new_events()
            seen = [(event.type.value, event.name) for event in self.events]
            return (kind, name) in seen and seen

        return wait_for(look, f"{kind} {name}")


def test_a_watch_tells_each_change(box, is_async):
    box.files.make_dir("w/below")
    watch = Watch(box, is_async, "w")
    box.files.write("w/a", "1")
    box.commands.run("cd w; touch below/unseen; echo 2 >> a; chmod 600 a; mv a b; rm b")
    assert list(dict.fromkeys(watch.until("remove", "b"))) == [
        ("create", "a"),
        ("write", "a"),
        ("chmod", "a"),
        ("rename", "a"),
        ("create", "b"),
        ("remove", "b"),
    ]
    watch.handle.stop()
    with pytest.raises(e2b.FileNotFoundException):
        Watch(box, is_async, "missing")
    box.files.write("file", "")
    with pytest.raises(e2b.InvalidArgumentException, match="not a folder"):
        Watch(box, is_async, "file")


def test_a_recursive_watch_follows_new_and_moved_folders(box, is_async):
    box.files.make_dir("old/deep")
    watch = Watch(box, is_async, "/home/user", recursive=True)
    box.commands.run("touch old/deep/a; mkdir -p new/x/y; touch new/x/y/b")
    assert ("create", "old/deep/a") in watch.until("create", "new/x/y/b")
    box.files.rename("new", "moved")
    watch.until("create", "moved")
    box.files.write("moved/x/y/c", "")
    watch.until("write", "moved/x/y/c")


def test_watches_are_bounded_and_end_with_their_folder(sync_box):
    sync_box.files.make_dir("w")
    watches = [sync_box.files.watch_dir("w") for _ in range(8)]
    with pytest.raises(e2b.SandboxException, match="8 watches"):
        sync_box.files.watch_dir("w")
    sync_box.files.remove("w")
    with pytest.raises(e2b.NotFoundException, match="removed"):
        wait_for(watches[0].get_new_events)
    watches[0].stop()
    sync_box.files.watch_dir("")


def test_signed_urls(box, sdk):
    def status(url, method="GET"):
        return WEB.request(
            method, url, files={"file": b"changed"} if method == "POST" else None
        ).status_code

    sdk.create().files.write("a b+c", "another sandbox's")
    up, down = box.upload_url("a b+c"), box.download_url("a b+c", use_signature_expiration=100)
    assert WEB.post(up, files={"file": b"content"}).json()[0]["path"] == "/home/user/a b+c"
    assert WEB.get(down).content == b"content"
    assert status(up) == status(down, "POST") == 401
    assert status(down.replace("path=a", "path=b")) == 401
    assert status(down.replace("expiration=", "expiration=1")) == 401
    assert (
        status(down.split("&signature_expiration")[0]) == status(down.split("&signature")[0]) == 401
    )
    assert "expired" in WEB.get(box.download_url("a b+c", use_signature_expiration=-10)).text
    assert box.files.read("a b+c") == "content"
    box.kill()
    assert status(down) == 401


def test_a_new_tree_waits_for_a_watcher_that_is_behind(sync_box):
    watch = sync_box.files.watch_dir("", recursive=True)
    # The watch stops at 10,000 events, so the folder is full before it is found.
    code = """import os
for i in range(12_000): os.close(os.open(f"a{i}", os.O_CREAT))
os.mkdir("tree")
for i in range(11_000): os.link("a0", f"tree/{i}")"""
    assert sync_box.run_code(code).error is None
    batches = []

    def has_all():
        batches.append([event.name for event in watch.get_new_events()])
        return sum(name.startswith("tree/") for batch in batches for name in batch) >= 11_000

    wait_for(has_all)
    assert max(map(len, batches)) <= 10_000
