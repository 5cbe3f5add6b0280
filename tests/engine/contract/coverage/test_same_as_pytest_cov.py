"""Seeded mixes of settings and options get the verdict that pytest-cov gives them."""

import random
import subprocess
import sys

import pytest
import uv

SOURCE = """\
def a(x):
    if x:
        return 1
    return 0
def b():
    y = 1
    return y
def c():
    y = 2  # quiet
    return y
"""
MODULES = ("shop/one", "shop/two", "shop/inner/three")
MEASURED = (
    ("source = shop", "--cov"),
    ("source = shop", "--cov=shop.one --cov-reset --cov=src/shop/inner"),
    ("source = src/shop/inner", "--cov=shop"),
    ("source_pkgs = shop.inner", "--cov"),
    ("include = src/shop/*o*.py, tests/*", "--cov"),
    ("source = shop, tests", "--cov"),
    ("source = .", "--cov"),
    ("source = shop", "--cov=tests --cov=shop"),
    ("source = shop", "--cov=shop --cov=tests/shop/unit"),
    ("", "--cov"),
)


@pytest.fixture(scope="module")
def with_pytest_cov(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pytest-cov")
    install = [uv.find_uv_bin(), "pip", "install", "-q", "--no-config", "--no-deps", "-p", sys.executable]
    subprocess.run([*install, "--target", folder, "pytest-cov"], check=True)
    return {"PYTHONPATH": str(folder)}


@pytest.mark.slow
@pytest.mark.recent
@pytest.mark.parametrize("seed", range(len(MEASURED)))
def test_a_threshold_passes_just_below_pytest_covs_total_and_fails_just_above(workspace, with_pytest_cov, seed):
    pick = random.Random(seed).choice
    workspace.write("src/shop/inner/__init__.py")
    for module in MODULES:
        workspace.write(f"src/{module}.py", SOURCE)
        tests = (
            f"{pick(['', '', '@pytest.mark.no_cover'])}\n"
            f"def test_{number}(): m.{pick(['a(0)', 'a(1)', 'b()', 'c()'])}\n"
            for number in range(3)
        )
        workspace.add_file("shop:unit", f"import {module.replace('/', '.')} as m\n{''.join(tests)}")
    for name in ("tests/helper.py", "tests/shop/unit/unused.py", "setup.py"):
        workspace.write(name, SOURCE)
    workspace.write("tests/conftest.py", f"import helper\n{SOURCE}")
    workspace.add_file("shop:unit", "pytest.skip(allow_module_level=True)\ndef test_it(): pass")
    workspace.add_file("shop:unit", "@pytest.mark.skip\ndef test_it():\n    assert False")
    workspace.add_file("shop:unit", "def no_test():\n    pass")
    workspace.table(f'[tool.tiercel.projects."shop:unit"]\nparallel = {pick(["true", "false"])}')
    measured, options = MEASURED[seed]
    settings = (
        f"[run]\n{measured}\nbranch = {pick(['true', 'false'])}\n"
        f"omit = */pytest_cov/*{pick(['', ', src/shop/one.py', ', */two.py'])}\n"
        f"[report]\nprecision = 4\nexclude_also = {pick(['', 'quiet', 'def b'])}\n"
    )
    file, option = pick([(".coveragerc", ""), ("ci/rc", "--cov-config=ci/rc")])
    options = f"{option} {options}"
    workspace.write("pytest.ini", f"[pytest]\npythonpath = src\naddopts = {options} {pick(['', '--cov-branch'])}")
    workspace.write(file, settings)
    plain = workspace.run("pytest", "-p", "no:cacheprovider", env=with_pytest_cov)
    (total,) = (float(line.split()[-1][:-1]) for line in plain.stdout.splitlines() if line.startswith("TOTAL"))

    verdicts = []
    for threshold in (total - 0.01, total + 0.01):
        workspace.write(file, f"{settings}fail_under = {threshold:.4f}")
        verdicts.append(workspace.tiercel("test", "--env", "current", env=with_pytest_cov).exit_code)

    assert verdicts == [0, 1]
