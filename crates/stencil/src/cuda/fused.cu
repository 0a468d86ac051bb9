// Several stages in a pass. A thread block walks through the planes of its tile, and each level
// trails the one before it by a few planes, so the values between levels never leave the chip.
// A thread owns H rows of V cells. Neighbours in a row come by shuffle, and neighbouring rows
// through shared memory. Values near the tile's sides go stale level by level; tiles overlap by that.
// A level may also be a part of a stage, which computes values that the stage needs at several offsets.
// A FLAT kernel takes a 2-D grid as a single plane.
// For a pass of fewer steps than it has, all of it runs the edge code, and its first steps are idle: they
// hand on the values that they were given.

#define EACH_CELL UNROLL for (int h = 0; h < H; ++h) UNROLL for (int c = 0; c < V; ++c)
#define INLINED __attribute__((always_inline))

// Picks the code that knows of walls, sources, probes and the ends of the arrays, or the code that does not.
template <bool VALUE> struct Edge {
    static constexpr bool on = VALUE;
};

constexpr coord MOST_COORD = ~0ull >> (65 - 8 * sizeof(coord));

extern __shared__ __align__(16) char shared[];

// The compiler would keep a pointer into each array for each row. With many arrays, that takes the
// registers that the windows need, so it is kept from seeing what an offset is made of.
template <class T> DEVICE T* place(T* field, coord plane, coord row, coord column) {
    const long long in_plane = (WARPS * H > 1 ? row * ROW : 0) + column;
    if (ARRAYS * H <= 8) return field + in_plane + plane * PLANE;
    long long bytes = (plane * PLANE + in_plane) * (long long)sizeof(real);
#ifdef __CUDA_ARCH__
    asm("" : "+l"(bytes));
#endif
    return (T*)((const char*)field + bytes);
}

struct Thread {
    const SweepArgs& args;
    const real *profiles, *clocks;
    const Tile tile;
    const coord row, column;  // of its first cell
    // Columns past the padded box load whatever is nearest: nothing that is stored depends on them.
    const coord load_column;
    bool has_points = false;  // whether a source or probe lies in the tile

    DEVICE Thread(const SweepArgs& args, const real* profiles, const real* clocks)
        : args(args), profiles(profiles), clocks(clocks),
          tile(args, H * WARPS - OVERLAP[1][0] - OVERLAP[1][1], 32 * V - OVERLAP[2][0] - OVERLAP[2][1], WARPS == 1),
          row(tile.lo[1] - OVERLAP[1][0] + (WARPS > 1 ? (coord)threadIdx.y * H : 0)),
          column(tile.column - OVERLAP[2][0] + (coord)threadIdx.x * V),
          load_column(clamp(column, align_down(args.pad_lo[2]), align_down(args.pad_hi[2] - 1))) {}

    // Which of the pass's steps one of the kernel's is. Negative if it is idle.
    DEVICE int in_pass(int step) const { return STEPS > 1 ? step - (int)args.idle_steps : step; }
    DEVICE bool is_idle(int step) const { return in_pass(step) < 0; }

    template <class E> DEVICE Site site(E, int step, coord plane, int h, int c) const {
        const int of_clocks = E::on ? clamp(in_pass(step), 0, step) : step;
        return {args, profiles, clocks + of_clocks * CLOCKS, {plane, row + h, column + c}};
    }

    template <class E> DEVICE bool owns(E, coord plane, int h) const {
        return tile.holds(0, plane) && (WARPS * H == 1 || tile.holds(1, row + h)) && (E::on || tile.holds(2, column));
    }

    template <class E> DEVICE bool owns(E edge, coord plane, int h, int c) const {
        return owns(edge, plane, h) && (!E::on || tile.holds(2, column + c));
    }

    // The nearest plane or row that lies in memory.
    template <class E> DEVICE coord nearest(E, int axis, coord index) const {
        return E::on ? clamp(index, args.pad_lo[axis], args.pad_hi[axis] - 1) : index;
    }

    // Where its cells of row h lie in a plane of a field.
    template <class E> DEVICE const real* address(E edge, const real* field, coord plane, int h) const {
        const coord own_row = nearest(edge, 1, row + h), own_plane = nearest(edge, 0, plane);
        return E::on ? place(field, own_plane, own_row, load_column) : place(field, own_plane, row, load_column) + h * ROW;
    }

    // Whether every level of turn n works on a plane that the tile stores.
    DEVICE bool is_amid(coord n) const { return n >= tile.lo[0] + LAST_LAG && n < tile.hi[0]; }

