"""Progress, on standard error: a bar on a terminal, and a line now and then in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

Show = Callable[[float, str], None]  # the fraction done, and what is going on

LOG_PERIOD_S = 30.0
_ESTIMATE_PERIOD_S = 600.0  # must span several frames of the slowest method


@contextmanager
def progress_bar() -> Iterator[Show]:
    """A fraction that goes back starts a new stage, with its own estimate of the time left."""
    console = Console(stderr=True)
    label = TextColumn("{task.description}", markup=False)
    columns = label, BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    with Progress(
        *columns,
        console=console,
        transient=True,
        disable=not console.is_terminal,
        redirect_stdout=sys.stdout.isatty(),  # or results would leave their pipe for the terminal
        speed_estimate_period=_ESTIMATE_PERIOD_S,
    ) as bar:
        bar.add_task("", total=1)
        (task,), logged = bar.tasks, time.monotonic()

        def show(done: float, text: str) -> None:
            nonlocal logged
            if done < task.completed:
                bar.reset(task.id)
            bar.update(task.id, completed=done, description=text)
            if not console.is_terminal and time.monotonic() - logged >= LOG_PERIOD_S:
                logged, seconds = time.monotonic(), task.time_remaining
                left = f", about {timedelta(seconds=seconds)} left" if seconds else ""
                print(f"{text}: {done:.0%}{left}", file=sys.stderr, flush=True)

        yield show
