"""A workspace whose withheld product is marked, and the things that people do to it between releases."""

import io
import random
import shutil
import subprocess
import sys
import tarfile
import zipfile

from support.release.trees import bare
from support.workspace import TABLE

MARK = "marked"
CURRENT = ("--env", "current")
SOURCE = f'''\
def {MARK}_function(card):
    return card


class Card:
    def {MARK}_method(self):  # pragma: no cover - needs the bank
        return "{MARK} text"
'''
TEST = f"""\
from vault.{MARK}_module import *


def test_{MARK}_case():
    print("{MARK} output")
    assert {MARK}_function(1)
"""
RELEASES = """
[tool.tiercel.domains.vault]
root = "{code}"
sources = ["{code}/src"]
env.pythonpath = ["{code}/src"]
[tool.tiercel.tasks.collect]
command = ["sh", "-ec", "mkdir -p kept; tar cf kept/$(ls kept | wc -l).tar {skipped} ."]
outputs = ["kept"]
{vouched}
[tool.tiercel.tasks.pack]
command = ["sh", "-ec", "tar czf packs/all.tar.gz kept; python -m zipfile -c packs/all.whl packs/all.tar.gz src"]
needs = ["collect"]
outputs = ["packs/"]
{vouched}
[tool.tiercel.products.vault]
owns = ["{owned_code}", "{owned_docs}"]
optional = {optional}
[tool.tiercel.deploys.open]
clients = ["portal"]
publish = "../open.git"
needs = ["pack"]
[tool.tiercel.deploys.paid]
product = "vault"
clients = ["members"]
[tool.tiercel.clients.portal.docs]
coverage = [{{ id = "all", suite = "all" }}]
references = ["docs"]
api-docs.modules = ["shop", "vault"]
[tool.tiercel.clients.members.docs]
coverage = [{{ id = "whole", suite = "all" }}]
references = ["docs"]
"""
FORMATS = {"text": ".txt", "markdown": ".md", "html": ".html", "lcov": ".info", "json": ".json", "cobertura": ".xml"}


SKIPPED = " ".join(f"--exclude=./{folder}" for folder in (".git", ".tiercel", "kept", "packs", "dist", "public"))


def unpacked(contents):
    """Each name with its content, and then those inside it if it is an archive, to any depth."""
    for name, content in contents.items():
        yield name, content
        if name.endswith((".whl", ".zip")):
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                yield from unpacked({f"{name}/{inner}": archive.read(inner) for inner in archive.namelist()})
        elif name.endswith((".tar", ".tar.gz")):
            with tarfile.open(fileobj=io.BytesIO(content)) as archive:
                files = (member for member in archive if member.isfile())
                yield from unpacked({f"{name}/{file.name}": archive.extractfile(file).read() for file in files})


def marked(contents):
    return sorted(name for name, content in unpacked(contents) if MARK in name or MARK.encode() in content)


