"""No file that Tiercel writes takes a withheld product's code or file names into an artifact or a site."""

import codecs
import json
import shutil

import pytest

from support.release.marks import CURRENT, FORMATS, MARK, Releases, marked
from support.release.trees import copied, edit_config, manifest, needs_site


@pytest.fixture
def releases(empty):
    return Releases(empty)


def rename_everything(releases):
    """So that no path or file name in an older output is one that the product has now."""
    workspace = releases.workspace
    workspace.git("mv", f"private/src/vault/{MARK}_module.py", "private/src/vault/other.py")
    workspace.git("mv", f"private/tests/unit/test_{MARK}.py", "private/tests/unit/test_other.py")
    workspace.git("mv", "private", "enterprise")
    releases.places["code"] = "enterprise"
    releases.correct()


@pytest.mark.slow
def test_no_output_ships_wherever_it_is_and_however_it_was_saved(releases):
    needs_site()
    workspace, saved = releases.workspace, releases.workspace.root / "docs/shop/saved"
    releases.accept()
    releases.shard()
    asked = [f"--coverage-report={format}:{saved}/{format}{suffix}" for format, suffix in FORMATS.items()]
    asked += [f"--coverage-report=clover:{saved}/clover.xml", f"--coverage-report=html:{saved}/pages"]
    workspace.write(f"private/tests/unit/test_{MARK}_red.py", f"def test_{MARK}(): print('{MARK}'); assert False")
    places = (f"--junit={saved}/junit.xml", f"--allure-dir={saved}/allure")
    run = workspace.tiercel("test", *asked, *places, "--json", *CURRENT, env={"TIERCEL_CACHE_DIR": f"{saved}/cache"})
    (workspace.root / f"private/tests/unit/test_{MARK}_red.py").unlink()
    (saved / "run.json").write_text(run.stdout)
    shutil.copytree(run.folder, saved / "run")
    shutil.copy(run.folder / "results/batch-002.json", saved / "result.json")
    workspace.table(f'[tool.tiercel.benchmarks.one]\ncommand = ["true", "{MARK}"]\nsamples = 1')
    workspace.tiercel("bench", "--out", saved / "bench")
    workspace.tiercel("client", "members")
    workspace.run("build", "paid")
    shutil.copytree(workspace.root / "public/members/docs", saved / "site")
    shutil.copytree(workspace.root / "dist/paid", saved / "artifact")
    for folder in ("pages", "allure"):
        shutil.copytree(saved / folder, saved / f"bare-{folder}", ignore=shutil.ignore_patterns("*tiercel*", ".*"))
    for path in [*saved.glob("*.*"), *workspace.root.glob("coverage/*.*"), *workspace.root.rglob("saved*.json")]:
        content = path.read_bytes()
        if path.suffix == ".json":
            content = json.dumps(json.loads(content), sort_keys=True, indent=4).encode()
        if path.name != ".coverage":
            (saved / f"resaved-{path.name}.bak").write_bytes(codecs.BOM_UTF8 + content.replace(b"\n", b"\r\n"))
    links = (f"[{path.name}](../saved/{path.name})" for path in saved.iterdir())
    workspace.write("docs/shop/intro/links.md", "\n".join(links))
    releases.move_reports()
    workspace.git("add", "--force", "docs")
    rename_everything(releases)
    assert len(marked(workspace.contents("docs/shop/saved"))) > 40

    assert (releases.publish().exit_code, releases.site().exit_code) == (0, 0)

    assert releases.leaks() == {}


