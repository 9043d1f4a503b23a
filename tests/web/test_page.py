"""The page, in Chromium. Any script error, policy violation or request to another host fails a test."""

import json
import re
import shutil

import pytest

from hanzo_recall.access import tokens
from tests.harness import cli
from tests.servers.postgres import postgres_server
from tests.web.harness import process

playwright = pytest.importorskip("playwright.sync_api", reason="install the `browser` dependency group")
expect = playwright.expect
expect.set_options(timeout=30_000)

MARKUP = '<img src=x onerror="window.ran=1"><script>window.ran=1</script><a href="javascript:window.ran=1">x</a>'


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or pytest.skip("chromium is not on PATH; install your system's package")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    with browser.new_context(viewport={"width": 1400, "height": 900}) as context:
        page, faults = context.new_page(), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Policy" in line.text and faults.append(line.text))
        page.on("request", lambda request: "//127.0.0.1:" in request.url or faults.append(request.url))
        yield page
        assert not faults


def enter(page, api, place=""):
    page.goto(f"{api.url}/#token={api.token}&{place}")
    expect(page.locator(".results > *").first).to_be_visible()


def visit(page, view):
    page.get_by_role("link", name=view, exact=True).click()


def test_markup_stays_text_in_every_view(shared, page):
    api = shared.api("<img src=x>", write=[MARKUP])
    fields = {"scope": MARKUP, "tags": [MARKUP], "thread": MARKUP, "metadata": {MARKUP: MARKUP}}
    other, note = api.remember(f"linked {MARKUP}", **fields), api.remember(f"first {MARKUP}")
    api.call("update", id=note, content=f"{MARKUP} second", links=[{"id": other, "type": MARKUP}], **fields)
    api.call("forget", ids=[api.remember(f"gone {MARKUP}", **fields)])

    def holds(selector):
        expect(page.locator(selector).first).to_contain_text(MARKUP)
        assert page.locator("#app script, #app img:not(.brand img), #app [href^=javascript]").count() == 0

    enter(page, api, f"id={note}")
    for selector in ".row .content", "#facets", ".whole", ".history", ".links .content", "dl":
        holds(selector)
    page.fill("#search", MARKUP)
    expect(page.locator(".row mark").first).to_be_visible()
    holds(".row .content")
    page.get_by_role("button", name="Edit").click()
    expect(page.get_by_label("Content")).to_have_value(f"{MARKUP} second")
    for view, selector in ("Activity", ".timeline"), ("Forgotten", ".gone"):
        visit(page, view)
        holds(selector)
    assert page.evaluate("window.ran") is None
    with pytest.raises(playwright.Error, match="TrustedHTML"):
        page.evaluate("document.body.innerHTML = '<b>'")


def test_search_edit_pin_forget_and_undo_by_keyboard(api, page):
    note = api.remember("Staging listens on port 8081")
    api.remember("Lunch is at noon")
    enter(page, api)
    assert api.token not in page.url
    press = page.keyboard.press
    press("/")
    page.keyboard.type("liste")
    expect(page.locator(".row mark")).to_have_text(["listens"])
    expect(page.locator(".reasons")).to_contain_text("words")
    press("ArrowDown")
    press("Enter")
    expect(page.locator(".whole")).to_be_visible()
    press("e")
    page.locator(":focus").fill("Staging listens on port 8082")
    press("Control+Enter")
    expect(page.locator(".diff del, .diff ins")).to_have_text(["8081", "8082"])
    press("p")
    expect(page.get_by_role("button", name="Unpin")).to_be_visible()
    press("Delete")
    expect(page.get_by_text("Nothing matches")).to_be_visible()
    page.get_by_role("button", name="Undo").press("Enter")
    expect(page.locator(".row")).to_contain_text("Pinned")
    assert api.call("get", id=note)["content"].endswith("8082")


