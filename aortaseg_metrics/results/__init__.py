"""The records of a cohort: means, summaries and the stored format."""

from .results import Results

__all__ = ["Results"]
