//! Tells when a solve is on course for more iterations than a medium with jumps should take.

/// The iterations that it may take to a tolerance of 1e-8.
const MOST: f64 = 20.0;
const TOLERANCE: f64 = 1e-8;
/// It is judged from this iteration on, by the fall over so many.
const FIRST: usize = 11;
const SPAN: usize = 4;
/// Levels that are only being tried, since they often do and cost less, are judged sooner.
const FIRST_ON_TRIAL: usize = 7;
/// In two axes, where other levels cost less, they are given up at this iteration if they are on course for so many.
const EARLY: (usize, f64) = (4, 60.0);
/// By this iteration, pairs have taken about as long as links would for the whole solve.
const LATE: usize = 40;
/// And so many as aggregates would.
const WORTH_AGGREGATES: f64 = 100.0;
/// Other levels would take about so many iterations too.
const NEARLY: f64 = 5.0;

pub struct Pace {
    /// Whether the cycle has been seen to magnify a residual, which needs no further trial.
    pub is_wild: bool,
    /// Whether [`EARLY`] holds.
    is_hasty: bool,
    first: usize,
    most: f64,
    /// By which a finer tolerance has moved the goal.
    allowance: f64,
    /// After each iteration, the logarithm of the least residual so far over its goal.
    left: Vec<f64>,
}

impl Pace {
    pub fn new(tolerance: f64, is_on_trial: bool) -> Self {
        Self {
            is_wild: false,
            is_hasty: false,
            first: if is_on_trial { FIRST_ON_TRIAL } else { FIRST },
            most: MOST,
            allowance: (TOLERANCE / tolerance).max(1.0),
            left: vec![],
        }
    }

    /// For a solve whose goal is this share of the one that counts.
    pub fn short_of(mut self, share: f64) -> Self {
        self.allowance /= share;
        self
    }

    /// For a grid with so many `axes`.
    pub fn in_axes(mut self, axes: usize) -> Self {
        self.is_hasty = axes < 3 && self.first == FIRST_ON_TRIAL;
        self
    }

    /// Takes the residual's norm after an iteration.
    pub fn note(&mut self, norm: f64, goal: f64) {
        let left = libm::log(norm / (goal * self.allowance));
        (self.left).push(self.left.last().map_or(left, |last| last.min(left)));
    }

    /// Puts off the judgement, and says whether it still could. It is milder if the other levels are
    /// aggregates.
    pub fn defer(&mut self, is_for_aggregates: bool) -> bool {
        if is_for_aggregates {
            self.most = WORTH_AGGREGATES;
        }
        std::mem::replace(&mut self.first, LATE) < LATE
    }

    pub fn is_slow(&self) -> bool {
        let done = self.left.len();
        if done < self.first {
            let is_hopeless =
                self.is_hasty && done == EARLY.0 && self.takes_over(EARLY.1, done - 1);
            return (self.is_wild || is_hopeless) && self.first < LATE;
        }
        self.takes_over(self.most, SPAN)
    }

    /// Whether it needs over so many iterations in all, at the rate of the last `span`.
    fn takes_over(&self, most: f64, span: usize) -> bool {
        let done = self.left.len();
        let (before, now) = (self.left[done - 1 - span], self.left[done - 1]);
        now > (before - now) / span as f64 * (most - done as f64).max(NEARLY)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The iteration after which a steady fall to the tolerance, in so many, is found slow.
    fn found(mut pace: Pace, iterations: i32, tolerance: f64) -> Option<i32> {
        (1..=iterations).find(|&done| {
            let share = f64::from(done) / f64::from(iterations);
            pace.note(tolerance.powf(share), tolerance);
            pace.is_slow()
        })
    }

    #[test]
    fn a_finer_tolerance_may_take_longer() {
        let found =
            |iterations, tolerance| found(Pace::new(tolerance, false), iterations, tolerance);
        assert_eq!([19, 21].map(|n| found(n, 1e-8)), [None, Some(11)]);
        assert_eq!([29, 31].map(|n| found(n, 1e-12)), [None, Some(11)]);
    }

    #[test]
    fn levels_on_trial_are_judged_sooner_and_can_be_put_off_once() {
        assert_eq!(found(Pace::new(1e-8, true), 21, 1e-8), Some(7));
        let deferred = |iterations, is_for_aggregates| {
            let mut pace = Pace::new(1e-8, true);
            assert!(pace.defer(is_for_aggregates) && !pace.defer(is_for_aggregates));
            found(pace, iterations, 1e-8)
        };
        assert_eq!([44, 46].map(|n| deferred(n, false)), [None, Some(40)]);
        assert_eq!([99, 101].map(|n| deferred(n, true)), [None, Some(40)]);
    }
}
