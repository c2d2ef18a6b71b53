use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{NAME, NAME_RULE, Scalar, Trimmed, is_default};

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Metadata {
    /// What the definition is known by, wherever its file is. All task kinds share one set of names.
    ///
    /// Example: `orders`
    #[schemars(extend("pattern" = NAME, "patternErrorMessage" = NAME_RULE))]
    pub name: String,

    /// What this is for, in Markdown.
    ///
    /// Example: `Every order has a customer.`
    #[serde(default, skip_serializing_if = "is_default")]
    pub description: Option<Trimmed>,

    /// Who answers for it. Without one, the owner is the author of version 1.
    ///
    /// Example: `finance`
    #[serde(default, skip_serializing_if = "is_default")]
    pub owner: Option<Trimmed>,

    /// Who looks into its findings, if that is not the owner.
    ///
    /// Example: `data-on-call`
    #[serde(default, skip_serializing_if = "is_default")]
    pub assignee: Option<Trimmed>,

    /// Words to select it by, with `--tag`.
    ///
    /// Example: `[billing, daily]`
    #[serde(default, skip_serializing_if = "is_default")]
    pub tags: BTreeSet<String>,

    /// Keys and values of your own. Tallyline keeps them with each version and gives them no meaning.
    ///
    /// Example: `{runbook: "https://wiki.example.com/orders"}`
    #[serde(default, skip_serializing_if = "is_default")]
    pub annotations: BTreeMap<String, Scalar>,
}
