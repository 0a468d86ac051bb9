//! The weights along the axes that stand for a stencil with diagonals, on the levels that join pairs.

use super::linear::Coefficients;
use super::terms::sum;
use crate::ir::graph::Graph;
use crate::ir::{Binary, Offset, Unary, ValueId};

/// Scales each diagonal coefficient by how little those along the same axes cancel. It is then to be
/// added to each axis along which it lies.
///
/// A cross term such as `dx(k * dy(p))` cancels wholly. Lumped as it is, it would look like a fast flow
/// wherever `k` jumps, while the axes' own weights bound it everywhere.
pub(super) fn uncancelled(graph: &mut Graph, all: &Coefficients) -> Coefficients {
    let axes_of = |offset: &Offset| offset.map(i32::abs);
    let mut scaled = all.clone();
    for (offset, coefficient) in &mut scaled {
        if axes_of(offset).iter().sum::<i32>() > 1 {
            let alike = all
                .iter()
                .filter(|(other, _)| axes_of(other) == axes_of(offset));
            let share = net_share(graph, Vec::from_iter(alike.map(|(_, &id)| id)));
            *coefficient = graph.binary(Binary::Mul, *coefficient, share);
        }
    }
    scaled
}

/// Shares below this are of roundings, also in f32.
const LEAST_SHARE: f64 = 1e-5;

/// The size of their sum over the sum of their sizes.
fn net_share(graph: &mut Graph, values: Vec<ValueId>) -> ValueId {
    let sizes = Vec::from_iter(values.iter().map(|&id| graph.unary(Unary::Abs, id)));
    let (net, gross) = (sum(graph, values), sum(graph, sizes));
    let net = graph.unary(Unary::Abs, net);
    let noise = graph.with_constant(Binary::Mul, gross, LEAST_SHARE);
    let is_noise = graph.binary(Binary::LessEqual, net, noise);
    let (zero, share) = (graph.constant(0.0), graph.binary(Binary::Div, net, gross));
    graph.select(is_noise, zero, share)
}
