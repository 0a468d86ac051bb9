// The tasks that make the matrices, rounding for rounding as in `assembly.rs`.

constexpr float ASYMMETRY = 1e-6f, NEGLIGIBLE = 1e-30f, FIRM = 1e38f;
constexpr int SWEEPS = 3;

DEVICE float positive(float value) { return value > 0 ? value : 0; }

DEVICE Four<double> terms_at(const Task& task, const Strip& strip, Node node) {
    if (node.at[0] + AHEAD < strip.past) prefetch(field_at(task, node.moved(0, AHEAD)));
    const Four<real> field = strip.get(field_at(task, node));
    Four<double> terms;
    EACH(c) terms.v[c] = halved(task.grid, node.moved(2, c), task.numbers[0] * field.v[c]);
    return terms;
}

DEVICE void term(const Task& task, const Strip& strip, Sum* sums) {
    EACH_PLANE(node, strip) {
        const Four<double> terms = terms_at(task, strip, node);
        Floats out;
        EACH(c) out.v[c] = terms.v[c];
        if (task.out.address && task.out.stores(node)) strip.put(task.out.cells() + task.out.offset(node), out);
        sums[0].add(strip, [&](int c) { return fabs(terms.v[c]); });
        if (task.sums > 1) sums[1].add(strip, [&](int c) { return terms.v[c] != 0 && fabs(terms.v[c]) < task.numbers[1] ? 1.0 : 0.0; });
    }
}

DEVICE void mirror(const Task& task, const Strip& strip, Sum* sums) {
    EACH_PLANE(node, strip) {
        const Four<double> terms = terms_at(task, strip, node);
        float* out = task.out.cells() + task.out.offset(node);
        sums[0].add(strip, [&](int c) {
            const int index = task.axis == 0 ? node.at[0] : task.axis == 1 ? node.at[1] : node.at[2] + c;
            const float own = terms.v[c];
            if (!task.grid.is_wall(index, task.axis, 1)) return fabs(own - out[c]) <= ASYMMETRY * fabs(out[c]) ? 0.0 : 1.0;
            if (task.out.stores(node)) out[c] = own;
            return 0.0;
        });
    }
}

DEVICE bool are_same(const Rows& a, const Rows& b) {
    const auto bits = [](float value) { return __double_as_longlong(value); };
    bool same = true;
    EACH(c) {
        same &= bits(a.mass.v[c]) == bits(b.mass.v[c]);
        EACH_AXIS(axis) UNROLL for (int side = 0; side < 2; ++side) same &= bits(a.weights[axis][side].v[c]) == bits(b.weights[axis][side].v[c]);
    }
    return same;
}

// For a row whose weights have this `total` of absolute values.
DEVICE float inverse_of(float diagonal, float total) {
    const float own = fabs(diagonal), mean = 0.5f * (own + total), safe = own > mean ? own : mean;
    return safe > NEGLIGIBLE ? (total > 0 ? 1.0f : -1.0f) / safe : 0;
}

DEVICE void invert(const Task& task, const Strip& strip, Sum*) {
    Rows rows, before = {};
    int repeats = -1;
    EACH_PLANE(node, strip) {
        if (!task.matrix.inverse.stores(node)) continue;
        rows.fetch<false>(task.matrix, node);
        const long long at = task.matrix.inverse.offset(node);
        if (task.matrix.repeats) task.matrix.repeats[at >> 2] = repeats = are_same(rows, before) ? repeats + 1 : 0;
        before = rows;
        EACH(c) {
            float diagonal = rows.mass.v[c], total = 0;
            EACH_AXIS(axis) UNROLL for (int side = 0; side < 2; ++side) diagonal += rows.weights[axis][side].v[c], total += fabs(rows.weights[axis][side].v[c]);
            rows.inverse.v[c] = inverse_of(diagonal, total);
        }
        strip.put(task.matrix.inverse.cells() + at, rows.inverse);
    }
}

DEVICE void isolate(const Task& task, Share share) {
    const Matrix& matrix = task.matrix;
    share.each_node(task.lo, task.hi, [&](Node node) {
        if (!matrix.inverse.stores(node)) return;
        const long long at = matrix.inverse.offset(node);
        EACH_AXIS(axis) UNROLL for (int side = 0; side < 2; ++side) {
            if (task.grid.is_wall(node.at[axis], axis, side) || matrix.inverse.cells()[matrix.inverse.offset(node.moved(axis, 2 * side - 1))] > 0) continue;
            matrix.mass[at] += matrix.weights[axis][side][at], matrix.weights[axis][side][at] = 0;
        }
    });
}

DEVICE void diffuse(const Task& task, Share share) {
    const Matrix& matrix = task.matrix;
    share.each_node(task.lo, task.hi, [&](Node node) {
        if (!matrix.inverse.stores(node)) return;
        const long long at = matrix.inverse.offset(node);
        const float allowed = (float)task.numbers[0] * positive(matrix.mass[at]);
        EACH_AXIS(axis) {
            const float lower = matrix.weights[axis][0][at], upper = matrix.weights[axis][1][at];
            const float lack = -(lower < upper ? lower : upper) - allowed;
            if (lack > 0 && (lower > 0 || upper > 0)) matrix.weights[axis][0][at] = lower + lack, matrix.weights[axis][1][at] = upper + lack;
        }
    });
}

