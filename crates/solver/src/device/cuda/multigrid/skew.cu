// The tasks that only a skewed matrix needs, rounding for rounding as in the CPU's `skew.rs`.

DEVICE void set_links_back(const Task& task, Share share) {
    share.each_node(task.lo, task.hi, [&](Node node) {
        EACH_AXIS(axis) if (!has_colour(task, axis, node.at[axis])) return;
        each_neighbour([&](Node offset) {
            if (number_of(offset) > LINKS) return;
            EACH_AXIS(axis) if (linked(task.grid, axis, node.at[axis] + offset.at[axis]) < 0) return;
            task.matrix.links[1][number_of(offset)][task.matrix.inverse.plain(node)] = cell(task.x, node + offset);
        });
    });
}

DEVICE void upwind(const Task& task, Share share) {
    share.each_node(task.lo, task.hi, [&](Node node) {
        const long long at = task.matrix.inverse.plain(node);
        each_neighbour([&](Node offset) {
            if (number_of(offset) > LINKS) return;
            float &there = task.matrix.links[0][number_of(offset)][at], &back = task.matrix.links[1][number_of(offset)][at];
            const float added = positive(lesser(greater(there, back), -lesser(there, back)));
            there += added, back += added;
        });
    });
}

DEVICE float influence_step(const Task& task, Node node) {
    const Matrix& matrix = task.matrix;
    const long long at = matrix.inverse.offset(node);
    float own = matrix.mass ? positive(matrix.mass[at]) : 0, others = own;
    const auto add = [&](float there, float back, float x) { own += positive(there), others = fma(positive(back), x, others); };
    if (matrix.has_links()) each_neighbour([&](Node offset) { add(link_at(matrix, node, offset), link_at(matrix, node, offset, 1), cell(task.x, node + offset)); });
    else EACH_AXIS(axis) UNROLL for (int side = 0; side < 2; ++side) {
        const Node other = node.moved(axis, 2 * side - 1);
        const float there = matrix.weights[axis][side][at];
        if (task.grid.is_wall(node.at[axis], axis, side)) add(there, there, 1);
        else add(there, matrix.weights[axis][1 - side][matrix.inverse.offset(other)], cell(task.x, other));
    }
    const float x = cell(task.x, node), aim = own > 0 ? others / own : x;
    return greater(fma((float)task.numbers[0], aim - x, x), task.numbers[1]);
}

DEVICE void influence(const Task& task, Share share) {
    share.each_node(task.lo, task.hi, [&](Node node) { cell(task.out, node) = task.x.address ? influence_step(task, node) : 1; });
}

DEVICE unsigned mix(unsigned hash, int index) {
    constexpr unsigned GOLDEN = 0x9e3779b9;
    hash = (hash + index) * GOLDEN;
    return hash ^ hash >> 15;
}

DEVICE void noise(const Task& task, const Strip& strip, Sum* sums) {
    const float size = task.numbers[0], bound = task.numbers[1];
    EACH_PLANE(node, strip) {
        Floats x = Stored(task.x, node).four(), out;
        sums[0].add(strip, [&](int c) { return fabs(x.v[c]) <= bound ? 0.0 : 1.0; });
        sums[1].add(strip, [&](int c) { return square(x.v[c]); });
        const unsigned row = mix(mix(1, node.at[0]), node.at[1]);
        EACH(c) out.v[c] = mix(mix(row, node.at[2] + c), 0) >> 31 ? -size : size;
        strip.put(out_at(task, node), out);
    }
}
