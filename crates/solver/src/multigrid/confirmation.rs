//! Whether a field that meets its tolerance is the solution, where that proves little.
//!
//! The level of a region that is all but closed off hardly shows in a residual, whether tiny weights or
//! a flow close it. Whatever the stencil, a solve that has missed it keeps what its guess had there. So
//! the solve is run again from a guess that is far off, and must come back to the same field.

use std::rc::Rc;

use anyhow::Result;
use gridloom_stencil::ir::Precision;

use super::failure::{Disagreement, Fault};
use super::second_guess::{Shape, Shift, nearness};
use super::solver::Solved;
use super::system::{Demands, System};

/// Each solve here aims at this share of the tolerance.
const STRICTER: f64 = 1e-6;
/// It may take so many iterations, even if the first may not,
const ITERATIONS: u64 = 200;
/// and a round so many without gain, or as many as the first took in all. At a floor, nothing else ends one.
const PATIENCE: u64 = 20;
/// The last try's [`Astray::share`] may be so many times the nearness. Roundings near that would otherwise
/// end a run at a step of their choosing.
const LEEWAY: f64 = 2.0;

/// Two residuals at one floor are within this factor.
const NEAR_FLOOR: f64 = 2.0;
/// Roundings can swallow what a tiny weight lets through, over a range of levels. A solve then stops at the end of
/// that range from which it has come. So does a slow one. Guesses on both sides show such a range.
const SIGNS: [f64; 2] = [1.0, -1.0];

/// How far a solve got.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Reach {
    Short,
    Tolerance,
    Stricter,
}

/// A second guess that has not come back.
struct Astray {
    /// Of the largest value. It is at least half of the largest difference, in closed regions too.
    share: f64,
    reach: Reach,
}

impl System<'_, '_> {
    /// Leaves the field as it is if it passes at once. Otherwise it is solved further, and has one more try.
    pub fn confirm(&mut self, first: Solved) -> Result<Result<Solved, Fault>> {
        if first.residual == 0.0 || !self.hierarchy.doubt.is_any() {
            return Ok(Ok(first));
        }
        self.demands = Demands {
            strictness: STRICTER,
            at_most: self.demands.at_most.max(ITERATIONS),
            patience: first.iterations.max(PATIENCE),
            finishes: false,
        };
        let mut solved = first;
        if self.passes_at_once(&mut solved)? {
            return Ok(Ok(solved));
        }
        let reach = self.solve_further(&mut solved)?;
        // A pocket magnifies the roundings of a step that runs through it, and a solve may not recover.
        let shapes: &[Shape] = match self.hierarchy.nature.is_singular {
            true => &[Shape::InSteps],
            false => &[Shape::InSteps, Shape::Even],
        };
        for sign in SIGNS {
            let Some(astray) = self.solve_again(shapes, sign, &mut solved)? else {
                continue;
            };
            // A field that is far from a solution says nothing against one that is so near.
            // Nor against one that has passed from the other side.
            let is_void = astray.reach == Reach::Short && (reach == Reach::Stricter || sign < 0.0);
            let is_near = astray.share <= LEEWAY * nearness(self.solve.tolerance);
            if !is_void && !is_near {
                return Ok(Err(Fault::Unconfirmed(Disagreement {
                    residual: solved.residual,
                    share: (astray.reach > Reach::Short).then_some(astray.share),
                })));
            }
        }
        Ok(Ok(solved))
    }

    fn passes_at_once(&mut self, solved: &mut Solved) -> Result<bool> {
        let may_swallow = self.precision == Precision::F32 && self.hierarchy.doubt.has_tiny_weights;
        for &sign in &SIGNS[..1 + usize::from(may_swallow)] {
            if self.solve_again(&[Shape::InSteps], sign, solved)?.is_some() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// From each of those second guesses, until one meets the tolerance. None if it comes back. Either
    /// way the field ends as it began.
    fn solve_again(
        &mut self,
        shapes: &[Shape],
        sign: f64,
        solved: &mut Solved,
    ) -> Result<Option<Astray>> {
        let Some(original) = self.keep_for_second_guess()? else {
            return Ok(None);
        };
        let (original, mut astray) = (Rc::new(original), None);
        for &shape in shapes {
            self.second_guess = Some((original.clone(), Shift { shape, sign }));
            let reach = self.solve_strictly(solved)?;
            if self.is_back()? {
                astray = None;
                break;
            }
            let share = self.share_apart(&original)?;
            astray = Some(Astray { share, reach });
            if reach > Reach::Short {
                break;
            }
        }
        self.second_guess = None;
        self.restore(&original)?;
        Ok(astray)
    }

    /// As far as it can towards the stricter goal. That may lie below the floor of the residual, so to miss
    /// it is no fault.
    fn solve_strictly(&mut self, solved: &mut Solved) -> Result<Reach> {
        (self.iterations, self.mean, self.offset) = (0, 0.0, 0.0);
        // A good guess may have met the tolerance on levels that are too slow for any other.
        let is_unjudged = self.pace.is_some() || self.escalation.take().is_some();
        self.pace = is_unjudged.then(|| self.new_pace(self.hierarchy.is_on_trial(self.solve)));
        let mut history = vec![];
        let outcome = self.start_over(&mut history)?;
        solved.confirming += self.iterations;
        let was_met = history.iter().any(|&(_, own)| own <= self.enough(solved));
        Ok(match outcome {
            Ok(_) => Reach::Stricter,
            Err(_) if was_met => Reach::Tolerance,
            Err(_) => Reach::Short,
        })
    }

    /// The tolerance, or what counts for it if the solve has ended at a floor above it.
    fn enough(&self, solved: &Solved) -> f64 {
        match solved.is_at_floor {
            true => self.solve.tolerance.max(NEAR_FLOOR * solved.residual),
            false => self.solve.tolerance,
        }
    }

    /// A solve that stalls may leave the field worse than it was, and is then taken back.
    fn solve_further(&mut self, solved: &mut Solved) -> Result<Reach> {
        let original = self.keep_original()?;
        let reach = self.solve_strictly(solved)?;
        let Some(residual) = self.residual_if_within(self.enough(solved))? else {
            self.restore(&original)?;
            return Ok(Reach::Tolerance);
        };
        solved.residual = residual;
        Ok(reach)
    }

    fn residual_if_within(&mut self, tolerance: f64) -> Result<Option<f64>> {
        if self.hierarchy.nature.is_singular {
            self.centre()?;
        }
        let Some(mut target) = self.last_target else {
            return Ok(None);
        };
        target.tolerance = tolerance;
        let [norms, _] = self.look()?;
        let is_met = self.meets(&target, norms, true)?;
        Ok(is_met.then_some(target.relative(norms).plain))
    }
}
