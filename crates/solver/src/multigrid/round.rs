//! A *round* of a Krylov method starts from the true residual, and ends before f32 can have drifted
//! from it.

/// A round ends when its residual has fallen to this share of its largest,
const DROP: f64 = 1e-4;
/// or has grown by this factor.
const GROWTH: f64 = 1e8;
/// A cycle with links costs many residuals, and magnifies what roundings add to the mean of a region
/// that is closed off. So its round ends as soon as this share of the first residual is left.
pub const LINKED_DROP: f64 = 1e-2;

/// What f32 loses of a smooth correction counts as this share of the residual for each node along an axis.
const DRIFT: f64 = 1e-6;
/// Even so a round goes on to this share.
const LEAST_DROP: f64 = 0.3;

/// Follows its norms.
pub struct Round {
    pub goal: f64,
    /// What the method takes the residual's to be.
    pub norm: f64,
    first: f64,
    largest: f64,
    /// At which it ends, though that be short of the goal.
    end: f64,
    /// The last norm that was half of the one before it here, and the iterations since.
    mark: (f64, u64),
    patience: u64,
    /// On a long grid, the share of the largest norm that is as far as it is meant to go.
    short_drop: Option<f64>,
}

impl Round {
    /// See [`super::system::Demands`] for the `patience`.
    pub fn new(first: f64, goal: f64, patience: u64) -> Self {
        Self {
            goal,
            norm: first,
            first,
            largest: first,
            end: goal,
            mark: (first, 0),
            patience,
            short_drop: None,
        }
    }

    /// For a [long](super::system::System::is_long) grid, with so many `nodes` along an axis.
    pub fn along(self, nodes: f64) -> Self {
        Self {
            short_drop: Some((DRIFT * nodes).min(LEAST_DROP)),
            ..self
        }
    }

    /// Has it end at this share of its first residual, if not before.
    pub fn shorten(&mut self, share: f64) {
        self.end = self.end.max(share * self.first);
    }

    /// Takes the norm after an iteration.
    pub fn note(&mut self, norm: f64) {
        (self.norm, self.largest) = (norm, self.largest.max(norm));
        self.mark = match self.mark {
            (mark, _) if norm < 0.5 * mark => (norm, 0),
            (mark, since) => (mark, since + 1),
        };
    }

    /// Whether the last iteration is the first in a row not to have halved the norm.
    pub fn has_just_slowed(&self) -> bool {
        self.mark.1 == 1
    }

    pub fn goes_on(&self) -> bool {
        let is_stuck = self.mark.1 >= self.patience;
        !self.is_complete() && !self.has_drifted() && self.norm < GROWTH * self.first && !is_stuck
    }

    pub fn has_met_goal(&self) -> bool {
        self.norm <= self.goal
    }

    /// Whether it has cut its residual as far as a round is meant to.
    pub fn is_complete(&self) -> bool {
        self.norm <= self.end.max(DROP * self.first)
            || (self.short_drop.is_some() && self.has_drifted())
    }

    pub fn has_drifted(&self) -> bool {
        self.norm <= self.short_drop.unwrap_or(DROP) * self.largest
    }
}
