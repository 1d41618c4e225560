"""Opening the views that the budget can afford to compare."""

from collections.abc import Callable, Mapping, Sequence
from statistics import fmean
from typing import Any

import torch

from zhima.checkpoints.checkpoint import Checkpoint
from zhima.checkpoints.opening import open_checkpoint
from zhima.console import warn
from zhima.errors import ModelError
from zhima.objectives.frozen_layers import freezable_layers
from zhima.text.inputs import Input
from zhima.workflows.selection.budget import COMPARING, LABELLED, Budget
from zhima.workflows.selection.comparison import FEWEST_COMPARED
from zhima.workflows.selection.encoder import Encoder
from zhima.workflows.selection.views import Language, View, lowest, templated

_FEWEST_LAYERS = 6  # a smaller language model knows too little for a template, and has no layer to spare
_ROWS_MEASURED = 200


class Opener:
    """Opens views as encoders.

    `overrides` change the backbones' configs, and `attach` gives a checkpoint a head for the task.
    """

    def __init__(
        self, attach: Callable[[Checkpoint], object], device: torch.device, overrides: Mapping[str, Any]
    ) -> None:
        self.attach, self.device, self.overrides = attach, device, overrides

    def open(self, view: View) -> Encoder:
        return Encoder(view, open_checkpoint(view.model, self.overrides), self.attach, self.device)

    def affordable(
        self, first: Encoder, others: Sequence[View], inputs: Sequence[Input], budget: Budget
    ) -> list[Encoder]:
        """Open each further view that could read all the labelled `inputs`, and be compared on enough."""
        encoders, some = [first], inputs[:: len(inputs) // _ROWS_MEASURED + 1]
        tokens = fmean(map(first.cost, first.task.read(some))) / first.backbone.cost if others and some else 0
        compared = first.backbone.cost * 1.0
        for view in others:
            cost = view.cost or first.backbone.cost
            if not (
                budget.affords(cost * tokens * len(inputs), LABELLED)
                and budget.affords((compared + cost) * tokens * min(len(inputs), FEWEST_COMPARED), COMPARING)
            ):
                continue
            try:
                encoders.append(self.open(view))
                compared += cost
            except ModelError as error:
                warn(f"{view} is not tried. {error}")
        return encoders


def other_views(encoder: Encoder, shape: str, language: Callable[[], Language]) -> list[View]:
    """List the views of a model that the user named, besides its usual one."""
    view, layers = encoder.view, freezable_layers(encoder.backbone)
    if not (encoder.fills_masks and layers >= _FEWEST_LAYERS):
        return []
    view = view.model_copy(update={"cost": encoder.backbone.cost})
    if shape == "words":
        return [lowest(view, 2 * layers // 3, layers)]
    return templated(view, language()) if shape == "texts" else []
