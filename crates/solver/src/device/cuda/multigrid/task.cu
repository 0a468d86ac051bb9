// The structs of `device/multigrid/task.rs`, which says what they mean, and the ways through their nodes.

#define DEVICE __device__ __forceinline__
#define UNROLL _Pragma("unroll")
#define EACH(c) UNROLL for (int c = 0; c < 4; ++c)
#define EACH_AXIS(axis) UNROLL for (int axis = 0; axis < 3; ++axis) if (has(axis))

typedef unsigned long long word;

extern __shared__ __align__(16) char shared[];

DEVICE constexpr bool has(int axis) { return axis == 2 || DIMENSIONS > axis + 1; }
DEVICE int least(int a, int b) { return a < b ? a : b; }
DEVICE int most(int a, int b) { return a > b ? a : b; }

struct Node {
    int at[3];

    DEVICE Node moved(int axis, int by) const {
        Node other = *this;
        other.at[axis] += by;
        return other;
    }

    DEVICE Node operator+(Node by) const { return {at[0] + by.at[0], at[1] + by.at[1], at[2] + by.at[2]}; }
};

struct Array {
    word address;
    int strides[2], pivot[2], skip[2];

    // For an array that skips nothing.
    DEVICE long long plain(Node node) const {
        return (long long)node.at[0] * strides[0] + ((long long)node.at[1] * strides[1] + node.at[2]);
    }

    DEVICE int place(int axis, int index) const { return index - least(most(index - pivot[axis], 0), skip[axis]); }
    DEVICE long long offset(Node node) const { return plain({place(0, node.at[0]), place(1, node.at[1]), node.at[2]}); }

    DEVICE bool stores(Node node) const {
        return (node.at[0] <= pivot[0] || node.at[0] > pivot[0] + skip[0]) && (node.at[1] <= pivot[1] || node.at[1] > pivot[1] + skip[1]);
    }

    DEVICE float* cells() const { return (float*)address; }
};

struct Matrix {
    Array inverse;
    float *mass, *weights[3][2];
    unsigned char* repeats;
    float* links[2][LINKS];

    DEVICE bool has_links() const { return links[0][LINKS - 1]; }
    DEVICE bool is_symmetric() const { return weights[2][1] == weights[2][0] + 1; }
};

struct Sparse {
    const unsigned* starts;
    const int* columns;
    const float *weights, *masses;
    float* ghosts;
};

struct Grid {
    int size[3], is_periodic[3], is_halved[3][2], is_coarsened[3];
    float last_width[3];

    DEVICE bool is_last(int index, int axis, int side) const { return index == side * (size[axis] - 1); }
    DEVICE bool is_wall(int index, int axis, int side) const { return !is_periodic[axis] && is_last(index, axis, side); }
    DEVICE int parent(int axis, int index) const { return (index + (index == size[axis] ? is_coarsened[axis] : 0)) >> is_coarsened[axis]; }
};

struct Task {
    Kind kind;
    int axis;
    long long sums;
    int lo[3], hi[3];
    Grid grid;
    double numbers[3];
    Array field, x, rhs, other, with, out;
    Matrix matrix, coarse;
    Sparse sparse;
};
static_assert(sizeof(Task) == TASK_BYTES, "as on the host");

// Four cells of a row, from a column that is a multiple of 4.
template <class T> struct alignas(16) Four {
    T v[4];
};
typedef Four<float> Floats;

// The compiler would split a plain copy into an access for each cell.
#ifdef __CUDA_ARCH__
DEVICE float load_one(const float* from) { return __ldca(from); }
DEVICE Floats load(const float* from) {
    const float4 all = __ldca((const float4*)from);
    return {all.x, all.y, all.z, all.w};
}
DEVICE Floats load_twice_each(const float* from) {
    const float2 both = __ldca((const float2*)from);
    return {both.x, both.x, both.y, both.y};
}
DEVICE Four<double> load(const double* from) {
    const double2 a = __ldca((const double2*)from), b = __ldca((const double2*)from + 1);
    return {a.x, a.y, b.x, b.y};
}
DEVICE void store(float* to, const Floats& f) {
    asm volatile("st.global.v4.f32 [%0], {%1, %2, %3, %4};" ::"l"(to), "f"(f.v[0]), "f"(f.v[1]), "f"(f.v[2]), "f"(f.v[3]));
}
DEVICE void store(double* to, const Four<double>& f) {
    asm volatile("st.global.v2.f64 [%0], {%1, %2};" ::"l"(to), "d"(f.v[0]), "d"(f.v[1]));
    asm volatile("st.global.v2.f64 [%0], {%1, %2};" ::"l"(to + 2), "d"(f.v[2]), "d"(f.v[3]));
}
DEVICE void prefetch(const void* address) { asm volatile("prefetch.global.L2 [%0];" ::"l"(address)); }
#else
DEVICE float load_one(const float* from) { return *from; }
DEVICE Floats load_twice_each(const float* from) { return {from[0], from[0], from[1], from[1]}; }
template <class T> DEVICE Four<T> load(const T* from) { return *(const Four<T>*)from; }
template <class T> DEVICE void store(T* to, const Four<T>& cells) { *(Four<T>*)to = cells; }
DEVICE void prefetch(const void*) {}
#endif

// A thread's part of a task: four columns of one row, through some planes. Some of the columns may
// lie outside the task. Those can be read in the solver's own arrays, and nowhere written.
struct Strip {
    Node first;
    int past;
    // A bit for each column that is the task's.
    int inside;

    DEVICE Strip(const Task& task, Node first, int planes) : first(first), past(least(first.at[0] + planes, task.hi[0])), inside(0) {
        EACH(c) inside |= (first.at[2] + c >= task.lo[2] && first.at[2] + c < task.hi[2]) << c;
    }

    DEVICE bool holds(int c) const { return inside >> c & 1; }

    // A field's rows are aligned from its block's first column, which may be any.
    template <class T> DEVICE bool is_whole(const T* cells) const { return inside == 15 && (word)cells % 16 == 0; }

    template <class T> DEVICE Four<T> get(const T* from) const {
        if (is_whole(from)) return load(from);
        Four<T> cells;
        EACH(c) cells.v[c] = holds(c) ? from[c] : 0;
        return cells;
    }

    template <class T> DEVICE void put(T* to, const Four<T>& cells, bool is_aligned = true) const {
        if (is_aligned ? inside == 15 : is_whole(to)) return store(to, cells);
        EACH(c) if (holds(c)) to[c] = cells.v[c];
    }
};

#define EACH_PLANE(node, strip) for (Node node = strip.first; node.at[0] < strip.past; ++node.at[0])

// The threads that share a task node by node.
struct Share {
    long long first, step;

    template <class Visit> DEVICE void each_node(const int* lo, const int* hi, Visit visit) const {
        const unsigned rows = hi[1] - lo[1], columns = hi[2] - lo[2];
        const long long cells = (long long)(hi[0] - lo[0]) * rows * columns;
        for (long long cell = first; cell < cells; cell += step) {
            const unsigned line = cell >> 32 ? cell / columns : (unsigned)cell / columns, plane = line / rows;
            visit(Node{lo[0] + (int)plane, lo[1] + (int)(line - plane * rows), lo[2] + (int)(cell - (long long)line * columns)});
        }
    }
};
