//! Whether a kernel's crashes are chance, or put a case or the whole kernel beyond measuring.

use slowhound_model::request::{Failure, Kernel, Task, Work};

/// One crash could be chance; two show that a probe cannot be measured.
pub const CRASHES: usize = 2;

/// A comparison has more at stake than a probe.
pub const CRASHES_IN_PAIRS: usize = 3;

/// The boots of one kernel, in any of its layouts.
pub struct Crashes<'a> {
    failures: Vec<Failure>,
    /// The cases of each boot that it survived.
    survived: Vec<&'a [String]>,
    enough: usize,
}

impl<'a> Crashes<'a> {
    pub fn of(kernel: &Kernel, tasks: impl Iterator<Item = &'a Task>, enough: usize) -> Self {
        let mut crashes = Self { failures: Vec::new(), survived: Vec::new(), enough };
        for task in tasks {
            let Work::Boot { cases, .. } = &task.work else { continue };
            for boot in task.boots.iter().filter(|boot| boot.kernel.has_code_of(kernel)) {
                match boot.crash() {
                    Some(failure) => {
                        crashes.failures.push(Failure { kernel: kernel.clone(), ..failure })
                    }
                    None => crashes.survived.push(cases),
                }
            }
        }
        crashes
    }

    /// If it mostly crashes in this case, or with None before any case begins.
    pub fn lasting_in(&self, case: Option<&str>) -> Option<&Failure> {
        let mut own = self.failures.iter().filter(|it| it.case.as_deref() == case);
        let has_run =
            |cases: &&&[String]| case.is_none_or(|case| cases.iter().any(|it| it == case));
        let (crashes, survivals) =
            (own.clone().count(), self.survived.iter().filter(has_run).count());
        own.next().filter(|_| crashes >= self.enough && crashes > survivals)
    }

    /// Each that lasts, or else the first: a kernel that mostly boots has crashed all the same.
    pub fn to_list(&self) -> Vec<Failure> {
        let is_listed = |it: &&Failure| {
            self.lasting_in(it.case.as_deref()).is_some_and(|first| std::ptr::eq(first, *it))
        };
        let lasting: Vec<Failure> = self.failures.iter().filter(is_listed).cloned().collect();
        if lasting.is_empty() { Vec::from_iter(self.failures.first().cloned()) } else { lasting }
    }
}
