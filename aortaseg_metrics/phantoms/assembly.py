"""Puts the usual aorta, its variants and its diseases together."""

from dataclasses import dataclass, replace

import numpy as np

from aortaseg_metrics.phantoms import courses, diseases, variants
from aortaseg_metrics.phantoms.courses import STEP_MM, Courses, FieldOfView, IliacPlan
from aortaseg_metrics.phantoms.numbering import TRUNK_LABELS

from ..engine.grid import arc_lengths
from .tubes import Tube


@dataclass(frozen=True, kw_only=True)
class Traits:
    """How an aorta departs from the usual one. `make_phantom` describes each."""

    aneurysm: bool
    dissection: bool
    bovine_arch: bool
    vertebral_from_arch: bool
    accessory_renals: bool
    ima: bool
    unequal_iliacs: bool
    straight_iliac: bool
    iliac_aneurysm: bool


def make_courses(seed: int, size: float, tortuosity: float, view: FieldOfView, traits: Traits) -> Courses:
    # One random stream per part, so that a trait changes nothing else about the seed's aorta.
    streams = np.random.default_rng(seed).spawn(10)
    trunk_rng, branch_rng, aneurysm_rng, flap_rng, iliac_rng = streams[:5]
    trunk = courses.make_trunk(trunk_rng, size, tortuosity)
    body = Courses(trunk, courses.make_sinuses(trunk_rng, trunk), {}, None, size)
    plans = (IliacPlan(), IliacPlan())
    if traits.straight_iliac:
        body = replace(body, trunk=variants.with_narrow_end(iliac_rng, body))
        plans = variants.straight_iliac(iliac_rng, body)
    elif traits.unequal_iliacs:
        plans = variants.unequal_iliacs(iliac_rng)
    if traits.aneurysm:
        body = replace(body, trunk=diseases.with_aneurysm(aneurysm_rng, body, view))
    branches = courses.arch_branches(branch_rng, body) | courses.visceral_branches(branch_rng, body)
    body = replace(body, branches=branches | courses.iliac_branches(branch_rng, body, tortuosity, plans))
    # The vertebral artery is placed by the left carotid's usual origin, so it comes before the bovine arch.
    changes = (
        (traits.vertebral_from_arch, variants.with_vertebral),
        (traits.bovine_arch, variants.with_bovine_arch),
        (traits.accessory_renals, variants.with_accessory_renals),
        (traits.ima, variants.with_ima),
        (traits.iliac_aneurysm, diseases.with_iliac_aneurysm),
    )
    for (wanted, change), rng in zip(changes, streams[5:], strict=True):
        if wanted:
            body = replace(body, branches=change(rng, body))
    flap = diseases.make_flap(flap_rng, body) if traits.dissection else None
    return replace(body, trunk=_with_zones(body), flap=flap)


def _with_zones(body: Courses) -> Tube:
    """The trunk with its ten zones, which are bounded by the origins of the branches."""
    trunk = body.trunk
    along = arc_lengths(trunk.points)

    def edge(name: str, side: int) -> float:
        stem = body.branches[name][0]
        return float(along[trunk.nearest(stem.points[0])] + side * stem.radii[0])

    subclavian, coeliac = edge("left_subclavian", 1), edge("coeliac", -1)
    renals = [edge(name, side) for name in ("right_renal", "left_renal") for side in (-1, 1)]
    carotid = "left_common_carotid" if "left_common_carotid" in body.branches else "innominate"
    arch = [edge("innominate", 1), edge(carotid, 1), subclavian, subclavian + 20 * body.size]
    ends = [*arch, (subclavian + coeliac) / 2, coeliac, edge("sma", -1), min(renals), max(renals) + 4 * body.size]
    zones = np.searchsorted(ends, along + STEP_MM * body.size / 2)
    return replace(trunk, labels=np.array(TRUNK_LABELS, np.uint8)[zones])
