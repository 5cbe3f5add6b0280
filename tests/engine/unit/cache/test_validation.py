"""A pass is stored and looked up again, in this process, with what the session saw written out here."""

import os
import sys
import time
from pathlib import Path

import pytest

from support.workspace import Workspace
from tiercel.agent.observer.look import look
from tiercel.agent.observer.report import Report
from tiercel.agent.observer.seen import write_report
from tiercel.agent.tracer.packing import pack, unpack
from tiercel.api import load
from tiercel.cache.entries import Entries, SessionOutcome
from tiercel.cache.explanations import Hit, Miss, Uncacheable
from tiercel.cache.inputs import FileStates
from tiercel.cache.keys import Key, Runtime
from tiercel.cache.line_map import LineMaps
from tiercel.cache.observed import EntryBuilder, Observed
from tiercel.cache.validation import Validator
from tiercel.evidence.arcs import Arcs
from tiercel.evidence.results import Asked, PieceResult
from tiercel.snapshot import SavedDigests, Snapshot
from tiercel.store import Store

SOURCE = "src/shop/__init__.py"
ENVIRON = {"MODE": "first", "LANG": "C", "OTHER": "first"}


class Shop(Workspace):
    def __init__(self, folder):
        super().__init__(folder / "work")
        self.as_shop().add_test("shop:unit", "pass")
        self.table('[tool.tiercel.projects."shop:unit"]\ninputs = ["listed/*"]')
        for name in ("data/one.txt", "listed/a", "listed/deep/one.txt", "site/six-1.dist-info/RECORD", "site/own.pth"):
            self.write(name, "1")
        self.loaded, self.store, self.record = load(self.root), Store(folder / "store"), folder / "seen"
        self.entries = Entries(self.store, self.store, "shop:unit")

    def key(self, environ=ENVIRON, driver="native", settings=()):
        runtime = Runtime(self.root, Path(sys.executable), lambda _: "")
        return Key(runtime, self.loaded.projects["shop:unit"], environ=environ, settings=settings, driver=driver)

    def file_states(self, sources):
        digests, outputs = SavedDigests(self.root, self.store.home), [str(self.root / "coverage")]
        return FileStates(
            self.loaded, digests, outputs, lambda name, _: "data" in name, lambda path: path.endswith(sources)
        )

    def save(self, *accesses, notes=(), inspected=(), during=None, age=0, sources=".py", **conditions):
        """Stores a session that ran `checkout`, read MODE, sought `helper` and looked at these paths."""
        looked = [(access, str(self.root / name)) for access, name in (("load", SOURCE), *accesses)]
        report = Report(
            paths=[(access, path, look(access, path, ())) for access, path in looked],
            imports={str(folder): {"helper", "shop"} for folder in (self.root / "src", self.root.parent / "library")},
            variables={"MODE"},
            inspected={(str(self.root / SOURCE), *function) for function in inspected},
            notes=dict(notes),
            days=set(),
            only_collected=set(),
        )
        write_report(str(self.record), report)
        written = self.record.stat().st_ctime_ns
        while self.record.stat().st_ctime_ns == written:  # until the file system's clock has ticked
            self.record.touch()
        snapshot = Snapshot(self.root, [SOURCE, "data/one.txt"], self.record.stat().st_ctime_ns)
        if during:
            during()
        key, outcome = self.key(**conditions), SessionOutcome(PieceResult("session", "passed"), Asked())
        arcs = Arcs({SOURCE: [pack({(-1, 2), (2, -1)})]})
        builder = EntryBuilder(self.file_states(sources), self.store, snapshot, time.time() - age)
        self.entries.add(outcome, key.parts, builder.build(key, outcome, Observed([self.record]), arcs, collects=False))

    def find(self, sources=".py", **conditions):
        validator = Validator(self.key(**conditions), self.file_states(sources), self.store, LineMaps(self.store), 1000)
        return validator.find(self.entries, "session")

    def why(self, **conditions):
        found = self.find(**conditions)
        return "reused" if isinstance(found, Hit) else found.reason

    def change(self, name):
        """Removes the file after a minus sign, and else writes it."""
        if name[0] == "-":
            (self.root / name[1:]).unlink()
        else:
            self.write(name, "changed")


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)


