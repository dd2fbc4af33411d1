"""Passes messages between the driver and running workers, since Tune gives `step` no arguments.

It accepts only built-in types. Unpickling even a worker's handle would import Tune in this
actor, and delay the first batch by over a second.
"""

import asyncio
from collections import defaultdict
from itertools import count
from typing import Any

import ray


@ray.remote(num_cpus=0, max_concurrency=40_000)  # type: ignore[call-overload]
class BatchQueueActor:
    """`user_object_refs` has the reference of the pickled user objects, if the run has any."""

    def __init__(self, user_object_refs: list[Any]) -> None:
        self._user_object_refs = user_object_refs
        self._queues: defaultdict[str, asyncio.Queue[bytes | None]] = defaultdict(asyncio.Queue)
        self._reports: asyncio.Queue[tuple[int, bytes]] = asyncio.Queue()
        self._replies: dict[int, asyncio.Future[Any]] = {}
        self._request_ids = count()

    async def get_user_object_refs(self) -> list[Any]:
        return self._user_object_refs

    async def exchange_reports(self, message: bytes) -> Any:
        """Return the driver's reply to a worker's `message`."""
        request_id = next(self._request_ids)
        reply = self._replies[request_id] = asyncio.get_running_loop().create_future()
        self._reports.put_nowait((request_id, message))
        return await reply

    async def get_reports(self) -> list[tuple[int, bytes]]:
        """Wait for messages, and return them with their request ids."""
        first = await self._reports.get()
        return [first, *(self._reports.get_nowait() for _ in range(self._reports.qsize()))]

    async def put_reply(self, request_id: int, reply: Any) -> None:
        self._replies.pop(request_id).set_result(reply)

    async def put_batch(self, worker_id: str, batch: bytes | None) -> None:
        """None makes an idle worker's step return at once."""
        self._queues[worker_id].put_nowait(batch)

    async def get_batch(self, worker_id: str, timeout: float) -> bytes | None:
        try:
            async with asyncio.timeout(timeout):
                return await self._queues[worker_id].get()
        except TimeoutError:
            return None
