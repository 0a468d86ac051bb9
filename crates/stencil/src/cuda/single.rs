//! The kernel that runs one stage in a pass. See `single.cu`.

use std::collections::BTreeSet;

use super::params::Params;
use super::reduce::{self, Terms};
use super::text::{Text, identifier};
use super::{Array, Kernel, Request, Shape, compact, fields_read, stage};
use crate::ir::{FieldId, reads};
use crate::program::Program;

/// The site of a thread's first cell.
const VECTOR: &str = "{args, profiles, clocks, {plane, row, column}}";

pub fn generate(request: &Request) -> Kernel {
    let Request {
        program,
        task,
        tile,
        ..
    } = *request;
    let number = task.sweep.first;
    let stage = &program.update.stages[number];
    let name = |field| identifier(program, field);
    let measure = program
        .measure
        .filter(|measure| task.measured && measure.stage == number);
    // A change or a term includes the sources. Otherwise they are cheaper in a kernel of their own.
    let is_watched = measure.is_some() || task.reducer.is_some();
    let adds_sources = is_watched && number + 1 == program.stages();

    let (mut text, mut params) = (Text::default(), Params::new(program.precision));
    stage::define(&mut text, &mut params, program, number);
    let terms =
        (task.reducer).map(|which| Terms::define(&mut text, &mut params, program, which, false));

    let read = fields_read(stage);
    let reduced = terms.into_iter().flat_map(Terms::fields);
    let mut loaded = BTreeSet::from_iter(reduced.filter(|&field| !stage.writes(field)));
    loaded.extend(read.iter().chain(measure.as_ref().map(|m| &m.against)));
    // A rotating pair's `old` shares its buffer with the output, so it must share its pointer too.
    let overwritten_by = |old| {
        program
            .rotations
            .iter()
            .find(|pair| pair.1 == old && stage.writes(old))
            .map(|pair| pair.0)
    };
    let pointer = |field| match overwritten_by(field) {
        Some(new) => format!("{}_out + here", name(new)),
        None => format!("{}_in + here", name(field)),
    };
    let inputs: Vec<_> = loaded
        .iter()
        .copied()
        .filter(|&field| overwritten_by(field).is_none())
        .collect();
    let outputs = program.stored(task.sweep);
    let columns: Vec<_> = read
        .iter()
        .filter_map(|&field| Some((field, column(program, number, field)?)))
        .collect();
    let reads_of = |field| match compact::type_of(program, field) {
        Some(extent) => format!("{extent}::Loads{{{}_in, {VECTOR}, c}}", name(field)),
        None if columns.iter().any(|column| column.0 == field) => {
            format!("around({}_column, {}, c)", name(field), pointer(field))
        }
        None => format!("Loads{{{}, c}}", pointer(field)),
    };

    let arrays = Array::list(&inputs, &outputs);
    text.signature(request, &arrays);
    text.line(format!(
        "const Tile tile(args, {}, {} * V);",
        tile.warps, tile.width
    ));
    text.line("const coord row = tile.lo[1] + (coord)threadIdx.y, column = tile.column + (coord)threadIdx.x * V;");
    if let Some(measure) = measure {
        text.line(format!("{} norm;", reduce::norm(measure)));
        text.line("norm.start(args.changes, 0);");
    }
    terms.inspect(|terms| terms.begin(&mut text));
    text.line("if (row < tile.hi[1] && column < tile.hi[2]) {");
    text.line("long long here = tile.lo[0] * PLANE + row * ROW + column;");
    for &(field, [first, last]) in &columns {
        text.line(format!("Column<{first}, {last}> {}_column;", name(field)));
        text.line(format!("{}_column.start({});", name(field), pointer(field)));
    }
    text.line(format!("#pragma unroll {}", tile.turns));
    text.line("for (coord plane = tile.lo[0]; plane < tile.hi[0]; ++plane, here += PLANE) {");
    for &(field, _) in &columns {
        text.line(format!("{}_column.walk({});", name(field), pointer(field)));
    }
    if tile.far > 0 {
        text.line(format!("if (plane + {} < tile.hi[0]) {{", tile.far));
        for &field in read.iter().filter(|&&f| program.fields[f].extent.is_none()) {
            let last = reads(&stage.ops)
                .filter(|read| read.0 == field)
                .map(|read| read.1[0])
                .max()
                .unwrap_or(0);
            text.line(format!(
                "prefetch({} + {} * PLANE);",
                pointer(field),
                tile.far + i64::from(last)
            ));
        }
        text.line("}");
    }
    let next: Vec<_> = stage
        .outputs
        .iter()
        .map(|&(field, _)| format!("{}_next", name(field)))
        .collect();
    text.line(format!("Cells {};", next.join(", ")));
    let arguments = read
        .iter()
        .map(|&field| reads_of(field))
        .chain(next.iter().map(|cells| format!("{cells}.v[c]")));
    let each_cell = |text: &mut Text| {
        text.line("UNROLL for (int c = 0; c < V; ++c) {");
        text.line("const Site site = {args, profiles, clocks, {plane, row, column + c}};");
    };
    each_cell(&mut text);
    text.line(format!(
        "stage{number}(site, params, {});",
        arguments.collect::<Vec<_>>().join(", ")
    ));
    text.line("}");
    for &field in program.sourced.iter().filter(|_| adds_sources) {
        text.line(format!(
            "add_sources(args, {field}, 0, plane, row, column, {}_next.v);",
            name(field)
        ));
    }
    if let Some(measure) = measure {
        text.line("Change changes[1] = {{{}, true}};");
        text.line(format!(
            "UNROLL for (int c = 0; c < V; ++c) changes->cells.v[c] = tile.holds(2, column + c) ? {}_next.v[c] - {}(0, 0, 0) : 0;",
            name(measure.field),
            reads_of(measure.against)
        ));
        text.line("measure<1>(&norm, &changes, true);");
    }
    if let Some(terms) = terms {
        let newest = |field| match stage.writes(field) {
            true => format!("Known{{{}_next.v[c]}}", name(field)),
            false => reads_of(field),
        };
        each_cell(&mut text);
        let reads = terms.fields().into_iter().map(newest);
        terms.take(&mut text, reads, Some("tile.holds(2, column + c)"));
        text.line("}");
    }
    for &field in &outputs {
        text.line(match (name(field), compact::type_of(program, field)) {
            (name, Some(extent)) => {
                format!("{extent}::store<(V > 1)>({name}_out, {VECTOR}, {name}_next, tile);")
            }
            (name, None) => {
                format!("store<(V > 1)>({name}_out + here, {name}_next, tile, column);")
            }
        });
    }
    text.line("}");
    text.line("}");
    if measure.is_some() {
        text.line("norm.hand_in(args.changes, 0);");
    }
    terms.inspect(|terms| terms.hand_in(&mut text));
    text.line("}");

    let mut head = Text::default();
    head.preamble(request, &params);
    head.include(include_str!("single.cu"));
    let shape = Shape {
        tile,
        stored: [tile.warps, tile.width * tile.cells],
        warm_up: 0,
        closing: 0,
        shared_bytes: 0,
    };
    Kernel {
        source: head.source + &text.source,
        params: params.words(),
        arrays,
        shape,
        adds_sources,
        records_probes: false,
    }
}

/// The first and last plane of `field` that are read straight above and below a node, if a thread
/// gains by keeping them.
pub fn column(program: &Program, stage: usize, field: FieldId) -> Option<[i32; 2]> {
    let straight = reads(&program.update.stages[stage].ops)
        .filter(|&(f, [_, d1, d2])| f == field && d1 == 0 && d2 == 0);
    let planes: Vec<i32> = straight.map(|(_, [d0, ..])| d0).collect();
    let (first, last) = (*planes.iter().min()?, *planes.iter().max()?);
    (program.fields[field].extent.is_none() && first < last && last - first <= 16)
        .then_some([first, last])
}