INPUT, NATIVE = ", and it is among the project's inputs", ", and native code (fast) may read it"


@pytest.mark.parametrize(
    ("looked", "changed", "why"),
    [
        ("read data/one.txt", "data/one.txt", "data/one.txt changed"),
        ("read data/one.txt", "-data/one.txt", "data/one.txt is gone"),
        ("read data/two.txt", "data/two.txt", "data/two.txt appeared"),
        ("read data/one.txt", "data/two.txt", "reused"),
        ("read data/one.txt", f"-{SOURCE}", f"{SOURCE} is gone"),
        ("kind data/one.txt", "data/one.txt", "reused"),
        ("stat data/one.txt", "data/one.txt", "data/one.txt changed"),
        ("list data", "data/two.txt", "data/two.txt appeared"),
        ("list data", "-data/one.txt", "data/one.txt is gone"),
        ("list data", "data/one.txt", "reused"),
        ("list .", "new.txt", "new.txt appeared"),
        ("list .", "coverage/index.html", "reused"),
        ("sizes data", "data/one.txt", "data/one.txt changed"),
        ("sizes data", "data/two.txt", "data/two.txt appeared"),
        ("collect tests/shop/unit", "tests/shop/unit/test_new.py", "reused"),
        ("site site", "site/six-2.dist-info/RECORD", "the environment's packages changed (six-2"),
        ("site site", "site/own.pth", "the environment's packages changed (its .pth files"),
        ("site site", "site/notes.txt", "reused"),
        ("kind .", "src/helper.py", "src/helper.py appeared, and the piece imports helper"),
        ("kind .", "src/helper/__init__.py", "src/helper appeared, and the piece imports helper"),
        ("kind .", "src/helper", "reused"),
        ("kind .", "src/helper.txt", "reused"),
        ("kind .", "listed/deep/one.txt", f"listed/deep/one.txt changed{INPUT}"),
        ("kind .", "listed/.hidden", f"listed/.hidden appeared{INPUT}"),
        ("kind .", "-listed/deep/one.txt", f"listed/deep/one.txt is gone{INPUT}"),
        ("kind .", "listed/__pycache__/x.pyc", "reused"),
        ("kind .", "listed/deep/node_modules/x.js", "reused"),
    ],
)
def test_a_pass_holds_until_what_it_looked_at_differs(shop, looked, changed, why):
    shop.save(looked.split())
    assert shop.why() == "reused"

    shop.change(changed)

    assert shop.why().startswith(why)


@pytest.mark.parametrize("module", ["helper", "shop"])
def test_a_module_that_appears_outside_the_workspace_counts(shop, tmp_path, module):
    shop.save()

    Workspace(tmp_path).write(f"library/{module}.py")

    assert shop.why() == f"{tmp_path}/library/{module}.py appeared, and the piece imports {module}"


def test_a_file_outside_the_workspace_counts(shop, tmp_path):
    (library := tmp_path / "library.py").touch()
    shop.save(("load", library))

    library.write_text("changed")

    assert shop.why() == f"{library} changed"


def test_passes_with_the_same_inputs_outside_the_workspace_share_them(shop, tmp_path):
    shop.save(("load", tmp_path / "library.py"), ("read", "data/one.txt"))
    shop.save(("load", tmp_path / "library.py"), ("read", "data/two.txt"))

    first, second = (shop.entries.get(ref.id) for ref in shop.entries.index("session").entries)

    assert first.outside == second.outside


def test_a_pass_whose_shared_inputs_are_lost_is_a_miss(shop):
    shop.save()

    shop.store.delete("inputs", shop.entries.get(shop.entries.index("session").entries[0].id).outside)

    assert shop.why() == "nothing is stored for it"


def test_native_code_may_have_read_any_data_of_its_domain(shop):
    shop.save(notes={"native": "fast"})
    for name in ("data/code.py", "other.txt", "coverage/data.txt"):
        shop.change(name)
    assert shop.why() == "reused"

    shop.change("data/one.txt")

    assert shop.why() == f"data/one.txt changed{NATIVE}"


