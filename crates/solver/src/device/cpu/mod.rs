//! The CPU device.
//!
//! Each stage is compiled to one or more loops over a plane ([`code`]). A pass cuts the block into tiles
//! that fit a core's cache ([`tiling`]), and each thread walks through its tiles along axis 0
//! ([`wavefront`]). The levels between a pass's input and its output live only in rings of a few
//! planes ([`pipeline`]), so that several steps cost one trip to memory.

mod code;
mod device;
mod fused;
mod ghosts;
mod multigrid;
mod pipeline;
mod pool;
mod prepared;
mod reduce;
mod reference;
mod scratch;
mod store;
mod tables;
#[cfg(test)]
mod tests;
mod tiling;
mod view;
mod wavefront;

use anyhow::Result;
use gridloom_simd::isa::Isa;
use gridloom_simd::real::Real;
use gridloom_stencil::ir::Precision;

use super::Device;
use crate::plan::{Block, Target};
use device::Cpu;
use fused::Fused;
use reference::Reference;
use store::Store;

/// A device with `threads` threads of its own, the caller's among them.
pub fn open(block: Block, threads: usize) -> Result<Box<dyn Device>> {
    open_with(block, threads, fused::Tuning::default())
}

fn open_with(block: Block, threads: usize, tuning: fused::Tuning) -> Result<Box<dyn Device>> {
    fn open<T: Real>(block: Block, mut fused: Fused<T>) -> Result<Box<dyn Device>> {
        let mut store = Store::new(block)?;
        fused.first_touch(&mut store);
        Ok(Box::new(Cpu::new(store, Box::new(fused))))
    }
    match block.program.precision {
        Precision::F32 => open::<f32>(block.clone(), Fused::new(&block, threads, tuning)?),
        Precision::F64 => open::<f64>(block.clone(), Fused::new(&block, threads, tuning)?),
    }
}

/// A device that evaluates the IR one node at a time, and runs only sweeps of a single stage.
pub fn reference(block: Block) -> Result<Box<dyn Device>> {
    Ok(match block.program.precision {
        Precision::F32 => Box::new(Cpu::<f32>::new(
            Store::new(block)?,
            Box::new(Reference::new()),
        )),
        Precision::F64 => Box::new(Cpu::<f64>::new(
            Store::new(block)?,
            Box::new(Reference::new()),
        )),
    })
}

/// What a plan for CPUs is made by.
pub const TARGET: Target = Target::Cpu {
    best_depth: tiling::best_depth,
    best_cut: tiling::best_cut,
};

/// The vector instructions that [`open`] uses here, such as "AVX-512".
pub fn describe() -> String {
    Isa::fastest().name().to_owned()
}
