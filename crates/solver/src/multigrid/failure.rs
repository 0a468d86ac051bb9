//! Why a solve gave no solution.

use gridloom_formats::picture::number;
use gridloom_stencil::ir::{Precision, Scaling};

use super::doubt::Doubt;
use super::survey::Nature;
use super::symptoms::Symptoms;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// These three are NaN or infinite somewhere.
    Coefficients,
    RightSide,
    Guess,
    /// Some rows are too small beside others for f32 to hold both.
    Range,
    /// This share of the right side lies where the left side vanishes,
    Obstacle(f64),
    /// or in its mean, though the system is singular.
    Mean(f64),
    Stalled,
    Diverged,
    Unfinished,
    /// It has ended with this residual, but see [`super::runaway`].
    Runaway(f64),
    /// It meets the tolerance, but no second guess comes back to a field that does.
    Unconfirmed(Disagreement),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Disagreement {
    pub residual: f64,
    /// If the second meets the tolerance too, the share of the largest value by which they differ.
    pub share: Option<f64>,
}

#[derive(Debug)]
pub struct Failure {
    pub(super) fault: Fault,
    /// Some counts of iterations, each with the larger of the two relative residuals after it.
    pub(super) history: Vec<(u64, f64)>,
    pub(super) symptoms: Symptoms,
    pub(super) nature: Nature,
    pub(super) doubt: Doubt,
    pub(super) tolerance: f64,
    pub(super) follows_roundings: bool,
    pub(super) precision: Precision,
}

impl Failure {
    /// If the equation may yet be solved as it is written, the iterations that are spent. Dividing by a
    /// factor can take its rows out of the precision's range.
    pub(super) fn may_be_of_scaling(&self) -> Option<u64> {
        let is_final = matches!(
            self.fault,
            Fault::Obstacle(_)
                | Fault::Mean(_)
                | Fault::Unfinished
                | Fault::Runaway(_)
                | Fault::Unconfirmed(_)
        );
        let spent = self.history.last().map_or(0, |&(iterations, _)| iterations);
        (self.nature.scaling != Scaling::Written && !is_final).then_some(spent)
    }

    /// What follows "the solve for p", with advice on further lines.
    pub fn describe(&self, unknown: &str) -> String {
        let tolerance = number(self.tolerance, 3);
        let unmet = |share: f64| {
            format!(
                "That leaves a residual of at least {}, and the tolerance is {tolerance}",
                number(share, 3)
            )
        };
        let not_finite = |what: &str| {
            format!(
                "has {what} that is NaN or infinite\nLook for a division by 0, or for a field that has blown up; a smaller dt may prevent that."
            )
        };
        let verb = match self.fault {
            Fault::Coefficients => return not_finite("a coefficient"),
            Fault::RightSide => return not_finite("a right side"),
            Fault::Guess => return not_finite("a first guess"),
            Fault::Range => {
                return format!(
                    "has rows whose coefficients of `{unknown}` are over 1e32 times smaller than those of others\n\
                     Use a smaller penalty, or make the smallest coefficients 0, which makes obstacles of their nodes."
                );
            }
            Fault::Obstacle(share) => {
                return format!(
                    "has no solution: the right side is not 0 at nodes where all coefficients of `{unknown}` vanish\n\
                     {}. Make the right side 0 in the obstacles.",
                    unmet(share)
                );
            }
            Fault::Mean(share) => return self.unbalanced(&unmet(share), unknown),
            Fault::Unconfirmed(found) => return self.unconfirmed(found, unknown),
            Fault::Runaway(residual) => return self.runaway(residual, unknown),
            Fault::Stalled => "has stalled",
            Fault::Diverged => "has diverged",
            Fault::Unfinished => "has not converged",
        };
        let &(iterations, last) = self.history.last().expect("it has looked at the residual");
        let mut history = self.history.clone();
        history.dedup_by_key(|&mut (iterations, _)| iterations);
        let skipped = history.len().saturating_sub(6);
        let shown = (history[..1].iter().chain(&history[skipped + 1..]))
            .map(|&(iterations, residual)| format!("{} after {iterations}", number(residual, 3)));
        let pockets = match self.nature.has_pockets {
            true => {
                "\nAny tiny coefficients that all but close a region off magnify roundings, and a flow that is not conserved. If they stand for an obstacle, make them 0."
            }
            false => "",
        };
        format!(
            "{verb}: after {iterations} iterations the residual is {}, and the tolerance is {tolerance}\n\
             It was {}.\n{}{pockets}",
            number(last, 3),
            Vec::from_iter(shown).join(", "),
            self.cause(unknown)
        )
    }

