"""Classes of words that ranking knows, as terms."""

from collections.abc import Sequence
from itertools import filterfalse

from hanzo_recall.model.terms import terms_of


def _terms(text: str) -> frozenset[str]:
    return frozenset(terms_of(text).split())


# Russian and Chinese, already as terms: making them would cost every start the patterns for other scripts.
_OTHER_STOP = """
    а бы был в вы где да для же за и из к как когд кто ли мы на не о он от по с то ты у что эт я
    的 了 是 吗 呢 在 我 你 他 她 什 么 什么 哪
"""

STOP = _terms(
    """
    a about after again all also am an and any anything are as at be because been before being between both but by can
    could did do does doing done during each for from had has have having he her here hers him his how i if in into is
    it its just many may me might more most much my no nor not of on or other our please say shall she should
    so some something such tell than that the their them then there these they this those through to too until up us
    very was we were what when where which while who whom whose why will with would you your
    """
) | frozenset(_OTHER_STOP.split())
"""Too common to search for, unless a query has nothing else."""

# German, French, Spanish, Portuguese, Italian, Dutch, the Nordic languages, Polish, Czech, Turkish, Indonesian, Finnish
# and Romanian. Several are English words or acronyms too, so it takes two to show that a text is not in English.
_FOREIGN_STOP = _terms(
    """
    der die das den dem des ein eine einen einer ist sind wird werden wurde und oder nicht mit von zu zum zur im auf
    fur bei aus wie wo wann warum wer welche welcher wir ich sie es sich auch dass hat haben kann bitte
    le la les un une du de et est sont dans pour sur avec que qui quoi quel quelle ou pas nous vous je ce cette au aux
    el los las una del en por para con se como cual donde cuando esta estan uma da dos em nao sao qual onde
    il lo gli della di che per non sono het een van op niet zijn voor wat waar hoe och att det som av pa inte og ikke
    nie na jak gdzie czy je jsou kde bir ve bu icin nedir nerede yang dan ini itu untuk apa ja ei mika missa si este
    """
)

WEEKDAYS = _terms("monday tuesday wednesday thursday friday saturday sunday mon tue wed thu fri")

CHANGE = _terms(
    """
    now instead replace switch move migrate longer anymore drop change raise lower bump upgrade revert again cancel
    retire increase reduce
    """
)
"""Words with which a note reports a change."""

INQUIRY = _terms("ask wonder talk discuss debate unsure unclear undecided")
"""Words with which a note reports that a subject came up, and not how it stands."""

ERROR = _terms("error err exception fail fatal panic uncaught")
"""Words that any error message has."""

RULE = _terms("never always must rule ask prefer want before without")
"""Words with which a note lays down how to work."""

TIME = _terms(
    """
    yesterday today tonight tomorrow ago recently last next week weekend month year
    monday tuesday wednesday thursday friday saturday sunday
    january february march april june july august september october november december
    """
)

NUMBER = _terms("two three four five six seven eight nine ten twelve twice dozen hundred thousand million")


def is_foreign(terms: str) -> bool:
    """Whether a text, given as its terms, opens in a language other than English."""
    return len(_FOREIGN_STOP.intersection(terms[:300].split())) > 1


def without_stop_words(terms: Sequence[str]) -> list[str]:
    kept = list(filterfalse(STOP.__contains__, terms))
    if len(foreign := _FOREIGN_STOP.intersection(kept)) > 1:
        return [term for term in kept if term not in foreign]
    return kept
