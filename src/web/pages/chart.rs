//! One check's values over time, with its bounds and the changes of version.

use itertools::Itertools;
use jiff::Timestamp;
use maud::{Markup, html};
use serde_json::Value as Json;

use super::parts::{expected, outcome_badge, table, value, when};
use crate::definition::spelling;
use crate::outcome::{CheckResult, Outcome, Run};
use crate::value::Value;
use crate::words::count;

const WIDTH: f64 = 520.0;
const HEIGHT: f64 = 190.0;
const LEFT: f64 = 56.0;
const RIGHT: f64 = WIDTH - 12.0;
const TOP: f64 = 22.0;
const BOTTOM: f64 = HEIGHT - 26.0;
const LISTED_VALUES: usize = 30;

/// A check's result in one run.
pub type Reading<'a> = (&'a Run, &'a CheckResult);

/// Maps a range of values onto a range of pixels.
struct Scale {
    from: (f64, f64),
    to: (f64, f64),
}

impl Scale {
    /// A single value lands in the middle.
    fn new(values: impl Iterator<Item = f64>, to: (f64, f64)) -> Option<Self> {
        values.minmax().into_option().map(|from| Self { from, to })
    }

    fn at(&self, value: f64) -> f64 {
        let share = if self.from.1 > self.from.0 { (value - self.from.0) / (self.from.1 - self.from.0) } else { 0.5 };
        ((self.to.0 + share * (self.to.1 - self.to.0)) * 10.0).round() / 10.0
    }
}

/// A run with a period is drawn at that period, whenever it was made.
pub fn moment(run: &Run) -> Timestamp {
    run.period.map_or(run.request.scheduled_for, |period| period.start)
}

fn number(json: &Json) -> Option<f64> {
    json.as_f64().or_else(|| json.as_bool().map(f64::from))
}

fn bounds(check: &CheckResult) -> Vec<f64> {
    check
        .expected
        .as_array()
        .map_or(std::slice::from_ref(&check.expected), Vec::as_slice)
        .iter()
        .filter_map(number)
        .collect()
}

/// Three significant digits, for an axis.
fn brief(value: f64) -> String {
    let units = [(1e12, "T"), (1e9, "G"), (1e6, "M"), (1e4, "k")];
    let (size, unit) = units.into_iter().find(|(size, _)| value.abs() >= *size).unwrap_or((1.0, ""));
    let scaled = value / if unit == "k" { 1e3 } else { size };
    let precision = if scaled.abs() >= 1e3 { 3 } else { 2 };
    format!("{}{unit}", format!("{scaled:.precision$e}").parse().unwrap_or(scaled))
}

fn seconds(run: &Run) -> f64 {
    moment(run).as_millisecond() as f64 / 1e3
}

/// `readings` are oldest first.
pub fn draw(index: usize, name: &str, readings: &[Reading]) -> Markup {
    let (Some(chart), Some((_, latest))) = (Chart::of(readings), readings.last()) else { return html! {} };
    let missed = readings.iter().filter(|(_, check)| check.outcome != Outcome::Match).count();
    let summary = format!("{missed} of the last {} did not match", count(readings.len(), "run"));
    let view = format!("0 {} {WIDTH} {}", chart.top(), HEIGHT - chart.top());
    html! {
        section.card {
            div.row { h3 { (name) } (outcome_badge(latest)) }
            p.soft { (summary) }
            svg role="img" aria-label={ "Chart of " (name) ": " (summary) } viewBox=(view) {
                (chart.axes()) (chart.versions()) (chart.lines()) (chart.points())
            }
            details id={ "values-" (index) } {
                summary aria-label={ "Latest values of " (name) } { "Latest values" }
                (table(&format!("Values of {name}"), &["For", "Outcome", "Actual", "Expected"], html! {
                    @for (run, check) in readings.iter().rev().take(LISTED_VALUES) {
                        tr {
                            td { a href={ "/runs/" (run.id.unwrap_or_default()) } { (when(moment(run))) } }
                            td { (outcome_badge(check)) } td { (value(&check.actual)) } td { (expected(check)) }
                        }
                    }
                }))
            }
        }
    }
}

struct Chart<'a> {
    readings: &'a [Reading<'a>],
    times: Scale,
    /// There is none if no reading has a number.
    values: Option<Scale>,
}

