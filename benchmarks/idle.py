"""The CPU that idle stdio servers use, after each has answered one call. It reads Linux's /proc."""

import argparse
import asyncio
import time
from contextlib import AsyncExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.contenders import Empty, Ours, connected
from benchmarks.quality import call
from benchmarks.tables import print_header, print_row

SETTLE_SECONDS = 12


def cpu_seconds(home):
    """Of every thread of the servers that were started in this folder."""
    threads = (each for pid in home.glob("*.pid") for each in Path("/proc", pid.read_text().strip(), "task").iterdir())
    return sum(int((each / "schedstat").read_text().split()[0]) for each in threads) / 1e9


async def share_of_core(contender, home, options):
    await contender.fill(home, 1_000, 0)
    async with AsyncExitStack() as stack:
        for _ in range(options.servers):
            client, _ = await stack.enter_async_context(connected(contender, home))
            await call(client, *contender.search("Which port does staging use?"))
        await asyncio.sleep(SETTLE_SECONDS)
        used, began = cpu_seconds(home), time.monotonic()
        await asyncio.sleep(options.seconds)
        return (cpu_seconds(home) - used) / (time.monotonic() - began)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--servers", type=int, default=20)
    parser.add_argument("--seconds", type=float, default=30)
    options = parser.parse_args()
    print_header(f"{options.servers} idle servers", "Share of a core")
    for name, contender in {"default install": Ours(False), "with `memory`": Ours(True), "empty": Empty()}.items():
        with TemporaryDirectory() as folder:
            (home := Path(folder, "home")).mkdir()
            print_row(name, f"{asyncio.run(share_of_core(contender, home, options)):.2%}")


if __name__ == "__main__":
    main()
