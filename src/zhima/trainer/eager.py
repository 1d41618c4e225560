"""torch's optimisers, without the wrappers that import its compiler.

That import takes longer than a small run.
"""

from functools import cache
from inspect import unwrap
from typing import Any, TypeVar, cast

import torch

Kind = TypeVar("Kind", bound=type[torch.optim.Optimizer])
_WRAPPED = "add_param_group", "zero_grad", "state_dict", "load_state_dict"


@cache
def _eager(kind: Any) -> type:
    methods = {name: unwrap(getattr(kind, name)) for name in _WRAPPED}
    # The only other thing that the wrapper of `step` does is to turn gradients off.
    return type(kind.__name__, (kind,), {**methods, "step": torch.no_grad()(unwrap(kind.step))})


def eager(kind: Kind) -> Kind:
    """The same optimiser, for code that is never compiled."""
    return cast(Kind, _eager(cast(type, kind)))
