"""What a problem means, in plain NumPy: one whole grid, one step at a time.

It follows docs/problems.md and shares nothing with the solver. A problem is the dictionary that
its YAML file holds, with an array in place of each `{file: ...}`.
"""

import functools
import itertools
import math
import re
from dataclasses import dataclass, field

import numpy as np

AXES = "xyz"
MIRRORS = ("symmetric", "reflect", "antisymmetric", "antireflect")
FUNCTIONS = {"min": np.minimum, "max": np.maximum, "abs": np.abs, "sqrt": np.sqrt}


@dataclass
class Outcome:
    """`arrays` has what each .npy file holds, by stem, and `changes` the monitor's, by step."""

    arrays: dict = field(default_factory=dict)
    changes: dict = field(default_factory=dict)
    steps: int = 0


class Grid:
    def __init__(self, problem):
        grid = problem["grid"]
        self.size = tuple(grid["size"])
        self.spacing = np.broadcast_to(grid.get("spacing", 1), len(self.size))
        self.origin = np.broadcast_to(grid.get("origin", 0), len(self.size))
        self.dtype = np.float32 if problem.get("precision") == "f32" else np.float64
        self.params = {"dt": 1, **problem.get("params", {})}

    def value(self, expression, indices, dtype=np.float64, **names):
        """An expression on the box of nodes that has the given indices along each axis."""
        for axis, index in enumerate(np.ix_(*indices)):
            names[AXES[axis]] = (self.origin[axis] + index * self.spacing[axis]).astype(dtype)
        names["choose"] = lambda condition, a, b: np.where(condition, a, b).astype(dtype)
        python = str(expression).replace("^", "**").replace("if(", "choose(")
        value = eval(python, {**FUNCTIONS, **self.params, **names})
        return np.broadcast_to(value, [len(index) for index in indices]).astype(dtype)

    def nodes(self):
        return [np.arange(length) for length in self.size]

    def confined(self, problem, values):
        """The fields, with 0 wherever an `only` does not hold."""
        indices = dict(zip("ijk", np.ix_(*self.nodes()), strict=False))

        def masked(name, array):
            holds = self.value(problem["fields"][name].get("only", 1), self.nodes(), **indices)
            return np.where(holds != 0, array, 0).astype(self.dtype)

        return {name: masked(name, array) for name, array in values.items()}

    def around(self, position):
        """The nodes around a position with their weights, in index order."""
        sides = []
        for index in (np.array(position) - self.origin) / self.spacing:
            below, share = int(index), index % 1
            sides.append([(below, 1 - share), (below + 1, share)] if share else [(below, 1)])
        for corner in itertools.product(*sides):
            node, weights = zip(*corner, strict=True)
            yield node, np.prod(weights)


def face(boundary, axis, side):
    keys = (AXES[axis] + ("min", "max")[side], AXES[axis], "all")
    return next((boundary[key] for key in keys if key in boundary), 0)


def wall(grid, kind, image, where, axis, side, names):
    """The ghosts at `where` past a `value` or `gradient` wall. `own` names the field."""
    place = side * grid.size[axis] - 0.5
    gap = 2 * np.abs(np.ix_(*where)[axis] - place) * grid.spacing[axis]
    [(form, expression)] = kind.items()
    on_wall = [*where[:axis], np.array([place]), *where[axis + 1 :]]
    at_0, at_1 = (grid.value(expression, on_wall, **names | {names["own"]: u}) for u in (0, 1))
    if form == "value":
        return 2 * at_0 - image
    half = (at_1 - at_0) * gap / 2
    return (image * (1 + half) + at_0 * gap) / (1 - half)


