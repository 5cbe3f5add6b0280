"""Which of coverage.py's settings a root gets, from its own files and from the folders above it."""

import pytest
from coverage import Coverage

from tiercel.agent import cov_config

OPTIONS = ("report:fail_under", "run:omit", "report:exclude_lines", "run:plugins", "paths", "html:title")
INI = "[{0}report]\nFail_Under = 7\nexclude_also = never\n[{0}run]\nomit = a,b\n[{0}paths]\nsource = x\n  y\n"
TOML = '[{0}report]\nfail_under = 7\nexclude_also = ["never"]\n[{0}paths]\nsource = ["x", "y"]\n'


@pytest.fixture
def applied(tmp_path, monkeypatch):
    for name in ("COVERAGE_RCFILE", "COVERAGE_CORE", "COVERAGE_FORCE_CONFIG"):
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "member").mkdir()

    def apply(files):
        for name, text in files.items():
            (tmp_path / name).write_text(text)
        coverage = Coverage(data_file=None, config_file=False)
        return coverage, cov_config.apply(coverage, ((str(tmp_path / "member"), ""), (str(tmp_path), "")))

    return apply


@pytest.mark.filterwarnings("ignore:Unrecognized option")
@pytest.mark.parametrize(
    "files",
    [
        {".coveragerc": INI.format("")},
        {".coveragerc": INI.format("coverage:")},
        {".coveragerc": "", "tox.ini": INI.format("coverage:")},
        {"setup.cfg": INI.format(""), "tox.ini": "[coverage:html]\ntitle = T"},
        {"setup.cfg": "[coverage:run]\nunheard_of = 1", "pyproject.toml": TOML.format("tool.coverage.")},
        {"setup.cfg": "[DEFAULT]\ntitle = 100%\n[coverage:html]"},
        {"pyproject.toml": TOML.format("")},
        {"pyproject.toml": "tool.coverage.html = {title = 'T'}"},
        pytest.param({".coveragerc.toml": TOML.format("")}, marks=pytest.mark.recent),
    ],
)
def test_one_folder_is_read_as_coverage_reads_it(applied, tmp_path, monkeypatch, files):
    ours, _ = applied(files)
    monkeypatch.chdir(tmp_path)

    assert list(map(ours.get_option, OPTIONS)) == list(map(Coverage(data_file=None).get_option, OPTIONS))


def test_a_default_that_is_spelt_out_overrides_what_is_inherited(applied, tmp_path):
    files = {
        ".coveragerc": "[report]\nfail_under = 90\nprecision = 2",
        "member/.coveragerc": "[report]\nfail_under = 0",
    }

    coverage, origins = applied(files)

    assert (coverage.get_option("report:fail_under"), coverage.get_option("report:precision")) == (0, 2)
    assert origins == {"report:fail_under": str(tmp_path / "member"), "report:precision": str(tmp_path)}


def test_one_way_to_omit_files_overrides_the_other(applied):
    coverage, _ = applied({".coveragerc": "[run]\nomit = a", "member/.coveragerc": "[report]\nomit = b"})

    assert (coverage.get_option("run:omit"), coverage.get_option("report:omit")) == ([], ["b"])


def test_a_plugins_options_come_only_from_the_file_that_names_it(applied):
    outer = "[run]\nplugins = a.b, other\n[a.b]\nsize = 1\ncolour = red\n[other]\nsize = 3"
    inner = '[tool.coverage.run]\nplugins = ["a.b"]\n[tool.coverage.a.b]\nsize = 2'

    coverage, _ = applied({".coveragerc": outer, "member/pyproject.toml": inner})

    assert (coverage.get_option("a.b:size"), coverage.get_option("a.b:colour")) == (2, None)


@pytest.mark.parametrize("name", [".coveragerc", "pyproject.toml"])
def test_a_file_that_cannot_be_parsed_is_named(applied, name):
    with pytest.raises(ValueError, match=name):
        applied({name: "no key or section"})


def test_a_forced_file_comes_before_all_others(applied, monkeypatch):
    monkeypatch.setenv("COVERAGE_FORCE_CONFIG", "forced.ini")

    coverage, _ = applied({"member/.coveragerc": "[html]\ntitle = own", "member/forced.ini": "[html]\ntitle = forced"})

    assert coverage.get_option("html:title") == "forced"


def test_a_forced_file_that_is_absent_is_ignored_as_by_coverage(applied, monkeypatch):
    monkeypatch.setenv("COVERAGE_FORCE_CONFIG", "absent.ini")

    coverage, _ = applied({"member/.coveragerc": "[html]\ntitle = own"})

    assert coverage.get_option("html:title") == "own"
