"""The knowledge graph of the MCP reference server. Each entity is a thread: itself, then what is known of it."""

from collections import defaultdict
from itertools import chain
from typing import Any

from hanzo_recall.model import limits
from hanzo_recall.transfer.readers.streaming import Records, has_keys, json_items, json_lines
from hanzo_recall.transfer.readers.values import tags_of
from hanzo_recall.transfer.reading import Entries, Entry, Problem, Reader, each
from hanzo_recall.transfer.sources import Source


def _recognises(source: Source) -> bool:
    shapes = ("name", "entityType"), ("name", "observations"), ("from", "relationType"), ("entities.item.entityType",)
    return any(has_keys(source, *(at + key for key in keys)) for keys in shapes for at in ("", "item."))


def _records(source: Source) -> Records:
    if has_keys(source, "entities"):
        return chain(json_items(source, "entities", "entity"), json_items(source, "relations", "relation"))
    return json_items(source) if source.head.startswith("[") else json_lines(source)


def _read(source: Source) -> Entries:
    links = defaultdict(list)
    for _, record in _records(source):
        if isinstance(record, dict) and all(type(record.get(key)) is str for key in ("from", "to", "relationType")):
            links[record["from"]].append((record["relationType"], record["to"]))

    def convert(place: str, record: dict[str, Any]) -> Entries:
        relation = "relationType" in record or record.get("type") == "relation"
        name = record["from" if relation else "name"].strip()
        fields = {"scope": "global", "thread": name[: limits.NAME_CHARS], "metadata": {"entity": name}}
        if relation:
            content = " ".join([name, record["relationType"].replace("_", " "), record["to"]])
            yield Entry(place, {**fields, "content": content})
            return
        kind, observations = record.get("entityType"), record.get("observations") or []
        fields["tags"] = tags_of([kind])
        yield Entry(place, {**fields, "content": f"{name} ({kind})" if kind else name}, names=[name], links=links[name])
        for text in observations if isinstance(observations, list) else [observations]:
            if not isinstance(text, str):
                yield Problem(place, "has an observation that is not text.")
            elif text.strip():
                yield Entry(place, {**fields, "content": f"{name}: {text}"})

    return each(_records(source), convert)


READER = Reader("MCP reference server graph", _recognises, _read, document=True)
