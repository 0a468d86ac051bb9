"""The stage `solve` in layers, grains and pores: few iterations, and the same bytes anywhere."""

import numpy as np
import pytest

from solver.engine.media import GRAINS, MEANS, MEDIA, blocks, conduction, free_nodes, obstructed
from solver.engine.runs import assert_same_bytes, assert_same_solve
from solver.engine.systems import seeds, system

GRAINY = ["variable", "singular", "shift"]


@pytest.mark.parametrize("nodes", [101, 500])
@pytest.mark.parametrize("medium", MEDIA)
def test_jumps_of_1000_take_twenty(cpu, medium, nodes):
    problem = conduction(MEDIA[medium], [nodes] * 2)
    assert cpu.solve(problem).record["solves"][0]["iterations"] <= 20


@pytest.mark.parametrize("mean", MEANS)
@pytest.mark.parametrize(
    ("size", "width", "share", "most"),
    [
        ([300, 301], 8, 0.5, 14),
        ([300, 301], 3, 0.3, 14),
        ([300, 301], 1, 0.25, 18),
        ([300, 301], 1, 0.4, 18),
        ([36, 37, 35], 4, 0.2, 12),
    ],
    ids=str,
)
def test_any_mean_at_the_faces_takes_few_iterations(cpu, size, width, share, most, mean):
    assert cpu.solve(blocks(size, width, share, mean)).record["solves"][0]["iterations"] <= most


def test_random_nodes_take_twenty_with_unequal_spacings(cpu):
    problem = blocks([400, 400], 1, 0.5, "harmonic")
    problem["grid"]["spacing"] = ["1 / nx", "3 / nx"]
    assert cpu.solve(problem).record["solves"][0]["iterations"] <= 20


@pytest.mark.parametrize(
    ("width", "stretch"), [(8, 2), (8, 4), (2, 3), (1, 3), (1, 7), (1, 0.1), (1, 1000)]
)
def test_grains_take_twenty_with_unequal_spacings_and_faces_of_one_node(cpu, width, stretch):
    problem = blocks([401, 401], width, 0.4, "one-sided")
    problem["grid"]["spacing"] = ["1 / nx", f"{stretch} / nx"]
    assert cpu.solve(problem).record["solves"][0]["iterations"] <= 20


def stack(size, axis, contrast=8, noise=0):
    """Each node along the `axis` is a layer of its own, and only its two ends have walls."""
    layers = contrast ** -np.random.default_rng(4).random(size[axis])
    spread = 1 + noise * np.random.default_rng(5).random(size)
    problem = conduction("0", size, "one-sided")
    problem["fields"]["r"]["init"] = spread * layers[np.indices(size)[axis]]
    problem["fields"]["p"]["boundary"] = {"all": "symmetric", "xyz"[axis]: 0}
    return problem


@pytest.mark.parametrize(("contrast", "noise"), [(8, 0), (20, 0.05), (1000, 0)])
@pytest.mark.parametrize(
    ("size", "axis"), [([1001], 0), ([3, 211], 1), ([400, 70], 0), ([9, 200, 11], 1)], ids=str
)
def test_a_stack_of_layers_takes_twenty(cpu, size, axis, contrast, noise):
    problem = stack(size, axis, contrast, noise)
    assert cpu.solve(problem).record["solves"][0]["iterations"] <= 20


@pytest.mark.parametrize("stretch", [5, 25])
def test_a_stack_in_cells_that_are_short_along_its_layers_takes_twenty(cpu, stretch):
    problem = stack([180, 420], 1)
    is_metal = np.random.default_rng(4).random(420) < 0.4
    problem["fields"]["r"]["init"] = np.tile(np.where(is_metal, 1e-3, 1), (180, 1))
    problem["grid"]["spacing"] = [1, stretch]
    problem["update"]["solve"] += " - mean(1 + random(1))"
    assert cpu.solve(problem).record["solves"][0]["iterations"] <= 20


