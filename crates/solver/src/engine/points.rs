//! Sources and probes: which nodes each block has, and what is added there.

use anyhow::Result;
use gridloom_stencil::ir::{FieldId, Globals, Precision, reads};
use gridloom_stencil::region::{Node, Region};

use super::probes::{self, Probes};
use crate::device::{self, LocalBlock, Residence, Stream};
use crate::plan::{BoxCopy, Plan};
use crate::problem::{Probe, Source};
use crate::setup::Setup;

/// A batch holds at most this many amounts or samples, and at most `MOST_STEPS` steps.
const MOST_VALUES: usize = 1 << 22;
const MOST_STEPS: usize = 1 << 14;

#[derive(Default)]
pub struct Points {
    most_steps: usize,
    sources: Vec<Source>,
    /// For each of this rank's blocks, in the order of its device's list.
    injections: Vec<Vec<Injection>>,
    /// Whether a field that a source reads was set after the injections took their constants.
    stale: bool,
    pub probes: Probes,
}

/// One node of a source, or a periodic image of it.
struct Injection {
    source: usize,
    node: Node,
    image: Node,
    weight: f64,
    /// The constant fields that the source reads, at this node.
    constants: Vec<(FieldId, f64)>,
    /// The value of `add`, if it does not depend on the step.
    steady: Option<f64>,
}

impl Points {
    /// Also gives each block its own.
    pub fn new(
        setup: &Setup,
        blocks: &mut [LocalBlock],
        sources: Vec<Source>,
        probes: &[Probe],
    ) -> Result<Self> {
        let (plan, probed) = (&setup.plan, probes::sampled(&setup.problem, probes));
        let widest = probed
            .len()
            .max(sources.iter().map(|source| source.at.nodes.len()).sum())
            .max(1);
        let depth = plan.schedule.depth();
        let most_steps = ((MOST_VALUES / widest).min(MOST_STEPS) / depth).max(1) * depth;
        let mut points = Self {
            most_steps,
            probes: Probes::new(setup, probes, &probed),
            ..Self::default()
        };

        for block in blocks {
            let injections = injections(block, plan, &sources)?;
            let lists = device::Points {
                sources: injections
                    .iter()
                    .map(|injection| (sources[injection.source].field, injection.image))
                    .collect(),
                probes: probed
                    .iter()
                    .copied()
                    .filter(|&(_, node)| block.layout.own.contains(node))
                    .collect(),
            };
            block.device.set_points(lists, most_steps)?;
            points.injections.push(injections);
        }
        Ok(Self { sources, ..points })
    }

    pub fn note_change_of(&mut self, field: FieldId) {
        let reads_it = |source: &Source| reads(&source.add.ops).any(|(read, _)| read == field);
        self.stale |= self.sources.iter().any(reads_it);
    }

    /// Takes the sources' constants anew if need be. The halos must be up to date.
    pub fn refresh(&mut self, plan: &Plan, blocks: &mut [LocalBlock]) -> Result<()> {
        if self.stale {
            let of_block = |block| injections(block, plan, &self.sources);
            self.injections = blocks.iter_mut().map(of_block).collect::<Result<_>>()?;
            self.stale = false;
        }
        Ok(())
    }

    pub fn most_steps(&self) -> usize {
        self.most_steps
    }

    /// What a block's sources add in each of `steps`.
    pub fn amounts(&self, slot: usize, steps: &[Globals], precision: Precision) -> Vec<f64> {
        let amounts = steps.iter().flat_map(|globals| {
            self.injections[slot].iter().map(move |injection| {
                let source = &self.sources[injection.source];
                let signal = source
                    .signal
                    .as_ref()
                    .map_or(1.0, |signal| signal.at(globals));
                precision.round(injection.add(source, globals) * signal * injection.weight)
            })
        });
        amounts.collect()
    }
}

/// The source nodes that a block's passes reach, by field and node and then in the file's order.
fn injections(block: &mut LocalBlock, plan: &Plan, sources: &[Source]) -> Result<Vec<Injection>> {
    let reached = if plan.schedule.is_fused() {
        block.layout.padded
    } else {
        block.layout.own
    };
    let size = plan.domain.partition.size;
    let (mut injections, mut copies) = (vec![], vec![]);
    for (index, source) in sources.iter().enumerate() {
        let extent = plan.program.fields[source.field].extent.as_ref();
        let is_kept = |node: Node| extent.is_none_or(|own| own.contains(node[own.axis]));
        for &(node, weight) in source.at.nodes.iter().filter(|point| is_kept(point.0)) {
            let laps = |bound: Node| {
                [0, 1, 2]
                    .map(|axis| (bound[axis] - node[axis] + size[axis] - 1).div_euclid(size[axis]))
            };
            let images = Region {
                lo: laps(reached.lo),
                hi: laps(reached.hi),
            }
            .nodes();
            for laps in
                images.filter(|laps| (0..3).all(|axis| laps[axis] == 0 || plan.is_periodic(axis)))
            {
                let image = [0, 1, 2].map(|axis| node[axis] + laps[axis] * size[axis]);
                let constants: Vec<_> = reads(&source.add.ops)
                    .map(|(field, _)| (field, 0.0))
                    .collect();
                copies.extend(
                    constants
                        .iter()
                        .map(|&(field, _)| BoxCopy::in_place(field, Region::of_node(image))),
                );
                injections.push(Injection {
                    source: index,
                    node,
                    image,
                    weight,
                    constants,
                    steady: None,
                });
            }
        }
    }

    let mut buffer = block.device.pack_buffer(copies, Residence::Host)?;
    block.device.pack(&mut buffer, Stream::Interior)?;
    block.device.wait(Stream::Interior)?;
    let mut values = plan
        .program
        .precision
        .decode(buffer.host()?.expect("it resides on the host"))
        .into_iter();
    for injection in &mut injections {
        injection
            .constants
            .iter_mut()
            .zip(&mut values)
            .for_each(|(constant, value)| constant.1 = value);
        let source = &sources[injection.source];
        injection.steady =
            (!source.add.varies_in_time()).then(|| injection.add(source, &Globals::START));
    }
    injections.sort_by_key(|injection| (sources[injection.source].field, injection.image));
    Ok(injections)
}

impl Injection {
    fn add(&self, source: &Source, globals: &Globals) -> f64 {
        let constant = |field, _| {
            self.constants
                .iter()
                .find(|constant| constant.0 == field)
                .map_or(0.0, |constant| constant.1)
        };
        self.steady
            .unwrap_or_else(|| source.add.at(self.node, globals, constant))
    }
}
