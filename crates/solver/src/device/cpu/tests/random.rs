//! Seeded random programs, with every kind of operation and boundary.

use fastrand::Rng;
use gridloom_stencil::ir::{
    Binary, Boundary, Formula, Mirror, Norm, Offset, Op, Precision, Profile, Scalar, Stage, Unary,
    Update, ValueId,
};
use gridloom_stencil::program::{Field, Program};
use gridloom_stencil::region::storage_axes;

pub const CLOCKS: usize = 2;
const PARAMS: [f64; 2] = [0.375, -0.3125];
/// No read goes further, and no axis is as short, so a mirror always has its image.
pub const RADIUS: i32 = 2;

pub fn program(rng: &mut Rng, split: bool) -> Program {
    let precision = [Precision::F32, Precision::F64][rng.usize(..2)];
    let dimensions = rng.usize(1..=3);
    let axes = storage_axes(dimensions);
    let count = rng.usize(1..=4);
    let periodic = [0, 1, 2].map(|axis| axes.contains(&axis) && rng.u8(..4) == 0);
    let fields = (0..count).map(|field| Field {
        name: format!("f{field}"),
        extent: None,
        boundaries: [0, 1, 2].map(|axis| {
            [0, 1].map(|_| match () {
                () if periodic[axis] => Boundary::Periodic,
                () if axes.contains(&axis) && rng.bool() => Boundary::Mirror(Mirror {
                    on_node: rng.bool(),
                    negate: rng.bool(),
                }),
                () => Boundary::Fixed(Formula::constant(0.0)),
            })
        }),
    });
    let fields = fields.collect();
    let pointwise: Vec<bool> = (0..count).map(|f| f > 0 && rng.bool()).collect();
    let stages = (0..[1, 1, 2, 3][rng.usize(..4)]).map(|_| {
        let builder = Builder {
            has_calls: rng.u8(..4) == 0,
            rng,
            precision,
            axes,
            pointwise: &pointwise,
            ops: vec![],
        };
        builder.stage()
    });
    let update = Update {
        steering: Default::default(),
        stages: stages.collect(),
        profiles: (axes.iter())
            .map(|&axis| Profile {
                axis,
                formula: Formula::constant(0.0),
            })
            .collect(),
        clocks: vec![Formula::constant(0.0); CLOCKS],
    };
    let [sourced, probed] = [4, 2].map(|odds| (0..count).filter(|_| rng.u8(..odds) == 0).collect());
    let mut program = Program::new(precision, dimensions, fields, update, sourced, probed);
    if rng.bool() {
        let norm = [Norm::Max, Norm::L2][rng.usize(..2)];
        program.monitor(rng.usize(..count), norm, 1, split);
    }
    program
}

struct Builder<'a> {
    rng: &'a mut Rng,
    precision: Precision,
    axes: &'a [usize],
    /// Whether it may use functions such as `exp`, which keep a loop from becoming machine code.
    has_calls: bool,
    /// The fields that are only read at the node itself.
    pointwise: &'a [bool],
    ops: Vec<Op>,
}

