"""The worst case's picture, for loggers that take images."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg

from aortaseg_metrics.report.pictures import case_figure
from aortaseg_metrics.results import Results
from aortaseg_metrics.scoring.record import keep_worst_masks


def log_worst_case(loggers: Iterable[Any], key: str, results: Results, step: int) -> None:
    """TensorBoard has `add_image`; Weights & Biases and its like have `log_image`."""
    for record in keep_worst_masks(results.records)[:1]:
        pixels, (width, height) = FigureCanvasAgg(case_figure(record, results.config)).print_to_buffer()  # type: ignore[no-untyped-call]
        image = np.frombuffer(pixels, np.uint8).reshape(height, width, 4)[..., :3].copy()
        for logger in loggers:
            if hasattr(logger, "log_image"):
                logger.log_image(key=key, images=[image], step=step)
            elif hasattr(getattr(logger, "experiment", None), "add_image"):
                logger.experiment.add_image(key, image, step, dataformats="HWC")
