"""How far the exact eigenvalues can lie above those of a fit on landmarks.

For the contenders' unit scores U, write K U = U A + B, with B orthogonal to U, and let C be K apart
from U. For an x above all of C, K has as many eigenvalues above x as A + B' (x - C)^-1 B has.
Whole matrices are needed, since residuals that lie on the same few rows add up.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kcpca._rows import Sample
from kcpca._typing import Array

BISECTIONS = 7
DEVIATIONS = 2  # of what the probes measure, as a margin
FAR_LARGER = 10
ENERGY_MARGIN = 0.1  # of the level, for what the probes may miss of C


class Contenders(NamedTuple):
    """The components, and the spare directions that might overtake them, all as variances."""

    values: Array  # as the fit has them, largest first
    tilts: Array  # A - diag(values), with a margin on its diagonal
    residuals: Array  # B'B
    energies: Array | None  # B'C B, unless C may have negative eigenvalues
    rest: float  # about the largest eigenvalue of C

    @classmethod
    def measured(
        cls,
        values: Array,
        rest: float,
        probes: Sample,
        scores: Array,
        residuals: Array,
        apply_kernel: Callable[[Array], Array] | None,
    ) -> Contenders:
        """From Z and R at the probes."""
        order, weights = np.argsort(-values, kind="stable"), probes.weights[:, None]
        values, scores = values[order], scores[:, order]
        units, residuals = scores / np.sqrt(values), residuals[:, order] * np.sqrt(values)

        tilts, lengths = units.T @ (weights * residuals), np.sqrt(probes.weights @ residuals**2)
        along, unsure = np.abs(tilts.diagonal()), 1 - np.minimum(probes.chances, 1)
        variances = unsure @ np.square(weights * units * residuals)
        # What lies along a far larger contender belongs to A alone, and can be most of a residual.
        is_far = values[:, None] > FAR_LARGER * values
        residuals -= units @ (is_far * tilts / (probes.weights @ units**2 + 1e-300)[:, None])
        # Each of the other entries is known twice, and better from the shorter residual.
        tilts *= np.square(lengths[:, None] / (np.hypot(lengths, lengths[:, None]) + 1e-300))
        tilts += tilts.T
        np.fill_diagonal(tilts, along + DEVIATIONS * np.sqrt(variances))

        terms = weights * residuals**2
        squares = terms.sum(axis=0) + DEVIATIONS * np.sqrt(unsure @ terms**2)
        across = np.sqrt(np.maximum(squares - along**2, 0))
        residuals *= across / (np.sqrt(terms.sum(axis=0)) + 1e-300)
        weighted, energies = weights * residuals, None
        if apply_kernel:  # a probe also meets itself, which can only make this too large
            energies = weighted.T @ (apply_kernel(weighted) - scores @ (scores.T @ weighted))
        return cls(values, tilts, weighted.T @ residuals, energies, rest)

    def rises(self, allowed: Array, level: float) -> Array:
        """Bounds on the exact eigenvalues less ours, if C is below the level.

        They hold where they are within the allowed. Between 0 and the level, 1 / (x - c) is at most
        its value at the level, and at most its chord.
        """
        to_gap, to_zero = 1 / np.sqrt(allowed - level), 1 / np.sqrt(allowed)
        terms = [self.residuals * to_gap * to_gap[:, None]]
        if self.energies is not None:
            energies = self.energies + ENERGY_MARGIN * level * self.residuals
            chord = self.residuals + energies * to_gap * to_gap[:, None]
            terms.append(chord * to_zero * to_zero[:, None])
        bounds = np.linalg.eigvalsh(np.diag(self.values) + self.tilts + np.array(terms))
        return bounds.min(axis=0)[::-1] - self.values

    def factors(self, allowed: Array, level: float) -> Array:
        """For each value, by how much the residuals would have to shrink for it to be allowed."""
        room, tilts = np.abs(allowed - self.values) + 1e-16 * allowed, self.tilts.diagonal()
        second_order = np.maximum(self.rises(allowed, level) - tilts, 0)
        return (tilts + np.sqrt(tilts**2 + 4 * second_order * room)) / (2 * room)

    def highest_level(self, allowed: Array, lowest: float) -> float:
        """At which the exact eigenvalues stay within the allowed; or else `lowest`."""
        low, high = lowest, allowed.min(initial=np.inf)
        for _ in range(BISECTIONS if len(allowed) else 0):
            level = (low + high) / 2
            is_kept = (self.values + self.rises(allowed, level) <= allowed).all()
            low, high = (level, high) if is_kept else (low, level)
        return float(low if len(allowed) else high)
