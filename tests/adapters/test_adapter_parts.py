"""What the adapters share: host files, output caps, and data for tools."""

import datetime
import decimal
import json
import os

import numpy
import pandas
import PIL.Image
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fumehood._adapters import bridge, folder
from fumehood._adapters.report import cap


@pytest.fixture(params=[True, False], ids=["descriptors", "as on Windows"])
def planted(request, tmp_path, monkeypatch):
    """A work directory with what a run might leave in it, and a canary outside."""
    monkeypatch.setattr("fumehood._host_folder._HAS_DIR_FD", request.param)
    work, canary = folder.Folder(tmp_path / "work"), tmp_path / "outside" / "canary"
    canary.parent.mkdir()
    canary.write_text("canary")
    (work.path / "file link").symlink_to(canary)
    (work.path / "folder link").symlink_to(canary.parent)
    os.mkfifo(work.path / "fifo")
    yield work
    assert list(canary.parent.iterdir()) == [canary] and canary.read_text() == "canary"


def test_plain_files_are_written_read_and_listed(planted):
    planted.write("a/b é.txt", b"old")
    stamp = planted.write("a/b é.txt", b"new")
    planted.write("skipped/c", b"")
    assert planted.read("a/b é.txt") == b"new"
    assert planted.scan(lambda name, _: name == "skipped") == {"a/b é.txt": stamp}


@pytest.mark.parametrize("name", ["file link", "folder link/canary", "fifo", "../outside/canary"])
def test_reading_follows_no_link_and_never_blocks(planted, name):
    assert (planted.path / name).exists()
    with pytest.raises(OSError):
        planted.read(name)
    planted.discard(name)


@pytest.mark.parametrize(
    "name", ["folder link/new", "../outside/new", "{outside}/new", ".git/hooks/x", "a/.GIT./config"]
)
def test_writing_stays_inside_and_out_of_git(planted, name):
    with pytest.raises(OSError):
        planted.write(name.format(outside=planted.path.parent / "outside"), b"")


def test_writing_never_goes_through_a_hard_link(planted):
    os.link(planted.path.parent / "outside" / "canary", planted.path / "hard")
    planted.write("hard", b"new")
    assert planted.read("hard") == b"new"


def test_the_folder_itself_may_be_swapped_for_a_link(planted):
    inner = folder.Folder(planted.path / "inner")
    inner.path.rmdir()
    inner.path.symlink_to(planted.path.parent / "outside")
    with pytest.raises(OSError):
        inner.write("new", b"")


def test_a_temporary_folder_is_removed_whatever_was_left_in_it(tmp_path):
    temporary, canary = folder.TemporaryFolder(), tmp_path / "canary"
    canary.touch(0o400)
    (locked := temporary.path / "locked").mkdir()
    (locked / "link").symlink_to(canary)
    locked.chmod(0o500)
    fd = os.open(temporary.path, os.O_RDONLY)
    for _ in range(1100):
        os.mkdir("d", dir_fd=fd)
        fd, previous = os.open("d", os.O_RDONLY, dir_fd=fd), fd
        os.close(previous)
    os.close(fd)
    temporary.remove()
    assert not temporary.path.exists() and canary.stat().st_mode & 0o777 == 0o400


@settings(derandomize=True, max_examples=50, deadline=None, database=None)
@given(st.text(alphabet="aé€😀\n", max_size=30), st.integers(0, 60), st.integers(256, 600))
def test_a_cap_keeps_the_head_and_the_tail(piece, count, limit):
    text = f"head{piece * count}tail"
    capped = cap(text, limit)
    assert len(capped.encode()) <= limit and capped[:4] + capped[-4:] == "headtail"
    assert (capped == text) == (len(text.encode()) <= limit)


def cross(value):
    return bridge.decode(json.loads(json.dumps(bridge.encode(value))))


def test_data_crosses_the_bridge_unchanged():
    when = [datetime.date(2020, 1, 2), datetime.datetime(2020, 1, 2, 3, 4)]
    value = {(1, "é"): [None, {b"\xff"}, decimal.Decimal("0.1"), 1j, *when], "dict": {"set": 1}}
    assert cross(value) == value
    table = pandas.DataFrame({"a": [1, 2], "b": ["x", "y"]}, index=[5, 6])
    assert cross(table).equals(table)
    assert cross(numpy.eye(2)).tolist() == [[1, 0], [0, 1]] and cross(numpy.int8(3)) == 3
    image = PIL.Image.new("RGB", (2, 3), "red")
    assert cross(image) == image
    with pytest.raises(TypeError, match="only data"):
        bridge.encode([print])


@pytest.mark.parametrize(
    "forged",
    [{"pickle": "gAR9lC4="}, {"image": ["L", 50_000, 50_000, {"bytes": ""}]}, {"set": [], "x": 1}],
)
def test_the_bridge_builds_nothing_else(forged):
    with pytest.raises((KeyError, ValueError)):
        bridge.decode(forged)
