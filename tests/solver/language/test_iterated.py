"""What `solve` and `repeat` mean, and what they say when they cannot do it."""

import json

import numpy as np
import pytest

PLANE = "grid: {size: [24, 19]}\nsteps: 1\n"


def solving(equation, fields="p: {}", more=""):
    stage = f"  - solve: {equation}\n    for: p\n"
    return f"{PLANE}fields: {{{fields}}}\nupdate:\n{stage}" + (f"    {more}\n" if more else "")


def marked(said):
    """The text above the carets of a message."""
    lines = said.splitlines()
    under = next(number for number, line in enumerate(lines) if line.rstrip().endswith("^"))
    return lines[under - 1][lines[under].index("^") : len(lines[under].rstrip())]


@pytest.mark.parametrize(
    ("equation", "part", "message"),
    [
        ("laplace(p) + 2 * (1 + p^2) = 1", "p^2", "not linear in `p`"),
        ("dxb(p * dxf(p)) - p = 1", "p * dxf(p)", "not linear in `p`"),
        ("laplace(p) - if(p > 0, 1, 2) * p = 1", "p > 0", "not linear in `p`"),
        ("laplace(p) - mean(p) = 1", "mean(p)", "not linear in `p`"),
        ("p - laplace(p, 4) = 1", "laplace(p, 4)", "2 nodes away"),
        ("dx(dx(p)) + p = 1", "dx(dx(p))", "dxb(k * dxf(p))"),
        ("x + 1 = laplace(p)", "x + 1", "does not use `p`"),
        ("laplace(p) = 1 = 2", "=", "expected an operator"),
    ],
)
def test_a_left_side_that_cannot_be_solved_gets_a_caret(refusal, equation, part, message):
    said = refusal(solving(equation))
    assert message in said and marked(said) == part


@pytest.mark.parametrize(
    ("stage", "message"),
    [
        ("{solve: laplace(p) = 1}", "for: p"),
        ("{solve: laplace(p), for: p}", "two sides"),
        ("{solve: laplace(p) = 1, for: q}", "unknown name `q`"),
        ("{solve: laplace(p) = 1, for: 2 * p}", "expected a field"),
        ("{solve: laplace(p) = 1, for: p, tolerance: 0}", "between 0 and 1"),
        ("{solve: laplace(p) = 1, for: p, at_most: 0}", "1 or more"),
        ("{solve: laplace(p) = 1, for: p, times: 2}", "a solve has no `times`"),
        ("{repeat: [p' = 1], times: 2, confirm: false}", "a repeat has no `confirm`"),
        ("{solve: laplace(p) = 1, for: p, tolerence: 1e-3}", "tolerance"),
        ("{for: p}", "either `solve` or `repeat`"),
        ("{repeat: [], times: 2}", "no stage to repeat"),
        ("{repeat: p' = 1}", "either `times`, or `until`"),
        ("{repeat: p' = 1, times: 2, until: mean(p) > 0}", "either `times`, or `until`"),
        ("{repeat: p' = 1, until: t > 0}", "the same after every round"),
        ("{repeat: p' = 1, until: p > 0}", "reduce it"),
        ("{repeat: [p' = 1, p' = oops], times: 2}", "unknown name `oops`"),
    ],
)
def test_a_stage_that_is_written_wrongly_is_refused(refusal, stage, message):
    assert message in refusal(f"{PLANE}fields: {{p: {{}}}}\nupdate:\n  - {stage}\n")


