"""Checking the settings of `zhima compress`, and starting its run."""

from collections.abc import Mapping
from typing import Any

from zhima.console import rank_zero_only
from zhima.errors import SettingsError, validated
from zhima.storage.folder import check_destination, check_out_is_not_source
from zhima.trainer.settings import Config, Launch, data_settings, data_source, merge_settings, read_config
from zhima.workflows.distil.settings import CompressSettings


@rank_zero_only()
def run_compression(data: Any, dev: Any, config: Config, given: Mapping[str, Any], launch: Launch) -> None:
    settings = validated(
        CompressSettings, merge_settings(read_config(config), {**given, **data_settings(dev=dev)})
    )
    if settings.static and settings.layers:
        raise SettingsError("A static student has no layers, so leave out --layers.")
    if settings.static and "vocab_size" in settings.backbone:
        raise SettingsError("A static student has its teacher's vocabulary, so leave out vocab_size.")
    for source in filter(None, (settings.model, None if settings.static else settings.student)):
        check_out_is_not_source(launch.out, source)
    check_destination(launch.out, launch.resume, launch.overwrite)

    from zhima.trainer.run import run
    from zhima.workflows.distil.distillation import Distillation

    run(Distillation(launch.reading(data), settings, data, data_source("dev", dev, settings, config)))
