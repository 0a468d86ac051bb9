//! The size of the right side, which sets the scale of all vectors, and whether it can be met.

use anyhow::Result;
use gridloom_stencil::ir::{Precision, Term};

use super::failure::Fault;
use super::scaling::Measured;
use super::system::{RESIDUAL, System};
use super::target::{Norms, Target};
use super::terms::{LARGEST_ROW, MOST_SCALE};
use crate::device::multigrid::{Kind, Task};

/// The sums cannot tell a mean below this share of the right side from 0.
const UNSEEN_MEAN: f64 = 1e-11;
/// A scale that is within so many powers of 2 of the best is not worth another trip through memory.
const LEEWAY: i32 = 16;
/// What underflow leaves in a row, in the precision's least numbers. The residual has more than the
/// field, since a flux that has underflowed is still to be divided by a spacing.
const UNDERFLOW: Norms = Norms {
    plain: 1024.0,
    scaled: 2.0,
};

struct RightSide {
    norms: Norms,
    /// The share of it that lies in its mean over the live nodes, and the share at dead ones.
    constant: f64,
    dead: f64,
    /// Over the live nodes.
    total: f64,
}

/// The gap between 1 and the next number, and the least number above 0.
pub fn limits(precision: Precision) -> (f64, f64) {
    match precision {
        Precision::F32 => (f32::EPSILON.into(), f32::from_bits(1).into()),
        Precision::F64 => (f64::EPSILON, f64::from_bits(1)),
    }
}