INSULATED = "p: {boundary: symmetric}"
WALLED = "dxb((i != 9 and i != 10) * dxf(p)) + dyb((i != 10) * dyf(p))"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (solving("laplace(p) = 1 + x", INSULATED), ["singular", "mean(rhs)", "at least 0.875"]),
        (solving(f"{WALLED} = 1"), ["coefficients of `p` vanish", "at least 0.204"]),
        (solving(f"{WALLED} = (i < 9) - (i > 14)", INSULATED), ["obstacles close off"]),
        (solving("laplace(p) = 1", more="at_most: 2"), ["after 2 iterations", "raise `at_most`"]),
        (solving("laplace(p) = 1 + x", more="tolerance: 1e-17"), ["stalled", "roundings of f64"]),
        (
            solving("p - 1e12 * laplace(p) = 1 + x", INSULATED),
            ["roundings of f64", "the shift that fixes `p`", "a smaller dt"],
        ),
        (
            "grid: {size: 40000, spacing: 1 / nx}\nsteps: 1\nfields: {p: {}}\n"
            "update: {solve: laplace(p) = 1 + x, for: p, tolerance: 1e-8}",
            ["roundings of f64", "try without one"],
        ),
        (solving("laplace(p) + 3 * p = random(1)"), ["not be definite", "It was 1 after 0"]),
        (
            "grid: {size: [20, 21], spacing: 1 / nx}\nsteps: 1\nfields: {p: {}}\n"
            "update: {solve: laplace(p) + 2500 * p = 1, for: p, at_most: 5000}",
            ["wrong sign, as in laplace(p) + k^2 * p"],
        ),
        (
            "grid: {size: [256, 256], spacing: 1 / nx}\nsteps: 1\nfields: {p: {}}\nprecision: f32\n"
            "update: {solve: laplace(p) + p = 1, for: p, tolerance: 1e-4}",
            ["roundings of f32", "not be definite"],
        ),
        (
            "grid: {size: 4000, spacing: 1 / nx}\nsteps: 1\nfields: {p: {}}\nprecision: f32\n"
            "update: {solve: p - laplace(p) = 1 + x, for: p}",
            ["roundings of f32", "`precision: f64`"],
        ),
        (
            solving(
                "dxb(c * dxf(p)) + dyb(c * dyf(p)) - p = 1 + x",
                "p: {boundary: reflect}, c: {init: 1 + random(1), boundary: reflect}",
                "at_most: 1",
            ),
            ["not symmetric", "A `reflect` wall alone can make it so"],
        ),
        (solving("dx(p) + dy(p) + 1e-3 * laplace(p) = 1"), ["not symmetric"]),
        (solving("laplace(p) = 1 / (i - 3)"), ["a right side that is NaN or infinite"]),
        (solving("laplace(p) / (i - 3) = 1"), ["a coefficient that is NaN or infinite"]),
        (solving("laplace(p) - 1e60 * (i == 3) * (p - 5) = 1"), ["1e32 times", "smaller penalty"]),
        (solving("laplace(p) = dxb((i < nx - 1) * (1 + x)) + 1e-6", INSULATED), ["singular"]),
        (
            solving("laplace(p) = x^2 - mean(x^2)", "p: {boundary: reflect}"),
            ["weighted mean", "counts half for each `reflect` wall"],
        ),
        (
            solving(
                "if(i == 9, p, 1e12 * laplace(p)) = (i == 9) * (1 + y)", more="tolerance: 1e-8"
            ),
            ["roundings of f64", "Give all rows one scale"],
        ),
        (
            f"{PLANE}fields: {{p: {{}}}}\n"
            "update: {repeat: p' = p + 1, until: mean(p) < 0, at_most: 7}",
            ["the repeat (update[0])", "after 7 rounds", "tests is 7"],
        ),
    ],
    ids=range(20),
)
def test_a_run_that_finds_no_solution_fails_and_says_why(refusal, tmp_path, text, words):
    said = refusal(text, "run", status=1)
    assert "at step 0 of p" in said and all(word in said for word in words), said
    assert not list(tmp_path.glob("out/**/p.npy"))


def test_more_iterations_are_not_advised_for_a_solve_that_hardly_gains(refusal):
    text = solving("laplace(p) + 0.055 * p = exp(-((i - 38)^2 + (j - 51)^2) / 33)")
    text = text.replace("[24, 19]", "[128, 128]")
    said = refusal(text, "run", status=1)
    assert "not be definite" in said and "at_most" not in said


def projection(stages):
    """Its divergence is 1e-12 of the terms in it, as in a flow that has settled."""
    return (
        "grid: {size: [24, 19], spacing: 0.3}\nsteps: 1\nboundary: periodic\n"
        "fields: {p: {}, b: {}, c: {}, u: {}, v: {}, s: {init: random(1)}}\n"
        f"update: [u' = dyb(s) + 1e-12 * s, v' = -dxb(s), {stages},"
        " {solve: laplace(p) = b, for: p}]"
    )


@pytest.mark.parametrize(
    "stages",
    [
        "b' = dxb(u) + dyb(v)",
        "c' = dxb(u) + dyb(v), b' = c / 0.01",
        "b' = dxb(u) + dyb(v), {repeat: [{solve: laplace(c) = b, for: c}], times: 2}",
    ],
)
def test_the_roundings_of_a_divergence_show_through_a_field_that_holds_it(
    gridloom, tmp_path, stages
):
    (tmp_path / "p.yaml").write_text(projection(stages))
    run = json.loads(gridloom("run", "p.yaml", "--devices", "cpu", "--json").stdout)
    assert run["solves"][-1]["iterations"] > 0 and run["solves"][-1]["residual"] <= 1e-8


