"""The benchmark's schemes that are written with `dt(u) =`, against those written as stages."""

import numpy as np
import pytest

from harness import SCHEMES

MAXWELL = "ex, ey, ez, bx, by, bz"
FIELDS = {
    "burgers2d_rk3": "u",
    "cahn_hilliard2d": "c",
    "elastic2d": "vx, vy, sxx, syy, sxy",
    "elastic3d": "vx, vy, vz, sxx, syy, szz, sxy, sxz, syz",
    "euler2d_kh": "U",
    "heat3d_rk4": "u",
    "maxwell3d": MAXWELL,
    "maxwell3d_cpml": MAXWELL,
}


def solve(cpu, file, steps):
    """In f64, where one scheme's roundings are far below what sets two schemes apart. The grid has
    room inside the absorbing layers, and the waves reach those."""
    sets = [
        f"params.n={28 if '3d' in file.stem else 48}",
        "precision=f64",
        f"steps={steps}",
        f"output={{fields: [{FIELDS[file.stem]}], formats: [npy]}}",
    ]
    return cpu.solve(file, *(word for change in sets for word in ("--set", change))).arrays


@pytest.mark.parametrize("file", sorted(SCHEMES.glob("rates/*.yaml")), ids=lambda file: file.stem)
def test_rates_give_the_scheme_that_the_stages_do(cpu, file):
    twin = SCHEMES / file.name
    start, expected, found = solve(cpu, twin, 0), solve(cpu, twin, 30), solve(cpu, file, 30)
    assert expected and sorted(found) == sorted(expected)
    for name, array in expected.items():
        size = np.abs(array).max()
        assert np.abs(array - start[name]).max() > 1e-3 * size, f"{name} has hardly changed"
        np.testing.assert_allclose(found[name], array, 0, 1e-11 * size, False, name)
