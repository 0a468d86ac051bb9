//! Samples a rank's memory and its use of processors and GPUs, and warns of growth.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use super::budget::Budget;
use super::energy::Packages;
use super::gpus::{self, Gpus};
use super::growth::{Growth, Memory};
use super::history::History;
use super::limits::Limits;
use super::record::{Identity, Limit, Record, SAVE_SECONDS, Sample};
use super::usage::Usage;
use crate::node::sysfs;
use crate::process::{info, tree};

/// The least time between two readings of a GPU's load, which the driver averages over about that.
const LOAD_PAUSE: Duration = Duration::from_secs(1);
const ENERGY_PAUSE: Duration = Duration::from_secs(2);

pub(super) struct Sampler {
    start: Instant,
    history: History,
    limits: Limits,
    oom_kills: u64,
    gpus: Option<Gpus>,
    gpu_names_processes: bool,
    packages: Packages,
    /// When the load was last read.
    loaded: Instant,
    load_budget: Budget,
    energy_budget: Budget,
    mask: Vec<(u32, u32)>,
    /// When each kind of memory was last reported as growing, in seconds since the start.
    warned: [Option<f64>; 2],
    saved: Sample,
}

impl Sampler {
    pub fn new(identity: &Identity) -> Sampler {
        let limits = Limits::find(Path::new("/"));
        Sampler {
            gpus: Gpus::open(&identity.gpus),
            gpu_names_processes: false,
            packages: Packages::find(Path::new("/")),
            loaded: Instant::now(),
            // A reading at once would be of the time before the program.
            load_budget: Budget::for_gpu_load().first_after(LOAD_PAUSE),
            energy_budget: Budget::for_gpu_energy(),
            mask: Vec::new(),
            start: Instant::now(),
            history: History::default(),
            oom_kills: limits.oom_kills(),
            limits,
            warned: [None; 2],
            saved: Sample::default(),
        }
    }

    /// Takes one sample of the rank's processes, of which `subject` matters most. Returns whether
    /// the record is now worth saving.
    pub fn sample(&mut self, record: &mut Record, pids: &[u32], subject: Option<u32>) -> bool {
        let seconds = (self.start.elapsed().as_secs_f64() * 100.0).round() / 100.0;
        // A program that is exiting holds nothing, and that is no measurement.
        let Some(host) = pids
            .iter()
            .filter_map(|&pid| tree::memory_of(pid))
            .reduce(|a, b| a + b)
        else {
            return false;
        };
        let mut sample = Sample {
            seconds,
            host,
            ..Sample::default()
        };
        (record.host_limit, sample.host_free) = self.limits.tightest().unzip();
        if !record.usage.opened_gpu && !record.identity.gpus.is_empty() {
            record.usage.opened_gpu = pids.iter().any(|&pid| gpus::has_gpu_open(pid));
        }
        self.add_gpu(record, &mut sample, pids);
        record.host_peak = record.host_peak.max(host);
        record.gpu_peak = record.gpu_peak.max(sample.gpu);
        self.history.push(sample);
        record.samples = self.history.samples();
        self.warn_of_growth(record, seconds);
        let is_worth_saving = self.is_worth_saving(&sample);
        if is_worth_saving {
            self.saved = sample;
            self.add_totals(record, pids);
            self.add_surroundings(record, subject);
        }
        is_worth_saving
    }

    /// The time until the next sample is due.
    pub fn pause(&self) -> Duration {
        Duration::from_secs_f64((self.start.elapsed().as_secs_f64() / 32.0).clamp(0.1, 2.0))
    }

    /// Reads those of the GPUs' counters that are due. Some take far longer than a sample.
    pub fn read_counters(&mut self, usage: &mut Usage) {
        let Some(gpus) = &self.gpus else { return };
        self.load_budget.spend_if_due(|| {
            let since = std::mem::replace(&mut self.loaded, Instant::now()).elapsed();
            gpus.add_load(usage, since.as_secs_f64());
            LOAD_PAUSE
        });
        self.energy_budget.spend_if_due(|| {
            gpus.note_energy(usage);
            ENERGY_PAUSE
        });
    }

