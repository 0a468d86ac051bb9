//! Fields and their initial values. A field with an index becomes one plain field for each entry.

use std::ops::Range;
use std::path::Path;

use gridloom_stencil::front::{Compiler, Place, Role, Value};
use gridloom_stencil::ir::FieldId;
use rankwise_yaml::{Document, Spot};

use super::written::{self, ScalarOr};
use super::{Grid, Init};
use gridloom_formats::ArrayFile;
use gridloom_formats::sections::expressions::{Expression, Result, check_new_name};
use gridloom_formats::sections::names::check_file_stem;

pub const MAX_FIELDS: usize = 128;

/// One entry of the file's `fields`.
pub struct Declared<'a> {
    pub name: &'a str,
    pub written: &'a written::Field,
    pub spot: Spot<'a>,
    pub ids: Range<FieldId>,
}

impl Declared<'_> {
    pub fn index(&self) -> Option<(&str, usize)> {
        self.written
            .index
            .as_deref()
            .map(|index| (index, self.ids.len()))
    }

    /// The names of its plain fields: `u`, or `f_0`, `f_1` and so on.
    pub fn names(&self) -> Vec<String> {
        match self.index() {
            Some((_, count)) => (0..count)
                .map(|entry| format!("{}_{entry}", self.name))
                .collect(),
            None => vec![self.name.to_owned()],
        }
    }
}

/// Tells the compiler of every field.
pub fn declare<'a>(
    file: &'a written::Problem,
    document: &'a Document,
    compiler: &mut Compiler,
) -> Result<Vec<Declared<'a>>> {
    let mut all: Vec<Declared> = Vec::new();
    for (name, written) in &file.fields.0 {
        let spot = document.at("fields").key(name);
        check_new_name(compiler, name, &spot)?;
        check_file_stem(name).map_err(|message| spot.key_error(message))?;
        let count = match &written.index {
            None => 1,
            Some(index) => compiler.index_count(index).ok_or_else(|| {
                spot.key("index")
                    .error(format!("`{index}` is not among `indices`"))
                    .suggest(index, compiler.names(Role::Index))
            })?,
        };
        let first = all.last().map_or(0, |field| field.ids.end);
        if first + count > MAX_FIELDS {
            return Err(spot.key_error(format!(
                "there are more fields than the limit of {MAX_FIELDS}"
            )));
        }
        let field = Declared {
            name,
            written,
            spot,
            ids: first..first + count,
        };
        if written.index.is_some() {
            compiler.add_indexed_field(name, field.ids.clone());
        }
        for (name, id) in field.names().iter().zip(field.ids.clone()) {
            check_new_name(compiler, name, &field.spot)?;
            compiler.add_field(name, id);
        }
        all.push(field);
    }
    if all.is_empty() {
        return Err(document
            .at("fields")
            .error("a problem needs a field")
            .help("add one, as in `u: {}`"));
    }
    Ok(all)
}

/// The initial value of each plain field. Files are looked for in `folder`.
pub fn initial_values(
    fields: &[Declared],
    folder: &Path,
    grid: &Grid,
    compiler: &mut Compiler,
) -> Result<Vec<Init>> {
    let mut inits = Vec::new();
    let mut earlier: Vec<Option<Value>> = Vec::new();
    for field in fields {
        let spot = field.spot.key("init");
        let text = match &field.written.init {
            None => "0",
            Some(ScalarOr::Scalar(text))
                if [".npy", ".npz", ".png"]
                    .iter()
                    .any(|end| text.ends_with(end)) =>
            {
                return Err(spot
                    .error("this is a file's name, not an expression")
                    .help(format!("write {{file: {text}}}")));
            }
            Some(ScalarOr::Scalar(text)) => text,
            Some(ScalarOr::Other(_)) if field.index().is_some() => {
                return Err(
                    spot.error("a field with an index starts from an expression, not a file")
                );
            }
            Some(ScalarOr::Other(file)) => {
                let axes = &["x", "y", "z"][..grid.dimensions];
                let along = file.along.as_ref().map(|name| {
                    axes.iter().position(|axis| axis == name).ok_or_else(|| {
                        let error = spot
                            .key("along")
                            .error(format!("this grid has no axis `{name}`"));
                        error.help(format!("it has {}", axes.join(", ")))
                    })
                });
                inits.push(Init::File {
                    along: along.transpose()?,
                    file: ArrayFile::load(&file.clone().into(), folder, &spot, compiler)?,
                });
                earlier.push(None);
                continue;
            }
        };
        let blame = |error| Expression::new(text, spot.clone()).blame(error);
        let values = compiler.values(text, Place::Initial, field.index());
        for (id, value) in field.ids.clone().zip(values.map_err(blame)?) {
            let value = compiler
                .with_initial_values(value, &earlier, 0..text.len())
                .map_err(blame)?;
            let value = compiler.confined(id, value);
            let formula = compiler.formula(value, 0..text.len()).map_err(blame)?;
            inits.push(Init::Formula(formula));
            earlier.push(Some(value));
        }
    }
    Ok(inits)
}
