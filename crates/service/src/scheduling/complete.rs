//! Gives a draft its kernels, and refuses early what could not be answered.

use std::fs;
use std::path::Path;

use slowhound_model::digest;
use slowhound_model::error::{Context, Error, Result};
use slowhound_model::request::{BuildFacts, Kernel, Origin, Profiling, Question, Request};
use slowhound_runner::image::Image;
use slowhound_runner::package;
use tracing::info;

use super::draft::{Draft, DraftOptions, Drafter, require_alike};
use crate::artifacts::kernels_of;

impl Drafter<'_> {
    /// From an image, a package, or the directory that a package was unpacked in.
    pub async fn keep_kernel(&self, path: &Path, draft: &Draft) -> Result<Kernel> {
        if path.is_dir() {
            return self.keep_image(&package::image_in(path, path)?, path, draft);
        } else if !package::is_package(path) {
            return self.keep_image(path, path, draft);
        }
        info!("unpacking {}", path.display());
        let scratch = self.artifacts.scratch()?;
        self.keep_image(&package::unpack(path, scratch.path()).await?, path, draft)
    }

    fn keep_image(&self, path: &Path, origin: &Path, draft: &Draft) -> Result<Kernel> {
        let (release, bytes) = if draft.machines.iter().any(|it| it.boots_the_agent()) {
            let image = Image::read(path, origin)?;
            draft.machines.iter().try_for_each(|it| self.lab.require_fit(it, &image, origin))?;
            (image.release(), image.bytes)
        } else {
            // Scripts get the file as it is, and it need not be a kernel that we can read.
            (Image::at(path).and_then(|it| it.release()), fs::read(path).or_input_at("read", path)?)
        };
        let drivers = draft.machines.iter().flat_map(|it| it.drivers());
        let modules: Vec<String> = draft.modules.iter().chain(drivers).cloned().collect();
        let digest = self.lab.keep_image(path, &bytes, &modules)?;
        Ok(match release {
            Some(release) => Kernel::Prebuilt { digest, release },
            None => Kernel::Image(digest),
        })
    }

    pub async fn complete(
        &self,
        draft: &Draft,
        question: Question,
        origin: Option<Origin>,
    ) -> Result<Request> {
        let kernels = kernels_of(&question);
        if kernels != [&Kernel::Running] {
            draft.require_booting()?;
        } else if !draft.is_local() {
            let error =
                Error::input(format!("the machine {} needs a kernel to boot", draft.facts.name));
            return Err(error.hint("give a revision or an image, or use --machine local"));
        }
        let build = match &draft.command {
            Some(command) => command.build.as_ref().map(|line| BuildFacts {
                digest: digest::of_value(line),
                config: "the --build command".to_owned(),
                compiler: None,
                layouts: false,
            }),
            None if kernels.iter().all(|kernel| kernel.commit().is_none()) => None,
            None => self.build_for(draft, origin.as_ref()).await?,
        };
        let has_agent =
            draft.command.is_none() && draft.machines.iter().all(|it| it.boots_the_agent());
        let has_plugin = draft.facts.has_plugin;
        let profiling = match (draft.profiling, &question) {
            (Some(Profiling::Perf | Profiling::Ticks | Profiling::Exact), _) if !has_agent => {
                return Err(Error::input("only a `qemu` or an `ssh` machine can be profiled"));
            }
            (Some(Profiling::Exact), _) if !has_plugin => Profiling::Perf,
            (None, Question::Measure { .. }) if origin.is_none() => Profiling::Off,
            (None, _) if has_plugin => Profiling::Exact,
            (None, Question::Bisect { .. }) if has_agent => Profiling::Perf,
            (asked, _) => asked.unwrap_or(Profiling::Off),
        };
        let mut request = Request {
            question,
            cases: draft.cases.clone(),
            case_facts: draft.case_facts.clone(),
            left_out: draft.left_out.clone(),
            variant: draft.variant.clone(),
            profiling,
            metric: draft.metric.clone(),
            machine: draft.facts.clone(),
            alike: draft.alike.clone(),
            builders: if draft.command.is_some() { 1 } else { self.lab.settings.builders },
            builds_ahead: draft.command.is_none()
                && (draft.facts.counted || !draft.machines.iter().any(|it| it.is_on_host())),
            known: Vec::new(),
            build,
            command: draft.command.clone(),
            limits: draft.limits,
            origin,
            submission: None,
            scouts_for: None,
            may_be_broken: false,
            is_private: false,
            leads: Vec::new(),
            hints: Vec::new(),
            measured: Vec::new(),
            tip: None,
        };
        if request.alert().is_some() {
            let earlier = self.store.recent_values(&request).await?;
            if let Question::Bisect { alert: Some(alert), .. } = &mut request.question {
                alert.earlier = earlier;
            }
        }
        Ok(request)
    }

    /// The bisection `own` for a counted machine, in those of its cases that this can run.
    pub async fn scouting(&self, own: &Request, options: DraftOptions<'_>) -> Result<Request> {
        let cases: Vec<String> = own.cases.iter().map(|case| case.name.clone()).collect();
        let max_runtime = Some(self.lab.settings.screening.runtime);

        let draft = self
            .draft(DraftOptions { cases: &cases, max_runtime, profiling: None, ..options })
            .await?;
        let mut question = own.question.clone();
        // A counted clock gives the change another size.
        if let Question::Bisect { alert, .. } = &mut question {
            *alert = None;
        }
        let request = self.complete(&draft, question, own.origin.clone()).await?;
        let profiling = if request.machine.has_plugin { Profiling::Exact } else { Profiling::Off };
        Ok(Request { scouts_for: Some(own.machine.name.clone()), profiling, ..request })
    }

    async fn build_for(
        &self,
        draft: &Draft,
        origin: Option<&Origin>,
    ) -> Result<Option<BuildFacts>> {
        let (tree, mut build) = (origin.map(|origin| origin.tree.as_str()), None);
        let varied = draft.variant.iter().map(|it| &it.machine);
        let all_facts = [&draft.facts].into_iter().chain(&draft.alike).chain(varied);
        for (machine, facts) in draft.machines.iter().zip(all_facts) {
            let own = self.inventory.build_facts(tree, machine).await?;
            let is_same = *build.get_or_insert_with(|| own.clone()) == own;
            require_alike(&draft.facts, facts, is_same, "have different build settings")?;
        }
        Ok(build)
    }
}
