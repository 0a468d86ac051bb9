//! Stages that run more than once in a step: `solve` and `repeat`.

use std::ops::{Range, RangeInclusive};

use super::{FieldId, Formula, Global, Offset};

/// A linear system, as two stages that write the auxiliary field `residual`. The first gives any one
/// [`Term`], and the last the right side less the left. With diagonals, a third between them gives
/// [`Term::Link`] and [`Term::Face`], which few solves ask for.
///
/// Each row has the sign that makes its diagonal positive.
#[derive(Clone, Debug, PartialEq)]
pub struct Solve {
    /// Its place among the iterated stages of the file. The sub-steps of an integrator share one.
    pub entry: usize,
    /// The unknown, which changes in place.
    pub field: FieldId,
    pub residual: FieldId,
    /// The last of its stages.
    pub stage: usize,
    pub tolerance: f64,
    /// Whether the precision decides where it ends, with the tolerance as a guide.
    pub follows_roundings: bool,
    pub at_most: u64,
    /// Whether a field that may be wrong in spite of its residual is checked.
    pub confirms: bool,
    pub operator: Operator,
}

impl Solve {
    pub fn stages(&self) -> RangeInclusive<usize> {
        self.stage - 1 - usize::from(!self.operator.is_star)..=self.stage
    }
}

/// What is known of a left side before it has values.
#[derive(Clone, Debug, PartialEq)]
pub struct Operator {
    /// Solves with the same number have the same terms.
    pub number: usize,
    /// Whether it reads no diagonal neighbour, so that its mass and weights are the whole of it.
    pub is_star: bool,
    /// Whether its terms are the same in every plane, and in every row, except at the faces.
    pub is_uniform: [bool; 2],
    /// A guess at the size of its weights along each axis, for planning memory: those at the middle of
    /// the grid, were every field and scalar a little under 1.
    pub strengths: [f64; 3],
    pub is_periodic: [bool; 3],
    /// The faces whose mirror turns on the last node. Halving their rows keeps a matrix symmetric.
    pub is_halved: [[bool; 2]; 3],
    /// Whether it seems to have the factors of [`Scaling`].
    pub has_row_factor: bool,
    pub has_column_factor: bool,
    /// Whether some of its terms lack that of the rows, as a flow does in `k * laplace(p) - dxb(p)`.
    pub is_factor_partial: bool,
    /// What its terms depend on, besides position.
    pub fields: Vec<FieldId>,
    pub globals: Vec<Global>,
    pub uses_step: bool,
}

/// A row of the system is `mass * p + sum of weight * (p - neighbour) = right side`, where a
/// neighbour past a face that is not periodic counts as 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Term {
    /// With the boundaries' part.
    #[default]
    RightSide,
    /// What the right side would be if none of its terms cancelled, which bounds its roundings.
    Magnitude,
    /// The sum of the absolute coefficients. NaN where the factor of the columns cannot be taken out.
    Size,
    Mass,
    /// The change in the unknown that changes a [`Scaling::Balanced`] one by 1.
    Unit,
    /// A diagonal neighbour counts for each axis along which it lies.
    Weight {
        axis: usize,
        side: usize,
    },
    /// Only with diagonals: the weight of one neighbour, or at the offset 0 the mass. The walls are
    /// folded in, so a neighbour past one has none.
    Link(Offset),
    /// Only with diagonals: as `Weight`, but they count for no axis.
    Face {
        axis: usize,
        side: usize,
    },
}

impl Term {
    /// Whether the stage of the diagonals gives it.
    pub fn is_for_diagonals(self) -> bool {
        matches!(self, Self::Link(_) | Self::Face { .. })
    }

    /// The value of [`Global::Term`] that asks for it.
    pub fn number(self) -> f64 {
        match self {
            Self::RightSide => 0.0,
            Self::Magnitude => 9.0,
            Self::Unit => 10.0,
            Self::Size => 1.0,
            Self::Mass => 2.0,
            Self::Weight { axis, side } => (3 + 2 * axis + side) as f64,
            // From 11 to 37.
            Self::Link([plane, row, column]) => f64::from(24 + 9 * plane + 3 * row + column),
            Self::Face { axis, side } => (38 + 2 * axis + side) as f64,
        }
    }
}

/// How a solve sees a left side like `r * laplace(c * p)`, whose rows have the factor `r` and whose
/// columns have `c`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Scaling {
    #[default]
    Written,
    /// Each row is divided by `r`, and the terms are those of the unknown `c * p`.
    Balanced,
    /// Each row is divided by `c` too, which gives it the diagonal of a balanced one. Not for terms.
    Diagonal,
}

impl Scaling {
    /// The value of [`Global::Scaling`] that asks for it.
    pub fn number(self) -> f64 {
        f64::from(self as u8)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Repeat {
    /// As for a [`Solve`].
    pub entry: usize,
    /// Never from the step's first, which is where a step is decided on and probed.
    pub stages: Range<usize>,
    pub until: Option<Until>,
    /// The rounds that it takes, or with a condition the most that it may.
    pub rounds: u64,
}

/// Tested after each round. Its reductions are among those from before the next stage.
#[derive(Clone, Debug, PartialEq)]
pub struct Until {
    pub condition: Formula,
    /// The `a` of a condition `a < b`.
    pub residual: Option<Formula>,
}
