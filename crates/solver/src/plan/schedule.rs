//! The schedule: all that the engine does in a batch of steps, as data.

use anyhow::{Context, Result};
use gridloom_formats::BadInput;
use gridloom_stencil::cuda::model::Model;
use gridloom_stencil::cuda::{Task, Tile};
use gridloom_stencil::program::{Program, Sweep};
use serde::{Deserialize, Serialize};

use super::halo::Occasion;
use super::{Candidate, Choices, Target, TileSettings, iterated};

/// One sweep over a block, at a place in a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pass {
    pub sweep: Sweep,
    /// The step of its first level, counted from the start of the batch.
    pub step: usize,
    /// Whether it must measure. It then measures each of its steps, or at least those that the
    /// batch marks.
    pub measured: bool,
    /// A reducer that it runs on the values that it leaves, for the [`Steer`] that follows it.
    pub reducer: Option<usize>,
    /// The shape of its kernel, in a plan for GPUs.
    pub tile: Option<Tile>,
    /// Whether it takes a run's last steps, which are fewer than the depth. They come once in it, so
    /// a slow way that needs no kernel of their own is the fastest.
    pub is_remainder: bool,
}

impl Pass {
    pub fn task(&self) -> Task {
        Task {
            sweep: self.sweep,
            measured: self.measured,
            reducer: self.reducer,
        }
    }
}

/// A place in [`Schedule::occasions`].
pub type ExchangeId = usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[expect(
    clippy::large_enum_variant,
    reason = "a step has few, and a box is not `Copy`"
)]
pub enum Work {
    /// Computes a pass. With an exchange the rim comes first, and its messages travel while the
    /// interior is computed.
    Pass {
        pass: Pass,
        exchange: Option<ExchangeId>,
    },
    /// Exchanges halos with other blocks.
    Exchange(ExchangeId),
    /// Fills the ghosts that are images of a block's own cells. This ends each pass.
    Ghosts(ExchangeId),
    Steer(Steer),
    /// Solves with the passes of its terms, its links and its residual, and the exchange of its unknown.
    /// With no links, the first two are the same.
    Solve {
        passes: [Pass; 3],
        exchange: ExchangeId,
    },
    /// Ends a round of a repeat. If there is another, the last `long` pieces of work come again.
    Repeat {
        number: usize,
        long: usize,
    },
}

impl Work {
    /// The passes whose kernels it launches, apart from that of a solve's terms, which has run before it.
    pub fn passes(self) -> impl Iterator<Item = Pass> {
        let passes = match self {
            Self::Pass { pass, .. } => [None, Some(pass)],
            Self::Solve {
                passes: [terms, links, residual],
                ..
            } => [(links != terms).then_some(links), Some(residual)],
            _ => [None; 2],
        };
        passes.into_iter().flatten()
    }
}

/// Works out the scalars and clocks of a step with feedback, as far as its reductions are known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Steer {
    /// Counted from the start of the batch.
    pub step: usize,
    /// It runs first.
    pub reducer: Option<usize>,
    /// Whether it is the last before the step's first pass, and so says if the step is taken.
    pub decides: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Schedule {
    /// What each exchange brings up to date.
    pub occasions: Vec<Occasion>,
    /// The rounds of 1, 2 and more steps up to the depth, each plain and then measured. The shorter
    /// ones end a batch whose steps the depth does not divide.
    rounds: Vec<[Vec<Work>; 2]>,
}

impl Schedule {
    /// Brings every halo and ghost up to date.
    pub const REFRESH: [Work; 2] = [Work::Exchange(0), Work::Ghosts(0)];

    /// For blocks of up to `size` nodes.
    pub fn new(
        program: &Program,
        candidate: &Candidate,
        size: [i64; 3],
        choices: &Choices,
    ) -> Result<Self> {
        let (fusion, rank) = (&candidate.fusion, candidate.tile_rank);
        let on_gpu = match &choices.target {
            Target::Gpu { card, tiles } => Some((Model::new(program, size, *card), tiles)),
            Target::Cpu { .. } => None,
        };
        let round = |steps: usize, measuring: bool| -> Result<Vec<Work>> {
            let mut round = vec![];
            for (sweep, id) in fusion.sweeps(program, steps).into_iter().zip(1..) {
                let stages = sweep.first..sweep.first + sweep.levels;
                let measured =
                    measuring && program.measure.is_some_and(|m| stages.contains(&m.stage));
                let mut pass = Pass {
                    sweep,
                    step: 0,
                    measured,
                    reducer: program.reducer_after(sweep),
                    tile: None,
                    is_remainder: false,
                };
                if let Some((model, settings)) = &on_gpu {
                    pass.tile = Some(tile(model, pass.task(), rank, settings)?);
                }
                round.extend(steering(program, sweep.first).into_iter().map(Work::Steer));
                let exchange = choices.overlap.then_some(id);
                round.push(Work::Pass { pass, exchange });
                round.extend((!choices.overlap).then_some(Work::Exchange(id)));
                round.push(Work::Ghosts(id));
            }
            Ok(iterated::weave(program, round))
        };
        let both = |steps| {
            let plain = round(steps, false)?;
            let measured = program.measure.map(|_| round(steps, true)).transpose()?;
            Ok([plain.clone(), measured.unwrap_or(plain)])
        };
        let sweeps = fusion.sweeps(program, fusion.depth()).into_iter();
        Ok(Self {
            occasions: [Occasion::Everything]
                .into_iter()
                .chain(sweeps.map(Occasion::After))
                .collect(),
            rounds: (1..=fusion.depth()).map(both).collect::<Result<_>>()?,
        })
    }

