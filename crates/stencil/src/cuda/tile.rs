//! The choices that shape a kernel. None of them changes a result.

use serde::{Deserialize, Serialize};

use crate::region::Region;

/// With up to 32 cells of each plane, a thread then has no more terms than an l2 norm's bins hold.
pub const MOST_CHUNK: i64 = 1 << 15;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tile {
    /// Whether the kernel is that of `fused.cu`, as it must be for several stages.
    pub fused: bool,
    /// Whether a fused kernel computes once what a stage needs at several offsets.
    pub shares: bool,
    /// A thread's cells in a row: a power of two, of at most 32 bytes.
    pub cells: i64,
    /// A thread's rows. Always 1 in a single-stage kernel.
    pub rows: i64,
    /// A block's threads along a row. Always 32 in a fused kernel.
    pub width: i64,
    /// A block's threads across the rows.
    pub warps: i64,
    /// How often the walk through the planes is unrolled.
    pub turns: i64,
    /// How many planes early a fused kernel loads its inputs into registers.
    pub ahead: i64,
    /// How many planes before that it asks for them in the L2 cache. 0 is never.
    pub far: i64,
    /// How many blocks must fit on a multiprocessor, which bounds the registers.
    pub resident: i64,
    /// Whether a fused kernel takes a 2-D grid as one plane, and holds its whole tile at once. That
    /// keeps a card busy on a grid too small to stream through.
    pub flat: bool,
    /// Whether a launch goes through all planes of one band of rows before the next band.
    pub banded: bool,
    /// The planes that a block stores. 0 leaves it to the launch.
    pub chunk: i64,
}

impl Tile {
    /// A fused kernel of one warp, with nothing that makes it faster.
    pub(super) const PLAIN: Self = Self {
        fused: true,
        shares: false,
        cells: 1,
        rows: 1,
        width: 32,
        warps: 1,
        turns: 1,
        ahead: 0,
        far: 0,
        resident: 1,
        flat: false,
        banded: false,
        chunk: 0,
    };

    /// Values on the storage axes, on the kernel's.
    pub fn view(&self, [plane, row, column]: [i64; 3]) -> [i64; 3] {
        if self.flat {
            [row, plane, column]
        } else {
            [plane, row, column]
        }
    }

    /// Applies overrides such as `cells=4,ahead=2`, for tuning by hand.
    pub fn with(mut self, overrides: &str) -> Result<Self, String> {
        for setting in overrides.split(',').filter(|setting| !setting.is_empty()) {
            let (name, value) = setting.split_once('=').unwrap_or((setting, ""));
            let switch = match name {
                "flat" => Some(&mut self.flat),
                "banded" => Some(&mut self.banded),
                "shares" => Some(&mut self.shares),
                _ => None,
            };
            if let (Some(switch), "0" | "1") = (switch, value) {
                *switch = value == "1";
                continue;
            }
            let (choice, allowed): (_, &dyn Fn(i64) -> bool) = match name {
                "cells" => (&mut self.cells, &|n| [1, 2, 4, 8].contains(&n)),
                "lanes" => (&mut self.width, &|n| (8..=1024).contains(&n)),
                "rows" => (&mut self.rows, &|n| (1..=16).contains(&n)),
                "warps" => (&mut self.warps, &|n| (1..=64).contains(&n)),
                "turns" => (&mut self.turns, &|n| (1..=16).contains(&n)),
                "resident" => (&mut self.resident, &|n| (1..=32).contains(&n)),
                "ahead" => (&mut self.ahead, &|n| (0..=16).contains(&n)),
                "far" => (&mut self.far, &|n| (0..=64).contains(&n)),
                "chunk" => (&mut self.chunk, &|n| (0..=MOST_CHUNK).contains(&n)),
                _ => {
                    return Err(format!(
                        "`{name}` is not cells, rows, lanes, warps, turns, ahead, far, resident, flat, banded, shares or chunk"
                    ));
                }
            };
            *choice = value
                .parse()
                .ok()
                .filter(|&n| allowed(n))
                .ok_or(format!("`{setting}` is out of range"))?;
        }
        Ok(self)
    }
}

/// What a launch must know of a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    pub tile: Tile,
    /// The rows and the columns that a block stores.
    pub stored: [i64; 2],
    /// The planes that a block walks beyond those that it stores.
    pub warm_up: i64,
    /// What it takes a block to hand in its sums, as so many planes more.
    pub closing: i64,
    pub shared_bytes: usize,
}

impl Shape {
    /// The tiles across the rows and the columns of a region, given in the kernel's coordinates.
    pub fn tiles(&self, region: &Region) -> [i64; 2] {
        let first_column = region.lo[2] & -self.tile.cells;
        let spans = [region.size()[1], region.hi[2] - first_column];
        [0, 1].map(|axis| (spans[axis] + self.stored[axis] - 1) / self.stored[axis])
    }
}
