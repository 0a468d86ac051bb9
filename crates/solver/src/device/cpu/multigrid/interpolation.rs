//! Interpolation that follows the matrix, and its transpose, rounding for rounding as in
//! `interpolation.cu`. Each task works out whole stretches of a row, and keeps its own nodes.

use super::assembly::positive;
use super::bonds::{clear, update};
use super::piece::{LANES, Piece, Room, Vector};
use crate::device::multigrid::{Array, links};

impl Piece<'_> {
    /// From the first to the last of its nodes that are between along the task's axes and no others,
    /// with the step from one to the next.
    #[inline(always)]
    fn chosen(self) -> Option<(Self, usize)> {
        let shifts = self.task.grid.is_coarsened;
        let differs =
            |axis: usize| (self.node[axis] as i32 ^ self.task.axis >> axis) & shifts[axis];
        let (skipped, step) = (differs(2) as usize, 1 << shifts[2]);
        let further = self.length.checked_sub(skipped + 1)? / step * step;
        let first = self.moved([0, 0, skipped as i64]).node;
        (differs(0) + differs(1) == 0).then(|| (self.at(first, further + 1), step))
    }

    #[inline(always)]
    fn rows<'r>(&self, room: &'r mut Room) -> [&'r mut [Vector]; 3] {
        let (count, [a, b, c]) = (self.length.div_ceil(LANES), &mut room.values);
        [a, b, c].map(
            #[inline(always)]
            |row| &mut row.as_chunks_mut().0[..count],
        )
    }

    /// Adds its cells of an array times the `bonds`. Other threads write that array beyond them.
    #[inline(always)]
    fn add_bonded(&self, array: Array, bonds: &[Vector], sums: &mut [Vector]) {
        let terms = bonds.as_flattened().iter().zip(self.read::<f32>(array));
        for (sum, (bond, &cell)) in sums.as_flattened_mut().iter_mut().zip(terms) {
            *sum = bond.mul_add(cell, *sum);
        }
    }

    /// Those of every `step`th node.
    #[inline(always)]
    fn parents(self, step: usize) -> Self {
        let first = [0, 1, 2].map(|axis| self.node[axis] >> self.task.grid.is_coarsened[axis]);
        self.at(first, self.length.div_ceil(step))
    }

    #[inline(always)]
    pub fn interpolate(self, room: &mut Room) {
        let Some((own, step)) = self.chosen() else {
            return;
        };
        let (task, [values, totals, bonds]) = (self.task, own.rows(room));
        if task.axis == 0 {
            let parents = own.parents(step).read::<f32>(task.other);
            let kept = values.as_flattened_mut().iter_mut().step_by(step);
            kept.zip(parents)
                .for_each(|(value, &parent)| *value = parent);
        } else {
            own.anchors(totals);
            update(values, totals, |_, anchor| task.numbers[0] as f32 * anchor);
            for offset in own.bonded(task.axis) {
                own.bonds(task.axis, offset, bonds);
                own.moved(offset).add_bonded(task.out, bonds, values);
                update(totals, bonds, |total, bond| total + bond);
            }
            update(values, totals, |value, total| value / total);
        }
        let (values, out) = (values.as_flattened(), own.write::<f32>(task.out));
        (0..own.length)
            .step_by(step)
            .for_each(|at| out[at] = values[at]);
        if task.x.address != 0 {
            let x = own.write::<f32>(task.x);
            (0..own.length)
                .step_by(step)
                .for_each(|at| x[at] += values[at]);
        }
    }

    #[inline(always)]
    pub fn distribute(self, room: &mut Room) {
        let Some((own, step)) = self.chosen() else {
            return;
        };
        let (task, [values, totals, bonds]) = (self.task, own.rows(room));
        values.as_flattened_mut()[..own.length].copy_from_slice(own.read(task.x));
        for offset in own.bonded(task.grid.coarsened() & !task.axis) {
            let (axes, other) = ((0..3).filter(|&axis| offset[axis] != 0), own.moved(offset));
            let back = [-offset[0], -offset[1], -offset[2]];
            other.bonds(task.axis | links::set_of(axes.clone()), back, bonds);
            // No node is between the two ends of an axis of odd size.
            for axis in axes.filter(|&axis| task.grid.size[axis] % 2 == 1) {
                clear(bonds, own.last(axis, usize::from(offset[axis] > 0)));
            }
            other.add_bonded(task.x, bonds, values);
        }
        if task.axis == 0 {
            let parents = own.parents(step).write::<f32>(task.out);
            let kept = values.as_flattened().iter().step_by(step);
            (parents.iter_mut().zip(kept)).for_each(|(parent, &value)| *parent = value);
            return;
        }
        own.totals(totals, bonds);
        update(values, totals, |value, total| value / total);
        let (values, x) = (values.as_flattened(), own.write::<f32>(task.x));
        (0..own.length)
            .step_by(step)
            .for_each(|at| x[at] = values[at]);
    }

    #[inline(always)]
    pub fn defect(self, room: &mut Room) {
        let (task, out) = (self.task, self.write::<f32>(self.task.out));
        if task.rhs.address != 0 {
            out.copy_from_slice(self.read(task.rhs));
        } else {
            out.copy_from_slice(self.mass());
            for (axis, side) in self.faces().filter(|_| !task.matrix.has_links()) {
                let weights = self.read::<f32>(task.matrix.weight(axis, side));
                self.walls(axis, side).for_each(|at| out[at] += weights[at]);
            }
            out.iter_mut()
                .for_each(|out| *out *= task.numbers[0] as f32);
        }
        let product = self.product(task.x, &mut room.values[0]);
        let terms = product.iter().zip(self.read::<f32>(task.matrix.inverse));
        for (out, (product, &inverse)) in out.iter_mut().zip(terms) {
            *out = if inverse == 0.0 { 0.0 } else { *out - product };
        }
        if task.with.address != 0 {
            (out.iter_mut().zip(self.read::<f32>(task.with))).for_each(|(out, with)| *out *= with);
        }
    }

    #[inline(always)]
    pub fn bond_looseness(self, room: &mut Room) {
        (room.terms.iter_mut()).for_each(|terms| terms[..self.length].fill(0.0));
        let Some((own, step)) = self.chosen() else {
            return;
        };
        let [totals, bonds, _] = own.rows(room);
        own.totals(totals, bonds);
        let totals = &room.values[0];
        let (inverses, masses) = (own.read::<f32>(self.task.matrix.inverse), own.mass());
        for at in (0..own.length)
            .step_by(step)
            .filter(|&at| inverses[at] > 0.0)
        {
            let tightness = f64::from((totals[at] + positive(masses[at])) * inverses[at]);
            for (terms, limit) in room.terms.iter_mut().zip(self.task.numbers) {
                terms[at] = f64::from(tightness * limit < 1.0);
            }
        }
    }
}
