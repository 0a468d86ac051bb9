//! The matrices of all levels: the finest from the terms of the stencil, and each other from the one
//! above it.

use anyhow::Result;
use gridloom_stencil::ir::{Scaling, Solve};

use super::aggregates::Aggregates;
use super::doubt::Doubt;
use super::failure::Fault;
use super::influence;
use super::interpolation::Interpolation;
use super::level::{Form, Level, Name};
use super::levels::Shape;
use super::looseness::{self, Looseness};
use super::machine::{Machine, Route};
use super::medium;
use super::routes::Wanted;
use super::smoother::{self, Smoothing};
use super::stability;
use super::survey::{Nature, Remedy, Survey};
use super::terms::Diagonals;
use crate::device::multigrid::{Kind, Task};

/// Along an axis, since tasks count in 32 bits.
const MOST_NODES: i64 = 1 << 29;

/// The smoother alone all but solves a level of so few nodes.
const SMALL: usize = 64;

/// Loose pairs are slow to correct the level of a body, and a rougher tolerance could be met before they had.
const REVEALING: f64 = 1e-7;

/// Where the remedy starts.
#[derive(Clone, Copy, PartialEq)]
pub enum Start {
    Nowhere,
    /// Once a level is loose. Links start at the one above it, which has already blurred the gaps.
    Loose,
    Finest,
}

pub struct Hierarchy {
    pub levels: Vec<Level>,
    /// For each level that is followed by itself in fewer blocks, the routes there and back.
    pub gathers: Vec<Option<[Route; 2]>>,
    /// In place of all levels but the finest.
    pub aggregates: Option<Aggregates>,
    /// Those that an earlier solve came to, with its scaling. A later one may come to them too.
    kept: Option<(Scaling, Aggregates)>,
    /// For each level.
    pub smoothing: Vec<Smoothing>,
    looseness: Vec<Looseness>,
    pub nature: Nature,
    /// See [`Survey::strengths`].
    pub strengths: [f64; 3],
    pub remedy: Remedy,
    pub doubt: Doubt,
    /// In the course of a solve. The next must assemble it again, as a resumed run would.
    pub is_altered: bool,
}

impl Hierarchy {
    /// It has only the vectors of the finest level until it is assembled.
    pub fn new(machine: &mut Machine, solve: &Solve) -> Result<Self> {
        if machine
            .partition
            .size
            .iter()
            .any(|&nodes| nodes > MOST_NODES)
        {
            let message = format!("a solve takes at most {MOST_NODES} nodes along an axis");
            return Err(machine.comm.error(message, true));
        }
        let shape = Shape::finest(machine.partition, &solve.operator);
        Ok(Self {
            levels: vec![Level::new(machine, shape, solve.operator.is_uniform)?],
            gathers: vec![],
            aggregates: None,
            kept: None,
            smoothing: vec![],
            looseness: vec![],
            nature: Nature::default(),
            strengths: [0.0; 3],
            remedy: Remedy::None,
            doubt: Doubt::default(),
            is_altered: false,
        })
    }

    /// The result depends on the present terms alone, so a resumed run has the same. It leaves
    /// the stages with the scaling that it has chosen.
    pub fn assemble(
        &mut self,
        machine: &mut Machine,
        solve: &Solve,
        may_balance: bool,
    ) -> Result<Result<(), Fault>> {
        self.keep_aggregates();
        (self.nature, self.is_altered) = (Nature::default(), false);
        let survey = match Survey::best(machine, &mut self.levels[0], solve, may_balance)? {
            Ok(survey) => survey,
            Err(fault) => return Ok(Err(fault)),
        };
        (self.nature, self.remedy) = (survey.nature, survey.remedy);
        self.strengths = survey.strengths;
        let start = match survey.minds_looseness {
            true if self.is_rod_with_jumps(machine)? => Start::Finest,
            true => Start::Loose,
            false => Start::Nowhere,
        };
        self.coarsen(machine, solve, start, true)?;
        self.doubt = Doubt::of(machine, self, solve)?;
        machine.flush().map(Ok)
    }

    /// Links are exact there, and cost no more than pairs. Collective.
    fn is_rod_with_jumps(&self, machine: &mut Machine) -> Result<bool> {
        let finest = &self.levels[0];
        let is_rod = finest.shape.axes() == 1;
        Ok(is_rod
            && self.remedy == Remedy::Links
            && medium::has_jumps(machine, finest, &self.nature)?)
    }

    /// Puts any aside.
    pub fn keep_aggregates(&mut self) {
        if let Some(aggregates) = self.aggregates.take() {
            self.kept = Some((self.nature.scaling, aggregates));
        }
    }

    /// For terms that have changed.
    pub fn forget_aggregates(&mut self) {
        (self.aggregates, self.kept) = (None, None);
    }

