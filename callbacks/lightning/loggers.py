"""Pictures and the report, for the loggers that take them. Lightning has no common call for either."""

import io
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from aortaseg_metrics.report.figures.style import figure_bytes
from aortaseg_metrics.results import Results
from aortaseg_metrics.scoring.record import CaseRecord


def log_worst_case(loggers: Iterable[Any], key: str, results: Results, step: int) -> None:
    """To MLflow, Comet, TensorBoard, and loggers with the `log_image` of Weights & Biases."""
    record = min((each for each in results.records if each.masks), key=CaseRecord.rank, default=None)
    if record is None:
        return
    from aortaseg_metrics.report.pictures import case_figure  # Matplotlib is slow to import.

    picture = figure_bytes(lambda: case_figure(record, results.config))
    image = np.array(Image.open(io.BytesIO(picture)).convert("RGB"))
    for logger in loggers:
        with _upload_may_fail(logger):
            if _is_a(logger, "MLFlowLogger"):
                logger.experiment.log_image(logger.run_id, image, artifact_file=f"{key}/step={step}.png")
            elif _is_a(logger, "CometLogger"):
                logger.experiment.log_image(image, name=key, step=step)
            elif hasattr(logger, "log_image"):
                logger.log_image(key=key, images=[image], step=step)
            elif hasattr(getattr(logger, "experiment", None), "add_image"):
                logger.experiment.add_image(key, image, step, dataformats="HWC")


def send_report(loggers: Iterable[Any], page: Path) -> None:
    """To MLflow, Comet, Weights & Biases, and loggers with the `log_file` of Lightning's own."""
    for logger in loggers:
        with _upload_may_fail(logger):
            if _is_a(logger, "MLFlowLogger"):
                logger.experiment.log_artifact(logger.run_id, str(page))
            elif _is_a(logger, "CometLogger"):
                logger.experiment.log_asset(str(page), overwrite=True)
            elif _is_a(logger, "WandbLogger"):
                logger.experiment.log_artifact(str(page), type="report")
            elif hasattr(logger, "log_file"):
                logger.log_file(str(page))


def _is_a(logger: Any, class_name: str) -> bool:
    """By name, since `pytorch_lightning` and `lightning.pytorch` each have their own class."""
    return any(each.__name__ == class_name for each in type(logger).__mro__)


@contextmanager
def _upload_may_fail(logger: Any) -> Iterator[None]:
    """A store that is full or out of reach must not cost the run. Each client raises errors of its own."""
    try:
        yield
    except Exception as error:
        warnings.warn(f"aortaseg-metrics: {type(logger).__name__} did not take a file: {error}", stacklevel=3)
