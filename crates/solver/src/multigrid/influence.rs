//! The *influence* of each row of a skewed matrix: roughly its entry in the left null vector.
//!
//! Beside a mirror, a node can follow another with a weight of 1000 and act back on it with 1. Galerkin's
//! product would bring that large weight into rows that do not feel it, and the coarse matrix would not be
//! definite. Times their influence, the rows give each node as much as they take from it. Then they are
//! definite, and so is that product.

use anyhow::Result;

use super::level::{CYCLE, Level, Name};
use super::machine::Machine;
use crate::device::multigrid::{Kind, Task};

/// So many of Jacobi's steps from 1 balance the grains along a mirror. An even count ends in place.
const STEPS: usize = 128;
const FACTOR: f64 = 0.8;
/// Towards an outflow the influence fades, and a row with none would get no coarse correction.
const LEAST: f64 = 1e-4;

/// Sets [`Name::Influence`], and overwrites the level's spare vector.
pub fn set(machine: &mut Machine, level: &mut Level) -> Result<()> {
    level.make_room(machine, &[Name::Influence])?;
    let [mut x, mut out] = [Name::Influence, CYCLE[2]];
    level.each(machine, Kind::Influence, |part, task| Task {
        out: part.array(x),
        ..task
    })?;
    for _ in 0..STEPS {
        level.exchange(machine, x, level.reach())?;
        level.each(machine, Kind::Influence, |part, task| Task {
            numbers: [FACTOR, LEAST, 0.0],
            x: part.array(x),
            out: part.array(out),
            ..task
        })?;
        std::mem::swap(&mut x, &mut out);
    }
    Ok(())
}
