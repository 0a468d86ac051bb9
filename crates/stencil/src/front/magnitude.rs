//! How large the terms of a right side are before they cancel, which bounds its roundings.

use std::collections::BTreeMap;

use crate::ir::graph::{Graph, Limit, Outputs};
use crate::ir::{Binary, FieldId, Op, Unary, ValueId};

/// A value is followed through a chain of so many fields.
const MOST_FIELDS: usize = 3;

/// See [`crate::ir::Term::Magnitude`]. For `(a - b) * c` it is `(|a| + |b|) * |c|`.
pub fn magnitude(graph: &mut Graph, root: ValueId) -> ValueId {
    use Binary::{Add, Div, Mul, Sub};
    // For each value, that and whether it may be more than the absolute value.
    let mut found = BTreeMap::<ValueId, (ValueId, bool)>::new();
    for id in graph.needed(&[root], |_| false) {
        let absolute = |graph: &mut Graph, id| match found[&id] {
            (own, false) => own,
            _ => graph.unary(Unary::Abs, id),
        };
        let own = match graph.op(id) {
            Op::Unary(Unary::Neg, a) => found[&a],
            Op::Binary(Add | Sub, a, b) => (graph.binary(Add, found[&a].0, found[&b].0), true),
            Op::Binary(Mul, a, b) if found[&a].1 && found[&b].1 => {
                let [a, b] = [(a, b), (b, a)].map(|(a, b)| {
                    let factor = absolute(graph, b);
                    graph.binary(Mul, found[&a].0, factor)
                });
                (graph.binary(Add, a, b), true)
            }
            Op::Binary(Mul, a, b) => {
                let cancels = found[&a].1 || found[&b].1;
                (graph.binary(Mul, found[&a].0, found[&b].0), cancels)
            }
            Op::Binary(Div, a, b) => {
                let divisor = absolute(graph, b);
                (graph.binary(Div, found[&a].0, divisor), found[&a].1)
            }
            Op::Select(condition, a, b) => {
                let cancels = found[&a].1 || found[&b].1;
                (graph.select(condition, found[&a].0, found[&b].0), cancels)
            }
            _ => (graph.unary(Unary::Abs, id), false),
        };
        found.insert(id, own);
    }
    found[&root].0
}

/// `root`, with a field that merely holds a value replaced by that value, as after `b' = dxb(u) + dyb(v)`.
/// `written` has the outputs of the stages before it.
pub fn unfolded(graph: &mut Graph, root: ValueId, written: &[Outputs]) -> Result<ValueId, Limit> {
    through(graph, root, written, MOST_FIELDS)
}

fn through(
    graph: &mut Graph,
    root: ValueId,
    written: &[Outputs],
    fields: usize,
) -> Result<ValueId, Limit> {
    let own = reads(graph, root);
    graph.rewrite(root, |graph, leaf| {
        let Op::Read(field, _) = leaf else {
            return Ok(None);
        };
        if fields == 0 || own.contains(&(field, true)) {
            return Ok(None);
        }
        let value_in = |outputs: &Outputs, field| {
            (outputs.iter()).find_map(|&(own, value)| (own == field).then_some(value))
        };
        let mut stages = written.iter().enumerate().rev();
        let Some((stage, value)) =
            stages.find_map(|(stage, outputs)| Some((stage, value_in(outputs, field)?)))
        else {
            return Ok(None);
        };
        let has_changed = |&(read, _): &(FieldId, bool)| {
            (written[stage..].iter()).any(|outputs| value_in(outputs, read).is_some())
        };
        match reads(graph, value).iter().any(has_changed) {
            true => Ok(None),
            false => through(graph, value, written, fields - 1).map(Some),
        }
    })
}

/// Each field that a value reads, and whether that is at another node.
fn reads(graph: &Graph, root: ValueId) -> Vec<(FieldId, bool)> {
    let needed = graph.needed(&[root], |_| false).into_iter();
    Vec::from_iter(needed.filter_map(|id| match graph.op(id) {
        Op::Read(field, offset) => Some((field, offset != [0; 3])),
        _ => None,
    }))
}
