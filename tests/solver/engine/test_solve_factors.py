"""The stage `solve` where a field scales the rows or the columns of a stencil."""

import numpy as np
import pytest

from solver.engine.media import MEDIA, blocks, conduction
from solver.engine.runs import assert_same_bytes, assert_same_solve, the_error
from solver.engine.systems import KINDS, seeds, system


def scaled_system(seed, size=None, **how):
    return system(seed, size, factors=["r", "c", "rc"][seed % 3], **how)


@pytest.mark.parametrize("seed", seeds(24, 72))
def test_a_random_system_has_scipys_solution_and_the_residual_as_written(cpu, seed):
    # The columns of a box keep their factor.
    is_box = KINDS[seed % len(KINDS)] == "box"
    case = system(seed, factors="r") if is_box else scaled_system(seed)
    result = cpu.solve(case.problem)
    (solve,), p = result.record["solves"], result.arrays["p"]
    assert solve["residual"] <= 1e-10 and solve["iterations"] <= 30
    assert solve["residual"] == pytest.approx(case.residual(p), rel=0.01, abs=1e-13)
    np.testing.assert_allclose(p, case.direct(), rtol=0, atol=1e-5)


@pytest.mark.parametrize("seed", [2, *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 3, 6))])
def test_ranks_and_an_emulated_gpu_change_no_bit(cpu, emulated, seed):
    problem = scaled_system(seed, [23, 26]).problem
    expected = cpu.solve(problem)
    assert_same_solve(cpu.solve(problem, ranks=2 + seed % 5), expected)
    assert_same_solve(emulated.solve(problem, "--devices", "gpu0,cpu"), expected)


@pytest.mark.gpu
@pytest.mark.parametrize("seed", [0, 1, 2, 3, 4, 6, 7, 10, 11, 26])
def test_a_card_changes_no_bit(cpu, card, seed):
    size, precision = [[67, 45, 141], [301, 1030]][seed % 2], "f32" if seed in (3, 11) else "f64"
    problem = scaled_system(seed, size, precision=precision).problem
    problem["update"][0]["tolerance"] = {"f32": 1e-2, "f64": 1e-8}[precision]
    assert_same_solve(card.solve(problem, ranks=1 + seed % 3), cpu.solve(problem))


def in_grains(left, size, boundary=0):
    """`r` is 1 or 0.001, and `flux` conducts by its harmonic mean."""
    problem = blocks(size, 2, 0.4, "harmonic")
    problem["define"] = f"flux = {problem['update']['solve'].split('=')[0]}"
    problem["update"]["solve"] = f"{left} = 1 + random(1)"
    problem["fields"]["p"]["boundary"] = boundary
    return problem


@pytest.mark.parametrize("size", [[200, 211], [30, 33, 31]], ids=str)
@pytest.mark.parametrize(
    ("left", "boundary", "most"),
    [
        ("laplace(p) / r", 0, 10),
        ("r * laplace(p)", {"all": {"value": 1}}, 10),
        ("laplace(p / r)", 0, 10),
        ("laplace(p / r) + 1e-3 * p", 0, 10),
        ("r * laplace(r * p)", 0, 10),
        ("p - 1e-4 * laplace(p * (1 + x) / r)", "symmetric", 10),
        ("laplace(if(x + y < 0.7, 1000, 1) * p)", 0, 10),
        ("p - 0.01 * r * flux", "symmetric", 20),
        ("p - 0.001 * flux / (1 + 3 * random(5))", "symmetric", 20),
        ("if(abs(x - 0.5) < 0.1, p, hx^2 * laplace(p) / r)", 0, 10),
        ("laplace(p) / r - 10 * dxb(p)", 0, 10),
    ],
)
def test_a_factor_with_jumps_takes_no_more_iterations(cpu, left, boundary, most, size):
    problem = in_grains(left, size, boundary)
    assert cpu.solve(problem).record["solves"][0]["iterations"] <= most


