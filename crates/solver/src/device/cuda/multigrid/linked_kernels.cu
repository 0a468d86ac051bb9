// As `kernels.cu`, for levels that interpolate.

extern "C" __global__ void __launch_bounds__(THREADS) Relax(ARGUMENTS) { BY_NODES(relax); }
extern "C" __global__ void __launch_bounds__(THREADS) InvertLinks(ARGUMENTS) { BY_NODES(invert_links); }
extern "C" __global__ void __launch_bounds__(THREADS) Colour(ARGUMENTS) { BY_NODES(colour); }
extern "C" __global__ void __launch_bounds__(THREADS) Link(ARGUMENTS) { BY_NODES(set_links); }
extern "C" __global__ void __launch_bounds__(THREADS) LinkBack(ARGUMENTS) { BY_NODES(set_links_back); }
extern "C" __global__ void __launch_bounds__(THREADS) Upwind(ARGUMENTS) { BY_NODES(upwind); }
extern "C" __global__ void __launch_bounds__(THREADS) Influence(ARGUMENTS) { BY_NODES(influence); }
extern "C" __global__ void __launch_bounds__(THREADS) Defect(ARGUMENTS) { BY_NODES(defect); }
extern "C" __global__ void __launch_bounds__(THREADS) Interpolate(ARGUMENTS) { BY_NODES(interpolate); }
extern "C" __global__ void __launch_bounds__(THREADS) Distribute(ARGUMENTS) { BY_NODES(distribute); }
extern "C" __global__ void __launch_bounds__(THREADS) BondLooseness(ARGUMENTS) { BY_STRIPS(bond_looseness, 3); }
extern "C" __global__ void __launch_bounds__(THREADS) Diagonal(ARGUMENTS) { BY_NODES(diagonal); }
extern "C" __global__ void __launch_bounds__(THREADS) Ground(ARGUMENTS) { BY_NODES(ground); }
extern "C" __global__ void __launch_bounds__(THREADS) Prune(ARGUMENTS) { BY_NODES(prune); }
extern "C" __global__ void __launch_bounds__(THREADS) Noise(ARGUMENTS) { BY_STRIPS(noise, 2); }

extern "C" __global__ void __launch_bounds__(LIST_THREADS) list(const word* tasks, long long count) {
    in_turn(tasks, count, [](const Task& task, Share share) {
        if (task.kind == Kind::Relax) relax(task, share);
        else if (task.kind == Kind::Colour) colour(task, share);
        else if (task.kind == Kind::Link) set_links(task, share);
        else if (task.kind == Kind::Defect) defect(task, share);
        else if (task.kind == Kind::Interpolate) interpolate(task, share);
        else distribute(task, share);
    });
}
