//! An update as it is written: statements, solves, and repeats of those.

use super::diagnostic::Diagnostic;
use super::site::Site;
use super::solve::{Equation, Limits};
use super::step::{Auxiliary, Integrator, Statements, Step};
use super::{Compiler, Method, Place, Value, whole};
use crate::ir::graph::REDUCTIONS;
use crate::ir::{Binary, FieldId, Op, Repeat, Stage, Until, ValueId};

/// A text, with a number of the caller's by which errors name it.
#[derive(Clone, Copy, Debug)]
pub struct Text<'a> {
    pub text: &'a str,
    pub origin: usize,
}

/// One entry of a list of stages.
#[derive(Clone, Debug)]
pub enum Written<'a> {
    Statements(Text<'a>),
    Solve {
        equation: Text<'a>,
        unknown: Text<'a>,
        limits: Limits,
    },
    Repeat {
        /// At least one.
        stages: Vec<Written<'a>>,
        until: Option<Text<'a>>,
        /// As in [`Repeat`].
        entry: usize,
        rounds: u64,
    },
}

impl<'a> From<&'a str> for Written<'a> {
    fn from(text: &'a str) -> Self {
        Self::Statements(Text { text, origin: 0 })
    }
}

/// The same with its names resolved, and still with no place in the step.
pub enum Checked<'a> {
    Statements(Text<'a>, Statements),
    Solve(Text<'a>, Equation, Limits),
    Repeat {
        stages: Vec<Checked<'a>>,
        until: Option<(Text<'a>, ValueId)>,
        entry: usize,
        rounds: u64,
    },
}

impl Checked<'_> {
    fn has_rates(&self) -> bool {
        match self {
            Self::Statements(_, own) => own.are_rates,
            Self::Solve(..) => false,
            Self::Repeat { stages, .. } => stages.iter().any(Self::has_rates),
        }
    }

    fn writes(&self) -> Vec<FieldId> {
        match self {
            Self::Statements(_, own) => Vec::from_iter(own.outputs.iter().map(|&(field, _)| field)),
            Self::Solve(_, equation, _) => vec![equation.field],
            Self::Repeat { stages, .. } => stages.iter().flat_map(Self::writes).collect(),
        }
    }
}

/// An error comes with the origin of the text that it is in.
pub type Blamed<T> = Result<T, (usize, Diagnostic)>;

impl Text<'_> {
    fn blame(self) -> impl Fn(Diagnostic) -> (usize, Diagnostic) {
        move |error| (self.origin, error)
    }

    pub(super) fn blame_whole(self) -> impl Fn(String) -> (usize, Diagnostic) {
        move |message| (self.origin, Diagnostic::new(&whole(self.text), message))
    }
}

impl Compiler {
    /// Compiles the stages of a step, for a problem with so many `fields`.
    pub fn step<'a>(
        &mut self,
        stages: &[impl Clone + Into<Written<'a>>],
        integrator: &Integrator,
        fields: usize,
    ) -> Blamed<Step> {
        let mut step = Step::new(self.precision, fields);
        let after_each = integrator.after_each.iter();
        let after_each = after_each.map(|stage| self.check(stage, false));
        let after_each: Vec<_> = after_each.collect::<Blamed<_>>()?;
        for stage in stages {
            let stage = self.check(&stage.clone().into(), true)?;
            let integrator = (integrator.method, &after_each[..]);
            self.lower(&mut step, &stage, integrator, &mut Site::default())?;
        }
        Ok(step)
    }

