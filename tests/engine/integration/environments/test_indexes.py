"""Packages come from the index that the project names, by whichever tool it names it."""

import shutil

import pytest
from uv import find_uv_bin

from support.indexes import Machine
from support.manual import blocks
from tiercel.config.packages import read_package
from tiercel.environments.indexes.client import public_address
from tiercel.environments.indexes.finding import Finder
from tiercel.environments.indexes.precedence import search
from tiercel.errors import TiercelError

SHOP = '[project]\nname = "shop"\nversion = "1"\nrequires-python = ">=3.10"\ndependencies = ["six"]\n'
UV_INDEX = '[[tool.uv.index]]\nname = "company"\nurl = "COMPANY"\n'
UV_PIN = '[tool.uv.sources]\nsix = { index = "company" }\n'
POETRY = '[tool.poetry]\nname = "shop"\npackage-mode = false\n'
POETRY_SOURCE = '[[tool.poetry.source]]\nname = "company"\nurl = "COMPANY"\n'
PDM_SOURCE = '[[tool.pdm.source]]\nname = "company"\nurl = "COMPANY"\n'
MEMBER = {"pyproject.toml": '[tool.tiercel.domains.shop]\nroot = "shop"\n', "shop/tests/unit/test_a.py": ""}
PIP_OTHER = "[global]\nindex-url = OTHER"
BACKEND = """
import zipfile
def build_editable(folder, *_, **__):
    name = "%(name)s-1-py3-none-any.whl"
    with zipfile.ZipFile(f"{folder}/{name}", "w") as wheel:
        wheel.writestr("%(name)s.py", open(__import__("%(module)s").__file__).read())
        wheel.writestr("%(name)s-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: %(name)s\\nVersion: 1\\n")
        wheel.writestr("%(name)s-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
        wheel.writestr("%(name)s-1.dist-info/RECORD", "")
    return name
"""


def requiring(*lines):
    return f"[tool.tiercel.env]\nrequirements = {list(lines)}\n"


def built_with(name, requirement, folder="."):
    """A package whose only module is a copy of its build requirement's."""
    system = f'[build-system]\nrequires = ["{requirement}"]\nbuild-backend = "own"\nbackend-path = ["."]\n'
    return system, {f"{folder}/own.py": BACKEND % {"name": name, "module": requirement.partition("=")[0]}}


@pytest.fixture
def machine(empty, monkeypatch):
    empty.write("tests/test_a.py")
    empty.write("pyproject.toml", SHOP)
    return Machine(empty, monkeypatch)


