from object_layer.layer import Layer


def test_the_id_follows_the_content():
    assert Layer("sword", 3).id == Layer(power=3, name="sword").id
    assert Layer("sword", 3).id != Layer("sword", 4).id


def test_the_encoding_is_fixed_because_stored_ids_depend_on_it():
    assert Layer("sword", 3).encode() == '{"name": "sword", "power": 3}'
