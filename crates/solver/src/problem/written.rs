//! A problem file as it is written. Every `String` that holds a number is an expression.

use std::path::PathBuf;

use gridloom_formats::npy::Order;
pub use gridloom_formats::sections::written::{File, Grid, Nested, ScalarOr};
use gridloom_stencil::ir::{Norm, Precision};
use rankwise_yaml::{Entries, OneOrMany};
use serde::Deserialize;

use super::Format;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Problem {
    pub version: Option<u32>,
    pub name: Option<String>,
    pub grid: Grid,
    pub precision: Option<Precision>,
    #[serde(default)]
    pub indices: Entries<String>,
    #[serde(default)]
    pub params: Entries<ScalarOr<Vec<String>, true>>,
    pub boundary: Option<Nested>,
    pub fields: Entries<Field>,
    pub define: Option<String>,
    #[serde(default)]
    pub scalars: Entries<String>,
    pub update: Stages,
    pub integrator: Option<ScalarOr<Integrator>>,
    #[serde(default)]
    pub require: Entries<String>,
    #[serde(default)]
    pub sources: OneOrMany<Source>,
    #[serde(default)]
    pub probes: Entries<Probe>,
    pub steps: Option<String>,
    pub time: Option<String>,
    pub until: Option<String>,
    pub monitor: Option<OneOrMany<Monitor>>,
    #[serde(default)]
    pub output: Output,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Field {
    pub index: Option<String>,
    pub only: Option<String>,
    pub init: Option<ScalarOr<InitFile>>,
    pub boundary: Option<Nested>,
}

/// A [`File`] that may be a profile. serde cannot both flatten a struct and refuse unknown keys.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct InitFile {
    file: PathBuf,
    scale: Option<String>,
    dtype: Option<String>,
    order: Option<Order>,
    key: Option<String>,
    pub along: Option<String>,
}

impl From<InitFile> for File {
    fn from(init: InitFile) -> Self {
        Self {
            file: init.file,
            scale: init.scale,
            dtype: init.dtype,
            order: init.order,
            key: init.key,
        }
    }
}

pub type Stages = OneOrMany<ScalarOr<Iterated>>;

/// A `solve` or a `repeat`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Iterated {
    pub solve: Option<String>,
    #[serde(rename = "for")]
    pub unknown: Option<String>,
    pub tolerance: Option<String>,
    pub confirm: Option<bool>,
    pub repeat: Option<Stages>,
    pub until: Option<String>,
    pub times: Option<String>,
    pub at_most: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Integrator {
    pub method: Option<String>,
    #[serde(default)]
    pub after_each: Stages,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Source {
    pub field: String,
    pub at: OneOrMany<String>,
    pub add: Option<String>,
    pub signal: Option<ScalarOr<File>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Probe {
    pub field: String,
    /// A position, or `{file: ...}`.
    pub at: Option<OneOrMany<ScalarOr<File>>>,
    pub from: Option<OneOrMany<String>>,
    pub to: Option<OneOrMany<String>>,
    pub count: Option<String>,
    pub every: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Monitor {
    pub field: String,
    pub norm: Option<Norm>,
    pub every: Option<String>,
    pub until: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Output {
    pub fields: Option<OneOrMany<String>>,
    pub every: Option<String>,
    pub interval: Option<String>,
    pub scalars: Option<String>,
    pub formats: Option<OneOrMany<Format>>,
}
