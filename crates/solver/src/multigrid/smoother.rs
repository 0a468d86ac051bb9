//! How many Jacobi steps each level takes, with which factors, and how it weighs its correction.

use std::f64::consts::PI;

use super::hierarchy::Nature;
use super::level::Level;
use super::looseness::Looseness;

/// For each degree of looseness, the steps that reach as far down the spectrum as its errors lie.
const STEPS: [usize; 3] = [20, 36, 64];
/// The most of those on the finest level. One with a quarter of its nodes may take twice as many.
const MOST_STEPS: f64 = 32.0;

/// A medium is *tangled* if the finest level is loose, and more than this share of the next one's
/// nodes are too. Interpolation then ties many grains together, which makes each level too stiff.
const TANGLED: f64 = 0.06;
/// So the finest level takes this much more of its correction, and each other 3/4 of the last one's excess.
const EXCESS: f64 = 0.65;
/// That is too much for a grain that is tied to none, which the finest level mends in so many steps.
const TANGLED_STEPS: usize = 96;
/// A strip gets neither, since its coarse levels are lines, which are not too stiff. Nor does a grid
/// so long that the roundings of those steps would drown its smooth corrections.
const MOST_ASPECT: i32 = 8;
const MOST_LENGTH: i32 = 6000;

/// What a cycle does on one level.
#[derive(Clone)]
pub struct Smoothing {
    /// Those of the steps before the coarser levels, and again of those after them. There are at least two.
    pub factors: Vec<f64>,
    /// What a correction is multiplied by, if it is interpolated.
    pub gain: f64,
}

/// For each level.
pub fn plan(levels: &[Level], looseness: &[Looseness], nature: &Nature) -> Vec<Smoothing> {
    // Chebyshev's polynomials grow fast off the real axis.
    if !nature.is_symmetric {
        let (factors, gain) = (vec![0.8; 4], 1.0);
        return vec![Smoothing { factors, gain }; levels.len()];
    }
    // Past any copy of it in more blocks.
    let next = |number: usize| {
        levels.partition_point(|level| level.shape.depth <= levels[number].shape.depth + 1) - 1
    };
    let mut size = levels[0].shape.grid.size;
    size.sort();
    let is_tangled = size[2] <= MOST_LENGTH
        && size[2] <= MOST_ASPECT * size[1]
        && looseness[0].degree.is_some()
        && levels[next(0)].form.has_links
        && looseness[next(0)].share > TANGLED;
    let factors = |number: usize| {
        let (shape, next) = (&levels[number].shape, next(number));
        // Coarse levels cost little, and more steps there make up for interfaces that they blur.
        let usual = match (nature.is_uniform, shape.depth) {
            _ if shape.nodes() <= 8 => (3, 0.5),
            (_, 0) if is_tangled => (TANGLED_STEPS, 3.0 / TANGLED_STEPS.pow(2) as f64),
            (_, 0) if looseness[next].degree.is_some() => (6, 0.15),
            (_, 0) => (3, 0.45),
            (_, 1) => (4, 0.3),
            (true, _) => (6, 0.15),
            (_, 2) => (12, 0.05),
            _ => (32, 0.008),
        };
        // Gaps that the next level's pairs close are already too narrow on this one.
        let is_narrowed = number > 0 && !levels[next].form.has_links;
        let narrowed = looseness[next].degree.filter(|_| is_narrowed);
        let degree = looseness[number].degree.max(narrowed);
        // Bonds blur a strong link along a diagonal, which no looseness shows.
        let degree = degree.max((levels[number].form.has_links && shape.nodes() > 8).then_some(0));
        let share = shape.nodes() as f64 / levels[0].shape.nodes() as f64;
        let steps = degree.map_or(0, |degree| {
            STEPS[degree].min((MOST_STEPS / share.sqrt()) as usize)
        });
        match steps > usual.0 {
            true => chebyshev(steps, 2.0 / (steps * steps) as f64),
            false => chebyshev(usual.0, usual.1),
        }
    };
    let excess = if is_tangled { EXCESS } else { 0.0 };
    Vec::from_iter((0..levels.len()).map(|number| Smoothing {
        factors: factors(number),
        gain: 1.0 + excess * libm::pow(0.75, levels[number].shape.depth as f64),
    }))
}

/// The factors that damp the eigenvalues from `lowest` to 2 most evenly. They are in Leja's order,
/// in which no rounding error grows much before it is damped.
fn chebyshev(degree: usize, lowest: f64) -> Vec<f64> {
    let angle = |number: usize| PI * (number as f64 + 0.5) / degree as f64;
    let root = |number| 1.0 + lowest / 2.0 + (1.0 - lowest / 2.0) * libm::cos(angle(number));
    let mut roots = Vec::from_iter((0..degree).map(root));
    for next in 1..degree {
        let distance = |at: usize| -> f64 {
            roots[..next]
                .iter()
                .map(|root| (root - roots[at]).abs())
                .product()
        };
        let furthest = (next..degree).max_by(|&a, &b| distance(a).total_cmp(&distance(b)));
        roots.swap(next, furthest.expect("one is left"));
    }
    roots.into_iter().map(f64::recip).collect()
}
