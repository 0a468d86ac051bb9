//! The values of a problem as one graph, in which constants are folded and no operation stands
//! twice. The front end builds one, and each of the passes turns it into another.
//!
//! A *param* here is a constant that the user may change: a param of the file, a spacing, or what is
//! folded from those. It is a node of its own, so that it can be told from a literal later. In all
//! else only its value counts. With `a = 0.5`, `a * u` and `0.5 * u` are one product, and with
//! `a = 1` there is none. So naming a number never changes a rounding.

use std::cell::Cell;
use std::collections::{HashMap, HashSet};

use super::{Binary, FieldId, Formula, Global, Offset, Op, Scalar, Unary, ValueId, evaluate};

/// The next value of each field that a stage writes.
pub type Outputs = Vec<(FieldId, ValueId)>;

/// The farthest that a read may be from its node, along each axis.
pub const MAX_RADIUS: i32 = 64;
const MAX_OPERATIONS: usize = 500_000;
/// Sums and offsets repeat work that may add no operation, so the work has a limit of its own.
const MAX_WORK: usize = 10_000_000;

/// What a value depends on, as a set of bits. Bits 0 to 2 are the position on each storage axis.
pub type Inputs = u8;
pub const POSITION: Inputs = 0b111;
pub const STEP: Inputs = 1 << 3;
pub const FIELDS: Inputs = 1 << 4;
/// A constant that is infinite or NaN. It is no fault until used: `if(n > 0, 1 / n, 0)` drops it.
pub const NOT_FINITE: Inputs = 1 << 5;
pub const SCALARS: Inputs = 1 << 6;
pub const REDUCTIONS: Inputs = 1 << 7;
/// All that is the same at every node, and may change from step to step.
pub const GLOBALS: Inputs = STEP | SCALARS | REDUCTIONS;

/// With each sub-step of an integrator counted.
pub const MAX_REDUCTIONS: usize = 128;

#[derive(Debug)]
pub enum Limit {
    Radius,
    Size,
    Reductions,
}

impl Limit {
    pub fn message(&self) -> String {
        match self {
            Self::Radius => format!("this reads farther than the limit of {MAX_RADIUS} nodes"),
            Self::Reductions => {
                format!("there are more reductions than the limit of {MAX_REDUCTIONS}")
            }
            Self::Size => format!(
                "written out, the expressions pass the limit of {MAX_OPERATIONS} distinct operations or {MAX_WORK} in all"
            ),
        }
    }
}

/// An operation as a map's key. Constants are told apart by their bits.
#[derive(Clone, Copy)]
pub struct Key(pub Op);

impl Key {
    fn parts(&self) -> (u8, [u64; 4]) {
        let id = |id: usize| id as u64;
        match self.0 {
            Op::Const(value) => (0, [value.to_bits(), 0, 0, 0]),
            Op::Read(field, [a, b, c]) => (1, [id(field), a as u64, b as u64, c as u64]),
            Op::Index(axis) => (2, [id(axis), 0, 0, 0]),
            Op::Step => (3, [0; 4]),
            Op::Global(Global::Time) => (3, [1, 0, 0, 0]),
            Op::Global(Global::Scalar(number)) => (3, [2, id(number), 0, 0]),
            Op::Global(Global::Reduction(number)) => (3, [3, id(number), 0, 0]),
            Op::Global(Global::Unplaced(number)) => (3, [4, id(number), 0, 0]),
            Op::Global(Global::Term) => (3, [5, 0, 0, 0]),
            Op::Global(Global::Scaling) => (3, [6, 0, 0, 0]),
            Op::Profile(number) => (4, [id(number), 0, 0, 0]),
            Op::Scalar(Scalar::Clock(number)) => (5, [0, id(number), 0, 0]),
            Op::Scalar(Scalar::Param(number)) => (5, [1, id(number), 0, 0]),
            Op::Unary(op, a) => (6, [op as u64, id(a), 0, 0]),
            Op::Binary(op @ (Binary::Add | Binary::Mul), a, b) => {
                (7, [op as u64, id(a.min(b)), id(a.max(b)), 0])
            }
            Op::Binary(op, a, b) => (7, [op as u64, id(a), id(b), 0]),
            Op::Fma(a, b, c) => (8, [id(a.min(b)), id(a.max(b)), id(c), 0]),
            Op::Select(a, b, c) => (9, [id(a), id(b), id(c), 0]),
        }
    }
}

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        self.parts() == other.parts()
    }
}

impl Eq for Key {}

impl std::hash::Hash for Key {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.parts().hash(state);
    }
}

struct Value {
    op: Op,
    inputs: Inputs,
    is_param: bool,
    /// Itself, or for a constant the first one with the same bits.
    first_equal: ValueId,
}

#[derive(Default)]
pub struct Graph {
    values: Vec<Value>,
    /// Every value but the params, by its operation on the first equals of its operands.
    ids: HashMap<Key, ValueId>,
    first_with_bits: HashMap<u64, ValueId>,
    /// The params that were folded from others, by the operation that gave them.
    folded: HashMap<Key, ValueId>,
    work: Cell<usize>,
}

