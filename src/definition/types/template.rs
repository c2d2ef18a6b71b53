use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::{Metadata, VARIABLE_NAME, VARIABLE_RULE, is_default};
use crate::definition::{Family, Kind};

#[derive(Debug, Clone)]
pub struct Template {
    pub metadata: Metadata,
    pub spec: TemplateSpec,
}

/// A part of a task's spec that many tasks share.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct TemplateSpec {
    /// The kind of task that can use it.
    ///
    /// Example: `TableCheck`
    #[schemars(extend("enum" = Kind::ALL.into_iter().filter(|kind| kind.family() == Family::Task).collect::<Vec<_>>()))]
    pub kind: Kind,

    /// Parameters with their defaults. One that is left empty must be set by each task.
    ///
    /// Example: `{key: id}`
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("propertyNames" = {"pattern": VARIABLE_NAME, "patternErrorMessage": VARIABLE_RULE}))]
    pub parameters: BTreeMap<String, Json>,

    /// The keys that the template controls. `${param.NAME}` may stand for any whole value.
    ///
    /// Example: `{checks: [{type: NOT_NULL, column: "${param.key}"}]}`
    pub properties: BTreeMap<String, Json>,
}

impl TemplateSpec {
    pub(in crate::definition) fn normalized(mut self) -> Self {
        self.parameters.values_mut().chain(self.properties.values_mut()).for_each(Json::sort_all_objects);
        self
    }
}
