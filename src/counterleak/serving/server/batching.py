"""Merge concurrent requests. A call to the model costs about the same for 1 row as for 100."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from typing import Generic, TypeVar

Ask = TypeVar("Ask")
Reply = TypeVar("Reply")

# A batch takes no further request once it has this many rows.
_FULL = 2_000


class Batcher(Generic[Ask, Reply]):
    """Whatever arrives while one batch is being answered makes up the next. Nobody waits idly."""

    def __init__(self, answer: Callable[[Sequence[Ask]], list[Reply]], worker: Executor) -> None:
        self._answer, self._worker = answer, worker
        self._waiting: deque[tuple[Ask, int, asyncio.Future[Reply]]] = deque()
        self._draining: asyncio.Task[None] | None = None

    async def ask(self, ask: Ask, rows: int) -> Reply:
        reply: asyncio.Future[Reply] = asyncio.get_running_loop().create_future()
        self._waiting.append((ask, rows, reply))
        if self._draining is None or self._draining.done():
            self._draining = asyncio.create_task(self._drain())
        return await reply

    async def _drain(self) -> None:
        loop, waiting = asyncio.get_running_loop(), self._waiting
        while waiting:
            asks, replies, size = [], [], 0
            while waiting and size < _FULL:
                ask, rows, reply = waiting.popleft()
                asks.append(ask)
                replies.append(reply)
                size += rows
            answers = await loop.run_in_executor(self._worker, self._answer, asks)
            for reply, answer in zip(replies, answers, strict=True):
                if not reply.cancelled():
                    reply.set_result(answer)
