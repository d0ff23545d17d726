//! The files that a profile runs through.

use super::measure::Total;
use super::tables::Profile;
use crate::model::Image;

/// How much of a profile is in one image, and how much of that has names.
pub struct ImageUse<'a> {
    pub image: &'a Image,
    /// The samples with a frame in the image.
    pub total: Total,
    /// Its frames in all samples, and those of them without a name.
    pub frames: u64,
    pub unnamed_frames: u64,
}

impl Profile {
    /// The images that stacks run through, the most used first.
    pub fn image_uses(&self) -> Vec<ImageUse<'_>> {
        let unused =
            |image| ImageUse { image, total: Total::default(), frames: 0, unnamed_frames: 0 };
        let mut uses: Vec<_> = self.images.iter().map(unused).collect();
        for (node, total) in self.stacks.nodes().zip(self.stack_totals().iter()) {
            let location = &self.locations[node.key as usize];
            if let Some(image) = location.image {
                uses[image as usize].frames += total.samples;
                uses[image as usize].unnamed_frames +=
                    if location.named { 0 } else { total.samples };
            }
        }
        for row in self.rank(|location, _| location.image) {
            uses[row.key as usize].total = row.total;
        }
        uses.retain(|it| it.frames > 0);
        uses.sort_by_key(|it| std::cmp::Reverse(it.total.samples));
        uses
    }

    /// For each image, an address beyond all of its frames.
    pub fn image_limits(&self) -> Vec<u64> {
        let mut limits = vec![0; self.images.len()];
        for location in &self.locations {
            if let Some(limit) = location.image.map(|image| &mut limits[image as usize]) {
                *limit = location.address.saturating_add(1).max(*limit);
            }
        }
        limits
    }
}
