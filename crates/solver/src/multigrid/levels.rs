//! The grids of a hierarchy, which follow from the whole grid and its weights, and their blocks.
//!
//! A coarser grid joins pairs of nodes along the axes that are most strongly coupled: 13 nodes become
//! 7, 4, 2 and 1. A parent belongs to the block of its first child, until blocks grow so small that
//! neighbours are merged.

use gridloom_stencil::ir::Operator;
use gridloom_stencil::region::Region;

use crate::device::multigrid::Grid;
use crate::plan::{BlockId, Partition, coarsenings};

/// Blocks with fewer nodes than this spend their time on messages.
const LEAST_NODES: usize = 16_384;

/// The nodes of a block along one axis, which may be none.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span {
    pub lo: i64,
    pub hi: i64,
    /// That of the problem's block whose device holds it.
    pub place: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Shape {
    pub grid: Grid,
    pub spans: [Vec<Span>; 3],
    /// How often the finest grid was coarsened to give it.
    pub depth: usize,
}

impl Shape {
    pub fn finest(partition: &Partition, operator: &Operator) -> Self {
        let spans = |axis: usize| {
            Vec::from_iter((0..partition.blocks_along(axis)).map(|place| Span {
                lo: partition.cut(axis, place),
                hi: partition.cut(axis, place + 1),
                place,
            }))
        };
        Self {
            grid: Grid {
                size: partition.size.map(|nodes| nodes as i32),
                is_periodic: operator.is_periodic.map(i32::from),
                is_halved: operator.is_halved.map(|sides| sides.map(i32::from)),
                is_coarsened: [0; 3],
                last_width: [1.0; 3],
            },
            spans: [0, 1, 2].map(spans),
            depth: 0,
        }
    }

    pub fn nodes(&self) -> usize {
        self.grid.size.iter().map(|&nodes| nodes as usize).product()
    }

    /// Those with more than one node.
    pub fn axes(&self) -> usize {
        self.grid.size.iter().filter(|&&nodes| nodes > 1).count()
    }

    /// The nodes along the longest axis.
    pub fn longest(&self) -> f64 {
        self.grid.size.into_iter().fold(1, i32::max).into()
    }

    /// Those that are halved, once for each face.
    pub fn nodes_on_mirrors(&self) -> usize {
        let on_faces = |axis: usize| {
            let faces: i32 = self.grid.is_halved[axis].iter().sum();
            faces as usize * self.nodes() / self.grid.size[axis] as usize
        };
        (0..3).map(on_faces).sum()
    }

    pub fn blocks(&self) -> usize {
        self.spans.iter().map(Vec::len).product()
    }

    /// The nodes of a block, if it has a part in this level.
    pub fn region(&self, block: BlockId) -> Option<Region> {
        let span = |axis: usize| {
            self.spans[axis]
                .iter()
                .find(|span| span.place == block[axis])
        };
        let spans = [span(0)?, span(1)?, span(2)?];
        Some(Region {
            lo: spans.map(|span| span.lo),
            hi: spans.map(|span| span.hi),
        })
    }

    fn coarser(&self) -> Self {
        let mut next = self.clone();
        for axis in (0..3).filter(|&axis| self.grid.is_coarsened[axis] == 1) {
            let (size, last) = (self.grid.size[axis], self.grid.last_width[axis]);
            next.grid.size[axis] = (size + 1) / 2;
            next.grid.last_width[axis] = (last + (1 - size % 2) as f32) / 2.0;
            for span in &mut next.spans[axis] {
                (span.lo, span.hi) = ((span.lo + 1) / 2, (span.hi + 1) / 2);
            }
        }
        next.grid.is_coarsened = [0; 3];
        next.depth += 1;
        next
    }

    /// The same grid in fewer blocks, if its own are too small.
    fn gathered(&self) -> Option<Self> {
        let mut next = self.clone();
        while self.nodes() < LEAST_NODES * next.blocks() {
            let cut = (0..3).filter(|&axis| next.spans[axis].len() > 1);
            let width = |&axis: &usize| self.grid.size[axis] as usize / next.spans[axis].len();
            let Some(thinnest) = cut.min_by_key(width) else {
                break;
            };
            let merged = next.spans[thinnest].chunks(2).map(|pair| Span {
                hi: pair[pair.len() - 1].hi,
                ..pair[0]
            });
            next.spans[thinnest] = merged.collect();
        }
        (next != *self).then_some(next)
    }

    /// This level and all below it, given the sum of the weights along each axis and any depth
    /// from which it interpolates in `grains`. A level that is not coarsened is the last, or is
    /// followed by itself in fewer blocks.
    pub fn hierarchy(mut self, strengths: [f64; 3], grains: Option<usize>) -> Vec<Self> {
        // A wall has no weight between nodes.
        let strengths = [0, 1, 2].map(|axis| {
            let faces = self.grid.size[axis] - 1 + self.grid.is_periodic[axis];
            strengths[axis] * f64::from(self.grid.size[axis]) / f64::from(faces.max(1))
        });
        let mut all = vec![];
        for is_coarsened in coarsenings(self.grid.size.map(i64::from), strengths, grains) {
            self.grid.is_coarsened = is_coarsened.map(i32::from);
            let next = self.coarser();
            all.push(std::mem::replace(&mut self, next));
            if let Some(gathered) = self.gathered() {
                all.push(std::mem::replace(&mut self, gathered));
            }
        }
        all.push(self);
        all
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hierarchy(size: [i64; 3], ranks: [usize; 3], strengths: [f64; 3]) -> Vec<Shape> {
        let operator = Operator {
            number: 0,
            is_star: true,
            is_uniform: [false; 2],
            strengths,
            is_periodic: [true; 3],
            is_halved: [[false; 2]; 3],
            has_row_factor: false,
            has_column_factor: false,
            is_factor_partial: false,
            fields: vec![],
            globals: vec![],
            uses_step: false,
        };
        let partition = Partition::new(size, ranks, &[1.0]).unwrap();
        Shape::finest(&partition, &operator).hierarchy(strengths, None)
    }

    #[test]
    fn a_weak_axis_waits_until_the_others_are_as_weak() {
        let levels = hierarchy([13, 1, 8], [1; 3], [16.0, 0.0, 1.0]);
        let sizes = Vec::from_iter(levels.iter().map(|level| level.grid.size));
        assert_eq!(
            sizes,
            [
                [13, 1, 8],
                [7, 1, 8],
                [4, 1, 8],
                [2, 1, 4],
                [1, 1, 2],
                [1, 1, 1]
            ]
        );
    }

    #[test]
    fn many_ranks_have_the_grids_of_one_and_gather_by_degrees() {
        let (size, strengths) = ([1009, 997, 1013], [1.0; 3]);
        let (one, many) = (
            hierarchy(size, [1; 3], strengths),
            hierarchy(size, [16, 9, 7], strengths),
        );
        let grids = |levels: &[Shape]| {
            let all = levels.iter().map(|level| level.grid);
            Vec::from_iter(all.filter(|grid| grid.is_coarsened != [0; 3]))
        };
        assert_eq!(grids(&one), grids(&many));
        let mut blocks = Vec::from_iter(many.iter().map(Shape::blocks));
        blocks.dedup();
        assert_eq!(blocks, [1008, 504, 80, 12, 2, 1]);
    }
}
