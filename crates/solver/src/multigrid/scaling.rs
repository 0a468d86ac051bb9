//! Back from a balanced system to the one that was written.
//!
//! The matrices and the vectors are those of [`Scaling::Balanced`], while the unknown and the tolerance
//! are the user's. The stages give what lies between, so it takes no memory and has their precision.

use anyhow::Result;
use gridloom_stencil::ir::{Scaling, Term};

use super::level::Name;
use super::system::System;
use super::target::Norms;
use crate::device::multigrid::{Array, Kind, Task};

/// What a stage is to give again.
#[derive(Clone, Copy)]
pub enum Measured {
    RightSide,
    Residual,
}

impl System<'_, '_> {
    pub fn is_scaled(&self) -> bool {
        self.hierarchy.nature.scaling != Scaling::Written
    }

    /// The norms that the tolerance is of, given the `balanced` ones.
    pub fn as_written(&mut self, what: Measured, balanced: Norms) -> Result<Norms> {
        // An offset is of the balanced rows, and the equation as written has no solution.
        if !self.is_scaled() || self.offset != 0.0 {
            return Ok(balanced);
        }
        let mut norms = balanced;
        norms.plain = self.measure(what, Scaling::Written)?.plain;
        if self.hierarchy.nature.scales_columns {
            norms.scaled = self.measure(what, Scaling::Diagonal)?.scaled;
        }
        self.machine.set_scaling(Scaling::Balanced)?;
        Ok(norms)
    }

    /// Whether a residual of 0 is that of the equation as written too, and has not just underflowed.
    /// It leaves the stages so.
    pub fn is_zero_as_written(&mut self) -> Result<bool> {
        if !self.is_scaled() {
            return Ok(true);
        }
        self.give(Measured::Residual, Scaling::Written)?;
        self.run(Kind::Term, 1, [1.0; 3], [None; 5])?;
        let [size, ..] = self.machine.values()?;
        Ok(size == 0.0)
    }

    fn give(&mut self, what: Measured, scaling: Scaling) -> Result<()> {
        self.machine.set_scaling(scaling)?;
        match what {
            Measured::RightSide => self.machine.give(Term::RightSide),
            Measured::Residual => self.machine.stages.residual(false),
        }
    }

    fn measure(&mut self, what: Measured, scaling: Scaling) -> Result<Norms> {
        self.give(what, scaling)?;
        self.run(Kind::Residual, 2, [self.scale, 0.0, 0.0], [None; 5])?;
        let [plain, scaled, ..] = self.machine.values()?.map(f64::sqrt);
        Ok(Norms { plain, scaled })
    }

    /// Has the auxiliary field hold [`Term::Unit`], and says so, unless that is 1.
    fn give_units(&mut self) -> Result<bool> {
        if self.hierarchy.nature.scales_columns {
            self.machine.give(Term::Unit)?;
        }
        Ok(self.hierarchy.nature.scales_columns)
    }

    /// Runs a task that changes the unknown by so much of the balanced one.
    fn change(&mut self, kind: Kind, numbers: [f64; 3], x: Option<Name>) -> Result<()> {
        let has_units = self.give_units()?;
        self.has_changed = true;
        self.hierarchy.levels[0].each(self.machine, kind, |part, task| Task {
            numbers,
            field: self.unknown[part.slot],
            x: x.map_or(Array::default(), |name| part.array(name)),
            with: match has_units {
                true => self.residual[part.slot],
                false => Array::default(),
            },
            ..task
        })
    }

    /// Adds a vector to the unknown, so many times.
    pub fn correct(&mut self, vector: Name, times: f64) -> Result<()> {
        self.change(Kind::Correct, [times * self.unit(), 0.0, 0.0], Some(vector))
    }

    /// Of all the solutions of a singular system, picks the one whose mean is 0.
    pub fn centre(&mut self) -> Result<()> {
        self.run(Kind::Total, 1, [0.0; 3], [None; 5])?;
        let ([total, ..], mut units) = (self.machine.values()?, self.hierarchy.nature.live);
        if self.give_units()? {
            self.hierarchy.levels[0].each(self.machine, Kind::Total, |part, task| Task {
                sums: 1,
                field: self.residual[part.slot],
                ..task
            })?;
            [units, ..] = self.machine.values()?;
        }
        self.change(Kind::Shift, [1.0, -total / units, 0.0], None)
    }
}
