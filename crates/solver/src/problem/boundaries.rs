//! What reads past each face of the grid get.

use std::ops::Range;

use gridloom_formats::sections::expressions::{Expression, Result};
use gridloom_formats::sections::names::check_problem_name;
use gridloom_stencil::front::{Compiler, Place, Wall};
use gridloom_stencil::ir::{Boundaries, Boundary, Formula, Mirror};
use gridloom_stencil::region::{Reach, storage_axes};
use rankwise_yaml::{Document, Error, Spot};

use super::Grid;
use super::fields::Declared;
use super::written::{self, Nested};

const SIDES: [&str; 2] = ["min", "max"];

const fn mirror(on_node: bool, negate: bool) -> Boundary {
    Boundary::Mirror(Mirror { on_node, negate })
}

const SYMMETRIC: Boundary = mirror(false, false);
const KINDS: [(&str, Boundary); 5] = [
    ("periodic", Boundary::Periodic),
    ("symmetric", SYMMETRIC),
    ("reflect", mirror(true, false)),
    ("antisymmetric", mirror(false, true)),
    ("antireflect", mirror(true, true)),
];
/// The keys of a map that is a boundary itself, and no list of faces.
const FORMS: [&str; 3] = ["value", "gradient", "from"];

/// The field's own names for conditions, and how each is written here.
const CLASSICAL: [(&str, &str); 4] = [
    (
        "dirichlet fixed constant",
        "write {value: 1} for the value on a wall half a cell outside, or just 1 for the ghosts",
    ),
    (
        "neumann flux derivative",
        "write {gradient: 1} for the outward derivative; `symmetric` is a gradient of 0",
    ),
    (
        "insulated insulating adiabatic outflow",
        "write `symmetric`, which is a gradient of 0",
    ),
    (
        "robin mixed convective",
        "write a gradient that is linear in the field, as in {gradient: -2 * (u - 20)}",
    ),
];

/// What memory holds past one face of one plain field, and any wall on top of that.
type Condition = (Boundary, Option<Wall>);

/// One key of a `boundary`, with a condition for each plain field.
#[derive(Clone)]
struct Rule<'a> {
    spot: Spot<'a>,
    conditions: Vec<Condition>,
}

/// The rules of one declared field, by storage axis and side. None is stated for some faces.
pub struct Stated<'a>([[Option<Rule<'a>>; 2]; 3]);

pub fn zeros() -> Boundaries {
    [(); 3].map(|()| [(); 2].map(|()| zero()))
}

fn zero() -> Boundary {
    Boundary::Fixed(Formula::constant(0.0))
}

impl<'a> Stated<'a> {
    /// Also tells the compiler of the field's walls.
    pub fn load(
        field: &Declared<'a>,
        file: &written::Problem,
        document: &'a Document,
        grid: &Grid,
        compiler: &mut Compiler,
    ) -> Result<Self> {
        let own = keys(
            field.written.boundary.as_ref(),
            field.spot.key("boundary"),
            grid,
        )?;
        let default = keys(file.boundary.as_ref(), document.at("boundary"), grid)?;
        // A key that no face takes is checked all the same.
        let own = own.into_iter().map(|(key, spot, written)| {
            let conditions = conditions(written, &spot, field, 0..field.ids.len(), compiler)?;
            Ok((key, Rule { spot, conditions }))
        });
        let own: Vec<(&str, Rule)> = own.collect::<Result<_>>()?;
        let mut stated = Self(Default::default());
        for &axis in storage_axes(grid.dimensions) {
            let name = grid.axis_name(axis);
            for (side, end) in SIDES.into_iter().enumerate() {
                let face = [&format!("{name}{end}"), name, "all"];
                let rule = face
                    .iter()
                    .find_map(|key| own.iter().find(|rule| rule.0 == *key));
                let fallback = face
                    .iter()
                    .find_map(|key| default.iter().find(|rule| rule.0 == *key));
                stated.0[axis][side] = match (rule, fallback) {
                    (Some((_, rule)), _) => Some(rule.clone()),
                    (None, Some((_, spot, written))) => Some(Rule {
                        conditions: conditions(written, spot, field, 0..field.ids.len(), compiler)?,
                        spot: spot.clone(),
                    }),
                    (None, None) => None,
                };
            }
            for entry in 0..field.ids.len() {
                let is_periodic = |rule: &&Rule| rule.conditions[entry].0 == Boundary::Periodic;
                let periodic = stated.0[axis]
                    .each_ref()
                    .map(|rule| rule.as_ref().filter(is_periodic));
                if let [Some(rule), None] | [None, Some(rule)] = periodic {
                    return Err(rule
                        .spot
                        .error(format!("only one face of the axis {name} is periodic"))
                        .help("make both periodic, or neither"));
                }
            }
        }
        for (entry, id) in field.ids.clone().enumerate() {
            let faces = stated.conditions(entry);
            compiler.set_walls(
                id,
                faces.map(|sides| sides.map(|(held, wall)| (held.rule(), wall))),
            );
        }
        Ok(stated)
    }

