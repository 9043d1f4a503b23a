"""Classes of words that ranking knows, as terms. In other languages, idf alone finds the words that matter."""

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
    it its just many may me mention might more most much my no nor not of on or other our please say shall she should
    so some something such tell than that the their them then there these they this those through to too until up us
    very was we were what when where which while who whom whose why will with would you your
    """
) | frozenset(_OTHER_STOP.split())
"""Too common to search for, unless a query has nothing else."""

TIME = _terms(
    """
    yesterday today tonight tomorrow ago recently last next week weekend month year
    monday tuesday wednesday thursday friday saturday sunday
    january february march april june july august september october november december
    """
)

NUMBER = _terms("two three four five six seven eight nine ten twelve twice dozen hundred thousand million")
