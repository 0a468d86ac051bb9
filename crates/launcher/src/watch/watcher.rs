//! All that a recorder does for a rank that is watched: it samples, looks, and answers questions.

use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use anyhow::Result;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::budget::Budget;
use super::inspector::Inspector;
use super::post_mortem::MpiFacts;
use super::record::{self, Ending, Exit, Record};
use super::sampler::Sampler;
use super::streams::Tee;
use crate::exit;
use crate::hang::{Patience, Peer, Question, Standing};
use crate::process::tree::ProcessTree;
use crate::rpc;

pub(super) struct Watcher {
    pub record: Record,
    pub stdout: Option<Tee>,
    pub stderr: Option<Tee>,
    /// Without one, as under `--hang-after` alone, nothing is saved.
    folder: Option<PathBuf>,
    patience: Patience,
    sampler: Sampler,
    inspector: Inspector,
    questions: Receiver<(Question, mpsc::Sender<Standing>)>,
    /// The rank's processes, as last listed.
    members: Vec<u32>,
    listings: Budget,
    samples: Budget,
    looks: Budget,
    save_failed: bool,
}

impl Watcher {
    pub fn new(
        mut record: Record,
        folder: Option<PathBuf>,
        patience: Patience,
        under_gdb: bool,
    ) -> Result<Watcher> {
        let (asked, questions) = mpsc::channel();
        let contact = rpc::serve(move |question: Question| {
            let (reply, answer) = mpsc::channel::<Standing>();
            asked.send((question, reply)).ok()?;
            // This wakes the recorder's loop, as a child does.
            kill(Pid::this(), Signal::SIGCHLD).ok()?;
            answer.recv_timeout(rpc::PATIENCE).ok()
        })?;
        let rank = record.identity.rank;
        record.peer = Some(Peer {
            rank,
            contact,
            patience,
        });
        Ok(Watcher {
            sampler: Sampler::new(&record.identity),
            inspector: Inspector::new(patience, record.identity.ranks.unwrap_or(1), under_gdb),
            record,
            stdout: None,
            stderr: None,
            folder,
            patience,
            questions,
            members: Vec::new(),
            listings: Budget::for_processes(),
            samples: Budget::for_memory(),
            looks: Budget::for_looks(),
            save_failed: false,
        })
    }

    /// Does what is due, and returns when more will be.
    pub fn work(&mut self, processes: &mut ProcessTree) -> Instant {
        self.inspector.service();
        self.sampler.read_counters(&mut self.record.usage);
        let age = self.listings.age();
        self.listings.spend_if_due(|| {
            self.members = processes.members();
            self.inspector.meet(&self.members);
            (age / 10).clamp(Duration::from_millis(100), Duration::from_secs(2))
        });
        let mut is_worth_saving = false;
        self.samples.spend_if_due(|| {
            let subject = self.inspector.subject();
            is_worth_saving = self
                .sampler
                .sample(&mut self.record, &self.members, subject);
            self.sampler.pause()
        });
        if is_worth_saving {
            self.save();
        }
        if Instant::now() >= self.looks.due {
            let (due, is_still) = (self.looks.due, self.inspector.is_still());
            let mut look = || self.inspector.look(due, || processes.members());
            if is_still {
                // A rank that stands still loses nothing by looks.
                let pause = look();
                self.looks.due = Instant::now() + pause;
            } else {
                self.looks.spend_if_due(look);
            }
            self.inspector.keep_python_frames();
        }
        while let Ok((question, reply)) = self.questions.try_recv() {
            // Whoever asked may have given up.
            let _ = reply.send(self.answer(question, processes));
        }
        self.samples.due.min(self.looks.due)
    }

    fn answer(&mut self, question: Question, processes: &mut ProcessTree) -> Standing {
        let rank = self.record.identity.rank;
        match question {
            Question::Stillness => self.inspector.standing(rank),
            Question::Stack => {
                self.inspector.capture(&processes.members());
                self.note_standing()
            }
            Question::End => {
                // As of its stack, since taking that may have woken it.
                let still = self.record.standing.as_ref().map(|s| s.still_seconds);
                if self.patience.ends_the_job && still >= Some(self.patience.seconds) {
                    self.record.hung = true;
                    self.save();
                }
                self.inspector.standing(rank)
            }
        }
    }

    /// For just before a signal that asks the rank to end.
    pub fn capture(&mut self, processes: &mut ProcessTree) {
        self.inspector.capture(&processes.members());
        self.inspector.let_go();
    }

    /// Puts in the record where the rank was last seen.
    pub fn note_standing(&mut self) -> Standing {
        let stderr = self.stderr.as_ref().map(Tee::last_lines);
        let standing = Standing {
            stack: self.inspector.stack(),
            exception: python_exception(&stderr.unwrap_or_default()),
            ..self.inspector.standing(self.record.identity.rank)
        };
        self.record.standing = Some(standing.clone());
        self.save();
        standing
    }

    pub fn conclude(&mut self, at: f64, exit: Exit, backtrace: Vec<String>) {
        let status = exit.status();
        // 137 and 139 are how a wrapper script reports that its child got SIGKILL or SIGSEGV.
        let oom_killed = status == 137 && self.sampler.saw_oom_kill();
        self.sampler.conclude(&mut self.record);
        self.record.ending = Some(Ending {
            at,
            exit,
            oom_killed,
        });
        self.record.backtrace = backtrace;
        self.save();
        if status == 139 && self.record.usage.opened_gpu {
            self.record.mpi = self.inspector.mpi.as_deref().and_then(MpiFacts::probe);
            self.save();
        }
    }

    /// A full disk must not end the job that is being watched, so a failure is only said, once.
    pub fn save(&mut self) {
        let Some(folder) = &self.folder else { return };
        let lines = |stream: &Option<Tee>| stream.iter().flat_map(Tee::last_lines).collect();
        (self.record.stdout, self.record.stderr) = (lines(&self.stdout), lines(&self.stderr));
        self.record.usage.in_mpi = self.inspector.in_mpi;
        self.record.updated = record::now();
        if let Err(error) = self.record.save(folder)
            && !std::mem::replace(&mut self.save_failed, true)
        {
            let (rank, folder) = (self.record.identity.rank, folder.display());
            exit::say(format_args!(
                "warning: rank {rank} cannot save its record in {folder}: {error}"
            ));
        }
    }

    /// Gives what the program has left, and a `tee` that it started, a second to get into the record.
    pub fn drain(&self) {
        let start = Instant::now();
        while self.output_stalled_for().is_some() && start.elapsed() < Duration::from_secs(1) {
            std::thread::sleep(Duration::from_millis(2));
        }
    }

    /// `None` once all of it has been passed on.
    pub fn output_stalled_for(&self) -> Option<Duration> {
        let streams = self.stdout.iter().chain(&self.stderr);
        streams.filter_map(Tee::stalled_for).min()
    }

    pub fn hand_over_streams(&mut self) {
        let streams = self.stdout.iter_mut().chain(&mut self.stderr);
        streams.for_each(Tee::hand_over);
    }
}

/// The last line of a traceback, such as `KeyError: 'dt'`, if the lines end with one.
fn python_exception(stderr: &[String]) -> Option<String> {
    let (last, before) = stderr.split_last()?;
    let follows_a_frame = before.last()?.starts_with("  ")
        && (before.iter().rev().take(4)).any(|line| line.starts_with("  File \""));
    (follows_a_frame && !last.starts_with(' ')).then(|| last.clone())
}
