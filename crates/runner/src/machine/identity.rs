//! Whether a machine that scripts have booted runs the kernel that it was given.

use std::path::Path;

use crate::image::Image;

/// Scripts may mix a console into what it prints, so each line says what it is.
pub const PROBE: [&str; 3] = [
    "sh",
    "-c",
    "echo kernel-release: $(uname -r); echo kernel-cmdline: $(cat /proc/cmdline); \
     echo kernel-notes: $(od -An -v -tx1 /sys/kernel/notes); echo kernel-cpu: $(grep -m1 'model name' /proc/cpuinfo)",
];

pub struct Identity {
    /// The same for all commits between two tags.
    release: Option<String>,
    /// In hexadecimal.
    build_id: Option<String>,
}

impl Identity {
    /// None if the file is no kernel that we can read.
    pub fn of(image: &Path) -> Option<Self> {
        let image = Image::at(image)?;
        Some(Self { release: image.release(), build_id: image.build_id() })
    }

    /// Against what [`PROBE`] printed. Returns why that does not tell, or else how it differs.
    pub fn check(
        &self,
        output: &str,
        arguments: &[String],
    ) -> Result<Option<&'static str>, String> {
        let told = |name: &str| {
            let values = output.lines().filter_map(|line| line.trim().strip_prefix(name));
            values.map(str::trim).find(|it| !it.is_empty())
        };
        if let Some((own, running)) = self.release.as_ref().zip(told("kernel-release:"))
            && own != running
        {
            return Err(format!("it runs {running}, and the image is {own}"));
        }
        let words = arguments.iter().flat_map(|it| it.split_whitespace());
        if let Some(line) = told("kernel-cmdline:")
            && let Some(word) = words.into_iter().find(|it| !line.split(' ').any(|own| own == *it))
        {
            return Err(format!("its kernel lacks the argument {word}"));
        }
        match (&self.build_id, told("kernel-notes:")) {
            (None, _) => Ok(Some("no build ID can be read from the image")),
            (_, None) => Ok(Some("the machine does not show /sys/kernel/notes")),
            (Some(id), Some(notes)) if notes.replace(' ', "").contains(id) => Ok(None),
            (Some(id), _) => Err(format!("its kernel is not the one with the build ID {id}")),
        }
    }
}

/// In what [`PROBE`] printed.
pub fn processor_in(output: &str) -> Option<&str> {
    output.lines().find_map(|line| line.trim().strip_prefix("kernel-cpu: model name : "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_build_id_confirms_a_kernel() {
        let own = Identity { release: Some("6.9.0".into()), build_id: Some("0a1b2c".into()) };
        let check = |release: &str, cmdline: &str, notes: &str| {
            let output = format!(
                "login:\r\nkernel-release: {release}\r\nkernel-cmdline: {cmdline}\nkernel-notes: {notes}\n"
            );
            own.check(&output, &["nopti".into()])
        };
        assert_eq!(check("6.9.0", "ro nopti", "00 0a 1b 2c 00"), Ok(None));
        assert!(check("6.9.0", "nopti", "").unwrap().is_some());
        assert!(check("6.9.0", "nopti", "0a 1b 2d").unwrap_err().contains("build ID"));
        assert!(check("6.1.0", "nopti", "").unwrap_err().contains("it runs 6.1.0"));
        assert!(check("6.9.0", "ro", "0a 1b 2c").unwrap_err().contains("nopti"));
    }
}
