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
from zhima.errors import Interrupted
from zhima.inference.memory import retry_on_oom
from zhima.nn.kernels import onednn_training
from zhima.trainer.distributed import Strategy, distributed
from zhima.trainer.optimizers import optimizer_for
from zhima.trainer.run_folder import RunFolder, Saved
from zhima.trainer.schedule import Clock, Schedule
from zhima.trainer.settings import Scores
from zhima.trainer.signals import Stop
from zhima.trainer.step import TrainingObjective, accumulate

_LOG_EVERY = 10
_SECONDS_TO_SAVE = 2.0
_BETWEEN_AVERAGED = 0.03  # of the run


@dataclass
class State:
    """A run's progress. With the tensors, it is all that resuming needs."""

    step: int = 0
    tokens: int = 0
    share: float = 0.0  # of the budget
    seconds: float = 0.0
    scoring_seconds: float = 0.0
    best_step: int = 0
    best: Scores = field(default_factory=dict)
    last: Scores = field(default_factory=dict)  # the newest scores, for a job that reports a trial that lost
    peak: float | None = None  # the best merit after step 0, since training often dips before it gains
    since_peak: int = 0
    averaged: int = 0  # checkpoints in the mean so far
    task: dict[str, Any] = field(default_factory=dict)  # whatever the task must remember


