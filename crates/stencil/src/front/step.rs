//! From the texts of an update to the stages of a step, with its rates integrated and its reductions
//! placed.

use super::diagnostic::{Diagnostic, Result};
use super::integrators::{Method, Operands};
use super::parser::{self, Kind};
use super::scope::{Meaning, Role};
use super::site::Site;
use super::update::{Blamed, Checked, Text, Written};
use super::{Compiler, Place, finite, whole};
use crate::ir::graph::{Graph, Outputs};
use crate::ir::{Binary, FieldId, Global, Op, Precision, Repeat, Solve, Stage, ValueId};
use crate::passes::Lowering;

/// What one stage's text writes.
pub(crate) struct Statements {
    pub outputs: Outputs,
    pub are_rates: bool,
}

/// Whether a stage states rates. One that does not parse states none.
pub fn has_rates(text: &str) -> bool {
    let statements = parser::statements(text).unwrap_or_default();
    (statements.iter()).any(|statement| matches!(statement.kind, Kind::Rate))
}

#[derive(Default)]
pub struct Integrator<'a> {
    pub method: Method,
    /// Stages that follow each sub-step, and take its result for the fields.
    pub after_each: Vec<Written<'a>>,
}

/// A field that each step writes before it reads it. They are numbered after the declared ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Auxiliary {
    /// It stands in for that field, whose boundaries it has.
    SubStep(FieldId),
    SumOfRates(FieldId),
    /// What the monitor of that number watches, before the step.
    Before(usize),
    /// See [`Solve`].
    Residual,
    /// That of a solve, if it reads the unknown.
    RightSide,
}

/// A step whose reducers are still to be made.
pub struct Step {
    pub(super) lowering: Lowering,
    pub stages: Vec<Stage>,
    pub auxiliary: Vec<Auxiliary>,
    pub(super) solves: Vec<Solve>,
    /// Each comes after those within it.
    pub(super) repeats: Vec<Repeat>,
    /// The terms of each solve.
    pub(super) operators: Vec<Vec<ValueId>>,
    /// The outputs of each stage so far, and the changes that were noted between them.
    pub(super) written: Vec<Outputs>,
    declared: usize,
}

impl Step {
    pub(super) fn new(precision: Precision, declared: usize) -> Self {
        Self {
            lowering: Lowering::new(precision),
            stages: vec![],
            auxiliary: vec![],
            solves: vec![],
            repeats: vec![],
            operators: vec![],
            written: vec![],
            declared,
        }
    }

    /// Whether each of its stages runs once.
    pub fn is_straight(&self) -> bool {
        self.solves.is_empty() && self.repeats.is_empty()
    }

    pub fn changes(&self, field: FieldId) -> bool {
        self.stages.iter().any(|stage| stage.writes(field))
            || self.solves.iter().any(|solve| solve.field == field)
    }

    pub(super) fn push(&mut self, graph: &Graph, outputs: &Outputs) -> Lowered {
        self.stages.push(self.lowering.stage(graph, outputs)?);
        self.written.push(outputs.clone());
        Ok(())
    }

    /// Of `fields` that get values which no formula gives.
    pub(super) fn note_changes(
        &mut self,
        graph: &mut Graph,
        fields: impl IntoIterator<Item = FieldId>,
    ) {
        let itself = |field| (field, graph.intern(Op::Read(field, [0; 3])));
        self.written.push(fields.into_iter().map(itself).collect());
    }

    pub(super) fn field(&mut self, auxiliary: Auxiliary) -> FieldId {
        if !self.auxiliary.contains(&auxiliary) {
            self.auxiliary.push(auxiliary);
        }
        let place = self.auxiliary.iter().position(|&known| known == auxiliary);
        self.declared + place.expect("it has been added")
    }
}

pub(super) type Lowered = std::result::Result<(), String>;

impl Compiler {
    /// The values that a stage writes, as the text gives them.
    pub(crate) fn statements(&mut self, text: &str) -> Result<Statements> {
        let statements = self.check_statements(text);
        self.scope.retain(|_, (role, _)| *role != Role::Local);
        statements
    }

