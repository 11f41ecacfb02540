"""At the landlock level, attributes can be changed on the run's own files and no others."""

import os

from support import hosts

stage = hosts.stage

# Changes the file that argv names, or one of its own.
CHANGES = """
    FLAGS, EXTENDED_FLAGS = (0x80086601, 0x40086602), (0x801C581F, 0x401C5820)  # get, set
    if len(sys.argv) > 1:
        path = sys.argv[1]
    else:
        path = os.path.abspath("mine")
        open(path, "w").write("canary")
    fd = os.open(path, os.O_RDONLY)
    folder, name = os.open(os.path.dirname(path), os.O_PATH), os.path.basename(path)
    os.symlink(path, "link")
    ways = {
        "path": (path, {}),
        "descriptor": (fd, {}),
        "folder": (name, {"dir_fd": folder}),
        "link": ("link", {}),
        "dots": (os.path.relpath(path), {}),
        "proc": (f"/proc/self/fd/{fd}", {}),
        "below-proc": (f"/dev/fd/{folder}/{name}", {}),
    }
    for way, (target, options) in ways.items():
        attempt(f"chmod {way}", os.chmod, target, 0o640, **options)
        attempt(f"chown {way}", os.chown, target, -1, os.getgid(), **options)
        attempt(f"utime {way}", os.utime, target, (1, 2), **options)
        if not options:
            attempt(f"setxattr {way}", os.setxattr, target, "user.a", b"b")
            attempt(f"removexattr {way}", os.removexattr, target, "user.a")
        if not options and way != "descriptor":
            attempt(f"truncate {way}", os.truncate, target, 3)
    attempt("touch", os.utime, path)
    attempt("empty path", lambda: checked(libc.fchownat(fd, b"", -1, os.getgid(), 0x1000)))
    for get, put in (FLAGS, EXTENDED_FLAGS):
        attempt(f"ioctl {put:x}", lambda: fcntl.ioctl(fd, put, fcntl.ioctl(fd, get, bytes(28))))
    attempt("exclusive lock", fcntl.flock, fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    attempt("watch", lambda: checked(libc.inotify_add_watch(libc.inotify_init(), path.encode(), 2)))
    attempt("open to truncate", os.open, path, os.O_RDONLY | os.O_TRUNC)
    attempt("create to truncate", os.open, path + "2", os.O_CREAT | os.O_TRUNC)
    report()
"""


def snapshot(path):
    info = path.stat()
    return info.st_mode, info.st_size, info.st_mtime_ns, info.st_ctime_ns, os.listdir(path.parent)


def test_every_change_works_on_its_own_file(stage):
    control = stage.control(CHANGES)
    assert control["chmod path"] == control["open to truncate"] == "ok"
    assert stage.probe(CHANGES) == control
    assert stage.probe(CHANGES, "--work-dir", stage.make_folder()) == control


def test_no_change_works_on_a_file_that_it_can_read(stage):
    canary = stage.make_file(stage.make_folder())
    before = snapshot(canary)
    inside = stage.probe(CHANGES, "--read", canary.parent, args=[canary])
    assert snapshot(canary) == before
    assert "ok" not in inside.values(), inside
    control = stage.control(CHANGES, args=[canary])
    assert snapshot(canary) != before
    assert set(control.values()) <= {"ok", "ENOTSUP", "ENOTTY"}  # some file systems have no flags


def test_a_folder_whose_name_only_starts_like_the_runs_is_not_its_own(stage):
    work = stage.make_folder()
    neighbour = work.with_name(work.name + "2")
    neighbour.mkdir()
    canary = stage.make_file(stage.give(neighbour))
    code = f"attempt('chmod', os.chmod, '{canary}', 0o600); report()"
    assert stage.probe(code, "--work-dir", work) == {"chmod": "EACCES"}
    assert stage.control(code) == {"chmod": "ok"}


