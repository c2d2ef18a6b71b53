//! Text to [`Node`]s, with exact numbers, merge keys applied, and a budget that stops an alias bomb.

use std::cell::{Cell, RefCell};
use std::fmt;

use indexmap::IndexMap;
use serde::Deserialize;
use serde::de::{
    self, DeserializeSeed, Deserializer, EnumAccess, IgnoredAny, MapAccess, SeqAccess, VariantAccess, Visitor,
};
use serde_json::Value as Json;

use super::folded::{comment_marks, hides_code};
use super::limits::{Budget, DEEPEST};
use super::node::{Node, Position, Shape};
use super::survey::survey;
use crate::value::{Value, parse_number};

/// What a node adds to a file's expanded size, on top of its text.
const NODE_COST: usize = 16;
/// Starts the key under which a repeated key's value waits for the second reading.
const REPEATED_KEY: char = '\0';
/// Marks a float until its digits are read.
const FLOAT_STAND_IN: f64 = 0.5;
/// How many values are counted before the budget, which all threads share, hears of them.
const BATCH: isize = 1_024;

pub struct Document {
    pub root: Node,
    /// Faults that matter only if the document turns out to be ours.
    pub faults: Vec<(Option<Position>, String)>,
}

pub struct SyntaxError {
    pub offset: usize,
    pub message: String,
}

/// The documents up to the first syntax error, and that error.
pub fn parse(text: &str, file: usize, budget: &Budget) -> (Vec<Document>, Option<SyntaxError>) {
    let paid = match survey(text, budget) {
        Err(offset) => return (Vec::new(), Some(too_deep(offset))),
        Ok(_) if !budget.spend(0) => return (Vec::new(), None),
        Ok(paid) => paid,
    };
    let reader = Reader {
        text,
        file,
        // Without aliases, no file comes near this.
        expansion: Cell::new((4 << 20) + 2 * NODE_COST * text.len()),
        budget,
        owed: Cell::new(-(paid as isize)),
        faults: RefCell::default(),
        has_floats: Cell::new(false),
    };
    let parsed = read_documents(&reader);
    budget.spend(reader.owed.get().max(0) as usize);
    parsed
}

fn read_documents(reader: &Reader) -> (Vec<Document>, Option<SyntaxError>) {
    let text = reader.text;
    let mut documents = Vec::new();
    // The parser rounds a float, but gives its digits when asked for text. So a document with floats is read twice.
    let mut again = serde_yaml::Deserializer::from_str(text).enumerate();
    for (index, document) in serde_yaml::Deserializer::from_str(text).enumerate() {
        let mut read = reader.deserialize(document);
        if let Ok(root) = &mut read
            && reader.has_floats.take()
            && let Some((_, document)) = again.find(|(other, _)| *other == index)
        {
            read = ExactNumbers { reader, node: root }.deserialize(document).and(read);
        }
        match read {
            Ok(mut root) => {
                reader.apply_merge_keys(&mut root);
                documents.push(Document { root, faults: reader.faults.take() });
            }
            Err(error) => return (documents, Some(syntax_error(&error, text))),
        }
    }
    (documents, None)
}

fn too_deep(offset: usize) -> SyntaxError {
    SyntaxError {
        offset,
        message: format!("invalid YAML: maps and lists are nested deeper than the limit of {DEEPEST}"),
    }
}

fn syntax_error(error: &serde_yaml::Error, text: &str) -> SyntaxError {
    let full = error.to_string();
    let cause = full.split(" at line ").next().unwrap_or(&full);
    let offset = error.location().map_or(0, |location| location.index());
    let remedy = match cause {
        _ if cause.ends_with("recursion limit exceeded") => return too_deep(offset),
        _ if cause.contains("aliases") || cause.contains("limit") => "write it out more plainly",
        _ if text.contains(":\u{a0}") || text.contains("\n\u{a0}") => {
            "replace the no-break spaces, which come with text copied from a page"
        }
        _ if cause.contains("mapping values") => "check the indentation, and quote a value that holds `: `",
        _ if cause.contains("cannot start any token") || cause.contains("tab") => {
            "indent with spaces, not tabs, and quote a value that starts with `@`, `%` or a backtick"
        }
        _ if full.contains("alias") || cause.contains("anchor") => {
            "quote a value that starts with `*`, such as a schedule"
        }
        _ if full.contains("flow") => "inside `{ }` or `[ ]`, quote a value that holds a comma or a brace",
        _ => "check the indentation and the quotes",
    };
    SyntaxError { offset, message: format!("invalid YAML ({cause}): {remedy}") }
}

