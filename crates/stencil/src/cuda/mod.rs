//! IR to CUDA source.
//!
//! [`model`] picks a [`Tile`]. A lone stage can be the kernel of `single`. Several, or the `parts` of
//! one, are the kernel of `fused`, which `pipeline` schedules and `levels` writes. [`reduce`] and
//! [`steer`] serve reductions, and [`formula`] the start. The fixed parts are the `.cu` files, and
//! [`args`] has the structs that the host passes to them.

pub mod args;
mod boundary;
mod compact;
pub mod formula;
mod fused;
mod layout;
mod levels;
mod math;
pub mod model;
mod params;
mod parts;
mod pipeline;
pub mod reduce;
mod single;
mod stage;
pub mod steer;
#[cfg(test)]
mod tests;
mod text;
mod tile;

pub use compact::Placement;
pub use tile::{Shape, Tile};

use crate::ir::{FieldId, Precision, Stage, reads};
use crate::program::{Program, Sweep};

/// What a kernel does in one trip through memory.
#[derive(Clone, Copy, Debug)]
pub struct Task {
    pub sweep: Sweep,
    /// Whether it measures the change in each of its steps.
    pub measured: bool,
    /// A reducer that it runs on the values that it leaves. See [`Program::reducer_after`].
    pub reducer: Option<usize>,
}

impl Task {
    /// The cells of a row that make one term of its norm.
    fn group(self, program: &Program) -> i64 {
        let measure = program.measure.filter(|_| self.measured);
        measure.map_or(1, |measure| measure.group)
    }

    /// The fewest cells of a row that a thread can take. In a fused kernel, two can share a term.
    fn least_cells(self, program: &Program, fused: bool) -> i64 {
        (self.group(program) >> u8::from(fused)).max(1)
    }
}

impl From<Sweep> for Task {
    fn from(sweep: Sweep) -> Self {
        Self {
            sweep,
            measured: false,
            reducer: None,
        }
    }
}

/// What a kernel is generated for.
#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    pub program: &'a Program,
    pub task: Task,
    pub tile: Tile,
    /// The cells between planes and between rows. As constants they cost no registers.
    pub strides: [i64; 2],
    /// One for each of [`Program::extents`].
    pub placements: &'a [Placement],
    /// Whether an axis of the block is too long for 32-bit coordinates.
    pub long_axes: bool,
}

/// An array that a sweep takes as an argument of its own, since `__restrict__` means nothing in a
/// struct.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Array {
    Profiles,
    /// From the pass's first step on.
    Clocks,
    /// The first own cell of the buffer that the pass reads,
    Input(FieldId),
    /// or of the one that it writes. For a field with an extent, both are the buffer's start.
    Output(FieldId),
}

impl Array {
    fn list(inputs: &[FieldId], outputs: &[FieldId]) -> Vec<Self> {
        let mut arrays = vec![Self::Profiles, Self::Clocks];
        arrays.extend(inputs.iter().copied().map(Self::Input));
        arrays.extend(outputs.iter().copied().map(Self::Output));
        arrays
    }
}

/// The source of a kernel named `sweep`, and how to launch it.
///
/// Its arguments are [`args::SweepArgs`], `params`, and the address of each of `arrays`.
#[derive(Clone, Debug)]
pub struct Kernel {
    pub source: String,
    /// The values that the source leaves open, as the kernel takes them.
    pub params: Vec<u64>,
    pub arrays: Vec<Array>,
    pub shape: Shape,
    /// Whether it adds sources itself. If not, the helper kernel must.
    pub adds_sources: bool,
    /// Likewise for probes.
    pub records_probes: bool,
}

/// Fails only on a tile that was chosen by hand.
pub fn generate(request: &Request) -> Result<Kernel, String> {
    let tile = request.tile;
    let threads = tile.width * tile.warps;
    if tile.cells as usize * request.program.precision.bytes() > 32
        || threads > 1024
        || threads % 32 != 0
    {
        return Err("a thread takes at most 32 bytes of a row, and a block whole warps of up to 1024 threads".into());
    }
    let least = request.task.least_cells(request.program, tile.fused);
    if tile.cells < least {
        return Err(format!(
            "this l2 norm needs a thread to take {least} cells of a row"
        ));
    }
    let mut kernel = match tile.fused {
        false => single::generate(request),
        true => fused::generate(request)
            .ok_or("the tile is too small for the sweep, or has other than 32 lanes")?,
    };
    kernel.source = math::link(kernel.source, &[request.program.precision]);
    Ok(kernel)
}

/// The source of the kernels `copy`, `inject`, `sample`, `collect`, `find_non_finite` and
/// `find_largest`.
pub fn helpers(program: &Program) -> String {
    let (real, bits) = match program.precision {
        Precision::F32 => ("float", "unsigned"),
        Precision::F64 => ("double", "unsigned long long"),
    };
    format!(
        "typedef {real} real;\ntypedef {bits} bits;\nconstexpr int FIELDS = {};\n\n{}\n{}\n{}",
        program.fields.len(),
        args::of_tallies(),
        args::of_helpers(),
        include_str!("helpers.cu")
    )
}

/// The fields that a stage reads, in order.
fn fields_read(stage: &Stage) -> Vec<FieldId> {
    let mut fields: Vec<_> = reads(&stage.ops).map(|(field, _)| field).collect();
    fields.sort_unstable();
    fields.dedup();
    fields
}
