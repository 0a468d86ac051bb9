//! An update together with all that a kernel must know to run several steps of it in one pass.

use serde::{Deserialize, Serialize};

use crate::ir::{
    Boundaries, Extent, FieldId, Norm, Offset, Op, Precision, Stage, Update, ValueId, reads,
};
use crate::region::Reach;

#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    pub name: String,
    pub boundaries: Boundaries,
    /// Outside it every stage gives the field 0, and its buffers have no cells. Its fixed ghosts are 0.
    pub extent: Option<Extent>,
}

impl Field {
    pub fn has_mirror(&self) -> bool {
        let mut faces = self.boundaries.iter().flatten();
        faces.any(|face| face.rule().is_mirror())
    }
}

/// How a kernel measures the change that a step made.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Measure {
    pub norm: Norm,
    /// The change is taken on this stage's output for `field`, after any sources.
    pub stage: usize,
    pub field: FieldId,
    /// Its value at the start of the step, or of the pass if that is later, is subtracted in the
    /// problem's precision.
    pub against: FieldId,
    /// An l2 norm adds up the squares of so many nodes of a row in f64, in order, and sums those terms
    /// exactly. It is 1 or [`OCTET`].
    pub group: i64,
}

/// A term for each node would take longer than a simple stencil in f32 does. So long rows are summed
/// in eights, from their first node on, and are cut between those.
pub const OCTET: i64 = 8;

/// Whether rows of so many nodes are long enough for octets.
pub fn has_octets(columns: i64) -> bool {
    columns >= 1024
}

/// The work of one pass over memory: `levels` stages in a row, from stage `first`, cyclically.
/// It is a run of one step's stages, or a number of whole steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Sweep {
    pub first: usize,
    pub levels: usize,
}

/// What a sweep must compute and read beyond the region that it stores.
#[derive(Clone, Debug)]
pub struct Cone {
    /// For each level, how far past the region its outputs are needed. The last is zero.
    pub extents: Vec<Reach>,
    /// For each field, how far past the region its values from before the sweep are read.
    pub inputs: Vec<Reach>,
}

#[derive(Clone, Debug)]
pub struct Program {
    pub precision: Precision,
    pub dimensions: usize,
    pub fields: Vec<Field>,
    pub update: Update,
    /// For each stage, the first of the problem's stages that were merged into it, and then their count.
    pub starts: Vec<usize>,
    /// The fields that sources add to. The last stage writes each of them.
    pub sourced: Vec<FieldId>,
    /// The fields that probes record.
    pub probed: Vec<FieldId>,
    pub measure: Option<Measure>,
    /// Pairs `(u, old)` whose `old' = u` is a swap of buffers, with `u'` written over `old`.
    /// Only where every sweep is a single stage. A kernel does not store `old`.
    pub rotations: Vec<(FieldId, FieldId)>,
    /// The fields that each step writes before it reads them, and that only its stages read.
    pub scratch: Vec<FieldId>,
    /// How many buffers each field has, from 0 to 2. A rotating pair has two between them.
    pub buffers: Vec<usize>,
}

impl Program {
    /// A program with no monitor, rotations or scratch fields.
    pub fn new(
        precision: Precision,
        dimensions: usize,
        fields: Vec<Field>,
        mut update: Update,
        sourced: Vec<FieldId>,
        probed: Vec<FieldId>,
    ) -> Self {
        let last = update.stages.last_mut().expect("an update has a stage");
        for &field in &sourced {
            if !last.writes(field) {
                let value = read_of(last, field);
                last.outputs.push((field, value));
            }
        }
        let is_updated = |field| update.stages.iter().any(|stage| stage.writes(field));
        Self {
            buffers: Vec::from_iter((0..fields.len()).map(|f| 1 + usize::from(is_updated(f)))),
            scratch: vec![],
            starts: Vec::from_iter(0..=update.stages.len()),
            precision,
            dimensions,
            fields,
            update,
            sourced,
            probed,
            measure: None,
            rotations: vec![],
        }
    }