// The children of one parent, of which there are at most two along each axis.
struct Children {
    Node first;
    int count[3];

    static DEVICE Children of(const Grid& grid, Node parent) {
        Children children;
        UNROLL for (int axis = 0; axis < 3; ++axis) {
            children.first.at[axis] = parent.at[axis] << grid.is_coarsened[axis];
            children.count[axis] = least(1 + grid.is_coarsened[axis], grid.size[axis] - children.first.at[axis]);
        }
        return children;
    }

    DEVICE Children layer(int axis, int index) const {
        Children some = *this;
        some.first.at[axis] = index, some.count[axis] = 1;
        return some;
    }

    DEVICE float sum(const Matrix& matrix, const float* values) const {
        float total = 0;
        UNROLL for (int child = 0; child < 8; ++child) {
            const int plane = child >> 2, row = child >> 1 & 1, column = child & 1;
            if (plane < count[0] && row < count[1] && column < count[2])
                total += values[matrix.inverse.offset({first.at[0] + plane, first.at[1] + row, first.at[2] + column})];
        }
        return total;
    }
};

struct Widths {
    float own, joined;

    DEVICE Widths(const Grid& grid, int axis, int index) {
        const auto width = [&](int index) { return index == grid.size[axis] - 1 ? grid.last_width[axis] : 1.0f; };
        own = width(index), joined = own + (grid.is_coarsened[axis] && (index ^ 1) < grid.size[axis] ? width(index ^ 1) : 0.0f);
    }
};

DEVICE float coarse_weight(const Task& task, const Children& children, int axis, int side, int edge) {
    const Matrix& fine = task.matrix;
    const int size = task.grid.size[axis], count = children.count[axis], next = edge + 2 * side - 1;
    const float own = positive(children.layer(axis, edge).sum(fine, fine.weights[axis][side]));
    const Widths here(task.grid, axis, edge);
    if (task.grid.is_wall(edge, axis, side)) {
        if (count == 1 || own == 0) return own;
        const float inner = positive(children.layer(axis, edge).sum(fine, fine.weights[axis][1 - side]));
        const float smallest = here.own / here.joined, share = inner / (inner + (1 - smallest) * own);
        return own * (share > smallest ? share : smallest);
    }
    if (count == size) return 0;
    const Widths there(task.grid, axis, next < 0 ? size - 1 : next == size ? 0 : next);
    const float back = children.layer(axis, next).sum(fine, fine.weights[axis][1 - side]), common = back < own ? back : own;
    return (here.own + there.own) / (here.joined + there.joined) * positive(common) + (own - common);
}

DEVICE void coarsen(const Task& task, Share share) {
    const Matrix& coarse = task.coarse;
    share.each_node(task.lo, task.hi, [&](Node node) {
        if (!coarse.inverse.stores(node)) return;
        const long long at = coarse.inverse.offset(node);
        const Children children = Children::of(task.grid, node);
        if (task.matrix.mass) coarse.mass[at] = positive(children.sum(task.matrix, task.matrix.mass));
        EACH_AXIS(axis) UNROLL for (int side = 0; side < 2; ++side) {
            const int edge = children.first.at[axis] + side * (children.count[axis] - 1);
            const bool is_wall = task.grid.is_wall(edge, axis, side);
            if (side == 1 && !is_wall && coarse.is_symmetric()) continue;
            const float weight = coarse_weight(task, children, axis, side, edge);
            coarse.weights[axis][side][at] = weight;
            if (side == 1 && is_wall) coarse.weights[axis][0][at + coarse.inverse.plain(Node{}.moved(axis, 1))] = weight;
        }
    });
}

DEVICE bool is_skewed(const Task& task, Node node) {
    const Matrix& matrix = task.matrix;
    EACH_AXIS(axis) if (!task.grid.is_wall(node.at[axis], axis, 1)) {
        const float there = matrix.weights[axis][1][matrix.inverse.offset(node)], back = matrix.weights[axis][0][matrix.inverse.offset(node.moved(axis, 1))];
        if (fabs(there - back) > (float)task.numbers[2] * fabs(there + back)) return true;
    }
    return false;
}

DEVICE void strengths(const Task& task, const Strip& strip, Sum* sums) {
    Rows rows;
    EACH_PLANE(node, strip) {
        rows.fetch<false>(task.matrix, node, repeats_at(task.matrix, node));
        const auto is_wall = [&](int c, int axis, int side) { return task.grid.is_wall(node.moved(2, c).at[axis], axis, side); };
        const auto between = [&](int c, int axis, int side) { return is_wall(c, axis, side) ? 0 : fabs(rows.weights[axis][side].v[c]); };
        EACH_AXIS(axis) sums[axis].add(strip, [&](int c) { return (double)(between(c, axis, 0) + between(c, axis, 1)); });
        sums[3].add(strip, [&](int c) {
            float total = 0, weakest = FIRM;
            if (!task.matrix.is_symmetric() && is_skewed(task, node.moved(2, c))) return 1.0;
            EACH_AXIS(axis) if (task.grid.size[axis] > 1) UNROLL for (int side = 0; side < 2; ++side) {
                const float weight = between(c, axis, side);
                total += weight, weakest = weight < weakest && weight >= (float)task.numbers[1] && !is_wall(c, axis, side) ? weight : weakest;
            }
            return weakest < (float)task.numbers[0] * total ? 1.0 : 0.0;
        });
    }
}

