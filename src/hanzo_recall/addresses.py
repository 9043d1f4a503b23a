"""Showing addresses without the passwords that they may hold."""

import re
from collections.abc import Collection
from urllib.parse import SplitResult, urlsplit


def public_address(url: str) -> str:
    """One address without its login and its query, also where a password holds a bare @, / or ?."""
    return re.sub(r"(?<=://).*@|^[^/]*@|\?.*", "", url, flags=re.DOTALL)


def parse_address(url: object, schemes: Collection[str]) -> SplitResult | None:
    """None if it is no address with one of these schemes, or if part of its password could pass for something else."""
    try:
        parts = urlsplit(url if isinstance(url, str) else "")
    except ValueError:
        return None
    # An @ after the host is the end of a password that holds a bare /, ? or #.
    return parts if parts.scheme in schemes and "@" not in parts.path + parts.query + parts.fragment else None


def without_logins(text: str) -> str:
    """Any text, such as another program's error, without the user and password of each address in it."""
    return re.sub(r"(?<=://)\S*@", "", text)
