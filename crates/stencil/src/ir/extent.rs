//! The part of the grid that a field with `only` lives on.

use std::ops::Range;

/// Some of the indices along one axis. At every other node the field is 0.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Extent {
    pub axis: usize,
    /// The grid's nodes along that axis.
    pub length: i64,
    /// In order, with a gap between any two.
    pub runs: Vec<Range<i64>>,
}

impl Extent {
    /// The longest axis. A GPU looks places up in a table of the problem's precision, and f32 counts
    /// no further.
    pub const MOST_NODES: i64 = 1 << 23;

    pub fn contains(&self, index: i64) -> bool {
        let run = self.runs.partition_point(|run| run.end <= index);
        self.runs.get(run).is_some_and(|run| run.start <= index)
    }

    /// Its part of the grid's nodes, from 0 to 1.
    pub fn share(&self) -> f64 {
        let nodes: i64 = self.runs.iter().map(|run| run.end - run.start).sum();
        nodes as f64 / self.length as f64
    }
}
