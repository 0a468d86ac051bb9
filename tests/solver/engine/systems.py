"""Seeded random linear systems, each as a problem file and as a sparse matrix for SciPy."""

import dataclasses
import functools
import re

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import spsolve

KINDS = ["plain", "variable", "singular", "shift", "obstacle", "box", "upwind", "electrode"]
NAMES = "xyz"


def seeds(quick, slow):
    return [*range(quick), *(pytest.param(n, marks=pytest.mark.slow) for n in range(quick, slow))]


@dataclasses.dataclass
class System:
    problem: dict
    # The left side is `matrix @ p + constant`.
    matrix: sparse.csr_array
    constant: np.ndarray
    # What may be added to the solution, if it is singular.
    null: np.ndarray

    @property
    def right(self):
        return self.problem["fields"]["f"]["init"].ravel() - self.constant

    def residual(self, p):
        return np.linalg.norm(self.right - self.matrix @ p.ravel()) / np.linalg.norm(self.right)

    def direct(self):
        """Obstacles keep the first guess, and the rest of a singular solution has mean 0."""
        p = self.problem["fields"]["p"]["init"].astype(float).ravel()
        live = np.flatnonzero(abs(self.matrix).sum(axis=1))
        matrix = self.matrix[live][:, live].tocsc()
        null = self.null.ravel()[live]
        if np.abs(matrix @ null).max() > 1e-12 * abs(matrix * null).max():
            p[live] = spsolve(matrix, self.right[live])
        else:
            p[live] = [0, *np.atleast_1d(spsolve(matrix[1:, 1:], self.right[live][1:]))]
            p[live] -= p[live].mean() / null.mean() * null
        return p.reshape(self.problem["grid"]["size"])


def faces(random, h, insulated):
    """Boundaries as written, each with its ghost's a, the depth of its image, and its b."""
    value, loss = round(random.uniform(-1, 1), 2), round(random.uniform(0.1, 5) / h, 2)
    half = loss * h / 2
    mirrors = [("symmetric", 1, 0, 0), ("reflect", 1, 1, 0), ({"gradient": value}, 1, 0, value * h)]
    walls = [
        (value, 0, 0, value),
        ("antisymmetric", -1, 0, 0),
        ("antireflect", -1, 1, 0),
        ({"value": value}, -1, 0, 2 * value),
        ({"gradient": f"{value} - {loss} * p"}, (1 - half) / (1 + half), 0, value * h / (1 + half)),
    ]
    return mirrors if insulated else mirrors + walls


def padding(random, axis, nodes, h, insulated, without):
    """The boundaries of an axis, and the affine map that adds a ghost at each end."""
    grow, constant = sparse.lil_array((nodes + 2, nodes)), np.zeros(nodes + 2)
    grow[1:-1] = sparse.eye_array(nodes)
    if random.random() < 0.3:
        grow[0, -1] = grow[-1, 0] = 1
        return {NAMES[axis]: "periodic"}, grow, constant
    written = {}
    for end, ghost, inwards in (("min", 0, 1), ("max", -1, -1)):
        choices = [face for face in faces(random, h, insulated) if face[0] != without]
        text, a, depth, constant[ghost] = choices[random.integers(len(choices))]
        written[NAMES[axis] + end], grow[ghost, ghost + inwards * depth] = text, a
    return written, grow, constant


