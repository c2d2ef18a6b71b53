use axum::extract::Query;
use maud::{Markup, html};

use super::parts::{
    BAD, GOOD, WARN, badge, comment_field, facts, form, period, run_link, table, task_link, text, when,
};
use super::{Page, Visitor};
use crate::definition::{Level, spelling};
use crate::operation::calls::anomalies::{HandleAnomaly, ListAnomalies};
use crate::operation::calls::mutes::ListMutes;
use crate::outcome::anomaly::Anomaly;
use crate::outcome::anomaly::AnomalyStatus;

const PAGE: u32 = 50;

pub async fn page(visitor: Visitor, Query(wanted): Query<ListAnomalies>) -> Page {
    let (all, cursor) = (wanted.all, wanted.cursor);
    let link = |cursor: Option<i64>| {
        format!("/anomalies?all={all}{}", cursor.map(|id| format!("&cursor={id}")).unwrap_or_default())
    };
    let found = visitor.call(ListAnomalies { all, cursor, task: None, limit: Some(PAGE) }).await?;
    let mutes = visitor.call(ListMutes {}).await?.mutes;
    let back = visitor.may::<HandleAnomaly>().then(|| link(cursor));
    let body = html! {
        div.row {
            h1 { "Anomalies" }
            a.push href={ "/anomalies?all=" (!all) } { @if all { "Show only the open ones" } @else { "Show the closed ones too" } }
        }
        @if found.anomalies.is_empty() { p.card.good { "There is none." } }
        @for anomaly in &found.anomalies { (card(anomaly, back.as_deref())) }
        @if found.next.is_some() { p { a href=(link(found.next)) { "Older anomalies" } } }
        @if !mutes.is_empty() {
            h2 { "Muted" }
            (table("Mutes", &["What", "Until", "~By", "Reason"], html! {
                @for mute in &mutes { tr { td { (mute.target) } td { (when(mute.until)) } td.roomy { (mute.by) } td { (mute.reason) } } }
            }))
        }
    };
    visitor.show("Anomalies", body)
}

/// With `back`, it has the forms to handle it.
fn card(anomaly: &Anomaly, back: Option<&str>) -> Markup {
    let (tone, is_open) = match anomaly.status {
        AnomalyStatus::Open if anomaly.level == Level::Error => (BAD, true),
        AnomalyStatus::Open | AnomalyStatus::Acknowledged => (WARN, true),
        AnomalyStatus::Resolved => (GOOD, false),
        AnomalyStatus::Invalid => ("", false),
    };
    let (path, name) = (format!("/anomalies/{}", anomaly.id), format!("{}, {}", anomaly.task, anomaly.check));
    html! {
        section class={ "card " (tone) } {
            div.row { h2.plain { (task_link(&anomaly.task)) ", " (anomaly.check) } (badge(tone, &spelling(&anomaly.status))) }
            @if let Some(said) = anomaly.description.as_ref().or(anomaly.message.as_ref()) { p { (said) } }
            (facts([
                ("Since", Some(when(anomaly.first_seen))),
                ("Period", anomaly.period.map(period)),
                ("Times seen", Some(text(anomaly.occurrences))),
                ("Last in", Some(run_link(anomaly.latest_run))),
                ("Assignee", Some(text(&anomaly.assignee))),
            ]))
            @for act in anomaly.acts.iter().filter(|act| act.comment.is_some()) { p.soft { (act.by) ": " (act.comment.as_deref().unwrap_or_default()) } }
            @if let Some(back) = back.filter(|_| is_open) {
                div.row.forms {
                    (form(&format!("{path}/ack"), back, html! {
                        (comment_field("comment", "Comment"))
                        button disabled[anomaly.status == AnomalyStatus::Acknowledged] aria-label={ "Acknowledge " (name) } { "Acknowledge" }
                        button formaction={ "/do" (path) "/invalid" } aria-label={ "False alarm: " (name) } { "False alarm" }
                    }))
                    (form(&format!("{path}/assign"), back, html! {
                        label.wide { "New assignee" input name="assignee" required autocomplete="off"; }
                        button aria-label={ "Assign " (name) } { "Assign" }
                    }))
                }
            }
        }
    }
}