impl Graph {
    pub fn op(&self, id: ValueId) -> Op {
        self.values[id].op
    }

    /// Every operation, in the order of their ids.
    pub fn ops(&self) -> Vec<Op> {
        self.values.iter().map(|value| value.op).collect()
    }

    pub fn inputs(&self, id: ValueId) -> Inputs {
        self.values[id].inputs
    }

    pub fn is_param(&self, id: ValueId) -> bool {
        self.values[id].is_param
    }

    pub fn as_constant(&self, id: ValueId) -> Option<f64> {
        match self.op(id) {
            Op::Const(value) => Some(value),
            _ => None,
        }
    }

    pub fn spend(&self, work: usize) -> Result<(), Limit> {
        self.work.set(self.work.get() + work);
        if self.work.get() > MAX_WORK || self.ids.len() > MAX_OPERATIONS {
            Err(Limit::Size)
        } else {
            Ok(())
        }
    }

    /// Adds an operation as it stands.
    pub fn intern(&mut self, op: Op) -> ValueId {
        let key = Key(op.map(|id| self.values[id].first_equal));
        if let Some(&id) = self.ids.get(&key) {
            return id;
        }
        self.ids.insert(key, self.values.len());
        self.push(op, false)
    }

    fn push(&mut self, op: Op, is_param: bool) -> ValueId {
        let id = self.values.len();
        let inputs = match op {
            Op::Const(value) if !value.is_finite() => NOT_FINITE,
            Op::Index(axis) => 1 << axis,
            Op::Step | Op::Global(Global::Time) => STEP,
            Op::Global(Global::Scalar(_) | Global::Term | Global::Scaling) => SCALARS,
            Op::Global(_) => REDUCTIONS,
            Op::Read(..) => FIELDS,
            _ => op.operands().fold(0, |all, id| all | self.inputs(id)),
        };
        let first_equal = match op {
            Op::Const(value) => *self.first_with_bits.entry(value.to_bits()).or_insert(id),
            _ => id,
        };
        self.values.push(Value {
            op,
            inputs,
            is_param,
            first_equal,
        });
        id
    }

    pub fn constant(&mut self, value: f64) -> ValueId {
        self.intern(Op::Const(value))
    }

    /// A new param. Past the limit of operations it is a literal, which bounds the memory.
    pub fn param(&mut self, value: f64) -> ValueId {
        if self.values.len() > MAX_OPERATIONS {
            return self.constant(value);
        }
        self.push(Op::Const(value), true)
    }

    /// A param or a literal, as `is_param` says.
    pub fn number(&mut self, value: f64, is_param: bool) -> ValueId {
        if is_param {
            self.param(value)
        } else {
            self.constant(value)
        }
    }

    /// The `value` of an operation on constants, which is a param if any of them is.
    fn fold(&mut self, op: Op, value: f64) -> ValueId {
        if !op.operands().any(|id| self.is_param(id)) {
            return self.constant(value);
        }
        if let Some(&id) = self.folded.get(&Key(op)) {
            return id;
        }
        let id = self.param(value);
        if self.is_param(id) {
            self.folded.insert(Key(op), id);
        }
        id
    }

    pub fn unary(&mut self, op: Unary, a: ValueId) -> ValueId {
        match (op, self.op(a)) {
            (_, Op::Const(value)) => self.fold(Op::Unary(op, a), evaluate::folded_unary(op, value)),
            (Unary::Neg, Op::Unary(Unary::Neg, inner)) => inner,
            _ => self.intern(Op::Unary(op, a)),
        }
    }

    /// On finite values, no rule here changes more than the sign of a zero. They let a sum over
    /// directions such as `cx[q] * f[q]` cost what it would if it were written out by hand.
    pub fn binary(&mut self, op: Binary, a: ValueId, b: ValueId) -> ValueId {
        use Binary::{Add, And, Div, Mul, Or, Sub};
        use Op::Const;
        let minus = |graph: &mut Self, op, a, b| {
            let value = graph.binary(op, a, b);
            graph.unary(Unary::Neg, value)
        };
        match (op, self.op(a), self.op(b)) {
            (_, Const(x), Const(y)) => {
                self.fold(Op::Binary(op, a, b), evaluate::folded_binary(op, x, y))
            }
            (Mul | And | Or, Const(_), _) => self.binary(op, b, a),
            (Add | Sub, _, Const(0.0)) | (Mul | Div, _, Const(1.0)) => a,
            (Add, Const(0.0), _) => b,
            (Sub, Const(0.0), _) => self.unary(Unary::Neg, b),
            (Mul | And, _, Const(0.0)) => self.constant(0.0),
            (Mul | Div, _, Const(-1.0)) => self.unary(Unary::Neg, a),
            (Or, _, Const(0.0)) | (And, _, Const(_)) => self.truth(a),
            (Or, _, Const(_)) => self.constant(1.0),
            (Add, _, Op::Unary(Unary::Neg, b)) => self.binary(Sub, a, b),
            (Sub, _, Op::Unary(Unary::Neg, b)) => self.binary(Add, a, b),
            (Add, Op::Unary(Unary::Neg, a), _) => self.binary(Sub, b, a),
            (Sub, Op::Unary(Unary::Neg, a), _) => minus(self, Add, a, b),
            (Mul, Op::Unary(Unary::Neg, a), _) => minus(self, Mul, a, b),
            (Mul, _, Op::Unary(Unary::Neg, b)) => minus(self, Mul, a, b),
            _ => self.intern(Op::Binary(op, a, b)),
        }
    }

