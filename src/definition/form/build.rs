//! Walks the schema beside the answers, and makes the fields and the document as it goes.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde_json::{Map, Value as Json, json};

use super::annotate::annotate;
use super::answers::{is_below, join};
use super::hints::{self, Way, Ways};
use super::pending::Pending;
use super::rules::Rules;
use super::{Answers, Choice, Field, Form, Input, KINDS, Known, Lookup, password, text};
use crate::definition::{API_VERSION, Family, Kind, TemplateSpec, spelling};

struct Builder<'a> {
    kind: Kind,
    known: &'a Known,
    pending: Pending,
    /// The text of each field so far, typed or not.
    in_force: Answers,
    template: Option<&'a TemplateSpec>,
}

/// The rules of a map, for what it holds so far. Those of the maps around it may look into it.
type RulesFor<'a> = &'a dyn Fn(&Json) -> Rules;

/// A field, and what it puts into the document.
type Built = (Field, Option<Json>);

pub fn form(mut answers: Answers, mut values: BTreeMap<String, Json>, known: &Known) -> Form {
    if let Some(Json::String(url)) = values.remove("url") {
        answers.set("url", &url);
    }
    let taken_out = password::take_out(&mut answers);
    let mut chooser = kind_field(&answers);
    let kind = KINDS.into_iter().find(|kind| kind.as_str() == chooser.text);
    let (pending, in_force) = (Pending::new(answers, values), Answers::default());
    let mut builder = Builder { kind: kind.unwrap_or(Kind::Resource), known, pending, in_force, template: None };
    builder.settle(&mut chooser, None);
    let mut document = json!({"apiVersion": API_VERSION, "kind": kind});
    let [metadata, spec] = ["metadata", "spec"].map(|part| {
        let Some(kind) = kind else { return Vec::new() };
        let place = Field { pointer: format!("/{part}"), is_required: true, ..Field::default() };
        let (fields, map) = builder.map(&place, &|seen| Rules::of(kind, part).given(seen));
        document[part] = map.into();
        fields
    });
    let template = builder.template;
    let is_controlled =
        |path: &str| inherited(template, if is_below(path, "checks") { "checks" } else { path }).is_some();
    let (answers, strays) = builder.pending.finish(is_controlled);
    let (steps, typed_password) = (hints::steps(kind, chooser, metadata, spec), taken_out.clone().ok().flatten());
    let mut form = Form { kind, steps, document, answers, strays, typed_password };
    annotate(&mut form, known, taken_out.is_err());
    form
}

fn kind_field(answers: &Answers) -> Field {
    let choice = |kind: Kind| {
        let help = Rules::of(kind, "spec").widest("description").as_str().unwrap_or_default().to_owned();
        Choice { value: kind.to_string(), help }
    };
    let typed = answers.get("kind").unwrap_or_default().trim();
    let kind = KINDS.into_iter().find(|kind| kind.as_str().eq_ignore_ascii_case(&typed.replace(['-', '_'], "")));
    Field {
        path: "kind".to_owned(),
        label: "Kind".to_owned(),
        help: "What to make.".to_owned(),
        input: Input::Choice(KINDS.map(choice).into()),
        is_required: true,
        is_main: true,
        text: kind.map_or(typed, |kind| kind.as_str()).to_owned(),
        ..Field::default()
    }
}

