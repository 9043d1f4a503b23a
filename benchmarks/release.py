"""The release that wrote format 1, taken from the repository's own history."""

import io
import subprocess
import tarfile
import tomllib
from pathlib import Path

FORMAT_1_COMMIT = "75d431e"
ROOT = Path(__file__).parents[1]


def unpack_release(folder: Path) -> None:
    """Make two import paths in `folder`: `product`, and `example` with the release's example backend."""
    command = ["git", "archive", FORMAT_1_COMMIT, "pyproject.toml", "src", "examples"]
    archive = subprocess.run(command, cwd=ROOT, capture_output=True, check=False)
    if archive.returncode:
        raise LookupError(f"needs commit {FORMAT_1_COMMIT}: git fetch --unshallow")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder / "source", filter="data")
    _install(folder / "source", folder / "product")
    _install(folder / "source" / "examples" / "hanzo-recall-folder", folder / "example")


def _install(project: Path, site: Path) -> None:
    """Put a project's packages and entry points in a folder, as an installer would."""
    described = tomllib.loads((project / "pyproject.toml").read_text())["project"]
    info = site / f"{described['name'].replace('-', '_')}-{described['version']}.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text(
        f"Metadata-Version: 2.1\nName: {described['name']}\nVersion: {described['version']}\n"
    )
    groups = described["entry-points"].items()
    lines = [line for group, points in groups for line in (f"[{group}]", *(f"{k} = {v}" for k, v in points.items()))]
    (info / "entry_points.txt").write_text("\n".join(lines))
    for package in (project / "src").iterdir():
        package.rename(site / package.name)
