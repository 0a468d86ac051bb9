//! The intermediate representation: straight-line code in which every rounding is spelt out.
//!
//! Back ends run these operations as they stand, never reassociating or contracting them. That is
//! why a field has the same bits on every device.

mod boundary;
pub mod evaluate;
mod extent;
pub(crate) mod graph;
mod iterated;
mod precision;
pub mod reduce;
mod steering;

use std::collections::BTreeSet;

pub use boundary::{Boundaries, Boundary, Factor, Image, Mirror, Rule};
pub use extent::Extent;
use gridloom_math::Function;
pub use iterated::{Operator, Repeat, Scaling, Solve, Term, Until};
pub use precision::Precision;
use serde::{Deserialize, Serialize};
pub use steering::{Global, Globals, Reducer, STRETCH, Steering, Verdict};

use crate::region::Region;

/// A field's place in the problem's list of fields.
pub type FieldId = usize;
/// An operation's place in its list. Operands always come earlier.
pub type ValueId = usize;
/// A read's displacement on the storage axes.
pub type Offset = [i32; 3];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unary {
    Neg,
    Abs,
    Sqrt,
    Floor,
    /// Halves go away from 0.
    Round,
    Exp,
    Log,
    Log10,
    Sin,
    Cos,
    Tan,
    Asin,
    Acos,
    Atan,
    Sinh,
    Cosh,
    Tanh,
    Erf,
}

impl Unary {
    /// Its definition, unless IEEE 754 says what it gives.
    pub fn function(self) -> Option<Function> {
        Some(match self {
            Self::Neg | Self::Abs | Self::Sqrt | Self::Floor | Self::Round => return None,
            Self::Exp => Function::Exp,
            Self::Log => Function::Log,
            Self::Log10 => Function::Log10,
            Self::Sin => Function::Sin,
            Self::Cos => Function::Cos,
            Self::Tan => Function::Tan,
            Self::Asin => Function::Asin,
            Self::Acos => Function::Acos,
            Self::Atan => Function::Atan,
            Self::Sinh => Function::Sinh,
            Self::Cosh => Function::Cosh,
            Self::Tanh => Function::Tanh,
            Self::Erf => Function::Erf,
        })
    }
}

/// Comparisons, `And` and `Or` give 1 or 0, and take any value but 0 as true.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Binary {
    Add,
    Sub,
    Mul,
    Div,
    Pow,
    Atan2,
    /// With the sign of the first operand, as C's `fmod`.
    Remainder,
    /// See [`evaluate::hash`].
    Hash,
    Less,
    LessEqual,
    Equal,
    NotEqual,
    And,
    Or,
}

impl Binary {
    /// As [`Unary::function`].
    pub fn function(self) -> Option<Function> {
        match self {
            Self::Pow => Some(Function::Pow),
            Self::Atan2 => Some(Function::Atan2),
            _ => None,
        }
    }
}

/// A value that is the same at every node. A device loads it from a table, so it can change with no
/// new code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scalar {
    /// This step's value of one of [`Update::clocks`].
    Clock(usize),
    /// One of [`Stage::params`].
    Param(usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Op {
    /// In a [`Stage`], already rounded to the problem's precision.
    Const(f64),
    Read(FieldId, Offset),
    /// The node's index on a storage axis. Only in a [`Formula`].
    Index(usize),
    /// The number of the step. Only in a [`Formula`].
    Step,
    /// Only in a [`Formula`].
    Global(Global),
    /// This node's entry of one of [`Update::profiles`]. Only in a [`Stage`].
    Profile(usize),
    /// Only in a [`Stage`].
    Scalar(Scalar),
    Unary(Unary, ValueId),
    Binary(Binary, ValueId, ValueId),
    /// `a * b + c`, rounded once.
    Fma(ValueId, ValueId, ValueId),
    /// `if a != 0 { b } else { c }`.
    Select(ValueId, ValueId, ValueId),
}

impl Op {
    pub fn operands(&self) -> impl Iterator<Item = ValueId> + use<> {
        let (ids, count) = match *self {
            Self::Unary(_, a) => ([a, 0, 0], 1),
            Self::Binary(_, a, b) => ([a, b, 0], 2),
            Self::Fma(a, b, c) | Self::Select(a, b, c) => ([a, b, c], 3),
            _ => ([0; 3], 0),
        };
        ids.into_iter().take(count)
    }

    pub fn is_leaf(&self) -> bool {
        self.operands().next().is_none()
    }

    /// Whether it is a routine, such as `exp`, and not an instruction or two.
    pub fn is_call(&self) -> bool {
        use {Binary::*, Unary::*};
        match self {
            Self::Unary(op, _) => !matches!(op, Neg | Abs | Sqrt),
            Self::Binary(op, ..) => matches!(op, Pow | Atan2 | Remainder | Hash),
            _ => false,
        }
    }

    /// Roughly how long it keeps a processor busy, where a load from the cache takes 1.
    pub fn cost(&self) -> usize {
        match self {
            Self::Read(..) => 1,
            _ if self.is_leaf() => 0,
            _ if self.is_call() => 200,
            Self::Unary(Unary::Sqrt, _) | Self::Binary(Binary::Div, ..) => 20,
            _ => 2,
        }
    }

    /// The same operation on other operands.
    pub(crate) fn map(self, new: impl Fn(ValueId) -> ValueId) -> Self {
        match self {
            Self::Unary(op, a) => Self::Unary(op, new(a)),
            Self::Binary(op, a, b) => Self::Binary(op, new(a), new(b)),
            Self::Fma(a, b, c) => Self::Fma(new(a), new(b), new(c)),
            Self::Select(a, b, c) => Self::Select(new(a), new(b), new(c)),
            leaf => leaf,
        }
    }
}

/// Every read among `ops`.
pub fn reads(ops: &[Op]) -> impl Iterator<Item = (FieldId, Offset)> + '_ {
    ops.iter().filter_map(|op| match *op {
        Op::Read(field, offset) => Some((field, offset)),
        _ => None,
    })
}