class Trainer:
    """Runs the training loop.

    In a group of processes, whatever depends on a clock or a signal is agreed before it is acted on.
    """

    scores_to_finish = 0  # `--minutes` leaves time for this many more after the last step

    def __init__(
        self,
        network: nn.Module,
        objective: TrainingObjective,
        schedule: Schedule,
        run: RunFolder,
        clock: Clock,
    ) -> None:
        self.network, self.objective, self.schedule = network, objective, schedule
        self.run, self.clock = run, clock
        self.settings, self.group = run.settings, run.group
        self.device = next(network.parameters()).device
        self.strategy = Strategy(self.group)
        self.state = State(task={"base": run.base})
        self.best: dict[str, Tensor] = {}
        self.mean: dict[str, Tensor] = {}

    @property
    def parameters(self) -> dict[str, nn.Parameter]:
        return {name: p for name, p in self.network.named_parameters() if p.requires_grad}

    @cached_property
    def optimizer(self) -> torch.optim.Optimizer:
        return optimizer_for(self.parameters, self.settings.optimizer)

    def keep_as_best(self, scores: Scores) -> None:
        self.state.best, self.state.best_step = scores, self.state.step
        self.best = {name: self._whole(p).clone() for name, p in self.parameters.items()}

    def train(
        self,
        start: Callable[[], None],
        ready: Callable[[State], None],
        score: Callable[[], Scores],
        stop: Stop,
    ) -> None:
        """Run to the end of the budget, and leave the best weights in the network.

        `start` is called in rank zero alone, and only if there is no state to resume. Then every process
        calls `ready` with the state, and may narrow the parameters to train.
        """
        saved = self.group.on_rank_zero(lambda: self._begin(start))
        if saved:
            self.state = State(**{x.name: saved[0][x.name] for x in fields(State) if x.name in saved[0]})
        ready(self.state)
        with distributed(
            self.network, self.group, self.settings.shard, self.settings.recompute
        ) as self.strategy:
            if saved:
                self._restore(saved[1])
            del saved
            with onednn_training(self.network):
                self._loop(score, stop)
            if self.state.averaged > 1:
                self._set(self.mean)
                self._score(lambda: {**score(), "averaged": self.state.averaged})
            if self.state.step > self.schedule.last_scored:
                self.keep_as_best(self.state.best)
            if self.best:
                self._set(self.best)

    def _begin(self, start: Callable[[], None]) -> Saved | None:
        if saved := self.run.latest():
            self.clock.started -= saved[0]["seconds"]
            note(f"Resuming after step {saved[0]['step']}.")
            return saved
        self.run.restart()
        start()
        return self._snapshot({}) if self.group.size > 1 else None

    def _loop(self, score: Callable[[], Scores], stop: Stop) -> None:
        state, settings = self.state, self.settings
        with progress(settings.activity) as show:
            while not self._done():
                if signal := int(self.group.most(stop.signal or 0)):
                    self._save()
                    message = f"Stopped after step {state.step}. Add --resume to the same command to go on."
                    raise Interrupted(message, signal)
                before = state.share
                self._step()
                self._average(before)
                show(state.share)
                due = state.step % (settings.eval_every or 1) == 0
                due &= self._seconds_to_train() > 2 * state.scoring_seconds  # else wait for the last score
                if state.step <= self.schedule.last_scored and (due or self._at_last_score()):
                    self._score(score)
                if state.step == self.schedule.last_scored and state.best_step < state.step:
                    if state.best_step:
                        note("An earlier step scored better, so there is no refit.")
                    state.share = 1
                if settings.save_every:
                    save_due = state.step % settings.save_every == 0
                else:
                    save_due = due and not self._done()
                if save_due:
                    self._save()
        if state.share < 1 and settings.patience and state.since_peak >= settings.patience:
            note("Stopping, as the held-out score is no longer improving.")

    def _at_last_score(self) -> bool:
        return self.state.share >= 1 or self.state.step == self.schedule.last_scored

    def _done(self) -> bool:
        stalled = 0 < (self.settings.patience or 0) <= self.state.since_peak
        no_time = self.state.step == 0 and self._seconds_to_train() <= 0
        return self.state.share >= 1 or not self.schedule.steps or stalled or no_time

    def _seconds_to_train(self) -> float:
        left = -self.group.most(-self.clock.left) if self.settings.minutes else math.inf
        last_scores = (2 if self.settings.average else 1) + self.scores_to_finish
        return left - 1.25 * last_scores * self.state.scoring_seconds - _SECONDS_TO_SAVE

    def _average(self, before: float) -> None:
        """Add the weights to the mean, if this step passed one of the last checkpoints."""
        marks = (1 - i * _BETWEEN_AVERAGED for i in range(self.settings.average or 0))
        if any(before < mark <= self.state.share for mark in marks):
            self.state.averaged += 1
            for name, p in self.parameters.items():
                x = self._whole(p)
                self.mean[name] = self.mean.get(name, x).lerp(x, 1 / self.state.averaged)

    def _step(self) -> None:
        state, settings, schedule, optimizer = self.state, self.settings, self.schedule, self.optimizer
        began, left = time.monotonic(), self._seconds_to_train()
        self.network.train()
        generators = torch.default_generator if self.device.type == "cpu" else torch
        generators.manual_seed(schedule.seed(state.step) + self.group.rank)
        bf16 = self.device if settings.precision == "bf16" else None
        self.objective.begin(state.step, state.share)
        rows, budget = schedule.batch(state.step), settings.micro_batch_tokens or 1

        def compute_gradient(budget: int) -> dict[str, float]:
            optimizer.zero_grad()  # a try that ran out of memory leaves part of a gradient
            return accumulate(self.objective, rows, budget, bf16, self.strategy)

        # One process of several cannot start again: the others are already exchanging gradients with it.
        metrics = (
            compute_gradient(budget) if self.group.size > 1 else retry_on_oom(self, budget, compute_gradient)
        )
        parameters = [p for group in optimizer.param_groups for p in group["params"]]
        norm = float(self._whole(nn.utils.clip_grad_norm_(parameters, settings.optimizer.clip)))
        if not math.isfinite(norm + metrics["loss"]):
            raise self.run.diverged(state.step + 1)

        share = (state.step + 1) / schedule.steps
        if settings.minutes:  # advance by the share of the remaining time that this step took
            spent = self.group.most(time.monotonic() - began)
            share = max(share, state.share + (1 - state.share) * spent / left) if left > 2 * spent else 1
        lr = (settings.lr or 0) * schedule.rate((state.share + share) / 2)
        for group in optimizer.param_groups:
            group["lr"] = lr * group["scale"]
        optimizer.step()
        optimizer.zero_grad()

        state.step += 1
        state.share = share
        state.tokens += int(metrics.pop("tokens"))
        if state.step % _LOG_EVERY == 0 or state.step == 1 or share >= 1:
            self._log(**metrics, lr=lr, gradient_norm=norm)

    def _score(self, score: Callable[[], Scores]) -> None:
        state, settings, began = self.state, self.settings, time.monotonic()
        self.network.eval()
        scores = self.strategy.score(score)
        state.scoring_seconds = self.group.most(time.monotonic() - began)
        merit = settings.merit(scores)
        if not math.isfinite(merit):
            raise self.run.diverged(state.step)
        when = f"Epoch {state.step / self.schedule.epoch:.3g}, step {state.step}"
        self.report(scores, f"The mean of {state.averaged} checkpoints" if "averaged" in scores else when)
        state.last = {key: x for key, x in scores.items() if key == "trial"}
        # A job may say whether the model as it began is still "ahead" of this step, "level", or "beaten".
        start = scores.get("start")
        improved = (state.peak is None or merit > state.peak) and start != "ahead"
        state.peak, state.since_peak = (merit, 0) if improved else (state.peak, state.since_peak + 1)
        # The learning rate has decayed by the last step, so an earlier step must win by a standard error.
        merit += settings.standard_error(scores) if self._at_last_score() and state.best_step else 0
        if settings.keep == "last" or not self.best or self._is_better(merit, start):
            self.keep_as_best(scores)

    def _is_better(self, merit: float, start: str | None) -> bool:
        if start and not self.state.best_step:
            return start == "beaten"
        return start != "ahead" and merit > self.settings.merit(self.state.best)

    def report(self, scores: Scores, when: str) -> None:
        self._log(**{name: value for name, value in scores.items() if isinstance(value, float)})
        note(f"{when}: {self.settings.describe(scores)}")

    def _log(self, **values: object) -> None:
        step = self.state.step
        self.run.log(step=step, epoch=step / self.schedule.epoch, seconds=round(self.clock.used, 2), **values)

    def _save(self) -> None:
        memory = self.group.merged(
            {f"memory/{lane}": x.cpu().clone() for lane, x in self.objective.memory.items()}
        )
        for name, p in self.parameters.items():
            memory |= {
                f"adam.{kind}/{name}": self._whole(x) for kind, x in self.optimizer.state.get(p, {}).items()
            }
        self.run.save(*self._snapshot(memory | {f"mean/{name}": x for name, x in self.mean.items()}))

    def _snapshot(self, more: Mapping[str, Tensor]) -> Saved:
        tensors = {f"weights/{name}": self._whole(p) for name, p in self.parameters.items()}
        if self.state.best_step != self.state.step or self.state.step == 0:
            tensors |= {f"best/{name}": x for name, x in self.best.items()}
        self.state.seconds = self.clock.used
        return asdict(self.state), {**tensors, **more}

    def _restore(self, tensors: Mapping[str, Tensor]) -> None:
        parts: dict[str, dict[str, Tensor]] = {}
        for key, x in tensors.items():
            part, _, name = key.partition("/")
            parts.setdefault(part, {})[name] = x.clone()
        weights, parameters = parts.pop("weights"), self.parameters
        if any(name not in weights or weights[name].shape != p.shape for name, p in parameters.items()):
            raise self.run.base_changed()
        self._set(weights)
        self.best = parts.pop("best", weights if self.state.best_step else {})
        self.mean = parts.pop("mean", {})
        self.objective.memory.update({int(lane): x for lane, x in parts.pop("memory", {}).items()})
        for part, moments in parts.items():
            for name, x in moments.items():
                p = parameters[name]
                self.optimizer.state[p][part.removeprefix("adam.")] = self.strategy.piece(x, p)

    def _whole(self, x: Tensor) -> Tensor:
        return self.strategy.whole(x.detach()).cpu()

    @torch.no_grad()
    def _set(self, weights: Mapping[str, Tensor]) -> None:
        for name, p in self.parameters.items():
            p.copy_(self.strategy.piece(weights[name], p))