def padded(grid, values, boundary, width, **names):
    """The values with `width` ghosts past each face. Axes apply in order."""
    indices = grid.nodes()
    for axis, length in enumerate(grid.size):
        parts = []
        for side, ghosts in enumerate([np.arange(-width, 0), np.arange(length, length + width)]):
            kind = face(boundary, axis, side)
            where = [*indices[:axis], ghosts, *indices[axis + 1 :]]
            if isinstance(kind, dict):
                image = values.take(2 * side * length - 1 - ghosts, axis, mode="clip")
                parts.append(wall(grid, kind, image, where, axis, side, names).astype(grid.dtype))
            elif kind == "periodic":
                parts.append(values.take(ghosts % length, axis))
            elif kind in MIRRORS:
                last_node, gap = side * (length - 1), (2 * side - 1) * kind.endswith("symmetric")
                image = values.take(2 * last_node + gap - ghosts, axis, mode="clip")
                parts.append(-image if kind.startswith("anti") else image)
            else:
                parts.append(grid.value(kind, where, **names).astype(grid.dtype))
        values = np.concatenate([parts[0], values, parts[1]], axis)
        indices[axis] = np.arange(-width, length + width)
    return values


def run_stage(grid, problem, values, stage, time):
    """The next values of the fields that a stage writes."""
    width = max([1, *map(int, re.findall(r"\d+", " ".join(re.findall(r"\[.*?\]", stage))))])

    @functools.cache
    def with_ghosts(name):
        return padded(grid, values[name], problem["fields"][name].get("boundary", {}), width)

    def read(name, *offsets):
        window = (slice(width + d, width + d + n) for d, n in zip(offsets, grid.size, strict=True))
        return with_ghosts(name)[tuple(window)]

    names, written = {**values, **time, "read": read}, {}
    for statement in stage.splitlines():
        target, expression = statement.split(" = ", 1)
        expression = re.sub(r"(\w+)\[(.*?)\]", r"read('\1', \2)", expression)
        value = grid.value(expression, grid.nodes(), grid.dtype, **names)
        (written if target.endswith("'") else names)[target.rstrip("'")] = value
    return written


def add_source(grid, values, source, time):
    values[source["field"]] = target = values[source["field"]].copy()
    for node, weight in grid.around(source["at"]):
        here = {name: float(array[node]) for name, array in values.items()}
        amount = grid.value(source["add"], [[index] for index in node], **here, **time)
        target[node] += grid.dtype(weight * amount.item())


def sample(grid, values, probe):
    line = [probe["at"]] if "at" in probe else np.linspace(*map(probe.get, ("from", "to", "count")))
    array = values[probe["field"]]
    return [sum(weight * float(array[node]) for node, weight in grid.around(at)) for at in line]


def evaluate(problem):
    grid, outcome = Grid(problem), Outcome()
    values = {}
    for name, declared in problem["fields"].items():
        init = declared.get("init", 0)
        start = init if isinstance(init, np.ndarray) else grid.value(init, grid.nodes())
        values |= grid.confined(problem, {name: start})
    stages = [problem["update"]] if isinstance(problem["update"], str) else problem["update"]
    probes, monitor, output = problem.get("probes", {}), problem.get("monitor"), problem["output"]
    rows = {name: [] for name in probes}

    for step in range(problem["steps"]):
        time, before = {"step": step, "t": step * grid.params["dt"]}, dict(values)
        for name, probe in probes.items():
            rows[name].append(sample(grid, values, probe))
        for stage in stages:
            values |= grid.confined(problem, run_stage(grid, problem, values, stage, time))
        for source in problem.get("sources", []):
            add_source(grid, values, source, time)
            values = grid.confined(problem, values)
        outcome.steps = step + 1
        if "every" in output and outcome.steps % output["every"] == 0:
            for name in output["fields"]:
                outcome.arrays[f"{name}.{outcome.steps:06}"] = values[name]
        if monitor and step % monitor["every"] == 0:
            change = (values[monitor["field"]] - before[monitor["field"]]).astype(np.float64)
            l2 = math.sqrt(math.fsum(change.ravel() ** 2))
            norm = l2 if monitor["norm"] == "l2" else np.abs(change).max()
            outcome.changes[step] = float(norm)
            if norm <= monitor.get("until", -1):
                break

    outcome.arrays |= {name: values[name] for name in output["fields"]}
    outcome.arrays |= {name: np.array(table, grid.dtype) for name, table in rows.items()}
    return outcome
