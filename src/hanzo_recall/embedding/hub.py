"""Finding a model in the Hugging Face cache, and fetching it there.

A download runs as a process of its own, so that it outlives the command that began it.
"""

import asyncio
import os
import subprocess
import sys
import time
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from hanzo_recall.embedding.model_folder import CONFIG_FILES, ModelFolder, find_weights, missing_files
from hanzo_recall.embedding.protocol import Downloading, EmbeddingError
from hanzo_recall.model.labels import digest

# How long a command waits for the hub to answer, and then for the model.
ANSWER_SECONDS = 3.0
ARRIVAL_SECONDS = 20.0

_ARRIVING = "arriving"
_CONNECT_SECONDS = 20
_WAIT_AGAIN_SECONDS = 600


def cached(repo: str, file: str | None) -> ModelFolder | None:
    """The model, if it is complete in the cache. The library's own look-up is slow to import."""
    root = _cache() / f"models--{repo.replace('/', '--')}"
    main = root / "refs" / "main"
    current = main.read_text().strip() if main.is_file() else ""
    snapshots = sorted(root.glob("snapshots/*"), key=lambda each: (each.name != current, each.name))
    return next((folder for folder in map(ModelFolder, snapshots) if find_weights(folder, file)), None)


async def download(repo: str, file: str | None, downloading: Downloading) -> ModelFolder:
    """Callers wait for one try in ten minutes, so that being offline does not slow down every command."""
    status = _cache() / ".locks" / f"hanzo-recall-{digest(repo, file or '')}"
    status.parent.mkdir(parents=True, exist_ok=True)
    first = not status.exists() or time.time() > status.stat().st_mtime + _WAIT_AGAIN_SECONDS
    status.touch()
    child = subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, repo, file or "", str(status)],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env={**os.environ, "HF_HUB_DISABLE_TELEMETRY": "1", "PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
        start_new_session=True,
    )
    seconds = ANSWER_SECONDS
    while child.poll() is None or _is_locked(status):
        if (line := status.read_text()) == _ARRIVING:
            seconds = ARRIVAL_SECONDS
        downloading(seconds if first else 0, line.removeprefix(_ARRIVING) or f"{repo} is being downloaded.")
        await asyncio.sleep(0.05)
    if folder := cached(repo, file):
        downloading(ARRIVAL_SECONDS, f"{repo} is being loaded.")
        return folder
    reason = status.read_text().removeprefix(_ARRIVING)
    raise EmbeddingError(reason or f"The download of {repo} was cut short. It will be tried again.")


def _lock(status: Path, seconds: float) -> AbstractContextManager[object]:
    """Entering it raises `TimeoutError` if it is taken. A hook that finds its model cached imports no `filelock`."""
    from filelock import FileLock

    return FileLock(status.with_suffix(".lock"), timeout=seconds)


def _is_locked(status: Path) -> bool:
    with suppress(TimeoutError), _lock(status, 0):
        return False
    return True


def _cache() -> Path:
    from huggingface_hub.constants import HF_HUB_CACHE

    return Path(HF_HUB_CACHE)


def _fetch(repo: str, file: str | None, status: Path) -> None:
    from huggingface_hub import hf_hub_download, model_info

    names = [each.rfilename for each in model_info(repo, timeout=_CONNECT_SECONDS).siblings or ()]
    if not (weights := find_weights(names, file)):
        raise missing_files(repo, file)
    status.write_text(_ARRIVING)
    # The ONNX file is fetched last, so its presence means that the download is complete.
    wanted = [name for name in names if name in CONFIG_FILES or name.startswith(weights)]
    for name in sorted(wanted, key=lambda name: name == weights):
        hf_hub_download(repo, name)


def _main(repo: str, file: str, status_path: str) -> None:
    """The download process. It writes to the status file that data is arriving, or why it failed."""
    status = Path(status_path)
    with suppress(TimeoutError), _lock(status, 1):
        try:
            if not cached(repo, file or None):
                _fetch(repo, file or None, status)
        except EmbeddingError as error:
            status.write_text(str(error))
        except Exception as error:  # noqa: BLE001 (The library raises those of its transports too.)
            status.write_text(
                f"{repo} could not be downloaded ({type(error).__name__}), and will be tried again."
                " Check the network and embedding.model, which can also name a folder."
            )


if __name__ == "__main__":
    _main(*sys.argv[1:])
