//! Fields with `only` in a kernel. See `compact.cu`.

use super::text::Text;
use crate::ir::FieldId;
use crate::program::Program;

/// Where the cells of one of [`Program::extents`] lie in a block's buffers.
#[derive(Clone, Copy, Debug)]
pub struct Placement {
    /// That of slot 0, at the block's first own cell along the other axes.
    pub first: i64,
    /// The cells between planes and between rows.
    pub strides: [i64; 2],
    /// The length of a buffer.
    pub cells: usize,
}

/// Writes the type of each extent. Their tables follow the update's profiles.
pub(super) fn define(text: &mut Text, program: &Program, placements: &[Placement]) {
    let extents = program.extents();
    assert_eq!(extents.len(), placements.len());
    if !extents.is_empty() {
        text.include(include_str!("compact.cu"));
    }
    for (number, (extent, placement)) in extents.iter().zip(placements).enumerate() {
        let (axis, table) = (extent.axis, program.update.profiles.len() + number);
        let (first, [planes, rows]) = (placement.first, placement.strides);
        // A thread holds an offset for each of its cells, and short ones take half the registers.
        let offset = u32::try_from(placement.cells).map_or("long long", |_| "unsigned");
        text.line(format!(
            "typedef Compact<{axis}, {table}, {offset}, {first}, {planes}, {rows}> Extent{number};"
        ));
    }
}

/// The type through which a field is loaded and stored, if it has an extent.
pub(super) fn type_of(program: &Program, field: FieldId) -> Option<String> {
    (program.extent_number(field)).map(|number| format!("Extent{number}"))
}
