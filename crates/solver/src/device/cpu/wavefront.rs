//! One thread's way through one tile: plane by plane, and at each plane level by level.

use std::slice;

use gridloom_simd::code::Operand;
use gridloom_simd::isa::Isa;
use gridloom_simd::real::{Real, slices};
use gridloom_stencil::ir::Norm;
use gridloom_stencil::ir::reduce::{Partial, Reduce};
use gridloom_stencil::region::Region;

use super::code::{Code, Loop, Symbol};
use super::ghosts::Ghosts;
use super::pipeline::{Level, Pipeline};
use super::reduce::PIECE;
use super::scratch::{LevelState, LoopState, Scratch};
use super::tables::{BatchTables, in_plane};
use super::view::{Location, PlaneStep, View};
use crate::plan::{Block, Compact, Pass};

/// What all threads share during a pass.
pub struct PassContext<'a, T> {
    pub isa: Isa,
    pub block: &'a Block,
    /// The cells that may be computed: all but the ghosts past fixed and mirrored faces.
    pub domain: Region,
    pub pipeline: &'a Pipeline,
    pub pass: Pass,
    pub tables: &'a BatchTables<T>,
    /// For each loop of each level.
    pub codes: &'a [Vec<Code<T>>],
    pub ring_pitch: i64,
    /// The block's profiles, with a vector to spare at each end.
    pub profiles: &'a [Vec<T>],
    /// Each field's buffers.
    pub before: &'a [View<T>],
    pub after: &'a [View<T>],
    /// For each field with an extent, the layout of those.
    pub compacts: &'a [Option<Compact>],
}

/// Computes a pass on `tile`, and gives each plane of it to `done` once that is stored.
///
/// # Safety
/// The tile must be among the block's own cells, and no other thread's. The context's views must
/// be of the block's buffers, whose padded box must hold all that the pipeline reads. The scratch
/// must have been made for the pipeline.
pub unsafe fn advance_tile<T: Real>(
    context: &PassContext<T>,
    scratch: &mut Scratch<T>,
    tile: Region,
    mut done: impl FnMut(Region),
) {
    let frame = whole_vectors(context, tile.grow(context.pipeline.extent));
    assert!(frame.size()[2] <= context.ring_pitch);
    let frame = frame.along(2, frame.lo[2], frame.lo[2] + context.ring_pitch);
    let temporaries = scratch.arrange(context.pipeline, frame);
    let mut wavefront = Wavefront {
        context,
        rings: &scratch.rings,
        temporaries,
        changes: &mut scratch.changes,
        terms: &mut scratch.terms,
        samples: &mut scratch.samples,
        tile,
    };
    let states = &mut scratch.states[..context.pipeline.levels.len()];
    for (number, state) in states.iter_mut().enumerate() {
        wavefront.bind(number, state);
    }
    let leads = context.pipeline.expansions.iter().map(|own| own.lead);
    let early =
        context.pipeline.extent.lo[0] + leads.fold(context.pipeline.levels[0].lead, i64::max);
    let levels = context.pipeline.levels.iter().zip(context.codes);
    for last_plane in tile.lo[0] - early..tile.hi[0] {
        // SAFETY: the caller's promise, and the rings now span what is expanded.
        unsafe { wavefront.expand(last_plane) };
        for ((level, codes), state) in levels.clone().zip(&mut *states) {
            let plane = last_plane + level.lead;
            if (state.cone.lo[0]..state.cone.hi[0]).contains(&plane) {
                // SAFETY: the caller's promise, and the rings now span the tile's cone.
                unsafe { wavefront.advance(level, codes, state, plane) };
            }
        }
        if last_plane >= tile.lo[0] {
            done(tile.along(0, last_plane, last_plane + 1));
        }
    }
}

/// Widens rows to the vectors that hold them, as they are aligned in the block's buffers.
fn whole_vectors<T: Real>(context: &PassContext<T>, region: Region) -> Region {
    let (origin, lanes) = (context.block.layout.own.lo[2], Scratch::<T>::LANES as i64);
    let down = |column: i64| origin + ((column - origin) & -lanes);
    region.along(2, down(region.lo[2]), down(region.hi[2] + lanes - 1))
}

/// Computes a loop's next plane.
///
/// # Safety
/// As for [`advance_tile`], and the state must be bound to that plane.
unsafe fn compute<T: Real>(code: &Code<T>, state: &mut LoopState<T>) {
    // SAFETY: every vector that is read holds a cell of the cone, and buffers, rings and profiles all
    // have a vector to spare at each end.
    unsafe { code.run(&state.operands, state.rows, state.columns) };
    for (operand, plane_step) in &mut state.plane_steps {
        state.operands[*operand].shift(plane_step.step());
    }
}

