//! The program that devices run: a problem's update, with what its passes add to it.

use gridloom_stencil::ir::{Boundary, FieldId, Formula};
use gridloom_stencil::program::{Field, Program};

use super::{Fusion, runs};
use crate::problem::Problem;

/// The program for passes of whole steps, on which candidates are weighed. With `merge`, its
/// pointwise stages are merged, as they are wherever they share a pass.
pub fn whole(problem: &Problem, merge: bool) -> Program {
    let mut program = bare(problem);
    if merge {
        program.merge_pointwise(&runs::longest(&program));
    }
    if let Some(monitor) = problem.monitor() {
        program.monitor(monitor.field, monitor.norm, problem.grid.size[2], false);
    }
    program
}

/// The program for the passes of `fusion`. With `rotate`, copies become swaps where they can.
pub fn fused(problem: &Problem, fusion: &Fusion, rotate: bool) -> Program {
    let mut program = bare(problem);
    match fusion {
        Fusion::Stages(runs) => program.merge_pointwise(runs),
        Fusion::Steps(_) => program.merge_pointwise(&[program.stages()]),
    }
    let sweeps = fusion.sweeps(&program, fusion.depth());
    if let Some(monitor) = problem.monitor() {
        let writers =
            (sweeps.iter()).filter(|&&sweep| program.written(sweep).contains(&monitor.field));
        let split = writers.count() > 1;
        program.monitor(monitor.field, monitor.norm, problem.grid.size[2], split);
    }
    if rotate && sweeps.iter().all(|sweep| sweep.levels == 1) {
        program.rotate(&Vec::from_iter(problem.other_reads()));
    }
    program.allot_buffers(&sweeps);
    program
}

fn bare(problem: &Problem) -> Program {
    let reads = Vec::from_iter(problem.reads());
    let mut fields: Vec<_> = problem
        .all_fields()
        .map(|field| Field {
            name: field.name.clone(),
            boundaries: field.boundaries.clone(),
            extent: field.extent.clone(),
        })
        .collect();
    // A field that is not read along an axis has no ghosts there. It follows the fields that are,
    // so that `old: {}` has periodic images beside a periodic `u`.
    for axis in 0..3 {
        let is_read = |field| {
            reads
                .iter()
                .any(|read| read.0 == field && read.1[axis] != 0)
        };
        let periodic = (0..fields.len())
            .any(|field| is_read(field) && fields[field].boundaries[axis][0] == Boundary::Periodic);
        let face = if periodic {
            Boundary::Periodic
        } else {
            Boundary::Fixed(Formula::constant(0.0))
        };
        for (_, field) in fields
            .iter_mut()
            .enumerate()
            .filter(|&(id, _)| !is_read(id))
        {
            field.boundaries[axis] = [face.clone(), face.clone()];
        }
    }
    let among = |uses: &dyn Fn(FieldId) -> bool| {
        (0..fields.len())
            .filter(|&field| uses(field))
            .collect::<Vec<_>>()
    };
    let sourced = among(&|field| problem.sources.iter().any(|source| source.field == field));
    let sampled = Vec::from_iter(
        problem
            .probes
            .iter()
            .flat_map(|probe| probe.content.reads()),
    );
    let probed = among(&|field| sampled.iter().any(|read| read.0 == field));
    let program = Program::new(
        problem.precision,
        problem.grid.dimensions,
        fields,
        problem.update.clone(),
        sourced,
        probed,
    );
    Program {
        scratch: problem.scratch.clone(),
        ..program
    }
}
