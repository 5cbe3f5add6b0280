import sqlite3
from contextlib import closing

import pytest
from object_layer.layer import Layer
from object_layer.store import Store


@pytest.fixture
def db(tmp_path):
    with closing(sqlite3.connect(tmp_path / "layers.db")) as db:
        yield db


def test_a_layer_comes_back_by_its_id(db):
    layer_id = Store(db).put(Layer("sword", 3))

    assert Store(db).get(layer_id) == Layer("sword", 3)


def test_an_unknown_id_is_refused(db):
    with pytest.raises(KeyError):
        Store(db).get(Layer("sword", 3).id)


def test_an_altered_row_is_noticed(db):
    layer_id = Store(db).put(Layer("sword", 3))
    db.execute("UPDATE layers SET content = ?", (Layer("sword", 99).encode(),))

    with pytest.raises(ValueError, match="altered"):
        Store(db).get(layer_id)
