//! A check of a field that meets its tolerance, where that proves little.
//!
//! The level of a region that is all but closed off hardly shows in a residual, whether tiny weights or
//! a flow close it. Whatever the stencil, a solve that has missed it keeps what its guess had there. So
//! the solve is run again from a guess that is far off, and must come back to the same field.

use anyhow::Result;
use gridloom_stencil::ir::{Precision, Term};
use gridloom_stencil::region::Region;

use super::failure::{Disagreement, Fault};
use super::krylov::System;
use super::level::CYCLE;
use super::routes::Wanted;
use super::solver::Solved;
use crate::device::multigrid::{Array, Cells, Kind, Task};

/// The second guess is off by so many times the field's largest value,
const FAR: f64 = 30.0;
/// and must come back to within this share of that. A loose tolerance widens it, to so many times itself.
const NEAR: (f64, f64) = (3e-3, 30.0);
/// It aims at this share of the tolerance. So does the field itself, if they differ.
const STRICTER: f64 = 1e-6;
/// It may take so many iterations, even if the solve may not.
const ITERATIONS: u64 = 200;
/// A round of BiCGSTAB may take so many, or as many as the solve took.
const ROUND: u64 = 20;
/// A shift of all nodes alone is too easy, and a singular system cannot tell it. So each axis shifts
/// this share of them too.
const SHIFTED: f64 = 0.38;

/// The field that the second guess is to come back to.
pub struct Check {
    /// For each slot, in the problem's precision.
    copies: Vec<(Array, Cells)>,
    /// The words of 4 bytes in a value.
    words: i32,
    largest: f64,
    /// Whether the guess shifts parts of the grid, and not only all of it.
    has_steps: bool,
}

/// How far a solve got.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Reach {
    Short,
    Tolerance,
    Stricter,
}

/// A second guess that has not come back.
struct Astray {
    /// Of the largest value.
    share: f64,
    reach: Reach,
}

impl System<'_, '_> {
    /// Leaves the field as it is if it passes. Otherwise it is solved further, and has one more try.
    pub fn confirm(
        &mut self,
        first: Solved,
        precision: Precision,
    ) -> Result<Result<Solved, Fault>> {
        // So loose a tolerance asks for no digit of the field.
        let is_rough = NEAR.1 * self.solve.tolerance >= 1.0;
        if first.residual == 0.0 || is_rough || !self.hierarchy.doubt.is_any() {
            return Ok(Ok(first));
        }
        // The first solve has judged the pace of these levels.
        (self.pace, self.strictness) = (None, STRICTER);
        self.longest_round = first.iterations.max(ROUND);
        let Some(mut astray) = self.second_guess(precision)? else {
            return Ok(Ok(first));
        };
        let reach = self.solve_strictly(precision, first.iterations, self.solve.at_most)?;
        let is_cut_short = self.iterations >= self.solve.at_most;
        if let Some(refined) = self.if_within_tolerance(precision)? {
            match self.second_guess(precision)? {
                None => return Ok(Ok(refined)),
                // One that is far from a solution says nothing against one that is so near.
                Some(own) if (own.reach, reach) == (Reach::Short, Reach::Stricter) => {
                    return Ok(Ok(refined));
                }
                Some(own) => astray = own,
            }
        }
        Ok(Err(Fault::Unconfirmed(Disagreement {
            residual: first.residual,
            share: (astray.reach > Reach::Short).then_some(astray.share),
            is_cut_short,
        })))
    }

    /// Goes on from so many iterations, as far as it can towards the stricter goal. That may lie below the
    /// floor of the residual, so to miss it is no fault.
    fn solve_strictly(
        &mut self,
        precision: Precision,
        iterations: u64,
        at_most: u64,
    ) -> Result<Reach> {
        (self.iterations, self.at_most) = (iterations, at_most);
        (self.mean, self.offset, self.escalation) = (0.0, 0.0, None);
        let mut history = vec![];
        let outcome = self.start_over(precision, &mut history)?;
        Ok(match (outcome, history.last()) {
            (Ok(_), _) => Reach::Stricter,
            (_, Some(&(_, last))) if last <= self.solve.tolerance => Reach::Tolerance,
            _ => Reach::Short,
        })
    }

    /// A solve that stalls may have left the field worse than it was.
    fn if_within_tolerance(&mut self, precision: Precision) -> Result<Option<Solved>> {
        if self.hierarchy.nature.is_singular {
            self.centre()?;
        }
        self.machine.give(Term::RightSide)?;
        let Ok(Some(target)) = self.target(precision)? else {
            return Ok(None);
        };
        let (iterations, residual) = (self.iterations, target.relative(self.look()?[0]).plain);
        Ok((residual <= self.solve.tolerance).then_some(Solved {
            iterations,
            residual,
        }))
    }

