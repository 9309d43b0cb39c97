"""Infers a column's kind from its own cells, and converts the cells to values of that kind."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from sweep.config.data import Constant
from sweep.data.readers.source import Cells
from sweep.data.schema.cells import (
    ANNOTATED_NUMBER,
    BOOLEAN_VALUES,
    MISSING_STRINGS,
    format_cell,
    get_level_key,
    get_level_sort_key,
    get_unpadded_key,
    match_level_keys,
    parse_number_candidates,
    strip_cell,
)
from sweep.data.schema.codes import find_code_list, has_padded_codes
from sweep.data.schema.numbers import ParsedNumbers, read_numbers

ColumnKind = Literal["number", "yes/no", "category", "date", "text", "mixed", "blank"]

MAX_DISCRETE_LEVELS = 20  # up to this many distinct strings are a category, whatever the row count
MAX_INFERRED_LEVELS = 100  # more distinct strings are free text, unless the column is in data.categorical

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_TIME = r"\d{1,2}:\d\d(:\d\d(\.\d+)?)? ?([ap]m|z|utc|[+-]\d\d:?\d\d)?"
_DATE = re.compile(
    r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.]) ?\d\d?\3 ?(\d\d){1,2}|(19|20)\d\d-(0\d|1[0-2])"
    rf"|(\d\d?\.?[- /]?)?{_MONTH}[- /]?(\d\d){{1,2}}|{_MONTH} \d\d?,? \d{{4}})([t :,]+{_TIME})?|{_TIME}"
)


@dataclass(frozen=True)
class Column:
    """A parsed column.

    Attributes:
        name: The name in the table.
        kind: The inferred or declared kind.
        values: (row,) float64: the number or, if there are `levels`, the index of the level. NaN is missing.
        levels: The distinct non-missing values of any kind but "number" and "yes/no".
        labels: Value labels, by the level key of the code.
        problem: An error message if the values cannot be used as a variable.
        notes: Messages about how the cells were interpreted.
        label: The file's variable label, or "".
    """

    name: str
    kind: ColumnKind
    values: np.ndarray
    levels: tuple[str, ...] = ()
    labels: dict[str, str] = field(default_factory=dict)
    problem: str | None = None
    notes: tuple[str, ...] = ()
    label: str = ""

    @property
    def is_missing(self) -> np.ndarray:
        """(row,) bool."""
        return np.isnan(self.values)

    def encode_constant(self, constant: Constant) -> float | None:
        """Return the entry of `values` that represents a level, code, label or number, or None if there is none."""
        key = get_level_key(constant)
        if self.levels:
            indices = {get_level_key(level): float(index) for index, level in enumerate(self.levels)}
            (code,) = match_level_keys([key], self.labels)
            (key,) = match_level_keys([get_level_key(self.labels.get(code, key))], indices)
            return indices.get(key)
        key = get_unpadded_key(key)
        if self.kind == "yes/no":
            (code,) = match_level_keys([key], self.labels)
            if self.labels and code not in self.labels and parse_number_candidates(key):
                return None
            return BOOLEAN_VALUES.get(get_level_key(self.labels.get(code, key)))
        key = next((code for code, label in self.labels.items() if get_level_key(label) == key), key)
        if key in BOOLEAN_VALUES and is_zero_one(self.values):
            return BOOLEAN_VALUES[key]
        return parse_number_candidates(key).get(".")

    def list_values(self) -> list[str]:
        """List the distinct non-missing values, formatted as in a study file."""
        if self.kind == "yes/no":
            return ["no", "yes"]
        return list(self.levels) or [format_cell(value) for value in np.unique(self.values[~self.is_missing]).tolist()]

    def take(self, row_indices: np.ndarray) -> Column:
        """Select the rows at the ascending `row_indices`, and drop the levels that they do not contain."""
        if len(row_indices) == len(self.values):
            return self
        values = self.values[row_indices]
        if not self.levels:
            return replace(self, values=values)
        is_present = ~np.isnan(values)
        level_indices, values[is_present] = np.unique(values[is_present], return_inverse=True)
        return replace(self, values=values, levels=tuple(self.levels[int(index)] for index in level_indices))


def is_zero_one(values: np.ndarray) -> bool:
    """Return whether every non-missing entry of `values` is 0 or 1."""
    return bool(((values == 0) | (values == 1) | np.isnan(values)).all())


def read_column(cells: Cells) -> Column:
    """Infer the kind of `cells` and parse them as that kind."""
    numbers = read_numbers(cells)
    is_numeric = not numbers.invalid_strings and not np.isnan(numbers.values).all()
    if is_numeric and not _has_numeric_codes(cells, numbers.values):
        return _build_numeric_column(cells, numbers)
    category = read_category(cells)
    if not category.levels:
        return replace(category, kind="blank")
    if cells.declared_kind == "date":
        return replace(category, kind="date")
    keys = [get_level_key(level) for level in category.levels]
    if all(key in BOOLEAN_VALUES for key in keys):
        values = recode_levels(category.values, [BOOLEAN_VALUES[key] for key in keys])
        return replace(category, kind="yes/no", values=values, levels=(), notes=())
    if cells.labels:
        return category
    return _infer_string_kind(category, keys, numbers, is_coded=is_numeric or cells.declared_kind == "category")


def read_category(cells: Cells) -> Column:
    """Parse `cells` as levels, whatever they contain. The level order is independent of case, format and row order."""
    strings, string_indices = cells.distinct
    missing_keys = cells.cell_format.missing_keys
    has_code_lists = any("," in string for string in strings) and find_code_list(cells) is not None
    name_counts: dict[str, Counter[str]] = {}
    keys, missing_strings = [], set()
    for string, row_count in zip(strings, cells.distinct_counts, strict=True):
        code = get_level_key(string)
        name = strip_cell(cells.labels.get(code, string))
        key = get_level_key(name) if cells.labels else code
        if key in missing_keys or code in missing_keys or (code[0] == "0" and get_unpadded_key(code) in missing_keys):
            if key in MISSING_STRINGS and name not in cells.cell_format.read_options.missing:
                missing_strings.add(name)
            key = ""
        else:
            is_numeric_level = parse_number_candidates(key) and not (has_code_lists and "," in name)
            name_counts.setdefault(key, Counter())[key if is_numeric_level else name] += row_count
        keys.append(key)
    sorted_keys = sorted(name_counts, key=get_level_sort_key)
    level_indices = {key: index for index, key in enumerate(sorted_keys)}
    values = np.array([level_indices.get(key, np.nan) for key in keys], dtype=float)[string_indices]
    levels = tuple(_get_most_frequent(name_counts[key]) for key in sorted_keys)
    notes = tuple(
        f"'{string}' in column '{cells.name}' is read as missing. If it is a level, add it to data.not_missing."
        for string in sorted(missing_strings)
    )
    return Column(cells.name, "category", values, levels, cells.labels, notes=notes, label=cells.label)


def recode_levels(level_indices: np.ndarray, replacements: list[float]) -> np.ndarray:
    """Replace each of the (row,) float64 `level_indices` by its entry in `replacements`. NaN stays NaN."""
    return np.array([*replacements, np.nan])[np.nan_to_num(level_indices, nan=-1).astype(np.intp)]


def format_examples(strings: Sequence[str], max_count: int = 5) -> str:
    """Quote and join the first `max_count` of `strings` for a message."""
    examples = ", ".join(f"'{string[:40]}'" for string in strings[:max_count])
    return f"{examples}, …" if len(strings) > max_count else examples


def _get_most_frequent(counts: Counter[str]) -> str:
    """Ties are broken alphabetically, so that the result is independent of row order."""
    return min(counts, key=lambda name: (-counts[name], name))


def _has_numeric_codes(cells: Cells, values: np.ndarray) -> bool:
    """Return whether the numbers in `cells` are codes or dates rather than measurements."""
    if cells.labels:
        # Labels on some values only, such as the endpoints of a scale, leave the column numeric.
        labelled_keys = set(map(get_unpadded_key, cells.labels))
        return all(get_level_key(code) in labelled_keys for code in np.unique(values[~np.isnan(values)]).tolist())
    if cells.declared_kind == "category":
        return not is_zero_one(values)
    return cells.declared_kind == "date" or has_padded_codes(cells, values)


def _build_numeric_column(cells: Cells, numbers: ParsedNumbers) -> Column:
    if numbers.has_decimal_commas and (code_list := find_code_list(cells)):
        problem = (
            f"Column '{cells.name}' contains '{code_list}', which may be a list of codes or one number. Add the "
            'column to data.categorical if it lists codes, or set data.decimal to "," if commas are decimal marks.'
        )
        return replace(read_category(cells), kind="mixed", problem=problem)
    notes = []
    if numbers.missing_strings:
        notes.append(
            f"{format_examples(numbers.missing_strings)} in the numeric column '{cells.name}' is read as missing. "
            "If it is a level, add the column to data.categorical."
        )
    if cells.labels:
        notes.append(
            f"Column '{cells.name}' labels only some values ({format_examples(list(cells.labels.values()))}) "
            "and is read as numbers. See data.categorical and data.missing if that is wrong."
        )
    return Column(cells.name, "number", numbers.values, (), cells.labels, numbers.problem, tuple(notes), cells.label)


def _infer_string_kind(category: Column, keys: list[str], numbers: ParsedNumbers, *, is_coded: bool) -> Column:
    """Classify `category` as dates, mixed, free text or levels. With `is_coded`, numeric cells are levels too."""
    level_counts = np.bincount(category.values[~category.is_missing].astype(np.intp))
    row_count = level_counts.sum()

    def matches_most_rows(pattern: re.Pattern[str]) -> bool:
        is_match = [bool(pattern.fullmatch(key)) for key in keys]
        return bool(level_counts[is_match].sum() > row_count / 2)

    if matches_most_rows(_DATE):
        return replace(category, kind="date")
    numeric_values = numbers.values[~np.isnan(numbers.values)]
    numeric_level_count = len(np.unique(numeric_values))
    is_mostly_numeric = len(numeric_values) >= row_count / 2 or numeric_level_count > max(10, len(keys) / 2)
    is_mostly_annotated = (numeric_level_count > 0 or len(keys) > 10) and matches_most_rows(ANNOTATED_NUMBER)
    if not is_coded and (is_mostly_numeric or is_mostly_annotated):
        problem = (
            f"Column '{category.name}' holds numbers, but also {format_examples(numbers.invalid_strings)}. "
            "Write these as plain numbers in the file, read them as missing with data.missing, or read all values "
            "as levels with data.categorical."
        )
        return replace(category, kind="mixed", problem=problem)
    has_too_many_levels = len(keys) > min(MAX_INFERRED_LEVELS, max(MAX_DISCRETE_LEVELS, row_count / 2))
    is_all_distinct = len(keys) == row_count >= 10
    return replace(category, kind="text") if has_too_many_levels or is_all_distinct else category
