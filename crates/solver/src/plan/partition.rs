//! The cut of a grid into blocks, and of the blocks among ranks.

use anyhow::Result;
use gridloom_stencil::program::{OCTET, has_octets};
use gridloom_stencil::region::{Region, storage_axes};
use serde::{Deserialize, Serialize};

use crate::problem::Grid;
use gridloom_formats::refuse;

/// A block's place along each axis.
pub type BlockId = [usize; 3];

/// A Cartesian split among ranks, with each rank's box cut again along one axis for its devices.
/// Cuts are computed when asked for, so its size does not depend on the number of ranks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Partition {
    pub size: [i64; 3],
    pub ranks: [usize; 3],
    pub device_axis: usize,
    /// The part of a rank's box that lies before each device's, and then 1.
    bounds: Vec<f64>,
}

impl Partition {
    /// `shares` has a positive weight for each device of a rank.
    pub fn new(size: [i64; 3], ranks: [usize; 3], shares: &[f64]) -> Result<Self> {
        let thinnest = |axis: usize| size[axis] as usize / ranks[axis];
        // The slowest axis has the cheapest faces, unless it is too short to be cut by the shares.
        let fits = |devices_wide: usize| {
            (0..3).find(|&axis| thinnest(axis) >= devices_wide * shares.len())
        };
        let Some(device_axis) = fits(8).or_else(|| fits(1)) else {
            refuse!(
                "a rank's share of the grid is too small for {} devices; use fewer devices or ranks",
                shares.len()
            );
        };
        let total: f64 = shares.iter().sum();
        let mut bounds: Vec<f64> = (0..shares.len())
            .map(|slot| shares[..slot].iter().sum::<f64>() / total)
            .collect();
        bounds.push(1.0);
        Ok(Self {
            size,
            ranks,
            device_axis,
            bounds,
        })
    }

    /// The devices of each rank.
    pub fn slots(&self) -> usize {
        self.bounds.len() - 1
    }

    fn slots_along(&self, axis: usize) -> usize {
        if axis == self.device_axis {
            self.slots()
        } else {
            1
        }
    }

    pub fn blocks_along(&self, axis: usize) -> usize {
        self.ranks[axis] * self.slots_along(axis)
    }

    /// The first node of the block at `place` along an axis. 10 nodes on 4 ranks give 0, 2, 5, 7, 10.
    pub fn cut(&self, axis: usize, place: usize) -> i64 {
        let slots = self.slots_along(axis);
        let (rank, slot) = (place / slots, (place % slots) as i64);
        let (size, ranks) = (self.size[axis], self.ranks[axis]);
        let in_octets = axis == 2 && has_octets(size) && self.has_room_for_octets();
        let unit = if in_octets { OCTET } else { 1 };
        let start = |rank: usize| (i128::from(size / unit) * rank as i128 / ranks as i128) as i64;
        if rank == ranks {
            return size;
        }
        // Every device keeps at least one node, however small its share.
        let spare = start(rank + 1) - start(rank) - slots as i64;
        unit * (start(rank) + slot + (spare as f64 * self.bounds[slot as usize]).round() as i64)
    }

    /// Whether each block can have at least [`OCTET`] nodes of a row.
    pub fn has_room_for_octets(&self) -> bool {
        self.size[2] / OCTET >= self.blocks_along(2) as i64
    }

    pub fn region(&self, block: BlockId) -> Region {
        Region {
            lo: [0, 1, 2].map(|axis| self.cut(axis, block[axis])),
            hi: [0, 1, 2].map(|axis| self.cut(axis, block[axis] + 1)),
        }
    }

    pub fn block(&self, rank: usize, slot: usize) -> BlockId {
        let mut block = [
            rank / self.ranks[2] / self.ranks[1],
            rank / self.ranks[2] % self.ranks[1],
            rank % self.ranks[2],
        ];
        block[self.device_axis] = block[self.device_axis] * self.slots() + slot;
        block
    }

    /// The inverse of [`Self::block`].
    pub fn owner(&self, block: BlockId) -> (usize, usize) {
        let rank = (0..3).fold(0, |rank, axis| {
            rank * self.ranks[axis] + block[axis] / self.slots_along(axis)
        });
        (rank, block[self.device_axis] % self.slots())
    }

