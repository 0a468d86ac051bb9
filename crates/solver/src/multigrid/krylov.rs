//! Krylov methods. Each runs for a round, which starts from the true residual and ends before f32
//! can have drifted from it.

use std::rc::Rc;

use anyhow::Result;
use gridloom_stencil::ir::Solve;

use super::fall::Fall;
use super::hierarchy::Hierarchy;
use super::level::{CYCLE, Level, Name};
use super::machine::Machine;
use super::pace::Pace;
use super::remedies::{Escalation, Outlook};
use super::routes::Wanted;
use super::second_guess::{Original, Shift};
use super::target::{Norm, Norms, Target};
use crate::device::multigrid::{Array, Kind, Task};

/// A round ends when its residual has fallen to this share of its largest,
const DROP: f64 = 1e-4;
/// or has grown by this factor.
const GROWTH: f64 = 1e8;
/// A cycle with links costs many residuals, and magnifies what roundings add to the mean of a region
/// that is closed off. So its round ends as soon as this share of the first residual is left.
const LINKED_DROP: f64 = 1e-2;
/// Risky levels that take so many iterations for a round do not suit the solve, and others may.
const LONGEST_ROUND: u64 = 50;
/// A pocket magnifies roundings until the cycle is hardly linear, so BiCGSTAB starts afresh this often.
const ROUND_WITH_POCKETS: u64 = 10;

pub const RESIDUAL: Name = CYCLE[0];
const RESULT: Name = CYCLE[1];
const DIRECTION: Name = Name::Vector(3);
const SHADOW: Name = Name::Vector(4);
const PRODUCTS: [Name; 2] = [Name::Vector(5), Name::Vector(6)];
/// What each method needs besides the cycle's vectors.
pub const CONJUGATE_VECTORS: [Name; 1] = [DIRECTION];
pub const STABILIZED_VECTORS: [Name; 4] = [DIRECTION, SHADOW, PRODUCTS[0], PRODUCTS[1]];

/// One call of a solve. Norms are of the residual times `scale`.
pub struct System<'a, 'm> {
    pub machine: &'a mut Machine<'m>,
    pub hierarchy: &'a mut Hierarchy,
    pub solve: &'a Solve,
    /// For each slot.
    pub unknown: Vec<Array>,
    pub residual: Vec<Array>,
    pub scale: f64,
    /// The mean of the residual, if no solution can change that.
    pub mean: f64,
    /// What roundings have added to each live row's right side, before `scale`.
    pub offset: f64,
    /// The one that the round follows. BiCGSTAB's products are weighted alike.
    pub norm: Norm,
    pub has_changed: bool,
    /// Whether the right side is the first residual, and was stored as that when it was measured.
    pub has_residual: bool,
    pub iterations: u64,
    /// While other levels might help a slow solve.
    pub pace: Option<Pace>,
    /// That for which the last round was cut short.
    pub escalation: Option<Escalation>,
    /// The iterations before the last round of BiCGSTAB.
    pub round_began: u64,
    pub at_most: u64,
    /// A round ends once so many iterations have not halved its least residual.
    pub patience: u64,
    /// It also ends at this share of its first residual.
    pub early_end: f64,
    pub last_target: Option<Target>,
    /// The share of the tolerance that it aims at.
    pub strictness: f64,
    /// While it runs from one.
    pub second_guess: Option<(Rc<Original>, Shift)>,
}

/// What conjugate gradients keep from round to round.
pub struct Conjugate {
    /// The last direction, and the spare vector of the cycle.
    vectors: [Name; 2],
    /// The last residual times what the cycle made of it. None starts afresh.
    energy: Option<f64>,
    /// The plain norm that it takes the residual to have.
    plain: f64,
    /// Since it last started afresh.
    fall: Fall,
}

