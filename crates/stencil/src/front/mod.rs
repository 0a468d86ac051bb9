//! The front end: expression text to a graph of values.
//!
//! Its parts are `lexer`, `parser` and `check` (with `functions` and `statements`). A [`Compiler`]
//! runs them on the texts of one problem. `update`, `step` and `solve` turn rates, walls, reductions and
//! equations into plain stages, and hand each to the passes.

mod check;
mod diagnostic;
mod differences;
mod extents;
mod factors;
mod functions;
mod ghost;
mod hints;
mod integrators;
mod lexer;
mod linear;
mod links;
mod magnitude;
mod parser;
mod random;
mod reductions;
mod scope;
mod site;
mod solve;
mod statements;
mod steering;
mod step;
mod terms;
mod update;
mod user_functions;
mod walls;

use std::collections::HashMap;

use check::{Checker, at};
pub use diagnostic::Diagnostic;
use diagnostic::{Result, Span};
pub use integrators::Method;
pub use lexer::{is_name, mention};
use parser::Kind;
use reductions::Reductions;
pub use scope::{Geometry, Role};
use scope::{Meaning, Scope};
use site::Site;
pub use solve::Limits;
pub use step::{Auxiliary, Integrator, Step, has_rates};
pub use update::{Text, Written};
use walls::Walls;
pub use walls::{Faces, Wall};

use crate::ir::graph::{
    FIELDS, GLOBALS, Graph, Inputs, Limit, NOT_FINITE, POSITION, REDUCTIONS, SCALARS, STEP,
};
use crate::ir::{FieldId, Formula, Global, Op, Precision, ValueId};
use crate::region::storage_axes;

/// Where an expression stands, which decides what it may depend on.
#[derive(Clone, Copy, Debug)]
pub enum Place {
    Constant,
    /// An `only`.
    Extent,
    Boundary,
    /// Of a wall, which may read the value there.
    Gradient,
    /// The step and the time are 0 there.
    Initial,
    Scalar,
    Until,
    Source,
    Requirement,
    /// An update or a definition.
    Running,
}

impl Place {
    fn rules(self) -> (Inputs, &'static str) {
        match self {
            Self::Constant => (0, "a constant"),
            Self::Extent => (POSITION, "`only`"),
            Self::Boundary => (POSITION | STEP | SCALARS, "a boundary value"),
            Self::Gradient => (POSITION | FIELDS | STEP | SCALARS, "a gradient"),
            Self::Initial => (POSITION | FIELDS | STEP, "an initial value"),
            Self::Scalar => (GLOBALS, "a scalar"),
            Self::Until => (GLOBALS, "`until`"),
            Self::Source => (POSITION | FIELDS | STEP | SCALARS, "a source"),
            Self::Requirement => (POSITION | FIELDS | REDUCTIONS, "a requirement"),
            Self::Running => (POSITION | FIELDS | GLOBALS, "an update"),
        }
    }
}

/// A checked expression, which belongs to the compiler that made it.
#[derive(Clone, Copy, Debug)]
pub struct Value(ValueId);

/// The names and values of one problem. Every `Diagnostic` points into the text of its call.
pub struct Compiler {
    geometry: Geometry,
    pub(crate) graph: Graph,
    /// The geometry's spacing, as params.
    spacing: Option<Vec<ValueId>>,
    scope: Scope,
    dt: f64,
    precision: Precision,
    keeps_time: bool,
    is_observed: bool,
    walls: Walls,
    /// Of every field.
    faces: HashMap<FieldId, Faces>,
    /// For each field with `only`, what is 1 where it lives and 0 elsewhere.
    extents: HashMap<FieldId, ValueId>,
    reductions: Reductions,
    /// All that are announced, and the formulas of those that are set.
    scalar_names: Vec<String>,
    scalars: Vec<Formula>,
    /// What each of those is if the step is not shortened to land on a time.
    unshortened: Vec<ValueId>,
}

impl Compiler {
    pub fn new(geometry: Geometry) -> Self {
        let mut graph = Graph::default();
        let spacing = (geometry.spacing.as_ref())
            .map(|spacing| spacing.iter().map(|&h| graph.param(h)).collect());
        Self {
            geometry,
            graph,
            spacing,
            scope: Scope::new(),
            dt: 1.0,
            precision: Precision::F64,
            keeps_time: false,
            is_observed: false,
            walls: Walls::default(),
            faces: HashMap::new(),
            extents: HashMap::new(),
            reductions: Reductions::default(),
            scalar_names: vec![],
            scalars: vec![],
            unshortened: vec![],
        }
    }

