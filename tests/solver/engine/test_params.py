"""A param is a value that a kernel loads, so a new one compiles nothing."""

import pytest

from solver.engine.runs import assert_same_bytes


def plate(**params):
    return {
        "grid": {"size": [37, 45], "spacing": "h"},
        "precision": "f32",
        "params": {"h": 0.5, "dt": 1 / 32, "loss": 0.125, "wall": 3, **params},
        "fields": {"u": {"init": "x / 8", "boundary": {"all": "wall"}}},
        "update": [
            "u' = u + dt / h^2 * (u[1, 0] + u[-1, 0] + u[0, 1] + u[0, -1] - 4 * u)",
            "u' = max(u - loss * u[0, 1], -wall) + t / 16",
        ],
        "steps": 4,
        "output": {"fields": ["u"], "formats": ["npy"]},
    }


@pytest.mark.parametrize("real", [False, pytest.param(True, marks=pytest.mark.gpu)])
@pytest.mark.parametrize("fuse", [1, 2])
def test_new_values_of_params_find_their_kernels_in_the_cache(gpu, cpu, tmp_path, fuse, real):
    cache = tmp_path / "cache"
    gpu = gpu.but(env={"GRIDLOOM_CACHE": cache})
    first = gpu.solve(plate(), "--fuse", fuse)
    kernels = sorted(cache.rglob("*"))
    # `dt / h^2` now equals a literal of its stage, and `loss` another param.
    changed = plate(h=0.25, dt=0.25, loss=0.25, wall=-1.5)
    second = gpu.solve(changed, "--fuse", fuse)
    assert kernels and sorted(cache.rglob("*")) == kernels
    assert second.record["fuse"] == fuse
    assert second.arrays["u"].tobytes() != first.arrays["u"].tobytes()
    assert_same_bytes(second, cpu.solve(changed))


def test_more_params_than_a_kernel_takes_are_all_used(emulated, cpu):
    problem = plate(w=[1 / (n + 3) for n in range(100)]) | {"indices": {"q": 100}}
    problem["update"] = "u' = sum(q, w[q] * abs(u - w[q] / 2)) / 4"
    assert_same_bytes(emulated.solve(problem, "--fuse", 1), cpu.solve(problem))


@pytest.mark.parametrize("value", ["0.1", "0.25", "1", "0", "-1"])
def test_a_param_gives_the_bytes_of_its_literal(cpu, value):
    """Equal products are one, and that decides which are fused into sums."""

    def solve(factor):
        update = f"u' = {factor} * u + u[1, 0] / 3 - abs(0.1 * u) + abs(u / 4)"
        return cpu.solve(plate(a=value) | {"update": update})

    assert_same_bytes(solve("a"), solve(f"({value})"))
