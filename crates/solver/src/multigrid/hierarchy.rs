//! The matrices of all levels: the finest from the terms of the stencil, and each other from the one
//! above it.

use anyhow::Result;
use gridloom_stencil::ir::Solve;

use super::failure::Fault;
use super::influence;
use super::interpolation::Interpolation;
use super::level::{Form, Level, Name};
use super::levels::Shape;
use super::looseness::{self, Looseness};
use super::machine::{Machine, Route};
use super::routes::Wanted;
use super::smoother::{self, Smoothing};
use super::stability;
use super::survey::{self, Nature, Remedy, Survey};
use super::terms;
use crate::device::multigrid::{Kind, Task};

/// Along an axis, since tasks count in 32 bits.
const MOST_NODES: i64 = 1 << 29;

/// The smoother alone all but solves a level of so few nodes.
const SMALL: usize = 64;

/// Where the remedy starts.
#[derive(Clone, Copy, PartialEq)]
enum Start {
    Nowhere,
    /// At the level above the first loose one, which has already blurred the gaps.
    Loose,
    Finest,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Outlook {
    NoHelp,
    Helps,
    /// It would cut the iterations, but they are cheap.
    LastResort,
}

pub struct Hierarchy {
    pub levels: Vec<Level>,
    /// For each level that is followed by itself in fewer blocks, the routes there and back.
    pub gathers: Vec<Option<[Route; 2]>>,
    /// For each level.
    pub smoothing: Vec<Smoothing>,
    looseness: Vec<Looseness>,
    pub nature: Nature,
    /// See [`Survey::strengths`].
    strengths: [f64; 3],
    remedy: Remedy,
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
            smoothing: vec![],
            looseness: vec![],
            nature: Nature::default(),
            strengths: [0.0; 3],
            remedy: Remedy::None,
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
        (self.nature, self.is_altered) = (Nature::default(), false);
        let survey = match Survey::best(machine, &mut self.levels[0], solve, may_balance)? {
            Ok(survey) => survey,
            Err(fault) => return Ok(Err(fault)),
        };
        (self.nature, self.remedy) = (survey.nature, survey.remedy);
        self.strengths = survey.strengths;
        let start = match survey.minds_looseness {
            true => Start::Loose,
            false => Start::Nowhere,
        };
        self.coarsen(machine, solve, start)?;
        machine.flush().map(Ok)
    }

    pub fn has_links(&self) -> bool {
        self.levels.iter().any(|level| level.form.has_links)
    }

    /// Whether it has links that need not be definite: skewed ones, or those of a stencil with diagonals.
    pub fn has_risky_links(&self) -> bool {
        self.has_links() && (self.nature.is_skewed || self.levels[0].form.has_links)
    }

    /// Goes back to pairs if the links are risky or pruned, and says whether they were. Pruning tells a
    /// closed region by a threshold, and can miss one, while pairs give it exact zeros.
    pub fn retreat(&mut self, machine: &mut Machine, solve: &Solve) -> Result<bool> {
        let is_pruned = self.remedy == Remedy::PrunedLinks && self.has_links();
        if !is_pruned && !self.has_risky_links() {
            return Ok(false);
        }
        self.join_pairs(machine, solve)?;
        self.is_altered = true;
        Ok(true)
    }

    /// Leaves no level with links. Diagonals are lumped into the axes again.
    fn join_pairs(&mut self, machine: &mut Machine, solve: &Solve) -> Result<()> {
        if self.levels[0].form.has_links {
            let survey = Survey::of(machine, &mut self.levels[0], solve, self.nature.scaling)?;
            self.nature = survey.expect("the terms are as before").nature;
        }
        self.remedy = Remedy::None;
        self.coarsen(machine, solve, Start::Nowhere)
    }

    /// Whether the level after the finest has links, and so all others too.
    fn is_all_linked(&self) -> bool {
        (self.levels.get(1)).is_some_and(|level| level.form.has_links)
    }

