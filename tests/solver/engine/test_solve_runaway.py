"""The stage `solve` in a closed region whose sources do not balance, so its level runs away."""

import numpy as np
import pytest

from solver.engine.runs import assert_same_solve, the_error

DISC = "(x - 0.5)^2 + (y - 0.5)^2 < 0.05"
SEALED = "dxb((k == k[1, 0]) * dxf(p)) + dyb((k == k[0, 1]) * dyf(p))"
LEFT = {
    "conduction": SEALED,
    "a flow": f"{SEALED} - 5 * (k == k[-1, 0]) * dxb(p)",
    "a factor": f"(1 + 30 * x) * ({SEALED})",
}


def sealed(left, right, size, precision, wall=0, inside=DISC, guess=0):
    return {
        "grid": {"size": size, "spacing": "1 / nx", "origin": "hx / 2"},
        "precision": precision,
        "fields": {
            "p": {"boundary": {"all": "symmetric", "xmin": {"value": wall}}, "init": guess},
            "k": {"init": inside, "boundary": "symmetric"},
        },
        "update": {"solve": f"{left} = {right}", "for": "p"},
        "steps": 1,
        "output": {"formats": ["npy"]},
    }


@pytest.mark.parametrize("precision", ["f32", "f64"])
@pytest.mark.parametrize("source", [1, 0.01])
@pytest.mark.parametrize("kind", LEFT)
def test_sources_that_do_not_balance_end_the_run(cpu, kind, source, precision):
    """Only some sizes end at what looks like a floor."""
    for nodes in range(33, 100, 11):
        problem = sealed(LEFT[kind], f"1 - k + {source} * k", [nodes, nodes - 3], precision)
        assert "the solve for `p`" in the_error(cpu.start(problem, status=1))


@pytest.mark.parametrize("precision", ["f32", "f64"])
@pytest.mark.parametrize("nodes", [200, 990, 5000, 30000])
def test_so_they_do_on_a_rod(cpu, nodes, precision):
    left, inside = "dxb((k == k[1]) * dxf(p))", "x > 0.3 and x < 0.6"
    problem = sealed(left, "1 - k + 0.01 * k", [nodes], precision, inside=inside)
    problem["fields"]["p"]["boundary"] = 0
    assert "obstacles close off" in the_error(cpu.start(problem, status=1))


HIDDEN = {
    "f32": sealed(SEALED, "1 - k + 0.1 * k", [102, 105], "f32", wall=1),
    "f64": sealed(SEALED, 1, [90, 81], "f64", inside="(i - 20)^2 + (j - 18)^2 < 60", guess=1e5),
}
HIDDEN["f64"]["fields"]["p"]["boundary"] = 1e5


@pytest.mark.parametrize("precision", HIDDEN)
def test_a_wall_does_not_hide_a_level_that_has_run_away(cpu, precision):
    message = the_error(cpu.start(HIDDEN[precision], status=1))
    assert "has run away" in message and "obstacles close off" in message
    assert the_error(cpu.start(HIDDEN[precision], ranks=3, status=1)).startswith(message)


@pytest.mark.parametrize(("precision", "level"), [("f32", 300), ("f64", 1e6)])
@pytest.mark.parametrize("kind", LEFT)
def test_a_closed_region_with_no_source_may_have_a_high_level(cpu, kind, precision, level):
    problem = sealed(LEFT[kind], "1 - k", [90, 81], precision, guess=f"{level} * ({DISC})")
    expected = cpu.solve(sealed(LEFT[kind], "1 - k", [90, 81], "f64")).arrays["p"]
    x, y = (np.indices([90, 81]) + 0.5) / 90
    is_open = (x - 0.5) ** 2 + (y - 0.5) ** 2 > 0.05
    error = np.abs(cpu.solve(problem).arrays["p"] - expected)[is_open].max()
    assert error < {"f32": 1e-3, "f64": 1e-6}[precision] * np.abs(expected[is_open]).max()


@pytest.mark.parametrize(
    ("precision", "level", "keys"), [("f32", 300, {}), ("f64", 1e4, {"tolerance": 1e-3})], ids=str
)
def test_a_level_that_the_guess_brings_has_not_run_away(cpu, precision, level, keys):
    left = f"{SEALED} - 20 * (k == k[-1, 0]) * dxb(p)"
    problem = sealed(left, "1 - k", [40, 40], precision, guess=f"{level} * ({DISC})")
    problem["update"] |= keys
    np.testing.assert_allclose(cpu.solve(problem).arrays["p"][20, 20], level, 1e-2)


def test_such_a_level_does_not_excuse_any_residual(cpu):
    problem = sealed(LEFT["a flow"], "1 - k + 0.1 * k", [44, 41], "f32", guess=f"1e8 * ({DISC})")
    assert "has run away" in the_error(cpu.start(problem, status=1))


def test_the_values_in_an_obstacle_may_drive_a_field_far_above_its_source(cpu):
    problem = sealed("k * laplace(p)", "k * (x - 0.5)", [64, 64], "f32", inside=f"1 - ({DISC})")
    problem["fields"]["p"] = {"boundary": "symmetric", "init": f"300 * ({DISC})"}
    expected = cpu.solve(problem | {"precision": "f64"}).arrays["p"]
    np.testing.assert_allclose(cpu.solve(problem).arrays["p"], expected, 1e-5)


@pytest.mark.parametrize("precision", ["f32", "f64"])
def test_a_flow_around_an_obstacle_may_have_a_loose_tolerance(cpu, precision):
    """It does little work on its field, and each guess leaves a smooth residual."""
    faces = "dxb(k * k[1, 0] * dxf(p)) + dyb(k * k[0, 1] * dyf(p))"
    left, right = f"{faces} - 100 * k * k[-1, 0] * dxb(p)", "k * sin(9 * x + step)"
    problem = sealed(left, right, [48, 48], precision, inside=f"1 - ({DISC})") | {"steps": 20}
    problem["update"]["tolerance"] = 1e-2
    assert cpu.solve(problem).record["solves"][0]["residual"] <= 1e-2


@pytest.mark.parametrize("k", ["1 + x", f"1 - ({DISC})"], ids=["smooth", "an obstacle"])
def test_a_field_that_underflows_has_not_run_away(cpu, k):
    left = "p - 0.1 * (dxb(k * k[1, 0] * dxf(p)) + dyb(k * k[0, 1] * dyf(p)))"
    problem = sealed(left, "p", [33, 31], "f32", inside=k, guess=f"1 - ({DISC})") | {"steps": 200}
    problem["fields"]["p"]["boundary"] = 0
    assert np.abs(cpu.solve(problem).arrays["p"]).max() < 1e-40


@pytest.mark.gpu
@pytest.mark.parametrize("precision", HIDDEN)
def test_a_gpu_tells_alike(cpu, gpu, precision):
    said = (the_error(device.start(HIDDEN[precision], status=1)) for device in (cpu, gpu))
    assert len(set(said)) == 1
    balanced = sealed(SEALED, "1 - k", [190, 181], precision)
    assert_same_solve(gpu.solve(balanced), cpu.solve(balanced))
