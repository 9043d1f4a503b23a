"""Keeping what we recalled out of what we capture, also where the agent repeats it."""

import re
from collections.abc import Iterable
from contextlib import suppress
from json import loads

from hanzo_recall.model import labels

_OUR_OUTPUT = re.compile(r'stored-memories|"memories": ?\[')
_CONTENT = re.compile(r'"content": ?("(?:[^"\\]|\\.)*+")')
_QUOTED_LINE = re.compile(
    r'^\W{0,4}\{"id": ?"\w+",.*"content":.*$|^[\d,]+ more are not shown; recall .*$', re.MULTILINE
)
_SENTENCE = re.compile(r"(?:[^.!?。\n]|[.!?](?=\S))++[.!?。]? ?")
# Chinese and Japanese have no spaces, so each of their characters counts as a word.
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+")
_FEWEST_WORDS, _MOST_WORDS = 4, 60


class Recalled:
    """The sentences that a session was given, as digests, so that a hook's state holds no memory's text."""

    def __init__(self, digests: Iterable[str] = ()) -> None:
        self.digests = dict.fromkeys(digests)

    def collect(self, text: str) -> None:
        """Add the sentences of the memories in a text, if this is a hook's context or a reply of `recall`."""
        for content in _CONTENT.findall(text) if _OUR_OUTPUT.search(text) else ():
            with suppress(ValueError):
                for sentence in _SENTENCE.findall(re.sub(r"(?m)^(?:User|Agent): ", "", loads(content))):
                    if len(words := _words(sentence)) >= _FEWEST_WORDS:
                        self.digests[labels.digest(*words)] = None

    def removed_from(self, text: str) -> str:
        text = _QUOTED_LINE.sub("", text)
        return _SENTENCE.sub(lambda found: "" if self._repeats(found[0]) else found[0], text) if self.digests else text

    def _repeats(self, sentence: str) -> bool:
        """It may open with words of the agent's own, such as "My notes say that"."""
        words = _words(sentence)
        return any(labels.digest(*words[at:]) in self.digests for at in range(len(words) - _FEWEST_WORDS + 1))


def _words(sentence: str) -> list[str]:
    return _WORD.findall(sentence.casefold())[-_MOST_WORDS:]
