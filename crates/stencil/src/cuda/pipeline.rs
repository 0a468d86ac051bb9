//! Schedules a fused sweep: which plane each level works on, and what it keeps for later levels.
//!
//! A thread block loops over `n = ..., 7, 8, 9, ...`. In each turn, every level computes plane
//! `n - lag`. For `u' = u[-1, 0] + u[1, 0]`, level 1 has lag 0 and level 2 lag 1: in turn 8 it
//! computes plane 7 from level 1's planes 8 (age 0) and 6 (age 2).

use std::collections::BTreeMap;

use super::boundary::landings;
use super::{Task, Tile};
use crate::ghosts::{Ghosts, fixed_ghosts};
use crate::ir::{FieldId, Offset, Stage, reads};
use crate::program::Program;
use crate::region::Reach;

pub type WindowId = usize;

/// The planes of one field at one level, as they pass through a thread's registers.
#[derive(Debug)]
pub struct Window {
    pub field: FieldId,
    /// The level that computes it. `None` is loaded from memory.
    pub level: Option<usize>,
    pub lag: i64,
    /// Who reads it, and where.
    taps: Vec<(usize, Offset)>,
    /// How far past the stored box its values matter.
    need: Reach,
}

/// What a level computes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// One of the stage's parts other than the last: values that later parts read at offsets.
    Part(usize),
    /// The stage's outputs.
    Stage,
    /// The terms of a reducer, from the values after the stage.
    Terms,
}

#[derive(Debug)]
pub struct Level<'a> {
    pub role: Role,
    pub code: &'a Stage,
    pub stage: usize,
    pub step: usize,
    pub lag: i64,
    /// In the order of the stage function's parameters.
    pub inputs: Vec<WindowId>,
    pub outputs: Vec<WindowId>,
    /// For each output whose fixed ghosts are copied, the window that they come from.
    pub carried: Vec<(WindowId, WindowId)>,
    /// For each output that an idle step must leave as it was, the window that has that.
    pub kept: Vec<(WindowId, WindowId)>,
    pub probed: Vec<WindowId>,
    /// The monitored output, and its window from before the step.
    pub measured: Option<(WindowId, WindowId)>,
}

/// The neighbours' cells that a thread adds to a window's planes, each when it is first needed.
#[derive(Debug, Default)]
pub struct Neighbours {
    /// The age, and the rows above and below.
    pub rows: Option<[i64; 3]>,
    /// A row, the age, and the cells to the left and right.
    pub columns: Vec<(i64, [i64; 3])>,
}

#[derive(Debug)]
pub struct Pipeline<'a> {
    pub windows: Vec<Window>,
    pub levels: Vec<Level<'a>>,
    /// The last window of each field that the sweep stores.
    pub stored: Vec<WindowId>,
    /// The cells of a row that make one term of its norm.
    pub group: i64,
    /// The window that holds each field's latest values, as the levels are added.
    newest: BTreeMap<FieldId, WindowId>,
    tile: Tile,
}

