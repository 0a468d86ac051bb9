//! The rows of a `solve` with diagonals, neighbour by neighbour. See [`Term::Link`].

use super::linear::Coefficients;
use super::solve::Equation;
use super::terms::is_last;
use super::{Compiler, Faces};
use crate::ir::graph::Limit;
use crate::ir::{Binary, Image, Offset, Term, Unary, ValueId};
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
            let (rule, nodes) = (faces[axis][side].0, self.walls.size[axis]);
            let mut outwards = [0; 3];
            outwards[axis] = 2 * side as i32 - 1;
            // A ghost is `a` times its image. Round an axis of one node, that is the node itself.
            let a = match rule.is_periodic() {
                true if nodes > 1.0 => continue,
                true => self.graph.constant(1.0),
                false => {
                    let wall = self.wall_factor(equation.field, outwards)?;
                    (self.graph).with_constant(Binary::Mul, wall, f64::from(rule.a as i8))
                }
            };
            let is_on_node = rule.image == (Image::Mirrored { on_node: true });
            let graph = &mut self.graph;
            let is_last = is_last(graph, axis, side, nodes);
            for (ghost, weight) in weights.clone() {
                if ghost[axis] != outwards[axis] {
                    continue;
                }
                let mut image = ghost;
                image[axis] = -ghost[axis] * i32::from(is_on_node);
                let past = graph.select(is_last, weight, zero);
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
