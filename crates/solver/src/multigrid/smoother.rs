//! How many Jacobi steps each level takes, and with which factors.

use std::f64::consts::PI;

use super::hierarchy::Nature;
use super::level::Level;
use super::looseness::Degree;

/// For each degree of looseness, the steps that reach as far down the spectrum as its errors lie.
const STEPS: [usize; 3] = [20, 36, 64];
/// The most steps on the finest level. One with a quarter of its nodes may take twice as many.
const MOST_STEPS: f64 = 32.0;

/// For each level, the factors of the steps before the coarser levels, and again of those after them.
/// There are at least two.
pub fn factors(levels: &[Level], degrees: &[Degree], nature: &Nature) -> Vec<Vec<f64>> {
    // Chebyshev's polynomials grow fast off the real axis.
    if !nature.is_symmetric {
        return vec![vec![0.8; 4]; levels.len()];
    }
    let of_level = |number: usize| {
        let shape = &levels[number].shape;
        // Coarse levels cost little, and more steps there make up for interfaces that they blur.
        let usual = match (nature.is_uniform, shape.depth) {
            _ if shape.nodes() <= 8 => (3, 0.5),
            (_, 0) => (3, 0.45),
            (_, 1) => (4, 0.3),
            (true, _) => (6, 0.15),
            (_, 2) => (12, 0.05),
            _ => (32, 0.008),
        };
        // Gaps that the next level's pairs close are already too narrow on this one.
        let next = levels.partition_point(|level| level.shape.depth <= shape.depth + 1) - 1;
        let is_narrowed = number > 0 && !levels[next].form.has_links;
        let degree = degrees[number].max(degrees[next].filter(|_| is_narrowed));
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
    (0..levels.len()).map(of_level).collect()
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
