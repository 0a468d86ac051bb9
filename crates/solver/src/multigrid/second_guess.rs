//! Moves the unknown far from a field that has been found, and tells whether it has come back.

use anyhow::Result;
use gridloom_stencil::ir::Precision;
use gridloom_stencil::region::Region;

use super::level::{CYCLE, Part};
use super::routes::Wanted;
use super::system::System;
use super::terms;
use crate::device::multigrid::{Array, Cells, Kind, NEGLIGIBLE, Task};

/// Each shift is so many times the field's largest value.
const FAR: f64 = 30.0;
/// A step lies at this share of its axis.
const STEP_AT: f64 = 0.38;

/// The share of the largest value by which a field that has come back may be off.
pub fn nearness(tolerance: f64) -> f64 {
    f64::max(3e-3, 30.0 * tolerance)
}

#[derive(Clone, Copy, PartialEq)]
pub struct Shift {
    pub shape: Shape,
    /// Up or down.
    pub sign: f64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    /// Of all nodes alike. One coarse correction may undo that by luck, and a singular system cannot tell it.
    Even,
    /// With a step across each axis too.
    InSteps,
}

/// The field that a second guess is to come back to.
pub struct Original {
    /// For each slot, in the problem's precision.
    copies: Vec<(Array, Cells)>,
    /// The words of 4 bytes in a value.
    words: i32,
    largest: f64,
}

impl System<'_, '_> {
    pub fn keep_original(&mut self) -> Result<Original> {
        let largest = self.largest_difference(None, 1.0)?;
        self.keep(largest)
    }

    /// None if the field is so near an end of the precision's range that it leaves no room for a guess.
    pub fn keep_for_second_guess(&mut self) -> Result<Option<Original>> {
        let room = match self.precision {
            Precision::F32 => 1e-25..1e25,
            Precision::F64 => 1e-250..1e250,
        };
        let largest = self.largest_difference(None, 1.0)?;
        room.contains(&largest)
            .then(|| self.keep(largest))
            .transpose()
    }

    fn keep(&mut self, largest: f64) -> Result<Original> {
        let words = self.precision.bytes() / 4;
        let mut copies = vec![];
        for part in &self.hierarchy.levels[0].parts {
            let (own, [_, rows, columns]) = (part.own, part.own.size());
            let cells = self.machine.allocate(part.slot, words * own.cells())?;
            let array = Array::around(own.lo, cells.address, [rows * columns, columns], 4 * words)?;
            copies.push((array, cells));
        }
        let original = Original {
            copies,
            words: words as i32,
            largest,
        };
        self.copy(&original, false)?;
        // A device may hold that task back, and the copy can be dropped at any time.
        self.machine.flush()?;
        Ok(original)
    }

    pub fn restore(&mut self, original: &Original) -> Result<()> {
        self.copy(original, true)?;
        // That brings the halos up to date, and waits for the copy.
        self.true_residual(CYCLE[0]).map(drop)
    }

    /// From the unknown, or if it `restores`, to it.
    fn copy(&mut self, original: &Original, restores: bool) -> Result<()> {
        self.copy_unknown(original.words, restores, |part| {
            original.copies[part.slot].0
        })
    }

    /// The same with any `copy`, whose values have so many `words` of 4 bytes.
    pub fn copy_unknown(
        &mut self,
        words: i32,
        restores: bool,
        copy: impl Fn(&Part) -> Array,
    ) -> Result<()> {
        self.has_changed |= restores;
        let in_words = |array: Array| Array {
            strides: array.strides.map(|stride| stride * words),
            ..array
        };
        self.hierarchy.levels[0].each(self.machine, Kind::Copy, |part, mut task| {
            let both = [self.unknown[part.slot], copy(part)].map(in_words);
            (task.x, task.out) = (both[usize::from(restores)], both[usize::from(!restores)]);
            (task.lo[2], task.hi[2]) = (task.lo[2] * words, task.hi[2] * words);
            task
        })
    }

