import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib.util import find_spec
from xml.etree import ElementTree

import pytest

from support.extras import needs
from support.services.manual import HERE, example
from support.workspace import Workspace

pytestmark = pytest.mark.slow
FAULTS = {
    "GET /notes/{id}::contract": ("JSONResponse(notes[id])", 'JSONResponse(notes[id] | {"stars": "many"})'),
    "GET /notes::auth": ('@api.get("/notes", dependencies=[Depends(user)])', '@api.get("/notes")'),
    "POST /login::malformed": (
        '@api.get("/health")',
        "@api.exception_handler(RequestValidationError)\ndef refuse(request, error):\n"
        '    return JSONResponse({}, 422 // (request.url.path != "/login"))\n@api.get("/health")',
    ),
    "GET /search::rate-limit": ('calls["search"] > 3', 'calls["search"] > 300'),
    "DELETE /notes/{id}::csrf": ("204, dependencies=[Depends(writer)]", "204, dependencies=[Depends(user)]"),
    "EVENT say::auth": ("if sid not in members:", "if False:"),
}


@pytest.fixture
def shop(tmp_path_factory):
    """The manual's example, with a virtualenv that these tests share."""
    needs("the extra `sweep`", find_spec("schemathesis") and find_spec("socketio"))
    workspace = Workspace(tmp_path_factory.getbasetemp() / "swept").as_shop()
    requirements = 'requirements = ["fastapi", "uvicorn", "wsproto", "python-socketio"]\npythonpath'
    workspace.write("pyproject.toml", workspace.read("pyproject.toml").replace("pythonpath", requirements))
    workspace.table(example("sweep.md", "The route sweep"))
    workspace.write("events.json", example("sweep.md", "Socket.IO", "json"))
    shutil.copy(HERE / "app.py", workspace.root / "src/shop")
    yield workspace
    assert workspace.end_survivors() == []


@pytest.fixture
def other_server():
    """A second server on loopback, with the requests that it has seen."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.seen.append(self.path)
            self.send_error(404)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        yield server
        server.shutdown()


def edit(workspace, name, old, new):
    assert old in workspace.read(name)
    workspace.write(name, workspace.read(name).replace(old, new))


def outcomes(run):
    cases = ElementTree.parse(run.folder / "junit.xml").iter("testcase")
    by_id = {f"{case.get('classname')}::{case.get('name')}": case for case in cases}
    return {id: next((child.tag for child in case), "passed") for id, case in by_id.items()}


def test_a_correct_application_passes_without_following_redirects(shop, other_server):
    shop.add_test("shop:contract", "assert checkout() == 'paid'")
    edit(shop, "src/shop/app.py", "FastAPI()", f'FastAPI(servers=[{{"url": "{other_server.url}"}}])')

    run = shop.tiercel("test", "--allure", env={"ELSEWHERE": other_server.url})

    assert run.exit_code == 0 and other_server.seen == []
    assert run.last_line.startswith("26 passed, 0 failed, 4 skipped")
    junit = (run.folder / "junit.xml").read_text()
    for subject, check in (id.split("::") for id in [*FAULTS, "GET /moved::contract"]):
        assert f"{subject}::{check}" in run.stdout and f'classname="{subject}" name="{check}"' in junit
    assert sum(name.endswith("-result.json") for name in shop.contents("allure-results")) == 30
    assert "said in sweep-" in (run.folder / "logs/service-api.log").read_text()


def test_each_planted_fault_fails_the_check_of_its_route(shop):
    shop.table('transport = "http"\npublic = ["GET /health", "GET /search", "GET /moved"]')
    imports = "import socketio\nfrom fastapi.exceptions import RequestValidationError"
    edit(shop, "src/shop/app.py", "import socketio", imports)
    for old, new in FAULTS.values():
        edit(shop, "src/shop/app.py", old, new)

    run = shop.tiercel("test", "--json")

    assert run.exit_code == 1
    assert {failure["id"] for failure in run.json["failures"]} == FAULTS.keys()
    assert "rerun tiercel test shop:contract" in run.stderr

    again = shop.tiercel("test", "--failed", "--grep", "EVENT and auth", "--json")
    assert [failure["id"] for failure in again.json["failures"]] == ["EVENT say::auth"]
    assert again.json["cases"]["total"] == 1


def test_redirects_and_external_references_are_not_followed(shop, other_server):
    routes_to_elsewhere = f"""
@api.get("/refers.json", include_in_schema=False)
def refers():
    return {{"openapi": "3.1.0", "paths": {{"/a": {{"$ref": "{other_server.url}/a.json"}}}}}}

@api.get("/away/", include_in_schema=False)
def away():
    return RedirectResponse("{other_server.url}")
