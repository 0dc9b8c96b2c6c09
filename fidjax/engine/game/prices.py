"""The best of an oracle's answers, by trying prices directly. It is to any oracle what the sweep is to a regression."""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from fidjax.engine.game.responses import Answer, Response
from fidjax.engine.objective import Band, objective

LADDER = 32
BISECTIONS = 20


def best_answers(response: Response, bands: Band) -> Float[Array, "bands cells"]:
    """Each band's best subgroup under centred costs: empty if no answer lies in it, and NaN if one was invalid.

    The prices are an even ladder, and the bisections that lead to each band's two edges.
    """
    reach = 1.01 * jnp.asarray(response.reach)

    def approach(size: Array) -> tuple[Array, Answer]:
        def halve(ends: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], tuple[Array, Answer]]:
            price = (ends[0] + ends[1]) / 2
            answer = response.answer(price)
            enough = answer.size >= size
            return (jnp.where(enough, price, ends[0]), jnp.where(enough, ends[1], price)), (price, answer)

        return lax.scan(halve, (-reach, reach), length=BISECTIONS)[1]

    ladder = jnp.linspace(0, reach, LADDER)
    tried = (ladder, jax.vmap(response.answer)(ladder)), jax.vmap(approach)(jnp.append(bands.low, bands.high))
    prices, answers = jax.tree.map(jnp.append, *tried)

    def best(band: Band) -> Array:
        values = objective(-answers.cost, answers.size, answers.size, band)
        return response.members(prices[values.argmax()]) * jnp.isfinite(values.max())

    return jnp.where(jnp.isnan(answers.size).any(), jnp.nan, jax.vmap(best)(bands))