    /// Sets the unknown to a second guess.
    pub fn displace(&mut self, original: &Original, shift: Shift) -> Result<()> {
        self.copy(original, true)?;
        self.has_residual = false;
        let finest = &self.hierarchy.levels[0];
        let size = finest.shape.grid.size.map(i64::from);
        let all = Region::of_size(size);
        let step = |&axis: &usize| all.along(axis, 0, (STEP_AT * size[axis] as f64).ceil() as i64);
        let axes = self
            .machine
            .axes
            .iter()
            .filter(|_| shift.shape == Shape::InSteps);
        let whole = (!self.hierarchy.nature.is_singular).then_some(all);
        for shifted in Vec::from_iter(axes.map(step).chain(whole)) {
            finest.each(self.machine, Kind::Shift, |part, task| {
                Task {
                    numbers: [1.0, shift.sign * FAR * original.largest, 0.0],
                    field: self.unknown[part.slot],
                    ..task
                }
                .on(part.own.intersect(&shifted))
            })?;
        }
        Ok(())
    }

    /// False if there is no second guess. It overwrites the result of the cycle, and the auxiliary field.
    pub fn is_back(&mut self) -> Result<bool> {
        let Some((original, _)) = self.second_guess.clone() else {
            return Ok(false);
        };
        let near = nearness(self.solve.tolerance);
        let [_, apart] = self.compare(Some(&original), 1.0 / original.largest, near)?;
        // Any level is right in a region that obstacles close off.
        Ok(apart == 0.0
            || (self.hierarchy.doubt.has_zeros && !self.feels_difference(near, apart)?))
    }

    /// Whether the stencil has a hold on the so many nodes that were last found `apart`. It takes its own
    /// weights, since the levels may have lumped a diagonal onto the face of an obstacle.
    fn feels_difference(&mut self, near: f64, apart: f64) -> Result<bool> {
        let nature = self.hierarchy.nature;
        // Then what is free in a closed region is a constant, and any jump counts. A flux such as dxb(u * p)
        // leaves other shapes free, and masses that cancel. So only a tie to what has come back counts.
        let is_level = !nature.scales_columns && (nature.is_singular || !nature.has_negative_mass);
        if !nature.is_singular && apart >= nature.live {
            return Ok(true);
        }
        let finest = &self.hierarchy.levels[0];
        finest.exchange(self.machine, CYCLE[1], Wanted::Halo)?;
        let least = f64::from(NEGLIGIBLE) / self.hierarchy.nature.scale;
        let terms = terms::of_row(self.solve, self.machine.axes).into_iter();
        for (term, offset) in terms.filter(|(_, offset)| is_level || offset.is_some()) {
            self.machine.give(term)?;
            finest.each(self.machine, Kind::Jumps, |part, task| {
                let x = part.array(CYCLE[1]);
                Task {
                    sums: 1,
                    numbers: [near, least, f64::from(!is_level)],
                    field: self.residual[part.slot],
                    x,
                    other: offset.map_or(Array::default(), |offset| x.moved(offset)),
                    ..task
                }
            })?;
            if self.machine.values()?[0] > 0.0 {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// How far the unknown is from the `original`, as a share of the largest value.
    pub fn share_apart(&mut self, original: &Original) -> Result<f64> {
        self.largest_difference(Some(original), 1.0 / original.largest)
    }

    /// Runs [`Kind::Compare`] against an `original`, or else against 0.
    fn compare(&mut self, original: Option<&Original>, scale: f64, bound: f64) -> Result<[f64; 2]> {
        self.hierarchy.levels[0].each(self.machine, Kind::Compare, |part, task| Task {
            sums: 2,
            numbers: [scale, bound, 0.0],
            field: self.unknown[part.slot],
            with: original.map_or(Array::default(), |original| original.copies[part.slot].0),
            out: part.array(CYCLE[1]),
            ..task
        })?;
        let [total, count, ..] = self.machine.values()?;
        Ok([total, count])
    }

    /// The mean of the largest ones, which is at least half of the very largest.
    fn largest_difference(&mut self, original: Option<&Original>, scale: f64) -> Result<f64> {
        let mut mean = 0.0;
        loop {
            match self.compare(original, scale, 2.0 * mean)? {
                [_, 0.0] => return Ok(mean),
                [total, _] if total.is_nan() => return Ok(total),
                [total, count] => mean = total / count,
            }
        }
    }
}
