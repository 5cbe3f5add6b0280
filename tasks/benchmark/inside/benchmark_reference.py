"""Runs pytest under coverage.py alone, children included. This script runs in the peer's virtualenv.

    benchmark_reference.py measure FOLDER SOURCE[,SOURCE] PYTEST_ARGUMENT...
    benchmark_reference.py report FOLDER SOURCE[,SOURCE] OUTPUT [FILE]

It is also a pytest plugin, which labels what is measured with the test file that was running.
"""

import os
import sys
from pathlib import Path
from typing import Any

import coverage

_label = ""


def _switch_to(label: str) -> None:
    global _label
    if label != _label and (current := coverage.Coverage.current()):
        _label = label
        current.switch_context(label)
        if sys.version_info >= (3, 12):
            sys.monitoring.restart_events()  # or the sysmon core would report each line only once


def pytest_collectstart(collector: Any) -> None:
    _switch_to(collector.nodeid.partition("::")[0] if collector.path.is_file() else "")


def pytest_runtest_logstart(nodeid: str) -> None:
    _switch_to(nodeid.partition("::")[0])


def pytest_sessionfinish() -> None:
    _switch_to("")


def measure(measurer: coverage.Coverage, arguments: list[str]) -> int:
    measurer.set_option("run:parallel", True)
    measurer.set_option("run:patch", ["subprocess", "_exit"])
    # The subprocess patch insists on a configuration file, though it hands children the settings themselves.
    measurer.config.config_file = measurer.config.config_file or os.devnull
    measurer.set_option("run:sigterm", True)
    measurer.set_option("run:dynamic_context", None)
    # A suite may turn warnings into errors, and _switch_to mends what this one is about.
    measurer.set_option("run:disable_warnings", ["no-sysmon-context"])
    os.environ["PYTHONPATH"] = str(Path(__file__).parent)  # so that xdist's workers find the plugin
    measurer.start()
    import pytest

    exit_code = pytest.main(["-p", Path(__file__).stem, "--no-cov", *arguments])
    measurer.stop()
    measurer.save()
    # Tests may fail (1) and a file may be skipped whole (5): the measurement still stands.
    return 0 if exit_code in (1, 5) else exit_code


def report(measurer: coverage.Coverage, output: str, *files: str) -> None:
    measurer.load()
    measurer.combine()
    measurer.save()
    measurer.json_report(list(files) or None, outfile=output)


if __name__ == "__main__":
    verb, folder, sources, *rest = sys.argv[1:]
    configured = coverage.Coverage(data_file=Path(folder, "data"), source=sources.split(","), branch=True)
    configured.set_option("report:include_namespace_packages", True)
    if verb == "measure":
        sys.exit(measure(configured, rest))
    report(configured, *rest)
