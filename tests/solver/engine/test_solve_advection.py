"""The stage `solve` for a scalar that a flow carries: central differences, and fluxes."""

import numpy as np
import pytest

from solver.engine.runs import assert_same_solve, iterations, the_error

BUMP = "exp(-((i - nx / 2)^2 + (j - ny / 3)^2) / 30)"


def carried(left, size, boundary="periodic", **keys):
    return {
        "grid": {"size": size, "spacing": 1},
        "fields": {"p": {"boundary": boundary}, "b": {"init": BUMP}},
        "update": {"solve": f"{left} = b", "for": "p", **keys},
        "steps": 1,
        "output": {"formats": ["npy"], "fields": ["p", "b"]},
    }


def central_step(courant, size=(96, 81)):
    """The Péclet number of a cell is 50."""
    return carried(f"p + {courant} * (dx(p) - 0.6 * dy(p) - laplace(p) / 50)", size)


@pytest.mark.parametrize(("courant", "most"), [(1, 4), (4, 20), (16, 60)])
def test_a_long_step_with_central_differences_is_that_of_a_fourier_transform(cpu, courant, most):
    result = cpu.solve(central_step(courant))
    a, b = np.meshgrid(*(2 * np.pi * np.fft.fftfreq(n) for n in (96, 81)), indexing="ij")
    rate = 1j * (np.sin(a) - 0.6 * np.sin(b)) + (4 - 2 * np.cos(a) - 2 * np.cos(b)) / 50
    exact = np.fft.ifft2(np.fft.fft2(result.arrays["b"]) / (1 + courant * rate)).real
    np.testing.assert_allclose(result.arrays["p"], exact, rtol=0, atol=1e-7)
    assert iterations(result) <= most


def channel(peclet, size=(120, 40), **keys):
    left = f"4 * (j + 1) * (ny - j) / ny^2 * dx(p) - laplace(p) / {peclet}"
    return carried(left, size, {"all": 0, "xmax": "symmetric"}, **keys)


def test_a_steady_channel_with_central_differences_meets_its_equation(cpu):
    result = cpu.solve(channel(10))
    p = np.pad(np.pad(result.arrays["p"], [(0, 1), (0, 0)], "edge"), [(1, 0), (1, 1)])
    speed = 4 * (np.arange(40) + 1) * (40 - np.arange(40)) / 40**2
    spread = p[2:, 1:-1] + p[:-2, 1:-1] + p[1:-1, 2:] + p[1:-1, :-2] - 4 * p[1:-1, 1:-1]
    left = speed * (p[2:, 1:-1] - p[:-2, 1:-1]) / 2 - spread / 10
    np.testing.assert_allclose(left, result.arrays["b"], rtol=0, atol=1e-7)
    assert iterations(result) <= 30


def test_central_differences_that_are_too_fast_are_named(cpu):
    message = the_error(cpu.start(channel(1e4, at_most=30), status=1))
    assert "weights of both signs" in message and "upwind" in message


def flux_step(dt, size=(70, 61)):
    """The flow slows down, so the sums of some rows are below 0. Those of all columns are 1."""
    return carried(f"p + {dt} * (dxb((2 + sin(2 * pi * i / nx)) * p) - laplace(p))", size)


@pytest.mark.parametrize(("dt", "is_confirmed"), [(100, False), (1e6, True)])
def test_the_shift_of_a_step_in_flux_form_needs_no_confirmation_unless_it_is_weak(
    cpu, dt, is_confirmed
):
    result = cpu.solve(flux_step(dt))
    assert (result.record["solves"][0]["confirming_iterations"] > 0) == is_confirmed
    assert result.arrays["p"].sum() == pytest.approx(result.arrays["b"].sum(), rel=1e-6)


PROBLEMS = {
    "a step": central_step(4),
    "three axes": central_step(4, [20, 17, 23]),
    "a channel": channel(10),
    "a flux": flux_step(100),
}


@pytest.mark.parametrize("kind", PROBLEMS)
def test_ranks_change_no_bit(cpu, kind):
    assert_same_solve(cpu.solve(PROBLEMS[kind], ranks=4), cpu.solve(PROBLEMS[kind]))


@pytest.mark.parametrize(
    "problem", [channel(5, [15, 9]), flux_step(100, [15, 9])], ids=["central", "a flux"]
)
def test_the_kernels_change_no_bit(cpu, gpu, problem):
    assert_same_solve(gpu.solve(problem), cpu.solve(problem))


@pytest.mark.gpu
@pytest.mark.parametrize("kind", PROBLEMS)
def test_a_gpu_changes_no_bit(cpu, gpu, kind):
    assert_same_solve(gpu.solve(PROBLEMS[kind]), cpu.solve(PROBLEMS[kind]))
