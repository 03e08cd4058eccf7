"""Answer requests that arrive together in one pass through the model."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Generic, TypeVar

Item = TypeVar("Item")
Answer = TypeVar("Answer")


class Batcher(Generic[Item, Answer]):
    """No request waits for company: a pass takes whatever came in during the one before it."""

    def __init__(self, answer: Callable[[list[Item]], list[Answer]], max_items: int) -> None:
        self._answer, self._max_items = answer, max_items
        self._waiting: list[tuple[list[Item], asyncio.Future[list[Answer]]]] = []
        self._thread = ThreadPoolExecutor(1)
        self._working: asyncio.Task[None] | None = None

    async def ask(self, items: list[Item]) -> list[Answer]:
        future: asyncio.Future[list[Answer]] = asyncio.get_running_loop().create_future()
        self._waiting.append((items, future))
        if self._working is None or self._working.done():
            self._working = asyncio.create_task(self._work())
        return await future

    async def _work(self) -> None:
        while self._waiting:
            items: list[Item] = []
            taken = []
            while self._waiting and len(items) < self._max_items:
                own, future = self._waiting.pop(0)
                taken.append((future, slice(len(items), len(items) + len(own))))
                items += own
            done = asyncio.wrap_future(self._thread.submit(self._answer, items))
            await asyncio.wait([done])
            for future, share in taken:
                if future.cancelled():
                    continue
                if error := done.exception():
                    future.set_exception(error)
                else:
                    future.set_result(done.result()[share])
