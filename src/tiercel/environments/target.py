"""What markers and wheels' tags are matched with: the interpreter of an environment, which need not be Tiercel's."""

from __future__ import annotations

import json
import subprocess
from functools import cached_property
from pathlib import Path
from typing import Any

_ASK = """
import json, sys
sys.path.append(sys.argv[1])
from packaging import markers, tags
print(json.dumps([markers.default_environment(), list(map(str, tags.sys_tags()))]))
"""


class Target:
    """Starts the interpreter once, when it is first needed."""

    def __init__(self, python: Path) -> None:
        self._python = python

    def meets(self, marker: str) -> bool:
        from packaging.markers import Marker

        return not marker or Marker(marker).evaluate(self._answer[0])

    @cached_property
    def tags(self) -> dict[str, int]:
        """The tags of the wheels that it can use, each with its rank. The best has 0."""
        return {tag: rank for rank, tag in reversed(list(enumerate(self._answer[1])))}

    @cached_property
    def _answer(self) -> Any:
        import packaging

        command = [str(self._python), "-IBS", "-c", _ASK, str(Path(packaging.__path__[0]).parent)]
        return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
