"""Showing addresses without the passwords that they may hold."""

import re


def public_address(url: str) -> str:
    """One address without its login and its query, also where a password holds a bare @, / or ?."""
    return re.sub(r"(?<=://).*@|\?.*", "", url, flags=re.DOTALL)


def without_logins(text: str) -> str:
    """Any text, such as another program's error, without the user and password of each address in it."""
    return re.sub(r"(?<=://)\S*@", "", text)
