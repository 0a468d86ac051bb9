//! The engine: a rank's blocks, which walk the plan's schedule in step with every other rank's.
//!
//! Unless its comment says otherwise, a method that changes the engine is collective.

mod agenda;
mod arrays;
mod batch;
mod blocks;
mod course;
mod evaluate;
mod field_copy;
mod formulas;
mod iterated;
mod pieces;
mod points;
mod prepare;
mod probes;
mod reductions;
mod regroup;
mod savepoint;
mod scans;
pub mod start;
mod steering;
mod views;

use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::Result;
use gridloom_stencil::ir::{FieldId, Globals};
use gridloom_stencil::program::Sweep;
use gridloom_stencil::region::Region;
use nvtx::LocalRange;

use crate::device::{LocalBlock, Stream, for_each_block};
use crate::exchange::{Exchange, Routing};
use crate::plan::{Domain, Pass, Schedule, Work};
use crate::problem::{Content, Probe, Source};
use crate::setup::Setup;
use agenda::Agenda;
pub use arrays::{ArraySink, ArraySource, Funnel, SLAB_CELLS};
pub use batch::Record;
use course::Course;
use evaluate::evaluate;
pub use field_copy::FieldCopy;
use iterated::Iteration;
use points::Points;
pub use regroup::writers;
pub use savepoint::Savepoint;

pub struct Engine {
    setup: Rc<Setup>,
    domains: Vec<Domain>,
    blocks: Vec<LocalBlock>,
    routing: Routing,
    /// One for each of the schedule's occasions.
    exchanges: Vec<Exchange>,
    points: Points,
    /// One for each of the problem's solves and repeats.
    iterations: Vec<Iteration>,
    /// The kinds of pass that the devices are ready for.
    prepared: Vec<Pass>,
    step: u64,
    /// The steps that will be done when the run ends, as far as that is known.
    last_step: u64,
    time: f64,
    /// The last step that adapted, and landed on no time.
    usual_dt: Option<f64>,
    /// Whether own cells were set since the halos were last brought up to date.
    stale: bool,
    times: Times,
}

/// Where this rank's time went.
#[derive(Clone, Copy, Debug, Default)]
pub struct Times {
    /// In batches of steps, and in scans for NaN.
    pub stepping: Duration,
    /// The part of that in which its devices stood idle, waiting for messages.
    pub waiting: Duration,
    pub compiling: Duration,
}

/// A batch under way.
pub struct Cursor {
    measured: Vec<bool>,
    course: Course,
    work: Agenda,
    /// The rounds that each repeat has done in its present call.
    rounds: Vec<u64>,
}

impl Engine {
    /// Allocates the blocks, which hold zeros, and their messages. Collective over the job.
    pub fn new(setup: Setup) -> Result<Self> {
        let (job, domains) = (&setup.job, setup.domains());
        let mut blocks = job.agree(blocks::allocate(&setup, &domains))?;
        let routing = setup.routing.clone();
        let exchange = |&occasion| Exchange::new(&mut blocks, &domains, job, occasion, &routing);
        let exchanges = setup
            .plan
            .schedule
            .occasions
            .iter()
            .map(exchange)
            .collect::<Result<_>>()?;
        Ok(Self {
            iterations: Vec::from_iter(setup.problem.iterated.iter().map(|_| Iteration::default())),
            last_step: setup.problem.steps(),
            setup: Rc::new(setup),
            domains,
            blocks,
            routing,
            exchanges,
            points: Points::default(),
            prepared: vec![],
            step: 0,
            time: 0.0,
            usual_dt: None,
            stale: true,
            times: Times::default(),
        })
    }

    pub fn setup(&self) -> Rc<Setup> {
        self.setup.clone()
    }

    /// Takes a setup that differs only in its tiles.
    pub fn retile(&mut self, setup: Setup) {
        self.setup = Rc::new(setup);
    }

    pub fn domains(&self) -> &[Domain] {
        &self.domains
    }

    pub fn blocks(&self) -> &[LocalBlock] {
        &self.blocks
    }

    /// Whoever writes to them calls [`Self::refresh`] afterwards.
    pub fn blocks_mut(&mut self) -> &mut [LocalBlock] {
        &mut self.blocks
    }

    pub fn routing(&self) -> &Routing {
        &self.routing
    }

    pub fn times(&self) -> Times {
        self.times
    }

    /// The steps done.
    pub fn step(&self) -> u64 {
        self.step
    }

    pub fn time(&self) -> f64 {
        self.time
    }

