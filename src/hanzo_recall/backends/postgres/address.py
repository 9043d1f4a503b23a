"""Reading a connection URL as hosted services write it, for libpq or for another driver, into one for asyncpg.

asyncpg sends each option that it does not know to the server, as a setting. So the options that are meant for a
client are dealt with here.
"""

import os
import re
import ssl
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qsl, urlencode

from hanzo_recall.addresses import parse_address, public_address
from hanzo_recall.errors import ConfigError

URL = "backend_configs.postgres.url"

# These tune another driver's sockets, pool or cache, or only name the service. None bears on security.
_IGNORED = re.compile(
    "keepalives(_idle|_interval|_count)?|tcp_user_timeout|load_balance_hosts|fallback_application_name|sslcompression"
    "|sslsni|client_encoding|connection_limit|pool_timeout|socket_timeout|(prepared_)?statement_cache_size|schema"
    "|uselibpqcompat|supa|workaround"
)
# Options that asyncpg lacks, with the values that it can still honour. Dropping another would skip a check.
_LIMITED = {
    "channel_binding": ("disable", "prefer", "require"),
    "gssencmode": ("disable", "prefer"),
    "sslaccept": ("strict", "accept_invalid_certs"),
    "sslcertmode": ("allow",),
    **dict.fromkeys(("hostaddr", "require_auth", "requirepeer", "requiressl", "sslcrldir", "sslidentity"), ()),
}
_MODE_ALIASES = {"true": "require", "1": "require", "no-verify": "require", "false": "disable", "0": "disable"}


class Address(NamedTuple):
    dsn: str
    public: str
    """Without the login and the options."""
    connect_timeout: float | None
    pooled: bool
    """Whether the URL says that it leads to a pooler."""


def read_address(url: object) -> Address:
    # SQLAlchemy names its driver in the scheme.
    text = re.sub(r"^(postgres(ql)?)\+\w+://", r"\1://", url) if isinstance(url, str) else ""
    parts = parse_address(text, ("postgres", "postgresql"))
    # asyncpg ends the password at its first @.
    if not parts or parts.netloc.count("@") > 1:
        raise ConfigError(
            f"{URL} cannot be read. Write it like postgresql://user:password@host:5432/database,"
            " and percent-encode any @, /, ? or # in the password."
        )
    try:
        pairs = parse_qsl(parts.query, strict_parsing=True)
    except ValueError:
        raise ConfigError(f"{URL} has an option that is not valid. Write each like name=value, joined by &.") from None
    options = {name: value for name, value in pairs if not _IGNORED.fullmatch(name)}
    seconds, pooled = options.pop("connect_timeout", "0"), options.pop("pgbouncer", "") == "true"
    if not re.fullmatch(r"-?\d{1,9}", seconds):
        raise ConfigError(f"{URL} has an option that is not valid. Give connect_timeout in whole seconds.")
    _settle_tls(options)
    dsn = f"{text.partition('?')[0]}?{urlencode({'application_name': 'hanzo-recall'} | options)}"
    return Address(dsn, public_address(text), max(int(seconds), 0) or None, pooled)


def _settle_tls(options: dict[str, str]) -> None:
    """Rewrite the options on security into those that asyncpg has. Where it has no equal, check the server in full."""

    def given(name: str, variable: str) -> str:
        return options.get(name) or os.environ.get(variable, "")

    if mode := options.pop("sslmode", options.pop("ssl", "")):
        options["sslmode"] = _MODE_ALIASES.get(mode, mode)
    mode, root = given("sslmode", "PGSSLMODE"), given("sslrootcert", "PGSSLROOTCERT")
    binding = given("channel_binding", "PGCHANNELBINDING") == "require"
    must_verify = binding or root == "system" or options.get("sslaccept") == "strict"
    for name in _LIMITED.keys() & options.keys():
        if options.pop(name) not in _LIMITED[name]:
            raise ConfigError(
                f"{URL} sets {name} in a way that our driver cannot honour. Remove it, and use sslmode=verify-full to"
                " check the server."
            )
    if must_verify and mode == "disable":
        raise ConfigError(f"{URL} asks for a check of the server, but turns TLS off. Remove sslmode=disable.")
    # A service file may name the root certificate.
    has_root = root or given("service", "PGSERVICE") or Path("~/.postgresql/root.crt").expanduser().exists()
    if root == "system" or (not has_root and (must_verify or mode in ("verify-ca", "verify-full"))):
        # Anyone can get a certificate from a public authority, so with these roots the host's name must match too.
        options.update(sslmode="verify-full", sslrootcert=_public_roots())
    elif must_verify:
        options["sslmode"] = "verify-full"
    for name in "sslrootcert", "sslcert", "sslkey", "sslcrl":
        if name in options:
            options[name] = str(Path(options[name]).expanduser())
            if not os.access(options[name], os.R_OK):
                raise ConfigError(f"The {name} file that {URL} names cannot be read. Give its full path.")


def _public_roots() -> str:
    """OpenSSL's bundle, which SSL_CERT_FILE overrides. Python on Windows or a Mac often has none."""
    if bundle := ssl.get_default_verify_paths().cafile:
        return bundle
    import certifi

    return certifi.where()
