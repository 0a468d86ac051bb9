//! How far a matrix is from symmetric. The *skew* of a face is the difference between its two weights
//! over their sum, which in a flow is about half the Péclet number of a cell.

use anyhow::Result;

use super::level::Level;
use super::machine::Machine;
use crate::device::multigrid::Kind;

/// Weights that differ by no more than this do so by their roundings.
const NONE: f64 = 1e-6;
/// Symmetric links can stand for a matrix with this much along the whole of the longest axis,
const SLIGHT: f64 = 2.0;
/// and this much at one face, beyond which a hundred of Chebyshev's steps would diverge.
const MOST_SLIGHT: f64 = 0.01;
/// Weights that differ by more than this carry more than they spread.
const CARRIED: f64 = 0.5;

/// In rising order.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Skew {
    /// Apart from nodes of a given value.
    None,
    Slight,
    /// More, at no more nodes than lie on mirrors.
    AtMirrors,
    Flow,
    /// Past [`CARRIED`].
    FastFlow,
}

impl Skew {
    /// Collective.
    pub fn of(machine: &mut Machine, finest: &Level) -> Result<Self> {
        let mut nodes_past = |skew: f64| -> Result<f64> {
            Ok(finest.sums(machine, Kind::Strengths, [0.0, 0.0, skew])?[3])
        };
        if finest.form.is_symmetric || nodes_past(NONE)? == 0.0 {
            return Ok(Self::None);
        }
        let longest = finest.shape.longest();
        let on_mirrors = finest.shape.nodes_on_mirrors() as f64;
        Ok(match nodes_past((SLIGHT / longest).min(MOST_SLIGHT))? {
            0.0 => Self::Slight,
            nodes if nodes <= on_mirrors => Self::AtMirrors,
            _ if nodes_past(CARRIED)? <= on_mirrors => Self::Flow,
            _ => Self::FastFlow,
        })
    }
}
