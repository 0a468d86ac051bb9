//! Whether the rounds of a solve still cut its true residual.

/// A solve has stalled once so many rounds in a row have not cut the least residual to this share.
const PATIENCE: (u32, f64) = (3, 0.7);
/// After a rise, a round does not count towards that if it cuts the last residual to this share.
const RECOVERY: f64 = 1e-3;

/// The iterations and the true residual at the start of each round.
pub type History = Vec<(u64, f64)>;

pub struct Progress {
    least: f64,
    /// The rounds that count towards a stall.
    pub strikes: u32,
    recovery: f64,
}

impl Progress {
    /// On a grid that `is_long`, the residual rises far at first, and the rounds are short.
    pub fn new(is_long: bool) -> Self {
        Self {
            least: f64::INFINITY,
            strikes: 0,
            recovery: if is_long { PATIENCE.1 } else { RECOVERY },
        }
    }

    pub fn is_falling(&self, residual: f64) -> bool {
        residual < PATIENCE.1 * self.least
    }

    /// Takes the residual at the start of a round, which the `history` does not have yet.
    pub fn note(&mut self, residual: f64, history: &History) {
        let is_recovering = history
            .last()
            .is_some_and(|&(_, last)| residual < self.recovery * last);
        self.strikes = match self.is_falling(residual) {
            true => 0,
            false => self.strikes + u32::from(!is_recovering),
        };
        self.least = self.least.min(residual);
    }

    /// Forgets all residuals before this one.
    pub fn start_from(&mut self, residual: f64) {
        (self.least, self.strikes) = (residual, 0);
    }

    pub fn has_stalled(&self) -> bool {
        self.strikes == PATIENCE.0
    }
}
