// The tasks that compare two solutions, rounding for rounding as in `differences.rs`.

DEVICE void compare(const Task& task, const Strip& strip, Sum* sums) {
    EACH_PLANE(node, strip) {
        const Four<real> field = strip.get(field_at(task, node));
        const Four<real> with = task.with.address ? strip.get((const real*)task.with.address + task.with.plain(node)) : Four<real>{};
        const Floats inverse = inverses_at(task, node);
        Four<double> values;
        Floats out;
        EACH(c) values.v[c] = inverse.v[c] == 0 ? 0 : task.numbers[0] * ((double)field.v[c] - with.v[c]), out.v[c] = values.v[c];
        strip.put(out_at(task, node), out);
        const auto if_apart = [&](int c, double term) { return fabs(values.v[c]) <= task.numbers[1] ? 0 : term; };
        sums[0].add(strip, [&](int c) { return if_apart(c, fabs(values.v[c])); });
        sums[1].add(strip, [&](int c) { return if_apart(c, 1); });
    }
}

DEVICE void jumps(const Task& task, const Strip& strip, Sum* sums) {
    const Matrix& matrix = task.matrix;
    EACH_PLANE(first, strip) _Pragma("unroll 1") for (int c = 0; c < 4; ++c) {
        if (!strip.holds(c)) continue;
        const Node node = first.moved(2, c);
        const long long at = matrix.inverse.offset(node);
        bool has_jump = false;
        const auto look = [&](float weight, float other) { has_jump |= weight != 0 && !(fabs(cell(task.x, node) - other) <= (float)task.numbers[0]); };
        if (matrix.mass) look(matrix.mass[at], 0);
        if (matrix.has_links()) each_neighbour([&](Node offset) { look(link_at(matrix, node, offset), cell(task.x, node + offset)); });
        else EACH_AXIS(axis) UNROLL for (int side = 0; side < 2; ++side) look(matrix.weights[axis][side][at], cell(task.x, node.moved(axis, 2 * side - 1)));
        if (has_jump) sums[0].add(Four<double>{1});
    }
}
