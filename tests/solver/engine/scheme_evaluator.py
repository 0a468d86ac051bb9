"""What rates, reductions, scalars and walls mean, in plain NumPy. It follows docs/schemes.md, with
the textbooks' forms and `math.fsum`, and shares nothing with the solver."""

import functools
import itertools
import math
import re

import numpy as np

from solver.engine.evaluator import AXES, Grid, Outcome, padded

WIDTH = 3
# For each sub-step a * u + (1 - a) * (v + dt * rate(v)): a, and the time of its result.
SSP = {"euler": [(0, 1)], "ssprk2": [(0, 1), (0.5, 1)], "ssprk3": [(0, 1), (0.75, 0.5), (1 / 3, 1)]}
STAGGERED = {2: [1], 4: [9 / 8, -1 / 24]}
POINTWISE = {name: getattr(np, name) for name in ["sign", "floor", "ceil", "mod"]}


def mixed(a, b):
    """The top 24 bits of two rounds of SplitMix64."""
    state = np.zeros(np.broadcast(a, b).shape or 1, np.uint64)
    for whole in (a, b):
        z = (state ^ np.asarray(whole, np.int64).view(np.uint64)) + np.uint64(0x9E3779B97F4A7C15)
        z = (z ^ z >> 30) * np.uint64(0xBF58476D1CE4E5B9)
        z = (z ^ z >> 27) * np.uint64(0x94D049BB133111EB)
        state = z ^ z >> 31
    return (state >> 40).astype(np.int64)