    /// The `time` counts only if steps adapt. Otherwise it follows from the step.
    pub fn set_step(&mut self, step: u64, time: f64) {
        self.step = step;
        self.time = self.setup.problem.timing.time_of(step).unwrap_or(time);
    }

    /// The most steps in a batch, or about as many as will reach the next time to land on.
    pub fn most_steps(&self) -> usize {
        let left = self.setup.problem.timing.landing(self.time) - self.time;
        let likely = self.usual_dt.map_or(f64::INFINITY, |dt| left / dt + 2.0);
        self.points.most_steps().min(likely as usize)
    }

    /// Runs a batch of steps, or fewer if it lands on a time or comes to a step that is not to be
    /// taken. The host looks at the devices only at its end, and for the reductions that steer.
    pub fn advance(&mut self, steps: usize) -> Result<Record> {
        let mut cursor = self.begin_batch(steps)?;
        self.timed(|engine| {
            if engine.autopilot().is_some() {
                engine.fly(&mut cursor)?;
            }
            while engine.next_work(&mut cursor)?.is_some() {}
            anyhow::Ok(())
        })?;
        self.end_batch(cursor)
    }

    /// With [`Self::next_pass`] and [`Self::end_batch`], it is [`Self::advance`] in slow motion.
    pub fn begin_batch(&mut self, steps: usize) -> Result<Cursor> {
        let setup = self.setup();
        let (update, mut course) = (
            &setup.problem.update,
            Course::new(&setup.problem, self.step, self.time),
        );
        let forecast = update
            .steering
            .has_feedback()
            .then(|| course.forecast(steps));
        if forecast.is_none() {
            self.timed(|_| course.follow(update, std::iter::repeat_n(&[][..], steps)));
        }
        let known = forecast.as_ref().unwrap_or(&course.taken);
        let measured = batch::measured(&setup, self.step, known.len());
        self.prepare([(self.step, known.len())])?;
        self.timed(|Self { blocks, points, .. }| {
            batch::begin(&setup, blocks, points, known, &measured)
        })?;
        let is_last = self.ends_run(self.step, measured.len());
        let work = Agenda::from_iter(setup.plan.schedule.batch_to(&measured, is_last));
        Ok(Cursor {
            measured,
            course,
            work,
            rounds: vec![0; update.steering.repeats.len()],
        })
    }

    /// Runs one pass with its exchange and its ghosts, and waits for it. `None` after the last.
    pub fn next_pass(&mut self, cursor: &mut Cursor) -> Result<Option<Sweep>> {
        self.timed(|engine| {
            let mut sweep = None;
            while let Some(work) = engine.next_work(cursor)? {
                match work {
                    Work::Pass { pass, .. } => sweep = Some(pass.sweep),
                    Work::Solve { passes, .. } => sweep = Some(passes[2].sweep),
                    Work::Exchange(_) | Work::Steer(_) | Work::Repeat { .. } => {}
                    Work::Ghosts(_) => break,
                }
            }
            (engine.blocks.iter_mut()).try_for_each(|block| block.device.wait(Stream::Interior))?;
            Ok(sweep)
        })
    }

    pub fn end_batch(
        &mut self,
        Cursor {
            measured, course, ..
        }: Cursor,
    ) -> Result<Record> {
        let _range = LocalRange::new(c"collect");
        let record = self.timed(
            |Self {
                 setup,
                 blocks,
                 points,
                 ..
             }| batch::end(setup, blocks, points, &course, &measured),
        )?;
        (self.step, self.time) = (record.steps.end, record.time);
        let whole = course
            .taken
            .iter()
            .rev()
            .nth(usize::from(record.time >= course.landing));
        let adapted = self.setup.problem.update.steering.dt.zip(whole);
        self.usual_dt = adapted
            .map(|(dt, globals)| globals.scalars[dt])
            .or(self.usual_dt);
        Ok(record)
    }

    fn perform(&mut self, work: Work) -> Result<()> {
        let (blocks, exchanges) = (&mut self.blocks[..], &mut self.exchanges);
        match work {
            Work::Pass {
                pass,
                exchange: Some(id),
            } if !exchanges[id].is_empty() => {
                self.times.waiting += exchanges[id].run(blocks, Some(pass))?;
            }
            // One launch for each block and no events, which is what small grids are bound by.
            Work::Pass { pass, .. } => {
                for_each_block(blocks, std::iter::repeat(()), |block, ()| {
                    block.device.begin_pass(pass)?;
                    block
                        .device
                        .advance(pass, &[block.layout.own], Stream::Interior)
                })?
            }
            Work::Exchange(id) if exchanges[id].is_empty() => {}
            Work::Exchange(id) => self.times.waiting += exchanges[id].run(blocks, None)?,
            Work::Ghosts(id) => exchanges[id].fill_ghosts(blocks)?,
            Work::Steer(_) | Work::Solve { .. } | Work::Repeat { .. } => {
                unreachable!("it needs the course of its batch")
            }
        }
        Ok(())
    }

