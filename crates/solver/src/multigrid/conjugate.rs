//! Conjugate gradients, for a symmetric matrix.

use anyhow::Result;

use super::fall::Fall;
use super::level::{CYCLE, Name};
use super::round::{LINKED_DROP, Round};
use super::routes::Wanted;
use super::system::{DIRECTION, RESIDUAL, RESULT, System};
use super::target::{Norm, Norms};
use crate::device::multigrid::Kind;

/// The true residual can have a smooth part that no norm shows, and that the last direction is not orthogonal to.
/// That would slow all further iterations. It shows in a beta that leaps to over this, and to so many times the last.
const LEAP: (f64, f64) = (0.1, 8.0);

/// What conjugate gradients keep from round to round.
pub struct Conjugate {
    /// The last direction, and the spare vector of the cycle.
    vectors: [Name; 2],
    /// The last residual times what the cycle made of it. None starts afresh.
    energy: Option<f64>,
    /// The share of the direction before it in the last one.
    beta: f64,
    /// The plain norm that it takes the residual to have.
    plain: f64,
    /// Since it last started afresh.
    fall: Fall,
}

impl Conjugate {
    pub const START: Self = Self {
        vectors: [DIRECTION, CYCLE[2]],
        energy: None,
        beta: 0.0,
        plain: 0.0,
        fall: Fall::START,
    };

    /// The last direction is of no use if the residual has turned out to be another. That shows first
    /// in the largest rows, and so in the plain norm.
    pub fn check(&mut self, residual: Norms, goes_on: bool) {
        let is_as_expected = goes_on && residual.plain < 2.0 * self.plain;
        self.energy = self.energy.filter(|_| is_as_expected);
    }
}

impl System<'_, '_> {
    /// Runs a round, and says whether the matrix seems to be definite.
    pub fn conjugate(
        &mut self,
        state: &mut Conjugate,
        round: &mut Round,
        may_restart: bool,
    ) -> Result<bool> {
        self.hierarchy.levels[0].make_room(self.machine, &[DIRECTION])?;
        let (has_links, mut is_definite) = (self.hierarchy.has_links(), true);
        if has_links {
            round.shorten(LINKED_DROP);
        }
        let mut is_first = true;
        // The unknown takes two directions at a time, and this much of the last is still due.
        let mut due = None;
        while self.has_time() {
            let [last, next] = state.vectors;
            self.hierarchy
                .cycle(self.machine, [RESIDUAL, RESULT, next], true)?;
            self.hierarchy.levels[0].exchange(self.machine, RESULT, Wanted::Faces)?;
            let [energy, ..] = self.machine.values()?;
            if std::mem::take(&mut is_first) {
                let most = f64::max(LEAP.0, LEAP.1 * state.beta);
                state.energy.take_if(|before| energy > most * *before);
            }
            let (beta, kept) = state
                .energy
                .map_or((0.0, RESULT), |before| (energy / before, last));
            state.beta = beta;
            self.run(
                Kind::Direct,
                1,
                [beta, 0.0, 0.0],
                [Some(RESULT), None, Some(kept), None, Some(next)],
            )?;
            self.hierarchy.levels[0].exchange(self.machine, next, Wanted::Faces)?;
            let [curvature, ..] = self.machine.values()?;
            is_definite = energy > 0.0 && curvature > 0.0;
            if !is_definite {
                break;
            }
            state.vectors.reverse();
            if state.energy.replace(energy).is_none() {
                state.fall = Fall::START;
            }
            let alpha = f64::from((energy / curvature) as f32);
            let numbers = [alpha, alpha * self.unit(), due.unwrap_or(0.0) * self.unit()];
            self.run(
                Kind::Advance,
                1,
                numbers,
                [Some(next), None, due.map(|_| last), None, Some(RESIDUAL)],
            )?;
            due = due.xor(Some(alpha));
            // `Advance` knows nothing of the columns' factors.
            if let Some(alpha) = due.take_if(|_| self.hierarchy.nature.scales_columns) {
                self.correct(next, alpha)?;
            }
            self.iterations += 1;
            state.plain = self.machine.values()?[0].sqrt();
            round.note(match self.norm {
                Norm::Plain => state.plain,
                Norm::Scaled => self.add(RESIDUAL, RESIDUAL, 0.0, RESIDUAL, RESIDUAL)?[0].sqrt(),
            });
            let is_prone = self.is_long() && self.hierarchy.nature.is_singular;
            let has_relapsed = state.fall.has_relapsed(state.plain, is_prone);
            if self.is_outpaced(round)? || (has_relapsed && may_restart) {
                state.energy = None;
                break;
            }
            if !round.goes_on() {
                // With links, only a residual that rose first falls so far. That is the mark of a nearly
                // singular matrix, which magnifies what the rise has left in the residual's mean.
                if has_links && round.has_drifted() {
                    state.energy = None;
                }
                break;
            }
        }
        due.map_or(Ok(()), |alpha| self.correct(state.vectors[0], alpha))?;
        Ok(is_definite)
    }
}
