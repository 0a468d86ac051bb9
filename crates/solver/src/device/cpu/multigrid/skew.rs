//! The tasks that only a skewed matrix needs, rounding for rounding as in `skew.cu`.

use std::ops::Range;

use super::assembly::positive;
use super::bonds::{greater, lesser};
use super::piece::{Piece, Room};

/// 2^32 over the golden ratio, whose multiples spread evenly.
const GOLDEN: u32 = 0x9e37_79b9;

#[inline(always)]
fn mix(hash: u32, index: i64) -> u32 {
    let hash = hash.wrapping_add(index as u32).wrapping_mul(GOLDEN);
    hash ^ hash >> 15
}

impl Piece<'_> {
    #[inline(always)]
    pub fn link_back(self) {
        for (at, _) in self.has_colour([0; 3]).enumerate().filter(|own| own.1) {
            let own = self.at(self.moved([0, 0, at as i64]).node, 1);
            for (offset, [_, back]) in own.kept_links() {
                let other = own.moved(offset);
                if (0..3).all(|axis| self.task.grid.linked(axis, other.node[axis]).is_some()) {
                    own.write::<f32>(back)[0] = other.read(self.task.x)[0];
                }
            }
        }
    }

    #[inline(always)]
    pub fn upwind(self) {
        for (_, [there, back]) in self.kept_links() {
            for (there, back) in self
                .write::<f32>(there)
                .iter_mut()
                .zip(self.write::<f32>(back))
            {
                let added = positive(lesser(greater(*there, *back), -lesser(*there, *back)));
                (*there, *back) = (*there + added, *back + added);
            }
        }
    }

    #[inline(always)]
    pub fn influence(self, room: &mut Room) {
        let (task, matrix, out) = (self.task, &self.task.matrix, self.write(self.task.out));
        if task.x.address == 0 {
            return out.fill(1.0);
        }
        let [own, others, _] = &mut room.values;
        for sums in [&mut *own, &mut *others] {
            (sums.iter_mut().zip(self.mass())).for_each(|(sum, &mass)| *sum = positive(mass));
        }
        let mut add = |there: &[f32], back: &[f32], x: &[f32], walls: Range<usize>| {
            (own.iter_mut().zip(there)).for_each(|(own, &there)| *own += positive(there));
            (walls.clone()).for_each(|at| others[at] += positive(there[at]));
            let between = self.apart_from(walls);
            let terms = back[between.clone()].iter().zip(&x[between.clone()]);
            for (other, (&back, &x)) in others[between].iter_mut().zip(terms) {
                *other = positive(back).mul_add(x, *other);
            }
        };
        if matrix.has_links() {
            for offset in self.neighbours() {
                let (there, back) = (self.links(offset), self.links_back(offset));
                let x = self.moved(offset).read(task.x);
                add(there.as_flattened(), back.as_flattened(), x, 0..0);
            }
        } else {
            for (axis, side) in self.faces() {
                let (there, other) = (
                    self.read(matrix.weight(axis, side)),
                    self.beside(axis, side),
                );
                let back = other.read(matrix.weight(axis, 1 - side));
                add(there, back, other.read(task.x), self.walls(axis, side));
            }
        }
        let (factor, least) = (task.numbers[0] as f32, task.numbers[1] as f32);
        let terms = self.read::<f32>(task.x).iter().zip(&*own).zip(&*others);
        for (out, ((&x, &own), others)) in out.iter_mut().zip(terms) {
            let aim = if own > 0.0 { others / own } else { x };
            *out = greater(factor.mul_add(aim - x, x), least);
        }
    }

    #[inline(always)]
    pub fn noise(self, room: &mut Room) {
        let (size, bound) = (self.task.numbers[0] as f32, self.task.numbers[1] as f32);
        let row = mix(mix(1, self.node[0]), self.node[1]);
        for (at, &x) in self.read::<f32>(self.task.x).iter().enumerate() {
            room.terms[0][at] = if x.abs() <= bound { 0.0 } else { 1.0 };
            room.terms[1][at] = f64::from(x) * f64::from(x);
        }
        for (at, out) in self.write::<f32>(self.task.out).iter_mut().enumerate() {
            let hash = mix(mix(row, self.node[2] + at as i64), 0);
            *out = if hash >> 31 == 0 { size } else { -size };
        }
    }
}