def test_changes_have_their_effect(stage):
    code = """
        os.umask(0o027)
        os.close(os.open("a", os.O_CREAT | os.O_TRUNC, 0o666))
        made = os.stat("a").st_mode
        os.symlink("a", "link")
        os.truncate("a", 7)
        os.setxattr("a", "user.a", b"value")
        os.chmod("a", 0o604)
        os.utime("a", ns=(5, 6))
        os.utime("link", ns=(7, 8), follow_symlinks=False)
        info = os.stat("a")
        watcher = libc.inotify_init()
        libc.inotify_add_watch(watcher, b".", 0x100)
        os.mkdir("new")
        attempt("missing", os.chmod, "missing", 0o600)
        attempt("closed", os.chmod, 99, 0o600)
        attempt("too long", os.chmod, "a/" * 3000, 0o600)
        attempt("bad pointer", lambda: checked(libc.futimens(os.open("a", 0), ctypes.c_void_p(8))))
        attempt("give away", os.chown, "a", os.getuid() + 1, -1)
        attempt("exclusive", os.open, "a", os.O_CREAT | os.O_EXCL | os.O_TRUNC)
        report(
            file=[made, info.st_mode, info.st_size, info.st_mtime_ns],
            link=os.lstat("link").st_mtime_ns,
            value=os.getxattr("a", "user.a").decode(),
            event=b"new" in os.read(watcher, 256),
        )
    """
    inside = stage.probe(code)
    assert inside == stage.control(code)
    assert inside["file"] == [0o100640, 0o100604, 7, 6]


def test_truncating_keeps_to_the_file_size_limit(stage):
    code = """
        open("a", "w").close()
        attempt("within", os.truncate, "a", 1 << 20)
        attempt("beyond", os.truncate, "a", 2 << 20)
        report()
    """
    assert stage.probe(code, "--set", "limits.file_size=1MiB") == {
        "within": "ok",
        "beyond": "EFBIG",
    }


def test_what_landlock_overlooks_tells_and_holds_nothing(stage):
    canary = stage.make_file(stage.make_folder())
    os.setxattr(canary, "user.secret", b"canary")
    readable = stage.make_file(stage.make_folder())
    code = f"""
        attempt("attribute", os.getxattr, "{canary}", "user.secret")
        attempt("open for ioctl", os.open, "{canary}", 3)
        watcher, fd = libc.inotify_init(), os.open("{readable}", os.O_RDONLY)
        attempt("watch", lambda: checked(libc.inotify_add_watch(watcher, b"{canary.parent}", 256)))
        attempt("lease", fcntl.fcntl, fd, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        report()
    """
    assert "ok" not in stage.probe(code, "--read", readable).values()
    assert set(stage.control(code).values()) == {"ok"}


def test_a_pty_works_but_the_users_terminals_are_closed(stage):
    master, terminal = os.openpty()
    name = stage.give(os.ttyname(terminal))
    code = f"""
        master, peer = os.openpty()
        os.write(peer, b"hello")
        attempt("theirs", os.open, "{name}", os.O_RDWR | os.O_NOCTTY)
        report(read=os.read(master, 5).decode(), is_terminal=os.isatty(peer))
    """
    try:
        assert stage.probe(code) == {"theirs": "EACCES", "read": "hello", "is_terminal": True}
        assert stage.control(code)["theirs"] == "ok"
    finally:
        os.close(master)
        os.close(terminal)


def test_tmp_and_shared_memory_are_private(stage):
    name = f"{stage.folder.name}-private"
    code = f"""
        import getpass, pwd, shutil, subprocess, tempfile
        from multiprocessing import Lock, shared_memory
        open("/tmp/{name}", "w").write("a")
        open("/dev/shm/{name}", "w").write("b")
        script = "mkdir -p /tmp/x/y $PWD/z; cat /tmp/{name} /dev/shm/{name} > /tmp/x/y/c"
        script += "; mktemp /tmp/XXXX"
        made = subprocess.check_output(["sh", "-ec", script], text=True).strip()
        shutil.move("/tmp/x/y/c", "z/c")
        block = shared_memory.SharedMemory(create=True, size=8)
        block.unlink()
        with Lock():
            report(
                text=open("z/c").read(),
                listed=os.path.basename(made) in os.listdir("/tmp"),
                user=pwd.getpwuid(os.getuid()).pw_name == getpass.getuser(),
            )
    """
    assert stage.probe(code) == {"text": "ab", "listed": True, "user": True}
    assert not os.path.exists(f"/tmp/{name}") and not os.path.exists(f"/dev/shm/{name}")
    assert not os.listdir(stage.temp)