struct Reader<'t> {
    text: &'t str,
    file: usize,
    /// How much more this file may grow to.
    expansion: Cell<usize>,
    budget: &'t Budget,
    owed: Cell<isize>,
    faults: RefCell<Vec<(Option<Position>, String)>>,
    has_floats: Cell<bool>,
}

impl Reader<'_> {
    fn node<E: de::Error>(&self, shape: Shape, at: Option<Position>) -> Result<Node, E> {
        let text = if let Shape::Scalar(Json::String(text)) = &shape { text.len() } else { 0 };
        let left = self.expansion.get().checked_sub(NODE_COST + text);
        self.expansion.set(left.ok_or_else(|| E::custom("its aliases expand to far more than the file holds"))?);
        self.count(Budget::cost(text))?;
        Ok(Node { shape, at, key_at: None })
    }

    fn count<E: de::Error>(&self, values: usize) -> Result<(), E> {
        self.owed.set(self.owed.get() + values as isize);
        let is_over = self.owed.get() >= BATCH && !self.budget.spend(self.owed.take() as usize);
        if is_over { Err(E::custom("it passes a limit")) } else { Ok(()) }
    }

    fn scalar<E: de::Error>(&self, scalar: impl Into<Json>) -> Result<Node, E> {
        self.node(Shape::Scalar(scalar.into()), None)
    }

    fn fault(&self, at: Option<Position>, message: String) {
        self.faults.borrow_mut().push((at, message));
    }

    fn position(&self, borrowed: &str) -> Option<Position> {
        let offset = (borrowed.as_ptr() as usize).checked_sub(self.text.as_ptr() as usize)?;
        (offset < self.text.len()).then_some(Position { file: self.file, offset })
    }

    fn refuse_hidden_code(&self, key: &str, key_at: Option<Position>, value: &Node) {
        // A value that has a position stands in the file as it is.
        if let (Some(at), Some(code), None) = (key_at, value.as_str(), value.at)
            && let Some(mark) = comment_marks(key, code).iter().find(|it| hides_code(code, &self.text[at.offset..], it))
        {
            let mark = mark.trim();
            let remedy = format!("write `{key}: |`, which keeps the lines apart");
            self.fault(
                key_at,
                format!("YAML joins these lines, so a `{mark}` comment hides what follows it: {remedy}"),
            );
        }
    }

    /// `<<: *base` adds the keys that the map doesn't set itself.
    fn apply_merge_keys(&self, node: &mut Node) {
        if let Shape::Map(map) = &mut node.shape {
            map.retain(|key, _| !key.starts_with(REPEATED_KEY));
        }
        node.children_mut().into_iter().for_each(|child| self.apply_merge_keys(child));
        let (Some(merged), Shape::Map(map)) = (node.remove("<<"), &mut node.shape) else { return };
        let at = merged.key_at;
        for base in if let Shape::List(bases) = merged.shape { bases } else { vec![merged] } {
            let Shape::Map(base) = base.shape else {
                return self.fault(at, "`<<` takes a map, or a list of maps".to_owned());
            };
            for (key, value) in base {
                map.entry(key).or_insert(value);
            }
        }
    }
}