    /// Says whether there are probes or monitors, which act in the first stage of a step.
    pub fn set_observed(&mut self, is_observed: bool) {
        self.is_observed = is_observed;
    }

    pub fn set_precision(&mut self, precision: Precision) {
        self.precision = precision;
    }

    /// Makes `t` a value of its own in the texts that follow, as sub-steps and an adaptive step need.
    pub fn keep_time(&mut self) {
        self.keeps_time = true;
    }

    pub fn dt(&self) -> f64 {
        self.dt
    }

    pub fn role(&self, name: &str) -> Option<Role> {
        self.scope.get(name).map(|&(role, _)| role)
    }

    pub fn names(&self, wanted: Role) -> impl Iterator<Item = &str> {
        self.scope
            .iter()
            .filter(move |(_, (role, _))| *role == wanted)
            .map(|(name, _)| name.as_str())
    }

    pub fn index_count(&self, name: &str) -> Option<usize> {
        match self.scope.get(name) {
            Some(&(_, Meaning::Index { count, .. })) => Some(count),
            _ => None,
        }
    }

    /// Reserves a param's name, so that those above it do not take it for a built-in one.
    pub fn announce_param(&mut self, name: &str) {
        self.declare(name, Role::Param, Meaning::Later);
    }

    /// Notes that a param has no value until more of the grid is known.
    pub fn postpone_param(&mut self, name: &str) {
        self.declare(name, Role::Param, Meaning::NeedsGrid);
    }

    pub fn set_param(&mut self, name: &str, value: f64) {
        if name == "dt" {
            self.dt = value;
        }
        let value = self.graph.param(value);
        self.declare(name, Role::Param, Meaning::Value(value));
    }

    /// A param with one or more entries, read as `name[q]`.
    pub fn set_table(&mut self, name: &str, values: &[f64]) {
        let entries = values
            .iter()
            .map(|&value| self.graph.param(value))
            .collect();
        self.declare(name, Role::Param, Meaning::Table(entries));
    }

    /// An index that runs from 0 to `count - 1`, where `count` is at least 1.
    pub fn add_index(&mut self, name: &str, count: usize) {
        self.declare(name, Role::Index, Meaning::Index { count, value: None });
    }

    pub fn add_field(&mut self, name: &str, field: FieldId) {
        let read = self.graph.intern(Op::Read(field, [0; 3]));
        self.declare(name, Role::Field, Meaning::Value(read));
    }

    /// A field with an index, whose entries are the plain `fields`.
    pub fn add_indexed_field(&mut self, name: &str, fields: std::ops::Range<FieldId>) {
        let reads = fields
            .map(|field| self.graph.intern(Op::Read(field, [0; 3])))
            .collect();
        self.declare(name, Role::Field, Meaning::Table(reads));
    }

    /// The wall whose ghosts are `value`, if that varies in time. Otherwise memory can hold them.
    pub fn varying_wall(&self, Value(value): Value) -> Option<Wall> {
        (self.graph.inputs(value) & GLOBALS != 0).then_some(Wall::Ghost(value))
    }

    pub fn ghost_wall(&self, Value(value): Value) -> Wall {
        Wall::Ghost(value)
    }

    /// The wall that negates its images.
    pub fn negating_wall(&mut self) -> Wall {
        Wall::Value(self.graph.constant(0.0))
    }

    pub fn value_wall(&self, Value(value): Value) -> Wall {
        Wall::Value(value)
    }

    /// The wall of `field` whose outward derivative is `value`, which has this `span`.
    pub fn gradient_wall(
        &mut self,
        Value(value): Value,
        field: FieldId,
        span: Span,
    ) -> Result<Wall> {
        walls::gradient(&mut self.graph, value, field).ok_or_else(|| {
            let message =
                "a gradient may read only its own field, at no offset, and must be linear in it";
            Diagnostic::new(&span, message)
                .help("write it as a + b * u, where a and b may use position, time and scalars")
        })
    }