FROM_THE_COMPANY = {
    "pip's variable": {"$PIP_INDEX_URL": "COMPANY"},
    "pip's extra index": {"~/pip/pip.conf": "\ufeff[global]\r\nextra_index_url =\r\n    COMPANY\r\n    OTHER\r\n"},
    "pip's variable over its file": {"$PIP_INDEX_URL": "COMPANY", "~/pip/pip.conf": PIP_OTHER},
    "pip's section for install": {
        "~/uv/uv.toml": "",
        "/pip/pip.conf": "[install]\nindex-url = COMPANY",
        "~/pip/pip.conf": PIP_OTHER,
    },
    "the user's pip over the system's uv": {
        "~/uv/uv.toml": "",
        "~/pip/pip.conf": "[global]\nindex-url = COMPANY",
        "/uv/uv.toml": 'index-url = "OTHER"',
    },
    "pip's folder of wheels": {
        "$PIP_NO_INDEX": "yes",
        "$PIP_FIND_LINKS": "COMPANY/six COMPANY/pytest OTHER/coverage OTHER/pytest-xdist",
    },
    "uv's older variable": {"$UV_INDEX_URL": "COMPANY"},
    "uv's older key": {"pyproject.toml": SHOP + '[tool.uv]\nindex-url = "COMPANY"'},
    "uv's variable over its project's file": {
        "uv.toml": '[[index]]\nurl = "OTHER"\ndefault = true',
        "$UV_DEFAULT_INDEX": "COMPANY",
    },
    "uv's file above the workspace": {"../uv.toml": '[[index]]\nurl = "company"'},
    "uv's project over pip's user": {"pyproject.toml": SHOP + UV_INDEX, "$PIP_EXTRA_INDEX_URL": "OTHER"},
    "uv's pin": {"pyproject.toml": SHOP + UV_INDEX + "explicit = true\n" + UV_PIN},
    "uv's pin, replaced by name": {
        "pyproject.toml": SHOP + UV_INDEX.replace("COMPANY", "OTHER") + UV_PIN,
        "$UV_INDEX": "company=COMPANY",
    },
    "a member's uv index": MEMBER | {"shop/pyproject.toml": SHOP + UV_INDEX},
    "a member's flat index": MEMBER | {
        "shop/pyproject.toml": SHOP,
        "shop/uv.toml": '[[index]]\nurl = "../../company/six"\nformat = "flat"',
    },
    "a member's default over the workspace's": MEMBER | {
        "shop/pyproject.toml": SHOP + POETRY_SOURCE,
        "uv.toml": 'index-url = "OTHER"',
    },
    "the workspace's index for a member": MEMBER | {
        "shop/pyproject.toml": SHOP + "[tool.uv]\npackage = false",
        "uv.toml": '[[index]]\nurl = "COMPANY"',
    },
    "Poetry's primary source": {
        "pyproject.toml": POETRY + 'dependencies = { six = "*" }\n' + POETRY_SOURCE,
        "$UV_INDEX": "OTHER",
    },
    "Poetry's source beside the public one": {
        "pyproject.toml": SHOP + '[[tool.poetry.source]]\nname = "PyPI"\n' + POETRY_SOURCE
    },
    "Poetry's explicit source": {
        "pyproject.toml": POETRY + 'dependencies = { six = { version = "*", source = "company" } }\n'
        + POETRY_SOURCE + 'priority = "explicit"'
    },
    "Poetry's source for this platform": {
        "pyproject.toml": POETRY + """[tool.poetry.dependencies]
        six = [{ platform = "none", source = "PyPI" }, { markers = "sys_platform != 'none'", source = "company" }]
        """ + POETRY_SOURCE + 'priority = "supplemental"'
    },
    "PDM's source": {"pyproject.toml": SHOP + PDM_SOURCE},
    "PDM's replacement of the public index": {
        "pyproject.toml": SHOP + PDM_SOURCE.replace('"company"', '"pypi"'),
        "$PDM_PYPI_URL": "OTHER",
    },
    "PDM's stored URL": {
        "pyproject.toml": SHOP + '[[tool.pdm.source]]\nname = "company"',
        "~/pdm/config.toml": '[pypi.company]\nurl = "COMPANY"',
    },
    "PDM's variable": {"pdm.lock": "", "$PDM_PYPI_URL": "COMPANY", "~/uv/uv.toml": ""},
    "PDM's included packages": {
        "pyproject.toml": SHOP + PDM_SOURCE + 'include_packages = ["s*"]\nexclude_packages = ["*"]'
    },
    "tox's deps": {"tox.ini": "[testenv]\ndeps =\n    --extra-index-url {env:WHERE:COMPANY}\n    pytest"},
    "tox's file of requirements": {"tox.ini": "[testenv]\ndeps = -r{toxinidir}/ci.txt", "ci.txt": "-iCOMPANY"},
    "tox's setenv": {"tox.ini": "[testenv]\nsetenv =\n    PIP_INDEX_URL = COMPANY"},
    "tox's install command": {"tox.ini": "[testenv]\ninstall_command = pip install -i COMPANY {opts} {packages}"},
    "tox's folder": {"tox.ini": "[testenv]\ndeps = -i file://{toxinidir}/../company"},
    "tox's environment for this Python": {"tox.ini": "[testenv:py3{10-30}]\ndeps = -i COMPANY"},
    "tox's environment that runs pytest": {
        "tox.ini": "[testenv:docs]\ndeps = -i OTHER\n[testenv:unit]\ncommands = pytest\ndeps = -i COMPANY"
    },
    "tox's file of variables": {"tox.ini": "[testenv]\nset_env = file|.env", ".env": "PIP_INDEX_URL=COMPANY"},
    "a file named by a variable": {
        "pyproject.toml": requiring("-r a.txt"),
        "a.txt": "-r ${AT}/b.txt",
        "$AT": "x",
        "x/b.txt": "-i COMPANY\nsix",
    },
    "a uv workspace's index that a member pins to": MEMBER | {
        "pyproject.toml": MEMBER["pyproject.toml"] + requiring("six")
        + UV_INDEX + "explicit = true\n[tool.uv.workspace]",
        "shop/pyproject.toml": SHOP.replace('"six"', "") + UV_PIN,
    },
    "Poetry's source beside a folder of wheels": {
        "pyproject.toml": POETRY + 'dependencies = { six = { source = "company" } }\n' + POETRY_SOURCE,
        "requirements.txt": "-f OTHER/six",
    },
    "the first of the files that are not installed": {
        "pyproject.toml": SHOP + UV_INDEX.replace("COMPANY", "OTHER") + "explicit = true",
        "requirements.txt": "-i COMPANY",
        "requirements-dev.txt": "-i OTHER",
    },
    "a file that the build names": {
        "pyproject.toml": requiring("six") + "install = false",
        "setup.py": "open('requirements/base.txt')",
        "requirements/base.txt": "-i COMPANY",
    },
    "tox's TOML": {
        "tox.toml": '[env_run_base]\nset_env.UV_INDEX = { replace = "env", name = "WHERE", default = "COMPANY" }'
    },
    "tox's INI in TOML": {"pyproject.toml": SHOP + '[tool.tox]\nlegacy_tox_ini = "[testenv]\\ndeps = -i COMPANY"'},
    "hatch's variables": {"hatch.toml": '[envs.default.env-vars]\nPIP_EXTRA_INDEX_URL = "COMPANY"'},
    "an included file of requirements": {
        "pyproject.toml": requiring("-r a.txt"),
        "a.txt": "-c b/c.txt\nsix",
        "b/c.txt": "--index-url=${WHERE}  # ours",
        "$WHERE": "COMPANY",
        "$UV_DEFAULT_INDEX": "OTHER",
    },
    "a file of requirements that is not installed": {"requirements.txt": "--extra-index-url COMPANY\n-f absent\nidna"},
    "the configuration, where tools disagree": {
        "pyproject.toml": SHOP + requiring("--index-url COMPANY") + POETRY_SOURCE.replace("COMPANY", "OTHER"),
        "uv.toml": 'index-url = "PUBLIC"',
        "~/pip/pip.conf": PIP_OTHER,
    },
}  # fmt: skip


