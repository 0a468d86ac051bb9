"""Problems of conduction, in media with jumps of 1000 to 1."""

import numpy as np
from scipy import ndimage

BETWEEN_WALLS = {"all": "symmetric", "xmin": {"value": 1}, "xmax": 0}


def islands(count, axes):
    return " and ".join(f"abs(mod({count} * {axis}, 1) - 0.5) < 0.25" for axis in axes)


MEDIA = {
    "ball": "(x - 0.47)^2 + (y - 0.52)^2 < 0.09",
    "hole": "(x - 0.47)^2 + (y - 0.52)^2 > 0.09",
    "layers": "mod(floor(7 * x), 2)",
    "islands": islands(4, "xy"),
    "chequerboard": "mod(floor(7 * x) + floor(7 * y), 2)",
    "blobs": "sin(17 * x + 3 * sin(11 * y)) + sin(23 * y + 3 * sin(13 * x)) > 0.1",
    "random": "random(2) < 0.5",
    "staircases": "mod(floor((i + j) / 2), 3)",
}


GRAINS = {
    "cubes": islands(4, "xyz"),
    "small cubes": islands(9, "xyz"),
    "chequerboard": "mod(floor(7 * x) + floor(7 * y) + floor(7 * z), 2)",
    "sparse": "random(2) < 0.25",
    "random": "random(2) < 0.5",
}


# The conductivity of a face, from the resistivities on either side.
MEANS = {
    "harmonic": "2 / (r + r{})",
    "arithmetic": "(1 / r + 1 / r{}) / 2",
    "geometric": "1 / sqrt(r * r{})",
    "one-sided": "1 / r",
}


def conduction(metal, size, mean="harmonic"):
    steps = zip("xyz", np.eye(len(size), dtype=int).tolist(), strict=False)
    left = (f"d{axis}b({MEANS[mean].format(step)} * d{axis}f(p))" for axis, step in steps)
    return {
        "grid": {"size": size, "spacing": "1 / nx", "origin": "hx / 2"},
        "fields": {"p": {}, "r": {"init": f"if({metal}, 1e-3, 1)", "boundary": "symmetric"}},
        "update": {"solve": f"{' + '.join(left)} = 1 + random(1)", "for": "p", "tolerance": 1e-8},
        "steps": 1,
        "output": {"formats": ["npy"]},
    }


def with_term(problem, term):
    problem["update"]["solve"] = problem["update"]["solve"].replace("=", f"{term} =")
    return problem


def blocks(size, width, share, mean):
    """Blocks of metal at random, many of which touch only at corners."""
    is_metal = np.random.default_rng(1).random([-(-n // width) for n in size]) < share
    is_metal = is_metal[np.ix_(*(np.arange(n) // width for n in size))]
    problem = conduction("0", size, mean)
    problem["fields"]["r"]["init"] = np.where(is_metal, 1e-3, 1)
    return problem


def obstructed(problem, is_free, boundary=0):
    """With no flux into the other nodes, and sources that balance in each region."""
    left = problem["update"]["solve"].split("=")[0]
    for axis, step in zip("xyz", np.eye(is_free.ndim, dtype=int).tolist(), strict=False):
        left = left.replace(f"d{axis}b(", f"d{axis}b(free * free{step} * ")
    regions, sources = ndimage.label(is_free)[0], np.random.default_rng(3).random(is_free.shape)
    means = np.bincount(regions.ravel(), sources.ravel()) / np.bincount(regions.ravel()).clip(1)
    problem["fields"]["p"]["boundary"] = boundary
    problem["fields"]["free"] = {"init": 1.0 * is_free, "boundary": "symmetric"}
    problem["fields"]["f"] = {"init": is_free * (sources - means[regions])}
    problem["update"]["solve"] = f"{left} = f"
    return problem


def free_nodes(obstacle, size):
    places = (np.indices(size).T / size).T
    radius = np.sqrt(((places - 0.48) ** 2).sum(axis=0))
    return {
        "body": radius > 0.2,
        "shell": abs(radius - 0.3) > 0.04,
        "plate": (np.indices(size)[0] != size[0] // 3) | (places[1] > 0.8),
        "pores": np.random.default_rng(2).random(size) > 0.25,
    }[obstacle]
