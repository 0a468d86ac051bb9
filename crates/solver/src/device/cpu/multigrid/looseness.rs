//! How well one value can stand for the children of a parent, as in `assembly.cu`.

use gridloom_stencil::region::Node;

use super::assembly::positive;
use super::piece::{Piece, Room};

/// The tie of a child with itself.
const FIRM: f32 = 1e38;
/// So often each link between the children is followed, which finds all but the most winding ways.
const SWEEPS: usize = 3;

impl Piece<'_> {
    #[inline(always)]
    pub fn looseness(self, room: &mut Room) {
        for at in 0..self.length {
            let parent = [self.node[0], self.node[1], self.node[2] + at as i64];
            let own = f64::from(self.tightness(parent));
            for (terms, limit) in room.terms.iter_mut().zip(self.task.numbers) {
                terms[at] = f64::from(own * limit < 1.0);
            }
        }
    }

    /// The least ratio of tie to diagonal.
    #[inline(always)]
    fn tightness(&self, parent: Node) -> f32 {
        let (grid, matrix) = (&self.task.grid, &self.task.matrix);
        // The bit 4 of a child's number is its plane, 2 its row and 1 its column.
        let is_upper = |child: usize, axis: usize| child & 4 >> axis != 0;
        let (mut inverses, mut masses, mut lower) = ([0.0; 8], [0.0; 8], [[0.0_f32; 3]; 8]);
        let mut root: Option<usize> = None;
        for child in 0..8 {
            let along = |axis: usize| {
                let (shift, step) = (grid.is_coarsened[axis], i64::from(is_upper(child, axis)));
                let index = (parent[axis] << shift) + step;
                (step <= shift.into() && index < grid.size[axis].into()).then_some(index)
            };
            let (Some(plane), Some(row), Some(column)) = (along(0), along(1), along(2)) else {
                continue;
            };
            let own = self.at([plane, row, column], 1);
            inverses[child] = own.read::<f32>(matrix.inverse)[0];
            masses[child] = positive(own.mass()[0]);
            for axis in (0..3).filter(|&axis| is_upper(child, axis)) {
                lower[child][axis] = own.read(matrix.weight(axis, 0))[0];
            }
            if inverses[child] > 0.0 && root.is_none_or(|root| inverses[child] < inverses[root]) {
                root = Some(child);
            }
        }
        let mut ties = [0.0_f32; 8];
        ties[root.unwrap_or(0)] = FIRM;
        for axis in [[0, 1, 2]; SWEEPS].into_iter().flatten() {
            for upper in (0..8).filter(|&child| is_upper(child, axis)) {
                let (other, weight) = (upper ^ 4 >> axis, lower[upper][axis]);
                for (from, to) in [(upper, other), (other, upper)] {
                    ties[to] = ties[to].max(ties[from].min(weight));
                }
            }
        }
        let live = (0..8).filter(|&child| inverses[child] > 0.0);
        live.map(|child| (ties[child] + masses[child]) * inverses[child])
            .fold(1.0, f32::min)
    }
}
