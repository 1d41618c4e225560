"""Rows that share a fault, for one warning about them all."""

from dataclasses import dataclass, field

from zhima.console import listed

_SHOWN = 5


@dataclass
class Places:
    """Keeps only the first few numbers, so that memory does not grow with the file."""

    unit: str = "line"
    count: int = 0
    first: list[int | str] = field(default_factory=list)

    def add(self, number: int | str) -> None:
        self.count += 1
        if self.count <= _SHOWN:
            self.first.append(number)

    def rows(self, fault: str) -> str:
        """'2 rows with no label (lines 4, 9)'."""
        s = "s" * (self.count > 1)
        more = f" and {self.count - _SHOWN:,} more" if self.count > _SHOWN else ""
        return f"{self.count:,} row{s} with {fault} ({self.unit}{s} {listed(self.first, _SHOWN)}{more})"
