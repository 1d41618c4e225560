"""Distillation (Hinton et al. 2015): a student's loss is how far its scores are from its teacher's."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from zhima.errors import ModelError
from zhima.inference.packing import piece_vectors
from zhima.inference.torch_backend import TorchBackend
from zhima.nn.heads import Network
from zhima.nn.kernels import inference
from zhima.nn.layout import Layout
from zhima.objectives.head import HeadObjective
from zhima.tasks.task import EncodedInput, HeadInput, HeadTask, TrainingExample, split_by_group
from zhima.workflows.distil.settings import CompressSettings

_VECTORS_FITTED, _RIDGE = 4096, 1e-2


@torch.inference_mode()
def teach(
    teacher: TorchBackend,
    teacher_reads: Sequence[EncodedInput[object]],
    student_reads: Sequence[EncodedInput[object]],
    states: bool,
) -> list[TrainingExample]:
    """Make the student's targets.

    Each is the teacher's logits for a vector, followed by the vector itself if `states`.
    """
    head = teacher.network.classifier
    assert head
    pieces = [piece for read in teacher_reads for piece in read.pieces]
    found = piece_vectors(
        teacher.network.backbone,
        pieces,
        head.info.pooling,
        lambda x: torch.cat([head(x), x], 1) if states else head(x),
    )
    groups = [read.pieces for read in student_reads]
    if head.info.pooling is None:
        if pointer := teacher.head_task().loss == "pointer":
            _check_same_windows(pieces, [piece for group in groups for piece in group])
        # Where two vocabularies find different words in a text, the teacher's tags fit none of the student's.
        return [
            TrainingExample([piece], target, 1 if pointer else piece.vectors)
            for group, rows in zip(
                groups, split_by_group(found.cpu().numpy(), [x.pieces for x in teacher_reads]), strict=True
            )
            if len(rows) == sum(piece.vectors for piece in group)
            for piece, target in zip(group, split_by_group(rows, [[piece] for piece in group]), strict=True)
        ]
    return list(map(TrainingExample, groups, split_by_group(found.cpu().numpy(), groups)))


def _check_same_windows(teacher_pieces: Sequence[HeadInput], student_pieces: Sequence[HeadInput]) -> None:
    a, b = (
        [(x.windows[0].ids.tobytes(), np.asarray(x.rows).tobytes()) for x in side]
        for side in (teacher_pieces, student_pieces)
    )
    if a != b:
        raise ModelError("Answers are spans of tokens, so a --student for qa needs its teacher's tokenizer.")


class DistillationObjective(HeadObjective):
    """The divergence from the teacher's logits, plus the distance to its vectors if the targets have them."""

    def __init__(
        self,
        task: HeadTask[Any, Any, Any],
        network: Network,
        targets: Sequence[TrainingExample],
        settings: CompressSettings,
    ) -> None:
        assert network.classifier
        super().__init__(task, network, network.classifier, targets, lm_weight=0)
        self.temperature, self.outputs = settings.temperature, len(self.head.labels)
        spread = np.concatenate([target.values for target in targets[:_VECTORS_FITTED]]).var(0) + 1e-12
        self.unit = float(spread[0])  # the variance of a regressor's values
        if len(spread) > self.outputs:
            self.weights["state"], self.state_unit = (
                settings.state_weight,
                float(spread[self.outputs :].sum()),
            )

    def counts(self, rows: Sequence[int]) -> dict[str, float]:
        return {**super().counts(rows), "state": sum(len(self.targets[i].values) for i in rows)}

    def losses(self, rows: Sequence[int], budget: int) -> dict[str, Tensor]:
        targets = [self.targets[i] for i in rows]
        vectors = self.vectors([piece for target in targets for piece in target.pieces], budget)[0].float()
        y = self._values(targets)
        with torch.autocast(vectors.device.type, enabled=False):
            losses = {"label": self._divergence(self.head(vectors), y[:, : self.outputs], targets)}
        if "state" in self.weights:
            losses["state"] = F.mse_loss(vectors, y[:, self.outputs :], reduction="sum") / self.state_unit
        return losses

    def _divergence(
        self, student_logits: Tensor, teacher_logits: Tensor, targets: Sequence[TrainingExample]
    ) -> Tensor:
        """Return T² KL(teacher ‖ student) at temperature T, over whatever the task's softmax runs over."""
        if self.task.loss == "squared_error":
            return F.mse_loss(student_logits, teacher_logits, reduction="sum") / self.unit
        sides = [student_logits, teacher_logits]
        if self.task.loss == "binary_cross_entropy":  # a yes and a no for each label
            sides = [torch.stack([x, torch.zeros_like(x)], 1) for x in sides]
        elif self.task.loss == "pointer":
            layout = Layout.of([len(target.values) for target in targets], student_logits.device)
            sides = [layout.pad(x).masked_fill(~layout.filled[..., None], -1e9) for x in sides]
        log_q, log_p = ((x / self.temperature).log_softmax(1) for x in sides)
        return self.temperature**2 * F.kl_div(log_q, log_p, reduction="sum", log_target=True)

    def fit_head(self) -> None:
        """Start a new head at the least-squares fit to the teacher, so that its gradients mean something."""
        enough = np.cumsum([len(target.values) for target in self.targets]).searchsorted(_VECTORS_FITTED)
        targets, output = self.targets[: int(enough) + 1], self.head.output
        with inference(self.backbone):
            pieces = [piece for target in targets for piece in target.pieces]
            x = (
                piece_vectors(self.backbone, pieces, self.head.info.pooling, self.head.features)
                .cpu()
                .double()
            )
        y = self._values(targets).cpu().double()
        x_mean, y_mean = (side.mean(0) * self.head.info.bias for side in (x, y))
        gram = (x - x_mean).T @ (x - x_mean)
        gram += (_RIDGE * gram.diagonal().mean() + 1e-9) * torch.eye(len(gram))
        weight = torch.linalg.solve(gram, (x - x_mean).T @ (y - y_mean))
        with torch.no_grad():
            for parameter, fitted in zip(
                output.parameters(), (weight.T, y_mean - x_mean @ weight), strict=False
            ):
                parameter.copy_(fitted)

    def _values(self, targets: Sequence[TrainingExample]) -> Tensor:
        return torch.from_numpy(np.concatenate([target.values for target in targets])).to(
            self.backbone.device
        )
