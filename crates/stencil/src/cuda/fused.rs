//! The kernel that runs several stages in a pass, or the parts of one: its shape and its constants.
//! See `fused.cu`.

use super::params::Params;
use super::pipeline::{Pipeline, WindowId};
use super::text::{Text, braces};
use super::{Array, Kernel, Request, Shape, Tile, boundary, levels, parts};
use crate::ir::{Norm, Op};
use crate::program::Program;

/// A block's sums go through shuffles and atomics, and through code that is not in the cache.
const CLOSING_PLANES: i64 = 60;

pub fn generate(request: &Request) -> Option<Kernel> {
    let Request {
        program,
        task,
        tile,
        ..
    } = *request;
    if tile.flat && (program.dimensions != 2 || tile.turns != 1 || tile.ahead + tile.far > 0) {
        return None;
    }
    let flattened = tile.flat.then(|| flatten(program));
    let program = flattened.as_ref().unwrap_or(program);
    let parts = tile.shares.then(|| parts::of_stages(program));
    let pipeline = Pipeline::new(program, parts.as_deref().unwrap_or(&[]), task, tile);
    let shape = shape(program, &pipeline, tile)?;
    let field = |window: WindowId| pipeline.windows[window].field;
    let arrays = Array::list(
        &Vec::from_iter(pipeline.loaded().map(field)),
        &Vec::from_iter(pipeline.stored.iter().copied().map(field)),
    );

    let mut params = Params::new(program.precision);
    let request = Request {
        program,
        ..*request
    };
    let body = levels::write(&request, &pipeline, &arrays, &mut params);
    let mut head = Text::default();
    head.preamble(&request, &params);
    constants(&mut head, program, &pipeline, tile);
    head.include(include_str!("fused.cu"));
    Some(Kernel {
        source: head.source + &body,
        params: params.words(),
        arrays,
        shape,
        adds_sources: true,
        records_probes: true,
    })
}

/// A 2-D program with its x moved from the planes to the rows. The two have the same stride.
pub fn flatten(program: &Program) -> Program {
    let mut flat = program.clone();
    flat.fields
        .iter_mut()
        .for_each(|field| field.boundaries.swap(0, 1));
    for extent in flat.fields.iter_mut().flat_map(|field| &mut field.extent) {
        extent.axis = extent.axis.max(1);
    }
    for profile in flat
        .update
        .profiles
        .iter_mut()
        .filter(|profile| profile.axis == 0)
    {
        profile.axis = 1;
    }
    for op in flat
        .update
        .stages
        .iter_mut()
        .flat_map(|stage| &mut stage.ops)
    {
        if let Op::Read(_, offset) = op {
            offset.swap(0, 1);
        }
    }
    flat
}

/// `None` if the tile cannot hold the sweep.
pub fn shape(program: &Program, pipeline: &Pipeline, tile: Tile) -> Option<Shape> {
    let [_, rows, columns] = overlap(pipeline, tile).map(|[lo, hi]| lo + hi);
    let shared_cells = 2 * slots(pipeline, tile) * tile.warps * 32 * tile.cells;
    let stored = [tile.rows * tile.warps - rows, 32 * tile.cells - columns];
    let is_l2 = program.measure.is_some_and(|own| own.norm == Norm::L2);
    let takes_sums = is_l2 && pipeline.measures() > 0 && !tile.flat;
    // A mask has a bit for each of a thread's cells.
    (tile.rows * tile.cells <= 32 && tile.width == 32 && stored.iter().all(|&cells| cells > 0))
        .then_some(Shape {
            tile,
            stored,
            warm_up: pipeline.lags()[1] - pipeline.first_turn(),
            closing: if takes_sums { CLOSING_PLANES } else { 0 },
            shared_bytes: shared_cells as usize * program.precision.bytes(),
        })
}

/// A row is cut at multiples of so many cells: whole vectors, and whole terms of a norm.
fn unit(pipeline: &Pipeline, tile: Tile) -> i64 {
    tile.cells.max(pipeline.group)
}

/// How far a tile reaches past what it stores.
fn overlap(pipeline: &Pipeline, tile: Tile) -> [[i64; 2]; 3] {
    let (reach, unit) = (pipeline.overlap(), unit(pipeline, tile));
    let mut sides = [0, 1, 2].map(|axis| [reach.lo[axis], reach.hi[axis]]);
    sides[2] = sides[2].map(|cells| (cells + unit - 1) & -unit);
    sides
}

/// The rows that each warp offers its neighbours in a turn.
fn slots(pipeline: &Pipeline, tile: Tile) -> i64 {
    let exchanged = (0..pipeline.windows.len())
        .filter_map(|window| pipeline.neighbours(window, tile.rows).rows);
    let slots = exchanged.map(|[_, above, below]| above.min(tile.rows) + below.min(tile.rows));
    if tile.flat {
        slots.max().unwrap_or(0)
    } else {
        slots.sum()
    }
}

fn constants(text: &mut Text, program: &Program, pipeline: &Pipeline, tile: Tile) {
    let Tile {
        rows,
        warps,
        turns,
        ahead,
        far,
        ..
    } = tile;
    let [first_lag, last_lag] = pipeline.lags();
    text.line(format!(
        "constexpr int H = {rows}, WARPS = {warps}, SLOTS = {};",
        slots(pipeline, tile)
    ));
    text.line(format!(
        "constexpr int TURNS = {turns}, AHEAD = {ahead}, FAR = {far};"
    ));
    text.line(format!(
        "constexpr int FIRST_TURN = {}, FIRST_LAG = {first_lag}, LAST_LAG = {last_lag};",
        pipeline.first_turn()
    ));
    text.line("// A row is cut at multiples of so many cells.");
    text.line(format!("constexpr int UNIT = {};", unit(pipeline, tile)));
    let is_measured = pipeline.measures() > 0;
    let (arrays, steps) = (pipeline.arrays(), pipeline.steps());
    text.line(format!("constexpr int ARRAYS = {arrays}, STEPS = {steps};"));
    text.line(format!("constexpr bool MEASURED = {is_measured};"));
    text.line("// By axis and side: how far a tile reaches past what it stores.");
    text.line(format!(
        "__device__ constexpr int OVERLAP[3][2] = {};",
        braces(overlap(pipeline, tile).map(braces))
    ));
    boundary::define(text, program);
}