@pytest.mark.parametrize(
    "stages",
    [
        "b' = dxb(u) + dyb(v) + 1e-9",
        "b' = 1e-9 + dxb(u) + dyb(v), u' = 1e9 * s",
        "c' = 1e-9 + dxb(u) + dyb(v), b' = c, u' = 1e9 * s",
    ],
)
def test_a_field_that_holds_a_divergence_hides_no_true_mean(refusal, stages):
    assert "the mean of its right side is not 0" in refusal(projection(stages), "run", status=1)


@pytest.mark.parametrize("stage", ["b' = 1e-6 * (1 + s)", "dt(c) = 1"])
def test_a_field_that_a_repeat_overwrites_hides_no_true_mean(refusal, stage):
    repeat = f"{{repeat: [{{solve: laplace(p) = b, for: p}}, {stage}], times: 2}}"
    text = projection(f"b' = dxb(1e12 * s), {repeat}, b' = 0")
    if "dt" in stage:
        text += "\nparams: {dt: 1}\nintegrator: {method: euler, after_each: b' = 1e-6 * (1 + s)}"
    assert "the mean of its right side is not 0" in refusal(text, "run", status=1)


def test_all_ranks_fail_with_one_message(gridloom, tmp_path):
    (tmp_path / "p.yaml").write_text(solving("laplace(p) = 1", INSULATED))
    quick = {"OMPI_MCA_odls_base_sigkill_timeout": 0}
    said = gridloom("run", "p.yaml", "--devices", "cpu", ranks=3, status=1, env=quick).stderr
    assert said.count("error:") == 1 and "the solve for `p` (update[0]) has no solution" in said


def test_the_right_side_sees_the_unknown_from_before(solve):
    """Backward Euler damps a sine by a known factor, with a step and a wall that change."""
    result = solve(
        """
        grid: {size: 32, spacing: 2 * pi / nx}
        fields: {u: {init: sin(3 * x), boundary: periodic}}
        scalars: {dt: 0.1 * (1 + step)}
        update: {solve: u - dt * laplace(u) = u, for: u, tolerance: 1e-12}
        steps: 4
        """
    )
    h = 2 * np.pi / 32
    damping = np.prod(1 + 0.1 * np.arange(1, 5) * (2 * np.sin(1.5 * h) / h) ** 2)
    np.testing.assert_allclose(result.u, np.sin(3 * h * np.arange(32)) / damping, atol=1e-12)
    (record,) = result.run["solves"]
    assert (record["stage"], record["for"], record["calls"]) == ("update[0]", "u", 4)
    assert record["most_iterations"] <= record["iterations"] and record["residual"] <= 1e-12


def test_coefficients_and_walls_may_change_from_step_to_step(solve):
    result = solve(
        """
        grid: {size: 20, spacing: 1 / nx, origin: hx / 2}
        indices: {m: 2}
        fields:
          U: {index: m, boundary: {xmin: {value: step}, xmax: {gradient: 0}}}
          c: {init: 1}
        update:
          - c' = 2 * c
          - {solve: "c * laplace(U[1]) = -8", for: "U[1]", tolerance: 1e-12}
        steps: 3
        """
    )
    x = (np.arange(20) + 0.5) / 20
    np.testing.assert_allclose(result.U_1, 2 + x - x**2 / 2 + 1 / (8 * 20**2), atol=1e-10)


@pytest.mark.parametrize("scale", [1e-290, 1e-30, 1e30, 1e250])
def test_the_units_of_a_problem_do_not_matter(solve, scale):
    plain = solve(solving("laplace(p) = 1 + x")).p
    np.testing.assert_allclose(solve(solving(f"laplace(p) = {scale} * (1 + x)")).p / scale, plain)
    np.testing.assert_allclose(solve(solving(f"{scale} * laplace(p) = 1 + x")).p * scale, plain)


@pytest.mark.parametrize("equation", ["laplace(p)", "laplace(p) - dxb(p)"])
def test_f32_solves_for_the_smallest_right_sides(solve, equation):
    def solved(scale):
        return solve(solving(f"{equation} = {scale} * (1 + x)"), precision="f32").p / scale

    np.testing.assert_allclose(solved(1e-37), solved(1), rtol=1e-3)


