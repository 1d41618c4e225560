"""A network over a group of processes: whole in each (DDP), or a shard in each (FSDP2)."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from copy import copy
from functools import partial
from typing import Any, TypeVar, cast

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from zhima.console import note
from zhima.nn.blocks import Block, Residual
from zhima.nn.elmo import CharacterCnn
from zhima.nn.lstm import ProjectedLstm
from zhima.trainer.group import Group

T = TypeVar("T")


class _Root(nn.Module):
    """A module whose `forward` runs any function.

    DDP and FSDP hook only `forward`, whereas an objective calls the network's parts directly.
    """

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, work: Callable[[], T]) -> T:
        return work()


class Strategy:
    """How a network is spread over processes. This base class is for a single process."""

    def __init__(self, group: Group) -> None:
        self.group = group

    def passes(self, own: int) -> int:
        """How many backward passes to make, for `own` micro-batches."""
        return max(own, 1)

    def within(self, budget: int) -> int:
        """The tokens that an objective may put into one call of the backbone."""
        return budget

    def backward(self, loss: Callable[[], Tensor], last: bool) -> Tensor:
        value = loss()
        value.backward()
        return value.detach()

    def score(self, work: Callable[[], T]) -> T:
        """Run `work`, which scores the network, and give every process rank zero's result."""
        return self.group.on_rank_zero(work)

    def whole(self, x: Tensor) -> Tensor:
        """Gather a full weight, gradient or moment from what each process holds of it."""
        return x

    def piece(self, x: Tensor, like: Tensor) -> Tensor:
        """Take this process's share of a full tensor. It is the inverse of `whole`."""
        return x.to(like.device)

    def close(self) -> None:
        """Turn the network back into an ordinary one."""


class Replicated(Strategy):
    """DDP: each process holds the whole network."""

    def __init__(self, group: Group, network: nn.Module) -> None:
        super().__init__(group)
        # A batch may leave a head unused. This option also keeps the buckets, and so the rounding, fixed.
        self.root = nn.parallel.DistributedDataParallel(_Root(network), find_unused_parameters=True)

    def backward(self, loss: Callable[[], Tensor], last: bool) -> Tensor:
        with nullcontext() if last else self.root.no_sync():
            value: Tensor = self.root(loss)
            (value * self.group.size).backward()  # torch averages over processes, and these are to be summed
        return value.detach()


class Sharded(Strategy):
    """FSDP2: each process holds a shard of the weights.

    Each call of a layer gathers its weights from all processes, so all must make the same calls.
    """

    def __init__(self, group: Group, network: nn.Module) -> None:
        from torch.distributed.device_mesh import init_device_mesh
        from torch.distributed.fsdp import fully_shard

        super().__init__(group)
        mesh = init_device_mesh(next(network.parameters()).device.type, (group.size,))
        frozen = {p for p in network.parameters() if not p.requires_grad}
        self.root: Any = _Root(network)
        # FSDP changes a module's class and adds hooks, and has no way to undo that.
        self._before = {
            module: (type(module), {name: copy(x) for name, x in vars(module).items() if "_hooks" in name})
            for module in self.root.modules()
        }
        # A decoder's cross-attention is also used outside its layer, to remember the source.
        crosses = {block.cross for block in network.modules() if isinstance(block, Block)}
        for module in (*(layer for layer in _layers(network) if layer not in crosses), self.root):
            fully_shard(module, mesh=mesh, ignored_params=frozen)

    def passes(self, own: int) -> int:
        return int(self.group.most(own))

    def within(self, budget: int) -> int:
        return sys.maxsize

    def backward(self, loss: Callable[[], Tensor], last: bool) -> Tensor:
        value: Tensor = self.root(loss)
        (value * self.group.size).backward()
        return value.detach()

    def score(self, work: Callable[[], T]) -> T:
        with torch.no_grad():
            result = self.root(work)
        self.root.reshard()
        return self.group.on_rank_zero(lambda: cast(T, result))

    def whole(self, x: Tensor) -> Tensor:
        return cast(Tensor, x.full_tensor()) if hasattr(x, "full_tensor") else x

    def piece(self, x: Tensor, like: Any) -> Tensor:
        from torch.distributed.tensor import distribute_tensor

        x = x.to(like.device)
        return distribute_tensor(x, like.device_mesh, like.placements, src_data_rank=None) if x.ndim else x

    def close(self) -> None:
        plain = {p: nn.Parameter(self.whole(p.detach()), p.requires_grad) for p in self.root.parameters()}
        for module in self.root.modules():
            for name, p in list(module.named_parameters(recurse=False)):
                setattr(module, name, plain[p])
        for module, (kind, hooks) in self._before.items():
            module.__class__ = kind
            vars(module).update(hooks)


@contextmanager
def distributed(network: nn.Module, group: Group, shard: bool, recompute: bool) -> Iterator[Strategy]:
    """Wrap a network for its group of processes, and yield the strategy.

    `recompute` keeps only each layer's input, and runs the layer again in the backward pass.
    """
    for layer in _layers(network) if recompute else ():
        vars(layer)["forward"] = partial(checkpoint, layer.forward, use_reentrant=False)
    # ELMo's fine-tuning trains a few numbers, one of them a scalar, which FSDP refuses.
    divisible = all(p.ndim for p in network.parameters() if p.requires_grad)
    if shard and not (group.size > 1 and divisible):
        note("There is nothing to shard." if group.size > 1 else "--shard does nothing in one process.")
    if group.size == 1:
        strategy = Strategy(group)
    else:
        strategy = (Sharded if shard and divisible else Replicated)(group, network)
    yield strategy
    strategy.close()


def _layers(network: nn.Module) -> list[nn.Module]:
    """The modules to shard or recompute.

    They are half-blocks, since ALBERT may share one half and not the other.
    """
    return [x for x in network.modules() if isinstance(x, Residual | ProjectedLstm | CharacterCnn)]