impl<'a> Chart<'a> {
    fn of(readings: &'a [Reading<'a>]) -> Option<Self> {
        let times = Scale::new(readings.iter().map(|(run, _)| seconds(run)), (LEFT + 8.0, RIGHT - 8.0))?;
        let values = readings.iter().flat_map(|(_, check)| number(&check.actual).into_iter().chain(bounds(check)));
        Some(Self { readings, times, values: Scale::new(values, (BOTTOM - 10.0, TOP + 4.0)) })
    }

    fn top(&self) -> f64 {
        if self.values.is_some() { 0.0 } else { BOTTOM - 30.0 }
    }

    fn x(&self, run: &Run) -> f64 {
        self.times.at(seconds(run))
    }

    /// A reading without a number lies on the base line, so that a gap shows.
    fn y(&self, value: Option<f64>) -> f64 {
        self.values.as_ref().zip(value).map_or(BOTTOM, |(values, value)| values.at(value))
    }

    fn date(&self, run: &Run) -> String {
        let is_brief = self.times.from.1 - self.times.from.0 < 2.0 * 86_400.0;
        moment(run).strftime(if is_brief { "%-d %b %H:%M" } else { "%-d %b %Y" }).to_string()
    }

    fn axes(&self) -> Markup {
        let ticks = self.values.iter().flat_map(|&Scale { from: (low, high), .. }| [low, low.midpoint(high), high]);
        html! {
            line.grid x1=(LEFT) x2=(RIGHT) y1=(BOTTOM) y2=(BOTTOM) {}
            @for tick in ticks.dedup() {
                @let y = self.y(Some(tick));
                line.grid x1=(LEFT) x2=(RIGHT) y1=(y) y2=(y) {}
                text x=(LEFT - 6.0) y=(y + 4.0) text-anchor="end" { (brief(tick)) }
            }
            @if let [(first, _), ..] = self.readings { text x=(LEFT) y=(HEIGHT - 6.0) { (self.date(first)) } }
            @if let [_, .., (last, _)] = self.readings {
                text x=(RIGHT) y=(HEIGHT - 6.0) text-anchor="end" { (self.date(last)) " UTC" }
            }
        }
    }

    fn versions(&self) -> Markup {
        let runs = self.readings.iter().map(|(run, _)| run);
        let top = self.top() + TOP;
        html! {
            @for (_, run) in runs.tuple_windows().filter(|(before, run)| before.version != run.version) {
                line.version x1=(self.x(run)) x2=(self.x(run)) y1=(top - 6.0) y2=(BOTTOM) {}
                text x=(self.x(run)) y=(top - 10.0) text-anchor="middle" { "v" (run.version.unwrap_or_default()) }
            }
        }
    }

    fn line(&self, pick: impl Fn(&CheckResult) -> Option<f64>) -> Vec<(f64, f64)> {
        self.readings.iter().filter_map(|(run, check)| Some((self.x(run), self.y(Some(pick(check)?))))).collect()
    }

    fn lines(&self) -> Markup {
        // A bound holds from its run until the next, and to the edges.
        let steps = |side: usize| {
            let points = self.line(|check| bounds(check).get(side).copied());
            let start = points.first().map(|(_, y)| format!("M{LEFT} {y}"))?;
            Some(format!("{start}{}H{RIGHT}", points.iter().map(|(x, y)| format!("H{x}V{y}")).join("")))
        };
        let series = self.line(|check| number(&check.actual)).iter().map(|(x, y)| format!("{x},{y}")).join(" ");
        html! {
            @for path in (0..2).filter_map(steps) { path.bound d=(path) {} }
            polyline.series points=(series) {}
        }
    }

    fn points(&self) -> Markup {
        html! {
            @for (run, check) in self.readings {
                @let (x, y) = (self.x(run), self.y(number(&check.actual)));
                @let tip = html! { title {
                    (self.date(run)) ": " (spelling(&check.outcome))
                    @if !check.actual.is_null() { ", " (Value::from_json(&check.actual).quoted()) }
                } };
                // Shape as well as colour tells them apart.
                @if check.outcome == Outcome::Match { circle.good cx=(x) cy=(y) r="2.5" { (tip) } }
                @else { rect.bad x=(x - 4.0) y=(y - 4.0) width="8" height="8" { (tip) } }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn axis_labels_are_brief() {
        assert_eq!(
            [0.0, 0.012345, 2328.6, -15_400.0, 117_386_255_350.0].map(brief),
            ["0", "0.0123", "2329", "-15.4k", "117G"]
        );
    }
}
