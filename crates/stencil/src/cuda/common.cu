#define DEVICE __device__ __forceinline__
#define UNROLL _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")
#define UNLIKELY(condition) __builtin_expect(condition, 0)

// Pointers to fields point at the block's first own cell.

// The V cells that a thread moves at once.
struct alignas(V * sizeof(real) < 16 ? V * sizeof(real) : 16) Cells {
    real v[V];
};

DEVICE coord clamp(coord value, coord lo, coord hi) { return value < lo ? lo : value > hi ? hi : value; }

DEVICE coord align_down(coord column) { return column & -(coord)V; }

// Whole vectors go through CUDA's own types and intrinsics, 16 bytes at a time. The compiler would
// split a plain copy of `Cells` into an access for each cell.
#ifdef __CUDA_ARCH__
template <int BYTES, class Real> struct WordOf { typedef Real type; };
template <> struct WordOf<8, float> { typedef float2 type; };
template <> struct WordOf<16, float> { typedef float4 type; };
template <> struct WordOf<16, double> { typedef double2 type; };
typedef WordOf<alignof(Cells), real>::type Word;

union Words {
    Cells cells;
    Word words[sizeof(Cells) / sizeof(Word)];
};

// No thread uses a cell that another writes in the same launch, so the read-only path is safe.
DEVICE Cells load_cells(const real* address) {
    Words vector;
    UNROLL for (int w = 0; w < sizeof(Cells) / sizeof(Word); ++w) vector.words[w] = __ldg((const Word*)address + w);
    return vector.cells;
}

DEVICE void store_word(real* to, real word) { *to = word; }
DEVICE void store_word(float2* to, float2 w) { asm volatile("st.global.v2.f32 [%0], {%1, %2};" ::"l"(to), "f"(w.x), "f"(w.y)); }
DEVICE void store_word(double2* to, double2 w) { asm volatile("st.global.v2.f64 [%0], {%1, %2};" ::"l"(to), "d"(w.x), "d"(w.y)); }
DEVICE void store_word(float4* to, float4 w) {
    asm volatile("st.global.v4.f32 [%0], {%1, %2, %3, %4};" ::"l"(to), "f"(w.x), "f"(w.y), "f"(w.z), "f"(w.w));
}

DEVICE void store_cells(real* address, const Cells& cells) {
    const Words vector = {cells};
    UNROLL for (int w = 0; w < sizeof(Cells) / sizeof(Word); ++w) store_word((Word*)address + w, vector.words[w]);
}

DEVICE void prefetch(const real* address) { asm volatile("prefetch.global.L2 [%0];" ::"l"(address)); }
#else
DEVICE Cells load_cells(const real* address) { return *(const Cells*)address; }
DEVICE void store_cells(real* address, const Cells& cells) { *(Cells*)address = cells; }
DEVICE void prefetch(const real*) {}
#endif

// The box that this thread block stores.
struct Tile {
    coord lo[3], hi[3];
    coord column;  // lo[2], rounded down to a whole vector

    // Tiles on the left and right are the slow ones of a fused kernel. With `sides_first` they start
    // before all others, and so do not finish after them.
    DEVICE Tile(const SweepArgs& args, int rows, int columns, bool sides_first = false) {
        int which = 0;
        UNROLL for (int i = 1; i < 6; ++i) which += blockIdx.x >= args.boxes[i].first_block;
        const TiledBox& box = args.boxes[which];
        const unsigned tile = blockIdx.x - (unsigned)box.first_block, across = box.tiles[2], down = box.tiles[1];
        const unsigned sides = 2 * (unsigned)box.tiles[0] * down;
        unsigned line = tile / across, strip = tile % across;
        if (sides_first && across > 2) {
            line = tile < sides ? tile / 2 : (tile - sides) / (across - 2);
            strip = tile < sides ? tile % 2 * (across - 1) : 1 + (tile - sides) % (across - 2);
        }
        // With two chunks, five rows of tiles in bands of two start in the order 0 1 0 1, 2 3 2 3, 4 4.
        unsigned top = 0, height = down;
        if constexpr (BANDED) {
            const unsigned band = box.band, chunks = box.tiles[0];
            top = line / (band * chunks) * band;
            height = down - top < band ? down - top : band;
            line -= top * chunks;
        }
        const coord start[3] = {(coord)box.lo[0] + (coord)(line / height) * (coord)box.chunk,
                                (coord)box.lo[1] + (coord)(top + line % height) * rows,
                                align_down(box.lo[2]) + (coord)strip * columns};
        const coord size[3] = {(coord)box.chunk, rows, columns};
        UNROLL for (int axis = 0; axis < 3; ++axis) {
            lo[axis] = clamp(start[axis], box.lo[axis], box.hi[axis]);
            hi[axis] = clamp(start[axis] + size[axis], box.lo[axis], box.hi[axis]);
        }
        column = start[2];
    }

