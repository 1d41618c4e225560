"""What the user has said about a file, and what its reader is looking for."""

import os
import re
from typing import Annotated, Literal, NamedTuple

from pydantic import BaseModel, BeforeValidator, ConfigDict

from zhima.storage.manifest import Columns

WHOLE_LINE = "whole-line"  # as a text column: split nothing

# A column or a sheet may be given by its number, and a single text column needs no list.
Name = Annotated[str, BeforeValidator(lambda x: str(x) if isinstance(x, int) else x)]
Names = Annotated[tuple[Name, ...], BeforeValidator(lambda x: x if isinstance(x, list | tuple) else [x])]


class TextReading(BaseModel):
    """The user's settings for reading texts from a file. Whatever is left out is inferred."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    text_column: Names = ()
    encoding: str | None = None
    header: bool | None = None
    sheet: Name | None = None


class Reading(TextReading):
    """The user's settings for reading a file that may also have pairs and labels."""

    task: str | None = None
    pair_column: Name | None = None
    label_column: Name | None = None
    minus_one: Literal["class", "unlabelled"] | None = None
    # A file whose lines translate those of this one.
    target: Annotated[
        str | None, BeforeValidator(lambda x: os.fspath(x) if isinstance(x, os.PathLike) else x)
    ] = None


class Wanted(NamedTuple):
    """What the caller is looking for in a file, which guides the inference of its format and columns."""

    labels: bool = False
    trained: Columns | None = None  # the columns of the file that the model learned from
    titles: re.Pattern[str] | None = None  # more names of columns, of which two make a header
    columns: bool = False  # a text never comes alone, so the file has several
    words: bool = False  # it may have a word on each line
    whole_lines: bool = False  # only a suffix, a header or a tab on every line makes it a table
    verbatim: bool = False  # what looks like an entity's mark is part of the text
    prose: bool = False  # a corpus, which has no pairs and needs no labels
    lenient: bool = False  # a byte that does not decode spoils only its own row
    unlabelled: bool = False  # rows with no label are of use, so they are not left out
    results: tuple[tuple[str, ...], ...] = ()  # each task's keys, which an earlier prediction may have added
