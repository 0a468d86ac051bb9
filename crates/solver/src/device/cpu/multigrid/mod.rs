//! The tasks of a solve on a CPU: loops over pieces of rows, which the compiler vectorises.

mod assembly;
mod bonds;
mod differences;
mod interpolation;
mod links;
mod looseness;
mod piece;
mod skew;
mod sparse;
mod vectors;

use std::sync::Mutex;

use anyhow::Result;
use bytemuck::{cast_slice, cast_slice_mut};
use gridloom_simd::isa::Isa;
use gridloom_simd::real::Real;
use gridloom_stencil::ir::FieldId;
use gridloom_stencil::region::{Reach, Region, storage_axes};

use super::device::Cpu;
use super::pool::lock;
use super::store;
use crate::device::multigrid::{Array, Cells, Kind, Multigrid, SUMS, Sum, Task};
use piece::{Piece, WIDTH};

/// The fewest nodes for which it is worth waking a thread.
const LEAST_SHARE: usize = 16_384;

/// A task whose stencil reads values that a GPU works out as it goes has those stored first.
#[derive(Clone, Copy)]
enum Phase {
    Inputs,
    Main,
}

impl<T: Real> Cpu<T> {
    /// # Safety
    /// As for [`Multigrid::run`].
    unsafe fn run_phase(&mut self, task: &Task, phase: Phase, region: Region) {
        let axes = storage_axes(self.store.block.program.dimensions);
        // A piece of `Restrict` takes in all children of its parents.
        let step = match task.kind {
            Kind::Restrict => task.grid.is_coarsened.map(|is_coarsened| 1 << is_coarsened),
            _ => [1; 3],
        };
        let step = [step[0], step[1], WIDTH as i64];
        let pieces = Region::of_size(
            [0, 1, 2].map(|axis| (region.size()[axis] as u64).div_ceil(step[axis] as u64) as i64),
        );
        let pool = self.evaluator.pool();
        // Rows that share their cells must not be written side by side.
        let most = match task.kind {
            Kind::Copy | Kind::Wrap => 1,
            _ => pool.as_ref().map_or(1, |pool| pool.threads()),
        };
        let threads = (region.cells() / LEAST_SHARE).clamp(1, most);
        let (isa, all) = (self.store.isa, Mutex::new(&mut self.sums));
        let share = |thread: usize| {
            let mut sums = [Sum::EMPTY; SUMS];
            let [first, past] = [thread, thread + 1].map(|at| pieces.cells() * at / threads);
            let mut room = piece::Room::new();
            let mut place = pieces.node(first);
            for _ in first..past {
                let node = [0, 1, 2].map(|axis| region.lo[axis] + place[axis] * step[axis]);
                for axis in [2, 1, 0] {
                    place[axis] += 1;
                    if place[axis] < pieces.hi[axis] {
                        break;
                    }
                    place[axis] = 0;
                }
                let length = (region.hi[2] - node[2]).min(step[2]) as usize;
                // SAFETY: the caller's promise, and no other thread has this piece.
                let piece = unsafe { Piece::new(task, axes, node, length) };
                perform::<T>(isa, piece, phase, &mut room, &mut sums);
            }
            (lock(&all).iter_mut().zip(sums)).for_each(|(all, own)| all.merge(own));
        };
        match pool.filter(|_| threads > 1) {
            Some(pool) => pool.run(threads, &share),
            None => share(0),
        }
    }
}

