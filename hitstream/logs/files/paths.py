"""Paths into nested records: `user.id` reaches into an object, and `items[].id` steps into a list."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, compress, pairwise, repeat
from types import NoneType
from typing import Any, Final

import polars as pl

from hitstream.logs.fields.cells import column_of, is_list, text_of

ROW: Final = "\0row"
"""A batch's column of line or row numbers. The rows that come from one record share its number."""
FAULT: Final = "\0fault"
"""A batch's column, if it has one, that says why a record could not be taken apart."""
EACH: Final = "[]"
MAX_COLUMNS: Final = 10_000
DEEPEST: Final = 16
LONG_LIST: Final = 64
MOST_REPEATED: Final = 1 << 24
"""Characters. Each element of a list repeats the record's other fields, so a small record could fill the memory."""
NOTHING: Final[dict[str, Any]] = {}

Record = dict[str, Any] | str
"""Or why it is none."""
Cells = dict[str, Sequence[Any]]


@dataclass(frozen=True)
class Selection:
    """What to take from records."""

    paths: Sequence[str]
    items: Sequence[str] = ()
    """The first of these that a record has gives its rows: one for each element of the lists on the way."""
    missing: Collection[str] = ()
    """Texts that are no item."""

    def frame(self, parts: Iterable[tuple[Sequence[int], Sequence[Record]]]) -> pl.DataFrame:
        """From numbered records. They come in parts, so that only the chosen values need stay in memory."""
        cells: dict[str, list[Any]] = {name: [] for name in (ROW, FAULT, *self.paths)}
        for numbers, records in parts:
            for group in self._groups(numbers, records):
                for name, values in cells.items():
                    values += group.get(name) or repeat(None, len(group[ROW]))
        numbered = pl.Series(cells.pop(ROW), dtype=pl.Int64)
        frame = pl.DataFrame({ROW: numbered} | {name: column_of(values) for name, values in cells.items()})
        return frame if numbered.is_sorted() else frame.sort(ROW, maintain_order=True)

    def _groups(self, numbers: Sequence[int], records: Sequence[Any]) -> Iterator[Cells]:
        if str in set(map(type, records)):
            broken = [type(record) is str for record in records]
            yield {ROW: list(compress(numbers, broken)), FAULT: list(compress(records, broken))}
            whole = [not bad for bad in broken]
            numbers, records = list(compress(numbers, whole)), list(compress(records, whole))
        left = _Rows({ROW: numbers, "": records})
        others = [path for path in self.paths if path not in self.items]
        if not any(EACH in path for path in self.items):
            yield left.cells(self.paths)
            return
        for path in self.items:
            rows = left.through(path)
            having = {
                number
                for number, value in zip(rows.get(ROW), rows.get(path), strict=True)
                if value is not None
                and (text := value.strip() if type(value) is str else text_of(value))
                and text not in self.missing
            }
            if having:
                yield from _bounded(
                    rows.where(list(map(having.__contains__, rows.get(ROW)))).cells([*others, path])
                )
                left = left.where([number not in having for number in left.get(ROW)])
        yield left.cells(others)


def _bounded(cells: Cells) -> Iterator[Cells]:
    counts = Counter(cells[ROW])
    for number, count in counts.items() if max(counts.values()) > LONG_LIST else ():
        if count > LONG_LIST:
            first = cells[ROW].index(number)
            if count * sum(len(str(values[first])) for values in cells.values()) > MOST_REPEATED:
                yield {ROW: [number], FAULT: ["makes too many or too large events from its list"]}
                cells = {name: [*values[:first], *values[first + count :]] for name, values in cells.items()}
    yield cells