    /// Has kernels measure the change of `field`, on a grid of so many `columns`. Where the stages that
    /// write it are `split` among passes, a hidden field carries the value from before the step.
    pub fn monitor(&mut self, field: FieldId, norm: Norm, columns: i64, split: bool) {
        let stages = &mut self.update.stages;
        let writers: Vec<usize> = (0..stages.len())
            .filter(|&s| stages[s].writes(field))
            .collect();
        let (Some(&first), Some(&stage)) = (writers.first(), writers.last()) else {
            return; // Nothing writes it, so every change is the 0 that the monitor starts from.
        };
        let mut against = field;
        if split && first != stage {
            against = self.fields.len();
            let value = read_of(&mut stages[first], field);
            stages[first].outputs.push((against, value));
            self.fields.push(Field {
                name: format!("{} before the step", self.fields[field].name),
                ..self.fields[field].clone()
            });
            self.buffers.push(2);
        }
        let in_octets = norm == Norm::L2 && self.precision == Precision::F32 && has_octets(columns);
        self.measure = Some(Measure {
            group: if in_octets { OCTET } else { 1 },
            norm,
            stage,
            field,
            against,
        });
    }

    /// Finds the copies that can be swaps. `also_read` are the reads made outside the update.
    pub fn rotate(&mut self, also_read: &[(FieldId, Offset)]) {
        let stages = &self.update.stages;
        let written_once = |field| stages.iter().filter(|stage| stage.writes(field)).count() == 1;
        let mut all_reads: Vec<_> = stages.iter().flat_map(|stage| reads(&stage.ops)).collect();
        all_reads.extend(also_read);
        let mut rotations: Vec<(FieldId, FieldId)> = vec![];
        for stage in stages {
            for &(old, value) in &stage.outputs {
                let Op::Read(new, [0, 0, 0]) = stage.ops[value] else {
                    continue;
                };
                let taken = |field| rotations.iter().any(|&(a, b)| a == field || b == field);
                // Only a field without ghosts can live in a buffer that holds another's.
                let pointwise = all_reads
                    .iter()
                    .all(|&(f, offset)| f != old || offset == [0; 3]);
                let watched =
                    self.sourced.contains(&old) || self.measure.is_some_and(|m| m.field == old);
                let is_kept = |field| !self.scratch.contains(&field);
                if new != old
                    && stage.writes(new)
                    && [new, old]
                        .into_iter()
                        .all(|field| written_once(field) && !taken(field) && is_kept(field))
                    && self.fields[new].extent.is_none()
                    && self.fields[old].extent.is_none()
                    && pointwise
                    && !watched
                {
                    rotations.push((new, old));
                }
            }
        }
        self.rotations = rotations;
    }

    pub fn stages(&self) -> usize {
        self.update.stages.len()
    }

    /// The extents of its fields, each once.
    pub fn extents(&self) -> Vec<&Extent> {
        let mut all = vec![];
        for extent in self.fields.iter().flat_map(|field| &field.extent) {
            if !all.contains(&extent) {
                all.push(extent);
            }
        }
        all
    }

    /// Which of those a field has.
    pub fn extent_number(&self, field: FieldId) -> Option<usize> {
        let extent = self.fields[field].extent.as_ref()?;
        self.extents().iter().position(|&known| known == extent)
    }

    /// How many whole arrays these fields come to.
    pub fn arrays(&self, fields: impl IntoIterator<Item = FieldId>) -> f64 {
        let share = |field: FieldId| {
            self.fields[field]
                .extent
                .as_ref()
                .map_or(1.0, Extent::share)
        };
        fields.into_iter().map(share).sum()
    }

    /// The sweep of `steps` whole steps.
    pub fn sweep(&self, steps: usize) -> Sweep {
        Sweep {
            first: 0,
            levels: steps * self.stages(),
        }
    }

    /// The number of the stage at `level` of a sweep.
    pub fn stage_at(&self, sweep: Sweep, level: usize) -> usize {
        (sweep.first + level) % self.stages()
    }

