//! From a problem to its blocks, schedule and halos. All of it is pure, so `check` shows the plan
//! that a run will use.
//!
//! One rank makes the [`Decision`]. From that, each rank derives the same [`Plan`].

mod block;
mod box_copy;
mod buffers;
mod candidates;
mod choices;
mod coarsening;
mod compact;
pub mod coupling;
mod domain;
mod fusion;
pub mod halo;
mod iterated;
mod links;
mod obstacles;
mod on_gpu;
mod partition;
mod program;
mod rim;
mod runs;
mod schedule;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use anyhow::Result;
use gridloom_formats::refuse;
use gridloom_stencil::ir::{Boundary, FieldId, Globals};
use gridloom_stencil::program::Program;
use gridloom_stencil::region::Region;
use serde::{Deserialize, Serialize};

use crate::problem::Problem;
pub use block::{Block, Layout};
pub use box_copy::BoxCopy;
pub use buffers::Buffers;
pub use candidates::Candidate;
pub use choices::{Choices, Target, TileSettings};
pub use coarsening::coarsenings;
pub use compact::Compact;
pub use domain::{Domain, Face, FieldHalo};
pub use fusion::Fusion;
pub use links::{Link, Links};
pub use partition::{BlockId, Partition};
pub use rim::Rim;
pub use schedule::{ExchangeId, Pass, Schedule, Steer, Work};

/// All that is chosen about a run, where a [`Plan`] only adds what follows from it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Decision {
    partition: Partition,
    fusion: Fusion,
    why_shallow: Option<String>,
    step_seconds: f64,
    schedule: Schedule,
}

impl Decision {
    pub fn new(problem: &Problem, choices: &Choices) -> Result<Self> {
        Self::chosen_by(problem, choices, candidates::choose)
    }

    pub fn chosen_by(
        problem: &Problem,
        choices: &Choices,
        choose: impl FnOnce(Vec<Candidate>) -> Candidate,
    ) -> Result<Self> {
        let (partition, candidates) = offer(problem, choices)?;
        Self::of(problem, choices, partition, &choose(candidates))
    }

    /// Those that are worth a trial, each with its candidate. The model's own is the first.
    pub fn best_few(problem: &Problem, choices: &Choices) -> Result<Vec<(Candidate, Self)>> {
        let (partition, all) = offer(problem, choices)?;
        let best = candidates::best_few(all);
        let decide = |candidate| {
            let decision = Self::of(problem, choices, partition.clone(), &candidate)?;
            Ok((candidate, decision))
        };
        best.into_iter().map(decide).collect()
    }

    fn of(
        problem: &Problem,
        choices: &Choices,
        partition: Partition,
        chosen: &Candidate,
    ) -> Result<Self> {
        let program = program::fused(problem, &chosen.fusion, choices.twin_halo.is_none());
        Ok(Self {
            schedule: Schedule::new(&program, chosen, partition.largest(), choices)?,
            partition,
            fusion: chosen.fusion.clone(),
            why_shallow: chosen.why_shallow.clone(),
            step_seconds: chosen.seconds,
        })
    }
}

/// The blocks, and the ways to run them.
fn offer(problem: &Problem, choices: &Choices) -> Result<(Partition, Vec<Candidate>)> {
    if choices.coupled && !problem.iterated.is_empty() {
        refuse!(
            "{} is coupled to another component, and so can have no `solve` or `repeat`",
            problem.name
        );
    }
    let (grid, reads) = (&problem.grid, Vec::from_iter(problem.stage_reads()));
    let radius = domain::reach_of(&reads, |_| true).radius();
    let split = match &choices.split {
        Some(given) => partition::given_split(grid, choices.ranks, given)?,
        None => partition::best_split(grid.size, choices.ranks, radius)?,
    };
    let partition = Partition::new(grid.size, split, &choices.shares)?;
    let all = candidates::candidates(problem, &partition, choices);
    Ok(match (&choices.links, &choices.target) {
        (Some(links), Target::Gpu { .. }) => links.weigh(problem, choices, radius, partition, all),
        _ => (partition, all),
    })
}

