//! How small the residual must be.
//!
//! The tolerance is of its plain norm. Rows that are far larger than the rest, such as those of a
//! penalty, would then hide all others. So it must also hold with each row divided by its diagonal.

/// How much further from its tolerance the scaled norm may be. In a uniform medium that lets the
/// plain one decide.
const SLACK: f64 = 2.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Norm {
    Plain,
    Scaled,
}

#[derive(Clone, Copy, Debug)]
pub struct Norms {
    pub plain: f64,
    pub scaled: f64,
}

impl Norms {
    pub fn get(self, norm: Norm) -> f64 {
        match norm {
            Norm::Plain => self.plain,
            Norm::Scaled => self.scaled,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Target {
    pub right: Norms,
    pub tolerance: f64,
    /// The share of the tolerance that is left beside the part that no solution meets.
    pub room: f64,
    /// Below either of these the precision has run out of numbers.
    pub underflow: Norms,
}

impl Target {
    /// Each norm over the right side's, to be compared with the tolerance.
    pub fn relative(&self, residual: Norms) -> Norms {
        Norms {
            plain: residual.plain / self.right.plain,
            scaled: residual.scaled / (SLACK * self.right.scaled),
        }
    }

    /// The larger of those. NaN if the residual is.
    pub fn distance(&self, residual: Norms) -> f64 {
        let Norms { plain, scaled } = self.relative(residual);
        if scaled > plain { scaled } else { plain }
    }

    pub fn is_met(&self, residual: Norms) -> bool {
        self.distance(residual) <= self.tolerance
            || residual.plain <= self.underflow.plain
            || residual.scaled < self.underflow.scaled
    }

    /// The norm that has further to go, and its goal.
    pub fn aim(&self, residual: Norms) -> (Norm, f64) {
        let relative = self.relative(residual);
        let (norm, share) = match relative.scaled > relative.plain {
            true => (Norm::Scaled, SLACK),
            false => (Norm::Plain, self.room),
        };
        let goal = share * self.tolerance * self.right.get(norm);
        // The two fall in step, so the other's underflow bounds this one too.
        let fall = f64::max(
            self.underflow.plain / residual.plain,
            self.underflow.scaled / residual.scaled,
        );
        (norm, goal.max(0.5 * fall.min(1.0) * residual.get(norm)))
    }
}
