//! The tables in which kernels add up reductions and the monitor's norms.

use anyhow::Result;
use bytemuck::{Zeroable, cast_slice_mut};
use gridloom_stencil::cuda::args::{CollectArgs, KeptBins, Tally};
use gridloom_stencil::ir::Norm;
use gridloom_stencil::ir::reduce::Partial;

use super::Cuda;
use super::driver::{Address, Allocation, Gpu};

/// Tallies, which are empty between uses, and room for what counts of them.
pub struct Tallies {
    all: Allocation,
    kept: Allocation,
}

impl Tallies {
    pub fn new(gpu: &Gpu, count: usize) -> Result<Self> {
        Ok(Self {
            all: gpu.allocate(count * size_of::<Tally>())?,
            kept: gpu.allocate(count * size_of::<KeptBins>())?,
        })
    }

    pub fn address(&self, tally: usize) -> Address {
        self.all.address + (tally * size_of::<Tally>()) as u64
    }

    /// What empties the first so many.
    pub fn collection(&self, count: usize) -> CollectArgs {
        assert!(count * size_of::<Tally>() <= self.all.bytes);
        CollectArgs {
            tallies: self.all.address.into(),
            kept: self.kept.address.into(),
            count: count as i64,
        }
    }
}

/// The monitor's table, with an entry for each step of a batch.
pub enum Changes {
    /// The bits of an f64.
    Largest(Allocation),
    Squares(Tallies),
}

impl Changes {
    pub fn new(gpu: &Gpu, norm: Option<Norm>, steps: usize) -> Result<Self> {
        Ok(match norm {
            Some(Norm::L2) => Self::Squares(Tallies::new(gpu, steps)?),
            Some(Norm::Max) => Self::Largest(gpu.allocate(steps * size_of::<f64>())?),
            None => Self::Largest(gpu.allocate(0)?),
        })
    }

    pub fn address(&self, step: usize) -> Address {
        match self {
            Self::Largest(table) => table.address + (step * size_of::<f64>()) as u64,
            Self::Squares(tallies) => tallies.address(step),
        }
    }
}

impl Cuda {
    /// Waits for the first so many of some tallies, once they have been collected.
    pub(super) fn fetch(&self, tallies: &Tallies, count: usize) -> Result<Vec<Partial>> {
        let mut kept = vec![KeptBins::zeroed(); count];
        (self.streams.interior).download(cast_slice_mut(&mut kept), &tallies.kept)?;
        Ok(kept.iter().map(Partial::from).collect())
    }

    /// Empties the entries of the batch's steps, and gives the first `wanted`.
    pub(super) fn take_changes(&mut self, wanted: usize) -> Result<Vec<Partial>> {
        if let Changes::Squares(tallies) = &self.changes {
            self.launch_collect(tallies.collection(self.steps))?;
        }
        match &self.changes {
            Changes::Squares(tallies) => self.fetch(tallies, wanted),
            Changes::Largest(table) => {
                let (stream, mut sizes) = (&self.streams.interior, vec![0.0; wanted]);
                stream.download(cast_slice_mut(&mut sizes), table)?;
                stream.upload(table, &vec![0; self.steps * size_of::<f64>()])?;
                let partial = |largest: f64| Partial {
                    largest,
                    has_nan: largest.is_nan(),
                    ..Partial::EMPTY
                };
                Ok(sizes.into_iter().map(partial).collect())
            }
        }
    }
}
