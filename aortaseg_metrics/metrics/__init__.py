"""Metric classes with the torchmetrics and MONAI cumulative interfaces."""

from .classes import (
    AortaMetrics,
    ASSDMetric,
    BranchDetectionRate,
    DiceHD95Score,
    DiceMetric,
    HD95Metric,
    NSDMetric,
    SingleMetric,
)

__all__ = [
    "ASSDMetric",
    "AortaMetrics",
    "BranchDetectionRate",
    "DiceHD95Score",
    "DiceMetric",
    "HD95Metric",
    "NSDMetric",
    "SingleMetric",
]
