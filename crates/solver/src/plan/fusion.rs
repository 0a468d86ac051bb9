//! How stages and steps are grouped into passes.

use gridloom_stencil::program::{Program, Sweep};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fusion {
    /// Each step is several passes, of so many of the problem's stages each.
    Stages(Vec<usize>),
    /// A pass is so many whole steps.
    Steps(usize),
}

impl Fusion {
    /// Passes of so many of the stages of `program` each, which may be merged ones.
    pub fn of_runs(program: &Program, runs: &[usize]) -> Self {
        let length = |(index, &levels): (usize, &usize)| {
            let first = runs[..index].iter().sum();
            program.unmerged(Sweep { first, levels }).levels
        };
        Self::Stages(runs.iter().enumerate().map(length).collect())
    }

    /// The steps of a full round of passes.
    pub fn depth(&self) -> usize {
        match self {
            Self::Stages(_) => 1,
            Self::Steps(steps) => *steps,
        }
    }

    /// The sweeps of a round of `steps` steps, which is at most the depth.
    pub fn sweeps(&self, program: &Program, steps: usize) -> Vec<Sweep> {
        let Self::Stages(runs) = self else {
            return vec![program.sweep(steps)];
        };
        let sweep = |(index, &levels): (usize, &usize)| {
            let first = runs[..index].iter().sum();
            program.merged(Sweep { first, levels })
        };
        runs.iter().enumerate().map(sweep).collect()
    }
}
