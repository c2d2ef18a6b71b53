use std::borrow::Cow;
use std::collections::BTreeSet;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize};

use super::{Metadata, Parsed, Task, is_default};
use crate::definition::schema::{Variant, by_type};
use crate::value::Duration;

/// Nothing in it can end a mail header or an SMTP command.
const ADDRESS: &str = "^[A-Za-z0-9._%+='-]{1,64}@[A-Za-z0-9.-]{1,253}$";
const ADDRESS_RULE: &str = "write one bare address, such as `data@example.com`";
const ONE_DAY: Parsed<Duration> = Parsed(Duration::seconds(86_400));

#[derive(Debug, Clone)]
pub struct Notifier {
    pub metadata: Metadata,
    pub spec: NotifierSpec,
}

/// Where messages about tasks are sent.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = keys_by_channel)]
pub struct NotifierSpec {
    /// How messages travel.
    ///
    /// Example: `slack`
    #[serde(rename = "type")]
    pub channel: Channel,

    /// The receiver. For Slack and webhooks it must be a secret, and for email its password must.
    ///
    /// Example: `${secret.SLACK_URL}`
    pub url: String,

    /// The key with which each request is signed. It must be a secret.
    ///
    /// Example: `${secret.HOOK_KEY}`
    #[serde(default, skip_serializing_if = "is_default")]
    pub signing_secret: Option<String>,

    /// The sender's address.
    ///
    /// Example: `tallyline@example.com`
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("pattern" = ADDRESS, "patternErrorMessage" = ADDRESS_RULE))]
    pub from: Option<String>,

    /// One address, or a list of them.
    ///
    /// Example: `[data@example.com]`
    #[serde(default, skip_serializing_if = "is_default")]
    pub to: Recipients,

    /// Whether messages hold data values and engines' error text.
    ///
    /// Example: `true`. Default: `false`
    #[serde(default, skip_serializing_if = "is_default")]
    pub include_values: bool,

    /// Also serves the tasks that have one of these owners or tags, with no handler in them.
    ///
    /// Example: `{owners: [finance], tags: [billing]}`
    #[serde(default, rename = "match", skip_serializing_if = "is_default")]
    pub audience: Option<Audience>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Channel {
    /// A Slack incoming webhook.
    Slack,
    /// A POST of JSON.
    Webhook,
    /// Plain text over SMTP.
    Email,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Recipients(pub BTreeSet<String>);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(title = "`match`")]
pub struct Audience {
    /// Tasks with one of these owners are served.
    ///
    /// Example: `[finance]`
    #[serde(default, skip_serializing_if = "is_default")]
    pub owners: BTreeSet<String>,

    /// Tasks with one of these tags are served.
    ///
    /// Example: `[billing]`
    #[serde(default, skip_serializing_if = "is_default")]
    pub tags: BTreeSet<String>,

    #[serde(flatten)]
    pub policy: Policy,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(title = "`params`")]
pub struct NotifyParams {
    /// The Notifier's name.
    ///
    /// Example: `data-team`
    pub notify_config_id: String,

    #[serde(flatten)]
    pub policy: Policy,
}

/// What is sent besides a new finding or fault.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Policy {
    /// Whether every passing run is sent.
    ///
    /// Example: `true`. Default: `false`
    #[serde(default, skip_serializing_if = "is_default")]
    pub notify_on_success: bool,

    /// Whether the first passing run after a message about a failure is sent.
    ///
    /// Example: `true`. Default: `false`
    #[serde(default, skip_serializing_if = "is_default")]
    pub notify_on_recovery: bool,

    /// How often a failure is sent again while it lasts unacknowledged.
    ///
    /// Example: `4h`. Default: `24h`
    #[serde(default = "one_day", skip_serializing_if = "is_one_day")]
    pub repeat_every: Parsed<Duration>,
}

fn one_day() -> Parsed<Duration> {
    ONE_DAY
}

fn is_one_day(length: &Parsed<Duration>) -> bool {
    *length == ONE_DAY
}

fn keys_by_channel(schema: &mut Schema) {
    let variants = [
        Variant::new("slack", &[], &[]),
        Variant::new("webhook", &[], &["signingSecret"]),
        Variant::new("email", &["from", "to"], &[]),
    ];
    by_type(schema, "a Notifier", None, variants);
}

impl Notifier {
    pub fn name(&self) -> &str {
        &self.metadata.name
    }

    /// How it serves a task, if it does. The task's own handler comes before `match`.
    pub fn policy_for<'a>(&'a self, task: &'a Task, owner: &str) -> Option<&'a Policy> {
        let mut handlers = task.settings.handlers.iter().filter_map(|handler| handler.params.as_ref());
        let own = handlers.find(|params| params.notify_config_id == self.name()).map(|params| &params.policy);
        let takes = |it: &&Audience| it.owners.contains(owner) || !it.tags.is_disjoint(&task.metadata.tags);
        own.or_else(|| self.spec.audience.as_ref().filter(takes).map(|audience| &audience.policy))
    }
}

impl<'de> Deserialize<'de> for Recipients {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged)]
        enum Written {
            One(String),
            Many(BTreeSet<String>),
        }
        Ok(Self(match Written::deserialize(deserializer)? {
            Written::One(address) => [address].into(),
            Written::Many(addresses) => addresses,
        }))
    }
}

impl JsonSchema for Recipients {
    fn schema_name() -> Cow<'static, str> {
        "Recipients".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "type": ["string", "array"],
            "pattern": ADDRESS,
            "patternErrorMessage": ADDRESS_RULE,
            "items": {"type": "string", "pattern": ADDRESS, "patternErrorMessage": ADDRESS_RULE},
            "minItems": 1,
        })
    }
}
