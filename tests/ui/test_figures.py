"""bqplot figures that are linked to an explorer."""

import numpy as np
import pytest

from gsa_widgets import GSAExplorer, InputError


@pytest.fixture
def explorer():
    def model(x):
        return np.column_stack([x[:, 0] + 2 * x[:, 1], x[:, 2]])

    bounds = dict.fromkeys("abc", (0, 1))
    explorer = GSAExplorer(model, bounds, methods=["sobol", "morris"], n=256, background=False)
    yield explorer
    explorer.close()


def get_tick_labels(figure):
    return list(figure.axes[1].tick_labels.values())


def test_bars_show_ranked_indices_with_intervals(explorer):
    figure = explorer.figure("sobol")
    bars, error_bars = figure.marks
    assert get_tick_labels(figure) == ["b", "a", "c"]
    assert bars.y == pytest.approx([0.8, 0.2, 0], abs=0.02)
    assert (error_bars.x[:, 0] <= bars.y).all() and (bars.y <= error_bars.x[:, 1]).all()
    assert get_tick_labels(explorer.figure(output=1, top=1)) == ["c"]


def test_figure_follows_edits_until_closed(explorer):
    figure = explorer.figure()
    explorer.groups = {"both": ["a", "b"]}
    explorer.wait()
    assert get_tick_labels(figure) == ["both", "c"]
    figure.close()
    explorer.groups = {}
    explorer.wait()
    assert get_tick_labels(figure) == ["both", "c"]


def test_selection_is_synchronized_both_ways(explorer):
    bars = explorer.figure("sobol", top=2).marks[0]
    points = explorer.figure("morris", against="sigma").marks[0]
    assert points.x == pytest.approx([2, 1, 0])
    explorer.selection = ["c", "a"]
    assert (list(bars.selected), list(points.selected)) == ([1], [1, 2])
    assert explorer.selection == ["c", "a"]
    bars.selected = [0]
    assert (explorer.selection, list(points.selected)) == (["b"], [0])
    points.selected = None
    assert (explorer.selection, bars.selected) == ([], None)


@pytest.mark.parametrize(
    "options",
    [
        {"method": "pawn"},
        {"index": "mu"},
        {"index": "S2"},
        {"output": 7},
        {"top": 0},
        {"top": 5000},
    ],
)
def test_invalid_figure_options_raise(explorer, options):
    with pytest.raises(InputError):
        explorer.figure(**options)
