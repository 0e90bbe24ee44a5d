"""Pictures of one case. They are plain `Figure`s, so drawing needs no display and leaves pyplot alone."""

import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, to_rgb
from matplotlib.figure import Figure, FigureBase
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from numpy.typing import NDArray

from ..config import EvalConfig
from ..engine.grid import Floats, Grid
from ..engine.masks import Mask
from ..scoring.record import CaseRecord
from .exhibit import Exhibit
from .slices import Slice, slices_of
from .views import TEXT_SIZE, View, box_around, shortened, views_of

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
ORANGE, SKY, GREEN, YELLOW, BLUE, VERMILION, PINK = (
    *("#e69f00", "#56b4e9", "#009e73", "#f0e442", "#0072b2", "#d55e00", "#cc79a7"),
)
REGION_COLOURS = {"agreement": "#b4b8bd", "missed": VERMILION, "extra": BLUE, "wrong label": YELLOW}
PANEL_INCHES = (4.4, 4.8)
_BRANCH_COLOURS = (VERMILION, BLUE, GREEN, ORANGE, PINK, SKY)
_MOST_CALLOUTS = 24
# An error of one voxel should not take the colour of a grave one.
_DARKEST_FROM_MM = 8.0
_LEGEND: dict[str, Any] = {"loc": "outside lower center", "fontsize": TEXT_SIZE, "frameon": False, "columnspacing": 1}


class Panel(NamedTuple):
    title: str
    draw: Callable[[FigureBase], None]


def case_figure(record: CaseRecord, config: EvalConfig) -> Figure:
    """Where a case went wrong: agreement, surface distances and, if it has an image, slices. It needs its masks."""
    exhibit = Exhibit(record, config)
    panels = panels_of(exhibit)
    if exhibit.case.image:
        panels.append(slices_panel(exhibit))
    figure = Figure((PANEL_INCHES[0] * len(panels), PANEL_INCHES[1] + 0.6), layout="constrained")
    figure.suptitle(record.name, fontweight="bold", parse_math=False)
    for part, panel in zip(figure.subfigures(1, len(panels), squeeze=False)[0], panels, strict=True):
        part.suptitle(panel.title, fontsize=TEXT_SIZE + 2, parse_math=False)
        panel.draw(part)
    return figure


def branches_figure(trunk: Mask, branches: Mapping[str, Mask] | Sequence[Mask], grid: Grid) -> Figure:
    """A tree as it was split: the trunk in grey, and each branch named and in colour."""
    named = branches if isinstance(branches, Mapping) else {f"branch_{n}": mask for n, mask in enumerate(branches, 1)}
    named = {name: mask for name, mask in named.items() if mask}
    views = views_of(grid, box_around(Mask.union([trunk, *named.values()], grid.shape), grid))[:2]
    figure = Figure((7, 7), layout="constrained")
    figure.suptitle(f"Trunk and {len(named)} branch{'' if len(named) == 1 else 'es'}")
    for axes, view in _side_by_side(figure, views):
        image = _shaded(view.thickness(trunk), REGION_COLOURS["agreement"])
        for number, mask in enumerate(named.values()):
            image[view.thickness(mask) > 0] = to_rgb(_BRANCH_COLOURS[number % len(_BRANCH_COLOURS)])
        view.show(axes, image)
        view.call_out(axes, dict(list(named.items())[:_MOST_CALLOUTS]))
    return figure


def panels_of(exhibit: Exhibit) -> list[Panel]:
    """Those that need only the masks."""
    panels = [Panel("Agreement", lambda part: _draw_agreement(part, exhibit))]
    if exhibit.worst_point:
        name = shortened(next(iter(exhibit.measurable)))
        which = f": {'label ' * name.isdecimal()}{name}" if len(exhibit.pairs) > 1 else ""
        panels.append(Panel("Where the distances lie", lambda part: _draw_distance_map(part, exhibit)))
        panels.append(Panel(f"Surface distances{which}", lambda part: _draw_distance_charts(part, exhibit)))
    return panels


