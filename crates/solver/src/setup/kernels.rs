//! The trips through memory that a round of steps makes.

use std::collections::BTreeSet;

use gridloom_stencil::ir::{FieldId, reads};
use gridloom_stencil::program::{Program, Sweep};

use crate::plan::{Pass, Plan, Work};

/// One trip through memory.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct KernelSummary {
    /// Such as "stage 2", "8 steps" or "reduction". Stages count from 1, with an integrator's
    /// sub-steps among them.
    pub name: String,
    /// The fields that it loads.
    pub reads: Vec<String>,
    /// Those that it stores.
    pub writes: Vec<String>,
    /// What that moves for each cell, with no overlap of tiles counted.
    pub bytes: usize,
}

pub fn list(plan: &Plan) -> Vec<KernelSummary> {
    let program = &*plan.program;
    let summary = |name: String, read: BTreeSet<FieldId>, written: Vec<FieldId>| {
        let name_of = |&field: &FieldId| program.fields[field].name.clone();
        KernelSummary {
            name,
            reads: read.iter().map(name_of).collect(),
            writes: written.iter().map(name_of).collect(),
            bytes: program.bytes(read.into_iter().chain(written)),
        }
    };
    let unmeasured = vec![false; plan.schedule.depth()];
    let passes = plan.schedule.passes(&unmeasured);
    let carried = Vec::from_iter(passes.filter_map(|pass| pass.reducer));
    let of_pass = |pass: Pass| {
        let name = name(program, pass.sweep) + pass.reducer.map_or("", |_| " and a reduction");
        let read = program.loaded(pass.sweep, pass.reducer);
        summary(name, read, program.stored(pass.sweep))
    };
    let of_reducer = |work| {
        let Work::Steer(steer) = work else {
            return None;
        };
        let reducer = steer.reducer.filter(|own| !carried.contains(own))?;
        let terms = &program.update.steering.reducers[reducer].terms;
        let read = reads(&terms.ops).map(|read| read.0).collect();
        Some(summary("reduction".into(), read, vec![]))
    };
    let of_work = |work: Work| work.passes().map(of_pass).chain(of_reducer(work));
    plan.schedule.batch(&unmeasured).flat_map(of_work).collect()
}

fn name(program: &Program, sweep: Sweep) -> String {
    let Sweep { first, levels } = program.unmerged(sweep);
    match (levels, sweep.levels / program.stages()) {
        _ if program.update.steering.solve_at(sweep.first).is_some() => {
            format!("stage {}, for each residual of a solve", first + 1)
        }
        _ if (program.update.steering.solve_at(sweep.first + 1))
            .is_some_and(|solve| !solve.operator.is_star) =>
        {
            format!("stage {}, if a solve needs its diagonals", first + 1)
        }
        (1, _) => format!("stage {}", first + 1),
        (_, 0 | 1) => format!("stages {} to {}", first + 1, first + levels),
        (_, steps) => format!("{steps} steps"),
    }
}
