"""Nothing that is typed is lost, nobody's change is overwritten, and an action is done once, to the right memory."""

import pytest

from hanzo_recall.access import tokens
from tests.harness import cli, cli_json, contents
from tests.web.harness import process
from tests.web.page.driving import (
    PHONE,
    assert_accessible,
    button,
    enter,
    expect,
    in_both_browsers,
    rows,
    save_all,
    toast,
    visit,
)


@pytest.fixture
def pair(shared, request):
    """Two tokens, and a memory in a scope that they share."""
    scope = f"team/{request.node.name}"
    mine, theirs = shared.api(write=[scope]), shared.api(write=[scope])
    return mine, theirs, mine.remember("The port is 5433", scope=scope), scope


def start_editing(page, api, note, text):
    enter(page, api, f"id={note}")
    button(page, "Edit").click()
    page.get_by_label("Content").fill(text)


@in_both_browsers
def test_a_change_made_meanwhile_is_shown_beside_mine(pair, page):
    mine, theirs, note, _ = pair
    start_editing(page, mine, note, "The port is 6000")
    theirs.call("update", id=note, content="The port is 7777", tags=["db"])
    mine.call("update", id=note, pinned=True)
    page.keyboard.press("Control+Enter")
    expect(page.locator(".conflict .notice")).to_contain_text(f"changed by {mine.call('get', id=note)['author']},")
    expect(page.get_by_role("region", name="Theirs")).to_contain_text("7777")
    expect(page.get_by_role("region", name="Yours")).to_contain_text("6000")
    assert mine.call("get", id=note)["content"].endswith("7777")
    assert_accessible(page)
    button(page, "Save mine").press("Enter")
    expect(page.locator(".whole")).to_have_text("The port is 6000")
    saved = mine.call("get", id=note)
    assert (saved["tags"], saved["history"][-1]["content"]) == (["db"], "The port is 7777")


@pytest.mark.parametrize(
    ("happened", "choice", "left"),
    [
        ("changed", "Discard mine", "The port is 7777"),
        ("superseded", "Replace theirs with mine", "The port is 6000"),
        ("forgotten", "Restore it with mine", "The port is 6000"),
        ("erased", "Save mine as new", "The port is 6000"),
    ],
)
def test_each_way_that_a_memory_can_go_meanwhile_has_a_choice(pair, page, happened, choice, left):
    mine, theirs, note, scope = pair
    start_editing(page, mine, note, "The port is 6000")
    if happened == "changed":
        theirs.call("update", id=note, content="The port is 7777")
    elif happened == "superseded":
        theirs.remember("The port is 7777", scope=scope, supersedes=[note])
    else:
        theirs.call("forget", ids=[note], purge=happened == "erased")
    button(page, "Save").click()
    expect(page.locator(".conflict .notice")).to_contain_text(f"this memory was {happened}")
    button(page, choice).click()
    expect(page.locator(".whole")).to_have_text(left)
    assert contents(theirs.call("recall")) == [left]


def test_changes_to_different_fields_both_stand(pair, page):
    mine, theirs, note, _ = pair
    start_editing(page, mine, note, "The port is 6000")
    page.get_by_label("Tags").fill("mine")
    theirs.call("update", id=note, tags=["theirs"], pinned=True)
    button(page, "Save").click()
    expect(page.locator(".whole")).to_have_text("The port is 6000")
    assert (mine.call("get", id=note)["tags"], mine.call("get", id=note)["pinned"]) == (["theirs", "mine"], True)


