import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hanzo_recall.model import history, packing, times
from hanzo_recall.model.terms import PAST, terms_of


def marks(content, **fields):
    terms = packing.searchable({"content": content, **fields}).split()
    return {term for term in terms if term.startswith(packing.MARK)} - {packing.BRIEF}


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Running", "runs"),
        ("bought", "buying"),
        ("children", "child's"),
        ("repos", "Repository"),
        ("Café", "CAFE"),
        ("cafe\u0301", "café"),
        ("Straße", "STRASSE"),
        ("Łódź", "lodz"),
        ("ＡＢＣ", "abc"),
        ("библиотеке", "Библиотека"),
        ("ёлка", "елки"),
        ("Ada’s", "Ada"),
        ("get_user_by_id", "getUserById"),
        ("src\\app.py", "src/app.py"),
        ("Deploys,", "(deploys)"),
    ],
)
def test_spellings_of_one_word_agree(one, other):
    assert terms_of(one) == terms_of(other) != ""


@pytest.mark.parametrize(
    ("identifier", "expected"),
    [
        ("getUserById", "getuserbyid get user by id"),
        ("ZX-4417", "zx-4417 zx 4417"),
        ("src/app.py", "src/app.py app.py src app py"),
        ("c++", "c++ c"),
        ("C#", "c# c"),
    ],
)
def test_an_identifier_is_kept_whole_and_by_its_parts(identifier, expected):
    assert terms_of(identifier) == expected


@given(st.text() | st.text("aZé9 _-./\\:@'+#!~?\0图ก한я"))
def test_any_text_gives_terms_that_every_backend_can_hold(text):
    terms = terms_of(text)
    assert terms == " ".join(terms.split())
    for term in terms.split():
        assert len(PAST + term) <= 80
        assert "\0" not in term
        assert not term.startswith((PAST, packing.MARK))


def test_combining_marks_are_normalised_in_short_runs(monkeypatch):
    """The standard library takes quadratic time over one long run."""
    lengths, normalize = [], unicodedata.normalize
    monkeypatch.setattr(unicodedata, "normalize", lambda form, text: lengths.append(len(text)) or normalize(form, text))
    assert terms_of("e" + "\u0301\u0316" * 5_000) == "e"
    assert 0 < max(lengths) <= 256


def test_a_huge_word_is_cut():
    assert max(map(len, terms_of("a" * 50_000 + " " + "a-b_" * 10_000).split())) <= 80


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("It broke. Did you restart it?", {packing.ASKS}),
        ("Did it break? No.", set()),
        ("see https://example.com/a?b", set()),
        ("你重启了吗？", {packing.ASKS}),
        ("We moved to Lisbon", {packing.NAMES}),
        ("We moved. It was far, and I slept", set()),
        ("!pinned !asks", set()),
    ],
)
def test_marks(content, expected):
    assert marks(content) == expected


def test_the_words_of_a_record_leave_out_its_marks_and_its_past():
    old = {"id": "1", "scope": "a", "created_at": times.to_text(0), "content": "old port", "tags": ["draft"]}
    new = history.revise(old, {"content": "new port", "tags": ["ops"], "pinned": True}, at=times.to_text(7))
    terms = packing.searchable(new)
    assert terms == "new port !pinned !brief !restated:7 op ~draft ~old"
    assert packing.words_of(terms) == "new port"
