//! The rounds of a solve: when it is over, and when it goes on with other levels.

use anyhow::Result;
use gridloom_stencil::ir::{Precision, Term};

use super::conjugate::Conjugate;
use super::failure::Fault;
use super::finish::{self, Finishes};
use super::pace::Pace;
use super::progress::{History, Progress};
use super::remedies::{Escalation, Outlook};
use super::round::Round;
use super::solver::Solved;
use super::system::System;
use super::target::{Norm, Norms, Target};

/// A residual so many times the right side is past saving.
const HOPELESS: f64 = 1e12;
/// After one round, most second guesses are back once the residual has fallen to this share. A whole
/// round would run into the floor of f32.
const LAST_STRETCH: f64 = 3e-2;
/// Risky levels that take so many iterations for a round do not suit the solve, and others may.
const LONGEST_ROUND: u64 = 50;

impl System<'_, '_> {
    /// With the right side in the auxiliary field.
    pub fn solve(&mut self, history: &mut History) -> Result<Result<Solved, Fault>> {
        let target = self.target()?;
        self.last_target = target.unwrap_or_default();
        // Levels that are made anew start it anew, since the unknown may have been cleared.
        if let Some((original, shift)) = self.second_guess.clone() {
            history.clear();
            self.displace(&original, shift)?;
        }
        match target {
            Ok(Some(target)) => self.iterate(&target, history),
            Ok(None) => Ok(Ok(self.solved(0.0))),
            Err(fault) => Ok(Err(fault)),
        }
    }

    /// Goes on from the present unknown, after levels were made that use the vectors to try their
    /// steps, or that have another finest matrix, by whose diagonals the target divides.
    pub fn start_over(&mut self, history: &mut History) -> Result<Result<Solved, Fault>> {
        self.round_began = self.iterations;
        self.machine.give(Term::RightSide)?;
        self.solve(history)
    }

    fn solved(&self, residual: f64) -> Solved {
        Solved {
            iterations: self.iterations,
            residual,
            is_at_floor: false,
            confirming: 0,
        }
    }

    /// The scaled norm has a floor of its own, which may lie above the tolerance. That counts once the
    /// residual `has_levelled` off, by [`Self::last_digits`].
    pub fn meets(&mut self, target: &Target, norms: Norms, has_levelled: bool) -> Result<bool> {
        let is_within = target.relative(norms).plain <= target.tolerance;
        Ok(target.is_met(norms) || (is_within && has_levelled && self.last_digits(norms)? <= 1.0))
    }

    /// As [`Self::look`], after it has dropped a guess that is far worse than none.
    fn first_look(&mut self, target: &Target) -> Result<[Norms; 2]> {
        let norms = match self.has_residual {
            true => [target.right; 2],
            false => self.look()?,
        };
        if target.distance(norms[0]) > HOPELESS && self.second_guess.is_none() {
            self.clear()?;
            return self.look();
        }
        Ok(norms)
    }

