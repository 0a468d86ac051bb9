// The kernels: one for each kind of task, and one that runs a list of small tasks.

// How a launch cuts a task among its thread blocks.
struct Tiles {
    // The threads along a row, the tiles across and down a plane, and the planes of a tile.
    long long lanes, across, down, planes;
};

// The rows, or the planes, that one strip stands for.
DEVICE int stride(const Task& task, int axis) { return task.kind == Kind::Restrict ? 1 + task.grid.is_coarsened[axis] : 1; }

template <int MOST_SUMS, class Work> DEVICE void by_strips(const Task& task, const Tiles& tiles, SolveTally* tallies, Work work) {
    const unsigned lanes = tiles.lanes, across = tiles.across, down = tiles.down, line = blockIdx.x / across;
    const int planes = tiles.planes, row = line % down * (THREADS / lanes) + threadIdx.x / lanes, group = blockIdx.x % across * lanes + threadIdx.x % lanes;
    const Node first = {task.lo[0] + (int)(line / down) * planes, task.lo[1] + row * stride(task, 1), (task.lo[2] & ~3) + 4 * group};
    Sum sums[SUMS];
    if (first.at[1] < task.hi[1] && first.at[2] < task.hi[2]) work(Strip(task, first, planes), sums);
    UNROLL for (int which = 0; which < MOST_SUMS; ++which) if (which < task.sums) sums[which].hand_in(tallies[which]);
}

// The thread blocks that a multiprocessor is to have room for. With more, registers would spill.
constexpr int BLOCKS = 5, FEWER_BLOCKS = 4;

#define ARGUMENTS const __grid_constant__ Task task, const __grid_constant__ Tiles tiles, SolveTally* tallies
#define BY_STRIPS(work, most_sums) by_strips<most_sums>(task, tiles, tallies, [&](const Strip& strip, Sum* sums) { work(task, strip, sums); })
#define BY_NODES(work) work(task, {(long long)blockIdx.x * THREADS + threadIdx.x, (long long)gridDim.x * THREADS})

extern "C" __global__ void __launch_bounds__(THREADS) Copy(ARGUMENTS) { BY_NODES(copy); }
extern "C" __global__ void __launch_bounds__(THREADS) Wrap(ARGUMENTS) { BY_NODES(wrap); }
extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS) Start(ARGUMENTS) { BY_STRIPS(start, 0); }
extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS) Smooth(ARGUMENTS) { BY_STRIPS(smooth, 1); }
extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS) Prolong(ARGUMENTS) { BY_STRIPS(prolong, 0); }
extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS) Restrict(ARGUMENTS) { BY_STRIPS(restrict_residual, 0); }
extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS) Direct(ARGUMENTS) { BY_STRIPS(direct, 1); }
extern "C" __global__ void __launch_bounds__(THREADS, FEWER_BLOCKS) Advance(ARGUMENTS) { BY_STRIPS(advance, 1); }
extern "C" __global__ void __launch_bounds__(THREADS) Residual(ARGUMENTS) { BY_STRIPS(residual, 4); }
extern "C" __global__ void __launch_bounds__(THREADS) Combine(ARGUMENTS) { BY_STRIPS(combine, 4); }
extern "C" __global__ void __launch_bounds__(THREADS) Correct(ARGUMENTS) { BY_STRIPS(correct, 0); }
extern "C" __global__ void __launch_bounds__(THREADS) Shift(ARGUMENTS) { BY_STRIPS(shift, 0); }
extern "C" __global__ void __launch_bounds__(THREADS) Total(ARGUMENTS) { BY_STRIPS(total, 1); }
extern "C" __global__ void __launch_bounds__(THREADS) Term(ARGUMENTS) { BY_STRIPS(term, 2); }
extern "C" __global__ void __launch_bounds__(THREADS) Mirror(ARGUMENTS) { BY_STRIPS(mirror, 1); }
extern "C" __global__ void __launch_bounds__(THREADS) Invert(ARGUMENTS) { BY_STRIPS(invert, 0); }
extern "C" __global__ void __launch_bounds__(THREADS) Isolate(ARGUMENTS) { BY_NODES(isolate); }
extern "C" __global__ void __launch_bounds__(THREADS) Coarsen(ARGUMENTS) { BY_NODES(coarsen); }
extern "C" __global__ void __launch_bounds__(THREADS) Strengths(ARGUMENTS) { BY_STRIPS(strengths, 4); }
extern "C" __global__ void __launch_bounds__(THREADS) Survey(ARGUMENTS) { BY_STRIPS(survey, 4); }
extern "C" __global__ void __launch_bounds__(THREADS) Looseness(ARGUMENTS) { BY_STRIPS(looseness, 3); }
extern "C" __global__ void __launch_bounds__(THREADS) Relax(ARGUMENTS) { BY_NODES(relax); }
extern "C" __global__ void __launch_bounds__(THREADS) InvertLinks(ARGUMENTS) { BY_NODES(invert_links); }
extern "C" __global__ void __launch_bounds__(THREADS) Colour(ARGUMENTS) { BY_NODES(colour); }
extern "C" __global__ void __launch_bounds__(THREADS) Link(ARGUMENTS) { BY_NODES(set_links); }
extern "C" __global__ void __launch_bounds__(THREADS) Defect(ARGUMENTS) { BY_NODES(defect); }
extern "C" __global__ void __launch_bounds__(THREADS) Interpolate(ARGUMENTS) { BY_NODES(interpolate); }
extern "C" __global__ void __launch_bounds__(THREADS) Distribute(ARGUMENTS) { BY_NODES(distribute); }
extern "C" __global__ void __launch_bounds__(THREADS) Slack(ARGUMENTS) { BY_STRIPS(slack, 3); }

