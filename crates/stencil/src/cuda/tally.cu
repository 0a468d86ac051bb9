// Reductions and the monitor. A thread takes in its terms, a warp merges its threads, and one lane
// adds that to a Tally in memory. `ir/reduce.rs` says why no order changes a sum.

typedef unsigned long long word;
constexpr int KEPT = 4, LOWEST_BIT = 64;
constexpr word LOW = 0xffffffffull, SIGN = 1ull << 63;

// Keys sort as their values do, and 0 is below them all.
DEVICE word key_of(double value) {
    const word bits = __double_as_longlong(value);
    return bits & SIGN ? ~bits : bits | SIGN;
}

DEVICE double value_of(word key) { return __longlong_as_double(key & SIGN ? key ^ SIGN : ~key); }
DEVICE double infinity() { return __longlong_as_double(0x7ffull << 52); }
DEVICE double power_of_two(int exponent) { return __longlong_as_double((word)(exponent + 1023) << 52); }
DEVICE bool is_first_lane() { return (threadIdx.y * blockDim.x + threadIdx.x) % 32 == 0; }

struct Maximum {
    real largest = -(real)infinity();
    bool has_nan = false;

    DEVICE void add(real term) { largest = term > largest ? term : largest, has_nan |= term != term; }

    DEVICE void hand_in(Tally& tally) {
        UNROLL for (int lanes = 16; lanes; lanes /= 2) add(__shfl_down_sync(~0u, largest, lanes));
        if (is_first_lane()) atomicMax(&tally.largest, key_of(largest));
        if (has_nan) tally.has_nan = 1;
    }
};

struct Total {
    long long limbs[KEPT] = {};
    int top = KEPT - 1;
    bool has_nan = false, rose = false, sank = false;

    DEVICE void raise(int to) {
        ROLLED for (int by = to - top < KEPT ? to - top : KEPT; by > 0; --by) {
            UNROLL for (int bin = 0; bin < KEPT; ++bin) limbs[bin] = bin + 1 < KEPT ? limbs[bin + 1] : 0;
        }
        top = to > top ? to : top;
    }

    DEVICE void add(double term) {
        const word bits = __double_as_longlong(term);
        const int exponent = bits >> 52 & 0x7ff;
        if (exponent == 0x7ff) {
            has_nan |= term != term, rose |= term > 0, sank |= term < 0;
            return;
        }
        const word mantissa = (bits & ((1ull << 52) - 1)) | (word)(exponent > 0) << 52;
        const int lowest = (exponent > 0 ? exponent - 1 : 0) + LOWEST_BIT;
        if ((lowest + 52) / 32 > top) raise((lowest + 52) / 32);
        UNROLL for (int bin = 0; bin < KEPT; ++bin) {
            const int up = lowest - 32 * (top + 1 - KEPT + bin);
            const long long slice = (up >= 32 || up <= -64 ? 0 : up >= 0 ? mantissa << up : mantissa >> -up) & LOW;
            limbs[bin] += bits & SIGN ? -slice : slice;
        }
    }

    DEVICE void hand_in(Tally& tally) const;
};

// It is long, and a pass may end with one for each of its steps.
__device__ __noinline__ void hand_in_total(Total own, Tally& tally) {
    if (own.has_nan) tally.has_nan = 1;
    if (own.sank) tally.sank = 1;
    if (own.rose) atomicMax(&tally.largest, key_of(infinity()));
    int top = own.top;
    UNROLL for (int lanes = 16; lanes; lanes /= 2) {
        const int below = __shfl_down_sync(~0u, top, lanes), above = __shfl_up_sync(~0u, top, lanes);
        top = below > top ? below : top, top = above > top ? above : top;
    }
    own.raise(top);
    if (is_first_lane()) atomicMax(&tally.top, (word)top);
    UNROLL for (int bin = 0; bin < KEPT; ++bin) {
        long long limb = own.limbs[bin];
        UNROLL for (int lanes = 16; lanes; lanes /= 2) limb += __shfl_down_sync(~0u, limb, lanes);
        if (!is_first_lane() || limb == 0) continue;
        atomicAdd(&tally.low[top + 1 - KEPT + bin], limb & LOW);
        atomicAdd(&tally.high[top + 1 - KEPT + bin], (word)(limb >> 32));
    }
}

DEVICE void Total::hand_in(Tally& tally) const { hand_in_total(*this, tally); }

// What a step did to a vector of cells.
struct Change {
    Cells cells;
    bool counts;
};

// The monitor's norms. Each makes Terms of a vector of changes, and takes those in. `table` has a word or
// a Tally for each step.

// Sizes sort as their bits do, and NaN above them all.
struct MaxNorm {
    DEVICE static unsigned size_of(float value) { return __float_as_uint(value) & ~0u >> 1; }
    DEVICE static word size_of(double value) { return __double_as_longlong(value) & ~SIGN; }
    DEVICE static word widened(unsigned size) { return __double_as_longlong(__uint_as_float(size)); }
    DEVICE static word widened(word size) { return size; }

    typedef decltype(size_of(real())) Terms;
    Terms largest = 0;

    DEVICE void start(const word*, int) {}
    DEVICE bool holds(Terms) const { return true; }
    DEVICE void raise(Terms) {}
    DEVICE void add(Terms term) { largest = term > largest ? term : largest; }

    DEVICE static Terms terms(const Cells& changes) {
        MaxNorm of_vector;
        UNROLL for (int c = 0; c < V; ++c) of_vector.add(size_of(changes.v[c]));
        return of_vector.largest;
    }

