"""Each view from end to end: by keyboard, on a phone, with markup in every field, and under axe-core."""

import json

import pytest

from hanzo_recall.access import tokens
from tests.harness import cli
from tests.web.harness import process
from tests.web.page.driving import (
    PHONE,
    assert_accessible,
    button,
    enter,
    expect,
    in_both_browsers,
    playwright,
    rows,
    toast,
    visit,
)

VIEWS = ["activity", "review", "briefing", "forgotten", "backends"]
MARKUP = '<img src=x onerror="window.ran=1"><script>window.ran=1</script><a href="javascript:window.ran=1">x</a>'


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


@in_both_browsers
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
    listed = rows(page)
    page.get_by_role("button", name="Show more").click()
    expect(listed).to_have_count(34)
    page.locator("#facets").get_by_text("browsed").click()
    expect(listed).to_have_text(["in the other scope"])
    page.fill("#search", "routine")
    page.get_by_role("button", name="Clear the filters").click()
    page.fill("#search", "")
    expect(page.locator(".total")).to_have_text("34 memories")
    page.locator("#facets").get_by_text("rare").click()
    expect(listed).to_have_text(["old and tagged"])
    button(page, "Remove the filter #rare").click()
    page.locator(".bars .filled").first.click()
    expect(listed).to_have_text(["old and tagged"])
    page.go_back()
    expect(listed).to_have_count(30)
    page.locator("[name=until]").fill("2021-01-01")
    expect(listed).to_have_text(["old and tagged"])


@in_both_browsers
def test_on_a_phone_from_empty_to_restored(api, page):
    page.set_viewport_size(PHONE)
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
        expect(toast(page)).to_contain_text("Exported 1 memory. Forgotten, superseded and expired ones are included")
        visit(page, "Backends")
        expect(page.get_by_role("region", name="sqlite")).to_contain_text("Healthy")


@pytest.mark.parametrize("phone", [False, True], ids=["light desktop", "dark phone"])
def test_axe_finds_nothing_serious_in_any_view(shared, page, phone):
    api = shared.api(write=[team := f"axe{phone}/*"])
    if phone:
        page.set_viewport_size(PHONE)
        page.emulate_media(color_scheme="dark")
    page.goto(api.url)
    expect(page.get_by_label("Token")).to_be_visible()
    assert_accessible(page)
    enter(page, api)
    assert_accessible(page)
    old = api.remember("Staging uses port 8081", tags=["infra"], scope=team.replace("*", "web"))
    note = api.remember("Staging uses port 8082", tags=["infra"], pinned=True, supersedes=[old], metadata={"a": 1})
    turn = api.remember("Asked: which port?", kind="conversation", thread="monday")
    api.call("update", id=note, content="Staging uses port 8083", links=[turn])
    api.call("forget", ids=[api.remember("Lunch is at noon")])
    places = ["q=port", f"id={note}", "id=new", "kind=conversation", f"session={turn}"]
    for place in *places, *(f"view={name}" for name in VIEWS):
        page.goto(f"{api.url}/#{place}")
        expect(
            page.locator("#detail :is(dl, form)" if place.startswith("id") else ".results > *").first
        ).to_be_visible()
        assert_accessible(page)
    visit(page, "Memories")
    page.get_by_label("Select", exact=True).first.check()
    assert_accessible(page)
    button(page, "Move").click()
    assert_accessible(page)


def test_an_empty_page_leads_to_connect_and_import(page):
    with process("ui", "--no-open") as (_, link, _):
        page.goto(link)
        expect(page.locator(".command")).to_contain_text(["hanzo-recall connect", "hanzo-recall import"])


def test_captured_turns_are_read_as_a_session(api, page):
    api.remember("A note")
    for turn, thread in (
        ("first ask", "monday"),
        ("another day", "tuesday"),
        ("then " + "long " * 500 + "end", "monday"),
    ):
        api.remember(turn, kind="conversation", thread=thread)
    enter(page, api)
    page.get_by_role("link", name="Conversations").click()
    expect(page.locator(".session")).to_have_count(2)
    page.get_by_role("link", name="Read the session").first.click()
    expect(page.locator(".heading")).to_contain_text("2 turns")
    expect(rows(page)).to_contain_text(["first ask", "long end"])
    page.go_back()
    expect(page.locator(".session")).to_have_count(2)
