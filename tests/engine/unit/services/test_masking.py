import base64
import json
import random
from urllib.parse import quote

import pytest

from tiercel.agent.masking import Mask, Stream

SECRET = "k3Y'w\"8\\é&Zp/Q 5tRm9x"


@pytest.mark.parametrize(
    "show", [str, repr, ascii, json.dumps, quote, lambda text: repr(json.dumps(text)), lambda text: repr(text.encode())]
)
def test_an_escaped_secret_is_masked_whole(show):
    assert Mask([SECRET])(show(SECRET)).strip("b'\"") == "***"


@pytest.mark.parametrize("user", ["a:", "ab:", "abc:"])
def test_basic_authentication_is_masked(user):
    header = base64.b64encode((user + SECRET).encode()).decode()
    assert len(Mask([SECRET])(header).replace("***", "")) <= 12 < len(header) - 16


def test_what_is_left_of_a_shortened_secret_is_masked():
    assert Mask(["abcdefghijklmnop", "wxyz"])("'abc...nop' efghijkl, wxyz") == "'***' ***, ***"


def test_text_that_shows_too_little_of_a_secret_is_not_masked():
    assert Mask(["abcdefghijklmnop", "no"])("no abc, nop... defghij") == "no abc, nop... defghij"


def test_each_line_of_a_key_is_masked():
    assert Mask(["first-line\nlast"])("E  first-line |\nE  last") == "E  *** |\nE  ***"


def test_a_stream_is_masked_like_the_whole_however_it_is_split():
    chance, mask = random.Random(0), Mask([SECRET, "wxyz"])
    words = [SECRET, SECRET[:4], SECRET[-4:], SECRET[3:14], json.dumps(SECRET), "wxyz", "wx", "...", ".", "\n", "text"]
    for _ in range(500):
        text, stream = "".join(chance.choices(words, k=8)), Stream(mask)
        cuts = [0, *sorted(chance.choices(range(len(text)), k=chance.choice([1, 5, 60]))), len(text)]
        parts = [stream.feed(text[start:stop]) for start, stop in zip(cuts, cuts[1:], strict=False)]  # noqa: RUF007
        assert "".join(parts) + stream.feed("", last=True) == mask(text)


def test_a_prompt_is_not_held_back():
    assert Stream(Mask(["abcdefghij"])).feed("(Pdb) ") == "(Pdb) "
