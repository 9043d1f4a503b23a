"""Hiding keys, tokens and passwords in text that nobody wrote to be kept, such as a chat."""

import re
from functools import cache

MARK = "[redacted]"

_ISSUED = (
    r"sk-(?=[\w-]{0,80}[0-9A-Z])[\w-]{20,}",  # OpenAI, Anthropic and others
    r"[sr]k_(?:live|test)_\w{16,}|whsec_\w{24,}",  # Stripe
    r"gh[pousr]_\w{30,}|github_pat_\w{30,}|glpat-[\w-]{20,}",
    r"xox[abeprs]-[\w-]{10,}|xapp-\d[\w-]{10,}",  # Slack
    r"A[KS]IA[0-9A-Z]{16}\b",  # AWS
    r"AIza[\w-]{35,}|ya29\.[\w-]{20,}|GOCSPX-[\w-]{20,}",  # Google
    r"(?:hf|npm|gsk)_[0-9A-Za-z]{30,}|pypi-AgE[\w-]{30,}|xai-[0-9A-Za-z]{40,}",
    r"SG\.[\w-]{16,}+\.[\w-]{16,}",  # SendGrid
    r"eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*",  # JSON Web Tokens
)
_NAMES = ("key", "token", "secret", "password", "passwd", "passphrase")
# What stands for a secret in code is none: a call, an attribute, a variable or a type.
_CODE = r"[$<{%\[(*]|[A-Za-z_]{1,60}[(\[]|[a-z_]{1,60}\.[A-Za-z_]{1,60}\b|(?i:none|null|true|false|str|string)\b"
_SET_TO = r"""\\?["']?[ \t]{0,8}(?::=|=>|[:=])[ \t]{0,8}"""

# Each rule has the words of which one must be in the lower-cased text, which spares most texts the search.
# The group `kept` stays. No part of a pattern can scan the same long run twice, so the time is linear.
_RULES = (
    (
        ("private key",),
        r"(?P<kept>)-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
        r"(?:(?:\s|\\[nr])*+(?:(?:Proc-Type|DEK-Info|Version|Comment):.{0,80}|[\w+/=]{16,}+|[\w+/=]++(?=\s*+(?:\\n)?[-=])))*+"
        r"(?:(?:\s|\\[nr])*+-----END [A-Z ]{0,40}-----)?",
    ),
    (
        (
            "sk-",
            "_",
            "glpat-",
            "xox",
            "xapp-",
            "akia",
            "asia",
            "aiza",
            "ya29.",
            "gocspx",
            "pypi-",
            "xai-",
            "sg.",
            "eyj",
        ),
        rf"(?P<kept>)(?:(?<![\w-])|(?<=\\n))(?:{'|'.join(_ISSUED)})",
    ),
    (("://",), r"(?P<kept>://[^\s/:@]{0,200}+:)(?![$<{])[^\s/]{1,200}(?=@)"),
    (("hooks",), r"(?P<kept>hooks\.slack\.com/services/|discord\.com/api/webhooks/)[\w/-]{20,}"),
    (("bearer",), r"(?P<kept>(?i:bearer) {1,8})(?=[\w.~+/-]{0,60}\d|[\w.~+/-]{32})[\w.~+/=-]{12,}"),
    (("authorization",), rf"(?P<kept>(?i:authorization{_SET_TO}[\"']?(?:basic|token)) )[\w+/=-]{{8,}}"),
    (
        ("pass", "secret"),
        rf"(?P<kept>(?i:password|passwd|passphrase|secret){_SET_TO}(?P<quote>[\"'])?)(?!{_CODE})"
        r"""(?(quote)[^"'\n]{4,200}+(?=["'])|(?:(?<==)|(?=[^\s"']{0,40}[\d!@#%^*]))[^\s"',;&=]{4,}+)""",
    ),
    (
        _NAMES,
        r"(?P<kept>(?i:(?:(?:api|access|secret|private|auth|account|signing|encryption)[ _-]?key|(?-i:_KEY)"
        rf"|{'|'.join(_NAMES[1:])})"
        rf"(?:{_SET_TO}| is ))\\?[\"'`]?)(?!{_CODE})"
        r"(?=[\w+/=.~!@#-]{0,60}\d|[\w+/=-]{32})[\w+/=.~!@#-]{7,}[\w+/=!]",
    ),
)


def redact(text: str) -> str:
    """The text with each secret that it can recognise replaced by a mark."""
    lowered = text.lower()
    for words, pattern in _RULES:
        for word in words:
            if word in lowered:
                text = _compiled(pattern).sub(rf"\g<kept>{MARK}", text)
                break
    return text


_compiled = cache(re.compile)
