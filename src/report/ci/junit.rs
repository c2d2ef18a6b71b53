use itertools::Itertools;
use quick_xml::escape::escape;

use super::{Item, Mark};
use crate::report::style::inert;

/// A test suite for each task or file. JUnit knows no warnings, so they pass, with their text as output.
pub(super) fn report(items: &[Item]) -> String {
    let mut out = format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"tallyline\" {}>\n",
        counts(items.iter())
    );
    for (group, cases) in
        items.iter().into_group_map_by(|item| &item.group).into_iter().sorted_by_key(|(group, _)| *group)
    {
        out += &format!("  <testsuite name=\"{}\" {}>\n", text(group), counts(cases.iter().copied()));
        out.extend(cases.into_iter().map(case));
        out += "  </testsuite>\n";
    }
    out + "</testsuites>\n"
}

fn counts<'a>(items: impl Iterator<Item = &'a Item>) -> String {
    let marks = items.counts_by(|item| item.mark as u8);
    let of = |mark| marks.get(&(mark as u8)).copied().unwrap_or(0);
    format!(
        "tests=\"{}\" failures=\"{}\" errors=\"{}\"",
        marks.values().sum::<usize>(),
        of(Mark::Failure),
        of(Mark::Fault)
    )
}

fn case(item: &Item) -> String {
    let said = text(&item.text);
    let body = match item.mark {
        Mark::Failure => format!("<failure message=\"{said}\">{said}</failure>"),
        Mark::Fault => format!("<error message=\"{said}\">{said}</error>"),
        Mark::Warning | Mark::Note | Mark::Pass => format!("<system-out>{said}</system-out>"),
    };
    let place =
        item.place.as_ref().map(|(file, line)| format!(" file=\"{}\" line=\"{line}\"", text(file))).unwrap_or_default();
    format!(
        "    <testcase classname=\"{}\" name=\"{}\"{place}>{body}</testcase>\n",
        text(&item.group),
        text(&item.name)
    )
}

/// XML can't hold control characters or these two, even escaped.
fn text(raw: &str) -> String {
    escape(inert(raw).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")).into_owned()
}
