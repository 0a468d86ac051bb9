//! Whether a field has *run away*, as the level of a closed region does if its sources do not balance.
//!
//! Beside such a level any move looks small, and any residual like a floor. Walls with large values can even hide those
//! sources from the tolerance. But the stencil does no work on that level. So with `A p = b - r`, the product of `p`
//! with `b` is mostly that with `r`, where for a solution it is that with `A p`.

use anyhow::Result;
use gridloom_stencil::ir::Term;

use super::level::{CYCLE, Name};
use super::solver::Solved;
use super::system::{RESIDUAL, System};
use crate::device::multigrid::Kind;

/// For a definite stencil, this much of `p r` over `p A p` takes an error of that share of the field's energy norm.
const MOST_SHARE: f64 = 0.5;
/// A residual that meets the tolerance is suspect only if its cosine with the field is over this.
const ALIGNED: f64 = 0.03;
/// A flow does little work too. So the field must also be so many times larger than diffusion alone could make it.
const SWOLLEN: f64 = 10.0;
/// And so many times larger than its guess, where that is noted,
const GROWN: f64 = 2.0;
/// unless the level leaves so large a residual that it may hide the error of other regions.
const HIDING: f64 = 0.1;
/// Where it takes the values in obstacles to explain the field, a solution leaves far less than this share.
const MOST_IF_DRIVEN: f64 = 1e-3;

const RIGHT_SIDE: Name = CYCLE[2];

impl System<'_, '_> {
    /// Without symmetry, or with a factor of the columns, the residual of a closed region need not add up to 0. So a
    /// level that the guess has put there could pass for one that has run away. Only the first call notes anything.
    /// Collective, and it overwrites the result of the cycle.
    pub fn note_guess(&mut self) -> Result<()> {
        let nature = self.hierarchy.nature;
        let may_mislead = !self.is_symmetric() || nature.scales_columns;
        let is_first = self.iterations == 0 && self.guess.is_none();
        // What an earlier attempt has left may have run away already.
        self.guess.get_or_insert(0.0);
        if is_first && nature.has_obstacles && may_mislead {
            self.guess = Some(self.measure_unknown(CYCLE[1])?[0] * self.unit());
        }
        Ok(())
    }

    /// After a solve has ended well, with its last residual. Collective, and it overwrites the vectors of the cycle
    /// and the auxiliary field.
    pub fn has_run_away(&mut self, solved: &Solved) -> Result<bool> {
        let nature = self.hierarchy.nature;
        let is_plain = nature.is_uniform && self.is_symmetric() && !nature.has_negative_mass;
        let may_have = match solved.is_at_floor {
            true => nature.has_obstacles || !is_plain,
            // Any more is the end of a field that underflows.
            false => nature.has_obstacles && solved.residual <= self.solve.tolerance,
        };
        let Some(target) = self.last_target.filter(|_| may_have) else {
            return Ok(false);
        };
        let [size, with_residual] = self.measure_unknown(RESIDUAL)?;
        let guess = self.guess.filter(|_| solved.residual < HIDING);
        let of_guess = guess.unwrap_or(0.0) / self.unit();
        let of_diffusion = SWOLLEN * self.longest().powi(2) * target.right.scaled;
        if size <= of_diffusion.max(GROWN * of_guess) {
            return Ok(false);
        }
        let most = size * self.norms_of(RESIDUAL)?.plain;
        if !solved.is_at_floor && with_residual.abs() <= ALIGNED * most {
            return Ok(false);
        }
        // The residual's own roundings could hide so much.
        let unmet = with_residual.abs() + f64::from(f32::EPSILON) * most;
        let is_idle = |system: &mut Self, share: f64| -> Result<bool> {
            let [_, with_right_side] = system.measure_unknown(RIGHT_SIDE)?;
            Ok(unmet > share * (with_right_side - with_residual).abs())
        };
        self.machine.give(Term::RightSide)?;
        let vectors = [None, None, None, None, Some(RIGHT_SIDE)];
        self.run(Kind::Residual, 2, [self.scale, 0.0, self.offset], vectors)?;
        self.machine.values()?;
        if !is_idle(self, MOST_SHARE)? {
            return Ok(false);
        }
        // Values in obstacles may drive the field too. It takes a copy to count them.
        let original = self.keep_original()?;
        self.clear()?;
        self.true_residual(RIGHT_SIDE)?;
        self.restore(&original)?;
        is_idle(self, MOST_IF_DRIVEN)
    }
}
