//! Everything that is settled before memory is allocated: ranks, devices, shares, routes and the plan.

mod kernels;
mod memory;
mod preview;
mod routes;
mod shares;

use anyhow::{Result, anyhow};
use gridloom_stencil::cuda::model::Card;

use crate::comm::Comm;
use crate::device::cpu;
use crate::exchange::Routing;
use crate::hardware::Hardware;
use crate::options::Options;
use crate::plan::coupling::{self, Outline};
use crate::plan::halo::GlobalBlock;
use crate::plan::{Choices, Decision, Domain, Plan, Target, TileSettings};
use crate::problem::Problem;
pub use kernels::KernelSummary;
pub use memory::MemoryUse;
pub use preview::{PlanSummary, Preview};

/// A problem, planned for some ranks and their devices, and known to fit in their memory.
#[derive(Clone)]
pub struct Setup {
    pub(crate) problem: Problem,
    /// The ranks of this problem.
    pub(crate) comm: Comm,
    /// Those, and the ranks of any components that it is coupled to.
    pub(crate) job: Comm,
    pub(crate) hardware: Hardware,
    pub(crate) options: Options,
    pub(crate) choices: Choices,
    pub(crate) plan: Plan,
    pub(crate) routing: Routing,
    /// Whether that is the choice of the `model`, of a `trial`, or of an earlier one in the `cache`.
    pub(crate) chosen_by: &'static str,
}

impl Setup {
    /// Plans a problem that is coupled to no other. Collective.
    pub fn new(
        problem: Problem,
        comm: &Comm,
        hardware: &Hardware,
        options: &Options,
    ) -> Result<Self> {
        Self::coupled(problem, comm, comm, hardware, options)
    }

    /// Plans one of several components, each with its own `comm`. `job` holds the ranks of all,
    /// with those of each component in a row. Collective over `job`.
    pub fn coupled(
        mut problem: Problem,
        comm: &Comm,
        job: &Comm,
        hardware: &Hardware,
        options: &Options,
    ) -> Result<Self> {
        job.agree(problem.read_points(comm))?;
        if comm.is_root() {
            (problem.warnings.iter()).for_each(|warning| log::warn!("{warning}"));
        }
        let own = Outline::new(&problem);
        let outlines = job.all_gather(comm.is_root().then(|| own.clone()));
        let outlines: Vec<Outline> = outlines.into_iter().flatten().collect();
        job.agree(coupling::check(&outlines))?;
        let coupled = outlines.iter().any(|outline| !outline.faces.is_empty());
        let job = if coupled { job } else { comm };

        let devices = hardware.devices();
        let fewest = comm.all_min(devices.len() as u64) as usize;
        job.agree(match devices.len() {
            own if own == fewest => Ok(()),
            own => Err(anyhow!(
                "this rank has {own} devices and another {fewest}; give every rank as many"
            )),
        })?;
        let known = shares::known(devices);
        let unknown = comm.any(known.is_none());
        let choices = Choices {
            first_rank: job.rank() - comm.rank(),
            shares: (comm.broadcast_first(known)).unwrap_or_else(|| vec![1.0; devices.len()]),
            coupled,
            overlap: options.overlap && own.may_overlap(&outlines),
            ..choices(options, comm.size(), card(comm, hardware))
        };
        let mut setup = Self {
            plan: plan(&problem, &choices, comm, job)?,
            problem,
            comm: comm.clone(),
            job: job.clone(),
            hardware: hardware.clone(),
            options: options.clone(),
            choices,
            routing: Routing::default(),
            chosen_by: "model",
        };
        if job.any(unknown) {
            setup = setup.balanced(unknown)?;
        }
        setup.routing = routes::choose(&setup)?;
        if let Some(links) = setup.routing.summary.links() {
            setup.choices.links = Some(links);
            setup.plan = plan(&setup.problem, &setup.choices, comm, job)?;
            setup.routing = routes::renew(&setup)?;
        }
        job.agree(memory::check(&setup))?;
        if job.is_root() && options.warns {
            setup.routing.summary.warn();
        }
        if comm.is_root() && setup.plan.splits_octets() {
            log::warn!(
                "blocks of fewer than 8 nodes along the last axis may change the last digit of the monitor's l2 norm"
            );
        }
        Ok(setup)
    }

    /// With measured shares, if this component's are `unknown`. Collective over the job.
    fn balanced(self, unknown: bool) -> Result<Self> {
        let costs = unknown.then(|| shares::measure(&self)).transpose();
        let [best, by_rate] = match self.job.agree(costs)? {
            Some(costs) => shares::settle(&self, &costs),
            None => [(); 2].map(|()| self.choices.shares.clone()),
        };
        let setup = self.clone().with_shares(&best)?;
        if self.job.any(memory::check(&setup).is_err()) {
            return self.with_shares(&by_rate);
        }
        let devices = self.hardware.devices().iter().zip(best);
        let idle = devices.filter(|(_, share)| *share == 0.0);
        let idle = Vec::from_iter(idle.map(|(device, _)| device.label.as_str()));
        if !idle.is_empty() && self.comm.is_root() && self.options.warns {
            log::warn!(
                "leaving out {}, whose halos would cost more than it adds; shares, as in gpu0:9,cpu:1, keep every device",
                idle.join(" and ")
            );
        }
        Ok(setup)
    }

