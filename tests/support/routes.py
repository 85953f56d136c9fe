"""Which way KCKPCA went. It chooses by cost, so a test's rows can change ways unnoticed."""

from contextlib import contextmanager
from unittest import mock

from kcpca import KCKPCA
from kcpca._engine import costs
from kcpca._kpca import methods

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
