//! What is wrong comes first: the sync, drift, reviews, and then the tasks, worst first.

use axum::extract::Query;
use itertools::Itertools;
use maud::{Markup, html};
use serde::Deserialize;

use super::parts::{
    BAD, GOOD, badge, commit, condition_badge, condition_tone, period, run_link, table, task_link, when,
};
use super::{Page, Visitor};
use crate::definition::Family;
use crate::operation::calls::reviews::{GetReview, ListReviews, Reviews};
use crate::operation::calls::tasks::{GetDrift, GetLoad, ListTasks};
use crate::store::{Condition, Load, Sync, TaskRow};
use crate::words::count;

const PAGE: usize = 100;
const MOST_LISTED: usize = 10;
const MOST_SUGGESTED: usize = 200;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Filter {
    q: String,
    tag: String,
    owner: String,
    verdict: String,
    page: usize,
}

impl Filter {
    fn takes(&self, task: &TaskRow) -> bool {
        let is = |wanted: &str, found: &str| wanted.is_empty() || wanted == found;
        task.name.to_lowercase().contains(&self.q.trim().to_lowercase())
            && is(&self.owner, &task.owner)
            && (self.tag.is_empty() || task.tags.contains(&self.tag))
            && is(&self.verdict, task.condition().word())
    }

    fn link(&self, page: usize) -> String {
        let fields = [
            ("q", &self.q),
            ("tag", &self.tag),
            ("owner", &self.owner),
            ("verdict", &self.verdict),
            ("page", &page.to_string()),
        ];
        format!("/?{}", url::form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish())
    }
}

pub async fn page(visitor: Visitor, Query(filter): Query<Filter>) -> Page {
    let all = visitor.call(ListTasks { limit: Some(u32::MAX), ..ListTasks::default() }).await?.tasks;
    let sync = visitor.call(GetDrift {}).await?;
    let load = visitor.call(GetLoad {}).await?;
    let reviews = visitor.call(ListReviews { cursor: None, limit: Some(MOST_LISTED as u32) }).await?;
    let found = all.iter().filter(|task| filter.takes(task)).sorted_by_key(|task| task.condition()).collect_vec();
    let shown = found.iter().skip(filter.page.saturating_mul(PAGE)).take(PAGE);
    let body = html! {
        h1 { "Overview" }
        (sync_card(&sync))
        @if load.late_tasks > 0 { (behind_card(&load)) }
        @if !reviews.reviews.is_empty() { (reviews_card(&reviews, &visitor)) }
        (tiles(&all, &filter))
        h2 { "Tasks" }
        (filters(&filter, &all))
        @if found.is_empty() {
            p.card.soft { @if all.is_empty() { "No task is published yet." } @else { "No task fits. " a href="/" { "Show them all" } } }
        } @else {
            (table("Tasks", &["Verdict", "Task", "~Kind", "~Owner", "~Tags", "~Schedule", "Latest"], html! { @for task in shown { (row(task)) } }))
            p.row.soft {
                (count(found.len(), "task"))
                @if filter.page > 0 { a href=(filter.link(filter.page - 1)) { "Previous page" } }
                @if filter.page < (found.len() - 1) / PAGE { a href=(filter.link(filter.page + 1)) { "Next page" } }
            }
        }
    };
    visitor.show("Overview", body)
}

fn reviews_card(reviews: &Reviews, visitor: &Visitor) -> Markup {
    html! {
        section.card.warn {
            strong { "Waiting for review" }
            ul {
                @for review in &reviews.reviews {
                    li {
                        @if visitor.may::<GetReview>() { a href={ "/tasks/" (review.task) "/review?id=" (review.id) } { "Review " (review.task) } }
                        @else { (task_link(&review.task)) }
                        span.soft { @if let Some(span) = review.period { " for " (period(span)) } " by " (when(review.deadline)) }
                    }
                }
                @if reviews.next.is_some() { li { a href="/?verdict=in_review" { "All tasks in review" } } }
            }
        }
    }
}

