//! What the parts of one solve share, and the tasks that they all run on the finest level.

use std::rc::Rc;

use anyhow::Result;
use gridloom_stencil::ir::{Precision, Solve};

use super::hierarchy::Hierarchy;
use super::level::{CYCLE, Name};
use super::machine::Machine;
use super::pace::Pace;
use super::remedies::Escalation;
use super::right_side::limits;
use super::scaling::Measured;
use super::second_guess::{Original, Shift};
use super::target::{Norm, Norms, Target};
use crate::device::multigrid::{Array, Kind, Task};

/// Roundings leave a residual that asks for up to so many units of the last digit.
const AT_FLOOR: f64 = 4.0;
/// A mean of up to this share of a residual does not show within a round.
const STRAY: f64 = 1e-5;
/// Nor may it be over this share divided by the nodes along an axis, since the cycle sums it up along that.
const STRAY_IN_ALL: f64 = 1e-2;
/// A grid is long with over so many nodes along an axis,
const LONG: f64 = 1e4;
/// unless a mass keeps corrections short, by a slack below this.
const LOOSELY_HELD: f64 = 1e3;

pub const RESIDUAL: Name = CYCLE[0];
pub const RESULT: Name = CYCLE[1];
pub const DIRECTION: Name = Name::Vector(3);

/// How far a solve goes.
#[derive(Clone, Copy)]
pub struct Demands {
    /// The share of the tolerance that it aims at.
    pub strictness: f64,
    pub at_most: u64,
    /// A round ends once so many iterations have not halved its least residual.
    pub patience: u64,
    /// Whether it ends with a [`super::finish`].
    pub finishes: bool,
}

/// One call of a solve. Norms are of the residual times `scale`.
pub struct System<'a, 'm> {
    pub machine: &'a mut Machine<'m>,
    pub hierarchy: &'a mut Hierarchy,
    pub solve: &'a Solve,
    pub precision: Precision,
    pub demands: Demands,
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
    pub last_target: Option<Target>,
    /// The norm of the first guess in the unknown's own unit, once [`Self::note_guess`] has run. 0 if it does not count.
    pub guess: Option<f64>,
    /// The scaled norm of the unknown's last digits, if it has been measured since the last residual.
    last_digit: Option<f64>,
    /// While it runs from one.
    pub second_guess: Option<(Rc<Original>, Shift)>,
}

