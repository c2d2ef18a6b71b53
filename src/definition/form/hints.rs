//! What the schema doesn't say: which keys come first, and how they are shown. A key without a hint is an optional line.

use std::sync::LazyLock;

use super::{Field, Input, Step};
use crate::definition::{Kind, Settings};

/// The keys that decide which others there are.
const BRANCHES: [&str; 3] = ["template", "with", "type"];
/// The optional keys that most people will want.
const MAIN: &str =
    "resourceId compareType minValue maxValue checks extraChecks compareAll schedule status description owner";
pub const WITH_A_TEMPLATE: [&str; 2] = ["with", "extraChecks"];
pub const LEFT_TO_THE_EDITOR: &str = "environments";
/// White space at either end of these means something.
pub const UNTRIMMED: [&str; 4] = ["pattern", "column", "left", "right"];

/// Keys that rule each other out, as a choice of their own that is not written to the file.
pub struct Ways {
    pub key: &'static str,
    pub help: &'static str,
    pub all: &'static [Way],
}

pub struct Way {
    pub name: &'static str,
    pub help: &'static str,
    /// The last one tells this way from the others.
    pub required: &'static [&'static str],
    pub optional: &'static [&'static str],
}

const fn way(name: &'static str, help: &'static str, required: &'static [&'static str]) -> Way {
    Way { name, help, required, optional: &[] }
}

const QUERY: Way = way("query", "What one read-only query returns.", &["resourceId", "sql"]);
const MODES: Ways = Ways {
    key: "mode",
    help: "What the Checklist compares.",
    all: &[
        Way { optional: &["checks"], ..way("lists", "Two lists, row by row.", &["lists"]) },
        way("values", "Single values, such as two totals.", &["checks"]),
    ],
};
const LISTS: Ways = Ways {
    key: "source",
    help: "Where the rows come from.",
    all: &[
        Way { optional: &["filter"], ..way("table", "A table or a file.", &["resourceId", "table"]) },
        QUERY,
        way("records", "Rows that you type.", &["records"]),
    ],
};
const VALUES: Ways = Ways {
    key: "source",
    help: "Where the value comes from.",
    all: &[QUERY, way("value", "A value that you type.", &["value"])],
};
const COLUMNS: Ways = Ways { key: "source", help: "", all: &[way("column", "", &["column"])] };

/// The ways to fill in the map at `path`, and whether a key must belong to the chosen one.
pub fn ways(kind: Kind, path: &str, has_lists: bool) -> Option<(&'static Ways, bool)> {
    match path.rsplit('.').next() {
        _ if kind != Kind::Checklist => None,
        Some("") => Some((&MODES, false)),
        Some("left" | "right") => Some((&LISTS, true)),
        Some("observed" | "expected") => Some((if has_lists { &COLUMNS } else { &VALUES }, true)),
        _ => None,
    }
}

impl Way {
    pub fn takes(&self, key: &str) -> bool {
        self.required.contains(&key) || self.optional.contains(&key)
    }
}

/// Keys are asked in this order, and within a rank in the schema's. Those of the last rank wait to be asked for.
pub fn rank(key: &str, is_required: bool) -> usize {
    let is_main = is_required || MAIN.split(' ').any(|main| main == key);
    BRANCHES.iter().position(|branch| *branch == key).unwrap_or(if is_main { BRANCHES.len() } else { LAST_RANK })
}

pub const LAST_RANK: usize = BRANCHES.len() + 1;

pub fn label(key: &str) -> String {
    match key {
        "resourceId" => "Resource".to_owned(),
        "notifyConfigId" => "Notifier".to_owned(),
        "with" => "Parameters".to_owned(),
        "to" => "Refers to".to_owned(),
        "sql" | "url" => key.to_uppercase(),
        _ => {
            let spelt = |(index, c): (usize, char)| match index {
                0 => c.to_uppercase().to_string(),
                _ if c.is_uppercase() => format!(" {}", c.to_lowercase()),
                _ => c.to_string(),
            };
            key.chars().enumerate().map(spelt).collect()
        }
    }
}

/// What one item of a list is called.
pub fn noun(key: &str) -> &'static str {
    match key {
        "checks" | "extraChecks" => "check",
        "keys" => "key",
        "handlers" => "handler",
        _ => "item",
    }
}

pub fn input(key: &str) -> Input {
    match key {
        "sql" | "script" | "records" | "tables" => Input::Code,
        "description" => Input::Markdown,
        _ => Input::Line,
    }
}

/// For a key that names columns: in a Checklist the list that has them, and otherwise its own path.
pub fn table_behind(kind: Kind, path: &str) -> Option<&str> {
    let mut keys = path.rsplit('.');
    match (keys.next()?, keys.next()) {
        ("column", Some("expected")) | ("right", _) => Some("lists.right.table"),
        ("column", Some("observed")) | ("left" | "ignoreColumns", _) => Some("lists.left.table"),
        ("column" | "columns", _) if kind != Kind::Checklist => Some(path),
        _ => None,
    }
}

pub fn steps(kind: Option<Kind>, chooser: Field, metadata: Vec<Field>, mut spec: Vec<Field>) -> Vec<Step> {
    static SETTINGS: LazyLock<schemars::Schema> = LazyLock::new(|| schemars::schema_for!(Settings));
    let step = |title, help, fields| Step { title, help, fields };
    let first = step(
        "Kind",
        "A Resource says where data is. The other kinds are tasks, which check it. Most people start with a TableCheck.",
        vec![chooser],
    );
    let mut steps = if kind == Some(Kind::Resource) {
        let connection =
            "Passwords never go into the file: it names a secret, which is read when a connection is made.";
        vec![
            first,
            step("About", "Tasks refer to the Resource by its name.", metadata),
            step("Connection", connection, spec),
        ]
    } else {
        let is_setting =
            |it: &mut Field| it.path != "template" && SETTINGS.as_value()["properties"].get(&it.path).is_some();
        let settings = spec.extract_if(.., is_setting).collect();
        let checks = spec.extract_if(.., |field| noun(&field.path) == "check").collect();
        vec![
            first,
            step("Data", "Say what is read. Tables and columns are offered as the datastore has them now.", spec),
            step("Checks", "Say what must be true of the data. Each check gets an outcome of its own.", checks),
            step("Schedule", "Without a schedule, the task runs when it is published and when someone asks.", settings),
            step("About", "Whoever looks into a failure reads this first, and the owner gets the finding.", metadata),
        ]
    };
    steps.retain(|step| !step.fields.is_empty());
    steps
}
