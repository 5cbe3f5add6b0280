"""Workspaces to release, and what to ask of their artifacts and targets."""

import json
import shutil
import subprocess
from importlib.util import find_spec

from support.extras import needs
from support.workspace import Workspace, environment

SECRET = "the_dragon_sleeps_here"
PRODUCTS = """
[tool.tiercel.domains.game]
sources = ["src/game"]
[tool.tiercel.domains.both]
uses = ["shop", "game"]
[tool.tiercel.gates.domains.game]
statements = 50
[tool.tiercel.products.game]
owns = ["src/game", "tests/game", "docs/game"]
[tool.tiercel.deploys.core]
clients = ["portal"]
[tool.tiercel.deploys.game]
product = "game"
clients = ["arcade"]
[tool.tiercel.clients.portal.docs]
coverage = [{ id = "all", suite = "shop,both" }]
references = ["docs"]
api-docs = { modules = ["shop", "game"] }
[tool.tiercel.clients.arcade.docs]
canonical = true
api-docs = { name = "Game", modules = ["game"], readme = "docs/game/intro/welcome.md" }
coverage = [{ id = "all", suite = "both,shop" }, { id = "game", suite = "game:unit" }]
"""


def with_a_product(workspace):
    """The shop, a game that is a product, and tests of both together."""
    workspace.table(PRODUCTS)
    workspace.write("src/game/__init__.py", f"def {SECRET}():\n    return 1\n")
    workspace.write("docs/game/intro/welcome.md", f"# {SECRET}")
    workspace.write("docs/shop/intro/welcome.md", "# Shop")
    workspace.add_file("game:unit", f"import game\ndef test_game(): assert game.{SECRET}()")
    workspace.add_test("shop:unit", "open('.tiercel/ran', 'a').write('x'); assert checkout()")
    marked = "@pytest.mark.product('game')\ndef test_marked():\n    import game\ndef test_plain(): pass"
    workspace.add_file("both:e2e", marked)
    whole = "from tiercel_products import require\nrequire('game')\nimport game\ndef test_whole(): pass"
    workspace.add_file("both:e2e", whole)
    workspace.commit()
    return workspace


def edit_config(workspace, old, new):
    workspace.write("pyproject.toml", workspace.read("pyproject.toml").replace(old, new))


def manifest(workspace, deploy):
    return json.loads(workspace.read(f"dist/{deploy}/tiercel-manifest.json"))


def copied(folder, to):
    shutil.copytree(folder, to, symlinks=True, ignore=shutil.ignore_patterns(".tiercel"))
    return Workspace(to)


def bare(path):
    subprocess.run(["git", "init", "--quiet", "--bare", "--initial-branch=trunk", path], check=True, env=environment())
    return Workspace(path)


def cloned(repository, to):
    shutil.rmtree(to, ignore_errors=True)
    subprocess.run(["git", "clone", "--quiet", repository, to], check=True, env=environment())
    return Workspace(to)


def checked_out(workspace):
    return {name: content for name, content in workspace.contents(".").items() if not name.startswith(".git/")}


def needs_site():
    needs("the extra `site`", all(map(find_spec, ("griffe", "jinja2", "markdown_it", "yaml"))))
