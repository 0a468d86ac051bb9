//! What a kernel takes: its registers, its instructions and its traffic, and from those its time.

use super::launch::best_chunk;
use super::{Card, Estimate};
use crate::cuda::pipeline::{Pipeline, Role};
use crate::cuda::{Task, Tile, fused};
use crate::ir::{Binary, Norm, Op, Precision, Stage, Unary};
use crate::program::Program;
use crate::region::Region;

/// The shares of its peak rates that a card keeps up.
const OF_BANDWIDTH: f64 = 0.835;
const OF_CLOCK: f64 = 0.884;
const LAUNCH_SECONDS: f64 = 2.5e-6;
/// Each of a multiprocessor's four schedulers has so many for each lane, and issues at most one
/// instruction a cycle.
const REGISTERS_OF_A_SCHEDULER: i64 = 512;
/// Of the 255 registers that a thread may have, the compiler wants the rest for scheduling.
const MOST_REGISTERS: i64 = 216;
/// Longer kernels take too long to compile and overflow the instruction cache.
const MOST_INSTRUCTIONS: f64 = 6000.0;

pub fn single(program: &Program, task: Task, size: [i64; 3], card: Card) -> f64 {
    let (stage, precision) = (&program.update.stages[task.sweep.first], program.precision);
    let terms = (task.reducer).map(|reducer| &program.update.steering.reducers[reducer].terms);
    let codes = [stage].into_iter().chain(terms);
    let issues: f64 = codes.map(|code| issues(code, precision, card)).sum();
    // A copy of a field is mostly a swap of buffers.
    let computed =
        (stage.outputs.iter()).filter(|out| !matches!(stage.ops[out.1], Op::Read(_, [0, 0, 0])));
    let arrays = program.arrays(program.loaded(task.sweep, task.reducer))
        + program.arrays(computed.map(|out| out.0));
    let cells = size.iter().product::<i64>() as f64;
    let turns = cells / 32.0 / (4 * card.multiprocessors) as f64;
    let bytes = cells * arrays * precision.bytes() as f64;
    LAUNCH_SECONDS + overlapped(memory(bytes, card), arithmetic(turns * issues, card))
}

/// None if the tile cannot hold the pipeline.
pub fn fused(
    program: &Program,
    pipeline: &Pipeline,
    tile: Tile,
    size: [i64; 3],
    card: Card,
) -> Option<Estimate> {
    let shape = fused::shape(program, pipeline, tile)
        .filter(|shape| shape.shared_bytes <= card.shared_bytes)?;
    let (registers, work) = (
        registers(program, pipeline, tile),
        work(program, pipeline, tile, card),
    );
    let allowed = (REGISTERS_OF_A_SCHEDULER / ((tile.warps * tile.resident + 3) / 4) / 8 * 8)
        .min(MOST_REGISTERS);
    let instructions = self::work(program, pipeline, tile, Card::H100) * tile.turns as f64;
    let fits = registers <= allowed && instructions <= MOST_INSTRUCTIONS;

    let region = Region::of_size(size);
    let resident = match tile.resident {
        1 => (4 * REGISTERS_OF_A_SCHEDULER / (tile.warps * registers.min(allowed))).clamp(1, 32),
        held => held,
    };
    // Lone warps fill each scheduler alike, and how many fit makes little difference.
    let resident = match tile.warps {
        1 => (resident + 3) / 4 * 4,
        _ => resident,
    };
    let (chunk, turns) = best_chunk(&shape, &region, resident, card);
    let [down, across] = shape.tiles(&region);
    let covered =
        (down * tile.rows * tile.warps * across * 32 * tile.cells) as f64 * size[0] as f64;
    // The L2 cache serves about half of the overlap between tiles.
    let read =
        (covered + region.cells() as f64) / 2.0 * (chunk + shape.warm_up) as f64 / chunk as f64;
    let field = |window: usize| pipeline.windows[window].field;
    let loaded = program.arrays(pipeline.loaded().map(field));
    let stored = program.arrays(pipeline.stored.iter().copied().map(field));
    let cells = read * loaded + region.cells() as f64 * stored;
    // A tile takes short pieces of many rows, which memory serves the worse the more arrays there are.
    let arrays = pipeline.arrays();
    let scattered = match program.dimensions {
        3 => 1.0 + arrays.saturating_sub(4) as f64 / 24.0,
        _ => 1.0,
    };
    let memory = scattered * memory(cells * program.precision.bytes() as f64, card);
    let arithmetic = arithmetic(turns * work, card);
    // A flat tile loads, computes and stores, one after the other.
    let seconds = LAUNCH_SECONDS
        + if tile.flat {
            memory + arithmetic
        } else {
            overlapped(memory, arithmetic)
        };
    let late_loads = [1.06, 1.03, 1.0][tile.ahead.min(2) as usize];
    let late_loads = if tile.flat { 1.03 } else { late_loads };
    // Past two steps, the few warps that hold a deep 3-D tile cannot hide their barriers.
    let deep = pipeline.levels.iter().any(|level| level.step >= 2);
    let few_warps = if program.dimensions == 3 && deep && tile.warps < 16 && arrays <= 4 {
        1.5
    } else {
        1.0
    };
    let spills = (registers as f64 / allowed as f64).max(1.0).powi(3);
    Some(Estimate {
        tile,
        seconds: seconds * spills * late_loads * few_warps,
        fits,
    })
}

