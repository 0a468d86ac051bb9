//! The end of a solve that follows its roundings, since it is in f32 and has no tolerance of its own.
//!
//! No one residual suits that precision. The floor of a pressure on 256² nodes lies above 1e-4, though the
//! field is right to five digits. Yet between walls at 300 and 301, that residual leaves an error of 2% of
//! their difference. So a *finish* is a round that aims further, and at a floor the field is judged by how far
//! that moves it.

use anyhow::Result;

use super::round::Round;
use super::second_guess::Original;
use super::system::System;
use super::target::{Norms, Target};

/// A finish aims at this share of the tolerance.
const FINER: f64 = 1e-2;
/// That is worth only so many iterations without gain.
pub const PATIENCE: u64 = 10;

/// What the finishes of a solve have shown.
#[derive(Default)]
pub struct Finishes {
    has_run: bool,
    /// The field before the last round, if that has gone all the way from a floor above the tolerance.
    before: Option<Original>,
}

impl Finishes {
    /// After each, which may have been cut short for other levels.
    pub fn note(&mut self, round: &Round, is_cut_short: bool) {
        self.has_run |= !is_cut_short;
        self.before.take_if(|_| !round.is_complete());
    }
}

impl System<'_, '_> {
    /// Whether a solve that has got to these `norms` is over, given whether they `are_met`.
    pub fn is_finished(
        &mut self,
        finishes: &mut Finishes,
        (target, norms, are_met): (&Target, Norms, bool),
    ) -> Result<bool> {
        Ok(match finishes.before.take() {
            _ if are_met => finishes.has_run || !self.has_time() || finer(target).is_met(norms),
            Some(before) => {
                self.is_at_floor(norms)? && self.share_apart(&before)? <= target.tolerance
            }
            None => false,
        })
    }

    /// The target of the next round, if that is to be a finish.
    pub fn begin_finish(
        &mut self,
        finishes: &mut Finishes,
        target: &Target,
        norms: Norms,
    ) -> Result<Option<Target>> {
        if !target.is_met(norms) {
            if !self.is_at_floor(norms)? {
                return Ok(None);
            }
            finishes.before = Some(self.keep_original()?);
        }
        Ok(Some(finer(target)))
    }
}

fn finer(target: &Target) -> Target {
    Target {
        tolerance: FINER * target.tolerance,
        ..*target
    }
}
