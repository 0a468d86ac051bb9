//! A field's own memory, lent to the caller.
//!
//! While a [`Lease`] lives, its field is at the lent address whenever the caller has control, and
//! what the caller writes there counts. Its memory outlives the engine.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use gridloom_formats::refuse;
use gridloom_stencil::ir::FieldId;
use xxhash_rust::xxh3::Xxh3;

use super::Session;
use crate::device::LocalBlock;
use crate::device::cuda::driver::CallersContext;
use crate::engine::{Engine, SLAB_CELLS};
use crate::setup::Setup;

/// The blocks of an engine that is gone.
struct Remains {
    blocks: Mutex<Vec<LocalBlock>>,
    process: u32,
}

impl Default for Remains {
    fn default() -> Self {
        Self {
            blocks: Mutex::default(),
            process: std::process::id(),
        }
    }
}

impl Drop for Remains {
    fn drop(&mut self) {
        let blocks = std::mem::take(self.blocks.get_mut().expect("no holder panics"));
        // A fork has none of their threads to join.
        if self.process != std::process::id() {
            return std::mem::forget(blocks);
        }
        let on_gpu = blocks.iter().any(|block| block.device.is_asynchronous());
        let _context = on_gpu.then(CallersContext::note);
        drop(blocks);
    }
}

/// Keeps the memory of a [`View`] allocated.
pub struct Lease(#[expect(dead_code, reason = "it is only held")] Arc<Remains>);

pub struct View {
    /// Of the first own cell.
    pub address: u64,
    /// In values, along x, y and z.
    pub strides: Vec<i64>,
    pub lease: Arc<Lease>,
}

#[derive(Default)]
pub struct Views {
    remains: Arc<Remains>,
    leases: BTreeMap<FieldId, Arc<Lease>>,
    /// While the steps have converged, the digest of each lent field. Nothing else shows a write.
    settled: BTreeMap<FieldId, u64>,
    unsettled: bool,
}

impl Views {
    /// Whether the caller has changed a field since the steps converged, as of [`Self::take_in`].
    pub fn are_unsettled(&self) -> bool {
        self.unsettled
    }

    /// Comes before any use of the fields. A lease that has ended may have been written through too.
    pub fn take_in(&mut self, engine: &mut Engine) -> Result<()> {
        if self.leases.is_empty() {
            return Ok(());
        }
        await_the_caller(&engine.setup())?;
        for (&field, &was) in &self.settled {
            self.unsettled = self.unsettled || digest(engine, field)? != was;
        }
        self.leases.retain(|&field, lease| {
            engine.note_change_of(field);
            Arc::strong_count(lease) > 1
        });
        (self.settled).retain(|field, _| self.leases.contains_key(field));
        Ok(())
    }

    /// Comes after steps.
    pub fn show(&mut self, engine: &mut Engine, converged: bool) -> Result<()> {
        (self.settled, self.unsettled) = Default::default();
        for &field in self.leases.keys() {
            engine.bring_home(field)?;
            if converged {
                self.settled.insert(field, digest(engine, field)?);
            }
        }
        Ok(())
    }

    /// Comes before the engine is dropped. Its memory goes with the last lease.
    pub fn retire(&mut self, engine: &mut Engine) {
        let Self { remains, .. } = std::mem::take(self);
        *remains.blocks.lock().expect("no holder panics") = engine.take_blocks();
    }
}

fn digest(engine: &mut Engine, field: FieldId) -> Result<u64> {
    let mut hasher = Xxh3::new();
    for block in engine.blocks_mut() {
        for slab in block.layout.own.slabs(SLAB_CELLS) {
            hasher.update(&block.read(field, slab)?);
        }
    }
    Ok(hasher.digest())
}

/// Waits for all streams of this rank's GPUs. The caller's libraries share their primary contexts.
pub fn await_the_caller(setup: &Setup) -> Result<()> {
    (setup.hardware.gpus()).try_for_each(|toolchain| toolchain.gpu.finish())
}

impl Session {
    /// Lends a field on one of [`Self::parts`], with no work on it pending. Not collective.
    pub fn view(&mut self, name: &str, part: usize) -> Result<View> {
        let (setup, converged) = (self.setup(), self.converged);
        if setup.problem.fields[setup.problem.field_id(name)?]
            .extent
            .is_some()
        {
            refuse!(
                "`{name}` has `only`, so no memory holds the whole of it; read and assign it as sim[\"{name}\"]"
            );
        }
        let field = self.assign(name)?;
        self.converged = converged;
        let engine = &mut self.simulation.engine;
        engine.bring_home(field)?;
        if converged {
            self.views.settled.insert(field, digest(engine, field)?);
        }
        let block = &mut engine.blocks_mut()[part];
        let first = block.layout.first as u64 * block.precision.bytes() as u64;
        let Views {
            remains, leases, ..
        } = &mut self.views;
        let lease = leases.entry(field);
        Ok(View {
            address: block.device.expose()?.1[field] + first,
            strides: setup.problem.grid.as_written(block.layout.strides),
            lease: (lease.or_insert_with(|| Arc::new(Lease(remains.clone())))).clone(),
        })
    }
}