    /// Has every later formula and stage read `field` with these walls.
    pub fn set_walls(&mut self, field: FieldId, faces: Faces) {
        let known =
            (self.geometry.size.iter().flatten()).zip(self.geometry.spacing.iter().flatten());
        for (&axis, (&size, &spacing)) in storage_axes(self.geometry.dimensions).iter().zip(known) {
            (self.walls.size[axis], self.walls.spacing[axis]) = (size, spacing);
        }
        self.faces.insert(field, faces);
        if faces.iter().flatten().any(|(_, wall)| wall.is_some()) {
            self.walls.faces.insert(field, faces);
        }
    }

    fn declare(&mut self, name: &str, role: Role, meaning: Meaning) {
        self.scope.insert(name.to_owned(), (role, meaning));
    }

    fn checker(&mut self, place: Place) -> Checker<'_> {
        let (allowed, noun) = place.rules();
        Checker {
            graph: &mut self.graph,
            scope: &mut self.scope,
            geometry: &self.geometry,
            spacing: self.spacing.as_deref(),
            reductions: &mut self.reductions,
            precision: self.precision,
            dt: self.dt,
            keeps_time: self.keeps_time,
            depth: 0,
            allowed,
            noun,
        }
    }

    /// The value of `text`, or with an `index` and its count, one for each of the index's values.
    pub fn values(
        &mut self,
        text: &str,
        place: Place,
        index: Option<(&str, usize)>,
    ) -> Result<Vec<Value>> {
        let expression = parser::expression(text)?;
        let values = match index {
            Some(index) => self.checker(place).for_each(index, &expression)?,
            None => vec![self.checker(place).value(&expression)?],
        };
        values
            .into_iter()
            .map(|value| finite(&self.graph, value, &expression.span))
            .collect()
    }

    pub fn constant(&mut self, text: &str) -> Result<f64> {
        let Value(value) = self.values(text, Place::Constant, None)?[0];
        Ok(self
            .graph
            .as_constant(value)
            .expect("what depends on nothing is folded"))
    }

    /// What the host evaluates for `value`, whose text has this `span`, between two steps.
    pub fn formula(&mut self, Value(value): Value, span: Span) -> Result<Formula> {
        finite(&self.graph, value, &span)?;
        let value =
            Site::default().settle(&mut self.graph, &self.walls, &mut self.reductions, value);
        let formula = self.graph.formula(value.map_err(at(&span))?);
        self.graph.spend(formula.ops.len()).map_err(at(&span))?;
        Ok(formula)
    }

    /// Puts the `initial` values of the first fields in place of their reads, and 0 for the time. A
    /// field that has none starts from a file, and is read. It fails on an offset or a later field.
    pub fn with_initial_values(
        &mut self,
        Value(value): Value,
        initial: &[Option<Value>],
        span: Span,
    ) -> Result<Value> {
        struct Refusal(String);
        impl From<Limit> for Refusal {
            fn from(limit: Limit) -> Self {
                Self(limit.message())
            }
        }
        let rewritten = self.graph.rewrite(value, |graph, leaf| match leaf {
            Op::Read(field, offset) => match initial.get(field) {
                Some(value) if offset == [0; 3] => Ok(value.map(|Value(value)| value)),
                _ => Err(Refusal(
                    "an initial value may read only fields above it, and at no offset".to_owned(),
                )),
            },
            Op::Step | Op::Global(Global::Time) => Ok(Some(graph.constant(0.0))),
            _ => Ok(None),
        });
        rewritten
            .map(Value)
            .map_err(|Refusal(message)| Diagnostic::new(&span, message))
    }

    /// Takes statements whose names every later text may use.
    pub fn define(&mut self, text: &str) -> Result<()> {
        for statement in parser::statements(text)? {
            if matches!(statement.kind, Kind::Next | Kind::Rate) {
                return Err(Diagnostic::new(
                    &statement.name.span,
                    "a definition cannot change a field",
                )
                .help("move this to `update`"));
            }
            self.checker(Place::Running)
                .name_value(&statement, text, Role::Definition)?;
        }
        Ok(())
    }
}

fn finite(graph: &Graph, value: ValueId, span: &Span) -> Result<Value> {
    if graph.inputs(value) & NOT_FINITE == 0 {
        return Ok(Value(value));
    }
    Err(
        Diagnostic::new(span, "a constant in this is infinite or not a number")
            .help("look for a division by 0, or the root or logarithm of a negative number"),
    )
}

fn whole(text: &str) -> Span {
    0..text.trim_end().len()
}
