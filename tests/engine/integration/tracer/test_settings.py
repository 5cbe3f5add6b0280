"""The choice of a driver, and what becomes of the user's coverage.py settings."""

import pytest

PLUGIN = """
    import coverage

    class Templates(coverage.CoveragePlugin, coverage.FileTracer, coverage.FileReporter):
        def __init__(self, filename=""):
            self.filename = filename
        def file_tracer(self, filename):
            return Templates(filename[:-3] + ".tpl") if filename.endswith("page.py") else None
        def file_reporter(self, filename):
            return Templates(filename)
        def source_filename(self):
            return self.filename
        def lines(self):
            return {1, 2}

    def coverage_init(registry, options):
        registry.add_file_tracer(Templates())
"""


def test_auto_takes_native_without_importing_coverage(lab):
    lab.write("pyproject.toml", '[build-system]\nrequires = ["flit_core"]\n[tool.coverage.run]\nbranch = true')

    assert lab.choose("auto") == ["native", "", False]


@pytest.mark.parametrize(
    ("name", "text", "reason"),
    [
        (".coveragerc", "[run]\nconcurrency = thread,greenlet", "concurrency = greenlet"),
        pytest.param(".coveragerc.toml", "[run]\ntimid = true", "timid", marks=pytest.mark.recent),
        ("setup.cfg", "[coverage:run]\nDynamic_Context: test_function", "dynamic_context"),
        pytest.param("tox.ini", "[coverage:run]\ncore=pytrace", "core = pytrace", marks=pytest.mark.recent),
        ("pyproject.toml", 'tool.coverage.run."plugins" = ["templates"]', "plugin templates.Templates"),
    ],
)
def test_a_setting_that_needs_tracing_is_named(home_lab, name, text, reason):
    home_lab.write(name, text)
    home_lab.write("elsewhere/templates.py", PLUGIN)

    driver, why, _ = home_lab.choose("auto")
    verdict, message, _ = home_lab.choose("native")

    assert (driver, verdict) == ("ctrace", "refused")
    assert reason in why
    assert why in message


def test_a_plugin_that_only_configures_leaves_native_in_place(home_lab):
    home_lab.write(".coveragerc", "[run]\nplugins = tidy\nconcurrency = multiprocessing")
    home_lab.write(
        "elsewhere/tidy.py",
        "import coverage\ndef coverage_init(r, options): r.add_configurer(coverage.CoveragePlugin())",
    )

    assert home_lab.choose("auto")[:2] == ["native", ""]


def test_the_named_settings_file_wins_and_is_found_from_the_root(home_lab):
    home_lab.write(".coveragerc", "[run]\nbranch = true")
    home_lab.write("other.ini", "[run]\ntimid = true")

    assert home_lab.choose("auto", COVERAGE_RCFILE="other.ini")[0] == "ctrace"


def test_a_named_settings_file_that_is_absent_is_refused(home_lab):
    assert "absent.ini" in home_lab.choose("auto", COVERAGE_RCFILE="absent.ini")[1]


@pytest.mark.parametrize(
    "text", ["timid = true", "[run]\nplugins = absent", pytest.param("[run]\ncore = fast", marks=pytest.mark.recent)]
)
def test_settings_that_cannot_be_used_are_refused_in_one_line(home_lab, text):
    home_lab.write(".coveragerc", text)

    verdict, message, _ = home_lab.choose("auto")

    assert verdict == "refused"
    assert "\n" not in message


def test_sysmon_is_refused_where_it_measures_no_branches(lab):
    assert lab.choose("sysmon")[0] == ("sysmon" if lab.version >= (3, 14) else "refused")


def test_the_ctrace_core_is_taken_only_where_it_is_not_the_default(lab):
    assert lab.choose("auto", COVERAGE_CORE="ctrace")[0] == ("ctrace" if lab.version >= (3, 14) else "native")


def test_another_release_of_coverage_keeps_its_own_sysmon_core(lab_on):
    lab = lab_on("3.14")
    lab.write("elsewhere/coverage/__init__.py", "")
    lab.write("elsewhere/coverage/version.py", '"""Doc."""\nversion_info = (7, 10, 0, "final", 0)')

    assert lab.choose("auto")[:2] == ["sysmon", "it needs the internals of coverage.py 7.18 here"]


def test_a_coverage_that_is_too_old_is_refused_whatever_the_driver(home_lab):
    home_lab.write("elsewhere/coverage/__init__.py", "")
    home_lab.write("elsewhere/coverage/version.py", '"""Doc."""\nversion_info = (7, 2, 7, "final", 0)')

    for driver in ("auto", "ctrace"):
        assert 'has 7.2. Require "coverage>=7.6"' in home_lab.choose(driver)[1]


def test_plugins_and_greenlets_work_under_ctrace(home_lab):
    home_lab.write(".coveragerc", "[run]\nplugins = templates\nconcurrency = greenlet")
    home_lab.write("templates.py", PLUGIN)
    home_lab.write("src/page.py", "x = 1")
    home_lab.write("src/page.tpl", "one\ntwo\n")
    home_lab.write("src/m.py", "def hop(other):\n    if other.switch():\n        return 1\n    return 2\n")

    measured = home_lab.agree(
        """
        import greenlet, m, page
        child = greenlet.greenlet(m.hop)
        child.switch(greenlet.getcurrent())
        story.append(child.switch(0))
        """,
        "ctrace",
    )

    assert measured["files"]["page.tpl"]["missing_lines"] == [2]
    assert measured["files"]["m.py"]["missing_branches"] == [[2, [3]]]


def test_other_settings_make_coverage_write_patch_and_warn_nothing(home_lab):
    home_lab.write(
        ".coveragerc",
        """
        [run]
        source = absent
        omit = */m.py
        data_file = out/data
        parallel = true
        sigterm = true
        patch = _exit, subprocess
        concurrency = multiprocessing
        dynamic_context = test_function
        unheard_of = 1
        """,
    )
    home_lab.write("src/m.py", "def test_it():\n    return 1\n")
    home_lab.write(
        "early.py",
        """
        import os, runpy, warnings
        runpy.run_path(os.environ["BOOT"])  # which wraps `os._exit` when the agent's own lines are measured
        os.first_exit = os._exit
        warnings.simplefilter("error")
        """,
    )

    measured = home_lab.run(
        "ctrace",
        """
        import m, os, signal, threading, warnings
        thread = threading.Thread(target=m.test_it)
        thread.start()
        thread.join()
        save()
        story += signal.getsignal(signal.SIGTERM) == signal.SIG_DFL, os._exit is os.first_exit
        story += os.path.exists("out"), [name for name in os.environ if name.startswith("COVERAGE")]
        os.remove(".coveragerc")
        """,
    )

    assert measured["story"] == [True, True, False, []]
    assert measured["files"]["m.py"]["executed_lines"] == [1, 2]
