"""Counts the wrong fields that `solve` ends well with, for docs/solves.md.

Each seed draws a stencil and a medium that may all but close a region off. The right side is the
left side of a known field. Any device gives the same counts.
"""

import argparse
import collections
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float64]

# A field is wrong if some node is off by this share of the largest value.
WRONG = 0.01
# Each with the solve's own keys.
PRECISIONS: dict[str, tuple[str, dict[str, float]]] = {
    "f64": ("f64", {}),
    "f64 to 1e-5": ("f64", {"tolerance": 1e-5}),
    "f32": ("f32", {}),
}
MEDIA = ["shell", "thin shell", "smooth shell", "sheets", "conductor", "grains", "posts", "uniform"]
# Each is added to conduction. `@` stands for the unknown, and `least` for the smallest `k` nearby.
STENCILS = {
    "conduction": "",
    "flow": "- {speed} * least * dxb(@)",
    "central flow": "- 4 * {speed} * least * dx(@)",
    "sink": "- {speed} * least * if(i < nx / 2, dxb(@), -dxf(@))",
    "source": "- {speed} * least * if(i < nx / 2, -dxf(@), dxb(@))",
    "tensor": "+ 0.3 * (dx(least * dy(@)) + dy(least * dx(@)))",
    "diagonals": " ".join(
        f"+ 0.25 * face([{a}, {b}]) * (@[{a}, {b}] - @)" for a in (-1, 1) for b in (-1, 1)
    ),
    "elements": "+ (hx^2 + hy^2) / 6 * dxb(dyb(corner * dxf(dyf(@))))",
    "wave": "+ 1e-5 * least * @",
}


class Case(NamedTuple):
    stencil: str
    precision: str
    problem: dict[str, object]
    arrays: dict[str, Values]


