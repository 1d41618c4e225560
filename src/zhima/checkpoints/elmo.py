"""The ELMo authors' `options.json` and HDF5 weights, read into our names."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import h5py
import torch
from torch import Tensor

from zhima.checkpoints.family import Fields
from zhima.console import listed
from zhima.errors import ModelError
from zhima.nn.elmo import ElmoConfig, Mix


def read_options(options: dict[str, Any]) -> Fields:
    """Convert `options.json` to the `config.json` of our own ELMo format."""
    try:
        cnn, lstm = options["char_cnn"], options["lstm"]
        fields = {
            "characters": cnn["max_characters_per_token"],
            "character_width": cnn["embedding"]["dim"],
            "filters": cnn["filters"],
            "activation": cnn["activation"],
            "highways": cnn.get("n_highway", 0),
            "layers": lstm.get("n_layers", 1),
            "cell": lstm["dim"],
            "projection": lstm["projection_dim"],
            "cell_clip": lstm.get("cell_clip"),
            "projection_clip": lstm.get("proj_clip"),
            "skip_connections": lstm.get("use_skip_connections", False),
        }
    except (KeyError, TypeError, AttributeError) as error:
        raise ModelError(f"options.json lacks {error}; only ELMo with a character CNN is supported") from None
    return {"model_type": "zhima-elmo", "backbone": fields}


def read_hdf5(folder: Path, config: ElmoConfig) -> dict[str, Tensor]:
    theirs = _datasets(folder)
    try:
        ours = _convert(theirs.pop, config)
    except KeyError as error:
        raise ModelError(f"the tensor {error} is missing") from None
    if theirs:
        raise ModelError(f"it has tensors that options.json has no place for: {listed(theirs)}")
    return ours


def _convert(take: Callable[[str], Tensor], config: ElmoConfig) -> dict[str, Tensor]:
    characters = take("char_embed")
    ours = {
        "spelling.characters.weight": torch.cat([torch.zeros_like(characters[:1]), characters]),
        "spelling.project.weight": take("CNN_proj/W_proj").T,
        "spelling.project.bias": take("CNN_proj/b_proj"),
    }
    for i in range(len(config.filters)):
        ours[f"spelling.convolutions.{i}.weight"] = take(f"CNN/W_cnn_{i}")[0].permute(2, 1, 0)
        ours[f"spelling.convolutions.{i}.bias"] = take(f"CNN/b_cnn_{i}")
    for i in range(config.highways):
        for name, theirs in (("transform", "transform"), ("gate", "carry")):
            ours[f"spelling.highways.{i}.{name}.weight"] = take(f"CNN_high_{i}/W_{theirs}").T
            ours[f"spelling.highways.{i}.{name}.bias"] = take(f"CNN_high_{i}/b_{theirs}")
    for i in range(2 * config.layers):
        cell = f"RNN_{i % 2}/RNN/MultiRNNCell/Cell{i // 2}/LSTMCell/"
        gates = take(cell + "W_0")
        ours[f"lstms.{i}.input.weight"] = gates[: config.projection].T
        ours[f"lstms.{i}.recurrent.weight"] = gates[config.projection :].T
        ours[f"lstms.{i}.input.bias"] = take(cell + "B")
        ours[f"lstms.{i}.project.weight"] = take(cell + "W_P_0").T
        ours[f"lstms.{i}.start_output"] = torch.zeros(config.projection)
        ours[f"lstms.{i}.start_cell"] = torch.zeros(config.cell)
    return ours | {f"mix.{name}": x for name, x in Mix(config).state_dict().items()}


def _datasets(folder: Path) -> dict[str, Tensor]:
    """Read the folder's one HDF5 file of weights. Others, such as stored embeddings, may lie beside it."""
    found: dict[str, dict[str, Tensor]] = {}
    for path in sorted([*folder.glob("*.hdf5"), *folder.glob("*.h5")]):
        try:
            with h5py.File(path, "r") as file:
                if "char_embed" in file:
                    names: list[str] = []
                    file.visit(names.append)
                    arrays = (name for name in names if isinstance(file[name], h5py.Dataset))
                    found[path.name] = {name: torch.from_numpy(file[name][...]) for name in arrays}
        except OSError:
            raise ModelError(f"{path.name} is truncated or damaged") from None
    if len(found) != 1:
        raise ModelError(
            f"it needs exactly one .hdf5 file of ELMo weights, and has {listed(found) or 'none'}"
        )
    return found.popitem()[1]
