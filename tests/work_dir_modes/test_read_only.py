"""work_dir_mode: read_only."""

import pytest

import fumehood
from support.trees import stamps

READ_ONLY = {"work_dir_mode": "read_only"}


def test_it_is_read_and_not_changed(run_either, folder):
    before = stamps(folder)
    code = """
import os
print(open('README').read(), os.getcwd(), __file__ > '')
os.system('rm -rf docs; chmod 777 README; touch README new; mv src lib; ln README $TMPDIR/x')
open('README', 'w')
"""
    result = run_either(code, policy=READ_ONLY, work_dir=folder)
    assert result.stdout == f"read me\n {folder} True\n"
    assert "work_dir_mode is read_only" in result.denials[0].hint
    assert stamps(folder) == before


def test_nor_does_the_engine_write_there(make_executor, folder):
    before = stamps(folder)
    executor = make_executor(READ_ONLY, work_dir=folder)
    assert "the policy protects it" in executor.run("pass", files={"new/file": "x"}).message
    with executor.session() as session:
        for call, *arguments in (
            (session.write_file, "README", "x"),
            (session.upload, folder / "docs", "copy"),
            (session.make_dir, "new"),
            (session.move, "src", "lib"),
            (session.remove, "docs"),
        ):
            with pytest.raises(fumehood.ForbiddenError):
                call(*arguments)
        assert session.read_file("README") == b"read me\n"
    assert stamps(folder) == before


def test_a_folder_inside_it_can_be_granted(make_executor, folder):
    policy = {**READ_ONLY, "filesystem.write": [str(folder / "docs")]}
    make_executor(policy, work_dir=folder).run("touch docs/new new", language="sh")
    assert ((folder / "docs/new").exists(), (folder / "new").exists()) == (True, False)


def test_a_grant_that_holds_it_is_refused(make_executor, folder):
    policy = {**READ_ONLY, "filesystem.write": [str(folder.parent)]}
    with pytest.raises(fumehood.InvalidRequestError, match="is to be read-only"):
        make_executor(policy, work_dir=folder).run("pass")