impl System<'_, '_> {
    /// Whether the first guess is 0 everywhere. One plane tells for most that are not.
    fn starts_from_zero(&mut self) -> Result<bool> {
        let finest = &self.hierarchy.levels[0];
        let planes = i64::from(finest.shape.grid.size[0]);
        for [lo, hi] in [[planes / 2, planes / 2 + 1], [0, planes]] {
            finest.each(self.machine, Kind::Term, |part, task| {
                let own = part.own;
                Task {
                    sums: 1,
                    numbers: [1.0; 3],
                    field: self.unknown[part.slot],
                    ..task
                }
                .on(own.along(0, own.lo[0].max(lo), own.hi[0].min(hi)))
            })?;
            if self.machine.values()?[0] != 0.0 {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Measures the auxiliary field, and sets the scale.
    fn right_side(&mut self) -> Result<RightSide> {
        let measure = |system: &mut Self, scale| {
            let vectors = [
                None,
                None,
                None,
                None,
                system.has_residual.then_some(RESIDUAL),
            ];
            system.run(Kind::Residual, 4, [scale, 0.0, system.offset], vectors)?;
            system.machine.values()
        };
        let (mut scale, mut sums) = (LARGEST_ROW, measure(self, LARGEST_ROW)?);
        if !(1e-200..1e200).contains(&sums[0]) {
            self.run(Kind::Term, 1, [1.0; 3], [None; 5])?;
            let [size, ..] = self.machine.sums()?;
            scale = if size.value().is_nan() {
                f64::NAN
            } else {
                1.0 / size.magnitude()
            };
            sums = measure(self, scale)?;
        }
        let [square, scaled, total, dead] = sums;
        // Residuals and corrections are to lie as far from the two ends of f32's range. In a uniform
        // medium the latter are then about 1.
        let typical = |square: f64| (square / self.nodes()).sqrt();
        let middle = (typical(square) * typical(scaled) / LARGEST_ROW).sqrt();
        let power = -libm::frexp(middle).1;
        self.has_residual &= power.abs() <= LEEWAY;
        let factor = match self.has_residual {
            true => 1.0,
            false => libm::scalbn(1.0, power).min(MOST_SCALE / scale),
        };
        self.scale = scale * factor;
        let live = self.hierarchy.nature.live.max(1.0);
        Ok(RightSide {
            norms: Norms {
                plain: square.sqrt() * factor,
                scaled: scaled.sqrt() * factor,
            },
            constant: total.abs() / (live * square).sqrt(),
            dead: (dead / square).sqrt(),
            total: total * factor,
        })
    }

    /// Whether the roundings of the right side's own terms can have made its `total`, as they do in
    /// the divergence of a flow that has settled. It leaves the right side in the auxiliary field.
    fn is_rounding(&mut self, total: f64) -> Result<bool> {
        let (epsilon, least) = limits(self.precision);
        self.machine.give(Term::Magnitude)?;
        self.run(Kind::Term, 1, [self.scale, 0.0, 0.0], [None; 5])?;
        let [magnitude, ..] = self.machine.values()?;
        self.machine.give(Term::RightSide)?;
        Ok(total.abs() <= epsilon * magnitude + least * self.scale * self.nodes())
    }

    /// What the iteration is to reach. None if the right side is 0, and then so is the unknown.
    pub fn target(&mut self) -> Result<Result<Option<Target>, Fault>> {
        let (nature, tolerance) = (self.hierarchy.nature, self.solve.tolerance);
        // A singular system's residual still needs its mean taken out.
        self.has_residual = !nature.is_singular && !self.is_scaled() && self.starts_from_zero()?;
        let (mut right, mut measured) = (self.right_side()?, Measured::RightSide);
        if right.norms.plain == 0.0 {
            // What is left then comes from the values in obstacles, which rows beside them may read.
            self.clear()?;
            self.true_residual(RESIDUAL)?;
            (right, measured) = (self.right_side()?, Measured::Residual);
            if right.norms.plain == 0.0 {
                let is_zero = self.is_zero_as_written()?;
                return Ok(if is_zero { Ok(None) } else { Err(Fault::Range) });
            }
        }
        if right.norms.plain.is_nan() {
            return Ok(Err(Fault::RightSide));
        }
        let (least, root) = (limits(self.precision).1, self.nodes().sqrt());
        let floor = least * self.scale * root * UNDERFLOW.plain;
        // The tests for a solution and for a floor trust the balanced rows, which must then have their digits.
        let is_tested = nature.is_singular || right.dead > 0.0 || self.goes_further();
        if self.is_scaled() && is_tested && tolerance * right.norms.plain < floor {
            return Ok(Err(Fault::Range));
        }
        if right.dead >= tolerance {
            return Ok(Err(Fault::Obstacle(right.dead)));
        }
        let mut unmet = right.dead;
        if nature.is_singular && self.is_symmetric() {
            unmet = libm::hypot(right.dead, right.constant);
            if unmet >= tolerance / 2.0 && self.is_rounding(right.total)? {
                self.offset = right.total / nature.volume / self.scale;
                (unmet, right) = (right.dead, self.right_side()?);
                if right.norms.plain == 0.0 {
                    self.clear()?;
                    self.true_residual(RESIDUAL)?;
                    return Ok(Ok(None));
                }
            } else if unmet >= tolerance.max(UNSEEN_MEAN) {
                return Ok(Err(Fault::Mean(right.constant)));
            }
            self.mean = right.total / nature.live;
        }
        let norms = self.as_written(measured, right.norms)?;
        let fits = |norm: f64| (1e-100..1e100).contains(&norm);
        if self.is_scaled() && !(fits(norms.plain) && fits(norms.scaled)) {
            return Ok(Err(Fault::Range));
        }
        let room = 1.0 - unmet * unmet / (tolerance * tolerance);
        Ok(Ok(Some(Target {
            right: norms,
            tolerance: tolerance * self.demands.strictness,
            room: room.max(0.01).sqrt(),
            underflow: Norms {
                plain: floor,
                scaled: match self.is_scaled() {
                    // The rows may underflow long before the correction does.
                    true => 0.0,
                    false => least / self.unit() * root * UNDERFLOW.scaled,
                },
            },
        })))
    }
}
