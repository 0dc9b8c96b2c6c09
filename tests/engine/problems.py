"""Small problems on plain arrays."""

import numpy as np

from fidjax import engine


def problem(seed=0, rows=503):
    rng = np.random.default_rng(seed)
    S = np.column_stack([rng.integers(20, 60, rows), np.eye(3)[rng.integers(0, 3, rows)]])
    C = rng.normal(size=(rows, 2)) + S[:, :1] * [0.05, -0.02] + S[:, 1:3]
    profiles, index = np.unique(S, axis=0, return_inverse=True)
    cells = engine.cell_sums(index, C)
    return S, C, index, cells, engine.least_squares(profiles, cells.mass)


def regression(seed=0, rows=3000):
    """The first of three slopes is 4 for ages 35 to 39, and 1 for everyone else."""
    rng = np.random.default_rng(seed)
    S = np.column_stack([rng.integers(20, 40, rows), rng.integers(0, 2, rows)])
    X = rng.normal(size=(rows, 3)) * [1, 10, 0.1] + [0, 500, 0]
    y = X @ [1, 0.2, -3] + 3 * X[:, 0] * (S[:, 0] >= 35) + rng.normal(size=rows)
    profiles, index = np.unique(S, axis=0, return_inverse=True)
    return profiles, index, X, y
