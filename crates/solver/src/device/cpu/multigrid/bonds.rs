//! How firmly a node that is interpolated holds on to each neighbour and to 0, rounding for rounding
//! as in `interpolation.cu`.

use std::array::from_fn;
use std::ops::Range;

use gridloom_stencil::region::Node;

use super::assembly::positive;
use super::piece::{LANES, Piece, Vector};
use crate::device::multigrid::links::{self, Axes, Offsets};

/// The least bond through a face, as a share of the diagonal. So a node whose weights all run along
/// other axes takes a plain mean. It is far below a rounding, so that a dead neighbour holds no node back.
const LEAST_BOND: f32 = 1.0 / (1_u64 << 44) as f32;

/// A link to a diagonal neighbour counts for at most so many times that one's link to the bond's end.
const SLACK: f32 = 2.0;

/// A mass below this share of the diagonal holds no node to 0. So constants are interpolated exactly,
/// without which Galerkin's products would turn a weak shift into large masses of either sign.
const LEAST_ANCHOR: f32 = 1.0 / 64.0;

#[inline(always)]
pub(super) fn lesser(a: f32, b: f32) -> f32 {
    if a < b { a } else { b }
}

#[inline(always)]
pub(super) fn greater(a: f32, b: f32) -> f32 {
    if a > b { a } else { b }
}

#[inline(always)]
fn least_bond(inverse: f32) -> f32 {
    let share = LEAST_BOND / inverse.abs();
    if inverse == 0.0 { 1.0 } else { share }
}

#[inline(always)]
fn anchor(mass: f32, inverse: f32) -> f32 {
    let is_firm = mass * inverse.abs() > LEAST_ANCHOR;
    if is_firm { mass } else { 0.0 }
}

/// It goes cell by cell, since the compiler would gather the lanes of a plain loop over vectors.
#[inline(always)]
pub(super) fn update(row: &mut [Vector], with: &[Vector], join: impl Fn(f32, f32) -> f32) {
    for (own, &other) in row.as_flattened_mut().iter_mut().zip(with.as_flattened()) {
        *own = join(*own, other);
    }
}

#[inline(always)]
pub(super) fn clear(row: &mut [Vector], places: Range<usize>) {
    if !places.is_empty() {
        row.as_flattened_mut()[places].fill(0.0);
    }
}

/// The axis and the side of an offset that is along one axis.
#[inline(always)]
fn face(offset: Node) -> Option<(usize, usize)> {
    let mut axes = (0..3).filter(|&axis| offset[axis] != 0);
    let axis = axes.next().filter(|_| axes.next().is_none())?;
    Some((axis, usize::from(offset[axis] > 0)))
}

