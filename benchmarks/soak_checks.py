"""What must hold of every machine at the end of a soak."""

import re
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence

from benchmarks.soak_jobs import Machine, turn_text
from hanzo_recall import MemoryService
from hanzo_recall.backends.sqlite.recovery import damage
from hanzo_recall.model.history import earlier_versions
from hanzo_recall.model.memory import Memory
from hanzo_recall.model.packing import unpack
from hanzo_recall.model.record import Filter
from hanzo_recall.plugins.scanning import pages

Fault = tuple[str, str]
"""One of `KINDS`, and what has that fault."""

KINDS = ("lost", "doubled", "not in the index", "different between machines", "damaged")


async def faults(machines: Sequence[Machine], turns: int) -> AsyncIterator[Fault]:
    """The machines have synced, so each must hold what any of them acknowledged."""
    steps = [line.split() for machine in machines for line in machine.log.read_text().splitlines()]
    first = None
    for machine in machines:
        machine.enter()
        async with MemoryService() as service:
            store = await service.store()
            stored = {record.id: unpack(record) async for page in pages(store, Filter()) for record in page}
            by_word = defaultdict(list)
            for memory in stored.values():
                by_word[_word(memory)].append(memory)
            found = [*_lost_steps(steps, stored), *_lost_turns(turns, stored)]
            for word, memories in by_word.items():
                if memories[1:] or _repeats_a_step(memories[0]):
                    found.append(("doubled", word))
                elif [hit.id for hit in (await store.match([word], Filter(), 5)).hits] != [memories[0]["id"]]:
                    found.append(("not in the index", word))
        first = stored if first is None else first
        found += [("different between machines", key) for key in first | stored if first.get(key) != stored.get(key)]
        found += [("damaged", f"{file}: {what}") for file in machine.home.rglob("*.db") if (what := damage(file))]
        for kind, what in found:
            yield kind, f"{what} on {machine.home.name}"


def _word(memory: Memory) -> str:
    """The word that only this memory has."""
    return re.search(r"\w+x\d+", memory["content"])[0]


def _lost_steps(steps: list[list[str]], stored: dict[str, Memory]) -> list[Fault]:
    def is_kept(step: str, memory: Memory, word: str) -> bool:
        texts = [*(version["content"] for version in earlier_versions(memory)), memory["content"]]
        # A writer may have been killed between an edit and its line in the log.
        edited = texts == [f"draft {word}", f"final {word}"]
        saved = edited or texts == [f"draft {word}"]
        return {"saved": saved, "edited": edited, "forgotten": "forgotten_at" in memory}[step]

    return [
        ("lost", f"{step} {word}")
        for step, memory_id, word in steps
        if memory_id not in stored or not is_kept(step, stored[memory_id], word)
    ]


def _lost_turns(turns: int, stored: dict[str, Memory]) -> list[Fault]:
    texts = {memory["content"] for memory in stored.values()}
    wanted = ("User: {}\n\nAgent: {}".format(*turn_text(number)) for number in range(turns))
    return [("lost", f"turn {number}") for number, text in enumerate(wanted) if text not in texts]


def _repeats_a_step(memory: Memory) -> bool:
    """A turn that was captured while half written is rightly saved twice, with two texts."""
    steps = [(event["action"], event.get("set", {}).get("content")) for event in memory.get("events", ())]
    return len(set(steps)) < len(steps)
