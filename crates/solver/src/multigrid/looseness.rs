//! How well the next level can stand for a level.
//!
//! Where the children of a parent hang together only loosely, as two grains of metal in clay do, an
//! error that differs between them costs little energy, and no one value can show it. Interpolation
//! can, unless a grain has no node on the next level. Such errors are left to the smoother.

use anyhow::Result;

use super::interpolation::sets;
use super::level::Level;
use super::machine::Machine;
use crate::device::multigrid::{Kind, Task};

/// The looseness at which each degree begins, for pairs. A uniform medium has up to 12.
const OF_PAIRS: [f64; 3] = [40.0, 160.0, 640.0];
/// The same for nodes that are interpolated, which have up to 5 there.
const OF_BONDS: [f64; 3] = [12.0, 160.0, 640.0];
/// On the finest level, so many loose places are left to conjugate gradients, which is cheaper.
const FEW: f64 = 4.0;

#[derive(Clone, Copy, Default)]
pub struct Looseness {
    /// The highest that more than a few places have.
    pub degree: Option<usize>,
    /// The loose places for each node of the level.
    pub share: f64,
    /// Whether there is any, even on a level that is too small to have a degree.
    pub is_anywhere: bool,
}

fn counting(task: Task, numbers: [f64; 3]) -> Task {
    Task {
        sums: 3,
        numbers,
        ..task
    }
}

/// From what the tasks have counted on a level, where each count stands for so many `places`.
fn counted(
    machine: &mut Machine,
    levels: &[Level],
    number: usize,
    places: i64,
) -> Result<Looseness> {
    let [nodes, finest] = [number, 0].map(|number| levels[number].shape.nodes() as f64);
    let [counts @ .., _] = machine.values()?;
    let (is_anywhere, is_large) = (counts[0] > 0.0, is_large(&levels[number]));
    let counts = counts.map(|count| if is_large { count * places as f64 } else { 0.0 });
    Ok(Looseness {
        degree: (counts.iter()).rposition(|&count| count > FEW * (nodes / finest)),
        share: counts[0] / nodes,
        is_anywhere,
    })
}

fn is_large(level: &Level) -> bool {
    level.shape.nodes() > 8
}

/// That of the parents, if the next level joins pairs. Collective.
pub fn of_pairs(machine: &mut Machine, levels: &[Level], number: usize) -> Result<Looseness> {
    let (fine, coarse) = (&levels[number], &levels[number + 1]);
    if fine.shape.grid.coarsened() == 0 {
        return Ok(Looseness::default());
    }
    let size = coarse.shape.grid.size.map(i64::from);
    // The middle plane of a uniform matrix stands for all, and likewise the middle row.
    let sampled = || (0..2).filter(|&axis| fine.is_shared()[axis]);
    fine.each(machine, Kind::Looseness, |part, task| {
        let parents = sampled().fold(coarse.part(part.slot).own, |own, axis| {
            let middle = size[axis] / 2;
            own.along(axis, own.lo[axis].max(middle), own.hi[axis].min(middle + 1))
        });
        counting(task, OF_PAIRS).on(parents)
    })?;
    counted(
        machine,
        levels,
        number,
        sampled().map(|axis| size[axis]).product(),
    )
}

/// That of the nodes between, if the level interpolates from the next. Collective.
pub fn of_interpolation(
    machine: &mut Machine,
    levels: &[Level],
    number: usize,
) -> Result<Looseness> {
    let level = &levels[number];
    if !is_large(level) || level.shape.grid.coarsened() == 0 {
        return Ok(Looseness::default());
    }
    for axis in (1..=3).flat_map(|count| sets(level, count)) {
        level.each(machine, Kind::BondLooseness, |_, task| {
            counting(Task { axis, ..task }, OF_BONDS)
        })?;
    }
    counted(machine, levels, number, 1)
}
