//! The run's twin: the same blocks on the same ranks, advanced a stage at a time by the scalar
//! evaluator, with host memory and a communicator of its own for its halos.

use anyhow::{Context, Result};

use crate::device::cpu;
use crate::engine::Engine;
use crate::hardware::Hardware;
use crate::options::{DeviceList, Options, Wanted};
use crate::plan::Choices;
use crate::setup::Setup;

/// Allocates the twin of a run. Collective over the job.
pub fn build(run: &Setup) -> Result<Engine> {
    let (comm, job) = (run.comm.split(0, 0), run.job.split(0, 0));
    let options = Options {
        devices: DeviceList(vec![(Wanted::Cpu, None); run.hardware.devices().len()]),
        ..Options::default()
    };
    let mut problem = run.problem.clone();
    // Its probes sample nothing, but what they read still has its ghosts.
    problem.monitors = None;
    problem
        .probes
        .iter_mut()
        .for_each(|probe| probe.points.clear());
    let choices = Choices {
        fuse: Some(1),
        target: cpu::TARGET,
        overlap: false,
        twin_halo: Some(run.plan.domain.halo),
        ..run.choices.clone()
    };
    let twin = Setup {
        hardware: Hardware::detect(&job, &options)?.reference(),
        comm,
        job,
        options,
        routing: Default::default(),
        ..run.clone()
    };
    let twin = twin.replanned(problem, choices)?;
    let fits = twin
        .check_memory()
        .context("--compare keeps its own copy of the fields");
    twin.job.agree(fits)?;
    Engine::new(twin)
}
