"""How `pytest -n auto` spreads these tests, and what they must not inherit."""

import os

import pytest


def pytest_configure():
    """Tiercel follows pip's indexes, which would make each virtualenv here depend on the machine's."""
    for name in ("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_FIND_LINKS", "PIP_NO_INDEX"):
        os.environ.pop(name, None)
    os.environ["PIP_CONFIG_FILE"] = os.devnull


@pytest.hookimpl(wrapper=True, optionalhook=True)
def pytest_xdist_auto_num_workers():
    """One more than there are cores, since the tests spend a part of their time waiting for processes."""
    return (yield) + 1


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_make_scheduler(config, log):
    """The default hands out runs of tests by their number, and these differ a thousandfold in cost."""
    from xdist.scheduler import WorkStealingScheduling

    return WorkStealingScheduling(config, log) if config.getvalue("dist") == "load" else None
