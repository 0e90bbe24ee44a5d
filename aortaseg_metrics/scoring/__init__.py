"""From a case's masks to its record: structures, pairs and the match of branches."""

from .recording import score_case

__all__ = ["score_case"]
