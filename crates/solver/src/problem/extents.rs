//! `only`: the part of the grid that a field lives on.

use gridloom_formats::sections::expressions::{Expression, Result};
use gridloom_stencil::front::Compiler;
use gridloom_stencil::ir::{Boundary, Extent};
use gridloom_stencil::region::Reach;
use rankwise_yaml::Document;

use super::boundaries::{crossed, face_name};
use super::fields::Declared;
use super::{Grid, Problem};

/// The extent of each plain field that has one.
pub fn load(
    fields: &[Declared],
    grid: &Grid,
    compiler: &mut Compiler,
) -> Result<Vec<Option<Extent>>> {
    let mut extents = vec![];
    for field in fields {
        let Some(text) = &field.written.only else {
            extents.resize(field.ids.end, None);
            continue;
        };
        let blame = |error| Expression::new(text, field.spot.key("only")).blame(error);
        let conditions = compiler.conditions(text, field.index()).map_err(blame)?;
        for (id, condition) in field.ids.clone().zip(conditions) {
            let extent = compiler.confine(id, condition, text, grid.size);
            extents.push(Some(extent.map_err(blame)?));
        }
    }
    Ok(extents)
}

/// Refuses what would put a value where a field has no memory. `reaches` has how far each is read.
pub fn check(
    problem: &Problem,
    declared: &[Declared],
    reaches: &[Reach],
    document: &Document,
) -> Result<()> {
    for (spot, id) in declared
        .iter()
        .flat_map(|own| own.ids.clone().map(|id| (&own.spot, id)))
    {
        let field = &problem.fields[id];
        let Some(extent) = &field.extent else {
            continue;
        };
        let coupled = crossed(reaches[id]).find(|&(axis, side, _)| {
            axis != extent.axis && matches!(field.boundaries[axis][side], Boundary::From(_))
        });
        if let Some((axis, side, _)) = coupled {
            let (name, face) = (&field.name, face_name(&problem.grid, axis, side));
            return Err(spot
                .key("only")
                .error(format!("`{name}` is read across the coupled face {face}, and so needs memory all along it"))
                .help("leave `only` out, and write each value as if(CONDITION, VALUE, 0)"));
        }
    }
    for (number, source) in problem.sources.iter().enumerate() {
        let field = &problem.fields[source.field];
        let is_outside = |extent: &Extent| {
            (source.at.nodes.iter()).all(|(node, _)| !extent.contains(node[extent.axis]))
        };
        if field.extent.as_ref().is_some_and(is_outside) {
            return Err((document.at("sources").index(number).key("at"))
                .error(format!("`{}` is always 0 here, by its `only`", field.name))
                .help("move the source, or widen the condition"));
        }
    }
    Ok(())
}
