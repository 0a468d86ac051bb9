//! The cycle: the smoother's steps, sums on the way down, and a parent's value for each child on the
//! way up, or else interpolation. For a symmetric definite matrix it is symmetric and definite too.
//!
//! It is a V-cycle, except that a level may be *repeated*: a multiple of its result is the guess of a
//! second pass. Of an error that one pass corrects by the share `t`, twice the result corrects `3 t - 2 t^2`. So
//! shares from 1/2 to 9/8 end between 27/32 and 9/8, and do not dwindle from level to level. Unlike an
//! inner Krylov method, such a fixed polynomial is linear, and needs neither sums nor more vectors.

use anyhow::Result;
use gridloom_stencil::region::Region;

use super::hierarchy::Hierarchy;
use super::interpolation::Interpolation;
use super::level::{CYCLE, Name};
use super::levels::Shape;
use super::machine::Machine;
use super::routes::Wanted;
use crate::device::multigrid::{Array, Kind, Task};

impl Hierarchy {
    /// The tasks of a level on the way down, and those on the way up, each with its factor.
    fn steps(&self, number: usize, has_guess: bool) -> Vec<(Kind, f64)> {
        let (kind, next) = (self.levels[number].step(), self.levels.get(number + 1));
        let factors = &self.smoothing[number].factors;
        let mut down = Vec::from_iter(factors.iter().map(|&factor| (kind, factor)));
        let mut up = down.clone();
        if kind == Kind::Smooth && !has_guess {
            // The first two steps are one task.
            down.splice(..2, [(Kind::Start, factors[1])]);
        }
        if next.is_some() || self.aggregates.is_some() {
            down.push((Kind::Restrict, 0.0));
        }
        if next.is_some_and(|next| !next.form.has_links) {
            up[0].0 = Kind::Prolong;
        }
        [down, up].concat()
    }

    /// Solves roughly for a right side on the finest level. The vectors are as in [`CYCLE`].
    /// With `sums`, it sums the right side times the result.
    pub fn cycle(&mut self, machine: &mut Machine, vectors: [Name; 3], sums: bool) -> Result<()> {
        self.visit(machine, 0, vectors, sums)
    }

    fn visit(
        &mut self,
        machine: &mut Machine,
        number: usize,
        vectors: [Name; 3],
        sums: bool,
    ) -> Result<()> {
        let [rhs, result, _] = vectors;
        if self.gathers[number].is_some() {
            self.move_vector(machine, number, 0, [CYCLE[0], rhs])?;
            self.visit(machine, number + 1, CYCLE, false)?;
            return self.move_vector(machine, number, 1, [result, CYCLE[1]]);
        }
        // Only the ranks that still hold blocks go further.
        if self.levels[number].parts.is_empty() {
            return Ok(());
        }
        let repeat = self.smoothing[number].repeat;
        self.pass(machine, number, vectors, sums && repeat.is_none(), false)?;
        let Some(factor) = repeat else {
            return Ok(());
        };
        self.levels[number].each(machine, Kind::Combine, |part, task| {
            let x = part.array(result);
            Task {
                numbers: [factor, 0.0, 0.0],
                x,
                rhs: x,
                other: x,
                with: x,
                out: x,
                ..task
            }
        })?;
        self.pass(machine, number, vectors, sums, true)
    }

    /// Copies a vector to the same level in fewer blocks, or on the `way` 1 back from there.
    fn move_vector(
        &self,
        machine: &mut Machine,
        number: usize,
        way: usize,
        names: [Name; 2],
    ) -> Result<()> {
        let routes = self.gathers[number].as_ref().expect("it is gathered");
        let [to, from] = [1 - way, way].map(|further| &self.levels[number + further]);
        to.receive(machine, &routes[way], from, names)
    }

    /// Smooths, has the next level correct the result, and smooths again.
    fn pass(
        &mut self,
        machine: &mut Machine,
        number: usize,
        [rhs, result, spare]: [Name; 3],
        sums: bool,
        has_guess: bool,
    ) -> Result<()> {
        let level = &self.levels[number];
        // `Start` reads the halo of the right side, and `Prolong` that of the result. A gather brings both.
        let has_halos =
            !level.form.has_links && (number == 0 || self.gathers[number - 1].is_none());
        if has_halos && !has_guess {
            level.exchange(machine, rhs, Wanted::Halo)?;
        }
        let (steps, first) = (
            self.steps(number, has_guess),
            self.smoothing[number].factors[0],
        );
        // Each step goes from one vector to the other, and the last ends in the result.
        let mut left = steps.iter().filter(|step| step.0 != Kind::Restrict).count();
        for (place, (kind, factor)) in steps.into_iter().enumerate() {
            let [x, out] = if left % 2 == 1 {
                [spare, result]
            } else {
                [result, spare]
            };
            if kind == Kind::Restrict {
                self.descend(machine, number, [rhs, x, out])?;
                continue;
            }
            left -= 1;
            let (level, next) = (&self.levels[number], self.levels.get(number + 1));
            let is_from_zero = place == 0 && kind == Kind::Relax && !has_guess;
            if matches!(kind, Kind::Smooth | Kind::Relax) && !is_from_zero {
                level.exchange(machine, x, level.reach())?;
            }
            level.each(machine, kind, |part, task| Task {
                sums: (sums && left == 0).into(),
                numbers: [factor, first, 0.0],
                x: if is_from_zero {
                    Array::default()
                } else {
                    part.array(x)
                },
                rhs: part.array(rhs),
                other: next.map_or(task.other, |next| next.part(part.slot).array(CYCLE[1])),
                out: part.array(out),
                ..task
            })?;
        }
        match number > 0 && has_halos {
            true => self.levels[number].exchange(machine, result, Wanted::Halo),
            false => Ok(()),
        }
    }

    /// Has the next level solve for the residual of `x`. One with links or of aggregates adds its result
    /// to `x`, while any other leaves that to `Prolong`.
    fn descend(&mut self, machine: &mut Machine, number: usize, vectors: [Name; 3]) -> Result<()> {
        let ([rhs, x, spare], fine) = (vectors, &self.levels[number]);
        if let Some(aggregates) = &mut self.aggregates {
            fine.exchange(machine, x, Wanted::Faces)?;
            // No axis is coarsened, so each node is its own parent.
            fine.each(machine, Kind::Restrict, |part, task| Task {
                x: part.array(x),
                rhs: part.array(rhs),
                out: part.array(spare),
                ..task
            })?;
            let starts = |name| Vec::from_iter(fine.parts.iter().map(|part| part.start(name)));
            return aggregates.correct(machine, &starts(spare), &starts(x));
        }
        let coarse = &self.levels[number + 1];
        if coarse.form.has_links {
            Interpolation { fine, coarse }.down(machine, [x, spare, CYCLE[0]], Some(rhs), 0.0)?;
            self.visit(machine, number + 1, CYCLE, false)?;
            let (fine, coarse) = (&self.levels[number], &self.levels[number + 1]);
            return Interpolation { fine, coarse }.up(machine, spare, Some(x), 0.0);
        }
        fine.exchange(machine, x, Wanted::Halo)?;
        fine.each(machine, Kind::Restrict, |part, task| {
            let parents = coarse.part(part.slot);
            let (x, rhs, out) = (part.array(x), part.array(rhs), parents.array(CYCLE[0]));
            Task {
                x,
                rhs,
                out,
                ..task
            }
            .on(children(&fine.shape, parents.own))
        })?;
        self.visit(machine, number + 1, CYCLE, false)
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
