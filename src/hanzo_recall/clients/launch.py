"""The command that a client's config uses to start this program. It works from any folder and with any PATH."""

import json
import os
import shutil
import sys
from importlib import metadata
from pathlib import Path

from hanzo_recall.errors import ConfigError
from hanzo_recall.plugins import installing


def lasting_command() -> list[str]:
    # uvx's environments are in uv's cache, which marks itself with this file and may be cleared at any time.
    if any((folder / "CACHEDIR.TAG").exists() for folder in Path(sys.prefix).parents):
        return _through_uv()
    # -P keeps the client's working directory, which may be anyone's repository, off the import path.
    return [sys.executable, "-P", "-m", "hanzo_recall"]


def _through_uv() -> list[str]:
    package = metadata.distribution(installing.DISTRIBUTION)
    origin = json.loads(package.read_text("direct_url.json") or "{}")
    uv = shutil.which(os.environ.get("UV", "uv"))
    if not uv or "url" not in origin:
        raise ConfigError("This copy is temporary. Run `uv tool install .` in a clone, and connect from that.")
    source = origin["url"]
    if vcs := origin.get("vcs_info"):
        source = f"{vcs['vcs']}+{source}@{vcs['commit_id']}"
    extras = [extra for extra in package.metadata.get_all("Provides-Extra", []) if installing.present(extra)]
    named = f"{package.name}[{','.join(extras)}]" if extras else package.name
    python = str(Path(sys.executable).resolve())
    return [uv, "tool", "run", "--python", python, "--from", f"{named} @ {source}", package.name]
