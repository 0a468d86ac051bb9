//! The factors that keep a left side from being symmetric: `k` scales the rows of `k * laplace(p)`,
//! and the columns of `laplace(k * p)`.
//!
//! They are read off the way in which it is written, and so are a guess. A solve looks at the matrix
//! with and without them, and chooses.

use std::collections::HashSet;

use super::linear::{Coefficients, is_star};
use crate::ir::graph::{FIELDS, Graph, Limit, POSITION};
use crate::ir::{Binary, FieldId, Offset, Op, Unary, ValueId};

/// Of one coefficient, only so many operations are looked into.
const MOST_OPERATIONS: u32 = 200;

/// One that varies from node to node.
#[derive(Clone, Copy, PartialEq)]
struct Factor {
    value: ValueId,
    is_divisor: bool,
}

impl Factor {
    fn at(self, graph: &mut Graph, offset: Offset) -> Result<Self, Limit> {
        let value = graph.shift(self.value, offset)?;
        Ok(Self { value, ..self })
    }
}

#[derive(Clone, Copy)]
pub struct Factors {
    pub row: Option<ValueId>,
    pub column: Option<ValueId>,
    /// Whether some neighbour's coefficient lacks that of the rows.
    pub is_partial: bool,
}

/// Those of `left`, which has these `coefficients` of `field`. A column's must be allowed by `is_fit`.
pub fn find(
    graph: &mut Graph,
    (left, field): (ValueId, FieldId),
    coefficients: &Coefficients,
    is_fit: impl Fn(&Graph, ValueId) -> bool,
) -> Result<Factors, Limit> {
    let neighbours = coefficients.iter().filter(|(offset, _)| **offset != [0; 3]);
    let mut lists = Vec::from_iter(neighbours.map(|(&offset, &id)| (offset, split(graph, id))));
    // The terms of a box would not show a wrong guess, and a mirror needs the factor on both sides.
    let has_opposite = |offset: &Offset| coefficients.contains_key(&opposite(*offset));
    let may_have_columns =
        !lists.is_empty() && is_star(coefficients) && coefficients.keys().all(has_opposite);
    let mut columns = vec![];
    for factor in multipliers(graph, left, field) {
        if !may_have_columns || !is_fit(graph, factor.value) {
            continue;
        }
        let (mut rest, mut is_everywhere) = (lists.clone(), true);
        for (offset, list) in &mut rest {
            // A coefficient can hold no read that is out of reach.
            is_everywhere &= factor.at(graph, *offset).is_ok_and(|own| take(list, own));
        }
        if is_everywhere {
            columns.push(factor);
            lists = rest;
        }
    }

    let mut rows = vec![];
    for (offset, ahead) in lists.iter().filter(|(offset, _)| *offset > [0; 3]) {
        let Some((_, behind)) = lists.iter().find(|(other, _)| *other == opposite(*offset)) else {
            continue;
        };
        let (mut rest, mut known) = (ahead.clone(), rows.clone());
        for factor in common(ahead, behind.clone()) {
            // In `k * k[1]` it is the face's, and the neighbour has it too.
            let is_shared = (factor.at(graph, *offset)).is_ok_and(|next| take(&mut rest, next));
            if !is_shared && !take(&mut known, factor) {
                rows.push(factor);
            }
        }
    }
    graph.spend(0)?;
    let is_partial = (lists.into_iter()).any(|(_, list)| common(&rows, list).len() < rows.len());
    let [row, column] = [rows, columns].map(|list| product(graph, &list));
    Ok(Factors {
        row,
        column,
        is_partial,
    })
}

fn opposite(offset: Offset) -> Offset {
    offset.map(|distance| -distance)
}

/// Removes one such factor, and says whether there was any.
fn take(list: &mut Vec<Factor>, factor: Factor) -> bool {
    let place = list.iter().position(|&own| own == factor);
    place.map(|place| list.remove(place)).is_some()
}

fn common(some: &[Factor], mut others: Vec<Factor>) -> Vec<Factor> {
    Vec::from_iter((some.iter().copied()).filter(|&factor| take(&mut others, factor)))
}

fn inverted(list: Vec<Factor>) -> Vec<Factor> {
    Vec::from_iter(list.into_iter().map(|factor| Factor {
        is_divisor: !factor.is_divisor,
        ..factor
    }))
}

fn split(graph: &Graph, value: ValueId) -> Vec<Factor> {
    let mut budget = MOST_OPERATIONS;
    split_within(graph, value, &mut budget)
}

fn split_within(graph: &Graph, value: ValueId, budget: &mut u32) -> Vec<Factor> {
    if graph.inputs(value) & (POSITION | FIELDS) == 0 {
        return vec![];
    }
    let whole = vec![Factor {
        value,
        is_divisor: false,
    }];
    let Some(left) = budget.checked_sub(1) else {
        return whole;
    };
    *budget = left;
    let is_zero = |id| graph.as_constant(id) == Some(0.0);
    let mut of = |id| split_within(graph, id, budget);
    match graph.op(value) {
        Op::Unary(Unary::Neg, a) => of(a),
        Op::Binary(Binary::Mul, a, b) => [of(a), of(b)].concat(),
        Op::Binary(Binary::Div, a, b) => [of(a), inverted(of(b))].concat(),
        Op::Binary(Binary::Add | Binary::Sub, a, b) => match common(&of(a), of(b)) {
            both if both.is_empty() => whole,
            both => both,
        },
        Op::Select(_, zero, a) | Op::Select(_, a, zero) if is_zero(zero) => match of(a) {
            own if own.is_empty() => whole,
            own => own,
        },
        _ => whole,
    }
}

/// What multiplies the node's own value of `field` before that is added to anything.
fn multipliers(graph: &Graph, left: ValueId, field: FieldId) -> Vec<Factor> {
    let (mut multiples, mut all) = (HashSet::new(), vec![]);
    for id in graph.needed(&[left], |_| false) {
        all.extend(match graph.op(id) {
            Op::Read(read, [0, 0, 0]) if read == field => vec![],
            Op::Binary(Binary::Mul, a, b) | Op::Binary(Binary::Mul, b, a)
                if multiples.contains(&a) =>
            {
                split(graph, b)
            }
            Op::Binary(Binary::Div, a, b) if multiples.contains(&a) => inverted(split(graph, b)),
            _ => continue,
        });
        multiples.insert(id);
    }
    all
}

fn product(graph: &mut Graph, list: &[Factor]) -> Option<ValueId> {
    let one = graph.constant(1.0);
    let product = list.iter().fold(one, |product, factor| {
        let op = match factor.is_divisor {
            true => Binary::Div,
            false => Binary::Mul,
        };
        graph.binary(op, product, factor.value)
    });
    (!list.is_empty()).then_some(product)
}
