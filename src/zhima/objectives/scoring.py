"""The held-out loss, which means the same whatever a recipe is trained to minimise."""

from collections.abc import Sequence

from zhima.errors import SettingsError
from zhima.nn.heads import Network
from zhima.objectives.bilm import BidirectionalLm
from zhima.objectives.causal import CausalLm
from zhima.objectives.example import Example
from zhima.objectives.masked import MaskedLm
from zhima.objectives.objective import Step
from zhima.objectives.permutation import PermutationLm

_STANDARD = MaskedLm(), CausalLm(), PermutationLm(), BidirectionalLm()


def nats(network: Network, examples: Sequence[Example]) -> float:
    """−Σ ln p(target), by the backbone's standard objective.

    The recipe's own is not used, since it may be the user's, with any loss.
    """
    kind = type(network.backbone)
    for objective in _STANDARD:
        if objective.fits(kind):
            return float(objective.losses(network, examples, Step())["tokens"])
    raise SettingsError(f"A {kind.__name__} is no language model, so it has no dev_loss to pretrain by.")
