"""Copies a delegate's JUnit into the run's folder, without its secrets."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from xml.etree.ElementTree import ParseError, parse

from tiercel.agent.masking import Mask
from tiercel.agent.record import SECRETS
from tiercel.evidence.junit import MAX_BYTES


def copy_junit(source: Path, target: Path, environ: Mapping[str, str]) -> None:
    """A delegate's report, or its folder of them. It is masked as it is parsed, whatever its encoding and escapes."""
    mask = Mask.named(environ.get(SECRETS, ""), environ)
    for report in sorted(source.rglob("*.xml")) if source.is_dir() else [source] * source.is_file():
        copy = target / report.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        if (size := report.stat().st_size) > MAX_BYTES or not size:
            with copy.open("wb") as hollow:  # it is refused by its size alone
                hollow.truncate(size)
            continue
        try:
            tree = parse(report)
        except (ParseError, ValueError, LookupError):
            # Nothing of it can be masked for sure, and masking must not mend it.
            copy.write_text("not well-formed\n")
            continue
        for element in tree.iter():
            element.text, element.tail = mask.within((element.text, element.tail))
            for name, value in element.items():
                if name not in ("file", "status", "type", "time", "line", "failures", "errors"):
                    element.set(name, mask(value))
        tree.write(copy, encoding="utf-8")
