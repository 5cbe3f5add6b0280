"""An entry holds neither a checkout's paths nor the values of variables."""

import random

import msgspec

from tiercel.cache.placeholders import Placeholders


def test_a_user_whose_home_is_the_root_can_read_anothers_entry():
    hidden = Placeholders({"home": "/home/one"}).hide(b'"/home/one/.netrc"')
    assert Placeholders({"home": "/"}).reveal(hidden, {}) == b'"/.netrc"'


def test_placeholders_come_back_as_they_were_or_as_the_new_checkouts():
    chance = random.Random(1)
    here, there = (Placeholders({"workspace": root, "environment": f"{root}/env"}) for root in ("/a/b", '/c "d"'))
    for _ in range(300):
        variables = {name: "".join(chance.choices('ab"\\é/ws', k=chance.randrange(8))) for name in ("A", "B", "$")}
        words = chance.choices([*variables.values(), "/a/bc", "workspace", "\0", "src/a/b/x"], k=5)
        hidden = here.hide(msgspec.json.encode([*words, "in\n/a/b/x", "/a/b/env"]), variables)

        assert msgspec.json.decode(there.reveal(hidden, variables)) == [*words, 'in\n/c "d"/x', '/c "d"/env']
        assert not any(
            len(value) > 3 and value.encode() in b"".join(hidden.split(b"\0")[:1]) for value in variables.values()
        )