    fn unbalanced(&self, unmet: &str, unknown: &str) -> String {
        let (what, advice) = match self.nature.scales_rows {
            true => (
                "its sources do not balance",
                format!(
                    "Each counts divided by the factor of its row: k * laplace({unknown}) = rhs needs a mean of 0 in rhs / k, less what leaves through the walls."
                ),
            ),
            false if self.nature.has_mirror => (
                "the weighted mean of its right side is not 0",
                "Make the sources balance what leaves through the walls, or subtract that mean, as in rhs - total(w * rhs) / total(w).".to_owned(),
            ),
            false => (
                "the mean of its right side is not 0",
                "Make the sources balance what leaves through the walls, or subtract the mean, as in rhs - mean(rhs).".to_owned(),
            ),
        };
        let mirrors = match self.nature.has_mirror {
            true => {
                "\nA node counts half for each `reflect` wall that it lies on. So w has a factor such as if(i == 0 or i == nx - 1, 0.5, 1) for each axis with those."
            }
            false => "",
        };
        format!(
            "has no solution: it is singular, since no boundary fixes `{unknown}`, and {what}\n{unmet}. {advice}{mirrors}"
        )
    }

    fn runaway(&self, residual: f64, unknown: &str) -> String {
        let cause = match self.nature.has_obstacles {
            true => "Look for a region that obstacles close off and whose sources do not balance",
            false => {
                "The stencil may be singular, and its right side may have a part that no solution meets"
            }
        };
        let roundings = match self.precision {
            Precision::F32 => " Roundings alone can do that: try `precision: f64`.",
            Precision::F64 => "",
        };
        format!(
            "has run away: the residual is {}, and the tolerance is {}, but `{unknown}` has grown to a level that the stencil hardly acts on\n\
             {cause}.{roundings}",
            number(residual, 3),
            number(self.tolerance, 3),
        )
    }

    fn unconfirmed(&self, found: Disagreement, unknown: &str) -> String {
        let second = match found.share {
            Some(share) => format!(
                "meets it too, with values that differ by {} times the largest\n\
                 So some level of `{unknown}` hardly shows in the residual, as in a region that is all but closed off.",
                number(share, 2)
            ),
            None => format!(
                "does not meet it, and ends at other values\n\
                 That guess may only be too hard for the solver. Or else some level of `{unknown}` hardly shows in the residual."
            ),
        };
        let mut lines = vec![format!(
            "cannot be confirmed: the residual is {}, and the tolerance is {}, but a solve from another first guess {second}",
            number(found.residual, 3),
            number(self.tolerance, 3),
        )];
        let doubt = self.doubt;
        if doubt.has_tiny_weights {
            lines.push(
                "Tiny coefficients can hide a level. If they stand for an obstacle, make them 0."
                    .to_owned(),
            );
        }
        if doubt.has_flow {
            lines.push(format!(
                "A flow can hide a level if it leaves a region on all sides, or enters through an insulated wall. See that `{unknown}` has a value where the flow begins."
            ));
        }
        if doubt.has_negative_mass {
            lines.push(match self.nature.is_symmetric {
                true => format!("A term with the sign of laplace({unknown}) + {unknown} can cancel what the walls do."),
                false => format!(
                    "A flux such as dxb(u * {unknown}) leaves the total of `{unknown}` free, unless a wall or a shift fixes it."
                ),
            });
        }
        if doubt.has_weak_mass {
            lines.push(format!(
                "The shift that fixes `{unknown}` is {} times weaker than its couplings. Take a smaller dt if this is an implicit step.",
                number(self.nature.slack, 2)
            ));
        }
        if self.precision == Precision::F32 {
            lines.push("Roundings may decide that level: try `precision: f64`.".to_owned());
        }
        lines.push("To take the field as it is, give the solve `confirm: false`.".to_owned());
        lines.join("\n")
    }
}