@pytest.mark.parametrize(
    ("before", "now", "why"),
    [
        ({}, {"environ": ENVIRON | {"MODE": "second"}}, "the variable MODE changed"),
        ({}, {"environ": ENVIRON | {"LANG": "de"}}, "the variable LANG changed"),
        ({}, {"environ": ENVIRON | {"LC_ALL": "C"}}, "the variable LC_ALL was set"),
        ({}, {"environ": {"LANG": "C"}}, "the variable MODE was unset"),
        ({}, {"environ": ENVIRON | {"OTHER": "second"}}, "reused"),
        ({"notes": {"walked": ""}}, {"environ": ENVIRON | {"OTHER": "second"}}, "the variable OTHER changed"),
        ({"notes": {"walked": ""}}, {"environ": ENVIRON | {"NEW": "1"}}, "the variable NEW was set"),
        ({"notes": {"walked": ""}}, {"environ": ENVIRON | {"OLDPWD": "/"}}, "reused"),
        ({"settings": {"a": 1, "b": 2}}, {"settings": {"b": 2, "a": 1}}, "reused"),
        ({}, {"settings": {"a": 1}}, "pytest's arguments or the project's settings changed"),
        ({}, {"driver": "ctrace"}, "the coverage driver changed"),
        ({}, {"driver": None}, "reused"),
        ({"driver": None}, {}, "it was stored without coverage"),
        ({}, {"sources": ".other"}, f"whether {SOURCE} is among the sources changed"),
        ({}, {"sources": ".other", "driver": None}, "reused"),
        ({"age": 900}, {}, "reused"),
        ({"age": 1001}, {}, "its result is older than cache-max-age"),
        ({"age": -1000}, {}, "its result is older than cache-max-age"),
    ],
)
def test_a_pass_holds_under_the_conditions_that_it_was_made_in(shop, before, now, why):
    assert shop.why() == "nothing is stored for it"
    shop.save(**before)

    assert shop.why(**now) == why


def test_a_session_that_was_refused_is_missed_for_that_alone(shop):
    result = PieceResult("session", "passed", phases={"tests": 2.0})
    shop.entries.refuse(SessionOutcome(result, Asked()), "it uses a socket")

    assert shop.find() == Miss(None, "it uses a socket", 2.0)


def test_a_dollar_sign_in_a_value_is_harmless_unless_the_session_expanded_it(shop):
    variables = shop.key(environ={"KEY": "secret$REST_OF_IT"}).variables

    assert variables.expanded_by_mistake({"KEY", "OTHER_NAME"}) is None
    assert variables.expanded_by_mistake({"KEY", "REST_OF_IT"}) == "KEY"


def test_the_words_of_a_value_are_hidden_but_not_those_of_a_path(shop):
    variables = shop.key(environ={"URL": "db://user:password1@host", "TOOLS": "/opt/compilers/bin"}).variables

    assert variables.mask("password1 for compilers") == "$URL for compilers"


def test_the_reason_is_that_of_the_newest_pass_of_the_same_command(shop):
    shop.save(("read", "data/one.txt"))
    shop.save(("read", "data/two.txt"))
    shop.save(settings={"other": "command"})
    shop.change("data/one.txt")
    shop.change("data/two.txt")

    assert shop.why() == "data/two.txt appeared"


@pytest.mark.parametrize(
    ("looked", "notes", "changed"),
    [
        ("read data/one.txt", {}, "data/one.txt"),
        ("read data/one.txt", {}, "-data/one.txt"),
        ("list data", {}, "data/two.txt"),
        ("kind .", {}, SOURCE),
        ("kind .", {}, "src/helper.py"),
        ("kind .", {}, "listed/deep/one.txt"),
        ("kind .", {"native": "fast"}, "data/one.txt"),
        ("kind .", {"native": "fast"}, "-data/one.txt"),
    ],
)
def test_nothing_is_stored_if_an_input_changed_during_the_run(shop, looked, notes, changed):
    with pytest.raises(Uncacheable, match="changed during the run"):
        shop.save(looked.split(), notes=notes, during=lambda: shop.change(changed))


def test_a_session_that_did_something_unseen_is_not_stored(shop):
    with pytest.raises(Uncacheable, match="it uses a socket"):
        shop.save(notes={"unseen": "it uses a socket"})


