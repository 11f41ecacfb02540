"""Random changes to random trees, and applies that are interrupted at each of their steps."""

import inspect
import os
import random
import shutil
import stat
import subprocess

from support.hosts import HELPERS
from support.trees import plant

STEPS = """mkdirat renameat renameat2 linkat symlinkat unlinkat fsync fchmod fchownat write
    copy_file_range"""
BEFORE = {"edit": "old\n", "gone/a": "a\n", "gone/in/b": "b\n", "swap": "file\n", "dir/c": "c\n"}
EVERY_KIND = """echo new >edit; rm -r gone swap dir; mkdir -p swap new/in; echo d >swap/d
    echo file >dir; echo e >new/in/e; ln -s edit link"""


def picture(top, *, as_git=False):
    """{path: (type or mode, content)}. Git knows no folder, and of a mode only one bit."""
    found = {}
    for parent, folders, files in os.walk(os.fsencode(top)):
        for path in (os.path.join(parent, name) for name in folders + files):
            mode, name = os.lstat(path).st_mode, os.path.relpath(path, os.fsencode(top))
            if stat.S_ISLNK(mode):
                found[name] = ("link", os.readlink(path))
            elif stat.S_ISREG(mode):
                with open(path, "rb") as file:
                    found[name] = (mode & (0o100 if as_git else 0o7777), file.read())
            elif not as_git:
                found[name] = ("folder" if stat.S_ISDIR(mode) else "special", None)
    return found


def assert_same(found, expected):
    assert found == expected, sorted(found.items() ^ expected.items(), key=str)


def git_apply(folder, patch):
    env = {"PATH": os.environ["PATH"], "GIT_CEILING_DIRECTORIES": str(folder.parent)}
    command = ["git", "apply", "--whitespace=nowarn"]
    if patch:
        done = subprocess.run(command, cwd=folder, input=patch, env=env, capture_output=True)
        assert done.returncode == 0, done.stderr


def scramble(top, seed, count):
    """Its source is sent into the sandbox too, so it uses only os, random and shutil."""
    rng = random.Random(seed)
    names = [
        b"a",
        b"b",
        b"a.c",
        b"a b",
        b"-n",
        b'"q"',
        b"t\tab",
        b"l\nine",
        b"\xff\xfe",
        b"\\",
        b"\xc3\xa9",
    ]
    lines = [b"one\n", b"two\r\n", b"\n", b"-- x\n", b"@@ y\n", b"\xe9 \n", b"end", b"\0\1\2"]

    def remove(path):
        if os.path.isdir(path) and not os.path.islink(path):
            shutil.rmtree(path)
        elif os.path.lexists(path):
            os.remove(path)

    def write(path, how):
        with open(path, how) as file:
            file.write(
                b"".join(rng.choices(lines, [9, 3, 2, 1, 1, 1, 1, 0.3], k=rng.randrange(12)))
            )

    os.umask(0o022)
    for _ in range(count):
        folders, others = [top], []
        for folder in folders:
            for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
                (folders if entry.is_dir(follow_symlinks=False) else others).append(entry.path)
        files = [path for path in others if not os.path.islink(path)]
        place = os.path.join(rng.choice(folders), rng.choice(names))
        old = rng.choice(folders[1:] + others or [place])
        action = rng.choice(
            "file file file folder folder link edit edit mode remove move touch".split()
        )
        if action in ("file", "folder", "link"):
            remove(place)
        if action == "file":
            write(place, "wb")
        elif action == "folder":
            os.mkdir(place)
        elif action == "link":
            os.symlink(rng.choice([*names, b"../nowhere"]), place)
        elif action == "remove":
            remove(old)
        elif action == "move":
            if (
                os.path.lexists(old)
                and not os.path.lexists(place)
                and not place.startswith(old + b"/")
            ):
                shutil.move(old, place)
        elif files and action == "edit":
            write(rng.choice(files), rng.choice(["ab", "r+b"]))
        elif files and action == "mode":
            os.chmod(rng.choice(files), rng.choice([0o755, 0o644, 0o600, 0o700]))
        elif files:
            os.utime(rng.choice(files))


