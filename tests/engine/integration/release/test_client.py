"""`tiercel client`: building a docs site, and serving it."""

import html
import json
import re
import signal
from http.client import HTTPConnection
from urllib.parse import urlsplit

import psutil
import pytest

from support.release.trees import SECRET, needs_site, with_a_product

APP = """
import os, pytest  # pytest is in the project's virtualenv
assert os.environ["MODE"] == "test" and ".tiercel" in pytest.__file__
print("starting")

def route(tag, schema):
    content = {"application/json": {"schema": {"$ref": f"#/components/schemas/{schema}"}}}
    return {"tags": [tag], "responses": {"200": {"description": "", "content": content}}}

class App:
    def openapi(self):
        schemas = {"Cart": {"properties": {"item": {"$ref": "#/components/schemas/Item"}}}, "Item": {}, "Staff": {}}
        paths = {"/cart": {"get": route("store", "Cart"), "delete": route("admin", "Staff")}}
        paths["/staff"] = {"get": route("admin", "Staff")}
        return {"openapi": "3.1.0", "paths": paths, "components": {"schemas": schemas}}

app = App()
"""
FASTAPI = """
from fastapi import Depends, FastAPI
from fastapi.security import HTTPBearer, OAuth2PasswordBearer
from pydantic import BaseModel

class Item(BaseModel):
    prices: dict[str, float]

class Staff(BaseModel):
    salary: int

app = FastAPI()

@app.get("/items", tags=["staff", "store"], dependencies=[Depends(HTTPBearer())])
def items(limit: int = 20) -> list[Item]: ...

@app.get("/staff", tags=["staff"], dependencies=[Depends(OAuth2PasswordBearer("/staff/login"))])
def staff() -> Staff: ...
"""


@pytest.fixture(autouse=True)
def site_extra():
    needs_site()


@pytest.mark.slow
def test_a_site_warns_of_missing_or_stale_reports_and_shows_only_what_its_deploy_ships(workspace):
    with_a_product(workspace)
    workspace.write(".git/info/exclude", "private.md")
    workspace.write(".gitattributes", "encrypted.md filter=crypt")
    workspace.write("docs/shop/intro/encrypted.md", SECRET)
    workspace.write("docs/shop/intro/private.md", SECRET)
    saved = b"\xef\xbb\xbf---\r\ntitle: Paying\r\n---\r\nSee [the game](../../../game/intro/welcome.md).\r\n"
    workspace.write("docs/shop/guides/deep/pay.md").write_bytes(saved)

    missing = workspace.tiercel("client", "portal")
    page = workspace.read("public/portal/docs/coverage/all/index.html")
    assert (missing.exit_code, missing.folder) == (0, None)
    assert "report unavailable" in page and "tiercel test shop,both" in page
    assert "pay.md links to ../../../game/intro/welcome.md" in missing.stdout

    workspace.tiercel("test", "shop,both", env={"COVERAGE_MIN": "100"})
    workspace.write("src/shop/new.py", "x = 1")
    doubted = workspace.tiercel("client", "portal")

    site = workspace.contents("public/portal/docs")
    for text in (doubted.stdout, site["coverage/all/index.html"].decode(), site["index.html"].decode()):
        assert "from a failed run" in text and "from other sources" in text
    assert b"failed" in site["badge.svg"] and site["shop/guides/deep/pay.md"] == saved
    assert [name for name, content in site.items() if SECRET.encode() in content] == []
    _, shop, api = json.loads(site["manifest.json"])["menu"]
    assert [group["title"] for group in shop["children"]] == ["Intro", "Guides"]
    assert shop["children"][1]["children"][0]["children"] == [
        {"title": "Paying", "path": "shop/guides/deep/pay.html", "markdown": "shop/guides/deep/pay.md"}
    ]
    assert [entry["title"] for entry in api["children"]] == ["Overview", "shop", "shop.new"]


def test_the_app_is_imported_in_the_projects_virtualenv_and_narrowed_to_its_tags(workspace):
    workspace.add_test("shop:unit", "pass")
    workspace.write("src/shop/server.py", APP)
    workspace.table("""
        [tool.tiercel.domains.shop.env]
        set = { MODE = "test" }
        [tool.tiercel.clients.portal.docs]
        openapi = { app = "shop.server:app", tags = ["store"] }
    """)

    assert workspace.tiercel("client", "portal").exit_code == 0

    site = workspace.contents("public")
    document = json.loads(site["portal/docs/openapi.json"])
    assert {path: list(item) for path, item in document["paths"].items()} == {"/cart": ["get"]}
    assert list(document["components"]["schemas"]) == ["Cart", "Item"]

    workspace.write("src/shop/server.py", "import griffe")
    assert workspace.tiercel("client", "portal").is_refusal("shop:unit", "No module named 'griffe'")
    assert workspace.contents("public") == site


