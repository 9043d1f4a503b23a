"""Whatever a file holds, a reader gives entries and problems, and only checked memories go on."""

import io
import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hanzo_recall.errors import InvalidInput
from hanzo_recall.model.caller import Caller
from hanzo_recall.model.packing import pack, unpack
from hanzo_recall.plugins import catalog
from hanzo_recall.transfer.drafting import Drafter, Options
from hanzo_recall.transfer.readers.native import LINES
from hanzo_recall.transfer.readers.outline import parts_of
from hanzo_recall.transfer.readers.streaming import json_items
from hanzo_recall.transfer.reading import GROUP, MALFORMED, Entry
from hanzo_recall.transfer.sources import Source
from hanzo_recall.transfer.splitting import pieces
from tests.transfer.stored import SAMPLES

READERS = [LINES, *(catalog.load(name, GROUP) for name in catalog.offered(GROUP))]
READERS.sort(key=lambda reader: reader.general)
SCRAPS = [*(bytes([c]) for c in b'"[]{},:\n\\\0\xff#'), b"null", b"1e999", b"\\ud800", b"---\n", b"```", b"[["]
VALUES = st.sampled_from([None, True, -1, 1e30, "", " ", "*", "\ud800", "x" * 600, [], [[1]], {}, {"a": None}])


def source_of(name, data):
    return Source(f"/{name}", len(data), 0, lambda: io.BytesIO(data))


def read(name, data):
    """Returns how many records were found. Each becomes a record that can be stored, or is refused."""
    source, count = source_of(name, data), 0
    reader = next((each for each in READERS if each.recognises(source)), LINES)
    drafter = Drafter(source, reader, Caller("global", (), {}), Options(), {"file": name, "import": "0"})
    for count, entry in enumerate(reader.read(source), 1):  # noqa: B007
        memories = []
        with suppress(*MALFORMED):
            memories = list(drafter.memories(entry)) if isinstance(entry, Entry) else []
        for memory in memories:
            whole = {"id": "x", "created_at": "2026-01-01T00:00:00+00:00", **memory}
            assert unpack(pack(whole)) == whole
    return count


@pytest.mark.parametrize("name", sorted(file.name for file in SAMPLES.iterdir()))
@settings(max_examples=40)
@given(st.lists(st.tuples(st.integers(0, 2_000), st.integers(0, 8), st.sampled_from(SCRAPS)), max_size=4))
def test_damaged_bytes(name, cuts):
    data = (SAMPLES / name).read_bytes()
    for at, length, scrap in cuts:
        at %= len(data)
        data = data[:at] + scrap + data[at + length :]
    # These two are reported for the file as a whole.
    with suppress(UnicodeError, InvalidInput):
        read(name, data)


@pytest.mark.parametrize("name", sorted(file.name for file in SAMPLES.glob("*.json")))
@settings(max_examples=40)
@given(st.lists(st.integers(0, 20), min_size=2, max_size=7), VALUES)
def test_a_value_of_the_wrong_kind(name, path, value):
    root = node = json.loads((SAMPLES / name).read_bytes())
    for step in path:
        if isinstance(node, dict | list) and node:
            parent, key = node, list(node if isinstance(node, dict) else range(len(node)))[step % len(node)]
            node = parent[key]
    parent[key] = value
    read(name, json.dumps(root).encode())


@settings(max_examples=40)
@given(st.lists(st.text('[]{}"\\😀ud8é', max_size=12), max_size=6), st.integers(0, 60))
def test_streamed_json_is_the_same_wherever_a_piece_ends(texts, shift):
    items = ["x" * (2**16 - shift), *([text, {text: text * 300}] for text in texts)]
    assert [item for _, item in json_items(source_of("a.json", json.dumps(items).encode()))] == items


@given(st.text("ab .\n。", max_size=200), st.integers(4, 30))
def test_pieces_fit_and_lose_only_white_space(text, size):
    cut = list(pieces(text, size))
    assert all(0 < len(piece) <= size for piece in cut)
    assert "".join("".join(cut).split()) == "".join(text.split())


@given(st.lists(st.sampled_from(["# @", "## @", "@", "", "```", "===", "---", "- [tip] @", "  @", "~~~ @"])))
def test_an_outline_loses_no_word(forms):
    text = "\n".join(form.replace("@", f"w{number}") for number, form in enumerate(forms))
    kept = " ".join(" ".join([*part.headings, part.text]) for part in parts_of(text))
    assert {word for word in text.split() if word[0] == "w"} <= set(kept.split())
