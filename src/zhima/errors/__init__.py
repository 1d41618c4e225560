"""The errors a user can cause and mend. Anything else that is raised is a fault in zhima."""

import sys
from collections.abc import Mapping
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, TypeVar

from zhima.errors.wording import worded

if TYPE_CHECKING:
    from pydantic import BaseModel, ValidationError

Checked = TypeVar("Checked", bound="BaseModel")


class ZhimaError(Exception):
    """Base class. The message says what is wrong and what to do about it."""

    def __init__(self, message: str = "") -> None:
        super().__init__(worded(message))


class DataError(ZhimaError):
    """A file or an input cannot be read as asked. `line` counts in `unit`s, such as a sheet's rows."""

    def __init__(self, problem: str, file: str | None = None, line: int | None = None, unit: str = "line"):
        super().__init__(problem)
        self.problem, self.file, self.line, self.unit = self.args[0], file, line, unit

    def __str__(self) -> str:
        line = f", {self.unit} {self.line}" if self.line else ""
        return f"{self.file}{line}: {self.problem}" if self.file else self.problem


class NotText(DataError):
    """A file is empty or binary. A folder's reader passes over it."""


class ModelError(ZhimaError):
    """A model cannot be found or opened, or cannot do what was asked."""


class SettingsError(ZhimaError):
    """A flag, keyword or config value is wrong."""


class TrainingError(ZhimaError):
    """A run cannot start or go on."""


class Interrupted(KeyboardInterrupt):
    """A signal stopped a run, after it saved what it needs to resume."""

    def __init__(self, message: str, signal: int) -> None:
        super().__init__(worded(message))
        self.signal = signal

    def __reduce__(self) -> tuple[Any, ...]:  # one process passes it to the others
        return Interrupted, (str(self), self.signal)


def require(extra: str, *modules: str) -> None:
    """Refuse to go on without these modules. Each is a package of that name, and `extra` has them all."""
    if missing := [name for name in modules if name not in sys.modules and not find_spec(name)]:
        raise ModelError(
            f"This needs {' and '.join(missing)}. Install with: pip install {' '.join(missing)}, "
            f"or in zhima's clone: pip install '.[{extra}]'"
        )


def validated(kind: type[Checked], fields: Mapping[str, Any], table: str = "") -> Checked:
    """Validate the user's settings, or raise `SettingsError`. `table` is their place in a config."""
    from pydantic import ValidationError

    try:
        return kind.model_validate(fields)
    except ValidationError as error:
        raise SettingsError(f"Check the settings: {explain(error, table)}.") from None


def explain(error: "ValidationError", table: str = "") -> str:
    """Put pydantic's report on one line."""
    problems = []
    for problem in error.errors():
        key = ".".join(map(str, (table, *problem["loc"]))).lstrip(".")
        message = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "extra_forbidden":
            problems.append(f"there is no setting '{key}'")
        else:
            problems.append(f"{key}: {message}" if key else message)
    return "; ".join(problems)
