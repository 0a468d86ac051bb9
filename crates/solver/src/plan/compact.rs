//! The buffers of a field with `only`, which leave out the indices at which it is 0.
//!
//! Each index that a block keeps along the field's axis has a *slot*. With `i < 2 or i >= 6` on 8 nodes
//! and a ghost at each end, the indices -1, 0, 1, 6, 7 and 8 have the slots 0 to 5.

use std::ops::Range;

use gridloom_stencil::cuda::Placement;
use gridloom_stencil::ir::Extent;
use gridloom_stencil::region::{Node, Reach, Region};

use super::Layout;

#[derive(Clone, Debug)]
pub struct Compact {
    pub axis: usize,
    /// The indices that are kept, each run with the slot of its first.
    runs: Vec<(Range<i64>, i64)>,
    /// With slots in place of indices along the axis. Nothing writes its first cells, which stay 0.
    pub layout: Layout,
}

impl Compact {
    /// For a block whose other fields have the layout `whole`. All ghosts along the axis are kept.
    pub fn new(extent: &Extent, whole: &Layout, cell_bytes: usize) -> Self {
        let (axis, Layout { own, padded, .. }) = (extent.axis, *whole);
        let (lo, hi) = (padded.lo[axis], padded.hi[axis]);
        let kept = std::iter::once(lo..0).chain(extent.runs.iter().cloned());
        let (mut runs, mut slots) = (Vec::<(Range<i64>, i64)>::new(), 0);
        for run in kept.chain(std::iter::once(extent.length..hi)) {
            let run = run.start.max(lo)..run.end.min(hi);
            let length = (run.end - run.start).max(0);
            match runs.last_mut() {
                _ if length == 0 => {}
                Some((last, _)) if last.end == run.start => last.end = run.end,
                _ => runs.push((run, slots)),
            }
            slots += length;
        }
        let slots_below = |index: i64| -> i64 {
            let below = |(run, _): &(Range<i64>, i64)| index.clamp(run.start, run.end) - run.start;
            runs.iter().map(below).sum()
        };
        let own = own.along(axis, slots_below(own.lo[axis]), slots_below(own.hi[axis]));
        let padded = padded.along(axis, 0, slots);
        let halo = Reach {
            lo: [0, 1, 2].map(|axis| own.lo[axis] - padded.lo[axis]),
            hi: [0, 1, 2].map(|axis| padded.hi[axis] - own.hi[axis]),
        };
        Self {
            axis,
            runs,
            layout: Layout::new(own, halo, cell_bytes),
        }
    }

    /// One that leaves nothing out, and whose slots are the indices.
    pub fn whole(layout: Layout) -> Self {
        let planes = layout.padded.lo[0]..layout.padded.hi[0];
        Self {
            axis: 0,
            runs: vec![(planes, layout.padded.lo[0])],
            layout,
        }
    }

    /// The parts of `region` that are kept, each with the same box in slots.
    pub fn pieces(&self, region: Region) -> impl Iterator<Item = (Region, Region)> {
        let (axis, lo, hi) = (self.axis, region.lo[self.axis], region.hi[self.axis]);
        let first = self.runs.partition_point(|(run, _)| run.end <= lo);
        let runs = self.runs[first..].iter();
        runs.take_while(move |(run, _)| run.start < hi)
            .map(move |(run, slot)| {
                let (lo, hi, shift) = (lo.max(run.start), hi.min(run.end), slot - run.start);
                (
                    region.along(axis, lo, hi),
                    region.along(axis, lo + shift, hi + shift),
                )
            })
    }

    /// Where a node of the padded box lies. For one that is left out, that is a cell which stays 0.
    pub fn offset(&self, node: Node) -> usize {
        let piece = self.pieces(Region::of_node(node)).next();
        piece.map_or(0, |(_, slots)| self.layout.offset(slots.lo))
    }

    /// The node whose cell this is.
    pub fn node(&self, mut cell: Node) -> Node {
        let (run, slot) = &self.runs[self.runs.partition_point(|run| run.1 <= cell[self.axis]) - 1];
        cell[self.axis] += run.start - slot;
        cell
    }

    /// The slot of each index of the `padded` box, or -1.
    pub fn table(&self, padded: Region) -> Vec<f64> {
        let (axis, mut table) = (self.axis, vec![-1.0; padded.size()[self.axis] as usize]);
        for (run, first) in &self.runs {
            for (index, slot) in run.clone().zip(*first..) {
                table[(index - padded.lo[axis]) as usize] = slot as f64;
            }
        }
        table
    }

    pub fn placement(&self) -> Placement {
        let layout = &self.layout;
        Placement {
            first: layout.offset(layout.own.along(self.axis, 0, 0).lo) as i64,
            strides: [layout.strides[0], layout.strides[1]],
            cells: layout.cells,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_keeps_its_part_of_the_extent_and_its_ghosts() {
        let extent = Extent {
            axis: 2,
            length: 8,
            runs: vec![0..2, 6..8],
        };
        let halo = Reach {
            lo: [0, 0, 1],
            hi: [0, 0, 1],
        };
        for (own, slots, own_slots) in [
            (0..8, &[0, 1, 2, -1, -1, -1, -1, 3, 4, 5][..], 4),
            (2..6, &[0, -1, -1, -1, -1, 1], 0),
            (3..5, &[-1; 4], 0),
        ] {
            let whole = Layout::new(
                Region::of_size([3; 3]).along(2, own.start, own.end),
                halo,
                4,
            );
            let compact = Compact::new(&extent, &whole, 4);
            let expected = Vec::from_iter(slots.iter().map(|&slot| f64::from(slot)));
            assert_eq!(compact.table(whole.padded), expected);
            assert_eq!(compact.layout.own.size(), [3, 3, own_slots]);
            for (piece, cells) in compact.pieces(whole.padded) {
                assert!(
                    cells
                        .nodes()
                        .map(|cell| compact.node(cell))
                        .eq(piece.nodes())
                );
            }
        }
    }
}
