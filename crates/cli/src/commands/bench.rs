//! `gridloom bench`

use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use serde_json::json;

use crate::arguments::{Execution, Tuning};
use crate::bench::cases::{CASES, Case, EXCHANGES, SHOT};
use crate::bench::{Bench, CannotRun, Row};
use crate::{hardware, job, messages};
use gridloom_formats::refuse;
use gridloom_formats::words::{count, figure};

/// Measure this machine: rates of common stencils beside the memory roofline
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// Run only the rows whose name contains one of these
    #[arg(long, value_name = "TEXT")]
    only: Vec<String>,
    /// Print one JSON value in place of the table
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    execution: Execution,
    #[command(flatten)]
    tuning: Tuning,
}

const EXAMPLES: &str = "\
Examples:
  gridloom bench
  gridloom bench --only jacobi3d --json
  mpirun -n 8 rankwise bind -- gridloom bench

The roofline is the device's copy rate over the fewest bytes that one step must move.
Every row's result is checked against a run with --fuse 1, and against a scalar evaluator.
Each step of a poisson3d row solves from 0 to a residual of 1e-8, which is checked too.";

pub fn run(arguments: Arguments) -> Result<ExitCode> {
    let wanted = |case: &Case| {
        arguments.only.is_empty() || arguments.only.iter().any(|text| case.name.contains(text))
    };
    let all = || {
        CASES
            .iter()
            .chain([&SHOT.0])
            .chain(EXCHANGES.iter().map(|(case, _)| case))
    };
    if !all().any(wanted) {
        refuse!(
            "--only matches no row; they are: {}",
            all().map(|case| case.name).collect::<Vec<_>>().join("; ")
        );
    }
    let options = arguments.execution.options();
    job::run(options.needs_mpi(), |world| {
        let shared = (
            &arguments.only,
            arguments.execution.shared(),
            format!("{:?}", arguments.tuning),
        );
        job::require_alike(
            world,
            "--only, --split, --fuse, --tune, --halo and --overlap",
            shared,
        )?;
        let hardware = hardware::detect(world, &options)?;
        let own_rate = world.agree(hardware.copy_rate())?;
        let copy_rate: f64 = world.all_gather(own_rate).iter().sum();
        let device = hardware.models().join(" + ");
        let bench = Bench {
            comm: world.clone(),
            hardware,
            options,
            tune: arguments.tuning.into(),
            bytes_a_second: copy_rate,
        };

        let mut table = Table {
            rows: vec![],
            skipped: vec![],
            shown: world.is_root() && !arguments.json,
        };
        table.say(format!(
            "{} on {device}, copying {} GB/s. Rates are in Gcell/s.",
            count(world.size() as u64, "rank"),
            figure(copy_rate / 1e9)
        ))?;
        table.say(line(
            [
                "",
                "size",
                "fuse",
                "rate",
                "roofline",
                "x roof",
                "one step",
                "x roof",
                "us a step",
                "of bare",
            ]
            .map(String::from),
        ))?;
        for case in CASES.iter().filter(|case| wanted(case)) {
            table.add(case, bench.row(case))?;
        }
        if wanted(&SHOT.0) {
            let bare_rate = table.rate_of(SHOT.1);
            table.add(
                &SHOT.0,
                bench.row(&SHOT.0).map(|row| Row { bare_rate, ..row }),
            )?;
        }
        let one_gpu = bench.hardware.has_gpu() && world.size() == 1;
        let exchanges =
            Vec::from_iter(EXCHANGES.iter().filter(|(case, _)| one_gpu && wanted(case)));
        if let Some(why) = job::why_no_mpi()? {
            for (case, _) in exchanges {
                table.skip(case, &format!("it needs MPI, and {why}"))?;
            }
        } else if !exchanges.is_empty() {
            job::with_mpi(world, |comm| {
                let bench = Bench {
                    comm: comm.clone(),
                    ..bench.clone()
                };
                for (case, with_walls) in exchanges {
                    let rows = bench.exchange_rows(case, table.rate_of(with_walls));
                    let rows = rows.unwrap_or_else(|error| vec![Err(error)]);
                    rows.into_iter().try_for_each(|row| table.add(case, row))?;
                }
                Ok(())
            })?;
        }
        let fallbacks = bench.hardware.fallbacks();
        if let Some(warning) = fallbacks.warning() {
            table.say(warning)?;
        }
        if arguments.json && world.is_root() {
            let (rows, skipped) = (table.rows, table.skipped);
            messages::print(
                json!({"device": device, "ranks": world.size(), "copy_rate": copy_rate, "rows": rows, "skipped": skipped, "unusable_gpus": fallbacks}),
            )?;
        }
        Ok(ExitCode::SUCCESS)
    })
}

struct Table {
    rows: Vec<Row>,
    skipped: Vec<String>,
    shown: bool,
}

impl Table {
    fn say(&self, line: String) -> Result<()> {
        match self.shown {
            true => messages::print(line),
            false => Ok(()),
        }
    }

    fn rate_of(&self, name: &str) -> Option<f64> {
        self.rows
            .iter()
            .find(|row| row.name == name)
            .map(|row| row.rate)
    }

    fn skip(&mut self, case: &Case, why: &str) -> Result<()> {
        let entry = format!("{}: {why}", case.name);
        self.say(format!("skipped {entry}"))?;
        self.skipped.push(entry);
        Ok(())
    }

    /// A row that cannot run here, for want of memory, a CUDA-aware MPI or NCCL, is skipped.
    fn add(&mut self, case: &Case, row: Result<Row>) -> Result<()> {
        let row = match row {
            Ok(row) => row,
            Err(error) if error.is::<CannotRun>() => {
                return self.skip(case, &error.root_cause().to_string());
            }
            Err(error) => return Err(error),
        };
        let giga = |rate: f64| figure(rate / 1e9);
        let times_roofline = |rate: f64| format!("{:.2}", rate / row.roofline);
        self.say(line([
            row.name.clone(),
            format!("{}^{}", row.size[0], row.size.len()),
            row.fuse.to_string(),
            giga(row.rate),
            giga(row.roofline),
            times_roofline(row.rate),
            row.one_step_rate.map(giga).unwrap_or_default(),
            row.one_step_rate.map(times_roofline).unwrap_or_default(),
            figure(row.size.iter().product::<i64>() as f64 / row.rate * 1e6),
            row.bare_rate
                .map(|bare| format!("{:.1}%", 100.0 * row.rate / bare))
                .unwrap_or_default(),
        ]))?;
        if let Some(solve) = &row.solve {
            let (iterations, residual) = (count(solve.iterations, "iteration"), solve.residual);
            self.say(format!(
                "  {iterations}, to a true residual of {residual:.1e}"
            ))?;
        }
        self.rows.push(row);
        Ok(())
    }
}

fn line([name, cells @ ..]: [String; 10]) -> String {
    let cells: Vec<_> = cells.iter().map(|cell| format!("{cell:>9}")).collect();
    format!("{name:<36}{}", cells.join(" "))
        .trim_end()
        .to_owned()
}
