//! The body of a fused kernel: what each level does in a turn.

use std::collections::{BTreeMap, BTreeSet};

use super::params::Params;
use super::pipeline::{Level, Pipeline, Role, WindowId};
use super::reduce::{self, Terms};
use super::text::{Text, identifier, literal};
use super::{Array, Request, Tile, compact, stage};
use crate::ghosts::{Ghosts, fixed_ghosts};
use crate::ir::FieldId;
use crate::program::Program;

/// The functions of the levels, and the kernel that calls them.
pub fn write(
    request: &Request,
    pipeline: &Pipeline,
    arrays: &[Array],
    params: &mut Params,
) -> String {
    let (program, mut text) = (request.program, Text::default());
    // Other kernels are short, or have no registers to spare for it.
    let overlap = request.tile.shares;
    let mut codes = pipeline.levels.iter().map(|level| level.code);
    if overlap && codes.any(|code| stage::gains_by_overlap(program, code)) {
        text.include(include_str!("quotients.cu"));
    }
    let levels = pipeline.levels.iter().filter(|own| own.role != Role::Terms);
    for level in BTreeMap::from_iter(levels.map(|own| ((own.stage, own.role), own))).values() {
        let next = |field| format!("{}_next", identifier(program, field));
        stage::function(
            &mut text,
            params,
            program,
            level.code,
            &function(level),
            next,
            overlap,
        );
    }
    let reducer = request.task.reducer;
    let terms = reducer.map(|reducer| Terms::define(&mut text, params, program, reducer, overlap));
    text.signature(request, arrays);
    let mut writer = Writer {
        text,
        program,
        pipeline,
        tile: request.tile,
        terms,
        walls: walls(program, params),
        slots: 0,
        exchanges: 0,
    };
    writer.body();
    writer.text.source
}

fn function(level: &Level) -> String {
    match level.role {
        Role::Part(part) => format!("stage{}_part{part}", level.stage),
        _ => format!("stage{}", level.stage),
    }
}

/// For each field that a step writes and whose fixed ghosts all have one value, that value in CUDA.
/// It may follow from params, so only 0, which an instruction has for free, is a literal.
fn walls(program: &Program, params: &mut Params) -> Vec<Option<String>> {
    let wall = |field| match fixed_ghosts(program, field) {
        Ghosts::Uniform(value) if value.to_bits() == 0 => Some(literal(program.precision, value)),
        Ghosts::Uniform(value) if program.is_updated(field) => Some(params.add(value)),
        _ => None,
    };
    (0..program.fields.len()).map(wall).collect()
}

struct Writer<'a> {
    text: Text,
    program: &'a Program,
    pipeline: &'a Pipeline<'a>,
    tile: Tile,
    terms: Option<Terms<'a>>,
    walls: Vec<Option<String>>,
    /// The slots of shared memory handed out so far, and to how many exchanges of rows.
    slots: i64,
    exchanges: i64,
}

