//! What the finest matrix turns out to be, and which levels will suit it.

use anyhow::Result;
use gridloom_stencil::ir::{Scaling, Solve};

use super::failure::Fault;
use super::level::Level;
use super::machine::Machine;
use super::medium::{self, Medium};
use super::skew::Skew;
use super::terms::{self, Diagonals};
use crate::device::multigrid::{Kind, Task};

/// Weights below 0 are many if they make up over this share of all. An `antireflect` wall has fewer.
pub const MOST_NEGATIVE: f64 = 0.03;
/// One may be as low as minus this share of its row's mass, and the diagonal still dominates along that axis.
const DOMINATED: f64 = 0.5;

/// What the finest matrix turned out to be.
#[derive(Clone, Copy, Debug, Default)]
pub struct Nature {
    /// The matrices are the stencil times this.
    pub scale: f64,
    pub scaling: Scaling,
    /// Whether that takes a factor out of its rows, and one out of its columns.
    pub scales_rows: bool,
    pub scales_columns: bool,
    pub has_diagonals: bool,
    /// What the finest level makes of them, unless it has links.
    pub diagonals: Diagonals,
    pub is_symmetric: bool,
    /// Whether it is, apart from nodes of a given value.
    pub is_balanced: bool,
    /// Whether it is too far from that for symmetric links.
    pub is_skewed: bool,
    /// Whether its levels start with pairs that may be loose, and give them up soon if they are slow.
    pub tries_pairs: bool,
    /// Whether it is like diffusion, has no diagonals left, and has no flow if it has barriers.
    pub suits_aggregates: bool,
    /// Whether it also has many obstacles.
    pub is_porous: bool,
    pub has_obstacles: bool,
    /// Whether it has aggregates for the sake of [`super::pockets`].
    pub has_pockets: bool,
    /// Whether some wall is `reflect` or `antireflect`.
    pub has_mirror: bool,
    /// Whether the rows of all planes are the same, away from the faces.
    pub is_uniform: bool,
    /// Whether a constant can be added to a solution.
    pub is_singular: bool,
    /// If it has a mass, the sum of the weights between nodes over that of the masses and walls. Else 0.
    pub slack: f64,
    pub has_negative_mass: bool,
    /// Whether the stencil has many weights below 0, as with central differences of a fast flow.
    pub is_central: bool,
    /// The nodes that are coupled to others.
    pub live: f64,
    /// Those, each halved as its row is.
    pub volume: f64,
}

/// How levels are made where pairs will not do.
#[derive(Clone, Copy, PartialEq)]
pub enum Remedy {
    /// They go on joining pairs.
    None,
    Links,
    /// For a matrix in which some weights vanish.
    PrunedLinks,
    /// For one with barriers or many obstacles.
    Aggregates,
}

pub struct Survey {
    pub nature: Nature,
    pub remedy: Remedy,
    /// Whether the remedy is to start where pairs are loose, and not only once they are slow.
    pub minds_looseness: bool,
    /// The sum of the weights along each axis.
    pub strengths: [f64; 3],
    skew: Skew,
}

impl Survey {
    /// Sets the matrix of the `finest` level and the scaling of the stages, which is as written unless
    /// it `may_balance` them. Collective.
    pub fn best(
        machine: &mut Machine,
        finest: &mut Level,
        solve: &Solve,
        may_balance: bool,
    ) -> Result<Result<Self, Fault>> {
        let mut survey = |scaling| Self::of(machine, finest, solve, scaling, Diagonals::Lumped);
        if !may_balance || !(solve.operator.has_row_factor || solve.operator.has_column_factor) {
            return survey(Scaling::Written);
        }
        match survey(Scaling::Balanced)? {
            Ok(own) if own.nature.is_balanced && !own.nature.has_negative_mass => Ok(Ok(own)),
            // That may be the work of a flow or a shift, or of a factor that was none. But if a factor that
            // only some terms have leaves a fast flow, it has put its jumps into the others.
            Ok(own) if own.skew < Skew::FastFlow || !solve.operator.is_factor_partial => {
                match survey(Scaling::Written)? {
                    Ok(written) if written.nature.is_balanced => Ok(Ok(written)),
                    _ => survey(Scaling::Balanced),
                }
            }
            _ => survey(Scaling::Written),
        }
    }