/// An expression that is evaluated in f64. Its value is that of its last operation.
#[derive(Clone, Debug, PartialEq)]
pub struct Formula {
    pub ops: Vec<Op>,
}

impl Formula {
    pub fn constant(value: f64) -> Self {
        Self {
            ops: vec![Op::Const(value)],
        }
    }

    pub fn as_constant(&self) -> Option<f64> {
        match self.ops[..] {
            [Op::Const(value)] => Some(value),
            _ => None,
        }
    }

    /// The formula for one of its values.
    pub(crate) fn part(&self, root: ValueId) -> Self {
        let (mut needed, mut pending) = (BTreeSet::new(), vec![root]);
        while let Some(id) = pending.pop() {
            if needed.insert(id) {
                pending.extend(self.ops[id].operands());
            }
        }
        let order = Vec::from_iter(needed);
        let new = |id| order.binary_search(&id).expect("operands are needed");
        Self {
            ops: order.iter().map(|&id| self.ops[id].map(new)).collect(),
        }
    }

    pub fn globals(&self) -> impl Iterator<Item = Global> + '_ {
        self.ops.iter().filter_map(|op| match *op {
            Op::Global(global) => Some(global),
            _ => None,
        })
    }

    /// Whether it may differ from step to step, though no field does.
    pub fn varies_in_time(&self) -> bool {
        self.ops.contains(&Op::Step) || self.globals().next().is_some()
    }
}

/// A field's values on a region, in storage order, for a [`Formula`] to read.
#[derive(Clone, Debug, PartialEq)]
pub struct Patch {
    pub field: FieldId,
    pub region: Region,
    pub values: Vec<f64>,
}

/// What a device computes at every node. Reads see the values from before the stage.
#[derive(Clone, Debug, PartialEq)]
pub struct Stage {
    /// No operation is unused.
    pub ops: Vec<Op>,
    /// The next value of each field that the stage writes.
    pub outputs: Vec<(FieldId, ValueId)>,
    /// The values that follow from the problem's params alone, rounded to its precision.
    pub params: Vec<f64>,
}

impl Stage {
    pub fn writes(&self, field: FieldId) -> bool {
        self.outputs.iter().any(|&(written, _)| written == field)
    }

    /// The number that a value is, if it is a literal or a param.
    pub fn constant(&self, value: ValueId) -> Option<f64> {
        match self.ops[value] {
            Op::Const(number) => Some(number),
            Op::Scalar(Scalar::Param(param)) => Some(self.params[param]),
            _ => None,
        }
    }

    pub fn clocks(&self) -> impl Iterator<Item = usize> + '_ {
        self.ops.iter().filter_map(|op| match *op {
            Op::Scalar(Scalar::Clock(clock)) => Some(clock),
            _ => None,
        })
    }

    /// Takes on the outputs of another stage. They share no value, so neither changes a rounding.
    pub(crate) fn absorb(&mut self, other: Self) {
        let (ops, params) = (self.ops.len(), self.params.len());
        self.ops.extend(other.ops.iter().map(|op| match *op {
            Op::Scalar(Scalar::Param(param)) => Op::Scalar(Scalar::Param(params + param)),
            op => op.map(|id| ops + id),
        }));
        let outputs = other.outputs.iter();
        (self.outputs).extend(outputs.map(|&(field, id)| (field, ops + id)));
        self.params.extend(other.params);
    }
}

/// A part of an update that varies along one axis alone, such as `x`, `j == 0` or `exp(-z^2)`.
/// The host tabulates it, so it is exact and costs a device one load.
#[derive(Clone, Debug, PartialEq)]
pub struct Profile {
    pub axis: usize,
    pub formula: Formula,
}

/// One step: its stages in order, and the parts of them that the host computes.
#[derive(Clone, Debug, PartialEq)]
pub struct Update {
    pub stages: Vec<Stage>,
    pub profiles: Vec<Profile>,
    /// The parts that are the same at every node but not at every step, such as `sin(t)` or
    /// `1 / mean(u)`.
    pub clocks: Vec<Formula>,
    pub steering: Steering,
}

impl Update {
    /// Whether a stage writes `field`, or solves for it.
    pub fn changes(&self, stage: usize, field: FieldId) -> bool {
        let solve = self.steering.solve_at(stage);
        self.stages[stage].writes(field) || solve.is_some_and(|solve| solve.field == field)
    }

    pub fn ever_changes(&self, field: FieldId) -> bool {
        (0..self.stages.len()).any(|stage| self.changes(stage, field))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Norm {
    Max,
    L2,
}
