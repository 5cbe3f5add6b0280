"""Errors that are expected, and shown as one message with no traceback."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class TiercelError(Exception):
    """A problem with the usage, the configuration or an environment."""

    exit_code = 2


class EvidenceError(TiercelError):
    """What a run left behind is missing, damaged or not its own, so no number can be trusted."""

    exit_code = 1


class BuildStopped(TiercelError):
    """The tests or gates of a build did not pass."""

    exit_code = 1


def did_you_mean(name: str, valid: Iterable[str]) -> str:
    """A sentence with the nearest valid name, led by a space; empty when none is near."""
    from difflib import get_close_matches

    nearest = get_close_matches(name, list(valid), n=1)
    return f' Did you mean "{nearest[0]}"?' if nearest else ""


@contextmanager
def explained() -> Iterator[None]:
    """A full disk or a read-only folder is the user's to fix, so it gets a message and no traceback."""
    try:
        yield
    except OSError as error:
        raise TiercelError(f"Cannot use {error.filename or 'a file'}: {error.strerror or error}.") from error
