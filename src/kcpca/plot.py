"""Figures, on matplotlib.

Each function draws on `ax`, or on a new figure, and returns a :class:`Display`. None calls `show`.
"""

from dataclasses import dataclass
from itertools import cycle
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, LogNorm
from matplotlib.dates import ConciseDateFormatter
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from kcpca import _checks
from kcpca._engine import as_dense
from kcpca._typing import Array
from kcpca.monitor import KernelPCAMonitor

__all__ = ["Display", "contours", "contributions", "control_chart", "embedding", "spectrum"]

# Okabe and Ito's palette, which is safe for colour-blind readers. Markers differ as well.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#000000")
MARKER_SHAPES = "o^sDvPX*<>"
GREYS = LinearSegmentedColormap.from_list("greys", ["0.85", "0.45"])
MOST_MARKERS, MOST_GROUPS, N_BINS = 10_000, 30, 250
SYMBOLS = {"t2": "T²", "spe": "SPE"}
ABOVE = dict[str, Any](loc="lower right", bbox_to_anchor=(1, 1), frameon=False, borderpad=0)
BESIDE = dict[str, Any](loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}  # for the user's own text


@dataclass
class Display:
    """What a function has drawn.

    Attributes
    ----------
    ax_ : matplotlib.axes.Axes
    figure_ : matplotlib.figure.Figure
    artists_ : dict
        By the names that each function lists.

    Examples
    --------
    >>> from kcpca import plot
    >>> plot.embedding([[0, 1], [2, 3]]).ax_.get_xlabel()
    'component 1'
    """

    ax_: Axes
    figure_: Any
    artists_: dict[str, Any]


def embedding(
    Z: ArrayLike,
    labels: ArrayLike | None = None,
    *,
    values: ArrayLike | None = None,
    components: tuple[int, int] = (0, 1),
    colorbar: bool = True,
    ax: Axes | None = None,
) -> Display:
    """Draw rows by two of their components.

    Above 10,000 rows, they are binned: the picture shows each bin's count, or its mean value. With
    labels, a sample of each group is drawn over the counts.

    Parameters
    ----------
    Z : array-like of shape (n_samples, n_components)
        A frame's column names label the axes.
    labels : array-like of shape (n_samples,), default=None
        Up to 30 groups, each with a marker and a colour.
    values : array-like of shape (n_samples,), default=None
        Numbers to colour the rows by, in place of labels.
    components : pair of int, default=(0, 1)
    colorbar : bool, default=True
    ax : matplotlib.axes.Axes, default=None

    Returns
    -------
    Display
        With those of "points", "bins", "groups", "legend" and "colorbar" that were drawn.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from kcpca import KCKPCA, plot
    >>> X, y = load_iris(return_X_y=True)
    >>> len(plot.embedding(KCKPCA().fit_transform(X), y).artists_["groups"])
    3
    """
    points = _dense(Z, "Z")
    if np.shape(components) != (2,):
        raise ValueError(f"components must be a pair of column numbers, not {components!r}.")
    x, y = (points[:, _check_column(c, "components", points.shape[1])] for c in components)
    if labels is not None and values is not None:
        raise ValueError("Pass labels or values, not both.")
    groups = None if labels is None else _groups(labels, len(x))
    shades = None
    if values is not None:
        shades = _dense(_checks.check_labels(values, "values", len(x))[:, None], "values")[:, 0]

    ax, artists = _axes(ax), dict[str, Any]()
    size = float(np.clip(6000 / len(x), 3, 25))
    caption = str(getattr(values, "name", None) or "value")
    if len(x) > MOST_MARKERS:
        artists["bins"] = _draw_bins(ax, x, y, shades, GREYS if groups else "viridis")
        caption = "rows in a bin" if shades is None else f"mean {caption}"
    elif groups is None:
        colours = COLOURS[0] if shades is None else shades
        artists["points"] = ax.scatter(x, y, size, colours, linewidths=0)
    if groups is not None:
        artists |= _draw_groups(ax, x, y, groups, size)
    elif colorbar and (shades is not None or "bins" in artists):
        artists["colorbar"] = ax.figure.colorbar(artists.get("bins") or artists["points"], ax=ax)
        artists["colorbar"].set_label(caption, **LITERAL)
    ax.locator_params(axis="x", nbins=5)
    names = _column_names(Z, "component", points.shape[1])
    return _finish(ax, artists, *(names[c] for c in components))


