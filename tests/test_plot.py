import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import normal

from kcpca import KCKPCA, KernelPCAMonitor, plot

NAMES = [r"cost $\bad{ in $", "_hidden"]  # as mathematics, the first would not even draw
FRAME = pd.DataFrame(normal(300, 2), pd.date_range("2020-01-01", periods=300, freq="h"), NAMES)
MODEL, MONITOR = KCKPCA(4, random_state=0).fit(FRAME), KernelPCAMonitor(random_state=0).fit(FRAME)
DRAWINGS = {
    "embedding": lambda ax: plot.embedding(FRAME, np.resize(NAMES, 300), ax=ax),
    "values": lambda ax: plot.embedding(FRAME, values=FRAME[NAMES[0]], ax=ax),
    "spectrum": lambda ax: plot.spectrum(MODEL, ax=ax),
    "contours": lambda ax: plot.contours(MODEL, FRAME, ax=ax),
    "control_chart": lambda ax: plot.control_chart(MONITOR, FRAME.rename_axis(NAMES[0]), ax=ax),
    "contributions": lambda ax: plot.contributions(MONITOR, FRAME, ax=ax),
}


@pytest.mark.parametrize("name", DRAWINGS)
def test_it_draws_on_the_given_axes_and_text_stays_text(name, monkeypatch):
    monkeypatch.setattr(plt, "show", None)
    figure, ax = plt.subplots()
    display = DRAWINGS[name](ax)
    figure.canvas.draw()
    assert (display.ax_, display.figure_, plt.get_fignums()) == (ax, figure, [figure.number])
    assert ax.get_xlabel()
    assert ax.get_ylabel()


def test_groups():
    artists = DRAWINGS["embedding"](None).artists_
    assert [text.get_text() for text in artists["legend"].get_texts()] == sorted(NAMES)
    assert_array_equal(artists["groups"][0].get_offsets(), FRAME[1::2])


def test_many_rows_are_binned_and_a_rare_group_is_shown():
    Z = normal(200_000, 2)
    assert plot.embedding(Z).artists_["bins"].get_array().sum() == len(Z)
    means = plot.embedding(Z, values=Z[:, 0]).artists_["bins"]
    assert_allclose(
        means.get_array().mean(axis=0)[50:200],
        np.linspace(*means.get_extent()[:2], 250)[50:200],
        atol=0.05,
    )
    rare = plot.embedding(Z, np.arange(len(Z)) < 3).artists_["groups"][1]
    assert_array_equal(rare.get_offsets(), Z[:3])


def test_the_spectrum():
    artists = plot.spectrum(MODEL).artists_
    assert_allclose(artists["bars"].datavalues, 100 * MODEL.explained_variance_ratio_)
    assert artists["total"].get_ydata()[-1] == pytest.approx(artists["bars"].datavalues.sum())


def test_contours_lie_where_the_score_has_their_level():
    drawn = plot.contours(lambda rows: rows * [1, 2], normal(50, 2), 1, levels=[-1, 1])
    heights = drawn.artists_["contours"].get_paths()[0].vertices[:, 1]
    assert_allclose([heights.min(), heights.max()], [-0.5, 0.5])


def test_the_control_chart_marks_the_alarms():
    rows = FRAME * 2
    alarms = plot.control_chart(MONITOR, rows).artists_["alarms"].get_xdata()
    assert_array_equal(alarms, rows.index[MONITOR.predict(rows) == -1])
    artists = plot.control_chart(MONITOR, rows, "t2").artists_
    assert_array_equal(artists["line"].get_ydata(), MONITOR.statistics(rows).t2)
    assert artists["limit"].get_ydata()[0] == MONITOR.t2_limit_


def test_an_index_that_starts_again_is_not_the_axis():
    line = plot.control_chart(MONITOR, pd.concat([FRAME, FRAME])).artists_["line"]
    assert_array_equal(line.get_xdata(), np.arange(600))


def test_the_largest_contribution_is_first():
    display = plot.contributions(MONITOR, FRAME.add([0, 9]), top=1)
    assert [text.get_text() for text in display.ax_.get_yticklabels()] == ["_hidden"]


@pytest.mark.parametrize(
    ("draw", "cause"),
    [
        (lambda: plot.embedding(normal(9, 1)), "components"),
        (lambda: plot.embedding(normal(9, 2), [1, 2]), "labels"),
        (lambda: plot.embedding(normal(99, 2), range(99)), "values="),
        (lambda: plot.spectrum(KCKPCA()), "not fitted"),
        (lambda: plot.contours(MODEL, normal(9, 3)), "2 columns"),
        (lambda: plot.contours(MODEL, FRAME, 4), "component"),
        (lambda: plot.control_chart(MONITOR, FRAME, "q"), "statistic"),
        (lambda: plot.control_chart(MODEL, FRAME), "KernelPCAMonitor"),
        (lambda: plot.contributions(MONITOR, FRAME, top=0), "top"),
    ],
)
def test_bad_input_opens_no_figure(draw, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        draw()
    assert not plt.get_fignums()