@pytest.mark.parametrize(
    ("size", "axis", "contrast", "split"),
    [
        ([150, 3], 0, 20, "2x2"),
        pytest.param([1001, 2], 0, 8, "4x1", marks=pytest.mark.gpu),
        pytest.param([300, 35, 37], 0, 8, "2x2x1", marks=pytest.mark.gpu),
        pytest.param([35, 37, 300], 2, 8, "1x2x2", marks=pytest.mark.gpu),
    ],
    ids=str,
)
def test_devices_and_ranks_change_no_bit_where_a_solve_gives_up_pairs(
    cpu, gpu, size, axis, contrast, split
):
    problem = stack(size, axis, contrast)
    expected = cpu.solve(problem)
    assert 11 < expected.record["solves"][0]["iterations"] <= 20
    assert_same_solve(gpu.solve(problem), expected)
    assert_same_solve(cpu.solve(problem, "--split", split, ranks=4), expected)


def test_a_resume_changes_no_bit_after_a_solve_has_given_up_pairs(cpu):
    problem = stack([400, 70], 0)
    problem["update"]["solve"] += " * (1 + step)"
    expected = cpu.solve(problem | {"steps": 3})
    cpu.start(problem, "--checkpoint-every", 1)
    assert_same_bytes(cpu.solve(problem | {"steps": 3}, "--resume", ranks=2), expected)