impl Writer<'_> {
    fn body(&mut self) {
        let Self {
            program, pipeline, ..
        } = *self;
        self.text.line("Thread me(args, profiles, clocks);");
        for (points, fields) in [("sources", &program.sourced), ("probes", &program.probed)] {
            for field in fields {
                self.text
                    .line(format!("me.find_points(args.{points}, {field});"));
            }
        }
        let stages = pipeline.levels.iter().filter(|own| own.role == Role::Stage);
        let outputs = stages.flat_map(|level| &level.code.outputs);
        for field in BTreeSet::from_iter(outputs.map(|output| output.0)) {
            if fixed_ghosts(program, field) != Ghosts::None {
                self.text.line(format!(
                    "const unsigned {}_sides = me.side_ghosts<{field}>();",
                    identifier(program, field)
                ));
            }
        }
        for window in 0..pipeline.windows.len() {
            let [ages, rows, columns] = pipeline.window_size(window);
            self.text.line(format!(
                "Window<{ages}, {rows}, {columns}> {} = {{}};",
                self.name(window)
            ));
        }
        let norms = pipeline.measures();
        let each_norm = format!("UNROLL for (int step = 0; step < {norms}; ++step)");
        if let Some(norm) = program.measure.filter(|_| norms > 0).map(reduce::norm) {
            self.text.line(format!("{norm} norms[{norms}];"));
            (self.text).line(format!("{each_norm} me.start(norms[step], step);"));
        }
        self.terms.inspect(|terms| terms.begin(&mut self.text));

        self.text
            .line("auto load = [&](auto edge, coord n) INLINED {");
        for window in pipeline.loaded() {
            let (field, plane) = (
                identifier(program, self.field(window)),
                plane(pipeline.windows[window].lag),
            );
            self.text.line(format!(
                "{}(edge, me, {field}_in, {plane});",
                self.access(window, "load")
            ));
        }
        self.text.line("};");
        self.text
            .line("auto advance = [&](auto edge, coord n) INLINED {");
        self.text.line("constexpr bool EDGE = decltype(edge)::on;");
        if norms > 0 {
            self.text.line(format!("Change changes[{norms}][H];"));
        }
        for window in pipeline.loaded() {
            self.fetch_neighbours(window);
        }
        for level in &pipeline.levels {
            self.text.line("");
            match self.terms.filter(|_| level.role == Role::Terms) {
                Some(terms) => self.reduce(terms, level),
                None => self.level(level),
            }
        }
        if norms > 0 && self.measures_at_once() {
            self.text
                .line(format!("measure<{norms}>(norms, changes, me.is_amid(n));"));
        }
        self.text.line("};");
        self.text.line("walk(me, load, advance);");
        if norms > 0 {
            self.text
                .line(format!("{each_norm} me.hand_in(norms[step], step);"));
        }
        self.terms.inspect(|terms| terms.hand_in(&mut self.text));
        self.text.line("}");
    }

    /// Whether a turn's changes wait for its end. A larger tile has no registers for them.
    fn measures_at_once(&self) -> bool {
        self.tile.warps * self.tile.rows == 1
    }

    /// Opens the loop over a thread's cells.
    fn each_cell(&mut self, level: &Level) {
        let (step, plane) = (level.step, plane(level.lag));
        self.text.line("EACH_CELL {");
        self.text.line(format!(
            "const Site site = me.site(edge, {step}, {plane}, h, c);"
        ));
    }

    fn reduce(&mut self, terms: Terms, level: &Level) {
        self.text.line("// The terms of the reductions that follow");
        self.each_cell(level);
        let reads = Vec::from_iter(level.inputs.iter().map(|&window| self.reads(window, level)));
        let counts = format!("me.owns(edge, {}, h, c)", plane(level.lag));
        terms.take(&mut self.text, reads.into_iter(), Some(&counts));
        self.text.line("}");
    }

    fn level(&mut self, level: &Level) {
        let Self {
            program, pipeline, ..
        } = *self;
        let (step, plane) = (level.step, plane(level.lag));
        let in_pass = format!("me.in_pass({step})");
        self.text
            .line(format!("// Step {step}, {}", function(level)));
        for &window in &level.probed {
            let (field, age) = (self.field(window), pipeline.age(window, level));
            self.text.line(format!(
                "if (EDGE && me.has_points) {}.record_probes(me, {field}, {in_pass}, {plane}, {age});",
                self.name(window)
            ));
        }
        for &window in &level.outputs {
            self.text.line(format!("{}.shift();", self.name(window)));
        }
        let inputs = level.inputs.iter().map(|&window| self.reads(window, level));
        let outputs = level
            .outputs
            .iter()
            .map(|&window| format!("{}.at(0, h, c)", self.name(window)));
        let arguments = inputs.chain(outputs).collect::<Vec<_>>().join(", ");
        self.each_cell(level);
        self.text
            .line(format!("{}(site, params, {arguments});", function(level)));
        for &window in level
            .outputs
            .iter()
            .filter(|&&window| level.role == Role::Stage && pipeline.is_read(window))
        {
            self.put_back(window, level);
        }
        self.text.line("}");

        for &window in &level.outputs {
            let (name, field) = (self.name(window), self.field(window));
            if level.stage + 1 == program.stages() && program.sourced.contains(&field) {
                self.text.line(format!(
                    "if (EDGE && me.has_points) {name}.add_sources(me, {field}, {in_pass}, {plane});"
                ));
            }
            if let Some((_, before)) = level.measured.filter(|&(output, _)| output == window) {
                let (age, before) = (pipeline.age(before, level), self.name(before));
                self.text.line(format!(
                    "{name}.subtract(edge, me, {plane}, {before}, {age}, changes[{step}]);"
                ));
                if !self.measures_at_once() {
                    (self.text).line(format!(
                        "measure<1>(norms + {step}, changes + {step}, me.is_amid(n));"
                    ));
                }
            }
            if pipeline.stored.contains(&window) {
                self.text.line(format!(
                    "{}(edge, me, {}_out, {plane});",
                    self.access(window, "store"),
                    identifier(program, field)
                ));
            }
            self.fetch_neighbours(window);
        }
    }

    /// The method by which a window does a `load` or a `store`.
    fn access(&self, window: WindowId, method: &str) -> String {
        let extent = compact::type_of(self.program, self.field(window));
        let within = extent.map(|extent| format!("_within<{extent}>"));
        format!(
            "{}.{method}{}",
            self.name(window),
            within.unwrap_or_default()
        )
    }

    /// The argument through which a stage reads a window. Memory holds its mirrored ghosts already.
    fn reads(&self, window: WindowId, level: &Level) -> String {
        let plain = format!(
            "around({}, {}, h, c)",
            self.name(window),
            self.pipeline.age(window, level)
        );
        let field = self.field(window);
        let has_mirror = (self.program.fields.get(field)).is_some_and(|own| own.has_mirror());
        match self.pipeline.windows[window].level {
            Some(_) if has_mirror => format!("mirrored<{field}>(edge, site, {plain})"),
            _ => plain,
        }
    }

    /// Puts back what the stage has just advanced and should not have: the fixed ghosts, and all cells
    /// in an idle step.
    fn put_back(&mut self, window: WindowId, level: &Level) {
        let (field, cell) = (self.field(window), self.name(window) + ".at(0, h, c)");
        let earlier = |pairs: &[(WindowId, WindowId)]| {
            let &(_, from) = pairs.iter().find(|pair| pair.0 == window)?;
            let age = self.pipeline.age(from, level);
            Some(format!("{}.at({age}, h, c)", self.name(from)))
        };
        let (is_idle, wall) = (
            format!("me.is_idle({})", level.step),
            self.walls[field].clone(),
        );
        // The ghosts' value, and when a whole plane counts as ghosts.
        let (ghost, all) = match (earlier(&level.carried), earlier(&level.kept)) {
            (Some(before), Some(_)) => (Some(before), is_idle.as_str()),
            (None, Some(before)) => {
                (self.text).line(format!("if (EDGE && {is_idle}) {cell} = {before};"));
                (wall, "false")
            }
            (carried, None) => (carried.or(wall), "false"),
        };
        if let Some(value) = ghost {
            let (name, plane) = (identifier(self.program, field), plane(level.lag));
            self.text.line(format!(
                "if (EDGE && me.ghosts<{field}>({name}_sides, {plane}, {all}) & 1u << (h * V + c)) {cell} = {value};"
            ));
        }
    }

    fn fetch_neighbours(&mut self, window: WindowId) {
        let (name, neighbours) = (
            self.name(window),
            self.pipeline.neighbours(window, self.tile.rows),
        );
        if let Some([age, above, below]) = neighbours.rows {
            let (slot, turn) = match self.tile.flat {
                true => (0, self.exchanges.to_string()),
                false => (self.slots, "n".into()),
            };
            self.text.line(format!(
                "{name}.exchange_rows({age}, {above}, {below}, {slot}, {turn});"
            ));
            self.slots += above.min(self.tile.rows) + below.min(self.tile.rows);
            self.exchanges += 1;
        }
        for run in neighbours
            .columns
            .chunk_by(|a, b| a.0 + 1 == b.0 && a.1 == b.1)
        {
            let ((first, [age, left, right]), last) = (run[0], run[run.len() - 1].0);
            self.text.line(format!(
                "{name}.shuffle_columns({age}, {first}, {last}, {left}, {right});"
            ));
        }
    }

    fn field(&self, window: WindowId) -> FieldId {
        self.pipeline.windows[window].field
    }

    /// `u_0_at3` is the field `u` after three levels.
    fn name(&self, window: WindowId) -> String {
        let level = self.pipeline.windows[window]
            .level
            .map_or(0, |level| level + 1);
        format!("{}_at{level}", identifier(self.program, self.field(window)))
    }
}

fn plane(lag: i64) -> String {
    match lag {
        0 => "n".into(),
        1.. => format!("n - {lag}"),
        _ => format!("n + {}", -lag),
    }
}
