//! The fast path: plans each kind of pass once, and shares its tiles among the threads.

use std::sync::Mutex;

use anyhow::{Result, ensure};
use gridloom_simd::isa::Isa;
use gridloom_simd::real::Real;
use gridloom_stencil::ir::reads;
use gridloom_stencil::ir::reduce::Partial;
use gridloom_stencil::region::{Reach, Region};

use super::code::{Routines, Target};
use super::device::Evaluator;
use super::pipeline::Pipeline;
use super::pool::{ThreadPool, lock};
use super::prepared::Prepared;
use super::reduce::{self, PIECE, Terms};
use super::scratch::Scratch;
use super::store::Store;
use super::tables::BatchTables;
use super::tiling;
use super::view::View;
use super::wavefront::{PassContext, advance_tile};
use crate::plan::{Block, Compact, Pass};

/// Choices that change the speed alone. Tests vary them to get many tiles and threads on tiny grids.
#[derive(Clone, Copy, Debug)]
pub struct Tuning {
    pub isa: Isa,
    /// Whether loops may become machine code.
    pub native: bool,
    pub cache_bytes: usize,
    /// The fewest cell updates for which it is worth waking a thread.
    pub least_share: usize,
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            isa: Isa::fastest(),
            native: true,
            cache_bytes: tiling::CACHE_BYTES,
            least_share: 32_768,
        }
    }
}

pub struct Fused<T> {
    tuning: Tuning,
    target: Target,
    routines: Routines<T>,
    pool: ThreadPool,
    domain: Region,
    profiles: Vec<Vec<T>>,
    prepared: Vec<Prepared<T>>,
    /// One for each thread, which alone locks it during a pass.
    scratches: Vec<Mutex<Scratch<T>>>,
    /// Each field's buffer before the pass, and then each one's after it.
    views: Vec<View<T>>,
    /// For each field with an extent, the layout of those.
    compacts: Vec<Option<Compact>>,
    reducers: Vec<reduce::Compiled<T>>,
    /// One for each thread.
    terms: Vec<Mutex<Terms<T>>>,
}

impl<T: Real> Fused<T> {
    pub fn new(block: &Block, threads: usize, tuning: Tuning) -> Result<Self> {
        let spare = &vec![0.0; Scratch::<T>::LANES][..];
        let profiles = block.profiles.iter();
        let target = Target {
            isa: tuning.isa,
            native: tuning.native,
            strides: [block.layout.strides[0], block.layout.strides[1]],
            ring_pitch: 0,
        };
        let (pool, reducers) = (
            ThreadPool::new(threads)?,
            reduce::Compiled::all(block, target),
        );
        let terms = (0..pool.threads()).map(|_| Terms::new(block, &reducers).map(Mutex::new));
        let (program, compacts) = (&block.program, block.layout.compacts(&block.program));
        let compact = |field| Some(compacts[program.extent_number(field)?].clone());
        Ok(Self {
            compacts: (0..program.fields.len()).map(compact).collect(),
            tuning,
            target,
            routines: Routines::new(),
            terms: terms.collect::<Result<_>>()?,
            reducers,
            pool,
            domain: domain(block),
            profiles: (profiles.map(|values| rounded(&[spare, values, spare].concat()))).collect(),
            prepared: vec![],
            scratches: vec![],
            views: Vec::with_capacity(2 * block.program.fields.len()),
        })
    }

    fn hand_in(&self, threads: usize, partials: &mut [Partial]) {
        for terms in &self.terms[..threads] {
            merge(partials, &mut lock(terms).partials);
        }
    }

    /// Has each thread touch the slab that it will compute, which puts it on that thread's NUMA node.
    pub fn first_touch(&mut self, store: &mut Store<T>) {
        let threads = self.pool.threads();
        for cells in &mut store.cells {
            let share = cells.len().div_ceil(threads);
            let slabs: Vec<_> = cells.chunks_mut(share).map(Mutex::new).collect();
            self.pool.run(slabs.len(), &|index| {
                let mut slab = lock(&slabs[index]);
                for page in slab.chunks_mut(4096 / size_of::<T>()) {
                    page[0] = T::zeroed();
                }
            });
        }
    }
}

impl<T: Real> Evaluator<T> for Fused<T> {
    fn pool(&mut self) -> Option<&mut ThreadPool> {
        Some(&mut self.pool)
    }