/// Every unsafe method needs the promise made to [`advance_tile`].
struct Wavefront<'a, T> {
    context: &'a PassContext<'a, T>,
    rings: &'a [View<T>],
    changes: &'a mut [Partial],
    terms: &'a mut [f64],
    samples: &'a mut Vec<(usize, f64)>,
    temporaries: *mut T,
    tile: Region,
}

impl<T: Real> Wavefront<'_, T> {
    #[inline]
    fn view(&self, location: Location) -> &View<T> {
        match location {
            Location::Before(field) => &self.context.before[field],
            Location::After(field) => &self.context.after[field],
            Location::Ring(ring) => &self.rings[ring],
        }
    }

    /// Fills the rings of the fields with extents, for a turn that ends on `last_plane`.
    unsafe fn expand(&self, last_plane: i64) {
        let context = self.context;
        for own in &context.pipeline.expansions {
            let read = self
                .tile
                .grow(own.extent)
                .intersect(&context.block.layout.padded);
            let plane = last_plane + own.lead;
            let part = read.intersect(&read.along(0, plane, plane + 1));
            if let Some(kept) = context.compacts[own.field]
                .as_ref()
                .filter(|_| !part.is_empty())
            {
                // SAFETY: the part is within the ring's frame and the padded box.
                unsafe { (self.view(own.ring)).expand(&context.before[own.field], kept, part) };
            }
        }
    }

    unsafe fn advance(
        &mut self,
        level: &Level,
        codes: &[Code<T>],
        state: &mut LevelState<T>,
        plane: i64,
    ) {
        let (context, program) = (self.context, &*self.context.block.program);
        let in_plane = |region: Region| {
            let holds = (region.lo[0]..region.hi[0]).contains(&plane);
            holds.then(|| region.along(0, plane, plane + 1))
        };
        let (own, step) = (in_plane(self.tile), context.pass.step + level.step);
        // SAFETY: each part is within the level's cone, and only `own` is written to a buffer.
        unsafe {
            if let Some(own) = own.filter(|_| level.stage == 0) {
                self.probe(level, own, step);
            }
            if let Some(part) = in_plane(state.computed) {
                let is_first = plane == state.computed.lo[0];
                for ((own, code), state) in level.loops.iter().zip(codes).zip(&mut state.loops) {
                    // A loop that runs ahead of its level gets ahead at the start.
                    for _ in 0..=i64::from(is_first) * own.extent.hi[0] {
                        compute(code, state);
                    }
                }
                if level.stage + 1 == program.stages() {
                    self.add_sources(level, part, step);
                }
            }
            if let Some(own) = own {
                if level.against.is_some() && context.tables.measures(context.pass, step) {
                    self.measure(level, own);
                }
                for &field in &level.results {
                    let (ring, buffer) = (self.view(level.after[field]), &context.after[field]);
                    match &context.compacts[field] {
                        Some(kept) => ring.compress(buffer, kept, own),
                        None => buffer.copy_from(ring, own),
                    }
                }
            }
            for &(field, wanted) in &state.ghosted {
                let ghosts = Ghosts {
                    boundaries: &program.fields[field].boundaries,
                    size: context.block.size,
                    computed: state.computed,
                    wanted,
                    ring: self.view(level.after[field]),
                    fixed: &context.before[field],
                    wall: context.pipeline.walls[field].map(T::nearest),
                };
                ghosts.refill(plane);
            }
        }
    }

    /// Points a level's operands at the first plane that it computes.
    fn bind(&self, number: usize, state: &mut LevelState<T>) {
        let (context, level) = (self.context, &self.context.pipeline.levels[number]);
        state.cone = self.tile.grow(level.extent);
        state.computed = state.cone.intersect(&context.domain);
        state.ghosted.clear();
        for &field in &level.stored {
            let read = state.computed.grow(context.pipeline.ghosts[field]);
            let wanted = read
                .intersect(&state.cone)
                .intersect(&context.block.layout.padded);
            if wanted != state.computed {
                state.ghosted.push((field, wanted));
            }
        }
        let loops = level.loops.iter().zip(&context.codes[number]);
        for ((own, code), loop_state) in loops.zip(&mut state.loops) {
            self.bind_loop(level, own, code, state.computed, loop_state);
        }
    }

    fn bind_loop(
        &self,
        level: &Level,
        own: &Loop,
        code: &Code<T>,
        computed: Region,
        state: &mut LoopState<T>,
    ) {
        let (context, update) = (self.context, &self.context.block.program.update);
        // A ring has room for whole vectors. What lands beside the computed cells is never used.
        let mut outputs = own.stage.outputs.iter().map(|output| own.after[output.0]);
        let part = match outputs.all(|location| matches!(location, Location::Ring(_))) {
            true => whole_vectors(context, computed.grow(own.extent)),
            false => computed,
        };
        [_, state.rows, state.columns] = part.size().map(|size| size as usize);
        let rows = |location, offset: [i64; 3]| {
            let (view, node) = (
                self.view(location),
                [0, 1, 2].map(|a| part.lo[a] + offset[a]),
            );
            let operand = Operand::rows(view.at(node), view.row_stride);
            (operand, Some(view.plane_step(node[0])))
        };
        let scalar = |value: &T| (Operand::scalar(value, 0), None);
        let clocks =
            &context.tables.clocks[(context.pass.step + level.step) * update.clocks.len()..];
        state.operands.clear();
        state.plane_steps.clear();
        for &symbol in &code.symbols {
            let (operand, plane_step) = match symbol {
                Symbol::Cells(location, offset) => rows(location, offset.map(i64::from)),
                Symbol::Temporary(index) => {
                    let start = self
                        .temporaries
                        .wrapping_add(index * Scratch::<T>::TEMPORARY);
                    (Operand::temporary(start), None)
                }
                Symbol::Constant(index) => scalar(&code.constants[index]),
                Symbol::Clock(clock) => scalar(&clocks[clock]),
                Symbol::Profile(profile) => {
                    let axis = update.profiles[profile].axis;
                    let first = context.block.layout.padded.lo[axis] - Scratch::<T>::LANES as i64;
                    let start =
                        context.profiles[profile][(part.lo[axis] - first) as usize..].as_ptr();
                    match axis {
                        0 => (Operand::scalar(start, 0), Some(PlaneStep::TABLE)),
                        1 => (Operand::scalar(start, 1), None),
                        _ => (Operand::rows(start.cast_mut(), 0), None),
                    }
                }
            };
            (state.plane_steps)
                .extend(plane_step.map(|plane_step| (state.operands.len(), plane_step)));
            state.operands.push(operand);
        }
    }

    unsafe fn probe(&mut self, level: &Level, own: Region, step: usize) {
        let probes = &self.context.tables.points.probes;
        for &field in &self.context.block.program.probed {
            for index in in_plane(probes, field, own.lo[0]) {
                let node = probes[index].1;
                if own.contains(node) {
                    // SAFETY: the node is in the tile.
                    let value = unsafe { *self.view(level.before[field]).at(node) };
                    (self.samples).push((step * probes.len() + index, value.into()));
                }
            }
        }
    }

    unsafe fn add_sources(&self, level: &Level, part: Region, step: usize) {
        let BatchTables {
            points, amounts, ..
        } = self.context.tables;
        for &field in &self.context.block.program.sourced {
            for index in in_plane(&points.sources, field, part.lo[0]) {
                let node = points.sources[index].1;
                if part.contains(node) {
                    let cell = self.view(level.after[field]).at(node);
                    // SAFETY: this thread has just written the cell.
                    unsafe { *cell = *cell + amounts[step * points.sources.len() + index] };
                }
            }
        }
    }

    unsafe fn measure(&mut self, level: &Level, own: Region) {
        let (Some(measure), Some(against)) = (self.context.block.program.measure, level.against)
        else {
            return;
        };
        let views = [level.after[measure.field], against].map(|location| *self.view(location));
        let (total, isa) = (&mut self.changes[level.step], self.context.isa);
        for row in own.rows() {
            // SAFETY: the row is in the tile.
            let [new, old] = views
                .map(|view| unsafe { slice::from_raw_parts(view.at(row), own.size()[2] as usize) });
            if measure.norm == Norm::Max {
                total.add(Reduce::Maximum, &[T::largest_change(isa, new, old)]);
                continue;
            }
            for (new, old) in new.chunks(PIECE).zip(old.chunks(PIECE)) {
                let terms = T::squares(isa, new, old, measure.group > 1, self.terms);
                let largest = f64::largest_change(isa, terms, &[0.0; PIECE]);
                total.add_sliced(largest, |scale| slices(isa, terms, scale));
            }
        }
    }
}
