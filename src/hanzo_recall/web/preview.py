"""The briefing as an operation, so that a person can see what an agent is told."""

from hanzo_recall.model.fields import Scope
from hanzo_recall.model.results import Result
from hanzo_recall.service import MemoryService
from hanzo_recall.service.briefing import briefing as briefing_text
from hanzo_recall.service.operation import operation


class BriefingResult(Result):
    text: str


@operation
async def briefing(service: MemoryService, *, scope: Scope | None = None) -> BriefingResult:
    """What an agent is told when its session starts, in the project `scope` or else in the caller's usual scopes."""
    return {"text": await briefing_text(service, scope)}
