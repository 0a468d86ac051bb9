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
    EACH_PLANE(first, strip) {
        const Four<real> weights = strip.get(field_at(task, first));
        Four<double> counts{};
        EACH(c) if (strip.holds(c)) {
            const Node node = first.moved(2, c);
            const float other = task.other.address ? task.other.cells()[task.other.plain(node)] : 0;
            const float x = task.x.cells()[task.x.plain(node)];
            const auto is_small = [&](float value) { return fabs(value) <= (float)task.numbers[0]; };
            const bool is_near = task.numbers[2] != 0 ? is_small(x) || !is_small(other) : is_small(x - other);
            counts.v[c] = !is_near && fabs((double)weights.v[c]) > task.numbers[1];
        }
        sums[0].add(strip, [&](int c) { return counts.v[c]; });
    }
}
