//! Van der Vorst's BiCGSTAB, for any other stencil. It needs no more of that than its residual.

use anyhow::Result;
use gridloom_stencil::ir::Precision;

use super::level::{CYCLE, Name};
use super::round::{LINKED_DROP, Round};
use super::system::{DIRECTION, RESIDUAL, RESULT, System};
use super::target::Norms;

/// A pocket magnifies roundings until the cycle is hardly linear, so BiCGSTAB starts afresh this often.
const ROUND_WITH_POCKETS: u64 = 10;
/// A cycle is *wild* if the stencil makes of its result so many times the residual that it was given.
/// Pairs do that to a fast flow whose rows differ much in size.
const WILD: f64 = 100.0;
/// In f32, a probe changes the residual by about so many times the right side,
const LOUDNESS: f64 = 16.0;
/// unless that takes more than so many times the cycle's result.
const MOST_GAIN: f64 = 1e12;
/// In f64 it changes it by at least so many times the floor, which is half of the digits.
const OVER_FLOOR: f64 = 1e8;

const SPARE: Name = CYCLE[2];
const SHADOW: Name = Name::Vector(4);
const PRODUCTS: [Name; 2] = [Name::Vector(5), Name::Vector(6)];

/// The stencil times the result of a cycle.
struct Product {
    square: f64,
    /// With another vector.
    inner: f64,
    /// So many times that result is still in the unknown.
    added: f64,
}

impl System<'_, '_> {
    /// Runs a round from a residual with those `norms`. `right` is the norm of the right side.
    pub fn stabilized(&mut self, round: &mut Round, right: f64, norms: Norms) -> Result<()> {
        let mut loud = match self.precision {
            Precision::F32 => LOUDNESS * right,
            Precision::F64 => self.over_floor(norms)?,
        };
        let [v, t] = PRODUCTS;
        self.hierarchy.levels[0].make_room(self.machine, &[DIRECTION, SHADOW, v, t])?;
        self.round_began = self.iterations;
        // Risky links leave a few slow errors, which each round would have to find again.
        if self.hierarchy.has_links() && !self.hierarchy.is_risky() {
            round.shorten(LINKED_DROP);
        }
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
            let Some(product) = self.probe([DIRECTION, v, SHADOW], round, loud)? else {
                break;
            };
            let alpha = or_none(rho / product.inner);
            self.correct(RESULT, alpha - product.added)?;
            round.norm = self.add(RESIDUAL, RESIDUAL, -alpha, v, SHADOW)?[0].sqrt();
            if round.has_met_goal() {
                break;
            }
            let Some(product) = self.probe([RESIDUAL, t, RESIDUAL], round, loud)? else {
                break;
            };
            if let Some(pace) = &mut self.pace {
                pace.is_wild |= product.square.sqrt() > WILD * round.norm;
            }
            let omega = or_none(product.inner / product.square);
            self.correct(RESULT, omega - product.added)?;
            let [square, next] = self.add(RESIDUAL, RESIDUAL, -omega, t, SHADOW)?;
            let beta = next / std::mem::replace(&mut rho, next) * alpha / omega;
            round.note(square.sqrt());
            if self.is_outpaced(round)? || !round.goes_on() || or_none(beta) == 0.0 {
                break;
            }
            // The floor may be why. It was not known if the round began from 0.
            if self.precision == Precision::F64 && round.has_just_slowed() {
                let norms = self.norms_of(RESIDUAL)?;
                loud = self.over_floor(norms)?;
            }
            self.combine(
                DIRECTION,
                [(1.0, RESIDUAL), (beta, DIRECTION), (-beta * omega, v)],
                SHADOW,
            )?;
        }
        Ok(())
    }

    /// How loud a probe in f64 is to be, judging the floor by a residual with those `norms`.
    fn over_floor(&mut self, norms: Norms) -> Result<f64> {
        Ok(OVER_FLOOR * norms.get(self.norm) / self.last_digits(norms)?)
    }

    /// Tries what the cycle makes of `rhs` on the unknown. Since the stencil is linear, the fall in the residual
    /// is the stencil times that, and goes to `out`. None says that it has met the goal.
    ///
    /// That fall would soon be lost in the roundings of the residual. So the result is magnified
    /// until the fall is about as `loud` as that. In f64 it stays added, while in f32 the unknown is put back from a
    /// copy, for which a vector has just the room.
    fn probe(
        &mut self,
        [rhs, out, with]: [Name; 3],
        round: &mut Round,
        loud: f64,
    ) -> Result<Option<Product>> {
        (self.hierarchy).cycle(self.machine, [rhs, RESULT, SPARE], false)?;
        let most = match self.precision {
            Precision::F32 => MOST_GAIN,
            // Taking more back would round the unknown by more than the result is rounded.
            Precision::F64 => f64::from(f32::EPSILON) / f64::EPSILON,
        };
        let wanted = f64::max(loud / round.norm, 1.0).min(most);
        let mut gain = libm::scalbn(0.5, libm::frexp(wanted).1);
        if self.precision == Precision::F64 {
            self.correct(RESULT, gain)?;
            let norm = self.true_residual(out)?.get(self.norm);
            if norm <= round.goal {
                round.norm = norm;
                return Ok(None);
            }
            return self.product([out, with], gain, gain).map(Some);
        }
        self.set_aside(false)?;
        // A field near the end of the range has no room for that.
        if !self.residual_with(out, gain)? {
            gain = 1.0;
            self.residual_with(out, gain)?;
        }
        self.product([out, with], gain, 0.0).map(Some)
    }

    /// Sets `out` to the residual with so many times the cycle's result added, and says whether that is finite.
    /// The unknown is then put back.
    fn residual_with(&mut self, out: Name, gain: f64) -> Result<bool> {
        self.correct(RESULT, gain)?;
        let norms = self.true_residual(out)?;
        self.set_aside(true)?;
        Ok(norms.plain.is_finite())
    }

    /// From such a residual in `out`, which it overwrites.
    fn product(&mut self, [out, with]: [Name; 2], gain: f64, added: f64) -> Result<Product> {
        let fall = [(1.0 / gain, RESIDUAL), (-1.0 / gain, out), (0.0, RESIDUAL)];
        let [square, inner] = self.combine(out, fall, with)?;
        Ok(Product {
            square,
            inner,
            added,
        })
    }

    /// Copies an unknown in f32 to the spare vector, or if it `restores`, back.
    fn set_aside(&mut self, restores: bool) -> Result<()> {
        self.copy_unknown(1, restores, |part| part.array(SPARE))
    }
}