    template <class Norm> DEVICE void start(Norm& norm, int step) const { norm.start(args.changes, clamp(in_pass(step), 0, step)); }

    // The plain code measures in every lane, also in those that lie beside what the tile stores.
    // Of two lanes that share their terms, the second has them.
    template <class Norm> DEVICE void hand_in(const Norm& norm, int step) const {
        const bool counts = (column + V) % UNIT == 0 && column + V > tile.lo[2] && column + V - UNIT < tile.hi[2];
        if (!is_idle(step)) (counts ? norm : Norm()).hand_in(args.changes, in_pass(step));
    }

    // A bit for each of the thread's cells that lies past a fixed face beside the planes,
    template <int FIELD> DEVICE unsigned side_ghosts() const {
        unsigned cells = 0;
        EACH_CELL cells |= (unsigned)(is_past<FIELD>(1, row + h) || is_past<FIELD>(2, column + c)) << (h * V + c);
        return cells;
    }

    // and the same for a given plane, which may be ghosts all over, or count as such.
    template <int FIELD> DEVICE unsigned ghosts(unsigned at_sides, coord plane, bool all) const {
        // As a bound, `all` costs no predicate of its own in each level, for which 3-D tiles have no room.
        const bool is_before = !FLAT && RULES[FIELD][0][0].a == 0 ? plane < (all ? MOST_COORD : (coord)args.grid_lo[0]) : all;
        return is_before | (RULES[FIELD][0][1].a == 0 && plane >= (coord)args.grid_hi[0]) ? ~0u : at_sides;
    }

    template <int FIELD> DEVICE bool is_past(int axis, coord index) const {
        return (RULES[FIELD][axis][0].a == 0 && index < (coord)args.grid_lo[axis]) |
               (RULES[FIELD][axis][1].a == 0 && index >= (coord)args.grid_hi[axis]);
    }

    DEVICE void find_points(const SparsePoints& points, int field) {
        const int end = *first_in_plane(args, points, field, tile.hi[0] + OVERLAP[0][1]);
        int found = 0;
        for (int point = *first_in_plane(args, points, field, tile.lo[0] - OVERLAP[0][0]) + threadIdx.y * 32 + threadIdx.x;
             point < end; point += 32 * WARPS) {
            const long long in_plane = FLAT ? points.keys[point] : points.keys[point] % PLANE;
            found |= within_overlap(1, in_plane / ROW + args.pad_lo[1]) && within_overlap(2, in_plane % ROW + args.pad_lo[2]);
        }
        has_points |= __syncthreads_or(found) != 0;
    }

    DEVICE bool within_overlap(int axis, coord index) const {
        return index >= tile.lo[axis] - OVERLAP[axis][0] && index < tile.hi[axis] + OVERLAP[axis][1];
    }

    // Between these a node lies in memory, and neither is a ghost nor reads one across a mirror.
    DEVICE coord plain_lo(int axis) const {
        const coord lo = args.pad_lo[axis], wall = (coord)args.grid_lo[axis] + MARGIN[axis][0];
        return MARGIN[axis][0] >= 0 && wall > lo ? wall : lo;
    }

    DEVICE coord plain_hi(int axis) const {
        const coord hi = args.pad_hi[axis], wall = (coord)args.grid_hi[axis] - MARGIN[axis][1];
        return MARGIN[axis][1] >= 0 && wall < hi ? wall : hi;
    }

    DEVICE bool on_a_side() const {
        const coord top = tile.lo[1] - OVERLAP[1][0], left = tile.column - OVERLAP[2][0];
        return has_points || top < plain_lo(1) || top + H * WARPS > plain_hi(1) || left < plain_lo(2) ||
               left + 32 * V > plain_hi(2) || (tile.lo[2] | tile.hi[2]) % UNIT;
    }
};

