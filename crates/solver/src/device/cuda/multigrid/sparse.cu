// The tasks on sparse rows, rounding for rounding as in `sparse.rs`. A thread has one row at a time.

template <class Visit> DEVICE void each_row(const Task& task, Share share, Visit visit) {
    const unsigned* starts = task.sparse.starts;
    for (long long row = task.lo[2] + share.first; row < task.hi[2]; row += share.step)
        visit(row, starts ? starts[row] : (unsigned)row, starts ? starts[row + 1] : (unsigned)row + 1);
}

// That of `x` in the column of an entry.
DEVICE float value_at(const Task& task, unsigned entry) {
    const int column = task.sparse.columns[entry];
    return column < 0 ? task.sparse.ghosts[~column] : task.x.cells()[column];
}

struct RowProduct {
    float own, product, diagonal;

    DEVICE RowProduct(const Task& task, long long row, unsigned first, unsigned past) {
        diagonal = task.sparse.masses[row];
        own = task.x.address ? task.x.cells()[row] : 0;
        product = diagonal * own;
        for (unsigned entry = first; entry < past; ++entry) {
            const float weight = task.sparse.weights[entry];
            if (task.x.address) product = fma(weight, own - value_at(task, entry), product);
            diagonal += weight;
        }
    }
};

DEVICE void gather(const Task& task, Share share) {
    each_row(task, share, [&](long long row, unsigned first, unsigned past) {
        float sum = -0.0f;
        for (unsigned entry = first; entry < past; ++entry) sum += value_at(task, entry);
        task.out.cells()[row] = sum;
    });
}

DEVICE void scatter(const Task& task, Share share) {
    each_row(task, share, [&](long long row, unsigned first, unsigned past) {
        const float value = task.x.cells()[row];
        for (unsigned entry = first; entry < past; ++entry) {
            const int column = task.sparse.columns[entry];
            if (column < 0) task.sparse.ghosts[~column] = value;
            else task.out.cells()[column] += value;
        }
    });
}

DEVICE void sparse_defect(const Task& task, Share share) {
    each_row(task, share, [&](long long row, unsigned first, unsigned past) {
        task.out.cells()[row] = task.rhs.cells()[row] - RowProduct(task, row, first, past).product;
    });
}

DEVICE void sweep(const Task& task, Share share) {
    const float a = task.numbers[0], b = task.numbers[1];
    each_row(task, share, [&](long long row, unsigned first, unsigned past) {
        const RowProduct at(task, row, first, past);
        const float rhs = task.rhs.cells()[row];
        if (first == past) task.out.cells()[row] = at.diagonal == 0 ? 0 : rhs / at.diagonal;
        else task.out.cells()[row] = fma(a / at.diagonal, fma(-b, at.product, rhs), b * at.own);
    });
}

extern "C" __global__ void __launch_bounds__(THREADS) Gather(ARGUMENTS) { BY_NODES(gather); }
extern "C" __global__ void __launch_bounds__(THREADS) Scatter(ARGUMENTS) { BY_NODES(scatter); }
extern "C" __global__ void __launch_bounds__(THREADS) SparseDefect(ARGUMENTS) { BY_NODES(sparse_defect); }
extern "C" __global__ void __launch_bounds__(THREADS) Sweep(ARGUMENTS) { BY_NODES(sweep); }

extern "C" __global__ void __launch_bounds__(LIST_THREADS) list(const word* tasks, long long count) {
    in_turn(tasks, count, [](const Task& task, Share share) {
        if (task.kind == Kind::Gather) gather(task, share);
        else if (task.kind == Kind::Scatter) scatter(task, share);
        else if (task.kind == Kind::Sweep) sweep(task, share);
        else sparse_defect(task, share);
    });
}
