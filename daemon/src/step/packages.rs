//! Which packages a step's commands are about.

use rlctl_config::{Packages, ShellCommand};
use rlctl_engine::Sha;

use super::{StepTask, snapshot};
use crate::Result;
use crate::spec::existing_packages;

impl StepTask {
    /// In a fix loop, the packages that the branch touches, or that the fixes up to `at` do. A prompt
    /// loop takes all, since its check must mean the same in every round.
    pub(super) fn packages(&self, at: &Sha) -> Result<Packages> {
        let spec = &self.context.spec;
        if spec.settings.packages.is_empty() || self.history.prompt_state.is_some() {
            return Ok(spec.settings.all_packages());
        }
        let repo = self.context.repo()?;
        let base = &spec.target.base.commit;
        let mut packages = Packages::new();
        for commit in [&spec.target.start.commit, at].into_iter().filter(|commit| *commit != base) {
            let paths = snapshot::paths(&repo.changes(base, commit, &[])?);
            packages.extend(spec.settings.packages_for(&paths.iter().collect::<Vec<_>>()));
        }
        // A package that the branch deletes has nothing left to check. One that a fix deletes has.
        existing_packages(repo, packages, if at == base { base } else { &spec.target.start.commit })
    }

    pub(super) fn checks(&self, at: &Sha) -> Result<Vec<ShellCommand>> {
        Ok(self.context.spec.settings.checks(&self.packages(at)?))
    }
}