    fn iterate(&mut self, target: &Target, history: &mut History) -> Result<Result<Solved, Fault>> {
        let mut conjugate = self.is_symmetric().then_some(Conjugate::START);
        let is_singular = self.hierarchy.nature.is_singular;
        let (mut progress, mut finishes) = (Progress::new(self.is_long()), Finishes::default());
        let (mut is_centred, [mut norms, mut balanced]) = (!is_singular, self.first_look(target)?);
        self.note_guess()?;
        loop {
            let (iterations, distance) = (self.iterations, target.distance(norms));
            let is_falling = progress.is_falling(distance);
            // Even a good guess gets a round. Else an implicit step would lose every change that is
            // below the tolerance, and stand still.
            let has_tried = iterations > 0 || !history.is_empty() || norms.plain == 0.0;
            let are_met = has_tried && self.meets(target, norms, !is_falling)?;
            let is_over = self.is_finished(&mut finishes, (target, norms, are_met), is_falling)?;
            if is_over && !is_centred {
                self.centre()?;
                (is_centred, [norms, balanced]) = (true, self.look()?);
                continue;
            }
            if is_over || (iterations > 0 && self.is_back()?) {
                return Ok(Ok(Solved {
                    is_at_floor: !are_met,
                    ..self.solved(target.relative(norms).plain)
                }));
            }
            progress.note(distance, history);
            history.push((iterations, distance));
            let escalation = self.escalation.take();
            if escalation.is_some() || (self.is_long() && history.len() == 2) {
                progress.start_from(distance);
            }
            match distance {
                _ if distance.is_nan() && iterations == 0 => return Ok(Err(Fault::Guess)),
                _ if distance.is_nan() || distance > HOPELESS * history[0].1 => {
                    return self.after_divergence(history);
                }
                _ if !self.has_time() => return Ok(Err(Fault::Unfinished)),
                _ if progress.has_stalled() => return Ok(Err(Fault::Stalled)),
                _ => {}
            }
            // BiCGSTAB may spend a round on the residual that held nodes cause as they take their values.
            let has_failed = match self.is_symmetric() {
                true => progress.strikes > 0 || conjugate.is_none(),
                false => progress.strikes > 1 || self.is_overdue(),
            };
            // No other levels would get below a floor, unless that is of a field that has blown up.
            let has_failed = has_failed && !(distance < 1.0 && self.is_at_floor(norms)?);
            if self.remake(escalation, has_failed)? {
                if !self.solve.operator.is_star || self.hierarchy.nature.is_skewed {
                    // It notes this residual again.
                    history.pop();
                    return self.start_over(history);
                }
                if escalation.is_none() {
                    conjugate = self.is_symmetric().then_some(Conjugate::START);
                }
                progress.start_from(distance);
            }
            let finish = self.begin_finish(&mut finishes, (target, norms), is_falling)?;
            let mut round = self.new_round(target, finish.as_ref(), [norms, balanced]);
            if self.second_guess.is_some() && self.precision == Precision::F32 && history.len() == 2
            {
                round.shorten(LAST_STRETCH);
            }
            if let Some(state) = &mut conjugate {
                // If fresh starts have gained nothing, the rises are those of a slow solve.
                if !self.conjugate(state, &mut round, progress.strikes == 0)? {
                    conjugate = None;
                }
            } else {
                let right =
                    balanced.get(self.norm) * target.right.get(self.norm) / norms.get(self.norm);
                self.stabilized(&mut round, right, balanced)?;
            }
            // The mean goes before what is likely to be the last look at the residual.
            let may_end = round.has_met_goal() || finish.is_some() || self.second_guess.is_some();
            is_centred = !is_singular || may_end || self.goes_further() || conjugate.is_none();
            if is_singular && is_centred {
                self.centre()?;
            }
            [norms, balanced] = self.look()?;
            if let Some(state) = &mut conjugate {
                state.check(balanced, !round.has_met_goal());
            }
            let is_whole_finish = finish.is_some() && self.escalation.is_none();
            finishes.note(&round, balanced.get(self.norm), is_whole_finish);
        }
    }

    /// Starts from 0 with other levels, if these were risky.
    fn after_divergence(&mut self, history: &mut History) -> Result<Result<Solved, Fault>> {
        if !self.hierarchy.is_risky() {
            return Ok(Err(Fault::Diverged));
        }
        self.hierarchy.retreat(self.machine, self.solve)?;
        self.clear()?;
        self.start_over(history)
    }

    /// Takes better levels, or safer ones if the solve `has_failed` with these. Says whether there were any.
    fn remake(&mut self, escalation: Option<Escalation>, has_failed: bool) -> Result<bool> {
        let Some(to) = escalation else {
            return Ok(has_failed && self.hierarchy.retreat(self.machine, self.solve)?);
        };
        self.hierarchy.escalate(self.machine, self.solve, to)?;
        // Links may be slow too.
        let has_more = self.hierarchy.nature.suits_aggregates;
        self.pace = has_more.then(|| self.new_pace(false));
        Ok(true)
    }

    /// It also sets the norm that the round follows.
    fn new_round(
        &mut self,
        target: &Target,
        finish: Option<&Target>,
        [norms, balanced]: [Norms; 2],
    ) -> Round {
        let (target, patience) = match finish {
            Some(finer) => (finer, finish::PATIENCE),
            None => (target, self.demands.patience),
        };
        let (mut norm, mut goal) = target.aim(norms);
        if self.is_scaled() {
            // The factors change this norm least, and it is to fall as far.
            (norm, goal) = (Norm::Scaled, goal / norms.get(norm) * balanced.scaled);
        }
        self.norm = norm;
        let round = Round::new(balanced.get(norm), goal, patience);
        match self.is_long() {
            true => round.along(self.longest()),
            false => round,
        }
    }

    /// It judges the way to the tolerance, however much further a confirmation aims.
    pub fn new_pace(&self, is_on_trial: bool) -> Pace {
        (self.hierarchy.pace(self.solve, is_on_trial)).short_of(self.demands.strictness)
    }

    fn is_overdue(&self) -> bool {
        self.hierarchy.is_risky() && self.iterations >= self.round_began + LONGEST_ROUND
    }

    /// After an iteration, says whether the round is to end for better levels.
    pub fn is_outpaced(&mut self, round: &Round) -> Result<bool> {
        let is_slow = |pace: &mut Pace| {
            pace.note(round.norm, round.goal);
            pace.is_slow()
        };
        if let Some(mut pace) = self.pace.take_if(is_slow) {
            match self.hierarchy.outlook(self.machine, self.solve)? {
                Outlook::NoHelp => {}
                Outlook::LastResort(to) if pace.defer(to == Escalation::Aggregates) => {
                    self.pace = Some(pace)
                }
                Outlook::Helps(to) | Outlook::LastResort(to) => self.escalation = Some(to),
            }
        }
        Ok(self.escalation.is_some() || self.is_overdue())
    }
}
