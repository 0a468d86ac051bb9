//! Which ghosts of a field an update reads, and what the fixed ones hold.

use crate::ir::{FieldId, reads};
use crate::program::Program;
use crate::region::Reach;

/// How far the update reads past each face of `field`.
pub fn crossings(program: &Program, field: FieldId) -> Reach {
    let all = (program.update.stages.iter()).flat_map(|stage| reads(&stage.ops));
    all.filter(|read| read.0 == field)
        .map(|read| Reach::of_offset(read.1))
        .fold(Reach::default(), Reach::union)
}

/// The values of the fixed ghosts of a field that are read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ghosts {
    None,
    /// A pass can put them back without reading them.
    Uniform(f64),
    /// Each level of a pass copies them from the one before, and the first from memory.
    Varied,
}

pub fn fixed_ghosts(program: &Program, field: FieldId) -> Ghosts {
    let faces = program.fields[field].boundaries.as_flattened();
    let Reach { lo, hi } = crossings(program, field);
    let read = faces
        .iter()
        .zip((0..3).flat_map(|axis| [lo[axis], hi[axis]]))
        .filter(|&(_, depth)| depth > 0);
    read.fold(Ghosts::None, |so_far, (face, _)| {
        let Some(b) = face.b() else {
            return so_far;
        };
        match (so_far, b.as_constant()) {
            (Ghosts::None, Some(value)) => Ghosts::Uniform(value),
            (Ghosts::Uniform(earlier), Some(value)) if earlier.to_bits() == value.to_bits() => {
                so_far
            }
            _ => Ghosts::Varied,
        }
    })
}
