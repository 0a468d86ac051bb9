//! Boxes of the finest grid that depend on its size alone. One thread aggregates each, so no split
//! changes what it finds.

use gridloom_stencil::region::{Node, Region};
use serde::{Deserialize, Serialize};

/// The graph of a tile stays in a core's cache.
const MOST_NODES: i64 = 1 << 15;

/// A node of a level.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Id {
    pub tile: u32,
    pub index: u32,
}

/// Each bit of a tile's number tells its side of one cut, and the highest that of the first. So 2, 4 or
/// 8 tiles from a multiple of that many make a box too.
pub struct Tiles {
    size: [i64; 3],
    /// The axis of each cut.
    cuts: Vec<usize>,
    counts: [i64; 3],
}

impl Tiles {
    pub fn new(size: [i64; 3]) -> Self {
        let (mut cuts, mut counts) = (vec![], [1; 3]);
        while size.iter().product::<i64>() > MOST_NODES << cuts.len() {
            let longest = [2, 1, 0]
                .into_iter()
                .max_by_key(|&axis| size[axis] / counts[axis]);
            let axis = longest.expect("there are three");
            counts[axis] *= 2;
            cuts.push(axis);
        }
        Self { size, cuts, counts }
    }

    pub fn count(&self) -> usize {
        1 << self.cuts.len()
    }

    pub fn region(&self, tile: usize) -> Region {
        let mut place = [0; 3];
        for (&axis, bit) in self.cuts.iter().zip((0..self.cuts.len()).rev()) {
            place[axis] = 2 * place[axis] + (tile >> bit & 1) as i64;
        }
        self.region_at(place)
    }

    fn region_at(&self, place: [i64; 3]) -> Region {
        let corner = |past: i64| {
            [0, 1, 2].map(|axis| {
                let count = self.counts[axis];
                (self.size[axis] * (place[axis] + past) + count - 1) >> count.ilog2()
            })
        };
        Region {
            lo: corner(0),
            hi: corner(1),
        }
    }

    pub fn id(&self, node: Node) -> Id {
        let place = [0, 1, 2].map(|axis| node[axis] * self.counts[axis] / self.size[axis]);
        let (mut tile, mut left) = (0, place);
        for (bit, &axis) in self.cuts.iter().rev().enumerate() {
            tile |= (left[axis] as u32 & 1) << bit;
            left[axis] /= 2;
        }
        let index = self.region_at(place).position(node) as u32;
        Id { tile, index }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_node_is_in_the_tile_that_its_id_names() {
        for size in [[1, 1, 1], [1, 1, 70_001], [613, 1, 307], [53, 101, 47]] {
            let (tiles, mut nodes) = (Tiles::new(size), 0);
            for tile in 0..tiles.count() {
                for (index, node) in tiles.region(tile).nodes().enumerate() {
                    let (tile, index) = (tile as u32, index as u32);
                    assert_eq!(tiles.id(node), Id { tile, index });
                    nodes += 1;
                }
            }
            assert_eq!(nodes, size.iter().product::<i64>());
        }
    }
}