    pub fn with_constant(&mut self, op: Binary, a: ValueId, b: f64) -> ValueId {
        let b = self.constant(b);
        self.binary(op, a, b)
    }

    /// What is left of `a` after whole multiples of `b`, with the sign of `b`.
    pub fn modulo(&mut self, a: ValueId, b: ValueId) -> ValueId {
        let rest = self.binary(Binary::Remainder, a, b);
        let [below, reversed] = [rest, b].map(|id| self.with_constant(Binary::Less, id, 0.0));
        let differs = self.binary(Binary::NotEqual, below, reversed);
        let (wrapped, zero) = (self.binary(Binary::Add, rest, b), self.constant(0.0));
        let signed = self.select(differs, wrapped, rest);
        self.select(rest, signed, zero)
    }

    /// 1 where `a` is true, and 0 elsewhere.
    fn truth(&mut self, a: ValueId) -> ValueId {
        use Binary::{And, Equal, Less, LessEqual, NotEqual, Or};
        match self.op(a) {
            Op::Binary(Less | LessEqual | Equal | NotEqual | And | Or, ..) => a,
            _ => self.with_constant(NotEqual, a, 0.0),
        }
    }

    pub fn select(&mut self, condition: ValueId, yes: ValueId, no: ValueId) -> ValueId {
        let op = Op::Select(condition, yes, no);
        match [condition, yes, no].map(|id| self.as_constant(id)) {
            [Some(test), Some(a), Some(b)] if self.is_param(condition) => {
                self.fold(op, if test != 0.0 { a } else { b })
            }
            [Some(0.0), ..] => no,
            [Some(_), ..] => yes,
            _ if self.values[yes].first_equal == self.values[no].first_equal => yes,
            _ => self.intern(op),
        }
    }

    /// The values that `roots` need, operands first, not looking inside those that are `opaque`.
    pub fn needed(&self, roots: &[ValueId], opaque: impl Fn(ValueId) -> bool) -> Vec<ValueId> {
        let mut seen: HashSet<ValueId> = HashSet::new();
        let mut pending = roots.to_vec();
        while let Some(id) = pending.pop() {
            if seen.insert(id) && !opaque(id) {
                pending.extend(self.op(id).operands());
            }
        }
        let mut order = Vec::from_iter(seen);
        order.sort_unstable();
        order
    }

    /// What the host evaluates for `root`.
    pub fn formula(&self, root: ValueId) -> Formula {
        let order = self.needed(&[root], |_| false);
        let new: HashMap<ValueId, ValueId> = order.iter().copied().zip(0..).collect();
        let ops = order.iter().map(|&id| self.op(id).map(|id| new[&id]));
        Formula { ops: ops.collect() }
    }

    /// Builds `root` again, with the values that `replace` gives in place of some of its leaves.
    pub fn rewrite<E: From<Limit>>(
        &mut self,
        root: ValueId,
        mut replace: impl FnMut(&mut Self, Op) -> Result<Option<ValueId>, E>,
    ) -> Result<ValueId, E> {
        let order = self.needed(&[root], |_| false);
        self.spend(order.len())?;
        let mut new = HashMap::new();
        for id in order {
            let value = match self.op(id) {
                Op::Unary(op, a) => self.unary(op, new[&a]),
                Op::Binary(op, a, b) => self.binary(op, new[&a], new[&b]),
                Op::Select(a, b, c) => self.select(new[&a], new[&b], new[&c]),
                leaf => replace(self, leaf)?.unwrap_or(id),
            };
            new.insert(id, value);
        }
        Ok(new[&root])
    }

    /// The value that `root` has at the node `by` away.
    pub fn shift(&mut self, root: ValueId, by: Offset) -> Result<ValueId, Limit> {
        self.rewrite(root, |graph, leaf| match leaf {
            Op::Read(field, offset) => {
                let offset = [0, 1, 2].map(|axis| offset[axis] + by[axis]);
                if offset.iter().any(|distance| distance.abs() > MAX_RADIUS) {
                    return Err(Limit::Radius);
                }
                Ok(Some(graph.intern(Op::Read(field, offset))))
            }
            Op::Index(axis) => {
                let index = graph.intern(leaf);
                Ok(Some(graph.with_constant(
                    Binary::Add,
                    index,
                    by[axis].into(),
                )))
            }
            _ => Ok(None),
        })
    }
}
