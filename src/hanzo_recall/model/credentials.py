"""Finding keys, tokens and passwords in text, and replacing them with a mark.

There are two strengths. Unmistakable forms (a known prefix, a private key, a password in an address) are replaced in
anything saved. Text that is `captured`, which includes imports, also loses values whose name or option suggests one.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import cache, lru_cache
from typing import Any

from hanzo_recall.errors import InvalidInput
from hanzo_recall.model import credential_forms as forms

MARK = "[redacted]"
FIELDS = ("content", "tags", "metadata", "thread")
"""The fields of a memory that are redacted."""

Span = tuple[int, int]

_compiled = cache(re.compile)
# For `bytes.translate`: each character that a token may hold becomes "x", and any other a space.
_TOKEN_CHARS = bytes(120 if chr(code).isalnum() or chr(code) in "_-.~+/=%:!" else 32 for code in range(256))
_SHORTEST_TOKEN = b"x" * 20
_HINTS = ("bearer", "authorization", *forms.COMMANDS, *forms.NAME_WORDS)


def holds_credential(value: object) -> bool:
    """Whether a text, or any text in a JSON value, holds a credential in an unmistakable form."""
    return bool(redact_value(value) != value)


def redact(text: str, *, captured: bool = False) -> str:
    """The text with `MARK` in place of each credential."""
    if not (spans := [*_unmistakable(text), *(_suggested(text) if captured else ())]):
        return text
    kept: list[str] = []
    done = 0
    for start, end in sorted(spans):
        if start >= done:
            kept += text[done:start], MARK
        done = max(done, end)
    return "".join(kept) + text[done:]


def redacted_fields(fields: Mapping[str, Any], *, captured: bool = False) -> dict[str, Any]:
    """The new values of those of a memory's `FIELDS` that hold a credential."""
    # Two keys with their credentials replaced could become one, and the second memory would overwrite the first.
    if fields.get("key") and holds_credential(fields["key"]):
        raise InvalidInput("key: holds a credential. Name the memory in another way.")
    # The same goes for scopes. That of a project is not the caller's choice.
    if not (scope := fields.get("scope") or "").startswith("project/") and holds_credential(scope):
        raise InvalidInput("scope: holds a credential. Name the scope in another way.")
    redacted = {name: redact_value(fields[name], captured=captured) for name in FIELDS if fields.get(name)}
    return {name: value for name, value in redacted.items() if value != fields[name]}


