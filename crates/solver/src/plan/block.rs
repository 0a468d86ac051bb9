//! A box of the grid, and where its cells lie in memory.

use std::sync::Arc;

use gridloom_stencil::program::Program;
use gridloom_stencil::region::{Node, Reach, Region};

use super::{Buffers, Compact};

/// All that a device is told about its share of the problem.
#[derive(Clone, Debug)]
pub struct Block {
    pub program: Arc<Program>,
    /// The whole grid's size.
    pub size: [i64; 3],
    pub layout: Layout,
    /// Each of the update's profiles along the padded box, rounded, with periodic images wrapped.
    pub profiles: Vec<Vec<f64>>,
}

/// The layout that a block's buffers have, in cells, unless they are [`Compact`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    pub own: Region,
    /// The own cells with their halos and ghosts.
    pub padded: Region,
    /// The distance between planes, rows and columns.
    pub strides: [i64; 3],
    /// Where the first own cell lies. Like the start of every own row, it is a multiple of 32 bytes.
    pub first: i64,
    /// The length of a buffer. Before and after the padded box it has at least 64 spare bytes, so
    /// a vector that holds any padded cell can be loaded whole.
    pub cells: usize,
}

impl Layout {
    pub fn new(own: Region, halo: Reach, cell_bytes: usize) -> Self {
        let padded = own.grow(halo);
        let [planes, rows, columns] = padded.size();
        let round_up =
            |cells: i64, bytes: usize| (cells as usize).next_multiple_of(bytes / cell_bytes) as i64;
        // Rows start on a cache line unless that wastes more than a twentieth of the memory.
        let pitch = [128, 64]
            .into_iter()
            .map(|bytes| round_up(columns, bytes))
            .find(|pitch| (pitch - columns) * 20 <= columns)
            .unwrap_or_else(|| round_up(columns, 32));
        let strides = [rows * pitch, pitch, 1];
        let lead = round_up(halo.lo[2], 128) + round_up(1, 128);
        Self {
            own,
            padded,
            strides,
            first: lead + halo.lo[0] * strides[0] + halo.lo[1] * strides[1],
            cells: (lead + planes * strides[0] + round_up(1, 128)) as usize,
        }
    }

    /// That of each of the program's extents.
    pub fn compacts(&self, program: &Program) -> Vec<Compact> {
        let compact = |extent| Compact::new(extent, self, program.precision.bytes());
        program.extents().into_iter().map(compact).collect()
    }

    /// That of each buffer.
    pub fn of_buffers(&self, program: &Program) -> Vec<Compact> {
        let (buffers, compacts) = (Buffers::new(program), self.compacts(program));
        let of = |field| match program.extent_number(field) {
            Some(number) => compacts[number].clone(),
            None => Compact::whole(*self),
        };
        buffers.owners(program).map(of).collect()
    }

    /// A node's index counted from the first own cell.
    pub fn local(&self, node: Node) -> Node {
        [0, 1, 2].map(|axis| node[axis] - self.own.lo[axis])
    }

    /// Where a node of the padded box lies.
    pub fn offset(&self, node: Node) -> usize {
        let past_first: i64 = (0..3)
            .map(|axis| (node[axis] - self.own.lo[axis]) * self.strides[axis])
            .sum();
        (self.first + past_first) as usize
    }
}