impl Builder<'_> {
    fn stage(mut self) -> Stage {
        let count = self.pointwise.len();
        let mut outputs = vec![];
        for field in 0..count {
            if self.pointwise[field] && self.rng.bool() {
                let copied = self.rng.usize(..count);
                outputs.push((field, self.push(Op::Read(copied, [0; 3]))));
            } else if self.rng.u8(..3) > 0 || (field + 1 == count && outputs.is_empty()) {
                outputs.push((field, self.value(3)));
            }
        }
        Stage {
            ops: self.ops,
            outputs,
            params: PARAMS.into(),
        }
    }

    fn push(&mut self, op: Op) -> ValueId {
        let known = self.ops.iter().position(|known| *known == op);
        known.unwrap_or_else(|| {
            self.ops.push(op);
            self.ops.len() - 1
        })
    }

    fn tap(&mut self) -> ValueId {
        let field = self.rng.usize(..self.pointwise.len());
        let mut offset = [0; 3];
        for &axis in self.axes {
            if !self.pointwise[field] && self.rng.bool() {
                offset[axis] = self.rng.i32(-RADIUS..=RADIUS);
            }
        }
        self.push(Op::Read(field, offset))
    }

    fn uniform(&mut self) -> ValueId {
        let op = match self.rng.u8(..6) {
            5 => Op::Const([0.0, 0.0, -0.0][self.rng.usize(..3)]),
            0 => Op::Profile(self.rng.usize(..self.axes.len())),
            1 => Op::Scalar(Scalar::Clock(self.rng.usize(..CLOCKS))),
            2 => Op::Scalar(Scalar::Param(self.rng.usize(..PARAMS.len()))),
            _ => Op::Const(self.precision.round(self.rng.f64() - 0.5)),
        };
        self.push(op)
    }

    fn value(&mut self, depth: usize) -> ValueId {
        use {Binary::*, Unary::*};
        let Some(below) = depth.checked_sub(1).filter(|_| self.rng.u8(..8) > 0) else {
            return match self.rng.u8(..6) {
                0 | 1 => self.uniform(),
                2 if !self.ops.is_empty() => self.rng.usize(..self.ops.len()),
                _ => self.tap(),
            };
        };
        let kind = self.rng.u8(..34);
        if kind < 4 {
            let mut sum = self.tap();
            for _ in 0..self.rng.u8(1..4) {
                let (op, mut pair) = ([Add, Add, Sub][self.rng.usize(..3)], [sum, self.tap()]);
                self.rng.shuffle(&mut pair);
                sum = self.push(Op::Binary(op, pair[0], pair[1]));
            }
            let (weight, rest) = (self.uniform(), self.value(below));
            return self.push(match kind {
                0 => Op::Binary(Add, rest, sum),
                1 => Op::Fma(sum, weight, rest),
                _ => Op::Fma(weight, sum, rest),
            });
        }
        let a = self.value(below);
        // NaN spreads until it hides every fault, so these are given values that they can take.
        let op = match kind {
            4..6 => Op::Unary(Neg, a),
            6 if !self.has_calls => Op::Unary(Abs, a),
            7 | 9 if !self.has_calls => Op::Unary(Sqrt, self.near_two(a)),
            6 => Op::Unary([Sin, Cos, Tanh, Abs][self.rng.usize(..4)], a),
            7 => Op::Unary([Sqrt, Log, Exp][self.rng.usize(..3)], self.near_two(a)),
            8 => Op::Binary(Div, self.value(below), self.near_two(a)),
            9 => Op::Binary(Pow, self.near_two(a), self.uniform()),
            10 => Op::Binary(Div, a, self.push(Op::Const(3.0))),
            11 => Op::Binary(Mul, a, a),
            12 | 13 => {
                let op = [Less, LessEqual, Equal, NotEqual, And, Or][self.rng.usize(..6)];
                let b = self.value(below);
                let test = self.push(Op::Binary(op, a, b));
                match self.rng.u8(..4) {
                    0 => Op::Binary(Add, test, b),
                    _ => Op::Select(test, self.value(below), b),
                }
            }
            14..18 => Op::Fma(a, self.value(below), self.value(below)),
            18..22 => {
                let b = self.value(below);
                self.extreme(a, b)
            }
            22..28 => {
                let costly = Op::Binary(Div, self.tap(), self.near_two(a));
                let costly = self.push(costly);
                let [a, b, c] = [(); 3].map(|()| self.shifted(costly));
                Op::Fma(a, b, c)
            }
            _ => Op::Binary([Add, Sub, Mul][self.rng.usize(..3)], a, self.value(below)),
        };
        self.push(op)
    }

    /// The tests and the choice that `min` and `max` become, and some that only look like them.
    fn extreme(&mut self, a: ValueId, b: ValueId) -> Op {
        use Binary::*;
        let (low, high) = if self.rng.bool() { (a, b) } else { (b, a) };
        let mut test = Op::Binary([Less, LessEqual][self.rng.usize(..2)], low, high);
        if self.rng.bool() {
            test = Op::Binary(Or, self.push(test), self.push(Op::Binary(NotEqual, b, b)));
        }
        Op::Select(self.push(test), b, a)
    }

    /// A value as it is at a neighbour, if all of its reads may move there.
    fn shifted(&mut self, value: ValueId) -> ValueId {
        let mut by = [0; 3];
        for &axis in self.axes {
            by[axis] = self.rng.i32(-1..=1);
        }
        self.shift(value, by).unwrap_or(value)
    }

    fn shift(&mut self, value: ValueId, by: Offset) -> Option<ValueId> {
        let op = match self.ops[value] {
            Op::Read(field, _) if self.pointwise[field] => return None,
            Op::Read(field, offset) => {
                let offset = [0, 1, 2].map(|axis| offset[axis] + by[axis]);
                let is_near = offset.iter().all(|distance| distance.abs() <= RADIUS);
                is_near.then_some(Op::Read(field, offset))?
            }
            Op::Unary(op, a) => Op::Unary(op, self.shift(a, by)?),
            Op::Binary(op, a, b) => Op::Binary(op, self.shift(a, by)?, self.shift(b, by)?),
            Op::Fma(a, b, c) => Op::Fma(self.shift(a, by)?, self.shift(b, by)?, self.shift(c, by)?),
            Op::Select(a, b, c) => {
                Op::Select(self.shift(a, by)?, self.shift(b, by)?, self.shift(c, by)?)
            }
            leaf => leaf,
        };
        Some(self.push(op))
    }

    fn near_two(&mut self, value: ValueId) -> ValueId {
        let op = if self.has_calls {
            Unary::Sin
        } else {
            Unary::Abs
        };
        let (wave, two) = (self.push(Op::Unary(op, value)), self.push(Op::Const(2.0)));
        self.push(Op::Binary(Binary::Add, wave, two))
    }
}
