"""Which way KCKPCA, or a search, went. Each goes by cost, so a test can change ways unnoticed."""

from contextlib import contextmanager
from unittest import mock

from kcpca import KCKPCA
from kcpca._engine import costs
from kcpca._engine.grid import Grid
from kcpca._engine.low_rank import LowRank
from kcpca._engine.narrow import NearBlocks
from kcpca._engine.sharing import SharedColumns
from kcpca._kpca import methods
from kcpca._neighbours.axes import main_axes
from kcpca._neighbours.cells import CellSearch
from kcpca._neighbours.planning import Planner
from kcpca._neighbours.search import SelectingSearch

ROUTES = ("landmarks", "exact")


@contextmanager
def routes_taken():
    """Gives a list that gains one of ROUTES for each solve, of a fit or of a stream."""
    routes, solve, solve_exactly = [], KCKPCA._solve, methods.solve_exactly

    def spy_on_solve(*arguments, **settings):
        routes.append("landmarks")
        return solve(*arguments, **settings)

    def spy_on_exact_solver(*arguments, **settings):
        routes[-1] = "exact"
        return solve_exactly(*arguments, **settings)

    with (
        mock.patch.object(KCKPCA, "_solve", spy_on_solve),
        mock.patch.object(methods, "solve_exactly", spy_on_exact_solver),
    ):
        yield routes


@contextmanager
def taking(route):
    """Fails unless KCKPCA solves in the block, and each time by that route. Also a decorator."""
    with routes_taken() as routes:
        yield
    assert set(routes) == {route}, f"The route was to be {route}, but the solves took {routes}."


@contextmanager
def forced_to(route):
    """The same, whatever the costs say."""
    with (
        mock.patch.object(costs, "prefers_exact_solver", return_value=route == "exact"),
        taking(route),
    ):
        yield


@contextmanager
def searches_taken():
    """Gives a list that gains each search by tiles or cells as it ends."""
    searches, run = [], SelectingSearch._run

    def spy(search, *arguments):
        selector = run(search, *arguments)
        searches.append(search)
        return selector

    with mock.patch.object(SelectingSearch, "_run", spy):
        yield searches


@contextmanager
def through_cells(cell_rows, n_axes=None, **choices):
    """Searches in the block must take cells of that size. Gives a list of them, at its end."""

    def frame(_, whole, targets, *__):
        return whole._replace(axes=main_axes(1, targets.astype(float), n_axes) if n_axes else None)

    choices = {"prefers_cells": True, "prefers_walk": True, "prefers_tree": False} | choices
    answers = choices | {"cell_rows": cell_rows}
    with (
        mock.patch.multiple(costs, **{k: mock.Mock(return_value=v) for k, v in answers.items()}),
        mock.patch.object(
            Planner, "_cheapest_frame", Planner._cheapest_frame if n_axes is None else frame
        ),
        searches_taken() as searches,
    ):
        yield searches
    searches[:] = [search for search in searches if isinstance(search, CellSearch)]
    assert searches, "No search went through cells."


@contextmanager
def shortcuts_taken():
    """Gives a list that gains a name for each product by a short cut."""
    taken = []

    def spy_on(kind, name):
        method = getattr(kind, name)

        def spy(*arguments):
            taken.append(kind.__name__)
            return method(*arguments)

        return mock.patch.object(kind, name, spy)

    with (
        spy_on(Grid, "times"),
        spy_on(LowRank, "times"),
        spy_on(NearBlocks, "multiply"),
        spy_on(SharedColumns, "multiply"),
    ):
        yield taken


def looking_hard():
    """For structure, even where a plain product would be quicker."""
    return mock.patch.multiple(
        costs,
        FEWEST_FOR_A_SHORTCUT=0,
        prefers_looking=lambda *_: True,
        prefers_approximation=lambda *_: True,
        most_skeleton=lambda *_: 600,
        prefers_blocks=lambda _, share_kept, *__: share_kept < 0.9,
        prefers_shared_columns=lambda *_: True,
    )