@pytest.mark.parametrize("way", FROM_THE_COMPANY)
def test_a_private_name_comes_from_the_private_index(machine, way):
    machine.write(FROM_THE_COMPANY[way])

    assert machine.provide()["six"] == "company 1"


FROM_THE_PUBLIC = {
    "nothing": {},
    "Poetry's supplemental source": {"pyproject.toml": SHOP + POETRY_SOURCE + 'priority = "supplemental"'},
    "Poetry's explicit source": {"pyproject.toml": SHOP + POETRY_SOURCE + 'priority = "explicit"'},
    "uv's explicit index": {"pyproject.toml": SHOP + UV_INDEX + "explicit = true"},
    "PDM's order": {"pyproject.toml": SHOP + "[tool.pdm.resolution]\nrespect-source-order = true\n" + PDM_SOURCE},
    "PDM's excluded packages": {"pyproject.toml": SHOP + PDM_SOURCE + 'exclude_packages = ["s?x"]'},
    "PDM's variable in another tool's project": {"$PDM_PYPI_URL": "COMPANY"},
    "pip's files, turned off": {"~/pip/pip.conf": PIP_OTHER, "$PIP_CONFIG_FILE": "/dev/null"},
    "a file that the build does not name": {
        "pyproject.toml": requiring("six") + "install = false",
        "setup.py": "",
        "requirements-nightly.txt": "-i COMPANY",
    },
    "another of tox's environments": {"tox.ini": "[testenv]\ndeps =\n    nightly: -i COMPANY"},
}


@pytest.mark.parametrize("way", FROM_THE_PUBLIC)
@pytest.mark.slow
def test_an_index_is_not_asked_where_its_own_tool_would_not_ask_it(machine, way):
    machine.write(FROM_THE_PUBLIC[way])

    assert machine.provide()["six"] == "public 99"


