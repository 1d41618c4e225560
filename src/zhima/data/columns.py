"""Which columns hold the text and the label."""

from pydantic import BaseModel, ConfigDict


class Reading(BaseModel):
    """What the user said about a file. Whatever is left out is inferred."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    text_column: tuple[str, ...] = ()
    pair_column: str | None = None
    label_column: str | None = None
    encoding: str | None = None
    header: bool | None = None


class Columns(BaseModel):
    """Columns by name. A file with no header has the names "1", "2" and so on."""

    model_config = ConfigDict(frozen=True)

    text: tuple[str, ...]
    pair: str | None = None
    label: str | None = None