@pytest.mark.parametrize(
    "face", ["1 / r / (1 + r{0} / r) * 2", "2 * k * k{0} / (k + k{0})"], ids=["rows", "columns"]
)
def test_what_only_looks_like_a_factor_is_left_alone(cpu, face):
    problem = blocks([150, 141], 2, 0.4, "harmonic")
    expected = cpu.solve(problem)
    faces = [(face.format(at), at) for at in ([1, 0], [-1, 0], [0, 1], [0, -1])]
    left = " + ".join(f"{weight} * p{at} - {weight} * p" for weight, at in faces)
    problem["define"], problem["update"]["solve"] = "k = 1 / r", f"({left}) / hx^2 = 1 + random(1)"
    found = cpu.solve(problem)
    assert found.record["solves"][0]["iterations"] <= expected.record["solves"][0]["iterations"] + 1
    np.testing.assert_allclose(found.arrays["p"], expected.arrays["p"], rtol=1e-6)


def test_a_factor_that_does_not_wrap_with_the_unknown_is_left_alone(cpu):
    problem = conduction("0", [40])
    problem["fields"]["p"]["boundary"] = "periodic"
    problem["update"]["solve"] = "p - 20 * hx^2 * laplace((2 + x) * p) = x"
    x = (np.arange(40) + 0.5) / 40
    matrix = np.diag(1 + 40 * (2 + x))
    for step in (-1, 1):
        matrix -= 20 * (2 + x + step / 40)[:, None] * np.roll(np.eye(40), step, axis=1)
    np.testing.assert_allclose(cpu.solve(problem).arrays["p"], np.linalg.solve(matrix, x), 1e-6)


@pytest.mark.parametrize("left", ["k * laplace(p)", "laplace(k * p)"])
@pytest.mark.parametrize(
    ("precision", "k", "size"),
    [
        ("f64", "exp(-300 * x)", 1),
        ("f64", "max(0.5 - x, 0)", 1),
        ("f32", "1e-25 * (1 + x)", 1e20),
        ("f32", "exp(-120 * x)", 1),
        ("f64", "1e-170 * (1 + x)", 1),
    ],
)
def test_a_factor_may_vanish_or_leave_the_range_of_f32(cpu, left, precision, k, size):
    problem = conduction("0", [50]) | {"precision": precision, "steps": 2}
    problem["fields"]["k"] = {"init": k, "boundary": "symmetric"}
    problem["update"] = {"solve": f"p - hx^2 * {left} = {size} * (1 + x)", "for": "p"}
    problem["output"]["fields"] = ["p", "k"]
    arrays = cpu.solve(problem).arrays
    second, k = np.eye(50, k=1) + np.eye(50, k=-1) - 2 * np.eye(50), arrays["k"].astype(float)
    matrix = np.eye(50) - second * (k[:, None] if left.startswith("k") else k)
    expected = np.linalg.solve(matrix, 1 + (np.arange(50) + 0.5) / 50)
    np.testing.assert_allclose(arrays["p"] / size, expected, {"f32": 1e-3, "f64": 1e-6}[precision])


@pytest.mark.parametrize(
    "left", ["k / {} * laplace(p)", "laplace(k / {} * p)", "1e6 * laplace(k / {} * p)"]
)
@pytest.mark.parametrize("size", [1e-9, 1, 1e9])
def test_a_field_may_decay_until_it_underflows(cpu, left, size):
    problem = conduction("0", [12, 9]) | {"precision": "f32", "steps": 70}
    problem["fields"] = {"p": {"init": 1}, "k": {"init": f"{size} * (1 + random(1))"}}
    problem["fields"]["k"]["boundary"] = "symmetric"
    problem["update"] = {"solve": f"p - {left.format(size)} = p", "for": "p"}
    assert np.abs(cpu.solve(problem).arrays["p"]).max() < 1e-30


@pytest.mark.parametrize("left", ["k / {} * laplace(p)", "laplace(k / {} * p)"])
@pytest.mark.parametrize(
    ("precision", "unit", "size"),
    [
        *(("f32", unit, size) for unit in (1e24, 1e12, 1e-20) for size in (1e-20, 1e-30, 1e20)),
        *(("f64", unit, size) for unit in (1e170, 1e-170) for size in (1, 1e-200)),
    ],
)
def test_the_units_of_a_factor_do_not_matter(cpu, left, precision, unit, size):
    def solved(unit, size):
        problem = conduction("0", [12, 9]) | {"precision": precision}
        problem["fields"]["k"] = {"init": f"{unit} * (1 + x)", "boundary": "symmetric"}
        problem["update"] = {"solve": f"p - {left.format(100 * unit)} = {size}", "for": "p"}
        return cpu.solve(problem).arrays["p"] / size

    allowed = {"f32": 1e-3, "f64": 1e-7}[precision]
    np.testing.assert_allclose(solved(unit, size), solved(1, 1), allowed)


