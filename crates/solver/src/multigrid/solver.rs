//! One solve from start to end. Only the stencil's own residual ever ends it well.

use anyhow::Result;
use gridloom_stencil::ir::{Precision, Scaling, Solve, Term};
use gridloom_stencil::region::storage_axes;

use super::failure::{Failure, Fault};
use super::hierarchy::Hierarchy;
use super::krylov::{CONJUGATE_VECTORS, Conjugate, RESIDUAL, STABILIZED_VECTORS, System};
use super::machine::{Machine, Stages};
use super::pace::Pace;
use super::right_side::limits;
use super::scaling::Measured;
use super::target::{Norm, Norms, Target};
use crate::comm::Comm;
use crate::device::multigrid::{Cells, Kind};
use crate::plan::Plan;

/// A solve has stalled once so many rounds in a row have not cut the residual to this share.
const PATIENCE: (u32, f64) = (3, 0.7);
/// A residual so many times the right side is past saving.
const HOPELESS: f64 = 1e12;
/// After one round, most second guesses are back once the residual has fallen to this share. A whole
/// round would run into the floor of f32.
const LAST_STRETCH: f64 = 3e-2;

#[derive(Clone, Copy, Debug)]
pub struct Solved {
    pub iterations: u64,
    /// Its norm over the right side's.
    pub residual: f64,
    /// The further iterations of [`super::confirmation`].
    pub confirming: u64,
}

/// What one `solve` of the file keeps between its calls.
#[derive(Default)]
pub struct Solver {
    hierarchy: Option<Hierarchy>,
    buffers: Vec<Option<(Cells, usize)>>,
}

impl Solver {
    /// The auxiliary field holds the right side. The matrices are kept unless the operator `is_new`,
    /// as it must be after a failure. Collective, and every rank has the same failure.
    pub fn solve(
        &mut self,
        stages: &mut dyn Stages,
        (plan, comm): (&Plan, &Comm),
        solve: &Solve,
        is_new: bool,
    ) -> Result<Result<Solved, Failure>> {
        self.buffers.resize_with(stages.blocks().len(), || None);
        let machine = &mut Machine {
            stages,
            comm,
            partition: &plan.domain.partition,
            axes: storage_axes(plan.program.dimensions),
            buffers: &mut self.buffers,
        };
        let hierarchy = match &mut self.hierarchy {
            Some(hierarchy) => hierarchy,
            none => none.insert(Hierarchy::new(machine, solve)?),
        };
        let precision = plan.program.precision;
        let mut assembled = Ok(());
        if is_new {
            hierarchy.forget_aggregates();
        }
        if is_new || hierarchy.is_altered {
            assembled = hierarchy.assemble(machine, solve, true)?;
            machine.give(Term::RightSide)?;
        } else if hierarchy.nature.scaling != Scaling::Written {
            machine.set_scaling(hierarchy.nature.scaling)?;
            machine.give(Term::RightSide)?;
        }
        let mut outcome = attempt(machine, hierarchy, (solve, precision), assembled, 0)?;
        if let Some(spent) = outcome.as_ref().err().and_then(Failure::may_be_of_scaling) {
            let assembled = hierarchy.assemble(machine, solve, false)?;
            machine.give(Term::RightSide)?;
            hierarchy.is_altered = true;
            let second = attempt(machine, hierarchy, (solve, precision), assembled, spent)?;
            // If the first got anywhere, it knows more of the cause.
            if second.is_ok() || spent == 0 {
                outcome = second;
            }
        }
        machine.set_scaling(Scaling::Written)?;
        Ok(outcome)
    }
}

