"""Blocking work for async callers."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


async def in_thread(work: Callable[[], T], *, cancel: Callable[[], object]) -> T:
    """Await `work`. If the caller is cancelled, `cancel` tells the work to stop.

    Each call has its own thread: in a pool, a few long calls would hold up all the quick ones.
    """
    outcome: Future[T] = Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, name="pathguard-call").start()
    try:
        return await asyncio.wrap_future(outcome)
    except asyncio.CancelledError:
        cancel()
        raise
