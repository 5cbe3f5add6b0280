"""Whatever is done to a withheld product, in whatever order, no mark of it reaches an artifact, a target or a site.

The deploy's tasks pack all that they find, so the search goes into archives.
"""

import pytest

from support.release.marks import Releases, marked, unpacked
from support.release.trees import cloned, needs_site
from support.workspace import Workspace

CHANGES = ("rename", "accept", "shard")
RELEASES = ("build", "publish", "site")
REMOVED = {
    "the refusal of a product that moved": "import tiercel.release.moves as r; r.refuse_misplaced = lambda *_: None",
    "the search for outputs": "from tiercel.release.outputs import Outputs; Outputs._judge = lambda *_: False",
    "the markers of folders": "import tiercel.release.outputs as o; o.Outputs._is_output_folder = lambda *_: False",
    "the clean tree": "from tiercel.release.build import _Build; _Build._plan_clean_trees = lambda _: None",
    "the distrust of committed outputs": "from tiercel.release.needs import Needs; Needs.distrusts = lambda *_: False",
    "the editing of pages": "import tiercel.release.pages as p; p._NAME_CELL = p.re.compile(b'$^x')",
}


def first_leak(releases, extra_steps):
    """Each change and each kind of release at least once. With `owns` corrected at the end, all must go out."""
    needs_site()
    chance = releases.chance
    more = (*CHANGES, *RELEASES, "rename", "correct", "correct", "misspell", "move_reports")
    steps = [*CHANGES, *RELEASES, *chance.choices(more, k=extra_steps)]
    chance.shuffle(steps)
    for step in ["pack", *steps]:
        getattr(releases, step)()
        if step in RELEASES and (leaks := releases.leaks()):
            return leaks, releases.done
    releases.correct()
    assert (releases.publish().exit_code, releases.site().exit_code) == (0, 0), releases.done
    return (leaks, releases.done) if (leaks := releases.leaks()) else None


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 5))])
def test_no_mark_reaches_an_artifact_a_target_or_a_site(empty, tmp_path, seed):
    releases = Releases(empty, seed)

    assert first_leak(releases, extra_steps=10 if seed else 0) is None

    clone = cloned(releases.target.root, tmp_path / "clone")
    assert "checkout" in clone.read("src/shop/__init__.py")
    assert any(b"def checkout" in content for name, content in unpacked(clone.contents("packs")) if ".tar/" in name)
    assert marked(empty.contents("packs"))
    assert any(name.startswith(releases.places["code"]) for name in marked(empty.contents(".")))


@pytest.mark.slow
@pytest.mark.parametrize("protection", REMOVED)
def test_a_mark_is_found_once_a_protection_is_removed(tmp_path, protection):
    def leaks(seed):
        (tmp_path / str(seed)).mkdir()
        return first_leak(
            Releases(Workspace(tmp_path / str(seed) / "work"), seed, REMOVED[protection]), 10 if seed else 0
        )

    assert any(map(leaks, range(13)))
