//! The finest matrix, from the terms of the stencil.

use anyhow::Result;
use gridloom_stencil::ir::{Solve, Term};
use gridloom_stencil::region::{Node, Region};

use super::failure::Fault;
use super::level::{CYCLE, EDGE, Form, Level, Name, Part};
use super::machine::Machine;
use super::routes::Wanted;
use crate::device::multigrid::links;
use crate::device::multigrid::{Kind, SUMS, Sum, Task};

/// About the size of the largest rows in a matrix. That leaves most of f32's range to smaller ones.
pub const LARGEST_ROW: f64 = (1_u64 << 32) as f64;
/// A row that is smaller still would be taken for an obstacle's.
const LEAST_ROW: f64 = 1e-29;
/// The largest power of 2.
pub const MOST_SCALE: f64 = f64::from_bits(2046 << 52);

/// What weights along the axes make of a stencil's diagonals.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Diagonals {
    /// Each counts for the axes along which it lies.
    #[default]
    Lumped,
    Dropped,
}

/// Sets the form, the mass and the weights of the `finest` level. They are the stencil times the result.
pub fn load(
    machine: &mut Machine,
    finest: &mut Level,
    solve: &Solve,
    diagonals: Diagonals,
) -> Result<Result<f64, Fault>> {
    let mut terms = Terms {
        finest,
        solve,
        scale: 1.0,
        is_sampled: solve.operator.is_uniform[0],
        diagonals,
    };
    terms.load_all(machine)
}

/// Gives the `finest` level the links of a stencil with diagonals, times the `scale` that [`load`] gave.
/// It overwrites the result of the cycle.
pub fn load_links(
    machine: &mut Machine,
    finest: &mut Level,
    solve: &Solve,
    scale: f64,
) -> Result<()> {
    let mut terms = Terms {
        finest,
        solve,
        scale,
        is_sampled: false,
        diagonals: Diagonals::default(),
    };
    terms.load_links(machine)
}

/// The mass, and each weight with the offset of its neighbour. None of them is lumped.
pub fn of_row(solve: &Solve, axes: &[usize]) -> Vec<(Term, Option<Node>)> {
    if solve.operator.is_star {
        let faces = axes.iter().flat_map(|&axis| [(axis, 0), (axis, 1)]);
        let weights = faces.map(|(axis, side)| {
            let mut offset = [0; 3];
            offset[axis] = 2 * side as i64 - 1;
            (Term::Weight { axis, side }, Some(offset))
        });
        return Vec::from_iter([(Term::Mass, None)].into_iter().chain(weights));
    }
    let before = links::offsets(links::set_of(axes.iter().copied())).before();
    let offsets = before.flat_map(|offset| [offset, offset.map(|step| -step)]);
    let weights = offsets.map(|offset| (Term::Link(offset.map(|step| step as i32)), Some(offset)));
    Vec::from_iter([(Term::Link([0; 3]), None)].into_iter().chain(weights))
}

/// Takes the terms from the stencil, one at a time.
struct Terms<'a> {
    finest: &'a mut Level,
    solve: &'a Solve,
    scale: f64,
    /// Whether all planes but those at the ends of a block share their cells.
    is_sampled: bool,
    /// For weights along the axes.
    diagonals: Diagonals,
}

