"""An event loop on a thread of its own, so that any thread can run a coroutine and wait for its result."""

import asyncio
import os
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Any, TypeVar

from hanzo_recall.errors import Unsupported

T = TypeVar("T")


class LoopThread:
    """The thread starts on first use. `cleanup` runs on the loop each time that the thread is stopped."""

    def __init__(self, cleanup: Callable[[], Coroutine[Any, Any, None]]) -> None:
        self._cleanup = cleanup
        self._lock = threading.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._thread: threading.Thread | None = None
        self._process: int | None = None
        self._calls: set[Future[Any]] = set()

    def run(self, call: Callable[[], Coroutine[Any, Any, T]]) -> T:
        self._check_caller()
        with self._lock:
            future = asyncio.run_coroutine_threadsafe(call(), self._started())
            self._calls.add(future)
        future.add_done_callback(self._calls.discard)
        try:
            return future.result()
        finally:
            future.cancel()  # After Ctrl+C, the call must not go on unseen.

    def stop(self) -> None:
        """Wait for the calls in progress, clean up, and end the thread. A later call starts it again."""
        self._check_caller()
        with self._lock:
            if not (self._loop and self._thread):
                return
            wait(self._calls.copy())
            try:
                asyncio.run_coroutine_threadsafe(self._cleanup(), self._loop).result()
            finally:
                self._loop.call_soon_threadsafe(self._loop.stop)
                self._thread.join()
                self._thread = None

    def close(self) -> None:
        """Stop for good. The garbage collector may call this on any thread, and in a forked process."""
        if threading.current_thread().name.startswith(__name__):
            # The loop's own threads cannot wait for the loop.
            threading.Thread(target=self.close, daemon=False).start()
        elif self._loop and self._process == os.getpid():
            self.stop()
            self._loop.close()

    def _check_caller(self) -> None:
        if self._process not in (None, os.getpid()):
            raise Unsupported("This service was used before the process forked. Create a new one after the fork.")
        if threading.current_thread() is self._thread:
            raise Unsupported("A callback or plugin cannot call the service that runs it. Call it afterwards.")

    def _started(self) -> asyncio.AbstractEventLoop:
        # The loop outlasts its thread, because asyncio's locks stay bound to the first loop that waited on them.
        if not self._loop or self._loop.is_closed():
            self._loop, self._process = asyncio.new_event_loop(), os.getpid()
            self._loop.set_default_executor(_ExitSafeExecutor(thread_name_prefix=__name__))
        if not self._thread:
            thread = threading.Thread(target=self._loop.run_forever, name=__name__, daemon=True)
            thread.start()
            self._thread = thread
        return self._loop


class _ExitSafeExecutor(ThreadPoolExecutor):
    """Thread pools refuse work once the main thread has ended. Other threads and exit handlers still need it done."""

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        with suppress(RuntimeError):
            return super().submit(fn, *args, **kwargs)
        future: Future[T] = Future()
        future.set_result(fn(*args, **kwargs))
        return future
