//! How many Jacobi steps each level takes, with which factors, and which levels are repeated.

use std::f64::consts::PI;

use super::level::Level;
use super::looseness::Looseness;
use super::survey::Nature;

/// For each degree of looseness, the steps that reach as far down the spectrum as its errors lie.
const STEPS: [usize; 3] = [20, 36, 64];
const LOOSEST: Option<usize> = Some(STEPS.len() - 1);
/// The most of those on the finest level, and on one that a cycle passes more than once. Any other
/// with a quarter of the finest's nodes may take twice as many.
const MOST_STEPS: f64 = 32.0;

/// A level is *tangled* if more than this share of its nodes are loose. Interpolation then ties many
/// grains together, which makes the next level too stiff.
const TANGLED: f64 = 0.003;
/// A second pass makes up for that on a coarse level, and so many steps do on the finest. It also takes
/// them if interpolation leaves it loose in the highest degree.
const TANGLED_STEPS: usize = 96;
/// A thorough plan has so many times the steps on coarse levels, and those of a loose level on the finest.
const THOROUGH: usize = 3;
/// A level that is repeated has at most this share of the nodes of the last such level, if there is
/// one. So the work of all stays in proportion to the grid.
const SHRINKAGE: f64 = 0.3;
/// It also has at least so many nodes along some axis, since the time of smaller ones is that of their
/// launches. A strip that long still has many levels below it.
const LEAST_LENGTH: i32 = 64;
/// So many in all will do as well.
const LEAST_NODES: f64 = 4096.0;

/// A second pass starts from so many times the result of the first.
const GUESS: f64 = 2.0;
/// For a skewed matrix, the first can correct well over all of an error.
const SKEWED_GUESS: f64 = 1.4;
/// Aggregates correct only a quarter to a half of a smooth one. This keeps all shares between 0 and 1.23,
/// while 3 would not keep the cycle definite.
const AGGREGATED_GUESS: f64 = 2.5;

/// What a cycle does on one level.
#[derive(Clone)]
pub struct Smoothing {
    /// Those of the steps before the coarser levels, and again of those after them. There are at least two.
    pub factors: Vec<f64>,
    /// The least eigenvalue that they are to damp, if they are Chebyshev's.
    pub lowest: f64,
    /// If a second pass follows the first, the factor of the result from which it starts.
    pub repeat: Option<f64>,
}

impl Smoothing {
    fn new(steps: usize, lowest: f64, repeat: Option<f64>) -> Self {
        Self {
            factors: chebyshev(steps, lowest),
            lowest,
            repeat,
        }
    }
}

/// That of the finest level, whose steps cost far less than those on sparse rows. Its second pass halves
/// the iterations, in about the same time.
pub fn above_aggregates(is_skewed: bool) -> Smoothing {
    with_aggregates(6, 0.1, true, is_skewed)
}

/// That of a level of aggregates, with an even number of steps.
pub fn of_aggregates(is_repeated: bool, is_skewed: bool) -> Smoothing {
    with_aggregates(2, 0.3, is_repeated, is_skewed)
}

fn with_aggregates(steps: usize, lowest: f64, is_repeated: bool, is_skewed: bool) -> Smoothing {
    match is_skewed {
        // That ellipse holds all eigenvalues of an upwind stencil.
        true => Smoothing::new(steps, 1.0, is_repeated.then_some(SKEWED_GUESS)),
        false => Smoothing::new(steps, lowest, is_repeated.then_some(AGGREGATED_GUESS)),
    }
}

