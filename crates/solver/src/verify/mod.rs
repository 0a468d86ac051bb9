//! Verifying a run: a scalar twin advances beside the run, and the two are compared.
//!
//! Blame follows from the order of a comparison. Own cells come first: their inputs agreed last
//! time, so a difference is the kernel's. The twin then takes the run's own cells and exchanges
//! them its own way, so any difference left in a halo arose on the way there.

mod inspect;
mod options;
mod report;
#[cfg(test)]
mod tests;
mod twin;

use anyhow::Result;
use gridloom_stencil::program::Sweep;
use serde_json::{Value, json};

use crate::comm::host_name;
use crate::engine::{Engine, Record, Savepoint, start};
use crate::plan::halo::Occasion;
use crate::problem::Problem;
use inspect::{Pair, Part};
pub use options::CompareOptions;
use report::{Culprit, Report};

/// What is known about one of this rank's blocks.
struct Watched {
    name: String,
    surroundings: Vec<Part>,
    /// Whether its halos or ghosts were wrong at the last comparison.
    tainted: bool,
}

/// Its methods are collective over the job, unless they only read it.
pub struct Comparison {
    options: CompareOptions,
    problem: Problem,
    twin: Engine,
    blocks: Vec<Watched>,
    /// The twin at the start of the batch, if the run may go back to there.
    saved: Option<Savepoint>,
    /// The stages done at the last comparison, counted from the start of step 0, and the passes since.
    seen: u64,
    unseen_passes: u64,
    comparisons: u64,
    failures: u64,
}

impl Comparison {
    /// Starts from the state that the run is in, if there are `options`.
    pub fn new(options: Option<CompareOptions>, run: &mut Engine) -> Result<Option<Self>> {
        let setup = run.setup();
        let (job, shared) = (
            &setup.job,
            options.map(|options| (options.every, options.keep_going)),
        );
        // In a list, since `None` within `Some` would not survive the broadcast.
        if job.any(job.broadcast_first(Some([shared])) != Some([shared])) {
            let message = "give all ranks the same --compare, --compare-every and --keep-going";
            return Err(job.error(message.into(), true));
        }
        let Some(options) = options else {
            return Ok(None);
        };
        let mut twin = twin::build(&setup)?;
        twin.set_step(run.step(), run.time());
        let saved = setup.plan.rolls_back.then(|| Savepoint::new(&mut twin));
        let component = match setup.choices.coupled {
            true => format!(" of `{}`", setup.problem.name),
            false => String::new(),
        };
        let rank = format!("rank {}{component} ({})", job.rank(), host_name());
        let devices = setup.hardware.devices().iter().enumerate();
        let blocks = devices.map(|(slot, device)| Watched {
            name: format!("{rank}, device {slot} ({})", device.label),
            surroundings: inspect::surroundings(run, slot, Occasion::Everything),
            tainted: false,
        });
        let mut comparison = Self {
            options,
            problem: setup.problem.clone(),
            twin,
            blocks: blocks.collect(),
            saved: saved.transpose()?,
            seen: levels_done(run),
            unseen_passes: 0,
            comparisons: 0,
            failures: 0,
        };
        for slot in 0..run.blocks().len() {
            comparison.pair(run, slot).0.copy()?;
        }
        start::complete(&mut comparison.twin)?;
        comparison.compare(run, levels_done(run))?;
        let after_steps = Occasion::After(setup.plan.program.sweep(1));
        for (slot, block) in comparison.blocks.iter_mut().enumerate() {
            block.surroundings = inspect::surroundings(run, slot, after_steps);
        }
        Ok(Some(comparison))
    }

