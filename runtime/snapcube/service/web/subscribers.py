"""WebSocket clients. Each takes the newest of what it follows, whenever it is ready for more.

So nothing queues for a slow client, and nothing waits for one.
"""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

from aiohttp import WSCloseCode, WSMsgType, web

from snapcube.analysis import ClassSet
from snapcube.core.errors import SnapcubeError
from snapcube.core.validation import validated
from snapcube.service.loop.captures import Result
from snapcube.service.loop.controls import Controls
from snapcube.service.web.access import options_of
from snapcube.service.web.messages import encode_cube
from snapcube.service.web.selection import Selection

T = TypeVar("T")

MAX_REQUEST_BYTES = 8192
_HEARTBEAT_S = 60.0  # a client that does not answer a ping in half of this is dropped


def _retrieve(future: asyncio.Future) -> None:
    """Its client may have left, and asyncio prints an error that nobody has asked for."""
    if not future.cancelled():
        future.exception()


class Encoder:
    """Makes messages off the server's thread, and once for all clients that want the same."""

    def __init__(self) -> None:
        self.threads = ThreadPoolExecutor(2, "encoder")
        self.slow_threads = ThreadPoolExecutor(1, "replay")
        self._result: Result | None = None
        self._messages: dict[Selection, asyncio.Future[bytes]] = {}

    def run(self, work: Callable[[], bytes]) -> asyncio.Future[bytes]:
        message = asyncio.get_running_loop().run_in_executor(self.threads, work)
        message.add_done_callback(_retrieve)
        return message

    def run_slow(self, work: Callable[[], T]) -> asyncio.Future[T]:
        """For solving a frame, which must not hold up the live pictures."""
        outcome = asyncio.get_running_loop().run_in_executor(self.slow_threads, work)
        outcome.add_done_callback(_retrieve)
        return outcome

    async def cube(self, result: Result, selection: Selection, classes: ClassSet | None) -> bytes:
        if result is not self._result:
            self._result, self._messages = result, {}
        if selection not in self._messages:
            self._messages[selection] = self.run(
                lambda: encode_cube(selection.of(result.cube, classes), selection.dtype)
            )
        return await asyncio.shield(self._messages[selection])


class Subscriber(ABC):
    needs_spare = False  # whether it uses the pipeline that solves stills

    def __init__(self, request: web.Request, controls: Controls, encoder: Encoder) -> None:
        self.request, self._controls, self._encoder = request, controls, encoder
        self._socket = web.WebSocketResponse(
            compress=False, max_msg_size=MAX_REQUEST_BYTES, heartbeat=_HEARTBEAT_S
        )
        self._changed = asyncio.Event()
        self._ending = False
        self.closed = asyncio.Event()

    @abstractmethod
    def _on_message(self, text: str) -> None:
        """Take a message from the client."""

    @abstractmethod
    async def _send_if_due(self) -> None: ...

    def wake(self) -> None:
        self._changed.set()

    def end(self) -> None:
        """Send what is due, then close."""
        self._ending = True
        self.wake()

    def abort(self) -> None:
        """Closing politely would wait for a stalled client to read."""
        if self.request.transport:
            self.request.transport.abort()

    async def serve(self) -> web.WebSocketResponse:
        await self._socket.prepare(self.request)
        tasks = [asyncio.create_task(work) for work in (self._receive(), self._send())]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            await self._close(done.pop().exception())
        finally:
            for task in tasks:
                task.cancel()
                task.add_done_callback(_retrieve)
            self.closed.set()
        return self._socket

    async def _close(self, error: BaseException | None) -> None:
        if error and not isinstance(error, SnapcubeError | ConnectionError):
            raise error
        with suppress(ConnectionError):
            if isinstance(error, SnapcubeError):
                await self._socket.send_str(str(error))
                await self._socket.close(code=WSCloseCode.POLICY_VIOLATION)
            elif self._ending:
                await self._socket.close()
        if self.request.transport and self.request.transport.get_write_buffer_size():
            self.abort()

    async def _receive(self) -> None:
        async for message in self._socket:
            if message.type == WSMsgType.TEXT:
                self._on_message(message.data)
                self.wake()

    async def _send(self) -> None:
        is_last = False
        while not is_last:
            await self._changed.wait()
            self._changed.clear()
            is_last = self._ending
            await self._send_if_due()


class CubeSubscriber(Subscriber):
    """Cubes, starting with the first that is finished after the client connects."""

    def __init__(
        self, request: web.Request, controls: Controls, encoder: Encoder, counts: dict[str, int]
    ) -> None:
        super().__init__(request, controls, encoder)
        query: dict[str, Any] = options_of(request)
        if "index" in query:
            query["index"] = request.query.getall("index")
        self._needs_ack = query.pop("ack", "0") != "0"
        self._selection = validated(Selection, query, "the stream's options")
        self._counts, self._is_ready = counts, True
        self._last = self._newest_sequence()

    def _newest_sequence(self) -> int:
        result = self._controls.loop.result
        return result.cube.info["sequence"] if result else -1

    def _on_message(self, text: str) -> None:
        self._is_ready = True

    async def _send_if_due(self) -> None:
        result = self._controls.loop.result
        if result is None or not (self._is_ready or self._ending):
            return
        if (sequence := result.cube.info["sequence"]) > self._last:
            classes = self._controls.loop.require_classes() if self._selection.classes else None
            message = await self._encoder.cube(result, self._selection, classes)
            del result  # a stalled client holds its one message, and no more
            self._counts["skipped"] += sequence - self._last - 1
            self._counts["sent"] += 1
            self._last, self._is_ready = sequence, not self._needs_ack
            await self._socket.send_bytes(message)

    async def serve(self) -> web.WebSocketResponse:
        try:
            return await super().serve()
        finally:
            self._counts["skipped"] += self._newest_sequence() - self._last
