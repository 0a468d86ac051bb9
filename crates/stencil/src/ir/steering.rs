//! The values that are the same at every node, and how they steer a run: reductions, the scalars
//! that follow from them, the time step, and the condition that ends the run.

use super::reduce::Reduce;
use super::{Formula, Repeat, Scaling, Solve, Stage, Term};

/// A step is stretched by up to this share to land on a time, rather than leave a sliver.
pub const STRETCH: f64 = 1e-9;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Global {
    /// At the start of the step.
    Time,
    /// One of [`Steering::scalars`].
    Scalar(usize),
    /// One of [`Steering::reductions`].
    Reduction(usize),
    /// A reduction as the text gives it, which has no stage yet. Only in the front end.
    Unplaced(usize),
    /// Which [`Term`] a solve is to give.
    Term,
    /// The [`Scaling`] of all its stages.
    Scaling,
}

/// What formulas see of one step. What is not worked out yet is NaN.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Globals {
    pub step: u64,
    pub time: f64,
    pub scalars: Vec<f64>,
    pub reductions: Vec<f64>,
    pub term: Term,
    pub scaling: Scaling,
}

impl Globals {
    pub const START: Self = Self::at(0, 0.0);

    pub const fn at(step: u64, time: f64) -> Self {
        Self {
            step,
            time,
            scalars: vec![],
            reductions: vec![],
            term: Term::RightSide,
            scaling: Scaling::Written,
        }
    }

    pub fn get(&self, global: Global) -> f64 {
        let entry = |list: &[f64], number: usize| list.get(number).copied().unwrap_or(f64::NAN);
        match global {
            Global::Time => self.time,
            Global::Scalar(number) => entry(&self.scalars, number),
            Global::Reduction(number) => entry(&self.reductions, number),
            Global::Term => self.term.number(),
            Global::Scaling => self.scaling.number(),
            Global::Unplaced(_) => unreachable!("the front end places every reduction"),
        }
    }
}

/// Reductions that one trip through the fields works out together.
#[derive(Clone, Debug, PartialEq)]
pub struct Reducer {
    /// It sees the values from before this stage.
    pub stage: usize,
    /// Whether every step needs it. The others run only when something is recorded.
    pub steers: bool,
    /// Each output is the term of the reduction with that number.
    pub terms: Stage,
}

impl Reducer {
    /// Whether a stage must wait for it.
    pub fn holds_up(&self, stage: usize) -> bool {
        self.steers && self.stage == stage
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Steering {
    /// Each uses only those before it.
    pub scalars: Vec<Formula>,
    /// For each of them, whether every step needs it.
    pub steers: Vec<bool>,
    /// The one that is the time step.
    pub dt: Option<usize>,
    /// The run ends at the first step at whose start this holds.
    pub until: Option<Formula>,
    pub reductions: Vec<Reduce>,
    /// In the order in which they can run.
    pub reducers: Vec<Reducer>,
    pub solves: Vec<Solve>,
    /// Each comes after those within it.
    pub repeats: Vec<Repeat>,
    /// If a reducer steers or a stage is iterated, a clock that is 0. A GPU that works out its own
    /// clocks sets it for the steps that were queued past the end.
    pub halt: Option<usize>,
}

/// Whether a step is to be taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Step,
    /// The time that the steps were to land on is reached.
    Landed,
    UntilHolds,
    /// The time step is not a number above 0 that moves the time on.
    BadStep,
}

impl Steering {
    /// Whether a step cannot be prepared until the one before it has been taken.
    pub fn has_feedback(&self) -> bool {
        self.halt.is_some()
    }

    /// Whether each stage runs once in a step.
    pub fn is_straight(&self) -> bool {
        self.solves.is_empty() && self.repeats.is_empty()
    }

    /// The solve whose residual that stage gives.
    pub fn solve_at(&self, stage: usize) -> Option<&Solve> {
        self.solves.iter().find(|solve| solve.stage == stage)
    }

    /// Works out the scalars from the reductions. The time step does not pass `landing`.
    pub fn evaluate(&self, globals: &mut Globals, landing: f64) {
        globals.scalars.clear();
        for (number, formula) in self.scalars.iter().enumerate() {
            let (value, left) = (formula.value(globals), landing - globals.time);
            let lands = value.is_finite() && left > 0.0 && value * (1.0 + STRETCH) >= left;
            let shortened = lands && self.dt == Some(number);
            (globals.scalars).push(if shortened { left } else { value });
        }
    }

    /// The time after the step, if a scalar sets it.
    pub fn next_time(&self, globals: &Globals, landing: f64) -> Option<f64> {
        let dt = globals.scalars[self.dt?];
        Some(match dt == landing - globals.time {
            true => landing,
            false => globals.time + dt,
        })
    }

    /// Fixed steps land on nothing, even if their time has overflowed.
    pub fn has_landed(&self, time: f64, landing: f64) -> bool {
        self.dt.is_some() && time >= landing
    }

    pub fn verdict(&self, globals: &Globals, landing: f64) -> Verdict {
        let holds = |until: &Formula| until.value(globals).abs() > 0.0;
        let is_bad = |next: f64| !(next > globals.time && next.is_finite());
        if self.has_landed(globals.time, landing) {
            Verdict::Landed
        } else if self.until.as_ref().is_some_and(holds) {
            Verdict::UntilHolds
        } else if self.next_time(globals, landing).is_some_and(is_bad) {
            Verdict::BadStep
        } else {
            Verdict::Step
        }
    }

    /// Whether a global is unknown until the steps before it have been taken.
    pub fn awaits_feedback(&self, global: Global) -> bool {
        self.has_feedback() && (global != Global::Time || self.dt.is_some())
    }
}