class _Rows:
    """Works a column at a time, since that keeps the loops out of Python."""

    def __init__(self, known: Cells) -> None:
        self._known = known
        """The rows' numbers, their records under "", and their element of each list that was stepped into."""
        self._objects: dict[str, Sequence[dict[str, Any]]] = {}

    def cells(self, paths: Iterable[str]) -> Cells:
        return {path: self.get(path) for path in (ROW, *paths)}

    def where(self, keep: Sequence[bool]) -> _Rows:
        return _Rows({name: list(compress(values, keep)) for name, values in self._known.items()})

    def through(self, path: str) -> _Rows:
        """One row for each element of the lists on a path."""
        if (step := self._next_list(path)) is None:
            return self
        lists = _lists(self.get(step))
        owners = [row for row, elements in enumerate(lists) for _ in elements]
        known: Cells = {name: list(map(values.__getitem__, owners)) for name, values in self._known.items()}
        return _Rows(known | {step + EACH: list(chain.from_iterable(lists))}).through(path)

    def get(self, path: str) -> Sequence[Any]:
        if path in self._known:
            return self._known[path]
        if (step := self._next_list(path)) is not None:
            return self._gathered(step, path[len(step + EACH) + 1 :])
        # A key may itself have dots, so any dot after the last list may be where the last key begins.
        root = path.rfind(EACH)
        starts = [at + 1 for at in range(len(path) - 1, max(root, 0), -1) if path[at] == "."] + [0] * (
            root < 0
        )
        found: list[Any] = []
        for start in starts:
            if found and NoneType not in set(map(type, found)):
                break
            if parents := self._objects_at(path[: max(start - 1, 0)]):
                values = list(map(dict.get, parents, repeat(path[start:])))
                if not found:
                    found = values
                elif set(map(type, values)) != {NoneType}:
                    found = [b if a is None else a for a, b in zip(found, values, strict=True)]
        return found or [None] * len(self._known[""])

    def _next_list(self, path: str) -> str | None:
        at = path.find(EACH)
        while at >= 0 and path[:at] + EACH in self._known:
            at = path.find(EACH, at + 1)
        return None if at < 0 else path[:at]

    def _gathered(self, step: str, rest: str) -> list[Any]:
        """A path through a list that is not the item's gives all its values."""
        lists = _lists(self.get(step))
        if not any(lists):
            return [None] * len(lists)
        values = _Rows({"": list(chain.from_iterable(lists))}).get(rest)
        spans = (values[start:end] for start, end in pairwise(accumulate(map(len, lists), initial=0)))
        return [(list(chain.from_iterable(_lists(span))) if EACH in rest else span) or None for span in spans]

    def _objects_at(self, path: str) -> Sequence[dict[str, Any]]:
        if path not in self._objects:
            self._objects[path] = _objects(self.get(path))
        return self._objects[path]


def _lists(values: Iterable[Any]) -> list[Collection[Any]]:
    """A lone value counts as a list of one."""
    return [v if type(v) is list else () if v is None else list(v) if _is_listed(v) else [v] for v in values]


def _objects(values: Sequence[Any]) -> Sequence[dict[str, Any]]:
    """Each as an object, or none at all if none is one."""
    kinds = set(map(type, values))
    objects = {kind for kind in kinds if issubclass(kind, Mapping)}
    if not objects or kinds == {dict}:
        return values if objects else ()
    if kinds == {dict, NoneType}:
        return [value or NOTHING for value in values]
    return [v if type(v) is dict else dict(v) if type(v) in objects else NOTHING for v in values]


def count_paths(records: Sequence[Any], above: str = "") -> Counter[str]:
    """How many values each path has. A field that is always null, or only holds objects, has none."""
    counts: Counter[str] = Counter()
    objects = list(filter(None, _objects(records)))
    keys = dict.fromkeys(chain.from_iterable(objects))
    if (
        len(keys) > MAX_COLUMNS
    ):  # where records have keys of their own, asking each for all would take for ever
        keys = dict(Counter(chain.from_iterable(objects)).most_common(MAX_COLUMNS + 1))
    for key in keys:
        values: list[Any] = list(map(dict.get, objects, repeat(key)))
        path = f"{above}{key}"
        kinds: set[Any] = set(map(type, values))
        nested = {kind for kind in kinds if is_list(kind) or issubclass(kind, Mapping)}
        plain = len(values) - values.count(None) if not nested else sum(map(_is_plain, values))
        if plain:
            counts[path] += plain
        if nested and above.count(".") < DEEPEST:
            counts.update(count_paths(values, f"{path}."))
            if any(map(is_list, nested)):
                elements = [element for value in values if _is_listed(value) for element in value]
                counts.update(count_paths(elements, f"{path}{EACH}."))
    return counts


def _is_listed(value: Any) -> bool:
    return is_list(value.__class__)


def _is_plain(value: Any) -> bool:
    return value is not None and type(value) is not dict and not isinstance(value, Mapping)


def leaves(paths: Collection[str]) -> list[str]:
    """Less the lists of objects, which are read through their fields."""
    holders = {path.rpartition(f"{EACH}.")[0] for path in paths if f"{EACH}." in path}
    return [path for path in paths if path not in holders]