#[derive(Clone, Debug)]
pub struct Plan {
    pub program: Arc<Program>,
    pub domain: Domain,
    pub schedule: Schedule,
    /// Why the depth is 1, or less than was asked for.
    pub why_shallow: Option<String>,
    /// What a step takes by the model, in a plan for GPUs.
    pub step_seconds: f64,
    /// Whether the run goes on past the steps at which it may end, and returns to a saved state.
    pub rolls_back: bool,
    /// See [`halo::fixed_ghosts`].
    pub wraps_corners: bool,
}

impl Plan {
    pub fn new(problem: &Problem, choices: &Choices, decision: Decision) -> Self {
        let Decision {
            partition,
            fusion,
            why_shallow,
            step_seconds,
            schedule,
        } = decision;
        let program = program::fused(problem, &fusion, choices.twin_halo.is_none());
        let reads = Vec::from_iter(problem.reads());

        // Stopping to look costs a CPU only a broken pass, but a GPU the time to drain its queue.
        let (depth, cells) = (
            fusion.depth() as u64,
            Region::of_size(partition.largest()).cells(),
        );
        let too_often = |every: u64| match choices.target {
            Target::Gpu { .. } => every < 4 * depth || every as f64 * (cells as f64) < 2e9,
            Target::Cpu { .. } => every < depth,
        };
        let stops = problem.monitor().filter(|_| problem.until().is_some());
        let sweeps = fusion.sweeps(&program, fusion.depth());
        Self {
            rolls_back: !choices.coupled && stops.is_some_and(|monitor| too_often(monitor.every)),
            wraps_corners: obstacles::unwrapped_corner(&program, &problem.grid, &reads).is_none(),
            domain: Domain::new(problem, &program, &sweeps, partition, choices),
            program: Arc::new(program),
            schedule,
            why_shallow,
            step_seconds,
        }
    }

    pub fn layout(&self, own: Region) -> Layout {
        Layout::new(own, self.domain.halo, self.program.precision.bytes())
    }

    /// Whether nodes past the faces of an axis are images that a pass advances.
    pub fn is_periodic(&self, axis: usize) -> bool {
        self.program
            .fields
            .iter()
            .all(|field| field.boundaries[axis][0] == Boundary::Periodic)
    }

    /// What a device needs to know to advance the cells of `own`.
    pub fn block(&self, own: Region) -> Block {
        let (layout, size) = (self.layout(own), self.domain.partition.size);
        let profiles = self.program.update.profiles.iter().map(|profile| {
            let axis = profile.axis;
            let indices = layout.padded.lo[axis]..layout.padded.hi[axis];
            let wrapped = indices.map(|index| {
                if self.is_periodic(axis) {
                    index.rem_euclid(size[axis])
                } else {
                    index
                }
            });
            wrapped
                .map(|index| {
                    self.program.precision.round(profile.formula.at(
                        [index; 3],
                        &Globals::START,
                        |_, _| 0.0,
                    ))
                })
                .collect()
        });
        Block {
            program: self.program.clone(),
            size,
            layout,
            profiles: profiles.collect(),
        }
    }

    /// The device memory that the cells of `own` take.
    pub fn bytes(&self, own: Region) -> u64 {
        let saved = if self.rolls_back {
            self.updated().len() * own.cells()
        } else {
            0
        };
        let buffers = self.layout(own).of_buffers(&self.program).into_iter();
        let cells = buffers.map(|own| own.layout.cells as u64).sum::<u64>() + saved as u64;
        let solves = iterated::bytes(&self.program, self.domain.partition.size, own);
        cells * self.program.precision.bytes() as u64 + solves
    }

    /// Whether its blocks cut through the terms of an l2 norm, being too thin not to.
    pub fn splits_octets(&self) -> bool {
        let has_octets = self.program.measure.is_some_and(|own| own.group > 1);
        has_octets && !self.domain.partition.has_room_for_octets()
    }

    /// The fields that change, and are kept from step to step.
    pub fn updated(&self) -> Vec<FieldId> {
        let program = &self.program;
        let changes = |field: &FieldId| {
            program.update.ever_changes(*field) && !program.scratch.contains(field)
        };
        Vec::from_iter((0..program.fields.len()).filter(changes))
    }
}