def test_browsing_by_scope_tag_and_time_and_in_pages(shared, page):
    api = shared.api(write=["browsed"])
    for at in range(32):
        api.remember(f"routine {at}")
    api.remember("old and tagged", tags=["rare"], created_at="2020-05-05")
    api.remember("in the other scope", scope="browsed")
    enter(page, api)
    rows = page.locator(".row .content")
    page.get_by_role("button", name="Show more").click()
    expect(rows).to_have_count(34)
    page.locator("#facets").get_by_text("browsed").click()
    expect(rows).to_have_text(["in the other scope"])
    page.locator("#facets").get_by_text("rare").click()
    page.get_by_role("button", name="Clear the filters").click()
    page.locator(".bars .filled").first.click()
    expect(rows).to_have_text(["old and tagged"])
    page.go_back()
    expect(rows).to_have_count(30)
    page.locator("[name=until]").fill("2021-01-01")
    expect(rows).to_have_text(["old and tagged"])


def test_on_a_phone_from_empty_to_restored(api, page):
    page.set_viewport_size({"width": 360, "height": 700})
    page.emulate_media(color_scheme="dark")
    enter(page, api)
    page.get_by_role("button", name="Write a memory").click()
    page.get_by_label("Content").fill("unbroken" * 40)
    page.get_by_label("Metadata").fill("{oops")
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#detail .problem")).to_contain_text("must be a JSON object")
    page.get_by_label("Metadata").fill("")
    page.get_by_role("button", name="Save").click()
    page.get_by_role("button", name="Forget").click()
    visit(page, "Forgotten")
    page.get_by_role("button", name="Restore").click()
    expect(page.get_by_text("Nothing is forgotten")).to_be_visible()
    for view in "Memories", "Activity":
        visit(page, view)
        expect(page.locator(".row").first).to_contain_text("unbroken")
        assert page.locator("html, #view").evaluate_all("all => all.every(e => e.scrollWidth <= 360)")


def test_signing_in_errors_and_a_revoked_token(shared, page):
    api = shared.api("reader", read=["posted"])
    shared.api(write=["posted"]).remember("a notice", scope="posted")
    page.goto(shared.url)
    for token, outcome in ("wrong", "That token is wrong"), (api.token, "a notice"):
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")
        expect(page.get_by_text(outcome)).to_be_visible()
    page.locator(".row").click()
    expect(page.get_by_text("read-only for you")).to_be_visible()
    page.context.set_offline(True)
    page.fill("#search", "notice")
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    page.context.set_offline(False)
    page.get_by_role("button", name="Try again").click()
    expect(page.locator(".row mark")).to_have_text("notice")
    shared.run(lambda store: tokens.revoke(store, "reader"))
    page.fill("#search", "again")
    expect(page.get_by_text("or was revoked")).to_be_visible()
    assert "a notice" not in page.content()


def test_ui_opens_signed_in_and_exports(page):
    cli("remember", "kept on this computer", "--scope", "anywhere")
    with process("ui", "--no-open") as (_, link, _):
        page.goto(link)
        expect(page.locator(".row")).to_contain_text("kept on this computer")
        with page.expect_download() as download:
            page.get_by_label("Export").click()
        assert json.loads(download.value.path().read_text())["scope"] == "anywhere"
        visit(page, "Backends")
        expect(page.get_by_role("region", name="sqlite")).to_contain_text("Healthy")


def test_a_mirror_is_enabled_fills_and_goes_down_before_ones_eyes(page, home):
    pytest.importorskip("asyncpg", reason="install the `postgres` extra")
    with postgres_server() as postgres:
        config = {"backend_configs": {"postgres": {"url": postgres.url}}, "embedding": {"enabled": False}}
        (home / ".hanzo" / "hanzo_config.json").write_text(json.dumps(config))
        cli("remember", "worth a second copy")
        with process("ui", "--no-open") as (_, link, _):
            page.goto(f"{link}&view=backends")
            mirror = page.get_by_role("region", name="postgres")
            mirror.get_by_role("button", name="Enable").click()
            expect(mirror).to_contain_text(re.compile(r"mirrorHealthy.*Memories1Changes behind0"))
            postgres.kill()
            expect(mirror.locator(".health")).to_have_text("Down")
