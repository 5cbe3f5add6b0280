"""One site in Debian's Chromium, served under a URL prefix."""

import json
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from importlib.util import find_spec
from urllib.parse import quote, unquote, urldefrag

import pytest

from support.extras import needs
from support.release.trees import needs_site, with_a_product
from support.workspace import Workspace

pytestmark = pytest.mark.slow
MARKUP = "<b id=injected>A & B</b><script>document.title='ran'</script>"
GUIDE = f"""\
# Paying {MARKUP}

See [the start](../../intro/welcome.md#shop), [the game](../../../game/intro/welcome.md) and [nothing](gone.md).

![A till](till.svg) ![Elsewhere](http://images.example.invalid/till.png) <img src="http://example.invalid/x.png">

## Cards

```python
assert checkout(card="a card with a very long name, so that this line is wider than any telephone") == "paid"
```
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    needs_site()
    workspace = with_a_product(Workspace(tmp_path_factory.mktemp("site")).as_shop())
    workspace.write("docs/shop/how to/für #1/paying.md", GUIDE)
    workspace.write(
        "docs/shop/how to/für #1/till.svg", '<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"/>'
    )
    workspace.write("src/shop/cart.py", f'"""{MARKUP}"""\nclass Cart:\n    def add(self, note="<b id=injected>"): ...')
    workspace.write("js/coverage/index.html", "<body>Theirs</body>")
    reply = {
        "200": {"description": MARKUP, "content": {"text/plain": {"schema": {"$ref": "#/components/schemas/<i>"}}}}
    }
    document = {"openapi": "3.1.0", "info": {"title": MARKUP}, "paths": {f"/{MARKUP}": {"get": {"responses": reply}}}}
    workspace.write("openapi.json", json.dumps(document | {"components": {"schemas": {"<i>": {"enum": [MARKUP]}}}}))
    workspace.table(f"""
        [tool.tiercel.deploys.web]
        clients = ["web"]
        [tool.tiercel.clients.web.docs]
        title = "{MARKUP}"
        references = ["docs"]
        api-docs = {{ modules = ["shop"], readme = "docs/shop/intro/welcome.md" }}
        openapi.file = "openapi.json"
        coverage = [
          {{ id = "all", label = "{MARKUP}", suite = "shop,both" }},
          {{ id = "unit", label = "Not run {MARKUP}", suite = "shop" }},
          {{ id = "js", path = "js" }},
        ]
    """)
    assert workspace.tiercel("test", "shop,both", "--env", "current").exit_code == 0
    workspace.write("src/shop/later.py", "x = 1")
    assert workspace.tiercel("client", "web").exit_code == 0

    served = tmp_path_factory.mktemp("served")
    shutil.copytree(workspace.root / "public/web/docs", served / "some/deep prefix")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=served)) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}/some/deep%20prefix/", served / "some/deep prefix"
        server.shutdown()


@pytest.fixture(scope="module")
def browser():
    needs("Chromium and Playwright", shutil.which("chromium") and find_spec("playwright"))
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser, site):
    """A request for anything but the site is stopped before it is sent, and fails the test, as does a 404."""
    wrong = []

    def gate(route):
        route.continue_() if route.request.url.startswith(site[0]) else (wrong.append(route.request.url), route.abort())

    with browser.new_context() as context:
        context.route(lambda url: not url.endswith("/favicon.ico"), gate)
        page = context.new_page()
        page.on("response", lambda reply: reply.status >= 400 and wrong.append(reply.url))
        page.on("pageerror", wrong.append)
        yield page
    assert wrong == []


def links(page, selector):
    return page.eval_on_selector_all(selector, "all => all.map(one => one.href)")


def test_the_menu_reaches_every_page_and_no_link_is_broken(page, site):
    base, folder = site
    page.goto(base + "index.html")
    menu = set(links(page, "nav a"))
    wanted = [*folder.glob("coverage/*/index.html"), *(path.with_suffix(".html") for path in folder.rglob("*.md"))]
    assert len(wanted) == 5 and {base + quote(str(path.relative_to(folder))) for path in wanted} <= menu

    waiting, anchors, fragments = [page.url], {}, set()
    while waiting:
        if (url := waiting.pop()) in anchors:
            continue
        if not url.endswith(".html"):
            anchors[url] = []
            assert page.request.get(url).ok
            continue
        page.goto(url)
        anchors[url] = page.eval_on_selector_all("[id]", "all => all.map(one => one.id)")
        assert "injected" not in anchors[url] and page.title() != "ran"
        assert page.evaluate("[...document.images].every(one => one.naturalWidth)")
        inner = [urldefrag(link) for link in links(page, "a[href]") if link.startswith(base[: base.index("/some")])]
        waiting += [link.url for link in inner]
        fragments |= {link for link in inner if link.fragment}

    assert {base + quote(str(path.relative_to(folder))) for path in folder.rglob("*.html")} <= anchors.keys()
    assert [link for link in fragments if unquote(link.fragment) not in anchors[link.url]] == []


def test_on_a_phone_labels_are_escaped_warnings_are_visible_and_nothing_overflows(page, site):
    page.set_viewport_size({"width": 375, "height": 700})

    def visit(label):
        page.goto(site[0] + "index.html")
        assert not page.locator("nav").is_visible()
        page.get_by_text("Menu", exact=True).click()
        page.locator("nav").get_by_text(label, exact=True).click()
        page.wait_for_load_state()
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
        return page.inner_text("body")

    report = visit(MARKUP)
    assert MARKUP in report and "from other sources" in report and "tiercel test shop,both" in report
    assert "report unavailable" in visit(f"Not run {MARKUP}")
    assert '<img src="http' in visit(f"Paying {MARKUP}")
    assert MARKUP in visit("Routes") and MARKUP in visit("shop.cart")