    fn timed<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let started = Instant::now();
        let outcome = work(self);
        self.times.stepping += started.elapsed();
        outcome
    }

    /// Brings every halo and ghost of every field up to date. Collective over the job.
    pub fn refresh(&mut self) -> Result<()> {
        // This is no part of the time in steps, and so no part of the waiting within it.
        let times = self.times;
        Schedule::REFRESH
            .into_iter()
            .try_for_each(|work| self.perform(work))?;
        (self.times, self.stale) = (times, false);
        self.forget_matrices();
        self.points.refresh(&self.setup.plan, &mut self.blocks)
    }

    /// Does that if any field has been set since. Collective over the job.
    pub fn refresh_if_stale(&mut self) -> Result<()> {
        match self.setup.job.any(self.stale) {
            true => self.refresh(),
            false => Ok(()),
        }
    }

    /// Replaces the sources and probes. They may only be on fields that the problem had some on.
    pub fn set_points(&mut self, sources: Vec<Source>, probes: &[Probe]) -> Result<()> {
        self.points = Points::new(&self.setup, &mut self.blocks, sources, probes)?;
        Ok(())
    }

    /// A derived array that reads neighbours or scalars needs a [`Self::refresh`] first.
    pub fn export(&mut self, content: &Content, sink: &mut dyn ArraySink) -> Result<()> {
        let globals = self.globals_of(content)?;
        for slab in self.setup.problem.grid.region().slabs(SLAB_CELLS) {
            let parts = parts(&mut self.blocks, slab)
                .map(|(block, part)| Ok((part, values_of(block, content, part, &globals)?)));
            sink.put(slab, parts.collect::<Result<_>>()?)?;
        }
        Ok(())
    }

    fn globals_of(&mut self, content: &Content) -> Result<Globals> {
        (content.formula()).map_or(Ok(Globals::START), |formula| self.globals_for(formula))
    }

    /// Notes that own cells of `field` are set by something other than a step.
    pub fn note_change_of(&mut self, field: FieldId) {
        self.stale = true;
        self.points.note_change_of(field);
    }

    pub fn import(&mut self, field: FieldId, source: &mut dyn ArraySource) -> Result<()> {
        self.note_change_of(field);
        for slab in self.setup.problem.grid.region().slabs(SLAB_CELLS) {
            let (blocks, regions): (Vec<_>, Vec<_>) = parts(&mut self.blocks, slab).unzip();
            let values = source.get(slab, &regions)?;
            for ((block, part), bytes) in blocks.into_iter().zip(regions).zip(values) {
                block.device.write(field, part, &bytes)?;
            }
        }
        Ok(())
    }

    pub fn field_copy(&mut self) -> Result<FieldCopy> {
        let copy = FieldCopy::new(&self.setup, &mut self.blocks);
        self.setup.comm.agree(copy)
    }

    pub fn save_field(&mut self, field: FieldId, copy: &mut FieldCopy) -> Result<()> {
        copy.transfer(&self.setup, &mut self.blocks, field, |device, buffer| {
            device.pack(buffer, Stream::Interior)
        })
    }

    pub fn load_field(&mut self, field: FieldId, copy: &mut FieldCopy) -> Result<()> {
        self.note_change_of(field);
        copy.transfer(&self.setup, &mut self.blocks, field, |device, buffer| {
            device.unpack(buffer, Stream::Interior)
        })
    }
}

/// The bytes of an array on some of a block's own cells.
fn values_of(
    block: &mut LocalBlock,
    content: &Content,
    part: Region,
    globals: &Globals,
) -> Result<Vec<u8>> {
    let precision = block.precision;
    match content {
        Content::Field(field) => block.read(*field, part),
        Content::Derived(formula) => evaluate(block, formula, part, globals, |values| {
            precision.encode(values)
        }),
    }
}

/// This rank's parts of a slab.
fn parts(
    blocks: &mut [LocalBlock],
    slab: Region,
) -> impl Iterator<Item = (&mut LocalBlock, Region)> {
    blocks.iter_mut().filter_map(move |block| {
        let part = block.layout.own.intersect(&slab);
        (!part.is_empty()).then_some((block, part))
    })
}
