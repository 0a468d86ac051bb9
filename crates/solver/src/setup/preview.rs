//! A plan as a caller sees it, and the plan for ranks that are not there.

use anyhow::Result;
use gridloom_formats::refuse;
use gridloom_stencil::cuda::{self, model::Card};
use gridloom_stencil::region::Region;

use super::kernels::{self, KernelSummary};
use crate::comm::Comm;
use crate::device::cuda::nvrtc::Compiler;
use crate::device::cuda::{multigrid, sweeps};
use crate::hardware::Hardware;
use crate::options::{Options, Wanted};
use crate::plan::coupling::Outline;
use crate::plan::halo::{self, GlobalBlock, Occasion};
use crate::plan::{Choices, Decision, Plan, Target};
use crate::problem::Problem;

/// What was chosen for a problem. Lists run along x, y and z.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PlanSummary {
    /// Whether it is a plan for GPUs.
    pub on_gpu: bool,
    /// The ranks along each axis.
    pub split: Vec<usize>,
    /// The blocks of all ranks.
    pub blocks: usize,
    /// The size of the largest.
    pub block: Vec<i64>,
    /// The memory that it takes.
    pub block_bytes: u64,
    /// The steps in a pass.
    pub depth: usize,
    /// Why that is 1, or less than was asked for.
    pub why_shallow: Option<String>,
    /// How deep the halos are.
    pub halo: Vec<i64>,
    /// The other blocks from which one in the middle of the grid gets halos.
    pub neighbours: usize,
    /// What they send it in a pass.
    pub halo_bytes: usize,
    /// The fields that change.
    pub updated: Vec<String>,
    /// The fewest bytes that a step must move for each cell, which sets the roofline.
    pub least_bytes: usize,
    /// What a full round of steps runs, in order.
    pub kernels: Vec<KernelSummary>,
}

impl PlanSummary {
    pub(super) fn new(problem: &Problem, choices: &Choices, plan: &Plan) -> Self {
        let (grid, partition) = (&problem.grid, &plan.domain.partition);
        let middle = GlobalBlock {
            domain: 0,
            block: [0, 1, 2].map(|axis| partition.blocks_along(axis) / 2),
        };
        // The blocks of other components are not known here.
        let domains = std::slice::from_ref(&plan.domain);
        let mut messages = halo::incoming(domains, middle, Occasion::After(plan.program.sweep(1)));
        messages.remove(&middle);
        let cells: usize = messages
            .values()
            .flatten()
            .map(|copy| copy.to.cells())
            .sum();
        let updated = plan
            .updated()
            .into_iter()
            .filter_map(|id| problem.fields.get(id));
        Self {
            on_gpu: matches!(choices.target, Target::Gpu { .. }),
            split: grid.as_written(partition.ranks),
            blocks: choices.ranks * partition.slots(),
            block: grid.as_written(partition.largest()),
            block_bytes: plan.bytes(Region::of_size(partition.largest())),
            depth: plan.schedule.depth(),
            why_shallow: plan.why_shallow.clone(),
            halo: grid.as_written(plan.domain.halo.radius()),
            neighbours: messages.len(),
            halo_bytes: cells * problem.value_bytes(),
            updated: updated.map(|field| field.name.clone()).collect(),
            least_bytes: plan.program.least_bytes(problem.fields.len()),
            kernels: kernels::list(plan),
        }
    }
}

/// The plan that a problem would get on any number of ranks. It allocates nothing.
pub struct Preview {
    summary: PlanSummary,
    plan: Plan,
}

impl Preview {
    /// Also checks the files that the problem starts from. Where the options name a GPU, or with
    /// `for_gpu`, a machine that has none plans for an H100.
    pub fn new(problem: &Problem, options: &Options, ranks: usize, for_gpu: bool) -> Result<Self> {
        if ranks == 0 {
            refuse!("a plan needs at least one rank");
        }
        problem.open_inputs()?;
        problem.clone().read_points(&Comm::single())?;
        (problem.warnings.iter()).for_each(|warning| log::warn!("{warning}"));
        let list = &options.devices.0;
        let for_gpu = for_gpu || list.iter().any(|entry| entry.0 != Wanted::Cpu);
        let own = (for_gpu || list.is_empty())
            .then(|| Hardware::own_card(options.cpu_fallback || for_gpu));
        let (present, fault) = own.transpose()?.unwrap_or_default();
        if let Some(fault) = fault.filter(|_| !for_gpu) {
            log::warn!("this plan is for the CPU, because the GPU cannot be used: {fault}");
        }
        let mut choices = super::choices(options, ranks, present.or(for_gpu.then_some(Card::H100)));
        choices.coupled = !Outline::new(problem).faces.is_empty();
        if !list.is_empty() {
            choices.shares = list.iter().map(|entry| entry.1.unwrap_or(1.0)).collect();
        }
        let plan = Plan::new(problem, &choices, Decision::new(problem, &choices)?);
        let summary = PlanSummary::new(problem, &choices, &plan);
        Ok(Self { summary, plan })
    }

    /// What was chosen.
    pub fn summary(&self) -> &PlanSummary {
        &self.summary
    }

    /// The CUDA source of each kernel of a full round over the largest block, measuring if the
    /// problem has a monitor. It is an error in a plan for CPUs.
    pub fn cuda_sources(&self) -> Result<Vec<String>> {
        let plan = &self.plan;
        let layout = plan.layout(Region::of_size(plan.domain.partition.largest()));
        let measured = vec![true; plan.schedule.depth()];
        let source = |pass| Ok(sweeps::generate(&plan.program, &layout, pass)?.source);
        plan.schedule.passes(&measured).map(source).collect()
    }

    /// Compiles those, the helper kernels and any for reductions and solves for an architecture, such as 90 for sm_90. That needs
    /// no GPU. Gives NVRTC's major and minor version.
    pub fn compile(&self, architecture: u32) -> Result<(u32, u32)> {
        let compiler = Compiler::find(None, architecture)?;
        let helpers = cuda::helpers(&self.plan.program);
        let layout = (self.plan).layout(Region::of_size(self.plan.domain.partition.largest()));
        let reducers =
            sweeps::reducers(&self.plan.program, &layout).map(|reducers| reducers.source);
        let solves = multigrid::Set::ALL.map(|set| multigrid::source(&self.plan.program, set));
        for source in self
            .cuda_sources()?
            .iter()
            .chain([&helpers])
            .chain(&reducers)
            .chain(solves.iter().flatten())
        {
            compiler.compile(source)?;
        }
        Ok(compiler.version())
    }
}
