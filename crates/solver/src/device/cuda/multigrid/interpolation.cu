// Interpolation that follows the matrix, and its transpose, rounding for rounding as in `interpolation.rs`
// and `bonds.rs`.

constexpr float LEAST_BOND = 1.0f / (1LL << 44), SLACK = 2, LEAST_ANCHOR = 1.0f / 64;

DEVICE int axes_of(Node offset) { return (offset.at[0] & 1) | (offset.at[1] & 1) << 1 | (offset.at[2] & 1) << 2; }

// Visits the nodes that are between along the task's axes and no others, each with its first parent.
template <class Visit> DEVICE void each_chosen(const Task& task, Share share, Visit visit) {
    const int* shifts = task.grid.is_coarsened;
    int lo[3], hi[3];
    UNROLL for (int axis = 0; axis < 3; ++axis) {
        const int up = shifts[axis] - (task.axis >> axis & 1);
        lo[axis] = (task.lo[axis] + up) >> shifts[axis], hi[axis] = (task.hi[axis] + up) >> shifts[axis];
    }
    share.each_node(lo, hi, [&](Node parent) {
        Node node;
        UNROLL for (int axis = 0; axis < 3; ++axis) node.at[axis] = parent.at[axis] << shifts[axis] | (task.axis >> axis & 1);
        visit(node, parent);
    });
}

// Visits the neighbours along some `axes` that a node can have a bond with, in the order of their numbers.
template <class Visit> DEVICE void each_bonded(const Task& task, int axes, Visit visit) {
    if (task.matrix.has_links()) return each_offset(axes, [&](Node offset) { if (axes_of(offset)) visit(offset); });
    UNROLL for (int axis = 0; axis < 3; ++axis) if (has(axis) && axes >> axis & 1) visit(Node{}.moved(axis, -1));
    UNROLL for (int axis = 2; axis >= 0; --axis) if (has(axis) && axes >> axis & 1) visit(Node{}.moved(axis, 1));
}

// The weight towards a neighbour, or the weakest of three on a detour to it, if that is more.
DEVICE float widest_way(const Task& task, Node node, int between, Node offset) {
    const Matrix& matrix = task.matrix;
    const float* along = matrix.weights[axes_of(offset) >> 1][number_of(offset) > LINKS];
    const long long at = matrix.inverse.offset(node);
    float bond = along[at];
    EACH_AXIS(across) UNROLL for (int turn = 0; turn < 2; ++turn) {
        if (between >> across & 1 || task.grid.is_wall(node.at[across], across, turn)) continue;
        const Node aside = node.moved(across, 2 * turn - 1);
        const float past = along[matrix.inverse.offset(aside)], last = matrix.weights[across][1 - turn][matrix.inverse.offset(aside + offset)];
        bond = greater(bond, lesser(lesser(matrix.weights[across][turn][at], past), last));
    }
    return bond;
}

// The links towards a neighbour and the nodes beside it, as far as those hold on to it.
DEVICE float summed_links(const Matrix& matrix, Node node, int between, Node offset) {
    float bond = link_at(matrix, node, offset);
    each_offset(ALL_AXES & ~between, [&](Node across) {
        if (axes_of(across)) bond += lesser(link_at(matrix, node, offset + across), SLACK * positive(link_at(matrix, node + offset, across, 1)));
    });
    return bond;
}

// That of a node which is `between` along these axes, with the neighbour at an `offset`.
DEVICE float bond_at(const Task& task, Node node, int between, Node offset) {
    const Matrix& matrix = task.matrix;
    const int axes = axes_of(offset), axis = axes >> 1, side = number_of(offset) > LINKS;
    const float bond = matrix.has_links() ? summed_links(matrix, node, between, offset) : widest_way(task, node, between, offset);
    if (axes & (axes - 1)) return positive(bond);
    const float inverse = matrix.inverse.cells()[matrix.inverse.offset(node)];
    const int index = axis == 0 ? node.at[0] : axis == 1 ? node.at[1] : node.at[2];
    return task.grid.is_wall(index, axis, side) ? 0 : greater(bond, inverse == 0 ? 1 : LEAST_BOND / fabs(inverse));
}

