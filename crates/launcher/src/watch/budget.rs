//! Holds the watching of a rank to 0.35% of a core in the long run. Each kind of work has its own
//! part of that, so that a slow call of a GPU's driver delays nothing else.

use std::time::{Duration, Instant};

use nix::time::{ClockId, clock_gettime};

/// The cost is averaged over about so many turns, so that a rare slow one leaves no long gap.
const AVERAGED: f64 = 8.0;

/// When one kind of work is due, given what it costs.
pub(super) struct Budget {
    /// Of a core.
    share: f64,
    /// A short run needs as many samples as a long one. So the share is at least these seconds over
    /// the rank's age: 0.08 gives 0.8% at 10 s.
    head_start: f64,
    start: Instant,
    /// The processor's seconds for one turn.
    cost: Option<f64>,
    pub due: Instant,
}

impl Budget {
    pub fn for_looks() -> Budget {
        Budget::new(0.0016, 0.015)
    }

    /// Finding the rank's own takes longer the more processes its host has.
    pub fn for_processes() -> Budget {
        Budget::new(0.0006, 0.03)
    }

    /// A sample takes 0.5 ms, and 5 ms on a GPU that dozens of processes share.
    pub fn for_memory() -> Budget {
        Budget::new(0.0008, 0.08)
    }

    pub fn for_gpu_load() -> Budget {
        Budget::new(0.0004, 0.01)
    }

    /// The driver of an H100 spins for 5 ms to read it.
    pub fn for_gpu_energy() -> Budget {
        Budget::new(0.0001, 0.0)
    }

    fn new(share: f64, head_start: f64) -> Budget {
        let start = Instant::now();
        Budget {
            share,
            head_start,
            start,
            cost: None,
            due: start,
        }
    }

    pub fn first_after(mut self, pause: Duration) -> Budget {
        self.due += pause;
        self
    }

    /// Runs `work` if it is due. That gives the pause that it would like before its next turn.
    pub fn spend_if_due(&mut self, work: impl FnOnce() -> Duration) {
        if Instant::now() >= self.due {
            let before = cpu_time();
            let pause = work();
            let rest = self.rest_after(cpu_time().saturating_sub(before), self.age());
            self.due = Instant::now() + pause.max(rest);
        }
    }

    /// The rank's, near enough.
    pub fn age(&self) -> Duration {
        self.start.elapsed()
    }

    fn rest_after(&mut self, cost: Duration, age: Duration) -> Duration {
        let mean = self.cost.get_or_insert(cost.as_secs_f64());
        *mean += (cost.as_secs_f64() - *mean) / AVERAGED;
        Duration::from_secs_f64(*mean / self.share.max(self.head_start / age.as_secs_f64()))
    }
}

fn cpu_time() -> Duration {
    clock_gettime(ClockId::CLOCK_THREAD_CPUTIME_ID).map_or(Duration::ZERO, Into::into)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The seconds at which work of that cost, which would like ten turns a second, gets them.
    fn turns(mut budget: Budget, cost: Duration, until: f64) -> Vec<f64> {
        let next = |&age: &Duration| {
            Some(age + budget.rest_after(cost, age).max(Duration::from_millis(100)))
        };
        let ages = std::iter::successors(Some(Duration::ZERO), next).map(|age| age.as_secs_f64());
        ages.take_while(|&age| age < until).collect()
    }

    #[test]
    fn an_hour_costs_under_its_share_however_slow_the_work() {
        let all = [
            Budget::for_looks,
            Budget::for_processes,
            Budget::for_memory,
            Budget::for_gpu_load,
            Budget::for_gpu_energy,
        ];
        for cost in [1, 5, 50].map(Duration::from_millis) {
            let count = all.map(|budget| turns(budget(), cost, 3600.0).len() as u32);
            let share = (cost * count.iter().sum()).as_secs_f64() / 3600.0;
            assert!((0.003..0.004).contains(&share), "{cost:?}: {share}");
        }
    }

    #[test]
    fn a_busy_driver_leaves_the_dozen_samples_that_show_a_leak_after_12_s() {
        let turns = turns(Budget::for_memory(), Duration::from_millis(8), 12.0);
        assert!(turns.iter().filter(|&&age| age > 3.0).count() >= 12);
    }
}
