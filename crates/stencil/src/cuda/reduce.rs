//! The kernels of a program's reducers, `reduce0` and so on, and with them `steer`; and the lines
//! with which any kernel runs a reducer or the monitor. See `reduce.cu` and `tally.cu`.

use super::args::{self, KeptBins};
use super::params::Params;
use super::text::{Text, identifier};
use super::{Array, Placement, compact, fields_read, math, stage, steer};
use crate::ir::reduce::{Partial, Reduce};
use crate::ir::{FieldId, Norm, Precision, Steering};
use crate::program::{Measure, Program};

/// Of a thread block,
pub const THREADS: i64 = 256;
/// and the cells of a row that it takes at a time.
pub const STRETCH: i64 = 16 * THREADS;

/// Each kernel takes [`args::SweepArgs`] with the block in its first box, `params`, and the address
/// of each of its `arrays`.
pub struct Reducers {
    pub source: String,
    pub params: Vec<u64>,
    pub arrays: Vec<Vec<Array>>,
}

/// `strides`, `placements` and `long_axes` are those of a [`Request`](super::Request).
pub fn generate(
    program: &Program,
    strides: [i64; 2],
    placements: &[Placement],
    long_axes: bool,
) -> Reducers {
    let (mut text, mut params) = (Text::default(), Params::new(program.precision));
    let reducers = 0..program.update.steering.reducers.len();
    let arrays = reducers.map(|number| kernel(&mut text, &mut params, program, number));
    let arrays = arrays.collect();
    if steer::is_possible(&program.update) {
        steer::kernel(&mut text, &program.update);
    }

    let mut head = Text::default();
    head.types(program, strides, long_axes, &params);
    head.line("constexpr int V = 1;");
    head.line("constexpr bool FLAT = false, BANDED = false;");
    head.line(format!(
        "constexpr int THREADS = {THREADS}, STRETCH = {STRETCH};"
    ));
    head.include(&args::of_reducers());
    head.include(include_str!("common.cu"));
    compact::define(&mut head, program, placements);
    head.include(include_str!("single.cu"));
    head.include(include_str!("tally.cu"));
    head.include(include_str!("reduce.cu"));
    Reducers {
        source: math::link(
            head.source + &text.source,
            &[Precision::F32, Precision::F64],
        ),
        params: params.words(),
        arrays,
    }
}

fn kernel(text: &mut Text, params: &mut Params, program: &Program, number: usize) -> Vec<Array> {
    let terms = Terms::define(text, params, program, number, false);
    let read = terms.fields();
    let arrays = Array::list(&read, &[]);
    text.line(format!(
        "extern \"C\" __global__ void __launch_bounds__(THREADS) reduce{number}("
    ));
    text.line("    const __grid_constant__ SweepArgs args, const __grid_constant__ Params params");
    text.arrays(program, &arrays);
    terms.begin(text);
    text.line("each_node(args, profiles, clocks, [&](const Site& site, long long here) {");
    let loads = |field| match (identifier(program, field), compact::type_of(program, field)) {
        (name, Some(extent)) => format!("{extent}::Loads{{{name}_in, site, 0}}"),
        (name, None) => format!("Loads{{{name}_in + here, 0}}"),
    };
    terms.take(text, read.into_iter().map(loads), None);
    text.line("});");
    terms.hand_in(text);
    text.line("}");
    text.line("");
    arrays
}

/// A reducer within a kernel.
#[derive(Clone, Copy)]
pub(super) struct Terms<'a> {
    steering: &'a Steering,
    number: usize,
}

impl<'a> Terms<'a> {
    /// Writes the function that gives a node's terms. See [`stage::function`] for `overlap`.
    pub fn define(
        text: &mut Text,
        params: &mut Params,
        program: &'a Program,
        number: usize,
        overlap: bool,
    ) -> Self {
        let steering = &program.update.steering;
        let (terms, name) = (&steering.reducers[number].terms, format!("terms{number}"));
        let term = |which| format!("term{which}");
        stage::function(text, params, program, terms, &name, term, overlap);
        Self { steering, number }
    }

    pub fn fields(self) -> Vec<FieldId> {
        fields_read(&self.steering.reducers[self.number].terms)
    }

    fn reductions(self) -> impl Iterator<Item = usize> {
        let outputs = &self.steering.reducers[self.number].terms.outputs;
        outputs.iter().map(|output| output.0)
    }

    pub fn begin(self, text: &mut Text) {
        for which in self.reductions() {
            text.line(match self.steering.reductions[which] {
                Reduce::Total => format!("Total partial{which};"),
                Reduce::Maximum | Reduce::Minimum => format!("Maximum partial{which};"),
            });
        }
    }

    /// Takes in the terms at `site`, given what reads each of [`Self::fields`], if the node `counts`.
    pub fn take(self, text: &mut Text, reads: impl Iterator<Item = String>, counts: Option<&str>) {
        let terms = Vec::from_iter(self.reductions().map(|which| format!("term{which}")));
        let arguments = Vec::from_iter(reads.chain(terms.clone())).join(", ");
        text.line(format!("real {};", terms.join(", ")));
        text.line(format!("terms{}(site, params, {arguments});", self.number));
        let test = counts.map_or(String::new(), |counts| format!("if ({counts}) "));
        for which in self.reductions() {
            text.line(format!("{test}partial{which}.add(term{which});"));
        }
    }

    pub fn hand_in(self, text: &mut Text) {
        for which in self.reductions() {
            text.line(format!("partial{which}.hand_in(args.tallies[{which}]);"));
        }
    }
}

/// The type of `tally.cu` that takes a norm.
pub(super) fn norm(measure: Measure) -> String {
    match measure.norm {
        Norm::Max => "MaxNorm".into(),
        Norm::L2 => format!("L2Norm<{}>", measure.group),
    }
}

impl From<&KeptBins> for Partial {
    fn from(kept: &KeptBins) -> Self {
        const SIGN: u64 = 1 << 63;
        let limb =
            |bin: usize| i128::from(kept.low[bin]) + (i128::from(kept.high[bin] as i64) << 32);
        Self {
            top: kept.top as usize,
            limbs: std::array::from_fn(limb),
            largest: match kept.largest {
                0 => f64::NEG_INFINITY,
                key @ SIGN.. => f64::from_bits(key ^ SIGN),
                key => f64::from_bits(!key),
            },
            sank: kept.sank != 0,
            has_nan: kept.has_nan != 0,
        }
    }
}
