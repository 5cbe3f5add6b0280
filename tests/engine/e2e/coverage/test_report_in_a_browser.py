"""The HTML report in Debian's Chromium, opened from disk."""

import shutil
from importlib.util import find_spec

import pytest

from support.extras import needs
from support.merge.project import Project

pytestmark = pytest.mark.slow
MARKUP = "</title></code><b id=injected>A &amp; B</b><script>document.title='ran'</script>"
ODD_NAME = "<b id=injected>naïve's #1?%41.py"
SIGN = f'def sign(x):\n    if x < 0:\n        return -1\n    return 1\ndef never():\n    return "{MARKUP}"\n'


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("report"))
    project.write({"src/sign.py": SIGN, "src/whole.py": "x = 1", f"src/{ODD_NAME}": "x = 1"})
    project.write({".coveragerc": f"[html]\ntitle = {MARKUP}\nextra_css = my style.css"})
    project.write({"my style.css": "h1 { color: rgb(1, 2, 3) }"})
    project.measure("import sign, whole; sign.sign(1)")
    return project.out / "html"


@pytest.fixture(scope="module")
def browser():
    needs("Chromium and Playwright", shutil.which("chromium") and find_spec("playwright"))
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser, folder):
    """The index. A script's error fails the test, as does a request for anything that is not on disk."""
    wrong = []
    with browser.new_context(offline=True) as context:
        page = context.new_page()
        page.on("pageerror", wrong.append)
        page.on("requestfailed", lambda request: wrong.append(request.url))
        page.goto((folder / "index.html").as_uri())
        yield page
    assert wrong == []


def names(page):
    return page.locator("tbody tr:visible td:first-child").all_inner_texts()


def total(page):
    return " ".join(page.inner_text("tfoot").split())


def open_source(page, name):
    page.get_by_role("link", name=name).click()
    page.wait_for_url("**/*_py.html")


def test_the_title_stays_text_and_the_user_s_style_applies(page):
    assert (page.title(), page.inner_text("h1"), page.locator("#injected").count()) == (MARKUP, MARKUP, 0)
    assert page.locator("h1").evaluate("heading => getComputedStyle(heading).color") == "rgb(1, 2, 3)"


def test_a_file_with_an_odd_name_has_a_page(page):
    open_source(page, ODD_NAME)

    assert (page.inner_text("h1"), page.locator("#injected").count()) == (f"src/{ODD_NAME}", 0)


def test_the_source_stays_text(page):
    open_source(page, "sign.py")

    assert page.locator("#source code").all_inner_texts() == SIGN.splitlines()


def test_a_partial_line_says_which_branch_it_missed_and_why(page):
    open_source(page, "sign.py")

    assert page.inner_text("#t2 small") == "never 2 → 3"
    assert "was never true" in page.get_attribute("#t2 small", "title")


def test_the_filter_narrows_the_rows_and_their_total_is_rounded_down(page):
    assert total(page) == "Total 5/8 62% 1/2 50% 1 0 60%"

    page.fill("#filter", "SIGN")

    assert (names(page), total(page)) == (["src/sign.py"], "Total 4/6 66% 1/2 50% 1 0 62%")


def test_covered_files_can_be_hidden(page):
    page.check("#hide_covered")

    assert names(page) == [f"src/{ODD_NAME}", "src/sign.py"]


def test_a_second_click_on_a_column_sorts_downwards(page):
    page.get_by_role("button", name="Cover").click(click_count=2)

    assert names(page) == ["src/whole.py", "src/sign.py", f"src/{ODD_NAME}"]


def test_a_function_links_to_its_line(page):
    page.get_by_role("link", name="Functions").click()
    page.get_by_role("link", name="never").click()

    assert page.inner_text(":target code") == "def never():"


def test_keys_step_through_the_gaps(page):
    open_source(page, "sign.py")

    visited = [page.keyboard.press(key) or page.get_attribute(":target", "id") for key in "jjjk"]

    assert visited == ["t2", "t6", "t6", "t2"]


def test_a_key_leads_to_the_next_file(page):
    open_source(page, "sign.py")

    page.keyboard.press("]")

    page.wait_for_url("**/*_whole_py.html")
    assert page.inner_text("h1") == "src/whole.py"


def test_no_page_is_wider_than_a_telephone(page, folder):
    page.set_viewport_size({"width": 360, "height": 700})

    for path in folder.glob("*.html"):
        page.goto(path.as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path.name
