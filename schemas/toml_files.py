"""Records in the TOML files that people edit."""

import dataclasses
import tomllib
from pathlib import Path
from typing import Any

import tomli_w
from marshmallow import ValidationError

from .errors import AcsriskError, dotted, leaves
from .records import load_record, snake
from .text import read_text


def read_toml[Record](path: Path, record: type[Record]) -> Record:
    kind = record.__name__.lower()
    try:
        raw = tomllib.loads(read_text(path))
    except ValueError as error:
        raise AcsriskError(f"{path} is not TOML in UTF-8: {error}") from error
    try:
        return load_record(record, raw)
    except ValidationError as error:
        found = leaves(error.messages)
        lines = [f"  {_place(raw, where) or kind}: {text}" for where, text in found]
        raise AcsriskError("\n".join([f"{path} is not a valid {kind}:", *lines[:20]])) from error


def _place(raw: dict[str, Any], path: tuple[str | int, ...]) -> str:
    """Where an error is, as the file spells it: `features.age.minimum`, not `features[3]...`."""
    steps: list[str | int] = []
    node: Any = raw
    for step in path:
        if isinstance(step, int):
            node = node[step] if isinstance(node, list) else node
            name = node.get("name") if isinstance(node, dict) else None
            steps.append(name if isinstance(name, str) else step)
        else:
            table = node if isinstance(node, dict) else {}
            steps.append(step if step in table else snake(step))
            node = table.get(steps[-1])
    return dotted(steps)


def to_toml(record: Any) -> str:
    """What `read_toml` turns into the same record. Only what is unset or empty is left out."""
    return tomli_w.dumps(_plain(record))


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        members = {f.name: _plain(getattr(value, f.name)) for f in dataclasses.fields(value)}
        return {name: own for name, own in members.items() if own not in (None, [], {})}
    if isinstance(value, dict):
        return {key: _plain(inner) for key, inner in value.items()}
    return list(map(_plain, value)) if isinstance(value, tuple) else value
