"""Which formats of `tiercel-manifest.json` are read."""

import json

import pytest

from tiercel.errors import TiercelError
from tiercel.release import manifest

FIELDS = {"generator": "tiercel", "deploy": "web", "reports": [], "files": {"app.py": "0" * 64}}


def decoded(format):
    return manifest.decode(json.dumps({"format": format, **FIELDS}).encode(), "dist/web")


def test_format_2_is_read():
    assert decoded(2).files == FIELDS["files"]


def test_a_lower_format_is_refused():
    with pytest.raises(TiercelError, match="is damaged"):
        decoded(1)