    /// None if it comes back. Either way the field ends as it began.
    fn second_guess(&mut self, precision: Precision) -> Result<Option<Astray>> {
        let largest = self.largest_difference(None, 1.0)?;
        // Nearer to the ends of its range, the precision has no room for another guess.
        let room = match precision {
            Precision::F32 => 1e-25..1e25,
            Precision::F64 => 1e-250..1e250,
        };
        if !room.contains(&largest) {
            return Ok(None);
        }
        let mut check = self.make_check(precision, largest)?;
        self.copy(&check, false)?;
        let astray = loop {
            self.check = Some(check);
            let reach = self.solve_strictly(precision, 0, self.solve.at_most.max(ITERATIONS))?;
            let is_back = self.is_back()?;
            check = self.check.take().expect("it has been set");
            if is_back {
                break None;
            }
            // A pocket magnifies the roundings of a step that runs through it, and the solve may not recover.
            if reach > Reach::Short || !check.has_steps || self.hierarchy.nature.is_singular {
                let share = self.largest_difference(Some(&check), 1.0 / largest)?;
                break Some(Astray { share, reach });
            }
            check.has_steps = false;
        };
        self.copy(&check, true)?;
        // That brings the halos up to date, and waits for the copy.
        self.true_residual(CYCLE[0])?;
        Ok(astray)
    }

    fn make_check(&mut self, precision: Precision, largest: f64) -> Result<Check> {
        let words = match precision {
            Precision::F32 => 1,
            Precision::F64 => 2,
        };
        let mut copies = vec![];
        for part in &self.hierarchy.levels[0].parts {
            let (own, [_, rows, columns]) = (part.own, part.own.size());
            let cells = self.machine.allocate(part.slot, words * own.cells())?;
            let array = Array::around(own.lo, cells.address, [rows * columns, columns], 4 * words)?;
            copies.push((array, cells));
        }
        Ok(Check {
            copies,
            words: words as i32,
            largest,
            has_steps: true,
        })
    }

    /// From the unknown, or if it `restores`, to it.
    fn copy(&mut self, check: &Check, restores: bool) -> Result<()> {
        self.has_changed |= restores;
        let in_words = |array: Array| Array {
            strides: array.strides.map(|stride| stride * check.words),
            ..array
        };
        self.hierarchy.levels[0].each(self.machine, Kind::Copy, |part, mut task| {
            let both = [self.unknown[part.slot], check.copies[part.slot].0].map(in_words);
            (task.x, task.out) = (both[usize::from(restores)], both[usize::from(!restores)]);
            (task.lo[2], task.hi[2]) = (task.lo[2] * check.words, task.hi[2] * check.words);
            task
        })
    }

    /// In a check, sets the unknown to the second guess.
    pub fn displace(&mut self) -> Result<()> {
        let Some(check) = self.check.take() else {
            return Ok(());
        };
        self.copy(&check, true)?;
        self.has_residual = false;
        let finest = &self.hierarchy.levels[0];
        let size = finest.shape.grid.size.map(i64::from);
        let all = Region::of_size(size);
        let part_along =
            |&axis: &usize| all.along(axis, 0, (SHIFTED * size[axis] as f64).ceil() as i64);
        let steps = self.machine.axes.iter().filter(|_| check.has_steps);
        let whole = (!self.hierarchy.nature.is_singular).then_some(all);
        let boxes = Vec::from_iter(steps.map(part_along).chain(whole));
        for shifted in boxes {
            finest.each(self.machine, Kind::Shift, |part, task| {
                Task {
                    numbers: [1.0, FAR * check.largest, 0.0],
                    field: self.unknown[part.slot],
                    ..task
                }
                .on(part.own.intersect(&shifted))
            })?;
        }
        self.check = Some(check);
        Ok(())
    }

    /// False outside a check. It overwrites the result of the cycle.
    pub fn is_back(&mut self) -> Result<bool> {
        let Some(check) = self.check.take() else {
            return Ok(false);
        };
        let near = NEAR.0.max(NEAR.1 * self.solve.tolerance);
        let [_, mut apart] = self.compare(Some(&check), 1.0 / check.largest, near)?;
        // Any level is right in a region that obstacles close off. So what counts is a difference that
        // some weight or mass can feel.
        if apart > 0.0 && self.hierarchy.doubt.has_zeros {
            let finest = &self.hierarchy.levels[0];
            finest.exchange(self.machine, CYCLE[1], Wanted::Halo)?;
            self.run(
                Kind::Jumps,
                1,
                [near, 0.0, 0.0],
                [Some(CYCLE[1]), None, None, None, None],
            )?;
            [apart, ..] = self.machine.values()?;
        }
        self.check = Some(check);
        Ok(apart == 0.0)
    }

    /// Runs [`Kind::Compare`] against the field of a `check`, or else against 0.
    fn compare(&mut self, check: Option<&Check>, scale: f64, bound: f64) -> Result<[f64; 2]> {
        self.hierarchy.levels[0].each(self.machine, Kind::Compare, |part, task| Task {
            sums: 2,
            numbers: [scale, bound, 0.0],
            field: self.unknown[part.slot],
            with: check.map_or(Array::default(), |check| check.copies[part.slot].0),
            out: part.array(CYCLE[1]),
            ..task
        })?;
        let [total, count, ..] = self.machine.values()?;
        Ok([total, count])
    }

    /// The mean of the largest ones, which is at least half of the very largest.
    fn largest_difference(&mut self, check: Option<&Check>, scale: f64) -> Result<f64> {
        let mut mean = 0.0;
        loop {
            match self.compare(check, scale, 2.0 * mean)? {
                [_, 0.0] => return Ok(mean),
                [total, _] if total.is_nan() => return Ok(total),
                [total, count] => mean = total / count,
            }
        }
    }
}