DEVICE float column_sum(const Task& task, Node node, float mass) {
    const Matrix& matrix = task.matrix;
    float sum = mass;
    EACH_AXIS(axis) UNROLL for (int side = 0; side < 2; ++side) {
        const bool is_wall = task.grid.is_wall(node.at[axis], axis, side);
        const float back = is_wall ? 0 : matrix.weights[axis][1 - side][matrix.inverse.offset(node.moved(axis, 2 * side - 1))];
        sum += matrix.weights[axis][side][matrix.inverse.offset(node)] - back;
    }
    return sum;
}

DEVICE void survey(const Task& task, const Strip& strip, Sum* sums) {
    Rows rows;
    EACH_PLANE(node, strip) {
        rows.fetch<true>(task.matrix, node, repeats_at(task.matrix, node));
        Floats anchors, below;
        EACH(c) {
            anchors.v[c] = fabs(rows.mass.v[c]), below.v[c] = positive(-rows.mass.v[c]);
            EACH_AXIS(axis) UNROLL for (int side = 0; side < 2; ++side) {
                if (task.grid.is_wall(node.moved(2, c).at[axis], axis, side)) anchors.v[c] += fabs(rows.weights[axis][side].v[c]);
                if (task.numbers[1] != 0) below.v[c] += positive(-rows.weights[axis][side].v[c]);
            }
        }
        const auto anchor = [&](int c) { return task.numbers[2] != 0 ? column_sum(task, node.moved(2, c), rows.mass.v[c]) : anchors.v[c]; };
        sums[0].add(strip, [&](int c) { return rows.inverse.v[c] > 0 && anchor(c) * rows.inverse.v[c] >= (float)task.numbers[0] ? 1.0 : 0.0; });
        sums[1].add(strip, [&](int c) { return (double)(rows.inverse.v[c] > 0 ? anchor(c) : 0); });
        sums[2].add(strip, [&](int c) { return (double)(rows.inverse.v[c] > 0 ? below.v[c] : 0); });
        sums[3].add(strip, [&](int c) { return rows.inverse.v[c] > 0 ? halved(task.grid, node.moved(2, c), 1) : 0; });
    }
}

// The least ratio of tie to diagonal.
DEVICE float tightness(const Matrix& matrix, const Children& children) {
    // The bit 4 of a child's number is its plane, 2 its row and 1 its column.
    float inverses[8], masses[8], lower[8][3], ties[8], root = 0;
    UNROLL for (int child = 0; child < 8; ++child) {
        const int plane = child >> 2, row = child >> 1 & 1, column = child & 1;
        const bool exists = plane < children.count[0] && row < children.count[1] && column < children.count[2];
        const long long at = matrix.inverse.offset(children.first.moved(0, plane).moved(1, row).moved(2, column));
        inverses[child] = exists ? matrix.inverse.cells()[at] : 0, masses[child] = exists && matrix.mass ? positive(matrix.mass[at]) : 0;
        UNROLL for (int axis = 0; axis < 3; ++axis) lower[child][axis] = has(axis) && exists && child & 4 >> axis ? matrix.weights[axis][0][at] : 0;
        if (inverses[child] > 0 && (root == 0 || inverses[child] < root)) root = inverses[child];
    }
    bool is_found = false;
    UNROLL for (int child = 0; child < 8; ++child) ties[child] = !is_found && inverses[child] == root ? FIRM : 0, is_found |= inverses[child] == root;
    for (int sweep = 0; sweep < SWEEPS; ++sweep) EACH_AXIS(axis) UNROLL for (int upper = 0; upper < 8; ++upper) {
        if (!(upper & 4 >> axis)) continue;
        const auto reach = [&](int from, int to) {
            const float through = ties[from] < lower[upper][axis] ? ties[from] : lower[upper][axis];
            ties[to] = through > ties[to] ? through : ties[to];
        };
        reach(upper, upper ^ 4 >> axis), reach(upper ^ 4 >> axis, upper);
    }
    float tightness = 1;
    UNROLL for (int child = 0; child < 8; ++child) {
        const float own = (ties[child] + masses[child]) * inverses[child];
        if (inverses[child] > 0 && own < tightness) tightness = own;
    }
    return tightness;
}

DEVICE void looseness(const Task& task, const Strip& strip, Sum* sums) {
    EACH_PLANE(node, strip) _Pragma("unroll 1") for (int c = 0; c < 4; ++c) {
        if (!strip.holds(c)) continue;
        const double own = tightness(task.matrix, Children::of(task.grid, node.moved(2, c)));
        UNROLL for (int which = 0; which < 3; ++which) if (own * task.numbers[which] < 1) sums[which].add(Four<double>{1});
    }
}
