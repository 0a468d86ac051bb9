//! One level on this rank: its parts, their arrays, and the routes of their halos.

use anyhow::Result;
use gridloom_stencil::region::Region;

use super::levels::{Shape, Span};
use super::machine::{Machine, Route};
use super::routes::{self, Wanted};
use crate::device::multigrid::links;
use crate::device::multigrid::{Array, Cells, Kind, Matrix, Task};

/// In a uniform matrix, only so many planes or rows at each end of a block differ from the rest.
pub const EDGE: i64 = 3;
/// The cells before and after an array, which a GPU's vectors may overlap.
const MARGIN: i64 = 64;

/// An array of a level.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Name {
    Vector(usize),
    Inverse,
    Mass,
    /// See [`Matrix::repeats`].
    Repeats,
    /// That of each row, if the next level has links that are not symmetric.
    Influence,
    /// By axis and side.
    Weight(usize, usize),
    /// By the way and the neighbour's number.
    Link(usize, usize),
}

/// The vectors of every level: the right side of its cycle, the result, and a spare.
pub const CYCLE: [Name; 3] = [Name::Vector(0), Name::Vector(1), Name::Vector(2)];

/// Which arrays a matrix has.
#[derive(Clone, Copy, Default)]
pub struct Form {
    pub is_symmetric: bool,
    pub has_mass: bool,
    /// See [`Matrix::links`].
    pub has_links: bool,
}

impl Form {
    /// That of a level from which the one above interpolates, or of the finest with its diagonals.
    pub fn linked(is_symmetric: bool) -> Self {
        Self {
            is_symmetric,
            has_mass: true,
            has_links: true,
        }
    }

    /// All but the inverse.
    pub fn terms(self, axes: &[usize]) -> Vec<Name> {
        let sides = 0..2 - usize::from(self.is_symmetric);
        if self.has_links {
            let before = links::offsets(links::set_of(axes.iter().copied())).before();
            let links = (before.map(links::number))
                .flat_map(|number| sides.clone().map(move |way| Name::Link(way, number)));
            return links.chain([Name::Mass]).collect();
        }
        let weights =
            (axes.iter()).flat_map(|&axis| sides.clone().map(move |side| Name::Weight(axis, side)));
        weights.chain(self.has_mass.then_some(Name::Mass)).collect()
    }
}

/// One block of a level.
pub struct Part {
    pub slot: usize,
    pub own: Region,
    arrays: Vec<(Name, Array, Cells)>,
    matrix: Matrix,
}

impl Part {
    pub fn array(&self, name: Name) -> Array {
        let found = self.arrays.iter().find(|array| array.0 == name);
        found.expect("the level has made room for it").1
    }

    /// The address of its first node in a vector.
    pub fn start(&self, name: Name) -> u64 {
        self.array(name).moved(self.own.lo).address
    }

    pub fn matrix(&self) -> Matrix {
        self.matrix
    }
}

pub struct Level {
    pub shape: Shape,
    pub parts: Vec<Part>,
    faces: Route,
    halo: Route,
    /// See `Operator::is_uniform`.
    pub is_uniform: [bool; 2],
    pub form: Form,
}

impl Level {
    pub fn new(machine: &mut Machine, shape: Shape, is_uniform: [bool; 2]) -> Result<Self> {
        let parts = machine
            .blocks()
            .into_iter()
            .enumerate()
            .filter_map(|(slot, block)| {
                Some(Part {
                    slot,
                    own: shape.region(block)?,
                    arrays: vec![],
                    matrix: Matrix::default(),
                })
            });
        let mut level = Self {
            parts: parts.collect(),
            faces: machine.route(&shape, &shape, Wanted::Faces),
            halo: machine.route(&shape, &shape, Wanted::Halo),
            shape,
            is_uniform,
            form: Form::default(),
        };
        level.make_room(machine, &CYCLE)?;
        Ok(level)
    }

