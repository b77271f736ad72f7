"""What joins the loop's threads: bounded queues, heartbeats and warnings."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

T = TypeVar("T")
logger = logging.getLogger(__name__)

OUTCOMES = "written", "busy", "failed"  # of what is queued for the disk
_REPEAT_LOG_S = 60.0


class Stopped(Exception):
    """Raised from a solver's progress callback, to abandon a long frame."""


class Heartbeat:
    """When a thread last got anywhere. One that waits for work is not behind."""

    def __init__(self) -> None:
        self._since: float | None = None

    @property
    def at(self) -> float:
        """On the clock of `time.monotonic`."""
        return self._since or time.monotonic()

    def beat(self) -> None:
        if self._since:
            self._since = time.monotonic()

    @contextmanager
    def working(self) -> Iterator[None]:
        self._since = time.monotonic()
        try:
            yield
        finally:
            self._since = None


class StageQueue(Generic[T]):
    """A bounded queue with one reader, who iterates until it is closed and empty.

    `queue.Queue` can neither drop its oldest item nor, before Python 3.13, be closed.
    """

    def __init__(self, size: int) -> None:
        self.heartbeat = Heartbeat()  # the reader's
        self._items: deque[T] = deque(maxlen=size)
        self._changed = threading.Condition()
        self._closed = False

    def put(self, item: T, wait: bool) -> bool:
        """Wait for room, or else push out the oldest item. Returns whether an item was lost."""
        with self._changed:
            self._changed.wait_for(lambda: not (wait and self._is_full()) or self._closed)
            if self._closed:
                return True
            lost = self._is_full()
            self._items.append(item)
            self._changed.notify_all()
            return lost

    def __iter__(self) -> Iterator[T]:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._items or self._closed)
                if not self._items:
                    return
                item = self._items.popleft()
                self._changed.notify_all()
            with self.heartbeat.working():
                yield item

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def _is_full(self) -> bool:
        return len(self._items) == self._items.maxlen


class ThrottledWarning:
    """A fault that may come with every frame. It shows in the status, and is seldom logged."""

    def __init__(self) -> None:
        self.text = ""
        self._logged_text, self._logged_at = "", -_REPEAT_LOG_S

    def report(self, text: str) -> None:
        now, was_reported = time.monotonic(), self.text == self._logged_text == text
        self.text = text
        if not was_reported and now - self._logged_at >= _REPEAT_LOG_S:
            self._logged_text, self._logged_at = text, now
            logger.warning("%s", text)

    def clear(self) -> None:
        self.text = ""


def start_thread(name: str, work: Callable[[], None]) -> threading.Thread:
    """A daemon, so that work that hangs cannot keep the process from ending."""
    thread = threading.Thread(target=work, name=name, daemon=True)
    thread.start()
    return thread
