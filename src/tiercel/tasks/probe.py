"""For the trial in which `tiercel tune` wants each file by itself, though session fixtures would make files share."""

from __future__ import annotations

from tiercel.evidence.results import PieceResult


class Probe:
    """Each file sets up every fixture anew, while that is affordable. The files that remain share, in reverse order.

    Either way, no file runs after one that it follows under pytest.
    """

    def __init__(self, seconds: float, files: int) -> None:
        """`seconds` is what repeated fixtures may take, over all of these files."""
        self._allowed = seconds
        self._files = files
        self._sessions = 0
        self._spent = 0.0
        self.repeats_fixtures = True

    def note(self, result: PieceResult, *, has_costly_fixture: bool) -> None:
        """Such a fixture is taken to be what made the slowest test slow."""
        self._sessions += 1
        self._spent += max((case.seconds for case in result.cases), default=0.0) if has_costly_fixture else 0.0
        self.repeats_fixtures &= self._spent / max(self._sessions, self._files / 4) * self._files <= self._allowed