    /// The blocks that hold nodes of `region`, each with its part of it.
    pub fn overlapping(&self, region: Region) -> impl Iterator<Item = (BlockId, Region)> {
        let region = region.intersect(&Region::of_size(self.size));
        let places = |nodes: [i64; 3], past: i64| {
            [0, 1, 2].map(|axis| self.place_of(axis, nodes[axis] - past) as i64 + past)
        };
        let blocks = if region.is_empty() {
            Region::of_size([0; 3])
        } else {
            Region {
                lo: places(region.lo, 0),
                hi: places(region.hi, 1),
            }
        };
        blocks.nodes().map(move |block| {
            let block = block.map(|place| place as usize);
            (block, self.region(block).intersect(&region))
        })
    }

    fn place_of(&self, axis: usize, node: i64) -> usize {
        let (mut first, mut past) = (0, self.blocks_along(axis));
        while past - first > 1 {
            let middle = first.midpoint(past);
            if self.cut(axis, middle) <= node {
                first = middle
            } else {
                past = middle
            }
        }
        first
    }

    /// The size of the largest block.
    pub fn largest(&self) -> [i64; 3] {
        [0, 1, 2].map(|axis| self.widths(axis).max().unwrap_or(1))
    }

    pub fn widths(&self, axis: usize) -> impl Iterator<Item = i64> {
        (0..self.blocks_along(axis))
            .map(move |place| self.cut(axis, place + 1) - self.cut(axis, place))
    }
}

/// Checks a split that the user gave along x, y and z.
pub fn given_split(grid: &Grid, ranks: usize, given: &[usize]) -> Result<[usize; 3]> {
    let written = given
        .iter()
        .map(usize::to_string)
        .collect::<Vec<_>>()
        .join("x");
    if given.len() != grid.dimensions {
        refuse!(
            "--split {written} needs a count for each axis of the grid: it gives {}, and the grid has {}",
            given.len(),
            grid.dimensions
        );
    }
    let product = given
        .iter()
        .fold(1usize, |product, &count| product.saturating_mul(count));
    if product != ranks {
        refuse!("--split {written} needs {product} ranks, but there are {ranks}");
    }
    let mut split = [1; 3];
    for (&axis, &count) in storage_axes(grid.dimensions).iter().zip(given) {
        if count as i64 > grid.size[axis] {
            refuse!(
                "--split {written} puts {count} ranks along {}, which has only {} nodes",
                grid.axis_name(axis),
                grid.size[axis]
            );
        }
        split[axis] = count;
    }
    Ok(split)
}

/// The split at which a rank has the least to compute and to send, for a stencil of `radius`.
pub fn best_split(size: [i64; 3], ranks: usize, radius: [i64; 3]) -> Result<[usize; 3]> {
    let effort = |split| effort(size, split, radius);
    match splits(size, ranks).min_by(|&a, &b| effort(a).total_cmp(&effort(b))) {
        Some(split) => Ok(split),
        None => refuse!("the grid is too small to be split among {ranks} ranks; use fewer"),
    }
}

/// Those that leave every rank a node.
pub fn splits(size: [i64; 3], ranks: usize) -> impl Iterator<Item = [usize; 3]> {
    let divisors = |n: usize| (1..=n).rev().filter(move |&d| n.is_multiple_of(d));
    let splits =
        divisors(ranks).flat_map(move |a| divisors(ranks / a).map(move |b| [a, b, ranks / a / b]));
    splits.filter(move |split| (0..3).all(|axis| split[axis] as i64 <= size[axis]))
}

/// What a step costs a rank, in cell updates, where no link holds it back.
pub fn effort(size: [i64; 3], split: [usize; 3], radius: [i64; 3]) -> f64 {
    /// What a message costs before its first byte, and what a halo cell costs.
    const MESSAGE: f64 = 20_000.0;
    /// Faces across the contiguous axis are gathered cell by cell.
    const HALO_CELL: [f64; 3] = [20.0, 21.0, 40.0];

    let block = [0, 1, 2].map(|axis| (size[axis] as f64 / split[axis] as f64).ceil());
    let cells: f64 = block.iter().product();
    let faces = (0..3).filter(|&axis| radius[axis] > 0).map(|axis| {
        let neighbours = (split[axis] - 1).min(2) as f64;
        neighbours * (MESSAGE + HALO_CELL[axis] * radius[axis] as f64 * cells / block[axis])
    });
    cells + faces.sum::<f64>()
}