def slices_panel(exhibit: Exhibit) -> Panel:
    """Reads the case's image."""
    what, voxel = exhibit.focus()
    slices = slices_of(exhibit, voxel)
    return Panel(f"Slices through {what}", lambda part: _draw_slices(part, slices))


def panel_figure(panel: Panel) -> Figure:
    figure = Figure(PANEL_INCHES, layout="constrained")
    panel.draw(figure)
    return figure


def figure_bytes(figure: Figure, file_format: str = "png") -> bytes:
    content = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # A name may be in any script.
        figure.savefig(content, format=file_format, dpi=130, facecolor="white")
    return content.getvalue()


def agreement_image(exhibit: Exhibit, view: View) -> Floats:
    """Grey where the masks agree, turning to the colour of the commonest error as its share of the ray grows."""
    counts = np.stack([view.thickness(mask) for mask in exhibit.regions.values()])
    total = counts.sum(axis=0)
    colours = np.array([to_rgb(REGION_COLOURS[name]) for name in exhibit.regions])[1 + counts[1:].argmax(axis=0)]
    share = np.minimum(1.5 * (total - counts[0]) / np.maximum(total, 1), 1)[..., None]
    return np.asarray(share * colours + (1 - share) * _shaded(total, REGION_COLOURS["agreement"]))


def style_chart(axes: Axes, across: str, up: str) -> None:
    axes.set_xlabel(across, fontsize=TEXT_SIZE + 1)
    axes.set_ylabel(up, fontsize=TEXT_SIZE + 1)
    axes.tick_params(labelsize=TEXT_SIZE)
    axes.spines[["top", "right"]].set_visible(False)


def _shaded(thickness: NDArray[Any], colour: str) -> Floats:
    """Darker where thicker, on white."""
    depth = np.where(thickness > 0, 0.55 + 0.75 * np.sqrt(thickness / max(1, thickness.max())), 0)
    return np.asarray(1 - depth[..., None] * (1 - np.array(to_rgb(colour))))


def _side_by_side(part: FigureBase, views: Sequence[View]) -> list[tuple[Axes, View]]:
    """At one scale."""
    row = part.subplots(1, len(views), squeeze=False, width_ratios=[view.size_mm[0] for view in views])[0]
    return list(zip(row, views, strict=True))


def _draw_agreement(part: FigureBase, exhibit: Exhibit) -> None:
    missed = Mask.union(exhibit.missed_branches.values(), exhibit.grid.shape)
    placed = _side_by_side(part, exhibit.views[:2])
    for axes, view in placed:
        view.show(axes, agreement_image(exhibit, view))
        view.outline(axes, view.thickness(missed) > 0, colors="black", linewidths=0.6)
    exhibit.views[0].call_out(placed[0][0], dict(list(exhibit.missed_branches.items())[:_MOST_CALLOUTS]))
    names = [name for name, mask in exhibit.regions.items() if mask or name != "wrong label"]
    keys = [Patch(facecolor=REGION_COLOURS[name], label=name) for name in names]
    keys += [Patch(facecolor=VERMILION, edgecolor="black", label="missed branch")] if missed else []
    note = None if exhibit.grid.array_spacing else "No spacing: voxels are drawn square"
    part.legend(handles=keys, ncols=3 if len(keys) > 4 else 4, title=note, title_fontsize=TEXT_SIZE, **_LEGEND)


