//! Which namespace, class or function an entry is in. An entry does not point to its parent.

use gimli::{DwTag, UnitOffset};

use super::entries::{Unit, each_entry};

const MAX_NODES: usize = 4 << 20;

/// A unit's entries that have a scope of their own, in their order.
pub struct Nesting(Vec<Node>);

struct Node {
    entry: UnitOffset,
    /// Blocks are passed over.
    parent: Option<UnitOffset>,
}

pub fn is_class(tag: DwTag) -> bool {
    [gimli::DW_TAG_class_type, gimli::DW_TAG_structure_type, gimli::DW_TAG_union_type]
        .contains(&tag)
}

impl Nesting {
    /// Keeps what comes before a fault.
    pub fn parse(unit: &Unit<'_>) -> Self {
        let (mut nodes, mut open) = (Vec::new(), Vec::<(isize, UnitOffset)>::new());
        each_entry(unit, None, |raw, kind, entry, depth| {
            while open.pop_if(|&mut (outer, _)| outer >= depth).is_some() {}
            let others = [gimli::DW_TAG_namespace, gimli::DW_TAG_module, gimli::DW_TAG_subprogram];
            if is_class(kind.tag()) || others.contains(&kind.tag()) {
                nodes.push(Node { entry, parent: open.last().map(|&(_, parent)| parent) });
                open.push((depth, entry));
            }
            raw.skip_attributes(kind.attributes()).ok().filter(|()| nodes.len() < MAX_NODES)
        });
        Self(nodes)
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.0[..])
    }

    pub fn parent(&self, entry: UnitOffset) -> Option<UnitOffset> {
        self.0[self.0.binary_search_by_key(&entry, |node| node.entry).ok()?].parent
    }

    pub fn children(&self, parent: UnitOffset) -> impl Iterator<Item = UnitOffset> {
        let after = &self.0[self.0.partition_point(|node| node.entry <= parent)..];
        let within = after.iter().take_while(move |node| node.parent >= Some(parent));
        within.filter(move |node| node.parent == Some(parent)).map(|node| node.entry)
    }
}
