"""What all parts of a recipe share: their fields are their settings."""

import inspect
from collections.abc import Iterator, Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict

from zhima.console import listed
from zhima.errors import SettingsError, validated


class Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def settings(self) -> dict[str, Any]:
        return {"kind": type(self).__name__, **self.model_dump(mode="json", exclude_none=True)}

    @classmethod
    def changed(cls, part: Self | None, settings: Mapping[str, Any], table: str) -> Self:
        """Return `part` with other settings. Another `kind` swaps it for that class, at its defaults."""
        fields = dict(settings)
        name = fields.pop("kind", type(part).__name__)
        if part is not None and name == type(part).__name__:
            return validated(type(part), dict(part) | fields, table)
        kinds = {kind.__name__: kind for kind in cls._kinds() if not inspect.isabstract(kind)}
        if not isinstance(name, str) or name not in kinds:
            raise SettingsError(
                f"{table}.kind is one of {listed(kinds, 20)}, not {name!r}. "
                "A class of your own can only be used from Python."
            )
        return validated(kinds[name], fields, table)

    @classmethod
    def _kinds(cls) -> Iterator[type[Self]]:
        for kind in cls.__subclasses__():
            yield kind
            yield from kind._kinds()