def spectrum(model: Any, *, ax: Axes | None = None) -> Display:
    """Draw each component's share of the variance, and their running total.

    Parameters
    ----------
    model : fitted KCKPCA, KernelPCA or CCIPCA
        For a kernel with negative eigenvalues, which has no shares, its eigenvalues are drawn.
    ax : matplotlib.axes.Axes, default=None

    Returns
    -------
    Display
        With "bars", and for shares, "total" and "legend".

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from kcpca import KCKPCA, plot
    >>> len(plot.spectrum(KCKPCA(5).fit(load_iris().data)).artists_["bars"])
    5
    """
    check_is_fitted(model)
    shares, ax = 100 * model.explained_variance_ratio_, _axes(ax)
    ticks, has_shares = np.arange(1, len(shares) + 1), not np.isnan(shares).any()
    heights, width = shares if has_shares else model.eigenvalues_, 0.8 if len(shares) < 60 else 1
    artists = dict[str, Any](bars=ax.bar(ticks, heights, width, color=COLOURS[0], label="each"))
    if has_shares:
        style = "k.-" if len(shares) < 60 else "k-"
        (artists["total"],) = ax.plot(ticks, np.cumsum(shares), style, label="running total")
        artists["legend"] = ax.legend(ncols=2, **ABOVE)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set_xlim(0.4, len(shares) + 0.6)
    return _finish(ax, artists, "component", "variance (%)" if has_shares else "eigenvalue")


def contours(
    model: Any,
    X: ArrayLike,
    component: int = 0,
    *,
    levels: int | ArrayLike = 15,
    colorbar: bool = True,
    ax: Axes | None = None,
) -> Display:
    """Draw one component's score over the plane, and the rows on top.

    Parameters
    ----------
    model : fitted transformer, or a function from rows to scores
    X : array-like of shape (n_samples, 2)
        They set the extent. At most 10,000 of them are drawn.
    component : int, default=0
    levels : int or array-like, default=15
        As for matplotlib's `contourf`.
    colorbar : bool, default=True
    ax : matplotlib.axes.Axes, default=None

    Returns
    -------
    Display
        With "contours", "points" and "colorbar".

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from kcpca import KCKPCA, plot
    >>> X, _ = make_moons()
    >>> plot.contours(KCKPCA(gamma=5).fit(X), X, component=1).ax_.get_title()
    'component 2'
    """
    points = _dense(X, "X")
    if points.shape[1] != 2:
        raise ValueError(f"contours needs rows of 2 columns, but X has {points.shape[1]}.")
    low, high = points.min(axis=0).astype(float), points.max(axis=0).astype(float)
    margin = 0.12 * np.where(high > low, high - low, 1)
    xs, ys = np.meshgrid(*np.linspace(low - margin, high + margin, 120).T)
    grid = _checks.frame_like(X, np.column_stack([xs.ravel(), ys.ravel()]), has_index=False)
    scores = np.asarray(model(grid) if callable(model) else model.transform(grid))
    scores = scores.reshape(xs.size, -1)
    heights = scores[:, _check_column(component, "component", scores.shape[1])].reshape(xs.shape)

    ax, shown = _axes(ax), points[_sample(np.arange(len(points)), MOST_MARKERS)]
    size = float(np.clip(4000 / len(shown), 1, 14))
    filled, (x, y) = ax.contourf(xs, ys, heights, levels, cmap="cividis"), shown.T
    dots = ax.scatter(x, y, size, "white", edgecolors="black", linewidths=size / 35)
    artists = dict[str, Any](contours=filled, points=dots)
    if colorbar:
        artists["colorbar"] = ax.figure.colorbar(filled, ax=ax, label="score")
    ax.set_title(f"component {component + 1}")
    return _finish(ax, artists, *_column_names(X, "column", 2))


