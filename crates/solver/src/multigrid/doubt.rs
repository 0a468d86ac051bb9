//! Which stencils can have a small residual and yet a large error.

use anyhow::Result;
use gridloom_stencil::ir::Solve;

use super::hierarchy::Hierarchy;
use super::machine::Machine;
use super::medium;
use super::pockets::{SHARES, tiny_share};
use super::second_guess::nearness;

/// A mass is weak if the weights between nodes add up to so many times those of the masses and walls.
const WEAK: f64 = 1e6;
/// Weights that are so many times larger than tiny ones can still hide a region from a flow or diagonals.
const NEARLY: f64 = 10.0;

/// The grounds for it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Doubt {
    pub has_tiny_weights: bool,
    /// Against it, a region hardly acts on its surroundings.
    pub has_flow: bool,
    /// That can cancel what the walls do.
    pub has_negative_mass: bool,
    pub has_weak_mass: bool,
    /// With one of those, whether some weights are 0, so that they may close a region off for good.
    pub has_zeros: bool,
}

impl Doubt {
    /// The finest level must have no links. Collective.
    pub fn of(machine: &mut Machine, hierarchy: &Hierarchy, solve: &Solve) -> Result<Self> {
        // So loose a tolerance asks for no digit of the field.
        if !solve.confirms || nearness(solve.tolerance) >= 1.0 {
            return Ok(Self::default());
        }
        let (finest, nature) = (&hierarchy.levels[0], &hierarchy.nature);
        // The search for pockets has seen any layers in that, and Poisson's equation is to pay for nothing.
        let is_plain = nature.is_uniform && nature.is_balanced && solve.operator.is_star;
        let mut doubt = Self {
            has_tiny_weights: nature.has_pockets,
            has_flow: nature.is_skewed,
            has_negative_mass: nature.has_negative_mass,
            has_weak_mass: nature.slack > WEAK,
            has_zeros: false,
        };
        if (is_plain && !doubt.is_any()) || hierarchy.is_held(machine, solve)? {
            return Ok(Self::default());
        }
        if !is_plain && !nature.has_pockets {
            let (strengths, share) = (
                hierarchy.strengths,
                (NEARLY * tiny_share(solve)).min(SHARES.1),
            );
            doubt.has_tiny_weights = medium::has_tiny_rows(machine, finest, strengths, share)?
                || medium::has_tiny_weights(machine, finest, strengths, share)?;
        }
        doubt.has_zeros =
            doubt.is_any() && nature.has_obstacles && medium::has_zeros(machine, finest)?;
        Ok(doubt)
    }

    pub fn is_any(self) -> bool {
        self != Self::default()
    }
}
