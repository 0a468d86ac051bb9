//! Fits the smoother of a level to a matrix whose eigenvalues are not real.
//!
//! Chebyshev's polynomial for the eigenvalues from `lowest` to 2 stays below 1 in an ellipse around them,
//! which is about `sqrt(2 * lowest)` high. The flatter that is, the faster the steps damp the errors of
//! grains. Bounds from the weights are far too high at a mirror, so the steps are tried on noise.

use anyhow::Result;

use super::level::{CYCLE, Level, Name};
use super::machine::Machine;
use super::routes::Wanted;
use super::smoother::{Smoothing, chebyshev};
use crate::device::multigrid::{Kind, Task};

/// What `lowest` may be raised to. The last ellipse holds all eigenvalues of an upwind stencil.
const LOWEST: [f64; 6] = [0.002, 0.008, 0.03, 0.125, 0.5, 1.0];
/// Steps are stable if they raise noise at no node. If none are, the safest will still do up to this
/// growth, as with central differences of a fast flow.
const MOST_GROWTH: f64 = 100.0;
/// The norm of an error that stays may still rise by this factor, as it spreads from metal into clay.
const DRIFT: f64 = 1.05;

/// Raises the `lowest` of a level's smoothing until its steps are stable, and says whether they will do.
/// It overwrites the vectors of the cycle. Collective.
pub fn fit(machine: &mut Machine, level: &Level, smoothing: &mut Smoothing) -> Result<bool> {
    let (steps, planned) = (smoothing.factors.len(), smoothing.lowest);
    let raised = LOWEST.into_iter().filter(|&lowest| lowest > planned);
    let choices = Vec::from_iter([planned].into_iter().chain(raised));
    // By bisection. Those before `first` are not stable, and those from `past` on are.
    let (mut first, mut past) = (0, choices.len());
    while first < past {
        let middle = (first + past - 1) / 2;
        match is_stable(machine, level, &chebyshev(steps, choices[middle]), 1.0)? {
            true => past = middle,
            false => first = middle + 1,
        }
    }
    smoothing.lowest = choices[first.min(choices.len() - 1)];
    smoothing.factors = chebyshev(steps, smoothing.lowest);
    Ok(first < choices.len() || is_stable(machine, level, &smoothing.factors, MOST_GROWTH)?)
}

/// The first time that steps are taken shows an error that grows in one place, or until the flow has
/// carried it out of the grid. The second shows smooth ones, of which noise has little at any node.
fn is_stable(machine: &mut Machine, level: &Level, factors: &[f64], growth: f64) -> Result<bool> {
    let [rhs, mut x, mut out] = CYCLE;
    // Fills a vector and its halo, and measures another.
    let fill = |machine: &mut Machine, name: Name, size: f64, measured: Name| {
        level.each(machine, Kind::Noise, |part, task| Task {
            sums: 2,
            numbers: [size, growth, 0.0],
            x: part.array(measured),
            out: part.array(name),
            ..task
        })?;
        level.exchange(machine, name, Wanted::Halo)?;
        machine.values()
    };
    fill(machine, rhs, 0.0, x)?;
    fill(machine, x, 1.0, rhs)?;
    let (mut is_stable, mut before) = (true, f64::INFINITY);
    for _ in 0..2 {
        for &factor in factors {
            level.exchange(machine, x, level.reach())?;
            level.each(machine, level.step(), |part, task| Task {
                numbers: [factor, 0.0, 0.0],
                x: part.array(x),
                rhs: part.array(rhs),
                out: part.array(out),
                ..task
            })?;
            std::mem::swap(&mut x, &mut out);
        }
        let [grown, square, ..] = fill(machine, out, 0.0, x)?;
        is_stable = grown == 0.0 && square.sqrt() <= DRIFT * growth * before;
        before = square.sqrt();
        if !is_stable {
            break;
        }
    }
    // Nothing may be left of an overflow, since a weight of 0 does not hide that.
    fill(machine, x, 0.0, rhs)?;
    Ok(is_stable)
}
