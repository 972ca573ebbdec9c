"""Rows as columns of numpy arrays, and the seeded chance that acts on them."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Rows = dict[str, Array]
"""A category is held as its index in the vocabulary, or -1 for null. A null number is NaN."""
Step = Callable[[Rows], Rows]
"""One step of a pipeline. It returns new rows and never writes to those it is given."""


def take(rows: Rows, which: Array) -> Rows:
    return {name: column[which] for name, column in rows.items()}


def stack(first: Rows, *others: Rows) -> Rows:
    """One part under the other, with the columns that all of them have."""
    parts = (first, *others)
    shared = [name for name in first if all(name in part for part in others)]
    return {name: np.concatenate([part[name] for part in parts]) for name in shared}


def through(steps: Iterable[Step], rows: Rows) -> Rows:
    for step in steps:
        rows = step(rows)
    return rows


def sigmoid(logit: Array) -> Array:
    probability: Array = 1 / (1 + np.exp(-logit))
    return probability


def log_odds(probability: Array) -> Array:
    logit: Array = np.log(probability / (1 - probability))
    return logit


@dataclass(frozen=True)
class Dice:
    """Draws by purpose, so that adding a fault leaves every other draw as it was.

    A draw by key is a hash: a request that a fault touches is the same in every log.
    """

    seed: int

    def stream(self, purpose: str) -> np.random.Generator:
        return np.random.default_rng([self.seed, zlib.crc32(purpose.encode())])

    def uniform(self, purpose: str, keys: Array) -> Array:
        # The SplitMix64 generator (Steele, Lea and Flood 2014), read at the keys' offsets.
        start = self.stream(purpose).integers(2**63, dtype=np.uint64)
        bits = keys.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + start
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
        draws: Array = ((bits >> np.uint64(12)) + 0.5) / 2**52
        return draws

    def normal(self, purpose: str, keys: Array) -> Array:
        radius = np.sqrt(-2 * np.log(self.uniform(purpose, keys)))
        draws: Array = radius * np.cos(2 * np.pi * self.uniform(f"{purpose} angle", keys))
        return draws

    def requests(self, purpose: str, rows: Rows, share: float) -> Array:
        """Picks whole requests."""
        return self.uniform(purpose, rows["request_id"]) < share

    def impressions(self, purpose: str, rows: Rows, share: float | Array) -> Array:
        """Picks single rows."""
        return self.uniform(purpose, rows["impression"]) < share