    /// What [`Self::escalate`] is likely to do for a slow solve. Collective.
    pub fn outlook(&self, machine: &mut Machine, solve: &Solve) -> Result<Outlook> {
        let (finest, nature) = (&self.levels[0], &self.nature);
        let is_star = solve.operator.is_star;
        // A flow that slows down leaves masses below 0 too.
        let is_wave = nature.has_negative_mass && !nature.is_skewed;
        // Lumped diagonals can cancel to what looks like a barrier.
        if self.levels.len() == 1 || (is_star && self.remedy == Remedy::None) || is_wave {
            return Ok(Outlook::NoHelp);
        }
        if is_star && (self.is_all_linked() || !nature.is_skewed) {
            let helps = match self.is_all_linked() {
                // Pruning may have emptied pores that only a weak mass holds, and then pairs do better.
                true => self.remedy == Remedy::Links || !finest.form.has_mass,
                false => survey::rough_axes(machine, finest, nature)?.contains(&true),
            };
            return Ok(if helps {
                Outlook::Helps
            } else {
                Outlook::NoHelp
            });
        }
        // Lumped diagonals can look like a flow where there is a wave.
        let may_be_wave = !is_star && nature.has_negative_mass;
        match !may_be_wave && survey::has_jumps(machine, finest, nature)? {
            true => Ok(Outlook::Helps),
            false => Ok(Outlook::LastResort),
        }
    }

    /// Interpolates from the finest level on. A pair's weight is that of the faces between it and the
    /// next, which in a stack of layers is one layer taken by chance. So even small jumps can slow the
    /// solve, and no looseness shows it. Most such media are still solved sooner by pairs.
    ///
    /// A stencil with diagonals gets its own weights first, by way of the auxiliary field. For any other,
    /// levels that all interpolate already are smoothed more, which reaches further along narrow ways.
    pub fn escalate(&mut self, machine: &mut Machine, solve: &Solve) -> Result<()> {
        self.is_altered = true;
        if solve.operator.is_star {
            return match self.is_all_linked() {
                true => self.plan_smoothing(machine, solve, true),
                false => self.coarsen(machine, solve, Start::Finest),
            };
        }
        let has_grains = self.has_grains(machine)?;
        terms::load_links(machine, &mut self.levels[0], solve, self.nature.scale)?;
        self.nature.is_symmetric = self.levels[0].form.is_symmetric;
        self.nature.is_skewed = !self.nature.is_symmetric;
        // With no flow after all, masses below 0 are a wave's.
        if self.nature.is_symmetric && self.nature.has_negative_mass {
            return self.join_pairs(machine, solve);
        }
        if self.remedy == Remedy::None {
            self.remedy = Remedy::PrunedLinks;
        }
        self.link(machine, 1, has_grains)?;
        self.plan_smoothing(machine, solve, false)
    }

    /// Layers couple far more strongly along them than across, which the strengths do not show. The
    /// finest level must have no links. Collective.
    fn has_grains(&self, machine: &mut Machine) -> Result<bool> {
        Ok(!survey::rough_axes(machine, &self.levels[0], &self.nature)?.contains(&false))
    }

    /// See [`smoother::plan`]. It goes back to pairs if a level has no steps that will do.
    fn plan_smoothing(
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

    /// Joins pairs of nodes until the remedy starts, and plans the smoothing.
    fn coarsen(&mut self, machine: &mut Machine, solve: &Solve, start: Start) -> Result<()> {
        self.looseness.clear();
        let (form, mut is_loose) = (self.levels[0].form, start == Start::Finest);
        if !is_loose {
            self.plan(machine, None)?;
        }
        let mut number = 0;
        while !is_loose && number + 1 < self.levels.len() {
            let own = match start == Start::Loose || self.nature.is_balanced {
                true => looseness::of_pairs(machine, &self.levels, number)?,
                false => Looseness::default(),
            };
            self.looseness.push(own);
            is_loose = start == Start::Loose
                && own.degree.is_some()
                && self.levels[number].shape.nodes() > SMALL;
            if !is_loose {
                number += 1;
                self.derive(machine, number, form)?;
            }
        }
        if is_loose {
            let has_grains = self.has_grains(machine)?;
            self.link(machine, self.levels[number].shape.depth.max(1), has_grains)?;
        }
        self.plan_smoothing(machine, solve, false)
    }

    /// Gives links to the levels from a `depth` on.
    fn link(&mut self, machine: &mut Machine, depth: usize, has_grains: bool) -> Result<()> {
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