    /// The steps of a full round.
    pub fn depth(&self) -> usize {
        self.rounds.len()
    }

    /// The work of `measured.len()` steps, of which the marked ones are measured.
    pub fn batch(&self, measured: &[bool]) -> impl Iterator<Item = Work> {
        let rounds = measured
            .chunks(self.depth())
            .zip((0..).step_by(self.depth()));
        rounds.flat_map(|(steps, first)| {
            let round = &self.rounds[steps.len() - 1][usize::from(steps.contains(&true))];
            round.iter().map(move |&work| match work {
                Work::Pass { pass, exchange } => Work::Pass {
                    pass: Pass {
                        step: first,
                        ..pass
                    },
                    exchange,
                },
                Work::Steer(steer) => Work::Steer(Steer {
                    step: first,
                    ..steer
                }),
                Work::Solve { passes, exchange } => Work::Solve {
                    passes: passes.map(|pass| Pass {
                        step: first,
                        ..pass
                    }),
                    exchange,
                },
                other => other,
            })
        })
    }

    /// The same, for a batch that may end the run.
    pub fn batch_to(&self, measured: &[bool], is_last: bool) -> impl Iterator<Item = Work> {
        let in_full_rounds = measured.len() / self.depth() * self.depth();
        self.batch(measured).map(move |mut work| {
            if let Work::Pass { pass, .. } = &mut work {
                pass.is_remainder = is_last && pass.step == in_full_rounds;
            }
            work
        })
    }

    /// The passes among a batch's work.
    pub fn passes(&self, measured: &[bool]) -> impl Iterator<Item = Pass> {
        self.batch(measured).flat_map(Work::passes)
    }

    /// Whether a pass computes several levels, and so advances cells of its halo too.
    pub fn is_fused(&self) -> bool {
        let fused =
            |occasion: &Occasion| matches!(occasion, Occasion::After(sweep) if sweep.levels > 1);
        self.occasions.iter().any(fused)
    }
}

/// What must come before a stage.
pub(super) fn steering(program: &Program, stage: usize) -> Vec<Steer> {
    let steering = &program.update.steering;
    let reducers = steering.reducers.iter().zip(0..);
    let due = Vec::from_iter(reducers.filter(|(reducer, _)| reducer.holds_up(stage)));
    let needs_clocks = due
        .first()
        .is_none_or(|(first, _)| first.terms.clocks().next().is_some());
    let opening = (stage == 0 && steering.has_feedback() && needs_clocks).then_some(None);
    let all = Vec::from_iter(
        opening
            .into_iter()
            .chain(due.iter().map(|&(_, number)| Some(number))),
    );
    let steer = |(place, &reducer)| Steer {
        step: 0,
        reducer,
        decides: stage == 0 && place == all.len() - 1,
    };
    all.iter().enumerate().map(steer).collect()
}

/// The tile that the model ranks in that place, or else its best.
fn tile(model: &Model, task: Task, rank: usize, settings: &TileSettings) -> Result<Tile> {
    let mut estimates = model.estimates(task);
    // Whoever has a lone stage share its values asks for the kernel that can.
    if settings.fused.contains("shares=1") {
        estimates.sort_by_key(|estimate| !estimate.tile.fused);
    }
    let ranked = estimates.get(rank).filter(|estimate| estimate.fits);
    let tile = (ranked.or(estimates.first()))
        .context("the stencil reaches further in one pass than a GPU's tile holds; lower --fuse")?
        .tile;
    let refusal = |why| BadInput(format!("{}: {why}", TileSettings::name(tile)));
    Ok(tile.with(settings.of(tile)).map_err(refusal)?)
}
