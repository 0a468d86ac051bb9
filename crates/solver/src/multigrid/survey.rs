//! What the finest matrix turns out to be, and which levels will suit it.

use anyhow::Result;
use gridloom_stencil::ir::{Scaling, Solve};

use super::failure::Fault;
use super::level::Level;
use super::machine::Machine;
use super::skew::Skew;
use super::terms;
use crate::device::multigrid::{Grid, Kind, Matrix, Task};

/// A weight below this share of its row's, besides what the axes differ by, all but closes a region off.
/// Unless it is 0, that region needs a correction of its own, which interpolation would lose in
/// roundings while pairs keep it.
const BARRIER: f64 = 1e-7;
/// Pruning would take an axis for closed if it is weaker than this share of another.
const PRUNED_EVENNESS: f64 = 5e-5;
/// One below this share is at a jump. Obstacles in a medium with no jumps are left to pairs, which take
/// a few more iterations but a fraction of the time.
const JUMP: f64 = 1.0 / 40.0;
const ANY_WEIGHT: f64 = f32::MIN_POSITIVE as f64;
const ANY_SKEW: f64 = f32::MAX as f64;
/// A node is at an interface if one of its two faces along an axis has under this share of both.
const UNEVEN: f64 = 0.4;
/// A medium is rough if its lines along some axis have more such nodes than this, on average.
const ROUGH: f64 = 4.0;
/// It is porous if as many are beside obstacles, and these are over this share of the line.
const POROUS: f64 = 0.01;