impl Piece<'_> {
    /// The neighbours along some `axes` that a node can have a bond with.
    #[inline(always)]
    pub(super) fn bonded(&self, axes: Axes) -> Offsets {
        match self.task.matrix.has_links() {
            true => links::offsets(axes).neighbours(),
            false => links::offsets(axes).faces(),
        }
    }

    /// Those of nodes that are `between` along these axes, with the neighbour at an `offset`.
    #[inline(always)]
    pub(super) fn bonds(&self, between: Axes, offset: Node, bonds: &mut [Vector]) {
        let (matrix, face) = (&self.task.matrix, face(offset));
        match face.filter(|_| !matrix.has_links()) {
            Some((axis, side)) => self.widest_ways(between, axis, side, bonds),
            None => self.summed_links(between, offset, bonds),
        }
        update(bonds, self.vectors(matrix.inverse), |bond, inverse| {
            greater(bond, face.map_or(0.0, |_| least_bond(inverse)))
        });
        if let Some((axis, side)) = face {
            clear(bonds, self.walls(axis, side));
        }
    }

    /// The weight towards a neighbour, or the weakest of three on a detour to it, if that is more.
    #[inline(always)]
    fn widest_ways(&self, between: Axes, axis: usize, side: usize, bonds: &mut [Vector]) {
        let (matrix, end) = (&self.task.matrix, self.beside(axis, side));
        let along = matrix.weight(axis, side);
        // The three weights of each detour, and the places from which it would cross a wall.
        let mut detours: [([&[Vector]; 3], Range<usize>); 4] = Default::default();
        let mut count = 0;
        for &across in self
            .axes
            .iter()
            .filter(|&across| between >> across & 1 == 0)
        {
            for turn in 0..2 {
                let (aside, past) = (matrix.weight(across, turn), self.beside(across, turn));
                let last = end
                    .beside(across, turn)
                    .vectors(matrix.weight(across, 1 - turn));
                let weights = [self.vectors(aside), past.vectors(along), last];
                detours[count] = (weights, self.walls(across, turn));
                count += 1;
            }
        }
        for (at, (bond, direct)) in bonds.iter_mut().zip(self.vectors(along)).enumerate() {
            let mut widest = *direct;
            for ([first, second, third], walls) in &detours[..count] {
                let (first, second, third) = (first[at], second[at], third[at]);
                let mut detour: Vector =
                    from_fn(|lane| lesser(lesser(first[lane], second[lane]), third[lane]));
                if walls.start < (at + 1) * LANES && at * LANES < walls.end {
                    let is_open = |lane: usize| !walls.contains(&(at * LANES + lane));
                    detour = from_fn(|lane| if is_open(lane) { detour[lane] } else { 0.0 });
                }
                widest = from_fn(|lane| greater(widest[lane], detour[lane]));
            }
            *bond = widest;
        }
    }

    /// The links towards a neighbour and the nodes beside it, as far as those hold on to it.
    #[inline(always)]
    fn summed_links(&self, between: Axes, offset: Node, bonds: &mut [Vector]) {
        let (mut beside, mut count): ([[&[Vector]; 2]; 8], usize) = Default::default();
        for across in links::offsets(self.all_axes() & !between).neighbours() {
            let links = self.links(from_fn(|axis| offset[axis] + across[axis]));
            beside[count] = [links, self.moved(offset).links_back(across)];
            count += 1;
        }
        for (at, (bond, direct)) in bonds.iter_mut().zip(self.links(offset)).enumerate() {
            let mut sum = *direct;
            for [links, holds] in &beside[..count] {
                let (link, hold) = (links[at], holds[at]);
                sum = from_fn(|lane| sum[lane] + lesser(link[lane], SLACK * positive(hold[lane])));
            }
            *bond = sum;
        }
    }

    /// What holds the nodes to 0.
    #[inline(always)]
    pub(super) fn anchors(&self, anchors: &mut [Vector]) {
        let (matrix, is_between) = (&self.task.matrix, |axis: usize| {
            self.task.axis >> axis & 1 == 1
        });
        let masses = self.at(self.node, anchors.len() * LANES).mass();
        let inverses = self.vectors(matrix.inverse);
        anchors.copy_from_slice(masses.as_chunks().0);
        update(anchors, inverses, anchor);
        for &axis in self.axes {
            if matrix.has_links() && !is_between(axis) {
                clear(anchors, self.walls(axis, 0));
                clear(anchors, self.walls(axis, 1));
            }
        }
        let anchors = anchors.as_flattened_mut();
        for axis in (0..3).filter(|&axis| is_between(axis)) {
            for at in self.walls(axis, 1) {
                anchors[at] = match matrix.has_links() {
                    true => anchor(masses[at], inverses.as_flattened()[at]),
                    false => anchors[at] + positive(self.read(matrix.weight(axis, 1))[at]),
                };
            }
        }
    }

    /// The anchor and all bonds.
    #[inline(always)]
    pub(super) fn totals(&self, totals: &mut [Vector], bonds: &mut [Vector]) {
        self.anchors(totals);
        for offset in self.bonded(self.task.axis) {
            self.bonds(self.task.axis, offset, bonds);
            update(totals, bonds, |total, bond| total + bond);
        }
    }
}