    fn check<'a>(&mut self, stage: &Written<'a>, may_have_rates: bool) -> Blamed<Checked<'a>> {
        match *stage {
            Written::Statements(text) => {
                let statements = self.statements(text.text).map_err(text.blame())?;
                if statements.are_rates && !may_have_rates {
                    let message = "a stage after each sub-step has no rates";
                    let error = Diagnostic::new(&whole(text.text), message)
                        .help("write u' = ..., or move the rate to `update`");
                    return Err((text.origin, error));
                }
                Ok(Checked::Statements(text, statements))
            }
            Written::Solve {
                equation,
                unknown,
                limits,
            } => {
                let field = self.unknown(unknown.text).map_err(unknown.blame())?;
                if self.is_confined(field) {
                    let message = "a solve is over the whole grid, and this field has `only`";
                    let error = Diagnostic::new(&whole(unknown.text), message)
                        .help("solve for a field without it, and copy that in a later stage");
                    return Err((unknown.origin, error));
                }
                let checked = self.equation(equation.text, (field, unknown.text.trim()));
                Ok(Checked::Solve(
                    equation,
                    checked.map_err(equation.blame())?,
                    limits,
                ))
            }
            Written::Repeat {
                ref stages,
                until,
                entry,
                rounds,
            } => Ok(Checked::Repeat {
                stages: (stages.iter())
                    .map(|stage| self.check(stage, may_have_rates))
                    .collect::<Blamed<_>>()?,
                until: until.map(|text| self.condition(text)).transpose()?,
                entry,
                rounds,
            }),
        }
    }

    fn condition<'a>(&mut self, text: Text<'a>) -> Blamed<(Text<'a>, ValueId)> {
        let values = self.values(text.text, Place::Until, None);
        let Value(value) = values.map_err(text.blame())?[0];
        if self.graph.inputs(value) & REDUCTIONS == 0 {
            let error = Diagnostic::new(&whole(text.text), "this is the same after every round")
                .help("scalars are worked out once a step; write a reduction, as in maximum(abs(r)) < 1e-8");
            return Err((text.origin, error));
        }
        Ok((text, value))
    }

    pub(super) fn lower(
        &mut self,
        step: &mut Step,
        stage: &Checked,
        integrator: (Method, &[Checked]),
        site: &mut Site,
    ) -> Blamed<()> {
        match *stage {
            Checked::Statements(text, ref statements) if statements.are_rates => {
                self.integrate(step, text, &statements.outputs, integrator)
            }
            Checked::Statements(text, ref statements) => {
                (self.add_stage(step, &statements.outputs, site)).map_err(text.blame_whole())
            }
            Checked::Solve(text, ref equation, limits) => {
                (self.add_solve(step, equation, limits, site)).map_err(text.blame_whole())
            }
            Checked::Repeat {
                ref stages,
                until,
                entry,
                rounds,
            } => {
                if step.stages.is_empty() {
                    add_idle_stage(step);
                }
                let first = step.stages.len();
                // From the second round on, each has changed before any stage reads it.
                let stages_run = integrator
                    .1
                    .iter()
                    .filter(|_| stage.has_rates())
                    .chain([stage]);
                let fields = stages_run
                    .flat_map(Checked::writes)
                    .map(|field| site.field(field));
                step.note_changes(&mut self.graph, fields);
                for stage in stages {
                    self.lower(step, stage, integrator, site)?;
                }
                site.stage = step.stages.len();
                let until = until.map(|(text, value)| {
                    let value = self.settled(value, site).map_err(text.blame_whole())?;
                    Ok(Until {
                        condition: self.graph.formula(value),
                        residual: match self.graph.op(value) {
                            Op::Binary(Binary::Less | Binary::LessEqual, residual, _) => {
                                Some(self.graph.formula(residual))
                            }
                            _ => None,
                        },
                    })
                });
                step.repeats.push(Repeat {
                    entry,
                    stages: first..site.stage,
                    until: until.transpose()?,
                    rounds,
                });
                Ok(())
            }
        }
    }
}

impl Step {
    /// Ends it with a stage that runs once, since sources are added after each run of the last.
    pub fn make_room_for_sources(&mut self) {
        let end = self.stages.len();
        let solves = self.solves.iter().map(|solve| solve.stage + 1);
        let repeats = self.repeats.iter().map(|repeat| repeat.stages.end);
        if solves.chain(repeats).any(|past| past == end) {
            add_idle_stage(self);
        }
    }
}

/// Adds a stage that changes nothing of the problem's.
pub(super) fn add_idle_stage(step: &mut Step) {
    let outputs = vec![(step.field(Auxiliary::Residual), 0)];
    step.stages.push(Stage {
        ops: vec![Op::Const(0.0)],
        outputs,
        params: vec![],
    });
}