@pytest.mark.slow
def test_a_baseline_or_durations_ship_only_if_they_name_nothing_withheld(releases, tmp_path):
    workspace = releases.workspace
    releases.settings["gates"] = ("baseline", "baseline.json")
    releases.save()
    workspace.tiercel("baseline", "accept", *CURRENT)
    record = json.loads(workspace.read("baseline.json"))
    shop = {"files": {"src/shop/__init__.py": record["files"]["src/shop/__init__.py"]}, "sources": ["src/shop"]}
    workspace.write("ci/shop.json", json.dumps(record | shop | {"exclusions": {}}))
    for name, file in (("shop", "tests/shop/unit/test_1.py"), ("old", f"gone/test_{MARK}.py")):
        workspace.write(f"ci/{name}-times.json", json.dumps({"format": 1, "milliseconds": {"shop:unit": {file: 5}}}))
    workspace.write("tests/shop/data/sample.info", "SF:imaginary.py\nend_of_record\n")
    workspace.write("tests/shop/data/real.info", f"SF:src/shop/__init__.py\nSF:gone/{MARK}.py\n")
    workspace.write("README.md", "# Shop\n\n| File | Statements | Branches |\n|-|-|-|\n| gone.py | 1/2 (50%) | N/A |\n")
    workspace.write("log.txt", f"Ran.\nName   Stmts   Miss   Branch   BrPart\nold/{MARK}_module.py   1   0   0   0\n")
    releases.save()

    built = workspace.run("build", "open")

    held = manifest(workspace, "open")["files"].keys()
    assert {"ci/shop.json", "ci/shop-times.json", "tests/shop/data/sample.info", "README.md"} <= held
    assert releases.leaks() == {} and "Withheld baseline.json, ci/old-times.json" in built.stdout
    assert copied(workspace.root / "dist/open", tmp_path / "artifact").tiercel("test", *CURRENT).exit_code == 0
    assert workspace.run("build", "paid").exit_code == 0 and "baseline.json" in manifest(workspace, "paid")["files"]


@pytest.mark.slow
def test_a_saved_listing_does_not_ship_but_a_users_file_that_resembles_one_does(releases):
    workspace = releases.workspace
    workspace.write("ci/cases.json", workspace.tiercel("test", "--list", "-v", "--json", *CURRENT).stdout)
    workspace.write("ci/why.json", workspace.tiercel("why", "--json", *CURRENT).stdout)
    workspace.write("ci/ours.json", '{"schema": 1, "projects": [{"id": "web", "order": 1}]}')
    releases.save()
    assert MARK in workspace.read("ci/cases.json")

    assert workspace.run("build", "open").exit_code == 0

    assert list(workspace.contents("dist/open/ci")) == ["ours.json"]


@pytest.mark.slow
def test_a_stale_report_shows_neither_old_paths_nor_code_that_has_since_moved_to_the_product(releases):
    needs_site()
    workspace = releases.workspace
    workspace.write("src/shop/prices.py", f"def {MARK}_price():\n    return 1\n")
    workspace.write("src/shop/text.py", 'TEXT = """<b>é</b> &amp;\n\tmore""" \\\n    "!"  # it\'s\n')
    releases.save()
    workspace.tiercel("test", *CURRENT, "--junit", "coverage/junit.xml")
    shutil.copy(workspace.root / "coverage/junit.xml", workspace.root / "coverage/all")
    workspace.write("private/src/vault/prices.py", workspace.read("src/shop/prices.py"))
    workspace.write("src/shop/prices.py", "")
    rename_everything(releases)

    assert (workspace.run("build", "open").exit_code, releases.site().exit_code) == (0, 0)

    assert releases.leaks() == {}
    pages = " ".join(workspace.contents("dist/open/docs/coverage/all"))
    assert "text_py.html" in pages and "__init___py.html" in pages


@pytest.mark.slow
def test_a_path_report_is_edited_if_it_is_tiercels_and_left_out_if_it_shows_a_withheld_file(releases):
    workspace = releases.workspace
    paths = '{ id = "ours", path = "a" }, { id = "theirs", path = "b" }, { id = "moved", path = "c" }'
    edit_config(workspace, '{ id = "all", suite = "all" }', paths)
    reports = ("html:a/coverage/html", "lcov:b/coverage/all.info", "markdown:b/coverage/all.md")
    workspace.tiercel("test", *CURRENT, *(f"--coverage-report={report}" for report in reports))
    workspace.write("b/coverage/index.html", "<body>Of b</body>")
    workspace.write("c/coverage/index.html", f"<body>{MARK}.js</body>")
    workspace.write(f"c/coverage/{MARK}.js.html", MARK)
    workspace.write(f"private/{MARK}.js", MARK)
    workspace.git("add", "private")

    assert workspace.run("build", "open").exit_code == 0

    assert [report["bundled"] for report in manifest(workspace, "open")["reports"]] == [True, True, False]
    assert releases.leaks() == {} and "shop" in workspace.read("dist/open/docs/coverage/ours/index.html")
