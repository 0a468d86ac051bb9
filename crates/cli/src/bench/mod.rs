//! Times problems through the same time loop as `gridloom run`, and checks what they compute.

pub mod cases;

use std::num::NonZeroU8;

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use xxhash_rust::xxh3::Xxh3;

use cases::{Case, Scale};
use gridloom_solver::{
    CollectiveError, Comm, Halo, Hardware, Options, Run, RunOptions, Setup, Tune,
};

const ROUTES: [(Halo, &str); 4] = [
    (Halo::Staged, "staged"),
    (Halo::CudaAware, "cuda-aware"),
    (Halo::Ipc, "ipc"),
    (Halo::Nccl, "nccl"),
];

/// Rates are in cell updates a second.
#[derive(Serialize)]
pub struct Row {
    pub name: String,
    pub size: Vec<i64>,
    pub steps: u64,
    pub fuse: usize,
    pub rate: f64,
    pub roofline: f64,
    /// With `--fuse 1`.
    pub one_step_rate: Option<f64>,
    /// The rate of what this row is measured against: the block with no exchange, or with no shot.
    pub bare_rate: Option<f64>,
    /// Of a row whose steps each solve a system, so that its rate is in unknowns.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub solve: Option<Solve>,
}

#[derive(Serialize)]
pub struct Solve {
    pub iterations: u64,
    /// The problem's scalar of that name, which the solver has no part in.
    pub residual: f64,
}

impl Solve {
    const TOLERANCE: f64 = 1e-8;

    fn of(report: &serde_json::Value) -> Option<Self> {
        Some(Self {
            iterations: report["solves"][0]["most_iterations"].as_u64()?,
            residual: report["scalars"]["residual"].as_f64().unwrap_or(f64::NAN),
        })
    }
}

#[derive(Clone)]
pub struct Bench {
    pub comm: Comm,
    pub hardware: Hardware,
    pub options: Options,
    pub tune: Tune,
    /// Of all ranks together.
    pub bytes_a_second: f64,
}

/// Marks the failure to set a row up, which all ranks share.
#[derive(Debug)]
pub struct CannotRun;

impl std::fmt::Display for CannotRun {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("the row cannot run here")
    }
}

fn mark(error: anyhow::Error) -> anyhow::Error {
    match error.is::<CollectiveError>() {
        true => error.context(CannotRun),
        false => error,
    }
}

struct Timing {
    row: Row,
    /// Of the fields that change, on the root.
    checksum: u64,
    /// The trips through memory in a round of steps.
    passes: usize,
}

impl Bench {
    fn scale(&self, case: &Case) -> Scale {
        if self
            .comm
            .all_gather(self.hardware.has_gpu())
            .contains(&true)
        {
            case.on_gpu
        } else {
            case.on_cpu
        }
    }

    /// A case with default options and with a pass for each stage, which must give the same bytes.
    pub fn row(&self, case: &Case) -> Result<Row> {
        let scale = self.scale(case);
        let timing = self.time(case, scale, &self.hardware, self.options.clone())?;
        let mut one_step_rate = timing.row.rate;
        let by_stage = self.setup(case, scale, &self.hardware, &self.with_depth(1))?;
        if timing.row.fuse > 1 || timing.passes < by_stage.summary().kernels.len() {
            let plain = self.time(case, scale, &self.hardware, self.with_depth(1))?;
            ensure!(
                plain.checksum == timing.checksum,
                "{} gave other bytes with --fuse 1",
                case.name
            );
            one_step_rate = plain.row.rate;
        }
        self.check_against_scalar(case, scale, timing.row.fuse)?;
        Ok(Row {
            one_step_rate: Some(one_step_rate),
            ..timing.row
        })
    }

    /// A periodic case whose halos all take each route in turn, against the faster of the same with its
    /// halos copied on the device, and the one with walls.
    pub fn exchange_rows(&self, case: &Case, with_walls: Option<f64>) -> Result<Vec<Result<Row>>> {
        let scale = self.scale(case);
        let direct = self.time(case, scale, &self.hardware, self.options.clone())?;
        let routes = ROUTES.into_iter().map(|(halo, route)| {
            let mut options = self.options.clone();
            (options.halo, options.loopback) = (halo, true);
            let timing = self.time(case, scale, &self.hardware, options)?;
            ensure!(
                timing.checksum == direct.checksum,
                "{} gave other bytes with --halo {route}",
                case.name
            );
            let bare_rate = Some(direct.row.rate.max(with_walls.unwrap_or(0.0)));
            Ok(Row {
                name: format!("{}, {route}", case.name),
                bare_rate,
                ..timing.row
            })
        });
        Ok(routes.collect())
    }

    fn with_depth(&self, depth: usize) -> Options {
        let mut options = self.options.clone();
        options.fuse = NonZeroU8::new(depth as u8);
        options
    }

    /// The scalar evaluator is too slow for the full size, so this is on a small odd grid.
    fn check_against_scalar(&self, case: &Case, scale: Scale, depth: usize) -> Result<()> {
        let small = Scale(
            if scale.0.len() == 2 {
                &[167, 301]
            } else {
                &[47, 45, 67]
            },
            2 * depth as u64 + 1,
        );
        let mut plain = self.with_depth(1);
        plain.halo = Halo::Staged;
        let expected = self.time(case, small, &self.hardware.clone().reference(), plain)?;
        let found = self.time(case, small, &self.hardware, self.with_depth(depth))?;
        ensure!(
            found.checksum == expected.checksum,
            "{} gave other bytes than the scalar evaluator",
            case.name
        );
        Ok(())
    }

    fn setup(
        &self,
        case: &Case,
        scale: Scale,
        hardware: &Hardware,
        options: &Options,
    ) -> Result<Setup> {
        Setup::new(case.problem(scale)?, &self.comm, hardware, options).map_err(mark)
    }

    fn time(
        &self,
        case: &Case,
        scale: Scale,
        hardware: &Hardware,
        options: Options,
    ) -> Result<Timing> {
        let setup = self.setup(case, scale, hardware, &options)?;
        // The runs that check a row are given their depth.
        let is_check = options.fuse != self.options.fuse;
        let setup = setup.tuned(if is_check { Tune::Off } else { self.tune }, &mut ())?;
        let run = Run::new(&setup, &RunOptions::default()).map_err(mark)?;
        let (mut outcome, plan) = (run.finish(&mut ())?, setup.summary());

        let (mut hasher, mut all_zero) = (Xxh3::new(), self.comm.is_root());
        for field in &plan.updated {
            outcome.simulation.read(field, |slab| {
                all_zero = all_zero && slab.iter().all(|&byte| byte == 0);
                hasher.update(&slab);
                Ok(())
            })?;
        }
        ensure!(!all_zero, "{} computed nothing but zeros", case.name);
        let solve = Solve::of(&outcome.report);
        if let Some(Solve { residual, .. }) = solve {
            ensure!(
                residual <= Solve::TOLERANCE,
                "{} left a residual of {residual:e}",
                case.name
            );
        }
        let row = Row {
            name: case.name.into(),
            size: scale.0.to_vec(),
            steps: scale.1,
            fuse: plan.depth,
            rate: outcome.report["rate"]
                .as_f64()
                .context("the report has no rate")?,
            roofline: self.bytes_a_second / plan.least_bytes as f64,
            one_step_rate: None,
            bare_rate: None,
            solve,
        };
        Ok(Timing {
            row,
            checksum: hasher.digest(),
            passes: plan.kernels.len(),
        })
    }
}
