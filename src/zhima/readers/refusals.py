"""Errors for a table whose columns are not clear. Each names a flag only if that could settle it."""

from collections.abc import Iterable, Mapping

from zhima.console import listed
from zhima.errors import DataError
from zhima.readers.cells import follow, is_number, structured
from zhima.readers.labels import has_fractions, look_like_classes
from zhima.readers.lines import PLAIN
from zhima.readers.names import is_id_name
from zhima.readers.profiles import Profile, profile_of
from zhima.readers.table import NoLabels, Table


def unclear(table: Table, problem: str, flag: str) -> DataError:
    """Build an error that states the problem, names the flag that settles it, and lists the columns."""
    samples = (
        f"'{name}' ({' '.join(''.join(table.texts(name)[:1]).split())[:30]!r})" for name in table.names[:21]
    )
    return table.error(
        f"{problem}. Give {flag} a name, a dotted path or a number. The columns are {listed(samples, 20)}."
    )


def quoted(names: Iterable[str]) -> str:
    return listed((f"'{name}'" for name in names), 20)


def no_text_error(table: Table, free: dict[str, Profile], flag: str) -> DataError:
    """Say that no column is the text, with a flag only if a text lies inside one."""
    if paths := [x for x in inner_paths(table, free) if profile_of(_inner_texts(table, x)).prose]:
        return table.error(f"no column holds text. If it is in '{paths[0]}', pass {flag} {paths[0]}.")
    return table.unknown(f"no column holds text. The columns are {quoted(table.names)}.")


def no_labels_error(table: Table, free: dict[str, Profile]) -> DataError:
    """Say why no column is the labels, with a flag only where there is something for it to name."""
    hidden = [x for x in table.sample[0] if x.endswith("suggestion")] if table.tool else []
    paths = [x for x in inner_paths(table, free) if look_like_classes(_inner_texts(table, x))]
    if offered := [*hidden, *paths]:
        problem = f"no column is plainly the labels. If '{offered[0]}' is, pass --label-column {offered[0]}."
        return NoLabels(problem, table.name) if hidden else table.error(problem)
    filled = [x for x in free if free[x].filled and (not is_id_name(x) or has_fractions(table.texts(x)))]
    if nested := [x for x in filled if any(_holds_objects(cells.get(x)) for cells in table.sample)]:
        return table.unknown(f"column '{nested[0]}' is not laid out as any labels that zhima knows.")
    if not filled or len(table.names) == 1:
        firsts = [text.split()[0] for text in table.texts(table.names[0])] if table.format == PLAIN else []
        flag = (
            "If each line starts with its label, pass --label-column 1. " if look_like_classes(firsts) else ""
        )
        return table.no_labels(
            f"it has no labels. {flag}`zhima suggest` picks rows to label, "
            "and --labels trains from names alone."
        )
    problem = (
        "no column is plainly the labels. Numbers need --task regress, and translations --task translate"
    )
    error = unclear(table, problem, "--label-column")
    whole = [x for x in filled if free[x].filled > 0.9 * len(table.sample)]
    could_be = any(free[x].prose or _are_amounts(table.texts(x)) for x in whole)
    return error if could_be else NoLabels(error.problem, table.name)


def _are_amounts(texts: list[str]) -> bool:
    """True if they are numbers, and do not only count the rows up or down as a ticket's number does."""
    counts = [int(text) for text in texts if text.isdecimal() and len(text) < 40]
    in_order = sorted(set(counts)) in (counts, counts[::-1])
    return all(map(is_number, texts)) and not (in_order and len(counts) == len(texts) > 4)


def _holds_objects(cell: object) -> bool:
    value = structured(cell)
    return isinstance(value, list) and any(isinstance(x, Mapping | list) for x in value)


def inner_paths(table: Table, names: Iterable[str]) -> list[str]:
    """List the dotted paths to the strings inside the first row's objects."""

    def paths(path: str, value: object) -> list[str]:
        if isinstance(value, Mapping):
            return [found for key, x in value.items() for found in paths(f"{path}.{key}", x)]
        return [path] if isinstance(value, str) else []

    first = table.sample[0] if table.sample else {}
    return [x for name in names for x in paths(name, first.get(name)) if x != name][:50]


def _inner_texts(table: Table, path: str) -> list[str]:
    return [x for cells in table.sample if isinstance(x := follow(cells, path), str) and x]