"""
    shop.write("src/shop/app.py", shop.read("src/shop/app.py") + routes_to_elsewhere)
    shop.write("away.json", '{"path": "/away", "events": [{"name": "a", "protected": false}]}')
    edit(shop, "pyproject.toml", '"events.json"', '"away.json"\ntransport = "http"')
    for area, schema in (("moved", "/moved"), ("refers", "/refers.json")):
        shop.table(f'[tool.tiercel.projects."shop:e2e:{area}"]\nsweep = {{ service = "api", schema = "{schema}" }}')

    run = shop.tiercel("test", "--json", "--grep", "EVENT", "--retries", "1", env={"ELSEWHERE": other_server.url})

    messages = {failure["suite"]: failure["message"] for failure in run.json["failures"]}
    assert "follows no redirect" in messages["shop:e2e:moved"] and "outside itself" in messages["shop:e2e:refers"]
    assert "No Socket.IO connection" in messages["shop:contract"]
    assert "sweeps HTTP only" in run.stderr and "--retries cannot reach it" in run.stderr
    assert other_server.seen == []


def test_the_sweep_process_cannot_connect_to_another_server(shop, other_server):
    code = "import sys; from tiercel.sweep.client import *; fence(sys.argv[1]); Session().get(sys.argv[2])"
    with HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as service:
        origin = f"http://127.0.0.1:{service.server_port}"
        done = subprocess.run([sys.executable, "-c", code, origin, other_server.url], capture_output=True, text=True)

    assert f"goes nowhere but to {origin}" in done.stderr and other_server.seen == []


def test_auth_checks_pass_with_a_bearer_token_that_the_handshake_requires(shop):
    app = "src/shop/app.py"
    edit(shop, app, "import APIKeyCookie", "import OAuth2PasswordBearer")
    edit(shop, app, 'APIKeyCookie(name="session")', 'OAuth2PasswordBearer("login")')
    edit(shop, app, '{"csrf": sessions[session]}', '{"csrf": sessions[session], "data": {"token": session}}')
    edit(shop, app, "app = socketio", "inner = socketio")
    guard = """
async def app(scope, receive, send):
    token = dict(scope.get("headers", ())).get(b"authorization", b"").decode().removeprefix("Bearer ")
    if scope["type"] == "websocket" and token not in sessions:
        return await send({"type": "websocket.close"})
    await inner(scope, receive, send)
"""
    shop.write(app, shop.read(app) + guard)
    edit(shop, "pyproject.toml", 'csrf = "csrf"', 'csrf = "csrf", token = "data.token"')

    run = shop.tiercel("test", "--json", "--no-coverage", "--grep", "auth or csrf or contract", "--view", "heatmap")

    assert (run.exit_code, run.json["cases"]["passed"]) == (0, 14)
    assert "16/16" in run.stderr


def test_checks_that_prove_nothing_do_not_pass_on_a_swagger_2_yaml_schema(workspace):
    needs("the extra `sweep`", find_spec("schemathesis"))
    workspace.table(f"""
        [tool.tiercel.services.api]
        command = ["python", "{HERE / "hollow.py"}", "{{port}}"]
        ready = "{{port}}"
        [tool.tiercel.projects."shop:contract".sweep]
        service = "api"
        schema = "/hollow.yaml"
        transport = "http"
        reset = "POST /v1/reset"
        login = {{ request = "POST /v1/login", json.key = "{{KEY}}", csrf = "csrf" }}
    """)

    run = workspace.tiercel("test", "--no-coverage", env={"KEY": "open-sesame"})

    cases = outcomes(run)
    assert {id: outcome for id, outcome in cases.items() if outcome != "passed"} == {
        "GET /number::contract": "failure",
        "GET /dangling::contract": "error",
        "GET /absent::contract": "failure",
        "GET /bounced::contract": "skipped",
        "GET /logins::auth": "failure",
        "GET /logins::contract": "skipped",
        "GET /echo::contract": "failure",
        "POST /lax::malformed": "failure",
        "POST /admin::csrf": "skipped",
        "POST /admin::contract": "skipped",
        "PUT /lost/{id}::malformed": "skipped",
        "PUT /lost/{id}::contract": "skipped",
    }
    assert len(cases) == 31 and "POST /reset::contract" not in cases
    assert '"*** ***"' in run.text and "open-sesame" not in run.text


@pytest.mark.parametrize("transport", ["socket", "http"])
def test_an_event_whose_handler_raises_shows_the_traceback(shop, transport):
    shop.write("src/shop/app.py", shop.read("src/shop/app.py") + 'sockets.on("crash", lambda sid, data: 1 / 0)\n')
    shop.write("events.json", "events: [{name: crash, protected: false, payload: 1}]")
    shop.table(f'transport = "{transport}"\ntimeout = 2')

    run = shop.tiercel("test", "--no-coverage", "--grep", "EVENT and contract")

    assert run.exit_code == 1 and "| ZeroDivisionError" in run.stdout


def test_event_checks_do_not_pass_on_an_unrelated_refusal(shop):
    handlers = """
sockets.on("crash", lambda sid, data: {"status": 500})
sockets.on("never", lambda sid, data: {"success": False})
sockets.on("any", lambda sid, data: True)
"""
    shop.write("src/shop/app.py", shop.read("src/shop/app.py") + handlers)
    events = """
        events:
          - {name: crash, protected: false}
          - {name: never, protected: false, payload: {}, rate-limit: 2}
          - {name: any, protected: false, payload: 1, schema: {description: anything}}
    """
    shop.write("events.json", events)
    shop.write("missing.yaml", "{namespace: /missing, events: [{name: say}]}")
    edit(shop, "pyproject.toml", 'reset = "POST /limits/reset"\n', "")
    shop.table('[tool.tiercel.projects."shop:e2e"]\nsweep = { service = "api", events = "missing.yaml" }')

    assert outcomes(shop.tiercel("test", "--no-coverage", "--grep", "EVENT")) == {
        "EVENT crash::contract": "failure",
        "EVENT never::malformed": "skipped",
        "EVENT never::contract": "failure",
        "EVENT never::rate-limit": "skipped",
        "EVENT any::malformed": "skipped",
        "EVENT any::contract": "passed",
        "EVENT say::auth": "skipped",
        "EVENT say::contract": "skipped",
    }