    /// Stands in for [`Engine::advance`].
    pub fn advance(&mut self, run: &mut Engine, steps: usize) -> Result<Record> {
        let (mut levels, every) = (levels_done(run), self.options.every);
        match &mut self.saved {
            Some(saved) if self.twin.step() == run.step() => saved.save(&mut self.twin)?,
            Some(saved) => {
                saved.restore(&mut self.twin)?;
                // The saved state may itself be some passes past a comparison.
                (self.seen, self.unseen_passes) = (self.seen.min(levels), u64::from(every > 1));
            }
            None => {}
        }
        // With a tolerance, the two may have taken steps of slightly different lengths.
        self.twin.set_step(run.step(), run.time());
        let (mut stages, mut passes) = (self.twin.begin_batch(steps)?, run.begin_batch(steps)?);
        let per_step = self.problem.update.stages.len() as u64;
        let program = run.setup().plan.program.clone();
        while let Some(sweep) = run.next_pass(&mut passes)? {
            let sweep = program.unmerged(sweep);
            for _ in 0..sweep.levels {
                self.twin.next_pass(&mut stages)?;
            }
            // Counted from the start of the step, since a repeat goes back.
            let step = (levels - u64::from(sweep.first > 0)) / per_step;
            levels = step * per_step + (sweep.first + sweep.levels) as u64;
            self.seen = self.seen.min(levels - 1);
            self.unseen_passes += 1;
            if every == 1 || (levels - self.seen) / per_step >= every {
                self.compare(run, levels)?;
            }
        }
        self.twin.end_batch(stages)?;
        run.end_batch(passes)
    }

    /// Compares whatever the run has done since the last comparison.
    pub fn catch_up(&mut self, run: &mut Engine) -> Result<()> {
        match self.unseen_passes {
            0 => Ok(()),
            _ => self.compare(run, levels_done(run)),
        }
    }

    fn pair<'a>(&'a mut self, run: &'a mut Engine, slot: usize) -> (Pair<'a>, &'a [Part]) {
        let pair = Pair {
            run: &mut run.blocks_mut()[slot],
            twin: &mut self.twin.blocks_mut()[slot],
            problem: &self.problem,
            options: &self.options,
            name: &self.blocks[slot].name,
        };
        (pair, &self.blocks[slot].surroundings)
    }

    /// Compares everything, when both have done `levels` stages.
    fn compare(&mut self, run: &mut Engine, levels: u64) -> Result<()> {
        let (program, mut findings) = (run.setup().plan.program.clone(), vec![]);
        // A NaN in a scratch field is a fault only if it reaches another.
        let is_judged =
            |field| program.update.ever_changes(field) && !program.scratch.contains(&field);
        let done = program.merged(Sweep {
            first: 0,
            levels: levels as usize % self.problem.update.stages.len(),
        });
        let is_live = |field| program.is_live(field, done.levels);
        for slot in 0..self.blocks.len() {
            let culprit = match (self.blocks[slot].tainted, self.unseen_passes) {
                (true, _) => Culprit::Reported,
                (false, ..=1) => Culprit::Kernel,
                (false, _) => Culprit::Unseen,
            };
            let (mut pair, _) = self.pair(run, slot);
            for field in (0..pair.problem.all_fields().count()).filter(|&field| is_live(field)) {
                let own = Part {
                    field,
                    regions: vec![pair.run.layout.own],
                    culprit: culprit.clone(),
                };
                findings.extend(pair.inspect(&own, is_judged(field))?);
            }
        }
        self.twin.refresh()?;
        for slot in 0..self.blocks.len() {
            let (before, (mut pair, surroundings)) = (findings.len(), self.pair(run, slot));
            for part in surroundings.iter().filter(|part| is_live(part.field)) {
                findings.extend(pair.inspect(part, false)?);
            }
            self.blocks[slot].tainted = findings.len() > before;
        }
        let levels = std::mem::replace(&mut self.seen, levels)..levels;
        self.unseen_passes = 0;
        self.comparisons += 1;
        let job = &run.setup().job;
        if !job.any(!findings.is_empty()) {
            return Ok(());
        }

        self.failures += 1;
        let report = Report {
            levels,
            stages: self.problem.update.stages.len() as u64,
            findings: job.all_gather(findings).concat(),
        };
        if !self.options.keep_going {
            return Err(job.error(report.to_string(), false));
        }
        if job.is_root() {
            log::error!("{report}");
        }
        Ok(())
    }

    /// For run.json.
    pub fn json(&self) -> Value {
        json!({
            "agree": self.failures == 0,
            "comparisons": self.comparisons,
            "failed": self.failures,
            "tolerance": self.options.tolerance,
        })
    }
}

fn levels_done(run: &Engine) -> u64 {
    run.step() * run.setup().problem.update.stages.len() as u64
}