def test_a_session_that_read_a_device_is_not_stored(shop):
    with pytest.raises(Uncacheable, match="can change unseen"):
        shop.save(("read", os.devnull))


def test_a_session_whose_record_is_damaged_is_not_stored(shop):
    with pytest.raises(Uncacheable, match="damaged"):
        shop.save(during=lambda: shop.record.write_bytes(shop.record.read_bytes()[:-1]))


def test_a_session_without_a_record_is_not_stored():
    with pytest.raises(Uncacheable, match="not observed"):
        Observed([])


@pytest.mark.parametrize(
    ("old", "new", "seen", "why"),
    [
        ("paid", "sent", {}, f"checkout in {SOURCE} changed"),
        ("10", "11", {}, "reused"),
        ("10", "11", {"notes": {"untraced": ""}}, f"{SOURCE} changed"),
        ("10", "11", {"inspected": [(5, "code")]}, f"discount in {SOURCE} changed, and the piece looks at its code"),
        ("10", "11", {"inspected": [(1, "place")]}, "reused"),
        ("def checkout", "\ndef checkout", {"inspected": [(1, "code")]}, "reused"),
        (
            "def checkout",
            "\ndef checkout",
            {"inspected": [(1, "place")]},
            f"lines moved in {SOURCE}, and the piece looks",
        ),
        (
            '    return "',
            '\n    return "',
            {"inspected": [(1, "place")]},
            f"lines moved in {SOURCE}, and the piece looks",
        ),
        ("def checkout", "import os\ndef checkout", {}, SOURCE),
    ],
)
def test_a_source_counts_function_by_function(shop, old, new, seen, why):
    shop.save(**seen)

    shop.write(SOURCE, shop.read(SOURCE).replace(old, new))

    assert shop.why().startswith(why)


def test_coverage_follows_lines_that_moved_unless_a_test_reads_line_numbers(shop):
    test = "tests/shop/unit/test_1.py"
    shop.save(("load", test))
    shop.write(SOURCE, f"\n{shop.read(SOURCE)}")
    (packed,) = shop.find().arcs.files[SOURCE]
    assert set(unpack(packed)) == {(-2, 3), (3, -2)}

    shop.write(test, "assert error.lineno == 3")
    shop.save(("load", test), sources=SOURCE)
    shop.write(SOURCE, f"\n{shop.read(SOURCE)}")
    assert shop.why(sources=SOURCE) == f"lines moved in {SOURCE}, and {test} reads line numbers"


def test_a_source_reads_line_numbers_only_where_it_names_those_of_code(shop):
    source = shop.read(SOURCE)
    for word, why in (("lineno", "reused"), ("f_lineno", f"lines moved in {SOURCE}, and {SOURCE} reads line numbers")):
        shop.write(SOURCE, source.replace("paid", word))
        shop.save()
        shop.write(SOURCE, f"\n{shop.read(SOURCE)}")

        assert shop.why() == why


def test_a_module_that_is_loaded_from_elsewhere_or_through_a_link_counts_whole(shop, tmp_path):
    (tmp_path / "library.py").touch()
    for name in ("one", "two"):
        shop.write(f"{name}/inner/module.txt")
    (shop.root / "current").symlink_to("one")
    shop.save(("load", tmp_path / "library.py"), ("load", "current/inner/module.txt"), sources=SOURCE)
    assert shop.why() == "reused"

    (shop.root / "current").unlink()
    (shop.root / "current").symlink_to("two")

    assert shop.why() == "current/inner/module.txt changed"


def test_a_file_that_was_written_during_the_run_is_not_excused_by_having_its_old_content(shop):
    with pytest.raises(Uncacheable, match="changed during the run"):
        shop.save(("read", "data/one.txt"), during=lambda: shop.write("data/one.txt", "1"))


def test_the_file_that_takes_tiercels_own_output_is_no_input(shop):
    def redirected(act):
        kept = os.dup(1)
        with (shop.root / "listed/deep/log").open("a") as log:
            os.dup2(log.fileno(), 1)
            try:
                os.write(1, b"more")
                return act()
            finally:
                os.dup2(kept, 1)
                os.close(kept)

    redirected(shop.save)

    assert redirected(shop.why) == "reused"
