//! What the samples of a capture cost.

use super::capture::Capture;

impl Capture {
    /// The time that the BPF programs have taken from the targets for samples.
    pub fn busy_ns(&self) -> u64 {
        self.rings.busy_ns() + self.rings.wait_busy_ns()[0]
    }

    /// From now on, measures our own CPU time for each sample.
    pub fn measure_costs(&mut self) {
        self.costs_ns = Some(vec![0; self.triggers.len()]);
    }

    /// What it has cost to copy and unwind the stacks of `timer`.
    pub fn timer_cost_ns(&self, timer: usize) -> u64 {
        self.rings.busy_ns() + self.costs_ns.as_ref().map_or(0, |costs_ns| costs_ns[timer])
    }

    /// What it has cost to find, copy and unwind those of all triggers but `timer`.
    pub fn wait_cost_ns(&self, timer: Option<usize>) -> u64 {
        let costs_ns = self.costs_ns.iter().flatten().enumerate();
        let own_ns: u64 = costs_ns.filter(|&(at, _)| Some(at) != timer).map(|(_, ns)| ns).sum();
        let copying_ns: u64 = self.rings.wait_busy_ns().iter().sum();
        let search_ns: u64 = self.triggers.iter().map(|trigger| trigger.search_cost_ns()).sum();
        search_ns + copying_ns + own_ns
    }
}