    pub fn part(&self, slot: usize) -> &Part {
        let part = self.parts.iter().find(|part| part.slot == slot);
        part.expect("the block has a part in this level")
    }

    /// Whether its matrix keeps one plane for all that are the same, and likewise one row.
    pub fn is_shared(&self) -> [bool; 2] {
        self.is_uniform.map(|is| is && !self.form.has_links)
    }

    /// The part of a halo that its matrix reads.
    pub fn reach(&self) -> Wanted {
        match self.form.has_links {
            true => Wanted::Halo,
            false => Wanted::Faces,
        }
    }

    /// The task that takes a step of the smoother.
    pub fn step(&self) -> Kind {
        match self.form.has_links {
            true => Kind::Relax,
            false => Kind::Smooth,
        }
    }

    /// Allocates those of the arrays that it lacks.
    pub fn make_room(&mut self, machine: &mut Machine, names: &[Name]) -> Result<()> {
        let is_shared = self.is_shared();
        for part in &mut self.parts {
            for &name in names {
                if part.arrays.iter().all(|array| array.0 != name) {
                    let is_shared = is_shared
                        .map(|is| is && !matches!(name, Name::Vector(_) | Name::Influence));
                    let (array, cells) = allocate(machine, part, name, is_shared)?;
                    part.arrays.push((name, array, cells));
                }
            }
        }
        Ok(())
    }

    pub fn set_form(&mut self, machine: &mut Machine, form: Form) -> Result<()> {
        if std::mem::replace(&mut self.form, form).has_links != form.has_links {
            for part in &mut self.parts {
                (part.arrays).retain(|array| matches!(array.0, Name::Vector(_)));
            }
        }
        let has_repeats = !self.is_uniform[0] && !form.has_links;
        let others = [Name::Inverse]
            .into_iter()
            .chain(has_repeats.then_some(Name::Repeats));
        self.make_room(
            machine,
            &Vec::from_iter(others.chain(form.terms(machine.axes))),
        )?;
        for part in &mut self.parts {
            let address = |has: bool, name| if has { part.array(name).address } else { 0 };
            let mut matrix = Matrix {
                inverse: part.array(Name::Inverse),
                mass: address(form.has_mass, Name::Mass),
                repeats: address(has_repeats, Name::Repeats),
                ..Matrix::default()
            };
            for &(name, array, _) in &part.arrays {
                if let Name::Link(way, number) = name {
                    matrix.links[way][number] = array.address;
                }
            }
            for &axis in machine.axes.iter().filter(|_| !form.has_links) {
                let has_side = |side| side == 0 || !form.is_symmetric;
                matrix.weights[axis] =
                    [0, 1].map(|side| address(has_side(side), Name::Weight(axis, side)));
            }
            part.matrix = match form.is_symmetric {
                true => matrix.symmetric(),
                false => matrix,
            };
        }
        Ok(())
    }

    /// A task on the own nodes of a part, with nothing but the matrix.
    pub fn task(&self, part: &Part, kind: Kind) -> Task {
        let task = Task {
            kind,
            grid: self.shape.grid,
            matrix: part.matrix,
            ..Task::default()
        };
        task.on(part.own)
    }

    /// Runs on each part what `fill` makes of that task.
    pub fn each(
        &self,
        machine: &mut Machine,
        kind: Kind,
        fill: impl Fn(&Part, Task) -> Task,
    ) -> Result<()> {
        (self.parts.iter())
            .try_for_each(|part| machine.run(part.slot, fill(part, self.task(part, kind))))
    }

    /// The four that a task takes over the whole level. Collective.
    pub fn sums(&self, machine: &mut Machine, kind: Kind, numbers: [f64; 3]) -> Result<[f64; 4]> {
        self.each(machine, kind, |_, task| Task {
            sums: 4,
            numbers,
            ..task
        })?;
        machine.values()
    }

