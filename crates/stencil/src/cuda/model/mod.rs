//! A model of the card, which times sweeps and picks their tiles with no trial runs.
//!
//! `tiles` lists the tiles worth weighing, `cost` times each, and `launch` cuts a launch into chunks
//! and bands.

mod cost;
mod launch;
mod tiles;

use serde::{Deserialize, Serialize};

use super::pipeline::Pipeline;
use super::{Task, Tile, fused, parts};
use crate::ir::Stage;
use crate::program::Program;
pub use launch::{band, chunk};

pub const MOST_DEPTH: usize = 16;

/// What differs enough between cards to change the choice, as the driver states it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Card {
    pub multiprocessors: i64,
    /// The most shared memory that a block can have.
    pub shared_bytes: usize,
    /// The peak rate of its memory, and its peak clock.
    pub bytes_a_second: f64,
    pub hertz: f64,
    /// How many operations in f32 it does in the time of one in f64.
    pub f64_slowdown: f64,
}

impl Card {
    pub const H100: Self = Self {
        multiprocessors: 132,
        shared_bytes: 227 << 10,
        bytes_a_second: 3.352e12,
        hertz: 1.98e9,
        f64_slowdown: 2.0,
    };
}

#[derive(Clone, Copy, Debug)]
pub struct Estimate {
    pub tile: Tile,
    pub seconds: f64,
    /// Whether the kernel stays in registers and in the instruction cache.
    pub fits: bool,
}

/// A program on a block of some size on some card.
pub struct Model<'a> {
    program: &'a Program,
    parts: Vec<Vec<Stage>>,
    size: [i64; 3],
    card: Card,
}

impl<'a> Model<'a> {
    pub fn new(program: &'a Program, size: [i64; 3], card: Card) -> Self {
        Self {
            program,
            parts: parts::of_stages(program),
            size,
            card,
        }
    }

    /// Those that fit come first, and the fastest first among them. There are none if the sweep
    /// reaches further than any tile.
    pub fn estimates(&self, task: Task) -> Vec<Estimate> {
        let (program, sweep) = (self.program, task.sweep);
        let stages = (0..sweep.levels).map(|level| program.stage_at(sweep, level));
        let can_share = stages.clone().any(|stage| self.parts[stage].len() > 1);
        let rotates = program
            .written(sweep)
            .iter()
            .any(|&f| program.is_rotated(f));
        let mut all = vec![];
        if sweep.levels == 1 {
            all.push(self.single(task));
        } else {
            all.extend(self.fused(task, false));
        }
        if can_share && !rotates {
            all.extend(self.fused(task, true));
        }
        all.sort_by(|a, b| b.fits.cmp(&a.fits).then(a.seconds.total_cmp(&b.seconds)));
        all
    }

    fn single(&self, task: Task) -> Estimate {
        Estimate {
            tile: tiles::single(self.program, task, self.size),
            seconds: cost::single(self.program, task, self.size, self.card),
            fits: true,
        }
    }

    fn fused(&self, task: Task, shares: bool) -> Vec<Estimate> {
        let weigh = |family: Vec<Tile>| {
            let flattened = family[0].flat.then(|| fused::flatten(self.program));
            let program = flattened.as_ref().unwrap_or(self.program);
            let pipeline = Pipeline::new(program, &self.parts, task, family[0]);
            let size = family[0].view(self.size);
            let assess = |tile| cost::fused(program, &pipeline, tile, size, self.card);
            let is_wide = |tile: &Tile| tile.cells >= task.least_cells(program, true);
            Vec::from_iter(family.into_iter().filter(is_wide).filter_map(assess))
        };
        let [first, second] = tiles::fused(self.program, &self.parts, task, shares);
        let mut all = Vec::from_iter(first.into_iter().flat_map(weigh));
        if !all.iter().any(|estimate| estimate.fits) {
            all.extend(second.into_iter().flat_map(weigh));
        }
        all
    }
}