fn tiles(tasks: &[TaskRow], filter: &Filter) -> Markup {
    let tally = tasks.iter().counts_by(TaskRow::condition);
    html! {
        div.tiles {
            @for condition in Condition::ALL {
                @let number = tally.get(&condition).copied().unwrap_or(0);
                @if number > 0 || matches!(condition, Condition::Failed | Condition::Passed) {
                    a.card href={ "/?verdict=" (condition.word()) } aria-current=[(filter.verdict == condition.word()).then_some("true")] {
                        strong class=(if number > 0 { condition_tone(condition) } else { "" }) { (number) } " " (condition.word().replace('_', " "))
                    }
                }
            }
        }
    }
}

fn sync_card(sync: &Sync) -> Markup {
    let (Some(id), Some(status)) = (&sync.commit, &sync.status) else {
        return html! { p.card.warn { "No commit has been published yet. The controller's log says why." } };
    };
    let is_fine = sync.is_fine();
    let tone = if is_fine { GOOD } else { BAD };
    html! {
        section class={ "card " (tone) } {
            div.row { (badge(tone, if is_fine { "in sync" } else { "not in sync" })) span { "Commit " (commit(id)) } span.soft { (status.description) } }
            @if let Some(reason) = &sync.fetch_error { p { "Newer commits can't be seen: " (reason) } }
            @if !sync.drift.is_empty() {
                ul {
                    @for drift in sync.drift.iter().take(MOST_LISTED) {
                        li { @if drift.kind.family() == Family::Task { (task_link(&drift.name)) } @else { (drift.name) } ": " (drift.reason) }
                    }
                    @if sync.drift.len() > MOST_LISTED { li { "and " (sync.drift.len() - MOST_LISTED) " more" } }
                }
            }
        }
    }
}

fn behind_card(load: &Load) -> Markup {
    html! {
        section.card.warn {
            div.row {
                strong { "Falling behind" }
                span { (count(load.late_tasks, "task")) " late, by up to " (count(load.lag_seconds, "second")) "." }
                span.soft { (count(load.controllers, "controller")) ", " (load.running) " running, " (load.queued) " waiting" }
            }
            p.row { @for name in &load.latest { (task_link(name)) } @if load.late_tasks > load.latest.len() { "and " (load.late_tasks - load.latest.len()) " more" } }
            p.soft { "A task is late while its last run goes on past its next slot, or while its Resource has no connection free." }
        }
    }
}

fn filters(filter: &Filter, tasks: &[TaskRow]) -> Markup {
    let choice = |label: &str, name: &str, chosen: &str, options: Vec<&str>| {
        html! {
            label { (label) select name=(name) {
                option value="" { "Any" }
                @for option in options.into_iter().take(MOST_SUGGESTED).chain([chosen]).filter(|option| !option.is_empty()).unique() {
                    option value=(option) selected[option == chosen] { (if name == "verdict" { option.replace('_', " ") } else { option.to_owned() }) }
                }
            } }
        }
    };
    html! {
        form role="search" action="/" {
            label.wide { "Search" input type="search" name="q" value=(filter.q) placeholder="Task name"; }
            (choice("Tag", "tag", &filter.tag, tasks.iter().flat_map(|task| &task.tags).map(String::as_str).unique().sorted().collect()))
            (choice("Owner", "owner", &filter.owner, tasks.iter().map(|task| task.owner.as_str()).unique().sorted().collect()))
            (choice("Verdict", "verdict", &filter.verdict, Condition::ALL.map(Condition::word).into()))
            button { "Filter" }
        }
    }
}

fn row(task: &TaskRow) -> Markup {
    html! {
        tr {
            td { (condition_badge(task.condition())) }
            td { (task_link(&task.name)) }
            td.roomy.soft { (task.kind) }
            td.roomy { (task.owner) }
            td.roomy.soft { (task.tags.join(", ")) }
            td.roomy.soft { (task.schedule.as_deref().unwrap_or("on request")) }
            td { @if let Some(id) = task.latest_run { (run_link(id)) } }
        }
    }
}
