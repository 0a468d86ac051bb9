//! Gets the devices ready for the passes that are to come.

use std::time::Instant;

use anyhow::Result;
use nvtx::LocalRange;

use super::{Engine, batch};
use crate::device::LocalBlock;
use crate::plan::{Pass, Work};

impl Engine {
    /// Has the devices compile, side by side, what batches of so many steps from such a first need.
    pub fn prepare(&mut self, batches: impl IntoIterator<Item = (u64, usize)>) -> Result<()> {
        let known = self.prepared.len();
        for (first, steps) in batches {
            let measured = batch::measured(&self.setup, first, steps);
            let is_last = self.ends_run(first, steps);
            let work = self.setup.plan.schedule.batch_to(&measured, is_last);
            for pass in work.flat_map(Work::passes) {
                let pass = Pass { step: 0, ..pass };
                if !self.prepared.contains(&pass) {
                    self.prepared.push(pass);
                }
            }
        }
        if self.prepared.len() > known {
            let (started, _range) = (Instant::now(), LocalRange::new(c"compile"));
            let prepare = |block: &mut LocalBlock| block.device.prepare(&self.prepared[known..]);
            self.setup
                .comm
                .agree(self.blocks.iter_mut().try_for_each(prepare))?;
            for exchange in &mut self.exchanges {
                exchange.cut_rims(&self.blocks);
            }
            self.times.compiling += started.elapsed();
        }
        Ok(())
    }

    /// Notes that the run will end after so many steps in all, and not where its problem does.
    pub fn end_at(&mut self, step: u64) {
        self.last_step = step;
    }

    pub(super) fn ends_run(&self, first: u64, steps: usize) -> bool {
        first + steps as u64 == self.last_step
    }
}
