//! Cells addressed by node, in a block's buffer or in a ring of planes.

use gridloom_stencil::ir::FieldId;
use gridloom_stencil::region::{Node, Region};

use crate::plan::{Compact, Layout};

/// Where one time level of one field is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Location {
    /// The buffer that the pass reads.
    Before(FieldId),
    /// The buffer that the pass writes.
    After(FieldId),
    Ring(usize),
}

/// Making an address is safe. Whoever uses one answers for the node being in the view.
#[derive(Clone, Copy)]
pub struct View<T> {
    /// The address of `corner`.
    start: *mut T,
    corner: Node,
    plane_stride: usize,
    pub row_stride: usize,
    /// After this many planes, a ring starts again. It is 0 for a buffer.
    period: u64,
}

// SAFETY: a view is only an address and strides.
unsafe impl<T> Send for View<T> {}
// SAFETY: likewise.
unsafe impl<T> Sync for View<T> {}

impl<T: Copy> View<T> {
    pub fn of_buffer(cells: &mut [T], layout: &Layout) -> Self {
        let corner = layout.padded.lo;
        Self {
            start: cells.as_mut_ptr().wrapping_add(layout.offset(corner)),
            corner,
            plane_stride: layout.strides[0] as usize,
            row_stride: layout.strides[1] as usize,
            period: 0,
        }
    }

    /// The last `planes` planes of `frame`, without gaps.
    pub fn of_ring(start: *mut T, frame: Region, planes: usize) -> Self {
        let [_, rows, columns] = frame.size().map(|size| size as usize);
        Self {
            start,
            corner: frame.lo,
            plane_stride: rows * columns,
            row_stride: columns,
            period: planes as u64,
        }
    }

    #[inline]
    pub fn at(&self, node: Node) -> *mut T {
        let plane = (node[0] - self.corner[0]) as u64;
        let plane = plane.checked_rem(self.period).unwrap_or(plane) as isize;
        let [row, column] = [1, 2].map(|axis| (node[axis] - self.corner[axis]) as isize);
        let cell = plane * self.plane_stride as isize + row * self.row_stride as isize + column;
        self.start.wrapping_offset(cell)
    }

    /// How an address in `plane` moves on to the planes after it.
    pub fn plane_step(&self, plane: i64) -> PlaneStep {
        let slot = ((plane - self.corner[0]) as u64).checked_rem(self.period);
        PlaneStep {
            stride: self.plane_stride as isize,
            left: slot.map_or(u64::MAX, |slot| self.period - slot),
            period: self.period,
        }
    }

    /// The same cells, with the one at `cell` addressed as `node`.
    fn shifted(mut self, cell: Node, node: Node) -> Self {
        self.corner = [0, 1, 2].map(|axis| self.corner[axis] + node[axis] - cell[axis]);
        self
    }

    /// Copies a part of one plane from a compact buffer, with zeros for what that leaves out.
    ///
    /// # Safety
    /// As for [`Self::copy_from`], where `buffer` has the layout of `kept`.
    pub unsafe fn expand(&self, buffer: &Self, kept: &Compact, part: Region) {
        // SAFETY: the caller's promise, and zero bits are a number.
        unsafe {
            (part.rows()).for_each(|row| self.at(row).write_bytes(0, part.size()[2] as usize));
            for (piece, slots) in kept.pieces(part) {
                self.copy_from(&buffer.shifted(slots.lo, piece.lo), piece);
            }
        }
    }

    /// The reverse.
    ///
    /// # Safety
    /// Likewise.
    pub unsafe fn compress(&self, buffer: &Self, kept: &Compact, part: Region) {
        for (piece, slots) in kept.pieces(part) {
            // SAFETY: the caller's promise.
            unsafe { buffer.shifted(slots.lo, piece.lo).copy_from(self, piece) };
        }
    }

    /// Copies a part of one plane from another view.
    ///
    /// # Safety
    /// Both views must hold `part`, and no other thread may use it in this one.
    pub unsafe fn copy_from(&self, other: &Self, part: Region) {
        let [_, rows, columns] = part.size().map(|size| size as usize);
        let (from, to) = (other.at(part.lo), self.at(part.lo));
        for row in 0..rows {
            // SAFETY: the caller's promise.
            unsafe {
                let (from, to) = (
                    from.add(row * other.row_stride),
                    to.add(row * self.row_stride),
                );
                match columns {
                    1 => *to = *from,
                    _ => to.copy_from_nonoverlapping(from, columns),
                }
            }
        }
    }
}

/// Steps from plane to plane, at less cost than [`View::at`].
pub struct PlaneStep {
    stride: isize,
    /// The steps until a ring starts again.
    left: u64,
    period: u64,
}

impl PlaneStep {
    /// Through a table with one entry for each plane.
    pub const TABLE: Self = Self {
        stride: 1,
        left: u64::MAX,
        period: 0,
    };

    /// The distance to the next plane, in cells.
    #[inline]
    pub fn step(&mut self) -> isize {
        self.left -= 1;
        if self.left > 0 {
            return self.stride;
        }
        self.left = self.period;
        self.stride * (1 - self.period as isize)
    }
}
