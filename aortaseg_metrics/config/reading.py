"""Settings from YAML and JSON files."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..errors import InputError
from .presets import from_nnunet

# An nnU-Net version 1 dataset.json lists its cases, at about 100 bytes each.
MAX_CONFIG_BYTES = 16 << 20


def parse_yaml(content: str | bytes) -> Any:
    """Raises a `ValueError` for anything that is no YAML, and for a key that stands twice."""
    import yaml  # Slow to import, and most callers pass no file.

    class Loader(yaml.SafeLoader):
        def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
            _without_repeats((key.value, None) for key, _ in node.value if isinstance(key, yaml.ScalarNode))
            return super().construct_mapping(node, deep)

    try:
        return yaml.load(content, Loader)
    except yaml.YAMLError as error:
        raise ValueError(" ".join(str(error).split())) from None


def read_settings(path: Path) -> dict[str, Any]:
    is_json = path.suffix.lower() == ".json"
    try:
        if path.stat().st_size > MAX_CONFIG_BYTES:
            raise InputError(f"it is over the limit of {MAX_CONFIG_BYTES >> 20} MB for a config. Check the path.")
        content = path.read_bytes()
        settings = json.loads(content, object_pairs_hook=_without_repeats) if is_json else parse_yaml(content)
    except InputError:
        raise
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"it cannot be read ({error}). Save it as UTF-8 YAML, indented by spaces, or JSON.") from None
    if not isinstance(settings, dict):
        found = "it is empty" if settings is None else f"it holds a {type(settings).__name__}"
        raise InputError(f"{found}. Write one 'key: value' per line, with a space after the colon.")
    return from_nnunet(settings) if is_json and "labels" in settings else settings


def _without_repeats(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """Both parsers would keep the last value and drop the first unseen."""
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise InputError(f"the key {key!r} stands twice. Keep one.")
        mapping[key] = value
    return mapping
