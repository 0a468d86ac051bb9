//! Sums that no order changes, at a few additions for each term.
//!
//! This is Demmel and Nguyen's binned sum with two bins of 40 bits, so it keeps at least 40 bits below
//! the largest term. That is enough to steer an iteration, and far cheaper than a problem's own
//! reductions. `cuda/multigrid/sum.cu` does the same on a GPU.

use gridloom_stencil::cuda::args::SOLVE_BINS;

const BITS: i32 = 40;
/// The bin of what is NaN, infinite or nearly so.
const OVERFLOW: i32 = SOLVE_BINS as i32 - 1;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sum {
    /// The bin of the largest term.
    pub top: i32,
    /// The units in that bin, and in the one below.
    pub units: [i128; 2],
}

fn exponent(bin: i32) -> i32 {
    BITS * bin - 1074
}

impl Sum {
    pub const EMPTY: Self = Self {
        top: 1,
        units: [0; 2],
    };

    /// An i64 holds the units of so many.
    const MOST_TERMS: usize = 1 << 23;

    #[inline(always)]
    pub fn add(&mut self, terms: &[f64]) {
        assert!(terms.len() <= Self::MOST_TERMS);
        let mut largest = 0;
        for term in terms {
            largest = largest.max((term.to_bits() >> 52) as i32 & 0x7ff);
        }
        self.raise((largest + 52) / BITS);
        if self.top == OVERFLOW {
            return;
        }
        // Adding 1.5 * 2^52 units rounds to whole units, which the last bits of the result count.
        let rounder = |bin: i32| f64::from_bits(((BITS * bin + 1) as u64) << 52 | 1 << 51);
        let (high, low) = (rounder(self.top), rounder(self.top - 1));
        let (mut highs, mut lows) = (0, 0);
        for term in terms {
            let rounded = term + high;
            let rest = (term - (rounded - high)) + low;
            highs += rounded.to_bits() as i64 - high.to_bits() as i64;
            lows += rest.to_bits() as i64 - low.to_bits() as i64;
        }
        self.units = [
            self.units[0] + i128::from(highs),
            self.units[1] + i128::from(lows),
        ];
    }

    /// Keeps the bins from `top` down, if that is higher.
    pub fn raise(&mut self, top: i32) {
        match top - self.top {
            ..=0 => return,
            1 => self.units = [0, self.units[0]],
            _ => self.units = [0; 2],
        }
        self.top = top;
    }

    pub fn merge(&mut self, mut other: Self) {
        self.raise(other.top);
        other.raise(self.top);
        self.units = [0, 1].map(|bin| self.units[bin] + other.units[bin]);
    }

    /// NaN if a term was not finite.
    pub fn value(&self) -> f64 {
        let units = (self.units[0] << BITS) + self.units[1];
        match self.top {
            OVERFLOW => f64::NAN,
            top => libm::scalbn(units as f64, exponent(top - 1)),
        }
    }

    /// A power of 2 within a factor of 2^21 of the largest term.
    pub fn magnitude(&self) -> f64 {
        libm::scalbn(1.0, exponent(self.top) + BITS / 2)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sum(terms: &[f64], group: usize) -> f64 {
        let mut all = Sum::EMPTY;
        for terms in terms.chunks(group) {
            let mut part = Sum::EMPTY;
            part.add(terms);
            all.merge(part);
        }
        all.value()
    }

    #[test]
    fn neither_order_nor_grouping_changes_a_sum() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let (middle, spread) = (random.i32(-1000..800), random.i32(1..150));
            let term = |_| libm::scalbn(random.f64() - 0.5, middle + random.i32(0..spread));
            let mut terms = Vec::from_iter((0..300).map(term));
            let (whole, plain) = (sum(&terms, 300), terms.iter().sum::<f64>());
            let largest = terms.iter().fold(0.0, |most, term| term.abs().max(most));
            assert!((whole - plain).abs() <= 300.0 * 1e-12 * largest);
            for group in [1, 7, 100] {
                random.shuffle(&mut terms);
                assert_eq!(sum(&terms, group).to_bits(), whole.to_bits());
            }
        }
    }

    #[test]
    fn a_term_that_is_not_finite_shows() {
        for term in [f64::NAN, f64::INFINITY, f64::MIN] {
            assert!(sum(&[1.0, term, 2.0], 1).is_nan());
        }
    }
}
