"""Typos, prefixes, abbreviations, inflections and compounds."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hanzo_recall.access import tokens
from hanzo_recall.model.terms import terms_of
from hanzo_recall.recall import variants
from hanzo_recall.recall.confidence import WEAK
from hanzo_recall.recall.search import search
from hanzo_recall.recall.selection import select

NOTES = {
    "Authentication goes through the gateway": ["auth", "authentic", "authentcation", "gatewya", "gate way"],
    "The cluster runs Kubernetes": ["kube", "kuberntes", "kubrenetes", "k8s", "ubernetes", "jubernetes", "ukbernetes"],
    "Partial refunds need a manager": ["parital", "refnds", "mnager"],
    "We follow the a11y checklist": ["accessibility", "check list"],
    "Single sign-on is required for staff": ["SSO"],
    "Terms of service are reviewed yearly": ["TOS"],
    "The DLQ is drained hourly": ["dead letter queue"],
    "Observability is in Grafana": ["o11y"],
    "Pull requests need two approvals": ["PR", "PRs"],
    "Out of memory kills hit the worker": ["OOM", "oom"],
    "Certificates renew monthly": ["cert", "certs"],
    "Connections close after 30s": ["30s"],
    "Each package has one owner": ["pkg"],
    "Keep the msg short": ["message"],
    "Ask infra about quotas": ["infrastructure"],
}
# For each language: a note, and other forms of a word in it.
LANGUAGES = {
    "Die Rechnungen liegen im Ordner": ["Rechnung"],
    "Das Datenbankpasswort steht im Tresor": ["Passwort", "Passwörter", "Datenbank"],
    "Wir vermieten ein Haus und eine Garage": ["Häuser"],
    "Der Schlüssel ist im Büro": ["Ersatzschlüssel"],
    "Alle Kundenverträge sind gescannt": ["Vertrag"],
    "Les journaux sont dans le dossier": ["journal"],
    "Las canciones están en el servidor": ["canción", "servidores"],
    "Le fatture sono nel cassetto": ["fattura"],
    "As reuniões são de manhã": ["reunião"],
    "De wachtwoorden staan in de kluis": ["wachtwoord"],
    "Nycklarna ligger i lådan": ["nycklar"],
    "Avaimet ovat toimistossa": ["toimisto"],
    "Defterler rafta duruyor": ["defter"],
    "A számlák a fiókban vannak": ["számla"],
    "Οι λογαριασμοί είναι έτοιμοι": ["λογαριασμός"],
    "المكتبات مغلقة اليوم": ["مكتبة"],
    "लड़कियाँ खेल रही हैं": ["लड़की"],
    "Rotate the Zugangsberechtigung with care": ["Berechtigung"],
}


@pytest.mark.parametrize("labelled", [NOTES, LANGUAGES, NOTES | LANGUAGES], ids=["english", "others", "mixed"])
async def test_each_form_finds_its_note_first(notes, labelled):
    await notes.add(*labelled)
    firsts = {query: (await notes.find(query))[:1] for queries in labelled.values() for query in queries}
    assert firsts == {query: [note] for note, queries in labelled.items() for query in queries}


async def test_the_word_itself_ranks_above_its_variants_and_all_are_found(notes):
    await notes.add("The auth server is slow", "Authentication needs a key", "Die Rechnung ist bezahlt und abgelegt")
    await notes.add("Die Rechnungen sind im Ordner")
    assert await notes.find("auth") == ["The auth server is slow", "Authentication needs a key"]
    assert await notes.find("Rechnung") == ["Die Rechnung ist bezahlt und abgelegt", "Die Rechnungen sind im Ordner"]


async def test_a_star_at_the_end_finds_every_completion(notes):
    words = ["post", "postfix", "postman", "postmortem", "poster", "postal", "postcode", "theme", "migrations"]
    await notes.add(*words, *(f"post {n}" for n in range(70)))
    assert set(words[:7]) < set(await notes.find("post*", limit=100))
    assert (await notes.find("the*"), await notes.find("migratio*")) == (["theme"], ["migrations"])


async def test_a_word_that_is_in_the_store_is_no_typo(notes):
    await notes.add("The royalty is due", "The loyalty card is new")
    assert await notes.find("loyalty") == ["The loyalty card is new"]


async def test_a_typo_is_mended_among_many_matches_of_the_other_words(notes):
    await notes.add("The kubernetes port is closed", *(f"Service {n} port is open" for n in range(300)))
    assert (await notes.find("kuberntes port"))[0] == "The kubernetes port is closed"


async def test_words_outside_the_filter_change_no_result(notes):
    await notes.add("The cluster runs Kubernetes", "Authentication is on", scope="mine")

    async def answers():
        return [
            await notes.service.recall(query, scope="mine", explain=True)
            for query in ("kuberntes", "auth", "authentic")
        ]

    before = await answers()
    assert all(reply["memories"] for reply in before)
    await notes.add(
        "kuberntes auth authentic", *(f"auth{letter}x kubernte{letter}" for letter in "abcdefgh"), scope="theirs"
    )
    assert await answers() == before


async def test_a_token_gets_typos_mended_from_its_own_memories_alone(notes):
    store = await notes.service.store()
    token, _ = await tokens.create(store, "ada", write=["team/*"])
    await notes.add("The cluster runs Kubernetes", scope="team/a")
    await notes.add("kuberntes", "Kubeflow is a secret", scope="private")
    for query in "kuberntes", "kube":
        found = (await token.view(notes.service).recall(query, scope="*"))["memories"]
        assert [each["content"] for each in found] == ["The cluster runs Kubernetes"]


async def test_initials_that_spell_a_word_by_chance_are_no_clear_match(notes):
    await notes.add("The job calls sts:AssumeRole", "The linter runs at noon")
    store, meaning = await notes.service.store(), notes.service.meaning
    [found] = await search(store, meaning, ["When does school term start?"], select(None), 10)
    assert found.confidence < WEAK
    assert await notes.find("How are rides assigned to neighbourhoods?") == []


async def test_a_match_by_initials_is_weak_unless_another_word_matches(notes):
    await notes.add("The DLQ is drained hourly", "Terraform state is in the bucket")
    queries = "dead letter queue", "TS", "dead letter queue drained hourly"
    firsts = [(await notes.service.recall(query))["memories"][0] for query in queries]
    assert [each.get("weak", False) for each in firsts] == [True, True, False]


async def test_a_numeronym_is_one_word(notes):
    await notes.add("The cluster runs Kubernetes", "Connections close after 30s", "There are 8 workers")
    [found] = (await notes.service.recall("k8s"))["memories"]
    assert (found["content"], "weak" in found) == ("The cluster runs Kubernetes", False)


async def test_stop_words_of_another_language_match_nothing_by_themselves(notes):
    await notes.add("Das Lager ist in Bremen", "Die Kantine ist um zwölf offen", "The code has the MIT licence")
    assert await notes.find("Wo ist das Lager?") == ["Das Lager ist in Bremen"]
    assert all(each["weak"] for each in (await notes.service.recall("Was ist das?"))["memories"])
    assert await notes.find("MIT") == ["The code has the MIT licence"]


@given(st.sampled_from(["kubernetes", "dashboard", "webhook", "terraform", "postmortem"]), st.data())
def test_any_one_edit_after_the_first_letter_is_recognised(word, data):
    at, letter = data.draw(st.integers(1, len(word) - 2)), data.draw(st.sampled_from("aqx"))
    head, tail = word[:at], word[at:]
    typo = data.draw(
        st.sampled_from(
            [head + tail[1:], head + letter + tail, head + letter + tail[1:], head + tail[1::-1] + tail[2:]]
        )
    )
    if (term := terms_of(typo)) != terms_of(word):
        found = variants.in_vocabulary(variants.Word(term, typo, False), {word[0]: [terms_of(word)]}, foreign=False)
        assert [each.text for each in found] == [terms_of(word)]


async def test_no_mix_of_odd_words_is_an_error(notes):
    rng = random.Random(0)
    pieces = [*"abkßİﬁﷺ½²ǅ图ก한яεمक_-*8", "\u0301", "\ufe70", "\uff9e", "auth", "SSO", "ist das", " ", " ", " ", "\n"]
    texts = ["x" + "".join(rng.choices(pieces, k=rng.randrange(1, 9))) for _ in range(500)]
    await notes.add(*texts[:60])
    for text in texts:
        assert set(await notes.find(text[1:].strip() or text)) <= set(texts[:60])