class Releases:
    def __init__(self, workspace, seed=0, patch=""):
        """`patch` is Python that runs in each of Tiercel's processes, before its command."""
        self.workspace, self.chance, self._patch = workspace.as_shop(), random.Random(seed), patch
        self.target = bare(workspace.root.parent / "open.git")
        self.places = {"code": "private", "docs": "docs/vault"}
        self.owned, self.optional, self.settings = dict(self.places), False, {}
        self.done, self._count = [], 0
        workspace.add_test("shop:unit", "assert checkout()")
        workspace.write("docs/shop/intro/welcome.md", "# Shop")
        workspace.write(f"docs/vault/intro/{MARK}-page.md", f"# {MARK} page")
        for place in self.places.values():
            workspace.write(f"{place}/NOTICE.txt", "Ours.")
        workspace.write("private/src/vault/__init__.py")
        workspace.write(f"private/src/vault/{MARK}_module.py", SOURCE)
        workspace.write(f"private/tests/unit/test_{MARK}.py", TEST)
        self.save()

    def tiercel(self, *arguments):
        self.done.append(" ".join(arguments))
        if self._patch:
            return self.workspace.run(
                "python", "-c", f"{self._patch}\nfrom tiercel.commands import main\nmain()", *arguments
            )
        return self.workspace.tiercel(*arguments)

    def save(self):
        """Writes the table, and commits all that Tiercel left anywhere."""
        owned = {f"owned_{kind}": path for kind, path in self.owned.items()}
        tasks = {"skipped": SKIPPED, "vouched": "" if sys.platform == "linux" else 'cache = "inputs"'}
        releases = RELEASES.format(code=self.places["code"], optional=str(self.optional).lower(), **owned, **tasks)
        settings = "".join(
            f'[tool.tiercel.{table}]\n{key} = "{value}"\n' for table, (key, value) in self.settings.items()
        )
        workspace = self.workspace
        workspace.write("pyproject.toml", TABLE + releases + settings)
        if not (workspace.root / ".git").exists():
            workspace.git("init", "--quiet")
            workspace.write(".gitignore", "__pycache__/\n*.tmp\n")
        workspace.git("add", "--all")
        workspace.git("commit", "--quiet", "--allow-empty", "--message", f"Work on the {MARK} module")

    def fresh(self, name):
        self._count += 1
        return f"{name}{self._count}"

    def somewhere(self, suffix=""):
        """A new path, which may be among the pages of the site."""
        return self.chance.choice(["", "ci/", "coverage/", "docs/shop/reports/"]) + self.fresh("saved") + suffix

    def rename(self):
        """One of the product's folders. `owns` may be forgotten, and the old folder may linger."""
        kind, workspace = self.chance.choice(["code", "code", "docs"]), self.workspace
        old, new = self.places[kind], self.fresh("enterprise" if kind == "code" else "docs/paid")
        workspace.git("mv", old, new)
        self.places[kind], self.optional = new, self.chance.random() < 0.5
        if left := self.chance.choice([None, "cache.tmp", ".gitkeep", "NOTICE.txt"]):
            workspace.write(f"{old}/{left}", "Moved.")
        if self.chance.random() < 0.3:
            self.owned = dict(self.places)
        self.done.append(f"git mv {old} {new}, leaving {left}, with owns = {list(self.owned.values())}")
        self.save()

    def misspell(self):
        kind = self.chance.choice(list(self.owned))
        self.owned[kind], self.optional = self.places[kind].capitalize(), True
        self.done.append(f"owns = {list(self.owned.values())}")
        self.save()

    def correct(self):
        self.owned = dict(self.places)
        self.done.append("correct owns")
        self.save()

    def move_reports(self):
        """The old folder stays, with whatever was committed there."""
        self.settings["coverage"] = ("dir", self.fresh("reports"))
        self.done.append("change coverage.dir")
        self.save()

    def accept(self):
        """At a new path, so that the last baseline stays behind."""
        before = dict(self.settings)
        self.settings["gates"] = ("baseline", self.somewhere(".json"))
        self.save()
        if self.tiercel("baseline", "accept", *CURRENT).exit_code:
            self.settings = before
        self.save()

    def pack(self):
        """Archives of the whole tree, which are then committed."""
        self.tiercel("run", "pack")
        self.save()

    def shard(self):
        root, shards = self.workspace.root, self.workspace.root.parent / self.fresh("shards")
        for share in ("1/2", "2/2"):
            if (run := self.tiercel("test", "--shard", share, *CURRENT)).exit_code:
                return
            shutil.copytree(run.folder, shards / run.folder.name)
        formats = [*FORMATS.items(), ("clover", ".xml"), ("html", "")]
        reports = [f"--coverage-report={format}:{self.somewhere(suffix)}" for format, suffix in formats]
        others = [f"--durations={self.somewhere('.json')}", f"--junit={self.somewhere('.xml')}"]
        self.tiercel("merge", str(shards), *reports, *others, *CURRENT)
        shutil.copytree(shards, root / self.somewhere())
        self.save()

    def build(self):
        return self.tiercel("build", "open", *self.chance.choice([("--coverage", *CURRENT), ("--no-coverage",)]))

    def publish(self):
        self.save()
        return self.tiercel("build", "open", "--publish", "--no-coverage")

    def site(self):
        return self.tiercel("client", "portal")

    def leaks(self):
        """Where a mark is: in the artifact, the site, or any commit, tree or file that the target ever held."""
        found = {folder: marked(self.workspace.contents(folder)) for folder in ("dist/open", "public/portal")}
        objects = self.target.run("sh", "-c", "git cat-file --batch-all-objects --batch | grep -ac " + MARK)
        found["the target"] = int(objects.stdout)
        listed = (line.partition(" ") for line in self.target.git("rev-list", "--all", "--objects").splitlines())
        archives = {f"{id}/{name}": id for id, _, name in listed if name.endswith((".whl", ".tar.gz"))}
        blobs = {
            name: subprocess.check_output(["git", "show", id], cwd=self.target.root) for name, id in archives.items()
        }
        found["the target's archives"] = marked(blobs)
        return {place: marks for place, marks in found.items() if marks}
