//! Values that devices send each other, through the host, in an order that is settled once.

use std::collections::BTreeMap;

use anyhow::Result;
use bytemuck::{cast_slice, cast_slice_mut};

use super::layout::{Home, Place};
use crate::device::multigrid::Cells;
use crate::multigrid::machine::Machine;

/// One device's end of its messages.
pub struct Mailbox {
    pub cells: Cells,
    pub count: usize,
    /// For each other device, the cells that are in its message.
    peers: BTreeMap<Home, Vec<usize>>,
}

/// A mailbox, and the cell of a vector that each of its values stands for.
pub type Shared = (Mailbox, Vec<i32>);

impl Mailbox {
    fn new(machine: &mut Machine, slot: usize, peers: BTreeMap<Home, Vec<usize>>) -> Result<Self> {
        let count = peers.values().map(Vec::len).sum::<usize>();
        let cells = machine.allocate(slot, count.max(1))?;
        Ok(Self {
            cells,
            count,
            peers,
        })
    }
}

/// Gives each slot a mailbox for the `places` that it needs, and one for its cells that others need. Collective.
pub fn connect(
    machine: &mut Machine,
    places: &[Vec<Place>],
) -> Result<(Vec<Mailbox>, Vec<Shared>)> {
    let (mut needed, mut asked, rank) = (vec![], vec![], machine.comm.rank());
    for (slot, places) in places.iter().enumerate() {
        let mut peers = BTreeMap::<Home, Vec<usize>>::new();
        for (number, place) in places.iter().enumerate() {
            peers.entry(place.home).or_default().push(number);
        }
        for (holder, numbers) in &peers {
            let cells = Vec::from_iter(numbers.iter().map(|&number| places[number].cell as i32));
            asked.push((holder.rank, (holder.slot, Home { rank, slot }, cells)));
        }
        needed.push(Mailbox::new(machine, slot, peers)?);
    }
    let asked = machine.comm.all_to_all(asked);
    let shared = |slot: usize| {
        let (mut peers, mut all) = (BTreeMap::new(), vec![]);
        for (_, asker, cells) in asked.iter().filter(|asked| asked.0 == slot) {
            peers.insert(*asker, Vec::from_iter(all.len()..all.len() + cells.len()));
            all.extend(cells);
        }
        Ok((Mailbox::new(machine, slot, peers)?, all))
    };
    Ok((
        needed,
        (0..places.len()).map(shared).collect::<Result<_>>()?,
    ))
}

/// Fills the mailboxes of one kind from those of the other. Collective.
pub fn send(machine: &mut Machine, from: &mut [Mailbox], to: &mut [Mailbox]) -> Result<()> {
    let mut sent = vec![];
    for (slot, own) in from.iter_mut().enumerate().filter(|(_, own)| own.count > 0) {
        let mut values = vec![[0_u8; 4]; own.count];
        (machine.device(slot)).download(&mut own.cells, cast_slice_mut(&mut values))?;
        for (peer, numbers) in &own.peers {
            let bytes = numbers.iter().flat_map(|&number| values[number]);
            sent.push((peer.slot, (peer.rank, bytes.collect())));
        }
    }
    // Two ranks take their messages in the order of the receiver's slots, and then of the sender's.
    sent.sort_by_key(|&(slot, _)| slot);
    let sent = sent.into_iter().map(|(_, message)| message).collect();
    let due = (to.iter().flat_map(|own| &own.peers))
        .map(|(peer, numbers)| (peer.rank, 4 * numbers.len()));
    let mut received = machine.comm.trade(sent, due).into_iter();
    for (slot, own) in to.iter_mut().enumerate().filter(|(_, own)| own.count > 0) {
        let mut values = vec![[0_u8; 4]; own.count];
        for (numbers, bytes) in own.peers.values().zip(&mut received) {
            (numbers.iter().zip(bytes.as_chunks().0))
                .for_each(|(&number, &value)| values[number] = value);
        }
        (machine.device(slot)).upload(&mut own.cells, 0, cast_slice(&values))?;
    }
    Ok(())
}