def uniform(grid, seed, step):
    counters = [step, *np.ix_(*grid.nodes())]
    a, b = (
        sum(mixed(counter, 32 * seed + word + n) // 4 for n, counter in enumerate(counters))
        for word in (0, 4)
    )
    return mixed(a, b) / 2**24 + (grid.dtype == np.float64) * mixed(a, -1 - b) / 2**48


class Scheme:
    def __init__(self, problem):
        self.problem, self.grid = problem, Grid(problem)

    def names(self, values, now):
        """All that an expression may use, given the fields, and the time and scalars in `now`."""
        grid, problem = self.grid, self.problem

        @functools.cache
        def with_ghosts(name):
            boundary = problem.get("boundary", {}) | problem["fields"][name].get("boundary", {})
            return padded(grid, values[name], boundary, WIDTH, own=name, **now)

        def read(name, *offsets):
            window = zip(offsets, grid.size, strict=True)
            return with_ghosts(name)[tuple(slice(WIDTH + d, WIDTH + d + n) for d, n in window)]

        def staggered(name, axis, back, order):
            def tap(distance):
                return read(name, *(distance * (np.arange(len(grid.size)) == axis)))

            pairs = enumerate(STAGGERED[order], 1)
            return (
                sum(w * (tap(r - back) - tap(1 - r - back)) for r, w in pairs) / grid.spacing[axis]
            )

        def total(term):
            return math.fsum(np.broadcast_to(term, grid.size).ravel().tolist())

        names = {**POINTWISE, **values, **now, "read": read, "staggered": staggered}
        names |= {"total": total, "mean": lambda term: total(term) / math.prod(grid.size)}
        names["integral"] = lambda term: total(term) * math.prod(grid.spacing)
        names |= {"maximum": lambda a: float(np.max(a)), "minimum": lambda a: float(np.min(a))}
        names["random"] = lambda seed: uniform(grid, seed, now["step"])
        for name, arguments, body in re.findall(r"(\w+)\((.*)\) = (.*)", problem.get("define", "")):
            names[name] = eval(
                f"lambda {arguments}: {body}", {"min": np.minimum, "max": np.maximum}
            )
        return names

    def value(self, expression, names, dtype):
        expression = re.sub(r"(\w+)\[(.*?)\]", r"read('\1', \2)", str(expression))
        expression = re.sub(
            r"d([xyz])([fb])\((\w+), (\d)\)",
            lambda m: f"staggered('{m[3]}', {AXES.index(m[1])}, {m[2] == 'b'}, {m[4]})",
            expression,
        )
        return self.grid.value(expression, self.grid.nodes(), dtype, **names)

    def stage(self, text, values, now):
        names, written = self.names(values, now), {}
        for statement in text.splitlines():
            target, expression = statement.split(" = ", 1)
            name = target.removeprefix("dt(").rstrip("')")
            written[name] = self.value(expression, names, self.grid.dtype)
        return self.grid.confined(self.problem, written)

    def integrate(self, text, start, now):
        integrator, dt = self.problem.get("integrator", {}), now["dt"]
        method, values = integrator.get("method", "rk4"), start

        def at(share):
            return now | {"t": now["t"] + share * dt}

        def then(result, share):
            state = values | {name: new.astype(self.grid.dtype) for name, new in result.items()}
            for stage in integrator.get("after_each", []):
                state |= self.stage(stage, state, at(share))
            return state, share

        share, rates = 0, []
        for weight, later in SSP.get(method, []):
            rate = self.stage(text, values, at(share))
            moved = {f: weight * start[f] + (1 - weight) * (values[f] + dt * rate[f]) for f in rate}
            values, share = then(moved, later)
        tableau = [[0.5], [0, 0.5], [0, 0, 1], [1 / 6, 1 / 3, 1 / 3, 1 / 6]]
        for row in tableau * (method == "rk4"):
            rates.append(self.stage(text, values, at(share)))
            pairs = list(zip(row, rates, strict=True))
            moved = {f: start[f] + dt * sum(w * rate[f] for w, rate in pairs) for f in rates[0]}
            values, share = then(moved, math.fsum(row))
        return values

    def scalars(self, values, step, time, landing):
        now = {"step": step, "t": time, "dt": self.grid.params["dt"]}
        for name, text in self.problem.get("scalars", {}).items():
            now[name] = self.value(text, self.names(values, now), np.float64).item(0)
            if name == "dt" and landing > time:
                now[name] = min(now[name], landing - time)
        return now

    def evaluate(self):
        """The outcome, and the rows of scalars.csv."""
        problem, grid, outcome, rows = self.problem, self.grid, Outcome(), []
        starts = {name: field["init"] for name, field in problem["fields"].items()}
        values = grid.confined(problem, starts)
        output, scalars, time = problem["output"], problem.get("scalars", {}), 0
        end, interval = problem.get("time", math.inf), output.get("interval", math.inf)
        marks = itertools.count(interval, interval)
        mark, traces = next(marks), {name: [] for name in problem.get("probes", {})}
        for step in itertools.count():
            now = self.scalars(values, step, time, min(end, mark))
            names = self.names(values, now)
            holds = self.value(problem.get("until", 0), names, np.float64).item(0)
            ends = holds or time >= end or step == problem["steps"]
            if scalars and (ends or step % output["scalars"] == 0):
                rows.append([step, time, *(now[name] for name in scalars)])
            if ends:
                break
            for name, probe in problem.get("probes", {}).items():
                body = re.search(rf"^{probe['field']} = (.*)", problem["define"], re.M)[1]
                array = self.value(body, names, np.float64)
                if step % probe["every"] == 0:
                    traces[name].append(
                        [sum(w * array[node] for node, w in grid.around(probe["at"]))]
                    )
            for text in problem["update"]:
                values = values | (self.integrate if "dt(" in text else self.stage)(
                    text, values, now
                )
            for source in problem.get("sources", []):
                values[source["field"]] = target = values[source["field"]].copy()
                for node, weight in grid.around(source["at"]):
                    target[node] += (
                        weight * grid.value(source["add"], [[i] for i in node], **now).item()
                    )
                values = grid.confined(problem, values)
            landing = min(end, mark)
            time = landing if now["dt"] == landing - time else time + now["dt"]
            if time >= mark:
                outcome.arrays |= {
                    f"{name}.{step + 1:06}": values[name] for name in output["fields"]
                }
                mark = next(marks)
        outcome.steps = step
        outcome.arrays |= {name: values[name] for name in output["fields"]}
        outcome.arrays |= {
            name: np.array(t, grid.dtype).reshape(-1, 1) for name, t in traces.items()
        }
        return outcome, np.array(rows)