/// Goes on from so many `iterations`, with the right side in the auxiliary field.
fn attempt(
    machine: &mut Machine,
    hierarchy: &mut Hierarchy,
    (solve, precision): (&Solve, Precision),
    assembled: Result<(), Fault>,
    iterations: u64,
) -> Result<Result<Solved, Failure>> {
    let pace = Pace::new(solve.tolerance, hierarchy.is_on_trial(solve));
    let mut system = System {
        unknown: machine.field(solve.field)?,
        residual: machine.field(solve.residual)?,
        machine,
        hierarchy,
        solve,
        scale: 1.0,
        mean: 0.0,
        offset: 0.0,
        norm: Norm::Plain,
        has_changed: false,
        has_residual: false,
        iterations,
        pace: Some(pace),
        escalation: None,
        round_began: iterations,
        at_most: solve.at_most,
        patience: u64::MAX,
        early_end: 0.0,
        last_target: None,
        strictness: 1.0,
        second_guess: None,
    };
    let mut history = vec![];
    let mut outcome = match assembled {
        Ok(()) => system.solve(precision, &mut history)?,
        Err(fault) => Err(fault),
    };
    if let Ok(first) = outcome {
        outcome = system.confirm(first, precision)?;
    }
    Ok(outcome.map_err(|fault| Failure {
        fault,
        history,
        nature: system.hierarchy.nature,
        doubt: system.hierarchy.doubt,
        tolerance: solve.tolerance,
        precision,
    }))
}

impl System<'_, '_> {
    pub fn is_symmetric(&self) -> bool {
        self.hierarchy.nature.is_symmetric && self.solve.operator.is_star
    }

    /// It judges the way to the tolerance, however much further the solve aims.
    pub fn new_pace(&self, is_on_trial: bool) -> Pace {
        Pace::new(self.solve.tolerance, is_on_trial).short_of(self.strictness)
    }

    /// Sets the unknown to 0, outside obstacles.
    pub fn clear(&mut self) -> Result<()> {
        self.run(Kind::Shift, 0, [0.0; 3], [None; 5])
    }

    /// Sets the true residual, and gives its norms as it is written and as it is balanced.
    pub fn look(&mut self) -> Result<[Norms; 2]> {
        let balanced = self.true_residual(RESIDUAL)?;
        Ok([self.as_written(Measured::Residual, balanced)?, balanced])
    }

    /// Whether all that the residual asks of the unknown is a change in its last digit.
    pub fn is_in_last_digit(&mut self, residual: Norms, precision: Precision) -> Result<bool> {
        // The task measures the auxiliary field, so for a moment that is the unknown.
        std::mem::swap(&mut self.unknown, &mut self.residual);
        let ran = self.run(Kind::Residual, 1, [1.0 / self.unit(), 0.0, 0.0], [None; 5]);
        std::mem::swap(&mut self.unknown, &mut self.residual);
        let [square, ..] = ran.and_then(|()| self.machine.values())?;
        Ok(residual.scaled <= limits(precision).0 * square.sqrt())
    }

    /// `history` gets the iterations and the true residual at the start of each round.
    fn solve(
        &mut self,
        precision: Precision,
        history: &mut Vec<(u64, f64)>,
    ) -> Result<Result<Solved, Fault>> {
        let target = self.target(precision)?;
        self.last_target = target.unwrap_or_default();
        // Levels that are made anew start it anew, since the unknown may have been cleared.
        if self.second_guess.is_some() {
            history.clear();
            self.displace()?;
        }
        match target {
            Ok(Some(target)) => self.iterate(&target, precision, history),
            Ok(None) => Ok(Ok(Solved {
                iterations: self.iterations,
                residual: 0.0,
                confirming: 0,
            })),
            Err(fault) => Ok(Err(fault)),
        }
    }

    /// Goes on from the present unknown, after levels were made that use the vectors to try their
    /// steps, or that have another finest matrix, by whose diagonals the target divides.
    pub fn start_over(
        &mut self,
        precision: Precision,
        history: &mut Vec<(u64, f64)>,
    ) -> Result<Result<Solved, Fault>> {
        self.round_began = self.iterations;
        self.machine.give(Term::RightSide)?;
        self.solve(precision, history)
    }

