//! What solves and repeats add to a plan.

use gridloom_stencil::program::Program;
use gridloom_stencil::region::Region;

use super::schedule::{self, Work};

/// Turns the work of a step, with a pass for each stage, into that with its solves and repeats.
pub fn weave(program: &Program, straight: Vec<Work>) -> Vec<Work> {
    let steering = &program.update.steering;
    let (mut woven, mut starts, mut passes) = (vec![], vec![0], vec![]);
    for work in straight {
        match work {
            Work::Pass { pass, .. } => passes.push(pass),
            Work::Steer(_) => {}
            _ if steering.is_straight() => {}
            Work::Ghosts(exchange) => {
                let stage = passes.len() - 1;
                if steering.solve_at(stage).is_some() {
                    let pass = woven
                        .iter()
                        .rposition(|work| matches!(work, Work::Pass { .. }));
                    woven.truncate(pass.expect("it has just been added"));
                    let passes = [passes[stage - 1], passes[stage]];
                    woven.push(Work::Solve { passes, exchange });
                }
                woven.push(work);
                for (number, repeat) in steering.repeats.iter().enumerate() {
                    if repeat.stages.end != stage + 1 {
                        continue;
                    }
                    if repeat.until.is_some() {
                        woven.extend(
                            schedule::steering(program, stage + 1)
                                .into_iter()
                                .map(Work::Steer),
                        );
                    }
                    let long = woven.len() + 1 - starts[repeat.stages.start];
                    woven.push(Work::Repeat { number, long });
                }
                starts.push(woven.len());
                continue;
            }
            _ => {}
        }
        woven.push(work);
    }
    woven
}

/// About what the solves of a program allocate for the nodes of `own`. It is more for a stencil that
/// is not symmetric, or whose spacings are very unequal.
pub fn bytes(program: &Program, own: Region) -> u64 {
    let (solves, axes) = (&program.update.steering.solves, program.dimensions as u64);
    let is_first = |&(number, entry): &(usize, usize)| {
        solves[..number].iter().all(|other| other.entry != entry)
    };
    let firsts = solves
        .iter()
        .map(|solve| solve.entry)
        .enumerate()
        .filter(is_first);
    let padded = own
        .size()
        .map(|nodes| if nodes > 1 { nodes as u64 + 3 } else { 1 });
    let cells = firsts.map(|(number, _)| {
        let operator = &solves[number].operator;
        let shared = (0..2).filter(|&axis| operator.is_uniform[axis]);
        let nodes: u64 = padded.iter().product();
        let matrix = (axes + 2) * nodes
            / shared
                .map(|axis| padded[axis].div_ceil(10))
                .product::<u64>();
        let (level, krylov) = (3 * nodes + matrix, if operator.is_star { 1 } else { 4 });
        // In a medium of grains, coarser levels have links to half of their neighbours.
        let coarser = match operator.is_uniform {
            [true, true] => level,
            _ => (5 + 3_u64.pow(axes as u32) / 2) * nodes,
        };
        level + coarser / ((1 << axes) - 1) + krylov * nodes
    });
    4 * cells.sum::<u64>()
}
