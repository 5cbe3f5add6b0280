"""The user's coverage.py settings, as far as they bear on measuring."""

from __future__ import annotations

import os

from .. import cov_config
from . import Inexact

TYPE_CHECKING = False
if TYPE_CHECKING:
    from coverage import Coverage

_OPTIONS = (b"concurrency", b"core", b"dynamic_context", b"plugins", b"timid")


def may_matter(layers: cov_config.Layers) -> bool:
    """False only if no setting can change how code is measured. Spares the import of coverage.py."""
    if any(named for _, named in layers) or any(map(os.environ.get, ("COVERAGE_CORE", "COVERAGE_FORCE_CONFIG"))):
        return True
    for path in cov_config.candidates(layers):
        try:
            with open(path, "rb") as file:
                text = file.read().lower()
        except (FileNotFoundError, IsADirectoryError):
            continue
        except OSError:
            return True
        if (path.endswith(cov_config.OWN_FILES) or b"coverage" in text) and _sets_an_option(text):
            return True
    return False


def _sets_an_option(text: bytes) -> bool:
    """Whether one of the options appears as a key, in INI or TOML: a whole word before `=` or `:`."""
    for option in _OPTIONS:
        pieces = text.split(option)
        for before, after in zip(pieces, pieces[1:], strict=False):  # noqa: RUF007
            inside_a_word = before[-1:].isalnum() or before[-1:] in (b"_", b"-")
            if not inside_a_word and after.lstrip(b"\"' \t").startswith((b"=", b":")):
                return True
    return False


def load(layers: cov_config.Layers) -> Coverage:
    """A silent `Coverage` that writes no file, with these settings read and its plugins loaded."""
    try:
        import coverage
    except ImportError as error:
        raise Inexact(f"coverage.py cannot be imported in the tests' environment: {error}.") from error

    class Silent(coverage.Coverage):
        def _warn(self, msg: str, slug: str | None = None, once: bool = False) -> None:
            """Suites turn warnings into errors."""

    try:
        measurement = Silent(data_file=None, config_file=False)
        origins = cov_config.read(measurement.config, layers)
        measurement.config.branch = True
        measurement.config.debug = []
        cov_config.load_plugins(measurement, origins)
    except Exception as error:  # A plugin can raise anything.
        reason = " ".join(str(error).split()).rstrip(".")
        raise Inexact(f"The coverage.py settings in {layers[0][0]} cannot be used: {reason}.") from error
    return measurement
