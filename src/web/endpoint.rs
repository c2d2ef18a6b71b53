//! Turns a call into an HTTP endpoint. Its type gives the role, the parameters and the description.

use axum::http::Method;
use futures::FutureExt;
use futures::future::BoxFuture;
use schemars::{Schema, SchemaGenerator};
use serde_json::{Map, Value as Json};

use crate::operation::Error;
use crate::operation::calls::{Call, Caller};
use crate::outcome::Role;
use crate::store::Store;

pub type Fields = Map<String, Json>;
type Reply = BoxFuture<'static, Result<Json, Error>>;

pub struct Endpoint {
    pub method: Method,
    /// Below `/api/v1`. Each `{name}` is a field of the call.
    pub path: &'static str,
    pub role: Role,
    pub call: std::any::TypeId,
    pub request: fn(&mut SchemaGenerator) -> Schema,
    pub reply: fn(&mut SchemaGenerator) -> Schema,
    answer: fn(Fields, Caller, Store) -> Reply,
    /// The schema of each of the call's fields.
    fields: Fields,
}

impl Endpoint {
    pub fn of<C: Call>(path: &'static str) -> Self {
        let schema = C::json_schema(&mut SchemaGenerator::default());
        Self {
            method: if C::CHANGE.is_some() { Method::POST } else { Method::GET },
            path,
            role: C::ROLE,
            call: std::any::TypeId::of::<C>(),
            request: C::json_schema,
            reply: SchemaGenerator::subschema_for::<C::Reply>,
            answer: |fields, caller, store| {
                async move {
                    let call: C =
                        serde_json::from_value(fields.into()).map_err(|error| Error::Usage(error.to_string()))?;
                    Ok(serde_json::to_value(caller.call(call, Some(&store)).await?).unwrap_or_default())
                }
                .boxed()
            },
            fields: schema.get("properties").and_then(Json::as_object).cloned().unwrap_or_default(),
        }
    }

    pub fn path_fields(&self) -> impl Iterator<Item = &'static str> {
        self.path.split('/').filter_map(|step| step.strip_prefix('{')?.strip_suffix('}'))
    }

    pub fn knows(&self, field: &str) -> bool {
        self.fields.contains_key(field)
    }

    /// Adds fields that came as text, from a path, a query or a form, as the types that the call gives them.
    pub fn add_text(&self, fields: &mut Fields, pairs: impl IntoIterator<Item = (String, String)>) {
        for (name, text) in pairs {
            let types = self.fields.get(&name).map_or(&Json::Null, |schema| &schema["type"]);
            let takes =
                |wanted: &str| types == wanted || types.as_array().is_some_and(|all| all.contains(&wanted.into()));
            if takes("array") {
                let mut items = fields.get(&name).and_then(Json::as_array).cloned().unwrap_or_default();
                items.push(text.into());
                fields.insert(name, items.into());
            } else {
                let typed = serde_json::from_str(&text).ok().filter(|_| takes("integer") || takes("boolean"));
                fields.insert(name, typed.unwrap_or(Json::String(text)));
            }
        }
    }

    /// An unknown field is refused: a misspelt `variables` would run the task on its defaults, and might pass.
    pub async fn answer(&self, fields: Fields, caller: Caller, store: Store) -> Result<Json, Error> {
        caller.require(self.role)?;
        if let Some(unknown) = fields.keys().find(|name| !self.knows(name)) {
            let known: Vec<&str> = self.fields.keys().map(String::as_str).collect();
            return Err(Error::Usage(format!("unknown field `{unknown}`; the fields here are: {}", known.join(", "))));
        }
        (self.answer)(fields, caller, store).await
    }
}