@pytest.mark.slow
def test_a_fastapi_application_shows_its_tagged_routes_and_nothing_of_the_others(workspace):
    workspace.add_test("shop:unit", "pass")
    workspace.write("src/shop/server.py", FASTAPI)
    workspace.table('[tool.tiercel.clients.portal.docs]\nopenapi = { app = "shop.server:app", tags = ["store"] }')

    assert workspace.tiercel("client", "portal", "--env", "current").exit_code == 0

    page = workspace.read("public/portal/docs/openapi.html")
    assert all(text in page for text in ("/items", "default 20", "Credentials: HTTPBearer", "map[number]"))
    assert "staff" not in workspace.read("public/portal/docs/openapi.json").lower()


def test_an_openapi_file_is_read_as_yaml_1_2(workspace):
    workspace.write("api.yaml", "openapi: 3.1.0\nx-values: [no, on, 12:30, 2024-01-02T03:04:05Z, 1e3, 7, true, ~]")
    workspace.table('[tool.tiercel.clients.portal.docs]\nopenapi.file = "api.yaml"')

    assert workspace.tiercel("client", "portal").exit_code == 0

    values = ["no", "on", "12:30", "2024-01-02T03:04:05Z", 1000, 7, True, None]
    assert json.loads(workspace.read("public/portal/docs/openapi.json"))["x-values"] == values


def test_in_a_large_site_only_the_home_page_has_the_whole_menu(workspace):
    for number in range(120):
        workspace.write(f"docs/shop/guides/page-{number:03}.md", "Text.")
    workspace.table('[tool.tiercel.clients.portal.docs]\nreferences = ["docs"]')

    assert workspace.tiercel("client", "portal").exit_code == 0

    site = workspace.contents("public/portal/docs")
    listed = {name: len(set(re.findall(rb"page-\d+\.html", content))) for name, content in site.items()}
    assert (listed["index.html"], listed["shop/guides/page-050.html"]) == (120, 40)


def test_the_api_docs_show_each_signature_as_written_but_without_self(workspace):
    shown = {
        "def plain(self, a, b: int = 1) -> str": "def plain(a, b: int = 1) -> str",
        "def marked(self, a, /, b=2, *, c)": "def marked(a, /, b=2, *, c)",
        "def positional(self, /, a)": "def positional(a)",
        "def starred(self, *rest: int, c, **more)": "def starred(*rest: int, c, **more)",
        "def unnamed(*args)": "def unnamed(*args)",
    }
    workspace.write("src/shop/cart.py", "class Cart:\n" + "".join(f"    {line}: ...\n" for line in shown))
    workspace.table('[tool.tiercel.clients.portal.docs]\napi-docs.modules = ["shop"]')

    assert workspace.tiercel("client", "portal").exit_code == 0

    text = html.unescape(re.sub("<[^>]*>", "", workspace.read("public/portal/docs/api/shop.cart.html")))
    assert re.findall("^def .*", text, re.MULTILINE) == list(shown.values())


def test_a_folder_that_tiercel_did_not_make_is_not_replaced(workspace):
    workspace.table("[tool.tiercel.clients.portal]")
    workspace.write("public/portal/docs/manifest.json", "{}")
    assert workspace.tiercel("client", "portal").is_refusal("public/portal/docs", "did not make it")


def test_a_missing_extra_is_named_with_the_command_that_installs_it(workspace):
    workspace.table("[tool.tiercel.clients.portal]")
    without = "import sys; sys.modules['griffe'] = None; from tiercel.commands import main; main()"
    lacking = workspace.run("python", "-c", without, "client", "portal")
    assert lacking.is_refusal("pip install 'griffe>=") and "tiercel" not in lacking.stderr


def test_serve_answers_on_loopback_until_it_is_interrupted(workspace):
    workspace.table("[tool.tiercel.clients.portal]")
    started = workspace.start("tiercel", "client", "portal", "--serve")
    address = urlsplit(next(line for line in started.process.stdout if "Serving" in line).split()[1])

    def status(path, **headers):
        connection = HTTPConnection(address.hostname, address.port)
        connection.request("GET", path, headers=headers)
        return connection.getresponse().status

    sockets = psutil.Process(started.process.pid).net_connections()
    listening = [socket.laddr.ip for socket in sockets if socket.status == "LISTEN"]
    answers = status("/"), status("/../../../pyproject.toml"), status("/", Host="example.invalid")
    started.process.send_signal(signal.SIGINT)

    assert (listening, answers, started.wait().exit_code) == (["127.0.0.1"], (200, 404, 421), 130)
