"""Parses single cells: missing values, numbers, booleans and level keys."""

import math
import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property, lru_cache

from sweep.config.data import Constant, ReadSettings

MISSING_SYMBOLS = frozenset({"", "?", ".", "nan", "<na>", "#n/a", "#null!", "#div/0!", "#value!"})
MISSING_STRINGS = frozenset({"na", "n/a", "n.a.", "null"})  # may be levels, so a note reports them
NUMERIC_MISSING_STRINGS = frozenset({"none", "missing", "-", "--", "–", "—"})  # levels in a categorical column
BOOLEAN_VALUES = {
    **dict.fromkeys(("1", "yes", "y", "true", "t", "checked", "ja", "oui", "si", "sí", "wahr", "vrai"), 1.0),
    **dict.fromkeys(("0", "no", "n", "false", "f", "unchecked", "nein", "nee", "non", "falsch", "faux"), 0.0),
}

# A number with a comparison sign, a currency or a unit: "<0.1", "55%", "12 kg".
ANNOTATED_NUMBER = re.compile(r"[<>≤≥=~$€£ ]*[+-]?[\d.,]*\d ?(%|€|[a-zμ]{1,5}(/[a-z0-9μ]+)?)?")

_PLAIN_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]{1,2})?")
_DECIMAL_COMMA = re.compile(r"[+-]?[0-9]+,([0-9]{1,2}|[0-9]{4,})")
# Codes that numeric normalization would merge with others: "0331" with "331", and the list "2,10" with "2,1".
_PADDED_CODE = re.compile(r"0[0-9]+(\.[0-9]+)?|[0-9]+,[1-9]0")
_NUMBER_PATTERNS = {
    decimal_mark: re.compile(
        rf"[+-]?(inf|infinity|(([0-9]+|[1-9][0-9]{{0,2}}([{thousands_mark} '’][0-9]{{3}})+)([{decimal_mark}][0-9]*)?"
        rf"|[{decimal_mark}][0-9]+)(e[+-]?[0-9]+)?)"
    )
    for decimal_mark, thousands_mark in (".,", ",.")
}


def strip_cell(text: str) -> str:
    """Collapse the whitespace in `text` and remove one pair of enclosing single or double quotes."""
    text = " ".join(text.split())
    is_quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "\"'"
    return text[1:-1].strip() if is_quoted else text


@lru_cache(maxsize=2**14)
def normalize_text(text: str) -> str:
    """Return the stripped, case-folded NFKC form in which column names and cells are compared."""
    return unicodedata.normalize("NFKC", strip_cell(text)).casefold().replace("−", "-")


def format_cell(value: object) -> str:
    """Format a typed cell as a string. None is empty, and numbers round-trip exactly."""
    if value is None:
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value)


def get_level_key(value: Constant) -> str:
    """Return the key that identifies a level: equal for 'Male' and ' male' or 1 and '1.0', not for '01' and '1'."""
    text = normalize_text(format_cell(value))
    return text if _PADDED_CODE.fullmatch(text) else get_unpadded_key(text)


def get_unpadded_key(key: str) -> str:
    """Return a numeric level `key` without leading or trailing zeros, and any other key unchanged."""
    if _DECIMAL_COMMA.fullmatch(key):
        key = key.replace(",", ".")
    if not _PLAIN_NUMBER.fullmatch(key):
        return key
    # Decimal, because identifiers can exceed float64 precision.
    digits = format(Decimal(key), "f")
    return digits.rstrip("0").rstrip(".") if "." in digits else digits


def match_level_keys(keys: Sequence[str], known_keys: Collection[str]) -> list[str]:
    """Map each of `keys` to the known key that differs from it only in zero padding, if that is unambiguous.

    Spreadsheets drop leading zeros, so '7' matches a known '007'. It does not if '07' is also known, or if `keys`
    contains '007' too. A key that is known or has no match is returned unchanged.
    """
    matches: dict[str, list[str]] = {}
    for known_key in known_keys:
        matches.setdefault(get_unpadded_key(known_key), []).append(known_key)
    present_keys = set(keys)
    matched_keys = []
    for key in keys:
        candidates = matches.get(get_unpadded_key(key), [])
        is_unambiguous = len(candidates) == 1 and candidates[0] not in present_keys
        matched_keys.append(candidates[0] if is_unambiguous else key)
    return matched_keys


def get_level_sort_key(key: str) -> tuple[float, str]:
    """Sort numeric level keys by value, then the others alphabetically."""
    number = get_unpadded_key(key)
    return (float(number) if _PLAIN_NUMBER.fullmatch(number) else math.inf, key)


def parse_number_candidates(text: str) -> dict[str, float]:
    """Parse normalized `text` under each decimal mark ('.' and ','). Marks under which it is invalid are omitted."""
    candidates = {}
    for decimal_mark, pattern in _NUMBER_PATTERNS.items():
        if pattern.fullmatch(text):
            without_grouping = re.sub(rf"(?!\{decimal_mark})[., '’]", "", text)
            candidates[decimal_mark] = float(without_grouping.replace(",", "."))
    return candidates


def is_number(text: str) -> bool:
    """Return whether `text` is a number under either decimal mark."""
    return bool(parse_number_candidates(normalize_text(text)))


def infer_decimal_mark(cell_candidates: Iterable[dict[str, float]]) -> str | None:
    """Return the decimal mark on which all unambiguous results of `parse_number_candidates` agree, or None."""
    marks = {mark for candidates in cell_candidates if len(candidates) == 1 for mark in candidates}
    return marks.pop() if len(marks) == 1 else None


@dataclass(frozen=True)
class CellFormat:
    """How one table writes missing values and numbers.

    Attributes:
        read_options: The user's settings.
        inferred_decimal: The decimal mark of the first rows, if they agree on one.
        is_point_ambiguous: Whether the point in 1.234 may be a thousands separator, as in semicolon-separated files.
    """

    read_options: ReadSettings
    inferred_decimal: str | None = None
    is_point_ambiguous: bool = False

    @property
    def decimal(self) -> str | None:
        return self.read_options.decimal or self.inferred_decimal

    @cached_property
    def missing_keys(self) -> frozenset[str]:
        """The level keys that denote a missing value in any column."""
        exempt_keys = set(map(get_level_key, self.read_options.not_missing))
        default_keys = (MISSING_SYMBOLS | MISSING_STRINGS) - exempt_keys
        return default_keys | {"", *map(get_level_key, self.read_options.missing)}

    @cached_property
    def missing_numbers(self) -> list[float]:
        """The numeric values among `missing_keys`."""
        parsed = (parse_number_candidates(get_unpadded_key(key)) for key in self.missing_keys)
        return [candidates["."] for candidates in parsed if "." in candidates]