@pytest.mark.parametrize(
    "left", ["r * laplace(p) - 20 * dxb(p)", "dxb(r * dxf(p)) + r * dyb(dyf(p))"]
)
def test_a_factor_stays_in_if_its_jumps_would_get_into_other_terms(cpu, left):
    problem = conduction(MEDIA["ball"], [96, 96])
    problem["update"]["solve"] = f"{left} = 1"
    assert cpu.solve(problem).record["solves"][0]["iterations"] <= 20


@pytest.mark.parametrize("k", ["1e-3 * (random(3) > 0.3)", "1e-6 * (x > 0.3)", "1e3 * (x > 0.3)"])
def test_a_factor_of_the_columns_stays_in_if_it_vanishes(cpu, k):
    problem = conduction("0", [48, 48])
    problem["fields"] = {"p": {}, "k": {"init": k}}
    problem["update"]["solve"] = "p - 1e-3 * laplace(k * p) / maximum(k) = 1 + x"
    result = cpu.solve(problem | {"boundary": "symmetric"})
    assert result.record["solves"][0]["iterations"] <= 20
    assert result.arrays["p"].mean() == pytest.approx(1.5)


@pytest.mark.parametrize("mirror", ["reflect", "antireflect"])
def test_a_factor_of_the_columns_stays_in_if_its_ghosts_outweigh_their_images(cpu, mirror):
    problem = conduction("0", [48, 48])
    problem["fields"]["r"]["init"] = "if(random(3) < 0.3, 1e-5, 1)"
    problem["fields"]["p"]["boundary"] = mirror
    problem["update"]["solve"] = "p - 1e-4 * laplace(r * p) = 1 + x"
    assert cpu.solve(problem).record["solves"][0]["iterations"] <= 5


@pytest.mark.parametrize("unit", [1, 1e-3])
def test_a_factor_of_the_columns_may_have_ghosts_of_0(cpu, unit):
    problem = in_grains(f"laplace(k * p) / {unit}", [48, 48], "symmetric")
    problem["fields"]["k"] = {"init": f"{unit} * if(random(2) < 0.4, 1000, 1)", "boundary": 0}
    assert cpu.solve(problem).record["solves"][0]["iterations"] <= 10


def test_a_factor_needs_no_boundary_where_the_equation_does_not_read_it(cpu):
    problem = conduction("0", [30])
    problem["fields"]["r"]["boundary"] = {"xmin": 1}
    problem["fields"]["p"]["boundary"] = "reflect"
    problem["update"]["solve"] = "p + 0.01 * dxb(r * p) = 1"
    np.testing.assert_allclose(cpu.solve(problem).arrays["p"], 1)


def test_sources_must_balance_once_they_are_divided_by_the_factor(cpu):
    problem = in_grains("r * laplace(p)", [40, 37], "symmetric")
    problem["update"]["solve"] = "r * laplace(p) = x - mean(x)"
    assert "a mean of 0 in rhs / k" in the_error(cpu.start(problem, status=1))
    problem["update"]["solve"] = "r * laplace(p) = r * (x - mean(x))"
    found = cpu.solve(problem).arrays["p"]
    problem["update"]["solve"] = "laplace(p) = x - mean(x)"
    np.testing.assert_allclose(found, cpu.solve(problem).arrays["p"], rtol=0, atol=1e-9)


@pytest.mark.parametrize("changes", [False, True])
def test_other_solves_and_a_resume_see_nothing_of_a_factor(cpu, changes):
    problem = in_grains("p - 0.01 * laplace(p / r) / (1 + x)", [40, 37])
    problem["update"]["solve"] += " + q"
    problem["fields"]["q"] = {}
    second = {"solve": "q - r * laplace(q) = p + step", "for": "q"}
    problem["update"] = [*["r' = 1.1 * r"] * changes, problem["update"], second]
    expected = cpu.solve(problem | {"steps": 4}, "--compare")
    assert expected.record["compare"]["agree"]
    cpu.start(problem | {"steps": 2}, "--checkpoint-every", 2)
    assert_same_bytes(cpu.solve(problem | {"steps": 4}, "--resume", ranks=2), expected)
