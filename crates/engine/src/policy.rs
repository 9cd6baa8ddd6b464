//! A project's settings for which findings block a change.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::text::string_enum;
use crate::{Category, Severity};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Policy {
    pub block_on: Threshold,
    /// Replaces `block_on` for a category. Naming `style`, `docs` or `tests` lets it block.
    pub category_block_on: BTreeMap<Category, Threshold>,
    /// Once this many rounds have reviewed a line, a new finding on it must be high or critical to
    /// block.
    pub strict_after: u32,
    pub maturity: Maturity,
    /// Fix minor defects from spare budget. Off for a loop that was stored without this setting.
    #[serde(default)]
    pub fix_minor: bool,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            block_on: Threshold::Medium,
            category_block_on: BTreeMap::new(),
            strict_after: 2,
            maturity: Maturity::Production,
            fix_minor: true,
        }
    }
}

impl Policy {
    /// The default for `rlctl review` and the Stop gate, where no triage weeds out findings.
    pub fn for_one_shot_review() -> Self {
        Self { block_on: Threshold::High, ..Self::default() }
    }

    pub fn threshold(&self, category: Category) -> Threshold {
        self.category_block_on.get(&category).copied().unwrap_or(self.block_on)
    }

    /// Whether the policy sets a threshold for this category in particular.
    pub(crate) fn names(&self, category: Category) -> bool {
        self.category_block_on.contains_key(&category)
    }

    /// Whether a finding that is below the threshold is worth spare budget.
    pub(crate) fn is_minor_defect(&self, category: Category, severity: Severity) -> bool {
        self.fix_minor
            && matches!(category, Category::Correctness | Category::Security)
            && severity >= Severity::Low
    }
}

string_enum! {
    /// The lowest severity that blocks.
    pub enum Threshold { Info, Low, Medium, High, Critical, Never }
}

impl Threshold {
    pub fn is_met_by(self, severity: Severity) -> bool {
        let lowest = match self {
            Self::Info => Severity::Info,
            Self::Low => Severity::Low,
            Self::Medium => Severity::Medium,
            Self::High => Severity::High,
            Self::Critical => Severity::Critical,
            Self::Never => return false,
        };
        severity >= lowest
    }
}

string_enum! {
    /// How finished the code is meant to be. In a prototype, `hardening` findings never block.
    pub enum Maturity { Prototype, Production }
}
