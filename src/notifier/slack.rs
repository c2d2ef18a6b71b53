//! Slack's blocks. Users' text goes only into `plain_text`, where nothing is markup, a mention or a link.

use itertools::Itertools;
use serde_json::{Value as Json, json};

use super::Message;
use super::wording::{Paragraph, paragraphs, subject};

/// Slack takes 50 blocks, and a paragraph has two.
const MOST_PARAGRAPHS: usize = 20;
/// Slack takes 3,000 characters in a section.
const LONGEST_SECTION: usize = 2_900;

pub fn body(message: &Message) -> Json {
    let (subject, paragraphs) = (escaped(&subject(message)), paragraphs(message));
    let (shown, rest) = paragraphs.split_at(paragraphs.len().min(MOST_PARAGRAPHS));
    let mut blocks = vec![json!({"type": "header", "text": plain(&subject)})];
    for Paragraph { lines, references } in shown {
        blocks.push(section(lines.iter()));
        let reference = |(name, address): &(String, Option<String>)| match address {
            Some(address) => json!({"type": "mrkdwn", "text": format!("<{}|{name}>", escaped(address))}),
            None => plain(name),
        };
        if !references.is_empty() {
            blocks.push(json!({"type": "context", "elements": references.iter().map(reference).collect_vec()}));
        }
    }
    if !rest.is_empty() {
        blocks.push(section(rest.iter().map(|paragraph| &paragraph.lines[0])));
    }
    json!({"text": subject, "mrkdwn": false, "unfurl_links": false, "blocks": blocks})
}

/// As many of the lines as fit.
fn section<'a>(lines: impl ExactSizeIterator<Item = &'a String>) -> Json {
    let (total, mut length) = (lines.len(), 0);
    let fits = |line: &String| {
        length += line.chars().count() + 1;
        length <= LONGEST_SECTION
    };
    let mut shown = lines.map(|line| escaped(line)).take_while(fits).collect_vec();
    if shown.len() < total {
        shown.push(format!("and {} more", total - shown.len()));
    }
    json!({"type": "section", "text": plain(&shown.join("\n"))})
}

fn plain(text: &str) -> Json {
    json!({"type": "plain_text", "text": text, "emoji": false})
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