/// What a thread holds from turn to turn, and what a level needs for a while.
fn registers(program: &Program, pipeline: &Pipeline, tile: Tile) -> i64 {
    let (words, cells) = (program.precision.bytes() as i64 / 4, tile.cells * tile.rows);
    let of_window = |window| {
        // The compiler also keeps what the steps all make of a coefficient, such as its sums at the faces.
        let copies = 1 + i64::from(pipeline.is_coefficient_at_offsets(window));
        let planes = copies * (pipeline.window_size(window)[0] - 1);
        planes * cells + pipeline.neighbours_kept(window, tile.rows)
    };
    let mut held: i64 = (0..pipeline.windows.len()).map(of_window).sum();
    if tile.flat {
        held += program.fields.len() as i64 * cells;
    }
    let outputs = pipeline.levels.iter().map(|level| level.outputs.len());
    let passing = (outputs.max().unwrap_or(0) as i64 + 1) * cells;
    let of_norm = match program.measure.map(|measure| measure.norm) {
        Some(Norm::L2) => 9,
        _ => words,
    };
    // An exact division or root is a call. Parts hold their inputs across those.
    let calls = if has_parts_with_calls(pipeline) {
        30 * cells * words
    } else {
        0
    };
    (held + passing) * words + pipeline.measures() * of_norm + calls + 32
}

fn has_parts_with_calls(pipeline: &Pipeline) -> bool {
    let parts = (pipeline.levels.iter()).filter(|level| matches!(level.role, Role::Part(_)));
    let mut ops = parts.flat_map(|level| &level.code.ops);
    ops.any(|op| matches!(op, Op::Binary(Binary::Div, ..) | Op::Unary(Unary::Sqrt, _)))
}

/// The issue slots that a thread takes for a turn.
fn work(program: &Program, pipeline: &Pipeline, tile: Tile, card: Card) -> f64 {
    let (words, cells) = (program.precision.bytes() as i64 / 4, tile.cells * tile.rows);
    let mut work = 20.0;
    for window in 0..pipeline.windows.len() {
        let (ages, neighbours) = (
            pipeline.window_size(window)[0],
            pipeline.neighbours(window, tile.rows),
        );
        for (_, [_, left, right]) in neighbours.columns {
            work += (2 * (left + right) * words) as f64;
        }
        work += neighbours.rows.map_or(0.0, |[_, above, below]| {
            (4 * (above + below) * tile.cells * words) as f64
        });
        if tile.turns < ages {
            work += ((ages - 1) * cells * words) as f64 / tile.turns as f64;
        }
    }
    for level in &pipeline.levels {
        let taking = if level.role == Role::Terms { 4.0 } else { 0.0 };
        work += (issues(level.code, program.precision, card) + taking) * cells as f64;
    }
    let of_norm = match program.measure.map(|measure| (measure.norm, measure.group)) {
        // Where two threads share a term, each goes through all of it.
        Some((Norm::L2, group)) => {
            let own = group.min(tile.cells) as f64;
            (2.0 + (group as f64 - own + 12.0) / own) * card.f64_slowdown
        }
        _ => (2 * words) as f64,
    };
    work + (pipeline.measures() * cells) as f64 * of_norm
}

fn memory(bytes: f64, card: Card) -> f64 {
    bytes / (OF_BANDWIDTH * card.bytes_a_second)
}

/// The time in which a scheduler issues so many instructions.
fn arithmetic(issues: f64, card: Card) -> f64 {
    issues / (OF_CLOCK * card.hertz)
}

/// Memory traffic and arithmetic hide each other, but never wholly.
fn overlapped(memory: f64, arithmetic: f64) -> f64 {
    (memory.powi(3) + arithmetic.powi(3)).cbrt()
}

/// The issue slots that a stage takes for one cell.
fn issues(stage: &Stage, precision: Precision, card: Card) -> f64 {
    let slots = stage.ops.iter().map(|op| match op {
        Op::Const(_)
        | Op::Read(..)
        | Op::Profile(_)
        | Op::Scalar(_)
        | Op::Unary(Unary::Neg | Unary::Abs, _) => 0.0,
        Op::Binary(Binary::Div, ..) | Op::Unary(Unary::Sqrt, _) => 12.0,
        Op::Unary(Unary::Floor | Unary::Round, _) => 4.0,
        Op::Binary(Binary::Pow | Binary::Atan2, ..) => 100.0,
        Op::Binary(Binary::Remainder | Binary::Hash, ..) => 40.0,
        Op::Unary(..) => 40.0,
        // They run beside the arithmetic, in another pipe.
        Op::Select(..) | Op::Binary(Binary::Less | Binary::LessEqual, ..) => 0.5,
        _ => 1.0,
    });
    match precision {
        Precision::F32 => slots.sum(),
        Precision::F64 => slots.sum::<f64>() * card.f64_slowdown,
    }
}
