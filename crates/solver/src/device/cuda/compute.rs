//! Batches and passes on a GPU.

use anyhow::Result;
use gridloom_stencil::region::Region;
use rayon::prelude::*;

use super::Cuda;
use super::points::PointTable;
use super::sweeps::Compiled;
use super::tallies::Changes;
use crate::device::{Batch, BatchResults, Compute, Points, Stream};
use crate::plan::Pass;

/// What is left of a pass when all that does not shape its kernel is dropped.
fn kind(pass: &Pass) -> Pass {
    Pass {
        step: 0,
        is_remainder: false,
        ..*pass
    }
}

fn is_own(kernel: &Pass, pass: &Pass) -> bool {
    *kernel == kind(pass)
}

/// A kernel of more steps takes a remainder by idling through its first ones.
fn can_take(kernel: &Pass, pass: &Pass) -> bool {
    let is_deeper = kernel.sweep.levels > pass.sweep.levels && kernel.measured >= pass.measured;
    is_own(kernel, pass) || (pass.is_remainder && is_deeper)
}

impl Cuda {
    fn find_kernel(&self, pass: &Pass) -> Option<usize> {
        let first = |fits: fn(&Pass, &Pass) -> bool| {
            (self.kernels.iter()).position(|kernel| fits(&kernel.pass, pass))
        };
        first(is_own).or_else(|| first(can_take))
    }

    /// The kernel of a pass that lies within the open batch.
    fn kernel(&mut self, pass: Pass) -> Result<usize> {
        let steps = pass.sweep.levels.div_ceil(self.block.program.stages());
        assert!(
            pass.step + steps <= self.steps,
            "the pass lies past its batch"
        );
        match self.find_kernel(&pass) {
            Some(kernel) => Ok(kernel),
            None => self.prepare(&[pass]).map(|()| self.kernels.len() - 1),
        }
    }
}

impl Compute for Cuda {
    fn granule(&self) -> [i64; 3] {
        let deepest = self
            .kernels
            .iter()
            .max_by_key(|kernel| kernel.pass.sweep.levels);
        deepest.map_or([1; 3], |kernel| {
            let shape = &kernel.kernel.shape;
            let [rows, columns] = shape.stored;
            shape
                .tile
                .view([2 * shape.warm_up + shape.tile.chunk, rows, columns])
        })
    }

    fn set_points(&mut self, points: Points, steps: usize) -> Result<()> {
        self.streams.join()?;
        let (gpu, stream) = (self.toolchain.gpu, &self.streams.interior);
        stream.wait()?;
        (self.steps, self.most_steps) = (0, 0);
        self.sources = PointTable::new(&gpu, stream, &self.block, &points.sources, steps)?;
        self.probes = PointTable::new(&gpu, stream, &self.block, &points.probes, steps)?;
        self.clocks = gpu.allocate(
            steps * self.block.program.update.clocks.len() * self.cell_bytes() as usize,
        )?;
        let norm = self.block.program.measure.map(|measure| measure.norm);
        self.changes = Changes::new(&gpu, norm, steps)?;
        (self.reducers.iter_mut()).try_for_each(|reducers| reducers.make_room(&gpu, steps))?;
        self.most_steps = steps;
        Ok(())
    }

    fn prepare(&mut self, passes: &[Pass]) -> Result<()> {
        let mut missing: Vec<Pass> = vec![];
        for pass in passes {
            if self.find_kernel(pass).is_none() && !missing.iter().any(|own| can_take(own, pass)) {
                missing.push(kind(pass));
            }
        }
        let (toolchain, block) = (&*self.toolchain, &self.block);
        let compile = |&pass: &Pass| Compiled::new(toolchain, &block.program, &block.layout, pass);
        self.kernels.extend(
            missing
                .par_iter()
                .map(compile)
                .collect::<Result<Vec<_>>>()?,
        );
        Ok(())
    }

    fn begin_batch(&mut self, batch: &Batch) -> Result<()> {
        let (precision, stream) = (self.block.program.precision, &self.streams.interior);
        assert!(
            batch.steps <= self.most_steps,
            "there is no room for the batch"
        );
        self.steps = batch.steps;
        stream.upload(&self.clocks, &precision.encode(&batch.clocks))?;
        stream.upload(&self.sources.values, &precision.encode(&batch.amounts))?;
        self.measured_steps = batch.measured_steps();
        self.forget_terms()
    }

    fn begin_pass(&mut self, pass: Pass) -> Result<()> {
        let kernel = self.kernel(pass)?;
        if pass.sweep.first == 0
            && self.probes.count > 0
            && !self.kernels[kernel].kernel.records_probes
        {
            self.launch_sample(pass.step)?;
        }
        // What it measures unasked must be cleared too, and taking any step's change clears the batch's.
        self.measured_steps = (self.measured_steps).max(self.kernels[kernel].pass.measured.into());
        self.buffers.swap(&self.block.program, pass.sweep);
        self.expect_terms(pass.reducer)
    }

    fn advance(&mut self, pass: Pass, regions: &[Region], stream: Stream) -> Result<()> {
        let kernel = self.kernel(pass)?;
        self.launch_sweep(kernel, pass, regions, stream)?;
        let ends_step = pass.sweep.first + pass.sweep.levels >= self.block.program.stages();
        if ends_step && self.sources.count > 0 && !self.kernels[kernel].kernel.adds_sources {
            regions
                .iter()
                .try_for_each(|region| self.launch_inject(pass.step, region, stream))?;
        }
        Ok(())
    }

    fn end_batch(&mut self, results: &mut BatchResults) -> Result<()> {
        self.streams.join()?;
        results.changes = match self.measured_steps {
            0 => vec![],
            steps => self.take_changes(steps)?,
        };
        let mut samples = vec![0; self.steps * self.probes.count * self.cell_bytes() as usize];
        self.streams
            .interior
            .download(&mut samples, &self.probes.values)?;
        results.samples = self.block.program.precision.decode(&samples);
        Ok(())
    }
}