impl<'a, 'm> System<'a, 'm> {
    /// After so many `iterations`.
    pub fn new(
        machine: &'a mut Machine<'m>,
        hierarchy: &'a mut Hierarchy,
        (solve, precision): (&'a Solve, Precision),
        iterations: u64,
    ) -> Result<Self> {
        Ok(Self {
            unknown: machine.field(solve.field)?,
            residual: machine.field(solve.residual)?,
            pace: Some(hierarchy.pace(solve, hierarchy.is_on_trial(solve))),
            machine,
            hierarchy,
            solve,
            precision,
            demands: Demands {
                strictness: 1.0,
                at_most: solve.at_most,
                patience: u64::MAX,
                finishes: solve.follows_roundings,
            },
            scale: 1.0,
            mean: 0.0,
            offset: 0.0,
            norm: Norm::Plain,
            has_changed: false,
            has_residual: false,
            iterations,
            escalation: None,
            round_began: iterations,
            last_target: None,
            guess: None,
            last_digit: None,
            second_guess: None,
        })
    }

    pub fn is_symmetric(&self) -> bool {
        self.hierarchy.nature.is_symmetric && self.solve.operator.is_star
    }

    pub fn nodes(&self) -> f64 {
        self.hierarchy.levels[0].shape.nodes() as f64
    }

    /// Whether a smooth correction spans so many nodes that f32 loses its second differences. The residual then
    /// rises far in the first iteration, and a method soon loses track of it. Not for an unknown in f32, whose floor
    /// is then so high that short rounds would not see a source below it.
    pub fn is_long(&self) -> bool {
        let slack = self.hierarchy.nature.slack;
        self.precision == Precision::F64
            && self.longest() > LONG
            && (slack == 0.0 || slack > LOOSELY_HELD)
    }

    /// The nodes along the longest axis.
    pub fn longest(&self) -> f64 {
        self.hierarchy.levels[0].shape.longest()
    }

    pub fn has_time(&self) -> bool {
        self.iterations < self.demands.at_most
    }

    /// What a vector's unit is of the unknown's.
    pub fn unit(&self) -> f64 {
        self.hierarchy.nature.scale / self.scale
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
        self.last_digit = None;
        (self.machine.stages).residual(std::mem::take(&mut self.has_changed))?;
        let nature = self.hierarchy.nature;
        let takes_mean = nature.is_singular && self.is_symmetric();
        let measure = |system: &mut Self| {
            let numbers = [system.scale, system.mean, system.offset];
            let vectors = [None, None, None, None, Some(out)];
            system.run(Kind::Residual, 2 + i64::from(takes_mean), numbers, vectors)?;
            system.machine.values()
        };
        let [plain, mut scaled, total, _] = measure(self)?;
        // Every residual would have the same total, but for roundings. Near a floor those are a part of it that
        // conjugate gradients cannot cut, and on which they would diverge.
        if takes_mean && total.is_finite() {
            let before = std::mem::replace(&mut self.mean, total / nature.live);
            let stray = STRAY.min(STRAY_IN_ALL / self.longest());
            if (self.mean - before).abs() > stray * (plain / nature.live).sqrt() {
                [_, scaled, ..] = measure(self)?;
            }
        }
        Ok(Norms {
            plain: plain.sqrt(),
            scaled: scaled.sqrt(),
        })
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

    /// The change that the residual asks of the unknown, in units of its last digit. Values in obstacles do not
    /// count. Collective, and it may overwrite the result of the cycle.
    pub fn last_digits(&mut self, residual: Norms) -> Result<f64> {
        if let Some(digit) = self.last_digit {
            return Ok(residual.scaled / digit);
        }
        let digit = limits(self.precision).0 * self.measure_unknown(RESULT)?[0];
        Ok(residual.scaled / *self.last_digit.insert(digit))
    }

    /// The norm of the unknown outside obstacles, and its product `with` a vector. It overwrites the result of
    /// the cycle.
    pub fn measure_unknown(&mut self, with: Name) -> Result<[f64; 2]> {
        let only_out = [None, None, None, None, Some(RESULT)];
        self.run(Kind::Compare, 2, [1.0 / self.unit(), 0.0, 0.0], only_out)?;
        self.machine.values()?;
        let vectors = [RESULT, RESULT, RESULT, with, RESULT].map(Some);
        self.run(Kind::Combine, 2, [1.0, 0.0, 0.0], vectors)?;
        let [square, product, ..] = self.machine.values()?;
        Ok([square.sqrt(), product])
    }

    /// By [`Self::last_digits`].
    pub fn is_at_floor(&mut self, residual: Norms) -> Result<bool> {
        Ok(self.last_digits(residual)? <= AT_FLOOR)
    }

    /// Sets `out` to a sum of vectors, and gives its square and its product with `with`.
    pub fn combine(&mut self, out: Name, terms: [(f64, Name); 3], with: Name) -> Result<[f64; 2]> {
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

    pub fn norms_of(&mut self, vector: Name) -> Result<Norms> {
        self.run(Kind::Combine, 4, [1.0, 0.0, 0.0], [Some(vector); 5])?;
        let [plain, _, scaled, _] = self.machine.values()?.map(f64::sqrt);
        Ok(Norms { plain, scaled })
    }

    /// `out = a + factor * b`.
    pub fn add(
        &mut self,
        out: Name,
        a: Name,
        factor: f64,
        b: Name,
        with: Name,
    ) -> Result<[f64; 2]> {
        self.combine(out, [(1.0, a), (factor, b), (0.0, a)], with)
    }
}
