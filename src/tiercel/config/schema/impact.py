"""The rules by which a changed path selects tests."""

from __future__ import annotations

from tiercel.config.schema.base import Section, Strings


class Impact(Section, frozen=True):
    paths: Strings
    selects: Strings
