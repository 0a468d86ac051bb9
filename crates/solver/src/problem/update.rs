//! The update and its integrator, and the auxiliary fields that they add.

use gridloom_formats::sections::expressions::Result;
use gridloom_stencil::front::{Auxiliary, Compiler, Integrator, Method, Step, Written, has_rates};
use gridloom_stencil::ir::{Formula, Precision};
use rankwise_yaml::{Document, Spot};
use serde::Deserialize;
use serde::de::value::{Error, StrDeserializer};

use super::fields::MAX_FIELDS;
use super::stages::{Iterated, Reader, have_rates};
use super::written::{self, ScalarOr};
use super::{Field, Init, boundaries};

const MAX_STAGES: usize = 64;
const METHODS: &str = "euler, ssprk2, ssprk3 and rk4";

/// Also gives the solves and repeats, in the order of their entries.
pub fn load(
    file: &written::Problem,
    document: &Document,
    fields: usize,
    compiler: &mut Compiler,
) -> Result<(Step, Vec<Iterated>)> {
    let at = document.at("update");
    let mut reader = Reader::new(compiler, file.precision.unwrap_or(Precision::F64));
    let stages = reader.list(&file.update, &at, "update")?;
    let integrator = integrator(file, &document.at("integrator"), &mut reader)?;
    let (texts, iterated) = (reader.texts, reader.iterated);
    let sub_steps = integrator.method.times().len() * (1 + count(&integrator.after_each, 1));
    let all = count(&stages, sub_steps);
    if !(1..=MAX_STAGES).contains(&all) {
        let note = if all == count(&stages, 1) {
            ""
        } else {
            ", with the integrator's counted"
        };
        return Err(at.error(format!(
            "an update has 1 to {MAX_STAGES} stages, not {all}{note}"
        )));
    }
    compiler.set_observed(!file.probes.0.is_empty() || file.monitor.is_some());
    let mut step = compiler
        .step(&stages, &integrator, fields)
        .map_err(|(origin, error)| texts[origin].blame(error))?;
    if !file.sources.0.is_empty() {
        step.make_room_for_sources();
    }
    if file.integrator.is_some() && !have_rates(&file.update) {
        return Err(document
            .at("integrator")
            .key_error("there is an integrator, but no rate for it to integrate")
            .help("state one in `update`, as in dt(u) = laplace(u), or remove the integrator"));
    }
    Ok((step, iterated))
}

/// The stages in a list, where one of rates counts for so many `sub_steps`.
fn count(stages: &[Written], sub_steps: usize) -> usize {
    let of_one = |stage: &Written| match stage {
        Written::Statements(stage) if has_rates(stage.text) => sub_steps,
        Written::Repeat { stages, .. } => count(stages, sub_steps),
        _ => 1,
    };
    stages.iter().map(of_one).sum()
}

fn integrator<'a>(
    file: &'a written::Problem,
    at: &Spot<'a>,
    reader: &mut Reader<'a, '_>,
) -> Result<Integrator<'a>> {
    let (name, at, after_each) = match &file.integrator {
        None => return Ok(Integrator::default()),
        Some(ScalarOr::Scalar(name)) => (Some(name), at.clone(), vec![]),
        Some(ScalarOr::Other(given)) => (
            given.method.as_ref(),
            at.key("method"),
            reader.list(
                &given.after_each,
                &at.key("after_each"),
                "integrator.after_each",
            )?,
        ),
    };
    // `rk2` or `rk3` might mean any of several methods, so none is suggested.
    let method = |name: &String| {
        Method::deserialize(StrDeserializer::<Error>::new(&name.to_lowercase())).map_err(|_| {
            at.error(format!("there is no integrator `{name}`"))
                .help(format!("there are {METHODS}"))
        })
    };
    Ok(Integrator {
        method: name.map(method).transpose()?.unwrap_or_default(),
        after_each,
    })
}

pub fn auxiliary_fields(step: &Step, fields: &[Field], document: &Document) -> Result<Vec<Field>> {
    if fields.len() + step.auxiliary.len() > MAX_FIELDS {
        return Err(document.at("fields").key_error(format!(
            "with the {} that the integrator, solves and monitors need, there are more fields than the limit of {MAX_FIELDS}",
            step.auxiliary.len()
        )));
    }
    let field = |auxiliary: &Auxiliary| {
        let (name, boundaries) = match *auxiliary {
            Auxiliary::SubStep(id) => (
                format!("{} (sub-step)", fields[id].name),
                fields[id].boundaries.clone(),
            ),
            Auxiliary::SumOfRates(id) => {
                (format!("{} (rates)", fields[id].name), boundaries::zeros())
            }
            Auxiliary::Before(number) => (format!("(monitor {number})"), boundaries::zeros()),
            Auxiliary::Residual => ("(residual)".into(), boundaries::zeros()),
            Auxiliary::RightSide => ("(right side)".into(), boundaries::zeros()),
        };
        Field {
            name,
            init: Init::Formula(Formula::constant(0.0)),
            boundaries,
            extent: match *auxiliary {
                Auxiliary::SubStep(id) | Auxiliary::SumOfRates(id) => fields[id].extent.clone(),
                _ => None,
            },
        }
    };
    Ok(step.auxiliary.iter().map(field).collect())
}
