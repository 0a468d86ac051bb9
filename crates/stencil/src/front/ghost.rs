//! What a wall makes of the unknown of a `solve`, one node past it.

use super::Compiler;
use super::linear::coefficients;
use crate::ir::graph::{Graph, Limit};
use crate::ir::{Binary, FieldId, Image, Offset, Op, Rule, ValueId};

/// It is `a` times its image, plus a part that belongs to the right side.
pub struct Ghost {
    pub a: ValueId,
    /// Whether the node is the last before the wall.
    pub is_last: ValueId,
    /// From that node.
    pub offset: Offset,
    /// Whether the mirror passes through that node, so that the image is the one behind it.
    pub is_on_node: bool,
}

impl Ghost {
    /// The image of a neighbour past the wall.
    pub fn image(&self, neighbour: Offset) -> Offset {
        let steps = 1 + i32::from(self.is_on_node);
        [0, 1, 2].map(|axis| neighbour[axis] - steps * self.offset[axis])
    }
}

impl Compiler {
    /// None if that neighbour is another node, round a periodic axis.
    pub(super) fn ghost(
        &mut self,
        field: FieldId,
        (axis, side): (usize, usize),
        rule: Rule,
    ) -> Result<Option<Ghost>, Limit> {
        let (nodes, mut offset) = (self.walls.size[axis], [0; 3]);
        offset[axis] = 2 * side as i32 - 1;
        let a = match rule.is_periodic() {
            true if nodes > 1.0 => return Ok(None),
            true => self.graph.constant(1.0),
            false => {
                let factor = self.wall_factor(field, offset)?;
                (self.graph).with_constant(Binary::Mul, factor, f64::from(rule.a as i8))
            }
        };
        Ok(Some(Ghost {
            a,
            is_last: is_last(&mut self.graph, axis, side, nodes),
            offset,
            is_on_node: rule.image == (Image::Mirrored { on_node: true }),
        }))
    }

    /// What a wall multiplies the read at `offset` by.
    fn wall_factor(&mut self, field: FieldId, offset: Offset) -> Result<ValueId, Limit> {
        let read = self.graph.intern(Op::Read(field, offset));
        let read = self.walls.apply(&mut self.graph, read)?;
        let found = coefficients(&mut self.graph, &self.reductions, read, field);
        let factor = found.ok_or(Limit::Size)?.remove(&offset);
        Ok(factor.unwrap_or_else(|| self.graph.constant(0.0)))
    }
}

/// Whether the node is the last before a face, on an axis of so many `nodes`.
pub fn is_last(graph: &mut Graph, axis: usize, side: usize, nodes: f64) -> ValueId {
    let index = graph.intern(Op::Index(axis));
    graph.with_constant(Binary::Equal, index, side as f64 * (nodes - 1.0))
}
