"""Requests to a helper process, and its replies."""

import os
import sys
import threading
from typing import NamedTuple

import pytest

from tiercel.processes import Helper, HelperEnded


class Reply(NamedTuple):
    name: str
    packed: bytes
    lines: set[int]


def helper(answer, before=""):
    program = f"import os, time\n{before}\nfrom tiercel.agent.channel import serve\nserve(lambda request: {answer})"
    return Helper([sys.executable, "-c", program])


def test_bytes_sets_and_a_name_that_is_not_utf8_come_back_as_they_were():
    name = os.fsdecode(b"caf\xe9\n.py")

    with helper("(request['name'], bytes(range(256)), {1, 2})") as echo:
        assert echo.ask({"name": name}, Reply) == (name, bytes(range(256)), {1, 2})


def test_a_message_may_be_larger_than_a_pipe():
    with helper("request['text']") as echo:
        assert echo.ask({"text": "x" * 3_000_000}, str) == "x" * 3_000_000


def test_what_a_helper_prints_is_not_taken_for_a_reply():
    with helper("""print('{"reply": 1}', flush=True) or 2""", before=r"os.write(1, b'{}\n{hello')") as noisy:
        assert [noisy.ask({}, int), noisy.ask({}, int)] == [2, 2]


def test_a_helper_that_dies_says_how():
    with helper("os._exit(3)") as dying, pytest.raises(HelperEnded, match="exited with code 3"):
        dying.ask({}, int)


def test_closing_a_helper_ends_the_wait_for_its_reply():
    stuck = helper("time.sleep(600)")
    threading.Timer(0.1, stuck.close).start()

    with pytest.raises(HelperEnded, match="SIGKILL"):
        stuck.ask({}, int)
