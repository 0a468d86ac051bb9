//! Where each level of a sweep finds its inputs and puts its outputs.
//!
//! All levels move along axis 0 together, each far enough ahead to feed the later ones. For three
//! Jacobi steps, level 0 computes plane `p + 2`, level 1 plane `p + 1` and level 2 plane `p`, and
//! each of the first two needs a ring of three planes. A value that a stage needs at several offsets,
//! such as a flux, has a ring too, which an earlier loop of the same level fills. A field with an
//! extent is always in a ring: each plane is expanded from its buffer, and compressed into the other.

use std::collections::BTreeMap;

use gridloom_stencil::ghosts::{Ghosts, crossings, fixed_ghosts};
use gridloom_stencil::ir::{FieldId, Op, reads};
use gridloom_stencil::program::{Cone, Program, Sweep};
use gridloom_stencil::region::Reach;
use gridloom_stencil::sharing::{self, Part};

use super::code::Loop;
use super::view::Location;

/// With more buffers, a plane of each that is fetched early pushes out those in use. Only their next
/// rows are fetched then.
const MOST_PLANES_AHEAD: usize = 8;

pub struct Level {
    pub stage: usize,
    /// Its step, counted from the pass's first.
    pub step: usize,
    /// How far past a tile it is computed.
    pub extent: Reach,
    /// How many planes it is ahead of the last level.
    pub lead: i64,
    /// The last stores its fields.
    pub loops: Vec<Loop>,
    /// Each field's location before the level, and after it.
    pub before: Vec<Location>,
    pub after: Vec<Location>,
    /// The fields that it stores.
    pub stored: Vec<FieldId>,
    /// Those of them that are results of the pass but go to a ring first.
    pub results: Vec<FieldId>,
    /// Where the values are that the monitor subtracts, if it measures this level.
    pub against: Option<Location>,
}

/// A field with an extent, as the pass reads it.
pub struct Expansion {
    pub field: FieldId,
    pub ring: Location,
    /// How far past a tile it is read, and how many planes it is ahead of the last level.
    pub extent: Reach,
    pub lead: i64,
}

pub struct Pipeline {
    pub sweep: Sweep,
    pub expansions: Vec<Expansion>,
    pub levels: Vec<Level>,
    /// The number of planes in each ring.
    pub rings: Vec<usize>,
    /// How deep each field's ghosts are read.
    pub ghosts: Vec<Reach>,
    /// For each field whose ghosts are not all in memory, the value of its fixed ghosts.
    pub walls: Vec<Option<f64>>,
    /// How far past a tile any loop or expansion runs.
    pub extent: Reach,
    /// How many planes of rings and buffers a tile uses at a time.
    pub live_planes: usize,
}

