"""The built-ins that solve, against published results."""

import numpy as np
import pytest

import harness

CAVITY = np.genfromtxt(
    harness.ROOT / "tests/solver/reference/heated-cavity/results.csv", delimiter=",", names=True
)


@pytest.mark.parametrize(
    ("ra", "size", "allowed"),
    [
        (1e3, [64, 64], 0.01),
        (1e4, [64, 64], 0.01),
        (1e4, [46, 58], 0.02),
        pytest.param(1e6, [128, 128], 0.02, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_the_heated_cavity_has_de_vahl_davis_figures(solve, ra, size, allowed):
    result = solve("convection2d", params__ra=ra, grid__size=size)
    assert result.run["converged"]
    # The velocities lie half a cell ahead, and so on the middle lines.
    u, v = result.u[size[0] // 2 - 1], result.v[:, size[1] // 2 - 1]
    (published,) = CAVITY[CAVITY["ra"] == ra]
    found = [result.run["scalars"]["nusselt"], u.max(), v.max()]
    np.testing.assert_allclose(found, list(published)[1:], rtol=allowed)


def test_the_taylor_green_vortex_loses_energy_as_the_spectral_run_does(solve):
    """Its energy at t = 3 is 0.123024, in case C3.5 of the Workshop on High-Order CFD Methods."""
    result = solve("taylor-green", time=3, output__fields="[divergence, vorticity]")
    energy, loss, t = (result.scalars[name] for name in ("energy", "dissipation", "t"))
    assert energy[0] == pytest.approx(0.125) and t[-1] == 3
    assert 0.125 - energy[-1] == pytest.approx(0.125 - 0.123024, rel=0.05)
    assert 0.125 - energy[-1] == pytest.approx(np.trapezoid(loss, t), rel=0.03)
    assert np.abs(result.divergence).max() < 1e-3 * result.vorticity.max()


@pytest.mark.parametrize(
    ("name", "sets", "most"),
    [
        ("poisson2d", {}, 10),
        ("poisson3d", {"grid__size": [53, 47, 59]}, 10),
        ("poisson3d", {"grid__size": [53, 47, 59], "params__contrast": 1000}, 20),
    ],
)
def test_the_poisson_problems_meet_their_equations(solve, name, sets, most):
    run = solve(name, **sets).run
    assert run["scalars"]["residual"] <= 1e-8 and run["solves"][0]["iterations"] <= most


@pytest.mark.parametrize(
    ("name", "sets"), [("poisson2d", {}), ("poisson3d", {"params__contrast": 1000})]
)
def test_the_poisson_problems_run_in_f32(solve, name, sets):
    expected, found = (solve(name, precision=own, **sets).p for own in ("f64", "f32"))
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-4 * expected.max())


@pytest.mark.parametrize("precision", ["f32", "f64"])
def test_the_heated_cavity_runs_on_once_it_is_steady(solve, precision):
    result = solve("convection2d", grid__size=[24, 24], precision=precision, until="", time=1.5)
    assert result.run["scalars"]["nusselt"] == pytest.approx(2.243, rel=0.03)
