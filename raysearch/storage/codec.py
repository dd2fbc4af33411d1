"""Conversion between objects and JSON values, by explicit tables of stored keys."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

Decoded = TypeVar("Decoded")


class Codec(Protocol):
    def encode(self, value: Any) -> Any: ...

    def decode(self, stored: Any, path: str = "") -> Any:
        """Raise ValueError if `stored` is invalid. `path` is its location, for the message."""


def join_path(path: str, key: str | int) -> str:
    return f"{path}.{key}" if path else str(key)


def check_keys(
    stored: object, expected: Collection[str], optional: Collection[str] = (), path: str = ""
) -> None:
    """Raise ValueError unless `stored` has every `expected` key and no other but `optional`."""
    if not isinstance(stored, Mapping):
        raise ValueError(f"{path or 'the record'} must be a mapping, not {type(stored).__name__}")
    if missing := {*expected} - {*optional} - stored.keys():
        raise ValueError(f"missing key {join_path(path, min(missing))!r}")
    if unknown := stored.keys() - {*expected, *optional}:
        raise ValueError(f"unknown key {join_path(path, min(unknown))!r}")


@dataclass(frozen=True)
class RecordCodec(Generic[Decoded]):
    """Stores an object's attributes, or a mapping's items, as a JSON object.

    `fields` maps each stored key, in order, to an attribute name or to (attribute name, codec).
    `factory` takes the attributes as keywords, and has defaults for the `optional` keys.
    """

    factory: Callable[..., Decoded]
    fields: Mapping[str, str | tuple[str, Codec]]
    optional: Collection[str] = ()

    def encode(self, value: Any) -> dict[str, Any]:
        stored = {}
        for key, field in self.fields.items():
            attribute = field if isinstance(field, str) else field[0]
            item = value[attribute] if isinstance(value, Mapping) else getattr(value, attribute)
            stored[key] = item if isinstance(field, str) else field[1].encode(item)
        return stored

    def decode(self, stored: Any, path: str = "") -> Decoded:
        check_keys(stored, self.fields, self.optional, path)
        attributes = {}
        for key, field in self.fields.items():
            if key not in stored:
                continue
            if isinstance(field, str):
                attributes[field] = stored[key]
            else:
                attributes[field[0]] = field[1].decode(stored[key], join_path(path, key))
        return self.factory(**attributes)


@dataclass(frozen=True)
class ListCodec:
    item_codec: Codec

    def encode(self, value: Any) -> list[Any]:
        return [self.item_codec.encode(item) for item in value]

    def decode(self, stored: Any, path: str = "") -> list[Any]:
        if not isinstance(stored, list):
            raise ValueError(f"{path} must be a list, not {type(stored).__name__}")
        return [
            self.item_codec.decode(item, join_path(path, index))
            for index, item in enumerate(stored)
        ]


@dataclass(frozen=True)
class UnionCodec:
    """One of several records, each of whose `factory` is a class.

    The stored value is decoded by the record that has the most keys in common with it, so that
    an invalid one is reported against the record that was intended.
    """

    records: Collection[RecordCodec[Any]]

    def encode(self, value: Any) -> dict[str, Any]:
        return {record.factory: record for record in self.records}[type(value)].encode(value)

    def decode(self, stored: Any, path: str = "") -> Any:
        record = max(self.records, key=lambda record: len(record.fields.keys() & stored))
        return record.decode(stored, path)


def map_keys(*keys: str) -> dict[str, str]:
    """Return `fields` for keys that equal their attribute names."""
    return {key: key for key in keys}
