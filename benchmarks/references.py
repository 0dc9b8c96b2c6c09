"""Plain NumPy versions of the paper's algorithms: the peers of the benchmarks, and the tests' references."""

from collections.abc import Callable

import numpy as np

from fidjax.engine import GameSettings


def refitting_game(
    fit: Callable[[np.ndarray], np.ndarray], cost: np.ndarray, band: tuple[float, float], settings: GameSettings
) -> dict[str, np.ndarray]:
    """Algorithm 1 on rows. `fit` regresses costs on the sensitive columns, and returns the fitted values."""
    low, high = band
    scale = np.abs(cost).mean()
    cost = cost - cost.mean() if settings.centred else cost
    bound = settings.bound * (np.abs(fit(cost)).max() if settings.fitted_bound else scale)
    weights, groups, prices, gaps, since = np.zeros(2), [], [], [], 0
    for t in range(settings.rounds):
        odds = np.exp(np.append(weights, 0) - max(weights.max(), 0))
        prices.append(bound * odds[:2] / odds.sum())
        groups.append(fit(cost - prices[-1][0] + prices[-1][1]) < 0)
        since = t if settings.restart and t % settings.restart == 0 else since
        mixture, price = np.mean(groups[since:], 0), np.mean(prices[since:], 0)

        def lagrangian(g: np.ndarray, price: np.ndarray) -> float:
            return (g * cost).mean() + price @ [low - g.mean(), g.mean() - high]

        value = lagrangian(mixture, price)
        upper = max(lagrangian(mixture, corner) for corner in bound * np.eye(3, 2))
        lower = lagrangian(fit(cost - price[0] + price[1]) < 0, price)
        gaps.append(max(abs(value - lower), abs(upper - value)))
        if gaps[-1] <= settings.tolerance * scale * low and any(low <= g.mean() <= high for g in groups):
            break
        size = groups[-1].mean()
        weights = weights + settings.rate / (t + 1) ** settings.decay * np.array([low - size, size - high])
    return {"groups": np.array(groups), "gaps": np.array(gaps), "mixture": mixture}


def linear_gradient(X: np.ndarray, y: np.ndarray, S: np.ndarray, theta: np.ndarray, column: int) -> np.ndarray:
    """The gradient of one weighted coefficient in a sigmoid subgroup's parameters."""
    g = 1 / (1 + np.exp(-S @ theta))
    gram = (X.T * g) @ X + 1e-4 * np.eye(X.shape[1])
    beta, u = np.linalg.solve(gram, np.column_stack([X.T @ (g * y), np.eye(X.shape[1])[column]])).T
    return S.T @ ((X @ u) * (y - X @ beta) * g * (1 - g))