@in_both_browsers
def test_a_draft_outlives_everything_but_signing_out(shared, page, request):
    api = shared.api(name := request.node.name[-40:])
    note, _ = save_all(api, ["edited", "other"], tags=["kept"])
    start_editing(page, api, note, "half a thought")
    content = page.get_by_label("Content")
    for leave in [
        rows(page).last.click,
        lambda: button(page, "New memory").click(),
        lambda: content.press("Escape"),
        lambda: visit(page, "Activity"),
    ]:
        leave()
        page.get_by_role("link", name="Draft: “half a thought”").click()
        expect(content).to_have_value("half a thought")
    page.go_back()
    expect(content).to_have_count(0)
    for move in page.go_forward, page.reload, page.locator("#facets .scope").click:
        move()
        expect(content).to_have_value("half a thought")
    token = shared.run(lambda store: tokens.revoke(store, name))
    expect(page.get_by_text("Your draft is kept")).to_be_visible()
    again = shared.api(private=token.grants.private)
    page.get_by_label("Token").fill(again.token)
    page.keyboard.press("Enter")
    expect(content).to_have_value("half a thought")
    button(page, "Sign out").click()
    button(page, "Discard and sign out").click()
    expect(page.get_by_label("Token")).to_be_visible()
    assert "thought" not in page.evaluate("JSON.stringify([localStorage, sessionStorage])")


def test_a_draft_outlives_a_restart_of_ui(page):
    with process("ui", "--no-open") as (_, link, _):
        page.goto(f"{link}&id=new")
        page.get_by_label("Content").fill("typed before the restart")
    with process("ui", "--no-open") as (_, link, _):
        tab = page.context.new_page()
        tab.goto(link)
        tab.get_by_role("link", name="Draft").click()
        button(tab, "Save").click()
        expect(rows(tab)).to_have_text(["typed before the restart"])


@in_both_browsers
def test_a_new_memory_closes_by_cancel_and_by_escape_on_a_phone(api, page):
    page.set_viewport_size(PHONE)
    enter(page, api)
    for text in "", "words":
        for close in lambda: page.keyboard.press("Escape"), button(page, "Cancel").click:
            button(page, "New memory").click()
            page.get_by_label("Content").fill(text)
            close()
            expect(page.locator("#detail")).to_have_count(0)
    button(page, "Undo").click()
    expect(page.get_by_label("Content")).to_have_value("words")


@in_both_browsers
def test_a_key_acts_on_the_focused_row_and_says_which(api, page):
    save_all(api, ["one", "two", "three", "four"])
    enter(page, api)
    for key in "j", "Enter":
        page.keyboard.press(key)
    expect(page.locator(".whole")).to_have_text("one")
    for key in "j", "j", "Delete":
        page.keyboard.press(key)
    expect(toast(page)).to_contain_text("Forgot “three”")
    expect(rows(page)).to_have_text(["one", "two", "four"])
    expect(page.locator(".row:focus")).to_contain_text("four")
    page.keyboard.press("u")
    expect(rows(page)).to_have_text(["one", "two", "three", "four"])


def test_a_double_click_acts_once(api, page):
    api.call("forget", ids=save_all(api, ["one", "two"]))
    enter(page, api, "view=forgotten")
    button(page, "Restore").first.click()
    expect(rows(page)).to_have_text(["two"])
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    visit(page, "Memories")
    page.keyboard.press("n")
    page.get_by_label("Content").fill("three")
    button(page, "Save").dblclick()
    expect(rows(page)).to_have_text(["three", "one"])
    expect(toast(page)).to_contain_text("Saved in Private. Only you can see it.")


def test_untouched_values_stay_exact(api, page):
    metadata = {"channel": 1234567890123456789, "ratio": 1.0, "name": "old"}
    note = api.remember("one\r\ntwo", tags=["a, b", "c"], metadata=metadata, expires_at="2999-01-01T00:00:30Z")
    start_editing(page, api, note, "one\nthree")
    field = page.get_by_label("Metadata")
    field.fill(field.input_value().replace("old", "new"))
    button(page, "Remove the tag c").click()
    page.get_by_label("Tags").fill("d, e")
    button(page, "Save").click()
    expect(page.locator("dl")).to_contain_text("1234567890123456789")
    saved = api.call("get", id=note)
    assert repr(saved["metadata"]) == repr(metadata | {"name": "new"})
    assert (saved["content"], saved["tags"]) == ("one\r\nthree", ["a, b", "d", "e"])
    assert saved["expires_at"] == "2999-01-01T00:00:30+00:00"


