//! The jumps and the obstacles that the weights of the finest matrix show. All of it is collective.

use anyhow::Result;

use super::level::Level;
use super::machine::Machine;
use super::survey::Nature;
use crate::device::multigrid::{Grid, Kind, Matrix, NEGLIGIBLE, Task};

/// A weight below this share of its row's, besides what the axes differ by, all but closes a region off.
/// Unless it is 0, that region needs a correction of its own, which interpolation would lose in
/// roundings while pairs keep it.
const BARRIER: f64 = 1e-7;
/// Pruning would take an axis for closed if it is weaker than this share of another.
const PRUNED_EVENNESS: f64 = 5e-5;
/// One below this share is at a jump. Obstacles in a medium with no jumps are left to pairs, which take
/// a few more iterations but a fraction of the time.
const JUMP: f64 = 1.0 / 40.0;
/// Along a line, that is a face with under this share of two. A geometric mean splits 1000 to 1 into two such steps.
const STEP: f64 = 1.0 / 30.0;
const ANY_WEIGHT: f64 = f32::MIN_POSITIVE as f64;
const ANY_SHARE: f64 = 2.0;
const ANY_SKEW: f64 = f32::MAX as f64;
/// A node is at an interface if one of its two faces along an axis has under this share of both.
const UNEVEN: f64 = 0.4;
/// A medium is rough if its lines along some axis have more such nodes than this, on average.
const ROUGH: f64 = 4.0;
/// It is porous if as many are beside obstacles, and these are over this share of the line.
const POROUS: f64 = 0.01;

pub struct Medium {
    /// The sum of the weights along each axis.
    pub strengths: [f64; 3],
    /// Whether some weights vanish, or all but do.
    pub has_gaps: bool,
    /// Whether some of those are not 0.
    pub has_barriers: bool,
}

impl Medium {
    pub fn of(machine: &mut Machine, finest: &Level) -> Result<Self> {
        let [strengths @ .., gaps] =
            finest.sums(machine, Kind::Strengths, [BARRIER, 0.0, ANY_SKEW])?;
        let evenness = evenness(strengths);
        let barrier = BARRIER * evenness;
        let beside_obstacles = if evenness < PRUNED_EVENNESS {
            BARRIER
        } else {
            barrier
        };
        let mut has = |range| has_weights(machine, finest, range);
        let has_gaps = gaps > 0.0 && has([0.0, barrier])?;
        Ok(Self {
            strengths,
            has_gaps,
            has_barriers: has_gaps && has([ANY_WEIGHT, beside_obstacles])?,
        })
    }

    /// False for one with no jumps that is not symmetric or has gaps.
    pub fn may_be_loose(&self, machine: &mut Machine, finest: &Level) -> Result<bool> {
        let is_plain = !self.has_gaps && finest.form.is_symmetric;
        Ok(is_plain
            || has_weights(
                machine,
                finest,
                [ANY_WEIGHT, JUMP * evenness(self.strengths)],
            )?)
    }
}

/// Whatever the axes differ by.
pub fn has_gaps(machine: &mut Machine, finest: &Level) -> Result<bool> {
    has_weights(machine, finest, [0.0, BARRIER])
}

pub fn has_zeros(machine: &mut Machine, finest: &Level) -> Result<bool> {
    has_weights(machine, finest, [0.0, NEGLIGIBLE.into()])
}

/// Whether some weight is not 0 but below a `share` of its row's, besides what the axes' `strengths` differ by.
pub fn has_tiny_weights(
    machine: &mut Machine,
    finest: &Level,
    strengths: [f64; 3],
    share: f64,
) -> Result<bool> {
    has_weights(machine, finest, [ANY_WEIGHT, share * evenness(strengths)])
}

/// Whether all weights of some row are below that share of the mean row's, as where they fall by degrees.
pub fn has_tiny_rows(
    machine: &mut Machine,
    finest: &Level,
    strengths: [f64; 3],
    share: f64,
) -> Result<bool> {
    let tiny = share * strengths.iter().sum::<f64>() / finest.shape.nodes() as f64;
    let mut rows_with = |least| rows_with_weights(machine, finest, [least, ANY_SHARE]);
    Ok(rows_with(tiny.max(ANY_WEIGHT))? < rows_with(ANY_WEIGHT)?)
}

/// The weakest axis's strength over the strongest's.
fn evenness(strengths: [f64; 3]) -> f64 {
    let weakest = (strengths.into_iter().filter(|&own| own > 0.0)).fold(f64::MAX, f64::min);
    (weakest / strengths.into_iter().fold(0.0, f64::max)).min(1.0)
}

fn has_weights(machine: &mut Machine, finest: &Level, range: [f64; 2]) -> Result<bool> {
    Ok(rows_with_weights(machine, finest, range)? > 0.0)
}

/// Those in which some weight is at least `least`, but under a `share` of its row's.
fn rows_with_weights(
    machine: &mut Machine,
    finest: &Level,
    [least, share]: [f64; 2],
) -> Result<f64> {
    Ok(finest.sums(machine, Kind::Strengths, [share, least, ANY_SKEW])?[3])
}

/// For each axis of more than one node, whether its lines cross several interfaces.
pub fn rough_axes(machine: &mut Machine, finest: &Level, nature: &Nature) -> Result<Vec<bool>> {
    let interfaces = interfaces(machine, finest, nature.is_skewed, [ANY_WEIGHT, UNEVEN])?;
    Ok(Vec::from_iter(
        interfaces.iter().map(|&count| count > ROUGH),
    ))
}

/// Whether the medium is rough along some axis, or has a jump anywhere.
pub fn has_jumps(machine: &mut Machine, finest: &Level, nature: &Nature) -> Result<bool> {
    Ok(rough_axes(machine, finest, nature)?.contains(&true)
        || interfaces(machine, finest, nature.is_skewed, [ANY_WEIGHT, STEP])?
            .iter()
            .any(|&count| count > 0.0))
}

pub fn is_porous(machine: &mut Machine, finest: &Level) -> Result<bool> {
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