def scrambling(seed, count):
    return (
        f"import os, random, shutil\n{inspect.getsource(scramble)}scramble(b'.', {seed}, {count})"
    )


def check_agreement(make_executor, top, seed):
    """Twice in a session that stays open and once after it, for each of which the applied folder,
    `git apply` of the diff, and the same changes made directly must agree."""
    reviewed, direct, patched = (
        top / f"{name}-{seed}" for name in ("reviewed", "direct", "patched")
    )
    mask = os.umask(0o022)
    for folder in (reviewed, direct):
        folder.mkdir()
        scramble(os.fsencode(folder), seed, 60)
    policy = {"work_dir_mode": "review", "validator.mode": "off"}
    executor = make_executor(policy, work_dir=reviewed)
    session = executor.session()
    for turn in range(3):
        before, turn_seed = picture(reviewed), seed * 10 + turn + 1000
        if turn == 2:
            session.close()
        result = (executor if turn == 2 else session).run(scrambling(turn_seed, 25))
        assert result.ok, result
        assert picture(reviewed) == before
        scramble(os.fsencode(direct), turn_seed, 25)
        changes = executor.changes(result.change_set)
        shutil.rmtree(patched, ignore_errors=True)
        plant_as_git(reviewed, patched)
        git_apply(patched, changes.diff())
        assert_same(picture(patched, as_git=True), picture(direct, as_git=True))
        changes.apply()
        assert_same(picture(reviewed), picture(direct))
    os.umask(mask)


def plant_as_git(source, target):
    """A copy with no empty folder, which git could not put a file in place of."""
    shutil.copytree(source, target, symlinks=True)
    for parent, _, _ in os.walk(target, topdown=False):
        if parent != str(target) and not os.listdir(parent):
            os.rmdir(parent)


class Interrupted:
    """A folder with every kind of change pending, made anew for each step of the apply."""

    def __init__(self, make_executor, top, *, in_session=False):
        self.folder, self.log = plant(top / "folder", BEFORE), top / "calls"
        self.executor = make_executor({"work_dir_mode": "review"}, work_dir=self.folder)
        self.in_session, self.session = in_session, None
        self.before = picture(self.folder)
        subprocess.run(["sh", "-ec", EVERY_KIND], cwd=self.folder, check=True)
        self.after = picture(self.folder)

    def renew(self):
        if self.session:
            self.session.close()
        for entry in self.folder.iterdir():
            (shutil.rmtree if entry.is_dir() else os.remove)(entry)
        plant(self.folder, BEFORE)
        self.session = self.executor.session() if self.in_session else None
        self.id = (self.session or self.executor).exec(["sh", "-ec", EVERY_KIND]).change_set

    def tampered(self, verb, *tampering):
        command = [os.environ["FUMEHOOD_BINARY"], "changes", verb, "--audit", "off", self.id]
        tracer = [HELPERS / "tamper", "-c", STEPS, "-o", self.log, *tampering, "--"]
        return subprocess.run([*tracer, *command], capture_output=True, text=True)

    def steps(self, verb="apply"):
        """Does it undisturbed, and gives the label of each call that could change anything; but
        only a few of the many that clear files away."""
        assert self.tampered(verb).returncode == 0
        labels = self.log.read_text().split()
        return [each for n, each in enumerate(labels) if n % 4 == 0 or "unlinkat" not in each]

    def assert_whole(self):
        for name, found in picture(self.folder).items():
            if not name.startswith(b".fumehood-apply-"):
                assert found in (self.before.get(name), self.after.get(name)), name
        assert (self.folder / "edit").exists()


def check_recovery(cli, trial, step, *, revert):
    """Returns whether the apply was taken back."""
    trial.renew()
    trial.tampered("apply", "-k", "-f", step)
    assert "failed" in trial.log.read_text(), step
    trial.assert_whole()
    reverted = revert and cli("changes", "revert", trial.id).returncode == 0
    if reverted:
        assert picture(trial.folder) == trial.before, step
    done = cli("changes", "apply", trial.id)
    assert done.returncode == 0 or "there is no change set" in done.stderr, (step, done)
    assert picture(trial.folder) == trial.after, step
    assert trial.id not in cli("changes", "list", "--all").stdout, step
    return reverted