def redact_value(value: Any, *, captured: bool = False, name: str = "") -> Any:
    """A JSON value with every text in it redacted. `name` is the key under which it stands."""
    if isinstance(value, dict):
        return {redact_value(key): redact_value(item, captured=captured, name=str(key)) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(redact_value(item, captured=captured, name=name) for item in value)
    if captured and name and type(value) in (str, int) and _fits_name(_kind_of(name), str(value), literal=True):
        return MARK
    if not isinstance(value, str):
        return value
    return (_redact_repeated if len(value) < 200 else redact)(value, captured=captured)


# An import has the same tags, keys, thread and title in memory after memory.
_redact_repeated = lru_cache(maxsize=512)(redact)


def _unmistakable(text: str) -> Iterator[Span]:
    """Each search is behind a much cheaper test, so ordinary text compiles and runs no pattern."""
    for start, end in _long_words(text):
        if text[start:end].strip("0123456789abcdef-.:") and _looks_generated(text[start:end]):
            matches = _compiled(forms.TOKEN, re.ASCII).finditer(text, start, end)
            yield from (match.span("secret") for match in matches if _is_token(match["secret"]))
    if "PRIVATE KEY" in text:
        yield from _spans(forms.PRIVATE_KEY, text, lambda key: _looks_generated(key) and "XXXXXXXX" not in key)
        yield from _spans(forms.WHOLE_PRIVATE_KEY, text, _has_line_of_base64)
    if "Private-Lines" in text:
        yield from _spans(forms.PUTTY_KEY, text, _is_token)
    if "AccountKey=" in text or "SharedAccessKey=" in text:
        yield from _spans(forms.AZURE_KEY, text, _is_token)
    if "hook" in text and ".com/" in text:
        yield from _spans(forms.WEBHOOK, text, _is_token)
    if "://" in text and "@" in text:
        yield from _spans(forms.ADDRESS_PASSWORD, text, _is_password)
        yield from _spans(forms.ADDRESS_BASE64, text, lambda value: _is_random(value) and _is_password(value))
    if "://" in text and ("assword=" in text or "pwd=" in text.lower()):
        yield from _spans(forms.QUERY_PASSWORD, text, _is_password)


def _suggested(text: str) -> Iterator[Span]:
    # Unlike `str.lower`, this keeps every character in its position.
    lowered = text.encode("ascii", "replace").lower().decode()
    for start, end in _long_words(text):
        matches = _compiled(forms.UNKNOWN_TOKEN, re.ASCII).finditer(text, start, end)
        yield from (match.span() for match in matches if _is_random_key(match[0]))
        matches = _compiled(forms.JOINED, re.ASCII).finditer(text, start, end)
        yield from (match.span("secret") for match in matches if _is_key(match["secret"]))
    for word in filter(text.lower().__contains__, forms.FOREIGN_PASSWORDS):
        names = _compiled(word, re.IGNORECASE).finditer(text)
        yield from filter(None, (_later(text, "password", name.end()) for name in names))
    if "|" in text and "---" in text:
        yield from _in_tables(text)
    present = [word for word in _HINTS if word in lowered]
    if "bearer" in present or "authorization" in present:
        yield from _spans(forms.AUTHORIZATION, text, lambda value: _is_random(value) and _is_password(value))
    for word in present:
        if word in forms.COMMANDS:
            yield from _spans(forms.COMMANDS[word], text, _is_password)
        elif word in forms.NAME_WORDS:
            yield from _named(text, lowered, word)


def _named(text: str, lowered: str, word: str) -> Iterator[Span]:
    """The credentials that follow the names which hold `word`."""
    end = 0
    while (at := lowered.find(word, end)) >= 0:
        end = at + len(_match(r"[\w-]*", text, at))
        backwards = text[max(0, at - 40) : at][::-1]
        name = text[at - len(_match(r"[\w.-]*", backwards)) : end]
        if name.lower() == "key":  # The word before it decides, as in "API key" and "cache key".
            phrase = f"{_match(r' [A-Za-z]+', backwards)[::-1]}{name}"
            name = phrase if _kind_of(phrase) != "possible" else name
        if not (kind := _kind_of(name[-100:])):
            continue
        span = _assigned(text, name, kind, end) or _later(text, kind, end) or _nearby(text, end)
        if not span and word in ("pass", "secret") and kind == "possible":  # Such as PASSWORD_ADMIN
            span = _later(text, "password", end)
        if span:
            yield span
            end = span[1]


def _in_tables(text: str) -> Iterator[Span]:
    """The cells of a Markdown table whose column is named for a credential."""
    for table in _compiled(forms.TABLE).finditer(text):
        kinds = [_kind_of(name[-100:]) for name in table["header"].split("|")]
        for row in _compiled(r".+").finditer(text, *table.span("rows")) if any(kinds) else ():
            start = row.start()
            for kind, cell in zip(kinds, row[0].split("|"), strict=False):
                if _fits_name(kind, value := cell.strip(" `*\r"), literal=False):
                    yield start + cell.index(value), start + cell.index(value) + len(value)
                start += len(cell) + 1


def _long_words(text: str) -> Iterator[Span]:
    shape = text.encode("ascii", "replace").translate(_TOKEN_CHARS) + b" "
    end = 0
    while (start := shape.find(_SHORTEST_TOKEN, end)) >= 0:
        end = shape.index(b" ", start)
        yield start, end


def _spans(pattern: str, text: str, is_secret: Callable[[str], bool]) -> Iterator[Span]:
    for match in _compiled(pattern).finditer(text):
        if is_secret(match["secret"]) and not _is_loopback(match.groupdict().get("host") or ""):
            yield match.span("secret")


def _assigned(text: str, name: str, kind: str, position: int) -> Span | None:
    """The place of the value that follows a name, if it is a credential."""
    if not (match := _compiled(forms.ASSIGNMENT).match(text, position)):
        return None
    link, value, start = match["link"], match["secret"], match.start("secret")
    if match["quote"]:
        literal = bool(_compiled("[:=：]| is ").search(link)) or (link.isspace() and "`" not in match["quote"])
        literal |= name.startswith("-")
        if "`" in match["quote"] and _compiled(forms.CODE).match(value):
            return None
    else:
        # Leave out what ends the value: the next parameter, a closing tag or punctuation.
        value = _compiled(r"[&;,][\w ]+=|</|\*\*$").split(value)[0].rstrip(".,;:)]}>")
        variable = link == "=" and name.isupper() and bool(_compiled(r"[\w.]+\d\W?").fullmatch(value))
        if _compiled(forms.CODE).match(value) and not (variable or any(map(_is_long_and_random, value.split(".")))):
            return None
        rest = text[start + len(value) : start + len(value) + 2]
        # A plain word is a password in a shell or a settings file, but a variable in code.
        shell = link == "=" and not rest.startswith((",", ")")) and (name.isupper() or "_" not in value)
        shell &= not (value.islower() and value.endswith(name))
        setting = ":" in link and value.replace("-", "").isalpha() and rest.lstrip(".")[:1] in "\r\n"
        literal = shell or setting or link == ">" or (name.startswith("--") and not value.islower())
    if "," in link and kind in ("possible", "vague") and not name.isupper():
        return None
    in_prose = link.isspace() and not (literal or name.isupper() or name.startswith(("-", "require")))
    if (in_prose and kind != "vague") or f"{name}{link}".lower() == "key=":
        kind = "possible"
    # People choose some secrets as they do passwords, so these need no digit.
    chosen = name.lower().endswith(("_secret", "pwd")) or (link == "=" and name.isupper())
    if kind == "secret" and literal and chosen and _compiled(r"[A-Za-z-]{8,}").fullmatch(value):
        kind = "password"
    return (start, start + len(value)) if _fits_name(kind, value, literal=literal) else None


def _later(text: str, kind: str, position: int) -> Span | None:
    if not (match := _compiled(forms.LATER).match(text, position)):
        return None
    value, start = match["secret"].rstrip(".,;:)]}*"), match.start("secret")
    if kind == "password":
        chosen = _compiled(r"(?=.*[a-z])(?=.*\d)[\w!@#$%^&*+?-]+").fullmatch(value)
        found = chosen and "_" not in value and _fits_name(kind, value, literal=False)
    else:
        found = _is_key(value) and not (kind == "vague" and _compiled(forms.HASH_OR_UUID).fullmatch(value))
    return (start, start + len(value)) if found else None


def _nearby(text: str, position: int) -> Span | None:
    if not (match := _compiled(forms.NEARBY).match(text, position)):
        return None
    value = match["secret"]
    unbroken = value.isalnum() and _is_key(value) and not _compiled(forms.HASH_OR_UUID).fullmatch(value)
    return match.span("secret") if unbroken or _is_random_key(value) else None


@lru_cache(maxsize=1024)
def _kind_of(name: str) -> str:
    """What a name suggests: a "password", a "secret", a "possible" or "vague" one, or nothing."""
    words = "_".join(_pieces(name)).lower()
    if _compiled(forms.HARMLESS_NAME).search(words):
        return "secret" if words == "pwd" else ""
    kinds = {
        "password": forms.PASSWORD_NAME,
        "secret": forms.SECRET_NAME,
        "possible": forms.POSSIBLE_NAME,
        "vague": forms.VAGUE_NAME,
    }
    kind = next((kind for kind, pattern in kinds.items() if _compiled(pattern).search(words)), "")
    return "secret" if words == "pass" else kind


def _fits_name(kind: str, value: str, *, literal: bool) -> bool:
    """The less a name says, the more its value must look like a credential. A `literal` cannot be code or prose."""
    if not kind or len(value) < 4 or not _is_password(value) or _compiled(forms.TECHNICAL).fullmatch(value):
        return False
    if " " in value:
        return kind == "password" and literal and bool(_compiled(r"[a-z]+(?: [a-z]+){1,5}").fullmatch(value))
    mixed = bool(_compiled(r"\d").search(value) and _compiled("[A-Za-z]").search(value))
    if kind == "password":
        unlike_a_word = mixed or value.isdigit() or _compiled(r"\w[!@#$%^&*]").search(value) or _is_random(value, 10)
        return literal or (len(value) >= 6 and bool(unlike_a_word))
    if not value.isascii() or _compiled(r"[a-z]+://|[~.]{0,2}/[a-z.]+/").match(value):
        return False
    if kind == "secret":
        type_name = _compiled(r"(?:[A-Z][a-z]+\d*)+(?:Key|Token|Secret)").fullmatch(value)
        return not type_name and ((mixed and len(value) >= 8) or _is_random(value, 16))
    if not mixed or not _compiled(r"[\w+/=.~:%-]+").fullmatch(value):
        return False
    if kind == "possible":
        return _is_random(value, 14) or _is_key(value) or bool(_compiled(r"[0-9a-z]{16}|[0-9A-Z]{16}").search(value))
    return (_is_random(value, 20) or _is_key(value)) and not _compiled(forms.HASH_OR_UUID).fullmatch(value)


def _is_password(value: str) -> bool:
    return not _compiled(forms.PLACEHOLDER, re.IGNORECASE).search(value)


def _is_token(value: str) -> bool:
    """What has a token's prefix may still be a placeholder, or a name made of words."""
    stand_in = _compiled(r"(?i)x{6}|0{12}$|(?<![a-z])your|example|placeholder|redacted").search(value)
    return not stand_in and _looks_generated(value)


def _has_line_of_base64(text: str) -> bool:
    return any(map(_is_random_key, _compiled(r"[0-9A-Za-z+/]{40,}").findall(text)))


def _is_long_and_random(value: str) -> bool:
    return value.replace("-", "").replace("_", "").isalnum() and _is_random(value, 20)


def _is_key(value: str) -> bool:
    """A UUID, or a long stretch of letters and digits that is not made of words."""
    if _compiled(forms.UUID).fullmatch(value):
        return True
    if not _compiled(r"(?!sha\d|0x)(?=.*[A-Za-z])(?=.*?[0-9A-Za-z]{16})[\w+/=-]+(?<!Key)").fullmatch(value):
        return False
    words = _compiled("[A-Z][a-z]{3,}").findall(value)
    return sum(map(str.isdigit, value)) >= 3 and len(words) <= len(value) / 20 and _is_token(value)


def _is_random_key(value: str) -> bool:
    """Random text with digits, capitals and small letters, which no hash in hexadecimal and no UUID has."""
    if not _compiled(r"(?!sha\d)(?=.*[a-z])(?=.*[A-Z])(?=.*\d)[\w+/=.-]{24,}").fullmatch(value):
        return False
    return 2.7 * len(_pieces(value)) > len(value) and _is_token(value)


def _looks_generated(text: str) -> bool:
    """Whether it has a stretch that is not a word: one with a digit, with capitals inside it, or very long."""
    stretches = _compiled(r"[0-9A-Za-z]{8,}").findall(text)
    return any(len(each) >= 20 or not each.isalpha() or _is_random(each) for each in stretches)


def _is_random(value: str, shortest: int = 8) -> bool:
    """Random text changes between digits, capitals and small letters much more often than words do."""
    lengths = [len(piece) for piece in _pieces(value)]
    return sum(lengths) >= shortest and (sum(lengths) < 3.4 * len(lengths) or max(lengths) >= 16)


def _pieces(text: str) -> list[str]:
    return _compiled(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+").findall(text)


def _is_loopback(host: str) -> bool:
    return bool(_compiled(r"(?i)(?:(?:[\w.-]+\.)?localhost|127(?:\.\d+){3}|0\.0\.0\.0|\[::1\])\.?").fullmatch(host))


def _match(pattern: str, text: str, position: int = 0) -> str:
    match = _compiled(pattern, re.ASCII).match(text, position)
    return match[0] if match else ""