    fn prepare(&mut self, store: &Store<T>, pass: Pass) -> Result<()> {
        if (self.prepared.iter()).any(|prepared| prepared.pipeline.sweep == pass.sweep) {
            return Ok(());
        }
        let block = &store.block;
        let pipeline = Pipeline::new(&block.program, pass.sweep);
        check_halo(block, &pipeline, self.domain)?;
        let prepared = Prepared::new(
            block,
            pipeline,
            self.tuning.cache_bytes,
            self.target,
            &mut self.routines,
        );
        self.prepared.push(prepared);
        let scratches =
            (0..self.pool.threads()).map(|_| Scratch::new(&self.prepared).map(Mutex::new));
        // Without room for it, the pass must not count as prepared.
        let scratches: Result<_> = scratches.collect();
        self.scratches = scratches.inspect_err(|_| drop(self.prepared.pop()))?;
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
        let Store {
            block,
            buffers,
            cells,
            layouts,
            ..
        } = store;
        for (index, region) in regions.iter().enumerate().filter(|(_, r)| !r.is_empty()) {
            let mut earlier = regions[..index].iter();
            assert!(
                region.intersect(&block.layout.own) == *region
                    && earlier.all(|other| other.intersect(region).is_empty()),
                "{regions:?} are not separate parts of the block"
            );
        }
        self.views.clear();
        for &buffer in buffers.previous.iter().chain(&buffers.current) {
            (self.views).push(View::of_buffer(&mut cells[buffer], &layouts[buffer].layout));
        }
        let (before, after) = self.views.split_at(buffers.current.len());
        let prepared = self
            .prepared
            .iter()
            .find(|p| p.pipeline.sweep == pass.sweep);
        let prepared = prepared.expect("the pass was prepared");
        let context = PassContext {
            isa: self.tuning.isa,
            block,
            domain: self.domain,
            pipeline: &prepared.pipeline,
            pass,
            tables,
            codes: &prepared.codes,
            ring_pitch: prepared.ring_pitch,
            profiles: &self.profiles,
            before,
            after,
            compacts: &self.compacts,
        };
        let inputs = reduce::Inputs {
            block,
            fields: after,
            compacts: &self.compacts,
            profiles: &self.profiles,
            clocks: &[],
        };
        let updates = regions.iter().map(Region::cells).sum::<usize>() * pass.sweep.levels;
        let threads = (updates / self.tuning.least_share).clamp(1, self.pool.threads());
        self.pool.run(threads, &|index| {
            let scratch = &mut *lock(&self.scratches[index]);
            let terms = &mut *lock(&self.terms[index]);
            let mut reduce = |plane: Region| {
                let Some(reducer) = pass.reducer else { return };
                for piece in plane.slabs(PIECE) {
                    // SAFETY: the piece is the block's own, and such a reducer reads no other node.
                    unsafe { self.reducers[reducer].take(&inputs, piece, terms) };
                }
            };
            let (lanes, place) = (Scratch::<T>::LANES as i64, [index as i64, threads as i64]);
            for &region in regions {
                for tile in tiling::share(context.pipeline, region, prepared.tile, lanes, place) {
                    // SAFETY: the regions are separate parts of the block, shares do not overlap,
                    // and `prepare` checked the halo and made the scratch.
                    unsafe { advance_tile(&context, scratch, tile, &mut reduce) };
                }
            }
        });

        for scratch in &self.scratches[..threads] {
            let scratch = &mut *lock(scratch);
            for (at, sample) in scratch.samples.drain(..) {
                tables.samples[at] = sample;
            }
            if pass.measured {
                merge(&mut tables.changes[pass.step..], &mut scratch.changes);
            }
        }
        if pass.reducer.is_some() {
            self.hand_in(threads, partials);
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
        let Store {
            block,
            buffers,
            cells,
            layouts,
            ..
        } = store;
        let (layout, terms) = (
            block.layout,
            &block.program.update.steering.reducers[reducer].terms,
        );
        for (_, offset) in reads(&terms.ops) {
            let read = layout.own.grow(Reach::of_offset(offset));
            assert!(layout.own.is_empty() || read.intersect(&layout.padded) == read);
        }
        self.views.clear();
        (self.views).extend(
            buffers
                .current
                .iter()
                .map(|&buffer| View::of_buffer(&mut cells[buffer], &layouts[buffer].layout)),
        );
        let inputs = reduce::Inputs {
            block,
            fields: &self.views,
            compacts: &self.compacts,
            profiles: &self.profiles,
            clocks,
        };
        let pieces = || {
            let planes = (layout.own.lo[0]..layout.own.hi[0])
                .map(|plane| layout.own.along(0, plane, plane + 1));
            planes.flat_map(|plane| plane.slabs(PIECE))
        };
        let threads = (layout.own.cells() / self.tuning.least_share).clamp(1, self.pool.threads());
        let share = pieces().count().div_ceil(threads);
        self.pool.run(threads, &|index| {
            let terms = &mut *lock(&self.terms[index]);
            for piece in pieces().skip(index * share).take(share) {
                // SAFETY: the piece is the block's own, and the reads were checked above.
                unsafe { self.reducers[reducer].take(&inputs, piece, terms) };
            }
        });
        self.hand_in(threads, partials);
    }
}

/// Moves each of `own` into its total.
fn merge(totals: &mut [Partial], own: &mut [Partial]) {
    for (total, own) in totals.iter_mut().zip(own) {
        total.merge(std::mem::replace(own, Partial::EMPTY));
    }
}

fn rounded<T: Real>(values: &[f64]) -> Vec<T> {
    values.iter().map(|&value| T::nearest(value)).collect()
}

/// The grid, without end along its periodic axes.
fn domain(block: &Block) -> Region {
    let mut domain = Region::of_size(block.size);
    for axis in 0..3 {
        let mut fields = block.program.fields.iter();
        if fields.any(|field| field.boundaries[axis][0].rule().is_periodic()) {
            domain = domain.along(axis, i64::MIN / 2, i64::MAX / 2);
        }
    }
    domain
}

/// The tiles use raw addresses, so this is what keeps them within the buffers.
fn check_halo(block: &Block, pipeline: &Pipeline, domain: Region) -> Result<()> {
    let (program, layout) = (&block.program, &block.layout);
    ensure!(
        pipeline.levels.len() == 1 || program.rotations.is_empty(),
        "a pass of several stages cannot rotate buffers"
    );
    for level in &pipeline.levels {
        let reads = reads(&program.update.stages[level.stage].ops);
        let reach = reads.map(|(_, offset)| Reach::of_offset(offset));
        let reach = reach.fold(Reach::default(), Reach::union);
        let read = layout.own.grow(level.extent).intersect(&domain).grow(reach);
        ensure!(
            layout.own.is_empty() || read.intersect(&layout.padded) == read,
            "a pass of {} stages reads {read:?}, but the block holds only {:?}",
            pipeline.levels.len(),
            layout.padded
        );
    }
    Ok(())
}
