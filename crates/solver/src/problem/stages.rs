//! A list of stages as it is written, with its solves and repeats.

use gridloom_formats::sections::expressions::{Expression, MAX_COUNT, Result};
use gridloom_stencil::front::{Compiler, Limits, Text, Written, has_rates};
use gridloom_stencil::ir::Precision;
use rankwise_yaml::Spot;

use super::written::{self, ScalarOr, Stages};

const MOST_ITERATIONS: u64 = 200;
const MOST_ROUNDS: u64 = 10_000;

/// A solve or a repeat, as messages and run.json name it.
#[derive(Clone, Debug)]
pub struct Iterated {
    /// Such as `update[2]`.
    pub place: String,
    /// What a solve is for.
    pub unknown: Option<String>,
}

pub fn have_rates(stages: &Stages) -> bool {
    stages.0.iter().any(|stage| match stage {
        ScalarOr::Scalar(text) => has_rates(text),
        ScalarOr::Other(iterated) => iterated.repeat.as_ref().is_some_and(have_rates),
    })
}

pub struct Reader<'a, 'c> {
    compiler: &'c mut Compiler,
    precision: Precision,
    /// By their origins.
    pub texts: Vec<Expression<'a>>,
    pub iterated: Vec<Iterated>,
}

impl<'a, 'c> Reader<'a, 'c> {
    pub fn new(compiler: &'c mut Compiler, precision: Precision) -> Self {
        Self {
            compiler,
            precision,
            texts: vec![],
            iterated: vec![],
        }
    }

    /// `path` is that of `at`.
    pub fn list(
        &mut self,
        stages: &'a Stages,
        at: &Spot<'a>,
        path: &str,
    ) -> Result<Vec<Written<'a>>> {
        let stage = |(number, stage): (usize, &'a ScalarOr<written::Iterated>)| {
            let (at, place) = (at.index(number), format!("{path}[{number}]"));
            let stage = match stage {
                ScalarOr::Scalar(text) => return Ok(Written::Statements(self.text(text, at))),
                ScalarOr::Other(stage) => stage,
            };
            match (&stage.solve, &stage.repeat) {
                (Some(equation), None) => self.solve(equation, stage, &at, place),
                (None, Some(stages)) => self.repeat(stages, stage, &at, place),
                _ => Err(at
                    .error("a stage is statements, or a map with either `solve` or `repeat`")
                    .help("write {solve: laplace(p) = rhs, for: p}, or {repeat: [...], times: 3}")),
            }
        };
        stages.0.iter().enumerate().map(stage).collect()
    }

    fn text(&mut self, text: &'a str, spot: Spot<'a>) -> Text<'a> {
        self.texts.push(Expression::new(text, spot));
        let origin = self.texts.len() - 1;
        Text { text, origin }
    }

    fn count(&mut self, text: &Option<String>, spot: Spot, default: u64) -> Result<u64> {
        let count = |text| Expression::new(text, spot).count(self.compiler, 1..=MAX_COUNT);
        text.as_deref().map_or(Ok(default), count)
    }

    fn entry(&mut self, place: String, unknown: Option<String>) -> usize {
        self.iterated.push(Iterated { place, unknown });
        self.iterated.len() - 1
    }

    fn solve(
        &mut self,
        equation: &'a str,
        stage: &'a written::Iterated,
        at: &Spot<'a>,
        place: String,
    ) -> Result<Written<'a>> {
        let others = [
            ("until", stage.until.is_some()),
            ("times", stage.times.is_some()),
        ];
        refuse_keys(
            at,
            "solve",
            &others,
            "`for`, `tolerance`, `at_most` and `confirm`",
        )?;
        let Some(unknown) = &stage.unknown else {
            let error = at.key("solve").key_error("a solve needs its unknown");
            return Err(error.help("name the field beside it, as in `for: p`"));
        };
        let tolerance = match (&stage.tolerance, self.precision) {
            (Some(text), _) => {
                Expression::new(text, at.key("tolerance")).constant(self.compiler)?
            }
            (None, Precision::F64) => 1e-8,
            (None, Precision::F32) => 1e-4,
        };
        if !(tolerance > 0.0 && tolerance < 1.0) {
            return Err(at
                .key("tolerance")
                .error(format!(
                    "expected a number between 0 and 1, found {tolerance}"
                ))
                .help("it is the residual's l2 norm over the right side's, such as 1e-8"));
        }
        Ok(Written::Solve {
            equation: self.text(equation, at.key("solve")),
            unknown: self.text(unknown, at.key("for")),
            limits: Limits {
                entry: self.entry(place, Some(unknown.trim().to_owned())),
                tolerance,
                follows_roundings: stage.tolerance.is_none(),
                at_most: self.count(&stage.at_most, at.key("at_most"), MOST_ITERATIONS)?,
                confirms: stage.confirm.unwrap_or(true),
            },
        })
    }

    fn repeat(
        &mut self,
        stages: &'a Stages,
        stage: &'a written::Iterated,
        at: &Spot<'a>,
        place: String,
    ) -> Result<Written<'a>> {
        let others = [
            ("for", stage.unknown.is_some()),
            ("tolerance", stage.tolerance.is_some()),
            ("confirm", stage.confirm.is_some()),
        ];
        refuse_keys(at, "repeat", &others, "`until` and `at_most`, or `times`")?;
        let rounds = match (&stage.until, &stage.times, &stage.at_most) {
            (Some(_), None, most) => self.count(most, at.key("at_most"), MOST_ROUNDS)?,
            (None, Some(_), None) => self.count(&stage.times, at.key("times"), 1)?,
            _ => {
                let message = "a repeat has either `times`, or `until` and perhaps `at_most`";
                return Err(at.key("repeat").key_error(message));
            }
        };
        if stages.0.is_empty() {
            return Err(at.key("repeat").error("there is no stage to repeat"));
        }
        let path = format!("{place}.repeat");
        Ok(Written::Repeat {
            entry: self.entry(place, None),
            stages: self.list(stages, &at.key("repeat"), &path)?,
            until: (stage.until.as_ref()).map(|text| self.text(text, at.key("until"))),
            rounds,
        })
    }
}

fn refuse_keys(at: &Spot, kind: &str, keys: &[(&str, bool)], own: &str) -> Result<()> {
    match keys.iter().find(|(_, is_given)| *is_given) {
        Some((key, _)) => Err(at
            .key(key)
            .key_error(format!("a {kind} has no `{key}`"))
            .help(format!("it has {own}"))),
        None => Ok(()),
    }
}