    fn check_statements(&mut self, text: &str) -> Result<Statements> {
        let (mut outputs, mut rates) = (Outputs::new(), None);
        for statement in parser::statements(text)? {
            let (name, mut checker) = (&statement.name, self.checker(Place::Running));
            let is_rate = match statement.kind {
                Kind::Value | Kind::Function(_) => {
                    checker.name_value(&statement, text, Role::Local)?;
                    continue;
                }
                Kind::Next => false,
                Kind::Rate => true,
            };
            if *rates.get_or_insert(is_rate) != is_rate {
                return Err(
                    Diagnostic::new(&name.span, "a stage gives rates or next values, and not both")
                        .help("make `update` a list of stages; to act on each sub-step, use integrator.after_each"),
                );
            }
            for (field, value) in checker.next_values(&statement)? {
                finite(&self.graph, value, &statement.value.span)?;
                if outputs.iter().any(|&(written, _)| written == field) {
                    let message = format!("`{}` is written twice in one stage", name.text);
                    return Err(Diagnostic::new(&name.span, message).help(
                        "make `update` a list of stages, each of which sees the one before",
                    ));
                }
                outputs.push((field, value));
            }
        }
        let are_rates = rates.ok_or_else(|| {
            Diagnostic::new(&whole(text), "this stage changes no field")
                .help("a field's next value is written u' = ...")
        })?;
        Ok(Statements { outputs, are_rates })
    }

    pub(super) fn settled(
        &mut self,
        value: ValueId,
        site: &Site,
    ) -> std::result::Result<ValueId, String> {
        let settled = site.settle(&mut self.graph, &self.walls, &mut self.reductions, value);
        settled.map_err(|limit| limit.message())
    }

    pub(super) fn add_stage(
        &mut self,
        step: &mut Step,
        outputs: &Outputs,
        site: &mut Site,
    ) -> Lowered {
        site.stage = step.stages.len();
        let outputs = outputs.iter().map(|&(field, value)| {
            let value = self.settled(value, site)?;
            Ok((site.field(field), self.masked(field, value)))
        });
        let outputs = outputs.collect::<std::result::Result<_, String>>()?;
        step.push(&self.graph, &outputs)
    }

    fn time_step(&self) -> std::result::Result<ValueId, String> {
        match self.scope.get("dt") {
            None => Err(
                "rates need a time step; give `dt` in `params`, or in `scalars` if it adapts"
                    .into(),
            ),
            Some(&(Role::Param | Role::Scalar, Meaning::Value(dt))) => Ok(dt),
            Some((role, _)) => Err(format!(
                "rates need a time step, but `dt` is {}; make it a param or a scalar",
                role.noun()
            )),
        }
    }

    pub(super) fn integrate(
        &mut self,
        step: &mut Step,
        text: Text,
        rates: &Outputs,
        (method, after_each): (Method, &[Checked]),
    ) -> Blamed<()> {
        let blame = text.blame_whole();
        let dt = self.time_step().map_err(&blame)?;
        let (times, mut site) = (method.times(), Site::default());
        for number in 0..times.len() {
            let is_last = number + 1 == times.len();
            let mut next = Site {
                time: Some(self.time_at(dt, times.get(number + 1).copied().unwrap_or(1.0))),
                ..Site::default()
            };
            site.stage = step.stages.len();
            let mut outputs = Outputs::new();
            for &(field, rate) in rates {
                let rate = self.settled(rate, &site).map_err(&blame)?;
                let summed = (method == Method::Rk4 && number > 0)
                    .then(|| step.field(Auxiliary::SumOfRates(field)));
                let mut read = |field| self.graph.intern(Op::Read(field, [0; 3]));
                let operands = Operands {
                    dt,
                    u: read(field),
                    v: read(site.field(field)),
                    rate,
                    sum: summed.map(read),
                };
                let (value, sum) = method.sub_step(&mut self.graph, number, &operands);
                let value = self.masked(field, value);
                let sum = sum.map(|sum| self.masked(field, sum));
                if !is_last {
                    next.stand_ins
                        .push((field, step.field(Auxiliary::SubStep(field))));
                }
                outputs.push((next.field(field), value));
                outputs.extend(sum.map(|sum| (step.field(Auxiliary::SumOfRates(field)), sum)));
            }
            step.push(&self.graph, &outputs).map_err(&blame)?;
            for stage in after_each {
                self.lower(step, stage, (method, &[]), &mut next)?;
            }
            site = next;
        }
        Ok(())
    }

    /// The time when a `share` of the step is over.
    fn time_at(&mut self, dt: ValueId, share: f64) -> ValueId {
        let start = self.graph.intern(Op::Global(Global::Time));
        let since = self.graph.with_constant(Binary::Mul, dt, share);
        self.graph.binary(Binary::Add, start, since)
    }
}