    /// A device with no share is left out. Collective over the job.
    fn with_shares(mut self, shares: &[f64]) -> Result<Self> {
        self.hardware.retain(|slot| shares[slot] > 0.0);
        let card = card(&self.comm, &self.hardware);
        self.choices.target = choices(&self.options, self.comm.size(), card).target;
        self.choices.shares = Vec::from_iter(shares.iter().copied().filter(|&share| share > 0.0));
        self.plan = plan(&self.problem, &self.choices, &self.comm, &self.job)?;
        Ok(self)
    }

    /// Plans another problem on the same grid, cut into the same blocks on the same devices, so
    /// that a [`FieldCopy`](crate::FieldCopy) can pass between their simulations. Collective.
    pub fn alike(&self, problem: Problem) -> Result<Self> {
        if problem.grid.size != self.problem.grid.size {
            let message = format!(
                "{} and {} have grids of different sizes",
                problem.name, self.problem.name
            );
            return Err(self.job.error(message, true));
        }
        let choices = Choices {
            fuse: self.choices.fuse.filter(|_| problem.steps() > 1),
            ..self.choices.clone()
        };
        let setup = self.clone().replanned(problem, choices)?;
        self.job.agree(memory::check(&setup))?;
        Ok(setup)
    }

    /// The same blocks, for another problem or other choices. Collective over the job.
    pub(crate) fn replanned(self, problem: Problem, mut choices: Choices) -> Result<Self> {
        choices.split = Some(
            self.problem
                .grid
                .as_written(self.plan.domain.partition.ranks),
        );
        let mut setup = Self {
            plan: plan(&problem, &choices, &self.comm, &self.job)?,
            problem,
            choices,
            ..self
        };
        setup.routing = routes::renew(&setup)?;
        Ok(setup)
    }

    /// The same blocks with another plan, unless that does not fit in memory. Collective over the job.
    pub(crate) fn deciding(
        &self,
        decision: Decision,
        chosen_by: &'static str,
    ) -> Result<Option<Self>> {
        let mut setup = Self {
            plan: Plan::new(&self.problem, &self.choices, decision),
            chosen_by,
            ..self.clone()
        };
        if self.job.any(memory::check(&setup).is_err()) {
            return Ok(None);
        }
        setup.routing = routes::renew(&setup)?;
        Ok(Some(setup))
    }

    /// Those of all components of the job. Collective over the job.
    pub(crate) fn domains(&self) -> Vec<Domain> {
        let own = self.comm.is_root().then(|| self.plan.domain.clone());
        self.job.all_gather(own).into_iter().flatten().collect()
    }

    /// The block of one of this rank's devices, among `domains`.
    pub(crate) fn block(&self, domains: &[Domain], slot: usize) -> GlobalBlock {
        let is_own = |domain: &Domain| domain.first_rank == self.plan.domain.first_rank;
        GlobalBlock {
            domain: domains.iter().position(is_own).expect("the root sent it"),
            block: self.plan.domain.partition.block(self.comm.rank(), slot),
        }
    }

    /// The problem that was planned.
    pub fn problem(&self) -> &Problem {
        &self.problem
    }

    /// The ranks that step together: this problem's, and those of any that it is coupled to.
    pub fn job(&self) -> &Comm {
        &self.job
    }

    /// This rank's devices, less any that would only have slowed the others down.
    pub fn hardware(&self) -> &Hardware {
        &self.hardware
    }

    /// What was chosen.
    pub fn summary(&self) -> PlanSummary {
        PlanSummary::new(&self.problem, &self.choices, &self.plan)
    }

    /// What this rank's blocks take of each memory that they lie in.
    pub fn memory(&self) -> Vec<MemoryUse> {
        memory::uses(self)
    }

    pub(crate) fn check_memory(&self) -> Result<()> {
        memory::check(self)
    }
}

/// Every GPU runs the same tiles, so they must fit the card with the least shared memory. Collective.
fn card(comm: &Comm, hardware: &Hardware) -> Option<Card> {
    let cards = comm.all_gather(hardware.cards()).concat();
    cards.into_iter().min_by_key(|card| card.shared_bytes)
}

/// The choices for ranks with one device each, on their own.
fn choices(options: &Options, ranks: usize, card: Option<Card>) -> Choices {
    let tiles = TileSettings {
        single: options.single_tile.clone(),
        fused: options.fused_tile.clone(),
    };
    Choices {
        ranks,
        first_rank: 0,
        split: options.split.clone(),
        fuse: options.fuse.map(|depth| depth.get().into()),
        shares: vec![1.0],
        target: card.map_or(cpu::TARGET, |card| Target::Gpu { card, tiles }),
        coupled: false,
        overlap: options.overlap,
        twin_halo: None,
        links: None,
    }
}

/// The root decides, and tells the others.
fn plan(problem: &Problem, choices: &Choices, comm: &Comm, job: &Comm) -> Result<Plan> {
    let decision = comm.is_root().then(|| Decision::new(problem, choices));
    let decision = comm.broadcast_first(job.agree(decision.transpose())?);
    Ok(Plan::new(
        problem,
        choices,
        decision.expect("the root has it"),
    ))
}
