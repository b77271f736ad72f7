"""A viewer's socket: which frame each view is of, and when it is due."""

import asyncio
import time
from collections import deque
from dataclasses import replace
from functools import partial

from aiohttp import web

from snapcube.core.errors import SnapcubeError
from snapcube.service.loop.captures import Result
from snapcube.service.loop.controls import Controls
from snapcube.service.loop.stills import Replayed, Still
from snapcube.service.web.messages import pack
from snapcube.service.web.pictures import Subject, render, render_pointer
from snapcube.service.web.subscribers import Encoder, Subscriber
from snapcube.service.web.view import Replay, View

_IN_FLIGHT = 3  # pictures: the one on screen, which Freeze will name, is among the last so many
_QUIET_S = 5.0  # after this, it is the last
_RELOAD_S = 30.0  # a frozen frame outlives its socket by this


class ViewSubscriber(Subscriber):
    """Pictures. Each view that the client sends is answered once there is anything new in it."""

    def __init__(self, request: web.Request, controls: Controls, encoder: Encoder) -> None:
        super().__init__(request, controls, encoder)
        self._view: View | None = None
        self._shown: tuple[View, tuple] | None = None
        self._sent, self._sent_at = deque[Still](maxlen=_IN_FLIGHT), 0.0
        self._held: Still | None = None
        # Futures, so that what fails is not tried again at every live frame.
        self._solved: tuple[Still, asyncio.Future[Still]] | None = None  # if it was frozen raw
        self._replayed: tuple[Replay, asyncio.Future[Replayed]] | None = None

    async def serve(self) -> web.WebSocketResponse:
        try:
            return await super().serve()
        finally:
            asyncio.get_running_loop().call_later(_RELOAD_S, lambda _held: None, self._held)

    def _on_message(self, text: str) -> None:
        self._view = View.parse(text)

    async def _send_if_due(self) -> None:
        while len(self._sent) > 1 and time.monotonic() > self._sent_at + _QUIET_S:
            self._sent.popleft()
        if (view := self._view) is None:
            return
        try:
            found = await self._find(view)
        except SnapcubeError as error:
            is_lost = view.still not in (None, self._held and self._held.key)
            header = {"mode": view.mode, "serial": view.serial, "key": view.still}
            if self._is_new(view, (str(error),)):
                await self._socket.send_bytes(
                    pack({**header, "problem": str(error), "is_lost": is_lost})
                )
            return
        if found is None:
            return
        still, subject = found
        before = self._shown
        if not self._is_new(
            view, (still.key, subject.classes, subject.cube and subject.cube.flags)
        ):
            return
        assert self._shown is not None
        is_same = before and before[1] == self._shown[1] and view.only_points(before[0])
        draw = render_pointer if is_same and subject.cube and view.mode != "raw" else render
        if still not in self._sent:
            self._controls.stills.offer(still)
            self._sent.append(still)
        self._sent_at = time.monotonic()
        await self._socket.send_bytes(await self._encoder.run(partial(draw, view, subject)))

    def _is_new(self, view: View, content: tuple) -> bool:
        """If so, the view counts as answered."""
        if (view, content) == self._shown:
            return False
        self._shown = view, content
        if self._view is view:  # another may have come meanwhile
            self._view = None
        return True

    async def _find(self, view: View) -> tuple[Still, Subject] | None:
        loop, facts = self._controls.loop, {}
        self._held = still = self._controls.still(view.still) if view.still else None
        self.needs_spare = view.replay is not None
        if view.replay:
            replayed = await self._replay(view.replay)
            still, facts = still or replayed.still, {"replay": replayed.facts}
        else:
            self._replayed = None
        if still is None or (self._solved and self._solved[0] is not still):
            self._solved = None
        is_live = still is None
        if (still := still or (loop.capture if view.mode == "raw" else loop.result)) is None:
            return None
        subject = Subject(None, None, loop.classes, facts | {"key": still.key})
        if isinstance(still, Result):
            return still, replace(subject, capture=still.capture, cube=still.cube)
        result: Still | None
        if is_live:
            result = loop.result if loop.makes_cubes else None
        else:
            result = None if view.replay else await self._solve(still)
        cube = result.cube if isinstance(result, Result) else None
        return still, replace(subject, capture=still, cube=cube)

    async def _replay(self, replay: Replay) -> Replayed:
        if self._replayed is None or self._replayed[0] != replay:
            work = partial(self._controls.stills.recorded, **dict(replay))
            self._replayed = replay, self._encoder.run_slow(work)
        return await self._replayed[1]

    async def _solve(self, still: Still) -> Still:
        if self._solved is None:
            work = partial(self._controls.stills.solved, still)
            self._solved = still, self._encoder.run_slow(work)
        return await self._solved[1]
