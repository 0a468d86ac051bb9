//! The rows of a `solve` with diagonals, neighbour by neighbour. See [`Term::Link`].

use super::linear::Coefficients;
use super::solve::Equation;
use super::{Compiler, Faces};
use crate::ir::graph::Limit;
use crate::ir::{Binary, Offset, Term, Unary, ValueId};
use crate::region::storage_axes;

impl Compiler {
    /// Gives the term of each offset, from the factor of each `row` and its `mass` away from walls.
    pub(super) fn links(
        &mut self,
        equation: &Equation,
        faces: &Faces,
        row: ValueId,
        mut mass: ValueId,
    ) -> Result<Vec<(Term, ValueId)>, Limit> {
        let (axes, zero) = (
            storage_axes(self.geometry.dimensions),
            self.graph.constant(0.0),
        );
        let offsets = (0..27).map(|number| [number / 9, number / 3, number].map(|n| n % 3 - 1));
        let is_used =
            |offset: &Offset| (0..3).all(|axis| offset[axis] == 0 || axes.contains(&axis));
        let mut weights = Coefficients::from_iter(offsets.filter(is_used).map(|at| (at, zero)));
        for (&offset, &coefficient) in &equation.coefficients {
            let scaled = self.graph.binary(Binary::Mul, coefficient, row);
            weights.insert(offset, self.graph.unary(Unary::Neg, scaled));
        }
        for (axis, side) in axes.iter().flat_map(|&axis| [(axis, 0), (axis, 1)]) {
            let Some(wall) = self.ghost(equation.field, (axis, side), faces[axis][side].0)? else {
                continue;
            };
            let (graph, a, is_last) = (&mut self.graph, wall.a, wall.is_last);
            for (ghost, weight) in weights.clone() {
                if ghost[axis] != wall.offset[axis] {
                    continue;
                }
                let (image, past) = (wall.image(ghost), graph.select(is_last, weight, zero));
                let moved = graph.binary(Binary::Mul, past, a);
                let lost = graph.binary(Binary::Sub, past, moved);
                mass = graph.binary(Binary::Add, mass, lost);
                weights.insert(image, graph.binary(Binary::Add, weights[&image], moved));
                weights.insert(ghost, graph.select(is_last, zero, weight));
            }
        }
        weights.insert([0; 3], mass);
        Ok(Vec::from_iter(
            weights
                .into_iter()
                .map(|(offset, id)| (Term::Link(offset), id)),
        ))
    }
}
