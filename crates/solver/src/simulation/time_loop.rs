//! The time loop: batches of steps, and what is looked at and written between them.

use std::time::Instant;

use anyhow::Result;
use gridloom_formats::picture::number;

use super::output::Output;
use super::pace::Pace;
use super::{Ending, Observer};
use crate::engine::{Engine, Record, Savepoint};
use crate::problem::{Measured, Monitors};
use crate::verify::Comparison;

/// Its methods are collective over the job.
pub struct TimeLoop {
    pace: Pace,
    /// The state at the start of the batch, if a batch may pass the step on which the run ends.
    savepoint: Option<Savepoint>,
    /// Whether any component of the job has an `until`.
    may_converge: bool,
    /// The step at which the fields were last seen to be finite.
    last_scan: u64,
    /// The monitor's last row.
    pub change: Option<(u64, f64)>,
    pub comparison: Option<Comparison>,
}

impl TimeLoop {
    pub fn new(engine: &mut Engine) -> Result<Self> {
        let setup = engine.setup();
        let savepoint = setup.plan.rolls_back.then(|| Savepoint::new(engine));
        Ok(Self {
            pace: Pace::new(engine),
            savepoint: savepoint.transpose()?,
            may_converge: setup.job.any(setup.problem.until().is_some()),
            last_scan: engine.step(),
            change: None,
            comparison: None,
        })
    }

    /// Notes that the caller has put the fields at another step.
    pub fn restart(&mut self, step: u64) {
        (self.last_scan, self.change) = (step, None);
    }

    /// Steps until `end` steps are done, or adaptive ones reach the problem's time. With an `output`,
    /// nothing that is not finite reaches it or is left at the end.
    pub fn run(
        &mut self,
        engine: &mut Engine,
        end: u64,
        mut output: Option<&mut Output>,
        observer: &mut dyn Observer,
    ) -> Result<Ending> {
        let setup = engine.setup();
        let job = &setup.job;
        let (steering, last_time) = (
            &setup.problem.update.steering,
            setup.problem.timing.last_landing(),
        );
        let goes_on =
            |engine: &Engine| engine.step() < end && !steering.has_landed(engine.time(), last_time);
        engine.refresh_if_stale()?;
        let mut ending = Ending::Finished;
        while goes_on(engine) && ending == Ending::Finished {
            let stop = next_stop(engine, output.as_deref(), engine.step()).min(end);
            let (record, converged) = self.batch(engine, stop)?;
            if let Some(dt) = record.bad_step.filter(|_| record.steps.is_empty()) {
                return Err(bad_step(engine, dt, output.as_deref()));
            }
            if record.steps.is_empty() {
                self.check_the_end(engine, output.as_deref())?;
                return Ok(Ending::Converged);
            }
            observer.on_batch(&record)?;
            if converged {
                ending = Ending::Converged;
            } else if job.any(observer.should_stop()) && goes_on(engine) {
                ending = Ending::Stopped;
            }

            let (step, last) = (engine.step(), converged || !goes_on(engine));
            let blown_up = self.change.is_some_and(|(_, change)| !change.is_finite());
            let mut scan = blown_up || self.pace.scan_is_due(step - self.last_scan);
            let mut checkpoint = false;
            if let Some(output) = &mut output {
                output.record(&record)?;
                output.after_steps(engine)?;
                let stopping = ending == Ending::Stopped;
                // A converged state is never saved: resumed, it would take further steps.
                checkpoint = !converged && job.any(stopping || output.checkpoint_is_due(step));
                scan |= last || checkpoint || output.snapshot_is_due(engine);
            }
            if let Some(comparison) = self.comparison.as_mut().filter(|_| checkpoint || last) {
                comparison.catch_up(engine)?;
            }
            if job.any(scan) {
                self.scan(engine, output.as_deref())?;
            }
            if let Some(output) = &mut output {
                output.snapshot(engine)?;
                if checkpoint {
                    output.checkpoint(engine, self.change)?;
                }
            }
        }
        // No step starts at the end, and so none has tested it there.
        if let Some(until) = setup
            .problem
            .update
            .steering
            .until
            .as_ref()
            .filter(|_| ending == Ending::Finished)
            && until.value(&engine.globals_for(until)?).abs() > 0.0
        {
            ending = Ending::Converged;
        }
        Ok(ending)
    }

    /// For a run whose `until` holds before the first step of a batch.
    fn check_the_end(&mut self, engine: &mut Engine, output: Option<&Output>) -> Result<()> {
        (self.comparison.iter_mut()).try_for_each(|comparison| comparison.catch_up(engine))?;
        output.map_or(Ok(()), |output| self.scan(engine, Some(output)))
    }

    fn advance(&mut self, engine: &mut Engine, steps: usize) -> Result<Record> {
        match &mut self.comparison {
            Some(comparison) => comparison.advance(engine, steps),
            None => engine.advance(steps),
        }
    }