    fn conditions(&self, entry: usize) -> [[Condition; 2]; 3] {
        let of = |rule: &Option<Rule>| {
            rule.as_ref()
                .map_or((zero(), None), |rule| rule.conditions[entry].clone())
        };
        self.0.each_ref().map(|sides| sides.each_ref().map(of))
    }

    pub fn boundaries(&self, entry: usize) -> Boundaries {
        self.conditions(entry)
            .map(|sides| sides.map(|(held, _)| held))
    }

    /// Whether it gives a face anything but ghosts of 0.
    pub fn is_special(&self, axis: usize, side: usize) -> bool {
        let mut conditions = self.0[axis][side].iter().flat_map(|rule| &rule.conditions);
        conditions.any(|(held, wall)| *held != zero() || wall.is_some())
    }

    pub fn is_empty(&self) -> bool {
        self.0.iter().flatten().all(Option::is_none)
    }

    /// For every plain field of the problem, `reaches` has how far it is read and `changes` whether
    /// it ever changes.
    pub fn check(
        &self,
        field: &Declared,
        grid: &Grid,
        reaches: &[Reach],
        changes: &[bool],
    ) -> Result<()> {
        for (entry, id) in field.ids.clone().enumerate() {
            for (axis, side, reach) in crossed(reaches[id]) {
                match &self.0[axis][side] {
                    Some(rule) => check_mirror(&rule.conditions[entry].0, reach, grid.size[axis])
                        .map_err(|message| rule.spot.error(message))?,
                    None if !changes[id] => {
                        let message = format!(
                            "`{}` never changes and is read past {}, so it must state its boundary there",
                            field.name,
                            face_name(grid, axis, side)
                        );
                        return Err(field
                            .spot
                            .key_error(message)
                            .help("`boundary: {all: symmetric}` repeats the values at the edge"));
                    }
                    None => {}
                }
            }
        }
        Ok(())
    }
}

/// The axis and side of each face that reads go past, and how far.
pub fn crossed(reach: Reach) -> impl Iterator<Item = (usize, usize, i64)> {
    let faces = (0..3).flat_map(move |axis| [(axis, 0, reach.lo[axis]), (axis, 1, reach.hi[axis])]);
    faces.filter(|&(.., reach)| reach > 0)
}

pub fn face_name(grid: &Grid, axis: usize, side: usize) -> String {
    format!("{}{}", grid.axis_name(axis), SIDES[side])
}

fn check_mirror(boundary: &Boundary, reach: i64, size: i64) -> std::result::Result<(), String> {
    match boundary {
        Boundary::Mirror(mirror) if reach + i64::from(mirror.on_node) > size => Err(format!(
            "reads go {reach} past this mirror, which needs {} nodes along the axis, and the grid has {size}",
            reach + i64::from(mirror.on_node)
        )),
        _ => Ok(()),
    }
}

/// The faces, axes or `all` that a `boundary` names, each with its place and what it says there.
fn keys<'a, 'w>(
    written: Option<&'w Nested>,
    at: Spot<'a>,
    grid: &Grid,
) -> Result<Vec<(&'w str, Spot<'a>, &'w Nested)>> {
    let entries = match written {
        None => return Ok(vec![]),
        Some(Nested::Map(entries)) if !entries.iter().any(|(key, _)| FORMS.contains(&&key[..])) => {
            entries
        }
        Some(whole) => return Ok(vec![("all", at, whole)]),
    };
    let axes = ["x", "y", "z"][..grid.dimensions].iter();
    let faces = axes.flat_map(|axis| ["", SIDES[0], SIDES[1]].map(|side| format!("{axis}{side}")));
    let known: Vec<String> = std::iter::once("all".to_owned()).chain(faces).collect();
    let key = |(key, written): &'w (String, Nested)| match known.contains(key) {
        true => Ok((&key[..], at.key(key), written)),
        false => {
            let error = at
                .key(key)
                .key_error(format!("this grid has no face `{key}`"));
            Err(advise(error, key, &known))
        }
    };
    entries.iter().map(key).collect()
}

fn classical(word: &str) -> Option<&'static str> {
    let word = word.to_lowercase();
    let row = CLASSICAL
        .iter()
        .find(|(names, _)| names.split(' ').any(|name| name == word));
    row.map(|(_, advice)| *advice)
}

