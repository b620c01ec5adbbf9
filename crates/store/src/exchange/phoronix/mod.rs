//! The Phoronix Test Suite's `composite.xml`.

pub mod read;
mod write;

pub use read::read;
pub use write::write;

/// The elements that, with the unit, tell one result from another.
const IDENTITY: [&str; 5] = ["Identifier", "Title", "AppVersion", "Arguments", "Description"];

/// Keys of an entry's JSON, for a mean whose runs are not known. Phoronix has no place for these.
const STANDARD_ERROR: &str = "slowhound-se";
const RUN_COUNT: &str = "slowhound-n";

/// The facts that Phoronix lists in `Hardware` and in `Software`. Others go into the JSON.
const HARDWARE: [&str; 9] = [
    "Processor",
    "Motherboard",
    "Chipset",
    "Memory",
    "Disk",
    "Graphics",
    "Audio",
    "Monitor",
    "Network",
];
const SOFTWARE: [&str; 12] = [
    "OS",
    "Kernel",
    "Desktop",
    "Display Server",
    "Display Driver",
    "OpenGL",
    "OpenCL",
    "Vulkan",
    "Compiler",
    "File-System",
    "Screen Resolution",
    "System Layer",
];

/// Starts the name of each fact that Phoronix joins into `security`.
const MITIGATION: &str = "mitigation.";
