//! A problem file, checked. Every index and axis here is on the storage axes.

mod boundaries;
mod builder;
mod built_in;
mod extents;
mod fields;
mod load;
mod monitors;
mod point_files;
mod points;
mod results;
mod scalars;
pub(crate) mod scratch;
mod stages;
#[cfg(test)]
mod tests;
mod timing;
mod traps;
mod update;
mod written;

use std::path::Path;

use anyhow::{Context, Result};
use gridloom_formats::ArrayFile;
use gridloom_formats::folder::State;
use gridloom_formats::npy::Reader;
use gridloom_formats::sections::expressions::MAX_COUNT;
use gridloom_formats::{BadInput, refuse};
use gridloom_stencil::ir::{
    Boundaries, Extent, FieldId, Formula, Offset, Precision, Update, reads,
};
use gridloom_stencil::region::{Node, storage_axes};
use serde::Deserialize;

pub use builder::ProblemBuilder;
pub use built_in::{BUILT_IN, built_in};
pub use gridloom_formats::Grid;
pub use monitors::{Measured, Monitor, Monitors};
pub use point_files::Signal;
pub use stages::Iterated;
pub use timing::Timing;

/// A problem that has been checked and compiled. [`ProblemBuilder`] makes one.
#[derive(Clone, Debug)]
pub struct Problem {
    /// Safe as a file name, as are the names of fields, probes and outputs.
    pub(crate) name: String,
    pub(crate) grid: Grid,
    pub(crate) precision: Precision,
    pub(crate) timing: Timing,
    pub(crate) fields: Vec<Field>,
    /// Numbered after those. Each step writes them before it reads them, so they are never saved.
    pub(crate) auxiliary: Vec<Field>,
    /// The fields of either kind whose values are not kept from one step to the next.
    pub(crate) scratch: Vec<FieldId>,
    /// Their names. The update has their formulas.
    pub(crate) scalars: Vec<String>,
    pub(crate) update: Update,
    /// Its solves and repeats, in the order of the file.
    pub(crate) iterated: Vec<Iterated>,
    pub(crate) requirements: Vec<Requirement>,
    pub(crate) sources: Vec<Source>,
    pub(crate) probes: Vec<Probe>,
    pub(crate) most_steps: Option<u64>,
    pub(crate) monitors: Option<Monitors>,
    pub(crate) output: Output,
    pub(crate) warnings: Vec<String>,
    /// The document after `--set` and merges, which run.json and checkpoints record.
    pub(crate) resolved: serde_json::Value,
}

impl Problem {
    /// Its name, which is safe as that of a folder.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The nodes along x, y and z, as far as the grid has those axes.
    pub fn shape(&self) -> Vec<i64> {
        self.grid.as_written(self.grid.size)
    }

    /// The bytes of one value: 4 in f32 and 8 in f64.
    pub fn value_bytes(&self) -> usize {
        self.precision.bytes()
    }

    /// The names of its fields. Each entry of an indexed field is one, such as `f_0`.
    pub fn field_names(&self) -> impl Iterator<Item = &str> {
        self.fields.iter().map(|field| &field.name[..])
    }

    /// The steps that a run takes, unless it ends earlier. Where nothing limits them, that is 2^53.
    pub fn steps(&self) -> u64 {
        self.most_steps.unwrap_or(MAX_COUNT)
    }

    /// The time that a run goes to, if its steps adapt and it has one.
    pub fn end_time(&self) -> Option<f64> {
        Some(self.timing.last_landing()).filter(|end| end.is_finite())
    }

    /// Whether a run may end before its steps or its time: on an `until` of its own or a monitor's.
    pub fn may_end_early(&self) -> bool {
        self.until().is_some() || self.update.steering.until.is_some()
    }

    /// The change at which a run has converged, if a monitor states one.
    pub fn until(&self) -> Option<f64> {
        self.monitors.as_ref()?.until()
    }

    /// The monitor that passes measure.
    pub(crate) fn monitor(&self) -> Option<Monitor> {
        match self.monitors.as_ref()?.measured {
            Measured::InPasses(monitor) => Some(monitor),
            Measured::AfterSteps(_) => None,
        }
    }