def medium(kind: str, size: list[int], random: np.random.Generator) -> tuple[Values, Values]:
    """The exponent of the contrast at each node, and 1 in what may be a pocket."""
    nodes = np.indices(size)
    places = ((nodes.T + 0.5) / size).T
    offsets = (places.T - random.uniform(0.42, 0.58, len(size))).T
    radius = np.linalg.norm(offsets, ord=random.choice([1, 2, np.inf]), axis=0)
    inner, width = random.uniform(0.1, 0.22), max(2.1 / min(size), random.uniform(0, 0.1))
    if kind == "sheets":
        radius = abs(offsets[0])
    depth = {
        "smooth shell": np.exp(-(((radius - inner - width) / width) ** 2)),
        "conductor": -1.0 * (radius < inner),
        "grains": random.random(size)[tuple(nodes // random.choice([2, 5]))] < 0.5,
        "posts": (nodes % 14 < 5).all(axis=0),
        "uniform": np.zeros(size),
        "thin shell": np.zeros(size),
    }.get(kind, (radius >= inner) & (radius < inner + width))
    return np.asarray(depth, float), np.asarray(radius < inner, float)


def random_case(seed: int, confirm: bool = True) -> Case:
    random = np.random.default_rng(seed)
    choices = (STENCILS, MEDIA, PRECISIONS)
    stencil, kind, precision = (str(random.choice(list(of))) for of in choices)
    size = random.integers(30, 160, 2).tolist()
    if random.random() < 0.15 and stencil != "diagonals":
        size = random.integers(20, 36, 3).tolist()
    tiny, axes = 10 ** -random.uniform(3, 13), "xyz"[: len(size)]
    depth, inside = medium(kind, size, random)

    def face(step: list[int]) -> str:
        if kind == "thin shell":
            return f"if(inside == inside{step}, 1, {tiny})"
        return f"min(k, k{step})"

    def least_of(offsets: list[tuple[int, int]]) -> str:
        steps = [[a, b, 0][: len(size)] for a, b in offsets]
        return f"min({', '.join(face(step) for step in steps)})"

    term = STENCILS[stencil].format(speed=10 ** random.uniform(-3, 0.3))
    term = term.replace("least", least_of([(1, 0), (-1, 0), (0, 1), (0, -1)]))
    term = term.replace("corner", least_of([(1, 0), (0, 1), (1, 1)]))
    for step in ([a, b] for a in (-1, 1) for b in (-1, 1)):
        term = term.replace(f"face({step})", face(step))
    steps = zip(axes, np.eye(len(size), dtype=int).tolist(), strict=True)
    left = " + ".join(f"d{axis}b({face(step)} * d{axis}f(@))" for axis, step in steps)
    left += f" {term} - {random.choice([0, 0, 0, 1e-9, 1e-6])} * @"
    walls: list[dict[str, object]] = [
        {"all": 1},
        {"all": "symmetric", "x": 1},
        {"all": "reflect", "xmin": 1},
        {"all": "symmetric"},
    ]
    boundary = walls[random.integers(len(walls))]
    wave = np.prod(np.sin(np.pi * (np.indices(size).T + 1) / np.add(size, 1)).T, axis=0)
    shapes = [0 * wave, wave, wave + inside] if len(boundary) > 1 else [wave, wave + inside]
    arrays = {"k": tiny**depth, "inside": inside, "e": 1 + shapes[random.integers(len(shapes))]}
    fields = {
        name: {
            "init": {"file": f"{name}.npy"},
            "boundary": boundary if name == "e" else "symmetric",
        }
        for name in arrays
    }
    problem: dict[str, object] = {
        "grid": {"size": size, "spacing": [1, random.choice([1, 1, 1.4, 2]), 1][: len(size)]},
        "precision": PRECISIONS[precision][0],
        "fields": {"p": {"boundary": boundary}, **fields},
        "update": {
            "solve": f"{left.replace('@', 'p')} = {left.replace('@', 'e')}",
            "for": "p",
            "confirm": confirm,
            **PRECISIONS[precision][1],
        },
        "steps": 1,
        "output": {"formats": ["npy"]},
    }
    return Case(stencil, precision, problem, arrays)


def error(gridloom: str, case: Case) -> float:
    """As a share of the largest value, or NaN if the solve fails."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for field, array in case.arrays.items():
            np.save(folder / f"{field}.npy", array)
        (folder / "pocket.yaml").write_text(json.dumps(case.problem))
        command = [gridloom, "run", f"{folder}/pocket.yaml", "--out", f"{folder}/out"]
        run = subprocess.run(command, check=False, capture_output=True, text=True)
        if "the solve for `p`" in run.stderr:
            return np.nan
        if run.returncode:
            sys.exit(run.stderr)
        p, exact = np.load(folder / "out/p.npy").astype(float), case.arrays["e"]
    # A singular solve picks the field whose mean is 0, and the mean of `e` is over 1.
    if abs(p.mean()) < 1e-5 * abs(p).max():
        exact = exact - exact.mean()
    return float(abs(p - exact).max() / abs(case.arrays["e"]).max())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gridloom", nargs="?", default="gridloom")
    parser.add_argument("--cases", type=int, default=8000)
    parser.add_argument("--unconfirmed", action="store_true", help="solve with `confirm: false`")
    arguments = parser.parse_args()
    counts: dict[str, collections.Counter[str]] = {own: collections.Counter() for own in PRECISIONS}
    for seed in range(arguments.cases):
        case = random_case(seed, not arguments.unconfirmed)
        off = error(arguments.gridloom, case)
        verdict = "fail" if np.isnan(off) else "wrong" if off > WRONG else "right"
        counts[case.precision][verdict] += 1
        if verdict == "wrong":
            print(f"The seed {seed} ({case.stencil}, {case.precision}) is off by {off:.2g}")
    for precision, own in counts.items():
        print(f"{precision}: {own['right']} right, {own['wrong']} wrong, {own['fail']} fail")


if __name__ == "__main__":
    main()
