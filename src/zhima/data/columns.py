"""Which columns hold the text and the label."""

from pydantic import BaseModel, ConfigDict, ValidationInfo, field_validator


class Reading(BaseModel):
    """What the user said about a file. Whatever is left out is inferred."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    text_column: tuple[str, ...] = ()
    pair_column: str | None = None
    label_column: str | None = None
    encoding: str | None = None
    header: bool | None = None

    @field_validator("text_column", "pair_column", "label_column", mode="before")
    @classmethod
    def _names(cls, value: object, info: ValidationInfo) -> object:
        """A column may be given by its number, and a single text column needs no list."""
        if info.field_name != "text_column":
            return str(value) if isinstance(value, int) else value
        return [str(x) for x in value] if isinstance(value, list | tuple) else [str(value)]


class Columns(BaseModel):
    """Columns by name. A file with no header has the names "1", "2" and so on."""

    model_config = ConfigDict(frozen=True)

    text: tuple[str, ...]
    pair: str | None = None
    label: str | None = None
