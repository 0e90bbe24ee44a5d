"""Breaking names into lines, for a font whose characters differ in width."""

import re
from collections.abc import Callable


def wrapped(text: str, room: float, width_of: Callable[[str], float]) -> list[str]:
    """Lines no wider than `room`. They break after a space or an underscore, or else anywhere.

    >>> wrapped("left_common_carotid", 12, len)
    ['left_common_', 'carotid']
    """
    lines = [""]
    for word in re.findall(r"[^\s_]+[\s_]?|[\s_]", text):
        for part in [word] if width_of(word.rstrip()) <= room else word:
            if lines[-1] and width_of((lines[-1] + part).rstrip()) > room:
                lines.append("")
            lines[-1] += part
    return [line.strip() for line in lines]