def _draw_distance_map(part: FigureBase, exhibit: Exhibit) -> None:
    assert exhibit.worst_point
    voxel, largest_mm = exhibit.worst_point
    shades = ListedColormap(colormaps["magma_r"](np.linspace(0.06, 0.92, 128)))
    placed = _side_by_side(part, exhibit.views[:2])
    ring: dict[str, Any] = {"marker": "o", "markerfacecolor": "none", "color": GREEN, "linestyle": "", "mew": 1.8}
    for axes, view in placed:
        distances = np.ma.masked_less(view.largest(*exhibit.surface_points), 0)
        drawn = view.show(axes, distances, cmap=shades, vmin=0, vmax=max(largest_mm, _DARKEST_FROM_MM))
        view.outline(axes, view.thickness(exhibit.reference) > 0, colors="0.55", linewidths=0.4)
        axes.plot(*view.place(voxel), markersize=13, scalex=False, scaley=False, clip_on=False, **ring)
    bar = part.colorbar(drawn, ax=[axes for axes, _ in placed], shrink=0.6, aspect=28)
    bar.set_label("Largest surface distance along the ray (mm)", fontsize=TEXT_SIZE)
    bar.ax.tick_params(labelsize=TEXT_SIZE)
    keys = [Line2D([], [], label=f"worst point, {largest_mm:.1f} mm", **ring)]
    part.legend(handles=[*keys, Line2D([], [], color="0.55", linewidth=0.8, label="reference")], ncols=2, **_LEGEND)


def _draw_distance_charts(part: FigureBase, exhibit: Exhibit) -> None:
    histogram, curve = part.subplots(2, 1)
    worst, *others = exhibit.measurable.values()
    hd95, sides = worst.hausdorff(95), worst.distances[:2]
    edges = np.linspace(0, max(side.values[-1] for side in sides) * 1.001, 31)
    for side, colour, label in zip(sides, (BLUE, VERMILION), ("from prediction", "from reference"), strict=True):
        shares = np.histogram(side.values, edges, weights=100 * side.weights / side.size)[0]
        histogram.stairs(shares, edges, color=colour, label=label, fill=True, alpha=0.55)
    histogram.axvline(hd95, color="black", linestyle="--", linewidth=1, label=f"HD95 {hd95:.1f} mm")
    histogram.set_yscale("log")
    histogram.set_ylim(min(histogram.get_ylim()[0], 0.8), 130)
    histogram.yaxis.set_major_formatter("{x:g}")
    histogram.minorticks_off()
    histogram.legend(fontsize=TEXT_SIZE, frameon=False, loc="lower center", bbox_to_anchor=(0.45, 1), ncols=3)
    style_chart(histogram, "Distance to the other surface (mm)", "Share of surface (%)")

    percents = np.linspace(50, 100, 101)
    for pair, colour in [*((other, "0.75") for other in others), (worst, BLUE)]:
        curve.plot(percents, [pair.hausdorff(percent) for percent in percents], color=colour, linewidth=1.3)
    curve.plot(95, hd95, "o", color="black", markersize=4)
    curve.annotate("HD95", (95, hd95), (-4, 4), textcoords="offset points", ha="right", fontsize=TEXT_SIZE)
    curve.set_ylim(bottom=-0.03 * curve.get_ylim()[1])
    if others:
        curve.text(0.03, 0.95, "grey: the other structures", transform=curve.transAxes, fontsize=TEXT_SIZE, va="top")
    style_chart(curve, "Percentile, from HD50 to HD100", "Hausdorff distance (mm)")


def _draw_slices(part: FigureBase, slices: Sequence[Slice]) -> None:
    side = 2 if len(slices) > 1 else 1
    values = np.concatenate([each.image[np.isfinite(each.image)] for each in slices])
    low, high = np.percentile(values, (1, 99.5))
    lines: dict[str, Any] = {"reference": (ORANGE, "-"), "prediction": (SKY, "--")}
    cells = part.add_gridspec(side, side, hspace=0.08)
    for number, each in enumerate(slices):
        axes = part.add_subplot(cells[number])
        each.view.show(axes, each.image, cmap="gray", vmin=low, vmax=high)
        for inside, (colour, style) in zip((each.reference, each.prediction), lines.values(), strict=True):
            each.view.outline(axes, inside, colors=colour, linestyles=style, linewidths=1.1)
    keys = [Line2D([], [], color=colour, linestyle=style, label=name) for name, (colour, style) in lines.items()]
    part.legend(handles=keys, ncols=2, **_LEGEND)
