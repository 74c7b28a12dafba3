"""Features and outcomes whose true conditional mean is known."""

import numpy as np

from liftwise.learn import fit


def revenue(rng, rows):
    """Heavy-tailed spend, foreshadowed by noisy earlier spend, with many zeros."""
    size = rng.lognormal(0, 1.2, rows)
    before = [size * rng.gamma(1, 1, rows) * (rng.random(rows) < 0.7) for _ in range(4)]
    member = rng.random(rows) < 0.3
    mean = size * (1 + 0.5 * member)
    return np.column_stack([*before, member]), mean * rng.gamma(0.5, 2, rows), mean


def multiplied(rng, rows):
    x = np.column_stack([rng.lognormal(0, 1, rows), rng.normal(size=(rows, 3))])
    mean = x[:, 0] * np.exp(0.15 * x[:, 1:].sum(axis=1))
    return x, mean * rng.gamma(1, 1, rows), mean


def spiky(rng, rows):
    x = rng.lognormal(0, 1, (rows, 3))
    mean = x.sum(axis=1)
    return x, mean * rng.lognormal(-2, 2, rows), mean


def with_noise(mean_of, width=3, draw="normal", sd=1.0):
    def world(rng, rows):
        x = getattr(rng, draw)(size=(rows, width))
        mean = mean_of(x)
        return x, mean + sd * rng.normal(size=rows), mean

    return world


def wild(rng, rows):
    x = rng.normal(size=(rows, 3))
    mean = x.sum(axis=1)
    x[rng.random(x.shape) < 0.002] *= 1e4
    return x, mean + rng.normal(size=rows), mean


def levels(rng, rows):
    level = rng.integers(300, size=rows)
    mean = 0.5 * np.sin(level * 12.9898)
    return level[:, None].astype(float), mean + rng.normal(size=rows), mean


def rules(x):
    a, b, c, d, e = x.T
    gains = 2.0 * ((a > 0.3) & (b < 0.6)) + 2 * ((b > 0.8) & (e < 0))
    return gains - 2 * ((c > 0) & (d > -0.4) & (a < 0)) + 1.5 * ((e > 0.5) & (c < -0.2))


WORLDS = {
    "rules": with_noise(rules, 5),
    "revenue": revenue,
    "multiplied": multiplied,
    "spiky": spiky,
    "wild": wild,
    "levels": levels,
    "logarithm": with_noise(lambda x: np.arcsinh(x[:, 0] / 2), 1, "lognormal", 0.05),
    "wave": with_noise(lambda x: np.sin(3 * x[:, 0])),
    "many weak": with_noise(lambda x: 0.1 * x.sum(axis=1), 40),
    "one of many": with_noise(lambda x: x[:, 0], 40),
    "skewed line": with_noise(lambda x: x @ [1, -1, 0.5], 3, "lognormal", 3),
    "bends": with_noise(lambda x: 2 * (np.abs(x[:, 0]) - 0.8) * (np.abs(x[:, 1]) - 0.8)),
    "box": with_noise(lambda x: 3.0 * ((x[:, 0] > 0.3) & (x[:, 1] < 0.6) & (x[:, 2] > -0.5))),
    "jump": with_noise(lambda x: 1.0 * (x[:, 0] > 0.2) + np.sign(np.sin(4 * x[:, 1])), sd=0.5),
    "three factors": with_noise(lambda x: np.exp(1.5 * x.sum(axis=1)), 4, "random", 2),
    "weak product": with_noise(lambda x: 0.2 * x[:, 0] * x[:, 1]),
}


def error(name, rows, seeds):
    """The squared error on new units about their true mean, as a share of that mean's variance."""
    errors = []
    for seed in range(seeds):
        rng = np.random.default_rng(seed)
        (x, y, _), (new, _, mean) = (WORLDS[name](rng, count) for count in (rows, 4000))
        categorical = [name == "levels"] * x.shape[1]
        scorer = fit(x, y[:, None], np.arange(rows), categorical=categorical)
        errors.append(
            np.mean((scorer.predict(new, np.arange(4000))[:, 0] - mean) ** 2) / mean.var()
        )
    return float(np.mean(errors))
