//! Initial values and requirements on one block: on its device if that pays, and else on the host.
//! The bytes are the same either way.

use anyhow::Result;
use gridloom_formats::refuse;
use gridloom_stencil::cuda::formula::{self, Purpose};
use gridloom_stencil::ir::{FieldId, Formula, Globals, reads};
use gridloom_stencil::region::Node;

use super::{SLAB_CELLS, batch, evaluate};
use crate::device::{Formulas, LocalBlock};
use crate::plan::Work;
use crate::problem::Init;
use crate::setup::Setup;

/// Roughly, in seconds. The host takes so long to move a cell to or from a GPU, and one of its
/// threads so long for a unit of an operation's cost.
const MOVING: f64 = 1.5e-9;
const COMPUTING: f64 = 0.05e-9;
/// What a kernel adds to the start, though it is compiled beside others, and each operation in it.
const COMPILING: f64 = 0.02;
const COMPILING_EACH: f64 = 0.3e-3;

/// The block's device, if it is the better place for a formula, which may be that of a `filled` field.
fn device_for<'a>(
    setup: &Setup,
    block: &'a mut LocalBlock,
    formula: &Formula,
    filled: Option<FieldId>,
) -> Result<Option<&'a mut dyn Formulas>> {
    let purpose = purpose(filled);
    let (own, precision) = (block.layout.own, block.precision);
    let pays = || {
        let kernel = formula::generate(formula, purpose, precision);
        let computing = COMPUTING * kernel.cost as f64 / setup.hardware.threads() as f64;
        let on_host = own.cells() as f64 * (MOVING * kernel.fields.len().max(1) as f64 + computing);
        // On a grid that is long and thin, the tables are as large as the fields.
        kernel.table_lengths(own).iter().sum::<usize>() <= own.cells() / 16
            && on_host > COMPILING + COMPILING_EACH * kernel.operations as f64
    };
    // A formula's kernel knows only whole fields.
    let mut fields = reads(&formula.ops).map(|read| read.0).chain(filled);
    let are_whole = fields.all(|field| setup.plan.program.fields[field].extent.is_none());
    let device = block.device.formulas().filter(|_| are_whole);
    Ok(match setup.options.start_on.as_str() {
        "" | "auto" => device.filter(|_| pays()),
        "gpu" => device,
        "host" => None,
        other => refuse!("GRIDLOOM_START_ON is `{other}`, and must be auto, gpu or host"),
    })
}

fn purpose(filled: Option<FieldId>) -> Purpose {
    filled.map_or(Purpose::FindFalse, |_| Purpose::Fill)
}

/// Devices start with zeros.
pub fn is_zero(formula: &Formula) -> bool {
    formula.as_constant().map(f64::to_bits) == Some(0)
}

/// Compiles what the problem's start needs on this block. If that is anything, the kernels of the
/// first steps are compiled beside it.
pub fn prepare(setup: &Setup, block: &mut LocalBlock) -> Result<()> {
    let problem = &setup.problem;
    let inits = (problem.fields.iter().zip(0..)).filter_map(|(field, id)| match &field.init {
        Init::Formula(formula) if !is_zero(formula) => Some((formula, Some(id))),
        _ => None,
    });
    let conditions = (problem.requirements.iter()).map(|one| (&one.condition, None));
    let mut chosen = vec![];
    for (formula, filled) in inits.chain(conditions) {
        let device = device_for(setup, block, formula, filled)?;
        chosen.extend(device.map(|_| (formula, purpose(filled))));
    }
    let Some(device) = block.device.formulas().filter(|_| !chosen.is_empty()) else {
        return Ok(());
    };
    let (steps, depth) = (problem.steps(), setup.plan.schedule.depth() as u64);
    let measured = batch::measured(setup, 0, steps.min(64 * depth + steps % depth) as usize);
    let work = setup.plan.schedule.batch_to(&measured, true);
    device.prepare_with(&chosen, &Vec::from_iter(work.flat_map(Work::passes)))
}

/// Sets a field's own cells.
pub fn fill(
    setup: &Setup,
    block: &mut LocalBlock,
    field: FieldId,
    formula: &Formula,
) -> Result<()> {
    if let Some(device) = device_for(setup, block, formula, Some(field))? {
        return device.fill_with(field, formula);
    }
    let precision = block.precision;
    // Processors differ in the sign and the payload that they give a NaN.
    let plain = |&value: &f64| if value.is_nan() { f64::NAN } else { value };
    let encode = |values: &[f64]| precision.encode(&Vec::from_iter(values.iter().map(plain)));
    for slab in block.layout.own.slabs(SLAB_CELLS) {
        let bytes = evaluate(block, formula, slab, &Globals::START, encode)?;
        block.device.write(field, slab, &bytes)?;
    }
    Ok(())
}

/// The first own node at which a condition is 0 or NaN.
pub fn find_false(
    setup: &Setup,
    block: &mut LocalBlock,
    condition: &Formula,
    globals: &Globals,
) -> Result<Option<Node>> {
    if let Some(device) = device_for(setup, block, condition, None)? {
        return device.find_false(condition, globals);
    }
    let holds = |values: &[f64]| values.iter().map(|value| value.abs() > 0.0).collect();
    for slab in block.layout.own.slabs(SLAB_CELLS) {
        let held: Vec<bool> = evaluate(block, condition, slab, globals, holds)?;
        if let Some(position) = held.iter().position(|holds| !holds) {
            return Ok(Some(slab.node(position)));
        }
    }
    Ok(None)
}