def test_a_scope_typed_as_it_is_shown_is_that_scope(page):
    cli("remember", "first", "--scope", project := "project/example.com/acme/api")
    with process("ui", "--no-open") as (_, link, _):
        page.goto(f"{link}&id=new")
        page.get_by_label("Content").fill("second")
        page.get_by_label("Scope").select_option("Another…")
        page.get_by_label("Its name").fill("acme/api")
        expect(page.locator(".audience")).to_have_text("Agents that work in acme/api see it.")
        button(page, "Save").click()
        expect(rows(page)).to_have_count(2)
    assert contents(cli_json("recall", "--scope", project)) == ["second", "first"]


def test_sharing_says_who_will_see_it(shared, page):
    api, reader = shared.api(write=["guild/*"]), shared.api(read=["guild/*"])
    enter(page, api, f"id={api.remember('worth sharing')}")
    expect(page.locator("dl")).to_contain_text("Only you can see it")
    button(page, "Share").click()
    dialog = page.get_by_role("dialog")
    dialog.get_by_label("Scope").select_option("Another…")
    dialog.get_by_label("Its name").fill("global")
    button(dialog, "Share").click()
    expect(dialog).to_contain_text("Your token cannot write to global")
    dialog.get_by_label("Its name").fill("guild/web")
    button(dialog, "Share").click()
    expect(toast(page)).to_contain_text("Everyone whose token reads guild/web can see it")
    assert contents(reader.call("recall")) == ["worth sharing"]


def test_expiring_finding_and_erasing(api, page):
    old = api.remember("was replaced")
    start_editing(page, api, api.remember("replaces", supersedes=[old]), "replaces")
    page.get_by_label("Expires").fill("2020-01-01T09:00")
    button(page, "Save").click()
    expect(page.locator("#detail .notice")).to_contain_text("Expired on 1 Jan 2020, 09:00")
    visit(page, "Forgotten")
    for state, text in ("Expired", "replaces"), ("Superseded", "was replaced"):
        visit(page, state)
        expect(rows(page)).to_have_text([text])
    rows(page).click()
    button(page, "Erase for good").click()
    expect(button(page, "Cancel")).to_be_focused()
    button(page, "Erase").click()
    expect(page.get_by_text("Nothing is superseded")).to_be_visible()
    assert api.post("restore", ids=[old]).status_code == 404


def test_a_selected_memory_that_someone_restores_is_not_erased(api, page):
    ids = save_all(api, ["restored first", "restored during the question", "erased"])
    api.call("forget", ids=ids)
    enter(page, api, "view=forgotten")
    for box in page.get_by_label("Select", exact=True).all():
        box.check()
    api.call("restore", ids=ids[:1])
    expect(page.locator(".selection")).to_contain_text("2 selected")
    button(page, "Erase").click()
    api.call("restore", ids=ids[1:2])
    button(page.get_by_role("dialog"), "Erase").click()
    expect(toast(page)).to_contain_text("Erased 1 memory for good. Left as restored or gone: 1.")
    assert contents(api.call("recall")) == ["restored first", "restored during the question"]


@in_both_browsers
def test_many_are_tagged_moved_and_forgotten_with_one_undo(shared, page, request):
    api = shared.api(write=[scope := f"bulk/{request.node.name}"])
    save_all(api, [*(f"stale {at}" for at in range(45)), "fresh"])
    enter(page, api, "q=stale")
    for key in "j", "x", "j", "x":
        page.keyboard.press(key)
    button(page, "Tag").click()
    page.keyboard.type("old\n")
    expect(toast(page)).to_contain_text("Tagged 2 memories")
    assert api.call("overview")["tags"] == {"old": 2}
    boxes = page.get_by_label("Select", exact=True)
    boxes.nth(0).click()
    boxes.nth(4).click(modifiers=["Shift"])
    button(page, "Move").click()
    button(page.get_by_role("dialog"), "Move").click()
    expect(toast(page)).to_contain_text("Moved 5 memories")
    assert api.call("overview")["scopes"][scope] == 5
    boxes.first.click()
    button(page, "Select all 45").click()
    expect(page.get_by_text("45 selected")).to_be_visible()
    button(page, "Forget").click()
    expect(toast(page)).to_contain_text("Forgot 45 memories")
    assert contents(api.call("recall")) == ["fresh"]
    button(page, "Undo").click()
    expect(page.locator(".total")).to_have_text("45 memories")
