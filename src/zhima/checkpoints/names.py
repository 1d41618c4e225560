"""Strict two-way tables between our tensor names and a checkpoint's."""

import re
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn

from zhima.errors import ModelError

_INDEX = re.compile(r"(?<=\.)\d+(?=\.)")


class Link(NamedTuple):
    """A foreign name, and how that tensor is laid out."""

    name: str
    transposed: bool = False  # input × output
    third: int | None = None  # queries, keys and values side by side
    by_head: bool = False  # [W, H, D]
    as_row: bool = False  # a vector stored as [1, V]


# Our module or tensor -> theirs. "{}" is a layer's number, and "*" stands for any name.
Table = Mapping[str, str | Link]


def pattern(name: str) -> str:
    """Replace each layer number in a tensor's name with "{}"."""
    return _INDEX.sub("{}", name)


def link(table: Table, key: str) -> Link:
    """Look up the checkpoint's name and layout for one of our tensors."""
    general = pattern(key)
    module, _, leaf = general.rpartition(".")
    if general in table:
        found, suffix = table[general], ""
    elif module in table:
        found, suffix = table[module], f".{leaf}"
    else:
        found, suffix = table["*"], key
    found = Link(found) if isinstance(found, str) else found
    return found._replace(name=found.name.format(*_INDEX.findall(key)) + suffix)


def fill(module: nn.Module, table: Table, tensors: Mapping[str, Tensor], copy: bool = True) -> set[str]:
    """Give a module built on the meta device its tensors, in fp32. Returns the names that were used."""
    used = set()
    for key, target in module.state_dict(keep_vars=True).items():
        name, transposed, third, by_head, as_row = link(table, key)
        if name not in tensors:
            if target.is_meta:
                raise ModelError(f"the tensor '{name}' is missing")
            continue  # tied to one that is already filled
        x = tensors[name]
        x = x.flatten(1) if by_head and x.ndim == 3 else x
        x = x.t() if transposed else x.squeeze(0) if as_row else x
        x = x if third is None else x.tensor_split(3)[third]
        if x.shape != target.shape:
            raise ModelError(f"the tensor '{name}' has shape {list(tensors[name].shape)}, unlike its config")
        if not x.is_floating_point():
            raise ModelError(f"the tensor '{name}' is {x.dtype}, and quantised weights are not supported")
        if target.is_meta:
            # A copy, so that the file may be replaced while the model is open.
            usable = not copy and x.dtype == torch.float32 and x.is_contiguous()
            x = x.detach() if usable else torch.empty(x.shape).copy_(x)
            torch.utils.swap_tensors(target, nn.Parameter(x) if isinstance(target, nn.Parameter) else x)
        elif not torch.equal(target, x.float()):
            raise ModelError(f"the tensor '{name}' differs from the one that it should share")
        used.add(name)
    return used


def extract(module: nn.Module, table: Table, heads: int = 1) -> dict[str, Tensor]:
    """Return a module's tensors under the checkpoint's names. It is the inverse of `fill`."""
    pieces: dict[Link, dict[int, Tensor]] = defaultdict(dict)
    for key, x in module.state_dict().items():
        found = link(table, key)
        pieces[found._replace(third=None)][found.third or 0] = x
    tensors = {}
    for (name, transposed, _, by_head, as_row), thirds in pieces.items():
        x = torch.cat([thirds[i] for i in range(3)]) if len(thirds) > 1 else thirds[0].clone()
        x = x.t() if transposed else x[None] if as_row else x
        tensors[name] = x.unflatten(1, (heads, -1)) if by_head else x
    return tensors
