//! The end of a solve that follows its roundings, since it has no tolerance of its own.
//!
//! The floor of the residual rises with the grid, and passes any one tolerance while the field is still right to
//! many digits. So a *finish* is a round that starts at a floor, and the field is judged by how far that moves it.
//!
//! In f32 a solve also gets one if it has met its tolerance: between walls at 300 and 301, a residual of 1e-4
//! leaves an error of 2% of their difference.

use anyhow::Result;
use gridloom_stencil::ir::Precision;

use super::round::Round;
use super::second_guess::Original;
use super::system::System;
use super::target::{Norms, Target};

/// In f32 a finish aims at this share of the tolerance.
const FINER: f64 = 1e-2;
/// A finish is worth only so many iterations without gain.
pub const PATIENCE: u64 = 10;
/// In f64 roundings may add so many times the tolerance, to the residual or else to the field.
const LEEWAY: f64 = 100.0;

/// What the rounds of a solve have shown.
#[derive(Default)]
pub struct Finishes {
    has_run: bool,
    /// The field before the last round, if that has gone all the way from a floor above the tolerance.
    before: Option<Original>,
    /// Whether the last round took its goal to be met. It does not see what roundings add to the unknown.
    has_met_goal: bool,
    /// Whether it has turned out to have left far more than it took to be left.
    has_fallen_short: bool,
}

impl Finishes {
    /// After each round, with the `norm` that it has truly left. A finish is not whole if it was cut short for
    /// other levels.
    pub fn note(&mut self, round: &Round, norm: f64, is_whole_finish: bool) {
        self.has_fallen_short = norm > 2.0 * round.norm;
        self.has_run |= is_whole_finish;
        self.has_met_goal = round.has_met_goal() || (is_whole_finish && round.is_complete());
        self.before.take_if(|_| !round.is_complete());
    }
}

impl System<'_, '_> {
    /// Whether even a solve that has met its tolerance gets a finish.
    pub fn goes_further(&self) -> bool {
        self.demands.finishes && self.precision == Precision::F32
    }

    /// Whether a solve that has got to these `norms` is over, given whether they `are_met`.
    pub fn is_finished(
        &mut self,
        finishes: &mut Finishes,
        (target, norms, are_met): (&Target, Norms, bool),
        is_falling: bool,
    ) -> Result<bool> {
        let settled = match self.precision {
            Precision::F32 => target.tolerance,
            Precision::F64 => LEEWAY * target.tolerance,
        };
        let before = finishes.before.take();
        if are_met && self.goes_further() {
            return Ok(finishes.has_run || !self.has_time() || self.aim(target).is_met(norms));
        }
        if are_met || !self.demands.finishes {
            return Ok(are_met);
        }
        Ok(match before {
            // The largest rows can be at their floor while the others are not.
            _ if finishes.has_met_goal && self.is_near(target, norms) => {
                !is_falling || self.is_at_floor(norms)?
            }
            Some(before) if self.may_settle(target, norms) => {
                self.is_at_floor(norms)? && self.share_apart(&before)? <= settled
            }
            _ => false,
        })
    }

    /// The target of the next round, if that is to be a finish.
    pub fn begin_finish(
        &mut self,
        finishes: &mut Finishes,
        (target, norms): (&Target, Norms),
        is_falling: bool,
    ) -> Result<Option<Target>> {
        if target.is_met(norms) {
            return Ok(self.goes_further().then(|| self.aim(target)));
        }
        // To look for a floor takes two passes, and most solves in f64 stay far above theirs.
        let is_likely =
            self.goes_further() || self.is_long() || finishes.has_fallen_short || !is_falling;
        if !(self.demands.finishes && is_likely && self.is_at_floor(norms)?) {
            return Ok(None);
        }
        if !self.is_near(target, norms) && self.may_settle(target, norms) {
            // A change of the mean is no move. The residual stays as it is, but for roundings.
            if self.hierarchy.nature.is_singular && !self.goes_further() {
                self.centre()?;
            }
            finishes.before = Some(self.keep_original()?);
        }
        Ok(Some(self.aim(target)))
    }

    /// Whether a floor there is too low to have harmed the field, which then needs no copy.
    fn is_near(&self, target: &Target, norms: Norms) -> bool {
        self.precision == Precision::F64 && target.distance(norms) <= LEEWAY * target.tolerance
    }

    /// Whether a field with that residual may be judged by how far it moves. A region that obstacles close off may
    /// have a level that dwarfs all moves elsewhere. But in f32 most solves beside obstacles have no other way to end.
    fn may_settle(&self, target: &Target, norms: Norms) -> bool {
        self.precision == Precision::F32
            || (!self.hierarchy.nature.has_obstacles && target.distance(norms) < 1.0)
    }

    /// That of a finish.
    fn aim(&self, target: &Target) -> Target {
        match self.precision {
            Precision::F32 => Target {
                tolerance: FINER * target.tolerance,
                ..*target
            },
            Precision::F64 => *target,
        }
    }
}
