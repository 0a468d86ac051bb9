// The product of a matrix and a vector, whose values may be worked out on the way.

// How many planes ahead a thread asks for what it will load.
constexpr int AHEAD = 1;

// How many planes before `node` have the same rows, as far as is known.
DEVICE int repeats_at(const Matrix& matrix, Node node) {
    if (!has(0) || !matrix.repeats) return 0;
    return (matrix.repeats + (matrix.inverse.offset({0, node.at[1], node.at[2]}) >> 2))[(long long)node.at[0] * (matrix.inverse.strides[0] >> 2)];
}

// Four rows of a matrix. They stay in these registers for as long as they are the same.
struct Rows {
    Floats inverse, mass, weights[3][2];
    int plane = -(1 << 30), row = 0;

    template <bool WITH_INVERSE> DEVICE void fetch(const Matrix& matrix, Node node, int repeats = 0) {
        const int place[2] = {matrix.inverse.place(0, node.at[0]) - repeats, matrix.inverse.place(1, node.at[1])};
        if (place[0] == plane && place[1] == row) return;
        plane = place[0], row = place[1];
        const long long at = matrix.inverse.plain({plane, row, node.at[2]});
        if (WITH_INVERSE) inverse = load(matrix.inverse.cells() + at);
        mass = matrix.mass ? load(matrix.mass + at) : Floats{};
        EACH_AXIS(axis) weights[axis][0] = load(matrix.weights[axis][0] + at);
        UNROLL for (int axis = 0; axis < 2; ++axis) if (has(axis)) weights[axis][1] = load(matrix.weights[axis][1] + at);
        const float* lower = weights[2][0].v;
        weights[2][1] = matrix.is_symmetric() ? Floats{lower[1], lower[2], lower[3], load_one(matrix.weights[2][1] + at + 3)} : load(matrix.weights[2][1] + at);
    }

    // The values of the nodes, and those of their neighbours by axis and side.
    DEVICE Floats times(const Floats& own, const Floats (&around)[3][2]) const {
        Floats product;
        EACH(c) {
            product.v[c] = mass.v[c] * own.v[c];
            EACH_AXIS(axis) UNROLL for (int side = 0; side < 2; ++side)
                product.v[c] = fma(weights[axis][side].v[c], own.v[c] - around[axis][side].v[c], product.v[c]);
        }
        return product;
    }

    DEVICE Floats step(const Floats& x, const Floats& product, const Floats& rhs, float factor) const {
        Floats next;
        EACH(c) {
            // Worked out first, they cost no branch.
            const float stepped = fma(factor * inverse.v[c], rhs.v[c] - product.v[c], x.v[c]), solved = fabs(inverse.v[c]) * rhs.v[c];
            next.v[c] = inverse.v[c] > 0 ? stepped : solved;
        }
        return next;
    }
};

// An input stands at a node, and goes on to the `next` plane. It gives `four` values from so many
// planes and rows away, or `one` from a column beside them, and can `ask` for a plane ahead of time.

template <class T> struct Walk {
    T* here;
    int strides[2];

    DEVICE Walk(const Array& array, Node node) : here((T*)array.address + array.plain(node)), strides{array.strides[0], array.strides[1]} {}
    DEVICE Four<T> four(int planes = 0, int rows = 0) const { return load(here + (planes * strides[0] + rows * strides[1])); }
    DEVICE T one(int column) const { return load_one(here + column); }
    DEVICE void ask(int planes) const { prefetch(here + (long long)planes * strides[0]); }
    DEVICE void next() { here += strides[0]; }
};
typedef Walk<float> Stored;

// For an array in which `map(axis, index)` is the place of a plane or a row.
template <class Map> struct Mapped {
    Map map;
    const float* first;
    int stride, plane, rows[2];

    DEVICE Mapped(const Array& array, Node node, Map map) : map(map), stride(array.strides[0]), plane(node.at[0]) {
        const int row = map(1, node.at[1]);
        first = array.cells() + array.plain({0, row, node.at[2]});
        UNROLL for (int side = 0; side < 2; ++side) rows[side] = (map(1, node.at[1] + 2 * side - 1) - row) * array.strides[1];
    }
    DEVICE const float* at(int planes, int by = 0) const { return first + (long long)map(0, plane + planes) * stride + (by ? rows[by > 0] : 0); }
};

// A step from 0.
struct Started {
    struct Place {
        const Array& array;
        DEVICE int operator()(int axis, int index) const { return array.place(axis, index); }
    };
    Stored rhs;
    Mapped<Place> inverse;
    float factor;

    DEVICE Started(const Task& task, Node node) : rhs(task.rhs, node), inverse(task.matrix.inverse, node, {task.matrix.inverse}), factor(task.numbers[1]) {}
    DEVICE Floats four(int planes = 0, int rows = 0) const {
        Floats x = rhs.four(planes, rows), inverses = load(inverse.at(planes, rows));
        EACH(c) x.v[c] *= factor * fabs(inverses.v[c]);
        return x;
    }
    DEVICE float one(int column) const { return rhs.one(column) * (factor * fabs(load_one(inverse.at(0) + column))); }
    // All multiprocessors would queue for the few lines of a uniform matrix, which they have anyway.
    DEVICE void ask(int planes) const {
        if (inverse.map.array.skip[0]) rhs.ask(planes);
        else prefetch(inverse.at(planes));
    }
    DEVICE void next() { rhs.next(), ++inverse.plane; }
};