REFUSED = {
    "two variables": ({"$PIP_INDEX_URL": "COMPANY", "$UV_DEFAULT_INDEX": "OTHER"}, "disagree.*pip's.*uv's"),
    "two of the user's files": ({"~/pip/pip.conf": PIP_OTHER}, r"disagree.*pip\.conf.*uv\.toml"),
    "two of the project's tools": (
        {"pyproject.toml": SHOP + POETRY_SOURCE, "tox.ini": "[testenv]\ndeps = -i OTHER"},
        "disagree.*Poetry's.*tox's",
    ),
    "no index, and an index": ({"$PIP_NO_INDEX": "1", "$UV_DEFAULT_INDEX": "OTHER"}, "disagree"),
    "a missing folder": ({"$PIP_EXTRA_INDEX_URL": "COMPANY-gone"}, "company-gone.*no such folder"),
    "a variable that is not set": ({"requirements.txt": "--extra-index-url ${WHERE}"}, "WHERE is not set"),
    "tox's other substitutions": ({"tox.ini": "[testenv]\ndeps = -i {work_dir}/x"}, r"tox\.ini cannot be followed"),
    "tox's variable that is not set": (
        {"tox.ini": "[testenv]\nsetenv = PIP_INDEX_URL={env:WHERE}"},
        "WHERE is not set",
    ),
    "a string for a list": ({"uv.toml": 'extra-index-url = "COMPANY"'}, "are lists"),
    "an unknown source": (
        {"pyproject.toml": POETRY + 'dependencies = { six = { source = "compnay" } }\n' + POETRY_SOURCE},
        '"compnay", which is not among',
    ),
    "a source with no URL": ({"pyproject.toml": SHOP + '[[tool.pdm.source]]\nname = "x"'}, "cannot be followed"),
    "an index with no URL": ({"uv.toml": '[[index]]\nname = "x"'}, "cannot be followed"),
    "a broken pip.conf": ({"~/pip/pip.conf": "index-url = COMPANY"}, "pip.conf is not valid"),
    "offline": ({"$UV_OFFLINE": "1", "$PIP_EXTRA_INDEX_URL": "http://127.0.0.1:1/simple"}, "while uv is offline"),
}


@pytest.mark.parametrize("way", REFUSED)
def test_nothing_is_installed_where_settings_disagree_or_cannot_be_followed(machine, way):
    files, words = REFUSED[way]
    machine.write(files)

    with pytest.raises(TiercelError, match=words):
        machine.provide()
    assert not list(machine.workspace.root.glob(".tiercel/envs/*/*/lib/*/site-packages/*.dist-info"))


def test_a_routed_package_is_never_asked_of_another_index_and_is_installed_only_if_needed(machine):
    machine.public.add("idna", "3", requires=["six"]).add("attrs", "99")
    machine.company.add("attrs", "1")
    source = 'version = "1"\n[package.source]\ntype = "legacy"\nurl = "COMPANY"\nreference = "company"\n'
    with machine.public.served() as (host, asked):
        machine.write({
            "~/uv/uv.toml": f'index-url = "http://{host}"',
            "pyproject.toml": POETRY + 'dependencies = { idna = "*" }\n' + POETRY_SOURCE + 'priority = "supplemental"',
            "poetry.lock": "".join(f'[[package]]\nname = "{name}"\n{source}' for name in ("six", "attrs")),
        })  # fmt: skip
        found = machine.provide()

    assert (found["idna"], found["six"], found.get("attrs")) == ("public 3", "company 1", None)
    assert "/idna/" in asked and "/six/" not in asked


def copy(name, source, target):
    shutil.copytree(source.folder / name, target.folder / name)


def test_pips_extra_index_gives_way_for_what_it_only_mirrors(machine):
    system, files = built_with("shop", "attrs==3")
    for name in ("idna", "attrs"):
        copy(name, machine.public.add(name, "2"), machine.company)
        machine.public.add(name, "3")
    with machine.public.served("me:word") as (host, _):
        machine.write(files | {"pyproject.toml": SHOP + system + requiring("idna==3")})
        machine.write({"$PIP_EXTRA_INDEX_URL": "COMPANY", "$PIP_INDEX_URL": f"http://me:word@{host}"})
        found = machine.provide()

    assert (found["idna"], found["shop"], found["six"]) == ("public 3", "public 3", "company 1")


