//! A YAML tree that remembers where each part was written, through merges, templates and overlays.

use indexmap::IndexMap;
use serde_json::Value as Json;

use super::limits::Budget;

/// A byte offset in one of the loaded files.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Position {
    pub file: usize,
    pub offset: usize,
}

#[derive(Debug, Clone)]
pub struct Node {
    pub shape: Shape,
    /// Where the value starts. The parser reveals this only for text that it didn't have to unescape.
    pub at: Option<Position>,
    /// Where its key starts, if it is in a map.
    pub key_at: Option<Position>,
}

#[derive(Debug, Clone)]
pub enum Shape {
    Scalar(Json),
    List(Vec<Node>),
    Map(IndexMap<String, Node>),
}

impl Node {
    pub fn as_str(&self) -> Option<&str> {
        if let Shape::Scalar(scalar) = &self.shape { scalar.as_str() } else { None }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.shape, Shape::Scalar(Json::Null))
    }

    pub fn entries(&self) -> impl Iterator<Item = (&String, &Node)> {
        let map = if let Shape::Map(map) = &self.shape { Some(map) } else { None };
        map.into_iter().flatten()
    }

    pub fn children_mut(&mut self) -> Vec<&mut Node> {
        match &mut self.shape {
            Shape::Scalar(_) => Vec::new(),
            Shape::List(items) => items.iter_mut().collect(),
            Shape::Map(map) => map.values_mut().collect(),
        }
    }

    pub fn get(&self, step: &str) -> Option<&Node> {
        match &self.shape {
            Shape::Scalar(_) => None,
            Shape::List(items) => items.get(step.parse::<usize>().ok()?),
            Shape::Map(map) => map.get(step),
        }
    }

    pub fn get_mut(&mut self, step: &str) -> Option<&mut Node> {
        match &mut self.shape {
            Shape::Scalar(_) => None,
            Shape::List(items) => items.get_mut(step.parse::<usize>().ok()?),
            Shape::Map(map) => map.get_mut(step),
        }
    }

    pub fn remove(&mut self, key: &str) -> Option<Node> {
        if let Shape::Map(map) = &mut self.shape { map.shift_remove(key) } else { None }
    }

    pub fn find(&self, pointer: &str) -> Option<&Node> {
        steps(pointer).try_fold(self, |node, step| node.get(&step))
    }

    /// Removes the key that a JSON pointer leads to. The others may change their order.
    pub fn remove_at(&mut self, pointer: &str) {
        let mut steps: Vec<String> = steps(pointer).collect();
        if let Some(key) = steps.pop()
            && let Some(Node { shape: Shape::Map(map), .. }) =
                steps.iter().try_fold(self, |node, step| node.get_mut(step))
        {
            map.swap_remove(&key);
        }
    }

    /// The nearest known position to what a JSON pointer leads to.
    pub fn locate(&self, pointer: &str, wants_value: bool) -> Option<Position> {
        let (mut node, mut nearest) = (self, self.at);
        for step in steps(pointer) {
            let Some(next) = node.get(&step) else { return nearest };
            node = next;
            nearest = node.key_at.or(node.at).or(nearest);
        }
        node.at.filter(|_| wants_value && node.as_str().is_some()).or(nearest)
    }

    /// What a copy of it costs.
    pub fn cost(&self) -> usize {
        match &self.shape {
            Shape::Scalar(Json::Number(number)) => Budget::cost(number.as_str().len()),
            Shape::Scalar(scalar) => Budget::cost(scalar.as_str().map_or(0, str::len)),
            Shape::List(items) => 1 + items.iter().map(Self::cost).sum::<usize>(),
            Shape::Map(map) => 1 + map.iter().map(|(key, node)| Budget::cost(key.len()) + node.cost()).sum::<usize>(),
        }
    }

    pub fn to_json(&self) -> Json {
        match &self.shape {
            Shape::Scalar(scalar) => scalar.clone(),
            Shape::List(items) => items.iter().map(Self::to_json).collect(),
            Shape::Map(map) => map.iter().map(|(key, node)| (key.clone(), node.to_json())).collect(),
        }
    }

    /// Lays `over` on this node: maps merge by leaf, and anything else is replaced, which `on_clash` hears of.
    pub fn merge(&mut self, over: &Node, on_clash: &mut dyn FnMut(&str, &Node)) {
        let Shape::Map(map) = &mut self.shape else { return };
        for (key, value) in over.entries() {
            match map.get_mut(key) {
                Some(under) if matches!((&under.shape, &value.shape), (Shape::Map(_), Shape::Map(_))) => {
                    under.merge(value, on_clash)
                }
                Some(under) => on_clash(key, &std::mem::replace(under, value.clone())),
                None => drop(map.insert(key.clone(), value.clone())),
            }
        }
    }
}

fn steps(pointer: &str) -> impl Iterator<Item = String> {
    pointer.split('/').skip(1).map(|step| step.replace("~1", "/").replace("~0", "~"))
}
