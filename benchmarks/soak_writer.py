"""The soak's writer. It uses only the public API, so the format 1 release runs it too."""

import asyncio
import sys
from pathlib import Path

from hanzo_recall import MemoryService, RecallError

LOG = "acknowledged.log"
"""In the writer's home. A line is `STEP ID WORD`, and no two memories have the same word."""


async def write(name: str, memories: int = 10**9, pause: float = 0) -> None:
    """Save memories, edit each third and forget each fifth. A step is logged once it is acknowledged."""
    with (Path.home() / LOG).open("ab", buffering=0) as log:
        async with MemoryService() as service:
            for number in range(memories):
                word = f"{name}x{number}"
                memory_id = (await service.remember(f"draft {word}", thread=name))["id"]
                log.write(f"saved {memory_id} {word}\n".encode())
                if number % 3 == 0:
                    await service.update(memory_id, content=f"final {word}")
                    log.write(f"edited {memory_id} {word}\n".encode())
                if number % 5 == 0:
                    await service.forget([memory_id])
                    log.write(f"forgotten {memory_id} {word}\n".encode())
                await asyncio.sleep(pause)


if __name__ == "__main__":
    try:
        asyncio.run(write(sys.argv[1], int(sys.argv[2]), float(sys.argv[3])))
    except RecallError as error:
        sys.exit(str(error))