impl Pipeline {
    pub fn new(program: &Program, sweep: Sweep) -> Self {
        let ghosts =
            Vec::from_iter((0..program.fields.len()).map(|field| crossings(program, field)));
        let Cone { extents, inputs } = program.cone(sweep);
        let leads = leads(program, sweep);
        let stage_at = |level| &program.update.stages[program.stage_at(sweep, level)];
        let has_extent = |field: FieldId| program.fields[field].extent.is_some();
        let mut windows = Windows::default();
        let start = |field| match has_extent(field) {
            true => windows.unread_ring(),
            false => Location::Before(field),
        };
        let starts = Vec::from_iter((0..program.fields.len()).map(start));
        let (mut locations, mut step_start) = (starts.clone(), starts.clone());
        let mut levels = vec![];
        let mut parts = vec![None; program.stages()];
        let in_memory = program.stored(sweep);
        for (level, &extent) in extents.iter().enumerate() {
            let (number, stage) = (program.stage_at(sweep, level), stage_at(level));
            let (before, lead) = (locations.clone(), leads[level]);
            for (field, offset) in reads(&stage.ops) {
                let plane = i64::from(offset[0]);
                windows.read(before[field], lead + plane);
                if is_mirrored(program, field) {
                    windows.read(before[field], lead - plane);
                }
            }
            if number == 0 {
                step_start.clone_from(&before);
                for &field in &program.probed {
                    windows.read(before[field], lead);
                }
            }
            let measure = program.measure.filter(|measure| measure.stage == number);
            let against = measure.map(|measure| step_start[measure.against]);
            against.inspect(|&location| windows.read(location, lead));

            let (mut stored, mut results) = (vec![], vec![]);
            for &(field, value) in &stage.outputs {
                let mut later = (level + 1..sweep.levels).map(stage_at);
                let is_result =
                    in_memory.contains(&field) && !later.any(|stage| stage.writes(field));
                if !is_result && level + 1 == sweep.levels {
                    continue;
                }
                // `old' = u` moves nothing until the end, unless `old` must then differ from `u`.
                if let Op::Read(copied, [0, 0, 0]) = stage.ops[value]
                    && !is_result
                    && ghosts[field].is_zero()
                    && !program.sourced.contains(&field)
                    && program.measure.is_none_or(|measure| measure.field != field)
                {
                    locations[field] = before[copied];
                    continue;
                }
                stored.push(field);
                if level + 1 == sweep.levels && !has_extent(field) {
                    locations[field] = Location::After(field);
                    windows.read(locations[field], lead);
                    continue;
                }
                // A ghost plane past a mirror is copied from up to twice its depth away.
                let mirrored = i64::from(is_mirrored(program, field));
                locations[field] = windows.ring(lead, 2 * mirrored * ghosts[field].radius()[0]);
                if is_result {
                    results.push(field);
                }
            }
            let split = || sharing::split(stage, &program.update.profiles, program.fields.len());
            let parts = parts[number].get_or_insert_with(split);
            levels.push(Level {
                stage: number,
                step: (sweep.first + level) / program.stages(),
                extent,
                lead,
                loops: loops(parts, &stored, [&before, &locations], &mut windows),
                before,
                after: locations.clone(),
                stored,
                results,
                against,
            });
        }
        prefetch(program, &mut levels, &windows);
        let expansion = |field: FieldId| {
            let (ring, extent) = (starts[field], inputs[field]);
            let &(_, last, lead) = windows.0.iter().find(|window| window.0 == ring)?;
            (last <= lead).then_some(Expansion {
                field,
                ring,
                extent,
                lead,
            })
        };
        let compact = (0..program.fields.len()).filter(|&field| has_extent(field));
        let expansions = Vec::from_iter(compact.filter_map(expansion));
        let planes = |&(_, last, first): &(Location, i64, i64)| (first - last + 1).max(0) as usize;
        let rings = (windows.0.iter()).filter(|window| matches!(window.0, Location::Ring(_)));
        let reaches =
            |level: &Level| Vec::from_iter(level.loops.iter().map(|l| level.extent.then(l.extent)));
        let wall = |field| match fixed_ghosts(program, field) {
            Ghosts::Uniform(value) if program.buffers[field] == 0 || has_extent(field) => {
                Some(value)
            }
            _ => None,
        };
        Self {
            sweep,
            extent: levels
                .iter()
                .flat_map(reaches)
                .chain(expansions.iter().map(|expansion| expansion.extent))
                .fold(Reach::default(), Reach::union),
            expansions,
            levels,
            rings: rings.map(planes).collect(),
            ghosts,
            walls: (0..program.fields.len()).map(wall).collect(),
            live_planes: windows.0.iter().map(planes).sum(),
        }
    }
}

/// For each location, the hindmost and foremost planes in use, counted from the last level's plane.
#[derive(Default)]
struct Windows(Vec<(Location, i64, i64)>, usize);

impl Windows {
    fn read(&mut self, location: Location, plane: i64) {
        match self.0.iter_mut().rfind(|window| window.0 == location) {
            Some((_, last, first)) => (*last, *first) = (plane.min(*last), plane.max(*first)),
            None => self.0.push((location, plane, plane)),
        }
    }