    DEVICE bool holds(int axis, coord index) const { return index >= lo[axis] && index < hi[axis]; }
};

// Where and when a stage is evaluated.
struct Site {
    const SweepArgs& args;
    const real *profiles, *clocks;
    coord index[3];

    DEVICE real profile(int which, int axis) const {
        const coord lo = args.pad_lo[axis], hi = args.pad_hi[axis];
        return profiles[which * args.profile_stride + (clamp(index[axis], lo, hi - 1) - lo)];
    }

    // How many nodes lie between this one and a face of the grid. Negative on a ghost.
    DEVICE coord distance(int axis, int side) const {
        return side ? (coord)args.grid_hi[axis] - 1 - index[axis] : index[axis] - (coord)args.grid_lo[axis];
    }
};

// Stores the cells of a vector that the tile holds. Only where PARTIAL can that be some but not all.
template <bool PARTIAL> DEVICE void store(real* address, const Cells& cells, const Tile& tile, coord column) {
    if (!PARTIAL || (column >= tile.lo[2] && column + V <= tile.hi[2])) {
        store_cells(address, cells);
    } else {
        UNROLL for (int c = 0; c < V; ++c) if (tile.holds(2, column + c)) address[c] = cells.v[c];
    }
}

DEVICE const int* first_in_plane(const SweepArgs& args, const SparsePoints& points, int field, coord plane) {
    // The one plane of a flat kernel is all the planes of the table.
    const coord planes = args.pad_hi[FLAT] - args.pad_lo[FLAT], index = plane - (coord)args.pad_lo[0];
    return points.planes + (long long)field * (planes + 1) + clamp(FLAT ? index * planes : index, 0, planes);
}

// Calls visit(number, c) for each point on the vector at `index`, in order.
template <class Visit>
DEVICE void each_point(const SweepArgs& args, const SparsePoints& points, int field, coord plane, coord row, coord column, Visit visit) {
    const int end = *first_in_plane(args, points, field, plane + 1);
    const long long start = (plane - args.pad_lo[0]) * PLANE + (row - args.pad_lo[1]) * ROW;
    const long long key = start + (column - args.pad_lo[2]);
    const long long first = key < start ? start : key, last = key + V < start + ROW ? key + V : start + ROW;
    int point = *first_in_plane(args, points, field, plane);
    for (int past = end; point < past;) {
        const int middle = point + (past - point) / 2;
        if (points.keys[middle] < first) point = middle + 1;
        else past = middle;
    }
    ROLLED for (; point < end && points.keys[point] < last; ++point) visit(point, (int)(points.keys[point] - key));
}

DEVICE void add_sources(const SweepArgs& args, int field, int step, coord plane, coord row, coord column, real* cells) {
    each_point(args, args.sources, field, plane, row, column, [&](int point, int cell) {
        const real amount = args.amounts[step * args.sources.count + point];
        UNROLL for (int c = 0; c < V; ++c) cells[c] = c == cell ? cells[c] + amount : cells[c];
    });
}
