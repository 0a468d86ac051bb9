//! The tasks that make and use a matrix with links, rounding for rounding as in `links.cu`.

use gridloom_stencil::region::Node;

use super::piece::{Piece, Room, Vector, WIDTH};
use crate::device::multigrid::Array;
use crate::device::multigrid::links::{self, Axes, LINKS, Offsets};

impl<'a> Piece<'a> {
    #[inline(always)]
    pub(super) fn all_axes(&self) -> Axes {
        links::set_of(self.axes.iter().copied())
    }

    #[inline(always)]
    pub(super) fn neighbours(&self) -> Offsets {
        links::offsets(self.all_axes()).neighbours()
    }

    #[inline(always)]
    pub(super) fn links(&self, offset: Node) -> &'a [Vector] {
        self.links_by_way(offset, 0)
    }

    /// Those that the neighbours at an `offset` have to its nodes.
    #[inline(always)]
    pub(super) fn links_back(&self, offset: Node) -> &'a [Vector] {
        self.links_by_way(offset, 1)
    }

    #[inline(always)]
    fn links_by_way(&self, offset: Node, way: usize) -> &'a [Vector] {
        let (matrix, number) = (&self.task.matrix, links::number(offset));
        let (keeper, address) = match number < LINKS {
            true => (*self, matrix.links[way][number]),
            false => (
                self.moved(offset),
                matrix.links[1 - way][2 * LINKS - number],
            ),
        };
        keeper.vectors(matrix.inverse.at(address))
    }

    /// The offsets of the neighbours before its nodes, with the arrays of the links there and back.
    #[inline(always)]
    pub(super) fn kept_links(self) -> impl Iterator<Item = (Node, [Array; 2])> {
        let matrix = &self.task.matrix;
        self.neighbours().before().map(|offset| {
            let array = |way: usize| matrix.inverse.at(matrix.links[way][links::number(offset)]);
            (offset, [array(0), array(1)])
        })
    }

    #[inline(always)]
    pub(super) fn product_of_links(&self, x: Array, room: &mut [f32; WIDTH]) {
        let (matrix, own) = (&self.task.matrix, self.vectors(x).as_flattened());
        let masses = self.vectors(matrix.inverse.at(matrix.mass)).as_flattened();
        for ((product, mass), own) in room.iter_mut().zip(masses).zip(own) {
            *product = mass * own;
        }
        for offset in self.neighbours() {
            let others = self.moved(offset).vectors(x).as_flattened();
            let terms = (self.links(offset).as_flattened().iter().zip(own)).zip(others);
            for (product, ((link, own), other)) in room.iter_mut().zip(terms) {
                *product = link.mul_add(own - other, *product);
            }
        }
    }

    #[inline(always)]
    pub fn relax(self, room: &mut Room) {
        if self.task.x.address != 0 {
            return self.smooth(room);
        }
        let (task, factor) = (self.task, self.task.numbers[0] as f32);
        let terms = (self.read::<f32>(task.matrix.inverse).iter()).zip(self.read::<f32>(task.rhs));
        for (out, (inverse, rhs)) in self.write::<f32>(task.out).iter_mut().zip(terms) {
            *out = (factor * inverse.abs()) * rhs;
        }
    }

    /// Whether the task's numbers are the colour of the node at an `offset` from each.
    #[inline(always)]
    pub(super) fn has_colour(&self, offset: Node) -> impl Iterator<Item = bool> {
        let (task, first) = (self.task, self.moved(offset).node);
        let has = move |axis: usize, index: i64| {
            let linked = task.grid.linked(axis, index);
            linked.is_some_and(|index| task.grid.colour(axis, index) as f64 == task.numbers[axis])
        };
        let row_has = has(0, first[0]) && has(1, first[1]);
        let length = if row_has { self.length as i64 } else { 0 };
        (first[2]..first[2] + length).map(move |column| has(2, column))
    }

    #[inline(always)]
    pub fn colour(self) {
        let out = self.write::<f32>(self.task.out);
        out.fill(0.0);
        (out.iter_mut().zip(self.has_colour([0; 3]))).for_each(|(out, has)| *out = has.into());
    }

    #[inline(always)]
    pub fn link(self) {
        let x = self.read::<f32>(self.task.x);
        for (offset, [there, _]) in self.kept_links() {
            let links = self.write::<f32>(there);
            for ((link, &x), has) in links.iter_mut().zip(x).zip(self.has_colour(offset)) {
                *link = if has { x } else { *link };
            }
        }
    }

    #[inline(always)]
    pub fn diagonal(self) {
        let inverses = self.read::<f32>(self.task.matrix.inverse);
        for (out, &inverse) in self.write::<f32>(self.task.out).iter_mut().zip(inverses) {
            *out = if inverse > 0.0 { 1.0 / inverse } else { 0.0 };
        }
    }

    #[inline(always)]
    pub fn ground(self) {
        let matrix = &self.task.matrix;
        let masses = self.write::<f32>(matrix.inverse.at(matrix.mass));
        for offset in self.neighbours() {
            let inverses = self.moved(offset).read::<f32>(matrix.inverse);
            let terms = self.links(offset).as_flattened().iter().zip(inverses);
            for (mass, (&link, &inverse)) in masses.iter_mut().zip(terms) {
                *mass += if inverse == 0.0 { link } else { 0.0 };
            }
        }
    }

    /// Clears the `terms` at the places of those of its nodes that are dead.
    #[inline(always)]
    fn clear_dead(self, terms: &mut [f32]) {
        for (term, &inverse) in terms
            .iter_mut()
            .zip(self.read::<f32>(self.task.matrix.inverse))
        {
            *term = if inverse == 0.0 { 0.0 } else { *term };
        }
    }

    #[inline(always)]
    pub fn prune(self) {
        let matrix = &self.task.matrix;
        self.clear_dead(self.write(matrix.inverse.at(matrix.mass)));
        for (offset, ways) in self.kept_links() {
            for way in ways {
                let links = self.write::<f32>(way);
                self.clear_dead(links);
                self.moved(offset).clear_dead(links);
            }
        }
    }
}
