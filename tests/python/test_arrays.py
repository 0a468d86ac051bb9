"""NumPy arrays into fields, and views of their memory."""

import gc

import numpy as np
import pytest

from python.samples import plate, ring, wave

VALUES = np.arange(30).reshape(6, 5)
LAYOUTS = {
    "fortran": np.asfortranarray(VALUES, float),
    "backwards": VALUES[::-1, ::-1].copy()[::-1, ::-1],
    "strided": np.repeat(VALUES, 3, 1).astype("f4")[:, ::3],
    "big-endian": VALUES.astype(">f8"),
    "unaligned": np.frombuffer(b"\0" + VALUES.astype("f8").tobytes(), offset=1).reshape(6, 5),
    "bytes": VALUES.astype("u1"),
    "lists": VALUES.tolist(),
}


@pytest.mark.parametrize("devices", ["cpu", "cpu,cpu"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_array_goes_in_from_any_layout(simulation, layout, devices):
    sim = simulation(ring(precision="f32"), devices=devices)
    sim["u"] = LAYOUTS[layout]
    sim.step()
    np.testing.assert_array_equal(sim["u"], np.roll(VALUES, 1, 0).astype("f4"), strict=True)


@pytest.mark.parametrize(
    ("values", "words"),
    [
        (VALUES.T, r"shape \(6, 5\), but the array has \(5, 6\).*transpose"),
        (VALUES[0], r"the array has \(5,\)"),
        (VALUES * 1j, "holds complex128"),
        (np.where(VALUES == 7, np.nan, 0), r"NaN or infinite in float32 at \[1, 2\]"),
        (1e300, "NaN or infinite in float32"),
        (np.ma.masked_equal(VALUES, 7), "masked"),
        ([[1], [1, 2]], "no array"),
        ("x", "real numbers"),
    ],
)
def test_an_array_that_will_not_do_changes_nothing(gl, simulation, values, words):
    sim = simulation(ring(precision="f32"))
    before = sim["u"]
    with pytest.raises(gl.ProblemError, match=words):
        sim["u"] = values
    np.testing.assert_array_equal(sim["u"], before)


def test_requirements_are_held_against_assigned_fields(gl, simulation):
    sim = simulation(plate())
    sim["k"] = 100
    with pytest.raises(gl.ProblemError, match="the time step is unstable"):
        sim.step()
    sim["k"] = 1
    sim.step()
    assert sim.steps == 1


@pytest.mark.parametrize("problem", [ring(), plate(), wave()], ids=["ring", "plate", "wave"])
def test_a_view_follows_the_steps_and_its_writes_count(simulation, problem):
    sim, twin = simulation(problem), simulation(problem)
    for each in (sim, twin):
        each.step()
    u = np.from_dlpack(sim.view("u"))
    for steps in (1, 2, 3, 1):
        u[0] += 1
        changed = twin["u"]
        changed[0] += 1
        twin["u"] = changed
        assert dict(sim.scalars) == dict(twin.scalars)
        for each in (sim, twin):
            each.step(steps)
        np.testing.assert_array_equal(u, twin["u"])
        for name in sim.fields:
            np.testing.assert_array_equal(sim[name], twin[name])


def test_a_write_through_a_view_that_is_gone_counts(simulation):
    sim = simulation(ring())
    np.asarray(sim.view("u"))[-1] = -1
    sim.step()
    assert (sim["u"][0] == -1).all()


def test_a_field_with_only_is_assigned_and_read_whole_but_has_no_view(gl, simulation):
    fields = {"u": {"only": "j < layer"}}
    problem = {"grid": {"size": [6, 5]}, "params": {"layer": 3}, "fields": fields}
    sim = simulation(problem | {"update": "u' = u + 1", "steps": 9})
    sim["u"] = VALUES
    np.testing.assert_array_equal(sim["u"], VALUES * (np.arange(5) < 3))
    sim.params["layer"] = 2
    sim.step()
    np.testing.assert_array_equal(sim["u"], (VALUES + 1) * (np.arange(5) < 2))
    with pytest.raises(gl.ProblemError, match="has `only`"):
        np.from_dlpack(sim.view("u"))


def test_views_share_memory_and_copies_do_not(simulation):
    sim = simulation(ring())
    block = sim.view("u")
    assert np.shares_memory(np.from_dlpack(block), np.asarray(sim.view("u")))
    for copy in (np.array(block), np.from_dlpack(block, copy=True), sim["u"]):
        copy[:] = 0
    assert sim["u"].max() == 54


def test_each_device_has_a_block_that_says_where_it_lies(gl, simulation):
    sim = simulation(ring(), devices="cpu:1,cpu:2")
    with pytest.raises(gl.ProblemError, match="block=0 to 1"):
        sim.view("u")
    start, whole = sim["u"], np.full(sim.shape, np.nan)
    for block in (sim.view("u", 0), sim.view("u", 1)):
        whole[block.slices] = block
    np.testing.assert_array_equal(whole, start)


def test_a_field_can_be_set_from_its_own_view(simulation):
    sim = simulation(ring())
    start = sim["u"]
    sim["u"] = np.asarray(sim.view("u"))[::-1]
    np.testing.assert_array_equal(sim["u"], start[::-1])


@pytest.mark.parametrize(
    "leave",
    [lambda sim: None, lambda s: s.close(), lambda s: s.reset(), lambda s: s.params.update()],
)
def test_an_array_outlives_what_it_was_a_view_of(simulation, leave):
    sim = simulation(ring())
    u = np.from_dlpack(sim.view("u"))
    sim.step()
    last = sim["u"]
    leave(sim)
    del sim
    gc.collect()
    simulation(ring(params={"gain": 0})).run()
    np.testing.assert_array_equal(u, last)


def test_memory_goes_with_the_last_view(simulation):
    def is_mapped(address):
        with open("/proc/self/maps") as maps:
            spans = [[int(end, 16) for end in line.split()[0].split("-")] for line in maps]
        return any(low <= address < high for low, high in spans)

    with simulation(ring(grid={"size": [2000, 2000]})) as sim:
        u, unused = np.from_dlpack(sim.view("u")), sim.view("u").__dlpack__()
    address = u[1000:].ctypes.data
    del u
    assert is_mapped(address)
    del unused
    assert not is_mapped(address)
