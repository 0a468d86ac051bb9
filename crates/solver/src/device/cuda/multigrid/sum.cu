// Sums that no order changes. `device/multigrid/sum.rs` says how.

constexpr int BITS = 40, OVERFLOW = sizeof(SolveTally::low) / sizeof(word) - 1;

// A thread may add up to 2^9 terms, so that the sum of its warp is exact.
struct Sum {
    int top = 1;
    double slices[2] = {};

    DEVICE void raise(int to) {
        if (to <= top) return;
        slices[1] = to == top + 1 ? slices[0] : 0, slices[0] = 0, top = to;
    }

    DEVICE void add(const Four<double>& terms) {
        int largest = 0;
        EACH(c) largest = most(largest, __double_as_longlong(terms.v[c]) >> 32 & 0x7fffffff);
        if ((largest >> 20) + 52 >= BITS * (top + 1)) raise(((largest >> 20) + 52) / BITS);
        const auto rounder = [](int bin) { return __longlong_as_double((word)((unsigned)(BITS * bin + 1) << 20 | 1 << 19) << 32); };
        const double high = rounder(top), low = rounder(top - 1);
        EACH(c) {
            const double slice = (terms.v[c] + high) - high;
            slices[0] += slice, slices[1] += ((terms.v[c] - slice) + low) - low;
        }
    }

    // Of the columns that the strip holds.
    template <class Term> DEVICE void add(const Strip& strip, Term term) {
        Four<double> terms;
        EACH(c) terms.v[c] = strip.holds(c) ? term(c) : 0.0;
        add(terms);
    }

    DEVICE void add_products(const Strip& strip, const Floats& a, const Floats& b) {
        add(strip, [&](int c) { return (double)a.v[c] * b.v[c]; });
    }

    DEVICE void hand_in(SolveTally& tally) {
        _Pragma("unroll 1") for (int lanes = 16; lanes; lanes /= 2) {
            Sum other;
            other.top = __shfl_down_sync(~0u, top, lanes);
            UNROLL for (int bin = 0; bin < 2; ++bin) other.slices[bin] = __shfl_down_sync(~0u, slices[bin], lanes);
            raise(other.top), other.raise(top);
            UNROLL for (int bin = 0; bin < 2; ++bin) slices[bin] += other.slices[bin];
        }
        if (threadIdx.x % 32) return;
        atomicMax(&tally.top, (word)top);
        UNROLL for (int bin = 0; bin < 2; ++bin) {
            if (top == OVERFLOW || slices[bin] == 0) continue;
            const long long units = (long long)scalbn(slices[bin], 1074 - BITS * (top - bin));
            atomicAdd(&tally.low[top - bin], (word)units & 0xffffffff);
            atomicAdd(&tally.high[top - bin], (word)(units >> 32));
        }
    }
};

// Gives the host each tally's top and the halves of its two bins, and clears it.
extern "C" __global__ void collect(SolveTally* tallies, SolveSum* results) {
    SolveTally& tally = tallies[blockIdx.x];
    if (threadIdx.x == 0) {
        const int top = most(tally.top, 1);
        SolveSum& result = results[blockIdx.x];
        result.top = top, tally.top = 0;
        UNROLL for (int bin = 0; bin < 2; ++bin) result.low[bin] = tally.low[top - bin], result.high[bin] = tally.high[top - bin];
    }
    __syncthreads();
    if (threadIdx.x <= OVERFLOW) tally.low[threadIdx.x] = tally.high[threadIdx.x] = 0;
}
