"""What pytest's plugins make of a test arrives whole."""

from xml.etree import ElementTree

import pytest

from support.sessions import TWO_WORKERS, plain

FLAKY = "tries = []\ndef test_it():\n    tries.append(1)\n    assert len(tries) > 1, 'the first try broke'"
RETRYING = """
    from _pytest.runner import runtestprotocol

    def pytest_runtest_protocol(item, nextitem):
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        failure = runtestprotocol(item, log=False, nextitem=item.parent)[1]
        if {word!r}:
            failure.outcome = {word!r}
            item.ihook.pytest_runtest_logreport(report=failure)
        runtestprotocol(item, nextitem=nextitem)
        return True
"""
SETTINGS = """
    [tool.pytest.ini_options]
    addopts = "--junitxml=out.xml --junit-prefix=api"
    junit_family = "xunit1"
    junit_suite_name = "backend"
    junit_logging = "system-out"
    filterwarnings = ["ignore::pytest.PytestExperimentalApiWarning"]
"""


@pytest.mark.slow
@pytest.mark.parametrize("word", ["rerun", "retried", ""])
def test_a_retry_by_any_plugin_is_flaky_and_keeps_its_failure(workspace, word):
    workspace.write("tests/conftest.py", RETRYING.format(word=word))
    workspace.add_file("shop:unit", FLAKY)

    run = workspace.tiercel("test")

    assert run.exit_code == 0 and "passed on a retry, after: AssertionError: the first try broke" in run.stdout
    assert "the first try broke" in next(ElementTree.parse(run.folder / "junit.xml").iter("flakyFailure")).get(
        "message"
    )


def written(workspace):
    suite = ElementTree.parse(workspace.root / "out.xml").find("testsuite")
    cases = [
        (sorted((case.attrib | {"time": ""}).items()), [child.tag for child in case], case.findtext("system-out"))
        for case in suite.iter("testcase")
    ]
    return [suite.get(name) for name in ("name", "tests", "failures", "errors", "skipped")], sorted(cases)


@pytest.mark.slow
@pytest.mark.parametrize("way", ["by file", "shared fixtures", "xdist"])
def test_junitxml_has_what_pytest_would_write_also_when_results_are_reused(workspace, way):
    workspace.table(SETTINGS)
    if way == "xdist":
        workspace.table(f'{TWO_WORKERS}\n[tool.tiercel.projects."shop:unit"]\nisolation = "project"')
    if way == "shared fixtures":
        slow = "import pytest, time\n@pytest.fixture(scope='session', autouse=True)\ndef db(): time.sleep(0.4)"
        workspace.write("tests/conftest.py", slow)
    workspace.add_file(
        "shop:unit", "def test_it(record_xml_attribute): record_xml_attribute('name', 'a <b>'); print('hi')"
    )
    workspace.add_test("shop:unit", "assert 0", "pytest.skip('no')")
    workspace.add_test("shop:unit", "pass")
    plain(workspace, *(["-n2"] if way == "xdist" else []))
    expected = written(workspace)

    for _ in range(2):
        (workspace.root / "out.xml").unlink()
        workspace.tiercel("test")
        assert written(workspace) == expected


@pytest.mark.slow
def test_junitxml_has_tiercels_verdict_where_that_is_stricter(workspace):
    workspace.table(f'{SETTINGS}\n    [tool.tiercel.projects."shop:unit"]\n    skips = "forbid"')
    workspace.add_test("shop:unit", "pytest.skip('no')")

    workspace.tiercel("test")

    assert written(workspace)[0] == ["backend", "1", "1", "0", "0"]
