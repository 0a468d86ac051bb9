//! Who aggregates each tile of a level, and where its nodes lie in the vectors. Every rank knows that
//! of all tiles.

use serde::{Deserialize, Serialize};

use super::tiles::Id;

/// A device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Home {
    pub rank: usize,
    pub slot: usize,
}

/// A cell of a vector.
#[derive(Clone, Copy)]
pub struct Place {
    pub home: Home,
    pub cell: usize,
}

impl Place {
    pub fn after(self, cells: usize) -> Self {
        Self {
            cell: self.cell + cells,
            ..self
        }
    }
}

/// Nodes that follow one another both in their tile and in the vectors.
pub struct Run {
    pub nodes: std::ops::Range<usize>,
    pub first: Place,
}

pub trait Layout: Sync {
    /// For each tile.
    fn owners(&self) -> &[Home];

    /// Those that hold all nodes of a tile.
    fn runs(&self, tile: usize) -> Vec<Run>;
}

/// That of a coarse level. Each tile takes the parents from some tiles of the level above, in their
/// order, and stays with the owner of the first.
pub struct Coarse {
    /// How many.
    joined: usize,
    /// For each tile above, the index of its first parent, and how many it has.
    pub parents: Vec<std::ops::Range<usize>>,
    owners: Vec<Home>,
    /// For each tile, the cell of its first node.
    cells: Vec<usize>,
}

impl Coarse {
    /// Given the owners of the tiles above, and the `counts` of their parents.
    pub fn new(above: &[Home], counts: &[usize], joined: usize) -> Self {
        let owners = Vec::from_iter(above.iter().step_by(joined).copied());
        let (mut parents, mut cells) = (vec![], vec![]);
        let mut used = std::collections::BTreeMap::new();
        for (counts, home) in counts.chunks(joined).zip(&owners) {
            let mut nodes = 0;
            for count in counts {
                parents.push(nodes..nodes + count);
                nodes += count;
            }
            let used = used.entry(home).or_insert(0);
            cells.push(*used);
            *used += nodes;
        }
        Self {
            joined,
            parents,
            owners,
            cells,
        }
    }

    /// The tiles above whose parents a tile has.
    pub fn above(&self, tile: usize) -> std::ops::Range<usize> {
        tile * self.joined..self.parents.len().min((tile + 1) * self.joined)
    }

    pub fn nodes(&self, tile: usize) -> usize {
        self.parents[self.above(tile).end - 1].end
    }

    /// That of a parent that a tile above has found.
    pub fn id(&self, above: usize, parent: u32) -> Id {
        Id {
            tile: (above / self.joined) as u32,
            index: self.parents[above].start as u32 + parent,
        }
    }

    pub fn place(&self, id: Id) -> Place {
        Place {
            home: self.owners[id.tile as usize],
            cell: self.cells[id.tile as usize] + id.index as usize,
        }
    }

    /// Those of a device's vectors.
    pub fn cells(&self, home: Home) -> usize {
        self.tiles_of(home).map(|tile| self.nodes(tile)).sum()
    }

    /// In the order of their cells.
    pub fn tiles_of(&self, home: Home) -> impl Iterator<Item = usize> {
        (0..self.owners.len()).filter(move |&tile| self.owners[tile] == home)
    }
}

impl Layout for Coarse {
    fn owners(&self) -> &[Home] {
        &self.owners
    }

    fn runs(&self, tile: usize) -> Vec<Run> {
        let (home, cell) = (self.owners[tile], self.cells[tile]);
        vec![Run {
            nodes: 0..self.nodes(tile),
            first: Place { home, cell },
        }]
    }
}