fn perform<T: Real>(
    isa: Isa,
    piece: Piece,
    phase: Phase,
    room: &mut piece::Room,
    sums: &mut [Sum; SUMS],
) {
    isa.enable(
        #[inline(always)]
        || {
            match (phase, piece.task.kind) {
                (Phase::Inputs, _) => return piece.inputs(),
                (_, Kind::Copy) => piece.copy(),
                (_, Kind::Wrap) => piece.wrap(),
                (_, Kind::Start | Kind::Smooth | Kind::Prolong) => piece.smooth(room),
                (_, Kind::Restrict) => piece.restrict(room),
                (_, Kind::Direct) => piece.direct(room),
                (_, Kind::Advance) => piece.advance::<T>(room),
                (_, Kind::Residual) => piece.residual::<T>(room),
                (_, Kind::Combine) => piece.combine(room),
                (_, Kind::Correct) => piece.correct::<T>(room),
                (_, Kind::Shift) => piece.shift::<T>(room),
                (_, Kind::Total) => piece.total::<T>(room),
                (_, Kind::Compare) => piece.compare::<T>(room),
                (_, Kind::Term | Kind::Mirror) => piece.term::<T>(room),
                (_, Kind::Invert | Kind::InvertLinks) => piece.invert(room),
                (_, Kind::Isolate) => piece.isolate(),
                (_, Kind::Diffuse) => piece.diffuse(),
                (_, Kind::Coarsen) => piece.coarsen(),
                (_, Kind::Strengths) => piece.strengths(room),
                (_, Kind::Survey) => piece.survey(room),
                (_, Kind::Looseness) => piece.looseness(room),
                (_, Kind::Relax) => piece.relax(room),
                (_, Kind::Colour) => piece.colour(),
                (_, Kind::Link) => piece.link(),
                (_, Kind::LinkBack) => piece.link_back(),
                (_, Kind::Upwind) => piece.upwind(),
                (_, Kind::Influence) => piece.influence(room),
                (_, Kind::Defect) => piece.defect(room),
                (_, Kind::Interpolate) => piece.interpolate(room),
                (_, Kind::Distribute) => piece.distribute(room),
                (_, Kind::BondLooseness) => piece.bond_looseness(room),
                (_, Kind::Diagonal) => piece.diagonal(),
                (_, Kind::Ground) => piece.ground(),
                (_, Kind::Prune) => piece.prune(),
                (_, Kind::Noise) => piece.noise(room),
                (_, Kind::Jumps) => piece.jumps::<T>(room),
                (_, Kind::Gather) => piece.gather(),
                (_, Kind::Scatter) => piece.scatter(),
                (_, Kind::SparseDefect) => piece.sparse_defect(),
                (_, Kind::Sweep) => piece.sweep(),
            }
            for which in 0..piece.task.sums as usize {
                sums[which].add(&room.terms[which][..piece.length]);
            }
        },
    )
}

fn own(cells: &mut Cells) -> &mut store::Cells<f32> {
    (cells.memory.downcast_mut()).expect("cells stay with their device")
}

impl<T: Real> Multigrid for Cpu<T> {
    fn allocate(&mut self, cells: usize) -> Result<Cells> {
        self.arrays += 1;
        let mut memory = store::Cells::<f32>::new(cells, self.arrays)?;
        Ok(Cells {
            address: memory.as_mut_ptr() as u64,
            memory: Box::new(memory),
        })
    }

    fn field(&mut self, field: FieldId) -> Result<Array> {
        let (layout, buffer) = (self.store.block.layout, self.store.buffers.current[field]);
        let first = (self.store.cells[buffer].as_mut_ptr()).wrapping_add(layout.first as usize);
        let strides = [layout.strides[0], layout.strides[1]];
        Array::around(layout.own.lo, first as u64, strides, size_of::<T>())
    }

    unsafe fn run(&mut self, task: &Task) -> Result<()> {
        let (region, mut ring) = (task.region(), Reach::default());
        for &axis in storage_axes(self.store.block.program.dimensions) {
            (ring.lo[axis], ring.hi[axis]) = (1, 1);
        }
        // SAFETY: the caller's promise. A stencil uses that ring.
        unsafe {
            if matches!(task.kind, Kind::Start | Kind::Prolong | Kind::Direct) {
                self.run_phase(task, Phase::Inputs, region.grow(ring));
            }
            self.run_phase(task, Phase::Main, region);
        }
        Ok(())
    }

    fn sums(&mut self) -> Result<[Sum; SUMS]> {
        Ok(std::mem::replace(&mut self.sums, [Sum::EMPTY; SUMS]))
    }

    fn download(&mut self, cells: &mut Cells, bytes: &mut [u8]) -> Result<()> {
        bytes.copy_from_slice(&cast_slice(own(cells))[..bytes.len()]);
        Ok(())
    }

    fn upload(&mut self, cells: &mut Cells, first: usize, bytes: &[u8]) -> Result<()> {
        cast_slice_mut(&mut own(cells)[first..])[..bytes.len()].copy_from_slice(bytes);
        Ok(())
    }
}