def test_a_stale_mirror_holds_nothing_back(machine):
    for name in ("idna", "attrs"):
        copy(name, machine.public.add(name, "2"), machine.company)
    machine.public.add("idna", "1").add("attrs", "3").add("toml", "1").add("toml", "2", requires=["idna<2", "attrs"])
    machine.write({"pyproject.toml": requiring("toml"), "$PIP_EXTRA_INDEX_URL": "COMPANY"})

    found = machine.provide()

    assert (found["toml"], found["idna"], found["attrs"]) == ("public 2", "public 1", "public 3")


def test_the_public_index_comes_last_even_as_an_extra_one(machine):
    machine.write({"$PIP_INDEX_URL": "COMPANY", "$PIP_EXTRA_INDEX_URL": public_address(), "$UV_OFFLINE": "1"})
    levels = Finder(machine.workspace.root, read_package).levels(".")

    assert [index.url for index in search(levels, public_address).order] == [
        str(machine.company.folder),
        public_address(),
    ]


def test_requirements_in_utf_16_keep_their_index(machine):
    (machine.workspace.root / "a.txt").write_text(f"-i {machine.company.url}\r\nsix\r\n", encoding="utf-16")
    machine.write({"pyproject.toml": requiring("-r a.txt")})

    assert machine.provide()["six"] == "company 1"


def test_requirements_on_the_web_keep_their_index(machine):
    (machine.other.folder / "a.txt").write_text(f"-i {machine.other.url}\nsix")
    with machine.other.served() as (host, _):
        machine.write({"pyproject.toml": requiring(f"-r http://{host}/a.txt")})

        assert machine.provide()["six"] == "other 2"


@pytest.mark.parametrize("url", ["http://me:s3cret/word@HOST/simple", "http://HOST/s3cretword/simple"])
def test_a_refusal_shows_neither_an_unescaped_password_nor_a_token_in_the_path(machine, url):
    with machine.company.served("me:other") as (host, _):
        machine.write({"$PIP_INDEX_URL": url.replace("HOST", host)})
        with pytest.raises(TiercelError, match="401") as refusal:
            machine.provide()

    assert "s3cret" not in str(refusal.value) and b"s3cret" not in machine.stored()


@pytest.mark.parametrize("fault", ["too old", "too old, and its version is public too", "damaged"])
def test_a_private_package_that_will_not_do_is_not_replaced_by_a_public_one(machine, fault):
    machine.write(
        {"pyproject.toml": requiring("six" if fault == "damaged" else "six>=3"), "$PIP_EXTRA_INDEX_URL": "COMPANY"}
    )
    if fault == "damaged":
        next(machine.company.folder.glob("six/*.whl")).write_text("damaged")
    elif "public" in fault:
        machine.public.add("six", "1")

    with pytest.raises(TiercelError, match="could not be installed"):
        machine.provide()


def test_poetrys_supplemental_source_has_the_version_that_the_public_index_lacks(machine):
    machine.write({"pyproject.toml": requiring("six<2") + POETRY_SOURCE + 'priority = "supplemental"'})

    assert machine.provide()["six"] == "company 1"


def test_an_index_of_uvs_never_gives_way(machine):
    copy("idna", machine.public.add("idna", "2"), machine.company)
    machine.public.add("idna", "3")
    machine.write({"pyproject.toml": requiring("idna==3") + UV_INDEX})

    with pytest.raises(TiercelError, match="No solution"):
        machine.provide()


@pytest.mark.parametrize("more", [{}, {"$UV_INDEX_STRATEGY": "unsafe-best-match"}], ids=["in order", "all at once"])
def test_an_index_that_refuses_the_user_is_not_passed_over(machine, more):
    copy("idna", machine.public.add("idna", "2"), machine.other)
    machine.public.add("idna", "3", requires=["six"])
    (machine.other.folder / "six/index.html").unlink()
    with machine.company.served("me:right") as (host, _):
        machine.write({"pyproject.toml": requiring("idna==3"), "$PIP_EXTRA_INDEX_URL": f"OTHER http://{host}"} | more)

        with pytest.raises(TiercelError, match="401"):
            machine.provide()


