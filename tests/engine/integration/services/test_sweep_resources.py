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
    """The requests that the service answered with a 2xx, in order."""
    return [line[:-4] for line in workspace.read("requests").splitlines() if line[-3] == "2"]


def details(run):
    """The message and the detail of each case that did not pass, by its id."""
    cases = ElementTree.parse(run.folder / "junit.xml").iter("testcase")
    return {
        f"{case.get('classname')}::{case.get('name')}": f"{child.get('message')}\n{child.text}"
        for case in cases
        for child in case
    }


def test_routes_get_real_ids_and_children_are_deleted_before_parents(library):
    run = sweep(library, "-k", "(contract or books) and not cover")

    assert details(run) == {} and run.exit_code == 0
    first = list(dict.fromkeys(accepted(library))).index
    expected = [
        "POST /authors/",
        "POST /books",
        "POST /books/{id}/chapters",
        "GET /books",
        "PUT /books/{book_id}",
    ]
    expected += ["DELETE /books/{book_id}/chapters/{number}", "DELETE /books/{book_id}", "DELETE /authors/{id}/"]
    assert sorted(expected, key=first) == expected
    assert accepted(library).count("POST /shelves") == accepted(library).count("DELETE /shelves/{shelfId}")


def test_a_single_selected_case_creates_only_the_resources_it_needs(library):
    run = sweep(library, "-k", "DELETE and chapters and contract")

    assert (run.exit_code, run.json["cases"]["passed"]) == (0, 1)
    assert accepted(library)[1:] == [
        *("POST /authors/", "POST /tags", "POST /books", "POST /books/{id}/chapters"),
        "DELETE /books/{book_id}/chapters/{number}",
    ]


def test_each_failure_shows_its_own_cause_with_secrets_masked(library):
    run = sweep(library, "-k", "GET and contract and not cover", faults="crash-tags crash-list late lose-posts")

    messages = details(run)
    causes = {
        "GET /tags/{tag}::contract": "RuntimeError: cannot show tags with ***",
        "GET /books::contract": "ResponseValidationError",
        "GET /late::contract": "AssertionError: logged after the answer",
        "GET /posts/{slug}::contract": "404 for what POST /posts has just created",
    }
    assert {id: [cause for cause in causes.values() if cause in text] for id, text in messages.items()} == {
        id: [cause] for id, cause in causes.items()
    }
    assert all(cause in run.stderr for cause in causes.values())
    assert "hunter2" not in run.text + "".join(messages.values())

    again = sweep(library, "--failed", "-k", "GET and tags and contract", faults="crash-tags")
    assert list(details(again)) == ["GET /tags/{tag}::contract"] and again.exit_code == 1


def test_a_resource_erased_by_reset_is_created_again_for_the_malformed_check(library):
    library.table('reset = "POST /wipe"')

    run = sweep(library, "-k", "(posts and not cover) or (chapters and contract)", faults="lax")

    failed = {id for id, text in details(run).items() if "rules out no input" not in text}
    assert failed == {"PUT /posts/{slug}::malformed"} and run.exit_code == 1


def test_a_route_whose_resource_cannot_be_created_names_the_cause(library):
    library.table('skip = ["POST /tags"]')

    run = sweep(library, "-k", "GET and contract and (authors or tags or cover)", faults="crash-creating")

    messages = details(run)
    assert (run.exit_code, run.json["cases"]["skipped"]) == (1, 2)
    assert 'no route that the sweep may use gives a value for "tag"' in messages["GET /tags/{tag}::contract"]
    assert "nothing yet for what POST /posts has just created" in messages["GET /posts/{slug}/cover::contract"]
    assert "It needs POST /authors/, which failed" in messages["GET /authors/{id}/::contract"]
    assert "no room for authors" in messages["GET /authors/{id}/::contract"]
    assert "POST /tags" not in library.read("requests")
