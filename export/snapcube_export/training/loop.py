"""The training loop: one schedule and one kind of checkpoint for every network."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import psutil
import torch

from snapcube.core.errors import SnapcubeError
from snapcube_export.training.checkpoint import Checkpoint, Record
from snapcube_export.training.optimiser import Optimiser
from snapcube_export.training.tasks.base import Task

_WARM_UP_STEPS = 50
_SAVE_EVERY_S = 60

Report = Callable[[float, int, float], None]  # the fraction done, the step, the recent loss


@dataclass(frozen=True)
class Budget:
    """Training ends at whichever comes first. Both count earlier runs of the same checkpoint."""

    minutes: float = float("inf")
    steps: float = float("inf")

    def spent(self, record: Record) -> float:
        return max(record.seconds / 60 / self.minutes, record.steps / self.steps)


def fit(
    run: Checkpoint, task: Task, budget: Budget, path: Path, rate: float, report: Report
) -> None:
    """Train `run` in place. It is saved to `path` every minute, and on Ctrl-C."""
    record, network = run.record, run.network.train()
    optimiser = Optimiser(network, rate)
    optimiser.restore(run.optimiser)
    torch.set_flush_denormal(True)  # they appear as units die, and slow a CPU a hundredfold
    torch.backends.cudnn.benchmark = True
    last = saved = time.monotonic()
    recent_loss, cpu_before = 0.0, _cpu_seconds() - record.cpu_seconds

    def save() -> None:
        record.cpu_seconds = _cpu_seconds() - cpu_before
        run.optimiser = optimiser.state()
        run.save(path)

    try:
        while (spent := budget.spent(record)) < 1:
            loss = task.loss()
            warm = (record.steps + 1) / _WARM_UP_STEPS
            value = optimiser.step(loss, min(warm, 1, 1.2 * (1 - spent)))
            if task.average:
                _update_average(run, task.average)
            now = time.monotonic()
            record.steps, record.seconds, last = record.steps + 1, record.seconds + now - last, now
            recent_loss = 0.99 * (recent_loss or value) + 0.01 * value
            if not math.isfinite(value):
                raise SnapcubeError("training diverged; run it again with a lower --rate")
            report(spent, record.steps, recent_loss)
            if now - saved > _SAVE_EVERY_S:
                save()
                saved = now
    except KeyboardInterrupt:
        save()
        raise
    finally:
        torch.set_flush_denormal(False)
    save()


def _cpu_seconds() -> float:
    own = psutil.Process()
    return sum(sum(process.cpu_times()[:2]) for process in (own, *own.children()))


def _update_average(run: Checkpoint, decay: float) -> None:
    # The window grows with the run, or a short run would keep mostly its random start.
    decay = min(decay, (1 + run.record.steps) / (10 + run.record.steps))
    for name, weights in run.network.state_dict().items():
        average = run.average.get(name, weights).to(weights.device)
        run.average[name] = average.lerp(weights, 1 - decay)
