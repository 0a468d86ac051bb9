//! How many Jacobi steps each level takes, and with which factors.
//!
//! Where the children of a parent hang together only loosely, as two grains of metal in clay do, an
//! error that differs between them costs little energy, and no coarser level can show it. The
//! smoother must then reach as far down the spectrum as such errors lie.

use std::f64::consts::PI;

use anyhow::Result;

use super::hierarchy::Nature;
use super::level::Level;
use super::machine::Machine;
use crate::device::multigrid::{Kind, Task};

/// Above each looseness, the steps that it calls for. A uniform medium has up to 12.
const LOOSE: [(f64, usize); 3] = [(40.0, 20), (160.0, 36), (640.0, 64)];
/// The most steps on the finest level. One with a quarter of its nodes may take twice as many.
const MOST_STEPS: f64 = 24.0;
/// On the finest level, so many loose parents are left to conjugate gradients, which is cheaper.
const FEW: f64 = 4.0;

/// For each level, the factors of the steps before the coarser levels, and again of those after them.
/// There are at least two. Collective.
pub fn factors(machine: &mut Machine, levels: &[Level], nature: &Nature) -> Result<Vec<Vec<f64>>> {
    // Chebyshev's polynomials grow fast off the real axis.
    if !nature.is_symmetric {
        return Ok(vec![vec![0.8; 4]; levels.len()]);
    }
    let (mut all, mut below) = (vec![], 0);
    for (number, level) in levels.iter().enumerate().rev() {
        let shape = &level.shape;
        // Coarse levels cost little, and more steps there make up for interfaces that they blur.
        let usual = match (nature.is_uniform, shape.depth) {
            _ if shape.nodes() <= 8 => (3, 0.5),
            (_, 0) => (3, 0.45),
            (_, 1) => (4, 0.3),
            (true, _) => (6, 0.15),
            (_, 2) => (12, 0.05),
            _ => (32, 0.008),
        };
        let mut steps = 0;
        if shape.nodes() > 8 && shape.grid.is_coarsened != [0; 3] {
            let share = shape.nodes() as f64 / levels[0].shape.nodes() as f64;
            let own = needed(machine, [level, &levels[number + 1]], FEW * share)?;
            // Gaps that the next level closes are already too narrow on this one.
            steps = if number > 0 { own.max(below) } else { own };
            (steps, below) = (steps.min((MOST_STEPS / share.sqrt()) as usize), own);
        }
        all.push(match steps > usual.0 {
            true => chebyshev(steps, 4.0 / (steps * steps) as f64),
            false => chebyshev(usual.0, usual.1),
        });
    }
    all.reverse();
    Ok(all)
}

/// The steps that more than `few` of the parents call for, or 0.
fn needed(machine: &mut Machine, [fine, coarse]: [&Level; 2], few: f64) -> Result<usize> {
    let size = coarse.shape.grid.size.map(i64::from);
    // The middle plane of a uniform matrix stands for all, and likewise the middle row.
    let sampled = || (0..2).filter(|&axis| fine.is_uniform[axis]);
    fine.each(machine, Kind::Looseness, |part, task| {
        let parents = sampled().fold(coarse.part(part.slot).own, |own, axis| {
            let middle = size[axis] / 2;
            own.along(axis, own.lo[axis].max(middle), own.hi[axis].min(middle + 1))
        });
        let numbers = LOOSE.map(|(looseness, _)| looseness);
        Task {
            sums: 3,
            numbers,
            ..task
        }
        .on(parents)
    })?;
    let times: i64 = sampled().map(|axis| size[axis]).product();
    let counts = LOOSE.into_iter().zip(machine.values()?);
    let reached = counts.filter(|&(_, count)| count * times as f64 > few);
    Ok(reached.map(|((_, steps), _)| steps).max().unwrap_or(0))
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
