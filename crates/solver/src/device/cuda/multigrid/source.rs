//! The source of the kernels, which depends on no more of a problem than its axes and its precision.

use gridloom_stencil::cuda::args::solve_definitions;
use gridloom_stencil::ir::Precision;
use gridloom_stencil::program::Program;

use crate::device::multigrid::links::LINKS;
use crate::device::multigrid::{Kind, SUMS, Task};

pub const THREADS: i64 = 128;
pub const LIST_THREADS: i64 = 256;

/// Each has a kernel of its name.
pub const KINDS: [Kind; 29] = {
    use Kind::*;
    [
        Copy,
        Wrap,
        Start,
        Smooth,
        Prolong,
        Restrict,
        Direct,
        Advance,
        Residual,
        Combine,
        Correct,
        Shift,
        Total,
        Term,
        Mirror,
        Invert,
        Isolate,
        Coarsen,
        Strengths,
        Survey,
        Looseness,
        Relax,
        InvertLinks,
        Colour,
        Link,
        Defect,
        Interpolate,
        Distribute,
        Slack,
    ]
};

/// None if the program solves nothing.
pub fn source(program: &Program) -> Option<String> {
    let real = match program.precision {
        Precision::F32 => "float",
        Precision::F64 => "double",
    };
    let kinds = KINDS.map(|kind| format!("{kind:?} = {}", kind as i32));
    let head = format!(
        "typedef {real} real;\n\
         constexpr int DIMENSIONS = {}, THREADS = {THREADS}, LIST_THREADS = {LIST_THREADS}, TASK_BYTES = {}, SUMS = {SUMS}, LINKS = {LINKS};\n\
         enum class Kind {{ {} }};\n",
        program.dimensions,
        size_of::<Task>(),
        kinds.join(", ")
    );
    let parts = [
        &head,
        &solve_definitions(),
        include_str!("task.cu"),
        include_str!("sum.cu"),
        include_str!("stencil.cu"),
        include_str!("vectors.cu"),
        include_str!("assembly.cu"),
        include_str!("links.cu"),
        include_str!("interpolation.cu"),
        include_str!("kernels.cu"),
    ];
    (!program.update.steering.solves.is_empty()).then(|| parts.join("\n"))
}