impl Builder<'_> {
    /// The fields of a map. Each answer may bring more keys, or rule some out.
    fn map(&mut self, place: &Field, rules_for: RulesFor) -> (Vec<Field>, Map<String, Json>) {
        let (mut fields, mut map, mut done) = (Vec::new(), Map::new(), vec![hints::LEFT_TO_THE_EDITOR]);
        let is_needed = place.is_required || self.pending.has_answer(&place.path);
        // Conditions see what a template gives too, but not the template itself, which would excuse every key.
        let mut seen = self.inherited(&place.path).filter(Json::is_object).unwrap_or_else(|| json!({}));
        let has_lists = self.in_force.get("mode") == Some("lists");
        let mut ways = hints::ways(self.kind, &place.path, has_lists).filter(|_| place.pointer != "/metadata");
        let mut way: Option<(&Ways, &Way, bool)> = None;
        loop {
            let rules = rules_for(&seen);
            let is_required = |key: &str| rules.requires(key) || way.is_some_and(|way| way.1.required.contains(&key));
            let is_on_way = |key: &str| {
                way.is_none_or(|(ways, way, is_closed)| {
                    way.takes(key) || !(is_closed || ways.all.iter().any(|other| other.takes(key)))
                })
            };
            let is_allowed = |key: &str| rules.allows(key) || hints::WITH_A_TEMPLATE.contains(&key);
            let open = rules.keys().filter(|key| !done.contains(key) && is_allowed(key) && is_on_way(key));
            let Some(key) = open.min_by_key(|key| hints::rank(key, is_required(key))) else { break };
            if let Some((all, is_closed)) = ways.take_if(|_| !["template", "with"].contains(&key)) {
                let (field, chosen) = self.choose_way(place, all);
                fields.extend(field);
                way = Some((all, chosen, is_closed));
                continue;
            }
            done.push(key);
            let field = Field {
                is_required: is_needed && is_required(key),
                is_main: hints::rank(key, is_required(key)) < hints::LAST_RANK,
                ..place.at_key(key, &rules.of_key(key))
            };
            let for_inner = |inner: &Json| {
                let mut outer = seen.clone();
                outer[key] = inner.clone();
                rules_for(&outer).of_key(key).given(inner)
            };
            let Some((field, value)) = self.field(key, field, &rules.of_key(key), &for_inner) else { continue };
            match &value {
                _ if key == "template" => seen = self.use_template(&field.text),
                Some(value) => seen[key] = value.clone(),
                None if field.is_required && matches!(field.input, Input::Group(_)) => seen[key] = json!({}),
                None => {}
            }
            map.extend(value.map(|value| (key.to_owned(), value)));
            fields.push(field);
        }
        (fields, map)
    }

    fn field(&mut self, key: &str, field: Field, rules: &Rules, for_inner: RulesFor) -> Option<Built> {
        let is_controlled = |path: &str| self.inherited(path).is_some_and(|value| !value.is_object());
        match key {
            _ if is_controlled(&field.path) => None,
            "extraChecks" if !is_controlled("checks") => None,
            "template" if self.names(key).is_empty() && !self.pending.has_answer(key) => None,
            "with" => self.parameters(field),
            _ if rules.keys().next().is_some() => {
                Some(self.group(field, rules, for_inner)).filter(|it| !it.0.inner().is_empty())
            }
            _ if rules.of_items().keys().next().is_some() => Some(self.list(key, field, rules)),
            _ => Some(self.leaf(key, field, rules)),
        }
    }

    fn group(&mut self, field: Field, rules: &Rules, rules_for: RulesFor) -> Built {
        self.pending.spread_map(&field.path, &rules.keys().filter(|_| rules.takes("string")).collect_vec());
        let (fields, map) = self.map(&field, rules_for);
        (Field { input: Input::Group(fields), ..field }, (!map.is_empty()).then(|| map.into()))
    }

    fn list(&mut self, key: &str, field: Field, rules: &Rules) -> Built {
        let mut numbers = self.pending.items(&field.path);
        // Such an item is no answer, so it goes again if the list turns out not to need one.
        let (is_implied, each) = (field.is_required && numbers.is_empty(), rules.of_items());
        numbers.extend(is_implied.then_some(0));
        let (noun, mut items, mut values) = (hints::noun(key), Vec::new(), Vec::new());
        for (position, number) in numbers.into_iter().enumerate() {
            let item = Field {
                label: format!("{} {}", hints::label(noun), position + 1),
                pointer: format!("{}/{position}", field.pointer),
                path: format!("{}.{number}", field.path),
                is_required: true,
                is_main: true,
                ..Field::default()
            };
            if !is_implied {
                self.pending.taken.set(&item.path, "");
            }
            let (item, value) = self.group(item, &each, &|seen| each.given(seen));
            items.push(item);
            values.push(value.unwrap_or_else(|| json!({})));
        }
        let can_add = rules.narrowest("maxItems").as_u64().is_none_or(|most| (items.len() as u64) < most);
        (Field { input: Input::List { noun, items, can_add }, ..field }, (!values.is_empty()).then(|| values.into()))
    }

    fn leaf(&mut self, key: &str, mut field: Field, rules: &Rules) -> Built {
        field.input = self.input(key, &field.path, rules);
        let typed = self.pending.texts.get(&field.path).map(|typed| typed.replace("\r\n", "\n"));
        let typed = typed.filter(|typed| !typed.trim().is_empty());
        let spelt =
            self.pending.values.remove(&field.path).filter(|it| !it.is_null()).map(|it| text::spell(&it, rules));
        let given = typed.or(spelt).unwrap_or_default();
        field.text = if hints::UNTRIMMED.contains(&key) { given } else { given.trim().to_owned() };
        if self.kind == Kind::Resource && key != "url" && password::is_in(&field.text) {
            (field.text, field.problem) = (String::new(), Some(password::REFUSAL.to_owned()));
        }
        let only = match &field.input {
            Input::Choice(choices) if field.is_required && choices.len() == 1 => Some(choices[0].value.clone()),
            _ => None,
        };
        self.settle(&mut field, only);
        let read = (!field.text.is_empty()).then(|| text::read(&field.text, rules));
        let value = read.and_then(|read| read.map_err(|problem| field.problem = Some(problem)).ok());
        (field, value)
    }

    /// Notes a field's text as taken. Without any, `implied` stands in.
    fn settle(&mut self, field: &mut Field, implied: Option<String>) {
        if let (Input::Choice(choices), false) = (&field.input, field.text.is_empty()) {
            let exact = choices.iter().find(|choice| choice.value == field.text);
            match exact.or_else(|| choices.iter().find(|choice| choice.value.eq_ignore_ascii_case(&field.text))) {
                Some(choice) => field.text.clone_from(&choice.value),
                None if choices.is_empty() => field.problem = Some("there is none to choose from yet".to_owned()),
                None => {
                    field.problem = Some(format!("choose one of {}", choices.iter().map(|it| &it.value).join(", ")))
                }
            }
        }
        self.pending.texts.remove(&field.path);
        if field.text.is_empty() {
            field.text = implied.unwrap_or_default();
        } else {
            self.pending.taken.set(&field.path, &field.text);
        }
        self.in_force.set(&field.path, &field.text);
    }

    fn input(&self, key: &str, path: &str, rules: &Rules) -> Input {
        let choice = |(value, help): (&str, &str)| Choice { value: value.to_owned(), help: help.to_owned() };
        let names = |from: &str, table| {
            let resource = self.nearest(from, "resourceId").or_else(|| self.nearest("target.", "resourceId"))?;
            Some(Input::Names { lookup: Lookup { resource, table }, takes_several: rules.takes("array") })
        };
        let offered = match key {
            "resourceId" | "template" | "notifyConfigId" => Some(Input::Choice(self.names(key))),
            "table" => names(path, None),
            _ if rules.narrowest("type") == "boolean" => {
                Some(Input::Choice([("true", ""), ("false", "")].map(choice).into()))
            }
            _ if !rules.choices().is_empty() => Some(Input::Choice(rules.choices().into_iter().map(choice).collect())),
            _ => hints::table_behind(self.kind, path).and_then(|from| names(from, Some(self.nearest(from, "table")?))),
        };
        offered.unwrap_or_else(|| hints::input(key))
    }

    /// The definitions that this key can refer to.
    fn names(&self, key: &str) -> Vec<Choice> {
        let choice = |name: &String, help: &str| Choice { value: name.clone(), help: help.to_owned() };
        let Known { resources, templates, keys } = self.known;
        match key {
            "resourceId" => resources.iter().map(|(name, it)| choice(name, &spelling(&it.spec.engine))).collect(),
            "template" => (templates.iter().filter(|(_, template)| template.spec.kind == self.kind))
                .map(|(name, it)| choice(name, it.metadata.description.as_deref().unwrap_or_default()))
                .collect(),
            _ => keys.iter().filter(|key| key.family == Family::Notifier).map(|key| choice(&key.name, "")).collect(),
        }
    }

    /// The text of `key` beside the field at `path`, or else in the nearest map around it.
    fn nearest(&self, path: &str, key: &str) -> Option<String> {
        let maps = path.rmatch_indices('.').map(|(end, _)| &path[..end]).chain([""]);
        let given = |path: &str| {
            self.in_force.get(path).map(Into::into).or_else(|| self.inherited(path)?.as_str().map(Into::into))
        };
        let path =
            maps.map(|map| join(map, key)).find(|path| self.in_force.0.contains_key(path) || given(path).is_some())?;
        let text: String = given(&path)?;
        match text.strip_prefix("${param.").and_then(|rest| rest.strip_suffix('}')) {
            Some(name) => {
                given(&join("with", name)).or_else(|| self.template?.parameters.get(name)?.as_str().map(Into::into))
            }
            None => Some(text),
        }
    }

    fn choose_way(&mut self, place: &Field, ways: &'static Ways) -> (Option<Field>, &'static Way) {
        let path = join(&place.path, ways.key);
        let marks = |way: &Way| way.required.last().map(|key| join(&place.path, key));
        let inherited = ways.all.iter().find(|way| marks(way).is_some_and(|it| self.inherited(&it).is_some()));
        if let Some(fixed) = inherited.or(ways.all.first().filter(|_| ways.all.len() == 1)) {
            self.in_force.set(&path, fixed.name);
            return (None, fixed);
        }
        let implied = ways.all.iter().find(|way| marks(way).is_some_and(|it| self.pending.has_answer(&it)));
        let typed = self.pending.texts.get(&path).map(|typed| typed.trim()).filter(|typed| !typed.is_empty());
        let choice = |way: &Way| Choice { value: way.name.to_owned(), help: way.help.to_owned() };
        let mut field = Field {
            label: hints::label(ways.key),
            help: ways.help.to_owned(),
            input: Input::Choice(ways.all.iter().map(choice).collect()),
            is_required: true,
            is_main: true,
            text: typed.or(implied.map(|way| way.name)).unwrap_or_default().to_owned(),
            path,
            ..Field::default()
        };
        self.settle(&mut field, Some(ways.all[0].name.to_owned()));
        let chosen = ways.all.iter().find(|way| way.name == field.text).unwrap_or(&ways.all[0]);
        (Some(field), chosen)
    }

    /// Returns the properties that the task inherits.
    fn use_template(&mut self, name: &str) -> Json {
        self.template = self.known.templates.get(name).map(|it| &it.spec).filter(|spec| spec.kind == self.kind);
        self.template.map_or_else(|| json!({}), |template| json!(template.properties))
    }

    fn inherited(&self, path: &str) -> Option<Json> {
        inherited(self.template, path)
    }

    fn parameters(&mut self, field: Field) -> Option<Built> {
        let declared = &self.template.filter(|template| !template.parameters.is_empty())?.parameters;
        self.pending.spread_map(&field.path, &[]);
        let (any, mut fields, mut map) =
            (Rules::of(self.kind, "spec").of_key("with").of_items(), Vec::new(), Map::new());
        for (name, default) in declared {
            let parameter = Field {
                label: name.clone(),
                help: format!("The template's `${{param.{name}}}`."),
                is_required: default.is_null(),
                is_main: true,
                default: (!default.is_null()).then(|| text::spell(default, &any)),
                ..field.at_key(name, &any)
            };
            let (parameter, value) = self.leaf("", parameter, &any);
            fields.push(parameter);
            map.extend(value.map(|value| (name.clone(), value)));
        }
        Some((Field { input: Input::Group(fields), ..field }, (!map.is_empty()).then(|| map.into())))
    }
}

/// What a template sets at a field's path.
fn inherited(template: Option<&TemplateSpec>, path: &str) -> Option<Json> {
    let mut keys = path.split('.');
    let first = template?.properties.get(keys.next()?)?;
    keys.try_fold(first, |value, key| value.get(key)).cloned()
}

impl Field {
    /// A field inside this one, with what the schema says of it.
    fn at_key(&self, key: &str, rules: &Rules) -> Self {
        let spelt = |value: &Json| (!value.is_null()).then(|| text::spell(value, rules));
        Self {
            path: join(&self.path, key),
            pointer: format!("{}/{key}", self.pointer),
            label: hints::label(key),
            help: rules.widest("description").as_str().unwrap_or_default().to_owned(),
            default: spelt(rules.widest("default")),
            example: spelt(&rules.widest("examples")[0]),
            ..Self::default()
        }
    }
}
