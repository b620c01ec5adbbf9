//! What both ways of sampling give.

use std::collections::HashMap;

/// How often each chain of kernel addresses was sampled, innermost first. It is empty for a sample
/// in user space.
pub type Chains = HashMap<Vec<u64>, u64>;
