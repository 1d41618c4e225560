"""The one training loop. It knows no objective: it is handed loss sums, counts and a score."""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from zhima.console import note, progress
from zhima.errors import Interrupted, TrainingError
from zhima.training.run_folder import RunFolder
from zhima.training.schedule import Clock, Schedule
from zhima.training.settings import Settings
from zhima.training.signals import Stop
from zhima.training.step import Objective, accumulate, adamw

Scores = dict[str, Any]  # holds the metric that the settings name
_LOG_EVERY = 10
_SECONDS_TO_SAVE = 2.0


@dataclass
class State:
    """With the tensors, all that resuming needs."""

    step: int = 0
    share: float = 0.0  # of the budget
    seconds: float = 0.0
    scoring_seconds: float = 0.0
    best_step: int = 0
    best: Scores = field(default_factory=dict)
    peak: float = -1.0  # fine-tuning often dips below its start before it gains, so patience ignores step 0
    since_peak: int = 0
    task: dict[str, Any] = field(default_factory=dict)  # whatever the task must remember


class Trainer:
    def __init__(
        self, network: nn.Module, objective: Objective, settings: Settings, run: RunFolder, clock: Clock
    ) -> None:
        self.network, self.objective, self.settings = network, objective, settings
        self.run, self.clock = run, clock
        self.parameters = {name: p for name, p in network.named_parameters() if p.requires_grad}
        self.device = next(network.parameters()).device
        self.schedule = Schedule(settings, len(objective.sizes))
        self.state = State()
        self.best: dict[str, Tensor] = {}

    @cached_property
    def optimizer(self) -> torch.optim.AdamW:
        return adamw(self.parameters, self.settings.optimizer)

    def keep_as_best(self, scores: Scores) -> None:
        self.state.best, self.state.best_step = scores, self.state.step
        self.best = {name: p.detach().to("cpu", copy=True) for name, p in self.parameters.items()}

    def train(self, score: Callable[[], Scores], stop: Stop) -> None:
        """Run to the end of the budget, and leave the best weights in the network."""
        state, settings = self.state, self.settings
        with progress("Fine-tuning") as show:
            while not self._done():
                if stop.signal:
                    self._save()
                    message = f"Stopped after step {state.step}. Add --resume to the same command to go on."
                    raise Interrupted(message, stop.signal)
                self._step()
                show(state.share)
                due = state.step % (settings.eval_every or 1) == 0
                due &= self._seconds_to_train() > 2 * state.scoring_seconds  # else wait for the last score
                if due or state.share >= 1:
                    self._score(score)
                if state.step % settings.save_every == 0 if settings.save_every else due and not self._done():
                    self._save()
        if state.share < 1 and settings.patience and state.since_peak >= settings.patience:
            note("Stopping, as the held-out score is no longer rising.")
        self._set(self.best)

    def _done(self) -> bool:
        stalled = 0 < (self.settings.patience or 0) <= self.state.since_peak
        no_time = self.state.step == 0 and self._seconds_to_train() <= 0
        return self.state.share >= 1 or not self.schedule.steps or stalled or no_time

    def _seconds_to_train(self) -> float:
        return self.clock.left - 1.25 * self.state.scoring_seconds - _SECONDS_TO_SAVE

    def _step(self) -> None:
        state, settings, schedule, optimizer = self.state, self.settings, self.schedule, self.optimizer
        began, left = time.monotonic(), self._seconds_to_train()
        self.network.train()
        generators = torch.default_generator if self.device.type == "cpu" else torch
        generators.manual_seed(schedule.seed(state.step))
        bf16 = self.device if settings.precision == "bf16" else None
        loss = accumulate(self.objective, schedule.batch(state.step), settings.micro_batch_tokens or 1, bf16)
        norm = nn.utils.clip_grad_norm_(self.parameters.values(), settings.optimizer.clip, foreach=True)
        if not math.isfinite(norm):
            raise TrainingError(
                f"Training diverged at step {state.step + 1}. Try a smaller --lr, with --overwrite."
            )

        share = (state.step + 1) / schedule.steps
        if settings.minutes:  # this step's part of the time left is its part of the schedule left
            spent = time.monotonic() - began
            share = max(share, state.share + (1 - state.share) * spent / left) if left > 2 * spent else 1
        lr = (settings.lr or 0) * schedule.rate((state.share + share) / 2)
        for group in optimizer.param_groups:
            group["lr"] = lr
        optimizer.step()
        optimizer.zero_grad()

        state.step, state.share = state.step + 1, share
        if state.step % _LOG_EVERY == 0 or state.step == 1 or share >= 1:
            self._log(loss=float(loss), lr=lr, gradient_norm=float(norm))

    def _score(self, score: Callable[[], Scores]) -> None:
        state, metric, began = self.state, self.settings.metric or "", time.monotonic()
        self.network.eval()
        scores = score()
        state.scoring_seconds = time.monotonic() - began
        self.report(scores, f"Epoch {state.step / self.schedule.epoch:.3g}, step {state.step}")
        rose = scores[metric] > state.peak
        state.peak, state.since_peak = (scores[metric], 0) if rose else (state.peak, state.since_peak + 1)
        if self.settings.keep == "last" or scores[metric] > state.best[metric]:
            self.keep_as_best(scores)

    def report(self, scores: Scores, when: str) -> None:
        self._log(**{name: value for name, value in scores.items() if isinstance(value, float)})
        note(f"{when}: {self.settings.metric} {scores[self.settings.metric or '']:.1%}")

    def _log(self, **values: object) -> None:
        step = self.state.step
        self.run.log(step=step, epoch=step / self.schedule.epoch, seconds=round(self.clock.used, 2), **values)

    def _save(self) -> None:
        tensors: dict[str, Tensor] = {f"weights/{name}": p for name, p in self.parameters.items()}
        if self.state.best_step != self.state.step or self.state.step == 0:
            tensors |= {f"best/{name}": x for name, x in self.best.items()}
        for name, p in self.parameters.items():
            tensors |= {f"adam.{kind}/{name}": x for kind, x in self.optimizer.state.get(p, {}).items()}
        self.state.seconds = self.clock.used
        self.run.save(self.state.step, asdict(self.state), tensors)

    def restore(self, state: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> None:
        self.state = State(**{item.name: state[item.name] for item in fields(State)})
        self.clock.started -= self.state.seconds
        parts: dict[str, dict[str, Tensor]] = {}
        for key, x in tensors.items():
            part, _, name = key.partition("/")
            parts.setdefault(part, {})[name] = x.clone()
        weights = parts.pop("weights")
        if {n: x.shape for n, x in weights.items()} != {n: p.shape for n, p in self.parameters.items()}:
            raise TrainingError(f"Cannot resume {self.run.out}: the model that it started from has changed.")
        self._set(weights)
        self.best = parts.pop("best", weights)
        for part, moments in parts.items():
            for name, x in moments.items():
                self.optimizer.state[self.parameters[name]][part.removeprefix("adam.")] = x.to(self.device)

    @torch.no_grad()
    def _set(self, weights: Mapping[str, Tensor]) -> None:
        for name, p in self.parameters.items():
            p.copy_(weights[name])
