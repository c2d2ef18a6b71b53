//! A message in words. Users' text is kept to one line, so it can't pass for a line of ours.

use itertools::Itertools;
use jiff::Timestamp;

use super::Message;
use crate::definition::Level;
use crate::outcome::alert::{Event, Notice, Problem, ProblemKind};
use crate::outcome::{Span, State};
use crate::words::{count, one_line};

const LONGEST_SUBJECT: usize = 150;
const LONGEST_QUOTE: usize = 300;
const TRIAL: &str = "This is a trial from `tallyline notifier test`. Nothing is wrong.";

/// What is said about one task.
pub struct Paragraph {
    pub lines: Vec<String>,
    /// The run and the commit, each with its address if that is known.
    pub references: Vec<(String, Option<String>)>,
}

/// It holds only names of tasks, which can't be markup.
pub fn subject(message: &Message) -> String {
    let latest = message.notices.iter().rev().unique_by(|notice| &notice.task);
    let (wrong, fine): (Vec<&Notice>, Vec<_>) = latest.partition(|notice| is_bad_news(notice));
    let has_recovered =
        |task: &&Notice| message.notices.iter().any(|it| it.task == task.task && it.event == Event::Recovered);
    let (recovered, passed): (Vec<&Notice>, Vec<_>) = fine.into_iter().partition(has_recovered);
    let groups = [
        (wrong, "needs attention", "need attention"),
        (recovered, "recovered", "recovered"),
        (passed, "passed", "passed"),
    ];
    let said = groups.iter().filter_map(|(notices, one, many)| match &notices[..] {
        [] => None,
        [only] => Some(format!("{} {one}", only.task)),
        all => {
            Some(format!("{} {many} ({})", count(all.len(), "task"), all.iter().map(|it| &it.task).sorted().join(", ")))
        }
    });
    let said = if message.notices.is_empty() { "a trial message".to_owned() } else { said.format("; ").to_string() };
    let environment = message.environment.as_ref().map(|name| format!(" ({name})")).unwrap_or_default();
    one_line(&format!("Tallyline{environment}: {said}"), LONGEST_SUBJECT)
}

pub fn paragraphs(message: &Message) -> Vec<Paragraph> {
    if message.notices.is_empty() {
        let pages = message.links.public_url.iter().map(|url| ("Overview".to_owned(), Some(format!("{url}/"))));
        return vec![Paragraph { lines: vec![TRIAL.to_owned()], references: pages.collect() }];
    }
    let paragraph = |notice: &Notice| {
        let problems = notice.problems.iter().map(|problem| format!("- {}", describe(problem, notice)));
        let more = (notice.more_problems > 0).then(|| format!("- and {} more", notice.more_problems));
        let commit = notice.commit.as_ref().map(|id| (format!("Commit {id:.7}"), message.links.commit(notice)));
        Paragraph {
            lines: [headline(notice)].into_iter().chain(problems).chain(more).collect(),
            references: [(format!("Run {}", notice.run), message.links.run(notice))]
                .into_iter()
                .chain(commit)
                .collect(),
        }
    };
    // Where a channel shows only the first, passes must not crowd a failure out. A task's own notices stay in order.
    let troubled: Vec<&String> = message.notices.iter().filter(|it| is_bad_news(it)).map(|it| &it.task).collect();
    message.notices.iter().sorted_by_key(|notice| !troubled.contains(&&notice.task)).map(paragraph).collect()
}

/// The whole message as plain text.
pub fn text(message: &Message) -> String {
    let reference = |(name, address): (String, Option<String>)| [name].into_iter().chain(address).join(": ");
    let lines = |it: Paragraph| it.lines.into_iter().chain(it.references.into_iter().map(reference)).join("\n");
    paragraphs(message).into_iter().map(lines).join("\n\n") + "\n"
}

fn is_bad_news(notice: &Notice) -> bool {
    matches!(notice.event, Event::Problem | Event::Reminder)
}

fn headline(notice: &Notice) -> String {
    let news = match notice.event {
        Event::Problem => "needs attention".to_owned(),
        Event::Reminder => "still needs attention".to_owned(),
        Event::Recovered => "recovered".to_owned(),
        Event::Passed => format!("passed{}", during(notice.period)),
    };
    format!("{} {news} (owner: {})", notice.task, quote(&notice.owner))
}

fn describe(problem: &Problem, notice: &Notice) -> String {
    let checks = quote(&problem.checks.join(", "));
    let what = match (problem.kind, notice.state) {
        (ProblemKind::Anomaly, _) if problem.level == Some(Level::Warn) => format!("{checks} has warned"),
        (ProblemKind::Anomaly, _) => format!("{checks} has failed"),
        (ProblemKind::Overdue, _) => "the task has been overdue".to_owned(),
        (ProblemKind::Missed, _) => "there has been a gap in the checks".to_owned(),
        (ProblemKind::Review, _) => "findings have waited for review".to_owned(),
        (ProblemKind::Fault, State::ReviewTimedOut) => "a review has been past its limit".to_owned(),
        (ProblemKind::Fault, State::Skipped) => "the task has been skipped".to_owned(),
        (ProblemKind::Fault, _) if checks.is_empty() => "the task has failed to execute".to_owned(),
        (ProblemKind::Fault, _) => format!("{checks} could not be checked"),
    };
    let anomaly = problem.id.zip(problem.assignee.as_ref());
    let anomaly = anomaly.map(|(id, assignee)| format!(" (anomaly {id}, assigned to {})", quote(assignee)));
    let detail = problem.description.as_ref().or(problem.message.as_ref()).map(|text| format!(": {}", quote(text)));
    let (anomaly, detail) = (anomaly.unwrap_or_default(), detail.unwrap_or_default());
    format!("{what} since {}{}{anomaly}{detail}", minute(problem.since), during(problem.period))
}

fn during(period: Option<Span>) -> String {
    period.map(|period| format!(" for the period from {}", minute(period.start))).unwrap_or_default()
}

fn minute(time: Timestamp) -> String {
    time.strftime("%Y-%m-%d %H:%M UTC").to_string()
}

fn quote(text: &str) -> String {
    one_line(text, LONGEST_QUOTE)
}
