import pytest

from hanzo_recall.access import tokens
from hanzo_recall.access.grants import Grants
from hanzo_recall.access.guard import GuardedStore
from hanzo_recall.errors import BackendError, Forbidden, NotFound, Unavailable
from hanzo_recall.model.packing import pack
from hanzo_recall.model.record import Filter
from hanzo_recall.notices import notice
from hanzo_recall.transfer.exporting import export_lines
from tests.harness import contents


@pytest.fixture
def view(service):
    async def make(name, **grants):
        token, _ = await tokens.create(await service.store(), name, **grants)
        return token.view(service)

    return make


@pytest.mark.parametrize("scope", [None, "project", "session", "global", "private"])
async def test_the_usual_words_mean_scopes_of_the_tokens_own(service, view, scope):
    await service.remember("the operator's own note", scope="global")
    one, two = await view("one"), await view("two")
    saved = await one.remember("a note", scope=scope)
    assert (await one.get(saved["id"]))["scope"].startswith(one.caller.home)
    assert contents(await one.recall(scope=scope)) == contents(await one.recall()) == ["a note"]
    assert contents(await two.recall(scope=scope)) == contents(await two.recall(scope="*")) == []


async def test_clearing_the_session_leaves_the_rest(view):
    one = await view("one")
    for scope in "private", "global", "session":
        await one.remember(scope, scope=scope)
    await one.clear("session", purge=True)
    assert contents(await one.recall()) == ["global", "private"]


async def test_global_is_shared_once_granted(view):
    writer, reader = await view("writer", write=["global"]), await view("reader", read=["global"])
    await writer.remember("for everyone", scope="global")
    await reader.remember("for the reader", scope="global")
    assert contents(await reader.recall(scope="global")) == ["for the reader", "for everyone"]
    assert contents(await writer.recall(scope="*")) == ["for everyone"]


async def test_default_reads_cover_the_grants_and_each_memory_names_its_writer(view):
    one, two = await view("one", write=["team/*"]), await view("two", write=["team/docs"])
    shared = await one.remember("shared", scope="team/docs")
    await one.remember("elsewhere", scope="team/docs-old")
    await two.remember("mine")
    assert [(m["content"], m["author"]) for m in (await two.recall())["memories"]] == [
        ("mine", "two"),
        ("shared", "one"),
    ]
    assert (await two.update(shared["id"], content="corrected"))["author"] == "two"


async def test_a_read_only_scope_refuses_every_change_before_anything_happens(service, view):
    theirs = (await service.remember("a notice", scope="notices"))["id"]
    reader = await view("reader", read=["notices"])
    mine = (await reader.remember("mine"))["id"]
    before = [line async for line in export_lines(service)]
    for call in [
        lambda: reader.remember("new", scope="notices"),
        lambda: reader.remember("a notice", scope="notices", tags=["merged"]),
        lambda: reader.remember("instead", supersedes=[theirs]),
        lambda: reader.update(theirs, content="changed"),
        lambda: reader.update(theirs, scope="private"),
        lambda: reader.update(mine, scope="notices"),
        lambda: reader.forget([mine, theirs]),
        lambda: reader.forget([mine, theirs], purge=True),
        lambda: reader.clear("notices"),
        lambda: reader.clear("notices", purge=True),
    ]:
        with pytest.raises(Forbidden, match="may not write to the scope 'notices'"):
            await call()
    assert [line async for line in export_lines(service)] == before


async def test_an_edit_keeps_the_links_and_versions_that_the_editor_cannot_see(view):
    owner, editor = await view("owner", write=["team"]), await view("editor", write=["team"])
    secret = (await owner.remember("the reason"))["id"]
    note = (await owner.remember("rude draft"))["id"]
    await owner.update(note, content="polite version", scope="team", links=[secret])
    edited = await editor.update(note, content="final version", links=[])
    assert ([v["content"] for v in edited["history"]], edited["links"]) == (["polite version"], [])
    whole = await owner.get(note)
    assert [version["content"] for version in whole["history"]] == ["rude draft", "polite version"]
    assert whole["links"] == [{"id": secret, "type": "related"}]


async def test_a_hidden_successor_survives_forget_and_restore(view):
    owner, editor = await view("owner", write=["team"]), await view("editor", write=["team"])
    old = (await owner.remember("old", scope="team"))["id"]
    new = (await owner.remember("new", supersedes=[old]))["id"]
    await editor.forget([old])
    await editor.restore([old])
    assert "superseded_by" not in await editor.get(old)
    assert (await owner.get(old))["superseded_by"] == new


