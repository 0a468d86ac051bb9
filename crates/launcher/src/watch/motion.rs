//! Tells a thread that moves from one that does not. Ranks in a deadlock spin, so their use of the
//! processor says nothing. A thread has moved when it is seen in a state that is new.

use std::collections::HashMap;
use std::time::Instant;

use crate::stack::Look;

const MOST_STATES: usize = 4096;
/// The fewest looks in a stretch with tripwires, however rarely a busy host allows one.
const LEAST_LOOKS: u32 = 8;

/// A polling loop is mostly in its call, while one that computes only reads a clock or tests a request
/// now and then. So a look inside a call adds 1 to a lead, one outside takes 1, and a loop polls while
/// any lead is left. With this cap, one that goes on to compute is seen to move within so many looks.
const MOST_LEAD: u32 = 32;

#[derive(Default)]
pub(super) struct States {
    /// For each fingerprint, by how many the looks inside a call lead.
    seen: HashMap<u64, u32>,
}

impl States {
    pub fn is_new(&mut self, look: &Look) -> bool {
        self.note(look.call.is_some(), look.lasting, look.fleeting)
    }

    fn note(&mut self, waits: bool, lasting: u64, fleeting: u64) -> bool {
        if self.seen.len() > MOST_STATES {
            self.seen.clear();
        }
        let before = self.seen.get(&lasting).copied();
        // Between two calls of a polling loop, the other registers hold what the call left there.
        let lead = before.unwrap_or(0);
        let polls = waits || lead > 0;
        let lead = match waits {
            true => MOST_LEAD.min(lead + 1),
            false => lead.saturating_sub(1),
        };
        self.seen.insert(lasting, lead);
        let computes = !polls && self.seen.insert(fleeting, 0).is_none();
        before.is_none() || computes
    }
}

/// How long a rank has been seen not to move.
///
/// Tripwires are set in every other stretch of half the job's patience, since they keep a debugger
/// out. Until one such stretch is over, the rank does not count as still for the whole patience.
pub(super) struct Stillness {
    patience: f64,
    moved: Instant,
    seconds: f64,
    /// The stretches that are over, and when the present one had its first look.
    stretches: u32,
    stretch_began: f64,
    looks: u32,
}

impl Stillness {
    pub fn new(patience: f64, moved: Instant) -> Stillness {
        Stillness {
            patience,
            moved,
            seconds: 0.0,
            stretches: 0,
            stretch_began: 0.0,
            looks: 0,
        }
    }

    pub fn wants_tripwires(&self) -> bool {
        self.stretches % 2 == 1
    }

    pub fn note_look(&mut self, at: Instant) {
        self.seconds = at.saturating_duration_since(self.moved).as_secs_f64();
        if self.looks == 0 && self.stretches > 0 {
            self.stretch_began = self.seconds;
        }
        self.looks += 1;
        let has_looked = self.looks >= LEAST_LOOKS || !self.wants_tripwires();
        if has_looked && self.seconds - self.stretch_began >= self.patience / 2.0 {
            (self.stretches, self.looks) = (self.stretches + 1, 0);
        }
    }

    pub fn seconds(&self) -> f64 {
        match self.stretches {
            ..2 => self.seconds.min(0.99 * self.patience),
            _ => self.seconds,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rare_looks_put_off_a_verdict_until_tripwires_have_had_their_time() {
        let verdict_at = |pause: u64| {
            let start = Instant::now();
            let mut stillness = Stillness::new(100.0, start);
            (1..).map(|look| look * pause).find(|&seconds| {
                stillness.note_look(start + std::time::Duration::from_secs(seconds));
                stillness.seconds() >= 100.0
            })
        };
        assert_eq!([1, 200].map(verdict_at), [Some(101), Some(1800)]);
    }

    #[test]
    fn new_registers_are_motion_except_between_the_calls_of_a_polling_loop() {
        let mut states = States::default();
        let computing = [10, 11, 11].map(|registers| states.note(false, 1, registers));
        assert_eq!(computing, [true, true, false]);
        let polling = [(true, 20), (true, 21), (false, 22)];
        let polling = polling.map(|(waits, registers)| states.note(waits, 2, registers));
        assert_eq!(polling, [true, false, false]);
    }

    #[test]
    fn a_loop_polls_only_if_it_is_mostly_in_its_call() {
        let longest_stillness_and_moves = |share: f64| {
            let (mut states, mut random) = (States::default(), fastrand::Rng::with_seed(1));
            let looks = (2..3000).map(|look| states.note(random.f64() < share, 1, look));
            let settled = Vec::from_iter(looks.skip(100));
            let longest = settled.split(|&moved| moved).map(<[bool]>::len).max();
            (longest, settled.contains(&true))
        };
        assert!(longest_stillness_and_moves(0.05).0 < Some(16));
        assert!(longest_stillness_and_moves(0.2).0 < Some(64));
        assert!(!longest_stillness_and_moves(0.7).1);
    }
}