@pytest.mark.parametrize(
    ("size", "width", "share", "mean", "stretch", "most"),
    [
        ([257, 301], 2, 0.5, "one-sided", 5, 18),
        ([500, 500], 2, 0.4, "one-sided", 1, 16),
        ([60, 1000], 1, 0.4, "one-sided", 1, 16),
        pytest.param([1001, 1001], 2, 0.4, "one-sided", 1, 20, marks=pytest.mark.slow),
        pytest.param([1024, 1024], 1, 0.5, "harmonic", 3, 20, marks=pytest.mark.slow),
        pytest.param([2001, 2001], 1, 0.4, "one-sided", 1, 20, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_fine_grains_take_twenty_on_a_large_grid(cpu, size, width, share, mean, stretch, most):
    problem = blocks(size, width, share, mean)
    problem["grid"]["spacing"] = ["1 / nx", f"{stretch} / nx"]
    assert cpu.solve(problem).record["solves"][0]["iterations"] <= most


@pytest.mark.parametrize("boundary", [0, "symmetric"])
@pytest.mark.parametrize("obstacle", ["body", "shell", "plate"])
@pytest.mark.parametrize(("size", "width"), [([200, 211], 3), ([30, 33, 31], 2)], ids=str)
def test_grains_beside_an_obstacle_take_twenty(cpu, size, width, obstacle, boundary):
    is_free = free_nodes(obstacle, size)
    problem = obstructed(blocks(size, width, 0.4, "harmonic"), is_free, boundary)
    problem["fields"]["p"]["init"] = 7.0 * ~is_free
    result = cpu.solve(problem)
    assert result.record["solves"][0]["iterations"] <= 20
    assert (result.arrays["p"][~is_free] == 7).all()


@pytest.mark.slow
def test_fine_grains_around_an_obstacle_take_twenty_on_a_large_grid(cpu):
    size = [1001, 1001]
    problem = obstructed(blocks(size, 2, 0.4, "one-sided"), free_nodes("body", size))
    problem["update"]["solve"] += " + free"
    assert cpu.solve(problem).record["solves"][0]["iterations"] <= 20


@pytest.mark.parametrize(
    ("size", "stretch"),
    [
        pytest.param([25, 22], 3, marks=pytest.mark.slow),
        *(
            pytest.param(size, stretch, marks=pytest.mark.gpu)
            for size, stretch in (([301, 530], 3), ([401, 330], 11), ([67, 44, 71], 0.1))
        ),
    ],
    ids=str,
)
def test_devices_and_ranks_change_no_bit_in_grains_with_unequal_spacings(cpu, gpu, size, stretch):
    """The levels that interpolate are not those that pairs would have, and each step makes both."""
    problem = blocks(size, 2, 0.4, "one-sided") | {"steps": 2}
    problem["grid"]["spacing"] = [1, stretch, 1][: len(size)]
    problem["update"] = ["r' = 1.5 * r", problem["update"] | {"tolerance": 1e-4}]
    expected = cpu.solve(problem)
    assert_same_solve(gpu.solve(problem), expected)
    assert_same_solve(cpu.solve(problem, ranks=4), expected)


@pytest.mark.parametrize(
    ("size", "spacing", "metal", "blocked", "rest", "most"),
    [
        ([72, 66], [1, 1000], 1 / 30, 0.3, "= 0", 100),
        ([3000], 1, 1000, 0.05, "- 1e-6 * free * p = free * random(1)", 60),
    ],
    ids=["flat cells", "a weak shift"],
)
def test_pores_that_pruning_does_not_suit_are_solved(
    cpu, size, spacing, metal, blocked, rest, most
):
    walls = {"all": "symmetric", "xmin": {"value": 1}, "xmax": 0}
    problem = obstructed(conduction("0", size), np.ones(size, bool), walls)
    problem["grid"]["spacing"] = spacing
    problem["fields"]["r"]["init"] = f"if(random(2) < 0.4, {metal}, 1)"
    problem["fields"]["free"]["init"] = f"random(7) > {blocked}"
    left = problem["update"]["solve"].split("=")[0]
    problem["update"] |= {"solve": f"{left} {rest}", "tolerance": 1e-5}
    assert cpu.solve(problem).record["solves"][0]["iterations"] <= most


def closed_pores(seed):
    """With the seeds 38, 42 and 46, pruned links would miss a pore."""
    is_free = np.random.default_rng(seed).random([80, 103]) > 0.7
    return obstructed(conduction(MEDIA["chequerboard"], [80, 103]), is_free, "symmetric")


@pytest.mark.parametrize("seed", [*seeds(3, 38), 38, 42, 46])
def test_closed_pores_of_two_materials_are_solved(cpu, seed):
    assert cpu.solve(closed_pores(seed)).record["solves"][0]["iterations"] <= 20


def test_a_checkpoint_changes_no_bit_among_closed_pores(cpu):
    problem = closed_pores(38)
    problem["update"]["solve"] += " * (1 + step)"
    expected = cpu.solve(problem | {"steps": 3})
    cpu.start(problem, "--checkpoint-every", 1)
    assert_same_bytes(cpu.solve(problem | {"steps": 3}, "--resume", ranks=2), expected)


def skewed(kind, size):
    problem = blocks(size, 3, 0.4, "harmonic")
    left = problem["update"]["solve"].split("=")[0]
    held = "(x - 0.5)^2 + (y - 0.5)^2 < 0.01"
    problem["update"]["solve"] = {
        "electrode": f"if({held}, p, hx^2 * ({left})) = if({held}, 5, 0)",
        "scaled rows": f"({left}) / (1 + x / 2) = 1",
        "slow flow": f"{left} - dxb(p) = 1",
    }[kind]
    return problem


@pytest.mark.parametrize("kind", ["electrode", "scaled rows", "slow flow"])
def test_grains_take_few_iterations_where_a_stencil_is_nearly_symmetric(cpu, kind):
    assert cpu.solve(skewed(kind, [200, 211])).record["solves"][0]["iterations"] <= 10


def test_an_electrode_takes_twenty_in_flat_cells(cpu):
    """Their weakest weights leave the levels to pairs."""
    problem = blocks([3, 61, 59], 3, 0.4, "harmonic")
    problem["grid"]["spacing"] = [100, 1, 1]
    left, held = problem["update"]["solve"].split("=")[0], "(j - 20)^2 + (k - 30)^2 < 20"
    problem["update"]["solve"] = f"if({held}, p, {left}) = if({held}, 5, 0)"
    assert cpu.solve(problem).record["solves"][0]["iterations"] <= 20


def test_an_electrode_among_many_small_obstacles_is_solved(cpu):
    """With links, BiCGSTAB does not converge here."""
    size = [80, 91]
    problem = obstructed(conduction("0", size), np.random.default_rng(1).random(size) > 0.2)
    problem["fields"]["r"]["init"] = "if((x - 0.4)^2 + (y - 0.5)^2 < 0.06, 1e-4, 1)"
    left, held = problem["update"]["solve"].split("=")[0], "(x - 0.8)^2 + (y - 0.2)^2 < 0.01"
    equation = f"if({held}, p, hx^2 * ({left})) = if({held}, 5, 0)"
    problem["update"] |= {"solve": equation, "tolerance": 1e-6}
    assert cpu.solve(problem).record["solves"][0]["iterations"] <= 40


@pytest.mark.parametrize(
    ("kind", "size"),
    [
        ("pores", [25, 22]),
        ("body", [25, 22]),
        ("electrode", [25, 22]),
        pytest.param("slow flow", [60, 9], marks=pytest.mark.slow),
        pytest.param("pores", [13, 12, 14], marks=pytest.mark.slow),
        # The least that has a level with two passes.
        pytest.param("body", [128, 129], marks=pytest.mark.slow),
        *(
            pytest.param(kind, size, marks=pytest.mark.gpu)
            for kind in ("pores", "body", "electrode", "slow flow")
            for size in ([301, 530], [67, 44, 71])
        ),
    ],
    ids=str,
)
def test_a_gpu_changes_no_bit_in_grains_with_obstacles_or_skew(cpu, gpu, kind, size):
    if kind in ("pores", "body"):
        problem = obstructed(blocks(size, 2, 0.4, "one-sided"), free_nodes(kind, size))
    else:
        problem = skewed(kind, size)
    problem["update"]["tolerance"] = 1e-3
    assert_same_solve(gpu.solve(problem), cpu.solve(problem))


@pytest.mark.parametrize("size", [[150, 171], pytest.param([523, 517], marks=pytest.mark.slow)])
def test_ranks_change_no_bit_in_grains_with_obstacles_or_skew(cpu, size):
    body = obstructed(blocks(size, 2, 0.4, "one-sided"), free_nodes("body", size))
    pores = obstructed(blocks(size, 2, 0.4, "one-sided"), free_nodes("pores", size))
    for problem in (pores, body, skewed("electrode", size)):
        assert_same_solve(cpu.solve(problem, "--split", "2x2", ranks=4), cpu.solve(problem))


@pytest.mark.parametrize(
    ("size", "width"),
    [
        ([25, 22], 1),
        pytest.param([13, 12, 14], 2, marks=pytest.mark.slow),
        *(pytest.param([301, 530], width, marks=pytest.mark.gpu) for width in (1, 8)),
        *(pytest.param([67, 44, 71], width, marks=pytest.mark.gpu) for width in (1, 4)),
    ],
    ids=str,
)
def test_devices_and_ranks_change_no_bit_where_grains_touch_at_corners(cpu, gpu, size, width):
    problem = blocks(size, width, 0.3, "one-sided")
    expected = cpu.solve(problem)
    assert_same_solve(gpu.solve(problem), expected)
    split = "x".join(["1", "2", "2"][-len(size) :])
    assert_same_solve(cpu.solve(problem, "--split", split, ranks=4), expected)


@pytest.mark.parametrize(
    "medium",
    [
        *list(GRAINS)[::2],
        *(pytest.param(name, marks=pytest.mark.slow) for name in list(GRAINS)[1::2]),
    ],
)
def test_grains_that_coarse_levels_cannot_show_take_twenty(cpu, medium):
    problem = conduction(GRAINS[medium], [50] * 3)
    result = cpu.solve(problem)
    assert result.record["solves"][0]["iterations"] <= 20
    assert_same_solve(cpu.solve(problem, "--split", "1x1x2", ranks=2), result)


@pytest.mark.parametrize("seed", [*seeds(9, 27), 27])
def test_a_random_system_of_grains_has_scipys_solution_on_any_ranks(cpu, seed):
    """The last needs more digits of the right side's mean than its first sum gives."""
    case = system(seed, kind=GRAINY[seed % len(GRAINY)], has_grains=True)
    result = cpu.solve(case.problem)
    assert result.record["solves"][0]["iterations"] <= 25
    np.testing.assert_allclose(result.arrays["p"], case.direct(), rtol=0, atol=1e-4)
    if seed % 3 == 0:
        assert_same_solve(cpu.solve(case.problem, ranks=2 + seed % 5), result)


@pytest.mark.parametrize(
    ("size", "split"),
    [
        ([6, 19], "6x1"),
        pytest.param([523, 517], "2x2", marks=pytest.mark.slow),
        pytest.param([83, 86, 85], "2x1x2", marks=pytest.mark.slow),
    ],
)
def test_ranks_change_no_bit_in_grains(cpu, size, split):
    problem = system(2, size, "singular", has_grains=True).problem
    ranks = np.prod([int(n) for n in split.split("x")])
    assert_same_solve(cpu.solve(problem, "--split", split, ranks=ranks), cpu.solve(problem))


@pytest.mark.parametrize(
    ("seed", "size"),
    [
        (1, [21, 26]),
        *(pytest.param(seed, None, marks=pytest.mark.slow) for seed in range(4)),
        *(pytest.param(seed, [301, 530], marks=pytest.mark.gpu) for seed in range(4, 8)),
        *(pytest.param(seed, [67, 44, 71], marks=pytest.mark.gpu) for seed in range(8, 12)),
    ],
    ids=str,
)
def test_a_gpu_changes_no_bit_in_a_random_system_of_grains(cpu, gpu, seed, size):
    problem = system(seed, size, GRAINY[seed % len(GRAINY)], has_grains=True).problem
    devices = ["gpu0", "gpu0,cpu"][seed // 2 % 2]
    assert_same_solve(gpu.solve(problem, "--devices", devices), cpu.solve(problem))


@pytest.mark.parametrize("size", [[4001], [30_000], [4, 4000], [4, 12_000], [4, 30_000]], ids=str)
@pytest.mark.parametrize("boundary", ["periodic", "symmetric"])
def test_a_long_grid_with_no_walls_is_solved_though_f32_gives_out(cpu, size, boundary):
    problem = conduction("random(3) < 0.5", size)
    problem["fields"]["p"]["boundary"] = problem["fields"]["r"]["boundary"] = boundary
    left = problem["update"]["solve"].split("=")[0]
    problem["update"] |= {"solve": f"{left} = random(7) - mean(random(7))", "tolerance": 1e-5}
    assert cpu.solve(problem).record["solves"][0]["iterations"] <= 20


@pytest.mark.parametrize("size", [[4, 8000], [16, 1000], [64, 1000]], ids=str)
def test_a_strip_with_insulated_sides_takes_twenty(cpu, size):
    problem = blocks(size, 1, 0.4, "one-sided")
    problem["fields"]["p"]["boundary"] = {"x": "symmetric", "y": 0}
    problem["update"]["tolerance"] = 1e-5 if size[1] > 1000 else 1e-7
    assert cpu.solve(problem).record["solves"][0]["iterations"] <= 20


def shifted(size, mean, terms):
    """Only the shift keeps it from being singular."""
    problem = blocks(size, 1, 0.4, mean)
    problem["grid"]["spacing"], problem["fields"]["p"]["boundary"] = 1, "symmetric"
    equation = problem["update"]["solve"].replace("=", f"{terms} =")
    problem["update"] |= {"solve": equation, "tolerance": 1e-5}
    return problem


@pytest.mark.parametrize("shift", [2.5e-7, 1e-4, 1e-2])
@pytest.mark.parametrize("mean", ["harmonic", "one-sided"])
@pytest.mark.parametrize("size", [[200, 200], [8, 2001]], ids=str)
def test_a_weak_shift_takes_no_more_in_grains(cpu, size, mean, shift):
    problem = shifted(size, mean, f"- {shift} * p")
    assert cpu.solve(problem).record["solves"][0]["iterations"] <= 15


def test_a_weak_shift_takes_no_more_with_a_slow_flow(cpu):
    problem = shifted([200, 200], "harmonic", "- dxb(p) / 200 - 1e-6 * p")
    assert cpu.solve(problem).record["solves"][0]["iterations"] <= 10


@pytest.mark.parametrize(
    "size",
    [[24, 22], *(pytest.param(size, marks=pytest.mark.gpu) for size in ([300, 530], [66, 44, 70]))],
    ids=str,
)
def test_a_gpu_changes_no_bit_from_a_weak_shift_to_a_strong_one(cpu, gpu, size):
    problem = shifted(size, "one-sided", "- 10^(8 * i / nx - 6) * p")
    problem["update"]["tolerance"] = 1e-3
    assert_same_solve(gpu.solve(problem), cpu.solve(problem))


def test_a_periodic_axis_of_one_node_is_no_obstacle(cpu):
    problem = conduction(MEDIA["chequerboard"], [101, 1, 101])
    problem["fields"]["r"]["init"] = problem["fields"]["r"]["init"].replace("y", "z")
    problem["fields"]["p"]["boundary"] = {"all": 0, "y": "periodic"}
    problem["fields"]["r"]["boundary"] = {"all": "symmetric", "y": "periodic"}
    assert cpu.solve(problem).record["solves"][0]["iterations"] <= 10


def test_pores_that_obstacles_close_off_are_solved(cpu):
    left = "dxb(pore * pore[1, 0] * dxf({0})) + dyb(pore * pore[0, 1] * dyf({0}))"
    problem = conduction("random(2) < 0.5", [200, 201])
    problem["fields"] = {"p": {}, "q": {"init": "x^2"}, "pore": {"init": "random(2) < 0.5"}}
    problem["boundary"] = "symmetric"
    problem["update"]["solve"] = f"{left.format('p')} = {left.format('q')}"
    assert cpu.solve(problem).record["solves"][0]["iterations"] <= 20


def test_a_medium_may_gain_and_lose_its_grains(cpu):
    """The levels change their form from step to step, and a resumed run starts with none."""
    problem = conduction(MEDIA["chequerboard"], [60, 70])
    media = f"if(mod(step, 2), {MEDIA['chequerboard']}, {MEDIA['ball']})"
    problem["update"] = [f"r' = if({media}, 1e-3, 1)", problem["update"]]
    expected = cpu.solve(problem | {"steps": 4})
    assert expected.record["solves"][0]["most_iterations"] <= 20
    cpu.start(problem | {"steps": 2}, "--checkpoint-every", 2)
    assert_same_bytes(cpu.solve(problem | {"steps": 4}, "--resume"), expected)


@pytest.mark.parametrize("size", [[13, 11, 14], pytest.param([61, 47, 75], marks=pytest.mark.gpu)])
def test_a_gpu_changes_no_bit_in_grains_a_penalty_and_a_repeat(cpu, gpu, size):
    problem = conduction(GRAINS["random"], size)
    held = {"solve": "laplace(q) - 1e20 * (k == 3) * (q - 0.3) = p + q^2", "for": "q"}
    problem["fields"] |= {"q": {}, "old": {}}
    repeat = {"repeat": ["old' = q", held], "until": "maximum(abs(q - old)) < 1e-2"}
    problem["update"] = [problem["update"] | {"tolerance": 1e-3}, repeat]
    expected = cpu.solve(problem)
    assert expected.record["solves"][1]["iterations"] > 1
    assert_same_solve(gpu.solve(problem), expected)


@pytest.mark.parametrize("stretch", [2, 3, 4])
def test_the_pressure_of_a_stretched_channel_takes_twelve(cpu, stretch):
    """Some pairs are loose, and are tried all the same."""
    problem = conduction("0", [64, 96, 48])
    problem["define"] = f"width(e) = 1 / cosh({stretch} * (2 * e / ny - 1))^2"
    left = "width(j) * (dxx(p) + dzz(p)) + 9 * dyb(dyf(p) / width(j + 0.5))"
    problem["update"]["solve"] = f"{left} = width(j) * random(1)"
    assert cpu.solve(problem).record["solves"][0]["iterations"] <= 12
