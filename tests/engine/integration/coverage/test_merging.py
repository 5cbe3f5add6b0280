"""What counts, and by whose settings."""

import subprocess
import sys

import psutil
import pytest
from msgspec.structs import replace

from support.merge.project import Project, json_files
from tiercel.ratio import Ratio

SIGN = "def sign(x):\n    if x < 0:\n        return -1\n    return 1\n"


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def ratios(measured):
    return [(name, counts.statements, counts.branches) for name, counts in measured.files.items()]


def test_sessions_are_united_and_narrowed_to_the_inventories(project):
    project.write({"src/sign.py": SIGN, "src/test_sign.py": "x = 1", "src/idle/a.py": "x = 1", "other.py": "x = 1"})
    before = set(project.root.rglob("*"))

    measured = project.measure(
        "import sign, test_sign, other; sign.sign(1)",
        "import sign; sign.sign(-1)",
        test_files=["src/test_sign.py"],
    )

    assert ratios(measured) == [
        ("src/idle/a.py", Ratio(0, 1), Ratio(0, 0)),
        ("src/sign.py", Ratio(4, 4), Ratio(2, 2)),
    ]
    assert (measured.statements, measured.branches) == (Ratio(4, 5), Ratio(2, 2))
    assert set(project.root.rglob("*")) == before
    assert not list(project.folder.glob("scratch/*"))


def test_each_root_keeps_its_own_settings(project):
    for domain in "ab":
        project.write({f"{domain}/src/{name}.py": "x = 1\ny = 2  # quiet\n" for name in ("utils", "gen", "old")})
    project.write(
        {
            "a/pyproject.toml": """
                [tool.coverage]
                run = { omit = ["src/gen.py"], source = ["elsewhere"] }
                report = { omit = ["*/old.py"], exclude_also = ["# quiet"], fail_under = 79.9 }
            """,
            "b/setup.cfg": "[coverage:report]\ninclude = src/utils.py, src/gen.py\nfail_under = 50",
        }
    )
    inventories = [project.inventory(f"{domain}/src", root=domain) for domain in "ab"]

    measured = project.measure("import b.src.utils", inventories=inventories)

    assert {name: counts.statements for name, counts in measured.files.items()} == {
        "a/src/utils.py": Ratio(0, 1),
        "b/src/gen.py": Ratio(0, 2),
        "b/src/utils.py": Ratio(2, 2),
    }


def test_two_roots_may_have_plugins_of_the_same_name(project):
    plugin = """
        import coverage
        class Excluder(coverage.CoveragePlugin):
            def configure(self, config):
                config.set_option("report:exclude_lines", ["# %s"])
        def coverage_init(registry, options):
            registry.add_configurer(Excluder())
    """
    for domain in "ab":
        project.write(
            {
                f"{domain}/.coveragerc": "[run]\nplugins = excluder",
                f"{domain}/excluder.py": plugin % domain,
                f"{domain}/src/m.py": "x = 1  # a\ny = 2  # b\n",
            }
        )

    project.measure(inventories=[project.inventory(f"{domain}/src", root=domain) for domain in "ab"])

    assert [file["excluded_lines"] for file in json_files(project.out).values()] == [[1], [2]]


def test_loaded_only_leaves_out_what_never_ran_even_if_it_cannot_be_parsed(project):
    project.write({"src/sign.py": SIGN, "src/idle.py": "x = 1", "src/broken.py": "def"})

    assert list(project.measure("import sign", loaded_only=True).files) == ["src/sign.py"]


def test_paths_map_an_installed_copy_back_to_the_sources_but_no_other_domain(project):
    project.write({f"{folder}/sign.py": SIGN for folder in ("src", "env/site-packages", "other/src")})
    project.write({".coveragerc": "[paths]\nsource =\n  src\n  */src\n  */site-packages"})
    run = "import runpy, os; runpy.run_path(os.path.abspath('{}/sign.py'))['sign']({})"

    measured = project.measure(run.format("env/site-packages", 1), run.format("other/src", -1))

    assert ratios(measured) == [("src/sign.py", Ratio(3, 4), Ratio(1, 2))]


def test_ignore_errors_leaves_out_a_broken_source_even_if_no_other_is_left(project):
    project.write({"src/broken.py": "def", ".coveragerc": "[report]\nignore_errors = true"})

    measured = project.measure()

    assert (measured.files, measured.statements, json_files(project.out)) == ({}, Ratio(0, 0), {})
    assert (project.out / "html/index.html").exists()
    assert "broken.py" in (project.folder / "merge.log").read_text()


def test_files_that_coverage_py_gives_one_page_get_one_each(project):
    project.write({"src/a.b.py": "first = 1", "src/a_b.py": "second = 1"})

    project.measure()

    pages = [path.read_text() for path in project.out.glob("html/*a_b*")]
    assert sorted((">first = " in page, ">second = " in page) for page in pages) == [(False, True), (True, False)]


def test_many_interpreters_share_a_few_processes_and_lose_no_data(project):
    project.write({"src/sign.py": SIGN})
    first, last = project.collect("import sign; sign.sign(1)"), project.collect("import sign; sign.sign(-1)")
    pythons = [project.folder / f"python{number}" for number in range(7)]
    for python in pythons:
        python.write_text(f'#!/bin/sh\nexec "{sys.executable}" "$@"\n')
        python.chmod(0o755)
    before = set(psutil.Process().children())

    with project.merge(replace(project.inventory("src"), python=pythons[0]), cores=1) as merge:
        for python in pythons:
            merge.add(python, [first if python == pythons[1] else last])
        merge._analysts.drain(1)
        assert len(set(psutil.Process().children()) - before) < len(pythons)
        assert merge.finish(project.out).branches == Ratio(2, 2)


def test_importing_the_merge_does_not_import_coverage_py():
    script = "import sys, tiercel.coverage.merge; sys.exit('coverage' in sys.modules)"

    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