    /// The declared fields, and then the auxiliary ones.
    pub(crate) fn all_fields(&self) -> impl Iterator<Item = &Field> {
        self.fields.iter().chain(&self.auxiliary)
    }

    /// The declared fields that have values between steps.
    pub(crate) fn kept_fields(&self) -> impl Iterator<Item = (FieldId, &Field)> {
        let fields = self.fields.iter().enumerate();
        fields.filter(|(id, _)| !self.scratch.contains(id))
    }

    /// The nodes around a physical position, given along x, y and z.
    pub fn point(&self, position: &[f64]) -> Result<Point> {
        let axes = self.grid.dimensions;
        if position.len() != axes {
            refuse!("the position {position:?} needs {axes} coordinates");
        }
        Ok(points::locate(&self.grid, position).map_err(BadInput)?)
    }

    pub(crate) fn field_id(&self, name: &str) -> Result<FieldId> {
        let Some(field) = self.field_names().position(|known| known == name) else {
            let help = rankwise_yaml::suggest(name, self.field_names());
            refuse!("`{name}` is not a field; {}", help.unwrap_or_default());
        };
        if self.scratch.contains(&field) {
            refuse!(
                "`{name}` is scratch, and has no values between steps; list it in output.fields to keep it"
            );
        }
        Ok(field)
    }

    /// Each file that it reads, by the name of the field that starts from it, or else by the JSON
    /// pointer to its `{file: ...}`.
    pub(crate) fn inputs(&self) -> impl Iterator<Item = (String, &Path)> {
        let fields = self.fields.iter().filter_map(|field| match &field.init {
            Init::File { file, .. } => Some((field.name.clone(), file)),
            Init::Formula(_) => None,
        });
        let sources = self.sources.iter().zip(0..);
        let signals = sources.filter_map(|(source, number)| {
            Some((format!("/sources/{number}/signal"), source.file.as_ref()?))
        });
        let positions = (self.probes.iter())
            .filter_map(|probe| Some((format!("/probes/{}/at", probe.name), probe.file.as_ref()?)));
        fields
            .chain(signals)
            .chain(positions)
            .map(|(key, file)| (key, file.path.as_path()))
    }

    /// Takes the relative paths of its inputs to be of `folder`.
    pub(crate) fn read_from(&mut self, folder: &Path) {
        let fields = self
            .fields
            .iter_mut()
            .filter_map(|field| match &mut field.init {
                Init::File { file, .. } => Some(file),
                Init::Formula(_) => None,
            });
        let signals = self.sources.iter_mut().flat_map(|source| &mut source.file);
        let positions = self.probes.iter_mut().flat_map(|probe| &mut probe.file);
        for file in fields.chain(signals).chain(positions) {
            file.path = folder.join(&file.path);
        }
    }

    /// Opens the file of each field that starts from one, and checks its shape.
    pub(crate) fn open_inputs(&self) -> Result<Vec<Option<Reader>>> {
        let readers = self.fields.iter().map(|field| {
            let Init::File { file, along } = &field.init else {
                return Ok(None);
            };
            State::refuse_half_moved(&file.path.with_file_name(""))
                .and_then(|()| match *along {
                    Some(axis) => file.open_along(axis, &self.shape()),
                    None => file.open_as(&self.shape()),
                })
                .map(Some)
                .with_context(|| format!("fields.{}.init", field.name))
        });
        readers.collect()
    }

    pub(crate) fn stage_reads(&self) -> impl Iterator<Item = (FieldId, Offset)> {
        self.update
            .stages
            .iter()
            .flat_map(|stage| reads(&stage.ops))
    }

    pub(crate) fn reducer_reads(&self) -> impl Iterator<Item = (FieldId, Offset)> {
        let reducers = self.update.steering.reducers.iter();
        reducers.flat_map(|reducer| reads(&reducer.terms.ops))
    }

