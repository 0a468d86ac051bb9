//! The terms of the rows of a `solve`, from the coefficients of its left side and from its boundaries.

use super::factors::{self, Factors};
use super::linear::{Coefficients, is_star};
use super::solve::Equation;
use super::{Compiler, Faces};
use crate::ir::graph::{Graph, Limit};
use crate::ir::{Binary, FieldId, Global, Op, Precision, Scaling, Term, Unary, ValueId};
use crate::region::storage_axes;

/// A balanced ghost that is more than so many times its image would outweigh the diagonal.
const MOST_PULL: f64 = 2.0;

/// The terms of one axis.
struct Along {
    /// For each side.
    weights: [ValueId; 2],
    /// The other axes along which its walls vary.
    varies: u8,
    /// Whether a ghost pulls too hard for the factor of the columns to be taken out.
    is_unfit: ValueId,
}

/// What the [`Scaling`] that is asked for makes of an equation.
pub struct Scaled {
    /// Multiplies each row, and makes its diagonal positive.
    pub row: ValueId,
    /// The size of that.
    pub size: ValueId,
    /// Multiplies the unknown.
    column: ValueId,
    /// Whether that is 1 in place of a factor that is 0.
    is_void: ValueId,
    is_written: ValueId,
    pub found: Factors,
}

impl Compiler {
    pub(super) fn scaled(&mut self, equation: &Equation) -> Result<Scaled, Limit> {
        let (graph, all, faces) = (&mut self.graph, &equation.coefficients, &self.faces);
        let wraps = |field: FieldId, axis: usize| {
            (faces.get(&field)).is_some_and(|faces| faces[axis][0].0.is_periodic())
        };
        // Past a periodic face the unknown is that of the far side, and its factor must be too.
        let wraps_alike = |graph: &Graph, value| {
            let mut axes = (0..3).filter(|&axis| wraps(equation.field, axis));
            let needed = graph.needed(&[value], |_| false);
            axes.all(|axis| {
                needed.iter().all(|&id| match graph.op(id) {
                    Op::Read(field, _) => wraps(field, axis),
                    op => op != Op::Index(axis),
                })
            })
        };
        let found = factors::find(graph, (equation.left, equation.field), all, wraps_alike)?;
        let (one, asked) = (
            graph.constant(1.0),
            graph.intern(Op::Global(Global::Scaling)),
        );
        let [is_written, is_diagonal] = [Scaling::Written, Scaling::Diagonal]
            .map(|scaling| graph.with_constant(Binary::Equal, asked, scaling.number()));
        let [row, column] = [found.row, found.column].map(|factor| {
            factor.map_or(one, |factor| {
                let size = usable(graph, factor);
                graph.select(is_written, one, size)
            })
        });
        let is_void = found.column.map(|factor| {
            let own = graph.unary(Unary::Abs, factor);
            graph.binary(Binary::NotEqual, own, column)
        });
        let is_void = is_void.unwrap_or(graph.constant(0.0));
        let further = graph.select(is_diagonal, column, one);
        let divisor = graph.binary(Binary::Mul, row, further);
        let (size, sign) = (graph.binary(Binary::Div, one, divisor), sign(graph, all));
        Ok(Scaled {
            row: graph.binary(Binary::Mul, sign, size),
            size,
            column,
            is_void,
            is_written,
            found,
        })
    }

    /// All terms but the right side. Also the axes along which they vary away from the faces.
    pub(super) fn terms(
        &mut self,
        equation: &Equation,
        faces: &Faces,
        scaled: &Scaled,
    ) -> Result<(Vec<(Term, ValueId)>, u8), Limit> {
        let (graph, mut all) = (&mut self.graph, equation.coefficients.clone());
        for (&offset, coefficient) in &mut all {
            let column = graph.shift(scaled.column, offset)?;
            *coefficient = graph.binary(Binary::Div, *coefficient, column);
        }
        let mut varies = all.values().fold(0, |set, &id| set | graph.inputs(id));
        let magnitudes = Vec::from_iter(all.values().map(|&id| graph.unary(Unary::Abs, id)));
        let (size, mass) = (sum(graph, magnitudes), sum(graph, all.values().copied()));
        // Coefficients that cancel but for their roundings leave no mass.
        let roundings = if scaled.found.column.is_some() {
            4.0
        } else {
            2.0
        };
        let noise = graph.with_constant(Binary::Mul, size, roundings * rounding(self.precision));
        let (magnitude, zero) = (graph.unary(Unary::Abs, mass), graph.constant(0.0));
        let is_noise = graph.binary(Binary::LessEqual, magnitude, noise);
        let mass = graph.binary(Binary::Mul, mass, scaled.row);
        let mass = graph.select(is_noise, zero, mass);
        let size = graph.binary(Binary::Mul, size, scaled.size);
        let (mut terms, mut is_unfit) = (vec![(Term::Mass, mass)], scaled.is_void);
        if scaled.found.column.is_some() {
            let one = graph.constant(1.0);
            terms.push((Term::Unit, graph.binary(Binary::Div, one, scaled.column)));
        }

        for &axis in storage_axes(self.geometry.dimensions) {
            let own = self.weights(equation.field, (axis, faces), &all, scaled)?;
            varies |= own.varies;
            is_unfit = self.graph.binary(Binary::Or, is_unfit, own.is_unfit);
            terms.extend((0..2).map(|side| (Term::Weight { axis, side }, own.weights[side])));
        }
        if !is_star(&equation.coefficients) {
            terms.extend(self.links(equation, faces, scaled.row, mass)?);
            all.retain(|offset, _| offset.iter().filter(|&&step| step != 0).count() == 1);
            for &axis in storage_axes(self.geometry.dimensions) {
                let own = self.weights(equation.field, (axis, faces), &all, scaled)?;
                terms.extend((0..2).map(|side| (Term::Face { axis, side }, own.weights[side])));
            }
        }
        let graph = &mut self.graph;
        let (is_unfit, nan) = (
            graph.select(scaled.is_written, zero, is_unfit),
            graph.constant(f64::NAN),
        );
        terms.push((Term::Size, graph.select(is_unfit, nan, size)));
        Ok((terms, varies))
    }

