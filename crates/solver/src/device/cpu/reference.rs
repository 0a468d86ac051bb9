//! The reference: the IR as it is written, one node and one operation at a time.
//!
//! It shares no tiling or threads with the fast path, and no arithmetic but the definitions of `exp`
//! and the like, so that it can judge it.

use anyhow::{Result, ensure};
use gridloom_math::Function;
use gridloom_simd::real::Real;
use gridloom_stencil::ir::reduce::{Partial, Reduce};
use gridloom_stencil::ir::{Binary, Norm, Op, Scalar, Stage, Unary, evaluate};
use gridloom_stencil::region::{Node, Region};

use super::device::Evaluator;
use super::store::Store;
use super::tables::BatchTables;
use crate::plan::Pass;

pub struct Reference<T> {
    /// The value of each operation at the node in hand.
    values: Vec<T>,
}

impl<T: Real> Reference<T> {
    pub fn new() -> Self {
        Self { values: vec![] }
    }

    fn take_terms(
        &mut self,
        store: &Store<T>,
        reducer: usize,
        clocks: &[T],
        nodes: impl Iterator<Item = Node>,
        partials: &mut [Partial],
    ) {
        let steering = &store.block.program.update.steering;
        let terms = &steering.reducers[reducer].terms;
        for node in nodes {
            self.evaluate(terms, store, &store.buffers.current, clocks, node);
            for &(reduction, value) in &terms.outputs {
                partials[reduction].add(steering.reductions[reduction], &[self.values[value]]);
            }
        }
    }

    fn evaluate(
        &mut self,
        stage: &Stage,
        store: &Store<T>,
        buffers: &[usize],
        clocks: &[T],
        node: Node,
    ) {
        let (block, values) = (&store.block, &mut self.values);
        values.clear();
        for op in &stage.ops {
            values.push(match *op {
                Op::Const(value) => T::nearest(value),
                Op::Read(field, offset) => {
                    let node = [0, 1, 2].map(|axis| node[axis] + i64::from(offset[axis]));
                    store.get(buffers[field], node)
                }
                Op::Profile(profile) => {
                    let axis = block.program.update.profiles[profile].axis;
                    let index = node[axis] - block.layout.padded.lo[axis];
                    T::nearest(block.profiles[profile][index as usize])
                }
                Op::Scalar(Scalar::Clock(clock)) => clocks[clock],
                Op::Scalar(Scalar::Param(param)) => T::nearest(stage.params[param]),
                Op::Unary(op, a) => unary(op, values[a]),
                Op::Binary(op, a, b) => binary(op, values[a], values[b]),
                Op::Fma(a, b, c) => values[a].mul_add(values[b], values[c]),
                Op::Select(a, b, c) => values[if is_true(values[a]) { b } else { c }],
                Op::Index(_) | Op::Step | Op::Global(_) => {
                    unreachable!("a stage has profiles and clocks instead")
                }
            });
        }
    }
}

impl<T: Real> Evaluator<T> for Reference<T> {
    fn prepare(&mut self, _: &Store<T>, pass: Pass) -> Result<()> {
        let levels = pass.sweep.levels;
        ensure!(levels == 1, "the reference cannot fuse {levels} stages");
        Ok(())
    }

    fn advance(
        &mut self,
        store: &mut Store<T>,
        tables: &mut BatchTables<T>,
        pass: Pass,
        regions: &[Region],
        partials: &mut [Partial],
    ) -> Result<()> {
        let program = store.block.program.clone();
        let (number, step) = (pass.sweep.first, pass.step);
        let stage = &program.update.stages[number];
        let nodes = || regions.iter().flat_map(|region| region.nodes());
        let is_here = |node| regions.iter().any(|region| region.contains(node));

        let probes = &tables.points.probes;
        for (index, &(field, node)) in probes.iter().enumerate() {
            if number == 0 && is_here(node) {
                let value = store.get(store.buffers.previous[field], node);
                tables.samples[step * probes.len() + index] = value.into();
            }
        }

        let stored = program.stored(pass.sweep);
        let clocks = &tables.clocks[step * program.update.clocks.len()..];
        for node in nodes() {
            self.evaluate(stage, store, &store.buffers.previous, clocks, node);
            for &(field, value) in &stage.outputs {
                if stored.contains(&field) {
                    store.set(store.buffers.current[field], node, self.values[value]);
                }
            }
        }

        let sources = &tables.points.sources;
        for (index, &(field, node)) in sources.iter().enumerate() {
            if number + 1 == program.stages() && is_here(node) {
                let (buffer, amount) = (
                    store.buffers.current[field],
                    tables.amounts[step * sources.len() + index],
                );
                store.set(buffer, node, store.get(buffer, node) + amount);
            }
        }

        if let Some(measure) = program.measure
            && measure.stage == number
            && tables.measures(pass, step)
        {
            let new = store.buffers.current[measure.field];
            let old = store.buffers.previous[measure.against];
            let change =
                |node| -> f64 { (store.get(new, node) - store.get(old, node)).abs().into() };
            for (region, row) in regions
                .iter()
                .flat_map(|own| own.rows().map(move |row| (own, row)))
            {
                let columns = region.lo[2]..region.hi[2];
                let changes =
                    Vec::from_iter(columns.map(|column| change([row[0], row[1], column])));
                let term = |group: &[f64]| group.iter().map(|change| change * change).sum::<f64>();
                let terms = Vec::from_iter(changes.chunks(measure.group as usize).map(term));
                match measure.norm {
                    Norm::Max => tables.changes[step].add(Reduce::Maximum, &changes),
                    Norm::L2 => tables.changes[step].add(Reduce::Total, &terms),
                }
            }
        }
        if let Some(reducer) = pass.reducer {
            self.take_terms(store, reducer, &[], nodes(), partials);
        }
        Ok(())
    }

    fn reduce(
        &mut self,
        store: &mut Store<T>,
        reducer: usize,
        clocks: &[T],
        partials: &mut [Partial],
    ) {
        let nodes = store.block.layout.own.nodes();
        self.take_terms(store, reducer, clocks, nodes, partials);
    }
}

fn is_true<T: Real>(value: T) -> bool {
    value != T::zeroed()
}

fn unary<T: Real>(op: Unary, a: T) -> T {
    match op {
        Unary::Neg => -a,
        Unary::Abs => a.abs(),
        Unary::Sqrt => a.sqrt(),
        _ if let Some(function) = op.function() => function.of(a, a),
        _ => T::nearest(evaluate::unary(op, a.into())),
    }
}

fn binary<T: Real>(op: Binary, a: T, b: T) -> T {
    match op {
        Binary::Add => a + b,
        Binary::Sub => a - b,
        Binary::Mul => a * b,
        Binary::Div => a / b,
        Binary::Pow => Function::Pow.of(a, b),
        Binary::Atan2 => Function::Atan2.of(a, b),
        Binary::Remainder | Binary::Hash => T::nearest(evaluate::binary(op, a.into(), b.into())),
        Binary::Less => (a < b).into(),
        Binary::LessEqual => (a <= b).into(),
        Binary::Equal => (a == b).into(),
        Binary::NotEqual => (a != b).into(),
        Binary::And => (is_true(a) && is_true(b)).into(),
        Binary::Or => (is_true(a) || is_true(b)).into(),
    }
}