// The last AGES planes of one field at one level, newest first, with room for the neighbours' cells.
// It lives in registers: every index is a constant, and what is never read costs nothing.
template <int AGES, int ROWS, int COLUMNS> struct Window {
    real cells[AGES][H + 2 * ROWS][V + 2 * COLUMNS];

    DEVICE real& at(int age, int h, int c) { return cells[age][h + ROWS][c + COLUMNS]; }

    DEVICE Cells get(int age, int h) {
        Cells vector;
        UNROLL for (int c = 0; c < V; ++c) vector.v[c] = at(age, h, c);
        return vector;
    }

    DEVICE void put(int age, int h, const Cells vector) {
        UNROLL for (int c = 0; c < V; ++c) at(age, h, c) = vector.v[c];
    }

    DEVICE void shift() {
        UNROLL for (int age = AGES - 1; age > 0; --age)
            UNROLL for (int h = -ROWS; h < H + ROWS; ++h)
                UNROLL for (int c = -COLUMNS; c < V + COLUMNS; ++c) at(age, h, c) = at(age - 1, h, c);
    }

    template <class E> DEVICE void load(E edge, const Thread& me, const real* field, coord plane) {
        shift();
        UNROLL for (int h = 0; h < H; ++h) {
            put(0, h, load_cells(me.address(edge, field, plane, h)));
            if (FAR) prefetch(me.address(edge, field, plane + FAR, h));
        }
    }

    template <class E> DEVICE void store(E edge, const Thread& me, real* field, coord plane) {
        UNROLL for (int h = 0; h < H; ++h) if (me.owns(edge, plane, h))
            ::store<E::on>(place(field, plane, me.row, me.column) + h * ROW, get(0, h), me.tile, me.column);
    }

    // The same two for a field with `only`, through its type of `compact.cu`.
    template <class Extent, class E> DEVICE void load_within(E edge, const Thread& me, const real* field, coord plane) {
        shift();
        UNROLL for (int h = 0; h < H; ++h)
            put(0, h, Extent::load(field, {me.args, me.profiles, me.clocks, {me.nearest(edge, 0, plane), me.nearest(edge, 1, me.row + h), me.load_column}}));
    }

    template <class Extent, class E> DEVICE void store_within(E edge, const Thread& me, real* field, coord plane) {
        UNROLL for (int h = 0; h < H; ++h) if (me.owns(edge, plane, h))
            Extent::template store<E::on>(field, me.site(edge, 0, plane, h, 0), get(0, h), me.tile);
    }

    // Gets the cells to the left and right of rows `first` to `last` from the neighbouring lanes.
    DEVICE void shuffle_columns(int age, int first, int last, int left, int right) {
        UNROLL for (int h = first; h <= last; ++h) {
            UNROLL for (int c = -left; c < 0; ++c) at(age, h, c) = __shfl_up_sync(~0u, at(age, h, c & (V - 1)), (V - 1 - c) / V);
            UNROLL for (int c = V; c < V + right; ++c) at(age, h, c) = __shfl_down_sync(~0u, at(age, h, c % V), c / V);
        }
    }

    // Gets the rows above and below from the neighbouring warps, which offered them one plane ago
    // or, in a flat tile, just now. The halves of shared memory take turns, so one barrier is enough.
    DEVICE void exchange_rows(int age, int above, int below, int slot, coord turn) {
        auto rows = (Cells(*)[SLOTS ? SLOTS : 1][WARPS][32])shared;
        const int lane = threadIdx.x, warp = threadIdx.y, offered = FLAT ? age : age - 1;
        const int mine = turn & 1, theirs = FLAT ? mine : !mine;
        const int last_rows = above < H ? above : H, first_rows = below < H ? below : H;
        UNROLL for (int k = 0; k < last_rows; ++k) rows[mine][slot + k][warp][lane] = get(offered, H - 1 - k);
        UNROLL for (int k = 0; k < first_rows; ++k) rows[mine][slot + last_rows + k][warp][lane] = get(offered, k);
        if (FLAT) __syncthreads();
        auto other = [&](int away) { return clamp(warp + away, 0, WARPS - 1); };
        UNROLL for (int k = 0; k < above; ++k) put(age, -1 - k, rows[theirs][slot + k % H][other(-1 - k / H)][lane]);
        UNROLL for (int k = 0; k < below; ++k) put(age, H + k, rows[theirs][slot + last_rows + k % H][other(1 + k / H)][lane]);
    }

    DEVICE void add_sources(const Thread& me, int field, int step, coord plane) {
        UNROLL for (int h = 0; h < H; ++h) if (step >= 0) {
            Cells vector = get(0, h);
            ::add_sources(me.args, field, step, plane, me.row + h, me.column, vector.v);
            put(0, h, vector);
        }
    }

    DEVICE void record_probes(const Thread& me, int field, int step, coord plane, int age) {
        UNROLL for (int h = 0; h < H; ++h) if (step >= 0 && me.owns(Edge<true>(), plane, h)) {
            const Cells vector = get(age, h);
            each_point(me.args, me.args.probes, field, plane, me.row + h, me.column, [&](int point, int cell) {
                real value = 0;
                UNROLL for (int c = 0; c < V; ++c) value = c == cell ? vector.v[c] : value;
                if (me.tile.holds(2, me.column + cell)) me.args.samples[step * me.args.probes.count + point] = value;
            });
        }
    }

    // See `Thread::hand_in` for the lanes of the plain code.
    template <class E, class Before, class Result>
    DEVICE void subtract(E, const Thread& me, coord plane, Before& before, int age, Result* changes) {
        EACH_CELL {
            const bool in_tile = (WARPS * H == 1 || me.tile.holds(1, me.row + h)) && (!E::on || me.tile.holds(2, me.column + c));
            changes[h].cells.v[c] = in_tile ? at(0, h, c) - before.at(age, h, c) : 0;
            changes[h].counts = me.tile.holds(0, plane);
        }
    }
};

