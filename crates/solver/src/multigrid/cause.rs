//! The likely causes for which a solve has missed its tolerance, the likeliest first.

use gridloom_formats::picture::number;
use gridloom_stencil::ir::Precision;

use super::failure::{Failure, Fault};
use super::right_side::limits;

/// A residual at a floor is within this factor of the least one after a round, and of the right side.
const GROWN: f64 = 30.0;
/// So many further iterations may still be advised.
const WORTH_WAITING: f64 = 2000.0;

impl Failure {
    /// What roundings have to do with it. The `floor` is theirs, if the residual is known to be at it.
    fn roundings(&self, floor: Option<f64>, unknown: &str) -> String {
        let (precision, nature) = (self.precision.name(), &self.nature);
        let advice = match self.precision {
            Precision::F32 if self.follows_roundings => "Use `precision: f64`.",
            Precision::F32 => {
                "Leave `tolerance` out, so that it goes as far as they allow, or use `precision: f64`."
            }
            Precision::F64 if self.follows_roundings => {
                "Raise `tolerance` if fewer digits will do."
            }
            Precision::F64 => "Raise `tolerance`, or try without one.",
        };
        if self.is_slack() {
            return format!(
                "That may be the roundings of {precision}: the shift that fixes `{unknown}` is {} times weaker than its \
                 couplings. Take a smaller dt if this is an implicit step. {advice}",
                number(nature.slack, 2)
            );
        }
        let Some(floor) = floor.map(|floor| number(floor, 2)) else {
            return format!(
                "The roundings of {precision} may allow no more on this grid. {advice}"
            );
        };
        let found =
            format!("The roundings of {precision} leave a residual of about {floor} on this grid");
        let was_to_settle = self.follows_roundings && self.precision == Precision::F32;
        if self.symptoms.is_lopsided && !was_to_settle {
            return format!(
                "{found}, since the right side lies in rows that are far smaller than others. Give all rows one scale, \
                 as in if(held, {unknown}, hx^2 * laplace({unknown})). {advice}"
            );
        }
        match self.follows_roundings && (was_to_settle || !nature.has_obstacles) {
            true => format!("{found}, and `{unknown}` does not settle. {advice}"),
            false => format!("{found}. {advice}"),
        }
    }

    /// Whether the level of the unknown takes over half of its digits.
    fn is_slack(&self) -> bool {
        let nature = &self.nature;
        let is_weak = nature.slack > limits(self.precision).0.sqrt().recip();
        is_weak && nature.is_symmetric && !nature.has_negative_mass
    }

    /// The largest of the last residuals, unless they have grown. Any residual lies in the last digits of a
    /// field that has blown up.
    fn plateau(&self) -> Option<f64> {
        let rounds = || self.history[1..].iter().map(|&(_, residual)| residual);
        let latest = rounds().rev().take(3).reduce(f64::max)?;
        (latest <= GROWN * rounds().fold(1.0, f64::min)).then_some(latest)
    }

    /// Whether the last round ended at the `best` residual, and at a rate that would do.
    fn is_on_course(&self, best: f64) -> bool {
        let [.., (from, before), (to, last)] = self.history[..] else {
            return true;
        };
        let rate = libm::log(before / last) / (to - from) as f64;
        last <= best && libm::log(last / self.tolerance) <= rate * WORTH_WAITING
    }

    pub(super) fn cause(&self, unknown: &str) -> String {
        let nature = &self.nature;
        let residuals = self.history.iter().map(|&(_, residual)| residual);
        let best = residuals.fold(f64::INFINITY, f64::min);
        let floor = self.plateau().filter(|_| self.symptoms.is_at_floor);
        let may_settle = self.follows_roundings && floor.is_some();
        let is_falling = self.fault == Fault::Unfinished && (may_settle || self.is_on_course(best));
        let looks_definite = nature.is_symmetric && !nature.has_negative_mass;
        let is_near = match self.precision {
            Precision::F32 => best < 0.1,
            Precision::F64 => best < 1e-4,
        };
        let mut causes = vec![];
        let goes_further = self.follows_roundings && self.precision == Precision::F32;
        if best <= self.tolerance && goes_further && floor.is_none() {
            causes.push(format!(
                "It met the tolerance, but `{unknown}` moved on when it was solved further. So some level of it hardly shows in the residual: try `precision: f64`."
            ));
        }
        if let Some(floor) = floor.filter(|_| !is_falling) {
            causes.push(self.roundings(Some(floor), unknown));
            // A stencil that is not definite may owe so large a field to a resonance.
            if is_near && !nature.has_negative_mass {
                return causes.remove(0);
            }
        } else if nature.is_central {
            causes.push(format!(
                "The stencil is not symmetric, and has weights of both signs. Central differences of a flow have those, and take more iterations \
                 the further a cell's Péclet number is over 2. Take differences upwind, as in u * dxb({unknown}) for u > 0, or a finer grid, or a smaller dt."
            ));
        } else if self.fault != Fault::Diverged && !is_falling {
            let is_long = looks_definite && self.precision == Precision::F32;
            if (is_near && self.plateau().is_some()) || is_long || self.is_slack() {
                causes.push(self.roundings(None, unknown));
            }
        }
        if is_falling {
            causes.push("It may only need more iterations: raise `at_most`.".to_owned());
        }
        if nature.has_negative_mass {
            causes.push(format!(
                "The stencil may not be definite: its term in `{unknown}` alone has the sign of laplace({unknown}) + {unknown}, which multigrid does not suit."
            ));
        }
        if !nature.is_symmetric && !nature.is_central {
            causes.push(format!(
                "The stencil is not symmetric. If it can be, write it as dxb(k * dxf({unknown})); if it carries `{unknown}`, take differences upwind."
            ));
        }
        if !nature.is_symmetric && nature.has_mirror {
            causes.push("A `reflect` wall alone can make it so, unless the coefficients have that wall too and are means of both nodes of a face. `symmetric` does not.".to_owned());
        }
        if !nature.is_symmetric && nature.has_diagonals {
            causes.push(format!(
                "A cross term such as dx(k * dy({unknown})) is not symmetric beside an insulated wall, and in thin cells not definite. Let its coefficient vanish at the nodes along that wall."
            ));
        }
        if nature.is_singular {
            causes.push("The system is singular, and its right side may have a part that no solution meets.".to_owned());
        }
        if looks_definite && !nature.is_uniform {
            causes.push("Look for coefficients of the wrong sign, and for a region that obstacles close off and whose sources do not balance.".to_owned());
        } else if looks_definite && (!is_falling || causes.is_empty()) {
            causes.push(format!("Look for coefficients of the wrong sign, as in laplace({unknown}) + k^2 * {unknown}."));
        }
        causes.join("\n")
    }
}
