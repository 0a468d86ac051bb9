// Copies, sources and probes outside the stencil kernels. `bits` is an unsigned integer of the size
// of `real`.

// Where each field's current values are.
struct Fields {
    real* of[FIELDS];
    const CompactField* compacts;  // one for each, or null if none has `only`
};
static_assert(sizeof(Fields) == 8 * FIELDS + 8, "as on the host");

// Where the cell lies that the block's layout puts at `offset`. Outside the field that is 0, which holds 0.
__device__ __forceinline__ long long locate(const CompactField& field, long long offset) {
    long long rest = offset - field.whole.first, at = field.compact.first;
    for (int axis = 0; axis < 3; ++axis) {
        long long index = rest / field.whole.strides[axis];
        rest -= index * field.whole.strides[axis];
        if (axis == field.axis) index = (long long)field.slots[index];
        if (index < 0) return 0;
        at += index * field.compact.strides[axis];
    }
    return at;
}

extern "C" __global__ void copy(const __grid_constant__ CopyArgs args, const __grid_constant__ Fields fields) {
    for (long long which = blockIdx.y; which < args.count; which += gridDim.y) {
        const BoxCopy c = args.copies[which];
        const bits* from = (const bits*)(args.from ? args.from : fields.of[c.field]);
        bits* to = (bits*)(args.to ? args.to : fields.of[c.field]);
        const bool is_compact = fields.compacts && fields.compacts[c.field].slots;
        const bits sign = c.a < 0 ? (bits)1 << (8 * sizeof(bits) - 1) : 0;
        const long long cells = c.size[0] * c.size[1] * c.size[2];
        for (long long cell = (long long)blockIdx.x * blockDim.x + threadIdx.x; cell < cells; cell += (long long)gridDim.x * blockDim.x) {
            const long long line = cell / c.size[2], k = cell - line * c.size[2], i = line / c.size[1], j = line - i * c.size[1];
            long long source = c.from.first + i * c.from.strides[0] + j * c.from.strides[1] + k * c.from.strides[2];
            long long target = c.to.first + i * c.to.strides[0] + j * c.to.strides[1] + k * c.to.strides[2];
            if (is_compact) {
                if (!args.to && !(target = locate(fields.compacts[c.field], target))) continue;
                if (!args.from) source = locate(fields.compacts[c.field], source);
            }
            to[target] = from[source] ^ sign;
        }
    }
}

// Adds the amounts of the points. The first thread of a repeated node adds all of its own, in order.
extern "C" __global__ void inject(const __grid_constant__ InjectArgs args, const __grid_constant__ Fields fields) {
    long long which = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (which >= args.count) return;
    const Point point = args.points[which];
    auto same = [&](long long other) { return args.points[other].field == point.field && args.points[other].offset == point.offset; };
    if (which && same(which - 1)) return;
    for (int axis = 0; axis < 3; ++axis)
        if (point.node[axis] < args.lo[axis] || point.node[axis] >= args.hi[axis]) return;
    real* cell = fields.of[point.field] + point.offset;
    real value = *cell;
    for (; which < args.count && same(which); ++which) value = value + args.amounts[which];
    *cell = value;
}

extern "C" __global__ void sample(const __grid_constant__ SampleArgs args, const __grid_constant__ Fields fields) {
    const long long which = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (which < args.count) args.samples[which] = fields.of[args.points[which].field][args.points[which].offset];
}

// Moves what counts of each tally to a list that is short enough to fetch, and empties the tally.
extern "C" __global__ void collect(const __grid_constant__ CollectArgs args) {
    const long long which = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (which >= args.count) return;
    Tally& tally = args.tallies[which];
    KeptBins& kept = args.kept[which];
    constexpr int KEPT = sizeof kept.low / sizeof tally.top;
    const int first = tally.top < KEPT ? 0 : (int)tally.top + 1 - KEPT;
    for (int bin = 0; bin < KEPT; ++bin) kept.low[bin] = tally.low[first + bin], kept.high[bin] = tally.high[first + bin];
    kept.top = first + KEPT - 1, kept.largest = tally.largest, kept.has_nan = tally.has_nan, kept.sank = tally.sank;
    for (int bin = 0; bin < first + KEPT; ++bin) tally.low[bin] = tally.high[bin] = 0;
    tally.top = tally.largest = tally.has_nan = tally.sank = 0;
}

// Calls visit(value, position) on the cells of the box at `own`. Each block scans rows, and blockIdx.y
// picks the stretch of a row.
template <class Visit> __device__ __forceinline__ void scan(const ScanArgs& args, const real* __restrict__ own, Visit visit) {
    const long long lines = args.size[0] * args.size[1], stride = (long long)gridDim.y * blockDim.x;
    for (long long line = blockIdx.x; line < lines; line += gridDim.x) {
        const real* cells = own + line / args.size[1] * args.strides[0] + line % args.size[1] * args.strides[1];
#pragma unroll 4
        for (long long k = (long long)blockIdx.y * blockDim.x + threadIdx.x; k < args.size[2]; k += stride)
            visit(cells[k], line * args.size[2] + k);
    }
}

// Lowers the result to the first position, in storage order, of a value that is NaN or infinite.
extern "C" __global__ void find_non_finite(const __grid_constant__ ScanArgs args, const real* __restrict__ own) {
    unsigned long long found = ~0ull;
    scan(args, own, [&](real value, long long position) {
        if (value - value != 0 && found == ~0ull) found = position;
    });
    if (found != ~0ull) atomicMin(args.result, found);
}

// Raises the result to the bits of the largest absolute value, as a double.
extern "C" __global__ void find_largest(const __grid_constant__ ScanArgs args, const real* __restrict__ own) {
    real largest = 0;
    scan(args, own, [&](real value, long long) { largest = fmax(largest, fabs(value)); });
    for (int lanes = 16; lanes; lanes /= 2) largest = fmax(largest, __shfl_down_sync(~0u, largest, lanes));
    if (threadIdx.x % 32 == 0) atomicMax(args.result, (unsigned long long)__double_as_longlong(largest));
}