/// What the finest matrix turned out to be.
#[derive(Clone, Copy, Debug, Default)]
pub struct Nature {
    /// The matrices are the stencil times this.
    pub scale: f64,
    pub scaling: Scaling,
    /// Whether that takes a factor out of its rows, and one out of its columns.
    pub scales_rows: bool,
    pub scales_columns: bool,
    pub is_symmetric: bool,
    /// Whether it is, apart from nodes of a given value.
    pub is_balanced: bool,
    /// Whether it is too far from that for symmetric links.
    pub is_skewed: bool,
    /// Whether its levels start with pairs however loose those are.
    pub tries_pairs: bool,
    /// Whether it is like diffusion, and has no diagonals.
    pub suits_aggregates: bool,
    /// Whether it also has many obstacles.
    pub is_porous: bool,
    /// Whether some wall is `reflect`.
    pub has_mirror: bool,
    /// Whether the rows of all planes are the same, away from the faces.
    pub is_uniform: bool,
    /// Whether a constant can be added to a solution.
    pub is_singular: bool,
    /// If it has a mass, the sum of the weights between nodes over that of the masses and walls. Else 0.
    pub slack: f64,
    pub has_negative_mass: bool,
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
        let mut survey = |scaling| Self::of(machine, finest, solve, scaling);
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
    ) -> Result<Result<Self, Fault>> {
        machine.set_scaling(scaling)?;
        let scale = match terms::load(machine, finest, solve)? {
            Ok(scale) => scale,
            Err(fault) => return Ok(Err(fault)),
        };
        let (form, operator) = (finest.form, &solve.operator);
        finest.invert(machine)?;
        let mut is_obstructed = false;
        if !form.is_symmetric {
            // Until they are isolated, nodes of a given value do not look like obstacles.
            is_obstructed =
                finest.sums(machine, Kind::Strengths, [BARRIER, 0.0, ANY_SKEW])?[3] > 0.0;
            finest.each(machine, Kind::Isolate, |_, task| task)?;
            finest.invert(machine)?;
        }
        let skew = Skew::of(machine, finest)?;
        let mut sums = |kind, numbers| finest.sums(machine, kind, numbers);
        let [live, anchors, negative, volume] = sums(Kind::Survey, [0.0; 3])?;
        let [strengths @ .., mut barriers] = sums(Kind::Strengths, [BARRIER, 0.0, ANY_SKEW])?;
        let weakest = (strengths.into_iter().filter(|&own| own > 0.0)).fold(f64::MAX, f64::min);
        let evenness = (weakest / strengths.into_iter().fold(0.0, f64::max)).min(1.0);
        let barrier = BARRIER * evenness;
        if barriers > 0.0 {
            [.., barriers] = sums(Kind::Strengths, [barrier, 0.0, ANY_SKEW])?;
        }

        // Besides those that are 0.
        let mut has_below = |share: f64| -> Result<bool> {
            Ok(sums(Kind::Strengths, [share, ANY_WEIGHT, ANY_SKEW])?[3] > 0.0)
        };
        let beside_obstacles = if evenness < PRUNED_EVENNESS {
            BARRIER
        } else {
            barrier
        };
        let is_plain = barriers == 0.0 && form.is_symmetric;
        let has_barriers = barriers > 0.0 && has_below(beside_obstacles)?;
        let may_be_loose = is_plain || has_below(JUMP * evenness)?;
        let suits_aggregates = operator.is_star && skew <= Skew::Slight && negative == 0.0;
        let has_obstacles = barriers > 0.0 && (form.is_symmetric || is_obstructed);
        let is_porous = suits_aggregates && has_obstacles && is_porous(machine, finest)?;
        let has_three_axes = finest.shape.grid.size.iter().all(|&nodes| nodes > 1);
        // Links do in most such media, unless a mass is all that holds some pores.
        let tries_links = has_three_axes && !form.has_mass;
        let remedy = match barriers > 0.0 {
            _ if suits_aggregates && (has_barriers || (is_porous && !tries_links)) => {
                Remedy::Aggregates
            }
            _ if has_barriers => Remedy::None,
            true => Remedy::PrunedLinks,
            false => Remedy::Links,
        };
        // BiCGSTAB suffers from a closed region that pruning misses. In a flow or in three axes, pairs
        // are often many times faster, and links take so few iterations that they can start late.
        let tries_pairs =
            is_obstructed || skew >= Skew::Flow || (skew == Skew::AtMirrors && has_three_axes);
        let minds_looseness = may_be_loose && (is_porous || !(has_barriers || tries_pairs));

        let is_scaled = scaling != Scaling::Written;
        let nature = Nature {
            scale,
            scaling,
            scales_rows: is_scaled && operator.has_row_factor,
            scales_columns: is_scaled && operator.has_column_factor,
            is_symmetric: form.is_symmetric,
            is_balanced: skew == Skew::None,
            is_skewed: skew > Skew::Slight,
            tries_pairs,
            is_porous,
            suits_aggregates,
            has_mirror: operator.is_halved.as_flattened().contains(&true),
            is_uniform: operator.is_uniform == [true; 2],
            is_singular: live > 0.0 && anchors == 0.0,
            slack: match form.has_mass && anchors > 0.0 {
                true => strengths.iter().sum::<f64>() / anchors,
                false => 0.0,
            },
            has_negative_mass: negative > 0.0,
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

/// For each axis of more than one node, whether its lines cross several interfaces. Collective.
pub fn rough_axes(machine: &mut Machine, finest: &Level, nature: &Nature) -> Result<Vec<bool>> {
    let interfaces = interfaces(machine, finest, nature.is_skewed, [ANY_WEIGHT, UNEVEN])?;
    Ok(Vec::from_iter(
        interfaces.iter().map(|&count| count > ROUGH),
    ))
}

/// Whether the medium is rough along some axis, or has a jump anywhere. Collective.
pub fn has_jumps(machine: &mut Machine, finest: &Level, nature: &Nature) -> Result<bool> {
    Ok(rough_axes(machine, finest, nature)?.contains(&true)
        || interfaces(machine, finest, nature.is_skewed, [ANY_WEIGHT, JUMP])?
            .iter()
            .any(|&count| count > 0.0))
}

/// Collective.
fn is_porous(machine: &mut Machine, finest: &Level) -> Result<bool> {
    let lengths = finest
        .shape
        .grid
        .size
        .into_iter()
        .filter(|&nodes| nodes > 1);
    let mut counts = interfaces(machine, finest, false, [0.0, BARRIER])?
        .into_iter()
        .zip(lengths);
    Ok(counts.any(|(count, length)| count > ROUGH.max(POROUS * f64::from(length))))
}

/// For each axis of more than one node, the nodes on an average line at which one of the two faces has
/// a weight of at least `least`, but under a `share` of both.
fn interfaces(
    machine: &mut Machine,
    finest: &Level,
    is_skewed: bool,
    [least, share]: [f64; 2],
) -> Result<Vec<f64>> {
    // A flow makes the two weights of a node differ, but not the lower weights of two nodes.
    let without_flow = |matrix: Matrix| match is_skewed {
        true => Matrix {
            repeats: 0,
            ..matrix.symmetric()
        },
        false => matrix,
    };
    let count = |&axis: &usize| {
        // Only the axes with more than one node count in a row's weights.
        let mut size = [1; 3];
        size[axis] = finest.shape.grid.size[axis];
        finest.each(machine, Kind::Strengths, |_, task| Task {
            sums: 4,
            numbers: [share, least, ANY_SKEW],
            grid: Grid { size, ..task.grid },
            matrix: without_flow(task.matrix),
            ..task
        })?;
        let lines = finest.shape.nodes() as f64 / f64::from(size[axis]);
        Ok(machine.values()?[3] / lines)
    };
    let axes = Vec::from_iter((0..3).filter(|&axis| finest.shape.grid.size[axis] > 1));
    axes.iter().map(count).collect()
}