    /// A new ring that has no planes until they are read.
    fn unread_ring(&mut self) -> Location {
        let location = Location::Ring(self.1);
        self.1 += 1;
        self.0.push((location, i32::MAX.into(), i32::MIN.into()));
        location
    }

    /// A new ring that is written at plane `lead` and keeps at least `kept` planes before it.
    fn ring(&mut self, lead: i64, kept: i64) -> Location {
        let location = Location::Ring(self.1);
        self.1 += 1;
        self.0.push((location, lead - kept, lead));
        location
    }
}

/// The loops of a level, with a new ring for each value that they share.
fn loops(
    parts: &[Part],
    stored: &[FieldId],
    [before, after]: [&[Location]; 2],
    windows: &mut Windows,
) -> Vec<Loop> {
    let shared = parts[..parts.len() - 1].iter();
    let shared = shared.flat_map(|part| part.stage.outputs.iter().map(|out| (out.0, part.extent)));
    let shared = BTreeMap::from_iter(shared).into_values();
    let rings = Vec::from_iter(shared.map(|extent| windows.ring(0, extent.hi[0])));
    let placed = parts.iter().cloned().map(|Part { mut stage, extent }| {
        (stage.outputs).retain(|(field, _)| *field >= before.len() || stored.contains(field));
        Loop {
            stage,
            extent,
            before: [before, &rings].concat(),
            after: [after, &rings].concat(),
            prefetches: vec![],
        }
    });
    placed.collect()
}

/// Spreads over the loops a prefetch of the next plane of each buffer. Without them a core takes
/// turns at waiting for memory and at computing.
fn prefetch(program: &Program, levels: &mut [Level], windows: &Windows) {
    let buffers = windows.0.iter().filter(|window| match window.0 {
        Location::Before(_) => true,
        Location::After(field) => program.rotations.iter().all(|&(new, _)| new != field),
        Location::Ring(_) => false,
    });
    let count = buffers.clone().count();
    let by_rows = program.dimensions == 3 && levels.len() == 1 && count > MOST_PLANES_AHEAD;
    let loops = levels.iter_mut().flat_map(|level| {
        let lead = level.lead;
        level
            .loops
            .iter_mut()
            .map(move |own| (lead + own.extent.hi[0], own))
    });
    let mut loops = Vec::from_iter(loops);
    for (index, &(location, _, foremost)) in buffers.enumerate() {
        let place = index * loops.len() / count;
        let (lead, own) = &mut loops[place];
        let plane = (foremost - *lead) as i32;
        let ahead = if by_rows {
            [plane, 1, 0]
        } else {
            [plane + 1, 0, 0]
        };
        own.prefetches.push((location, ahead));
    }
}

/// No level is behind a later one, since probes and the monitor read fields that no stage may.
fn leads(program: &Program, sweep: Sweep) -> Vec<i64> {
    let mut needed = vec![0; program.fields.len()];
    let mut leads = vec![0; sweep.levels];
    let mut lead = 0;
    for level in (0..sweep.levels).rev() {
        let stage = &program.update.stages[program.stage_at(sweep, level)];
        for &(field, _) in &stage.outputs {
            lead = lead.max(std::mem::take(&mut needed[field]));
        }
        for (field, [ahead, ..]) in reads(&stage.ops) {
            let mirrored = is_mirrored(program, field);
            let ahead = if mirrored { ahead.abs() } else { ahead };
            needed[field] = needed[field].max(lead + i64::from(ahead));
        }
        leads[level] = lead;
    }
    leads
}

/// Whether a field has a mirror on the axis along which levels move.
fn is_mirrored(program: &Program, field: FieldId) -> bool {
    let mut faces = program.fields[field].boundaries[0].iter();
    faces.any(|face| face.rule().is_mirror())
}
