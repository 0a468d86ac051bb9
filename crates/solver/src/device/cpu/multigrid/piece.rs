//! A stretch of one row of a task, and its cells in the task's arrays.

use gridloom_simd::prefetch;
use gridloom_stencil::region::Node;

use crate::device::multigrid::{Array, Kind, SUMS, Task};

/// The most nodes in a piece. It is even, so that no piece parts two children.
pub const WIDTH: usize = 512;
pub const LANES: usize = 8;
/// How many cells ahead a product asks for what its task will load.
const AHEAD: isize = 512;

pub type Vector = [f32; LANES];

/// What a thread holds for the piece in hand.
pub struct Room {
    pub values: [[f32; WIDTH]; 3],
    pub terms: [[f64; WIDTH]; SUMS],
}

impl Room {
    pub fn new() -> Self {
        Self {
            values: [[0.0; WIDTH]; 3],
            terms: [[0.0; WIDTH]; SUMS],
        }
    }
}

#[derive(Clone, Copy)]
pub struct Piece<'a> {
    pub task: &'a Task,
    /// Those that the grid has.
    pub axes: &'static [usize],
    pub node: Node,
    pub length: usize,
}

/// The methods of the tasks keep to the nodes that their kinds use, and never hold two slices of
/// the same cells while they write them.
impl<'a> Piece<'a> {
    /// # Safety
    /// The task's arrays must hold all that its kind uses for these nodes, and no other thread may
    /// use what it writes.
    pub unsafe fn new(task: &'a Task, axes: &'static [usize], node: Node, length: usize) -> Self {
        Self {
            task,
            axes,
            node,
            length,
        }
    }

    #[inline(always)]
    fn start<T>(&self, array: Array) -> *mut T {
        (array.address as *mut T).wrapping_offset(array.offset(self.node) as isize)
    }

    #[inline(always)]
    pub(super) fn read<T>(&self, array: Array) -> &'a [T] {
        // SAFETY: as promised to `new`.
        unsafe { std::slice::from_raw_parts(self.start(array), self.length) }
    }

    #[inline(always)]
    pub(super) fn write<T>(&self, array: Array) -> &'a mut [T] {
        // SAFETY: likewise.
        unsafe { std::slice::from_raw_parts_mut(self.start(array), self.length) }
    }

    /// Its cells in whole vectors, of an array that the task does not write.
    #[inline(always)]
    pub(super) fn vectors(&self, array: Array) -> &'a [Vector] {
        // SAFETY: a vector starts within the piece, and every array has a margin that it may end in.
        unsafe {
            std::slice::from_raw_parts(self.start::<f32>(array).cast(), self.length.div_ceil(LANES))
        }
    }

    #[inline(always)]
    pub(super) fn at(self, node: Node, length: usize) -> Self {
        Self {
            node,
            length,
            ..self
        }
    }

    #[inline(always)]
    pub(super) fn moved(self, offset: Node) -> Self {
        let node = [0, 1, 2].map(|axis| self.node[axis] + offset[axis]);
        Self { node, ..self }
    }

    /// The piece that is one node further to a `side`.
    #[inline(always)]
    pub(super) fn beside(mut self, axis: usize, side: usize) -> Self {
        self.node[axis] += 2 * side as i64 - 1;
        self
    }

    #[inline(always)]
    fn masses(&self) -> *const f32 {
        static NONE: [f32; WIDTH] = [0.0; WIDTH];
        match self.task.matrix.mass {
            0 => NONE.as_ptr(),
            mass => self.start(self.task.matrix.inverse.at(mass)),
        }
    }

    #[inline(always)]
    pub(super) fn mass(&self) -> &'a [f32] {
        // SAFETY: as in `read`.
        unsafe { std::slice::from_raw_parts(self.masses(), self.length) }
    }

    /// The place among its nodes of the one beside a wall, if any, or else all or none of them.
    #[inline(always)]
    pub(super) fn last(&self, axis: usize, side: usize) -> std::ops::Range<usize> {
        let last = side as i64 * i64::from(self.task.grid.size[axis] - 1) - self.node[axis];
        match axis {
            2 if (0..self.length as i64).contains(&last) => last as usize..last as usize + 1,
            0 | 1 if last == 0 => 0..self.length,
            _ => 0..0,
        }
    }

    /// Halves the values of the rows of the matrix that are halved.
    #[inline(always)]
    pub(super) fn halve(&self, values: &mut [f64]) {
        for &axis in self.axes {
            for side in (0..2).filter(|&side| self.task.grid.is_halved[axis][side] != 0) {
                (values[self.last(axis, side)].iter_mut()).for_each(|value| *value *= 0.5);
            }
        }
    }

    /// `A x`. Differences keep the digits that a diagonal would cancel.
    #[inline(always)]
    pub(super) fn product<'r>(&self, x: Array, room: &'r mut [f32; WIDTH]) -> &'r mut [f32] {
        match self.axes.len() {
            _ if self.task.matrix.has_links() => self.product_of_links(x, room),
            1 => self.product_along([2], x, room),
            2 => self.product_along([0, 2], x, room),
            _ => self.product_along([0, 1, 2], x, room),
        }
        &mut room[..self.length]
    }

    #[inline(always)]
    fn product_along<const N: usize>(&self, axes: [usize; N], x: Array, room: &mut [f32; WIDTH]) {
        let (matrix, own, mass) = (self.task.matrix, self.start::<f32>(x), self.masses());
        let (row, strides) = (
            matrix.inverse.offset(self.node),
            [x.strides[0], x.strides[1], 1],
        );
        // SAFETY: a vector starts within the piece, and every array has a margin that it may end in.
        let load = |cells: *const f32, at: isize| unsafe {
            cells.offset(at).cast::<[f32; LANES]>().read()
        };
        // Each array is walked in short bursts, which a processor's own prefetcher follows badly.
        let or_own = |array: Array, is_used: bool| if is_used { self.start(array) } else { own };
        let (rhs, out) = (self.task.rhs, self.task.out);
        let streams = [
            own.wrapping_offset(strides[0] as isize),
            or_own(rhs, rhs.address != 0),
            or_own(out, self.task.kind != Kind::Restrict),
        ];
        let vectors = &mut room.as_chunks_mut::<LANES>().0[..self.length.div_ceil(LANES)];
        for (number, vector) in vectors.iter_mut().enumerate() {
            let at = (number * LANES) as isize;
            for cells in streams {
                prefetch(cells.wrapping_offset(at + AHEAD).cast());
            }
            let (values, mut product) = (load(own, at), load(mass, at));
            for lane in 0..LANES {
                product[lane] *= values[lane];
            }
            for axis in axes {
                for (side, sign) in [(0, -1), (1, 1)] {
                    let weights =
                        (matrix.weights[axis][side] as *const f32).wrapping_offset(row as isize);
                    let (weights, others) = (
                        load(weights, at),
                        load(own, at + sign * strides[axis] as isize),
                    );
                    for lane in 0..LANES {
                        product[lane] =
                            weights[lane].mul_add(values[lane] - others[lane], product[lane]);
                    }
                }
            }
            *vector = product;
        }
    }
}
