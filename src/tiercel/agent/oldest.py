"""The oldest versions that tests can run on."""

PYTHON = (3, 10)
PYTEST = (7, 0)
XDIST = (3, 0)
COVERAGE = (7, 6)


def spelt(version: "tuple[int, ...]") -> str:  # quoted, so that an older Python gets as far as its refusal
    return ".".join(map(str, version))
