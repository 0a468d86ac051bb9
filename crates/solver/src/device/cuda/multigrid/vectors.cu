// The tasks of the cycle and of the Krylov methods, rounding for rounding as in `vectors.rs`.

DEVICE real* field_at(const Task& task, Node node) { return (real*)task.field.address + task.field.plain(node); }
DEVICE float* out_at(const Task& task, Node node) { return task.out.cells() + task.out.plain(node); }
DEVICE Floats inverses_at(const Task& task, Node node) { return load(task.matrix.inverse.cells() + task.matrix.inverse.offset(node)); }

DEVICE double square(double value) { return value * value; }

DEVICE double halved(const Grid& grid, Node node, double value) {
    EACH_AXIS(axis) UNROLL for (int side = 0; side < 2; ++side)
        if (grid.is_halved[axis][side] && grid.is_last(node.at[axis], axis, side)) value *= 0.5;
    return value;
}

DEVICE void copy(const Task& task, Share share) {
    share.each_node(task.lo, task.hi, [&](Node node) { task.out.cells()[task.out.offset(node)] = task.x.cells()[task.x.offset(node)]; });
}

DEVICE void wrap(const Task& task, Share share) {
    EACH_AXIS(axis) for (int side = 0; side < 2 * (task.axis >> axis & 1); ++side) {
        int lo[3] = {task.lo[0], task.lo[1], task.lo[2]}, hi[3] = {task.hi[0], task.hi[1], task.hi[2]};
        lo[axis] = side ? task.grid.size[axis] : -1, hi[axis] = lo[axis] + 1;
        share.each_node(lo, hi, [&](Node ghost) {
            Node image = ghost;
            EACH_AXIS(each) if (task.axis >> each & 1) {
                const int index = ghost.at[each], size = task.grid.size[each];
                image.at[each] = index < 0 ? size - 1 : index == size ? 0 : index;
            }
            task.out.cells()[task.out.offset(ghost)] = task.out.cells()[task.out.offset(image)];
        });
    }
}

template <bool IS_EVEN = false, class Input> DEVICE void step_from(const Task& task, const Strip& strip, Input input, Sum* sums) {
    Stored rhs(task.rhs, strip.first), out(task.out, strip.first);
    const float factor = task.numbers[0];
    Floats right;
    const auto begin = [&](bool asks) {
        if (asks) rhs.ask(AHEAD);
        right = rhs.four();
    };
    march<true, IS_EVEN>(task, strip, input, begin, [&](const Rows& rows, const Floats& x, const Floats& product) {
        const Floats next = rows.step(x, product, right, factor);
        strip.put(out.here, next);
        if (sums && task.sums) sums[0].add_products(strip, next, right);
        rhs.next(), out.next();
    });
}

DEVICE void start(const Task& task, const Strip& strip, Sum*) {
    if (StartedEvenly::suits(task.matrix.inverse, strip)) step_from<true>(task, strip, StartedEvenly(task, strip.first), nullptr);
    else step_from(task, strip, Started(task, strip.first), nullptr);
}

DEVICE void smooth(const Task& task, const Strip& strip, Sum* sums) { step_from(task, strip, Stored(task.x, strip.first), sums); }
DEVICE void prolong(const Task& task, const Strip& strip, Sum*) { step_from(task, strip, WithParents(task, strip.first), nullptr); }

// Its strip has the first children, and takes in the others.
DEVICE void restrict_residual(const Task& task, const Strip& strip, Sum*) {
    const int* shift = task.grid.is_coarsened;
    Rows rows;
    for (Node first = strip.first; first.at[0] < strip.past; first.at[0] += 1 + shift[0]) {
        Floats sum = {};
        const int planes = least(first.at[0] + 1 + shift[0], task.hi[0]), lines = least(first.at[1] + 1 + shift[1], task.hi[1]);
        _Pragma("unroll 1") for (Node node = first; node.at[0] < planes; ++node.at[0])
            _Pragma("unroll 1") for (node.at[1] = first.at[1]; node.at[1] < lines; ++node.at[1]) {
                const Stored x(task.x, node), rhs(task.rhs, node);
                if (node.at[0] + AHEAD < strip.past) x.ask(AHEAD + 1), rhs.ask(AHEAD);
                const int repeats = repeats_at(task.matrix, node);
                Floats own = x.four(), residual = rhs.four(), around[3][2];
                if (has(0)) around[0][0] = x.four(-1), around[0][1] = x.four(1);
                look_around(x, own, around);
                rows.fetch<false>(task.matrix, node, repeats);
                const Floats product = rows.times(own, around);
                EACH(c) residual.v[c] = strip.holds(c) ? residual.v[c] - product.v[c] : 0;
                if (shift[2]) sum.v[0] += residual.v[0] + residual.v[1], sum.v[1] += residual.v[2] + residual.v[3];
                else EACH(c) sum.v[c] += residual.v[c];
            }
        float* to = out_at(task, {first.at[0] >> shift[0], first.at[1] >> shift[1], first.at[2] >> shift[2]});
        if (!shift[2]) strip.put(to, sum);
        else UNROLL for (int pair = 0; pair < 2; ++pair) if (strip.holds(2 * pair)) to[pair] = sum.v[pair];
    }
}

DEVICE void direct(const Task& task, const Strip& strip, Sum* sums) {
    Stored out(task.out, strip.first);
    march<false>(task, strip, Directed(task, strip.first), [](bool) {}, [&](const Rows&, const Floats& x, const Floats& product) {
        strip.put(out.here, x), out.next();
        sums[0].add_products(strip, x, product);
    });
}

