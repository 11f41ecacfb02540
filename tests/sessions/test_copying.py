"""tests/suites/sessions.sh runs this on the newest Python."""

import sys

import pytest

CODE = """
import os
from pathlib import Path
copy = Path(os.__file__).copy("a", preserve_metadata=True).copy("b").move("/dev/shm/c")
print(copy.read_bytes() == Path(os.__file__).read_bytes())
"""


@pytest.mark.skipif(sys.version_info < (3, 14), reason="Path.copy is new in Python 3.14")
def test_a_path_copies_itself_across_file_systems(run_either, notebook):
    assert run_either(CODE).stdout == notebook.run(CODE).stdout == "True\n"
