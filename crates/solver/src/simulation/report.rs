//! The facts of a run, as run.json holds them.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::comm::{host_name, mpi_library};
use crate::engine::Engine;

/// What the engine does not know of its run.
pub struct Facts {
    pub resumed_from: Option<u64>,
    /// The steps that were done before this process began.
    pub first_step: u64,
    pub converged: bool,
    pub change: Option<f64>,
    /// The values of the problem's, at the end.
    pub scalars: Vec<f64>,
    /// The time before the time loop.
    pub start_up: Duration,
    pub output: Duration,
}

#[derive(Serialize, Deserialize)]
struct RankReport {
    rank: usize,
    host: String,
    devices: Vec<Value>,
    halos: Value,
    compute: f64,
    halo_wait: f64,
}

/// Collective.
pub fn build(engine: &Engine, facts: &Facts) -> Value {
    let (setup, times) = (engine.setup(), engine.times());
    let (problem, plan, grid) = (&setup.problem, &setup.plan, &setup.problem.grid);
    let devices = setup
        .hardware
        .devices()
        .iter()
        .zip(engine.blocks())
        .map(|(device, block)| {
            let own = block.layout.own;
            json!({
                "device": device.label,
                "model": device.model(),
                "first_node": grid.as_written(own.lo),
                "size": grid.as_written(own.size()),
                "bytes": plan.bytes(own),
            })
        });
    let ranks = setup.comm.all_gather(RankReport {
        rank: setup.comm.rank(),
        host: host_name(),
        devices: devices.collect(),
        halos: json!(engine.routing().ranks()),
        compute: (times.stepping - times.waiting).as_secs_f64(),
        halo_wait: times.waiting.as_secs_f64(),
    });
    // The rank that the others wait for is the one that waits least.
    let slowest = ranks
        .iter()
        .min_by(|a, b| a.halo_wait.total_cmp(&b.halo_wait));
    let mean = |seconds: fn(&RankReport) -> f64| {
        ranks.iter().map(seconds).sum::<f64>() / ranks.len() as f64
    };
    let seconds = (ranks.iter().map(|rank| rank.compute + rank.halo_wait)).fold(0.0, f64::max);
    let steps_taken = engine.step() - facts.first_step;
    let updates = grid.region().cells() as f64 * steps_taken as f64;

    let solves = problem.iterated.iter().zip(engine.efforts());
    let solves = solves.map(|(stage, effort)| {
        json!({
            "stage": stage.place,
            "for": stage.unknown,
            "calls": effort.calls,
            "iterations": effort.iterations,
            "most_iterations": effort.most_iterations,
            "confirming_iterations": effort.confirming_iterations,
            "residual": effort.residual,
        })
    });

    let routes = &engine.routing().summary;
    let gpu = setup.hardware.gpus().next();
    let version = |(major, minor)| format!("{major}.{minor}");
    json!({
        "name": problem.name,
        "steps": engine.step(),
        "t": engine.time(),
        "resumed_from": facts.resumed_from,
        "converged": facts.converged,
        "change": facts.change,
        "scalars": Value::from_iter(problem.scalars.iter().cloned().zip(facts.scalars.iter().copied())),
        "solves": Vec::from_iter(solves),
        "time": seconds,
        "rate": if seconds > 0.0 { updates / seconds } else { 0.0 },
        "seconds": {
            "start_up": (facts.start_up + times.compiling).as_secs_f64(),
            "compile": times.compiling.as_secs_f64(),
            "compute": mean(|rank| rank.compute),
            "halo_wait": mean(|rank| rank.halo_wait),
            "output": facts.output.as_secs_f64(),
        },
        "slowest_rank": slowest.map(|rank| rank.rank),
        "ranks": ranks.len(),
        "split": grid.as_written(plan.domain.partition.ranks),
        "fuse": plan.schedule.depth(),
        "chosen_by": setup.chosen_by,
        "halo": routes.main(),
        "routes": routes.used,
        "unusable_routes": routes.notes,
        "devices": ranks,
        "unusable_gpus": setup.hardware.fallbacks(),
        "versions": {
            "gridloom": env!("CARGO_PKG_VERSION"),
            "mpi": mpi_library(),
            "cuda_driver": gpu.map(|gpu| version(gpu.driver_version)),
            "nvrtc": gpu.map(|gpu| version(gpu.nvrtc_version())),
        },
        "problem": problem.resolved,
    })
}
