"""The configuration of products, deploys and clients, and the editing of pins."""

import random

import pytest
from packaging.requirements import Requirement

from tiercel.api import load
from tiercel.config.pins import is_declared
from tiercel.errors import TiercelError
from tiercel.release.pinning import with_pins


@pytest.mark.parametrize(
    ("pin", "line", "declared"),
    [
        ("pillow==11.*", "Pillow == 11.*", True),
        ("pillow==11.*", "pillow==11.2.1", True),
        ("pillow==11.*", "pillow>=11,<12", True),
        ("pillow==11.*", "pillow~=11.1", True),
        ("pillow==11.*", "pillow>=11", False),
        ("pillow==11.*", "pillow", False),
        ("pillow==11.*", "pillow==11.*; os_name == 'nt'", False),
        ("pillow[avif]", "pillow==11", False),
        ("zope.interface", "zope_interface[x]>1", True),
        ("pillow", "pillow-heif", False),
    ],
)
def test_a_pin_counts_as_declared_by_a_requirement_that_is_at_least_as_strict(pin, line, declared):
    assert is_declared(pin, [{"include-group": "x"}, "-r other.txt", line]) is declared


def test_ranges_compare_as_their_versions_do():
    chance = random.Random(7)
    versions = [f"{a}.{b}.{c}{d}" for a in range(5) for b in range(5) for c in range(2) for d in ("", ".1")]

    def requirement():
        forms = (
            ">={}.{}",
            ">{}.{}",
            "<{}.{}",
            "<={}.{}",
            "=={}.{}",
            "!={}.{}",
            "~={}.{}",
            "=={}.{}.*",
            "=={}.*",
            "!={}.*",
        )
        clauses = (
            chance.choice(forms).format(chance.randint(1, 3), chance.randint(0, 3)) for _ in range(chance.randint(1, 2))
        )
        return "x" + ",".join(clauses)

    for pin, line in ((requirement(), requirement()) for _ in range(300)):
        allowed, pinned = (set(Requirement(one).specifier.filter(versions)) for one in (line, pin))
        assert is_declared(pin, [line]) == ((bool(allowed) and allowed <= pinned) or pin == line), (pin, line)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ('[project]\ndependencies = ["a[x]<2", "b"]\n', '[project]\ndependencies = ["a[x]==2", "b"]\n'),
        ('[project]\nname = "n"\n', '[project]\nname = "n"\ndependencies = ["a==2"]\n'),
        ("[tool.tiercel]\n", '[tool.tiercel]\n\n[dependency-groups]\ngame = ["a==2"]\n'),
    ],
)
def test_pins_are_written_once(before, after):
    once = with_pins(before.encode(), "game", ["a==2"])

    assert (once.decode(), with_pins(once, "game", ["a==2"])) == (after, once)


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ('products.a.owns = ["src"]\nproducts.b.owns = ["src/shop"]', 'products.b.owns overlaps "a"'),
        ('products.a.owns = ["../x"]', "inside it"),
        ('products.a.owns = ["src/*"]', "without patterns"),
        ('products.a.pins = ["pillow=11"]', 'has "pillow=11", which is not a requirement'),
        ('products.game = {}\ndeploys.d.product = "gaem"', 'Did you mean "game"'),
        ('deploys.a.publish = "../x"\ndeploys.b.publish = "../x/"', 'is also the target of "a"'),
        (
            'clients.a.docs.canonical = true\nclients.b.docs.canonical = true\ndeploys.d.clients = ["a", "b"]',
            "canonical",
        ),
        ('clients.a.docs.views = ["shop", "shop"]', 'has "shop" twice'),
        ('clients.a.docs.references = ["doc"]', "does not exist"),
        ('clients.a.docs.api-docs.modules = ["../x"]', "import names"),
        ('clients.a.docs.openapi.tags = ["x"]', 'either "app" or "file"'),
        ('clients.a.docs.openapi.app = "shop"', "module:name"),
        ('products.a = { owns = ["src/game"], optional = true }\ndomains.b.sources = ["src/shpo"]', '"src/shpo"'),
        ("deploys.d.ships = []", "is empty"),
        ('deploys.d.ships = ["."]', "below the workspace"),
        ('deploys.d.ships = ["src/*"]', "without patterns"),
        ('deploys.d.ships = ["src/shpo"]', 'Did you mean "src/shop"'),
        ('products.a.owns = ["src"]\ndeploys.d.ships = ["src/shop"]', 'belongs to the product "a"'),
    ],
)
def test_a_bad_configuration_is_explained(empty, config, words):
    empty.write("src/shop/__init__.py")
    empty.write("pyproject.toml", f"[tool.tiercel]\n{config}")

    with pytest.raises(TiercelError) as error:
        load(empty.root)

    assert words in str(error.value)


def test_a_configuration_loads_though_its_optional_product_is_absent(empty):
    empty.add_test("shop:unit", "pass")
    empty.write(
        "pyproject.toml",
        """
        [tool.tiercel]
        exclude = ["tests/game/e2e/scenarios"]
        env.pythonpath = ["packages/maps/src"]
        products.game.owns = ["tests/game", "packages/maps", "tests/shop/e2e", "js"]
        products.game.optional = true
        domains.shop.uses = ["game"]
        domains.maps = { root = "packages/maps", sources = ["packages/*/src"] }
        projects."maps:integration:db".group-order = 5
        projects."old:unit".paths = ["packages/maps/**/tests"]
        projects."shop:contract".delegate = { cwd = "js", command = ["node"] }
        impact = [{ paths = ["*.png"], selects = ["game:e2e"] }]
        checks.js = { cwd = "js", command = ["node"] }
        gates = { baseline = "baseline.json", domains.maps.statements = 1, paths."packages/maps/*".statements = 1 }
        clients.c.docs = { references = ["js/docs"], coverage = [{ id = "a", suite = "game:contract,maps" }] }
    """,
    )

    workspace = load(empty.root)

    assert [id for id, project in workspace.projects.items() if not project.skipped] == ["shop:unit"]
    assert {"game:e2e", "maps:integration:db", "old:unit", "shop:contract", "shop:e2e"} < workspace.projects.keys()
    assert workspace.config.gates.baseline == "baseline.json"