@pytest.mark.parametrize(("precision", "start"), [("f32", 1e-30), ("f64", 1e-305)])
@pytest.mark.parametrize("weight", ["1", "(2 + sin(x))"])
def test_a_field_may_decay_until_it_underflows(solve, precision, start, weight):
    text = solving(f"{weight} * (2 * p - 5 * laplace(p)) = {weight} * p", f"p: {{init: {start}}}")
    p = solve(text, precision=precision, steps=70).p
    assert np.abs(p).max() < np.finfo(p.dtype).smallest_normal / 1000


HELD = "(abs(i - 8) < 3 and abs(j - 9) < 2)"


@pytest.mark.parametrize(
    ("precision", "penalty", "value"),
    [("f64", 1e12, 5.1), ("f64", 1e30, 5.1), ("f64", 1e30, 0), ("f32", 1e12, 5.1)],
)
@pytest.mark.parametrize("flow", [0, 0.5])
def test_a_penalty_does_not_hide_the_other_rows(solve, precision, penalty, value, flow):
    equation = f"laplace(p) - {flow} * dxb(p) - {penalty} * {HELD} * (p - {value}) = -0.1"
    p = solve(solving(equation, "p: {init: 1000 * random(1)}"), precision=precision).p
    x, y = (np.eye(n, k=1) + np.eye(n, k=-1) - 2 * np.eye(n) for n in p.shape)
    x -= flow * (np.eye(24) - np.eye(24, k=-1))
    matrix, right = np.kron(x, np.eye(19)) + np.kron(np.eye(24), y), np.full(p.size, -0.1)
    held = np.arange(p.size).reshape(p.shape)[6:11, 8:11].ravel()
    matrix[held], right[held] = np.eye(p.size)[held], value
    allowed = {"f64": 1e-6, "f32": 1e-2}[precision]
    np.testing.assert_allclose(p.ravel(), np.linalg.solve(matrix, right), rtol=0, atol=allowed)


@pytest.mark.parametrize("precision", ["f32", "f64"])
def test_a_flow_that_has_no_divergence_can_be_projected(solve, precision):
    result = solve(
        """
        grid: {size: [24, 19], spacing: 0.3}
        boundary: periodic
        fields: {u: {init: 1 + random(1)}, v: {init: 3 * random(2)}, p: {}}
        define: divergence = dxb(u) + dyb(v)
        update:
          - {solve: laplace(p) = divergence / 0.7, for: p}
          - u' = u - 0.7 * dxf(p); v' = v - 0.7 * dyf(p)
        steps: 6
        output: {fields: [divergence]}
        """,
        precision=precision,
    )
    assert np.abs(result.divergence).max() < 30 * np.finfo(result.divergence.dtype).eps


@pytest.mark.parametrize("boundary", ["symmetric", "reflect"])
def test_a_right_side_that_is_all_roundings_is_no_fault(solve, boundary):
    fields = f"p: {{boundary: {boundary}, init: x}}, q: {{init: 0.1}}"
    result = solve(solving("laplace(p) = q + 0.2 - 0.3", fields))
    assert np.abs(result.p).max() < 1e-13


def test_a_right_side_of_0_gives_0_unless_an_obstacle_holds_a_value(solve):
    assert not solve(solving("laplace(p) = 0", "p: {init: 1 + x}")).p.any()
    held = solve(solving("(i != 3) * dxb(dxf(p)) = 0", "p: {init: 4}")).p
    np.testing.assert_allclose(held[:4, 5], [1, 2, 3, 4], atol=1e-6)


def test_a_good_guess_takes_one_iteration(solve):
    first, second = (solve(solving("laplace(p) = 1"), steps=n).run["solves"][0] for n in (1, 2))
    assert second["calls"] == 2 and second["iterations"] == first["iterations"] + 1


@pytest.mark.parametrize(("precision", "level"), [("f32", 300), ("f64", 1e7)])
@pytest.mark.parametrize("weight", ["1", "(2 + sin(x))"])
def test_an_implicit_step_keeps_changes_below_the_tolerance(solve, precision, level, weight):
    result = solve(
        f"""
        grid: {{size: 32, spacing: 2 * pi / nx}}
        precision: {precision}
        fields: {{u: {{init: {level} + sin(x), boundary: periodic}}}}
        update: {{solve: {weight} * (u - 0.01 * laplace(u)) = {weight} * u, for: u}}
        steps: 100
        """
    )
    h = 2 * np.pi / 32
    decay = (1 + 0.01 * (2 * np.sin(h / 2) / h) ** 2) ** -100
    assert np.ptp(result.u) / 2 == pytest.approx(decay, rel=0.01)


