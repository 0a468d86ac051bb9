//! The cycle on the coarse levels. A vector is an address for each slot.

use anyhow::Result;
use bytemuck::{cast_slice, cast_slice_mut};

use super::sparse::Rows;
use super::{Aggregated, Aggregates, Method};
use crate::device::multigrid::{Kind, Task};
use crate::multigrid::machine::Machine;
use crate::multigrid::smoother::Smoothing;

impl Aggregates {
    /// Adds to `x` what the levels make of a `residual`. Both start at the first node of each block.
    /// Collective.
    pub fn correct(&mut self, machine: &mut Machine, residual: &[u64], x: &[u64]) -> Result<()> {
        correct(machine, &mut self.levels, residual, x)
    }
}

fn correct(
    machine: &mut Machine,
    levels: &mut [Aggregated],
    residual: &[u64],
    x: &[u64],
) -> Result<()> {
    let (level, below) = levels
        .split_first_mut()
        .expect("the last is solved directly");
    let vectors =
        (level.vectors.each_ref()).map(|all| Vec::from_iter(all.iter().map(|cells| cells.address)));
    let [rhs, result, spare] = vectors.each_ref().map(Vec::as_slice);
    (level.families).run(
        machine,
        task(Kind::Gather, 0.0, 0.0),
        Some(residual),
        None,
        rhs,
    )?;
    match &mut level.method {
        Method::Direct(None) => {}
        Method::Direct(Some((slot, factors))) => {
            let (device, [rhs, result, _]) = (machine.device(*slot), &mut level.vectors);
            let mut values = vec![0.0; factors.nodes()];
            device.download(&mut rhs[*slot], cast_slice_mut(&mut values))?;
            device.upload(&mut result[*slot], 0, cast_slice(&factors.solve(&values)))?;
        }
        Method::Smoothed(
            matrix,
            Smoothing {
                factors, repeat, ..
            },
        ) => {
            for guess in [None].into_iter().chain(repeat.map(Some)) {
                smooth(machine, matrix, factors, guess, [rhs, result, spare])?;
                matrix.run(
                    machine,
                    task(Kind::SparseDefect, 0.0, 0.0),
                    Some(result),
                    Some(rhs),
                    spare,
                )?;
                correct(machine, below, spare, result)?;
                smooth(machine, matrix, factors, Some(1.0), [rhs, result, spare])?;
            }
        }
    }
    level.families.scatter(machine, result, x)
}

/// Starts from `guess` times `x`, or from 0. An even number of `factors` leaves the result in `x`.
fn smooth(
    machine: &mut Machine,
    matrix: &mut Rows,
    factors: &[f64],
    mut guess: Option<f64>,
    [rhs, mut x, mut out]: [&[u64]; 3],
) -> Result<()> {
    for &factor in factors {
        let sweep = task(Kind::Sweep, factor, guess.unwrap_or(0.0));
        matrix.run(machine, sweep, guess.map(|_| x), Some(rhs), out)?;
        (x, out, guess) = (out, x, Some(1.0));
    }
    Ok(())
}

fn task(kind: Kind, a: f64, b: f64) -> Task {
    Task {
        kind,
        numbers: [a, b, 0.0],
        ..Task::default()
    }
}