    /// With what its walls send back, from `all` coefficients. A diagonal neighbour counts for each axis.
    fn weights(
        &mut self,
        field: FieldId,
        (axis, faces): (usize, &Faces),
        all: &Coefficients,
        scaled: &Scaled,
    ) -> Result<Along, Limit> {
        let (nodes, graph) = (self.walls.size[axis], &mut self.graph);
        let (zero, mut varies) = (graph.constant(0.0), 0);
        let mut is_unfit = zero;
        let plain = [-1, 1].map(|distance| {
            let lumped = all.iter().filter(|(offset, _)| offset[axis] == distance);
            let lumped = sum(graph, lumped.map(|(_, &id)| id));
            let lumped = graph.binary(Binary::Mul, lumped, scaled.row);
            graph.unary(Unary::Neg, lumped)
        });
        // With ghost = a * image, weight * (p - ghost) is (1 - a) * weight * p + a * weight * (p - image).
        let mut weights = plain;
        for side in 0..2 {
            let rule = faces[axis][side].0;
            if rule.is_periodic() {
                weights[side] = if nodes == 1.0 { zero } else { weights[side] };
                continue;
            }
            let wall = self
                .ghost(field, (axis, side), rule)?
                .expect("it is not periodic");
            let (graph, mut a, is_on_node) = (&mut self.graph, wall.a, wall.is_on_node);
            varies |= graph.inputs(a) & !(1 << axis);
            if all.contains_key(&wall.offset) {
                let places = [wall.offset, wall.image(wall.offset)];
                let [ghost, image] = places.map(|at| graph.shift(scaled.column, at));
                let ratio = ratio(graph, ghost?, image?, rounding(self.precision));
                a = graph.binary(Binary::Mul, a, ratio);
            }
            let moved = graph.binary(Binary::Mul, plain[side], a);
            let moved = graph.select(wall.is_last, moved, zero);
            if scaled.found.column.is_some() {
                let pull = if is_on_node {
                    graph.unary(Unary::Abs, a)
                } else {
                    a
                };
                let most = graph.constant(MOST_PULL);
                let is_over = graph.binary(Binary::Less, most, pull);
                let is_over = graph.binary(Binary::And, is_over, moved);
                is_unfit = graph.binary(Binary::Or, is_unfit, is_over);
            }
            weights[side] = graph.binary(Binary::Sub, weights[side], moved);
            if is_on_node {
                weights[1 - side] = graph.binary(Binary::Add, weights[1 - side], moved);
            }
        }
        Ok(Along {
            weights,
            varies,
            is_unfit,
        })
    }
}

pub(super) fn rounding(precision: Precision) -> f64 {
    match precision {
        Precision::F32 => f32::EPSILON.into(),
        Precision::F64 => f64::EPSILON,
    }
}

fn sum(graph: &mut Graph, values: impl IntoIterator<Item = ValueId>) -> ValueId {
    let zero = graph.constant(0.0);
    (values.into_iter()).fold(zero, |sum, value| graph.binary(Binary::Add, sum, value))
}

/// The size of a factor, or 1 where that is 0 or not finite, as it may be in an obstacle.
fn usable(graph: &mut Graph, factor: ValueId) -> ValueId {
    let (size, one) = (graph.unary(Unary::Abs, factor), graph.constant(1.0));
    let half = graph.with_constant(Binary::Mul, size, 0.5);
    let is_usable = graph.binary(Binary::Less, half, size);
    graph.select(is_usable, size, one)
}

/// `a / b`, or 1 if only some `rounding` sets them apart. So an insulated wall stays one.
fn ratio(graph: &mut Graph, a: ValueId, b: ValueId, rounding: f64) -> ValueId {
    let (ratio, one) = (graph.binary(Binary::Div, a, b), graph.constant(1.0));
    let excess = graph.binary(Binary::Sub, ratio, one);
    let excess = graph.unary(Unary::Abs, excess);
    let is_noise = graph.with_constant(Binary::LessEqual, excess, 16.0 * rounding);
    graph.select(is_noise, one, ratio)
}

/// -1 where the node's own coefficient is negative, and 1 elsewhere.
fn sign(graph: &mut Graph, coefficients: &Coefficients) -> ValueId {
    let own = sum(graph, coefficients.get(&[0; 3]).copied());
    let is_negative = graph.with_constant(Binary::Less, own, 0.0);
    let [minus, plus] = [-1.0, 1.0].map(|value| graph.constant(value));
    graph.select(is_negative, minus, plus)
}