@pytest.mark.parametrize(
    "left",
    [
        "laplace(k * p)",
        "dxb(k * dxf(p)) + dyb(k * dyf(p)) - dxb(p)",
        "dxb((k + k[1, 0]) * dxf(p)) + dyb((k + k[0, 1]) * dyf(p)) + dx(k * dy(p)) + dy(k * dx(p))",
    ],
    ids=["a factor", "a flow", "diagonals"],
)
def test_probes_and_monitors_see_no_field_from_within_a_solve(solve, left):
    """These work out their terms again on the way. The first step gives half the last field."""
    result = solve(
        f"""
        grid: {{size: [60, 62]}}
        fields:
          p: {{boundary: 0}}
          k: {{init: 'if(mod(i, 7) < 3 and mod(j, 7) < 3, 1000, 1)', boundary: symmetric}}
        update: {{solve: '{left} = 1 + step', for: p}}
        probes: {{seen: {{field: p, at: [30, 31]}}}}
        monitor: {{field: p, every: 1, norm: max}}
        steps: 2
        """
    )
    np.testing.assert_allclose(result.seen.ravel()[:2], [0, result.p[30, 31] / 2], rtol=1e-5)
    np.testing.assert_allclose(result.monitor["change"], abs(result.p).max() / 2, rtol=1e-5)


def test_sources_probes_and_monitors_come_once_a_step(solve):
    result = solve(
        """
        grid: {size: 5}
        fields: {u: {}, p: {}}
        update:
          - {repeat: [u' = u + 1, {solve: 2 * p = u, for: p}], times: 3}
        sources: {field: p, at: 2, add: 100}
        probes: {seen: {field: u, at: 2}}
        monitor: {field: u, every: 1}
        steps: 2
        """
    )
    np.testing.assert_allclose(result.p, [3, 3, 103, 3, 3])
    assert result.seen.ravel().tolist()[:2] == [0, 3] and set(result.monitor["change"]) == {3}


@pytest.mark.parametrize("ranks", [None, 3])
def test_repeats_nest_and_see_fresh_reductions(solve, ranks):
    result = solve(
        """
        grid: {size: 9}
        fields: {a: {init: i}, n: {}, m: {}}
        scalars: {goal: 10 * (step + 1)}
        update:
          - repeat:
              - repeat: a' = a + 1 + 0 * a[1]
                times: 2
              - n' = n + mean(a)
            until: goal < minimum(a)
          - repeat: m' = m + maximum(m) + 1
            until: total(m) > 100
        steps: 2
        """,
        ranks=ranks,
    )
    assert result.a.tolist() == list(range(22, 31)) and set(result.m) == {31}
    assert set(result.n) == {sum(4 + 2 * n for n in range(1, 12))}
    counts = [[s["calls"], s["iterations"], s["most_iterations"]] for s in result.run["solves"]]
    assert counts == [[2, 11, 6], [11, 22, 2], [2, 5, 4]]


def test_picard_iteration_solves_what_is_not_linear(solve):
    """Heat through a wall whose conductivity is 1 + u, so that u + u^2 / 2 is linear in x."""
    result = solve(
        """
        grid: {size: 49, spacing: 1 / 50, origin: hx}
        boundary: {xmin: 0, xmax: 2}
        fields: {u: {}, old: {}}
        update:
          repeat:
            - old' = u
            - {solve: "dxb((1 + (old + old[1]) / 2) * dxf(u)) = 0", for: u, tolerance: 1e-13}
          until: maximum(abs(u - old)) < 1e-10
        steps: 1
        """
    )
    np.testing.assert_allclose(result.u + result.u**2 / 2, 4 * np.arange(1, 50) / 50, atol=1e-9)
    assert result.run["solves"][0]["residual"] < 1e-10


def test_a_solve_after_each_sub_step_may_be_for_a_field_with_rates(solve):
    text = """
        grid: {size: 8}
        params: {dt: 0.1}
        fields: {u: {init: 1 + i}}
        update: dt(u) = -u
        steps: 2
        """
    stages = ["u' = u / 2", {"solve": "2 * u = u", "for": "u", "tolerance": 1e-14}]
    halved, solved = (solve(text, integrator=json.dumps({"after_each": [s]})).u for s in stages)
    np.testing.assert_allclose(solved, halved, rtol=1e-13)
