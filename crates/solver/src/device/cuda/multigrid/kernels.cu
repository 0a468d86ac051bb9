// The kernels of every solve: one for each kind of task, and one that runs a list of small tasks.

// The thread blocks that a multiprocessor is to have room for. With more, registers would spill.
constexpr int BLOCKS = 5, FEWER_BLOCKS = 4;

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
extern "C" __global__ void __launch_bounds__(THREADS) Diffuse(ARGUMENTS) { BY_NODES(diffuse); }
extern "C" __global__ void __launch_bounds__(THREADS) Coarsen(ARGUMENTS) { BY_NODES(coarsen); }
extern "C" __global__ void __launch_bounds__(THREADS) Strengths(ARGUMENTS) { BY_STRIPS(strengths, 4); }
extern "C" __global__ void __launch_bounds__(THREADS) Survey(ARGUMENTS) { BY_STRIPS(survey, 4); }
extern "C" __global__ void __launch_bounds__(THREADS) Looseness(ARGUMENTS) { BY_STRIPS(looseness, 3); }
extern "C" __global__ void __launch_bounds__(THREADS) Compare(ARGUMENTS) { BY_STRIPS(compare, 2); }
extern "C" __global__ void __launch_bounds__(THREADS) Jumps(ARGUMENTS) { BY_STRIPS(jumps, 1); }

extern "C" __global__ void __launch_bounds__(LIST_THREADS) list(const word* tasks, long long count) {
    in_turn(tasks, count, [](const Task& task, Share share) {
        const int planes = stride(task, 0), rows = stride(task, 1), lo[3] = {0, 0, task.lo[2] / 4};
        const int hi[3] = {(task.hi[0] - task.lo[0] + planes - 1) >> (planes - 1), (task.hi[1] - task.lo[1] + rows - 1) >> (rows - 1), (task.hi[2] + 3) / 4};
        share.each_node(lo, hi, [&](Node place) {
            const Strip strip(task, {task.lo[0] + place.at[0] * planes, task.lo[1] + place.at[1] * rows, 4 * place.at[2]}, planes);
            if (task.kind == Kind::Smooth) smooth(task, strip, nullptr);
            else if (task.kind == Kind::Start) start(task, strip, nullptr);
            else if (task.kind == Kind::Prolong) prolong(task, strip, nullptr);
            else restrict_residual(task, strip, nullptr);
        });
    });
}
