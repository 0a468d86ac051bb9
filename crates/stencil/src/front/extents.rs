//! Fields with `only`. Each value that is given to one becomes `if(condition, value, 0)`, so what such a
//! field means does not rest on how a device stores it.

use super::diagnostic::{Diagnostic, Result};
use super::{Compiler, Place, Value, whole};
use crate::ir::graph::POSITION;
use crate::ir::{Binary, Extent, FieldId, Globals, ValueId};
use crate::region::{Region, storage_axes};

impl Compiler {
    /// Keeps `field`, on a grid of this `size`, to the nodes at which `condition` holds.
    pub fn confine(
        &mut self,
        field: FieldId,
        Value(condition): Value,
        text: &str,
        size: [i64; 3],
    ) -> Result<Extent> {
        let refusal = |message: String| Diagnostic::new(&whole(text), message);
        let by_hand = "leave `only` out, and write each value as if(CONDITION, VALUE, 0)";
        let inputs = self.graph.inputs(condition) & POSITION;
        let axes = storage_axes(self.geometry.dimensions)
            .iter()
            .zip(["x", "y", "z"]);
        let axes = Vec::from_iter(axes.filter(|&(axis, _)| inputs & 1 << axis != 0));
        let (axis, name) = match axes[..] {
            [(&axis, name)] => (axis, name),
            [] => {
                return Err(refusal("this is the same at every node".into()).help(
                    "write a condition on position along one axis, as in `i < 10 or i >= nx - 10`",
                ));
            }
            _ => {
                let names = Vec::from_iter(axes.iter().map(|axis| axis.1)).join(" and ");
                return Err(refusal(format!(
                    "`only` takes one axis, and this varies along {names}"
                ))
                .help(format!("give each axis a field of its own; or {by_hand}")));
            }
        };
        let (length, most) = (size[axis], Extent::MOST_NODES);
        if length > most {
            let message =
                format!("`only` takes an axis of up to {most} nodes, and {name} has {length}");
            return Err(refusal(message).help(by_hand));
        }

        let holds = self.graph.with_constant(Binary::NotEqual, condition, 0.0);
        let (line, mut truths) = (Region::of_size([1; 3]), vec![0.0; length as usize]);
        let formula = self.graph.formula(holds);
        formula.fill(
            line.along(axis, 0, length),
            &Globals::START,
            &[],
            &mut truths,
        );
        let (mut runs, mut start) = (vec![], 0);
        for alike in truths.chunk_by(|a, b| a == b) {
            let end = start + alike.len() as i64;
            runs.extend((alike[0] != 0.0).then_some(start..end));
            start = end;
        }
        self.extents.insert(field, holds);
        Ok(Extent { axis, length, runs })
    }

    /// The condition of an `only`, for each entry of the field.
    pub fn conditions(&mut self, text: &str, index: Option<(&str, usize)>) -> Result<Vec<Value>> {
        self.values(text, Place::Extent, index)
            .map_err(|error| match error.help {
                None if error.known.is_empty() => error.help(
                    "write a condition on position along one axis, as in `i < 10 or i >= nx - 10`",
                ),
                _ => error,
            })
    }

    pub fn is_confined(&self, field: FieldId) -> bool {
        self.extents.contains_key(&field)
    }

    /// What `field` holds once it is given `value`.
    pub fn confined(&mut self, field: FieldId, Value(value): Value) -> Value {
        Value(self.masked(field, value))
    }

    pub(super) fn masked(&mut self, field: FieldId, value: ValueId) -> ValueId {
        let Some(&holds) = self.extents.get(&field) else {
            return value;
        };
        let zero = self.graph.constant(0.0);
        self.graph.select(holds, value, zero)
    }
}
