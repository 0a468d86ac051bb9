//! The arguments of the kernels.

use super::layout::{CudaType, definition, shared_structs};
pub use super::layout::{Pointer, Real};
use crate::ir::reduce::{BINS, KEPT};

shared_structs! {
    fn of_tallies;

    /// A reduction so far, which is all zeros at first.
    struct Tally {
        /// The sum in each bin is `low + 2^32 * high`, where `high` has a sign.
        low: [u64; BINS],
        high: [u64; BINS],
        /// The highest bin that any term has reached.
        top: u64,
        /// The key of the largest term, in a sum only if that is infinite.
        largest: u64,
        has_nan: u64,
        /// Whether a sum has met minus infinity.
        sank: u64,
    }
}

shared_structs! {
    fn of_sweeps;

    /// One of the boxes that a launch stores, cut into tiles: one thread block for each.
    struct TiledBox {
        lo: [i64; 3],
        hi: [i64; 3],
        tiles: [i64; 3],
        /// The planes of a tile.
        chunk: i64,
        /// The rows of tiles in a band, if the kernel goes by bands.
        band: i64,
        first_block: i64,
    }

    /// Sources or probes, sorted by field and then by node.
    struct SparsePoints {
        /// Each point's offset from the start of the padded box.
        keys: Pointer<i64>,
        /// For each field and plane, and one plane more, the first point that is not before it.
        planes: Pointer<i32>,
        count: i64,
    }

    /// Coordinates are on the kernel's axes, and count from the block's first own cell.
    struct SweepArgs {
        /// An unused one has a `first_block` that no launch reaches.
        boxes: [TiledBox; 6],
        grid_lo: [i64; 3],
        grid_hi: [i64; 3],
        pad_lo: [i64; 3],
        pad_hi: [i64; 3],
        profile_stride: i64,
        /// How many of the kernel's steps, from the first on, change nothing and are not the pass's.
        idle_steps: i64,
        sources: SparsePoints,
        probes: SparsePoints,
        /// These three have a row for each step, from the first of the pass.
        amounts: Pointer<Real>,
        samples: Pointer<Real>,
        changes: Pointer<u64>,
        /// One for each reduction.
        tallies: Pointer<Tally>,
    }
}

shared_structs! {
    fn of_helpers;

    /// Where the cells of a box lie, counted from the start of a buffer.
    struct Strided {
        first: i64,
        strides: [i64; 3],
    }

    /// `to = a * from`, where `a` is 1 or -1.
    struct BoxCopy {
        field: i64,
        size: [i64; 3],
        from: Strided,
        to: Strided,
        a: i64,
    }

    /// How the cells of a field with `only` move from the block's layout to that of its own buffers.
    struct CompactField {
        /// The slot of each index along the axis, or -1. Null for any other field.
        slots: Pointer<Real>,
        axis: i64,
        /// The padded box in the two layouts.
        whole: Strided,
        compact: Strided,
    }

    struct CopyArgs {
        copies: Pointer<BoxCopy>,
        count: i64,
        /// Packed buffers. Null stands for the field of each copy.
        from: Pointer<Real>,
        to: Pointer<Real>,
    }

    /// A source or a probe.
    struct Point {
        field: i64,
        /// From the start of the field's buffer.
        offset: i64,
        node: [i64; 3],
    }

    struct InjectArgs {
        points: Pointer<Point>,
        count: i64,
        amounts: Pointer<Real>,
        /// Points outside this box are left out.
        lo: [i64; 3],
        hi: [i64; 3],
    }

    struct SampleArgs {
        points: Pointer<Point>,
        count: i64,
        samples: Pointer<Real>,
    }

    /// The part of a `Tally` that counts.
    struct KeptBins {
        low: [u64; KEPT],
        high: [u64; KEPT],
        top: u64,
        largest: u64,
        has_nan: u64,
        sank: u64,
    }

    struct CollectArgs {
        tallies: Pointer<Tally>,
        kept: Pointer<KeptBins>,
        count: i64,
    }

    struct ScanArgs {
        size: [i64; 3],
        /// The cells between planes and between rows.
        strides: [i64; 2],
        result: Pointer<u64>,
    }
}

shared_structs! {
    fn of_formulas;

    struct FormulaArgs {
        size: [i64; 3],
        /// The cells between planes and between rows.
        strides: [i64; 2],
        /// The profiles along each axis, and then the values that are the same at every node.
        tables: [Pointer<f64>; 4],
        /// A kernel uses one of these: the first own cell of the field that it fills, or the
        /// position that it lowers to that of the first value that is false.
        own: Pointer<Real>,
        first: Pointer<u64>,
    }
}

shared_structs! {
    fn of_reducers;

    struct SteerArgs {
        /// The step, and its place in the batch.
        step: f64,
        row: i64,
        landing: f64,
        /// The reducer that has just run, or -1.
        reducer: i64,
        /// Whether all is known that says if the step is to be taken.
        decides: i64,
        tallies: Pointer<Tally>,
        /// These three are the step's rows of the batch's tables.
        results: Pointer<f64>,
        time: Pointer<f64>,
        clocks: Pointer<Real>,
    }
}

/// The bins of a solve's sums, which are wider than those of a reduction.
pub const SOLVE_BINS: usize = 53;

shared_structs! {
    fn of_solves;

    /// One of a solve's sums so far, which is all zeros at first.
    struct SolveTally {
        /// As in a `Tally`.
        low: [u64; SOLVE_BINS],
        high: [u64; SOLVE_BINS],
        top: u64,
    }

    /// The part of a `SolveTally` that counts: its top bin, and the one below.
    struct SolveSum {
        low: [u64; 2],
        high: [i64; 2],
        top: u64,
    }
}

/// The CUDA definitions for the kernels of a solve, whose source is the solver's.
pub fn solve_definitions() -> String {
    of_solves()
}
