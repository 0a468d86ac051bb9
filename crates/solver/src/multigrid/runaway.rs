//! Whether a field has *run away*, as the level of a closed region does if its sources do not balance.
//!
//! Beside such a level any move looks small, and any residual like a floor. Walls with large values can even hide those
//! sources from the tolerance. But the stencil does no work on that level. So with `A p = b - r`, the product of `p`
//! with `b` is mostly that with `r`, where for a solution it is that with `A p`.

use anyhow::Result;
use gridloom_stencil::ir::Term;

use super::solver::Solved;
use super::system::{RESIDUAL, System};
use crate::device::multigrid::Kind;

/// For a definite stencil, this much of `p r` over `p A p` takes an error of that share of the field's energy norm.
const MOST_SHARE: f64 = 0.5;
/// A residual that meets the tolerance is suspect only if its cosine with the field is over this.
const ALIGNED: f64 = 0.03;

impl System<'_, '_> {
    /// After a solve has ended well, with its last residual. Collective, and it overwrites that.
    pub fn has_run_away(&mut self, solved: &Solved) -> Result<bool> {
        let nature = self.hierarchy.nature;
        let is_at_floor = solved.residual > self.solve.tolerance;
        let is_plain = nature.is_uniform && self.is_symmetric() && !nature.has_negative_mass;
        let may_have = nature.has_obstacles || (is_at_floor && !is_plain);
        if solved.residual == 0.0 || !may_have {
            return Ok(false);
        }
        let [size, with_residual] = self.measure_unknown()?;
        let most = size * self.norms_of(RESIDUAL)?.plain;
        if !is_at_floor && with_residual.abs() <= ALIGNED * most {
            return Ok(false);
        }
        self.machine.give(Term::RightSide)?;
        let vectors = [None, None, None, None, Some(RESIDUAL)];
        self.run(Kind::Residual, 2, [self.scale, 0.0, self.offset], vectors)?;
        // With none, only the values in obstacles drive the field.
        let has_right_side = self.machine.values()?[0] > 0.0;
        let [_, with_right_side] = self.measure_unknown()?;
        // The residual's own roundings could hide so much.
        let unmet = with_residual.abs() + f64::from(f32::EPSILON) * most;
        Ok(has_right_side && unmet > MOST_SHARE * (with_right_side - with_residual).abs())
    }
}