    /// Completes a matrix whose own terms are set.
    pub fn invert(&self, machine: &mut Machine) -> Result<()> {
        for name in self.form.terms(machine.axes) {
            self.exchange(machine, name, Wanted::Halo)?;
        }
        let kind = match self.form.has_links {
            true => Kind::InvertLinks,
            false => Kind::Invert,
        };
        self.each(machine, kind, |_, task| task)?;
        self.exchange(machine, Name::Inverse, Wanted::Halo)
    }

    /// Brings the halo of an array up to date.
    pub fn exchange(&self, machine: &mut Machine, name: Name, wanted: Wanted) -> Result<()> {
        let route = if wanted == Wanted::Faces {
            &self.faces
        } else {
            &self.halo
        };
        self.receive(machine, route, self, [name; 2])
    }

    /// Fills one of its arrays by a `route` from one of `other`'s. The `names` are in that order.
    pub fn receive(
        &self,
        machine: &mut Machine,
        route: &Route,
        other: &Self,
        names: [Name; 2],
    ) -> Result<()> {
        machine.send(
            route,
            |slot| other.part(slot).array(names[1]),
            |slot| self.part(slot).array(names[0]),
        )?;
        let (shape, axes) = (&self.shape, machine.axes);
        let axis = links::set_of((0..3).filter(|&axis| routes::wraps(shape, axes, axis)));
        if axis == 0 {
            return Ok(());
        }
        self.each(machine, Kind::Wrap, |part, task| {
            let kept = [0, 1, 2].map(|axis| {
                let (lo, hi) = (part.own.lo[axis], part.own.hi[axis]);
                routes::kept(shape, axes, axis, Span { lo, hi, place: 0 }, Wanted::Halo)
            });
            let (out, lo, hi) = (
                part.array(names[0]),
                kept.map(|ends| ends[0]),
                kept.map(|ends| ends[1]),
            );
            Task { axis, out, ..task }.on(Region { lo, hi })
        })
    }
}

/// With a halo on each side, and one more node after it.
fn padded(own: Region, axes: &[usize]) -> Region {
    (axes.iter()).fold(own, |all, &axis| {
        all.along(axis, own.lo[axis] - 1, own.hi[axis] + 2)
    })
}

/// The rows in a plane of a block's vectors, and the cells in a row.
pub fn padded_plane(own: Region, axes: &[usize]) -> [i64; 2] {
    let [_, rows, columns] = padded(own, axes).size();
    // Rows start on a cache line unless that wastes much.
    let pitch = (columns as u64).next_multiple_of(if columns > 400 { 32 } else { 8 });
    [rows, pitch as i64]
}

/// With `is_shared`, the planes or the rows between the edges have one place.
fn allocate(
    machine: &mut Machine,
    part: &Part,
    name: Name,
    is_shared: [bool; 2],
) -> Result<(Array, Cells)> {
    let padded = padded(part.own, machine.axes);
    let skip = [0, 1]
        .map(|axis| (part.own.size()[axis] - 2 * EDGE - 1).max(0) * i64::from(is_shared[axis]));
    let (planes, [rows, pitch]) = (padded.size()[0], padded_plane(part.own, machine.axes));
    let strides = [(rows - skip[1]) * pitch, pitch];
    let cells = (2 * MARGIN + (planes - skip[0]) * strides[0]) as usize;
    // The bytes for each four cells.
    let bytes = if name == Name::Repeats { 1 } else { 16 };
    let cells = machine.allocate(part.slot, (cells * bytes).div_ceil(16))?;
    // Columns are aligned as in the whole grid, so a vector holds whole pairs of children.
    let first = MARGIN / 2 + padded.lo[2].rem_euclid(32);
    let array = Array::around(padded.lo, 0, strides, 0)?;
    let origin = (first - array.offset(padded.lo)) / 4 * bytes as i64;
    let array = Array {
        address: cells.address.wrapping_add_signed(origin),
        pivot: [0, 1].map(|axis| (part.own.lo[axis] + EDGE) as i32),
        skip: skip.map(|skip| skip as i32),
        ..array
    };
    Ok((array, cells))
}
