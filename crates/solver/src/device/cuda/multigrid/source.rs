//! The source of the kernels, which depends on no more of a problem than its axes and its precision.

use gridloom_stencil::cuda::args::solve_definitions;
use gridloom_stencil::ir::Precision;
use gridloom_stencil::program::Program;

use crate::device::multigrid::links::LINKS;
use crate::device::multigrid::{Kind, SUMS, Task};

pub const THREADS: i64 = 128;
pub const LIST_THREADS: i64 = 256;

/// The kernels are in three modules, since most solves need only the first, and compiling takes seconds.
#[derive(Clone, Copy, PartialEq)]
pub enum Set {
    Plain,
    Linked,
    Sparse,
}

impl Set {
    pub const ALL: [Self; 3] = [Self::Plain, Self::Linked, Self::Sparse];

    pub fn of(kind: Kind) -> Self {
        let found = Self::ALL
            .into_iter()
            .find(|set| set.kinds().contains(&kind));
        found.expect("each kind is in a set")
    }

    /// Each has a kernel of its name.
    pub fn kinds(self) -> &'static [Kind] {
        use Kind::*;
        match self {
            Self::Plain => &[
                Copy, Wrap, Start, Smooth, Prolong, Restrict, Direct, Advance, Residual, Combine,
                Correct, Shift, Total, Term, Mirror, Invert, Isolate, Diffuse, Coarsen, Strengths,
                Survey, Looseness, Compare, Jumps,
            ],
            Self::Linked => &[
                Relax,
                InvertLinks,
                Colour,
                Link,
                LinkBack,
                Upwind,
                Influence,
                Defect,
                Interpolate,
                Distribute,
                BondLooseness,
                Diagonal,
                Ground,
                Prune,
                Noise,
            ],
            Self::Sparse => &[Gather, Scatter, SparseDefect, Sweep],
        }
    }
}

/// None if the program solves nothing.
pub fn source(program: &Program, set: Set) -> Option<String> {
    let real = match program.precision {
        Precision::F32 => "float",
        Precision::F64 => "double",
    };
    let kinds = (Set::ALL.into_iter().flat_map(Set::kinds))
        .map(|&kind| format!("{kind:?} = {}", kind as i32));
    let head = format!(
        "typedef {real} real;\n\
         constexpr int DIMENSIONS = {}, THREADS = {THREADS}, LIST_THREADS = {LIST_THREADS}, TASK_BYTES = {}, SUMS = {SUMS}, LINKS = {LINKS};\n\
         enum class Kind {{ {} }};\n",
        program.dimensions,
        size_of::<Task>(),
        Vec::from_iter(kinds).join(", ")
    );
    let parts = [
        head.as_str(),
        &solve_definitions(),
        include_str!("task.cu"),
        include_str!("sum.cu"),
        include_str!("stencil.cu"),
        include_str!("vectors.cu"),
        include_str!("assembly.cu"),
        include_str!("launch.cu"),
        match set {
            Set::Plain => concat!(include_str!("differences.cu"), include_str!("kernels.cu")),
            Set::Linked => concat!(
                include_str!("links.cu"),
                include_str!("interpolation.cu"),
                include_str!("skew.cu"),
                include_str!("linked_kernels.cu"),
            ),
            Set::Sparse => include_str!("sparse.cu"),
        },
    ];
    (!program.update.steering.solves.is_empty()).then(|| parts.join("\n"))
}