DEVICE float anchor_at(const Task& task, Node node) {
    const Matrix& matrix = task.matrix;
    const long long at = matrix.inverse.offset(node);
    const bool is_firm = matrix.mass && matrix.mass[at] * fabs(matrix.inverse.cells()[at]) > LEAST_ANCHOR;
    const float mass = is_firm ? matrix.mass[at] : 0;
    float anchor = mass;
    EACH_AXIS(axis) UNROLL for (int side = 0; side < 2; ++side)
        if (matrix.has_links() && !(task.axis >> axis & 1) && task.grid.is_wall(node.at[axis], axis, side)) anchor = 0;
    EACH_AXIS(axis) if (task.axis >> axis & 1 && task.grid.is_wall(node.at[axis], axis, 1))
        anchor = matrix.has_links() ? mass : anchor + positive(matrix.weights[axis][1][at]);
    return anchor;
}

// The anchor and all bonds.
DEVICE float total_at(const Task& task, Node node) {
    float total = anchor_at(task, node);
    each_bonded(task, task.axis, [&](Node offset) { total += bond_at(task, node, task.axis, offset); });
    return total;
}

DEVICE void interpolate(const Task& task, Share share) {
    each_chosen(task, share, [&](Node node, Node parent) {
        float value;
        if (task.axis == 0) value = cell(task.other, parent);
        else {
            float total = anchor_at(task, node);
            value = (float)task.numbers[0] * total;
            each_bonded(task, task.axis, [&](Node offset) {
                const float bond = bond_at(task, node, task.axis, offset);
                value = fma(bond, cell(task.out, node + offset), value), total += bond;
            });
            value /= total;
        }
        cell(task.out, node) = value;
        if (task.x.address) cell(task.x, node) += value;
    });
}

DEVICE void distribute(const Task& task, Share share) {
    const Grid& grid = task.grid;
    const int coarsened = grid.is_coarsened[0] | grid.is_coarsened[1] << 1 | grid.is_coarsened[2] << 2;
    each_chosen(task, share, [&](Node node, Node parent) {
        float value = cell(task.x, node);
        each_bonded(task, coarsened & ~task.axis, [&](Node offset) {
            const Node other = node + offset, back = {-offset.at[0], -offset.at[1], -offset.at[2]};
            float bond = bond_at(task, other, task.axis | axes_of(offset), back);
            // No node is between the two ends of an axis of odd size.
            EACH_AXIS(axis) if (offset.at[axis] && grid.size[axis] % 2 && grid.is_last(node.at[axis], axis, offset.at[axis] > 0)) bond = 0;
            value = fma(bond, cell(task.x, other), value);
        });
        if (task.axis == 0) cell(task.out, parent) = value;
        else cell(task.x, node) = value / total_at(task, node);
    });
}

DEVICE void defect(const Task& task, Share share) {
    const Matrix& matrix = task.matrix;
    share.each_node(task.lo, task.hi, [&](Node node) {
        const long long at = matrix.inverse.offset(node);
        const float own = cell(task.x, node);
        float row = matrix.mass ? matrix.mass[at] : 0, product = row * own;
        if (matrix.has_links()) product = product_of_links(task, node);
        else EACH_AXIS(axis) UNROLL for (int side = 0; side < 2; ++side) {
            const float weight = matrix.weights[axis][side][at];
            product = fma(weight, own - cell(task.x, node.moved(axis, 2 * side - 1)), product);
            if (task.grid.is_wall(node.at[axis], axis, side)) row += weight;
        }
        const float rhs = task.rhs.address ? cell(task.rhs, node) : row * (float)task.numbers[0];
        const float value = matrix.inverse.cells()[at] == 0 ? 0 : rhs - product;
        cell(task.out, node) = task.with.address ? value * cell(task.with, node) : value;
    });
}

DEVICE void bond_looseness(const Task& task, const Strip& strip, Sum* sums) {
    EACH_PLANE(first, strip) _Pragma("unroll 1") for (int c = 0; c < 4; ++c) {
        const Node node = first.moved(2, c);
        bool is_chosen = strip.holds(c);
        EACH_AXIS(axis) is_chosen &= (node.at[axis] & task.grid.is_coarsened[axis]) == (task.axis >> axis & 1);
        const long long at = task.matrix.inverse.offset(node);
        const float inverse = is_chosen ? task.matrix.inverse.cells()[at] : 0;
        if (!(inverse > 0)) continue;
        const double tightness = (total_at(task, node) + (task.matrix.mass ? positive(task.matrix.mass[at]) : 0)) * inverse;
        UNROLL for (int which = 0; which < 3; ++which) if (tightness * task.numbers[which] < 1) sums[which].add(Four<double>{1});
    }
}
