//! Which of a block's buffers holds which field.

use gridloom_stencil::ir::FieldId;
use gridloom_stencil::program::{Program, Sweep};

/// Each field has as many as [`Program::buffers`] says. One that has none names the first, and nothing
/// loads or stores it there.
#[derive(Clone, Debug)]
pub struct Buffers {
    /// Where each field's values are, or will be when the pass that has begun is done.
    pub current: Vec<usize>,
    /// Where that pass reads them. With a rotation `(u, old)`, `previous[old]` is `current[u]`.
    pub previous: Vec<usize>,
    homes: Vec<[usize; 2]>,
    pub count: usize,
}

impl Buffers {
    pub fn new(program: &Program) -> Self {
        let mut count = 0;
        let mut take = |wanted: bool| {
            count += usize::from(wanted);
            wanted.then(|| count - 1)
        };
        let firsts = program
            .buffers
            .iter()
            .map(|&own| take(own > 0).unwrap_or(0));
        let current = Vec::from_iter(firsts);
        let homes = (0..current.len()).map(|field| {
            let mut pairs = program.rotations.iter();
            match pairs.find(|pair| pair.0 == field || pair.1 == field) {
                Some(&(new, old)) => [current[new], current[old]],
                None => [
                    current[field],
                    take(program.buffers[field] == 2).unwrap_or(current[field]),
                ],
            }
        });
        Self {
            homes: homes.collect(),
            previous: current.clone(),
            current,
            count: count.max(1),
        }
    }

    /// For each buffer, a field whose cells it is laid out for.
    pub fn owners(&self, program: &Program) -> impl Iterator<Item = FieldId> {
        (0..self.count).map(move |buffer| {
            let lives_there =
                |&f: &FieldId| program.buffers[f] > 0 && self.homes[f].contains(&buffer);
            (0..self.homes.len()).find(lives_there).unwrap_or(0)
        })
    }

    /// The buffers that `field` alternates between.
    pub fn homes(&self, field: FieldId) -> &[usize] {
        let homes = &self.homes[field];
        if homes[0] == homes[1] {
            &homes[..1]
        } else {
            homes
        }
    }

    pub fn swap(&mut self, program: &Program, sweep: Sweep) {
        self.previous.copy_from_slice(&self.current);
        for level in 0..sweep.levels.min(program.stages()) {
            for &(field, _) in &program.update.stages[program.stage_at(sweep, level)].outputs {
                let [a, b] = self.homes[field];
                self.current[field] = if self.previous[field] == a { b } else { a };
            }
        }
    }
}