    /// Puts aggregates in place of all levels but the finest.
    pub fn aggregate(&mut self, machine: &mut Machine) -> Result<()> {
        machine.flush()?;
        self.levels.truncate(1);
        self.levels[0].shape.grid.is_coarsened = [0; 3];
        let is_skewed = self.nature.is_skewed;
        (self.gathers, self.smoothing) = (vec![None], vec![smoother::above_aggregates(is_skewed)]);
        let kept = (self.kept.take()).filter(|(scaling, _)| *scaling == self.nature.scaling);
        self.aggregates = Some(match kept {
            Some((_, aggregates)) => aggregates,
            None => Aggregates::new(machine, &self.levels[0], is_skewed)?,
        });
        Ok(())
    }

    pub fn has_links(&self) -> bool {
        self.levels.iter().any(|level| level.form.has_links)
    }

    /// Gives the finest level of a stencil with diagonals other weights along the axes. That overwrites
    /// the auxiliary field.
    pub fn reload(
        &mut self,
        machine: &mut Machine,
        solve: &Solve,
        diagonals: Diagonals,
    ) -> Result<()> {
        let survey = Survey::of(
            machine,
            &mut self.levels[0],
            solve,
            self.nature.scaling,
            diagonals,
        )?;
        self.nature = Nature {
            // That is to stay as links have found the stencil itself.
            is_symmetric: self.nature.is_symmetric,
            ..survey.expect("the terms are as before").nature
        };
        Ok(())
    }

    /// Says whether what is left may stand for the stencil. A node or a wall that only diagonals reach would be lost.
    pub fn drop_diagonals(&mut self, machine: &mut Machine, solve: &Solve) -> Result<bool> {
        let before = self.nature;
        self.reload(machine, solve, Diagonals::Dropped)?;
        Ok((self.nature.live, self.nature.is_singular) == (before.live, before.is_singular))
    }

    /// Leaves no level with links or of aggregates. Diagonals are lumped into the axes again.
    pub fn join_pairs(&mut self, machine: &mut Machine, solve: &Solve) -> Result<()> {
        if self.levels[0].form.has_links || self.nature.diagonals == Diagonals::Dropped {
            self.reload(machine, solve, Diagonals::Lumped)?;
        }
        (self.remedy, self.aggregates) = (Remedy::None, None);
        self.coarsen(machine, solve, Start::Nowhere, false)
    }

    /// Layers couple far more strongly along them than across, which the strengths do not show. The
    /// finest level must have no links. Collective.
    pub fn has_grains(&self, machine: &mut Machine) -> Result<bool> {
        Ok(!medium::rough_axes(machine, &self.levels[0], &self.nature)?.contains(&false))
    }

    /// See [`smoother::plan`]. It goes back to pairs if a level has no steps that will do.
    pub fn plan_smoothing(
        &mut self,
        machine: &mut Machine,
        solve: &Solve,
        is_thorough: bool,
    ) -> Result<()> {
        (self.looseness).resize(self.levels.len(), Looseness::default());
        self.smoothing = smoother::plan(&self.levels, &self.looseness, &self.nature, is_thorough);
        if !self.nature.is_skewed || !self.has_links() {
            return Ok(());
        }
        for number in (0..self.levels.len()).filter(|&number| self.gathers[number].is_none()) {
            if !stability::fit(machine, &self.levels[number], &mut self.smoothing[number])? {
                return self.join_pairs(machine, solve);
            }
        }
        Ok(())
    }

    /// Makes the coarser levels, as [`Shape::hierarchy`] has them. It keeps those that will do.
    fn plan(&mut self, machine: &mut Machine, grains: Option<usize>) -> Result<()> {
        let (mut finest, is_uniform) = (self.levels[0].shape.clone(), self.levels[0].is_uniform);
        finest.grid.is_coarsened = [0; 3];
        let shapes = finest.hierarchy(self.strengths, grains);
        let same = (self.levels.iter().zip(&shapes))
            .take_while(|(level, shape)| level.shape == **shape)
            .count();
        if same == shapes.len() && same == self.levels.len() && !self.gathers.is_empty() {
            return Ok(());
        }
        // The first that differs does so only in how it is coarsened.
        let kept = shapes.len().min(same + 1);
        self.levels.truncate(kept);
        self.levels[kept - 1].shape = shapes[kept - 1].clone();
        for shape in &shapes[kept..] {
            (self.levels).push(Level::new(machine, shape.clone(), is_uniform)?);
        }
        let gather = |(number, own): (usize, &Shape)| {
            let next = shapes
                .get(number + 1)
                .filter(|next| next.depth == own.depth)?;
            Some([
                machine.route(own, next, Wanted::All),
                machine.route(next, own, Wanted::All),
            ])
        };
        self.gathers = shapes.iter().enumerate().map(gather).collect();
        Ok(())
    }