def control_chart(
    monitor: Any, X: ArrayLike, statistic: str | None = None, *, ax: Axes | None = None
) -> Display:
    """Draw a statistic for each row, its limit, and the alarms.

    Parameters
    ----------
    monitor : fitted KernelPCAMonitor
    X : array-like of shape (n_samples, n_features)
        A pandas frame's index, if it holds rising times or numbers, is the horizontal axis.
    statistic : "t2", "spe" or None, default=None
        None is the larger of the two, each over its limit: what `predict` goes by.
    ax : matplotlib.axes.Axes, default=None

    Returns
    -------
    Display
        With "line", "limit", "alarms" and "legend".

    Examples
    --------
    >>> import numpy as np
    >>> from kcpca import KernelPCAMonitor, plot
    >>> X = np.random.default_rng(0).normal(size=(200, 3))
    >>> plot.control_chart(KernelPCAMonitor().fit(X), X + 1, "spe").ax_.get_ylabel()
    'SPE'
    """
    _check_monitor(monitor)
    if statistic is None:
        values, limit, name = -monitor.score_samples(X), 1.0, "T² or SPE, over its limit"
    else:
        name = SYMBOLS[_checks.check_word(statistic, "statistic", SYMBOLS, " or None")]
        values = getattr(monitor.statistics(X), statistic)
        limit = getattr(monitor, f"{statistic}_limit_")
    values = np.asarray(values)
    (times, time_name), ax = _times(X, len(values)), _axes(ax)

    is_alarm = values > limit
    (line,) = ax.plot(times, values, color=COLOURS[0], linewidth=0.8)
    label = f"alarms: {is_alarm.sum():,} of {len(values):,}"
    (alarms,) = ax.plot(times[is_alarm], values[is_alarm], "x", color="black", ms=4, label=label)
    artists = {"line": line, "alarms": alarms}
    artists["limit"] = ax.axhline(limit, color="black", linestyle="--", linewidth=1, label="limit")
    if times.dtype.kind == "M":
        dates = ax.xaxis.get_major_locator()
        ax.xaxis.set_major_formatter(ConciseDateFormatter(dates, getattr(times, "tz", None)))
    ax.set_yscale("log", nonpositive="mask")
    return _finish(ax, artists | {"legend": ax.legend(ncols=2, **ABOVE)}, time_name, name)


def contributions(
    monitor: Any, X: ArrayLike, statistic: str = "spe", *, top: int = 10, ax: Axes | None = None
) -> Display:
    """Draw the variables that contribute most to a statistic, on average over the rows.

    Parameters
    ----------
    monitor : fitted KernelPCAMonitor
    X : array-like of shape (n_samples, n_features)
    statistic : "spe" or "t2", default="spe"
    top : int, default=10
        How many variables.
    ax : matplotlib.axes.Axes, default=None

    Returns
    -------
    Display
        With "bars".

    Examples
    --------
    >>> import numpy as np
    >>> from kcpca import KernelPCAMonitor, plot
    >>> X = np.random.default_rng(0).normal(size=(200, 3))
    >>> display = plot.contributions(KernelPCAMonitor().fit(X), X + [0, 0, 9])
    >>> display.ax_.get_yticklabels()[0].get_text()
    'column 3'
    """
    _check_monitor(monitor)
    means = np.asarray(monitor.contributions(X, statistic)).mean(axis=0)
    order = np.argsort(-means, kind="stable")[: _checks.check_count(top, "top")]
    names = getattr(monitor, "feature_names_in_", _column_names(X, "column", len(means)))
    ax = _axes(ax)
    bars = ax.barh(range(len(order)), means[order], color=COLOURS[0])
    ax.set_yticks(range(len(order)), [names[column] for column in order], **LITERAL)
    ax.set_ylim(len(order) - 0.4, -0.6)
    ax.xaxis.set_major_locator(MaxNLocator(4))
    return _finish(ax, {"bars": bars}, f"mean contribution to {SYMBOLS[statistic]}", "variable")


def _check_monitor(monitor: Any) -> None:
    if not isinstance(monitor, KernelPCAMonitor):
        raise TypeError(f"monitor must be a KernelPCAMonitor, not {type(monitor).__name__}.")


