//! Release tags in the kernel's order, and a head's base among them.

use crate::error::Result;
use crate::git::{Mirror, Named};

/// Orders `v6.9` < `v6.10-rc1` < `v6.10` < `v6.10.1`. None for any other tag.
fn version_of(tag: &str) -> Option<(Vec<u32>, u32)> {
    let (numbers, candidate) = match tag.strip_prefix('v')?.split_once("-rc") {
        Some((numbers, candidate)) => (numbers, candidate.parse().ok()?),
        None => (&tag[1..], u32::MAX),
    };
    let mut numbers: Vec<u32> =
        numbers.split('.').map(|part| part.parse().ok()).collect::<Option<_>>()?;
    if !(2..=4).contains(&numbers.len()) {
        return None;
    }
    numbers.resize(4, 0);
    Some((numbers, candidate))
}

/// The newest release among the head's ancestors. It is never the head itself.
pub async fn base_of<'a>(
    mirror: &Mirror,
    head: &str,
    tags: &'a [Named],
) -> Result<Option<&'a Named>> {
    let mut releases: Vec<&Named> =
        tags.iter().filter(|tag| version_of(&tag.name).is_some()).collect();
    releases.sort_by_cached_key(|tag| std::cmp::Reverse(version_of(&tag.name)));
    for release in releases {
        if mirror.is_ancestor(&release.commit, head).await? {
            return Ok(Some(release));
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn releases_are_in_the_kernels_order_and_other_tags_are_none() {
        let ordered = ["v2.6.39.4", "v6.9", "v6.10-rc2", "v6.10-rc10", "v6.10", "v6.10.1"];
        assert!(ordered.map(|tag| version_of(tag).unwrap()).is_sorted_by(|a, b| a < b));
        assert_eq!(["next-20260101", "v6", "v6.1-rt3", "6.1"].map(version_of), [const { None }; 4]);
    }
}