impl<'a> Pipeline<'a> {
    /// `parts` are those of each stage, if the tile shares values. Of the tile, its size does not count.
    pub fn new(program: &'a Program, parts: &'a [Vec<Stage>], task: Task, tile: Tile) -> Self {
        let mut pipeline = Self {
            windows: vec![],
            levels: vec![],
            stored: vec![],
            group: task.group(program),
            newest: BTreeMap::new(),
            tile,
        };
        let (sweep, measure) = (task.sweep, program.measure.filter(|_| task.measured));
        let mut before_step = None;
        for index in 0..sweep.levels {
            let (stage, step) = (program.stage_at(sweep, index), index / program.stages());
            let codes = match tile.shares && can_split(program, task, stage) {
                true => &parts[stage][..],
                false => std::slice::from_ref(&program.update.stages[stage]),
            };
            let (code, earlier) = codes.split_last().expect("a stage has a part");
            for (part, code) in earlier.iter().enumerate() {
                let level = pipeline.level(program, Role::Part(part), code, [stage, step]);
                pipeline.push(level);
            }
            let mut level = pipeline.level(program, Role::Stage, code, [stage, step]);
            if stage == 0 {
                let probed = program.probed.iter();
                level.probed = probed.map(|&field| pipeline.tap(field, [0; 3])).collect();
            }
            if stage == 0 || index == 0 {
                before_step = measure.map(|measure| pipeline.tap(measure.against, [0; 3]));
            }
            for (&(field, _), &output) in code.outputs.iter().zip(&level.outputs) {
                let is_kept = index + program.stages() < sweep.levels && pipeline.loads(field);
                let is_carried = match fixed_ghosts(program, field) {
                    Ghosts::None => false,
                    Ghosts::Varied => index + 1 < sweep.levels,
                    // Then one choice serves both. Memory has all the ghosts that a lone stage reads.
                    Ghosts::Uniform(_) => is_kept && program.stages() == 1,
                };
                if is_carried || is_kept {
                    let pair = (output, pipeline.tap(field, [0; 3]));
                    level.carried.extend(is_carried.then_some(pair));
                    level.kept.extend(is_kept.then_some(pair));
                }
                let is_measured = measure.is_some_and(|m| (m.stage, m.field) == (stage, field));
                if let Some(before) = before_step.filter(|_| is_measured) {
                    pipeline.tap_window(before, [0; 3]);
                    level.measured = Some((output, before));
                }
            }
            pipeline.push(level);
        }
        if let Some(reducer) = task.reducer {
            let terms = &program.update.steering.reducers[reducer].terms;
            let level = pipeline.level(program, Role::Terms, terms, [0, 0]);
            pipeline.push(level);
        }
        let stored = program.stored(sweep).into_iter();
        pipeline.stored = stored.map(|field| pipeline.newest[&field]).collect();
        pipeline.set_lags();
        pipeline.set_needs();
        pipeline
    }

