"""Seeded random problems.

The solver fuses a product with the sum that it is in, and NumPy cannot. So in an `exact` problem
every product has a power of two as a factor, and every position, time and ghost is a short binary
fraction. Sums still round, so their order is held, and NumPy's fields must be matched in every bit.
"""

import itertools
import random

import numpy as np

from solver.engine.evaluator import AXES, MIRRORS, Grid, evaluate

# The lengths that each axis may have, by the number of axes. A large grid has GPU tiles that touch
# no face, which run other code than those that do.
LENGTHS = {
    "tiny": [[(1, 9)], [(1, 7)] * 2, [(1, 6)] * 3],
    "small": [[(40, 300)], [(17, 60), (17, 90)], [(9, 21), (9, 21), (9, 37)]],
    "large": [[(2000, 5000)], [(70, 130), (800, 1100)], [(25, 40), (100, 130), (260, 400)]],
}


class Generator:
    def __init__(self, seed, size, axes, radius, stages, fields, exact, fusable):
        self.random = random.Random(seed)
        self.noise = np.random.RandomState(seed)
        self.pick = pick = self.random.choice
        if isinstance(size, str):
            ranges = LENGTHS[size][(axes or pick([1, 2, 2, 2, 3, 3])) - 1]
            size = [self.random.randint(*lengths) for lengths in ranges]
        self.size, self.exact, self.fusable = list(size), exact, fusable
        self.axes = AXES[: len(size)]
        self.radius = radius or pick([1, 1, 1, 2, 2, 3, 4])
        self.stages = stages or pick([1, 1, 1, 2, 2, 3])
        self.spacing = [pick([1, 0.5, 0.25, 2]) for _ in size]
        self.origin = [pick([0, 0, -3, 1.5]) for _ in size]
        self.periodic = [self.chance(0.25) for _ in size]
        self.changing = ["u", "v", "w"][: fields or pick([1, 1, 2, 2, 3])]
        self.extras = [name for name in ("old", "k", "load") if self.chance(0.3)]

    def chance(self, probability):
        return self.random.random() < probability

    def slope(self, axes=None):
        """An expression of the position."""
        axes = self.axes if axes is None else axes
        terms = (f"{axis} / {self.pick([64, -128, 256])}" for axis in axes)
        return " + ".join(["0.375", *terms])

    def boundary(self, name):
        # Mostly the fields agree on which axes are periodic. Where they do not, a pass cannot fuse.
        periodic = (
            self.periodic
            if self.chance(0.95) or self.fusable
            else [self.chance(0.5) for _ in self.size]
        )
        # Nor can it where a corner's ghost varies along a periodic axis.
        varying = [a for a, wraps in zip(self.axes, periodic, strict=True) if not wraps]
        varying, faces = varying if self.chance(0.85) or self.fusable else self.axes, {}
        for axis, length, wraps in zip(self.axes, self.size, periodic, strict=True):
            kinds = (
                [0.5, -1] if name == "k" else [0, 0.75, self.slope(varying), self.slope(varying)]
            )
            kinds += MIRRORS * (length > self.radius)
            for side in ("min", "max"):
                faces[axis + side] = "periodic" if wraps else self.pick(kinds)
        return faces

    def field(self, name):
        if name == "k":
            init = self.noise.choice([0.25, 0.5, 1, -1], self.size)
        else:
            init = self.noise.uniform(-1, 1, self.size) if self.chance(0.85) else self.slope()
        return {"init": init, "boundary": self.boundary(name)}

    def offsets(self):
        """A few offsets from a star, a box, or one corner of a box."""
        shape = self.pick(["star", "star", "box", "box", "corner"])
        spans = [range(-self.radius, self.radius + 1)] * len(self.size)
        if shape == "corner":
            signs = [self.pick([-1, 1]) for _ in self.size]
            spans = [range(0, sign * (self.radius + 1), sign) for sign in signs]
        offsets = [list(offset) for offset in itertools.product(*spans)]
        if shape == "star":
            offsets = [offset for offset in offsets if np.count_nonzero(offset) <= 1]
        return self.random.sample(offsets, min(len(offsets), self.random.randint(2, 7)))

    def term(self, offset, target):
        others = self.changing + ["load"] * ("load" in self.extras)
        read = f"{target if self.chance(0.6) else self.pick(others)}{offset}"
        axis = self.random.randrange(len(self.size))
        middle = self.origin[axis] + self.size[axis] // 2 * self.spacing[axis]
        forms = [read] * 16 + [f"max({read}, {target})", f"abs({read})"]
        forms += [f"if({self.axes[axis]} < {middle}, {read}, {target})"]
        if "k" in self.extras:
            forms += [f"k * {read}", f"k{self.pick(self.offsets())} * {read}"] * 4
        if not self.exact:
            forms += [f"{read} / (2 + {target}^2)", f"sqrt(1 + {read}^2)"]
        return self.pick(forms)

    def statements(self, target):
        terms = [self.term(offset, target) for offset in self.offsets()]
        if target == "u" and "old" in self.extras:
            terms.append("old" if self.chance(0.8) else f"old{self.offsets()[0]}")
        # Weights that add up to about 1, so that nothing overflows or fades away.
        weight = 1 / 2 ** round(np.log2(len(terms)))
        total = ""
        for term in terms:
            factor = weight if self.exact else round(weight * self.random.uniform(0.7, 1.1), 4)
            total += f" {self.pick('+++-')} {factor} * ({term})"
        total = total.removeprefix(" +").strip()
        drift = [f"{self.pick(self.axes)} / 512", "t / 16", f"{self.axes[-1]} * t / 1024"]
        if self.chance(0.3):
            return [f"mix_{target} = {total}", f"{target}' = mix_{target} + {self.pick(drift)}"]
        return [f"{target}' = {total}"]

    def update(self):
        stages = [[] for _ in range(self.stages)]
        for number in range(max(self.stages, len(self.changing))):
            target = self.changing[number % len(self.changing)]
            stages[number % self.stages] += self.statements(target)
        if "old" in self.extras:
            self.pick(stages).append("old' = u")
        return ["\n".join(stage) for stage in stages]

    def position(self):
        """Often at a face, or where two or three equal blocks would meet."""
        position = []
        for length, origin, spacing in zip(self.size, self.origin, self.spacing, strict=True):
            near = self.pick([0, length - 1, length // 2, length // 3, self.pick(range(length))])
            index = near + self.pick([0, 0, -1, 1, -0.5, 0.25, -1.25])
            position.append(origin + min(max(index, 0), length - 1) * spacing)
        return position

    def source(self):
        amounts = ["1", "0.5 - t", f"({self.slope()}) * (1 + step)"]
        amounts += ["k * (t + 2)"] * ("k" in self.extras)
        return {"field": self.pick(self.changing), "at": self.position(), "add": self.pick(amounts)}

    def probe(self):
        line = {"from": self.position(), "to": self.position(), "count": self.pick([2, 5, 17])}
        where = line if self.chance(0.5) else {"at": self.position()}
        return {"field": self.pick(self.changing + self.extras), **where}

    def problem(self):
        names = self.changing + self.extras
        problem = {
            "grid": {"size": self.size, "spacing": self.spacing, "origin": self.origin},
            "precision": self.pick(["f32", "f64"]),
            "params": {"dt": self.pick([1, 0.125])},
            "fields": {name: self.field(name) for name in names},
            "update": self.update(),
            "steps": self.random.randint(5, 19),
            "output": {"fields": names, "formats": ["npy"]},
        }
        if self.chance(0.5):
            problem["sources"] = [self.source() for _ in range(self.pick([1, 2, 6]))]
        if self.chance(0.5):
            problem["probes"] = {f"probe{n}": self.probe() for n in range(self.pick([1, 3]))}
        if self.chance(0.5):
            problem["monitor"] = {
                "field": self.pick(self.changing + ["old"] * ("old" in self.extras)),
                "norm": self.pick(["max", "l2"]),
                "every": self.pick([1, 1, 2, 3, 7]),
            }
        if self.chance(0.15):
            problem["output"]["every"] = self.random.randint(3, 9)
        return problem


def random_problem(
    seed,
    size="small",
    *,
    axes=None,
    radius=None,
    stages=None,
    fields=None,
    exact=True,
    fusable=False,
):
    """`size` is a key of LENGTHS or the grid's size. What is left as None is drawn.

    `fields` counts those that change, and `fusable` leaves out boundaries that force a depth of 1.
    """
    generator = Generator(seed, size, axes, radius, stages, fields, exact, fusable)
    problem = generator.problem()
    if "monitor" in problem and generator.chance(0.5):
        # Stop at one of the record lows, with room for the last digits of a norm.
        changes = list(evaluate(problem).changes.values())
        lows = [c for n, c in enumerate(changes) if n and 0 < c < 0.99 * min(changes[:n])]
        if lows:
            problem["monitor"]["until"] = 1.005 * generator.pick(lows)
    return problem


def with_only(problem, seed):
    """The same problem with most of its fields kept to layers, bands, combs or nothing at all."""
    draw, grid, fields = random.Random(seed), Grid(problem), {}
    for number, (name, field) in enumerate(problem["fields"].items()):
        axis = (seed + number) % len(grid.size)
        index, length = "ijk"[axis], grid.size[axis]
        if index in problem["fields"]:
            index = f"(z - {grid.origin[axis]}) / {grid.spacing[axis]}"
        low, high = sorted(draw.randint(0, length) for _ in range(2))
        place = grid.origin[axis] + low * grid.spacing[axis]
        forms = [f"max({index} < {low}, {index} >= {high})"] * 3 + [f"{AXES[axis]} >= {place}"]
        forms += [f"min({index} >= {low}, {index} <= {high})", f"abs(abs({index} - {low}) - 3) > 1"]
        forms += [f"{index} < 0"] * (number > 0)
        is_confined = number == seed % 2 or draw.random() < 0.6 or len(problem["fields"]) == 1
        fields[name] = field | {"only": draw.choice(forms)} if is_confined else field
    confined = problem | {"fields": fields}
    lives = grid.confined(confined, dict.fromkeys(fields, 1))
    confined["sources"] = [
        source
        for source in problem.get("sources", [])
        if any(lives[source["field"]][node] for node, _ in grid.around(source["at"]))
    ]
    return confined


def random_split(seed, ranks, size):
    """A way to lay out the ranks that gives each a node, as `--split` takes it, or else `auto`."""
    counts = itertools.product(*(range(1, min(ranks, length) + 1) for length in size))
    splits = ["x".join(map(str, split)) for split in counts if np.prod(split) == ranks]
    return random.Random(seed).choice(splits or ["auto"])
