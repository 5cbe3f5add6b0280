"""Whether a reusing run gave what a fresh one gives. Only fresh runs that differ among themselves excuse anything."""

from collections.abc import Callable, Mapping

from tasks.benchmark import outcomes
from tasks.edits.copies import Seen


class Judge:
    def __init__(self, reruns: int) -> None:
        self._reruns = reruns
        self.chance: set[str] = set()
        """Lines, by file and text, on which fresh runs of one tree were seen to differ."""

    def differences(
        self, reused: Seen, fresh: Seen, again: Callable[[], Seen], files: Mapping[str, bytes]
    ) -> list[str]:
        if fresh.hung:  # how far each got is a matter of time
            return ["green, though the fresh run did not end"] if reused.green else []
        differing = _differing(reused.facts, fresh.facts)
        cases = outcomes.differences(fresh.outcomes, reused.outcomes)
        if not differing and not cases:
            return [f"{name} differs" for name in sorted(_differing(reused.reports, fresh.reports))]

        def is_open(name: str) -> bool:
            is_counted = name in reused.facts and name in fresh.facts
            return not (is_counted and _by_text(name, files) in self.chance)

        differing = set(filter(is_open, differing))
        for _ in range(self._reruns):
            if differing or cases:
                other = again()
                steady = _differing(reused.facts, other.facts)
                self.chance |= {text for name in differing - steady if (text := _by_text(name, files))}
                differing &= steady
                cases = cases and outcomes.differences(other.outcomes, reused.outcomes)
        found = [f"{name}: {reused.facts.get(name)}, but {fresh.facts.get(name)} when fresh" for name in differing]
        return sorted(found) + [case.replace("under plain pytest", "when fresh") for case in cases]


def _differing(first: Mapping[str, object], second: Mapping[str, object]) -> set[str]:
    return {name for name in first.keys() | second.keys() if first.get(name) != second.get(name)}


def _by_text(point: str, files: Mapping[str, bytes]) -> str | None:
    """A name for a point that outlasts moved lines: its line with those around it. None for any other fact."""
    file, _, place = point.rpartition(":")
    if file not in files:
        return None
    line, arrow, _ = place.partition("->")
    around = files[file].splitlines()[max(int(line) - 2, 0) : int(line) + 1]
    text = b" / ".join(map(bytes.strip, around)).decode(errors="replace")
    return f"{file}: a branch of {text}" if arrow else f"{file}: {text}"