LOGINS = {
    "pip's URL": {"~/pip/pip.conf": "[global]\nextra-index-url = http://me:s3cret%2Fword@HOST"},
    "a file's variable": {"requirements.txt": "-i http://me:${WORD}@HOST", "$WORD": "s3cret%2Fword"},
    "the configuration's URL": {"pyproject.toml": SHOP + requiring("-i http://me:s3cret%2Fword@HOST")},
    "another tool's URL": {"uv.toml": 'index-url = "http://HOST"', "$PIP_INDEX_URL": "http://me:s3cret%2Fword@HOST/"},
    "uv's variables": MEMBER | {
        "shop/pyproject.toml": SHOP + UV_INDEX.replace("COMPANY", "http://HOST"),
        "$UV_INDEX_COMPANY_USERNAME": "me",
        "$UV_INDEX_COMPANY_PASSWORD": "s3cret/word",
    },
    "Poetry's file and variable": {
        "pyproject.toml": POETRY + 'dependencies = { six = { source = "company" } }\n'
        + POETRY_SOURCE.replace("COMPANY", "http://HOST") + 'priority = "explicit"',
        "~/pypoetry/auth.toml": '[http-basic.company]\nusername = "me"\npassword = "outdated"',
        "$POETRY_HTTP_BASIC_COMPANY_PASSWORD": "s3cret/word",
    },
    "PDM's file": {
        "pyproject.toml": SHOP + PDM_SOURCE.replace("COMPANY", "http://HOST"),
        "~/pdm/config.toml": '[pypi.company]\nusername = "me"\npassword = "s3cret/word"',
    },
}  # fmt: skip


@pytest.mark.slow
@pytest.mark.parametrize("way", LOGINS)
def test_credentials_are_used_but_neither_shown_nor_stored(machine, way):
    with machine.company.served("me:s3cret/word") as (host, _):
        machine.write({name: text.replace("HOST", host) for name, text in LOGINS[way].items()})
        assert machine.provide()["six"] == "company 1"
        output, stored = machine.built, machine.stored()

        next(machine.workspace.root.glob(".tiercel/envs/*/*/tiercel.json")).unlink()
        next(machine.company.folder.glob("six/*.whl")).write_text("damaged")
        machine.setenv("UV_NO_CACHE", "1")
        with pytest.raises(TiercelError) as refusal:
            machine.provide()

    assert "s3cret" not in output + str(refusal.value) and b"s3cret" not in stored + machine.stored()


def test_a_build_backend_that_prints_its_variables_shows_no_password(machine):
    system, files = built_with("shop", "six")
    shows = "import os\nraise SystemExit([pair for pair in os.environ.items() if 'INDEX' in pair[0]])"
    machine.write(files | {"pyproject.toml": SHOP + system, "own.py": shows})
    with machine.company.served("me:s3cret-word") as (host, _):
        machine.write({"$PIP_INDEX_URL": f"http://me:s3cret-word@{host}"})
        with pytest.raises(TiercelError, match="PIP_INDEX_URL") as refusal:
            machine.provide()

    assert "s3cret" not in str(refusal.value) and b"s3cret" not in machine.stored()


def test_a_new_pin_in_an_included_file_rebuilds_the_environment(machine):
    machine.public.add("six", "98")
    machine.write({"pyproject.toml": requiring("-r a.txt"), "a.txt": "-r b.txt", "b.txt": "six==99"})
    machine.provide()

    machine.write({"b.txt": "six==98"})

    assert machine.provide()["six"] == "public 98" and "b.txt changed" in machine.built


def test_another_index_rebuilds_the_environment_and_another_password_does_not(machine):
    assert machine.provide()["six"] == "public 99"

    with machine.company.served() as (host, _):
        machine.write({"$PIP_INDEX_URL": f"http://me:first@{host}"})
        assert machine.provide()["six"] == "company 1" and "pip's variables changed" in machine.built

    machine.write({"$PIP_INDEX_URL": f"http://me:second@{host}"})
    assert machine.provide()["six"] == "company 1" and not machine.built

    machine.write({"$PIP_INDEX_URL": "", "~/uv/uv.toml": 'index-url = "OTHER"'})
    assert machine.provide()["six"] == "other 2"


