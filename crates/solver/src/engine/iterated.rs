//! Solves and repeats, and how many iterations they took.

use anyhow::Result;
use gridloom_formats::picture::number;
use gridloom_stencil::ir::{Globals, Precision, Scaling, Solve, Term};
use gridloom_stencil::region::Region;
use nvtx::LocalRange;

use super::{Cursor, Engine};
use crate::device::{LocalBlock, Stream, for_each_block};
use crate::multigrid::{Solver, Stages};
use crate::plan::{ExchangeId, Pass, Work};

/// What one solve or repeat of the file has done in this process.
#[derive(Clone, Copy, Debug, Default)]
pub struct Effort {
    pub calls: u64,
    pub iterations: u64,
    pub most_iterations: u64,
    pub confirming_iterations: u64,
    /// After the last call.
    pub residual: Option<f64>,
}

impl Effort {
    fn note(&mut self, iterations: u64, residual: Option<f64>) {
        self.calls += 1;
        self.iterations += iterations;
        self.most_iterations = self.most_iterations.max(iterations);
        self.residual = residual;
    }
}

/// The state of one of them.
#[derive(Default)]
pub struct Iteration {
    effort: Effort,
    solver: Solver,
    /// The operator that the solver has matrices of, and the bits of the values that it depends on.
    assembled: Option<(usize, Vec<u64>)>,
}

/// A solve's passes, in one step.
struct Passes<'a> {
    engine: &'a mut Engine,
    globals: Globals,
    terms: Pass,
    links: Pass,
    residual: Pass,
    exchange: ExchangeId,
}

impl Stages for Passes<'_> {
    fn blocks(&mut self) -> &mut [LocalBlock] {
        &mut self.engine.blocks
    }

    fn set_scaling(&mut self, scaling: Scaling) -> Result<()> {
        if std::mem::replace(&mut self.globals.scaling, scaling) == scaling {
            return Ok(());
        }
        (self.engine).set_step_tables(self.terms.step, &self.globals, false)
    }

    fn term(&mut self, term: Term, regions: &dyn Fn(Region) -> Vec<Region>) -> Result<()> {
        let pass = match term.is_for_diagonals() {
            true => self.links,
            false => self.terms,
        };
        let engine = &mut *self.engine;
        self.globals.term = term;
        engine.set_step_tables(pass.step, &self.globals, false)?;
        let regions = Vec::from_iter(engine.blocks.iter().map(|block| regions(block.layout.own)));
        for_each_block(&mut engine.blocks, regions, |block, regions| {
            block.device.begin_pass(pass)?;
            block.device.advance(pass, &regions, Stream::Interior)
        })
    }

    fn residual(&mut self, has_changed: bool) -> Result<()> {
        if has_changed {
            self.engine.perform(Work::Exchange(self.exchange))?;
            self.engine.perform(Work::Ghosts(self.exchange))?;
        }
        self.engine.perform(Work::Pass {
            pass: self.residual,
            exchange: None,
        })
    }
}

impl Engine {
    /// For each of the problem's solves and repeats.
    pub fn efforts(&self) -> impl Iterator<Item = Effort> {
        self.iterations.iter().map(|iteration| iteration.effort)
    }

    /// Notes that any field may have been set.
    pub(super) fn forget_matrices(&mut self) {
        (self.iterations.iter_mut()).for_each(|iteration| iteration.assembled = None);
    }

    /// None if the operator reads a field that changes.
    fn operator(&self, solve: &Solve, globals: &Globals) -> Option<(usize, Vec<u64>)> {
        let (operator, update) = (&solve.operator, &self.setup.plan.program.update);
        let values = (operator.globals.iter()).map(|&global| globals.get(global).to_bits());
        let values = values.chain(operator.uses_step.then_some(globals.step));
        let changes = operator
            .fields
            .iter()
            .any(|&field| update.ever_changes(field));
        (!changes).then(|| (operator.number, values.collect()))
    }

    /// The pass of the `terms` has just run. Afterwards the unknown's halos are up to date.
    pub(super) fn solve(
        &mut self,
        [terms, links, residual]: [Pass; 3],
        exchange: ExchangeId,
        globals: &Globals,
    ) -> Result<()> {
        let (_range, setup) = (LocalRange::new(c"solve"), self.setup());
        let solve = setup.problem.update.steering.solve_at(residual.sweep.first);
        let solve = solve.expect("the schedule follows the update");
        let (operator, mut own) = (
            self.operator(solve, globals),
            std::mem::take(&mut self.iterations[solve.entry]),
        );
        let is_new = operator.is_none() || operator != own.assembled.take();
        let mut passes = Passes {
            engine: self,
            globals: globals.clone(),
            terms,
            links,
            residual,
            exchange,
        };
        let outcome = (own.solver).solve(&mut passes, (&setup.plan, &setup.comm), solve, is_new);
        self.iterations[solve.entry] = own;
        let own = &mut self.iterations[solve.entry];
        match outcome? {
            Ok(solved) => {
                own.effort.note(solved.iterations, Some(solved.residual));
                own.effort.confirming_iterations += solved.confirming;
                own.assembled = operator;
                Ok(())
            }
            Err(failure) => {
                let unknown = setup.problem.iterated[solve.entry]
                    .unknown
                    .as_deref()
                    .unwrap_or_default();
                let what = format!("the solve for `{unknown}`");
                Err(self.give_up(solve.entry, &what, globals, failure.describe(unknown)))
            }
        }
    }

    /// Ends a round of one of the repeats, whose work is so `long`.
    pub(super) fn end_round(
        &mut self,
        which: usize,
        long: usize,
        cursor: &mut Cursor,
    ) -> Result<()> {
        let (setup, globals) = (self.setup(), &cursor.course.now);
        let repeat = &setup.problem.update.steering.repeats[which];
        cursor.rounds[which] += 1;
        let (rounds, until) = (cursor.rounds[which], repeat.until.as_ref());
        let residual = until.and_then(|until| Some(until.residual.as_ref()?.value(globals)));
        let holds = until.map(|until| until.condition.value(globals).abs() > 0.0);
        if holds.unwrap_or(rounds == repeat.rounds) {
            self.iterations[repeat.entry].effort.note(rounds, residual);
            cursor.rounds[which] = 0;
            return Ok(());
        }
        let is_lost = residual.is_some_and(f64::is_nan);
        if rounds < repeat.rounds && !is_lost {
            cursor.work.rewind(long);
            return Ok(());
        }
        let reached =
            residual.map(|value| format!(": the value that it tests is {}", number(value, 3)));
        let advice = match setup.plan.program.precision {
            _ if is_lost => "The stages may be unstable.",
            Precision::F32 => {
                "Raise `at_most` if it is still converging, or ask for less. Values in f32 have only 7 digits."
            }
            Precision::F64 => "Raise `at_most` if it is still converging, or ask for less.",
        };
        let why = format!(
            "has not met its `until` after {rounds} rounds{}\n{advice}",
            reached.unwrap_or_default()
        );
        Err(self.give_up(repeat.entry, "the repeat", globals, why))
    }

    /// An error of all ranks. The step is left half done.
    fn give_up(
        &mut self,
        entry: usize,
        what: &str,
        globals: &Globals,
        why: String,
    ) -> anyhow::Error {
        self.stale = true;
        self.set_step(globals.step, globals.time);
        let (problem, step) = (&self.setup.problem, globals.step);
        let place = &problem.iterated[entry].place;
        let message = format!("at step {step} of {}, {what} ({place}) {why}", problem.name);
        self.setup.job.error(message, false)
    }
}
