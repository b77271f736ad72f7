"""Talking to systemd: readiness, the watchdog and the journal. Without it, this does nothing."""

import logging
import os
import socket
import time
from contextlib import suppress

_PRIORITIES = {logging.DEBUG: 7, logging.INFO: 6, logging.WARNING: 4, logging.ERROR: 3}


def notify(*fields: str) -> None:
    """Send fields such as "READY=1"."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        message = "\n".join(" ".join(field.split()) for field in fields)  # text adds no field
        # A manager that is busy or restarting must not stop the camera.
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as link, suppress(OSError):
            link.settimeout(1)
            link.sendto(
                message.encode(errors="replace"),
                "\0" + address[1:] if address.startswith("@") else address,
            )


class Watchdog:
    """Fed only when every stage has got somewhere since the last time."""

    def __init__(self) -> None:
        self._fed_at = time.monotonic()

    def feed_if_progressing(self, pulses: dict[str, float]) -> None:
        if min(pulses.values()) > self._fed_at:
            self._fed_at = time.monotonic()
            notify("WATCHDOG=1")


class _JournalFormatter(logging.Formatter):
    """The journal adds the time, and reads a priority from the start of each line."""

    def format(self, record: logging.LogRecord) -> str:
        priority = _PRIORITIES.get(record.levelno, 2)
        return "\n".join(f"<{priority}>{line}" for line in super().format(record).splitlines())


def set_up_logging() -> None:
    logging.getLogger("snapcube").setLevel(logging.INFO)
    # A terminal in a desktop session inherits the variable too, so compare the stream itself.
    stream = os.fstat(2)
    in_journal = os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}"
    for handler in logging.getLogger().handlers:
        plain = logging.Formatter("%(asctime)s %(message)s", "%H:%M:%S")
        handler.setFormatter(_JournalFormatter() if in_journal else plain)
