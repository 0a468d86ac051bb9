//! Other levels for a solve that is slow, or that stalls.
//!
//! Pairs are the cheapest, and links follow most jumps. Aggregates follow any, but the host must make
//! them, which on a GPU takes longer than a solve with links.

use anyhow::Result;
use gridloom_stencil::ir::Solve;

use super::hierarchy::{Hierarchy, Start};
use super::machine::Machine;
use super::medium;
use super::pace::Pace;
use super::survey::Remedy;
use super::terms::{self, Diagonals};

#[derive(Clone, Copy, PartialEq)]
pub enum Outlook {
    NoHelp,
    Helps(Escalation),
    /// It would cut the iterations, but they are cheap.
    LastResort(Escalation),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Escalation {
    /// From the finest level on. A pair's weight is that of the faces between it and the next, which in a
    /// stack of layers is one layer taken by chance. So even small jumps can slow the solve, and no
    /// looseness shows it. Most such media are still solved sooner by pairs.
    Links,
    /// For skewed levels that all interpolate already.
    MoreSteps,
    Aggregates,
}

impl Hierarchy {
    /// Whether it starts with levels that are only being tried.
    pub fn is_on_trial(&self, solve: &Solve) -> bool {
        self.nature.tries_pairs || self.nature.is_porous || !solve.operator.is_star
    }

    pub fn pace(&self, solve: &Solve, is_on_trial: bool) -> Pace {
        Pace::new(solve.tolerance, is_on_trial).in_axes(self.levels[0].shape.axes())
    }

    /// Whether its levels need not be definite, as with skewed links or those of a stencil with diagonals,
    /// or stand for only a part of the stencil.
    pub fn is_risky(&self) -> bool {
        let has_risky_links =
            self.has_links() && (self.nature.is_skewed || self.levels[0].form.has_links);
        // No other levels would do for pockets.
        has_risky_links || (self.nature.diagonals == Diagonals::Dropped && !self.nature.has_pockets)
    }

    /// Gives up levels if they are risky or pruned, and says whether they were. Pruning tells a closed
    /// region by a threshold, and can miss one, while pairs and aggregates give it exact zeros.
    pub fn retreat(&mut self, machine: &mut Machine, solve: &Solve) -> Result<bool> {
        let is_pruned = self.remedy == Remedy::PrunedLinks && self.has_links();
        if !is_pruned && !self.is_risky() {
            return Ok(false);
        }
        self.is_altered = true;
        let suits_aggregates = match solve.operator.is_star {
            true => self.nature.suits_aggregates,
            // In a definite tensor, the terms of the axes bound the cross terms however flat the cells are.
            false => {
                let form = self.levels[0].form;
                form.has_links
                    && form.is_symmetric
                    && self.drop_diagonals(machine, solve)?
                    && self.nature.suits_aggregates
            }
        };
        match suits_aggregates {
            true => self.aggregate(machine)?,
            false => self.join_pairs(machine, solve)?,
        }
        Ok(true)
    }

    /// Whether the level after the finest has links, and so all others too.
    fn is_all_linked(&self) -> bool {
        (self.levels.get(1)).is_some_and(|level| level.form.has_links)
    }

    /// What can be done for a slow solve. Collective.
    pub fn outlook(&self, machine: &mut Machine, solve: &Solve) -> Result<Outlook> {
        use {Escalation::*, Outlook::*};
        let (finest, nature) = (&self.levels[0], &self.nature);
        let is_star = solve.operator.is_star;
        // A flow that slows down leaves masses below 0 too.
        let is_wave = nature.has_negative_mass && !nature.is_skewed;
        // Lumped diagonals can cancel to what looks like a barrier.
        if self.levels.len() == 1 || (is_star && self.remedy == Remedy::None) || is_wave {
            return Ok(NoHelp);
        }
        if nature.suits_aggregates {
            let may_link = self.remedy != Remedy::Aggregates && !nature.is_porous;
            return Ok(match may_link {
                _ if self.is_all_linked() => Helps(Aggregates),
                true if self.is_loose() => Helps(Links),
                true if medium::rough_axes(machine, finest, nature)?.contains(&true) => {
                    Helps(Links)
                }
                false if medium::has_jumps(machine, finest, nature)? => Helps(Aggregates),
                _ => LastResort(Aggregates),
            });
        }
        if is_star && self.is_all_linked() {
            // Pruning may have emptied pores that only a weak mass holds, and then pairs do better.
            let helps = self.remedy == Remedy::Links;
            return Ok(if helps { Helps(MoreSteps) } else { NoHelp });
        }
        // Lumped diagonals can look like a flow where there is a wave.
        let may_be_wave = !is_star && nature.has_negative_mass;
        match !may_be_wave && medium::has_jumps(machine, finest, nature)? {
            true => Ok(Helps(Links)),
            false => Ok(LastResort(Links)),
        }
    }

    pub fn escalate(&mut self, machine: &mut Machine, solve: &Solve, to: Escalation) -> Result<()> {
        self.is_altered = true;
        match to {
            Escalation::Links if solve.operator.is_star => {
                self.coarsen(machine, solve, Start::Finest, false)
            }
            Escalation::Links => self.take_diagonals(machine, solve),
            Escalation::MoreSteps => self.plan_smoothing(machine, solve, true),
            Escalation::Aggregates => self.aggregate(machine),
        }
    }

    /// Gives the finest level the stencil's own weights, by way of the auxiliary field, and links to all others.
    fn take_diagonals(&mut self, machine: &mut Machine, solve: &Solve) -> Result<()> {
        let has_grains = self.has_grains(machine)?;
        terms::load_links(machine, &mut self.levels[0], solve, self.nature.scale)?;
        self.nature.is_symmetric = self.levels[0].form.is_symmetric;
        self.nature.is_skewed = !self.nature.is_symmetric;
        // With no flow after all, masses below 0 are a wave's.
        if self.nature.is_symmetric && self.nature.has_negative_mass {
            return self.join_pairs(machine, solve);
        }
        if self.remedy == Remedy::None {
            self.remedy = Remedy::PrunedLinks;
        }
        self.link(machine, 1, has_grains)?;
        self.plan_smoothing(machine, solve, false)
    }
}
