//! Merges a pointwise stage, such as a sponge or a clamp, into the one whose results it takes.
//!
//! This comes after every rounding has been settled. A load of what the first stage stored becomes
//! the value that it stored, so `u' = a * b` and then `u' = u + c` stay a product and a sum.

use std::collections::HashMap;

use crate::ir::graph::Key;
use crate::ir::{FieldId, Op, Scalar, Stage, ValueId, reads};
use crate::program::{Program, Sweep};

impl Program {
    /// Merges what it can within each of the `runs` of stages, which have those lengths. A run must
    /// hold no solve or repeat, and wait for no reduction. It comes before the monitor and rotations.
    pub fn merge_pointwise(&mut self, runs: &[usize]) {
        let (mut stages, mut starts) = (Vec::<Stage>::new(), vec![]);
        let places = runs.iter().flat_map(|&length| 0..length);
        for ((number, stage), place) in self.update.stages.iter().enumerate().zip(places) {
            match stages.last_mut() {
                Some(first) if place > 0 && can_follow(first, stage) => {
                    append(first, stage, |field| self.is_live(field, number + 1));
                }
                _ => {
                    stages.push(stage.clone());
                    starts.push(number);
                }
            }
        }
        starts.push(self.stages());
        for reducer in &mut self.update.steering.reducers {
            reducer.stage = starts.partition_point(|&start| start <= reducer.stage) - 1;
        }
        (self.update.stages, self.starts) = (stages, starts);
    }

    /// A sweep in the stages of the problem, where merged ones count for each that they hold.
    pub fn unmerged(&self, Sweep { first, levels }: Sweep) -> Sweep {
        let stages = self.stages();
        let start = |level| level / stages * self.starts[stages] + self.starts[level % stages];
        Sweep {
            first: start(first),
            levels: start(first + levels) - start(first),
        }
    }

    /// The reverse, for a run of the problem's stages that cuts through no merged one.
    pub fn merged(&self, Sweep { first, levels }: Sweep) -> Sweep {
        let place = |stage| {
            self.starts
                .binary_search(&stage)
                .expect("a stage starts there")
        };
        Sweep {
            first: place(first),
            levels: place(first + levels) - place(first),
        }
    }
}

/// Whether `next` reads no neighbour, and takes results of `first`.
fn can_follow(first: &Stage, next: &Stage) -> bool {
    let mut varies: Vec<bool> = vec![];
    for op in &first.ops {
        varies.push(matches!(op, Op::Read(..)) || op.operands().any(|id| varies[id]));
    }
    // Back ends expect no unused operation, and none on values that the host could work out.
    let is_fit = |&(field, value): &(FieldId, ValueId)| match takes(next, field) {
        true => varies[value],
        false => !next.writes(field),
    };
    // A CPU interprets all of a loop with a call in it, which cost up to a third where that was merged.
    reads(&next.ops).all(|(_, offset)| offset == [0; 3])
        && !first.ops.iter().chain(&next.ops).any(Op::is_call)
        && first.outputs.iter().any(|output| takes(next, output.0))
        && first.outputs.iter().all(is_fit)
}

fn takes(stage: &Stage, field: FieldId) -> bool {
    stage.ops.contains(&Op::Read(field, [0; 3]))
}

/// Has `first` do the work of `next` too. `is_live` says which fields are needed after both.
fn append(first: &mut Stage, next: &Stage, is_live: impl Fn(FieldId) -> bool) {
    let mut known: HashMap<Key, ValueId> = first.ops.iter().map(|&op| Key(op)).zip(0..).collect();
    for &(field, value) in &first.outputs {
        known.insert(Key(Op::Read(field, [0; 3])), value);
    }
    let mut ids: Vec<ValueId> = vec![];
    for &op in &next.ops {
        let op = match op {
            Op::Scalar(Scalar::Param(own)) => Op::Scalar(Scalar::Param(first.params.len() + own)),
            op => op.map(|id| ids[id]),
        };
        ids.push(*known.entry(Key(op)).or_insert_with(|| {
            first.ops.push(op);
            first.ops.len() - 1
        }));
    }
    let is_spent = |field| takes(next, field) && (next.writes(field) || !is_live(field));
    first.outputs.retain(|output| !is_spent(output.0));
    (first.outputs).extend(next.outputs.iter().map(|&(field, id)| (field, ids[id])));
    first.params.extend(&next.params);
}
