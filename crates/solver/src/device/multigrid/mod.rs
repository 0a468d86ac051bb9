//! What a device does for a solve: [`Task`]s on arrays of f32, with the same bits on each.

pub mod links;
mod sum;
mod task;

use std::any::Any;

use anyhow::Result;
use gridloom_stencil::ir::FieldId;

pub use sum::Sum;
pub use task::{Array, Grid, Kind, Matrix, SUMS, Sparse, Task};

/// A diagonal below this counts as 0, since its inverse could overflow.
pub const NEGLIGIBLE: f32 = 1e-30;

/// Zeroed cells on a device, which stay at their address until it is dropped.
pub struct Cells {
    pub address: u64,
    pub memory: Box<dyn Any + Send>,
}

pub trait Multigrid {
    fn allocate(&mut self, cells: usize) -> Result<Cells>;

    /// Where a field's current values are, in the problem's precision.
    fn field(&mut self, field: FieldId) -> Result<Array>;

    /// Runs a task after all earlier work, though perhaps not before [`Self::flush`].
    ///
    /// # Safety
    /// Its arrays must be this device's and hold all nodes that its [`Kind`] uses, until it has run.
    unsafe fn run(&mut self, task: &Task) -> Result<()>;

    /// Puts the tasks so far before any later pass or copy.
    fn flush(&mut self) -> Result<()> {
        Ok(())
    }

    /// Waits for the tasks, and takes what they have summed since the last call.
    fn sums(&mut self) -> Result<[Sum; SUMS]>;

    /// Gets the first values of its own `cells`, after all tasks.
    fn download(&mut self, cells: &mut Cells, bytes: &mut [u8]) -> Result<()>;

    /// Sets those from the `first` on.
    fn upload(&mut self, cells: &mut Cells, first: usize, bytes: &[u8]) -> Result<()>;
}
