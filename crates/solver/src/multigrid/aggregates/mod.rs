//! Coarse levels that follow the matrix and not the grid: algebraic multigrid by plain aggregation.
//!
//! A grid has one coarse node for each box, however many pores or grains pass through that. Here each
//! of them has its own. The host makes the levels, and the devices run the cycle.
//!
//! | File | Job |
//! |---|---|
//! | `tiles` | The boxes within which nodes are aggregated. Pure |
//! | `graph` | The rows of a tile. Pure |
//! | `matching` | Its aggregates. Pure |
//! | `layout` | Where the tiles of a level are. Pure |
//! | `finest` | The tiles of the finest level, from its matrix |
//! | `descent` | Those of each other level, from the aggregates above it |
//! | `sparse` | A matrix on the devices, and its ghosts |
//! | `direct` | The solution on the last level. Pure |
//! | `cycle` | That on all coarse levels |

mod cycle;
mod descent;
mod direct;
mod finest;
mod graph;
mod layout;
mod matching;
mod sparse;
mod tiles;

use anyhow::Result;
use rayon::prelude::*;

use super::level::Level;
use super::machine::Machine;
use super::smoother::{self, Smoothing};
use crate::device::multigrid::Cells;
use descent::Descent;
use direct::Factors;
use finest::Finest;
use layout::{Home, Layout};
use matching::aggregate;
use sparse::{Draft, Rows};

/// A level gets a second pass if it has at most this share of the nodes of the last that does. So the
/// work of all stays in proportion to the grid.
const SHRINKAGE: f64 = 0.4;

/// The coarse levels.
pub struct Aggregates {
    levels: Vec<Aggregated>,
}

struct Aggregated {
    /// From the level above, and back to it.
    restriction: Rows,
    prolongation: Rows,
    /// The right side, the result and a spare, each for all slots.
    vectors: [Vec<Cells>; 3],
    method: Method,
}

enum Method {
    Smoothed(Rows, Smoothing),
    /// The slot and the factors, on the rank that has the level.
    Direct(Option<(usize, Factors)>),
}

impl Aggregates {
    /// From a `finest` level with no links. Collective.
    pub fn new(machine: &mut Machine, finest: &Level) -> Result<Self> {
        let tiles = Finest::new(machine, finest.shape.grid);
        let mut found = tiles.load(machine, finest, aggregate)?;
        let mut above: Box<dyn Layout> = Box::new(tiles);
        let (mut levels, mut repeated) = (vec![], finest.shape.nodes());
        loop {
            let descent = Descent::new(machine.comm, &*above, found);
            let is_repeated = descent.nodes as f64 <= SHRINKAGE * repeated as f64;
            if is_repeated {
                repeated = descent.nodes;
            }
            levels.push(Aggregated::new(machine, &descent, is_repeated)?);
            if descent.is_last() {
                return Ok(Self { levels });
            }
            let Descent { layout, graphs, .. } = descent;
            found = (graphs
                .into_par_iter()
                .map(|(tile, graph)| (tile, aggregate(&graph))))
            .collect();
            above = Box::new(layout);
        }
    }
}

impl Aggregated {
    fn new(machine: &mut Machine, descent: &Descent, is_repeated: bool) -> Result<Self> {
        let rank = machine.comm.rank();
        let homes = (0..machine.partition.slots()).map(|slot| Home { rank, slot });
        let mut rows =
            |draft: &dyn Fn(Home) -> Draft| Rows::new(machine, homes.clone().map(draft).collect());
        let restriction = rows(&|home| descent.restriction(home))?;
        let prolongation = rows(&|home| descent.prolongation(home))?;
        let method = if descent.is_last() {
            let slot = descent.layout.owners()[0].slot;
            Method::Direct(
                descent
                    .graphs
                    .get(&0)
                    .map(|graph| (slot, Factors::of(graph))),
            )
        } else {
            let matrix = rows(&|home| descent.matrix(home))?;
            Method::Smoothed(matrix, smoother::of_aggregates(is_repeated))
        };
        let mut vector = || -> Result<Vec<Cells>> {
            let cells = |home: Home| machine.allocate(home.slot, descent.layout.cells(home).max(1));
            homes.clone().map(cells).collect()
        };
        Ok(Self {
            restriction,
            prolongation,
            vectors: [vector()?, vector()?, vector()?],
            method,
        })
    }
}
