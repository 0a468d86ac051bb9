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
//! | `sparse` | A matrix on the devices, and `mailbox` the values that those send each other |
//! | `direct` | The solution on the last level. Pure |
//! | `cycle` | That on all coarse levels |

mod cycle;
mod descent;
mod direct;
mod finest;
mod graph;
mod layout;
mod mailbox;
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
use sparse::Rows;

/// A level gets a second pass if it has at most this share of the nodes of the last that does. So the
/// work of all stays in proportion to the grid.
const SHRINKAGE: f64 = 0.4;
/// The time of a small level is that of its launches, so it must have shrunk further.
const SMALL_SHRINKAGE: f64 = 0.1;
/// It is small below both so many nodes, and this share of the finest's.
const SMALL: (f64, f64) = (30_000.0, 0.01);

/// The coarse levels.
pub struct Aggregates {
    levels: Vec<Aggregated>,
}

struct Aggregated {
    /// The children of each node.
    families: Rows,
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
    pub fn new(machine: &mut Machine, finest: &Level, is_skewed: bool) -> Result<Self> {
        let tiles = Finest::new(machine, finest.shape.grid)?;
        let mut found = tiles.load(machine, finest, aggregate)?;
        let mut above: Box<dyn Layout> = Box::new(tiles);
        let (mut levels, mut repeated) = (vec![], finest.shape.nodes() as f64);
        let small = SMALL.0.min(SMALL.1 * repeated);
        let rank = machine.comm.rank();
        let homes = Vec::from_iter((0..machine.partition.slots()).map(|slot| Home { rank, slot }));
        loop {
            let mut descent = Descent::new(machine.comm, &*above, found);
            if descent.is_last() {
                let slot = descent.layout.owners()[0].slot;
                let own = (descent.graphs.get(&0)).map(|graph| (slot, Factors::of(graph)));
                levels.push(Aggregated::new(
                    machine,
                    &homes,
                    &descent,
                    Method::Direct(own),
                )?);
                return Ok(Self { levels });
            }
            let nodes = descent.nodes as f64;
            let share = if nodes < small {
                SMALL_SHRINKAGE
            } else {
                SHRINKAGE
            };
            let is_repeated = nodes <= share * repeated;
            if is_repeated {
                repeated = nodes;
            }
            found = (descent
                .graphs
                .par_iter()
                .map(|(&tile, graph)| (tile, aggregate(graph))))
            .collect();
            let matrix = Rows::new(
                machine,
                homes
                    .iter()
                    .map(|&home| descent.take_matrix(home))
                    .collect(),
            )?;
            let method = Method::Smoothed(matrix, smoother::of_aggregates(is_repeated, is_skewed));
            levels.push(Aggregated::new(machine, &homes, &descent, method)?);
            above = Box::new(descent.layout);
        }
    }
}

impl Aggregated {
    fn new(
        machine: &mut Machine,
        homes: &[Home],
        descent: &Descent,
        method: Method,
    ) -> Result<Self> {
        let families = Rows::new(
            machine,
            homes.iter().map(|&home| descent.families(home)).collect(),
        )?;
        let mut vector = || -> Result<Vec<Cells>> {
            let cells =
                |&home: &Home| machine.allocate(home.slot, descent.layout.cells(home).max(1));
            homes.iter().map(cells).collect()
        };
        Ok(Self {
            families,
            vectors: [vector()?, vector()?, vector()?],
            method,
        })
    }
}
