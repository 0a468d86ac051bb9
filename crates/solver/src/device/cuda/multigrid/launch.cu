// How the threads of a launch share a task, or a list of small tasks.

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

#define ARGUMENTS const __grid_constant__ Task task, const __grid_constant__ Tiles tiles, SolveTally* tallies
#define BY_STRIPS(work, most_sums) by_strips<most_sums>(task, tiles, tallies, [&](const Strip& strip, Sum* sums) { work(task, strip, sums); })
#define BY_NODES(work) work(task, {(long long)blockIdx.x * THREADS + threadIdx.x, (long long)gridDim.x * THREADS})

// One thread block runs the tasks in turn, with a barrier where a launch would end. So the coarse
// levels of a cycle are one launch. Each task comes to shared memory while the one before it runs.
template <class Work> DEVICE void in_turn(const word* tasks, long long count, Work work) {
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
        else work(task, share);
        if (fetches) both[(number + 1) % 2 * WORDS + threadIdx.x] = next;
    }
}