    /// Joins pairs of nodes until the remedy starts, and plans the smoothing. If it `seeks_pockets`, it does so
    /// once, at the first loose pair.
    pub fn coarsen(
        &mut self,
        machine: &mut Machine,
        solve: &Solve,
        mut start: Start,
        mut seeks_pockets: bool,
    ) -> Result<()> {
        self.looseness.clear();
        let (form, mut is_loose) = (self.levels[0].form, start == Start::Finest);
        if !is_loose {
            self.plan(machine, None)?;
        }
        let mut number = 0;
        while !is_loose && number + 1 < self.levels.len() {
            let is_of_use = self.nature.is_balanced || self.nature.suits_aggregates;
            let own = match seeks_pockets || start == Start::Loose || is_of_use {
                true => looseness::of_pairs(machine, &self.levels, number)?,
                false => Looseness::default(),
            };
            // Lumped diagonals lose the level of a pocket even if no pair straddles its wall.
            if (own.is_anywhere || !solve.operator.is_star)
                && std::mem::take(&mut seeks_pockets)
                && self.may_have_pockets(machine, solve)?
            {
                return match self.aggregate_for_pockets(machine, solve)? {
                    true => Ok(()),
                    false => self.coarsen(machine, solve, start, false),
                };
            }
            self.looseness.push(own);
            is_loose = start == Start::Loose
                && own.degree.is_some()
                && self.levels[number].shape.nodes() > SMALL;
            if is_loose && !self.needs_remedy(machine, solve)? {
                (start, is_loose, self.nature.tries_pairs) = (Start::Nowhere, false, true);
            }
            if !is_loose {
                number += 1;
                self.derive(machine, number, form)?;
            }
        }
        if is_loose && self.remedy == Remedy::Aggregates {
            return self.aggregate(machine);
        }
        if is_loose {
            let has_grains = self.has_grains(machine)?;
            self.link(machine, self.levels[number].shape.depth.max(1), has_grains)?;
        }
        self.plan_smoothing(machine, solve, false)
    }

    /// Whether loose pairs are to be given up untried. With few interfaces, as around one body or on a stretched
    /// grid, they mostly take a fraction of the time of links. Collective.
    fn needs_remedy(&self, machine: &mut Machine, solve: &Solve) -> Result<bool> {
        let (finest, nature) = (&self.levels[0], &self.nature);
        // In two axes links cost less, and a trial that fails would take a solve close to 20 iterations.
        let has_three_axes = finest.shape.axes() == 3;
        Ok(match has_three_axes && solve.tolerance <= REVEALING {
            _ if self.remedy == Remedy::Aggregates => true,
            true => medium::rough_axes(machine, finest, nature)?.contains(&true),
            false => medium::has_jumps(machine, finest, nature)?,
        })
    }

    pub fn is_loose(&self) -> bool {
        self.looseness.iter().any(|own| own.degree.is_some())
    }

    /// Gives links to the levels from a `depth` on.
    pub fn link(&mut self, machine: &mut Machine, depth: usize, has_grains: bool) -> Result<()> {
        self.plan(machine, has_grains.then_some(depth - 1))?;
        let first = (self.levels).partition_point(|level| level.shape.depth < depth);
        self.looseness.truncate(first - 1);
        for coarse in first..self.levels.len() {
            self.derive(machine, coarse, Form::linked(!self.nature.is_skewed))?;
            (self.looseness).push(looseness::of_interpolation(
                machine,
                &self.levels,
                coarse - 1,
            )?);
        }
        Ok(())
    }

    /// Sets the matrix of a level from that of the one above.
    fn derive(&mut self, machine: &mut Machine, number: usize, form: Form) -> Result<()> {
        self.levels[number].set_form(machine, form)?;
        if form.has_links && !form.is_symmetric && self.gathers[number - 1].is_none() {
            influence::set(machine, &mut self.levels[number - 1])?;
        }
        let (fine, coarse) = (&self.levels[number - 1], &self.levels[number]);
        if let Some([there, _]) = &self.gathers[number - 1] {
            let mut names = form.terms(machine.axes).into_iter().chain([Name::Inverse]);
            return names.try_for_each(|name| coarse.receive(machine, there, fine, [name; 2]));
        }
        match form.has_links {
            true => Interpolation { fine, coarse }.set_coarse_matrix(machine)?,
            false => fine.each(machine, Kind::Coarsen, |part, task| {
                let parent = coarse.part(part.slot);
                Task {
                    coarse: parent.matrix(),
                    ..task
                }
                .on(parent.own)
            })?,
        }
        if form.has_links && self.remedy == Remedy::PrunedLinks {
            coarse.invert(machine)?;
            Interpolation { fine, coarse }.prune(machine)?;
        }
        coarse.invert(machine)
    }
}
