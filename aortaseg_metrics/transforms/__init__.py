"""MONAI transforms: naming the vessels of a binary label, and bringing a prediction onto its label's grid."""

from ..anatomy.naming.names import NAMED_LABELS
from .resampling import ResampleToLabeld
from .vessels import LabelVessels, LabelVesselsd

__all__ = ["NAMED_LABELS", "LabelVessels", "LabelVesselsd", "ResampleToLabeld"]
