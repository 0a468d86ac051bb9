//! The tiles that are worth weighing.

use crate::cuda::pipeline::Pipeline;
use crate::cuda::{Task, Tile, fields_read, single};
use crate::ir::{Precision, Stage};
use crate::program::Program;

pub fn single(program: &Program, task: Task, size: [i64; 3]) -> Tile {
    let stage = task.sweep.first;
    let read = fields_read(&program.update.stages[stage]);
    let columns: Vec<_> = read
        .iter()
        .filter_map(|&field| single::column(program, stage, field))
        .collect();
    let kept: i64 = columns
        .iter()
        .map(|[first, last]| i64::from(last - first))
        .sum();
    // With many fields a thread has enough loads in flight, and no registers for vectors.
    let has_few = read.len() as i64 + kept <= 20 && read.len() <= 8;
    // Unless it keeps columns of some, in a stage that is short enough.
    let arrays = program.arrays(read.iter().copied());
    let is_short = program.update.stages[stage].ops.len() <= 128;
    let is_crowded =
        size[1] > 1 && read.len() > 8 && kept > 0 && is_short && arrays + kept as f64 <= 20.0;
    // Fields with extents take registers but load little, so one block would leave memory idle.
    let loads_little = is_crowded && arrays <= 8.0;
    let vectors = has_few || is_crowded;
    let cells = if vectors {
        16 / program.precision.bytes() as i64
    } else {
        1
    };
    let cells = cells.max(task.least_cells(program, false));
    let shares_rows = size[1] > 1 && kept > 0;
    let width = if shares_rows {
        32
    } else {
        ((size[2] + cells - 1) / cells).clamp(32, 128) as u64
    }
    .next_power_of_two() as i64;
    let warps = if size[1] > 1 { 256 / width } else { 1 };
    let blocks = size.iter().product::<i64>() / (cells * width * warps);
    let longest = columns
        .iter()
        .map(|[first, last]| i64::from(last - first))
        .max()
        .unwrap_or(0);
    // The stages of a solve load many tables, for their walls and their terms.
    let is_of_solve =
        (program.update.steering.solves.iter()).any(|solve| solve.stages().contains(&stage));
    // Short walks keep the card's loads close together. A walk must still pay for filling its
    // columns and for reducing its terms, and leave enough blocks to fill the card.
    let walk = if task.measured || task.reducer.is_some() {
        32
    } else if loads_little || is_of_solve {
        16
    } else if is_crowded {
        4
    } else {
        (longest * longest / 2).min(32)
    };
    let chunk = walk.min(blocks / 1024).max(1);
    Tile {
        fused: false,
        cells,
        width,
        warps,
        banded: shares_rows && !is_of_solve,
        chunk,
        resident: if loads_little { 2 } else { 1 },
        far: if is_of_solve { 2 } else { 0 },
        ..Tile::PLAIN
    }
}

/// Families of tiles, each of which has one pipeline. Those of the second list are for a sweep that
/// fits in none of the first.
pub fn fused(program: &Program, parts: &[Vec<Stage>], task: Task, shares: bool) -> [Families; 2] {
    let vector = 16 / program.precision.bytes() as i64;
    let at_once = Tile {
        shares,
        ..Tile::PLAIN
    };
    let pipeline = Pipeline::new(program, parts, task, at_once);
    let has_many_arrays = pipeline.arrays() > 8;
    // Windows turn with no moves if the unrolling is a multiple of their length. Long ones are
    // not worth the code.
    let turns = match pipeline.longest_computed_window() {
        2 | 4 => 4,
        5 => 5,
        _ => 3,
    };
    let streaming = |[ahead, far]: [i64; 2], turns| Tile {
        ahead,
        far,
        turns,
        ..at_once
    };
    let lone = [[1, 1]];
    match program.dimensions {
        1 => [vec![family(at_once, &lone, &[2 * vector, vector])], vec![]],
        // What shares values is long, and needs a third warp on each scheduler to keep that busy.
        2 if shares => {
            let held = |turns, resident| {
                let like = Tile {
                    resident,
                    ..streaming([1, 4], turns)
                };
                family(like, &lone, &[4, 2, 1])
            };
            let all = [held(turns, 12), held(1, 12), held(turns, 8), held(1, 8)];
            [vec![all.concat()], vec![]]
        }
        2 => {
            // Earlier loads are a little faster, and win where there are registers for them.
            let earliest = match program.precision {
                Precision::F32 => [3, 6],
                Precision::F64 => [2, 3],
            };
            let flat = Tile {
                flat: true,
                ..at_once
            };
            let widths = [task.group(program).max(4), 4, 2];
            let widths = &widths[usize::from(widths[0] == 4)..];
            let mut all = vec![
                family(streaming(earliest, turns), &lone, widths),
                family(streaming([1, 4], turns), &lone, widths),
                family(flat, &[[4, 16], [2, 16], [4, 8], [8, 8]], &[4, 2]),
            ];
            if has_many_arrays {
                // So many loads hide each other, and would crowd the registers and the L2 cache.
                all.splice(..2, [family(streaming([0, 2], 1), &lone, &[4, 2])]);
            }
            [all, vec![]]
        }
        _ => {
            // Sixteen warps hide the barrier best, so fewer are for what does not fit in those.
            let (like, widths) = (streaming([1, 1], turns), [vector, vector / 2]);
            let smaller = [
                family(like, &[[2, 16], [3, 12]], &widths[1..]),
                family(like, &[[4, 8], [2, 8]], &widths),
            ];
            let leanest = family(streaming([0, 1], 1), &[[2, 8]], &widths[1..]);
            let largest = family(like, &[[2, 16]], &widths[..1]);
            [vec![largest], vec![smaller.concat(), leanest]]
        }
    }
}

type Families = Vec<Vec<Tile>>;

/// Tiles with each of some rows and warps, and each of some widths.
fn family(like: Tile, blocks: &[[i64; 2]], widths: &[i64]) -> Vec<Tile> {
    let of_block = |&[rows, warps]: &[i64; 2]| {
        widths.iter().map(move |&cells| Tile {
            cells,
            rows,
            warps,
            ..like
        })
    };
    blocks.iter().flat_map(of_block).collect()
}