    fn iterate(
        &mut self,
        target: &Target,
        precision: Precision,
        history: &mut Vec<(u64, f64)>,
    ) -> Result<Result<Solved, Fault>> {
        let mut conjugate = self.is_symmetric().then_some(Conjugate::START);
        let is_singular = self.hierarchy.nature.is_singular;
        let (mut is_centred, mut best, mut strikes) = (!is_singular, f64::INFINITY, 0);
        let [mut norms, mut balanced] = match self.has_residual {
            true => [target.right; 2],
            false => self.look()?,
        };
        if target.distance(norms) > HOPELESS && self.second_guess.is_none() {
            self.clear()?;
            [norms, balanced] = self.look()?;
        }
        loop {
            let (iterations, residual) = (self.iterations, target.relative(norms).plain);
            let (distance, is_within) = (target.distance(norms), residual <= target.tolerance);
            let is_falling = distance < PATIENCE.1 * best;
            // Even a good guess gets a round. Else an implicit step would lose every change that is
            // below the tolerance, and stand still.
            let has_tried = iterations > 0 || !history.is_empty();
            let mut is_met = target.is_met(norms) && (norms.plain == 0.0 || has_tried);
            // The scaled norm has a floor of its own, which may lie above the tolerance.
            if !is_met && is_within && !is_falling {
                is_met = self.is_in_last_digit(norms, precision)?;
            }
            if is_met && !is_centred {
                self.centre()?;
                (is_centred, [norms, balanced]) = (true, self.look()?);
                continue;
            }
            if is_met || (iterations > 0 && self.is_back()?) {
                return Ok(Ok(Solved {
                    iterations,
                    residual,
                    confirming: 0,
                }));
            }
            history.push((iterations, distance));
            strikes = if is_falling { 0 } else { strikes + 1 };
            best = best.min(distance);
            let escalation = self.escalation.take();
            if escalation.is_some() {
                (best, strikes) = (distance, 0);
            }
            match distance {
                _ if distance.is_nan() && iterations == 0 => return Ok(Err(Fault::Guess)),
                _ if distance.is_nan() || distance > HOPELESS * history[0].1 => {
                    if self.hierarchy.is_risky() {
                        self.hierarchy.retreat(self.machine, self.solve)?;
                        self.clear()?;
                        return self.start_over(precision, history);
                    }
                    return Ok(Err(Fault::Diverged));
                }
                _ if iterations >= self.at_most => return Ok(Err(Fault::Unfinished)),
                _ if strikes == PATIENCE.0 => return Ok(Err(Fault::Stalled)),
                _ => {}
            }
            // BiCGSTAB may spend a round on the residual that held nodes cause as they take their values.
            let has_failed = match self.is_symmetric() {
                true => strikes > 0 || conjugate.is_none(),
                false => strikes > 1 || self.is_overdue(),
            };
            let mut is_remade = escalation.is_some();
            if let Some(to) = escalation {
                self.hierarchy.escalate(self.machine, self.solve, to)?;
                // Links may be slow too.
                let has_more = self.hierarchy.nature.suits_aggregates;
                self.pace = has_more.then(|| self.new_pace(false));
            } else if has_failed && self.hierarchy.retreat(self.machine, self.solve)? {
                conjugate = self.is_symmetric().then_some(Conjugate::START);
                (is_remade, best, strikes) = (true, distance, 0);
            }
            if is_remade && (!self.solve.operator.is_star || self.hierarchy.nature.is_skewed) {
                // It notes this residual again.
                history.pop();
                return self.start_over(precision, history);
            }
            let (mut norm, mut goal) = target.aim(norms);
            if self.is_scaled() {
                // The factors change this norm least, and it is to fall as far.
                (norm, goal) = (Norm::Scaled, goal / norms.get(norm) * balanced.scaled);
            }
            let is_last_stretch =
                self.second_guess.is_some() && precision == Precision::F32 && history.len() == 2;
            self.early_end = if is_last_stretch { LAST_STRETCH } else { 0.0 };
            let (finest, mut expected) = (&mut self.hierarchy.levels[0], f64::INFINITY);
            self.norm = norm;
            if let Some(state) = &mut conjugate {
                finest.make_room(self.machine, &CONJUGATE_VECTORS)?;
                // If fresh starts have gained nothing, the rises are those of a slow solve.
                match self.conjugate(state, balanced.get(norm), goal, strikes == 0)? {
                    Some(reached) => expected = reached,
                    None => conjugate = None,
                }
            } else {
                finest.make_room(self.machine, &STABILIZED_VECTORS)?;
                self.stabilized(balanced.get(norm), goal)?;
            }
            // The mean goes before what is likely to be the last look at the residual.
            is_centred = !is_singular;
            if is_singular
                && (expected <= goal || conjugate.is_none() || self.second_guess.is_some())
            {
                is_centred = true;
                self.centre()?;
            }
            [norms, balanced] = self.look()?;
            if let Some(state) = &mut conjugate {
                state.check(balanced, expected > goal);
            }
        }
    }
}
