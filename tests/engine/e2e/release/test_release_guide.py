"""The manual's pages on releasing, on the reference platform."""

import pytest
import tomllib

from support.manual import blocks, this_repository
from support.release.marks import unpacked
from support.release.trees import copied, needs_site
from support.workspace import REPOSITORY


@pytest.mark.slow
def test_the_guide_works_as_typed_and_each_artifact_passes_its_tests_elsewhere(tmp_path):
    needs_site()
    clone = this_repository(tmp_path / "engine")
    for example in (one for block in blocks("docs/release.md", "console") for one in block.split("$ ")[1:]):
        command, *shown = example.splitlines()
        run = clone.run("sh", "-c", command)

        assert (run.exit_code, [line for line in shown if line not in run.text]) == (0, []), command
        assert "the report" not in run.text

    core = copied(clone.root / "dist/dd-core", tmp_path / "core")
    held = core.contents(".")
    assert [name for name in held if "cyberia" in name or b"unvisited" in held[name]] == []
    assert core.tiercel("test").statuses["cyberia:unit"] == "skipped" and core.report()["verdict"] == "passed"
    published = copied(tmp_path / "engine-test-cyberia", tmp_path / "cyberia")
    assert published.tiercel("test", "cyberia").last_line == "7 passed, 0 failed, 0 skipped"
    assert published.read("coverage/baseline.json") == clone.read("coverage/baseline.json")
    assert b"courtyard" in next(
        content for name, content in unpacked(published.contents("suites/cyberia/wheels")) if name.endswith("/maps.py")
    )
    assert core.tiercel("run", "maps").is_refusal("[tool.tiercel.tasks] has none")


def test_the_guide_shows_the_platforms_configuration():
    def holds(whole, part):
        return all(holds(whole[key], part[key]) for key in part) if isinstance(part, dict) else whole == part

    (shown,) = blocks("docs/release.md", "toml")

    assert holds(tomllib.loads((REPOSITORY / "pyproject.toml").read_text()), tomllib.loads(shown))


def test_the_example_configuration_of_a_site_makes_the_files_that_the_manual_lists(workspace):
    needs_site()
    workspace.table(*blocks("docs/site.md", "toml"))
    workspace.add_test("shop:unit", "pass")
    workspace.write("docs/shop/intro/welcome.md", "# Welcome")
    workspace.write(
        "src/shop/server.py", "def app(): return {'openapi': '3.1', 'paths': {'/': {'get': {'tags': ['store']}}}}"
    )
    workspace.write("web/coverage/lcov-report/index.html", "<body></body>")
    workspace.write("web/coverage/lcov.info", "LH:1\nLF:2\nend_of_record\nLH:1\nLF:1\n")

    assert workspace.tiercel("client", "portal").exit_code == 0

    site = workspace.contents("public/portal/docs")
    assert {"api/shop.html", "openapi.html", "shop/intro/welcome.html", "coverage/shop/index.html"} <= site.keys()
    assert b"66.6%" in site["coverage/web/badge.svg"] and b"unknown" in site["badge.svg"]
