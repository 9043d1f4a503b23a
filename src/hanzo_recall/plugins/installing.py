"""Adding an extra to a running installation.

Each extra goes to a folder of its own under `~/.hanzo/packages`, behind the environment on the import
path. So the environment stays as it is, and the extra outlives `uv tool upgrade` and `pipx reinstall`.
"""

import importlib
import os
import re
import shlex
import sys
from importlib import metadata
from pathlib import Path

from hanzo_recall.addresses import without_logins
from hanzo_recall.errors import MissingDependency
from hanzo_recall.model.paths import data_folder

DISTRIBUTION = "hanzo-recall"

_TIME_LIMIT = 1_800


def requirements(extra: str) -> list[str]:
    """The packages that one of our extras adds; none for any other name."""
    lines = (line.partition(";") for line in metadata.requires(DISTRIBUTION) or ())
    return [name.strip() for name, _, marker in lines if f"'{extra}'" in marker.replace('"', "'")]


def uv_command(extra: str) -> str:
    """The command that installs an extra into this environment."""
    return shlex.join(["uv", "pip", "install", "--python", sys.executable, *requirements(extra)])


def hint(extra: str) -> str:
    if not requirements(extra):
        return "Install the packages that it needs."
    return f"Run `hanzo-recall enable {extra} --install`, or `{uv_command(extra)}`."


def refresh() -> None:
    """Make importable whatever has been installed since this process started."""
    for folder in _extras(_packages()):
        if str(folder) not in sys.path:
            sys.path.append(str(folder))
    importlib.invalidate_caches()


def left_behind() -> list[str]:
    """Extras that were installed for another version of Python, and that this one lacks."""
    refresh()
    names = {folder.name for version in _extras(_packages().parent) for folder in _extras(version)}
    return sorted(name for name in names if not present(name))


def install(extra: str) -> None:
    """Install an extra's packages, unless they are there. No installed package changes its version."""
    import shutil
    import tempfile

    from filelock import FileLock

    if not requirements(extra):
        raise MissingDependency(f"{extra!r} is not an extra of {DISTRIBUTION}. Install its own package instead.")
    data_folder().mkdir(mode=0o700, exist_ok=True)
    _packages().mkdir(parents=True, exist_ok=True)
    with FileLock(_packages() / ".lock"), tempfile.TemporaryDirectory(prefix=".", dir=_packages()) as scratch:
        refresh()
        if not present(extra):
            _run_installer(extra, Path(scratch))
            # Running servers see the folder whole or not at all.
            shutil.rmtree(_packages() / extra, ignore_errors=True)
            (Path(scratch) / extra).rename(_packages() / extra)
    refresh()


def _run_installer(extra: str, scratch: Path) -> None:
    import shutil
    import subprocess
    from importlib.util import find_spec

    if uv := shutil.which(os.environ.get("UV", "uv")):
        installer = [uv, "pip", "install", "--python", sys.executable, "--compile-bytecode"]
    elif find_spec("pip"):
        installer = [sys.executable, "-m", "pip", "install"]
    else:
        raise MissingDependency(f"Installing {extra} needs uv or pip, and neither was found. Install uv.")
    # Of two copies of a package, the earlier on the path is the one in use.
    versions = {_canonical(each.name): each.version for each in reversed(list(metadata.distributions())) if each.name}
    (scratch / "constraints.txt").write_text("".join(f"{name}=={version}\n" for name, version in versions.items()))
    command = [*installer, "--target", extra, "--constraint", "constraints.txt", *requirements(extra)]
    try:
        # Not in the working directory, whose project files could name another package index.
        subprocess.run(
            command, cwd=scratch, stdin=subprocess.DEVNULL, capture_output=True, timeout=_TIME_LIMIT, check=True
        )
    except (subprocess.CalledProcessError, subprocess.TimeoutExpired) as error:
        said = without_logins((error.stderr or b"").decode(errors="replace").strip()[-1500:])
        raise MissingDependency(
            f"Installing {extra} failed, and nothing was changed. The installer said:\n{said}"
        ) from None


def _packages() -> Path:
    return data_folder() / "packages" / str(sys.implementation.cache_tag)


def _extras(folder: Path) -> list[Path]:
    return sorted(each for each in folder.glob("[!.]*") if each.is_dir())


def present(extra: str) -> bool:
    """Whether all of an extra's packages are installed. It imports none."""
    names = (re.split(r"[^\w.-]", line)[0] for line in requirements(extra))
    return all(next(iter(metadata.distributions(name=name)), None) for name in names)


def _canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()