    /// For when the program has ended.
    pub fn conclude(&mut self, record: &mut Record) {
        self.add_totals(record, &[]);
        if let Some(gpus) = &self.gpus {
            gpus.note_energy(&mut record.usage);
        }
        record.xids = self.gpus.iter().flat_map(Gpus::xids).collect();
    }

    /// A process's time passes to its parent when it ends, and at last to this one.
    fn add_totals(&mut self, record: &mut Record, pids: &[u32]) {
        let ticks = |&pid: &u32| {
            let stat = info::live_stat(pid)?;
            let own = if pid == std::process::id() {
                0
            } else {
                stat.utime + stat.stime
            };
            Some(own + (stat.cutime + stat.cstime).cast_unsigned())
        };
        let ticks: u64 = pids
            .iter()
            .chain(&[std::process::id()])
            .filter_map(ticks)
            .sum();
        record.usage.cpu_seconds = ticks as f64 / procfs::ticks_per_second() as f64;
        record.usage.host_joules = self.packages.joules();
    }

    /// Those of the process that really runs, which a wrapper may have changed.
    fn add_surroundings(&mut self, record: &mut Record, subject: Option<u32>) -> Option<()> {
        let namespace = fs::read_link(format!("/proc/{}/ns/user", subject?)).ok();
        record.user_namespace = namespace.map(|link| link.display().to_string());
        let mask = info::status(Path::new("/"), subject?)?.cpus_allowed_list?;
        if mask != self.mask {
            let core = |cpu| sysfs::siblings(Path::new("/"), cpu).first().copied();
            let cpus = mask
                .iter()
                .flat_map(|&(first, last)| first as usize..=last as usize);
            record.usage.cores = cpus.map(|cpu| core(cpu).unwrap_or(cpu)).collect();
            self.mask = mask;
        }
        Some(())
    }

    fn add_gpu(&mut self, record: &mut Record, sample: &mut Sample, pids: &[u32]) {
        let Some(reading) = self.gpus.as_ref().and_then(|gpus| gpus.memory(pids)) else {
            return;
        };
        if reading.own.is_some() && !self.gpu_names_processes {
            // So the earlier figures, for the whole GPU, were other people's memory.
            self.gpu_names_processes = true;
            self.history.forget_gpu();
            record.gpu_peak = None;
        }
        // A rank that has not touched a GPU is not to blame for what others hold there.
        if !self.gpu_names_processes && !record.usage.opened_gpu {
            return;
        }
        record.gpu_shared = !self.gpu_names_processes;
        record.gpu_limit = Some(Limit::Gpu(reading.total));
        sample.gpu = if self.gpu_names_processes {
            reading.own
        } else {
            Some(reading.by_all)
        };
        sample.gpu_free = Some(reading.free);
    }

    /// Warns once, and again each time the run has lasted four times as long.
    fn warn_of_growth(&mut self, record: &Record, seconds: f64) {
        for (memory, warned) in Memory::BOTH.into_iter().zip(&mut self.warned) {
            if warned.is_none_or(|at| seconds > 4.0 * at) {
                if let Some(growth) = Growth::of(record, memory) {
                    crate::exit::say(format_args!("warning: {growth}"));
                    *warned = Some(seconds);
                } else if warned.take().is_some() {
                    let (rank, host) = (record.identity.rank, &record.identity.host);
                    crate::exit::say(format_args!(
                        "rank {rank} on {host}: {memory} has levelled off"
                    ));
                }
            }
        }
    }

    fn is_worth_saving(&self, sample: &Sample) -> bool {
        let moved = |memory: Memory| {
            let [now, then] = [sample, &self.saved].map(|sample| memory.used(sample).unwrap_or(0));
            now.abs_diff(then) > then / 10
        };
        let age = sample.seconds - self.saved.seconds;
        age >= (sample.seconds / 4.0).min(SAVE_SECONDS) || Memory::BOTH.into_iter().any(moved)
    }

    /// Whether the kernel has killed for memory, here, since the rank started.
    pub fn saw_oom_kill(&self) -> bool {
        self.limits.oom_kills() > self.oom_kills
    }
}
