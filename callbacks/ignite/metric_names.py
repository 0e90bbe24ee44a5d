"""Which metric a handler's name stands for. MONAI's savers and loggers know the value by that name alone."""

import re
from collections.abc import Iterator

from aortaseg_metrics.anatomy.naming.names import VESSELS
from aortaseg_metrics.config import EvalConfig
from aortaseg_metrics.config.catalogue import CATALOGUE
from aortaseg_metrics.errors import InputError, format_some

from ..selection.monitored import can_be_monitored

# What other tools call our metrics, without separators.
_SYNONYMS = {
    **dict.fromkeys(("dsc", "dc", "f1", "sorensen"), "dice"),
    **dict.fromkeys(("jaccard", "jac", "jc", "intersectionoverunion"), "iou"),
    **dict.fromkeys(("surfacedice", "surfacedsc", "sdsc", "sdice", "normalizedsurfacedistance"), "nsd"),
    **dict.fromkeys(("sensitivity", "sens", "tpr"), "recall"),
    **dict.fromkeys(("centrelinedice", "centerlinedice"), "cldice"),
    "acc": "accuracy",
    "ppv": "precision",
    "prec": "precision",
    "fpr": "false_positive_rate",
    "tnr": "specificity",
    "spec": "specificity",
}
# These words stand for several metrics, for one that is not here, or for another kind of mean.
_UNCLEAR = (
    *("hausdorff", "distance", "dist", "surface", "boundary", "volume", "diameter", "overlap", "branch", "branches"),
    *("loss", "error", "auc", "rocauc", "mcc", "mse", "mae", "rmse", "tversky", "gds", "pq", "msd", "sd", "betti"),
    *("generalized", "generalised", "weighted", "median", "min", "max", "std", "micro", "pooled", "slicewise"),
)
_A_PART = "a structure or vessel"
_AFFIXES = re.compile(r"^(val|test|train)?(mean|avg|m)?|(score|metric|coefficient|coef|index)$")
_HAUSDORFF, _NUMBER = r"(?:val|test)?(?:mean|m)?(?:hd|hausdorff(?:distance)?)", r"(\d+(?:\.\d+)?)"
_PERCENTILE = re.compile(f"{_HAUSDORFF}{_NUMBER}|{_NUMBER}{_HAUSDORFF}")


def metric_meant(name: str, config: EvalConfig) -> str:
    """The one metric that a name speaks of, or the score where it speaks of none."""
    said = list(dict.fromkeys(_meanings(_words(name), config)))
    metrics = [each for each in said if each not in ("score", _A_PART)]
    if not metrics or (len(metrics) > 1 and "score" in said and None not in said):
        return "score"
    if len(metrics) > 1 or metrics[0] is None or _A_PART in said:
        raise InputError(
            f"the name {name!r} speaks of a metric, but does not say exactly which of {format_some(config.metrics)}. "
            "Pass metric= to the handler, or name it 'val_score'."
        )
    return metrics[0]


def _meanings(words: list[str], config: EvalConfig) -> Iterator[str | None]:
    """Each metric that the words name, and None for each that is unclear. Longer phrases come first."""
    structures = config.structures or {}
    parts = ["".join(_words(part)) for part in (*VESSELS, *(structures if len(structures) > 1 else ()))]
    known: dict[str, str | None] = dict.fromkeys(_UNCLEAR) | dict.fromkeys(parts, _A_PART)
    known |= _SYNONYMS | {key.replace("_", ""): key for key in (*CATALOGUE, *config.columns)}
    while words:
        for count in range(len(words), 0, -1):
            key, phrase = "_".join(words[:count]), "".join(words[:count])
            forms = [form for form in (phrase, _AFFIXES.sub("", phrase) if count == 1 else "") if form in known]
            if can_be_monitored(key, config):
                yield key
            elif percentile := _PERCENTILE.fullmatch(phrase):
                yield f"hd{percentile[1] or percentile[2]}"
            elif forms:
                yield known[forms[0]]
            elif count == 1 and any(
                len(term) > 3 and term in phrase for term in known if known[term] not in (None, _A_PART)
            ):
                yield None
            else:
                continue
            break
        words = words[count:]


def _words(name: str) -> list[str]:
    """Split at separators, and where a capital starts a word, as in `MeanDice`."""
    return re.findall(r"[^\W_]+(?:(?<=\d)\.\d+)?", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
