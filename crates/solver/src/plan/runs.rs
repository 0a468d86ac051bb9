//! How the stages of one step are best cut into runs, each of which is a pass.

use gridloom_stencil::program::{Program, Sweep};

/// Whether a pass must end before a stage, since that waits for a reduction.
fn waits(program: &Program, stage: usize) -> bool {
    let mut reducers = program.update.steering.reducers.iter();
    reducers.any(|reducer| reducer.holds_up(stage))
}

/// The lengths of the runs that are as long as they can be.
pub fn longest(program: &Program) -> Vec<usize> {
    let stages = Vec::from_iter(0..program.stages());
    let runs = stages.chunk_by(|_, &next| !waits(program, next));
    runs.map(<[usize]>::len).collect()
}

/// Those of the runs into which `cut` parts each of the longest.
pub fn cut_by(program: &Program, cut: impl Fn(Sweep) -> Vec<usize>) -> Vec<usize> {
    let mut runs = vec![];
    for levels in longest(program) {
        let first = runs.iter().sum();
        runs.extend(cut(Sweep { first, levels }));
    }
    runs
}

/// Those of the runs that take the least time in all. `seconds` gives None for a run that is too
/// long for a kernel, which a single stage never is.
pub fn fastest(program: &Program, seconds: impl Fn(Sweep) -> Option<f64>) -> Vec<usize> {
    // For each count of stages, the best way found to run so many.
    let mut best = vec![(f64::INFINITY, vec![]); program.stages() + 1];
    best[0].0 = 0.0;
    for first in 0..program.stages() {
        for end in first + 1..=program.stages() {
            let levels = end - first;
            let Some(own) = seconds(Sweep { first, levels }) else {
                break;
            };
            if best[first].0 + own < best[end].0 {
                best[end] = (
                    best[first].0 + own,
                    [&best[first].1[..], &[levels]].concat(),
                );
            }
            if waits(program, end) {
                break;
            }
        }
    }
    best.pop().expect("there is a stage").1
}
