//! How many planes each thread block of a launch takes, and in which order they start.

use super::Card;
use crate::cuda::Shape;
use crate::cuda::tile::MOST_CHUNK;
use crate::region::Region;

/// The planes that each block of a launch should store, when `resident` blocks share a multiprocessor.
pub fn chunk(shape: &Shape, region: &Region, resident: i64, card: Card) -> i64 {
    if shape.tile.chunk > 0 {
        shape.tile.chunk
    } else {
        best_chunk(shape, region, resident, card).0
    }
}

/// The rows of tiles in a band. If one chunk of all its tiles fills most of the card, a block starts
/// about when the one before it loads the planes that both need, and finds those in the L2 cache.
pub fn band(shape: &Shape, region: &Region, resident: i64, card: Card) -> i64 {
    let ([down, across], at_once) = (shape.tiles(region), resident * card.multiprocessors);
    if down * across <= at_once {
        return down;
    }
    let most = (at_once * 3 / 4 / across).max(1);
    let bands = (down + most - 1) / most;
    (down + bands - 1) / bands
}

/// Long chunks waste less on warming up, and short ones keep the card full to the end.
/// Also gives the turns that the busiest scheduler then runs.
pub(super) fn best_chunk(shape: &Shape, region: &Region, resident: i64, card: Card) -> (i64, f64) {
    let (planes, [down, across]) = (region.size()[0], shape.tiles(region));
    // Two warps cannot keep a scheduler busy.
    let turns_at_once = |blocks: i64| (((blocks * shape.tile.warps) as f64) / 4.0).ceil().max(2.3);
    let fewest = (planes + MOST_CHUNK - 1) / MOST_CHUNK;
    let options = (fewest.max(1)..=planes.min(fewest + 2047)).map(|chunks| {
        let chunk = (planes + chunks - 1) / chunks;
        let blocks = (planes + chunk - 1) / chunk * down * across;
        let each = (blocks + card.multiprocessors - 1) / card.multiprocessors;
        let last_wave = if each % resident > 0 {
            turns_at_once(each % resident)
        } else {
            0.0
        };
        // Tiles on the edge take up to twice as long, and the last of them hold up the rest.
        let stragglers = turns_at_once(each.min(resident));
        let waves = (each / resident) as f64 * turns_at_once(resident) + last_wave + stragglers;
        (
            chunk,
            waves * (chunk + shape.warm_up + shape.closing) as f64,
        )
    });
    options
        .min_by(|a, b| a.1.total_cmp(&b.1))
        .unwrap_or((1, 0.0))
}
