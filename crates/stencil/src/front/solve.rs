//! From the equation of a `solve` to its stages: one for the terms of its rows, from which
//! multigrid is built, one for the links of any diagonals, and one for its residual.

use super::diagnostic::{Diagnostic, Result};
use super::ghost::is_last;
use super::linear::{Coefficients, is_star};
use super::magnitude::{magnitude, unfolded};
use super::parser::{self, Form};
use super::scope::Role;
use super::site::Site;
use super::step::{Auxiliary, Lowered, Step};
use super::terms::{Scaled, rounding};
use super::update::add_idle_stage;
use super::walls::Wall;
use super::{Compiler, Faces, Place, finite};
use crate::ir::graph::{FIELDS, Limit};
use crate::ir::{
    Binary, Factor, FieldId, Global, Globals, Image, Op, Operator, Rule, Solve, Term, ValueId,
};
use crate::region::storage_axes;

/// A `solve`, apart from its texts.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// See [`Solve::entry`].
    pub entry: usize,
    pub tolerance: f64,
    pub follows_roundings: bool,
    pub at_most: u64,
    pub confirms: bool,
}

pub struct Equation {
    pub(super) field: FieldId,
    pub(super) left: ValueId,
    right: ValueId,
    pub(super) coefficients: Coefficients,
}

impl Compiler {
    /// The plain field that `text` names.
    pub(super) fn unknown(&mut self, text: &str) -> Result<FieldId> {
        let expression = parser::expression(text)?;
        let value = self.checker(Place::Running).value(&expression)?;
        let is_field = matches!(&expression.form, Form::Reference(name, _) if self.role(name.text) == Some(Role::Field));
        match self.graph.op(value) {
            Op::Read(field, [0, 0, 0]) if is_field => Ok(field),
            _ => Err(Diagnostic::new(
                &expression.span,
                "expected a field, or one entry of a field, as in `p` or `U[0]`",
            )),
        }
    }

    pub(super) fn equation(&mut self, text: &str, unknown: (FieldId, &str)) -> Result<Equation> {
        let [left, right] = parser::equation(text)?;
        let mut checker = self.checker(Place::Running);
        let (left_value, coefficients) = checker.left_side(&left, unknown)?;
        let right_value = checker.value(&right)?;
        finite(&self.graph, left_value, &left.span)?;
        finite(&self.graph, right_value, &right.span)?;
        Ok(Equation {
            field: unknown.0,
            left: left_value,
            right: right_value,
            coefficients,
        })
    }

    pub(super) fn add_solve(
        &mut self,
        step: &mut Step,
        equation: &Equation,
        limits: Limits,
        site: &mut Site,
    ) -> Lowered {
        let (field, faces) = (site.field(equation.field), self.faces[&equation.field]);
        site.stage = step.stages.len();
        let written = self.settled(equation.right, site)?;
        let mut right = written;
        let mut needed = self.graph.needed(&[right], |_| false).into_iter();
        // The right side keeps the values from before the solve.
        if needed.any(|id| matches!(self.graph.op(id), Op::Read(read, _) if read == field)) {
            let kept = step.field(Auxiliary::RightSide);
            step.push(&self.graph, &vec![(kept, right)])?;
            right = self.graph.intern(Op::Read(kept, [0; 3]));
            site.stage += 1;
        }
        // The stage of the terms can run again after the unknown has changed.
        if step.stages.is_empty() && self.is_observed {
            add_idle_stage(step);
            site.stage += 1;
        }
        let message = |limit: Limit| limit.message();
        let scaled = self.scaled(equation).map_err(message)?;
        let (mut terms, varies) = self.terms(equation, &faces, &scaled).map_err(message)?;
        for (_, value) in &mut terms {
            *value = self.settled(*value, site)?;
        }
        let operator = self.operator(step, equation, &scaled, (&terms, varies));
        let links = Vec::from_iter(terms.extract_if(.., |(term, _)| term.is_for_diagonals()));

        let (left, row, size) = (
            self.settled(equation.left, site)?,
            self.settled(scaled.row, site)?,
            self.settled(scaled.size, site)?,
        );
        let known = self.known_part(left, field, &faces).map_err(message)?;
        let [right_side, residual] = [known, left].map(|left| {
            let difference = self.graph.binary(Binary::Sub, right, left);
            self.graph.binary(Binary::Mul, difference, row)
        });
        // Unfolding makes every term dearer, and only a singular solve asks for the magnitude.
        let shown = match self.may_be_singular(&equation.coefficients, &faces) {
            true => unfolded(&mut self.graph, written, &step.written).map_err(message)?,
            false => written,
        };
        let whole = self.graph.binary(Binary::Sub, shown, known);
        let magnitude = magnitude(&mut self.graph, whole);
        terms.push((
            Term::Magnitude,
            self.graph.binary(Binary::Mul, magnitude, size),
        ));
        let (auxiliary, term) = (
            step.field(Auxiliary::Residual),
            self.as_asked(&terms, right_side),
        );
        step.push(&self.graph, &vec![(auxiliary, term)])?;
        if let [(_, first), others @ ..] = &links[..] {
            let link = self.as_asked(others, *first);
            step.push(&self.graph, &vec![(auxiliary, link)])?;
        }
        step.solves.push(Solve {
            entry: limits.entry,
            field,
            residual: auxiliary,
            stage: step.stages.len(),
            tolerance: limits.tolerance,
            follows_roundings: limits.follows_roundings,
            at_most: limits.at_most,
            confirms: limits.confirms,
            operator,
        });
        step.note_changes(&mut self.graph, [field]);
        step.push(&self.graph, &vec![(auxiliary, residual)])
    }