// Reads around one cell of a window.
template <class W> struct Reads {
    W& window;
    int age, h, c;

    DEVICE real operator()(int d0, int d1, int d2) const { return window.at(age - d0, h + d1, c + d2); }
};

template <class W> DEVICE Reads<W> around(W& window, int age, int h, int c) { return {window, age, h, c}; }

// The same, with `a * image` for a read that crosses a mirror, the last axis first.
template <bool ON, int FIELD, class W> struct MirroredReads {
    Reads<W> reads;
    const Site& site;

    template <int AXIS> DEVICE real resolve(int d0, int d1, int d2) const {
        if constexpr (AXIS < 0) {
            return reads(d0, d1, d2);
        } else {
            const int d = AXIS == 0 ? d0 : AXIS == 1 ? d1 : d2, side = d > 0, length = side ? d : -d;
            const int a = RULES[FIELD][AXIS][side].a, mirror = RULES[FIELD][AXIS][side].mirror;
            real value = resolve<AXIS - 1>(d0, d1, d2);
            if (a == 0 && length && site.distance(AXIS, side) < length) value = reads(d0, d1, d2);
            UNROLL for (int distance = 0; distance < (mirror != NONE ? length : 0); ++distance) {
                // With one node to the face, u[-3] is u[0] past a symmetric face and u[1] past a reflecting one.
                const int back = length - 2 * distance - (mirror == PAST_NODE), turned = side ? -back : back;
                const real image = resolve<AXIS - 1>(AXIS == 0 ? turned : d0, AXIS == 1 ? turned : d1, AXIS == 2 ? turned : d2);
                if (site.distance(AXIS, side) == distance) value = a < 0 ? -image : image;
            }
            return value;
        }
    }

    DEVICE real operator()(int d0, int d1, int d2) const { return resolve<ON ? 2 : -1>(d0, d1, d2); }
};

template <int FIELD, class E, class W> DEVICE MirroredReads<E::on, FIELD, W> mirrored(E, const Site& site, Reads<W> reads) {
    return {reads, site};
}

// Calls load(edge, n) and advance(edge, n) for every n that the tile needs. The inner loops are
// unrolled by the windows' length, so that planes shift with no register moves.
template <class Load, class Advance> DEVICE void walk(const Thread& me, Load load, Advance advance) {
    coord n = me.tile.lo[0] + FIRST_TURN;
    const coord end = me.tile.hi[0] + LAST_LAG;
    coord plain_from = me.plain_lo(0) + LAST_LAG, plain_to = me.plain_hi(0) - FAR;
    plain_to = me.on_a_side() || me.is_idle(0) ? n : clamp(plain_to + FIRST_LAG - (TURNS - 1), n, end);
    auto turns = [&](auto edge, int count) INLINED {
        UNROLL for (int k = 0; k < count; ++k, ++n) {
            load(edge, n);
            advance(edge, n);
            if (SLOTS && !FLAT) __syncthreads();
        }
    };
    // A lone warp seldom runs the edge code, which a norm makes long enough to push the rest out of the cache.
    constexpr int EDGE_TURNS = MEASURED && WARPS == 1 ? 1 : TURNS;
    UNROLL for (int k = AHEAD; k > 0; --k) load(Edge<true>(), n - k);
    while (n < end) {
        ROLLED while (n < end && (n < plain_from || n >= plain_to)) turns(Edge<true>(), EDGE_TURNS);
        while (n < plain_to) turns(Edge<false>(), TURNS);
    }
}
