import pytest


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "work").mkdir()
    return (tmp_path / "work").resolve()
