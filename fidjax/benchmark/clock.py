"""Step a batch of problems, and read the clock and their figures along the way."""

import functools
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from fidjax import runtime
from fidjax.engine.arrays import AnyArray
from fidjax.engine.loop import choose

T = TypeVar("T")
Problem = TypeVar("Problem")
State = TypeVar("State")

MARKS = 40
"""Readings of the clock, evenly spaced in the logarithm of the round."""


class ClockReading(NamedTuple):
    gap: Float[AnyArray, "*problems"]
    size: Float[AnyArray, "*problems"]
    fid: Float[AnyArray, "*problems"]
    best_fid: Float[AnyArray, "*problems"]
    stopped: Bool[AnyArray, "*problems"]
    played: int | Int[AnyArray, "*problems"] = 0


@dataclass(frozen=True)
class Contender(Generic[Problem, State]):
    pose: Callable[[], Problem]
    """Gives the batch of problems."""
    axes: Problem | int
    """Where their batch axis is, as `jax.vmap` takes it."""
    init: Callable[[Problem], State]
    step: Callable[[Problem, State, ClockReading], tuple[State, ClockReading]]
    rounds: int


class Timed(NamedTuple, Generic[T]):
    result: T
    seconds: float


def timed(work: Callable[[], T]) -> Timed[T]:
    """Time the work, including the wait for the device."""
    start = time.perf_counter()
    return Timed(jax.block_until_ready(work()), time.perf_counter() - start)


def timed_path(contender: Contender[Problem, State]) -> pd.DataFrame:
    """A row for each reading and problem. The clock includes posing the problems, and leaves out compiling."""

    def begin(problem: Problem) -> tuple[State, ClockReading]:
        unknown = jnp.full((), jnp.nan, float)
        return contender.init(problem), ClockReading(unknown, unknown, unknown, unknown, jnp.array(False), jnp.array(0))

    def step(problem: Problem, carry: tuple[State, ClockReading]) -> tuple[State, ClockReading]:
        state, reading = carry
        state, latest = contender.step(problem, state, reading)
        return state, choose(reading.stopped, reading, latest._replace(played=reading.played + 1))

    @jax.jit
    def advance(problems: Problem, carry: tuple[State, ClockReading], rounds: Array) -> tuple[State, ClockReading]:
        return lax.fori_loop(0, rounds, lambda _, so_far: jax.vmap(step, (contender.axes, 0))(problems, so_far), carry)

    begin_all = jax.jit(jax.vmap(begin, (contender.axes,)))

    def set_up() -> tuple[Problem, tuple[State, ClockReading]]:
        problems = jax.device_put(contender.pose())
        carry = advance(problems, begin_all(problems), 0)
        return problems, advance(problems, carry, 0)

    with (
        jax.enable_x64(True),
        jax.default_device(runtime.current().devices[0]),
        jax.default_matmul_precision("highest"),
    ):
        with_compiling = timed(set_up).seconds
        (problems, carry), clock = timed(set_up)
        compiling, done, readings = max(with_compiling - clock, 0), 0, []
        for mark in np.unique(np.geomspace(1, contender.rounds, MARKS).round().astype(int)).tolist():
            carry, seconds = timed(functools.partial(advance, problems, carry, mark - done))
            (_, reading), clock, done = carry, clock + seconds, mark
            readings.append(pd.DataFrame(jax.device_get(reading)._asdict()).assign(round=mark, seconds=clock))
            if reading.stopped.all():
                break
    return pd.concat(readings).assign(compile_seconds=compiling)
