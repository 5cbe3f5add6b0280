"""The sweep on a service that starts empty: it creates, reads and deletes, and shows why a request crashed."""

from importlib.util import find_spec
from xml.etree import ElementTree

import pytest

from support.extras import needs
from support.services.manual import HERE

pytestmark = pytest.mark.slow


@pytest.fixture
def library(workspace):
    needs("the extra `sweep`", find_spec("schemathesis"))
    workspace.table(f"""
        [tool.tiercel.services.api]
        command = ["python", "{HERE / "library.py"}", "{{port}}"]
        ready = "{{port}}"
        env = {{ DB_PASSWORD = "hunter2-of-the-db" }}
        secrets = ["DB_PASSWORD"]
        [tool.tiercel.projects."shop:contract".sweep]
        service = "api"
        transport = "http"
    """)
    return workspace


def sweep(workspace, *arguments, faults=""):
    variables = {"FAULTS": faults, "PYTHONUNBUFFERED": ""}
    return workspace.tiercel("test", "--json", "--no-coverage", "--env", "current", *arguments, env=variables)


def accepted(workspace):
    return [line[:-4] for line in workspace.read("requests").splitlines() if line[-3] == "2"]


def details(run):
    """By case."""
    cases = ElementTree.parse(run.folder / "junit.xml").iter("testcase")
    return {
        f"{case.get('classname')}::{case.get('name')}": f"{child.get('message')}\n{child.text}"
        for case in cases
        for child in case
    }


def test_every_route_is_reached_with_a_real_id_and_children_go_before_their_parents(library):
    run = sweep(library, "-k", "(contract or books) and not cover")

    assert details(run) == {} and run.exit_code == 0
    first = list(dict.fromkeys(accepted(library))).index
    story = ["POST /authors/", "POST /books", "POST /books/{id}/chapters", "GET /books", "PUT /books/{book_id}"]
    story += ["DELETE /books/{book_id}/chapters/{number}", "DELETE /books/{book_id}", "DELETE /authors/{id}/"]
    assert sorted(story, key=first) == story
    assert accepted(library).count("POST /shelves") == accepted(library).count("DELETE /shelves/{shelfId}")


def test_a_case_that_is_selected_alone_creates_what_it_needs_and_no_more(library):
    run = sweep(library, "-k", "DELETE and chapters and contract")

    assert (run.exit_code, run.json["cases"]["passed"]) == (0, 1)
    assert accepted(library)[1:] == [
        *("POST /authors/", "POST /tags", "POST /books", "POST /books/{id}/chapters"),
        "DELETE /books/{book_id}/chapters/{number}",
    ]


def test_each_crash_shows_its_own_traceback_without_secrets_and_a_lost_row_fails(library):
    run = sweep(library, "-k", "GET and contract and not cover", faults="crash-tags crash-list late lose-posts")

    said = details(run)
    marks = {
        "GET /tags/{tag}::contract": "RuntimeError: cannot show tags with ***",
        "GET /books::contract": "ResponseValidationError",
        "GET /late::contract": "AssertionError: logged after the answer",
        "GET /posts/{slug}::contract": "404 for what POST /posts has just created",
    }
    assert {id: [mark for mark in marks.values() if mark in text] for id, text in said.items()} == {
        id: [mark] for id, mark in marks.items()
    }
    assert all(mark in run.stderr for mark in marks.values())
    assert "hunter2" not in run.text + "".join(said.values())

    again = sweep(library, "--failed", "-k", "GET and tags and contract", faults="crash-tags")
    assert list(details(again)) == ["GET /tags/{tag}::contract"] and again.exit_code == 1


def test_what_a_reset_erased_is_created_again_and_its_404_does_not_pass_for_a_refusal(library):
    library.table('reset = "POST /wipe"')

    run = sweep(library, "-k", "(posts and not cover) or (chapters and contract)", faults="lax")

    failed = {id for id, text in details(run).items() if "rules out no input" not in text}
    assert failed == {"PUT /posts/{slug}::malformed"} and run.exit_code == 1


def test_a_route_that_cannot_get_its_resource_names_the_cause(library):
    library.table('skip = ["POST /tags"]')

    run = sweep(library, "-k", "GET and contract and (authors or tags or cover)", faults="crash-creating")

    said = details(run)
    assert (run.exit_code, run.json["cases"]["skipped"]) == (1, 2)
    assert 'no route that the sweep may use gives a value for "tag"' in said["GET /tags/{tag}::contract"]
    assert "nothing yet for what POST /posts has just created" in said["GET /posts/{slug}/cover::contract"]
    assert "It needs POST /authors/, which failed" in said["GET /authors/{id}/::contract"]
    assert "no room for authors" in said["GET /authors/{id}/::contract"]
    assert "POST /tags" not in library.read("requests")
