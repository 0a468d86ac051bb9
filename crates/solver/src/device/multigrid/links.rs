//! The neighbours of a node on a level that has links, and the colours that tell them apart.
//! `cuda/multigrid/links.cu` has the same.

use gridloom_stencil::region::Node;

use super::task::Grid;

/// Half of a node's 26 neighbours come before it.
pub const LINKS: usize = 13;

/// A set of axes, with the bit `1 << axis` for each.
pub type Axes = i32;

pub fn set_of(axes: impl IntoIterator<Item = usize>) -> Axes {
    axes.into_iter().fold(0, |set, axis| set | 1 << axis)
}

/// The offsets of at most one node along some `axes`, 0 among them, in the order of their numbers.
#[inline(always)]
pub fn offsets(axes: Axes) -> Offsets {
    // A bit for each number: the node's own, and then those a step away along each axis.
    let widen = |numbers: u32, (axis, step): (i32, u32)| match axes >> axis & 1 {
        1 => numbers << step | numbers | numbers >> step,
        _ => numbers,
    };
    Offsets([(0, 9), (1, 3), (2, 1)].into_iter().fold(1 << LINKS, widen))
}

#[derive(Clone, Copy)]
pub struct Offsets(u32);

impl Offsets {
    /// Without 0.
    #[inline(always)]
    pub fn neighbours(self) -> Self {
        Self(self.0 & !(1 << LINKS))
    }

    /// Those of the neighbours before a node, whose links it keeps.
    #[inline(always)]
    pub fn before(self) -> Self {
        Self(self.0 & ((1 << LINKS) - 1))
    }

    /// Those along just one axis.
    #[inline(always)]
    pub fn faces(self) -> Self {
        Self(self.0 & (offsets(1).0 | offsets(2).0 | offsets(4).0)).neighbours()
    }
}

impl Iterator for Offsets {
    type Item = Node;

    #[inline(always)]
    fn next(&mut self) -> Option<Node> {
        let number = (self.0 != 0).then_some(self.0.trailing_zeros())?;
        self.0 &= self.0 - 1;
        Some([number / 9, number / 3 % 3, number % 3].map(|step| i64::from(step) - 1))
    }
}

/// From 0 to 26. The node itself has [`LINKS`].
#[inline(always)]
pub fn number([plane, row, column]: Node) -> usize {
    (9 * plane + 3 * row + column + LINKS as i64) as usize
}

impl Grid {
    pub fn coarsened(&self) -> Axes {
        set_of((0..3).filter(|&axis| self.is_coarsened[axis] == 1))
    }

    /// The index that a link leads to, if it has one. Round an axis of two nodes, both ways lead to
    /// the same node, and only the way that does not wrap has a link.
    #[inline(always)]
    pub fn linked(&self, axis: usize, index: i64) -> Option<i64> {
        let size = i64::from(self.size[axis]);
        match self.is_periodic[axis] == 1 && size > 2 {
            true => Some(index.rem_euclid(size)),
            false => (0..size).contains(&index).then_some(index),
        }
    }

    /// Any three nodes in a row differ in colour. Round a periodic axis that takes up to two runs
    /// of four, as in 0123 0123 012 for 11 nodes. Five nodes take five colours.
    #[inline(always)]
    pub fn colour(&self, axis: usize, index: i64) -> i64 {
        let size = i64::from(self.size[axis]);
        let in_fours = 4 * (size % 3) * i64::from(self.is_periodic[axis]);
        match index < in_fours {
            true if size == 5 => index,
            true => index % 4,
            false => (index - in_fours) % 3,
        }
    }

    pub fn colours(&self, axis: usize) -> i64 {
        let first = 0..i64::from(self.size[axis]).min(5);
        1 + first.fold(0, |most, index| most.max(self.colour(axis, index)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_and_those_that_it_is_linked_to_all_differ_in_colour() {
        for (size, is_periodic) in (1..40).flat_map(|size| [(size, 0), (size, 1)]) {
            let grid = Grid {
                size: [size; 3],
                is_periodic: [is_periodic; 3],
                ..Grid::default()
            };
            for index in 0..i64::from(size) {
                let near = (index - 1..=index + 1).filter_map(|index| grid.linked(0, index));
                let mut colours = Vec::from_iter(near.map(|index| grid.colour(0, index)));
                colours.sort();
                assert!(colours.is_sorted_by(|a, b| a < b), "{index} of {size}");
                assert!(colours.iter().all(|&colour| colour < grid.colours(0)));
            }
        }
    }
}
