//! Whether a listed disk may be overwritten.

use slowhound_agent::wire::Disk;

/// The boot loader's own are not mounted.
const LARGEST_BOOT_PARTITION: u64 = 1 << 30;

/// The error says why not, as the end of a sentence about the disk.
pub fn usable<'a>(id: &str, all: &'a [Disk], listed: &[&String]) -> Result<&'a Disk, String> {
    let disk =
        all.iter().find(|disk| disk.ids.iter().any(|own| own == id)).ok_or("does not exist")?;
    let overlaps =
        |other: &&Disk| other.ids == disk.ids || other.lies_on(disk) || disk.lies_on(other);
    let overlapping = all.iter().filter(overlaps).flat_map(|it| &it.ids);
    let times_listed: usize =
        overlapping.map(|own| listed.iter().filter(|it| **it == own).count()).sum();
    let is_on_busy_disk = all.iter().any(|it| disk.lies_on(it) && it.busy.is_some());
    let is_unique = !disk.identity.is_empty()
        && all.iter().filter(|it| it.identity == disk.identity).count() == 1;
    Err(match &disk.busy {
        Some(how) => format!("is {how}, so it is not formatted"),
        None if !is_unique => {
            "has no serial number of its own, so another kernel could not tell it from the others"
                .into()
        }
        None if times_listed > 1 => "is listed twice, or overlaps another that is listed".into(),
        None if is_on_busy_disk && disk.size <= LARGEST_BOOT_PARTITION => {
            "is a small partition of a disk in use, so the machine may need it to boot".into()
        }
        None => return Ok(disk),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_boot_loaders_partition_and_an_overlap_are_refused() {
        let disk = |id: &str, identity: &str, size: u64, busy: Option<&str>| Disk {
            ids: vec![id.into()],
            identity: identity.into(),
            size,
            is_rotational: false,
            busy: busy.map(Into::into),
        };
        let all = [
            disk("system", "S 1 +9000", 9 << 30, Some("mounted on /")),
            disk("grub", "S 1 34+2", 1 << 20, None),
            disk("spare", "S 1 99+4000", 4 << 30, None),
            disk("other", "T +9000", 9 << 30, None),
            disk("small", "T 34+2", 1 << 20, None),
        ];
        let why_not = |listed: &[&str]| {
            let listed: Vec<String> = listed.iter().map(|it| it.to_string()).collect();
            usable(&listed[0], &all, &listed.iter().collect::<Vec<_>>()).err().unwrap_or_default()
        };
        assert_eq!([why_not(&["spare", "other"]), why_not(&["small"])], ["", ""]);
        assert!(why_not(&["grub"]).contains("to boot"));
        for listed in [["other", "small"], ["small", "other"], ["spare", "spare"]] {
            assert!(why_not(&listed).contains("overlaps"), "{listed:?}");
        }
    }
}
