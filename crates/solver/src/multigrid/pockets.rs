//! *Pockets*: regions that tiny weights all but close off.
//!
//! A pocket has next to no residual, whatever its level. Only aggregates give it a node of its own, so
//! with other levels the solve would meet its tolerance before it had corrected one.

use anyhow::Result;
use gridloom_stencil::ir::Solve;

use super::hierarchy::Hierarchy;
use super::level::CYCLE;
use super::machine::Machine;
use super::medium;
use super::survey::{MOST_NEGATIVE, Remedy};
use super::terms::Diagonals;
use crate::device::multigrid::{Kind, Task};

/// A weight is tiny below so many times the tolerance, as a share of its own row or of the mean row.
const TINY: f64 = 100.0;
/// That share stays in this range. So jumps of 1000 to 1 are never tiny.
pub const SHARES: (f64, f64) = (1e-6, 1e-4);
/// A mass of so many times that share shows the error of its own row.
const SHOWN: f64 = 10.0;
/// The least part of an axis's strength that is to be left without the diagonals.
const FAIR: f64 = 0.25;
/// A random walk takes more than so many steps to leave a pocket,
const LEAST_WALK: f64 = 1e6;
/// and more than so many times those in a uniform medium, since grains hold it up too.
const IN_GRAINS: f64 = 30.0;

/// That below which a weight is tiny.
pub fn tiny_share(solve: &Solve) -> f64 {
    (TINY * solve.tolerance).clamp(SHARES.0, SHARES.1)
}

impl Hierarchy {
    /// Whether a mass shows the error of every node, as in most implicit steps. A flux such as `dxb(u * p)` adds to
    /// the masses of the rows, but leaves the shift as the sum of each column. Collective.
    pub fn is_held(&self, machine: &mut Machine, solve: &Solve) -> Result<bool> {
        let (finest, least) = (&self.levels[0], SHOWN * tiny_share(solve));
        let mut is_held = |by_columns| -> Result<bool> {
            Ok(
                finest.sums(machine, Kind::Survey, [least, 0.0, by_columns])?[0]
                    == self.nature.live,
            )
        };
        let may_be_flux = solve.operator.is_star && !finest.form.is_symmetric;
        Ok(finest.form.has_mass && (is_held(0.0)? || (may_be_flux && is_held(1.0)?)))
    }

    /// Whether it has tiny weights, a row that no mass holds, and no mass below 0. Collective.
    pub fn may_have_pockets(&self, machine: &mut Machine, solve: &Solve) -> Result<bool> {
        let (finest, share) = (&self.levels[0], tiny_share(solve));
        if self.is_held(machine, solve)? || self.nature.has_negative_mass {
            return Ok(false);
        }
        // A fast flow has tiny weights in every row, and lumped diagonals may cancel to some.
        let is_plain = self.nature.is_balanced && solve.operator.is_star;
        Ok(
            (is_plain && medium::has_tiny_weights(machine, finest, self.strengths, share)?)
                || medium::has_tiny_rows(machine, finest, self.strengths, share)?,
        )
    }

    /// Takes aggregates if they suit the stencil or find a pocket, and says so. Otherwise the coarse
    /// levels must be made again. Collective.
    pub fn aggregate_for_pockets(&mut self, machine: &mut Machine, solve: &Solve) -> Result<bool> {
        let (is_star, does_suit) = (solve.operator.is_star, self.nature.suits_aggregates);
        let has_axes = is_star || self.drop_diagonals(machine, solve)?;
        if does_suit || (has_axes && self.can_be_searched(machine)?) {
            self.aggregate(machine)?;
            if does_suit || self.finds_pocket(machine)? {
                self.nature.has_pockets = true;
                return Ok(true);
            }
            self.keep_aggregates();
            // Barriers that close nothing off are no worse for links than obstacles are.
            if self.remedy == Remedy::None {
                self.remedy = Remedy::PrunedLinks;
            }
        }
        if !is_star {
            self.reload(machine, solve, Diagonals::Lumped)?;
        }
        Ok(false)
    }

    /// Whether the finest weights are nearly those of a random walk that can leave, and make up a fair part of
    /// the stencil along each axis.
    fn can_be_searched(&self, machine: &mut Machine) -> Result<bool> {
        let finest = &self.levels[0];
        let [_, _, negative, _] = finest.sums(machine, Kind::Survey, [0.0, 1.0, 0.0])?;
        let [own @ .., _] = finest.sums(machine, Kind::Strengths, [0.0; 3])?;
        let is_fair = (0..3).all(|axis| own[axis] >= FAIR * self.strengths[axis]);
        let is_slight = negative <= MOST_NEGATIVE * own.iter().sum::<f64>();
        let is_walk = negative == 0.0 || (self.nature.has_mirror && is_slight);
        Ok(is_fair && is_walk && !self.nature.is_central && !self.nature.is_singular)
    }

    /// The cycle is run on a right side that is each row's diagonal. That gives about the steps that a random
    /// walk from a node takes to leave, which bound its error over the scaled residual.
    fn finds_pocket(&mut self, machine: &mut Machine) -> Result<bool> {
        let size = self.levels[0].shape.grid.size;
        let usual: f64 = size.iter().map(|&nodes| f64::from(nodes).powi(2)).sum();
        let most = LEAST_WALK.max(IN_GRAINS * usual);
        let [rhs, result, spare] = CYCLE;
        self.levels[0].each(machine, Kind::Diagonal, |part, task| Task {
            out: part.array(rhs),
            ..task
        })?;
        self.cycle(machine, CYCLE, false)?;
        self.levels[0].each(machine, Kind::Noise, |part, task| Task {
            sums: 2,
            numbers: [0.0, most, 0.0],
            x: part.array(result),
            out: part.array(spare),
            ..task
        })?;
        Ok(machine.values()?[0] > 0.0)
    }
}
