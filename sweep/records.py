"""Immutable records whose stored field names are declared, so that renaming an attribute changes no file."""

from collections.abc import Callable
from dataclasses import MISSING, dataclass, field, fields
from functools import cache
from typing import Any, dataclass_transform

from pydantic import ConfigDict, TypeAdapter

_CONFIG = ConfigDict(arbitrary_types_allowed=True)  # NumPy arrays pass through unchanged


def stored(
    name: str, *, default: Any = MISSING, default_factory: Callable[[], Any] | Any = MISSING, compare: bool = True
) -> Any:
    """Declare a record field that is serialized as `name`. A default also applies to files that lack the field."""
    return field(default=default, default_factory=default_factory, compare=compare, metadata={"alias": name})


@dataclass_transform(frozen_default=True, field_specifiers=(stored,))
def record[T](cls: type[T]) -> type[T]:
    """Make `cls` a frozen dataclass. Raises TypeError if a field is not declared with `stored`."""
    frozen: Any = dataclass(frozen=True)(cls)
    if undeclared := [item.name for item in fields(frozen) if "alias" not in item.metadata]:
        raise TypeError(f"{cls.__name__} declares no stored name for: {', '.join(undeclared)}")
    frozen.__pydantic_config__ = _CONFIG
    return frozen


@cache
def _get_adapter(record_type: type) -> TypeAdapter[Any]:
    return TypeAdapter(record_type)


def to_dict(instance: object) -> dict[str, Any]:
    """Return the fields of a record, nested records included, keyed by their stored names."""
    record_type: type = type(instance)
    return _get_adapter(record_type).dump_python(instance, by_alias=True)


def from_dict[T](record_type: type[T], values: dict[str, Any]) -> T:
    """Validate `values`, keyed by stored names, as a `record_type`. Raises pydantic's ValidationError."""
    key: type = record_type
    return _get_adapter(key).validate_python(values)