fn advise(error: Error, word: &str, known: &[impl AsRef<str>]) -> Error {
    match classical(word) {
        Some(advice) => error.help(advice),
        None => error.suggest(word, known),
    }
}

/// A condition for each of the field's `entries`.
fn conditions(
    written: &Nested,
    at: &Spot,
    field: &Declared,
    entries: Range<usize>,
    compiler: &mut Compiler,
) -> Result<Vec<Condition>> {
    let count = field.ids.len();
    let (key, inner) = match written {
        Nested::Text(text) => {
            return Ok(
                ghosts(&Expression::new(text, at.clone()), field, compiler)?[entries].to_vec(),
            );
        }
        Nested::List(_) if field.index().is_none() => {
            return Err(at
                .error(format!(
                    "a list has a boundary for each entry, and `{}` has no index",
                    field.name
                ))
                .help("the two ends of an axis are written {xmin: ..., xmax: ...}"));
        }
        Nested::List(items) if items.len() != count => {
            let (name, found) = (field.name, items.len());
            return Err(at.error(format!(
                "`{name}` has {count} entries, and this lists {found} boundaries"
            )));
        }
        Nested::List(items) => {
            let of_entry = |(entry, item)| match item {
                &Nested::List(_) => {
                    Err(at.index(entry).error("expected one boundary, found a list"))
                }
                _ => Ok(
                    conditions(item, &at.index(entry), field, entry..entry + 1, compiler)?
                        .remove(0),
                ),
            };
            return items.iter().enumerate().map(of_entry).collect();
        }
        Nested::Map(keys) => match &keys[..] {
            [(key, inner)] => (key, inner),
            _ => {
                return Err(at
                    .error("a boundary has just one of `value`, `gradient` and `from`")
                    .help(
                        "give each face its own, as in {xmin: {value: 1}, xmax: {gradient: 0}}",
                    ));
            }
        },
    };
    let spot = at.key(key);
    if !FORMS.contains(&&key[..]) {
        return Err(advise(
            spot.key_error(format!("unknown key `{key}`")),
            key,
            &FORMS,
        ));
    }
    let Nested::Text(text) = inner else {
        return Err(spot.error("expected one value"));
    };
    if key == "from" {
        check_problem_name(text).map_err(|message| spot.error(message))?;
        return Ok(vec![(Boundary::From(text.clone()), None); entries.len()]);
    }
    let place = if key == "value" {
        Place::Boundary
    } else {
        Place::Gradient
    };
    let blame = |error| Expression::new(text, spot.clone()).blame(error);
    let values = compiler.values(text, place, field.index()).map_err(blame)?;
    let wall = |(value, id)| match place {
        Place::Gradient => compiler
            .gradient_wall(value, id, 0..text.len())
            .map_err(blame),
        _ => Ok(compiler.value_wall(value)),
    };
    let walls = entries
        .map(|entry| (values[entry], field.ids.start + entry))
        .map(wall);
    walls.map(|wall| Ok((SYMMETRIC, Some(wall?)))).collect()
}

/// One of [`KINDS`], or an expression for the ghosts.
fn ghosts(
    expression: &Expression,
    field: &Declared,
    compiler: &mut Compiler,
) -> Result<Vec<Condition>> {
    // Beside the nodes that `only` leaves out, no memory holds a ghost. So walls give all that is not 0.
    let (text, has_gaps) = (expression.text, field.written.only.is_some());
    if let Some((_, kind)) = KINDS.into_iter().find(|(word, _)| *word == text.trim()) {
        let condition = match kind {
            Boundary::Mirror(Mirror {
                on_node,
                negate: true,
            }) if has_gaps => (mirror(on_node, false), Some(compiler.negating_wall())),
            _ => (kind, None),
        };
        return Ok(vec![condition; field.ids.len()]);
    }
    let values = compiler
        .values(text, Place::Boundary, field.index())
        .map_err(|mut error| {
            if !error.known.is_empty() && text[error.span.clone()] == *text.trim() {
                error
                    .known
                    .splice(..0, KINDS.map(|(word, _)| word.to_owned()));
                if let Some(advice) = classical(text.trim()) {
                    (error.known, error.help) = (vec![], Some(advice.into()));
                }
            }
            expression.blame(error)
        })?;
    let condition = |value| match compiler.varying_wall(value) {
        Some(wall) => Ok((zero(), Some(wall))),
        None => match compiler.formula(value, 0..text.len()) {
            Ok(formula) if has_gaps && formula.as_constant().map(f64::to_bits) != Some(0) => {
                Ok((zero(), Some(compiler.ghost_wall(value))))
            }
            Ok(formula) => Ok((Boundary::Fixed(formula), None)),
            Err(error) => Err(expression.blame(error)),
        },
    };
    values.into_iter().map(condition).collect()
}
