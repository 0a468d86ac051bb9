//! One solve from start to end. Only the stencil's own residual ever ends it well.

use anyhow::Result;
use gridloom_stencil::ir::{Precision, Scaling, Solve, Term};
use gridloom_stencil::region::storage_axes;

use super::failure::{Failure, Fault};
use super::hierarchy::Hierarchy;
use super::machine::{Machine, Stages};
use super::system::System;
use crate::comm::Comm;
use crate::device::multigrid::Cells;
use crate::plan::Plan;

#[derive(Clone, Copy, Debug)]
pub struct Solved {
    pub iterations: u64,
    /// Its norm over the right side's.
    pub residual: f64,
    /// Whether it has ended there, short of its tolerance.
    pub is_at_floor: bool,
    /// The further iterations of [`super::confirmation`].
    pub confirming: u64,
}

/// What one `solve` of the file keeps between its calls.
#[derive(Default)]
pub struct Solver {
    hierarchy: Option<Hierarchy>,
    buffers: Vec<Option<(Cells, usize)>>,
}

impl Solver {
    /// The auxiliary field holds the right side. The matrices are kept unless the operator `is_new`,
    /// as it must be after a failure. Collective, and every rank has the same failure.
    pub fn solve(
        &mut self,
        stages: &mut dyn Stages,
        (plan, comm): (&Plan, &Comm),
        solve: &Solve,
        is_new: bool,
    ) -> Result<Result<Solved, Failure>> {
        self.buffers.resize_with(stages.blocks().len(), || None);
        let machine = &mut Machine {
            stages,
            comm,
            partition: &plan.domain.partition,
            axes: storage_axes(plan.program.dimensions),
            buffers: &mut self.buffers,
        };
        let hierarchy = match &mut self.hierarchy {
            Some(hierarchy) => hierarchy,
            none => none.insert(Hierarchy::new(machine, solve)?),
        };
        let precision = plan.program.precision;
        let mut assembled = Ok(());
        if is_new {
            hierarchy.forget_aggregates();
        }
        if is_new || hierarchy.is_altered {
            assembled = hierarchy.assemble(machine, solve, true)?;
            machine.give(Term::RightSide)?;
        } else if hierarchy.nature.scaling != Scaling::Written {
            machine.set_scaling(hierarchy.nature.scaling)?;
            machine.give(Term::RightSide)?;
        }
        let mut outcome = attempt(machine, hierarchy, (solve, precision), assembled, 0)?;
        if let Some(spent) = outcome.as_ref().err().and_then(Failure::may_be_of_scaling) {
            let assembled = hierarchy.assemble(machine, solve, false)?;
            machine.give(Term::RightSide)?;
            hierarchy.is_altered = true;
            let second = attempt(machine, hierarchy, (solve, precision), assembled, spent)?;
            // If the first got anywhere, it knows more of the cause.
            if second.is_ok() || spent == 0 {
                outcome = second;
            }
        }
        machine.set_scaling(Scaling::Written)?;
        Ok(outcome)
    }
}

/// Goes on from so many `iterations`, with the right side in the auxiliary field.
fn attempt(
    machine: &mut Machine,
    hierarchy: &mut Hierarchy,
    (solve, precision): (&Solve, Precision),
    assembled: Result<(), Fault>,
    iterations: u64,
) -> Result<Result<Solved, Failure>> {
    let mut system = System::new(machine, hierarchy, (solve, precision), iterations)?;
    let mut history = vec![];
    let mut outcome = match assembled {
        Ok(()) => system.solve(&mut history)?,
        Err(fault) => Err(fault),
    };
    if let Ok(first) = outcome {
        outcome = system.confirm(first)?;
    }
    if let Ok(solved) = outcome
        && system.has_run_away(&solved)?
    {
        outcome = Err(Fault::Runaway(solved.residual));
    }
    let fault = match outcome {
        Ok(solved) => return Ok(Ok(solved)),
        Err(fault) => fault,
    };
    Ok(Err(Failure {
        fault,
        history,
        symptoms: system.symptoms(fault)?,
        nature: system.hierarchy.nature,
        doubt: system.hierarchy.doubt,
        tolerance: solve.tolerance,
        follows_roundings: solve.follows_roundings,
        precision,
    }))
}