@pytest.mark.parametrize("locked", [False, True])
def test_build_requirements_come_from_the_same_indexes(machine, locked):
    system, files = built_with("shop", "idna")
    machine.public.add("idna", "99")
    machine.company.add("idna", "1")
    machine.write(files | {"pyproject.toml": SHOP + system})
    if locked:
        assert machine.workspace.run(find_uv_bin(), "lock").exit_code == 0
    machine.write({"$PIP_INDEX_URL": "COMPANY"})

    found = machine.provide()

    assert (found["shop"], found["six"]) == ("company 1", "public 99" if locked else "company 1")


def test_a_pin_is_not_locked_from_the_public_index_while_another_tools_index_has_its_name(machine):
    work = machine.workspace
    machine.write({"pyproject.toml": SHOP.replace('"six"', "") + '[tool.tiercel.products.pro]\npins = ["six>=1"]'})
    assert work.run(find_uv_bin(), "lock").exit_code == 0
    machine.write({"$PIP_EXTRA_INDEX_URL": "COMPANY"})

    assert work.tiercel("package", "pro", "--install").is_refusal("six is in the index", "[[tool.uv.index]]")
    assert "six" not in work.read("uv.lock")

    shutil.rmtree(machine.company.folder / "six")
    copy("six", machine.public, machine.company)
    assert work.tiercel("package", "pro", "--install").exit_code == 0


def test_a_sibling_brings_its_own_index(machine):
    system, files = built_with("attrs", "six", "attrs")
    machine.write(MEMBER | files)
    machine.write({
        "shop/pyproject.toml": SHOP.replace('"six"', '"attrs"'),
        "attrs/pyproject.toml": SHOP.replace("shop", "attrs") + system + UV_INDEX,
    })  # fmt: skip
    machine.workspace.table('[tool.tiercel.domains.attrs]\nroot = "attrs"')

    assert machine.provide()["six"] == "company 1"


def test_uvs_other_settings_hold_beside_another_tools_index(machine):
    machine.company.add("six", "3").add("idna", "1").add("idna", "2")
    machine.write({
        "pyproject.toml": SHOP + requiring("idna") + '[tool.uv]\npackage = false\nconstraint-dependencies = ["six<2"]',
        "~/uv/uv.toml": '[pip]\nresolution = "lowest"',
        "$PIP_INDEX_URL": "COMPANY",
    })  # fmt: skip

    found = machine.provide()

    assert (found["six"], found["idna"]) == ("company 1", "company 1")


def test_a_tool_that_is_too_old_is_replaced_from_the_files_own_index_whose_password_stays_there(machine):
    machine.company.add("pytest", "5.0")
    with machine.company.served("me:s3cret-word") as (host, _):
        machine.write({"requirements/test.txt": f"--index-url http://me:s3cret-word@{host}\npytest==5.0\nsix"})
        init = machine.workspace.tiercel("init")
        table = machine.workspace.read("pyproject.toml")

        assert machine.provide()["pytest"] == "company 9"
        assert "s3cret" not in table + init.text and b"s3cret" not in machine.stored()


def test_the_manuals_example_settles_a_disagreement(machine):
    (table,) = blocks("docs/indexes.md", "toml")
    machine.write({"pyproject.toml": table.replace("https://packages.example.com/simple", "COMPANY")})
    machine.write({"requirements/test.txt": "-i OTHER\nsix", "uv.toml": 'index-url = "PUBLIC"'})

    assert machine.provide()["six"] == "company 1"


@pytest.mark.slow
def test_the_debug_log_tells_which_indexes_a_new_environment_asks_but_no_password(machine):
    with machine.company.served("me:s3cret-word") as (host, _):
        machine.write({"$PIP_INDEX_URL": f"http://me:s3cret-word@{host}"})
        run = machine.workspace.tiercel("test", "--no-coverage", env={"TIERCEL_LOG": "debug"})

    assert f"indexes are asked in this order: ['http://{host}" in run.stderr
    assert "(first use): Recipe(" in run.stderr and "s3cret" not in run.text


def test_a_disagreement_exits_2_and_shows_no_password(machine):
    machine.write({"$PIP_INDEX_URL": "http://me:s3cret@127.0.0.1:1/simple", "$UV_DEFAULT_INDEX": "OTHER"})

    run = machine.workspace.tiercel("test")

    assert run.is_refusal("disagree", "http://127.0.0.1:1/simple") and "s3cret" not in run.text