impl<'de> DeserializeSeed<'de> for &Reader<'de> {
    type Value = Node;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Node, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &Reader<'de> {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("any YAML value")
    }

    fn visit_unit<E: de::Error>(self) -> Result<Node, E> {
        self.scalar(())
    }

    fn visit_none<E: de::Error>(self) -> Result<Node, E> {
        self.scalar(())
    }

    fn visit_bool<E: de::Error>(self, boolean: bool) -> Result<Node, E> {
        self.scalar(boolean)
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Node, E> {
        self.scalar(number)
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Node, E> {
        self.scalar(number)
    }

    fn visit_i128<E: de::Error>(self, number: i128) -> Result<Node, E> {
        self.scalar(Value::integer(number).to_json())
    }

    fn visit_u128<E: de::Error>(self, number: u128) -> Result<Node, E> {
        self.scalar(Value::integer(number).to_json())
    }

    fn visit_f64<E: de::Error>(self, _: f64) -> Result<Node, E> {
        self.has_floats.set(true);
        self.scalar(FLOAT_STAND_IN)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Node, E> {
        self.scalar(text)
    }

    fn visit_borrowed_str<E: de::Error>(self, text: &'de str) -> Result<Node, E> {
        self.node(Shape::Scalar(text.into()), self.position(text))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut sequence: A) -> Result<Node, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = sequence.next_element_seed(self)? {
            items.push(item);
        }
        let at = items.first().and_then(|first| first.at);
        self.node(Shape::List(items), at)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Node, A::Error> {
        let mut map: IndexMap<String, Node> = IndexMap::new();
        while let Some((key, value)) = entries.next_entry_seed(self, self)? {
            let name = key.as_str().map_or_else(|| key.to_json().to_string(), Into::into);
            if matches!(&key.shape, Shape::Scalar(scalar) if scalar.is_f64()) {
                self.fault(value.at, "a key that looks like a decimal number needs quotes".to_owned());
            }
            self.refuse_hidden_code(&name, key.at, &value);
            if map.contains_key(&name) {
                let remedy = if name == "apiVersion" { "put a line `---` between documents" } else { "remove one" };
                self.fault(key.at, format!("the key `{name}` appears twice: {remedy}"));
                map.insert(format!("{REPEATED_KEY}{}", map.len()), value);
            } else {
                map.insert(name, Node { key_at: key.at, ..value });
            }
        }
        let at = map.first().and_then(|(_, first)| first.key_at);
        self.node(Shape::Map(map), at)
    }

    fn visit_enum<A: EnumAccess<'de>>(self, tagged: A) -> Result<Node, A::Error> {
        let (tag, value): (String, _) = tagged.variant()?;
        let node = value.newtype_variant_seed(self)?;
        self.fault(node.at, format!("YAML reads `!{tag}` as a tag: quote a value that starts with `!`"));
        Ok(node)
    }
}

/// Walks a document again, beside its tree, and replaces each float's stand-in with its digits.
struct ExactNumbers<'a, 't> {
    reader: &'a Reader<'t>,
    node: &'a mut Node,
}

impl<'de> DeserializeSeed<'de> for ExactNumbers<'_, 'de> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        match &mut self.node.shape {
            Shape::List(_) => deserializer.deserialize_seq(self),
            Shape::Map(_) => deserializer.deserialize_map(self),
            Shape::Scalar(scalar) if scalar.is_f64() => {
                let digits = String::deserialize(deserializer)?;
                match parse_number(&digits) {
                    Some(number) => *scalar = Value::Number(number.normalized()).to_json(),
                    None => self
                        .reader
                        .fault(self.node.key_at, format!("`{digits}` is not a finite number: quote it if it is text")),
                }
                self.reader.count(Budget::cost(scalar.as_number().map_or(0, |number| number.as_str().len())) - 1)
            }
            Shape::Scalar(_) => IgnoredAny::deserialize(deserializer).map(drop),
        }
    }
}

impl<'de> Visitor<'de> for ExactNumbers<'_, 'de> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("what the first reading found")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut sequence: A) -> Result<(), A::Error> {
        for node in self.node.children_mut() {
            sequence.next_element_seed(ExactNumbers { reader: self.reader, node })?;
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        for node in self.node.children_mut() {
            entries.next_key::<IgnoredAny>()?;
            entries.next_value_seed(ExactNumbers { reader: self.reader, node })?;
        }
        Ok(())
    }
}