    pub fn of(
        machine: &mut Machine,
        finest: &mut Level,
        solve: &Solve,
        scaling: Scaling,
        diagonals: Diagonals,
    ) -> Result<Result<Self, Fault>> {
        machine.set_scaling(scaling)?;
        let scale = match terms::load(machine, finest, solve, diagonals)? {
            Ok(scale) => scale,
            Err(fault) => return Ok(Err(fault)),
        };
        let (form, operator) = (finest.form, &solve.operator);
        finest.invert(machine)?;
        // Until they are isolated, nodes of a given value do not look like obstacles.
        let is_obstructed = !form.is_symmetric && medium::has_gaps(machine, finest)?;
        let mut negative_weights = 0.0;
        if !form.is_symmetric {
            finest.each(machine, Kind::Isolate, |_, task| task)?;
            if operator.is_star {
                negative_weights = upwind(machine, finest)?;
            }
            finest.invert(machine)?;
        }
        let skew = Skew::of(machine, finest)?;
        let [live, anchors, negative, volume] = finest.sums(machine, Kind::Survey, [0.0; 3])?;
        let medium = Medium::of(machine, finest)?;
        let (strengths, has_gaps, has_barriers) =
            (medium.strengths, medium.has_gaps, medium.has_barriers);

        // A barrier magnifies what any flow adds to the sum of a grain's rows.
        let most_skew = if has_barriers {
            Skew::None
        } else {
            Skew::Slight
        };
        let is_star = operator.is_star || diagonals == Diagonals::Dropped;
        let suits_aggregates = is_star && skew <= most_skew && negative == 0.0;
        let has_obstacles = has_gaps && (form.is_symmetric || is_obstructed);
        let is_porous = suits_aggregates && has_obstacles && medium::is_porous(machine, finest)?;
        let has_three_axes = finest.shape.axes() == 3;
        // Links do in most such media, unless a mass is all that holds some pores.
        let tries_links = has_three_axes && !form.has_mass;
        let remedy = match (has_barriers, has_gaps) {
            _ if is_porous && !tries_links => Remedy::Aggregates,
            (true, _) if suits_aggregates => Remedy::Aggregates,
            (true, _) => Remedy::None,
            (false, true) => Remedy::PrunedLinks,
            (false, false) => Remedy::Links,
        };
        // BiCGSTAB suffers from a closed region that pruning misses. In a flow or in three axes, pairs
        // are often many times faster, and links take so few iterations that they can start late.
        let tries_pairs =
            is_obstructed || skew >= Skew::Flow || (skew == Skew::AtMirrors && has_three_axes);
        let may_start_early = remedy == Remedy::Aggregates || !(has_barriers || tries_pairs);
        let minds_looseness = may_start_early && medium.may_be_loose(machine, finest)?;

        let is_scaled = scaling != Scaling::Written;
        let nature = Nature {
            scale,
            scaling,
            has_diagonals: !operator.is_star,
            diagonals,
            scales_rows: is_scaled && operator.has_row_factor,
            scales_columns: is_scaled && operator.has_column_factor,
            is_symmetric: form.is_symmetric,
            is_balanced: skew == Skew::None,
            is_skewed: skew > Skew::Slight,
            tries_pairs,
            is_porous,
            has_obstacles,
            has_pockets: false,
            suits_aggregates,
            has_mirror: operator.is_halved.as_flattened().contains(&true),
            is_uniform: operator.is_uniform == [true; 2],
            is_singular: live > 0.0 && anchors == 0.0,
            slack: match form.has_mass && anchors > 0.0 {
                true => strengths.iter().sum::<f64>() / anchors,
                false => 0.0,
            },
            has_negative_mass: negative > 0.0,
            is_central: negative_weights > MOST_NEGATIVE * strengths.iter().sum::<f64>(),
            live,
            volume,
        };
        Ok(Ok(Self {
            nature,
            remedy,
            minds_looseness,
            strengths,
            skew,
        }))
    }
}

/// Jacobi's steps would diverge on central differences of a fast flow. So the matrix gets the least diffusion that
/// prevents it, and BiCGSTAB makes up the difference. Gives the sum of the weights that were below 0. Collective.
fn upwind(machine: &mut Machine, finest: &Level) -> Result<f64> {
    let mut below = |with_weights| -> Result<f64> {
        Ok(finest.sums(machine, Kind::Survey, [0.0, with_weights, 0.0])?[2])
    };
    let negative = below(1.0)? - below(0.0)?;
    if negative > 0.0 {
        finest.each(machine, Kind::Diffuse, |_, task| Task {
            numbers: [DOMINATED, 0.0, 0.0],
            ..task
        })?;
    }
    Ok(negative)
}
