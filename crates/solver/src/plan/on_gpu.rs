//! What passes and steps take on a GPU, by its model.

use gridloom_stencil::cuda::Task;
use gridloom_stencil::cuda::model::{self, Card, Model};
use gridloom_stencil::program::{Program, Sweep};

use super::Fusion;
use crate::problem::Problem;

/// What an exchange between GPUs costs even when it overlaps the computation.
const EXCHANGE_SECONDS: f64 = 40e-6;
/// A trial takes each fusion with so many tiles.
const TILES_TRIED: usize = 3;

pub struct OnGpu<'a> {
    program: &'a Program,
    model: Model<'a>,
    measured: bool,
    /// What the exchange after each pass takes.
    exchange: f64,
}

impl<'a> OnGpu<'a> {
    pub fn new(
        problem: &Problem,
        program: &'a Program,
        size: [i64; 3],
        card: Card,
        exchanges: bool,
    ) -> Self {
        Self {
            program,
            model: Model::new(program, size, card),
            measured: (problem.monitor()).is_some_and(|own| own.every < model::MOST_DEPTH as u64),
            exchange: if exchanges { EXCHANGE_SECONDS } else { 0.0 },
        }
    }

    /// What a pass takes with each of its best tiles, of those that fit.
    pub fn of_pass(&self, sweep: Sweep) -> Vec<f64> {
        let task = Task {
            sweep,
            measured: self.measured,
            reducer: self.program.reducer_after(sweep),
        };
        // Now and then a pass must measure, and an l2 norm rules out some tiles.
        let in_octets = self.program.measure.is_some_and(|own| own.group > 1);
        if in_octets
            && self
                .model
                .estimates(Task {
                    measured: true,
                    ..task
                })
                .is_empty()
        {
            return vec![];
        }
        let estimates = self.model.estimates(task).into_iter();
        let best = estimates.filter(|estimate| estimate.fits).take(TILES_TRIED);
        best.map(|own| own.seconds + self.exchange).collect()
    }

    /// The same for a step. It is empty if a pass does not fit.
    pub fn seconds(&self, fusion: &Fusion) -> Vec<f64> {
        let sweeps = fusion.sweeps(self.program, fusion.depth()).into_iter();
        let passes = Vec::from_iter(sweeps.map(|sweep| self.of_pass(sweep)));
        let of_step = |rank: usize| {
            let each = passes.iter().map(|own| own.get(rank).or(own.first()));
            Some(each.sum::<Option<f64>>()? / fusion.depth() as f64)
        };
        let ranks = passes.iter().map(Vec::len).max().unwrap_or(0);
        (0..ranks).map_while(of_step).collect()
    }
}
