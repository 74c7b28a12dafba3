"""Simulated switchbacks whose effect of staying on is known."""

import numpy as np
import pandas as pd

import liftwise as lw

START = pd.Timestamp("2026-03-02")


def schedule(rng, shape, kind="random", shares=(0.5, 0.5)):
    """The arm of each (market, block)."""
    if kind == "alternating":
        return np.broadcast_to(np.arange(shape[1]) % 2, shape)
    drawn = rng.choice(len(shares), (1, shape[1]) if kind == "shared" else shape, p=shares)
    return np.broadcast_to(drawn, shape)


def wandering(rng, shape, rho):
    """Noise of variance 1, with this correlation from one block to the next."""
    noise = rng.normal(size=shape)
    for block in range(1, shape[1]):
        noise[:, block] = rho * noise[:, block - 1] + np.sqrt(1 - rho**2) * noise[:, block]
    return noise


def world(
    seed=0,
    markets=4,
    blocks=84,
    hours=4,
    effects=(0.0,),
    kind="random",
    shares=(0.5, 0.5),
    rho=0.0,
    rows=None,
    unevenness=0.0,
    skew=0.0,
    missing=0.0,
    lingers=0.0,
):
    """`y` is about 20, with noise of 1 a block. Arm 1 adds `effects` to a block and those after it.

    With `rows`, a block has about so many, and the first `lingers` of it feel the arm before.
    """
    rng, shape = np.random.default_rng(seed), (markets, blocks)
    arm = schedule(rng, shape, kind, shares)
    effect = np.array([np.convolve(own == 1, effects)[:blocks] for own in arm])
    noise = 0.8 * wandering(rng, shape, rho) + 0.6 * wandering(rng, (1, blocks), rho)
    daily = 2 * np.sin(2 * np.pi * np.arange(blocks) * hours / 24)
    usual = 20 + np.linspace(-3, 3, markets + 2)[1:-1, None] + daily + noise

    counts = np.ones(shape, int)
    if rows:
        sizes = rng.lognormal(0, unevenness, (markets, 1)) * rng.lognormal(0, unevenness, shape)
        counts = rng.poisson(rows * sizes / sizes.mean())
    counts = counts * (rng.random(shape) >= missing)
    market, block = np.divmod(np.repeat(np.arange(counts.size), counts.ravel()), blocks)
    age = rng.random(len(block)) if rows else np.zeros(len(block))
    earlier = np.pad(effect, ((0, 0), (1, 0)))[market, block]
    y = usual[market, block] + np.where(age < lingers, earlier, effect[market, block])
    if rows:
        y += rng.normal(0, 3, len(y))
    y *= rng.lognormal(-(skew**2) / 2, skew, len(y))
    times = START + pd.to_timedelta(((block + age) * hours * 3600).astype(int), "s")
    return pd.DataFrame({"city": market, "ts": times, "on": arm[market, block], "y": y})


def read(data, **options):
    usual = {"unit": "city", "time": "ts", "arm": "on", "control": 0, "block": "4h", "metrics": "y"}
    return lw.switchback(data, **usual | options)