// The same, for a strip around which a uniform matrix has one row, as it has away from the faces.
struct StartedEvenly {
    Stored rhs;
    // From the column before the strip's to the one after.
    float factors[6];

    static DEVICE bool suits(const Array& inverse, const Strip& strip) {
        const int row = strip.first.at[1];
        return has(0) && inverse.place(0, strip.first.at[0] - 1) == inverse.place(0, strip.past) && (!has(1) || inverse.place(1, row - 1) == inverse.place(1, row + 1));
    }

    DEVICE StartedEvenly(const Task& task, Node node) : rhs(task.rhs, node) {
        const float* inverses = task.matrix.inverse.cells() + task.matrix.inverse.offset(node);
        UNROLL for (int c = -1; c <= 4; ++c) factors[c + 1] = (float)task.numbers[1] * fabs(load_one(inverses + c));
    }
    DEVICE Floats four(int planes = 0, int rows = 0) const {
        Floats x = rhs.four(planes, rows);
        EACH(c) x.v[c] *= factors[c + 1];
        return x;
    }
    DEVICE float one(int column) const { return rhs.one(column) * factors[column + 1]; }
    DEVICE void ask(int planes) const { rhs.ask(planes); }
    DEVICE void next() { rhs.next(); }
};

struct WithParents {
    struct Parent {
        const Grid& grid;
        DEVICE int operator()(int axis, int index) const { return grid.parent(axis, index); }
    };
    Stored x;
    Mapped<Parent> parents;
    const Grid& grid;
    int column;
    // Whether it has the ghost after a row of odd length, which is nobody's partner.
    bool has_lone_ghost;

    DEVICE WithParents(const Task& task, Node node)
        : x(task.x, node), parents(task.other, {node.at[0], node.at[1], node.at[2] >> task.grid.is_coarsened[2]}, {task.grid}), grid(task.grid),
          column(node.at[2]), has_lone_ghost((grid.size[2] & ~2) == column + 1) {}
    DEVICE int further(int by) const { return grid.parent(2, column + by) - (column >> grid.is_coarsened[2]); }
    DEVICE Floats four(int planes = 0, int rows = 0) const {
        const float* from = parents.at(planes, rows);
        Floats sum = x.four(planes, rows), added = grid.is_coarsened[2] ? load_twice_each(from) : load(from);
        if (has_lone_ghost) added.v[1] = load_one(from + further(1)), added.v[3] = load_one(from + further(3));
        EACH(c) sum.v[c] += added.v[c];
        return sum;
    }
    DEVICE float one(int by) const { return x.one(by) + load_one(parents.at(0) + further(by)); }
    DEVICE void ask(int planes) const { x.ask(planes), prefetch(parents.at(planes)); }
    DEVICE void next() { x.next(), ++parents.plane; }
};

struct Directed {
    Stored x, last;
    float factor;

    DEVICE Directed(const Task& task, Node node) : x(task.x, node), last(task.other, node), factor(task.numbers[0]) {}
    DEVICE Floats four(int planes = 0, int rows = 0) const {
        Floats sum = x.four(planes, rows), other = last.four(planes, rows);
        EACH(c) sum.v[c] = fma(factor, other.v[c], sum.v[c]);
        return sum;
    }
    DEVICE float one(int column) const { return fma(factor, last.one(column), x.one(column)); }
    DEVICE void ask(int planes) const { x.ask(planes), last.ask(planes); }
    DEVICE void next() { x.next(), last.next(); }
};

// Fills in the neighbours within the plane, for nodes whose values are `own`.
template <class Input> DEVICE void look_around(const Input& input, const Floats& own, Floats (&around)[3][2]) {
    if (has(1)) around[1][0] = input.four(0, -1), around[1][1] = input.four(0, 1);
    around[2][0] = {input.one(-1), own.v[0], own.v[1], own.v[2]};
    around[2][1] = {own.v[1], own.v[2], own.v[3], input.one(4)};
}

// In each plane of a strip, calls `begin(asks)`, which loads what else is needed there, and then
// `end(rows, values, product)`. All loads are thus under way before the first is waited for.
// With `IS_EVEN`, all its planes have the same rows.
template <bool WITH_INVERSE, bool IS_EVEN = false, class Input, class Begin, class End>
DEVICE void march(const Task& task, const Strip& strip, Input input, Begin begin, End end) {
    Rows rows;
    int repeats = IS_EVEN ? 0 : repeats_at(task.matrix, strip.first);
    if (IS_EVEN) rows.fetch<WITH_INVERSE>(task.matrix, strip.first);
    Floats own = input.four(), around[3][2];
    if (has(0)) around[0][0] = input.four(-1);
    _Pragma("unroll 1") EACH_PLANE(node, strip) {
        const bool asks = node.at[0] + AHEAD < strip.past;
        if (asks) input.ask(AHEAD + 1);
        begin(asks);
        if (!IS_EVEN) rows.fetch<WITH_INVERSE>(task.matrix, node, repeats), repeats = repeats_at(task.matrix, node.moved(0, 1));
        if (has(0)) around[0][1] = input.four(1);
        look_around(input, own, around);
        end(rows, own, rows.times(own, around));
        if (has(0)) around[0][0] = own, own = around[0][1], input.next();
    }
}
