//! Reducers on the fast path: a loop works out the terms of a few rows, which are then
//! taken in while they are in the cache.

use anyhow::Result;
use gridloom_simd::code::Operand;
use gridloom_simd::real::Real;
use gridloom_stencil::ir::reduce::Partial;
use gridloom_stencil::ir::{FieldId, Offset, Op};
use gridloom_stencil::region::{Reach, Region};

use super::code::{Code, Loop, Routines, Symbol, Target};
use super::scratch::Scratch;
use super::store::Cells;
use super::view::{Location, View};
use crate::plan::{Block, Compact};

/// The cells whose terms are held at a time.
pub const PIECE: usize = 2048;

pub struct Compiled<T> {
    code: Code<T>,
    /// The reduction that each term belongs to.
    reductions: Vec<usize>,
    /// The reads of fields with extents. Each is expanded to a piece, which the code takes for a ring.
    expanded: Vec<(FieldId, Offset)>,
}

/// One thread's own memory.
pub struct Terms<T> {
    /// A piece for each term and each expanded read, and then the temporaries.
    cells: Cells<T>,
    operands: Vec<Operand<T>>,
    pub partials: Vec<Partial>,
}

/// What all threads share.
pub struct Inputs<'a, T> {
    pub block: &'a Block,
    /// Each field's current values.
    pub fields: &'a [View<T>],
    pub compacts: &'a [Option<Compact>],
    /// With a vector to spare at each end.
    pub profiles: &'a [Vec<T>],
    pub clocks: &'a [T],
}

impl<T: Real> Terms<T> {
    pub fn new(block: &Block, reducers: &[Compiled<T>]) -> Result<Self> {
        let cells = |reducer: &Compiled<T>| {
            reducer.pieces() * PIECE + (1 + reducer.code.temporaries) * Scratch::<T>::TEMPORARY
        };
        Ok(Self {
            cells: Cells::new(reducers.iter().map(cells).max().unwrap_or(1), 0)?,
            operands: vec![],
            partials: vec![Partial::EMPTY; block.program.update.steering.reductions.len()],
        })
    }
}

impl<T: Real> Compiled<T> {
    pub fn all(block: &Block, target: Target) -> Vec<Self> {
        let (program, steering) = (&block.program, &block.program.update.steering);
        let compiled = steering.reducers.iter().map(|reducer| {
            let (mut stage, mut expanded) = (reducer.terms.clone(), vec![]);
            for op in &mut stage.ops {
                if let Op::Read(field, offset) = *op
                    && program.fields[field].extent.is_some()
                {
                    *op = Op::Read(program.fields.len() + expanded.len(), [0; 3]);
                    expanded.push((field, offset));
                }
            }
            let buffers = (0..program.fields.len()).map(Location::Before);
            let source = Loop {
                stage,
                extent: Reach::default(),
                before: buffers
                    .chain((0..expanded.len()).map(Location::Ring))
                    .collect(),
                after: (0..steering.reductions.len())
                    .map(Location::After)
                    .collect(),
                prefetches: vec![],
            };
            Self {
                code: Code::new(program, &source, target, &mut Routines::new()),
                reductions: source.stage.outputs.iter().map(|output| output.0).collect(),
                expanded,
            }
        });
        compiled.collect()
    }

    fn pieces(&self) -> usize {
        self.reductions.len() + self.expanded.len()
    }

    /// Takes in the terms of up to [`PIECE`] cells of one plane.
    ///
    /// # Safety
    /// They must be the block's own, and its buffers must hold all that the terms read. `terms` must
    /// have been made for this reducer.
    pub unsafe fn take(&self, inputs: &Inputs<T>, piece: Region, terms: &mut Terms<T>) {
        let (update, [_, rows, columns]) = (
            &inputs.block.program.update,
            piece.size().map(|size| size as usize),
        );
        assert!(rows * columns <= PIECE);
        let cells = terms.cells.as_mut_ptr();
        let expansion = |number| cells.wrapping_add((self.reductions.len() + number) * PIECE);
        for (number, &(field, offset)) in self.expanded.iter().enumerate() {
            let [lo, hi] =
                [piece.lo, piece.hi].map(|node| [0, 1, 2].map(|a| node[a] + i64::from(offset[a])));
            let (read, kept) = (Region { lo, hi }, inputs.compacts[field].as_ref());
            let ring = View::of_ring(expansion(number), read, 1);
            // SAFETY: the caller's promise, and the ring is one of this thread's pieces.
            unsafe { ring.expand(&inputs.fields[field], kept.expect("it has an extent"), read) };
        }
        let operand = |&symbol| match symbol {
            Symbol::Cells(Location::Before(field), offset) => {
                let (view, node) = (
                    &inputs.fields[field],
                    [0, 1, 2].map(|axis| piece.lo[axis] + i64::from(offset[axis])),
                );
                Operand::rows(view.at(node), view.row_stride)
            }
            Symbol::Cells(Location::After(reduction), _) => {
                let term = self.reductions.iter().position(|&own| own == reduction);
                Operand::rows(
                    cells.wrapping_add(term.expect("it is an output") * PIECE),
                    columns,
                )
            }
            Symbol::Temporary(index) => {
                let first = self.pieces() * PIECE;
                Operand::temporary(cells.wrapping_add(first + index * Scratch::<T>::TEMPORARY))
            }
            Symbol::Constant(index) => Operand::scalar(&self.code.constants[index], 0),
            Symbol::Clock(clock) => Operand::scalar(&inputs.clocks[clock], 0),
            Symbol::Profile(profile) => {
                let axis = update.profiles[profile].axis;
                let first = inputs.block.layout.padded.lo[axis] - Scratch::<T>::LANES as i64;
                let start = inputs.profiles[profile][(piece.lo[axis] - first) as usize..].as_ptr();
                match axis {
                    2 => Operand::rows(start.cast_mut(), 0),
                    _ => Operand::scalar(start, axis),
                }
            }
            Symbol::Cells(Location::Ring(number), _) => Operand::rows(expansion(number), columns),
        };
        terms.operands.clear();
        terms.operands.extend(self.code.symbols.iter().map(operand));
        // SAFETY: the caller's promise. Buffers and profiles have a vector to spare at each end.
        unsafe { self.code.run(&terms.operands, rows, columns) };
        for (&reduction, values) in self.reductions.iter().zip(terms.cells.chunks(PIECE)) {
            terms.partials[reduction].add(
                update.steering.reductions[reduction],
                &values[..rows * columns],
            );
        }
    }
}
