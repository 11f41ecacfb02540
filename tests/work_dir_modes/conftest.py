import pytest

from support.trees import plant


@pytest.fixture
def folder(tmp_path):
    return plant(
        tmp_path / "project",
        {
            "README": "read me\n",
            "src/main.py": "print(1)\n",
            "src/deep/er/data": "0123456789",
            "docs/guide": "guide\n",
            ".env": "KEY=canary\n",
            "keys/server.pem": "canary\n",
            "keys/notes": "no secret\n",
        },
    )


@pytest.fixture
def reviewing(make_executor, folder):
    """reviewing(more of the policy) -> an executor that has the folder under review."""
    return lambda policy=None: make_executor(
        {"work_dir_mode": "review", **(policy or {})}, work_dir=folder
    )