async def test_an_id_cannot_be_worked_out_from_its_text(service, view):
    """Or else the id of a new memory would show whether a hidden one once had that text."""
    computable = (await service.remember("a guess", scope="team"))["id"]
    await service.forget([computable], purge=True)
    assert (await (await view("one", write=["team"])).remember("a guess", scope="team"))["id"] != computable


async def test_the_store_itself_gives_nothing_away(service):
    store = await service.store()
    await tokens.create(store, "someone")
    hidden = (await service.remember("hidden", scope="theirs"))["id"]
    guarded = GuardedStore(store, Grants("mine"))
    forged = {"id": hidden, "content": "taken", "scope": "mine", "created_at": "2027-01-01T00:00:00+00:00"}
    assert await guarded.write([pack(forged, 1)]) == await guarded.write([pack(forged, 2)]) == {hidden}
    await guarded.erase([hidden])
    assert (await guarded.state(), (await guarded.changes(None, 10)).records) == ({}, [])
    for call in guarded.swap_state("k", None, "v"), guarded.write([], copy=True), guarded.erase([], copy=True):
        with pytest.raises(Forbidden):
            await call
    assert (await service.get(hidden))["content"] == "hidden"


async def test_the_feed_passes_over_pages_of_hidden_records(service):
    for at in range(30):
        await service.remember(f"note {at}", scope="mine" if at in (0, 29) else "theirs")
    guarded = GuardedStore(await service.store(), Grants("mine"))
    first = await guarded.changes(None, 2)
    assert len(first.records) == 2
    assert (await guarded.changes(first.cursor, 2)).records == []


async def test_faults_and_notices_name_no_address_or_scope(service, view, monkeypatch):
    one = await view("one")
    store = await service.store()

    async def partial(*_, **__):
        notice("The scope board/* on db.internal is down.")
        return []

    async def broken(*_, **__):
        raise BackendError("db.internal refused the password")

    monkeypatch.setattr(type(store), "scan", partial)
    [told] = (await one.recall())["notices"]
    monkeypatch.setattr(type(store), "scan", broken)
    with pytest.raises(Unavailable) as raised:
        await one.recall()
    assert "incomplete" in told
    assert "db.internal" not in f"{told} {raised.value}"


async def test_only_an_admin_changes_backends_and_it_reads_no_more(service, view):
    note = (await service.remember("the operator's"))["id"]
    plain, admin = await view("plain"), await view("admin", admin=True)
    with pytest.raises(Forbidden, match="admin"):
        await plain.backends("disable", "sqlite")
    rows = [{row["name"]: row for row in (await each.backends())["backends"]}["sqlite"] for each in (plain, admin)]
    assert rows[0].keys().isdisjoint({"count", "location"})
    assert rows[1]["count"] == 1
    with pytest.raises(NotFound):
        await admin.get(note)


async def test_a_hidden_id_meets_an_outage_just_as_a_missing_one_does(service, view, monkeypatch):
    hidden = (await service.remember("hidden"))["id"]
    one, kind = await view("one"), type(await service.store())
    read = kind.read

    async def with_an_owner_down(store, *, ids=(), keys=()):
        records = await read(store, ids=ids, keys=keys)
        if len(records) < len(ids):
            raise Unavailable("The rest may be in a backend that is down.")
        return records

    monkeypatch.setattr(kind, "read", with_an_owner_down)
    for each in hidden, "missing":
        with pytest.raises(Unavailable):
            await one.get(each)


async def test_words_of_hidden_versions_are_neither_found_nor_counted(view):
    owner, reader = await view("owner", write=["team"]), await view("reader", read=["team"])
    note = (await owner.remember("amber"))["id"]
    await owner.update(note, content="birch", scope="team")
    await owner.update(note, content="cedar")
    store = await reader.store()
    hidden, both = [await store.match(terms, Filter(), 10) for terms in (["~amber"], ["~amber", "~birch"])]
    assert (hidden.counts, hidden.hits, both.counts) == ([0], [], [0, 1])
    for hit in *both.hits, *(await store.match(["cedar"], Filter(), 10)).hits:
        assert "amber" not in hit.terms
    assert (await (await owner.store()).match(["~amber"], Filter(), 10)).counts == [1]
