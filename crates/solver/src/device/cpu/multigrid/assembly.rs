//! The tasks that make the matrices, rounding for rounding as in `assembly.cu`.

use std::ops::Range;

use gridloom_simd::real::Real;
use gridloom_stencil::region::{Node, Region};

use super::piece::{Piece, Room};
use crate::device::multigrid::{Array, Grid, Kind, NEGLIGIBLE};

/// Two weights are the same if they differ by no more than this share.
const ASYMMETRY: f32 = 1e-6;

impl Piece<'_> {
    #[inline(always)]
    pub(super) fn faces(&self) -> impl Iterator<Item = (usize, usize)> + use<> {
        self.axes.iter().flat_map(|&axis| [(axis, 0), (axis, 1)])
    }

    #[inline(always)]
    pub(super) fn walls(&self, axis: usize, side: usize) -> Range<usize> {
        match self.task.grid.is_periodic[axis] {
            0 => self.last(axis, side),
            _ => 0..0,
        }
    }

    /// The other places, given those of the `walls` on one side.
    #[inline(always)]
    pub(super) fn apart_from(&self, walls: Range<usize>) -> Range<usize> {
        match walls.start {
            0 => walls.end..self.length,
            first => 0..first,
        }
    }

    #[inline(always)]
    fn get(&self, array: Array, node: Node) -> f32 {
        self.at(node, 1).read(array)[0]
    }

    #[inline(always)]
    fn set(&self, array: Array, node: Node, value: f32) {
        self.at(node, 1).write(array)[0] = value;
    }

    /// Those of its nodes that have cells of their own in `array`.
    #[inline(always)]
    fn stored(self, array: Array) -> impl Iterator<Item = Node> {
        let ([plane, row, first], length) = (self.node, self.length as i64);
        let length = if array.stores(self.node) { length } else { 0 };
        (first..first + length).map(move |column| [plane, row, column])
    }

    #[inline(always)]
    pub fn term<T: Real>(self, room: &mut Room) {
        let (task, [terms, faint, ..]) = (self.task, &mut room.terms);
        let terms = &mut terms[..self.length];
        for (term, &value) in terms.iter_mut().zip(self.read::<T>(task.field)) {
            *term = task.numbers[0] * value.into();
        }
        self.halve(terms);
        let stored = match task.kind {
            Kind::Mirror => self.walls(task.axis as usize, 1),
            _ => 0..self.length,
        };
        if task.out.address != 0 && task.out.stores(self.node) {
            let node = [
                self.node[0],
                self.node[1],
                self.node[2] + stored.start as i64,
            ];
            let out = self.at(node, stored.len()).write::<f32>(task.out);
            (out.iter_mut().zip(&terms[stored.clone()]))
                .for_each(|(out, &term)| *out = term as f32);
        }
        if task.kind == Kind::Term {
            for (term, faint) in terms.iter_mut().zip(faint) {
                *term = term.abs();
                *faint = f64::from(*term != 0.0 && *term < task.numbers[1]);
            }
            return;
        }
        terms[stored.clone()].fill(0.0);
        let compared = if stored.is_empty() {
            self.length
        } else {
            stored.start
        };
        for (term, &known) in terms
            .iter_mut()
            .zip(self.at(self.node, compared).read::<f32>(task.out))
        {
            let is_same = (*term as f32 - known).abs() <= ASYMMETRY * known.abs();
            *term = f64::from(!is_same);
        }
    }

    #[inline(always)]
    pub fn invert(self, room: &mut Room) {
        let matrix = &self.task.matrix;
        if !matrix.inverse.stores(self.node) {
            return;
        }
        let [diagonals, totals, _] = &mut room.values;
        diagonals[..self.length].copy_from_slice(self.mass());
        totals.fill(0.0);
        let mut add = |weights: &[f32]| {
            for ((diagonal, total), weight) in diagonals.iter_mut().zip(&mut *totals).zip(weights) {
                (*diagonal, *total) = (*diagonal + weight, *total + weight.abs());
            }
        };
        if matrix.has_links() {
            (self.neighbours()).for_each(|offset| add(self.links(offset).as_flattened()));
        } else {
            (self.faces()).for_each(|(axis, side)| add(self.read(matrix.weight(axis, side))));
        }
        if self.task.x.address != 0 {
            let (share, sizes) = (self.task.numbers[0] as f32, self.read::<f32>(self.task.x));
            for ((diagonal, total), size) in diagonals.iter_mut().zip(&mut *totals).zip(sizes) {
                if *diagonal <= share * size {
                    (*diagonal, *total) = (0.0, 0.0);
                }
            }
        }
        let inverses = self.write::<f32>(matrix.inverse).iter_mut();
        for ((inverse, diagonal), &total) in inverses.zip(diagonals).zip(&*totals) {
            // With this diagonal no eigenvalue of the smoother passes 2, whatever the signs.
            let (own, mean) = (diagonal.abs(), 0.5 * (diagonal.abs() + total));
            let safe = if own > mean { own } else { mean };
            let sign = if total > 0.0 { 1.0 } else { -1.0 };
            *inverse = if safe > NEGLIGIBLE { sign / safe } else { 0.0 };
        }
    }

    #[inline(always)]
    pub fn isolate(self) {
        let (grid, matrix) = (&self.task.grid, &self.task.matrix);
        let mass = matrix.inverse.at(matrix.mass);
        for node in self.stored(mass) {
            for (axis, side) in self.faces() {
                let (weight, other) = (
                    matrix.weight(axis, side),
                    self.at(node, 1).beside(axis, side),
                );
                if !grid.is_wall(node, axis, side) && self.get(matrix.inverse, other.node) <= 0.0 {
                    self.set(mass, node, self.get(mass, node) + self.get(weight, node));
                    self.set(weight, node, 0.0);
                }
            }
        }
    }

    #[inline(always)]
    pub fn diffuse(self) {
        let matrix = &self.task.matrix;
        let mass = matrix.inverse.at(matrix.mass);
        for node in self.stored(mass) {
            let allowed = self.task.numbers[0] as f32 * positive(self.get(mass, node));
            for &axis in self.axes {
                let weights = [0, 1].map(|side| matrix.weight(axis, side));
                let [lower, upper] = weights.map(|weight| self.get(weight, node));
                let lack = -lower.min(upper) - allowed;
                if lack > 0.0 && lower.max(upper) > 0.0 {
                    self.set(weights[0], node, lower + lack);
                    self.set(weights[1], node, upper + lack);
                }
            }
        }
    }

    #[inline(always)]
    pub fn coarsen(self) {
        let (grid, fine, coarse) = (&self.task.grid, &self.task.matrix, &self.task.coarse);
        for node in self.stored(coarse.inverse) {
            let first = |axis: usize, more: i64| (node[axis] + more) << grid.is_coarsened[axis];
            let children = Region {
                lo: [0, 1, 2].map(|axis| first(axis, 0)),
                hi: [0, 1, 2].map(|axis| first(axis, 1).min(grid.size[axis].into())),
            };
            if fine.mass != 0 {
                let mass = self.sum(fine.inverse.at(fine.mass), children);
                self.set(coarse.inverse.at(coarse.mass), node, positive(mass));
            }
            for (axis, side) in self.faces() {
                let edge = [children.lo[axis], children.hi[axis] - 1][side];
                let is_wall = grid.is_wall([edge; 3], axis, side);
                if side == 0 || is_wall || !coarse.is_symmetric() {
                    let weight = self.coarse_weight(children, axis, side);
                    self.set(coarse.weight(axis, side), node, weight);
                    if is_wall {
                        self.set(coarse.symmetric().weight(axis, side), node, weight);
                    }
                }
            }
        }
    }

    #[inline(always)]
    fn sum(&self, array: Array, region: Region) -> f32 {
        let mut sum = 0.0;
        for plane in region.lo[0]..region.hi[0] {
            for row in region.lo[1]..region.hi[1] {
                for column in region.lo[2]..region.hi[2] {
                    sum += self.get(array, [plane, row, column]);
                }
            }
        }
        sum
    }

    /// The weights through one face of a parent add up, and fall as the distance between centres grows.
    #[inline(always)]
    fn coarse_weight(&self, children: Region, axis: usize, side: usize) -> f32 {
        let (grid, fine) = (&self.task.grid, &self.task.matrix);
        let (size, count) = (i64::from(grid.size[axis]), children.size()[axis]);
        let (edge, outwards) = (
            [children.lo[axis], children.hi[axis] - 1][side],
            2 * side as i64 - 1,
        );
        let layer = |index: i64| children.along(axis, index, index + 1);
        let own = positive(self.sum(fine.weight(axis, side), layer(edge)));
        let (width, joined) = widths(grid, axis, edge);
        if grid.is_wall([edge; 3], axis, side) {
            if count == 1 || own == 0.0 {
                return own;
            }
            // The wall is in series with the way from the centre of the child to that of the parent.
            let inner = positive(self.sum(fine.weight(axis, 1 - side), layer(edge)));
            let least = width / joined;
            let share = inner / (inner + (1.0 - least) * own);
            return own * if share > least { share } else { least };
        }
        if count == size {
            return 0.0;
        }
        let (next_width, next_joined) = widths(grid, axis, (edge + outwards).rem_euclid(size));
        // What one row has more than the other is carried, not spread, and so does not fall.
        let back = self.sum(fine.weight(axis, 1 - side), layer(edge + outwards));
        let shared = if back < own { back } else { own };
        (width + next_width) / (joined + next_joined) * positive(shared) + (own - shared)
    }

    #[inline(always)]
    pub fn strengths(self, room: &mut Room) {
        for (axis, terms) in room.terms[..3].iter_mut().enumerate() {
            let terms = &mut terms[..self.length];
            if !self.axes.contains(&axis) {
                terms.fill(0.0);
                continue;
            }
            let lower = self.read::<f32>(self.task.matrix.weight(axis, 0));
            let upper = self.read::<f32>(self.task.matrix.weight(axis, 1));
            for ((term, lower), upper) in terms.iter_mut().zip(lower).zip(upper) {
                *term = (lower.abs() + upper.abs()).into();
            }
            let (low, high) = (self.walls(axis, 0), self.walls(axis, 1));
            for at in low.clone().chain(high.clone()) {
                let between = |walls: &Range<usize>, weight: f32| {
                    if walls.contains(&at) {
                        0.0
                    } else {
                        weight.abs()
                    }
                };
                terms[at] = (between(&low, lower[at]) + between(&high, upper[at])).into();
            }
        }
        self.count_barriers(room);
        if !self.task.matrix.is_symmetric() {
            self.count_skewed(&mut room.terms[3][..self.length]);
        }
    }

    #[inline(always)]
    fn count_barriers(self, room: &mut Room) {
        let ([totals, weakest, _], least) = (&mut room.values, self.task.numbers[1] as f32);
        totals[..self.length].fill(0.0);
        weakest[..self.length].fill(f32::MAX);
        for (axis, side) in self
            .faces()
            .filter(|&(axis, _)| self.task.grid.size[axis] > 1)
        {
            let (walls, weights) = (
                self.walls(axis, side),
                self.read::<f32>(self.task.matrix.weight(axis, side)),
            );
            let between = self.apart_from(walls);
            let rows = totals.iter_mut().zip(&mut *weakest).zip(weights);
            for ((total, weakest), weight) in rows.take(between.end).skip(between.start) {
                let size = weight.abs();
                *total += size;
                *weakest = weakest.min(if size < least { f32::MAX } else { size });
            }
        }
        let (share, counts) = (
            self.task.numbers[0] as f32,
            &mut room.terms[3][..self.length],
        );
        for ((count, &total), &weakest) in counts.iter_mut().zip(&*totals).zip(&*weakest) {
            *count = f64::from(weakest < share * total);
        }
    }

    #[inline(always)]
    fn count_skewed(self, counts: &mut [f64]) {
        let (matrix, share) = (&self.task.matrix, self.task.numbers[2] as f32);
        for &axis in self.axes {
            let (walls, there) = (
                self.walls(axis, 1),
                self.read::<f32>(matrix.weight(axis, 1)),
            );
            let back = self.beside(axis, 1).read::<f32>(matrix.weight(axis, 0));
            let length = if walls.is_empty() {
                self.length
            } else {
                walls.start
            };
            for ((count, there), back) in counts[..length].iter_mut().zip(there).zip(back) {
                let is_skewed = (there - back).abs() > share * (there + back).abs();
                *count = if is_skewed { 1.0 } else { *count };
            }
        }
    }

    #[inline(always)]
    fn column_sums(self, sums: &mut [f32]) {
        let matrix = &self.task.matrix;
        sums.copy_from_slice(&self.mass()[..self.length]);
        for (axis, side) in self.faces() {
            let (walls, there) = (
                self.walls(axis, side),
                self.read::<f32>(matrix.weight(axis, side)),
            );
            let back = self
                .beside(axis, side)
                .read::<f32>(matrix.weight(axis, 1 - side));
            for (at, sum) in sums.iter_mut().enumerate() {
                *sum += there[at] - if walls.contains(&at) { 0.0 } else { back[at] };
            }
        }
    }

    #[inline(always)]
    pub fn survey(self, room: &mut Room) {
        let (matrix, mass) = (&self.task.matrix, self.mass());
        let ([anchors, below, _], [counts, anchored, negative, volumes]) =
            (&mut room.values, &mut room.terms);
        (below.iter_mut().zip(mass)).for_each(|(below, mass)| *below = positive(-mass));
        (anchors.iter_mut().zip(mass)).for_each(|(anchor, mass)| *anchor = mass.abs());
        for (axis, side) in self.faces() {
            let weights = self.read::<f32>(matrix.weight(axis, side));
            (self.walls(axis, side)).for_each(|at| anchors[at] += weights[at].abs());
            if self.task.numbers[1] != 0.0 {
                (below.iter_mut().zip(weights))
                    .for_each(|(below, weight)| *below += positive(-weight));
            }
        }
        if self.task.numbers[2] != 0.0 {
            self.column_sums(&mut anchors[..self.length]);
        }
        for (at, &inverse) in self.read::<f32>(matrix.inverse).iter().enumerate() {
            let if_live = |value: f32| if inverse > 0.0 { value.into() } else { 0.0 };
            let is_held = anchors[at] * inverse >= self.task.numbers[0] as f32;
            (counts[at], volumes[at]) = (if_live(is_held.into()), if_live(1.0));
            (anchored[at], negative[at]) = (if_live(anchors[at]), if_live(below[at]));
        }
        self.halve(volumes);
    }
}

#[inline(always)]
pub(super) fn positive(value: f32) -> f32 {
    if value > 0.0 { value } else { 0.0 }
}

/// The widths of a cell and of its parent.
#[inline(always)]
fn widths(grid: &Grid, axis: usize, index: i64) -> (f32, f32) {
    let size = i64::from(grid.size[axis]);
    let width = |index: i64| {
        if index == size - 1 {
            grid.last_width[axis]
        } else {
            1.0
        }
    };
    let has_partner = grid.is_coarsened[axis] == 1 && index ^ 1 < size;
    (
        width(index),
        width(index) + if has_partner { width(index ^ 1) } else { 0.0 },
    )
}
