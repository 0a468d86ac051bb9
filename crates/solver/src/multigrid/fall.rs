//! Tells when conjugate gradients have run away, and must start afresh from the true residual.
//!
//! On a long grid with no walls, a correction is so smooth that f32 loses its differences. The residual
//! then falls steeply for a few iterations, and rises from there on. That of a slow solve rises and
//! falls all the time, and a fresh start would set it back.

/// A steep fall is to this share, and at least to a half in each iteration.
const DEEP: f64 = 0.05;
/// After one, the residual may rise by less than this factor.
const RELAPSE: f64 = 3.0;

pub struct Fall {
    iterations: i32,
    largest: f64,
    /// Since the fall was steep.
    least: Option<f64>,
}

impl Fall {
    pub const START: Self = Self {
        iterations: 0,
        largest: 0.0,
        least: None,
    };

    /// Takes the residual's norm after an iteration. Where a relapse `is_likely`, it needs no fall before it.
    pub fn has_relapsed(&mut self, norm: f64, is_likely: bool) -> bool {
        self.largest = self.largest.max(norm);
        let is_steep =
            is_likely || norm < self.largest * DEEP.min(libm::scalbn(1.0, -self.iterations));
        self.iterations += 1;
        self.least = (self.least.map(|least| least.min(norm))).or(is_steep.then_some(norm));
        self.least.is_some_and(|least| norm > RELAPSE * least)
    }
}
