//! What solves and repeats add to a plan.

use gridloom_stencil::ir::Operator;
use gridloom_stencil::program::Program;
use gridloom_stencil::region::Region;

use super::coarsenings;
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
                if let Some(solve) = steering.solve_at(stage) {
                    // Only the pass of the terms runs unasked.
                    let terms = *solve.stages().start();
                    let next = Some(passes[terms + 1]);
                    let place = woven
                        .iter()
                        .rposition(|work: &Work| work.passes().next() == next);
                    woven.truncate(place.expect("it has been added"));
                    let passes = [passes[terms], passes[stage - 1], passes[stage]];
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

/// About what the solves of a program allocate for the nodes of `own`, in a grid of this `size`. It is
/// more for a stencil that turns out not to be symmetric.
pub fn bytes(program: &Program, size: [i64; 3], own: Region) -> u64 {
    let (solves, axes) = (&program.update.steering.solves, program.dimensions as u64);
    let firsts = solves.iter().enumerate().filter(|(number, solve)| {
        (solves[..*number].iter()).all(|other| other.entry != solve.entry)
    });
    let cells = firsts.map(|(_, solve)| cells(&solve.operator, axes, size, own.size()));
    4 * cells.sum::<u64>()
}

/// Those of all levels, for a block whose finest level has the size `own`.
fn cells(operator: &Operator, axes: u64, size: [i64; 3], mut own: [i64; 3]) -> u64 {
    let padded = |own: [i64; 3]| own.map(|nodes| if nodes > 1 { nodes as u64 + 3 } else { 1 });
    let level = |own: [i64; 3], vectors: u64| {
        let nodes: u64 = padded(own).iter().product();
        let shared = (0..2).filter(|&axis| operator.is_uniform[axis]);
        let copies: u64 = shared.map(|axis| padded(own)[axis].div_ceil(10)).product();
        vectors * nodes + (axes + 2) * nodes / copies
    };
    // In a medium of grains, coarser levels have links to half of their neighbours. There is room for
    // those of levels that halve all axes. More would refuse smooth media that fit.
    let links = match operator.is_uniform {
        [true, true] => 0,
        _ => (3_u64.pow(axes as u32) / 2 - axes) * padded(own).iter().product::<u64>(),
    };
    let finest = level(own, if operator.is_star { 4 } else { 7 });
    let coarser = coarsenings(size, operator.strengths, None).map(|is_coarsened| {
        for axis in (0..3).filter(|&axis| is_coarsened[axis]) {
            own[axis] = (own[axis] + 1) / 2;
        }
        level(own, 3)
    });
    finest + coarser.sum::<u64>() + links / ((1 << axes) - 1)
}