    DEVICE void hand_in(word* table, int step) const {
        MaxNorm of_warp = *this;
        UNROLL for (int lanes = 16; lanes; lanes /= 2) of_warp.add(__shfl_down_sync(~0u, of_warp.largest, lanes));
        if (is_first_lane() && of_warp.largest) atomicMax(table + step, widened(of_warp.largest));
    }
};

// The Total of terms that are not negative, at a fifth of the cost. Each bin is a double that starts at 2^52
// of its units, so that adding a term and rounding down adds just the term's slice. That holds for 2^20 terms.
template <int GROUP> struct L2Norm {
    // Squares of f64 leave no room for that, and are scaled so that the top bin counts ones.
    static constexpr bool SCALED = sizeof(real) == 8;
    // No square needs a top outside these, and neither a scale nor a bin leaves the range of f64 within them.
    static constexpr int FIRST = SCALED ? KEPT : 26, LAST = SCALED ? 67 : 44, COUNT = V > GROUP ? V / GROUP : 1;
    struct Terms {
        double of[COUNT];
    };

    unsigned bound;     // the upper half of the least term that is too large for the top bin
    double bins[KEPT];  // from the top down

    DEVICE explicit L2Norm(int top = FIRST) : bound(bound_of(top)) {
        UNROLL for (int bin = 0; bin < KEPT; ++bin) bins[bin] = empty(bin);
    }

    // What other blocks have reached saves raising the bins again.
    DEVICE void start(const word* table, int step) {
        const int reached = *(const volatile word*)&((const Tally*)table)[step].top;
        *this = L2Norm(reached > FIRST ? reached : FIRST);
    }

    // A bin's unit is 2^(32 * bin - LOWEST_BIT - 1074), and an exponent starts at bit 20 of the upper half.
    DEVICE static unsigned bound_of(int top) { return (32u * (top + 1) - LOWEST_BIT - 1074 + 1023) << 20; }
    DEVICE static double from_upper(unsigned half) { return __longlong_as_double((word)half << 32); }
    DEVICE static unsigned upper(double value) { return __double_as_longlong(value) >> 32; }

    DEVICE double empty(int bin) const { return SCALED ? power_of_two(52 - 32 * bin) : from_upper(bound + (20u - 32 * bin << 20)); }
    DEVICE double scaled(double term) const { return SCALED ? term * from_upper((2 * 1023 + 32u << 20) - bound) : term; }

    // A thread with half of a group goes on from the sum of the lane before it.
    DEVICE static Terms terms(const Cells& changes) {
        Terms all;
        UNROLL for (int c = 0; c < V; ++c) {
            const double change = changes.v[c];
            all.of[c / GROUP] = c % GROUP ? fma(change, change, all.of[c / GROUP]) : change * change;
        }
        if (V < GROUP) {
            all.of[0] = __shfl_up_sync(~0u, all.of[0], 1);
            UNROLL for (int c = 0; c < V; ++c) all.of[0] = fma((double)changes.v[c], (double)changes.v[c], all.of[0]);
        }
        return all;
    }

    DEVICE bool holds(const Terms& all) const {
        bool fit = true;
        UNROLL for (int k = 0; k < COUNT; ++k) fit &= upper(all.of[k]) < bound;
        return fit;
    }

    // One bin at a time, since this lies within the hot loop and must be short. NaN and infinity raise the
    // top to the last, and so stay in the top bin.
    DEVICE void raise(const Terms& all) {
        ROLLED while (!holds(all) && bound < bound_of(LAST)) {
            bound += 32 << 20;
            UNROLL for (int bin = KEPT - 1; bin > 0; --bin) bins[bin] = bins[bin - 1] * power_of_two(SCALED ? -32 : 0);
            bins[0] = empty(0);
        }
    }

    DEVICE void add(const Terms& all) {
        UNROLL for (int k = 0; k < COUNT; ++k) {
            double rest = scaled(all.of[k]);
            UNROLL for (int bin = 0; bin < KEPT; ++bin) {
                const double next = __dadd_rd(bins[bin], rest);
                rest += bins[bin] - next, bins[bin] = next;
            }
        }
    }

    DEVICE void hand_in(word* table, int step) const {
        Total total;
        total.top = FIRST + (bound - bound_of(FIRST)) / (32 << 20);
        total.has_nan = bins[0] != bins[0], total.rose = bins[0] == infinity();
        UNROLL for (int bin = 0; bin < KEPT; ++bin) total.limbs[KEPT - 1 - bin] = __double_as_longlong(bins[bin]) & ((1ull << 52) - 1);
        total.hand_in(((Tally*)table)[step]);
    }
};

// Gives COUNT norms their changes. One branch for all that is rare lets their arithmetic overlap.
template <int COUNT, class Norm, int ROWS> DEVICE void measure(Norm* norms, const Change (*changes)[ROWS], bool all_count) {
#define EACH_VECTOR UNROLL for (int step = 0; step < COUNT; ++step) UNROLL for (int h = 0; h < ROWS; ++h)
    typename Norm::Terms terms[COUNT][ROWS];
    bool is_usual = all_count;
    EACH_VECTOR terms[step][h] = Norm::terms(changes[step][h].cells), is_usual &= norms[step].holds(terms[step][h]);
    if (UNLIKELY(!is_usual)) {
        bool holds = true;
        EACH_VECTOR terms[step][h] = changes[step][h].counts ? terms[step][h] : typename Norm::Terms{}, holds &= norms[step].holds(terms[step][h]);
        if (UNLIKELY(!holds)) EACH_VECTOR norms[step].raise(terms[step][h]);
    }
    EACH_VECTOR norms[step].add(terms[step][h]);
}
