//! The V-cycle: the smoother's steps, sums on the way down, and a parent's value for
//! each child on the way up. For a symmetric definite matrix it is symmetric and definite too.

use anyhow::Result;
use gridloom_stencil::region::Region;

use super::hierarchy::Hierarchy;
use super::level::{CYCLE, Name};
use super::levels::Shape;
use super::machine::Machine;
use super::routes::Wanted;
use crate::device::multigrid::{Kind, Task};

/// The tasks on the way down, and those on the way up, each with its factor.
fn steps(factors: &[f64], has_coarser: bool) -> Vec<(Kind, f64)> {
    let smooth =
        |factors: &[f64]| Vec::from_iter(factors.iter().map(|&factor| (Kind::Smooth, factor)));
    // The first two steps are one task.
    let (mut down, mut up) = (smooth(&factors[1..]), smooth(factors));
    down[0].0 = Kind::Start;
    if has_coarser {
        down.push((Kind::Restrict, 0.0));
        up[0].0 = Kind::Prolong;
    }
    [down, up].concat()
}

impl Hierarchy {
    /// Solves roughly for a right side on the finest level. The vectors are as in [`CYCLE`].
    /// With `sums`, it sums the right side times the result.
    pub fn cycle(&self, machine: &mut Machine, vectors: [Name; 3], sums: bool) -> Result<()> {
        self.visit(machine, 0, vectors, sums)
    }

    fn visit(
        &self,
        machine: &mut Machine,
        number: usize,
        vectors: [Name; 3],
        sums: bool,
    ) -> Result<()> {
        let (level, next) = (&self.levels[number], self.levels.get(number + 1));
        let [rhs, result, spare] = vectors;
        if let Some(([there, back], next)) = self.gathers[number].as_ref().zip(next) {
            next.receive(machine, there, level, [CYCLE[0], rhs])?;
            self.visit(machine, number + 1, CYCLE, false)?;
            return level.receive(machine, back, next, [result, CYCLE[1]]);
        }
        // Only the ranks that still hold blocks go further.
        if level.parts.is_empty() {
            return Ok(());
        }
        if number == 0 || self.gathers[number - 1].is_none() {
            level.exchange(machine, rhs, Wanted::Halo)?;
        }
        let factors = &self.factors[number];
        let steps = steps(factors, next.is_some());
        // Each step goes from one vector to the other, and the last ends in the result.
        let mut left = steps.iter().filter(|step| step.0 != Kind::Restrict).count();
        for (kind, factor) in steps {
            let [x, out] = if left % 2 == 1 {
                [spare, result]
            } else {
                [result, spare]
            };
            if let Some(next) = next.filter(|_| kind == Kind::Restrict) {
                level.exchange(machine, x, Wanted::Halo)?;
                level.each(machine, kind, |part, task| {
                    let parents = next.part(part.slot);
                    let (x, rhs, out) = (part.array(x), part.array(rhs), parents.array(CYCLE[0]));
                    Task {
                        x,
                        rhs,
                        out,
                        ..task
                    }
                    .on(children(&level.shape, parents.own))
                })?;
                self.visit(machine, number + 1, CYCLE, false)?;
                continue;
            }
            left -= 1;
            if kind == Kind::Smooth {
                level.exchange(machine, x, Wanted::Faces)?;
            }
            level.each(machine, kind, |part, task| Task {
                sums: (sums && left == 0).into(),
                numbers: [factor, factors[0], 0.0],
                x: part.array(x),
                rhs: part.array(rhs),
                other: next.map_or(task.other, |next| next.part(part.slot).array(CYCLE[1])),
                out: part.array(out),
                ..task
            })?;
        }
        match number > 0 && self.gathers[number - 1].is_none() {
            true => level.exchange(machine, result, Wanted::Halo),
            false => Ok(()),
        }
    }
}

fn children(shape: &Shape, parents: Region) -> Region {
    let (size, shift) = (shape.grid.size, shape.grid.is_coarsened);
    let first =
        |node: [i64; 3]| [0, 1, 2].map(|axis| (node[axis] << shift[axis]).min(size[axis].into()));
    Region {
        lo: first(parents.lo),
        hi: first(parents.hi),
    }
}
