//! Reductions, broadcasts and gathers.

use std::collections::VecDeque;

use gridloom_formats::folder::Sums;
use mpi::collective::SystemOperation;
use mpi::datatype::PartitionMut;
use mpi::traits::{Communicator, CommunicatorCollectives, Root};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::messages::MOST_VALUES;
use super::{Comm, Requests, decode, encode};

/// Below those of messages.rs.
const TRADE_TAG: i32 = 32763;

impl Comm {
    pub(crate) fn all_sum(&self, values: &mut [f64]) {
        self.all_reduce(values, SystemOperation::sum());
    }

    pub(crate) fn all_max(&self, values: &mut [f64]) {
        self.all_reduce(values, SystemOperation::max());
    }

    fn all_reduce(&self, values: &mut [f64], operation: SystemOperation) {
        if let Some(mpi) = self.several().filter(|_| !values.is_empty()) {
            let own = values.to_vec();
            mpi.all_reduce_into(&own[..], values, operation);
        }
    }

    /// The sums of a file, from those of each rank's parts of it.
    pub(crate) fn all_xor(&self, sums: Sums) -> Sums {
        let own = [
            sums.crc32.into(),
            sums.xxh3 as u64,
            (sums.xxh3 >> 64) as u64,
        ];
        let mut all = own;
        if let Some(mpi) = self.several() {
            mpi.all_reduce_into(&own[..], &mut all[..], SystemOperation::bitwise_xor());
        }
        Sums {
            crc32: all[0] as u32,
            xxh3: u128::from(all[1]) | u128::from(all[2]) << 64,
        }
    }

    /// Sends each buffer to its rank, and gives one of each length that is `due` from a rank. Those
    /// between two ranks keep their order, and a rank may name itself.
    pub(crate) fn trade(
        &self,
        sent: Vec<(usize, Vec<u8>)>,
        due: impl Iterator<Item = (usize, usize)>,
    ) -> Vec<Vec<u8>> {
        let (mut own, sent): (VecDeque<_>, _) =
            sent.into_iter().partition(|(rank, _)| *rank == self.rank());
        let (mut requests, mut received) = (Requests::new(self), Vec::new());
        for (rank, length) in due {
            if rank == self.rank() {
                received.push(own.pop_front().expect("a rank sends what it expects").1);
                continue;
            }
            let bytes = received.push_mut(vec![0; length]);
            // SAFETY: the bytes stay where they are, and unread, until the wait below.
            unsafe { requests.receive(bytes.as_mut_ptr(), length, rank, TRADE_TAG) };
        }
        for (rank, bytes) in &sent {
            // SAFETY: `sent` outlives that wait.
            unsafe { requests.send(bytes.as_ptr(), bytes.len(), *rank, TRADE_TAG) };
        }
        requests.wait();
        received
    }

    /// Sends each value to its rank, and gives those that have come. A rank's own are not copied.
    pub(crate) fn all_to_all<T: Serialize + DeserializeOwned>(
        &self,
        sent: Vec<(usize, T)>,
    ) -> Vec<T> {
        let mut by_rank = Vec::from_iter((0..self.size()).map(|_| vec![]));
        (sent.into_iter()).for_each(|(rank, value)| by_rank[rank].push(value));
        let mut all = std::mem::take(&mut by_rank[self.rank()]);
        let Some(mpi) = self.several() else {
            return all;
        };
        let (mut lengths, mut sent) = (vec![0; self.size()], vec![]);
        for (rank, values) in by_rank
            .into_iter()
            .enumerate()
            .filter(|(_, own)| !own.is_empty())
        {
            // These hold large arrays of numbers, which as JSON would be slow.
            let bytes = postcard::to_stdvec(&values).expect("plain data has a form");
            lengths[rank] = bytes.len();
            sent.push((rank, bytes));
        }
        let mut due = vec![0_usize; self.size()];
        mpi.all_to_all_into(&lengths[..], &mut due[..]);
        for bytes in self.trade(
            sent,
            due.into_iter()
                .enumerate()
                .filter(|&(_, length)| length > 0),
        ) {
            all.extend(
                postcard::from_bytes::<Vec<T>>(&bytes).expect("all ranks run the same code"),
            );
        }
        all
    }

    /// Values must be below 2^63, since some MPIs compare unsigned numbers as signed ones.
    pub(crate) fn all_min(&self, value: u64) -> u64 {
        let mut least = value as i64;
        if let Some(mpi) = self.several() {
            mpi.all_reduce_into(&(value as i64), &mut least, SystemOperation::min());
        }
        least as u64
    }

    pub(crate) fn any(&self, flag: bool) -> bool {
        self.all_min((!flag).into()) == 0
    }

    /// The value of the lowest rank that has one.
    pub fn broadcast_first<T: Serialize + DeserializeOwned>(&self, value: Option<T>) -> Option<T> {
        let Some(mpi) = self.several() else {
            return value;
        };
        let own = value.as_ref().map_or(self.size(), |_| self.rank());
        let first = self.all_min(own as u64) as usize;
        if first == self.size() {
            return None;
        }
        let mut bytes = encode(&value);
        let (root, mut length) = (mpi.process_at_rank(first as i32), bytes.len());
        root.broadcast_into(&mut length);
        bytes.resize(length, 0);
        root.broadcast_into(&mut bytes[..]);
        decode(&bytes)
    }

    /// Gives every rank the root's array, of any length.
    pub fn broadcast_array(&self, array: &mut Vec<f32>) {
        let Some(mpi) = self.several() else { return };
        let (root, mut length) = (mpi.process_at_rank(0), array.len());
        root.broadcast_into(&mut length);
        array.resize(length, 0.0);
        for part in array.chunks_mut(MOST_VALUES) {
            root.broadcast_into(part);
        }
    }

    /// Every rank's value, in order.
    pub fn all_gather<T: Serialize + DeserializeOwned>(&self, value: T) -> Vec<T> {
        let Some(mpi) = self.several() else {
            return vec![value];
        };
        let bytes = encode(&value);
        let mut counts = vec![0; self.size()];
        mpi.all_gather_into(&(bytes.len() as i32), &mut counts[..]);
        let (starts, total) = starts(&counts);
        let mut all = vec![0u8; total];
        mpi.all_gather_varcount_into(
            &bytes[..],
            &mut PartitionMut::new(&mut all[..], &counts[..], &starts[..]),
        );
        starts
            .iter()
            .zip(&counts)
            .map(|(&start, &count)| decode(&all[start as usize..][..count as usize]))
            .collect()
    }

    /// Every rank's values end to end on the root, and nothing elsewhere.
    pub(crate) fn gather(&self, values: Vec<f64>) -> Vec<f64> {
        let Some(mpi) = self.several() else {
            return values;
        };
        let (root, count) = (mpi.process_at_rank(0), values.len() as i32);
        if !self.is_root() {
            root.gather_into(&count);
            root.gather_varcount_into(&values[..]);
            return vec![];
        }
        let mut counts = vec![0; self.size()];
        root.gather_into_root(&count, &mut counts[..]);
        let (starts, total) = starts(&counts);
        let mut all = vec![0.0; total];
        root.gather_varcount_into_root(
            &values[..],
            &mut PartitionMut::new(&mut all[..], &counts[..], &starts[..]),
        );
        all
    }
}

/// Where each rank's part starts, and their total length.
fn starts(counts: &[i32]) -> (Vec<i32>, usize) {
    let mut total = 0;
    let starts = counts.iter().map(|count| {
        total += count;
        total - count
    });
    (starts.collect(), total as usize)
}