impl Terms<'_> {
    /// The parts of a block that hold all its different planes.
    fn sampled(&self, own: Region) -> Vec<Region> {
        let (lo, hi) = (own.lo[0], own.hi[0]);
        match self.is_sampled && hi - lo > 2 * EDGE + 1 {
            true => vec![own.along(0, lo, lo + EDGE + 1), own.along(0, hi - EDGE, hi)],
            false => vec![own],
        }
    }

    fn evaluate(&self, machine: &mut Machine, term: Term) -> Result<()> {
        machine.flush()?;
        machine.stages.term(term, &|own| self.sampled(own))
    }

    /// Runs a task on the term that was evaluated last, and gives its sums. Since those are of a sample,
    /// all that counts of one is its magnitude, and whether it is 0.
    fn take(&self, machine: &mut Machine, kind: Kind, name: Option<Name>) -> Result<[Sum; SUMS]> {
        self.take_with(machine, kind, |part, task| match name {
            Some(Name::Weight(axis, side)) => Task {
                axis: axis as i32,
                out: task.matrix.weight(axis, side),
                ..task
            },
            Some(name) => Task {
                out: part.array(name),
                ..task
            },
            None => Task { sums: 2, ..task },
        })
    }

    fn take_with(
        &self,
        machine: &mut Machine,
        kind: Kind,
        fill: impl Fn(&Part, Task) -> Task,
    ) -> Result<[Sum; SUMS]> {
        let field = machine.field(self.solve.residual)?;
        for part in &self.finest.parts {
            let task = Task {
                sums: 1,
                field: field[part.slot],
                numbers: [self.scale, LEAST_ROW, 0.0],
                ..self.finest.task(part, kind)
            };
            let task = fill(part, task);
            (self.sampled(part.own).into_iter())
                .try_for_each(|region| machine.run(part.slot, task.on(region)))?;
        }
        machine.sums()
    }

    fn load(&self, machine: &mut Machine, kind: Kind, axis: usize, side: usize) -> Result<Sum> {
        let term = match self.diagonals {
            Diagonals::Lumped => Term::Weight { axis, side },
            Diagonals::Dropped => Term::Face { axis, side },
        };
        self.evaluate(machine, term)?;
        Ok(self.take(machine, kind, Some(Name::Weight(axis, side)))?[0])
    }

    fn load_all(&mut self, machine: &mut Machine) -> Result<Result<f64, Fault>> {
        self.evaluate(machine, Term::Size)?;
        let [size, ..] = self.take(machine, Kind::Term, None)?;
        if size.value().is_nan() {
            return Ok(Err(Fault::Coefficients));
        }
        self.scale = (LARGEST_ROW / size.magnitude()).min(MOST_SCALE);
        if self.take(machine, Kind::Term, None)?[1].value() > 0.0 {
            return Ok(Err(Fault::Range));
        }
        self.evaluate(machine, Term::Mass)?;
        let mut form = Form {
            is_symmetric: true,
            has_mass: self.take(machine, Kind::Term, None)?[0].value() != 0.0,
            has_links: false,
        };
        self.finest.set_form(machine, form)?;
        if form.has_mass {
            self.take(machine, Kind::Term, Some(Name::Mass))?;
        }
        for &axis in machine.axes {
            if self.load(machine, Kind::Term, axis, 0)?.value().is_nan() {
                return Ok(Err(Fault::Coefficients));
            }
            (self.finest).exchange(machine, Name::Weight(axis, 0), Wanted::Faces)?;
            form.is_symmetric &= self.load(machine, Kind::Mirror, axis, 1)?.value() == 0.0;
        }
        if !form.is_symmetric {
            form.has_mass = true;
            self.finest.set_form(machine, form)?;
            self.evaluate(machine, Term::Mass)?;
            self.take(machine, Kind::Term, Some(Name::Mass))?;
            for &axis in machine.axes {
                self.load(machine, Kind::Term, axis, 1)?;
            }
        }
        Ok(Ok(self.scale))
    }

    fn load_links(&mut self, machine: &mut Machine) -> Result<()> {
        let term = |offset: Node, sign: i64| Term::Link(offset.map(|step| (sign * step) as i32));
        let before = links::offsets(links::set_of(machine.axes.iter().copied())).before();
        self.finest.set_form(machine, Form::linked(true))?;
        self.evaluate(machine, Term::Link([0; 3]))?;
        self.take(machine, Kind::Term, Some(Name::Mass))?;
        let mut is_symmetric = true;
        for offset in before {
            let name = Name::Link(0, links::number(offset));
            self.evaluate(machine, term(offset, 1))?;
            self.take(machine, Kind::Term, Some(name))?;
            self.finest.exchange(machine, name, Wanted::Halo)?;
            self.evaluate(machine, term(offset, -1))?;
            // At the upper wall of that axis it writes a ghost, with the 0 that the link has there.
            let [differing, ..] = self.take_with(machine, Kind::Mirror, |part, task| Task {
                axis: offset.iter().take_while(|&&step| step == 0).count() as i32,
                out: part.array(name).moved(offset.map(|step| -step)),
                ..task
            })?;
            is_symmetric &= differing.value() == 0.0;
        }
        self.finest.set_form(machine, Form::linked(is_symmetric))?;
        for offset in before.filter(|_| !is_symmetric) {
            self.evaluate(machine, term(offset, -1))?;
            self.take(machine, Kind::Term, Some(CYCLE[1]))?;
            self.finest.exchange(machine, CYCLE[1], Wanted::Halo)?;
            self.finest.each(machine, Kind::Copy, |part, task| Task {
                x: part.array(CYCLE[1]).moved(offset),
                out: part.array(Name::Link(1, links::number(offset))),
                ..task
            })?;
        }
        self.finest.invert(machine)
    }
}
