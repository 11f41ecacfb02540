"""Checkpoints, rollback and atomic steps cover a reviewed folder."""

import os
import random

import pytest

from support.steps import printed
from support.trees import SURVEY, plant, stamps


def survey(session):
    return session.run(SURVEY, language="sh").stdout


def test_a_failed_atomic_step_is_undone_whole(reviewing, folder):
    before = stamps(folder)
    with reviewing().session() as session:
        session.run("echo mine > README; echo new > docs/new", language="sh")
        expected = survey(session)
        result = session.run("rm -rf docs README; mv src lib; false", language="sh", atomic=True)
        assert result.rolled_back and result.message.endswith("the step was undone"), result
        assert (result.files, result.deleted, list(result.warnings)) == ([], [], [])
        assert survey(session) == expected
    assert stamps(folder) == before


def random_command(chance):
    a, b = (
        "/".join(chance.choices(["src", "deep", "docs", "keys", "README"], k=chance.randint(1, 3)))
        for _ in "ab"
    )
    return chance.choice(
        [f"rm -rf {a}", f"mv -T {a} {b}", f"mkdir -p {a}", f"ln -s {b} {a}", f"chmod 750 {a}"]
        + [f"echo {chance.randrange(10)} > {a}", f"echo more >> {a}", f"cp -a {a} {b}"]
    )


@pytest.mark.parametrize("seed", range(3))
def test_any_mark_can_be_gone_back_to(reviewing, seed):
    chance = random.Random(seed)
    with reviewing().session() as session:
        marks = []
        for _ in range(5):
            marks.append((session.checkpoint(), survey(session)))
            session.run("\n".join(random_command(chance) for _ in range(12)), language="sh")
        for mark, expected in chance.choices(marks, k=6):
            session.rollback(mark)
            assert survey(session) == expected
            session.run(random_command(chance), language="sh")


def test_an_open_file_goes_on(reviewing):
    with reviewing().session() as session:
        printed(session, "import os; log = open('README', 'a'); log.write('a'); log.flush()")
        for harm in "log.write('b'); log.flush()", "os.remove('README')":
            assert session.run(f"{harm}; 1 / 0", atomic=True).rolled_back
        assert printed(session, "log.write('c'); log.close(); print(open('README').read())") == (
            "read me\nac"
        )


def test_only_what_has_changed_takes_room(reviewing, folder):
    plant(folder, {"large": "x" * 2**23})
    with reviewing({"limits.disk": "4MiB"}).session() as session:
        assert session.run("rm README; false", language="sh", atomic=True).rolled_back
        assert printed(session, "cat README", "sh") == "read me"


def test_copies_are_bounded_by_twice_the_disk_limit(reviewing):
    with reviewing({"limits.disk": "4MiB"}).session() as session:
        printed(session, "import os; open('a', 'wb').write(os.urandom(3 << 20));")
        for _ in range(2):
            session.checkpoint()
            printed(session, "open('a', 'r+b').write(b'x');")
        result = session.run("pass", atomic=True)
        assert (result.status, result.limit) == ("limit", "disk")


def test_what_the_host_has_removed_meanwhile_is_named(reviewing, folder):
    with reviewing().session() as session:
        printed(session, "open('docs/new', 'w').close()")
        mark = session.checkpoint()
        session.run("rm docs/guide", language="sh")
        os.remove(folder / "docs/guide")
        (warning,) = session.rollback(mark)
        assert "the host no longer has docs/guide" in warning


def test_going_back_brings_no_hidden_file(reviewing, folder):
    """A file that seems to be the host's own, but under a hidden name."""
    plant(folder, {"plain/key": "decoy!", "vault/key": "canary"})
    os.utime(folder / "vault/key", ns=(0, (folder / "plain/key").stat().st_mtime_ns))
    with reviewing({"filesystem.hide": ["vault", "*.pem"]}).session() as session:
        session.run("mv plain vault", language="sh")
        assert session.run("rm -r vault keys; false", language="sh", atomic=True).rolled_back
        assert session.run("cat vault/key; ls keys", language="sh").stdout == "decoy!notes\n"


def test_going_back_follows_no_link(reviewing, tmp_path):
    outside = plant(tmp_path / "outside", {"guide": "canary", "README": "canary"})
    before = stamps(outside)
    with reviewing().session() as session:
        expected = survey(session)
        script = f"rm -r docs README; ln -s {outside} docs; ln -s {outside}/README .; false"
        assert session.run(script, language="sh", atomic=True).rolled_back
        assert survey(session) == expected
    assert stamps(outside) == before
