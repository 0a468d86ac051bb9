"""Draws a run of taylor-green beside a reference, and prints how their peaks of dissipation differ.

python3 bench/taylor_green.py RESULTS REFERENCE.csv docs/images/taylor-green.png

RESULTS is the run's folder, of which run.json and scalars.csv are read. The reference has the
columns t, energy and dissipation, from case C3.5 of the Workshop on High-Order CFD Methods.
"""

from __future__ import annotations

import argparse
import json
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure


def peak(table: np.ndarray) -> tuple[float, float]:
    """The time of the largest dissipation and its value, by a parabola through three rows."""
    top = int(np.argmax(table["dissipation"]))
    if not 0 < top < len(table) - 1:
        raise SystemExit("error: the dissipation has no peak within the run; set time=12")
    rows = table[top - 1 : top + 2]
    parabola = np.polynomial.Polynomial.fit(rows["t"], rows["dissipation"], 2)
    (time,) = parabola.deriv().roots()
    return float(time), float(parabola(time))


def draw(run: np.ndarray, reference: np.ndarray, nodes: int, picture: Path) -> None:
    figure = Figure(figsize=(8, 2.8), dpi=90, layout="constrained")
    shown = reference[reference["t"] <= run["t"][-1]]
    for axes, name in zip(figure.subplots(1, 2), ("energy", "dissipation"), strict=True):
        axes.plot(run["t"], run[name], label=f"gridloom, {nodes}³")
        axes.plot(shown["t"], shown[name], "k--", linewidth=1, label="spectral, 512³")
        axes.set(title=name, xlabel="t")
    figure.axes[0].legend(frameon=False)
    figure.savefig(picture)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name in ("results", "reference", "picture"):
        parser.add_argument(name, type=Path)
    arguments = parser.parse_args()
    record = json.loads((arguments.results / "run.json").read_text())
    run, reference = (
        np.genfromtxt(path, delimiter=",", names=True)
        for path in (arguments.results / "scalars.csv", arguments.reference)
    )
    (time, value), (known_time, known) = peak(run), peak(reference)
    draw(run, reference, record["problem"]["grid"]["size"][0], arguments.picture)
    (solve,) = record["solves"]
    print(f"{record['steps']} steps in these seconds: {record['seconds']}")
    print(f"{solve['calls']} solves of {solve['iterations'] / solve['calls']:.1f} iterations")
    print(f"peak {value:.5f} at t = {time:.2f}, reference {known:.5f} at t = {known_time:.2f}")
    print(f"difference {value / known - 1:+.1%} and {time - known_time:+.2f}")


if __name__ == "__main__":
    main()
