//! Interpolation that follows the matrix, after Dendy's black box multigrid (J. Comput. Phys. 48, 1982).
//!
//! The next level keeps the nodes of even index. Any other node is *between* along some axes, and takes
//! a mean of its neighbours along those, which are between along fewer. A neighbour's share is its
//! *bond*: the weights towards it, summed across the other axes. So a node in a grain of metal follows
//! that grain, whichever parent is nearer.
//!
//! Two rules go beyond Dendy's, for grains that touch at corners. With weights along the axes alone, a
//! bond is as strong as any detour of three weights to that neighbour. With links, the one to a
//! diagonal neighbour counts only as far as that node holds on to the bond's end.
//!
//! Symmetric links can stand for a matrix that is nearly so. Its lower weights then count for both ways
//! in the bonds and in Galerkin's product, and only its residuals are its own.
//!
//! For a skewed matrix, links differ there and back, and residuals go down times their rows' influence.
//! Galerkin's product turns a flow into central differences, so each level is upwinded again.
//!
//! The shares are worked out each time that they are used, since they would take more memory than
//! the next level's matrix.

use anyhow::Result;
use gridloom_stencil::region::Region;

use super::level::{CYCLE, Level, Name, Part};
use super::machine::Machine;
use super::routes::Wanted;
use crate::device::multigrid::links::Axes;
use crate::device::multigrid::{Array, Kind, Matrix, Task};

/// A coarse diagonal below this share of the fine ones that it stands for would turn the roundings of
/// a residual into a correction so large that f32 loses its differences.
const LEAST_DIAGONAL: f64 = 1e-5;

/// A level, and the next one.
#[derive(Clone, Copy)]
pub struct Interpolation<'a> {
    pub fine: &'a Level,
    pub coarse: &'a Level,
}

/// The sets of so many of the axes that a level coarsens.
pub fn sets(level: &Level, count: u32) -> impl Iterator<Item = Axes> {
    let all = level.shape.grid.coarsened();
    (0..8).filter(move |&set: &Axes| set & !all == 0 && set.count_ones() == count)
}

impl Interpolation<'_> {
    fn axes(&self) -> u32 {
        self.fine.shape.grid.coarsened().count_ones()
    }

    /// A part's fine `matrix`, as the coarse one stands for it.
    fn modelled(&self, matrix: Matrix) -> Matrix {
        match self.coarse.form.is_symmetric {
            true => matrix.symmetric(),
            false => matrix,
        }
    }

    /// Interpolates the coarse result into `out`, and adds that to any `sum`. Masses and
    /// walls are taken to have the value `held`.
    pub fn up(&self, machine: &mut Machine, out: Name, sum: Option<Name>, held: f64) -> Result<()> {
        for count in 0..=self.axes() {
            if count > 0 {
                self.fine.exchange(machine, out, self.fine.reach())?;
            }
            for axis in sets(self.fine, count) {
                self.fine
                    .each(machine, Kind::Interpolate, |part, task| Task {
                        matrix: self.modelled(task.matrix),
                        axis,
                        numbers: [held, 0.0, 0.0],
                        x: sum.map_or(Array::default(), |sum| part.array(sum)),
                        other: self.coarse.part(part.slot).array(CYCLE[1]),
                        out: part.array(out),
                        ..task
                    })?;
            }
        }
        Ok(())
    }

    /// Hands the residual of `x` down to the coarse array `out`, by way of `spare`. With no `rhs`,
    /// the right side is that which the constant `held` meets.
    pub fn down(
        &self,
        machine: &mut Machine,
        [x, spare, out]: [Name; 3],
        rhs: Option<Name>,
        held: f64,
    ) -> Result<()> {
        self.fine.exchange(machine, x, self.fine.reach())?;
        self.fine.each(machine, Kind::Defect, |part, task| Task {
            matrix: rhs.map_or(self.modelled(task.matrix), |_| task.matrix),
            numbers: [held, 0.0, 0.0],
            with: match self.coarse.form.is_symmetric {
                true => Array::default(),
                false => part.array(Name::Influence),
            },
            x: part.array(x),
            rhs: rhs.map_or(Array::default(), |rhs| part.array(rhs)),
            out: part.array(spare),
            ..task
        })?;
        self.distribute(machine, spare, out)
    }

    /// The transpose of [`Self::up`], which overwrites `spare`.
    fn distribute(&self, machine: &mut Machine, spare: Name, out: Name) -> Result<()> {
        for count in (0..=self.axes()).rev() {
            for axis in sets(self.fine, count) {
                self.fine
                    .each(machine, Kind::Distribute, |part, task| Task {
                        matrix: self.modelled(task.matrix),
                        axis,
                        x: part.array(spare),
                        out: self.coarse.part(part.slot).array(out),
                        ..task
                    })?;
            }
            if count > 0 {
                self.fine.exchange(machine, spare, self.fine.reach())?;
            }
        }
        Ok(())
    }

    /// Sets the coarse matrix to Galerkin's product, by sending vectors up, through the fine matrix
    /// and down again. A vector of ones at the nodes of one colour gives each node's link to its
    /// neighbour of that colour.
    ///
    /// A vector of ones everywhere would give the masses, but lose them in the roundings of large
    /// weights. So what goes up is how far that vector falls short of 1.
    pub fn set_coarse_matrix(&self, machine: &mut Machine) -> Result<()> {
        let [links, x, spare] = CYCLE;
        let probe = |machine: &mut Machine, numbers: [f64; 3], held: f64, out: Name| {
            self.coarse.each(machine, Kind::Colour, |part, task| Task {
                numbers,
                out: part.array(x),
                ..task
            })?;
            self.up(machine, x, None, held)?;
            self.down(machine, [x, spare, out], None, held)
        };
        let colours = [0, 1, 2].map(|axis| self.coarse.shape.grid.colours(axis));
        for colour in Region::of_size(colours).nodes() {
            let numbers = colour.map(|colour| colour as f64);
            probe(machine, numbers, 0.0, links)?;
            let fill = |part: &Part, task| Task {
                numbers,
                x: part.array(links),
                ..task
            };
            self.coarse.each(machine, Kind::Link, fill)?;
            if !self.coarse.form.is_symmetric {
                self.coarse.exchange(machine, links, Wanted::Halo)?;
                self.coarse.each(machine, Kind::LinkBack, fill)?;
            }
        }
        if !self.coarse.form.is_symmetric {
            self.coarse.each(machine, Kind::Upwind, |_, task| task)?;
        }
        let no_colour = [-1.0; 3];
        probe(machine, no_colour, 1.0, Name::Mass)
    }

    /// Empties the rows of coarse nodes that stand for an obstacle, or for all of a region that is closed
    /// off. Those would be 0 but for roundings. The coarse links must have their halos.
    pub fn prune(&self, machine: &mut Machine) -> Result<()> {
        let [sizes, _, spare] = CYCLE;
        self.fine.each(machine, Kind::Diagonal, |part, task| Task {
            out: part.array(spare),
            ..task
        })?;
        self.distribute(machine, spare, sizes)?;
        self.coarse
            .each(machine, Kind::InvertLinks, |part, task| Task {
                numbers: [LEAST_DIAGONAL, 0.0, 0.0],
                x: part.array(sizes),
                ..task
            })?;
        self.coarse.exchange(machine, Name::Inverse, Wanted::Halo)?;
        // With those nodes held at 0, the rest is still Galerkin's product.
        self.coarse.each(machine, Kind::Ground, |_, task| task)?;
        self.coarse.each(machine, Kind::Prune, |_, task| task)
    }
}
