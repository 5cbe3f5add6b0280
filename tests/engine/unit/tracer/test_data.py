import re

import pytest

from tiercel.agent.tracer import base
from tiercel.agent.tracer.data import Damaged, Reader


def test_files_of_different_drivers_are_united(tmp_path):
    base.write_file(f"{tmp_path}/a", "arcs", ({"/m.py": [(-1, 2)], "/t.html": [(1, 2)]}, {"/t.html": "p"}))
    base.write_file(f"{tmp_path}/b", "arcs", ({"/m.py": {(2, 3)}}, {"/unused.html": "p"}))
    base.write_file(f"{tmp_path}/c", "probes", ({"/m.py": ["note", "3 -1", "", "7 "], "/idle.py": ["note"]}, {}))
    reader = Reader()

    for name in "abc":
        reader.add(f"{tmp_path}/{name}")

    assert reader.arcs() == {"/m.py": {(-1, 2), (2, 3), (3, -1)}, "/t.html": {(1, 2)}}
    assert reader.file_tracers() == {"/t.html": "p"}


def test_every_truncation_and_every_altered_byte_is_noticed(tmp_path):
    path = tmp_path / "data"
    base.write_file(str(path), "arcs", ({"/m.py": {(2, 3)}}, {}))
    whole = path.read_bytes()
    cut = [whole[:length] for length in range(len(whole))]
    altered = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in range(len(whole))]

    for content in [*cut, *altered, whole + b"\0"]:
        path.write_bytes(content)
        with pytest.raises(Damaged, match=re.escape(str(path))):
            Reader().add(str(path))


@pytest.mark.parametrize("name", ["absent", ".", "recipes"])
def test_what_is_no_data_file_is_named(tmp_path, name):
    base.write_file(f"{tmp_path}/recipes", "recipes", [])

    with pytest.raises(Damaged, match=re.escape(f"{tmp_path}/{name}")):
        Reader().add(f"{tmp_path}/{name}")