    /// Whether it seems to have no shift, and none of the `faces` gives its unknown a value.
    fn may_be_singular(&self, coefficients: &Coefficients, faces: &Faces) -> bool {
        let guesses = Vec::from_iter(coefficients.values().map(|&id| self.guess(id)));
        let size: f64 = guesses.iter().map(|guess| guess.abs()).sum();
        let has_shift = guesses.iter().sum::<f64>().abs() > 8.0 * rounding(self.precision) * size;
        let is_free = |(rule, wall): (Rule, Option<Wall>)| match wall {
            Some(wall) => !matches!(wall, Wall::Value(_)),
            None => rule.a == Factor::One,
        };
        let axes = storage_axes(self.geometry.dimensions).iter();
        !has_shift && axes.flat_map(|&axis| faces[axis]).all(is_free)
    }

    /// The one of the `terms` that [`Global::Term`] asks for, or else the `other`.
    fn as_asked(&mut self, terms: &[(Term, ValueId)], other: ValueId) -> ValueId {
        let asked = self.graph.intern(Op::Global(Global::Term));
        terms.iter().fold(other, |others, &(term, value)| {
            let is_asked = (self.graph).with_constant(Binary::Equal, asked, term.number());
            self.graph.select(is_asked, value, others)
        })
    }

    /// `left` where the field is 0 on the grid. Memory holds the ghosts past fixed faces.
    fn known_part(
        &mut self,
        left: ValueId,
        field: FieldId,
        faces: &Faces,
    ) -> std::result::Result<ValueId, Limit> {
        let size = self.walls.size;
        self.graph.rewrite(left, |graph, leaf| match leaf {
            Op::Read(read, offset) if read == field => {
                let (ghost, mut value) = (graph.intern(leaf), graph.constant(0.0));
                for axis in (0..3).filter(|&axis| offset[axis] != 0) {
                    let side = usize::from(offset[axis] > 0);
                    if faces[axis][side].0.is_fixed() {
                        let is_past = is_last(graph, axis, side, size[axis]);
                        value = graph.select(is_past, ghost, value);
                    }
                }
                Ok(Some(value))
            }
            _ => Ok(None),
        })
    }

    fn operator(
        &self,
        step: &mut Step,
        equation: &Equation,
        scaled: &Scaled,
        (terms, varies): (&[(Term, ValueId)], u8),
    ) -> Operator {
        let values = Vec::from_iter(terms.iter().map(|&(_, value)| value));
        let ops = self.graph.needed(&values, |_| false);
        let ops = || ops.iter().map(|&id| self.graph.op(id));
        let fields = ops().filter_map(|op| match op {
            Op::Read(field, _) => Some(field),
            _ => None,
        });
        let globals = ops().filter_map(|op| match op {
            Op::Global(global) => Some(global),
            _ => None,
        });
        let rules = self.faces[&equation.field].map(|sides| sides.map(|(rule, _)| rule));
        let number = step.operators.iter().position(|known| *known == values);
        step.operators.push(values);
        Operator {
            number: number.unwrap_or(step.operators.len() - 1),
            is_star: is_star(&equation.coefficients),
            is_uniform: [0, 1].map(|axis| varies & (FIELDS | 1 << axis) == 0),
            strengths: self.strengths(&equation.coefficients),
            is_periodic: rules.map(|sides| sides[0].is_periodic()),
            is_halved: rules
                .map(|sides| sides.map(|rule| rule.image == Image::Mirrored { on_node: true })),
            has_row_factor: scaled.found.row.is_some(),
            has_column_factor: scaled.found.column.is_some(),
            is_factor_partial: scaled.found.is_partial,
            fields: fields.collect(),
            globals: globals.collect(),
            uses_step: ops().any(|op| op == Op::Step),
        }
    }

    /// A coefficient in the middle of the grid, before any field has its values.
    fn guess(&self, coefficient: ValueId) -> f64 {
        // Then `1 - k` does not vanish, and a factor `k` hardly sets one axis apart.
        const GUESS: f64 = 0.9;
        let middle = self.walls.size.map(|nodes| nodes as i64 / 2);
        let mut formula = self.graph.formula(coefficient);
        for op in &mut formula.ops {
            if matches!(op, Op::Global(_) | Op::Step) {
                *op = Op::Const(GUESS);
            }
        }
        formula.at(middle, &Globals::START, |_, _| GUESS)
    }

    /// See [`Operator::strengths`].
    fn strengths(&self, coefficients: &Coefficients) -> [f64; 3] {
        let strengths = [0, 1, 2].map(|axis| {
            let along = coefficients.iter().filter(|(offset, _)| offset[axis] != 0);
            along.map(|(_, &id)| self.guess(id)).sum::<f64>().abs()
        });
        // That may be in an obstacle, which tells nothing.
        match strengths.iter().sum::<f64>().is_normal() {
            true => strengths,
            false => [1.0; 3],
        }
    }
}
