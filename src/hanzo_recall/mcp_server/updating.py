"""`update` over MCP, where an empty value changes nothing and `clear` names the fields to empty."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from hanzo_recall.errors import InvalidInput
from hanzo_recall.mcp_server.arguments import is_empty, without_empty
from hanzo_recall.model.fields import split_commas
from hanzo_recall.service import MemoryService
from hanzo_recall.service.operation import check

EMPTY_VALUES: dict[str, Any] = {
    "tags": [],
    "metadata": {},
    "thread": "",
    "expires_at": "",
    "pinned": False,
    "links": [],
}
"""The fields that `clear` may name, each with the value that empties it."""

CLEAR_SCHEMA = {"type": "array", "items": {"type": "string", "enum": list(EMPTY_VALUES)}}


class Update(NamedTuple):
    arguments: dict[str, Any]
    """Checked arguments for `MemoryService.update`."""
    ignored: list[str]
    """The fields that came with an empty value and are not in `clear`."""

    @classmethod
    def parse(cls, sent: Mapping[str, Any]) -> "Update":
        given = without_empty(sent)
        named = split_commas(given.pop("clear", []))
        clear = {str(name).strip() for name in (named if isinstance(named, list) else [named])} - {""}
        if not clear.issubset(EMPTY_VALUES):
            raise InvalidInput(f"clear: give a list of any of {', '.join(EMPTY_VALUES)}.")
        if both := sorted(clear.intersection(given)):
            raise InvalidInput(f"{both[0]} has a new value and is also in clear. Leave out one of the two.")
        ignored = [name for name in EMPTY_VALUES if sent.get(name) is not None and is_empty(name, sent[name])]
        ignored = [name for name in ignored if name not in clear]
        arguments = check(MemoryService.update, given | {name: EMPTY_VALUES[name] for name in clear})
        if not clear and given.keys() <= {"id", "if_version"}:
            advice = _advice(ignored) if ignored else "Give the new content or another field, or clear."
            raise InvalidInput(f"There is nothing to change. {advice}")
        return cls(arguments, ignored)

    async def run(self, service: MemoryService) -> dict[str, Any]:
        """The updated memory, with a notice of each ignored value that would have changed it."""
        reply: dict[str, Any] = dict(await service.update(**self.arguments))
        own = reply | {"links": [link for link in reply["links"] if "direction" not in link]}
        if kept := [name for name in self.ignored if own.get(name)]:
            reply["notices"] = [*reply.get("notices", ()), f"Memory {reply['id']}: {_advice(kept)}"]
        return reply


def _advice(names: list[str]) -> str:
    return f"Empty values were ignored for {', '.join(names)}. To empty a field on purpose, name it in clear."