    /// The first reducer that a step waits for after a sweep, if the sweep has all that it needs: it
    /// reads no neighbour, and nothing that the host is yet to work out. Where stages are iterated, what
    /// follows a sweep is not known.
    pub fn reducer_after(&self, sweep: Sweep) -> Option<usize> {
        let (next, all) = (
            self.stage_at(sweep, sweep.levels),
            &self.update.steering.reducers,
        );
        let first = (all.iter()).position(|reducer| reducer.holds_up(next))?;
        let terms = &all[first].terms;
        let is_pointwise = reads(&terms.ops).all(|(_, offset)| offset == [0; 3]);
        (is_pointwise && terms.clocks().next().is_none() && self.update.steering.is_straight())
            .then_some(first)
    }

    pub fn is_updated(&self, field: FieldId) -> bool {
        self.update.stages.iter().any(|stage| stage.writes(field))
    }

    /// The fields that a sweep gives new values, in order.
    pub fn written(&self, sweep: Sweep) -> Vec<FieldId> {
        let stages = (0..sweep.levels.min(self.stages())).map(|level| self.stage_at(sweep, level));
        (0..self.fields.len())
            .filter(|&field| {
                stages
                    .clone()
                    .any(|stage| self.update.stages[stage].writes(field))
            })
            .collect()
    }

    /// Whether `field` gets its next value by a swap of buffers.
    pub fn is_rotated(&self, field: FieldId) -> bool {
        self.rotations.iter().any(|&(_, old)| old == field)
    }

    pub fn cone(&self, sweep: Sweep) -> Cone {
        let mut inputs = vec![Reach::default(); self.fields.len()];
        let mut extents = vec![Reach::default(); sweep.levels];
        for level in (0..sweep.levels).rev() {
            let stage = &self.update.stages[self.stage_at(sweep, level)];
            for &(field, _) in &stage.outputs {
                extents[level] = extents[level].union(std::mem::take(&mut inputs[field]));
            }
            for (field, offset) in reads(&stage.ops) {
                inputs[field] = inputs[field].union(extents[level].then(self.reach(field, offset)));
            }
        }
        Cone { extents, inputs }
    }

    /// The reach of one read. Next to a mirror it lands on the other side of the node.
    fn reach(&self, field: FieldId, offset: Offset) -> Reach {
        let mut reach = Reach::of_offset(offset);
        let radius = reach.radius();
        for (axis, faces) in self.fields[field].boundaries.iter().enumerate() {
            if faces.iter().any(|face| face.rule().is_mirror()) {
                (reach.lo[axis], reach.hi[axis]) = (radius[axis], radius[axis]);
            }
        }
        reach
    }

    /// The fewest bytes that one step must move for each cell: each of the first so many `fields`
    /// that it reads, and each that it writes other than by copying another. Scratch does not count.
    pub fn least_bytes(&self, fields: usize) -> usize {
        let stages = &self.update.stages;
        let read = |field| {
            stages
                .iter()
                .flat_map(|s| reads(&s.ops))
                .any(|(f, _)| f == field)
        };
        let computed = |field| {
            stages.iter().any(|stage| {
                let copy = |value: ValueId| matches!(stage.ops[value], Op::Read(_, [0, 0, 0]));
                stage
                    .outputs
                    .iter()
                    .any(|&(f, value)| f == field && !copy(value))
            })
        };
        let kept = (0..fields).filter(|field| !self.scratch.contains(field));
        let moved = (kept.clone().filter(|&f| read(f))).chain(kept.filter(|&f| computed(f)));
        self.bytes(moved)
    }

    /// What these fields take for each cell of the grid, to the next byte.
    pub fn bytes(&self, fields: impl IntoIterator<Item = FieldId>) -> usize {
        (self.arrays(fields) * self.precision.bytes() as f64).ceil() as usize
    }
}

/// The value of `field` at the node itself, added to the stage if it is not read yet.
fn read_of(stage: &mut Stage, field: FieldId) -> ValueId {
    let read = Op::Read(field, [0; 3]);
    stage
        .ops
        .iter()
        .position(|op| *op == read)
        .unwrap_or_else(|| {
            stage.ops.push(read);
            stage.ops.len() - 1
        })
}
