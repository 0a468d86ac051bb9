//! The coefficients of a value that is linear in a field.

use std::collections::{BTreeMap, HashMap};

use super::check::Checker;
use super::diagnostic::{Diagnostic, Result};
use super::parser::Expression;
use super::reductions::Reductions;
use crate::ir::graph::{FIELDS, Graph, REDUCTIONS};
use crate::ir::{Binary, FieldId, Global, Offset, Op, Unary, ValueId};

/// What multiplies each read of the field. The part that reads none is left out.
pub type Coefficients = BTreeMap<Offset, ValueId>;

/// Whether `value` reads `field`, if only within a reduction.
fn uses(graph: &Graph, reductions: &Reductions, value: ValueId, field: FieldId) -> bool {
    let (mut pending, mut seen) = (vec![value], vec![false; reductions.unplaced.len()]);
    while let Some(value) = pending.pop() {
        for id in graph.needed(&[value], |id| graph.inputs(id) & (FIELDS | REDUCTIONS) == 0) {
            match graph.op(id) {
                Op::Read(read, _) if read == field => return true,
                Op::Global(Global::Unplaced(number)) if !seen[number] => {
                    seen[number] = true;
                    pending.push(reductions.unplaced[number].1);
                }
                _ => {}
            }
        }
    }
    false
}

/// None if `value` is not linear in `field`.
pub fn coefficients(
    graph: &mut Graph,
    reductions: &Reductions,
    value: ValueId,
    field: FieldId,
) -> Option<Coefficients> {
    let (zero, one) = (graph.constant(0.0), graph.constant(1.0));
    // Only the values that read the field have an entry.
    let mut all: HashMap<ValueId, Coefficients> = HashMap::new();
    for id in graph.needed(&[value], |_| false) {
        let (op, reads) = (graph.op(id), |id| all.contains_key(&id));
        let of = |id, offset| *all.get(&id).and_then(|of| of.get(&offset)).unwrap_or(&zero);
        if matches!(op, Op::Global(Global::Unplaced(_))) && uses(graph, reductions, id, field) {
            return None;
        }
        let mut each = |coefficient: &dyn Fn(&mut Graph, Offset) -> ValueId| {
            let operands = op.operands().filter_map(|id| all.get(&id));
            let offsets = operands.flat_map(|of| of.keys().copied());
            Coefficients::from_iter(offsets.map(|at| (at, coefficient(graph, at))))
        };
        let own = match op {
            Op::Read(read, offset) if read == field => [(offset, one)].into(),
            _ if !op.operands().any(reads) => continue,
            Op::Unary(Unary::Neg, a) => each(&|graph, at| graph.unary(Unary::Neg, of(a, at))),
            Op::Binary(op @ (Binary::Add | Binary::Sub), a, b) => {
                each(&|graph, at| graph.binary(op, of(a, at), of(b, at)))
            }
            Op::Binary(op @ (Binary::Mul | Binary::Div), a, b) if !reads(b) => {
                each(&|graph, at| graph.binary(op, of(a, at), b))
            }
            Op::Binary(Binary::Mul, a, b) if !reads(a) => {
                each(&|graph, at| graph.binary(Binary::Mul, a, of(b, at)))
            }
            Op::Select(test, a, b) if !reads(test) => {
                each(&|graph, at| graph.select(test, of(a, at), of(b, at)))
            }
            _ => return None,
        };
        graph.spend(own.len()).ok()?;
        all.insert(id, own);
    }
    Some(all.remove(&value).unwrap_or_default())
}

/// Whether it has no diagonal neighbour.
pub fn is_star(coefficients: &Coefficients) -> bool {
    let axes = |offset: &Offset| offset.iter().filter(|&&distance| distance != 0).count();
    coefficients.keys().all(|offset| axes(offset) <= 1)
}

fn reach(coefficients: &Coefficients) -> i32 {
    let distances = coefficients.keys().flatten();
    distances.map(|distance| distance.abs()).max().unwrap_or(0)
}

impl Checker<'_> {
    /// The value and the coefficients of the left side of a solve for `field`, called `name`.
    pub fn left_side(
        &mut self,
        left: &Expression,
        (field, name): (FieldId, &str),
    ) -> Result<(ValueId, Coefficients)> {
        let value = self.value(left)?;
        let found = coefficients(self.graph, self.reductions, value, field);
        self.graph.spend(0).map_err(super::at(&left.span))?;
        let Some(found) = found else {
            let part = self.smallest(left, field, &|found| found.is_none());
            return Err(
                Diagnostic::new(&part.span, format!("this is not linear in `{name}`")).help(
                    format!(
                        "`{name}` may be added, and scaled by what does not use it; \
                     take that part from a copy of `{name}`, and `repeat` the solve"
                    ),
                ),
            );
        };
        if found.is_empty() {
            let message = format!("the left side does not use `{name}`");
            return Err(Diagnostic::new(&left.span, message).help(format!(
                "put the terms in `{name}` on the left, as in laplace({name}) = ..."
            )));
        }
        if reach(&found) > 1 {
            let is_wide = |found: Option<Coefficients>| found.is_some_and(|of| reach(&of) > 1);
            let message = format!(
                "the left side reads `{name}` {} nodes away, and a solve reaches one",
                reach(&found)
            );
            let part = self.smallest(left, field, &is_wide);
            return Err(Diagnostic::new(&part.span, message).help(format!(
                "use differences of order 2, and dxb(k * dxf({name})) in place of dx(k * dx({name}))"
            )));
        }
        Ok((value, found))
    }

    /// The innermost part of a faulty `expression` that has the fault too.
    fn smallest<'e, 'a>(
        &mut self,
        expression: &'e Expression<'a>,
        field: FieldId,
        is_faulty: &dyn Fn(Option<Coefficients>) -> bool,
    ) -> &'e Expression<'a> {
        // A part has no value of its own if it uses the index of a sum around it.
        let inner = expression.parts().into_iter().find(|part| {
            self.value(part).is_ok_and(|value| {
                is_faulty(coefficients(self.graph, self.reductions, value, field))
            })
        });
        inner.map_or(expression, |inner| self.smallest(inner, field, is_faulty))
    }
}
