//! What a plan depends on besides the problem.

use gridloom_stencil::cuda::Tile;
use gridloom_stencil::cuda::model::Card;
use gridloom_stencil::program::{Program, Sweep};
use gridloom_stencil::region::Reach;

use super::Links;

#[derive(Clone, Debug)]
pub struct Choices {
    pub ranks: usize,
    /// Where those ranks start among the ranks of the job.
    pub first_rank: usize,
    /// Ranks along x, y and z, if the user chose.
    pub split: Option<Vec<usize>>,
    pub fuse: Option<usize>,
    /// A weight for each device of a rank.
    pub shares: Vec<f64>,
    pub target: Target,
    pub coupled: bool,
    /// Whether halos travel while the interior is computed.
    pub overlap: bool,
    /// For the twin that checks a run, that run's halo. A twin has room for every cell of it, and
    /// makes its copies as they are written.
    pub twin_halo: Option<Reach>,
    /// Between the GPUs of different ranks, once they have been tried.
    pub links: Option<Links>,
}

/// The kind of device that sets the pace, with its model.
#[derive(Clone, Debug)]
pub enum Target {
    Cpu {
        /// The depth at which a block of this size should run fastest.
        best_depth: fn(&Program, [i64; 3]) -> usize,
        /// The lengths of the passes in which a run of a step's stages should be fastest on it.
        best_cut: fn(&Program, Sweep, [i64; 3]) -> Vec<usize>,
    },
    /// Any rank has a GPU.
    Gpu { card: Card, tiles: TileSettings },
}

/// Changes to the model's tiles, such as `cells=2,ahead=3`. Empty text changes nothing.
#[derive(Clone, Debug, Default)]
pub struct TileSettings {
    pub single: String,
    pub fused: String,
}

impl TileSettings {
    pub fn of(&self, tile: Tile) -> &str {
        if tile.fused {
            &self.fused
        } else {
            &self.single
        }
    }

    /// The name by which a user gives them.
    pub fn name(tile: Tile) -> &'static str {
        match tile.fused {
            false => "GRIDLOOM_SINGLE_TILE",
            true => "GRIDLOOM_FUSED_TILE",
        }
    }
}