    /// Runs one batch, which ends at `stop` or before. Also tells whether it has converged.
    fn batch(&mut self, engine: &mut Engine, stop: u64) -> Result<(Record, bool)> {
        let (first, compiling, started) = (engine.step(), engine.times().compiling, Instant::now());
        let wanted = (stop - first)
            .min(self.pace.steps())
            .min(engine.most_steps() as u64);
        let steps = engine.setup().job.all_min(wanted) as usize;
        if let Some(savepoint) = &mut self.savepoint {
            savepoint.save(engine)?;
        }
        let mut record = self.advance(engine, steps)?;
        let took = started.elapsed() - (engine.times().compiling - compiling);
        self.pace.observe(record.steps.clone().count().max(1), took);
        measure_afterwards(engine, &mut record)?;

        let taken = self.steps_to_converge(engine, &record);
        if let Some((savepoint, taken)) = self.savepoint.as_mut().zip(taken)
            && taken < record.steps.clone().count()
        {
            savepoint.restore(engine)?;
            engine.end_at(first + taken as u64);
            self.advance(engine, taken)?;
            record.truncate(taken as u64, engine.time());
        }
        self.change = record.changes.last().copied().or(self.change);
        let converged = taken.is_some() || record.until_holds;
        Ok((record, converged))
    }

    /// The steps of a batch up to the first at which every component that has an `until` meets it.
    fn steps_to_converge(&self, engine: &Engine, record: &Record) -> Option<usize> {
        if !self.may_converge {
            return None;
        }
        let setup = engine.setup();
        let mut objections =
            vec![f64::from(setup.problem.until().is_some()); record.steps.clone().count()];
        for &(step, change) in &record.changes {
            let row = [change]
                .into_iter()
                .chain(record.other_changes.iter().copied());
            if (setup.problem.monitors.as_ref()).is_some_and(|monitors| monitors.are_met(row)) {
                objections[(step - record.steps.start) as usize] = 0.0;
            }
        }
        setup.job.all_max(&mut objections);
        Some(
            objections
                .iter()
                .position(|&objections| objections == 0.0)?
                + 1,
        )
    }

    pub fn scan(&mut self, engine: &mut Engine, output: Option<&Output>) -> Result<()> {
        let setup = engine.setup();
        let (problem, job) = (&setup.problem, &setup.job);
        let found = engine.scan()?.map(|(field, node)| {
            let advice = output.and_then(|output| output.advice(engine.step()));
            format!(
                "`{}` of {} turned NaN or infinite: seen at step {}, at {}; it was finite at step {}\n\
                 The scheme may be unstable: try a smaller dt.{}",
                problem.fields[field].name,
                problem.name,
                engine.step(),
                problem.grid.describe(node),
                self.last_scan,
                advice.map(|advice| format!("\n{advice}")).unwrap_or_default(),
            )
        });
        self.last_scan = engine.step();
        (job.broadcast_first(found)).map_or(Ok(()), |message| Err(job.error(message, false)))
    }
}

/// Adds the row of the monitors that no pass measures, if the batch's last step is one of theirs.
fn measure_afterwards(engine: &mut Engine, record: &mut Record) -> Result<()> {
    let setup = engine.setup();
    if let Some(Monitors {
        every,
        measured: Measured::AfterSteps(formulas),
        ..
    }) = &setup.problem.monitors
        && let Some(step) = record
            .steps
            .clone()
            .next_back()
            .filter(|step| step.is_multiple_of(*every))
    {
        let globals = engine.observe_timed()?;
        record.other_changes = formulas
            .iter()
            .map(|change| change.value(&globals))
            .collect();
        record.changes.push((step, record.other_changes.remove(0)));
    }
    Ok(())
}

fn bad_step(engine: &Engine, dt: f64, output: Option<&Output>) -> anyhow::Error {
    let (setup, step) = (engine.setup(), engine.step());
    let cause = match dt {
        _ if dt.is_nan() => {
            "Look for the root of a negative number, or a field that has blown up; a smaller step may prevent either."
        }
        f64::INFINITY => {
            "Look for a division by a speed of 0, and bound the step, as in min(0.01, ...)."
        }
        ..=0.0 => "A step must be above 0. If a speed has grown without bound, try a smaller one.",
        _ => {
            "That is too small to move the time on. If a speed has grown without bound, try a smaller step."
        }
    };
    let advice = output
        .filter(|_| step > 0)
        .and_then(|output| output.advice(step));
    let message = format!(
        "`dt` of {} is {} at step {step}, t = {}\n{cause}{}",
        setup.problem.name,
        number(dt, 3),
        number(engine.time(), 6),
        advice
            .map(|advice| format!("\n{advice}"))
            .unwrap_or_default(),
    );
    setup.job.error(message, step == 0)
}

/// Compiles side by side the kernels that a run to `end` will most likely need.
pub fn compile_ahead(engine: &mut Engine, end: u64, output: &Output) -> Result<()> {
    let depth = engine.setup().plan.schedule.depth() as u64;
    let (mut batches, mut from) = (vec![], engine.step());
    for _ in 0..4 {
        let to = next_stop(engine, Some(output), from).min(end);
        let rest = (to - from) % depth;
        batches.push((from, (to - from - rest).min(64 * depth) as usize));
        batches.push((to - rest, rest as usize));
        from = to;
    }
    engine.prepare(batches)
}

/// The next count of steps done, past `step`, at which the host must look at the fields.
fn next_stop(engine: &Engine, output: Option<&Output>, step: u64) -> u64 {
    let setup = engine.setup();
    let stops = setup
        .problem
        .monitors
        .as_ref()
        .filter(|monitors| match monitors.measured {
            Measured::InPasses(_) => monitors.until().is_some() && !setup.plan.rolls_back,
            Measured::AfterSteps(_) => true,
        });
    let verdict = stops.map(|monitor| step.next_multiple_of(monitor.every) + 1);
    let write = output.and_then(|output| output.next_write(step));
    verdict.into_iter().chain(write).min().unwrap_or(u64::MAX)
}
