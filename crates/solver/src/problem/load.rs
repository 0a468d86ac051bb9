//! From a problem's document to a [`Problem`], section by section.

use gridloom_formats::sections::expressions::{self, Expression, Result};
use gridloom_formats::sections::{Text, grid, names};
use gridloom_stencil::front::{Auxiliary, Compiler, Place};
use gridloom_stencil::ir::{Formula, Precision};
use gridloom_stencil::region::Reach;
use rankwise_yaml::Document;

use super::boundaries::Stated;
use super::{Field, Monitors, Problem, Requirement, Timing};
use super::{extents, fields, points, results, scalars, traps, update, written};

const VERSION: u32 = 1;
const MAX_REQUIREMENTS: usize = 100;

/// `since` is that of [`Timing`].
pub fn load(text: &Text, document: &Document, since: Option<(u64, f64)>) -> Result<Problem> {
    let file: written::Problem = document.parse()?;
    if let Some(version) = file.version.filter(|&version| version != VERSION) {
        return Err(document.at("version").error(format!(
            "this gridloom reads version {VERSION} of the format, not {version}"
        )));
    }
    let name = file.name.clone().unwrap_or_else(|| text.stem());
    names::check_problem_name(&name).map_err(|message| document.at("name").error(message))?;
    let precision = file.precision.unwrap_or(Precision::F64);

    let sections = grid::Sections {
        grid: &file.grid,
        params: &file.params,
        indices: &file.indices,
    };
    let (grid, mut compiler) = grid::load(&sections, document)?;
    let compiler = &mut compiler;
    compiler.set_precision(precision);
    if since.is_some() {
        compiler.keep_time();
    }
    let declared = fields::declare(&file, document, compiler)?;
    let names: Vec<String> = declared.iter().flat_map(|field| field.names()).collect();
    scalars::announce(&file, document, compiler)?;
    if let Some(text) = &file.define {
        compiler
            .define(text)
            .map_err(|error| Expression::new(text, document.at("define")).blame(error))?;
    }
    let extents = extents::load(&declared, &grid, compiler)?;
    let inits = fields::initial_values(&declared, text.folder(), &grid, compiler)?;
    // Whatever reads a field comes after its walls.
    let stated = declared
        .iter()
        .map(|field| Stated::load(field, &file, document, &grid, compiler));
    let stated: Vec<Stated> = stated.collect::<Result<_>>()?;
    let boundaries = declared
        .iter()
        .zip(&stated)
        .flat_map(|(field, stated)| (0..field.ids.len()).map(|entry| stated.boundaries(entry)));
    let fields = names
        .iter()
        .cloned()
        .zip(inits)
        .zip(boundaries)
        .zip(extents);
    let fields = Vec::from_iter(fields.map(|(((name, init), boundaries), extent)| Field {
        name,
        init,
        boundaries,
        extent,
    }));

    let scalars = scalars::load(&file, document, compiler)?;
    let (mut step, iterated) = update::load(&file, document, names.len(), compiler)?;
    let requirements = requirements(&file, document, compiler)?;
    let sources = points::sources(&file, document, text.folder(), &grid, &names, compiler)?;
    let probes = points::probes(&file, document, text.folder(), &grid, &fields, compiler)?;

    let mut changes = Vec::from_iter((0..names.len()).map(|id| step.changes(id)));
    sources
        .iter()
        .for_each(|source| changes[source.field] = true);
    points::check_source_reads(&sources, document, &names, &changes)?;
    let monitors = file
        .monitor
        .as_ref()
        .map_or(&[][..], |monitors| &monitors.0);
    let monitors = Monitors::load(monitors, document, &names, &changes, &mut step, compiler)?;
    let output = results::output(&file, document, &grid, &declared, &changes, compiler)?;
    let (timing, most_steps) = Timing::load(&file, document, compiler, since)?;

    let (auxiliary, stand_ins) = (
        update::auxiliary_fields(&step, &fields, document)?,
        step.auxiliary.clone(),
    );
    let probed = probes.iter().filter_map(|probe| probe.content.formula());
    let each_step = probed.chain(sources.iter().map(|source| &source.add));
    let until = until(&file, document, compiler)?;
    let update = (compiler.finish(step, until, each_step))
        .map_err(|message| document.at("update").key_error(message))?;
    let mut problem = Problem {
        name,
        grid: grid.clone(),
        precision,
        timing,
        fields,
        auxiliary,
        scratch: vec![],
        scalars,
        update,
        iterated,
        requirements,
        sources,
        probes,
        most_steps,
        monitors,
        output,
        warnings: vec![],
        resolved: document.parse()?,
    };

    let mut reaches = vec![Reach::default(); names.len()];
    for (field, offset) in problem.reads() {
        let field = match field
            .checked_sub(names.len())
            .map(|number| stand_ins[number])
        {
            None => field,
            Some(Auxiliary::SubStep(field)) => field,
            Some(_) => continue,
        };
        reaches[field] = reaches[field].union(Reach::of_offset(offset));
    }
    for (field, stated) in declared.iter().zip(&stated) {
        stated.check(field, &grid, &reaches, &changes)?;
    }
    extents::check(&problem, &declared, &reaches, document)?;
    problem.scratch = super::scratch::find(&problem);
    problem.warnings = traps::warnings(&declared, &stated, &reaches, &grid);
    Ok(problem)
}

fn until(
    file: &written::Problem,
    document: &Document,
    compiler: &mut Compiler,
) -> Result<Option<Formula>> {
    let Some(text) = &file.until else {
        return Ok(None);
    };
    let blame = |error| Expression::new(text, document.at("until")).blame(error);
    let condition = compiler.until(text).map_err(blame)?;
    if !condition.varies_in_time() {
        return Err(document
            .at("until")
            .error("this never changes, so the run would end at once or never")
            .help("write a condition such as `energy < 1e-6`; to run to a time, use `time`"));
    }
    Ok(Some(condition))
}

/// Those that are the same at every node are settled here, so `check` reports them too.
fn requirements(
    file: &written::Problem,
    document: &Document,
    compiler: &mut Compiler,
) -> Result<Vec<Requirement>> {
    if file.require.0.len() > MAX_REQUIREMENTS {
        return Err(document.at("require").error(format!(
            "there are more requirements than the limit of {MAX_REQUIREMENTS}"
        )));
    }
    let mut requirements = Vec::new();
    for (text, message) in &file.require.0 {
        let at = document.at("require").key(text);
        let condition =
            expressions::formula(compiler, text, Place::Requirement).map_err(|error| {
                expressions::advise(
                    at.key_error_within(error.span.clone(), &error.message),
                    text,
                    error,
                )
            })?;
        let complaint = || {
            at.key_error(if message.is_empty() {
                "this requirement is not met"
            } else {
                message.trim_end()
            })
        };
        match condition.as_constant() {
            Some(0.0) => return Err(complaint()),
            Some(_) => {}
            None => requirements.push(Requirement {
                condition,
                complaint: complaint().to_string(),
            }),
        }
    }
    Ok(requirements)
}
