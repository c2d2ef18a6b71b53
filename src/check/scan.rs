//! Shared scans: the questions that are due together about one table become one query.

use futures::FutureExt;
use futures::future::{BoxFuture, join_all};
use indexmap::IndexMap;
use itertools::Itertools;
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

use super::ask::{Answer, Ask, Wanted, pick};
use crate::datastore::{Askers, DatastoreError, Limits};
use crate::outcome::Sent;
use crate::sql::Dialect;
use crate::sql::fuse::{Measure, fuse};

/// With up to three measures each, this many questions stay below every engine's limits on columns and nesting.
const MOST_PER_QUERY: usize = 250;

/// The right to put questions. Nothing is scanned until all tickets are given up.
#[derive(Clone)]
pub struct Ticket(mpsc::UnboundedSender<Waiting>);

struct Waiting {
    ask: Ask,
    limits: Limits,
    /// `None` tells the asker to run its own query.
    reply: oneshot::Sender<Option<Answer>>,
}

/// A ticket, and the future that does the scans. Its questions must all be for values, or all for plans.
pub fn share() -> (Ticket, impl Future<Output = ()>) {
    let (sender, mut receiver) = mpsc::unbounded_channel::<Waiting>();
    let scans = async move {
        let mut groups: IndexMap<_, Vec<Waiting>> = IndexMap::new();
        while let Some(waiting) = receiver.recv().await {
            groups.entry(group_of(&waiting.ask)).or_default().push(waiting);
        }
        let mut queries = Vec::new();
        for mut group in groups.into_values() {
            while !group.is_empty() {
                queries.push(scan(group.drain(..group.len().min(MOST_PER_QUERY)).collect()));
            }
        }
        join_all(queries).await;
    };
    (Ticket(sender), scans)
}

impl Ticket {
    pub fn ask(&self, ask: Ask, limits: &Limits) -> BoxFuture<'static, (Answer, Sent)> {
        let (reply, shared) = oneshot::channel();
        let limits = limits.clone();
        if ask.measures.is_empty() {
            drop(reply);
        } else {
            let _ = self.0.send(Waiting { ask: ask.clone(), limits: limits.clone(), reply });
        }
        async move {
            let asked = Instant::now();
            let shared = tokio::select! {
                shared = shared => shared.ok().flatten(),
                reason = limits.run_is_over() => Some(Err(reason)),
            };
            let (answer, shared) = match shared {
                Some(answer) => (answer, true),
                None => (Box::pin(ask.answer(&limits)).await, false),
            };
            let (resource, error) =
                (ask.datastore.resource.name().to_owned(), answer.as_ref().err().map(ToString::to_string));
            (answer, Sent { resource, sql: ask.sql, shared, milliseconds: asked.elapsed().as_millis() as u64, error })
        }
        .boxed()
    }
}

/// Questions with equal keys can share a query.
fn group_of(ask: &Ask) -> (usize, String, Vec<Option<String>>) {
    let dialect = ask.datastore.dialect();
    let table = ask.measures.first().map(|measure| measure.from.as_str()).unwrap_or_default();
    let table = if dialect == Dialect::Sqlite { table.to_ascii_lowercase() } else { table.to_owned() };
    let pinned = ask.measures.iter().filter(|measure| !measure.filter_can_move(dialect));
    (
        std::sync::Arc::as_ptr(&ask.datastore) as usize,
        table,
        pinned.map(|measure| measure.filter.clone()).unique().collect(),
    )
}

/// Whoever gets no reply runs their own query, so that one bad column or slow filter spoils only itself.
async fn scan(group: Vec<Waiting>) {
    let [first, _, ..] = &group[..] else { return };
    let datastore = first.ask.datastore.clone();
    // A shared query must leave each run the time to try alone.
    let patience =
        |limits: &Limits| limits.deadline.map_or(limits.timeout, |end| limits.timeout.min((end - Instant::now()) / 2));
    let timeout = group.iter().map(|waiting| patience(&waiting.limits)).min().unwrap_or_default();
    let askers = Askers::together(group.iter().map(|waiting| &waiting.limits.askers));
    let limits = Limits { askers, ..Limits::new(timeout, &first.limits.cancel) };

    let measures: Vec<&Measure> = group.iter().flat_map(|waiting| &waiting.ask.measures).collect();
    let fused = fuse(&measures, datastore.dialect());
    let wanted = if matches!(first.ask.wanted, Wanted::Plan) { Wanted::Plan } else { Wanted::OnlyRow };
    let row = Ask::alone(&datastore, fused.sql, wanted).answer(&limits).await;
    let mut columns = fused.columns.into_iter();
    for Waiting { ask, reply, .. } in group {
        let answer = match &row {
            Ok(row) => Some(Ok(pick(row, &columns.by_ref().take(ask.measures.len()).collect_vec()))),
            Err(error @ DatastoreError::Connect { .. }) => Some(Err(error.clone())),
            Err(_) => None,
        };
        let _ = reply.send(answer);
    }
}