impl Conjugate {
    pub const START: Self = Self {
        vectors: [DIRECTION, CYCLE[2]],
        energy: None,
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

/// Follows the norms of a round.
struct Round {
    first: f64,
    largest: f64,
    goal: f64,
    /// The last norm that was half of the one before it here, and the iterations since.
    mark: (f64, u64),
    patience: u64,
}

impl Round {
    fn new(system: &System, first: f64, goal: f64, is_short: bool) -> Self {
        let share = system
            .early_end
            .max(if is_short { LINKED_DROP } else { 0.0 });
        Self {
            first,
            largest: first,
            goal: goal.max(share * first),
            mark: (first, 0),
            patience: system.patience,
        }
    }

    fn goes_on(&mut self, norm: f64) -> bool {
        self.largest = self.largest.max(norm);
        self.mark = match self.mark {
            (mark, _) if norm < 0.5 * mark => (norm, 0),
            (mark, since) => (mark, since + 1),
        };
        let is_stuck = self.mark.1 >= self.patience;
        norm > self.goal && !self.has_drifted(norm) && norm < GROWTH * self.first && !is_stuck
    }

    fn has_drifted(&self, norm: f64) -> bool {
        norm <= DROP * self.largest
    }
}

impl System<'_, '_> {
    fn finest(&self) -> &Level {
        &self.hierarchy.levels[0]
    }

    /// Runs a task on the finest level, with those vectors as its `x`, `rhs`, `other`, `with` and `out`.
    pub fn run(
        &mut self,
        kind: Kind,
        sums: i64,
        numbers: [f64; 3],
        vectors: [Option<Name>; 5],
    ) -> Result<()> {
        let field = match kind {
            Kind::Residual | Kind::Term => &self.residual,
            _ => &self.unknown,
        };
        self.has_changed |= matches!(kind, Kind::Advance | Kind::Shift);
        self.hierarchy.levels[0].each(self.machine, kind, |part, task| {
            let arrays = vectors.map(|name| name.map_or(Array::default(), |name| part.array(name)));
            let ([x, rhs, other, with, out], field) = (arrays, field[part.slot]);
            Task {
                sums,
                numbers,
                field,
                x,
                rhs,
                other,
                with,
                out,
                ..task
            }
        })
    }

    /// Has the stencil itself give the residual, puts it in `out`, and gives its norms.
    pub fn true_residual(&mut self, out: Name) -> Result<Norms> {
        self.machine.flush()?;
        (self.machine.stages).residual(std::mem::take(&mut self.has_changed))?;
        // Every residual has the same total, and a small one shows more of its digits. An error in the
        // mean is a floor for the smallest rows.
        let nature = self.hierarchy.nature;
        let takes_mean = nature.is_singular && self.is_symmetric() && self.iterations > 0;
        self.run(
            Kind::Residual,
            2 + i64::from(takes_mean),
            [self.scale, self.mean, self.offset],
            [None, None, None, None, Some(out)],
        )?;
        let [plain, scaled, total, _] = self.machine.values()?;
        if takes_mean {
            self.mean = total / nature.live;
        }
        Ok(Norms {
            plain: plain.sqrt(),
            scaled: scaled.sqrt(),
        })
    }

    /// What a vector's unit is of the unknown's.
    pub fn unit(&self) -> f64 {
        self.hierarchy.nature.scale / self.scale
    }

    fn has_time(&self) -> bool {
        self.iterations < self.at_most
    }

    pub fn is_overdue(&self) -> bool {
        self.hierarchy.is_risky() && self.iterations >= self.round_began + LONGEST_ROUND
    }

    /// Takes the residual's norm after an iteration, and says whether the round is to end for better levels.
    fn is_outpaced(&mut self, norm: f64, goal: f64) -> Result<bool> {
        let is_slow = |pace: &mut Pace| {
            pace.note(norm, goal);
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

    /// A round of conjugate gradients from a residual with this `norm`. Gives the norm that it takes
    /// the residual to have, or None if the matrix is not definite.
    pub fn conjugate(
        &mut self,
        state: &mut Conjugate,
        mut norm: f64,
        goal: f64,
        may_restart: bool,
    ) -> Result<Option<f64>> {
        let has_links = self.hierarchy.has_links();
        let (mut round, mut is_definite) = (Round::new(self, norm, goal, has_links), true);
        // The unknown takes two directions at a time, and this much of the last is still due.
        let mut due = None;
        while self.has_time() {
            let [last, next] = state.vectors;
            self.hierarchy
                .cycle(self.machine, [RESIDUAL, RESULT, next], true)?;
            self.hierarchy.levels[0].exchange(self.machine, RESULT, Wanted::Faces)?;
            let [energy, ..] = self.machine.values()?;
            let (beta, kept) = state
                .energy
                .map_or((0.0, RESULT), |before| (energy / before, last));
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
            norm = self.machine.values()?[0].sqrt();
            state.plain = norm;
            if self.norm == Norm::Scaled {
                norm = self.add(RESIDUAL, RESIDUAL, 0.0, RESIDUAL, RESIDUAL)?[0].sqrt();
            }
            if self.is_outpaced(norm, goal)?
                || (state.fall.has_relapsed(state.plain) && may_restart)
            {
                state.energy = None;
                break;
            }
            if !round.goes_on(norm) {
                // With links, only a residual that rose first falls so far. That is the mark of a nearly
                // singular matrix, which magnifies what the rise has left in the residual's mean.
                if has_links && round.has_drifted(norm) {
                    state.energy = None;
                }
                break;
            }
        }
        due.map_or(Ok(()), |alpha| self.correct(state.vectors[0], alpha))?;
        Ok(is_definite.then_some(norm))
    }

    /// Sets `out` to a sum of vectors, and gives its square and its product with `with`.
    fn combine(&mut self, out: Name, terms: [(f64, Name); 3], with: Name) -> Result<[f64; 2]> {
        let [x, rhs, other] = terms.map(|(_, name)| Some(name));
        let first = if self.norm == Norm::Scaled { 2 } else { 0 };
        self.run(
            Kind::Combine,
            first as i64 + 2,
            terms.map(|(factor, _)| factor),
            [x, rhs, other, Some(with), Some(out)],
        )?;
        let sums = self.machine.values()?;
        Ok([sums[first], sums[first + 1]])
    }

    /// `out = a + factor * b`.
    fn add(&mut self, out: Name, a: Name, factor: f64, b: Name, with: Name) -> Result<[f64; 2]> {
        self.combine(out, [(1.0, a), (factor, b), (0.0, a)], with)
    }

    /// Adds to the unknown what the cycle makes of `rhs`. Since the stencil is linear, the fall in
    /// the residual is the stencil times that, and goes to `out`. Gives its square and its product
    /// with `with`, or None if the goal happens to be met.
    fn probe(&mut self, rhs: Name, out: Name, with: Name, goal: f64) -> Result<Option<[f64; 2]>> {
        self.hierarchy
            .cycle(self.machine, [rhs, RESULT, CYCLE[2]], false)?;
        self.correct(RESULT, 1.0)?;
        if self.true_residual(out)?.get(self.norm) <= goal {
            return Ok(None);
        }
        self.add(out, RESIDUAL, -1.0, out, with).map(Some)
    }

    /// A round of van der Vorst's BiCGSTAB, which needs no more of the stencil than its residual.
    pub fn stabilized(&mut self, norm: f64, goal: f64) -> Result<()> {
        self.round_began = self.iterations;
        // Risky links leave a few slow errors, which each round would have to find again.
        let is_short = self.hierarchy.has_links() && !self.hierarchy.is_risky();
        let mut round = Round::new(self, norm, goal, is_short);
        let [v, t] = PRODUCTS;
        self.add(SHADOW, RESIDUAL, 0.0, RESIDUAL, RESIDUAL)?;
        let [mut rho, _] = self.add(DIRECTION, RESIDUAL, 0.0, RESIDUAL, RESIDUAL)?;
        // A step that cannot be worked out is taken back.
        let or_none = |step: f64| {
            if step.is_finite() {
                f64::from(step as f32)
            } else {
                0.0
            }
        };
        let end = match self.hierarchy.nature.has_pockets {
            true => self.iterations + ROUND_WITH_POCKETS,
            false => u64::MAX,
        };
        while self.has_time() && self.iterations < end {
            self.iterations += 1;
            let Some([_, product]) = self.probe(DIRECTION, v, SHADOW, goal)? else {
                break;
            };
            let alpha = or_none(rho / product);
            self.correct(RESULT, alpha - 1.0)?;
            let [square, _] = self.add(RESIDUAL, RESIDUAL, -alpha, v, SHADOW)?;
            if square.sqrt() <= goal {
                break;
            }
            let Some([square, product]) = self.probe(RESIDUAL, t, RESIDUAL, goal)? else {
                break;
            };
            let omega = or_none(product / square);
            self.correct(RESULT, omega - 1.0)?;
            let [square, next] = self.add(RESIDUAL, RESIDUAL, -omega, t, SHADOW)?;
            let beta = next / std::mem::replace(&mut rho, next) * alpha / omega;
            let norm = square.sqrt();
            if self.is_outpaced(norm, goal)? || !round.goes_on(norm) || or_none(beta) == 0.0 {
                break;
            }
            self.combine(
                DIRECTION,
                [(1.0, RESIDUAL), (beta, DIRECTION), (-beta * omega, v)],
                SHADOW,
            )?;
        }
        Ok(())
    }

    pub fn nodes(&self) -> f64 {
        self.finest().shape.nodes() as f64
    }
}