def _dense(rows: Any, name: str) -> Array:
    return as_dense(_checks.check_points(rows, name))


def _check_column(index: Any, name: str, n_columns: int) -> int:
    if not isinstance(index, int | np.integer) or not 0 <= index < n_columns:
        raise ValueError(f"{name} must be from 0 to {n_columns - 1}, not {index!r}.")
    return int(index)


def _column_names(rows: Any, noun: str, count: int) -> list[str]:
    return list(map(str, getattr(rows, "columns", [f"{noun} {i + 1}" for i in range(count)])))


def _times(rows: Any, count: int) -> tuple[Any, str]:
    index = _checks.gathered(getattr(rows, "index", None))
    index = index.to_timestamp() if hasattr(index, "to_timestamp") else index
    kind = getattr(getattr(index, "dtype", None), "kind", "O")
    if index is None or kind not in "iufM" or not index.is_monotonic_increasing:
        return np.arange(count), "row"
    return index, str(index.name or ("time" if kind == "M" else "row"))


def _groups(labels: ArrayLike, count: int) -> dict[str, Array]:
    names, codes = np.unique(_checks.check_labels(labels, "labels", count), return_inverse=True)
    if len(names) > MOST_GROUPS:
        raise ValueError(
            f"labels has {len(names):,} groups, and at most {MOST_GROUPS} can be told apart. Pass "
            "numbers as values=."
        )
    groups = {str(name): np.flatnonzero(codes == i) for i, name in enumerate(names)}
    order = map(str, getattr(getattr(labels, "dtype", None), "categories", groups))
    return {name: groups[name] for name in order if name in groups} | groups


def _sample(indices: Array, most: int) -> Array:
    if len(indices) <= most:
        return indices
    return np.random.default_rng(0).choice(indices, most, replace=False)


def _axes(ax: Axes | None) -> Axes:
    return plt.subplots(layout="constrained")[1] if ax is None else ax


def _draw_bins(ax: Axes, x: Array, y: Array, shades: Array | None, colours: Any) -> Any:
    cells, extent = np.zeros(len(x), np.intp), list[float]()
    for along in x, y:
        low, high = float(along.min()), float(along.max())
        low, high = (low, high) if high > low else (low - 0.5, high + 0.5)
        steps = ((along - low) * (N_BINS / (high - low))).astype(np.intp)
        cells, extent = cells * N_BINS + np.minimum(steps, N_BINS - 1), [*extent, low, high]
    counts = np.ma.masked_equal(np.bincount(cells, minlength=N_BINS**2), 0)
    image = counts if shades is None else np.bincount(cells, shades, N_BINS**2) / counts
    style = dict[str, Any](extent=extent, origin="lower", aspect="auto", interpolation="nearest")
    norm = LogNorm(1, max(10, int(counts.max()))) if shades is None else None
    ax.use_sticky_edges = False  # the outermost rows would hide behind the frame
    bins = ax.imshow(image.reshape(N_BINS, N_BINS).T, colours, norm, **style)
    ax.autoscale()
    return bins


def _draw_groups(
    ax: Axes, x: Array, y: Array, groups: dict[str, Array], size: float
) -> dict[str, Any]:
    most, drawn = len(x) if len(x) <= MOST_MARKERS else 2000 // len(groups), []
    for members, colour, marker in zip(groups.values(), cycle(COLOURS), cycle(MARKER_SHAPES)):
        shown = _sample(members, most)
        drawn.append(ax.scatter(x[shown], y[shown], max(size, 9), colour, marker=marker, lw=0))
    legend = ax.legend(drawn, ["group"] * len(drawn), ncols=1 + len(drawn) // 16, **BESIDE)
    for handle, text, name in zip(legend.legend_handles, legend.get_texts(), groups, strict=True):
        plt.setp(handle, sizes=[36])
        text.set(text=name, **LITERAL)  # here, since `legend` would hide a name that starts with _
    return {"groups": drawn, "legend": legend}


def _finish(ax: Axes, artists: dict[str, Any], *names: str) -> Display:
    ax.set_xlabel(names[0], **LITERAL)
    ax.set_ylabel(names[1], **LITERAL)
    return Display(ax, ax.figure, artists)
