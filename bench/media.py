"""Counts the iterations of `solve` in media with jumps of 1000 to 1, for docs/multigrid.md.

Any device gives the same counts.
"""

import argparse
import dataclasses
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
Choice = TypeVar("Choice")

SIZES = [[301] * 2, [1001] * 2, [50] * 3, [101] * 3]
# The conductivity of a face: the harmonic, arithmetic and geometric mean, and that of one side.
MEANS = ["2 * k * k{0} / (k + k{0})", "(k + k{0}) / 2", "sqrt(k * k{0})", "k"]
FAILED = 999
# The walls of the unknown that the coefficients have too.
SHARED_WALLS = ["periodic", "reflect"]
# The medium that lies around an obstacle.
AROUND = "40% of the nodes, or of blocks that are 2 or 8 wide, around an obstacle"


def ball(size: list[int], radius: float) -> Mask:
    places = ((np.indices(size).T + 0.5) / size).T
    return np.asarray(((places - 0.48) ** 2).sum(axis=0) < radius**2)


def media(size: list[int]) -> dict[str, list[Mask]]:
    nodes = np.indices(size)
    places = ((nodes.T + 0.5) / size).T
    noise = np.random.default_rng(1).random(size)
    return {
        "A ball": [ball(size, 0.3)],
        "Squares or cubes, with 4, 9 or 23 along an axis": [
            (abs(count * places % 1 - 0.5) < 0.25).all(axis=0) for count in (4, 9, 23)
        ],
        "A chequerboard, with 4 or 7 along an axis": [
            np.floor(count * places).sum(axis=0) % 2 == 1 for count in (4, 7)
        ],
        "40% of the blocks, which are 2, 3 or 8 nodes wide": [
            noise[tuple(nodes // width)] < 0.4 for width in (2, 3, 8)
        ],
        "10%, 25%, 40% or 60% of the nodes": [noise < share for share in (0.1, 0.25, 0.4, 0.6)],
        AROUND: [noise[tuple(nodes // width)] < 0.4 for width in (1, 2, 8)],
    }


@dataclasses.dataclass
class Case:
    metal: Mask
    mean: str
    # The nodes of obstacles.
    blocked: Mask | None
    spacing: str | list[float] = "1 / nx"
    boundary: int | dict[str, object] = 0
    shift: float = 0
    source: str = "free * (1 + random(1))"
    speed: float = 0
    cross: float = 0


def random_case(seed: int, given_size: list[int] | None = None) -> Case:
    """Its sources balance, so that it needs no wall."""
    random = np.random.default_rng(seed)

    def any_of(choices: list[Choice]) -> Choice:
        return choices[random.integers(len(choices))]

    size = np.geomspace(40, 1100, 999)[random.integers(999, size=2)].astype(int).tolist()
    size = given_size or any_of([size] * 4 + [random.integers(12, 70, 3).tolist()])
    nodes, noise = np.indices(size), random.random(size)
    layers = noise.ravel()[nodes[random.integers(len(size))] // any_of([1, 3, 8])] < 0.4
    grains = noise[tuple(nodes // any_of([1, 4, 5, 16]))] < 0.4
    metal = any_of([*(any_of(kind) for kind in media(size).values()), layers, grains])
    walls: list[object] = [0, "symmetric", "periodic", {"value": 1}]
    return Case(
        metal ^ any_of([False, False, True]),
        any_of([*MEANS, "k"]),
        blocked=ball(size, 0.2) if random.random() < 0.2 else None,
        spacing=(any_of([1, 3, 4, 12, 12, 100]) ** random.random(len(size))).tolist(),
        boundary={axis: any_of(walls) for axis in "xyz"[: len(size)]},
        shift=any_of([0, 0, 0, 1e-4, 1e-2]),
        source="free * (random(1) - mean(free * random(1)) / mean(free))",
    )


def skewed_case(seed: int) -> Case:
    """That case between `reflect` walls with one node's conductivity, or in a flow along x."""
    case, random = random_case(seed), np.random.default_rng([seed, 1])
    assert isinstance(case.boundary, dict) and isinstance(case.spacing, list)
    if seed % 2 == 0:
        return dataclasses.replace(case, mean="k", boundary={"all": "reflect", "xmin": 0})
    peclet, length = 10 ** random.uniform(1, 4), case.spacing[0] * len(case.metal)
    return dataclasses.replace(case, boundary=case.boundary | {"x": 0}, speed=peclet / length)


def tensor_case(seed: int) -> Case:
    """That case with no obstacle, and a conductivity whose axes are tilted from the grid's."""
    case, cross = random_case(seed), np.random.default_rng([seed, 2]).uniform(-0.6, 0.6)
    assert isinstance(case.boundary, dict)
    boundary = case.boundary | {"x": 0}
    return dataclasses.replace(case, mean=MEANS[1], blocked=None, boundary=boundary, cross=cross)


def porous_case(seed: int) -> Case:
    """That case among small obstacles, which may nearly close all ways. A third have no jumps."""
    case, random = random_case(seed), np.random.default_rng([seed, 3])
    size, width = case.metal.shape, random.choice([1, 1, 2, 3, 8])
    share = random.uniform(0.05, 0.38 if len(size) == 2 else 0.65)
    blocked = random.random(size)[tuple(np.indices(size) // width)] < share
    case = dataclasses.replace(case, blocked=blocked, metal=case.metal & (seed % 3 > 0))
    if seed % 2 == 0:
        # An implicit step, which reaches into closed pores too.
        shift = 10 ** random.uniform(-4, -1)
        return dataclasses.replace(case, shift=shift, source=f"{shift} * free * random(1)")
    # A pressure between two walls, and no source.
    assert isinstance(case.boundary, dict)
    boundary = {"xmin": {"value": 1}, "xmax": 0} | {
        at: case.boundary[at] for at in "yz"[: len(size) - 1]
    }
    return dataclasses.replace(case, boundary=boundary, shift=0, source="0")


def long_case(seed: int) -> Case:
    """That case on a rod or a strip with no obstacle, and with a smooth source in half of them."""
    random = np.random.default_rng([seed, 4])
    length = int(10 ** random.uniform(1.5, 6))
    widths = random.integers(3, 20, int(length < 100_000 and random.random() < 0.3)).tolist()
    case = dataclasses.replace(random_case(seed, [length, *widths]), blocked=None)
    smooth = "(i / nx)^2 - mean((i / nx)^2)"
    return dataclasses.replace(case, source=smooth) if seed % 2 else case


KINDS: dict[str, Callable[[int], Case]] = {
    "plain": random_case,
    "skewed": skewed_case,
    "tensor": tensor_case,
    "porous": porous_case,
    "long": long_case,
}


def iterations(gridloom: str, case: Case) -> int:
    """FAILED if it does not converge."""
    metal = case.metal
    face = f"free * free{{0}} * {case.mean}" if case.blocked is not None else case.mean
    steps = zip("xyz", np.eye(metal.ndim, dtype=int).tolist(), strict=False)
    left = " + ".join(f"d{axis}b({face.format(step)} * d{axis}f(p))" for axis, step in steps)
    if case.speed:
        left += f" - {case.speed} * free * free{[-1, 0, 0][: metal.ndim]} * dxb(p)"
    if case.cross:
        left += f" + {case.cross} * (dx(k * dy(p)) + dy(k * dx(p)))"
    arrays = {"k": np.where(metal, 1000.0, 1.0), "free": np.ones(metal.shape)}
    if case.blocked is not None:
        arrays["free"][case.blocked] = 0
    walls = case.boundary if isinstance(case.boundary, dict) else {}
    around = {"all": "symmetric"} | {at: wall for at, wall in walls.items() if wall in SHARED_WALLS}
    fields = {name: {"init": {"file": f"{name}.npy"}, "boundary": around} for name in arrays}
    problem = {
        "grid": {"size": metal.shape, "spacing": case.spacing},
        "fields": {"p": {"boundary": case.boundary}, **fields},
        "update": {"solve": f"{left} - {case.shift} * free * p = {case.source}", "for": "p"},
        "steps": 1,
        "output": {"formats": []},
    }
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for field, array in arrays.items():
            np.save(folder / f"{field}.npy", array)
        (folder / "medium.yaml").write_text(json.dumps(problem))
        command = [gridloom, "run", f"{folder}/medium.yaml", "--out", f"{folder}/out", "--json"]
        run = subprocess.run(command, check=False, capture_output=True, text=True)
    if "the residual is" in run.stderr:
        return FAILED
    if run.returncode:
        sys.exit(run.stderr)
    return int(json.loads(run.stdout)["solves"][0]["iterations"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gridloom", nargs="?", default="gridloom")
    parser.add_argument("--random", type=int, metavar="N", help="count N random cases instead")
    parser.add_argument("--kind", choices=KINDS, default="plain", help="that of those cases")
    arguments = parser.parse_args()
    gridloom = arguments.gridloom
    if arguments.random:
        case = KINDS[arguments.kind]
        found = np.array([iterations(gridloom, case(n)) for n in range(arguments.random)])
        print(f"{found.min()} to {found.max()}, at the seed {found.argmax()}")
        print(f"The median is {np.median(found):.0f}, and {(found > 20).sum()} take over 20")
        print(f"Of those, {(found == FAILED).sum()} fail")
        return
    for size in SIZES:
        for name, all_metal in media(size).items():
            blocked = ball(size, 0.2) if name == AROUND else None
            counts = [
                [iterations(gridloom, Case(own, mean, blocked)) for mean in MEANS]
                for own in all_metal
            ]
            print(f"{size} {name}: {np.min(counts)} to {np.max(counts)} {counts}", flush=True)


if __name__ == "__main__":
    main()