DEVICE void advance(const Task& task, const Strip& strip, Sum* sums) {
    Stored out(task.out, strip.first), last(task.other, strip.first);
    Walk<real> field(task.field, strip.first);
    const float factor = -(float)task.numbers[0];
    Floats residual, other;
    Four<real> unknown;
    const auto begin = [&](bool asks) {
        if (asks) out.ask(AHEAD);
        residual = out.four();
        if (task.other.address) unknown = strip.get(field.here), other = last.four();
    };
    march<false>(task, strip, Stored(task.x, strip.first), begin, [&](const Rows&, const Floats& x, const Floats& product) {
        if (task.other.address) {
            EACH(c) unknown.v[c] = fma(task.numbers[1], (double)x.v[c], fma(task.numbers[2], (double)other.v[c], (double)unknown.v[c]));
            strip.put(field.here, unknown, false);
        }
        EACH(c) residual.v[c] = fma(factor, product.v[c], residual.v[c]);
        strip.put(out.here, residual);
        sums[0].add_products(strip, residual, residual);
        out.next(), last.next(), field.next();
    });
}

// A `number` for each node, times any `with`.
DEVICE Four<double> times_with(const Task& task, const Strip& strip, Node node, double number) {
    Four<double> values = {{number, number, number, number}};
    if (!task.with.address) return values;
    const Four<real> with = strip.get((const real*)task.with.address + task.with.plain(node));
    EACH(c) values.v[c] *= with.v[c];
    return values;
}

DEVICE void correct(const Task& task, const Strip& strip, Sum*) {
    EACH_PLANE(node, strip) {
        Four<real> field = strip.get(field_at(task, node));
        const Floats x = Stored(task.x, node).four();
        const Four<double> factors = times_with(task, strip, node, task.numbers[0]);
        EACH(c) field.v[c] = fma(factors.v[c], (double)x.v[c], (double)field.v[c]);
        strip.put(field_at(task, node), field, false);
    }
}

DEVICE void residual(const Task& task, const Strip& strip, Sum* sums) {
    int is_halved = 0;
    EACH_AXIS(axis) is_halved |= task.grid.is_halved[axis][0] | task.grid.is_halved[axis][1];
    EACH_PLANE(node, strip) {
        if (node.at[0] + AHEAD < strip.past) prefetch(field_at(task, node.moved(0, AHEAD)));
        const Four<real> field = strip.get(field_at(task, node));
        const Floats inverse = inverses_at(task, node);
        const auto if_live = [&](int c, double value) { return inverse.v[c] > 0 ? value : 0; };
        Four<double> squares, values, shifted;
        EACH(c) values.v[c] = task.numbers[0] * (field.v[c] - if_live(c, task.numbers[2])), squares.v[c] = values.v[c] * values.v[c];
        if (is_halved) EACH(c) values.v[c] = halved(task.grid, node.moved(2, c), values.v[c]);
        EACH(c) shifted.v[c] = values.v[c] - if_live(c, task.numbers[1]);
        if (task.out.address) {
            Floats out;
            EACH(c) out.v[c] = inverse.v[c] == 0 ? 0 : (float)shifted.v[c];
            strip.put(out_at(task, node), out);
        }
        sums[0].add(strip, [&](int c) { return squares.v[c]; });
        sums[1].add(strip, [&](int c) { return square(shifted.v[c] * inverse.v[c]); });
        if (task.sums <= 2) continue;
        sums[2].add(strip, [&](int c) { return if_live(c, values.v[c]); });
        sums[3].add(strip, [&](int c) { return inverse.v[c] == 0 ? squares.v[c] : 0; });
    }
}

DEVICE void combine(const Task& task, const Strip& strip, Sum* sums) {
    const float first = task.numbers[0], second = task.numbers[1], third = task.numbers[2];
    EACH_PLANE(node, strip) {
        Floats out = Stored(task.x, node).four(), rhs = Stored(task.rhs, node).four(), other = Stored(task.other, node).four();
        EACH(c) out.v[c] = fma(third, other.v[c], fma(second, rhs.v[c], first * out.v[c]));
        const Floats with = Stored(task.with, node).four();
        sums[0].add_products(strip, out, out), sums[1].add_products(strip, out, with);
        strip.put(out_at(task, node), out);
        if (task.sums <= 2) continue;
        const Floats inverse = inverses_at(task, node);
        sums[2].add(strip, [&](int c) { return square(out.v[c]) * square(inverse.v[c]); });
        sums[3].add(strip, [&](int c) { return (double)out.v[c] * with.v[c] * square(inverse.v[c]); });
    }
}

DEVICE void shift(const Task& task, const Strip& strip, Sum*) {
    EACH_PLANE(node, strip) {
        if (node.at[0] + AHEAD < strip.past) prefetch(field_at(task, node.moved(0, AHEAD)));
        Four<real> field = strip.get(field_at(task, node));
        const Floats inverse = inverses_at(task, node);
        const Four<double> shifts = times_with(task, strip, node, task.numbers[1]);
        EACH(c) if (inverse.v[c] != 0) field.v[c] = (task.numbers[0] == 0 ? 0 : task.numbers[0] * field.v[c]) + (inverse.v[c] > 0 ? shifts.v[c] : 0);
        strip.put(field_at(task, node), field, false);
    }
}

DEVICE void total(const Task& task, const Strip& strip, Sum* sums) {
    EACH_PLANE(node, strip) {
        if (node.at[0] + AHEAD < strip.past) prefetch(field_at(task, node.moved(0, AHEAD)));
        const Four<real> field = strip.get(field_at(task, node));
        const Floats inverse = inverses_at(task, node);
        sums[0].add(strip, [&](int c) { return inverse.v[c] > 0 ? (double)field.v[c] : 0; });
    }
}