/// For each level. It `is_thorough` for a solve that links have not made fast enough.
pub fn plan(
    levels: &[Level],
    looseness: &[Looseness],
    nature: &Nature,
    is_thorough: bool,
) -> Vec<Smoothing> {
    // Chebyshev's polynomials grow fast off the real axis.
    if !nature.is_balanced && !levels.iter().any(|level| level.form.has_links) {
        let smoothing = Smoothing {
            factors: vec![0.8; 4],
            lowest: 0.0,
            repeat: None,
        };
        return vec![smoothing; levels.len()];
    }
    // Past any copy of it in more blocks.
    let next = |number: usize| {
        levels.partition_point(|level| level.shape.depth <= levels[number].shape.depth + 1) - 1
    };
    let is_tangled =
        |number: usize| levels[next(number)].form.has_links && looseness[number].share > TANGLED;
    let is_loosest = levels[next(0)].form.has_links && looseness[0].degree == LOOSEST;
    let steps = |number: usize, is_revisited: bool| {
        let (shape, next) = (&levels[number].shape, next(number));
        // Coarse levels cost little, and more steps there make up for interfaces that they blur.
        let usual = match (nature.is_uniform, shape.depth) {
            _ if shape.nodes() <= 8 => (3, 0.5),
            (_, 0) if is_tangled(0) || is_loosest => {
                (TANGLED_STEPS, 3.0 / TANGLED_STEPS.pow(2) as f64)
            }
            (_, 0) if looseness[next].degree.is_some() => (6, 0.15),
            (_, 0) => (3, 0.45),
            (_, 1) => (4, 0.3),
            (true, _) => (6, 0.15),
            (_, 2) => (12, 0.05),
            _ => (32, 0.008),
        };
        let degree = degree(levels, looseness, [number, next]);
        let share = match is_revisited {
            true => 1.0,
            false => shape.nodes() as f64 / levels[0].shape.nodes() as f64,
        };
        let steps = degree.map_or(0, |degree| {
            STEPS[degree].min((MOST_STEPS / share.sqrt()) as usize)
        });
        let steps = match is_thorough {
            true if number == 0 => steps.max(STEPS[0]),
            true => THOROUGH * steps,
            false => steps,
        };
        match steps > usual.0 {
            true => (steps, 2.0 / (steps * steps) as f64),
            false => usual,
        }
    };
    let finest = levels[0].shape.nodes() as f64;
    let mut last = finest;
    Vec::from_iter(levels.iter().enumerate().map(|(number, level)| {
        let nodes = level.shape.nodes() as f64;
        let is_long = level.shape.grid.size.iter().any(|&n| n >= LEAST_LENGTH);
        // A level that is only gathered runs no cycle of its own, and the finest takes more steps instead.
        let is_repeated = level.shape.grid.coarsened() != 0
            && level.form.has_links
            && number > 0
            && (is_tangled(number) || is_tangled(next(number)))
            && (is_long || nodes >= LEAST_NODES)
            && (last == finest || nodes <= SHRINKAGE * last);
        if is_repeated {
            last = nodes;
        }
        let (steps, lowest) = steps(number, last < finest);
        let guess = if nature.is_skewed {
            SKEWED_GUESS
        } else {
            GUESS
        };
        Smoothing::new(steps, lowest, is_repeated.then_some(guess))
    }))
}

/// The looseness that the steps of a level are to allow for, given its number and that of the next.
fn degree(levels: &[Level], looseness: &[Looseness], [own, next]: [usize; 2]) -> Option<usize> {
    let (level, grid) = (&levels[own], levels[own].shape.grid);
    let keeps_an_axis = (0..3).any(|axis| grid.size[axis] > 1 && grid.is_coarsened[axis] == 0);
    let of_next = match levels[next].form.has_links {
        // Gaps that the next level's pairs close are already too narrow on this one.
        false => looseness[next].degree.filter(|_| own > 0),
        // A level's own looseness does not show the grains that part along an axis that it keeps.
        true => (keeps_an_axis && looseness[next].degree == LOOSEST).then_some(1),
    };
    // Bonds blur a strong link along a diagonal, which no looseness shows.
    let of_links = (level.form.has_links && level.shape.nodes() > 8).then_some(0);
    looseness[own].degree.max(of_next).max(of_links)
}

/// The factors that damp the eigenvalues from `lowest` to 2 most evenly.
///
/// Each step rounds the result, and the steps after it multiply that error by their own polynomial. So
/// Leja's order, which bounds the polynomial of the first steps, is run backwards. With a square root
/// for its weight, an error grows less than `degree` times. Without, it grows as the square of that.
pub fn chebyshev(degree: usize, lowest: f64) -> Vec<f64> {
    let angle = |number: usize| PI * (number as f64 + 0.5) / degree as f64;
    let root = |number| 1.0 + lowest / 2.0 + (1.0 - lowest / 2.0) * libm::cos(angle(number));
    let mut roots = Vec::from_iter((0..degree).map(root));
    for next in 1..degree {
        let distance = |at: usize| -> f64 {
            let gaps = roots[..next].iter().map(|root| (root - roots[at]).abs());
            gaps.product::<f64>() * roots[at].sqrt()
        };
        let furthest = (next..degree).max_by(|&a, &b| distance(a).total_cmp(&distance(b)));
        roots.swap(next, furthest.expect("one is left"));
    }
    roots.into_iter().rev().map(f64::recip).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_later_steps_do_not_magnify_a_rounding() {
        for steps in [20, 32, 36, 64, TANGLED_STEPS, 64 * THOROUGH] {
            let lowest = if steps == TANGLED_STEPS { 3.0 } else { 2.0 };
            let factors = chebyshev(steps, lowest / (steps * steps) as f64);
            for eigenvalue in (1..=2000).map(|n| f64::from(n) / 1000.0) {
                let mut growth = 1.0;
                for factor in factors.iter().rev() {
                    growth *= 1.0 - factor * eigenvalue;
                    assert!(growth.abs() < steps as f64, "{steps} at {eigenvalue}");
                }
            }
        }
    }
}