    /// The reads that are made outside the stages: for reductions, requirements and derived values.
    pub(crate) fn other_reads(&self) -> impl Iterator<Item = (FieldId, Offset)> {
        let arrays = self.output.arrays.iter().map(|array| &array.content);
        let contents = arrays.chain(self.probes.iter().map(|probe| &probe.content));
        let conditions = self
            .requirements
            .iter()
            .map(|requirement| &requirement.condition);
        let formulas = conditions.chain(contents.filter_map(Content::formula));
        formulas
            .flat_map(|formula| reads(&formula.ops))
            .chain(self.reducer_reads())
    }

    pub(crate) fn reads(&self) -> impl Iterator<Item = (FieldId, Offset)> {
        self.stage_reads().chain(self.other_reads())
    }
}

#[derive(Clone, Debug)]
pub struct Field {
    pub name: String,
    pub init: Init,
    /// No read crosses a mirror by more than the grid holds on the other side of it.
    pub boundaries: Boundaries,
    /// Where it lives, if it has `only`.
    pub extent: Option<Extent>,
}

#[derive(Clone, Debug)]
pub enum Init {
    /// Of the node's position, and of earlier fields that start from files.
    Formula(Formula),
    /// Only rank 0 needs it. With `along`, it is a profile along x, y or z.
    File {
        file: ArrayFile,
        along: Option<usize>,
    },
}

/// Must be true (not 0, not NaN) at every node before the run. It may read fields.
#[derive(Clone, Debug)]
pub struct Requirement {
    pub condition: Formula,
    /// The whole diagnostic, with file, line, caret and the user's message.
    pub complaint: String,
}

/// A physical position, as the nodes around it with their multilinear weights.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(test, derive(Default))]
pub struct Point {
    /// In index order. No weight is 0.
    pub(crate) nodes: Vec<(Node, f64)>,
    dimensions: usize,
}

impl Point {
    /// Keeps only some of the nodes, told by their indices along x, y and z.
    pub fn retain(&mut self, keep: impl Fn(&[i64]) -> bool) {
        let axes = storage_axes(self.dimensions);
        (self.nodes).retain(|(node, _)| keep(&Vec::from_iter(axes.iter().map(|&axis| node[axis]))));
    }
}

#[derive(Clone, Debug)]
pub struct Source {
    pub field: FieldId,
    pub at: Point,
    /// Of position, time, scalars, and fields that never change, read at the node itself.
    pub add: Formula,
    /// It multiplies `add`. If there is a `file`, [`Problem::read_points`] takes it from there.
    pub signal: Option<Signal>,
    pub file: Option<ArrayFile>,
}

#[derive(Clone, Debug)]
pub struct Probe {
    pub name: String,
    pub content: Content,
    /// If there is a `file`, [`Problem::read_points`] takes them from there.
    pub points: Vec<Point>,
    pub file: Option<ArrayFile>,
    /// Its file has a row for each multiple of this many steps.
    pub every: u64,
}

#[derive(Clone, Debug)]
pub struct Output {
    pub arrays: Vec<Array>,
    /// A snapshot after each multiple of this many steps, besides the result at the end.
    pub every: Option<u64>,
    /// If there are scalars, the steps between their rows.
    pub scalars: Option<u64>,
    pub formats: Vec<Format>,
}

/// Something to write on the whole grid.
#[derive(Clone, Debug)]
pub struct Array {
    pub name: String,
    pub content: Content,
}

#[derive(Clone, Debug)]
pub enum Content {
    Field(FieldId),
    /// Computed on the host when it is written. It may read fields at offsets.
    Derived(Formula),
}

impl Content {
    pub fn formula(&self) -> Option<&Formula> {
        match self {
            Self::Field(_) => None,
            Self::Derived(formula) => Some(formula),
        }
    }

    pub fn reads(&self) -> Vec<(FieldId, Offset)> {
        match self {
            Self::Field(field) => vec![(*field, [0; 3])],
            Self::Derived(formula) => reads(&formula.ops).collect(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Npy,
    Png,
    Vti,
    Zarr,
}

impl Format {
    pub fn extension(self) -> &'static str {
        match self {
            Self::Npy => "npy",
            Self::Png => "png",
            Self::Vti => "vti",
            // Until the run ends, and these files become a store.
            Self::Zarr => "shard",
        }
    }
}