def system(seed, size=None, kind=None, precision="f64", has_grains=False, factors="", speed=20):
    """The `factors` may have "r" for one of the rows, and "c" for one of the columns. The `speed`
    is that of the kind "upwind"."""
    random, kind = np.random.default_rng(seed), kind or KINDS[seed % len(KINDS)]
    if size is None:
        axes = random.integers(1 + (kind in ("obstacle", "box")), 4)
        size = random.integers(6, [400, 50, 16][axes - 1], axes).tolist()
    axes, dtype = len(size), {"f32": np.float32, "f64": np.float64}[precision]
    spacing = np.round(random.choice([0.02, 0.03, 0.1], axes), 2).tolist()
    insulated = kind == "singular" or (kind == "obstacle" and random.random() < 0.5)
    # Grains are kept symmetric, which this boundary is not.
    without = "antireflect" if has_grains else None

    # From p to the grid with its ghosts, an axis at a time. The last column is the constant part.
    boundary, shape, count = {}, list(size), int(np.prod(size))
    padded = sparse.eye_array(count, count + 1, format="csr")
    for axis, (nodes, h) in enumerate(zip(size, spacing, strict=True)):
        written, grow, constant = padding(random, axis, nodes, h, insulated, without)
        before, after = int(np.prod(shape[:axis])), int(np.prod(shape[axis + 1 :]))
        parts = [sparse.eye_array(before), grow, sparse.eye_array(after)]
        added = np.kron(np.kron(np.ones(before), constant), np.ones(after))
        added = sparse.csr_array(added[:, None]) @ sparse.eye_array(1, count + 1, k=count)
        padded = (functools.reduce(sparse.kron, parts) @ padded + added).tocsr()
        boundary |= written
        shape[axis] += 2

    def window(array, offset):
        return array[tuple(slice(1 + d, 1 + d + n) for d, n in zip(offset, size, strict=True))]

    def times(values, rows):
        return sparse.diags_array(values.ravel()) @ rows

    def with_ghosts(array):
        for axis, name in enumerate(NAMES[:axes]):
            mode = "wrap" if name in boundary else "edge"
            array = np.pad(array, [(int(other == axis),) * 2 for other in range(axes)], mode)
        return array

    # With two layers alike at each face, every mirror has the same image of them.
    r, c = (
        np.pad(1000 ** random.random([n - 2 for n in size]), 1, "edge").astype(dtype).astype(float)
        if name in factors
        else np.ones(size)
        for name in "rc"
    )
    padded = times(with_ghosts(c), padded)

    def p(offset):
        return padded[window(np.arange(padded.shape[0]).reshape(shape), offset).ravel()]

    inner = tuple(slice(n // 3, n // 2 + 1) for n in size)
    k = np.ones(size) if kind in ("plain", "box") else random.uniform(0.5, 2, size)
    if has_grains:
        # With two layers alike at each face, `reflect` is symmetric.
        k = np.pad(np.where(random.random([n - 2 for n in size]) < 0.4, 1000, 1), 1, "edge")
    else:
        k[inner] *= {"variable": 1000, "obstacle": 0}.get(kind, 1)
    k = k.astype(dtype).astype(float)
    around, own, unit = with_ghosts(k), p([0] * axes), np.eye(axes, dtype=int)
    k_boundary = {name: boundary.get(name, "symmetric") for name in NAMES[:axes]}
    left, terms = 0 * own, []
    for axis, h in enumerate(spacing):
        for offset in (unit[axis], -unit[axis]):
            left += times(np.minimum(k, window(around, offset)) / h**2, p(offset) - own)
        terms.append(f"d{NAMES[axis]}b(min(k, k{unit[axis].tolist()}) * d{NAMES[axis]}f(p))")
    text = "laplace(p)" if kind in ("plain", "box") and not has_grains else " + ".join(terms)

    if kind == "shift":
        dt = 10 ** random.uniform(-5, 0)
        text, left = f"p - {dt!r} * ({text})", own - dt * left
    elif kind == "box":
        weight = 0.2 / max(spacing) ** 2
        for offset in (unit[0] + unit[-1], -unit[0] - unit[-1]):
            at = offset.tolist()
            text += f" + {weight!r}{f' * min(k, k{at})' * has_grains} * (p{at} - p)"
            shared = np.minimum(k, window(around, offset)) if has_grains else np.ones(size)
            left += times(weight * shared, p(offset) - own)
    elif kind == "upwind":
        # The mass keeps a flow towards a mirror from trapping all that there is.
        text += f" - {speed} * dxb(p) - 5 * p"
        left -= speed * (own - p(-unit[0])) / spacing[0] + 5 * own
    fields = {"k": {"init": k.astype(dtype), "boundary": k_boundary}}
    if kind == "electrode":
        held = np.zeros(size)
        held[inner] = 1
        fields["held"] = {"init": held.astype(dtype)}
        text, left = f"if(held, p, {text})", times(held, own) + times(1 - held, left)
    defined = {}
    if "c" in factors:
        fields["c"] = {"init": c.astype(dtype), "boundary": k_boundary}
        text, defined = re.sub(r"\bp\b", "q", text), {"define": "q = c * p"}
    if "r" in factors:
        fields["r"] = {"init": r.astype(dtype)}
        text, left = f"({text}) / r", times(1 / r, left)

    left = sparse.csr_array(left)
    matrix, constant = left[:, :-1], left[:, [-1]].toarray().ravel()
    # Whatever the system, a right side that comes from a field can be met.
    places = np.meshgrid(*(np.linspace(0, 3, n) for n in size), indexing="ij")
    wanted = np.sin(sum(places)) + 0.01 * random.normal(size=size)
    fields["f"] = {"init": (matrix @ (wanted / c).ravel() + constant).reshape(size).astype(dtype)}
    fields["p"] = {"init": (0.1 * random.normal(size=size)).astype(dtype), "boundary": boundary}
    tolerance = {"f32": 1e-3, "f64": 1e-10}[precision]
    problem = {
        "grid": {"size": size, "spacing": spacing},
        "precision": precision,
        "fields": fields,
        "update": [{"solve": f"{text} = f", "for": "p", "tolerance": tolerance}],
        "steps": 1,
        "output": {"fields": ["p"], "formats": ["npy"]},
    }
    return System(problem | defined, matrix, constant, 1 / c)
