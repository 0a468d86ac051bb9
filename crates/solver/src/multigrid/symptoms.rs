//! What the residual of a solve that has missed its tolerance tells of the cause.

use anyhow::Result;

use super::failure::Fault;
use super::system::System;

/// The plain norm is *lopsided* if it is so many times further from the tolerance than the scaled one.
const LOPSIDED: f64 = 1e4;

#[derive(Clone, Copy, Debug, Default)]
pub struct Symptoms {
    /// Whether the residual asks only for changes in the unknown's last digits.
    pub is_at_floor: bool,
    /// As where the right side lies in rows that are far smaller than the others.
    pub is_lopsided: bool,
}

impl System<'_, '_> {
    /// Collective.
    pub fn symptoms(&mut self, fault: Fault) -> Result<Symptoms> {
        let (Fault::Stalled | Fault::Diverged | Fault::Unfinished, Some(target)) =
            (fault, self.last_target)
        else {
            return Ok(Symptoms::default());
        };
        let [norms, _] = self.look()?;
        let relative = target.relative(norms);
        Ok(Symptoms {
            is_at_floor: self.is_at_floor(norms)?,
            is_lopsided: relative.plain > LOPSIDED * relative.scaled,
        })
    }
}