    /// The next level, with its reads and its windows.
    fn level(
        &mut self,
        program: &Program,
        role: Role,
        code: &'a Stage,
        [stage, step]: [usize; 2],
    ) -> Level<'a> {
        let (index, mut inputs) = (self.levels.len(), BTreeMap::new());
        for (field, offset) in reads(&code.ops) {
            let window = self.window_of(field);
            inputs.insert(field, window);
            // Memory holds its mirrored ghosts already, and a shared value has none.
            match self.windows[window].level.is_some() && field < program.fields.len() {
                true => landings(program, field, offset).for_each(|to| self.tap_window(window, to)),
                false => self.tap_window(window, offset),
            }
        }
        let written = code.outputs.iter().filter(|_| role != Role::Terms);
        Level {
            role,
            code,
            stage,
            step,
            lag: 0,
            inputs: inputs.into_values().collect(),
            outputs: written.map(|out| self.add(out.0, Some(index))).collect(),
            carried: vec![],
            kept: vec![],
            probed: vec![],
            measured: None,
        }
    }

    fn push(&mut self, level: Level<'a>) {
        for &output in &level.outputs {
            self.newest.insert(self.windows[output].field, output);
        }
        self.levels.push(level);
    }

    fn window_of(&mut self, field: FieldId) -> WindowId {
        let known = self.newest.get(&field).copied();
        let window = known.unwrap_or_else(|| self.add(field, None));
        self.newest.insert(field, window);
        window
    }

    /// Notes that the next level reads a field.
    fn tap(&mut self, field: FieldId, offset: Offset) -> WindowId {
        let window = self.window_of(field);
        self.tap_window(window, offset);
        window
    }

    fn tap_window(&mut self, window: WindowId, offset: Offset) {
        self.windows[window].taps.push((self.levels.len(), offset));
    }

    fn add(&mut self, field: FieldId, level: Option<usize>) -> WindowId {
        self.windows.push(Window {
            field,
            level,
            lag: 0,
            taps: vec![],
            need: Reach::default(),
        });
        self.windows.len() - 1
    }

    /// How many arrays it loads or stores.
    pub fn arrays(&self) -> usize {
        self.loaded().count() + self.stored.len()
    }

    /// How many steps its levels belong to.
    pub fn steps(&self) -> usize {
        let steps = self.levels.iter().map(|level| level.step + 1);
        steps.max().unwrap_or(0)
    }

    /// How many of its levels take the monitor's norm.
    pub fn measures(&self) -> i64 {
        self.levels
            .iter()
            .filter_map(|level| level.measured)
            .count() as i64
    }

    pub fn loaded(&self) -> impl Iterator<Item = WindowId> {
        (0..self.windows.len()).filter(|&window| self.windows[window].level.is_none())
    }

    fn loads(&self, field: FieldId) -> bool {
        (self.loaded()).any(|window| self.windows[window].field == field)
    }

    /// Each stage runs as early as its inputs allow, and each part and load as late as its readers do.
    fn set_lags(&mut self) {
        // Another warp's row arrives a turn late, after the barrier, unless there is but one turn.
        let delay = |[d0, d1, _]: Offset| i64::from(d0) + i64::from(d1 != 0 && !self.tile.flat);
        let mut lags = vec![0; self.levels.len()];
        let mut of_stages = 0;
        for (index, level) in self.levels.iter().enumerate() {
            if !matches!(level.role, Role::Part(_)) {
                of_stages = lags[index].max(of_stages);
                lags[index] = of_stages;
            }
            for &(reader, offset) in level.outputs.iter().flat_map(|&w| &self.windows[w].taps) {
                lags[reader] = lags[reader].max(lags[index] + delay(offset));
            }
        }
        let latest = |lags: &[i64], windows: &[WindowId]| {
            let taps = windows
                .iter()
                .flat_map(|&window| &self.windows[window].taps);
            let allowed = taps.map(|&(reader, offset)| lags[reader] - delay(offset));
            allowed.min().unwrap_or(0)
        };
        for (index, level) in self.levels.iter().enumerate().rev() {
            if let Role::Part(_) = level.role {
                lags[index] = latest(&lags, &level.outputs);
            }
        }
        let of_window = |window: WindowId| match self.windows[window].level {
            Some(level) => lags[level],
            None => latest(&lags, &[window]) - self.tile.ahead,
        };
        let of_windows = Vec::from_iter((0..self.windows.len()).map(of_window));
        (self.windows.iter_mut().zip(of_windows)).for_each(|(window, lag)| window.lag = lag);
        (self.levels.iter_mut().zip(lags)).for_each(|(level, lag)| level.lag = lag);
    }

    fn set_needs(&mut self) {
        let mut extents = vec![Reach::default(); self.levels.len()];
        let mut latest_first: Vec<&mut Window> = self.windows.iter_mut().collect();
        latest_first.sort_by_key(|window| std::cmp::Reverse(window.level));
        for window in latest_first {
            let reads = window
                .taps
                .iter()
                .map(|&(reader, offset)| extents[reader].then(Reach::of_offset(offset)));
            window.need = reads.fold(Reach::default(), Reach::union);
            if let Some(level) = window.level {
                extents[level] = extents[level].union(window.need);
            }
        }
    }

    /// How far past the stored box a block must load.
    pub fn overlap(&self) -> Reach {
        self.windows
            .iter()
            .map(|window| window.need)
            .fold(Reach::default(), Reach::union)
    }

    /// The first turn, counted from the first plane that the block stores.
    pub fn first_turn(&self) -> i64 {
        let first = |window: &Window| {
            window.lag - window.need.lo[0]
                + if window.level.is_none() {
                    self.tile.ahead
                } else {
                    0
                }
        };
        self.windows.iter().map(first).min().unwrap_or(0)
    }

    /// The least and the greatest lag.
    pub fn lags(&self) -> [i64; 2] {
        let of_windows = self.windows.iter().map(|window| window.lag);
        let lags = || (of_windows.clone()).chain(self.levels.iter().map(|level| level.lag));
        [lags().min().unwrap_or(0), lags().max().unwrap_or(0)]
    }

    /// The age at which `level` finds its own plane of a window.
    pub fn age(&self, window: WindowId, level: &Level) -> i64 {
        level.lag - self.windows[window].lag
    }

    fn aged_taps(&self, window: WindowId) -> impl Iterator<Item = [i64; 3]> {
        self.windows[window]
            .taps
            .iter()
            .map(move |&(reader, offset)| {
                let [d0, d1, d2] = offset.map(i64::from);
                [self.age(window, &self.levels[reader]) - d0, d1, d2]
            })
    }

    /// The planes that a window holds, and the rows and columns that it adds on each side.
    pub fn window_size(&self, window: WindowId) -> [i64; 3] {
        self.aged_taps(window)
            .fold([1, 0, 0], |[ages, rows, columns], [age, d1, d2]| {
                [ages.max(age + 1), rows.max(d1.abs()), columns.max(d2.abs())]
            })
    }

    /// The most planes that a level's output is kept for.
    pub fn longest_computed_window(&self) -> i64 {
        let computed = self.levels.iter().flat_map(|level| &level.outputs);
        computed
            .map(|&window| self.window_size(window)[0])
            .max()
            .unwrap_or(1)
    }

    /// What a thread of `rows` rows needs of its neighbours for a window.
    pub fn neighbours(&self, window: WindowId, rows: i64) -> Neighbours {
        let widen = |so_far: Option<[i64; 3]>, age: i64, d: i64| {
            let [first, low, high] = so_far.unwrap_or([age, 0, 0]);
            Some([first.min(age), low.max(-d), high.max(d)])
        };
        let taps: Vec<_> = self.aged_taps(window).collect();
        let extra = self.window_size(window)[1];
        let columns = (-extra..rows + extra).filter_map(|row| {
            let sideways = taps
                .iter()
                .filter(|&&[_, d1, d2]| d2 != 0 && (0..rows).contains(&(row - d1)));
            Some((
                row,
                sideways.fold(None, |so_far, &[age, _, d2]| widen(so_far, age, d2))?,
            ))
        });
        Neighbours {
            rows: taps
                .iter()
                .filter(|tap| tap[1] != 0)
                .fold(None, |so_far, &[age, d1, _]| widen(so_far, age, d1)),
            columns: columns.collect(),
        }
    }

    /// The neighbours' cells that a thread of `rows` rows keeps from one turn to the next.
    pub fn neighbours_kept(&self, window: WindowId, rows: i64) -> i64 {
        let sideways = self.aged_taps(window).filter(|tap| tap[2] != 0);
        let last = sideways.map(|[age, ..]| age).max().unwrap_or(0);
        let columns = self.neighbours(window, rows).columns.into_iter();
        columns
            .map(|(_, [first, left, right])| (last - first) * (left + right))
            .sum()
    }

    /// Whether several steps read the window at offsets.
    pub fn is_coefficient_at_offsets(&self, window: WindowId) -> bool {
        let around = (self.windows[window].taps.iter()).filter(|tap| tap.1 != [0; 3]);
        let mut steps = around.map(|&(reader, _)| self.levels[reader].step);
        let first = steps.next();
        steps.any(|step| Some(step) != first)
    }

    /// Whether a later level reads the window's ghosts, or may copy them.
    pub fn is_read(&self, window: WindowId) -> bool {
        !self.windows[window].taps.is_empty()
    }
}

/// Parts run past the faces of the grid, where a field that the sweep has computed lacks the images
/// of its mirrors.
fn can_split(program: &Program, Task { sweep, .. }: Task, stage: usize) -> bool {
    let at = |level| &program.update.stages[program.stage_at(sweep, level)];
    let last = (0..sweep.levels).rfind(|&level| program.stage_at(sweep, level) == stage);
    let is_computed = |field| (0..last.unwrap_or(0)).any(|level| at(level).writes(field));
    let mut read = reads(&program.update.stages[stage].ops);
    !read.any(|(field, _)| program.fields[field].has_mirror() && is_computed(field))
}