// One thread block runs the tasks in turn, with a barrier where a launch would end. So the coarse
// levels of a cycle are one launch. Each task comes to shared memory while the one before it runs.
extern "C" __global__ void __launch_bounds__(LIST_THREADS) list(const word* tasks, long long count) {
    constexpr int WORDS = sizeof(Task) / sizeof(word);
    word* const both = (word*)shared;
    if (threadIdx.x < WORDS) both[threadIdx.x] = tasks[threadIdx.x];
    for (int number = 0; number < count; ++number) {
        __syncthreads();
        const bool fetches = threadIdx.x < WORDS && number + 1 < count;
        const word next = fetches ? tasks[(number + 1) * WORDS + threadIdx.x] : 0;
        const Task& task = *(const Task*)(both + number % 2 * WORDS);
        const Share share = {threadIdx.x, LIST_THREADS};
        if (task.kind == Kind::Copy) copy(task, share);
        else if (task.kind == Kind::Wrap) wrap(task, share);
        else if (task.kind == Kind::Relax) relax(task, share);
        else if (task.kind == Kind::Colour) colour(task, share);
        else if (task.kind == Kind::Link) set_links(task, share);
        else if (task.kind == Kind::Defect) defect(task, share);
        else if (task.kind == Kind::Interpolate) interpolate(task, share);
        else if (task.kind == Kind::Distribute) distribute(task, share);
        else {
            const int planes = stride(task, 0), rows = stride(task, 1), lo[3] = {0, 0, task.lo[2] / 4};
            const int hi[3] = {(task.hi[0] - task.lo[0] + planes - 1) >> (planes - 1), (task.hi[1] - task.lo[1] + rows - 1) >> (rows - 1), (task.hi[2] + 3) / 4};
            share.each_node(lo, hi, [&](Node place) {
                const Strip strip(task, {task.lo[0] + place.at[0] * planes, task.lo[1] + place.at[1] * rows, 4 * place.at[2]}, planes);
                if (task.kind == Kind::Smooth) smooth(task, strip, nullptr);
                else if (task.kind == Kind::Start) start(task, strip, nullptr);
                else if (task.kind == Kind::Prolong) prolong(task, strip, nullptr);
                else restrict_residual(task, strip, nullptr);
            });
        }
        if (fetches) both[(number + 1) % 2 * WORDS + threadIdx.x] = next;
    }
}
